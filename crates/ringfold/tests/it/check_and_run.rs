//! `check` agrees with `run`, and text on residues runs as it is written.

use crate::command::{distance, file, numbers, ringfold};

fn program(ty: &str, body: &str) -> String {
    format!(
        "!s = !{ty}<{{shape = [4]}}>\nfunc.func @main(%x: !s) -> !s {{\n{body}\nreturn %y : !s\n}}"
    )
}

const X: &str = r#"{"x": [0.5, -1.0, 1.5, 2.0]}"#;
const SQUARE: &str = r#"%m = "fhelium_ckks.multiply"(%x, %x) : (!s, !s) -> !s"#;

#[test]
fn a_schedule_that_run_refuses_is_not_runnable() {
    let folder = tempfile::tempdir().unwrap();
    let input = file(folder.path(), "x.json", X);
    for (second, fault) in [("multiply", "3 components"), ("add", "scales")] {
        let body = format!("{SQUARE}\n%y = \"fhelium_ckks.{second}\"(%m, %x) : (!s, !s) -> !s");
        let model = file(folder.path(), "m.mlir", &program("fhelium_ckks.ciphertext", &body));
        ringfold(&["run", &model, "--input", &input]).refuses(&[fault]);
        let check = ringfold(&["check", &model]);
        assert_eq!(check.status, Some(1));
        assert!(
            check.output.contains("m.mlir:4") && check.output.contains(fault),
            "{}",
            check.output
        );
    }
}

#[test]
fn with_examples_it_compiles() {
    let folder = tempfile::tempdir().unwrap();
    let body = r#"%y = "ringfold_tensor.log"(%x) : (!s) -> !s"#;
    let model = file(folder.path(), "m.mlir", &program("fhelium_semantic.secret", body));
    assert_eq!(ringfold(&["check", &model]).status, Some(0));
    assert_eq!(
        ringfold(&["check", &model, "--range", "x=1:2", "--tolerance", "0.01"]).status,
        Some(0)
    );
    let check = ringfold(&["check", &model, "--examples", &file(folder.path(), "x.json", X)]);
    assert!(check.status == Some(1) && check.output.contains("gives NaN"), "{}", check.output);
}

#[test]
fn text_on_residues_runs_as_it_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let body = r#"%m = "fhelium_semantic.multiply"(%x, %x) : (!s, !s) -> !s
                  %y = "fhelium_semantic.add"(%m, %x) : (!s, !s) -> !s"#;
    let source = file(folder.path(), "m.mlir", &program("fhelium_semantic.secret", body));
    let input = file(folder.path(), "x.json", X);
    let passes = "default,lower-ckks-to-rns";
    let text = ringfold(&["opt", &source, "--passes", passes, "--examples", &input]).output;
    assert!(text.contains("key_switch_digit_product"));
    let lowered = file(folder.path(), "low.mlir", &text);
    assert_eq!(ringfold(&["check", &lowered]).status, Some(0));
    let expected = [0.75, 0.0, 3.75, 6.0];

    let run = ringfold(&["run", &lowered, "--input", &input, "--json"]);
    assert!(distance(&numbers(&run.json()["outputs"]), &expected) < 0.006);
    assert!(run.json()["max_error"].is_null() && run.errors.contains("no tolerance or range"));
    let huge = file(folder.path(), "huge.json", r#"{"x": [900, -70, 3000, 41]}"#);
    assert_eq!(ringfold(&["run", &lowered, "--input", &huge]).status, Some(1));

    // The same passes under `run` itself keep the source, and so its checks.
    let run = ringfold(&["run", &source, "--input", &input, "--pipeline", passes, "--json"]).json();
    assert!(distance(&numbers(&run["outputs"]), &expected) < 0.006);
    assert!(run["max_error"].as_f64().unwrap() < 0.006);
    ringfold(&["run", &source, "--input", &input, "--pipeline", "nothing"]).refuses(&["nothing"]);
}
