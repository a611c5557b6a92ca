//! `ringfold run`, `opt` and `check`, as a user calls them.

use crate::command::{digits, distance, file, numbers, ringfold, shared};

const SQUARE: &str = r#"!secret = !fhelium_semantic.secret<{}>
func.func @main(%x: !secret) -> !secret {
  %y = "fhelium_semantic.multiply"(%x, %x) : (!secret, !secret) -> !secret
  func.return %y : !secret
}"#;

#[test]
fn held_out_digits_are_classified_under_encryption() {
    let arguments = ["run", &digits("model.mlir"), "--input", &digits("test.csv"), "--json"];
    let encrypted = ringfold(&arguments).json();
    let clear = ringfold(&[&arguments[..], &["--backend", "clear"]].concat()).json();
    let (logits, expected) = (numbers(&encrypted["outputs"]), numbers(&clear["outputs"]));
    let largest = expected.iter().fold(0.0, |most: f64, logit| most.max(logit.abs()));
    let error = distance(&logits, &expected);
    assert!(0.0 < error && error <= largest / 1000.0, "{error} of {largest}");
    assert_eq!(encrypted["max_error"], error);
    assert!(error <= encrypted["report"]["predicted_error"].as_f64().unwrap());
    assert_eq!(encrypted["report"]["security"], 128);

    let labels = std::fs::read_to_string(digits("labels.csv")).unwrap();
    let class = |logits: &[f64]| (0..10).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap();
    let right = logits
        .chunks(10)
        .zip(labels.lines())
        .filter(|(logits, label)| class(logits).to_string() == *label);
    assert_eq!(logits.len(), 2970);
    assert!(right.count() * 10 >= 297 * 9);
}

#[test]
fn the_text_form_shows_results_and_the_plan() {
    let folder = tempfile::tempdir().unwrap();
    let (model, input) =
        (file(folder.path(), "m.mlir", SQUARE), file(folder.path(), "x.csv", "1,-3,2\n0,1,4\n"));
    let outcome = ringfold(&["run", &model, "--input", &input, "--threads", "1"]);
    assert!(outcome.errors.contains("Compiling"));
    for part in [
        "sample 0: largest at 1",
        "sample 1: largest at 2",
        "128-bit security",
        "MB",
        "ms per sample",
        "against the clear run",
    ] {
        assert!(
            outcome.output.contains(part),
            "no {part:?} in: {}{}",
            outcome.output,
            outcome.errors
        );
    }
}

#[test]
fn bad_input_is_refused_with_its_place_and_cause() {
    let folder = tempfile::tempdir().unwrap();
    let (model, row) = (digits("model.mlir"), ["1"; 64].join(","));
    let run = |name: &str, text: &str| {
        ringfold(&["run", &model, "--input", &file(folder.path(), name, text)])
    };
    ringfold(&["run", &model, "--input", "absent.csv"]).refuses(&["absent.csv", "No such file"]);
    ringfold(&["run", "absent.mlir", "--input", &digits("test.csv")])
        .refuses(&["absent.mlir", "No such file"]);
    run("short.csv", "1,2,3\n").refuses(&["short.csv:1", "3 values", "64"]);
    run("ragged.csv", &format!("{row}\n{row}\n1,2\n")).refuses(&["ragged.csv:3", "64"]);
    run("nan.csv", &format!("{row}\nNaN{}\n", &row[1..])).refuses(&["nan.csv:2", "NaN"]);
    run("named.json", r#"{"image": [1]}"#).refuses(&[
        "named.json",
        "\"image\" is no argument",
        "\"pixels\"",
    ]);
    let broken = file(folder.path(), "broken.mlir", &SQUARE.replace("(%x, %x)", "(%x, %z)"));
    ringfold(&["run", &broken, "--input", &digits("test.csv")]).refuses(&["broken.mlir:3:", "%z"]);
    let far = file(folder.path(), "far.csv", &format!("{row}\n1e6{}\n", &row[1..]));
    let partly = ringfold(&["run", &model, "--input", &far, "--examples", &digits("test.csv")]);
    assert!(partly.status == Some(1) && partly.output.contains("sample 1: refused"));
    assert!(
        partly.errors.contains("far.csv:2") && partly.errors.contains("outside the planned range")
    );
    assert_eq!(ringfold(&["run", &model]).status, Some(2));
}

#[test]
fn a_tolerance_or_pinned_parameters_that_cannot_work_are_refused_with_figures() {
    let folder = tempfile::tempdir().unwrap();
    let (model, input) =
        (file(folder.path(), "m.mlir", SQUARE), file(folder.path(), "x.json", r#"{"x": [1, 2]}"#));
    let run = |flag, value| ringfold(&["run", &model, "--input", &input, flag, value]);
    run("--tolerance", "1e-30").refuses(&["m.mlir:", "cannot be met", "The best that can be"]);
    run("--tolerance", "-1").refuses(&["must be a positive number"]);
    run("--parameters", "log_n=13,levels=0,scale_bits=30").refuses(&[
        "m.mlir:3",
        "needs level 1",
        "have 0",
    ]);
    run("--range", "y=0:1").refuses(&["\"y\"", "the arguments are: x"]);
}

#[test]
fn opt_prints_lowers_and_lists() {
    let folder = tempfile::tempdir().unwrap();
    let model = digits("model.mlir");
    let printed = ringfold(&["opt", &model, "--generic"]).output;
    assert!(printed.contains("\"func.func\"()"));
    assert_eq!(
        ringfold(&["opt", &file(folder.path(), "again.mlir", &printed), "--generic"]).output,
        printed
    );

    let lowered = ringfold(&[
        "opt",
        &model,
        "--passes",
        "default",
        "--examples",
        &digits("test.csv"),
        "--print-after-all",
    ]);
    assert!(lowered.errors.contains("// IR after pack-tensors"), "{}", lowered.errors);
    assert!(
        lowered.output.contains("fhelium_ckks.relinearize")
            && lowered.output.contains("ringfold.parameters")
    );
    assert!(!lowered.output.contains("ringfold_tensor") && !lowered.output.contains("unrealized"));

    let listed = ringfold(&["opt", "--list-passes"]).output;
    let names: Vec<_> = listed
        .lines()
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.split(' ').next())
        .collect();
    assert!(names.contains(&"unroll-loops") && names.contains(&"place-rescales"));
    let empty = file(folder.path(), "empty.mlir", "builtin.module {}");
    for name in names {
        let outcome = ringfold(&["opt", &empty, "--passes", name]);
        assert_eq!(outcome.status, Some(0), "{name}: {}", outcome.errors);
    }
    ringfold(&["opt", &model, "--passes", "absent"]).refuses(&["absent"]);
}

#[test]
fn check_lists_what_a_model_lacks() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(ringfold(&["check", &digits("model.mlir"), "--json"]).json()["runnable"], true);
    let alone =
        file(folder.path(), "alone.mlir", &std::fs::read_to_string(digits("model.mlir")).unwrap());
    let outcome = ringfold(&["check", &alone]);
    assert_eq!((outcome.status, outcome.output.matches("missing-material").count()), (Some(1), 4));
}

#[test]
#[ignore = "needs RINGFOLD_SHARED"]
fn fheliums_programs_run_encrypted_at_every_level_needs_shared() {
    let folder = shared("fhelium");
    let mut ran = 0;
    for entry in std::fs::read_dir(folder).unwrap() {
        let data = entry.unwrap().path();
        if data.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        let expected: serde_json::Value =
            serde_json::from_slice(&std::fs::read(&data).unwrap()).unwrap();
        let (model, data) =
            (data.with_extension("mlir").display().to_string(), data.display().to_string());
        let outcome =
            ringfold(&["run", &model, "--input", &data, "--tolerance", "1e-4", "--json"]).json();
        let error = distance(&numbers(&outcome["outputs"]), &numbers(&expected["expected"]));
        assert!(error <= 1e-4, "{model}: {error}");
        assert!(outcome["seconds"]["decrypt"].as_f64() > Some(0.0), "{model} ran in the clear");

        let schedule = |passes| {
            let text = ringfold(&[
                "opt",
                &model,
                "--passes",
                passes,
                "--examples",
                &data,
                "--materials",
                &data,
            ])
            .output;
            text.split('"')
                .filter(|word| word.starts_with("fhelium_ckks."))
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        if model.ends_with("_ckks.mlir") {
            let written = schedule("upgrade-dialects");
            assert!(!written.is_empty() && written == schedule("default"), "{model}");
        }
        ran += 1;
    }
    assert!(ran >= 16);
}

#[test]
fn explain_shows_each_layer_and_keeps_names_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let hostile = SQUARE.replace(
        "-> !secret\n  func",
        "-> !secret loc(\"<script>\\1B[2J\"(\"net.py\":7:1))\n  func",
    );
    let (model, page) =
        (file(folder.path(), "m.mlir", &hostile), file(folder.path(), "plan.html", ""));
    let outcome = ringfold(&[
        "explain",
        &model,
        "--examples",
        &file(folder.path(), "x.csv", "1,2\n"),
        "--html",
        &page,
    ]);
    for part in [
        "net.py:7:1 (<script>\\u{1b}[2J)",
        "multiply",
        "2 values in 2 slots",
        "[1, 4]",
        "relinearization key",
        "ring: N = 2^",
    ] {
        assert!(
            outcome.output.contains(part),
            "no {part:?} in: {}{}",
            outcome.output,
            outcome.errors
        );
    }
    let page = std::fs::read_to_string(page).unwrap();
    assert!(
        page.contains("&#60;script&#62;") && !page.contains("<script") && !page.contains("http:")
    );
    assert_eq!(page.matches("<svg").count(), 4);
}
