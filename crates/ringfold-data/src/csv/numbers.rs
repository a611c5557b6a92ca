//! Numbers as people and spreadsheets spell them.
//!
//! `1,234` is two different numbers, so a file's decimal mark is settled by the cells that only one mark can read.

use ringfold_ir::{Error, Result};

use crate::{quoted, refusal};

/// What separates thousands under either decimal mark.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '\u{2019}'];
/// What programs write where a value is missing.
const MISSING: [&str; 8] = ["na", "n.a.", "n/a", "#n/a", "<na>", "null", "none", "missing"];

/// `cell` without the quotes that a space before them has kept in it.
pub(super) fn unquoted(cell: &str) -> &str {
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

/// Whether `cell` is empty, or says that its value is missing.
pub(super) fn is_missing(cell: &str) -> bool {
    let mut words = MISSING.iter().chain(&["", "nan", "-nan"]);
    words.any(|word| unquoted(cell).eq_ignore_ascii_case(word))
}

/// A cell's value if the decimal mark is a point, and if it is a comma.
fn readings(cell: &str) -> [Option<f64>; 2] {
    [('.', ','), (',', '.')].map(|(mark, other)| read(unquoted(cell), mark, other))
}

fn read(cell: &str, mark: char, other: char) -> Option<f64> {
    if !cell.contains(other)
        && let Ok(value) = cell.parse()
    {
        return Some(value);
    }
    if let Some(truth) = ["false", "true"].iter().position(|word| cell.eq_ignore_ascii_case(word)) {
        return Some(truth as f64);
    }
    let cell = cell.replace('\u{2212}', "-");
    let (whole, fraction) = match cell.split_once(mark) {
        Some((_, "")) => return None,
        Some(parts) => parts,
        None => (cell.as_str(), ""),
    };
    let separates = |c| c == other || SPACERS.contains(&c);
    if whole.contains(separates) {
        let mut groups = whole.trim_start_matches(['-', '+']).split(separates);
        let is_first = |group: &str| (1..=3).contains(&group.len()) && !group.starts_with('0');
        let is_full = |group: &str| group.len() == 3 && group.bytes().all(|b| b.is_ascii_digit());
        if !(groups.next().is_some_and(is_first) && groups.all(is_full)) {
            return None;
        }
    }
    let point = if fraction.is_empty() { "" } else { "." };
    format!("{}{point}{fraction}", whole.replace(separates, "")).parse().ok()
}

/// Whether `cell` is a number under either mark.
pub(super) fn is_number(cell: &str) -> bool {
    cell.parse::<f64>().is_ok() || readings(cell) != [None, None]
}

/// Whether `cell` is a number, or stands in for one. No name looks like that.
pub(super) fn is_datum(cell: &str) -> bool {
    let is_spreadsheet_error = cell.starts_with('#') && cell.ends_with(['!', '?']);
    is_number(cell)
        || is_spreadsheet_error
        || MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Whether `cell` is a datum, or digits with signs or a unit, as `$5`, `50%`, `31y` and dates are. `1x2` and `1/s` are not.
pub(super) fn is_value(cell: &str) -> bool {
    let rest = cell.trim_start_matches(|c: char| !c.is_alphanumeric());
    let unit = rest.trim_start_matches(|c: char| !c.is_alphabetic());
    rest.starts_with(char::is_numeric)
        && !unit.contains(|c: char| c.is_numeric() || c.is_whitespace())
        && rest.strip_suffix(unit) != Some("1/")
        || is_datum(cell)
}

/// The first of `cells`, if they are bare integers that count up by one.
pub(super) fn ramp_start<'a>(cells: impl Iterator<Item = &'a str>) -> Option<u64> {
    let mut numbers = cells.map(|cell| cell.parse::<u32>().ok().map(u64::from));
    let start = numbers.next()??;
    numbers.zip(start + 1..).all(|(number, next)| number == Some(next)).then_some(start)
}

/// What the cells of one file show of how it writes numbers.
pub(super) struct Notation {
    delimiter: u8,
    is_single_column: bool,
    /// Whether some cell has no mark at all.
    has_integers: bool,
    /// How many cells need a decimal point, and how many a decimal comma.
    votes: [usize; 2],
    /// Whether some cell, such as `1,234.5`, can only have thousands separators.
    has_groups: bool,
}

impl Notation {
    /// The notation of a file with no cells yet.
    pub fn new(delimiter: u8, is_single_column: bool) -> Self {
        Self { delimiter, is_single_column, has_integers: false, votes: [0; 2], has_groups: false }
    }

    /// Takes note of `cell`.
    pub fn observe(&mut self, cell: &str) {
        let marks = cell.matches(['.', ',']).count();
        self.has_integers |= marks == 0;
        if marks > 0
            && let [point, comma] = readings(cell)
            && point.is_some() != comma.is_some()
        {
            self.votes[usize::from(comma.is_some())] += 1;
            self.has_groups |= marks > 1;
        }
    }

    /// The finite value of `cell`, which stands in `column`.
    pub fn value(&self, cell: &str, column: usize) -> Result<f64> {
        let fault = |cause: &str| refusal(format!("column {column}: {} {cause}", quoted(cell)));
        let has_comma_mark = self.votes[1] > self.votes[0];
        let value = match readings(cell) {
            [None, None] if cell.is_empty() => Err(refusal(format!("column {column} is empty"))),
            [None, None] => Err(fault("is not a number")),
            [Some(point), Some(comma)] if point != comma && !point.is_nan() => {
                match self.is_settled(cell.contains(','), has_comma_mark) {
                    true => Ok(if has_comma_mark { comma } else { point }),
                    false => Err(doubt(cell, fault)),
                }
            }
            both => both[usize::from(has_comma_mark)].ok_or_else(|| {
                let mark = if has_comma_mark { "comma" } else { "point" };
                fault(&format!("is unlike the file's other numbers, which have a decimal {mark}"))
            }),
        }?;
        if value.is_finite() { Ok(value) } else { Err(fault("is not a finite number")) }
    }

    /// Whether the file shows what the one comma, or else the one point, before three digits means.
    fn is_settled(&self, is_comma: bool, has_comma_mark: bool) -> bool {
        let is_proved = self.votes != [0, 0];
        match is_comma == has_comma_mark {
            // Where a point separates thousands, spreadsheets write semicolons or tabs, or a lone column of 900 and 52.000.
            true if self.is_single_column && self.has_integers => is_proved,
            true => is_proved || b", ".contains(&self.delimiter),
            // Between commas, only a spreadsheet's quotes can have put a comma in a number.
            false => self.has_groups || is_proved && is_comma && self.delimiter == b',',
        }
    }
}

fn doubt(cell: &str, fault: impl Fn(&str) -> Error) -> Error {
    let mark = if cell.contains(',') { "comma" } else { "point" };
    fault(&format!("may have a decimal or a thousands {mark}")).note(format!(
        "write {}0 or {}, whichever is meant",
        cell,
        cell.replace([',', '.'], "")
    ))
}
