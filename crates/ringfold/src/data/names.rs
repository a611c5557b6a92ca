//! Finding a model's columns among a table's, for CSV files and for Python's data frames alike.
//!
//! Features in another order give a wrong answer that nothing later can notice. So a header that has all of the model's
//! names decides, and one that has some of them in other places, or has a name twice, is refused.

use std::collections::HashMap;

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

fn folded(name: &str) -> String {
    name.trim().to_lowercase()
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

/// The place in `header` of each of `wanted`; none if the columns are to be taken in their order.
#[doc(hidden)]
pub fn places(header: &[impl AsRef<str>], wanted: &[String]) -> Result<Option<Vec<usize>>> {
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
    match found.iter().enumerate().find(|(own, at)| at.is_some_and(|at| at != *own)) {
        Some((own, _)) if !lacking.is_empty() => Err(refusal(format!(
            "the model's column {} is {}, which the header has elsewhere",
            own + 1,
            quoted(&wanted[own])
        ))
        .note(format!("to be matched by name, the header also needs {}", listed(&lacking)))),
        _ => Ok(found.into_iter().collect()),
    }
}
