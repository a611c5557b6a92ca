//! Finding a model's columns among a table's, for CSV files and for Python's data frames alike.
//!
//! Features in another order give a wrong answer that nothing later can notice. So a header that has all of the model's
//! names decides, and one that lacks any, or has one twice, is refused.

use std::collections::{HashMap, HashSet};

use ringfold_ir::Result;

use super::{quoted, refusal};

/// The most names that a message lists.
const LISTED: usize = 8;

/// `names` in quotes, or the first few and a count.
pub(super) fn listed(names: &[impl AsRef<str>]) -> String {
    let shown = names.iter().take(LISTED).map(|name| quoted(name.as_ref()));
    let rest = (names.len() > LISTED).then(|| format!("and {} more", names.len() - LISTED));
    shown.chain(rest).collect::<Vec<_>>().join(", ")
}

/// `name` in capitals, without quotes, and without the `#` that NumPy writes before a header.
fn folded(name: &str) -> String {
    name.trim().trim_matches('"').trim_start_matches(['#', ' ']).to_uppercase()
}

/// What all spellings of `name` share.
fn outline(name: &str) -> String {
    folded(name).replace(|c: char| !c.is_alphanumeric(), "_")
}

/// How far apart two names with one outline are: not at all, in case, or in the separators that exporters write.
fn distance(a: &str, b: &str) -> Option<u8> {
    let is_separator = |c| " -.".contains(c);
    let is_alike = |(a, b)| a == b || a == '_' || b == '_' || is_separator(a) && is_separator(b);
    let (x, y) = (folded(a), folded(b));
    x.chars().zip(y.chars()).all(is_alike).then(|| u8::from(a != b) + u8::from(x != y))
}

/// A model's names, to know its header among other rows.
pub(super) struct KnownNames(HashSet<String>);

impl KnownNames {
    pub fn new(names: &[String]) -> Self {
        Self(names.iter().map(|name| outline(name)).collect())
    }

    pub fn count_in<'a>(&self, cells: impl Iterator<Item = &'a str>) -> usize {
        cells.filter(|cell| self.0.contains(&outline(cell))).count()
    }
}

/// The place in `header` of each of `wanted`; none if the columns are to be taken in their order.
///
/// That is so if no name is in both, and either has only positions for names, or the header `may_rename` the columns.
pub fn places(
    header: &[impl AsRef<str>],
    wanted: &[String],
    may_rename: bool,
) -> Result<Option<Vec<usize>>> {
    let mut alike = HashMap::<_, Vec<_>>::new();
    for (at, cell) in header.iter().enumerate() {
        alike.entry(outline(cell.as_ref())).or_default().push(at);
    }
    // A column goes to the names that are nearest to it, and a name takes the nearest of its columns.
    let (mut nearest, mut pairs) = (vec![u8::MAX; header.len()], Vec::new());
    for (own, name) in wanted.iter().enumerate() {
        for &at in alike.get(&outline(name)).into_iter().flatten() {
            if let Some(distance) = distance(header[at].as_ref(), name) {
                nearest[at] = nearest[at].min(distance);
                pairs.push((distance, own, at));
            }
        }
    }
    pairs.retain(|&(distance, _, at)| distance == nearest[at]);
    pairs.sort_unstable();
    let (mut found, mut is_taken) = (vec![None; wanted.len()], vec![false; header.len()]);
    for (distance, own, at) in pairs {
        match found[own] {
            Some((_, better)) if better < distance => {}
            None if !is_taken[at] => (found[own], is_taken[at]) = (Some((at, distance)), true),
            _ => {
                let (name, cell) = (quoted(&wanted[own]), quoted(header[at].as_ref()));
                return Err(refusal(format!(
                    "it is not clear whether the column {cell} is the model's {name}"
                ))
                .note("give each column a name of its own, spelt as the model's"));
            }
        }
    }
    let found: Vec<_> = found.into_iter().map(|own| own.map(|(at, _)| at)).collect();
    let lacking: Vec<_> =
        wanted.iter().zip(&found).filter(|(_, at)| at.is_none()).map(|(name, _)| name).collect();
    let is_position = |name: &str| !name.trim_start_matches("arg").contains(char::is_alphabetic);
    let is_by_position = may_rename
        || header.iter().all(|name| is_position(name.as_ref()))
        || wanted.iter().all(|name| is_position(name));
    if lacking.is_empty() || is_by_position && lacking.len() == wanted.len() {
        return Ok(found.into_iter().collect());
    }
    Err(refusal(format!("the header lacks the model's columns {}", listed(&lacking)))
        .note(format!("the model has {}", listed(wanted)))
        .note(format!("the header has {}", listed(header)))
        .note("give the columns the model's names, or no names to have them taken in their order"))
}
