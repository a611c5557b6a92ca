//! The rows that are no samples: titles, the header and comments.
//!
//! A row with a value in it is among them only if it is the header, or is too short for a sample and stands above the
//! header or opens with `# `.

use std::collections::BTreeMap;

use ringfold_ir::Result;

use super::categories::Categories;
use super::columns::{is_answer, is_index_name};
use super::numbers::{is_datum, is_value, ramp_start};
use super::records::{Record, Sheet};
use crate::names::KnownNames;
use crate::{Columns, Source, quoted, refusal};

/// Past this length a row that counts up, over rows of fractions, can only be the columns' numbers.
const PLAUSIBLE_RAMP: usize = 8;

/// The top of a table.
pub(super) struct Heading<'a> {
    /// A row of values that has the usual length.
    pub usual: &'a Record,
    pub header: Option<&'a Record>,
    /// Whether the header only numbers the columns, as pandas does.
    pub is_numbered: bool,
    /// The place in the top rows of the first that is below the heading.
    pub end: usize,
    pub known: &'a Categories<'a>,
    is_spaced: bool,
}

impl<'a> Heading<'a> {
    /// The heading in the `top` rows of a table, for a model that takes `columns`, `width` in all.
    pub fn of(
        top: &'a [Record],
        Sheet { delimiter, known, .. }: Sheet<'a>,
        width: Option<usize>,
        columns: &Columns,
        source: &Source<'_>,
    ) -> Result<Self> {
        let mut lengths = BTreeMap::new();
        for row in top.iter().filter(|row| row.has_value()) {
            // The last cells of a table's row may be missing, so the fullest row of each length stands for it.
            let length = if known.is_table() { row.written } else { row.cells.len() };
            let (count, fullest) = lengths.entry(length).or_insert((0, row));
            *count += 1;
            if row.cells.len() > fullest.cells.len() {
                *fullest = row;
            }
        }
        let usual = lengths
            .into_iter()
            .max_by_key(|&(length, (count, row))| (!row.is_marked(), count, Some(length) == width));
        // A row of text may have no category that the model knows.
        let usual = usual.map(|(_, (_, row))| row).or(top.last().filter(|_| known.has_text()));
        let usual = usual.ok_or_else(super::no_numbers)?;
        let is_spaced = delimiter == b' ';
        let mut own = Self { usual, header: None, is_numbered: false, end: 0, known, is_spaced };
        let header = own.names_in(top, width, columns);
        own.end = header.unwrap_or_else(|| top.iter().take_while(|row| own.is_title(row)).count());
        own.is_numbered = header.is_none() && is_ramp(&top[own.end..], source)?;
        if header.is_none() {
            check_no_names(&top[..own.end], columns, source)?;
        }
        if header.is_some() || own.is_numbered {
            (own.header, own.end) = (top.get(own.end), own.end + 1);
        }
        Ok(own)
    }

    /// The row of names that has most of the model's, and then the one whose length fits best.
    fn names_in(&self, top: &[Record], width: Option<usize>, columns: &Columns) -> Option<usize> {
        let (known, usual) = (KnownNames::new(&columns.wanted), self.usual.cells.len());
        let rank = |(at, row): (usize, &Record)| {
            let length = row.cells.len();
            let is_above = |above: &Record| self.is_title(above) || self.is_text(above, length);
            // NumPy writes its header as the last comment.
            let is_prose = row.is_marked() && (length == 1 || top.get(at + 1)?.is_marked());
            if is_prose && self.is_comment(row) || !top[..at].iter().all(is_above) {
                return None;
            }
            let found = known.count_in(row.cells.iter());
            let fit = match length {
                _ if (usual..=self.usual.written).contains(&length) => 3,
                // R has no name for its row numbers.
                _ if length + 1 == usual && width.is_some_and(|width| width < usual) => 1,
                _ if row.is_marked() => 0,
                _ if length > usual => 2,
                _ => u8::from(length > 1 && !columns.wanted.is_empty() && !columns.may_rename),
            };
            // A name may also be a category. But a sample has a number or nothing in a column of numbers.
            let is_full = length == row.written && !row.cells.iter().any(str::is_empty);
            let is_no_sample = row.categories == 0
                || found >= row.categories.max(2)
                || is_full && length >= self.usual.written && self.known.has_numbers();
            let is_header =
                found > 0 && found >= columns.wanted.len() || is_names(row) && is_no_sample;
            (is_header && (found > 0 || fit > 0)).then_some(((found, !row.is_marked(), fit), at))
        };
        top.iter().enumerate().rev().filter_map(rank).max_by_key(|own| own.0).map(|own| own.1)
    }

    /// Whether `row` is words with a number or two, as `Samples,3` is, and too short for a sample of `length` cells.
    fn is_text(&self, row: &Record, length: usize) -> bool {
        let (cells, opens_with_word) = (row.cells.len(), !is_value(row.cell(0)));
        let values = row.cells.iter().filter(|cell| is_value(cell)).count();
        cells < length && (opens_with_word || cells == 1)
            || self.is_spaced && opens_with_word && 2 * values < cells
    }

    fn is_title(&self, row: &Record) -> bool {
        let is_worded = row.cells.as_slice().contains(char::is_alphabetic);
        self.is_comment(row)
            || !row.has_value() && (is_worded || row.cells.len() < self.usual.cells.len().min(2))
    }

    /// Whether `row` is neither a comment nor the header, which files that were joined repeat.
    pub fn may_be_sample(&self, row: &Record) -> bool {
        let is_repeated = |header: &Record| header.cells == row.cells && !is_datum(row.cell(0));
        !self.is_comment(row) && !self.header.is_some_and(is_repeated)
    }

    /// Whether `row` is a comment, and not a sample with a label such as `# 2`.
    fn is_comment(&self, row: &Record) -> bool {
        let length = self.usual.cells.len().saturating_sub(row.written - row.cells.len());
        row.is_marked() && (!row.has_value() || self.is_text(row, length))
    }
}

/// Refuses `titles` with the model's names in them, since the columns below would be taken in their order.
fn check_no_names(titles: &[Record], columns: &Columns, source: &Source<'_>) -> Result<()> {
    let known = KnownNames::new(&columns.wanted);
    let has_names = |row: &&Record| {
        let words = row.cells.iter().flat_map(|cell| cell.split([' ', '\t', ',', ';', '|']));
        known.count_in(words).max(known.count_in(row.cells.iter())) >= 2
    };
    let Some(row) = titles.iter().find(has_names) else { return Ok(()) };
    Err(refusal("this line has names of the model's columns, but is no header of the table")
        .at(&source.at(row.lines.start, 0))
        .note("put it right above the rows, with their separator, or delete it"))
}

/// Whether `row` has no number, and more names than cells such as `31y` or `$5`.
fn is_names(row: &Record) -> bool {
    let (values, others): (Vec<_>, Vec<_>) = row.cells.iter().partition(|cell| is_value(cell));
    let names = others.iter().filter(|cell| cell.contains(char::is_alphabetic));
    let names = names.filter(|cell| cell.len() == 1 || !is_answer(cell));
    names.count() > values.len() && !values.into_iter().any(is_datum)
}

/// Whether the first of `rows` is pandas' header `0,1,2,...`. Without an index before it, it may as well be a sample.
fn is_ramp(rows: &[Record], source: &Source<'_>) -> Result<bool> {
    let [first, below @ ..] = rows else { return Ok(false) };
    let (Some(second), length) = (below.first(), first.cells.len()) else { return Ok(false) };
    let doubt = |row: &str, way_out: String| {
        refusal(format!("the row {row} may be column numbers or a sample"))
            .at(&source.at(first.lines.start, 0))
            .note("if it is a header, delete it (in pandas, pass header=False)")
            .note(format!("if it is a sample, {way_out}"))
    };
    let (corner, numbers) = (first.cell(0), ramp_start(first.cells.iter().skip(1)));
    let is_over_index = is_index_name(corner) && !second.cell(0).is_empty();
    let are_years = !is_value(corner) && length > 2 && matches!(numbers, Some(1900..2100));
    match numbers {
        Some(0 | 1) if is_over_index => return Ok(true),
        _ if is_over_index && length > 1 || are_years => {
            return Err(doubt(&quoted(corner), "put a header above it".into()));
        }
        _ => {}
    }
    // A program that writes floats gives every one of them a mark, so bare digits are not its data.
    let is_float = |cell: &str| cell.contains(['.', ',', 'e', 'E']);
    let is_over_floats = below.iter().all(|row| row.cells.iter().all(is_float));
    let is_over_ramp = length > 1 && ramp_start(second.cells.iter()).is_some();
    let start = match (ramp_start(first.cells.iter()), is_over_floats, length > PLAUSIBLE_RAMP) {
        (Some(0), true, true) => return Ok(true),
        (Some(0), ..) if is_over_floats || length > 2 && !is_over_ramp => 0,
        (Some(1), true, true) => 1,
        _ => return Ok(false),
    };
    let row = format!("{start} to {}", start + length - 1);
    Err(doubt(&row, format!("write its first value as {start}.0")))
}
