//! Files for models of tables, whose cells may be text or missing.

use std::path::Path;

use ringfold_dialects::table::Column;

use super::*;

/// The rows of `text`, and the notes, for the columns in `model`: each a name, with its categories after `=`.
fn read(model: &str, text: &str) -> Result<(String, String)> {
    let column = |own: &str| {
        let (name, texts) = own.split_once('=').map_or((own, None), |(a, b)| (a, Some(b)));
        let text = |text: &str| (text != "None").then(|| text.into());
        let texts = texts.map(|all| all.split('/').map(text).collect());
        Column { name: name.into(), texts, ..Column::default() }
    };
    let cells: Vec<_> = model.split(',').map(column).collect();
    let wanted = cells.iter().map(|own| own.name.clone()).filter(|own| !own.is_empty()).collect();
    let columns = Columns { wanted, cells, ..Columns::default() };
    let file = rows(text, Some(columns.cells.len()), &columns, &Source::new(Path::new("x.csv")))?;
    let Samples::Rows(rows) = file.samples else { panic!("a .csv file holds rows") };
    let rows: Vec<_> = rows.iter().map(|(_, row)| Vec::from_iter(row)).collect();
    Ok((
        format!("{rows:?}").replace(".0", ""),
        file.notes.iter().map(ToString::to_string).collect(),
    ))
}

#[test]
fn text_and_missing_values_are_read() {
    let (mixed, words) = ("city=NA/New York/Oslo,age", "a=x/y,b=None/a/y");
    for (model, text, expected) in [
        (mixed, "age,city\n3, Oslo\nNA,NA\n,null\n", "[[2, 3], [0, NaN], [NaN, NaN]]"),
        (mixed, "Export\n\ncity;age\n;years\nNew York;1,5\n", "[[1, 1.5]]"),
        (mixed, "city,age\nRome,\nRome,\n", "[[-1, NaN], [-1, NaN]]"),
        (mixed, "Oslo,\nNew\u{a0}York,\nRome,4\n", "[[2, NaN], [1, NaN], [-1, 4]]"),
        (mixed, ",city,age\n0,Oslo,\n1,Rome,2\n", "[[2, NaN], [-1, 2]]"),
        ("=p/q,", "anna,p,1\nben,r,2\n", "[[0, 1], [-1, 2]]"),
        (words, "b;a\nu;v\na;x\n;y\n", "[[-1, -1], [0, 1], [1, 0]]"),
        (words, "x\ta\nu\tv\n", "[[0, 1], [-1, -1]]"),
        ("city=New York/Zone 5", "city\nZone 5\n\"\"\nZone 6\n", "[[1], [NaN], [-1]]"),
        ("p,q", "p,q\n1,\n,NaN\n\"n/a\",2\n", "[[1, NaN], [NaN, NaN], [NaN, 2]]"),
    ] {
        assert_eq!(read(model, text).unwrap().0, expected, "{text}");
    }
}

#[test]
fn what_may_be_misread_is_noted() {
    let notes = |model, text| read(model, text).unwrap().1;
    assert!(notes("=x,=y", "u,v\nx,y\n").contains("line 1 is taken for the header"));
    let expected = "column \"a\" has an unknown category in 2 rows, first \"X\" on line 3";
    assert!(notes("a=x,b", "a,b\nx,1\nX,2\nz,3\n").contains(expected));
}

#[test]
fn faults_name_their_place() {
    for (model, text, cause) in [
        ("a=x/x ,b", "a,b\nx,1\n", "x.csv:2: column 1: \"x\" may be either of two categories"),
        ("a=x,b", "a,b\nx,1\nx\n", "x.csv:3: the row's length is 1"),
        ("a=x,b", "a,b\nx,1\nx,many\n", "x.csv:3: column 2: \"many\" is not a number"),
        ("a=x,b", "a,b\nx,1\nTotal,1\n", "x.csv:3: the row's label is \"Total\""),
        ("a=x,b", "a,b\nx,inf\n", "is not a finite number"),
        ("a=x,b=y", "a,c\nx,y\n", "the header lacks the model's columns \"b\""),
        ("a=x,b=y", "a,b\n\"x,y\nx,y\n", "a quote that opens in this row"),
        ("=p/q,", "p,1,5\nq,2,6\n", "this sample has 3 values, but the model takes 2"),
    ] {
        let found = read(model, text).unwrap_err().to_string();
        assert!(found.contains(cause), "{found}");
    }
}
