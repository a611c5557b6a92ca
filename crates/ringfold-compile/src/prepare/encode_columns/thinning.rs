//! The examples that tell something of a model which takes only flags and digits.
//!
//! Its cells have no bounds to measure, and one clear run of its comparisons takes as long as thousands of walks down its trees.

use std::collections::BTreeSet;

use ringfold_dialects::tensor::TREE_ENSEMBLE;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, Result, Tensor};

use crate::analyses::range::values_on;

/// The examples that are kept beside the extreme ones.
const SPREAD: usize = 64;

/// A spread of `examples`, and those on which an element of the trees' results or of a later value is least or greatest.
pub(super) fn telling(
    compilation: &Compilation,
    block: Block,
    examples: &[Vec<Tensor>],
) -> Result<Vec<Vec<Tensor>>> {
    let mut later = Vec::new();
    for op in compilation.program.ops(block) {
        if op.name() == TREE_ENSEMBLE || op.operands().iter().any(|it| later.contains(it)) {
            later.extend(op.results());
        }
    }
    let mut kept =
        BTreeSet::from_iter((0..examples.len()).step_by((examples.len() / SPREAD).max(1)));
    for seen in values_on(compilation, examples, &later)?.into_values() {
        let seen = Vec::from_iter(seen.into_iter().map(Vec::from_iter));
        for element in 0..seen.first().map_or(0, Vec::len) {
            let order = |a: &usize, b: &usize| seen[*a][element].total_cmp(&seen[*b][element]);
            kept.extend(
                [(0..seen.len()).min_by(order), (0..seen.len()).max_by(order)]
                    .into_iter()
                    .flatten(),
            );
        }
    }
    Ok(kept.into_iter().map(|at| examples[at].clone()).collect())
}
