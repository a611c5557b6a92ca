//! Puts off a polynomial whose result is not needed for some levels, as one beside a deeper function is.
//!
//! A product costs by the limbs that are left, so such a branch should start as late as it can. The product with a public
//! value that gives its argument can land at any later depth for nothing, and all that follows it then runs there.

use ringfold_dialects::ckks;
use ringfold_ir::{Block, Program, Result, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::lower_logical_to_ckks::UNPLACED;
use super::place_rescales::{Demand, LANDING, ciphertexts, demand, earliest_depths};

/// A branch that could start fewer levels later stays where it is.
const LEAST_SLACK: usize = 3;

/// Marks where each product with a public value lands, if it leads to a polynomial that has levels to spare.
pub(super) fn put_off(program: &mut Program, block: Block) -> Result<()> {
    let earliest = earliest_depths(program, block)?;
    // The last depth at which each value makes no result and no bootstrap later, and the values that are squared.
    let (mut latest, mut squared) = (FxHashMap::<Value, usize>::default(), FxHashSet::default());
    let mut landings = Vec::new();
    for op in std::iter::successors(program.last_op(block), |op| op.previous()) {
        let Some(demand) = demand(op) else {
            // An encoding only looks at the state of its ciphertext.
            let takers = op.walk().filter(|_| op.attr(UNPLACED.name()).is_none());
            for (_, value) in takers.flat_map(ciphertexts) {
                latest.insert(value, earliest.get(&value).copied().unwrap_or(0));
            }
            continue;
        };
        let result = op.results()[0];
        let depth = latest.get(&result).copied().unwrap_or(0).max(earliest[&result]);
        let levels = usize::from(matches!(demand, Demand::Product | Demand::PublicProduct));
        // Every polynomial begins with a square.
        let leads_to_square = match demand {
            Demand::Product => op.name() == ckks::MULTIPLY && op.operands()[0] == op.operands()[1],
            _ => squared.contains(&result),
        };
        for (_, value) in ciphertexts(op) {
            let needed = depth.saturating_sub(levels);
            latest.entry(value).and_modify(|held| *held = needed.min(*held)).or_insert(needed);
            squared.extend(leads_to_square.then_some(value));
        }
        let has_slack = depth >= earliest[&result] + LEAST_SLACK;
        if demand == Demand::PublicProduct && leads_to_square && has_slack {
            landings.push((op.id(), depth));
        }
    }
    for (op, depth) in landings {
        LANDING.set(program.attributes_mut(op), depth);
    }
    Ok(())
}
