//! `choose-ring`: the ring and the batch that tensors are packed for.
//!
//! Layouts depend on the number of slots, and the ring that is secure depends on the depth that they lead to. So this
//! pass lowers copies of the program for a few rings, and keeps the choice with the least predicted time. It lowers them
//! with the passes that follow it in its own pipeline, so those run several times.

use std::sync::Arc;

use ringfold_ckks::{Parameters, SECURE_LOG_N, max_log_qp};
use ringfold_ir::pass::{Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{ErrorKind, Figure, Result};
use ringfold_plan::Packing;

use super::assign_ckks_state::assign_ckks_state;
use super::bit_widths::{BitWidths, PlannedWidths};
use super::candidate::{Candidate, Priced};
use super::parameter_search::ParameterSearch;
use super::select_parameters::{select_parameters, too_deep};
use crate::analyses::depth::rough_depth;
use crate::emit::straight_line;
use crate::goal::{Batch, Calibration, Goal, MOST_PLAIN_DEPTH};
use crate::pack::Target;
use crate::pack::memo::Memo;
use crate::prepare::encode_columns::Reach;

/// The ring of the first candidate, which most small models end up in.
const FIRST_RING: u32 = 13;
/// The bits of a level, where nothing has been measured yet.
const GUESSED_LEVEL_BITS: usize = 32;
/// With more digits than this, a larger ring is priced too.
const MANY_DIGITS: usize = 8;
/// Trees rotate much at their first levels, where keys of more digits than this are both slow and large.
const FEW_DIGITS: usize = 4;
/// A batch that the compiler picks keeps its encoded weights within this many bytes.
const MOST_BATCH_BYTES: f64 = 1e9;

/// The pass.
pub(crate) struct ChooseRing {
    /// The default passes from tensors to a schedule.
    pub(crate) usual: Vec<Arc<dyn Pass>>,
}

impl Pass for ChooseRing {
    fn name(&self) -> &str {
        "choose-ring"
    }

    fn summary(&self) -> &str {
        "Tries rings and batch sizes with the passes that follow, and keeps the quickest."
    }

    fn run(&self, compilation: &mut Compilation) -> Result<PassResult> {
        self.run_before(compilation, &[])
    }

    fn run_before(
        &self,
        compilation: &mut Compilation,
        later: &[Arc<dyn Pass>],
    ) -> Result<PassResult> {
        let ends = [select_parameters(), assign_ckks_state()];
        if let Some(end) = later.iter().position(|pass| is_among(pass, &ends)) {
            return run(compilation, &later[..end]);
        }
        // A pipeline that stops early shows a stage of the plan that the whole one would make.
        let done = self.usual.iter().rposition(|pass| is_among(pass, later));
        run(compilation, &[later, &self.usual[done.map_or(0, |last| last + 1)..]].concat())
    }
}

fn is_among(pass: &Arc<dyn Pass>, passes: &[Arc<dyn Pass>]) -> bool {
    passes.iter().any(|other| other.name() == pass.name())
}

pub(super) struct RingSearch<'a> {
    pub(super) source: &'a Compilation,
    /// The passes from the source to a schedule.
    pub(super) passes: &'a [Arc<dyn Pass>],
    calibration: Arc<Calibration>,
    pub(super) goal: Arc<Goal>,
    /// About how many levels the program takes.
    depth: usize,
    /// A ring, and bit widths that meet the tolerance there.
    pub(super) known: (u32, Vec<BitWidths>),
    /// The bit widths of the last plan with bootstraps.
    pub(super) bootstrapped_widths: Option<BitWidths>,
    tried: Vec<String>,
    pub(super) memo: Memo,
}

fn run(compilation: &mut Compilation, passes: &[Arc<dyn Pass>]) -> Result<PassResult> {
    let is_open = Target::of(compilation).is_none() && Packing::of(compilation).is_none();
    let (Some(block), Some(goal), Some(calibration)) = (
        straight_line(compilation).filter(|_| is_open),
        Goal::of(compilation),
        Calibration::of(compilation),
    ) else {
        return Ok(PassResult::unchanged());
    };
    let mut search = RingSearch {
        source: compilation,
        passes,
        calibration,
        goal,
        depth: rough_depth(&compilation.program, block, |_| None),
        known: (FIRST_RING, vec![BitWidths::GUESS]),
        bootstrapped_widths: None,
        tried: Vec::new(),
        memo: Memo::default(),
    };
    let lanes = match search.goal.batch {
        Batch::Size(size) => size,
        Batch::Rows(_) => 1,
    };
    let mut best = search.best(lanes)?;
    if let Batch::Rows(rows) = search.goal.batch {
        best = search.widened(best, rows);
    }
    let choice = format!("N = 2^{}, with {} in a batch", best.log_n(), best.target.lanes);
    let decision = DecisionRecord::new(
        "ring",
        choice,
        format!("it is the quickest of: {}", search.tried.join("; ")),
    );
    if let Some(widths) = best.widths {
        PlannedWidths::store(widths, &best.target, compilation);
    }
    best.target.store(compilation);
    Ok(PassResult::changed(1).decision(decision))
}

impl RingSearch<'_> {
    pub(super) fn candidate(&self, target: Target) -> Result<Candidate> {
        Candidate::new(self.source, self.passes, Target { memo: Some(self.memo.clone()), ..target })
    }

    pub(super) fn parameter_search<'t>(
        &self,
        candidate: &'t Candidate,
    ) -> Result<ParameterSearch<'t>> {
        ParameterSearch::new(&candidate.compilation, candidate.block, self.calibration.clone())
    }

    /// The quickest secure parameters in this ring that are expected to meet the tolerance.
    fn secure_in(
        &self,
        search: &ParameterSearch<'_>,
        log_n: u32,
        is_real: bool,
    ) -> Option<(BitWidths, Parameters)> {
        let moved = |widths: &BitWidths| {
            let widths = widths.moved(i64::from(log_n) - i64::from(self.known.0));
            let widths = if is_real { widths.real() } else { widths };
            BitWidths { scale: widths.scale.max(search.least_scale(log_n)), ..widths }
        };
        search.quickest(log_n, self.known.1.iter().map(moved))
    }

    /// The price of `candidate`, if its parameters are secure or pinned.
    pub(super) fn price(&mut self, candidate: &Candidate) -> Result<Option<Priced>> {
        let (search, &Target { log_n, lanes, .. }) =
            (self.parameter_search(candidate)?, &candidate.target);
        // A layout may spread over all slots only because they are there. That of trees is made for a full ciphertext.
        let has_trees = Reach::has_trees(self.source);
        let is_filled = candidate.is_full() || has_trees && candidate.takes_all_slots();
        let chosen = match self.goal.fixed_parameters() {
            Some(pinned) => {
                (search.levels <= pinned.levels()).then(|| (BitWidths::GUESS, pinned.clone()))
            }
            // A full ciphertext's slots fit a ring of half the degree, if they are real.
            None => (is_filled && search.is_real() && log_n > *SECURE_LOG_N.start())
                .then(|| self.secure_in(&search, log_n - 1, true))
                .flatten()
                .filter(|(_, it)| !has_trees || it.digits(0) <= FEW_DIGITS)
                .or_else(|| self.secure_in(&search, log_n, false)),
        };
        let priced = chosen
            .map(|(widths, parameters)| {
                candidate.price(&search, &parameters, widths, self.goal.batch)
            })
            .transpose()?;
        self.tried.extend(priced.as_ref().map(|priced| {
            let log_n = priced.log_n();
            let how = if log_n < priced.target.log_n {
                " and real slots"
            } else if search.bootstrap_slots.is_some() {
                " and bootstraps"
            } else {
                ""
            };
            format!("N = 2^{log_n} with {lanes} in a batch{how}, {} s", Figure(priced.seconds))
        }));
        Ok(priced)
    }

    /// The batch that gets through `rows` soonest, from `best` upwards.
    fn widened(&mut self, mut best: Priced, rows: usize) -> Priced {
        let is_better = |other: &Priced, best: &Priced| {
            other.fits && other.seconds < best.seconds && other.plaintext_bytes <= MOST_BATCH_BYTES
        };
        let most = rows.next_power_of_two().min(1 << (best.target.log_n - 1));
        while best.target.lanes < most && best.seconds.is_finite() {
            let target = Target::new(best.target.log_n, most.min(4 * best.target.lanes));
            let wider = match best.target.bootstrapping {
                Some(_) => self.bootstrapped(target.lanes, 4.0 * best.run_seconds),
                None => self.candidate(target).and_then(|candidate| self.price(&candidate)),
            };
            match wider {
                Ok(Some(wider)) if is_better(&wider, &best) => best = wider,
                _ => break,
            }
        }
        // Real slots hold twice the batch in the same degree.
        let may_double = best.log_n() == best.target.log_n && best.target.bootstrapping.is_none();
        if !(may_double
            && best.is_full
            && best.target.lanes < rows
            && self.goal.fixed_parameters().is_none())
        {
            return best;
        }
        let target = Target::new(best.target.log_n + 1, 2 * best.target.lanes);
        let doubled = self.candidate(target).and_then(|candidate| self.price(&candidate));
        doubled.ok().flatten().filter(|doubled| is_better(doubled, &best)).unwrap_or(best)
    }

    /// The best target for `lanes`, with bootstraps or without. Where none will do, it is one for which
    /// `select-parameters` can say why.
    fn best(&mut self, lanes: usize) -> Result<Priced> {
        if !self.goal.may_bootstrap() || self.goal.fixed_parameters().is_some() {
            return self.plain(lanes);
        }
        if self.depth > MOST_PLAIN_DEPTH {
            return match self.bootstrapped(lanes, f64::INFINITY) {
                Ok(Some(priced)) => Ok(priced),
                Ok(None) => self.plain(lanes),
                Err(fault) => {
                    self.plain(lanes).ok().filter(|plain| plain.seconds.is_finite()).ok_or(fault)
                }
            };
        }
        let (plain, known) = (self.plain(lanes), self.known.clone());
        let limit = plain.as_ref().map_or(f64::INFINITY, |plain| plain.run_seconds);
        let is_deep = plain.as_ref().map_or(true, |plain| plain.log_n() >= 16);
        match is_deep.then(|| self.bootstrapped(lanes, limit)) {
            Some(Ok(Some(priced)))
                if priced.run_seconds < limit && (priced.fits || limit.is_infinite()) =>
            {
                Ok(priced)
            }
            _ => {
                self.known = known;
                plain
            }
        }
    }

    /// The best ring for `lanes`, with no bootstraps but those of pinned parameters.
    fn plain(&mut self, lanes: usize) -> Result<Priced> {
        let fallback = |target, widths| Priced {
            target,
            widths,
            seconds: f64::INFINITY,
            run_seconds: f64::INFINITY,
            plaintext_bytes: 0.0,
            fits: false,
            is_full: false,
        };
        if let Some(fixed) = self.goal.fixed_parameters() {
            let candidate = self.fixed_candidate(fixed.slots().ilog2() + 1, lanes)?;
            return Ok(self.price(&candidate)?.unwrap_or(fallback(candidate.target, None)));
        }
        let (least, largest) = (*SECURE_LOG_N.start(), *SECURE_LOG_N.end());
        // A ring is too small for a batch that it cannot hold, and for a secret that must stay whole.
        let mut least = (Target::new(largest, lanes).lanes.ilog2() + 1).max(least);
        let is_roomy = |&log_n: &u32| {
            max_log_qp(log_n, self.goal.security).unwrap_or(0) as usize
                >= self.depth * GUESSED_LEVEL_BITS
        };
        let guess = (FIRST_RING..largest).find(is_roomy).unwrap_or(largest);
        let first = loop {
            match self.candidate(Target::new(least.max(guess), lanes)) {
                Err(fault) if fault.kind() == ErrorKind::Limit && least < largest => {
                    least = least.max(guess) + 1
                }
                candidate => break candidate?,
            }
        };
        let search = self.parameter_search(&first)?;
        if search.levels as f64 * f64::from(search.least_scale(largest))
            > f64::from(max_log_qp(largest, search.security).unwrap_or(0))
        {
            return Err(too_deep(&search, search.least_scale(largest)));
        }
        let fit = search.fit(first.target.log_n, None)?;
        self.known = (
            first.target.log_n,
            [fit.widths].into_iter().chain(search.with_offsets(&fit)?).collect(),
        );
        let mut best: Option<Priced> = None;
        for log_n in (least..=largest).filter(|_| search.is_met(&fit)) {
            if self.secure_in(&search, log_n, false).is_none() {
                continue;
            }
            let other = match (log_n != first.target.log_n)
                .then(|| self.candidate(Target::new(log_n, lanes)))
            {
                Some(Err(fault)) if fault.kind() == ErrorKind::Limit => continue,
                other => other.transpose()?,
            };
            let Some(priced) = self.price(other.as_ref().unwrap_or(&first))? else { continue };
            if best.as_ref().is_some_and(|best| best.seconds <= priced.seconds) {
                break;
            }
            let is_real = priced.log_n() < log_n;
            if best.insert(priced).is_full && !is_real {
                continue;
            }
            // A ring that only just holds the modulus has many digits, and the next may be quicker with slots to spare.
            let lacks_room = self
                .secure_in(&search, log_n, false)
                .is_some_and(|(_, it)| it.digits(0) > MANY_DIGITS);
            if lacks_room && !is_real && log_n < largest {
                let Candidate { compilation, block, target } = other.as_ref().unwrap_or(&first);
                let target = Target { log_n: log_n + 1, ..target.clone() };
                let roomy = self.price(&Candidate {
                    compilation: compilation.clone(),
                    block: *block,
                    target,
                })?;
                best = roomy
                    .filter(|roomy| best.as_ref().is_some_and(|best| roomy.seconds < best.seconds))
                    .or(best);
            }
            break;
        }
        Ok(best.unwrap_or(fallback(first.target.clone(), Some(fit.widths))))
    }
}
