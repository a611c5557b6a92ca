//! With these dialects registered, FHElium's programs print to text that xDSL reads as the same module.

#[path = "../../../ringfold-ir/tests/it/text/oracle.rs"]
mod oracle;

#[test]
#[ignore = "needs RINGFOLD_SHARED and RINGFOLD_PYTHON"]
fn fhelium_programs_round_trip_needs_shared_needs_python() {
    oracle::assert_round_trips(&ringfold_dialects::registry(), &oracle::shared_files("fhelium"));
}
