//! Splitting text into rows of cells, and finding the delimiter that does it.

use super::columns::Choice;
use super::numbers::is_number;

/// In the order of preference: a comma or a space may also stand inside a number.
const DELIMITERS: [u8; 5] = *b";\t|, ";
/// How many rows are looked at to find the delimiter.
pub(super) const PROBED_ROWS: usize = 200;

/// A row that is not blank and not a comment.
pub(super) struct Record {
    pub line: usize,
    /// The cells up to the last that is not empty. A lone `""` has none.
    pub cells: csv::StringRecord,
    /// How many cells the file has there, with the empty ones.
    pub written: usize,
}

impl Record {
    /// How many cells lead the row that are not numbers, if numbers and nothing else follow them.
    pub fn labels(&self) -> Option<usize> {
        let labels = self.cells.iter().position(is_number)?;
        self.cells.iter().skip(labels).all(is_number).then_some(labels)
    }
}

/// Text whose lines end in `\n`, with its delimiter.
#[derive(Clone, Copy)]
pub(super) struct Sheet<'a> {
    text: &'a str,
    pub delimiter: u8,
    /// Whether the first line is Excel's `sep=`.
    pub is_declared: bool,
    /// The cells of a row past this many are left out.
    pub kept: usize,
    /// The columns that were chosen by name.
    pub chosen: Option<&'a Choice>,
}

impl<'a> Sheet<'a> {
    /// `text` with the delimiter that it declares, or else the one that finds most rows of numbers, then most numbers.
    pub fn new(text: &'a str) -> Self {
        let first = text.lines().next().unwrap_or_default().trim_start_matches('"');
        if let Some((word, &[delimiter, ..])) = first.as_bytes().split_at_checked(4)
            && word.eq_ignore_ascii_case(b"sep=")
            && delimiter.is_ascii()
        {
            return Self { text, delimiter, is_declared: true, kept: usize::MAX, chosen: None };
        }
        let score = |sheet: &Self| {
            sheet.records().take(PROBED_ROWS).fold((0, 0), |(rows, numbers), row| {
                // `1;2,5` is no label `1;2` before a 5.
                let hides_cells = |label: &str| label.contains([';', '\t', '|']);
                let is_clean = row.labels().is_some_and(|labels| {
                    !row.cells.iter().take(labels).any(hides_cells)
                        && (labels == 0 || sheet.delimiter != b' ' || row.cells.len() > 2 * labels)
                });
                let found = row.cells.iter().filter(|cell| is_number(cell)).count();
                (rows + usize::from(is_clean), numbers + found)
            })
        };
        let sheet = |delimiter| Self {
            text,
            delimiter,
            is_declared: false,
            kept: usize::MAX,
            chosen: None,
        };
        // Of equal scores the last is kept, hence the reversal.
        let best = DELIMITERS.into_iter().rev().map(sheet).max_by_key(score).unwrap_or(sheet(b','));
        if text.contains(char::from(best.delimiter)) { best } else { best.with_delimiter(b',') }
    }

    /// The same text, split elsewhere.
    pub fn with_delimiter(self, delimiter: u8) -> Self {
        Self { delimiter, ..self }
    }

    /// The rows.
    pub fn records(self) -> impl Iterator<Item = Record> + 'a {
        let Self { text, delimiter, is_declared, kept, chosen } = self;
        let start = if is_declared { text.find('\n').unwrap_or(text.len()) } else { 0 };
        let bytes = &text.as_bytes()[start..];
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        // Reading cannot fail: the text is in memory and valid UTF-8, and rows may have any length.
        builder.from_reader(bytes).into_records().flatten().filter_map(move |mut cells| {
            // The reader's position is before the empty lines that it passed over.
            let position = cells.position()?;
            let rest = bytes.get(position.byte() as usize..)?;
            let skipped = rest.iter().take_while(|&&byte| byte == b'\n').count();
            let line = position.line() as usize + skipped;
            let is_lone_quotes = cells.len() == 1 && rest[skipped..].starts_with(b"\"\"");
            if delimiter == b' ' {
                cells = cells.iter().filter(|cell| !cell.is_empty()).collect();
            }
            let (written, is_comment) = (cells.len(), is_comment(&cells, delimiter));
            if let Some(chosen) = chosen.filter(|chosen| line >= chosen.line) {
                let is_blank = cells.iter().all(str::is_empty);
                cells = chosen.positions.iter().filter_map(|&at| cells.get(at)).collect();
                // An empty cell under a chosen name is a missing value, even at the end.
                if !is_blank && !is_comment {
                    cells.truncate(kept);
                    return Some(Record { line, cells, written });
                }
            }
            cells.truncate(kept);
            let trailing = cells.iter().rev().take_while(|cell| cell.is_empty()).count();
            cells.truncate(cells.len() - trailing);
            let is_row = if cells.is_empty() { is_lone_quotes } else { !is_comment };
            is_row.then_some(Record { line, cells, written })
        })
    }
}

/// Whether `cells` are a comment. A lone `#` before other cells names an index.
fn is_comment(cells: &csv::StringRecord, delimiter: u8) -> bool {
    match cells.get(0) {
        Some("#") => delimiter == b' ' || cells.iter().skip(1).all(str::is_empty),
        first => first.is_some_and(|first| first.starts_with("# ")),
    }
}
