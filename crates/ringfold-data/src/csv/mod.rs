//! `.csv` files: a sample a row.
//!
//! The first rows show the table's [`heading`] and its [`columns`]. Every row below is a sample, with a finite number in
//! each column that the model takes, or for a model of a table its [`categories`] and missing values too.
//! Where a file can be read in two ways it is refused, and a note names whatever is left out.

mod categories;
mod columns;
mod heading;
mod numbers;
mod records;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;

use ringfold_ir::pass::Diagnostic;
use ringfold_ir::{Counted, Error, Location, Result, Tensor};

use self::categories::Categories;
use self::columns::Choice;
use self::heading::Heading;
use self::numbers::{Notation, is_missing, is_number, is_value, ramp_start};
use self::records::{Record, Sheet, line_ends};
use super::names::{KnownNames, listed};
use super::{Columns, MAX_SAMPLES, SampleFile, Samples, Source, past_limit, quoted, refusal};

/// How many faults an error lists, and how many runs of lines a note.
const LISTED: usize = 10;

/// The samples of `text`, each with its line. Each has `width` values, if that is given.
pub(super) fn rows(
    text: &str,
    width: Option<usize>,
    columns: &Columns,
    source: &Source<'_>,
) -> Result<SampleFile> {
    let known = &Categories::new(columns);
    let sheet = Sheet::new(text, known);
    let is_one_column = width == Some(1) && !known.has_text() && splits_decimals(sheet)?;
    let sheet = if is_one_column { Sheet { delimiter: b'\t', ..sheet } } else { sheet };
    let top = sheet.top();
    let heading = Heading::of(&top, sheet, width, columns, source)?;
    let below = &top[heading.end..];
    let firsts = below.iter().filter(|row| heading.may_be_sample(row));
    let valued: Vec<_> = firsts.clone().filter(|row| row.has_value() || known.has_text()).collect();
    let choice = Choice::of(&heading, &valued, width, columns, source)?;
    let units =
        below.first().filter(|row| heading.header.is_some() && choice.are_units(row, known));
    let end = heading.end + usize::from(units.is_some());
    let first = top[end..].iter().find(|row| heading.may_be_sample(row)).ok_or_else(no_numbers)?;
    if sheet.has_more_rows(usize::from(sheet.is_declared) + end + MAX_SAMPLES) {
        return Err(past_limit(MAX_SAMPLES, "rows"));
    }
    let absent = Vec::from_iter(columns.ignored.iter().filter(|own| !choice.names.contains(own)));
    let absent =
        (!absent.is_empty()).then(|| format!("there is no column {} to ignore", listed(&absent)));
    let name = |&at: &usize| choice.names.get(at).cloned();
    let column_names: Vec<_> = choice.kept.iter().filter_map(name).collect();
    let is_unchecked = columns.wanted.is_empty() && !columns.may_rename && width.is_some();
    let unchecked = (is_unchecked && column_names.len() > 1 && !heading.is_numbered)
        .then(|| "the model's columns have no names, so these are taken in their order".into());

    // A row of unknown categories looks like a header too.
    let is_guessed =
        KnownNames::new(&columns.wanted).count_in(choice.names.iter().map(|own| &**own)) == 0;
    let guessed = heading.header.filter(|_| is_guessed && known.has_text());
    let guessed = guessed.map(|row| format!("line {} is taken for the header", row.lines.start));

    let takes_missing = known.is_table() || columns.only_shapes;
    let table = Table { sheet, heading: &heading, choice: &choice, first, takes_missing, source };
    let survey = table.survey()?;
    let samples =
        table.samples(&survey, width).map_err(|own| absent.iter().fold(own, Error::note))?;
    let skipped =
        [survey.text.note("titles, units, comments or headers"), survey.empty.note("empty")];
    let notes = [absent, guessed, unchecked, choice.note()].into_iter().chain(skipped).flatten();
    let notes = notes.chain(table.strangers(&samples));
    let notes = notes.map(|note| Diagnostic::note(&source.whole(), note)).collect();
    Ok(SampleFile { samples: Samples::Rows(samples), column_names, notes })
}

/// A sheet whose form is known.
struct Table<'a> {
    sheet: Sheet<'a>,
    heading: &'a Heading<'a>,
    choice: &'a Choice,
    /// The first sample.
    first: &'a Record,
    takes_missing: bool,
    source: &'a Source<'a>,
}

/// What only the whole of a table shows.
struct Survey {
    notation: Notation,
    /// The line of the last sample.
    last: usize,
    empty: Lines,
    text: Lines,
}

impl Table<'_> {
    fn rows(&self) -> impl Iterator<Item = Record> {
        self.sheet.records().filter(|row| self.heading.usual.written == 1 || !row.cells.is_empty())
    }

    fn is_sample(&self, row: &Record) -> bool {
        row.lines.start >= self.first.lines.start && self.heading.may_be_sample(row)
    }

    fn survey(&self) -> Result<Survey> {
        let Self { sheet, heading, .. } = *self;
        let mut notation = Notation::new(sheet.delimiter, heading.usual.written == 1);
        let (mut empty, mut text, mut last) = (Lines::default(), Lines::default(), 0);
        let mut next = 1 + usize::from(sheet.is_declared);
        for row in self.rows() {
            if swallows_rows(&row, heading.usual.cells.len(), sheet) {
                let fault = refusal("a quote that opens in this row takes in the rows below it");
                return Err(fault.at(&self.source.at(row.lines.start, 0)));
            }
            empty.add(std::mem::replace(&mut next, row.lines.end)..row.lines.start);
            if self.is_sample(&row) {
                for (own, &at) in self.choice.kept.iter().enumerate() {
                    if !(sheet.known.is_text(own) || self.takes_missing && is_missing(row.cell(at)))
                    {
                        notation.observe(row.cell(at));
                    }
                }
                last = row.lines.start;
            } else if heading.header.is_none_or(|header| header.lines != row.lines) {
                text.add(row.lines);
            }
        }
        let is_open = !sheet.text.ends_with(['\n', '\r']);
        empty.add(next..1 + line_ends(sheet.text) + usize::from(is_open));
        Ok(Survey { notation, last, empty, text })
    }

    fn sample(&self, row: &Record, survey: &Survey) -> Result<Tensor> {
        let Self { heading, choice, first, .. } = *self;
        let length = choice.kept.len() + choice.left_out.len();
        if row.cells.len() > length || row.written < choice.needed {
            let (found, line) = (row.written, heading.header.unwrap_or(heading.usual).lines.start);
            let text = format!("the row's length is {found}, but line {line} has {length} cells");
            let fault = refusal(text).note(format!("it starts with {}", quoted(row.cell(0))));
            let hint = "if that names the row, as in R, give its column a name in the header";
            return Err((found == length + 1).then_some(hint).into_iter().fold(fault, Error::note));
        }
        choice.check_label(row, first, row.lines.start == survey.last, heading.known)?;
        let values = choice.kept.iter().enumerate().map(|(own, &at)| match row.cell(at) {
            cell if heading.known.is_text(own) => heading.known.value(cell, own, at + 1),
            cell if self.takes_missing && is_missing(cell) => Ok(f64::NAN),
            cell => survey.notation.value(cell, at + 1),
        });
        Ok(values.collect::<Result<ndarray::Array1<f64>>>()?.into_dyn().into_shared())
    }

    /// A note for each column in which `samples` have texts that the model takes without knowing them, as it does a misspelt one.
    fn strangers(&self, samples: &[(Location, Tensor)]) -> Vec<String> {
        let (known, mut found) = (self.heading.known, BTreeMap::new());
        let rows = self.rows().filter(|row| self.is_sample(row));
        for ((_, sample), row) in samples.iter().filter(|_| known.has_text()).zip(rows) {
            let each = sample.iter().zip(&self.choice.kept).enumerate();
            for (_, (_, &at)) in each.filter(|&(own, (&value, _))| known.is_stranger(value, own)) {
                found.entry(at).or_insert_with(|| (0, quoted(row.cell(at)), row.lines.start)).0 +=
                    1;
            }
        }
        let note = |(at, (count, text, line)): (usize, _)| {
            let name = self.choice.names.get(at).map_or((at + 1).to_string(), |name| quoted(name));
            let rows = Counted(count, "row");
            format!("column {name} has an unknown category in {rows}, first {text} on line {line}")
        };
        found.into_iter().map(note).collect()
    }

    fn samples(&self, survey: &Survey, width: Option<usize>) -> Result<Vec<(Location, Tensor)>> {
        let (mut samples, mut faults) = (Vec::new(), Vec::new());
        let is_name = |cell: &str| cell.starts_with(char::is_alphabetic) && !is_value(cell);
        let may_be_header = self.heading.header.is_none()
            && self.first.categories == 0
            && self.first.cells.iter().any(is_name);
        for row in self.rows().filter(|row| self.is_sample(row)) {
            let place = self.source.at(row.lines.start, 0);
            match (self.sample(&row, survey), width) {
                (Ok(sample), Some(width)) if sample.len() != width => {
                    faults.push(wrong_width(self.sheet, sample.len(), width).at(&place));
                    break;
                }
                // Text is then out of its place, which is not the cause.
                (Err(_), Some(width))
                    if self.choice.kept.len() != width && self.heading.known.has_text() =>
                {
                    faults.push(wrong_width(self.sheet, self.choice.kept.len(), width).at(&place));
                    break;
                }
                (Ok(sample), _) => samples.push((place, sample)),
                (Err(fault), _) if may_be_header && row.lines == self.first.lines => {
                    faults.push(fault.at(&place).note("a header has no number in it"))
                }
                (Err(fault), _) => faults.push(fault.at(&place)),
            }
            if faults.len() == LISTED {
                break;
            }
        }
        Error::all(faults).map(|()| samples)
    }
}

/// Lines that are skipped, in runs.
#[derive(Default)]
struct Lines(Vec<Range<usize>>);

impl Lines {
    fn add(&mut self, lines: Range<usize>) {
        match self.0.last_mut() {
            _ if lines.is_empty() => {}
            Some(last) if last.end == lines.start => last.end = lines.end,
            _ => self.0.push(lines),
        }
    }

    fn note(&self, cause: &str) -> Option<String> {
        let mut runs = Vec::from_iter(self.0.iter().take(LISTED).map(|run| match run.len() {
            1 => run.start.to_string(),
            _ => format!("{}-{}", run.start, run.end - 1),
        }));
        let rest: usize = self.0.iter().skip(LISTED).map(Range::len).sum();
        runs.extend((rest > 0).then(|| format!("and {rest} more")));
        (!runs.is_empty())
            .then(|| format!("these lines are skipped as {cause}: {}", runs.join(", ")))
    }
}

/// Whether a quote that was left open has drawn a row of `length` cells into `row`.
fn swallows_rows(row: &Record, length: usize, sheet: Sheet<'_>) -> bool {
    let is_row = |line: &str| {
        let cells = line.split(char::from(sheet.delimiter));
        let is_known = |cell| is_number(cell) || sheet.known.contains(cell);
        cells.clone().count() >= length && cells.map(str::trim).any(is_known)
    };
    let mut lines = row.cells.iter().flat_map(|cell| cell.split(['\n', '\r']).skip(1));
    row.lines.len() > 1 && lines.any(is_row)
}

/// Whether `sheet` is one named column, whose decimal commas were taken for delimiters.
fn splits_decimals(sheet: Sheet<'_>) -> Result<bool> {
    let top = Sheet { delimiter: b'\t', ..sheet }.top();
    let lines = top.iter().filter(|row| !row.is_marked()).map(|row| row.cell(0));
    let (rows, names): (Vec<_>, Vec<_>) = lines.partition(|line| is_number(line));
    let splits = (sheet.delimiter, sheet.is_declared) == (b',', false)
        && names.last().is_none_or(|header| !header.contains(','))
        && rows.iter().any(|row| row.contains(','));
    // Only a header shows that there is one column, and R has no name in it for its row numbers.
    let firsts = rows.iter().map(|row| row.split_once(',').map_or("", |parts| parts.0));
    match splits && (names.is_empty() || matches!(ramp_start(firsts), Some(0 | 1))) {
        true => Err(wrong_width(sheet, 2, 1)),
        false => Ok(splits),
    }
}

fn no_numbers() -> Error {
    refusal("there is no row of numbers in the file")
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
