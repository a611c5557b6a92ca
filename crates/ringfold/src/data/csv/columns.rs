//! Choosing a table's columns by the [names](crate::data::names) in its header.

use ringfold_ir::Result;

use super::index::is_index_name;
use super::records::{PROBED_ROWS, Record, Sheet};
use crate::data::names::{listed, places};
use crate::data::{Columns, Source, refusal};

/// The columns to keep, in order, from the header on.
pub(super) struct Choice {
    pub line: usize,
    pub positions: Vec<usize>,
    /// The names of the others.
    pub left_out: Vec<String>,
}

impl Columns {
    /// The columns of `sheet` that these name, unless they are all of them in their order, or no header names them.
    pub(super) fn choose(&self, sheet: Sheet<'_>, source: &Source<'_>) -> Result<Option<Choice>> {
        let top = || sheet.records().take(PROBED_ROWS);
        let found = top().find_map(|row| self.wanted_in(&row).map(|kept| (row, kept)));
        let found =
            found.or_else(|| top().find_map(|row| self.rest_of(&row).map(|kept| (row, kept))));
        let Some((header, positions)) = found else { return Ok(None) };
        let length = header.cells.len();
        if positions.iter().copied().eq(0..length) {
            return Ok(None);
        }
        // In a row of another length, nothing says which cell is under which name.
        let is_odd = |row: &Record| row.cells.len() > length || row.written < length;
        if let Some(row) = sheet.records().find(|row| row.line > header.line && is_odd(row)) {
            let message = format!("the row has {} cells, but the header {length}", row.written);
            return Err(refusal(message).at(&source.at(row.line, 0)));
        }
        let mut is_kept = vec![false; length];
        positions.iter().for_each(|&at| is_kept[at] = true);
        let others = header.cells.iter().zip(is_kept).filter(|(_, is_kept)| !is_kept);
        let left_out = others.map(|(name, _)| name.to_owned()).collect();
        Ok(Some(Choice { line: header.line, positions, left_out }))
    }

    /// What to tell the user, if no header of `sheet` has some of the columns that are to be ignored.
    pub(super) fn note_on_absent(&self, sheet: Sheet<'_>) -> Option<String> {
        let has = |row: Record, name: &String| row.cells.iter().any(|cell| cell == name);
        let is_absent =
            |name: &&String| !sheet.records().take(PROBED_ROWS).any(|row| has(row, name));
        let absent: Vec<_> = self.ignored.iter().filter(is_absent).collect();
        (!absent.is_empty()).then(|| format!("there is no column {} to ignore", listed(&absent)))
    }

    /// The place of each wanted column, if `row` has them all. An index stays in front, where it is checked as one.
    fn wanted_in(&self, row: &Record) -> Option<Vec<usize>> {
        let places = places(&Vec::from_iter(row.cells.iter()), &self.wanted).ok()??;
        let index = row.cells.get(0).is_some_and(is_index_name) && !places.contains(&0);
        (!places.is_empty()).then(|| index.then_some(0).into_iter().chain(places).collect())
    }

    /// The places of the columns that are not ignored, if `row` names one that is.
    fn rest_of(&self, row: &Record) -> Option<Vec<usize>> {
        let is_kept = |at: &usize| !self.ignored.iter().any(|name| *name == row.cells[*at]);
        let kept: Vec<_> = (0..row.cells.len()).filter(is_kept).collect();
        (kept.len() < row.cells.len()).then_some(kept)
    }

    /// Refuses a `header` that has a wanted name in another place than the model does, or twice.
    pub(super) fn check_order(&self, header: &[String]) -> Result<()> {
        match places(header, &self.wanted)? {
            Some(found) if !found.iter().copied().eq(0..found.len()) => {
                let message = "the header has the model's columns in another order, and they cannot be chosen by name";
                Err(refusal(message)
                    .note(format!("put them in the order {}", listed(&self.wanted))))
            }
            _ => Ok(()),
        }
    }
}
