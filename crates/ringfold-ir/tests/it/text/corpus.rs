//! Other people's files: from the test suites of xDSL and HEIR, and printed by FHElium.

use ringfold_ir::{Program, Registry};

use super::oracle::{assert_round_trips, shared_files};

fn round_trips(folder: &str) {
    assert_round_trips(&Registry::standard(), &shared_files(folder));
}

#[test]
#[ignore = "needs RINGFOLD_SHARED and RINGFOLD_PYTHON"]
fn generic_files_round_trip_needs_shared_needs_python() {
    round_trips("mlir/generic");
}

#[test]
#[ignore = "needs RINGFOLD_SHARED and RINGFOLD_PYTHON"]
fn custom_files_round_trip_needs_shared_needs_python() {
    round_trips("mlir/custom");
}

#[test]
#[ignore = "needs RINGFOLD_SHARED and RINGFOLD_PYTHON"]
fn fhelium_programs_round_trip_as_unknown_dialects_needs_shared_needs_python() {
    round_trips("fhelium");
}

#[test]
#[ignore = "needs RINGFOLD_SHARED"]
fn invalid_files_are_refused_with_a_place_and_an_excerpt_needs_shared() {
    for (name, text) in shared_files("mlir/invalid") {
        let error = Program::parse(&Registry::standard(), &text, &name).expect_err(&name);
        let (file, line, column) = error.location().position().unwrap();
        let written = text.lines().nth(line as usize - 1).unwrap_or_default();
        let from_fault: String = written.chars().skip(column as usize - 1).take(20).collect();
        assert_eq!(file, name);
        assert!(error.notes()[0].contains(from_fault.trim_end()), "{error}");
        assert!(error.notes()[0].contains('^'), "{error}");
    }
}
