//! A table's columns are matched by name where the model's have names.

use std::path::Path;

use crate::command::{Outcome, distance, file, numbers, ringfold_in};

/// `a + 10 b + 100 c`, of one vector.
const WEIGHTED: &str = r#"!s = !fhelium_semantic.secret<{shape = [3]}>
!p = !fhelium_semantic.public<{shape = [3]}>
!r = !fhelium_semantic.secret<{}>
func.func @main(%x: !s) -> !r {
  %w = "fhelium.constant"() {fhelium.literal = "[1, 10, 100]"} : () -> !p
  %y = "ringfold_tensor.matmul"(%x, %w) : (!s, !p) -> !r
  return %y : !r
}"#;
const EXAMPLES: &str = "a,label,b,c\n1,yes,2,3\n3,no,1,2\n2,no,3,1\n";

fn command(folder: &Path, line: &str) -> Outcome {
    ringfold_in(folder, &line.split(' ').collect::<Vec<_>>())
}

fn folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    file(folder.path(), "m.mlir", WEIGHTED);
    file(folder.path(), "train.csv", EXAMPLES);
    folder
}

#[test]
fn an_input_follows_the_header_of_the_examples() {
    let run = run_named;
    for table in [
        "1,2,3\n",
        "a,b,c\n1,2,3\n",
        "c,a,b\n3,1,2\n",
        "C;B;A\n3,0;2,0;1,0\n",
        "A title\n# a comment\n,b,town,a,unknown,c,remark\n0,2,Oslo,1,,3,\n",
        ",0,1,2\n0,1,2,3\n",
        "# c,a,b\n3,1,2\n",
        "# c a b\n3 1 2\n",
        "c, \"a\", \"b\"\n3, 1, 2\n",
        "In,In,Out\nc,a,b\nm,s,kg\n3,1,2\n",
        "c,a,2024,b\n3,1,0,2\n",
    ] {
        assert_eq!(numbers(&run(table).json()["outputs"]), [321.0], "{table}");
    }
    run("a,c,c\n1,3,3\n").refuses(&["x.csv", "not clear whether the column \"c\""]);
    run("c,a,b,d\n3,1,2,0\n3,1,2,5,0\n").refuses(&["x.csv:3", "is 5, but line 1 has 4"]);
    run("c,a,b,d\n3,1,2,0\n3,1,2\n").refuses(&["x.csv:3", "is 3, but line 1 has 4"]);
    run("c,a,b,d\n3,1,2,0\n,,,5\n").refuses(&["x.csv:3", "empty"]);
    run("c,a,b\n3,1,2\n,1,2\n").refuses(&["x.csv:3", "column 1 is empty"]);
    run("c,d,a,b\n3,0,1,2\n3,0,one,2\n").refuses(&["x.csv:3", "column 3"]);
    run("id,c,a,b\n1,3,1,2\nTotal,3,1,2\n").refuses(&["x.csv:3", "may be no sample"]);
}

/// The run of `table`, with the names of the examples.
fn run_named(table: &str) -> Outcome {
    let folder = folder();
    file(folder.path(), "x.csv", table);
    let flags = "--examples train.csv --ignore-column label --backend clear --json";
    command(folder.path(), &format!("run m.mlir --input x.csv {flags}"))
}

#[test]
fn other_headers_are_not_read_by_position() {
    for table in ["# c a b\n3,1,2\n", "c a b\n3,1,2\n", "# a,b,label\n# by me\n1,2,0\n"] {
        run_named(table).refuses(&["x.csv:1", "is no header"]);
    }
    for header in ["a,b,label", "p,q,r", "b,a,z", "C (pts),A (y),B (USD)", "# p,q,r", "p,q"] {
        let last = format!("{:?}", header.rsplit(',').next().unwrap());
        run_named(&format!("{header}\n1,2,3\n")).refuses(&[
            "x.csv:1: the header lacks",
            "the model has \"a\", \"b\", \"c\"",
            &last,
        ]);
    }
}

#[test]
fn no_row_vanishes_or_appears() {
    for answers in ["T,F,T", "yes,no,yes", "?,?,?"] {
        run_named(&format!("a,b,c\n{answers}\n1,0,1\n")).refuses(&["x.csv:2", "not a number"]);
    }
    let labelled = run_named("name,a,b,c\n#1,1,2,3\n# 2,3,2,1\n").json();
    assert_eq!(numbers(&labelled["outputs"]), [321.0, 123.0]);
    run_named("a,b,c\n31y,$52000,50%\n1,2,3\n").refuses(&["x.csv:2", "\"31y\" is not a number"]);
    run_named("name,a,b,c\nx,1,2,3\ny,1,2,3\nTotal,2,4,6\n").refuses(&["x.csv:4", "\"Total\""]);
    run_named("a\tb\tc\n31\t52.000\t1\n45\t900\t2\n").refuses(&["x.csv:2", "thousands point"]);
}

#[test]
fn skipped_lines_are_named_and_each_sample_has_its_line() {
    let table = "Title\na,b,c,remark\n\n1,2,3,\"two\nlines\"\n,,,\n \n# later\n3,2,1,\n\n";
    for ending in ["\n", "\r\n", "\r"] {
        let outcome = run_named(&table.replace('\n', ending));
        assert_eq!(numbers(&outcome.json()["lines"]), [4.0, 9.0]);
        for note in ["skipped as empty: 3, 6-7, 10\n", "comments or headers: 1, 8\n"] {
            assert!(outcome.errors.contains(note), "{}", outcome.errors);
        }
    }
}

#[test]
fn a_client_knows_the_names() {
    let folder = folder();
    file(folder.path(), "x.csv", "label,c,b,a\nno,3,2,1\n");
    let mut last = None;
    for line in [
        "compile m.mlir --examples train.csv --ignore-column label --tolerance 0.1 -o m.rf",
        "keygen m.client.json --secret-key s.key --evaluation-keys e.keys",
        "encrypt m.client.json --secret-key s.key --input x.csv -o x.ct",
        "eval m.rf --evaluation-keys e.keys --input x.ct -o y.ct",
        "decrypt m.client.json --secret-key s.key --input y.ct --json",
    ] {
        let outcome = last.insert(command(folder.path(), line));
        assert_eq!(outcome.status, Some(0), "{line}: {}", outcome.errors);
    }
    assert!(distance(&numbers(&last.unwrap().json()["outputs"]), &[321.0]) <= 0.1);
}

#[test]
fn a_column_to_ignore_that_is_not_there_is_named() {
    let line = "compile m.mlir --examples train.csv --ignore-column lable -o m.rf";
    command(folder().path(), line).refuses(&["no column \"lable\" to ignore"]);
}

#[test]
fn the_nearest_spelling_is_taken_and_a_tie_is_refused() {
    let places = |header: &str, wanted: &str| {
        let [header, wanted] =
            [header, wanted].map(|own| Vec::from_iter(own.split(',').map(String::from)));
        ringfold_data::places(&header, &wanted, false).map_err(drop)
    };
    for (header, wanted) in [
        ("öl,äb", "Äb,Öl"),
        ("B,GRÖSSE", "größe,b"),
        ("A-,A+", "a+,a-"),
        ("temp,Temp", "Temp,temp"),
        ("temp,TEMP", "Temp,temp"),
        ("b.b,age<30", "age_30,b b"),
    ] {
        assert_eq!(places(header, wanted), Ok(Some(vec![1, 0])), "{header}");
    }
    assert_eq!(places("age>30,z", "age<30,z"), Err(()));
    for (header, wanted) in [("temp ,Temp ", "Temp,temp"), ("a+,a-", "a_,z"), ("z,q", "a,z")] {
        assert_eq!(places(header, wanted), Err(()), "{header}");
    }
}
