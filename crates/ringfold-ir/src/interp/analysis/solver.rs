//! The abstract way to walk: fixpoints over a region's blocks, and summaries of recursive functions.
//!
//! A path is followed exactly, and a callee is analysed anew for each call, while a budget of steps lasts. After that,
//! each loop and function keeps one rising state for all its visits. Each state grows a bounded number of times, so
//! nested loops and deep call trees take polynomial time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::lattice::{Chain, Lattice};
use crate::interp::plan::RegionPlan;
use crate::interp::walker::{Exit, Mode, Walker};
use crate::interp::{Flow, Frame};
use crate::{Block, Op, Result, Value};

/// The deepest call at which recursion is still followed exactly.
const EXACT_DEPTH: usize = 1000;

/// What is known of a function over all calls that were not followed exactly.
struct Summary<L> {
    arguments: Chain<L>,
    results: Chain<L>,
    /// The speculation depth at the start of the innermost exact call that is running.
    running: Option<usize>,
    /// Whether the summary is being computed, and then whether a recursive call has relied on it.
    open: Option<bool>,
    /// The epoch in which it was computed.
    epoch: Option<u64>,
}

/// The arguments of the blocks of a region, and whether control reaches each.
type Entries<L> = FxHashMap<usize, (Chain<L>, bool)>;

/// The state of one analysis.
pub(in crate::interp) struct Solver<L> {
    pub(super) facts: RefCell<FxHashMap<Value, L>>,
    pub(super) loops: RefCell<FxHashMap<Op, Chain<L>>>,
    /// How many undecided branches and loops enclose the current operation.
    pub(super) speculation: Cell<usize>,
    exact_steps: u64,
    regions: RefCell<FxHashMap<usize, Entries<L>>>,
    summaries: RefCell<Vec<Summary<L>>>,
    /// Advances when a summary that was relied on grows, which makes all others stale.
    epoch: Cell<u64>,
}

impl<L: Lattice> Solver<L> {
    pub(super) fn new(functions: usize, exact_steps: u64) -> Self {
        let summary = |_| {
            let (arguments, results, running, open, epoch) = Default::default();
            Summary { arguments, results, running, open, epoch }
        };
        let summaries = RefCell::new((0..functions).map(summary).collect());
        let (facts, loops, speculation, regions, epoch) = Default::default();
        Self { facts, loops, speculation, exact_steps, regions, summaries, epoch }
    }

    /// What is left of the budget for exact steps.
    pub(super) fn budget(&self, walker: &Walker<'_, L>) -> u64 {
        self.exact_steps.saturating_sub(walker.steps)
    }

    fn summary<T>(&self, function: usize, work: impl FnOnce(&mut Summary<L>) -> T) -> T {
        work(&mut self.summaries.borrow_mut()[function])
    }

    /// Runs the blocks that control reaches, dominators first, until a whole sweep changes no argument.
    fn settle<'w>(
        &self,
        walker: &mut Walker<'w, L>,
        frame: &mut Frame<'w, L>,
        region: &'w RegionPlan<L>,
        entries: &mut Entries<L>,
    ) -> Result<Exit<L>> {
        let mut exit = Chain::default();
        for sweep in 0.. {
            let reached = entries.iter().filter(|(_, (_, is_reached))| *is_reached);
            let mut pending: BTreeSet<usize> = reached.map(|(&position, _)| position).collect();
            let mut grew = false;
            while let Some(from) = pending.pop_first() {
                let arguments = entries[&from].0.values.clone().unwrap_or_default();
                let (edges, values) =
                    split(walker.run_block(frame, &region.blocks[from], arguments)?);
                if let Some(values) = values {
                    exit.join(values);
                }
                for (block, values) in edges {
                    let to = walker.position(region, block)?;
                    let (chain, is_reached) = entries.entry(to).or_default();
                    let widens = to <= from || sweep > 1;
                    let is_news = if widens { chain.widen(values) } else { chain.join(values) };
                    let is_news = !std::mem::replace(is_reached, true) || is_news;
                    grew |= is_news;
                    if is_news || to > from {
                        pending.insert(to);
                    }
                }
            }
            if !grew {
                break;
            }
        }
        Ok(exit.values)
    }

    fn summarize(
        &self,
        walker: &mut Walker<'_, L>,
        function: usize,
        args: Vec<L>,
    ) -> Result<Exit<L>> {
        let advance = || self.epoch.set(self.epoch.get() + 1);
        let is_current = self.summary(function, |summary| {
            let grew = summary.arguments.widen(args);
            let Some(is_relied_on) = &mut summary.open else {
                return !grew && summary.epoch == Some(self.epoch.get());
            };
            *is_relied_on = true;
            grew.then(advance);
            true
        });
        let mut is_settled = is_current;
        while !is_settled {
            let epoch = self.epoch.get();
            let arguments = self.summary(function, |summary| {
                summary.open = Some(false);
                summary.arguments.values.clone().unwrap_or_default()
            });
            let exit = walker.run_function(function, arguments);
            let is_relied_on = self.summary(function, |summary| summary.open.take()) == Some(true);
            let exit = exit?;
            let grew = self.summary(function, |summary| {
                summary.epoch = Some(epoch);
                exit.is_some_and(|values| summary.results.widen(values))
            });
            (grew && is_relied_on).then(advance);
            is_settled = !is_relied_on || epoch == self.epoch.get();
        }
        Ok(self.summary(function, |summary| summary.results.values.clone()))
    }
}

/// Where a block may go, and what it may leave its region with.
fn split<L>(flow: Flow<L>) -> (Vec<(Block, Vec<L>)>, Exit<L>) {
    match flow {
        Flow::Successor(block, values) => (vec![(block, values)], None),
        Flow::Fork(edges) => (edges, None),
        Flow::Values(values) | Flow::Yield(values) | Flow::Return(values) => {
            (Vec::new(), Some(values))
        }
    }
}

impl<L: Lattice> Mode<L> for Solver<L> {
    fn traverse<'w>(
        &self,
        walker: &mut Walker<'w, L>,
        frame: &mut Frame<'w, L>,
        index: usize,
        mut arguments: Vec<L>,
    ) -> Result<Exit<L>> {
        let (region, budget) = (&walker.plan.regions[index], self.budget(walker));
        // Each block of the exact path keeps its last arguments, which the values left in the frame derive from.
        let mut entries = Entries::default();
        let mut position = 0;
        let edges = loop {
            if region.blocks.len() > 1 {
                let mut last = Chain::default();
                last.join(arguments.clone());
                entries.insert(position, (last, false));
            }
            let (mut edges, exit) =
                split(walker.run_block(frame, &region.blocks[position], arguments)?);
            if edges.is_empty() {
                return Ok(exit);
            }
            if edges.len() > 1 || self.budget(walker) <= budget / 2 {
                break edges;
            }
            let (block, values) = edges.swap_remove(0);
            (position, arguments) = (walker.position(region, block)?, values);
        };
        if budget == 0 {
            entries = self.regions.borrow_mut().remove(&index).unwrap_or(entries);
        }
        for (block, values) in edges {
            let (chain, is_reached) = entries.entry(walker.position(region, block)?).or_default();
            chain.widen(values);
            *is_reached = true;
        }
        self.speculation.set(self.speculation.get() + 1);
        let exit = self.settle(walker, frame, region, &mut entries);
        self.speculation.set(self.speculation.get() - 1);
        if budget == 0 {
            self.regions.borrow_mut().insert(index, entries);
        }
        exit
    }

    fn call(&self, walker: &mut Walker<'_, L>, function: usize, args: Vec<L>) -> Result<Exit<L>> {
        let (running, open) = self.summary(function, |summary| (summary.running, summary.open));
        let speculation = self.speculation.get();
        let may_recur =
            running.is_none_or(|then| then == speculation && walker.stack.len() < EXACT_DEPTH);
        if open.is_some() || !may_recur || self.budget(walker) == 0 {
            return self.summarize(walker, function, args);
        }
        self.summary(function, |summary| summary.running = Some(speculation));
        let exit = walker.run_function(function, args);
        self.summary(function, |summary| summary.running = running);
        exit
    }

    fn observe(&self, value: Value, content: &L) {
        let mut facts = self.facts.borrow_mut();
        let known = facts.entry(value).and_modify(|known| *known = known.join(content));
        known.or_insert_with(|| content.clone());
    }

    fn never(&self) -> Option<L> {
        Some(L::bottom())
    }

    fn solver(&self) -> Option<&Solver<L>> {
        Some(self)
    }
}
