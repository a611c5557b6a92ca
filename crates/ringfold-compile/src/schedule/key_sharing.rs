//! Chooses the rotations that stand for each roll and linear transform, with a price on every new key.
//!
//! Operations are served in order, so a key that is held already was made for a level at least as high, and is free.
//! Operations with the same steps share the price of their keys.

use std::collections::BTreeSet;

use ringfold_dialects::ckks::Split;
use ringfold_dialects::logical;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, OpRef, Result};
use rustc_hash::FxHashMap;

use crate::goal::Goal;
use crate::pack::{Target, relative};
use crate::prepare::encode_columns::Reach;

/// From this ring on, a key has megabytes.
const LARGE_RING: u32 = 15;
/// The price of a key in a plan with trees, in rotations.
const TREE_KEY: f64 = 5.0;

/// The steps of a logical roll or linear transform. Other operations have none.
pub(super) fn rotation_steps(op: OpRef<'_>) -> Result<Vec<i64>> {
    Ok(match op.name() {
        logical::ROLL => vec![logical::attr::SHIFT.require(op)?],
        logical::LINEAR_TRANSFORM => logical::attr::STEPS.require(op)?,
        _ => Vec::new(),
    })
}

pub(super) struct KeySharing {
    held: BTreeSet<i64>,
    /// How many operations have each list of steps.
    uses: FxHashMap<Vec<i64>, usize>,
    /// Without a goal the keys are the caller's, who expects one for each roll.
    may_compose: bool,
    price: f64,
}

impl KeySharing {
    pub(super) fn new(compilation: &Compilation, block: Block) -> Result<Self> {
        let mut uses = FxHashMap::default();
        for op in compilation.program.ops(block) {
            *uses.entry(rotation_steps(op)?).or_default() += 1;
        }
        // Beside those of bootstraps, or in a small ring, a few more keys are not felt.
        let is_felt = Target::of(compilation)
            .is_some_and(|it| it.log_n >= LARGE_RING && it.bootstrapping.is_none());
        let price = if is_felt { relative::LARGE_KEY } else { relative::KEY };
        // The few rotations of trees would otherwise take keys of many times the request's size.
        let has_trees = Reach::of(compilation).is_some_and(|reach| reach.has_trees());
        let price = if has_trees { TREE_KEY } else { price };
        Ok(Self {
            held: BTreeSet::new(),
            uses,
            may_compose: Goal::of(compilation).is_some(),
            price,
        })
    }

    /// What a new key costs each of the operations that have `steps`.
    fn key_price(&self, steps: &[i64]) -> f64 {
        self.price / self.uses.get(steps).copied().unwrap_or(1) as f64
    }

    /// The rotations whose sum is `step`: two with held keys, where for so many `tiles` that is cheaper than a new key.
    pub(super) fn roll(&mut self, step: i64, tiles: usize) -> Vec<i64> {
        if step == 0 {
            return Vec::new();
        }
        if self.may_compose && !self.held.contains(&step) && self.key_price(&[step]) > tiles as f64
        {
            let pair = |&first: &i64| Some(vec![first, *self.held.get(&step.checked_sub(first)?)?]);
            if let Some(pair) = self.held.iter().find_map(pair) {
                return pair;
            }
        }
        self.held.insert(step);
        vec![step]
    }

    pub(super) fn transform(&mut self, steps: &[i64], tiles: [usize; 2]) -> Split {
        let price = self.key_price(steps);
        let split =
            relative::split(
                steps,
                tiles,
                |step| if self.held.contains(&step) { 0.0 } else { price },
            )
            .0;
        self.held.extend(split.rotations(steps));
        split
    }
}
