//! List scheduling: each task in turn goes to the rank, and into the idle time, where it costs least.
//!
//! A rank runs its tasks in the order of their predicted starts. That order agrees with every dependency, on all ranks at
//! once, so whatever the real times are, no ranks can deadlock.

use std::collections::BTreeSet;

use ringfold_dialects::ckks::Key;
use ringfold_ir::Value;

use super::tasks::{Graph, Product};

/// The idle times of a rank that are remembered.
const GAPS: usize = 32;
/// Of two ranks that are as good, the one that has a task's keys already wins by this share of the task's time.
const KEY_PREFERENCE: f64 = 0.05;

pub(super) struct Placement {
    /// For each task, its rank.
    pub ranks: Vec<usize>,
    /// For each rank, its tasks in order.
    pub orders: Vec<Vec<usize>>,
    /// When the results are predicted to be on rank 0.
    pub seconds: f64,
}

#[derive(Clone, Default)]
struct Timeline {
    gaps: Vec<(f64, f64)>,
    end: f64,
    keys: BTreeSet<Key>,
    received: BTreeSet<Value>,
}

impl Timeline {
    /// The earliest start, from `ready` on, of work that takes `seconds`.
    fn start(&self, ready: f64, seconds: f64) -> f64 {
        let fit = |&(from, to): &(f64, f64)| Some(ready.max(from)).filter(|at| at + seconds <= to);
        self.gaps.iter().find_map(fit).unwrap_or(ready.max(self.end))
    }

    fn book(&mut self, start: f64, end: f64) {
        match self.gaps.iter().position(|&(from, to)| from <= start && end <= to) {
            Some(index) => {
                let (from, to) = self.gaps[index];
                self.gaps.splice(index..=index, [(from, start), (end, to)]);
            }
            None => self.gaps.push((std::mem::replace(&mut self.end, end), start)),
        }
        self.gaps.retain(|(from, to)| from < to);
        self.gaps.drain(..self.gaps.len().saturating_sub(GAPS));
    }
}

/// The tasks in the program's order, but a light one only when another needs it. No rank then stops between two pieces of
/// heavy work to wait for a term of a sum.
fn sequence(graph: &Graph) -> Vec<usize> {
    let (mut is_listed, mut sequence) = (vec![false; graph.tasks.len()], Vec::new());
    let heavy = (0..graph.tasks.len()).filter(|&index| !graph.tasks[index].is_light);
    for root in heavy.chain(0..graph.tasks.len()) {
        let (mut pending, start) = (vec![root], sequence.len());
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut is_listed[index], true) {
                sequence.push(index);
                pending
                    .extend(graph.tasks[index].needs.iter().map(|need| graph.products[need].task));
            }
        }
        sequence[start..].sort_unstable();
    }
    sequence
}

pub(super) fn place(graph: &Graph, size: usize) -> Placement {
    let (mut timelines, count) = (vec![Timeline::default(); size], graph.tasks.len());
    let (mut ranks, mut starts, mut ends) = (vec![0; count], vec![0.0; count], vec![0.0; count]);
    let mut pinned_end = 0.0;
    for index in sequence(graph) {
        let task = &graph.tasks[index];
        let products = || task.needs.iter().map(|need| (need, graph.products[need]));
        let is_home = products().any(|(_, product)| ranks[product.task] == 0);
        let offer = |rank: usize| {
            let (timeline, mut ready, mut toll) = (&timelines[rank], 0.0_f64, 0.0);
            for (need, Product { task: source, transfer }) in products() {
                let transfer = transfer.filter(|_| ranks[source] != rank).unwrap_or(0.0);
                ready = ready.max(ends[source] + transfer);
                // A message takes its two ranks' time too. And what leaves rank 0 has to come back.
                let trips = if is_home && rank != 0 { 2.0 } else { 1.0 };
                toll += if timeline.received.contains(need) { 0.0 } else { trips * transfer };
            }
            let ready = if task.is_pinned { ready.max(pinned_end) } else { ready };
            let start = timeline.start(ready, task.seconds);
            let new_keys = task.keys.difference(&timeline.keys).count() as f64;
            let keys = KEY_PREFERENCE * task.seconds * new_keys / task.keys.len().max(1) as f64;
            (start + toll + keys, start, rank)
        };
        let offers = (0..if task.is_pinned { 1 } else { size }).map(offer);
        let (_, start, rank) = offers.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
        let (timeline, end) = (&mut timelines[rank], start + task.seconds);
        timeline.book(start, end);
        timeline.keys.extend(&task.keys);
        timeline.received.extend(&task.needs);
        pinned_end = if task.is_pinned { end } else { pinned_end };
        (ranks[index], starts[index], ends[index]) = (rank, start, end);
    }
    // Nothing follows the return, though work whose result is unused may be predicted to.
    let mut by_start: Vec<_> = (0..count - 1).collect();
    by_start.sort_by(|&a, &b| f64::total_cmp(&starts[a], &starts[b]));
    let mut orders = vec![Vec::new(); size];
    by_start.into_iter().chain([count - 1]).for_each(|task| orders[ranks[task]].push(task));
    Placement { ranks, orders, seconds: ends.into_iter().fold(0.0, f64::max) }
}
