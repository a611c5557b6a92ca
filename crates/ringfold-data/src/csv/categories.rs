//! Text and missing values in the rows of a model of a table.
//!
//! A category is a value as a number is: it shows the separator, and that its row is a sample.

use std::collections::{HashMap, HashSet};

use ringfold_dialects::table::{Column, UNKNOWN};
use ringfold_ir::Result;

use super::numbers::{is_missing, unquoted};
use crate::names::KnownNames;
use crate::{Columns, missing_text, quoted, refusal};

/// What a model knows of the words in its files.
pub(super) struct Categories<'a> {
    columns: &'a [Column],
    /// For each column, the position of each trimmed text; none if two have that spelling.
    positions: Vec<HashMap<&'a str, Option<usize>>>,
    all: HashSet<&'a str>,
    names: KnownNames,
}

/// `cell` without quotes, and with plain spaces where a spreadsheet has written those that do not break.
fn respelt(cell: &str) -> String {
    unquoted(cell).trim().replace(['\u{a0}', '\u{202f}'], " ")
}

impl<'a> Categories<'a> {
    pub fn new(Columns { cells: columns, wanted, .. }: &'a Columns) -> Self {
        let positions = |column: &'a Column| {
            let mut all = HashMap::new();
            for (at, text) in column.texts.iter().flatten().enumerate() {
                if let Some(text) = text {
                    all.entry(text.trim()).and_modify(|own| *own = None).or_insert(Some(at));
                }
            }
            all
        };
        let positions: Vec<_> = columns.iter().map(positions).collect();
        let all = positions.iter().flat_map(HashMap::keys).copied().filter(|own| !own.is_empty());
        Self { columns, all: all.collect(), positions, names: KnownNames::new(wanted) }
    }

    /// Whether the model is one of a table, so that a cell may be missing.
    pub fn is_table(&self) -> bool {
        !self.columns.is_empty()
    }

    /// Whether the model's column `at` is text.
    pub fn is_text(&self, at: usize) -> bool {
        self.columns.get(at).is_some_and(|column| column.texts.is_some())
    }

    pub fn has_text(&self) -> bool {
        self.columns.iter().any(|column| column.texts.is_some())
    }

    pub fn has_numbers(&self) -> bool {
        self.columns.iter().any(|column| column.texts.is_none())
    }

    /// Whether `cell` is a category of some column.
    pub fn contains(&self, cell: &str) -> bool {
        !self.all.is_empty() && (self.all.contains(cell) || self.all.contains(&*respelt(cell)))
    }

    /// Whether `cell` is a category, or the name of a column beside one of text.
    pub fn is_word(&self, cell: &str) -> bool {
        self.contains(cell) || !self.all.is_empty() && self.names.count_in([cell].into_iter()) > 0
    }

    /// The number for `cell`, which stands in `column` of the file and is the model's text `at`.
    pub fn value(&self, cell: &str, at: usize, column: usize) -> Result<f64> {
        let positions = &self.positions[at];
        match positions.get(cell).or_else(|| positions.get(&*respelt(cell))) {
            Some(&Some(position)) => Ok(position as f64),
            Some(None) => Err(refusal(format!(
                "column {column}: {} may be either of two categories that differ only in spaces",
                quoted(cell)
            ))
            .note("give the sample in a .json file, where no text is trimmed")),
            None if is_missing(cell) => Ok(missing_text(&self.columns[at])),
            None => Ok(UNKNOWN),
        }
    }

    /// Whether the model takes `value` in its column `at`, though it is none of the categories that it has there.
    pub fn is_stranger(&self, value: f64, at: usize) -> bool {
        let is_open = |column: &Column| !column.is_closed && !self.positions[at].is_empty();
        value == UNKNOWN && self.columns.get(at).is_some_and(is_open)
    }
}
