//! `upgrade-dialects`.

use ringfold_compile::analyses::inventory_program;
use ringfold_dialects::{ProgramMetadata, State};
use ringfold_ir::Program;

use crate::text::{parse, shared, transform};

fn module(version: &str, body: &str) -> Program {
    let versions =
        format!(r#"fhelium.schema_version = "1", fhelium.dialect_version = "{version}""#);
    parse(&format!("builtin.module attributes {{{versions}}} {{ {body} }}"))
}

fn upgrade(program: Program) -> Program {
    transform("upgrade-dialects", program).unwrap().program
}

#[test]
fn a_ckks_schedule_gets_new_names_types_and_key_operands() {
    let old = module(
        "0.1",
        r#"func.func @main(%x: !enc, %p: !fhelium.plaintext<{level = 1}>) -> !enc {
             %same = "fhelium.ckks.rotate"(%x) {shift = 0} : (!enc) -> !enc
             %r = "fhelium.ckks.rotate"(%same) {shift = -2, note = "kept"} : (!enc) -> !enc
             %m = "fhelium.ckks.multiply"(%r, %x) {rescale_condition = "always"} : (!enc, !enc) -> !enc
             %l = "fhelium.ckks.relinearize"(%m) : (!enc) -> !enc
             %s = "fhelium.ckks.rescale"(%l, %p) {condition = "plaintext_scale_not_one"}
                  : (!enc, !fhelium.plaintext<{level = 1}>) -> !enc
             return %s : !enc
           }"#,
    );
    let new = module(
        "0.2",
        r#"func.func @main(%x: !ct, %p: !fhelium_ckks.plaintext<{depth = 1 : i64}>) -> !ct {
             %0 = "fhelium.material.ref"() {symbol = "rotation-key:-2"} : () -> !fhelium_ckks.evaluation_key<{rotation_step = -2 : i64}>
             %r = "fhelium_ckks.rotate"(%x, %0) {note = "kept"} : (!ct, !fhelium_ckks.evaluation_key<{rotation_step = -2 : i64}>) -> !ct
             %m = "fhelium_ckks.multiply"(%r, %x) : (!ct, !ct) -> !ct
             %1 = "fhelium.material.ref"() {symbol = "relinearization-key"} : () -> !key
             %l = "fhelium_ckks.relinearize"(%m, %1) : (!ct, !key) -> !ct
             %s = "fhelium_ckks.rescale"(%l) : (!ct) -> !ct
             return %s : !ct
           }"#,
    );
    assert_eq!(upgrade(old).to_text(), new.to_text());
}

#[test]
fn mixed_levels_keep_the_role_types_and_unknown_operations_stay() {
    let body = r#"func.func @main(%x: !enc) -> !enc {
             %a = "fhelium.semantic.negate"(%x) : (!enc) -> !enc
             %b = "fhelium.logical.roll.encrypted"(%a) {shift = 1} : (!enc) -> !enc
             %c = "fhelium.ckks.bootstrap"(%b) : (!enc) -> !enc
             return %c : !enc
           }"#;
    let new = body.replace(".semantic", "_semantic").replace(".logical", "_logical");
    let done = transform("upgrade-dialects", module("0.1", body)).unwrap();
    assert_eq!(done.program.to_text(), module("0.2", &new).to_text());
    assert_eq!(done.reports[0].result.stats.skipped, 1);
    // Text with no version is known by its names, and a later version is not touched.
    assert_eq!(upgrade(parse(body)).to_text(), done.program.to_text());
    assert_eq!(upgrade(module("7.7", body)).to_text(), module("7.7", body).to_text());
}

#[test]
fn faults_are_listed_together() {
    let old = module(
        "0.1",
        r#"func.func @main(%x: !enc) {
             %a = "fhelium.ckks.rotate"(%x) : (!enc) -> !enc
             %b = "fhelium.ckks.rescale"(%x) {condition = "never"} : (!enc) -> !enc
             return
           }"#,
    );
    let error = transform("upgrade-dialects", old).unwrap_err();
    assert_eq!(error.message(), "fhelium.ckks.rotate: needs shift, an integer");
    assert!(error.others()[0].message().contains("\"never\""));
}

#[test]
#[ignore = "needs RINGFOLD_SHARED"]
fn old_fhelium_programs_become_valid_new_ones_needs_shared() {
    for name in ["v010_scaled_ckks", "v010_scaled_semantic", "v010_torch_call_semantic"] {
        let old = shared(name);
        let new = upgrade(old);
        assert_eq!(new.dialect_version(), Some("0.2"));
        assert!(
            inventory_program(&new).unregistered.is_empty() && !new.to_text().contains("level")
        );
        new.walk().try_for_each(|op| op.spec().unwrap().validate(op)).unwrap();
        let input = State::of(new.type_of(new.arguments(new.single_block("main").unwrap())[0]));
        assert_eq!((input.depth, input.slots), (Some(0), Some(8)));
        assert_eq!(upgrade(new.clone()).to_text(), new.to_text());
    }
}
