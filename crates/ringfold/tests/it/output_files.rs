//! `ringfold run --output`.

use ringfold::data::{Samples, read_samples};

use crate::command::{digits, file, numbers, ringfold};

#[test]
fn each_format_holds_exactly_the_printed_results() {
    let folder = tempfile::tempdir().unwrap();
    let (model, input) = (digits("model.mlir"), digits("test.csv"));
    for name in ["y.csv", "y.NPY", "y.json"] {
        let path = file(folder.path(), name, "old");
        let run = ["run", &model, "--input", &input, "--backend", "clear", "--output", &path];
        let printed = ringfold(&[&run[..], &["--json"]].concat()).json();
        if name == "y.json" {
            let written: serde_json::Value =
                serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
            assert_eq!(written["outputs"], printed["outputs"]);
        } else {
            let Samples::Rows(rows) = read_samples(&path).unwrap() else { panic!("no rows") };
            assert!(rows.len() == 297 && rows.iter().all(|(_, row)| row.shape() == [10]));
            let written: Vec<_> = rows.into_iter().flat_map(|(_, row)| row).collect();
            assert_eq!(written, numbers(&printed["outputs"]));
        }
        let facts = ringfold(&["inspect", &path, "--json"]).json();
        match name {
            "y.json" => assert_eq!(facts["outputs"][0], "[297, 10]"),
            _ => assert_eq!(
                numbers(&serde_json::json!([facts["rows"], facts["shape"]])),
                [297.0, 10.0]
            ),
        }
        let quiet = ringfold(&run);
        assert_eq!((quiet.status, quiet.output.as_str()), (Some(0), ""));
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 3);
}

#[test]
fn a_refused_run_leaves_every_file_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) =
        (file(folder.path(), "x.csv", "1,2\n"), file(folder.path(), "y.csv", "old"));
    let run =
        |to: &str| ringfold(&["run", &digits("model.mlir"), "--input", &input, "--output", to]);
    run(&output).refuses(&["this sample has 2 values"]);
    run(&input).refuses(&["x.csv: the command reads this file"]);
    run(&format!("{output}/y.csv")).refuses(&["its folder does not exist"]);
    assert_eq!(run(&format!("{output}.xlsx")).status, Some(2));
    assert_eq!(
        [input, output].map(|path| std::fs::read_to_string(path).unwrap()),
        ["1,2\n", "old"]
    );
}

#[test]
fn files_in_plain_formats_are_inspected() {
    let folder = tempfile::tempdir().unwrap();
    let inspect = |name, text| ringfold(&["inspect", &file(folder.path(), name, text), "--json"]);
    let page = folder.path().join("plan.html").display().to_string();
    assert_eq!(ringfold(&["explain", &digits("model.mlir"), "--html", &page]).status, Some(0));
    let whole = std::fs::read_to_string(page).unwrap();
    assert_eq!(inspect("a.html", &whole).json()["kind"], "explanation");
    inspect("a.html", &whole[..whole.len() - 9]).refuses(&["a.html", "not a whole page"]);
    let counts = inspect("s.key.decryptions", "ab 2\nab 3\n").json();
    assert_eq!(counts["decryptions"][0], "5 with secret key ab");
    inspect("s.key.decryptions", "ab 2\nab\n").refuses(&["line 2 is damaged"]);
    inspect("y.json", r#"{"outputs": [[[1, 2], [3]]]}"#).refuses(&["y.json", "output 0"]);
    let text = ringfold(&["inspect", &digits("model.mlir")]).output;
    assert!(text.contains("\"main\"") && text.contains("none in this format"), "{text}");
}
