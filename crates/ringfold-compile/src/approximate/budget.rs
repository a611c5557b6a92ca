//! Shares the error budget among the sites, for the least time.
//!
//! A site's load is the error of its fit where its arguments lie, times the outputs' sensitivity to it, as a share of the
//! budget. Loads combine as a root sum of squares. A greedy search gives the site with the largest load a better fit, until
//! the total is within the budget, and spends any slack on cheaper fits. That is done for each price that a level may have,
//! and the quickest choice is kept. Clear runs of the whole program then check it: if they show more error than the budget,
//! or far less, the search is repeated with another target.
//! If that leaves it clearly slower than the choice under another price, that one is checked too.

use std::sync::Arc;

use ringfold_ir::Result;

use super::experiment::{Effect, Experiment, Spread};
use super::polynomials::{Fit, Prices, Request};
use super::site::Placement;
use super::timing::Timing;
use super::worst_case::WorstCase;

const MAX_ATTEMPTS: usize = 12;
/// The attempts to spend what runs show to be left, and the share of the budget from which nothing is left.
const SPENDING_ATTEMPTS: usize = 3;
const SPENT: f64 = 0.85;
/// Times are rough, so the choice under another price takes over only if it is this many times as quick.
const CLEAR_GAIN: f64 = 1.05;
/// No site's error exceeds this share of its function's span, however little it seems to matter.
const ROUGHEST: f64 = 1.0 / 16.0;
/// The elements of a site that are taken to lie where its fit is worst.
const AT_PEAK: f64 = 2.0;
/// Gains allow for the tails of ordinary data. Odd data gets this share of that.
const ODD_WEIGHT: f64 = 0.6;

/// The factors by which an error that was measured is enlarged, where it passes what was foreseen for ordinary data and
/// for odd data.
const SURPRISE: [f64; 2] = [2.0, 1.25];

/// A fit for each site.
#[derive(Clone, Default)]
pub(super) struct Plan {
    pub fits: Vec<Arc<Fit>>,
    /// The change of an output for an error of 1 at each site.
    pub gains: Vec<f64>,
    /// The largest error of any output that is predicted for ordinary data.
    pub usual_error: f64,
    /// The same for all data that is not refused. It is above the budget if that cannot be met.
    pub error: f64,
    /// Whether that is a bound.
    pub is_bounded: bool,
    /// Whether the errors may carry the argument of a comparison past its room.
    pub may_flip: bool,
    /// What the fits were chosen by.
    pub prices: Option<Prices>,
}

impl Plan {
    pub(super) fn depth(&self) -> usize {
        self.fits.iter().map(|fit| fit.cost.depth).sum()
    }

    /// The plan for a budget, and one for each site, in which no site is deeper than its entry of `deepest`.
    pub(super) fn new(
        (experiment, timing): (&Experiment<'_>, &Timing<'_>),
        placements: &[Placement],
        (budget, budgets): &(f64, Vec<f64>),
        deepest: &[usize],
    ) -> Result<Self> {
        let (gains, spreads) = (experiment.gains()?, experiment.spreads());
        let mut choices = Vec::new();
        for prices in timing.prices() {
            let mut choice =
                Choice::new(placements, (&gains, budgets), &spreads, (prices, deepest))?;
            let is_within = choice.aim_at(1.0)?;
            choices.push((if is_within { timing.time(&choice.fits) } else { f64::MAX }, choice));
        }
        choices.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut choices = choices.into_iter();
        let Some((_, quickest)) = choices.next() else { return Ok(Self::default()) };
        let base =
            Self { gains: gains.iter().map(|gain| gain.output).collect(), ..Self::default() };
        // A plan, and its largest effect as a share of what is allowed. One that is foreseen to fail is not run.
        let judge = |fits: &[Arc<Fit>], must_run: bool| {
            let foreseen = experiment.foreseen(fits)?;
            let Effect { output, drift } = foreseen[0].max(foreseen[1]);
            if (output / budget).max(drift) > 1.0 && !must_run {
                return Ok((base.clone(), (output / budget).max(drift)));
            }
            let measured = experiment.measured(fits)?;
            let errors = with_surprises(foreseen, measured);
            let surprise = measured[0].max(measured[1]).drift * SURPRISE[1];
            let drift = if experiment.has_jumps() { drift.max(surprise) } else { drift.min(1.0) };
            let (usual_error, error) = (experiment.usual(errors), errors[0].max(errors[1]));
            let plan = Self {
                fits: fits.to_vec(),
                usual_error,
                error,
                may_flip: drift > 1.0,
                ..base.clone()
            };
            Ok((plan, (error / budget).max(drift)))
        };
        let finished = |mut choice: Choice<'_>| -> Result<(Self, f64)> {
            let (mut plan, mut excess) = choice.settle(judge)?;
            // Loads are rough where errors are uneven, and may have asked for too much.
            let mut too_much = f64::INFINITY;
            for _ in 0..SPENDING_ATTEMPTS {
                let is_uneven = plan.fits.iter().any(|fit| fit.envelope.is_some());
                if !(is_uneven && excess < SPENT && experiment.is_light()) {
                    break;
                }
                let (mut cheaper, load) = (choice.clone(), choice.load());
                let aim = (load * 0.95 / excess.max(0.25)).min(load.midpoint(too_much));
                cheaper.relax(aim)?;
                if timing.time(&cheaper.fits) >= timing.time(&plan.fits) {
                    break;
                }
                match judge(&cheaper.fits, false)? {
                    (own, share) if share <= 1.0 => (plan, excess, choice) = (own, share, cheaper),
                    _ => too_much = cheaper.load(),
                }
            }
            Ok((Self { prices: Some(choice.prices), ..plan }, excess))
        };
        let (mut plan, _) = finished(quickest)?;
        // Where runs have made the choice slower, one under other prices may now be the quickest.
        for (time, other) in choices.filter(|_| experiment.is_light()) {
            let best = timing.time(&plan.fits);
            if time < best
                && let (own, excess) = finished(other)?
                && excess <= 1.0
                && timing.time(&own.fits) * CLEAR_GAIN < best
            {
                plan = own;
            }
        }
        Ok(plan)
    }

    /// The plan whose worst case is within `budget`, if it takes at most `extra` levels more than this one.
    pub(super) fn bounded(
        &self,
        (experiment, worst): (&Experiment<'_>, &WorstCase<'_>),
        placements: &[Placement],
        budget: f64,
        extra: usize,
    ) -> Result<Option<Self>> {
        let excess = |fits: &[Arc<Fit>]| {
            let Effect { output, drift } = worst.of(fits);
            (output / budget).max(drift)
        };
        let (mut fits, mut usual_error) = (self.fits.clone(), self.usual_error);
        if excess(&fits) > 1.0 {
            let Some((gains, prices)) = worst.gains().zip(self.prices) else { return Ok(None) };
            let deepest: Vec<usize> = fits.iter().map(|fit| fit.cost.depth + extra).collect();
            let budgets = vec![budget; fits.len()];
            let mut choice = Choice::new(placements, (&gains, &budgets), &[], (prices, &deepest))?;
            choice.settle(|fits, _| Ok(((), excess(fits))))?;
            // The first plan keeps ordinary arguments clear of the guard, so no fit may be worse than there.
            let better =
                |(new, old): (Arc<Fit>, Arc<Fit>)| if new.error < old.error { new } else { old };
            fits = choice.fits.into_iter().zip(fits).map(better).collect();
            let depth: usize = fits.iter().map(|fit| fit.cost.depth).sum();
            if depth > self.depth() + extra || excess(&fits) > 1.0 {
                return Ok(None);
            }
            let errors = with_surprises(experiment.foreseen(&fits)?, experiment.measured(&fits)?);
            usual_error = experiment.usual(errors);
        }
        let error = worst.of(&fits).output;
        let usual_error = usual_error.min(error);
        Ok(Some(Self { fits, usual_error, error, is_bounded: true, ..self.clone() }))
    }
}

/// The errors to expect. Where runs of the fits show more than was foreseen, the model has missed something.
fn with_surprises(foreseen: [Effect; 2], measured: [Effect; 2]) -> [f64; 2] {
    [0, 1].map(|kind| match foreseen[kind].output {
        output if measured[kind].output <= output => output,
        _ => SURPRISE[kind] * measured[kind].output,
    })
}

/// The root mean square of the errors of `fit` on the hardest of `spreads`; its largest error if there are none.
fn error_on(fit: &Fit, spreads: &[Spread]) -> f64 {
    let share = |Spread { points, count, is_ordinary }: &Spread| {
        let squares: f64 = points.iter().map(|&x| fit.envelope(x).powi(2)).sum();
        let weight = if *is_ordinary { 1.0 } else { ODD_WEIGHT };
        weight * (squares / points.len() as f64 + AT_PEAK / *count as f64).sqrt()
    };
    let shares = spreads.iter().filter(|_| fit.envelope.is_some()).map(share);
    fit.error * shares.reduce(f64::max).map_or(1.0, |share| share.min(1.0))
}

#[derive(Clone)]
struct Choice<'a> {
    placements: &'a [Placement],
    spreads: &'a [Vec<Spread>],
    prices: Prices,
    deepest: &'a [usize],
    weights: Vec<f64>,
    fits: Vec<Arc<Fit>>,
    /// The square of each site's load.
    squares: Vec<f64>,
}

impl<'a> Choice<'a> {
    fn new(
        placements: &'a [Placement],
        (gains, budgets): (&[Effect], &[f64]),
        spreads: &'a [Vec<Spread>],
        (prices, deepest): (Prices, &'a [usize]),
    ) -> Result<Self> {
        let weight = |((gain, budget), placement): ((&Effect, &f64), &Placement)| {
            let weight =
                (gain.output / budget).max(gain.drift).max(1.0 / (ROUGHEST * placement.span));
            (placement.scale * weight).min(1e100)
        };
        let weights = gains.iter().zip(budgets).zip(placements).map(weight).collect();
        let fits: Vec<_> =
            placements.iter().map(|it| it.catalogue.first()).collect::<Result<_>>()?;
        let squares = vec![0.0; fits.len()];
        let mut own = Self { placements, spreads, prices, deepest, weights, fits, squares };
        (0..placements.len()).for_each(|index| own.set(index, own.fits[index].clone()));
        Ok(own)
    }

    fn load_of(&self, index: usize, fit: &Fit) -> f64 {
        self.weights[index] * error_on(fit, self.spreads.get(index).map_or(&[], |own| own))
    }

    fn set(&mut self, index: usize, fit: Arc<Fit>) {
        (self.squares[index], self.fits[index]) = (self.load_of(index, &fit).powi(2), fit);
    }

    /// Gives a site the cheapest fit within `load` that costs less than `price`, if there is one.
    fn choose(&mut self, index: usize, load: f64, price: f64, trims: bool) -> Result<bool> {
        let (judge, deepest) = (&|fit: &Fit| self.load_of(index, fit), self.deepest[index]);
        let request = Request { judge, error: load, deepest, prices: self.prices, trims };
        let found = self.placements[index].catalogue.cheapest(request, price)?;
        Ok(found.map(|fit| self.set(index, fit)).is_some())
    }

    /// Chooses again, ever tighter, until `judge` finds no excess. It is told of the last attempt.
    fn settle<T>(
        &mut self,
        judge: impl Fn(&[Arc<Fit>], bool) -> Result<(T, f64)>,
    ) -> Result<(T, f64)> {
        let (mut aim, mut attempt) = (1.0, 1);
        loop {
            let is_last = !self.aim_at(aim)? || attempt == MAX_ATTEMPTS;
            let (verdict, excess) = judge(&self.fits, is_last)?;
            if excess <= 1.0 || is_last {
                return Ok((verdict, excess));
            }
            // Far from the budget the response is not linear, so one step goes only so far.
            (aim, attempt) = (0.9 * self.load().min(aim) / excess.min(64.0), attempt + 1);
        }
    }

    fn load(&self) -> f64 {
        self.squares.iter().sum::<f64>().sqrt()
    }

    /// Brings the load to just within `aim`; false if no fits are good enough.
    fn aim_at(&mut self, aim: f64) -> Result<bool> {
        let is_within = self.tighten(aim)?;
        self.relax(aim).map(|()| is_within)
    }

    fn tighten(&mut self, aim: f64) -> Result<bool> {
        let mut open: Vec<usize> = (0..self.fits.len()).collect();
        let mut stuck = 0.0;
        loop {
            let movable: f64 = open.iter().map(|&index| self.squares[index]).sum();
            if stuck + movable <= aim * aim || movable <= stuck / 64.0 {
                return Ok(stuck + movable <= aim * aim);
            }
            // All whose load is near the largest get a better fit at once, which keeps the rounds few among many sites.
            let largest = open.iter().map(|&index| self.squares[index]).fold(0.0, f64::max);
            let mut total = stuck + movable;
            for index in std::mem::take(&mut open) {
                let before = self.squares[index];
                if before >= largest / 2.0 && total > aim * aim {
                    if !self.choose(index, 0.9 * before.sqrt(), f64::INFINITY, false)? {
                        stuck += before;
                        continue;
                    }
                    total += self.squares[index] - before;
                }
                open.push(index);
            }
        }
    }

    /// Spends what is left of `aim`: first on whole levels, then in equal shares on lower degrees.
    fn relax(&mut self, aim: f64) -> Result<()> {
        let count = self.fits.len();
        let mut spare = aim * aim - self.load().powi(2);
        for trims in [false, true] {
            // A shallower fit takes more products, which cost least in the last sites, where few levels are left.
            for (done, index) in (0..count).rev().enumerate() {
                if spare <= 0.0 {
                    return Ok(());
                }
                let (before, price) = (self.squares[index], self.prices.of(self.fits[index].cost));
                let share = if trims { spare / (count - done) as f64 } else { spare };
                self.choose(index, (before + share).sqrt(), price, trims)?;
                spare -= self.squares[index] - before;
            }
        }
        Ok(())
    }
}
