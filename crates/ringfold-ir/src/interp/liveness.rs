//! Where each value of a plan is needed for the last time.
//!
//! An operation uses its operands and all that its regions capture. Within a region, a value is live on the paths
//! from its definition to its uses, found by searching backwards from each use. That search is the only part that
//! could take more than linear time, so it has a budget; values beyond it are freed when their region ends.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::plan::{Plan, RegionPlan, Slot};
use crate::{OpRef, Program};

/// The edges that the search may follow for each value and each block of a region.
const EDGES_PER_ITEM: usize = 128;

/// A block and a step in it, by position. No step means the start of the block.
type Point = (usize, Option<usize>);

#[derive(Default)]
struct Life {
    /// The defining block; none for a captured value.
    home: Option<usize>,
    is_argument: bool,
    /// The last mention in each block that has one, definition or use.
    mentions: SmallVec<[Point; 1]>,
}

/// Fills in what dies where.
pub(super) fn mark_last_uses<V>(program: &Program, plan: &mut Plan<V>) {
    for index in (0..plan.regions.len()).rev() {
        let lives = lives(plan, &plan.regions[index]);
        let successors = plan.regions[index].blocks.iter().map(|block| {
            let targets = program.last_op(block.block).map_or(&[][..], OpRef::successors);
            targets.iter().map(|&target| plan.positions[target]).collect()
        });
        let budget = EDGES_PER_ITEM * (lives.len() + successors.len());
        let mut search = BackwardSearch::new(successors.collect(), budget);
        let region = &mut plan.regions[index];
        for (slot, life) in lives {
            if life.home.is_none() {
                region.captures.push(slot);
            }
            let Some(deaths) = search.deaths(slot, &life) else {
                region.leftovers.push(slot);
                continue;
            };
            for (block, step) in deaths {
                match step {
                    Some(step) => region.blocks[block].steps[step].dying.push(slot),
                    None => region.blocks[block].dying.push(slot),
                }
            }
        }
        region.captures.sort_unstable();
    }
}

fn lives<V>(plan: &Plan<V>, region: &RegionPlan<V>) -> FxHashMap<Slot, Life> {
    let mut lives = FxHashMap::<Slot, Life>::default();
    let mut mention = |slot: Slot, point: Point, defines: bool| {
        let life = lives.entry(slot).or_default();
        life.home = life.home.or(defines.then_some(point.0));
        life.is_argument |= point.1.is_none();
        match life.mentions.last_mut() {
            Some(last) if last.0 == point.0 => *last = point,
            _ => life.mentions.push(point),
        }
    };
    for (position, block) in region.blocks.iter().enumerate() {
        block.arguments.iter().for_each(|&slot| mention(slot, (position, None), true));
        for (index, step) in block.steps.iter().enumerate() {
            let point = (position, Some(index));
            let captures = plan.regions[step.regions.clone()].iter().flat_map(|r| &r.captures);
            step.operands.iter().chain(captures).for_each(|&slot| mention(slot, point, false));
            step.results.iter().for_each(|&slot| mention(slot, point, true));
        }
    }
    lives
}

/// The backward search in one region. Blocks are stamped with the slot that was last found live there.
struct BackwardSearch {
    successors: Vec<Vec<usize>>,
    predecessors: Vec<Vec<usize>>,
    live_in: Vec<Option<Slot>>,
    live_out: Vec<Option<Slot>>,
    budget: usize,
}

impl BackwardSearch {
    fn new(successors: Vec<Vec<usize>>, budget: usize) -> Self {
        let mut predecessors = vec![Vec::new(); successors.len()];
        for (block, targets) in successors.iter().enumerate() {
            targets.iter().for_each(|&target| predecessors[target].push(block));
        }
        let stamps = vec![None; successors.len()];
        Self { successors, predecessors, live_in: stamps.clone(), live_out: stamps, budget }
    }

    /// The points at which a value dies, or none if the budget is spent.
    fn deaths(&mut self, slot: Slot, life: &Life) -> Option<SmallVec<[Point; 2]>> {
        let stamp = Some(slot);
        let mut pending: SmallVec<[usize; 4]> = life.mentions.iter().map(|point| point.0).collect();
        let mut exits = Vec::new();
        while let Some(block) = pending.pop() {
            if Some(block) == life.home || self.live_in[block] == stamp {
                continue;
            }
            self.live_in[block] = stamp;
            for &before in &self.predecessors[block] {
                self.budget = self.budget.checked_sub(1)?;
                if std::mem::replace(&mut self.live_out[before], stamp) != stamp {
                    self.budget = self.budget.checked_sub(self.successors[before].len())?;
                    exits.push(before);
                    pending.push(before);
                }
            }
        }
        // A value that an edge leaves behind dies at the edge's end. An argument there is replaced instead.
        let is_replaced = |to| life.is_argument && life.home == Some(to);
        let is_left = |&&to: &&usize| self.live_in[to] != stamp && !is_replaced(to);
        let edges = exits.iter().flat_map(|&block| &self.successors[block]).filter(is_left);
        let last = life.mentions.iter().filter(|point| self.live_out[point.0] != stamp);
        Some(last.copied().chain(edges.map(|&block| (block, None))).collect())
    }
}
