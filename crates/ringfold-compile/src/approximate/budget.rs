//! Shares the error budget among the sites, for the least total depth.
//!
//! A site's load is the error of its fit times the outputs' sensitivity to it, as a share of the budget. Loads combine as
//! a root sum of squares. A greedy search gives the site with the largest load its next deeper fit, until the total is
//! within the budget. It spends any slack on fewer levels, and then on lower degrees. Clear runs of the whole program
//! check the result: if they show more error than the budget, the search is repeated with a lower target.

use std::sync::Arc;

use ringfold_ir::Result;

use super::experiment::{Effect, Experiment};
use super::polynomials::Fit;
use super::site::Placement;
use super::worst_case::WorstCase;

const MAX_ATTEMPTS: usize = 12;
/// No site's error exceeds this share of its function's span, however little it seems to matter.
const ROUGHEST: f64 = 1.0 / 16.0;

/// The factors by which an error that was measured is enlarged, where it passes what was foreseen for ordinary data and
/// for odd data.
const SURPRISE: [f64; 2] = [2.0, 1.25];

/// A fit for each site.
#[derive(Default)]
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
}

impl Plan {
    pub(super) fn depth(&self) -> usize {
        self.fits.iter().map(|fit| fit.depth).sum()
    }

    /// The plan for `budget`, in which no site is deeper than its entry of `deepest`.
    pub(super) fn new(
        experiment: &Experiment<'_>,
        placements: &[Placement],
        budget: f64,
        deepest: &[usize],
    ) -> Result<Self> {
        let gains = experiment.gains()?;
        let mut choice = Choice::new(placements, &gains, budget)?;
        let mut errors = [f64::INFINITY; 2];
        choice.settle(deepest, |fits, is_last| {
            let foreseen = experiment.foreseen(fits)?;
            let Effect { output, drift } = foreseen[0].max(foreseen[1]);
            if (output / budget).max(drift) > 1.0 && !is_last {
                return Ok((output / budget).max(drift));
            }
            errors = with_surprises(foreseen, experiment.measured(fits)?);
            Ok(errors[0].max(errors[1]) / budget)
        })?;
        let gains = gains.iter().map(|gain| gain.output).collect();
        let (usual_error, error) = (experiment.usual(errors), errors[0].max(errors[1]));
        Ok(Self { fits: choice.fits, gains, usual_error, error, is_bounded: false })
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
            let Some(gains) = worst.gains() else { return Ok(None) };
            let mut choice = Choice::new(placements, &gains, budget)?;
            let deepest: Vec<usize> = fits.iter().map(|fit| fit.depth + extra).collect();
            choice.settle(&deepest, |fits, _| Ok(excess(fits)))?;
            // The first plan keeps ordinary arguments clear of the guard, so no fit may be worse than there.
            let better =
                |(new, old): (Arc<Fit>, Arc<Fit>)| if new.error < old.error { new } else { old };
            fits = choice.fits.into_iter().zip(fits).map(better).collect();
            let depth: usize = fits.iter().map(|fit| fit.depth).sum();
            if depth > self.depth() + extra || excess(&fits) > 1.0 {
                return Ok(None);
            }
            let errors = with_surprises(experiment.foreseen(&fits)?, experiment.measured(&fits)?);
            usual_error = experiment.usual(errors);
        }
        let (error, gains) = (worst.of(&fits).output, self.gains.clone());
        Ok(Some(Self { fits, gains, usual_error: usual_error.min(error), error, is_bounded: true }))
    }
}

/// The errors to expect. Where runs of the fits show more than was foreseen, the model has missed something.
fn with_surprises(foreseen: [Effect; 2], measured: [f64; 2]) -> [f64; 2] {
    [0, 1].map(|kind| match foreseen[kind].output {
        output if measured[kind] <= output => output,
        _ => SURPRISE[kind] * measured[kind],
    })
}

struct Choice<'a> {
    placements: &'a [Placement],
    weights: Vec<f64>,
    fits: Vec<Arc<Fit>>,
}

impl<'a> Choice<'a> {
    fn new(placements: &'a [Placement], gains: &[Effect], budget: f64) -> Result<Self> {
        let weight = |(gain, placement): (&Effect, &Placement)| {
            let weight =
                (gain.output / budget).max(gain.drift).max(1.0 / (ROUGHEST * placement.span));
            (placement.scale * weight).min(1e100)
        };
        let weights = gains.iter().zip(placements).map(weight).collect();
        let fits =
            placements.iter().map(|placement| placement.by_depth.first()).collect::<Result<_>>()?;
        Ok(Self { placements, weights, fits })
    }

    /// Chooses again, ever tighter, until `excess` finds the fits within the budget. It is told of the last attempt.
    fn settle(
        &mut self,
        deepest: &[usize],
        mut excess: impl FnMut(&[Arc<Fit>], bool) -> Result<f64>,
    ) -> Result<()> {
        let mut aim = 1.0;
        for attempt in 1..=MAX_ATTEMPTS {
            let is_last = !self.deepen(aim, deepest)? || attempt == MAX_ATTEMPTS;
            self.relax(aim)?;
            let excess = excess(&self.fits, is_last)?;
            if excess <= 1.0 || is_last {
                break;
            }
            // Far from the budget the response is not linear, so one step goes only so far.
            aim = 0.9 * self.load().min(aim) / excess.min(64.0);
        }
        Ok(())
    }

    fn square(&self, index: usize) -> f64 {
        (self.weights[index] * self.fits[index].error).powi(2)
    }

    fn load(&self) -> f64 {
        (0..self.fits.len()).map(|index| self.square(index)).sum::<f64>().sqrt()
    }

    /// Deepens fits until the load is within `aim`; false if no deeper fits are left.
    fn deepen(&mut self, aim: f64, deepest: &[usize]) -> Result<bool> {
        let mut open: Vec<usize> = (0..self.fits.len()).collect();
        let mut stuck = 0.0;
        loop {
            let movable: f64 = open.iter().map(|&index| self.square(index)).sum();
            if stuck + movable <= aim * aim || movable <= stuck / 64.0 {
                return Ok(stuck + movable <= aim * aim);
            }
            // All whose load is near the largest are deepened at once, which keeps the rounds few among many sites.
            let largest = open.iter().map(|&index| self.square(index)).fold(0.0, f64::max);
            let mut total = stuck + movable;
            for index in std::mem::take(&mut open) {
                let before = self.square(index);
                if before >= largest / 2.0 && total > aim * aim {
                    let Some(next) =
                        self.placements[index].by_depth.next(&self.fits[index], deepest[index])?
                    else {
                        stuck += before;
                        continue;
                    };
                    self.fits[index] = next;
                    total += self.square(index) - before;
                }
                open.push(index);
            }
        }
    }

    /// Spends what is left of `aim`: first on fewer levels, then in equal shares on lower degrees.
    fn relax(&mut self, aim: f64) -> Result<()> {
        let count = self.fits.len();
        let mut spare = aim * aim - self.load().powi(2);
        for trims in [false, true] {
            // A shallower fit takes more products, which cost least in the last sites, where few levels are left.
            for (done, index) in (0..count).rev().enumerate() {
                if spare <= 0.0 {
                    return Ok(());
                }
                let (before, fit) = (self.square(index), self.fits[index].clone());
                let share = if trims { spare / (count - done) as f64 } else { spare };
                let (error, by_depth) = (
                    (before + share).sqrt() / self.weights[index],
                    &self.placements[index].by_depth,
                );
                self.fits[index] = if trims {
                    by_depth.trimmed(fit, error)?
                } else {
                    by_depth.shallowest(fit, error)?
                };
                spare -= self.square(index) - before;
            }
        }
        Ok(())
    }
}
