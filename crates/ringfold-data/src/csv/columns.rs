//! Which columns hold a sample: those with the model's [names](crate::names), or else all that are no index or remark.
//!
//! Without names, a column is left out only if the model, where its width is known, has no room for it.

use std::collections::HashSet;

use ringfold_ir::Result;

use super::categories::Categories;
use super::heading::Heading;
use super::numbers::{is_datum, is_value, ramp_start};
use super::records::Record;
use crate::names::{listed, places};
use crate::{Columns, Source, quoted, refusal};

const INDEX_NAMES: [&str; 12] =
    ["#", "index", "idx", "id", "row", "no", "no.", "nr", "nr.", "sample", "level_0", "rowid"];
/// Words that label a row which sums up others, and those that may also be a category of samples.
const TOTALS: [&str; 8] =
    ["total", "subtotal", "sum", "summe", "gesamt", "gesamtsumme", "totale", "totaal"];
const STATISTICS: [&str; 7] = ["", "all", "mean", "average", "averages", "avg", "median"];
/// In fewer rows than this, a feature may count up by chance.
const CONVINCING_ROWS: usize = 3;

/// Whether `name` is that of an index that had none: as pandas and R write it, or as pandas reads it back.
fn is_unnamed(name: &str) -> bool {
    name.is_empty() || name.starts_with("Unnamed: ")
}

/// Whether `name` is one that people give to an index.
pub(super) fn is_index_name(name: &str) -> bool {
    is_unnamed(name)
        || INDEX_NAMES.contains(&name.to_lowercase().as_str())
        || ["_id", " id", "_index", "Id", "ID"].iter().any(|end| name.ends_with(end))
}

/// Whether `cell` is an answer, or the mark of a missing one.
pub(super) fn is_answer(cell: &str) -> bool {
    ["yes", "no", "y", "n", "t", "f", "?", "-"].iter().any(|own| cell.eq_ignore_ascii_case(own))
}

/// The columns of a table.
pub(super) struct Choice {
    /// The name of each; none if there is no header.
    pub names: Vec<String>,
    /// Those of a sample, in its order.
    pub kept: Vec<usize>,
    pub left_out: Vec<usize>,
    /// How many a row must have. The rest hold remarks.
    pub needed: usize,
    /// One that is left out, and gives each row a label of its own.
    index: Option<usize>,
}

impl Choice {
    /// The choice for a model that takes `columns`, `width` in all. `rows` are the first samples.
    pub fn of(
        heading: &Heading<'_>,
        rows: &[&Record],
        width: Option<usize>,
        columns: &Columns,
        source: &Source<'_>,
    ) -> Result<Self> {
        let cells = |at: usize| rows.iter().map(move |row| row.cell(at));
        let counts_up = |at| matches!(ramp_start(cells(at)), Some(0 | 1));
        let is_blank = |at| cells(at).all(str::is_empty);
        let known = heading.known;
        let has_category = |at| cells(at).any(|cell| known.contains(cell));
        let is_index = |at, name: Option<&String>| {
            let mut seen = HashSet::new();
            // Distinct texts may also be a first feature, unless the next column has that one's categories.
            let may_be_feature = known.is_text(0) && (has_category(at) || !has_category(at + 1));
            !may_be_feature && cells(at).all(|cell| !is_datum(cell) && seen.insert(cell))
                || name.map_or_else(
                    || {
                        is_blank(at) && !known.is_table()
                            || counts_up(at) && rows.len() >= CONVINCING_ROWS
                    },
                    |name| is_index_name(name),
                )
        };
        let (usual, header) = (heading.usual.cells.len(), heading.header);
        let mut names: Vec<_> = header.iter().flat_map(|row| &row.cells).map(From::from).collect();
        if header.is_some() && names.len() + 1 == usual && is_index(0, None) {
            names.insert(0, String::new());
        }
        let place = source.at(header.map_or(0, |row| row.lines.start), 0);
        let has_room = |&width: &usize| known.is_table() && width <= heading.usual.written;
        let usual = usual.max(width.filter(has_room).unwrap_or(0));
        let length = if header.is_some() { names.len() } else { usual };
        let needed = (0..length).rposition(|at| cells(at).any(is_value)).map_or(1, |at| at + 1);
        let by_name = header.is_some() && !heading.is_numbered && !columns.wanted.is_empty();
        let named = by_name.then(|| places(&names, &columns.wanted, columns.may_rename));
        let kept = match named.transpose().map_err(|fault| fault.at(&place))?.flatten() {
            Some(kept) => kept,
            None => {
                let is_ignored = |at: usize| names.get(at).is_some_and(|own| columns.ignores(own));
                let mut kept: Vec<_> = (0..length).filter(|&at| !is_ignored(at)).collect();
                let unnamed = length - names.len();
                let before_remarks = kept.iter().filter(|&&at| at < needed).count();
                kept.truncate(before_remarks.max(width.unwrap_or(unnamed)));
                let is_spare = |&(taken, &at): &(usize, &usize)| match (width, names.get(at)) {
                    (Some(width), name) => kept.len() - taken > width && is_index(at, name),
                    (None, name) => name.is_some_and(|name| is_unnamed(name)),
                };
                let kept = kept[kept.iter().enumerate().take_while(is_spare).count()..].to_vec();
                if let Some((&at, name)) = kept.first().and_then(|at| Some((at, names.get(*at)?)))
                    && (is_unnamed(name) || is_index_name(name) && rows.len() > 1 && counts_up(at))
                {
                    let (column, name, rest) = (at + 1, quoted(name), kept.len() - 1);
                    let needs = width.map(|width| format!(", but the model takes {width}"));
                    return Err(refusal(format!(
                        "column {column}, named {name}, looks like an index; without it a row has {rest} values{}",
                        needs.unwrap_or_default()
                    ))
                    .at(&place)
                    .note("if it is one of the model's inputs, give it another name"));
                }
                kept
            }
        };
        // A row that is cut short has no missing values, but a fault.
        let last = kept.iter().max().filter(|_| known.is_table());
        let needed = last.map_or(needed, |last| last + 1);
        let is_kept: HashSet<_> = kept.iter().collect();
        let left_out: Vec<_> = (0..length).filter(|at| !is_kept.contains(at)).collect();
        let index = (0..length).find(|&at| !is_blank(at));
        let index = index.filter(|&at| !is_kept.contains(&at) && is_index(at, names.get(at)));
        Ok(Self { names, kept, left_out, needed, index })
    }

    /// Whether `row` may give the units of a sample: it has words there, and no value even among them.
    pub fn are_units(&self, row: &Record, known: &Categories<'_>) -> bool {
        let numeric = || self.kept.iter().enumerate().filter(|own| !known.is_text(own.0));
        let words = || numeric().flat_map(|(_, &at)| row.cell(at).split_whitespace());
        !row.has_value() && !words().all(is_answer) && !words().any(is_value)
    }

    pub fn note(&self) -> Option<String> {
        let name = |&at: &usize| {
            let own = self.names.get(at).filter(|name| !name.is_empty());
            own.cloned().unwrap_or_else(|| format!("column {}", at + 1))
        };
        let names: Vec<_> = self.left_out.iter().map(name).collect();
        (!names.is_empty()).then(|| format!("these columns are left out: {}", listed(&names)))
    }

    /// Refuses a `row` whose label says that it sums up others. The last is also known by a label unlike the `first` row's.
    pub fn check_label(
        &self,
        row: &Record,
        first: &Record,
        is_last: bool,
        known: &Categories<'_>,
    ) -> Result<()> {
        let is_summary = |&&at: &&usize| {
            let label = row.cell(at).to_lowercase();
            let words = label.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
            let words: Vec<_> = words.map(|word| word.trim_end_matches('s')).collect();
            let is_first = row.cells.iter().take(at).all(str::is_empty);
            // A remark may speak of a total, but a label has the word in it.
            let is_label = is_first || matches!(words[..], [_] | ["grand" | "sub", _]);
            let is_odd = || {
                STATISTICS.contains(&label.trim_end_matches(':'))
                    || is_datum(first.cell(at)) && !is_datum(&label)
            };
            is_label && words.iter().any(|word| TOTALS.contains(word))
                || is_last && self.index == Some(at) && row.lines != first.lines && is_odd()
        };
        // In a column of the model's own, only the word alone is no category.
        let is_total = |&(own, &at): &(usize, &usize)| {
            let word = || row.cell(at).to_lowercase().replace("grand ", "");
            known.is_text(own)
                && !known.contains(row.cell(at))
                && TOTALS.contains(&word().trim_end_matches([':', 's']))
        };
        let total = || self.kept.iter().enumerate().find(is_total).map(|own| own.1);
        let Some(&at) = self.left_out.iter().find(is_summary).or_else(total) else { return Ok(()) };
        Err(refusal(format!("the row's label is {}, so it may be no sample", quoted(row.cell(at))))
            .note("delete the row, or label it like the others"))
    }
}
