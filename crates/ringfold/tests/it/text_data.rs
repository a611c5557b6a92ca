//! Samples and materials in `.csv` and `.json` files.

use ringfold::data::{Samples, read_materials, read_samples};
use ringfold_ir::{ErrorKind, LazyMaterial, Result};

/// Reads `content` from a file called `name`.
pub fn with_file<T>(
    name: &str,
    content: impl AsRef<[u8]>,
    read: impl FnOnce(std::path::PathBuf) -> Result<T>,
) -> Result<T> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    read(path)
}

/// The line and the values of each row.
fn csv(content: impl AsRef<[u8]>) -> Vec<(u32, Vec<f64>)> {
    let Samples::Rows(rows) = with_file("x.csv", content, read_samples).unwrap() else {
        panic!("a .csv file holds rows")
    };
    let line = |place: &ringfold_ir::Location| place.position().unwrap().1;
    rows.iter().map(|(place, row)| (line(place), row.iter().copied().collect())).collect()
}

#[track_caller]
fn assert_refused(name: &str, content: &str, expected: &str) {
    let error = with_file(name, content, read_samples).unwrap_err();
    assert!(error.to_string().contains(expected), "{content:?} gave: {error}");
    assert_eq!(error.kind(), ErrorKind::Input);
}

#[test]
fn csv_rows_are_read_however_they_were_saved() {
    let forms = [
        ("1.5,-2\n0.25,4e1", [1, 2]),
        ("\u{feff}1.5,-2\r\n0.25,40\r\n", [1, 2]),
        ("1.5,-2\r0.25,40\r", [1, 2]),
        ("\r\n\r\n1.5,-2\r\n,\r\n  \r\n\r\n0.25,40\r\n\r\n", [3, 7]),
        ("Export\n\n\"first\ncolumn\",b\n1.5,-2\n# the last\n0.25,40\n", [5, 7]),
        ("\"1.5\", -2 ,\n.25,+40.,\n", [1, 2]),
        ("a;b\n1.5;-2\n0.25;40\n", [2, 3]),
        ("1,5;-2\n0,25;40\n", [1, 2]),
        ("1.5\t-2\n0.25\t40\n", [1, 2]),
        ("# a b\n1.500e+00 -2.000e+00\n  0.25   40\n", [2, 3]),
    ];
    for (text, [first, second]) in forms {
        assert_eq!(csv(text), [(first, vec![1.5, -2.0]), (second, vec![0.25, 40.0])], "{text:?}");
    }
    let utf16: Vec<u8> = "\u{feff}1\t2\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(csv(utf16), [(1, vec![1.0, 2.0])]);
    assert_eq!(csv("pixel value\n3\n4\n"), [(2, vec![3.0]), (3, vec![4.0])]);
}

#[test]
fn csv_faults_name_the_line_the_column_and_the_cause() {
    let faults = [
        ("", "x.csv: the file is empty"),
        ("a,b\n\n", "x.csv: there is no row of numbers"),
        ("1,2\n\n3,NaN\n", "x.csv:3: column 2: \"NaN\" is not a finite number"),
        ("nan,nan\n1,2\n", "x.csv:1: column 1: \"nan\" is not a finite number"),
        ("1,-inf\n", "x.csv:1: column 2: \"-inf\" is not a finite number"),
        ("1e999,2\n", "x.csv:1: column 1: \"1e999\" is not a finite number"),
        ("1,two\n3,4\n", "x.csv:1: column 2: \"two\" is not a number"),
        ("NA,NA\n3,4\n", "x.csv:1: column 1: \"NA\" is not a number"),
        ("1.2.3\n4\n", "x.csv:1: column 1: \"1.2.3\" is not a number"),
        ("1,2\na,b\n", "x.csv:2: column 1: \"a\" is not a number"),
        ("1,2\n#N/A,3\n", "x.csv:2: column 1: \"#N/A\" is not a number"),
        ("1,,3\n", "x.csv:1: column 2 is empty"),
        ("1,2\n3,\u{1b}[0m\n", r#""\u{1b}[0m" is not a number"#),
        ("1,2\r\n3,4\r\n5,6,7\r\n", "x.csv:3: the row's length is 3, but line 1 has 2 cells"),
        ("1\n3,4\n5,6\n", "x.csv:1: the row's length is 1, but line 2 has 2 cells"),
        ("1,234;5\n", "x.csv:1: column 1: \"1,234\" may have a decimal or a thousands comma"),
        ("0,1,2,3,4,5,6,7,8\n1,1,1,1,1,1,1,1,0.5\n", "x.csv:1: the row 0 to 8 may be column"),
    ];
    for (text, expected) in faults {
        assert_refused("x.csv", text, expected);
    }
}

#[test]
fn csv_faults_are_listed_together() {
    let error = with_file("x.csv", "1,x\n2,3\ny,4\n", read_samples).unwrap_err();
    assert_eq!(error.others()[0].location().position().unwrap().1, 3);
}

#[test]
fn a_missing_file_and_an_unknown_format_are_named() {
    let missing = read_samples("no/such.csv").unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::Io);
    assert!(missing.to_string().starts_with("no/such.csv: cannot be read"), "{missing}");
    assert_refused("x.xlsx", "1", "x.xlsx: a data file's name must end in .csv");
}

/// Each argument as its name, shape and values.
fn call(text: &str) -> Vec<(String, Vec<usize>, Vec<f64>)> {
    let Samples::Call(call) = with_file("x.JSON", text, read_samples).unwrap() else {
        panic!("a .json file holds one call")
    };
    call.into_iter().map(|(name, t)| (name, t.shape().into(), t.into_iter().collect())).collect()
}

#[test]
fn json_holds_one_call_bare_or_beside_its_materials() {
    let arguments = r#"{"y": [[1, 2.5], [-3, 4]], "inputs": true}"#;
    let expected = [
        ("y".to_owned(), vec![2, 2], vec![1.0, 2.5, -3.0, 4.0]),
        ("inputs".to_owned(), vec![], vec![1.0]),
    ];
    assert_eq!(call(&format!("\u{feff}{arguments}")), expected);

    let both =
        format!(r#"{{"inputs": {arguments}, "materials": {{"w": [7]}}, "expected": [[0]]}}"#);
    assert_eq!(call(&both), expected);
    let materials = with_file("x.json", both, read_materials).unwrap();
    assert_eq!(materials.keys().collect::<Vec<_>>(), ["w"]);
    assert_eq!(materials["w"].get().tensor().unwrap().as_slice().unwrap(), [7.0]);
}

#[test]
fn an_entry_that_is_no_tensor_fails_only_when_it_is_used() {
    let text = r#"{"a\\": NaN, "\"NaN": [2], "b": [1, -Infinity], "c": "text", "d": {"e": 1}}"#;
    let materials = with_file("m.json", text, read_materials).unwrap();
    let used = |symbol: &str| LazyMaterial::resolve(materials[symbol].get());
    assert_eq!(used("\"NaN").unwrap().tensor().unwrap().as_slice().unwrap(), [2.0]);
    for (symbol, cause) in [("a\\", "is NaN"), ("b", "[1] is -Inf"), ("c", "text"), ("d", "object")]
    {
        let error = used(symbol).unwrap_err().to_string();
        assert!(error.contains("m.json") && error.contains(cause), "{error}");
    }
}

#[test]
fn too_many_rows_are_refused_before_any_is_read() {
    // Reading would stop at the second row.
    let text = format!("x\n1\nfault\n{}", "1\n".repeat(9_999_999));
    let error = with_file("x.csv", text, read_samples).unwrap_err();
    assert_eq!(error.message(), "the file holds more than the limit of 10000000 rows");
}

#[test]
fn json_faults_name_the_element() {
    let faults = [
        (
            r#"{"x": [[1, 2], [3]]}"#,
            r#""x"[1] is a list of 1, but the first at its depth is a list of 2"#,
        ),
        (r#"{"x": [1, null]}"#, r#""x"[1] is null, where a number is needed"#),
        (r#"{"x": [1, "2"]}"#, r#""x"[1] is the text "2", where a number is needed"#),
        ("{\"x\":\n [1, NaN]}", r#""x"[1] is NaN, which is not a finite number"#),
        (r#"{"x": [-Infinity]}"#, "is -Infinity, which is not a finite number"),
        (r#"{"x": 1e999}"#, "number out of range"),
        (r#"{"x": 1, "x": 2}"#, r#"the key "x" comes twice"#),
        ("[1, 2]", "the file holds a list of 2, where an object is needed"),
        ("{\"x\": [1,", "x.json:1:9: cannot be read as JSON"),
        (&"[".repeat(100_000), "recursion limit"),
    ];
    for (text, expected) in faults {
        assert_refused("x.json", text, expected);
    }
}
