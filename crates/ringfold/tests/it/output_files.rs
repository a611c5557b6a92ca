//! The files that commands write.

use ringfold::data::{Samples, read_samples};

use crate::command::{digits, file, numbers, ringfold, ringfold_in};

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
        #[cfg(unix)]
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(&std::fs::metadata(&path).unwrap()) & 0o777,
            0o600
        );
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

#[cfg(unix)]
#[test]
fn no_output_replaces_an_input_or_another_output() {
    use std::os::unix::fs::symlink;

    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let names = ["kept.rf", "m.mlir", "m.safetensors", "x.csv", "m.client.json", "s.key", "x.ct"];
    names.iter().for_each(|name| drop(file(folder.path(), name, name)));
    std::fs::create_dir(at("sub")).unwrap();
    std::fs::hard_link(at("x.csv"), at("hard.csv")).unwrap();
    for (target, link) in [("kept.rf", "soft"), ("new", "dangling"), (".", "here")] {
        symlink(target, at(link)).unwrap();
    }
    let keygen = "keygen m.client.json --secret-key new --evaluation-keys";
    for (line, verb) in [
        ("explain kept.rf --html kept.rf", "reads"),
        ("explain kept.rf --html soft", "reads"),
        ("explain soft --html sub/../here/kept.rf", "reads"),
        ("explain m.mlir --examples x.csv --html hard.csv", "reads"),
        ("explain m.mlir --html m.safetensors", "reads"),
        ("compile m.mlir -o m.safetensors", "reads"),
        ("compile m.mlir --materials m.client.json -o m.rf", "reads"),
        ("run m.mlir --input x.csv -o ./hard.csv", "reads"),
        ("encrypt m.client.json --secret-key s.key --input x.csv -o s.key", "reads"),
        ("eval kept.rf --evaluation-keys s.key --input x.ct -o here/x.ct", "reads"),
        ("decrypt m.client.json --secret-key s.key --input x.ct -o m.client.json", "reads"),
        (&format!("{keygen} m.client.json"), "reads"),
        (&format!("{keygen} dangling"), "also writes"),
        (&format!("{keygen} e.keys --public-key here/e.keys"), "also writes"),
    ] {
        ringfold_in(folder.path(), &Vec::from_iter(line.split(' ')))
            .refuses(&[&format!("the command {verb} this file")]);
    }
    assert_eq!(names.map(|name| std::fs::read_to_string(at(name)).unwrap()), names);
    assert_eq!(folder.path().read_dir().unwrap().count(), names.len() + 5);
}

#[test]
fn results_do_not_replace_a_secret_key() {
    let folder = tempfile::tempdir().unwrap();
    let key = folder.path().join("key.json");
    std::fs::copy(crate::compilation_files::fixture("secret.key"), &key).unwrap();
    let (model, input, key) = (digits("model.mlir"), digits("test.csv"), key.display().to_string());
    ringfold(&["run", &model, "--input", &input, "--backend", "clear", "-o", &key])
        .refuses(&["it holds a secret key"]);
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
