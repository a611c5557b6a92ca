//! Splitting text into rows of cells, and finding the delimiter that does it.

use std::ops::Range;

use super::categories::Categories;
use super::numbers::{is_number, is_value};

/// In the order of preference: a comma or a space may also stand inside a number.
const DELIMITERS: [u8; 5] = *b";\t|, ";
/// How many rows show a table's form, and how many comments may stand among them.
const TOP_ROWS: usize = 200;
const TOP_COMMENTS: usize = 10_000;

/// A row that is not empty, or a lone `""`, which is how a missing value is written in a single column.
pub(super) struct Record {
    pub lines: Range<usize>,
    /// The cells up to the last that is not empty.
    pub cells: csv::StringRecord,
    /// How many cells the file has there, with the empty ones.
    pub written: usize,
    /// How many cells are categories of the model.
    pub categories: usize,
}

impl Record {
    pub fn cell(&self, at: usize) -> &str {
        self.cells.get(at).unwrap_or_default()
    }

    pub fn has_value(&self) -> bool {
        self.categories > 0 || self.cells.iter().any(is_value)
    }

    /// Whether the row opens as a comment does. A lone `#` before other cells names an index.
    pub fn is_marked(&self) -> bool {
        self.cell(0).starts_with("# ") || self.cells.iter().eq(["#"])
    }
}

/// Text with its delimiter.
#[derive(Clone, Copy)]
pub(super) struct Sheet<'a> {
    pub text: &'a str,
    pub delimiter: u8,
    /// Whether the first line is Excel's `sep=`.
    pub is_declared: bool,
    pub known: &'a Categories<'a>,
}

impl<'a> Sheet<'a> {
    /// `text` with the delimiter that it declares, or else the one that finds most numbers and `known` words, first in rows of nothing else.
    pub fn new(text: &'a str, known: &'a Categories<'a>) -> Self {
        if let Some((word, &[delimiter, ..])) =
            text.trim_start_matches('"').as_bytes().split_at_checked(4)
            && word.eq_ignore_ascii_case(b"sep=")
            && delimiter.is_ascii()
        {
            return Self { text, delimiter, is_declared: true, known };
        }
        let scored = |delimiter| {
            let (mut alone, mut all, mut splits) = (0, 0, delimiter == b',');
            for row in (Self { text, delimiter, is_declared: false, known }).top() {
                let is_known = |cell: &&str| is_number(cell) || known.is_word(cell);
                let numbers = row.cells.iter().filter(is_known).count();
                alone += if numbers == row.cells.len() { numbers } else { 0 };
                (all, splits) = (all + numbers, splits || numbers > 0 && row.written > 1);
            }
            splits &= delimiter != b' ' || alone > 0 || !known.has_text();
            // Spaces also find the numbers in remarks and addresses.
            splits.then_some(((alone, if delimiter == b' ' { 1 } else { all }), delimiter))
        };
        // Of equal scores the last is kept, hence the reversal.
        let best = DELIMITERS.into_iter().rev().filter_map(scored).max_by_key(|own| own.0);
        Self { text, delimiter: best.map_or(b',', |own| own.1), is_declared: false, known }
    }

    /// Reading cannot fail: the text is in memory and valid UTF-8, and rows may have any length.
    fn reader(self) -> csv::Reader<&'a [u8]> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(self.delimiter).has_headers(false).flexible(true);
        builder.from_reader(self.text.as_bytes())
    }

    /// Whether there are more than `count` rows. No cell is looked at.
    pub fn has_more_rows(self, count: usize) -> bool {
        let (mut reader, mut row) = (self.reader(), csv::ByteRecord::new());
        self.text.len() > 2 * count
            && (0..=count).all(|_| reader.read_byte_record(&mut row).unwrap_or(false))
    }

    /// The first rows, which show the table's form.
    pub fn top(self) -> Vec<Record> {
        let mut rows = 0;
        let is_top = |row: &Record| {
            rows += usize::from(!row.is_marked());
            rows <= TOP_ROWS
        };
        self.records().take(TOP_ROWS + TOP_COMMENTS).take_while(is_top).collect()
    }

    pub fn records(self) -> impl Iterator<Item = Record> + 'a {
        let (mut reader, mut raw) = (self.reader(), csv::StringRecord::new());
        let (mut line, mut end) = (1, 0);
        let rows = std::iter::from_fn(move || {
            reader.read_record(&mut raw).ok().filter(|&is_read| is_read)?;
            // The reader takes in line ends on both sides of a row.
            let taken = self.text.get(end..reader.position().byte() as usize)?;
            let taken = taken.trim_end_matches(['\r', '\n']);
            let own = taken.trim_start_matches(['\r', '\n']);
            let first = line + line_ends(&taken[..taken.len() - own.len()]);
            (line, end) = (first + line_ends(own), end + taken.len());
            let mut cells: Vec<_> = raw.iter().map(str::trim).collect();
            let marked;
            if self.delimiter == b' ' {
                cells.retain(|cell| !cell.is_empty());
                if let ["#", next, ..] = cells[..] {
                    marked = format!("# {next}");
                    cells.splice(..2, [marked.as_str()]);
                }
            }
            let length = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |at| at + 1);
            let categories = cells.iter().filter(|cell| self.known.contains(cell)).count();
            let (written, cells) = (cells.len(), cells[..length].into());
            let record = Record { lines: first..line + 1, cells, written, categories };
            Some((length > 0 || own == "\"\"").then_some(record))
        });
        rows.skip(self.is_declared.into()).flatten()
    }
}

/// How many lines end in `text`, with LF, CR LF or CR.
pub(super) fn line_ends(text: &str) -> usize {
    text.matches('\n').count() + text.split('\r').skip(1).filter(|on| !on.starts_with('\n')).count()
}
