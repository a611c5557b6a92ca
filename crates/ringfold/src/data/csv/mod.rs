//! `.csv` files: a sample a row.
//!
//! Blank rows, `# ` comments, the [`heading`], an [`index`] and last columns of text are passed over. Every other cell must be a finite
//! number, and every row as long as the rest. Where a file can be read in two ways it is refused.

mod columns;
mod heading;
mod index;
mod numbers;
mod records;

use ringfold_ir::pass::Diagnostic;
use ringfold_ir::{Error, Location, Result, Tensor};

use self::heading::{Heading, columns_before_text, ramp_start};
use self::numbers::{Notation, is_datum, is_number};
use self::records::{Record, Sheet};
use super::{Columns, MAX_SAMPLES, SampleFile, Samples, Source, past_limit, refusal};

/// How many faults an error lists.
const LISTED_FAULTS: usize = 10;

/// The samples of `text`, each with its line. Each has `width` values, if that is given.
pub(super) fn rows(
    text: &str,
    width: Option<usize>,
    columns: &Columns,
    source: &Source<'_>,
) -> Result<SampleFile> {
    if text.contains('\0') {
        return Err(refusal(
            "the file has NUL bytes: it is binary, or UTF-16 with no byte-order mark",
        )
        .note("save it as CSV in UTF-8"));
    }
    // Old programs end a file with Ctrl-Z, and joined files have a byte-order mark each.
    let text = text.trim_end_matches('\u{1a}').replace('\u{feff}', "");
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let sheet = Sheet::new(&text);
    let notes = Vec::from_iter(columns.note_on_absent(sheet));
    rows_of(sheet, width, columns, source, notes.clone())
        .map_err(|fault| notes.into_iter().fold(fault, ringfold_ir::Error::note))
}

fn rows_of(
    sheet: Sheet<'_>,
    width: Option<usize>,
    columns: &Columns,
    source: &Source<'_>,
    mut notes: Vec<String>,
) -> Result<SampleFile> {
    let chosen = columns.choose(sheet, source)?;
    let mut sheet = sheet;
    sheet.chosen = chosen.as_ref();
    if let Some(chosen) = chosen.as_ref().filter(|chosen| !chosen.left_out.is_empty()) {
        notes.push(format!(
            "these columns are left out: {}",
            super::names::listed(&chosen.left_out)
        ));
    }
    if let Some(kept) = columns_before_text(sheet)
        && width.is_some_and(|width| width <= kept)
    {
        sheet.kept = kept;
        notes.push(format!("what follows column {kept} is text, and is left out"));
    }
    let mut heading = Heading::of(sheet, width, source)?;
    if width == Some(1) && splits_decimals(sheet, &heading) {
        let firsts = heading.body(sheet).map(|row| row.cells.get(0).unwrap_or("").to_owned());
        // Only a header shows that there is one column, and R has no name in it for its row numbers.
        if heading.names.is_none() || ramp_start(firsts).is_some_and(|start| start <= 1) {
            return Err(wrong_width(sheet, 2, 1).at(&source.at(heading.first_line, 0)));
        }
        sheet = sheet.with_delimiter(b'\t');
        heading = Heading::of(sheet, width, source)?;
    }
    let index = index::index_columns(sheet, &heading, width, source)?;
    let samples = samples(sheet, &heading, index, source)?;
    let Some((first, _)) = samples.first() else {
        return Err(refusal("there is no row of numbers in the file"));
    };
    if let Some(width) = width.filter(|width| *width != heading.columns - index) {
        return Err(wrong_width(sheet, heading.columns - index, width).at(first));
    }
    if index > 0 {
        let columns = if index == 1 { "column is" } else { "columns are" };
        notes.push(format!("the first {columns} taken as an index, and left out"));
    }
    let names = heading.whole_names().into_iter().flat_map(|names| names.cells.iter().skip(index));
    let column_names: Vec<_> = names.map(String::from).collect();
    columns.check_order(&column_names)?;
    Ok(SampleFile {
        samples: Samples::Rows(samples),
        column_names,
        notes: notes.into_iter().map(|note| Diagnostic::note(&source.whole(), note)).collect(),
    })
}

/// The rows below `heading`, without their `index` columns.
fn samples(
    sheet: Sheet<'_>,
    heading: &Heading,
    index: usize,
    source: &Source<'_>,
) -> Result<Vec<(Location, Tensor)>> {
    let (mut notation, mut usual_line) = (Notation::new(sheet.delimiter), None);
    for row in heading.body(sheet) {
        row.cells.iter().skip(index).for_each(|cell| notation.observe(cell));
        usual_line = usual_line.or((row.cells.len() == heading.columns).then_some(row.line));
    }
    let read = |row: &Record| {
        let in_file =
            |at| 1 + sheet.chosen.and_then(|own| own.positions.get(at).copied()).unwrap_or(at);
        let cells = (0..).map(in_file).zip(&row.cells).skip(index);
        let values = cells.map(|(column, cell)| notation.value(cell, column));
        let values = values.collect::<Result<ndarray::Array1<f64>>>()?;
        match (row.cells.len(), heading.columns) {
            (0, _) => Err(refusal("column 1 is empty")),
            (found, usual) if found != usual => Err(refusal(format!(
                "the row's length is {found}, but line {} has {usual} values",
                usual_line.unwrap_or_default()
            ))),
            _ => Ok(values.into_dyn().into_shared()),
        }
    };
    let may_be_header = |row: &Record| {
        let is_name = |cell: &str| cell.starts_with(char::is_alphabetic) && !is_datum(cell);
        heading.whole_names().is_none() && row.cells.iter().any(is_name)
    };
    let (mut samples, mut faults) = (Vec::new(), Vec::new());
    for row in heading.body(sheet) {
        if samples.len() == MAX_SAMPLES {
            return Err(past_limit(MAX_SAMPLES, "samples"));
        }
        let place = source.at(row.line, 0);
        match read(&row) {
            Ok(sample) => samples.push((place, sample)),
            Err(fault) if samples.is_empty() && faults.is_empty() && may_be_header(&row) => {
                faults.push(fault.at(&place).note("a header is known by having no number in it"))
            }
            Err(fault) => faults.push(fault.at(&place)),
        }
        if faults.len() == LISTED_FAULTS {
            break;
        }
    }
    Error::all(faults).map(|()| samples)
}

/// Whether `sheet` may be one column, whose decimal commas were taken for delimiters.
fn splits_decimals(sheet: Sheet<'_>, heading: &Heading) -> bool {
    let rejoined = |row: Record| row.cells.iter().collect::<Vec<_>>().join(",");
    sheet.delimiter == b','
        && !sheet.is_declared
        && heading.names.as_ref().is_none_or(|names| names.cells.len() == 1)
        && heading.body(sheet).map(rejoined).all(|line| is_number(&line))
        && heading.body(sheet).any(|row| row.cells.len() == 2)
}

fn wrong_width(sheet: Sheet<'_>, found: usize, width: usize) -> Error {
    let mut fault = refusal(format!("this sample has {found} values, but the model takes {width}"));
    let spare = found.saturating_sub(width);
    if spare == 1 {
        fault = fault
            .note("if one column is a label, delete it, or name it with --ignore-column")
            .note("if the first column is an index, name it \"index\" in a header");
    }
    if sheet.delimiter == b',' && (width.min(2)..=width).contains(&spare) {
        fault = fault.note(match width {
            1 => "if the commas are decimal marks, make sep=; the file's first line",
            _ => "if some commas are decimal marks, separate the values with semicolons",
        });
    }
    fault
}
