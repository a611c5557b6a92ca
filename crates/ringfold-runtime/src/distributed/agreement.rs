//! Before anything else moves, each rank says what it has, and rank 0 finds all that differs.

use std::collections::BTreeMap;

use ringfold_ckks::Identity;
use ringfold_files::Hex;
use ringfold_ir::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::Partition;
use crate::collectives::GroupFault;

/// What one rank has. It takes from rank 0 whatever it lacks.
#[derive(Serialize, Deserialize)]
pub(super) struct Claim {
    pub release: String,
    pub partition: Option<Partition>,
    pub model: Option<Hex<16>>,
    pub parameters: Option<String>,
    /// The secret key that its evaluation keys belong to.
    pub secret: Option<Hex<16>>,
    /// Whether it has the model itself, and not just its identity.
    pub has_model: bool,
    /// The partition of which it has kept its share.
    pub share: Option<Hex<32>>,
}

pub(super) fn disagreement(message: String, is_key_mismatch: bool) -> Error {
    Error::wrap(ErrorKind::Input, GroupFault::Disagreement { message, is_key_mismatch })
}

/// Refuses `claims`, which are in the order of the ranks, unless they agree.
pub(super) fn check(claims: &[Claim]) -> Result<()> {
    type Fact = fn(&Claim) -> Option<String>;
    let facts: [(&str, bool, Fact); 5] = [
        ("the release of Ringfold", false, |own| Some(own.release.clone())),
        ("the partition", false, |own| Some(own.partition?.to_string())),
        ("the model", false, |own| Some(Identity::from(own.model?).to_string())),
        ("the parameters", true, |own| own.parameters.clone()),
        ("the keys", true, |own| {
            Some(format!("those of secret key {}", Identity::from(own.secret?)))
        }),
    ];
    let (mut lines, mut is_key_mismatch) = (Vec::new(), false);
    for (subject, is_of_keys, fact) in facts {
        let mut sides = BTreeMap::<String, Vec<usize>>::new();
        for (rank, value) in claims.iter().enumerate().filter_map(|(r, own)| Some((r, fact(own)?)))
        {
            sides.entry(value).or_default().push(rank);
        }
        if sides.len() > 1 {
            let mut sides: Vec<_> = sides.into_iter().collect();
            sides.sort_by_key(|(_, ranks)| ranks[0]);
            let sides: Vec<_> = sides.iter().map(|(value, ranks)| have(ranks, value)).collect();
            lines.push(format!("the ranks disagree on {subject}: {}", sides.join("; ")));
            is_key_mismatch |= is_of_keys;
        }
    }
    if lines.is_empty() { Ok(()) } else { Err(disagreement(lines.join("\n"), is_key_mismatch)) }
}

fn have(ranks: &[usize], value: &str) -> String {
    let listed = ranks.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    match ranks {
        [_] => format!("rank {listed} has {value}"),
        _ => format!("ranks {listed} have {value}"),
    }
}
