//! `.csv` files as spreadsheets, pandas and R save them, read for a model whose width is known.

use ringfold::data::{Samples, read_samples_for};
use ringfold_ir::Result;

use crate::command::{file, numbers, ringfold};
use crate::text_data::with_file;

fn read(content: impl AsRef<[u8]>, width: Option<usize>) -> Result<Vec<Vec<f64>>> {
    let samples = with_file("x.csv", content, |path| read_samples_for(path, width))?.samples;
    let Samples::Rows(rows) = samples else { panic!("a .csv file holds rows") };
    Ok(rows.into_iter().map(|(_, row)| row.into_iter().collect()).collect())
}

#[test]
fn every_combination_of_forms_gives_the_clean_rows() {
    let clean = [[1.5, -2.0, 0.125], [1234.25, 40.0, 7.0], [-0.5, 3.0, 1e-3]];
    let headers = ["", "a,b,c", "1x1,1x2,1x3"];
    let titles = ["", "Export 2024\n\n", "Samples,3\n", "# a, b\n"];
    for form in 0..3 * 4 * 5 * 32 {
        let (header, title) = (headers[form % 3], titles[form / 3 % 4]);
        let delimiter = [",", ";", "\t", "|", " "][form / 12 % 5];
        let [comma, quotes, index, trailing, windows] =
            [0, 1, 2, 3, 4].map(|bit| (form / 60) >> bit & 1 == 1);
        let line = |label: String, cells: Vec<String>| {
            let quote = |cell: String| match quotes || cell.contains(delimiter) {
                true => format!("\"{cell}\""),
                false => cell,
            };
            let cells: Vec<_> =
                index.then_some(label).into_iter().chain(cells).map(quote).collect();
            cells.join(delimiter) + if trailing { delimiter } else { "" } + "\n"
        };
        // Only a header shows that a row with a number is a title.
        let title = if header.is_empty() && title.ends_with("3\n") { "" } else { title };
        let title = if header.is_empty() && delimiter == " " {
            title.replace(" 2024", "")
        } else {
            title.into()
        };
        let mut text = title.replace(',', delimiter);
        if !header.is_empty() {
            text += &line(String::new(), header.split(',').map(Into::into).collect());
        }
        for (number, row) in clean.iter().enumerate() {
            let spell = |value: &f64| value.to_string().replace('.', if comma { "," } else { "." });
            text += &line(number.to_string(), row.iter().map(spell).collect());
        }
        let bytes = match windows {
            true => {
                let text = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
                text.encode_utf16().flat_map(u16::to_be_bytes).collect()
            }
            false => text.clone().into_bytes(),
        };
        match read(bytes, Some(3)) {
            Ok(rows) => assert_eq!(rows, clean, "{text:?}"),
            Err(error) => panic!("{text:?} gave: {error}"),
        }
    }
}

#[test]
fn what_has_one_reading_is_read() {
    let pair: &[&[f64]] = &[&[1.5, 2.0], &[3.0, 4.0]];
    let files: &[(&str, &[&[f64]])] = &[
        ("sep=;\n1,5;2\n3;4\n", pair),
        ("\"sep=:\"\na:b\n1.5:2\n3:4\n", pair),
        (",0,1\n0,1.5,2\n1,3,4\n", pair),
        ("id,0,1\nfirst,1.5,2\nsecond,3,4\n", pair),
        (",a,b\n17,1.5,2\n4,3,4\n", pair),
        (",Unnamed: 0,a,b\n0,5,1.5,2\n1,9,3,4\n", pair),
        ("date,a,b\n2024-01-01,1.5,2\n2024-01-02,3,4\n", pair),
        (",,\n,a,b\n,1.5,2\n,3,4\n", pair),
        ("2024\na,b\nm,1/s\n1.5,2\na,b\n3,4\n", pair),
        ("Rows,2\nname,a,b\n# 1,1.5,2\n# a comment\n# Bob,3,4\n", pair),
        ("# made on 5 May by me\n# a b\n1.5 2\n3 4\n", pair),
        ("a b\n\"1\" 1.5 2\n\"2\" 3 4\n\"3\" 5 6\n", &[&[1.5, 2.0], &[3.0, 4.0], &[5.0, 6.0]]),
        ("sex,a,b\nM,1.5,2\nS,3,4\n", pair),
        ("1.5,2,setosa\n3,4,setosa\n", pair),
        ("a,b,remark\n1.5,2\n3,4,\"a total loss,\nsays Ann\"\n", pair),
        ("1st,width,height\nx,1.5,2\ny,3,4\n", pair),
        ("a\tb\n1.234\t0.5\n", &[&[1.234, 0.5]]),
        ("1.234\n5.678\n", &[&[1.234], &[5.678]]),
        (",a,b,species\n0,1.5,2,setosa\n1,3,4,\n", pair),
        ("x\n1,5\n-2\n", &[&[1.5], &[-2.0]]),
        ("\"1,234\",0.5\n", &[&[1234.0, 0.5]]),
        ("1.234,5;1.234\n", &[&[1234.5, 1234.0]]),
        ("1,234;0,5\n", &[&[1.234, 0.5]]),
        ("1.234,5.678\n", &[&[1.234, 5.678]]),
        ("1 234,5;\u{2212}2\n", &[&[1234.5, -2.0]]),
        ("a,b\nTrue,false\n", &[&[1.0, 0.0]]),
        // A first feature may count up, where the model has room for it.
        ("t,x\n0,5\n1,6\n2,7\n", &[&[0.0, 5.0], &[1.0, 6.0], &[2.0, 7.0]]),
        ("0,1\n1,0\n", &[&[0.0, 1.0], &[1.0, 0.0]]),
        ("0,1,2\n3,4,5\n", &[&[0.0, 1.0, 2.0], &[3.0, 4.0, 5.0]]),
        ("0,1,2,3,4,5,6,7,8\n.5,.5,.5,.5,.5,.5,.5,.5,.5\n", &[&[0.5; 9]]),
    ];
    for (text, rows) in files {
        match read(text, Some(rows[0].len())) {
            Ok(found) => assert_eq!(found, *rows, "{text:?}"),
            Err(error) => panic!("{text:?} gave: {error}"),
        }
    }
    assert_eq!(read(",a,b\n0,1.5,2\n1,3,4\n", None).unwrap(), pair);
}

#[test]
fn what_has_two_readings_is_refused_with_its_row() {
    let files = [
        (3, ",a,b\n0,1,2\n1,3,4\n", "x.csv:1: column 1, named \"\", looks like an index"),
        (3, "id,a,b\n1,1,2\n2,3,4\n", "without it a row has 2 values, but the model takes 3"),
        (
            2,
            "t,a,label\n0,5,1\n1,6,0\n2,7,1\n",
            "x.csv:2: this sample has 3 values, but the model takes 2",
        ),
        (2, "0,5,1\n1,6,0\n", "if the first column is an index, name it"),
        (2, "7,5,1\n2,6,0\n1,6,0\n", "if one column is a label, delete it"),
        (2, "sex,a,label\nm,5,1\nm,6,0\n", "x.csv:2: column 1: \"m\" is not a number"),
        (2, "a,b,c\n1,2,3 kg\n", "x.csv:2: column 3: \"3 kg\" is not a number"),
        (3, "a,b,c\n1,2,tall\n", "x.csv:2: column 3: \"tall\" is not a number"),
        (2, "a,b,c\n1,2,x\nno,such,row\n3,4,y\n", "x.csv:3: column 1: \"no\" is not a number"),
        (2, "id,a,b\n1,1,2\n2,3,4\nTotal,4,6\n", "x.csv:4: the row's label is \"Total\""),
        (2, "name,a,b\nx,1,2\ny,3,4\n,4,6\n", "x.csv:4: the row's label is \"\""),
        (2, "name,a,b\nx,1,2\nNorth Total,1,2\ny,3,4\n", "x.csv:3: the row's label is"),
        (2, "name,a,b\nx,1,2\ny,3,4\nAverage:,2,3\n", "x.csv:4: the row's label is"),
        (2, "a,b,remark\n1,2,\n3,4,\n4,6,Grand total\n", "x.csv:4: the row's label is"),
        (2, ",2019,2021\nx,1,2\ny,3,4\n", "x.csv:1: the row \"\" may be column numbers"),
        (2, "town,2019,2020\nx,1,2\n", "x.csv:1: the row \"town\" may be column numbers"),
        (2, "a,b\n1,2\n# 3,4\n", "x.csv:3: column 1: \"# 3\" is not a number"),
        (2, "1 2\n# 3 4\n", "x.csv:2: column 1: \"# 3\" is not a number"),
        (3, "31y,$52000,50%\n45,61000,1.5\n", "x.csv:1: column 1: \"31y\" is not a number"),
        (2, "name,a,b\nAnn,,\nBob,1,2\n", "x.csv:2: column 2 is empty"),
        (2, "?,?\n1,2\n", "x.csv:1: column 1: \"?\" is not a number"),
        (2, "Ann,31,\nBob,45,1\nCy,7,2\n", "x.csv:1: column 3 is empty"),
        (2, "a,b,c\n1,2,\"x\n3,4,y\n", "x.csv:2: a quote that opens in this row"),
        (2, "31\t52.000\n45\t900\n", "x.csv:1: column 2: \"52.000\" may have a decimal or a"),
        (2, "31|52.000\n", "x.csv:1: column 2: \"52.000\" may have"),
        (1, "x\n900\n52.000\n", "x.csv:3: column 1: \"52.000\" may have"),
        (3, "0,1,2\n0.5,1.5,2.5\n", "x.csv:1: the row 0 to 2 may be column numbers or a sample"),
        (3, "Title\n0,1,2\n5,3,7\n", "x.csv:2: the row 0 to 2 may be column numbers"),
        (1, "x\nabout 5\n2\n", "x.csv:2: column 1: \"about 5\" is not a number"),
        (3, "age,19,20\n1,2,3\n", "x.csv:1: column 1: \"age\" is not a number"),
        (
            2,
            "\"1,234\",5\n",
            "x.csv:1: column 1: \"1,234\" may have a decimal or a thousands comma",
        ),
        (
            2,
            "5;6\n1.234;5\n",
            "x.csv:2: column 1: \"1.234\" may have a decimal or a thousands point",
        ),
        (2, "0.5;1,234\n", "x.csv:1: column 2: \"1,234\" may have"),
        (2, "0,5;1,5\n0.5;2\n", "x.csv:2: column 1: \"0.5\" is unlike the file's other numbers"),
        (1, "7,5\n2,25\n", "if the commas are decimal marks, make sep=;"),
        (1, "x\n1,5\n2,25\n3,5\n", "x.csv: this sample has 2 values"),
        (1, "1,5\n2,25\n3,5\n", "x.csv: this sample has 2 values"),
        (2, "1,5,2,5\n", "if some commas are decimal marks"),
        (1, "x\n1\n\"\"\n3\n", "x.csv:3: column 1 is empty"),
        (1, "#DIV/0!\n3\n", "x.csv:1: column 1: \"#DIV/0!\" is not a number"),
        (2, "1;2\n3,4\n5,6\n", "x.csv:1: the row's length is 2"),
        (2, "\"Title\n1,2\n\"\n5,6\n", "x.csv:1: a quote that opens in this row"),
        (2, "1\x00,\x002\x00", r#""1\0" is not a number"#),
    ];
    for (width, text, expected) in files {
        match read(text, Some(width)) {
            Ok(rows) => panic!("{text:?} gave {rows:?}"),
            Err(error) => assert!(error.to_string().contains(expected), "{text:?} gave: {error}"),
        }
    }
}

#[test]
fn a_header_that_names_the_arguments_gives_their_order() {
    let folder = tempfile::tempdir().unwrap();
    let text = "func.func @main(%a: f64, %b: f64) -> f64 { %d = arith.subf %a, %b : f64 func.return %d : f64 }";
    let model = file(folder.path(), "model.mlir", text);
    for (text, note) in
        [("a,b\n5,3\n", ""), ("5,3\n", ""), (",B,a\n0,3,5\n", "left out: \"column 1\"")]
    {
        let input = file(folder.path(), "x.csv", text);
        let outcome = ringfold(&["run", &model, "--input", &input, "--backend", "clear", "--json"]);
        assert_eq!(numbers(&outcome.json()["outputs"]), [2.0], "{text:?}");
        assert!(outcome.errors.contains(note) && outcome.errors.is_empty() == note.is_empty());
    }
    let input = file(folder.path(), "x.csv", "x,y\n5,3\n");
    let run = ["run", &model, "--input", &input, "--backend", "clear", "--json"];
    ringfold(&run).refuses(&["the model has \"a\", \"b\"", "the header has \"x\", \"y\""]);
    // The examples' header names the columns anew.
    let named = ringfold(&[&run[..], &["--examples", &input]].concat());
    assert_eq!(numbers(&named.json()["outputs"]), [2.0]);
}
