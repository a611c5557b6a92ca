//! Chooses each site's interval, and with it what the guard watches, the probes and the fits.
//!
//! Intervals are measured on the examples and widened by the margin. Wider ones need less of the guard, and take their
//! place where they cost few levels: those that are proved from the bounds, or roots fitted from 0.

use ringfold_dialects::{Interval, core};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, Error, ErrorKind, Figure, Result};

use super::budget::Plan;
use super::disturbed::Disturbed;
use super::experiment::Experiment;
use super::factors::Factor;
use super::hardest::ProbeSearch;
use super::inputs::{Inputs, overlap, range_of};
use super::site::{FitCache, Placement, Site};
use super::timing::Timing;
use super::watching::Sides;
use super::worst_case::WorstCase;
use crate::analyses::range::{Proof, ValueRanges};
use crate::analyses::shapes::Shapes;
use crate::goal::probes::variations;
use crate::goal::{Calibration, Goal, MOST_PLAIN_DEPTH};

/// The share of the tolerance that approximations may take. Noise gets what they leave.
const SHARE: f64 = 0.75;
/// A proved interval that is this many times as wide as the measured one is not worth a try.
const HOPELESS: f64 = 64.0;
/// The most that a comparison may leave of its argument in a label, which is 2^12 times under the server's mask.
const LABEL_ERROR: f64 = 1.0 / 65536.0;
const WIDER_GAP: &str = "Ask for a wider gap. A nearer pair is then refused when it is decrypted.";
/// The levels, in all, that proved intervals may cost, that roots from 0 may, and that a bound on the error may.
const PROOF_LEVELS: usize = 1;
const GROUND_LEVELS: usize = 2;
const BOUND_LEVELS: usize = 2;
/// A bound takes a pass through the program for each site, and is of no use for more sites than this.
const MOST_BOUNDED_SITES: usize = 24;

/// One way to approximate all sites.
pub(super) struct Choice {
    pub placements: Vec<Placement>,
    pub sides: Vec<Sides>,
    pub plan: Plan,
    /// With the bounds, the probes and the limit that go with it.
    pub calibration: Calibration,
    proof: Proof,
}

impl Choice {
    pub(super) fn is_watched(&self) -> bool {
        self.sides.iter().any(|sides| sides.watch().is_some())
    }
}

/// The sites of a program, and what is known of their arguments.
pub(super) struct Chooser<'a> {
    pub compilation: &'a Compilation,
    pub block: Block,
    pub shapes: &'a Shapes,
    pub sites: &'a [Site],
    pub inputs: &'a Inputs,
    /// The ranges on the examples, and those that the bounds prove.
    pub seen: &'a ValueRanges,
    pub proved: &'a ValueRanges,
}

impl Chooser<'_> {
    fn budget(&self) -> f64 {
        self.shallow_share().unwrap_or(SHARE) * self.inputs.calibration.tolerance
    }

    fn shallow_share(&self) -> Option<f64> {
        Goal::of(self.compilation)?.shallow_share
    }

    /// What may be spent on a better guarantee, which usually gets `levels`.
    fn spare(&self, levels: usize) -> usize {
        if self.shallow_share().is_some() { 0 } else { levels }
    }

    /// What the approximations may do to the outputs together, and what each site may.
    fn budgets(&self) -> (f64, Vec<f64>) {
        let has_labels = self.inputs.calibration.labels.contains(&true);
        let of_site = |site: &Site| match has_labels && site.jumps() {
            true => self.budget().min(LABEL_ERROR),
            false => self.budget(),
        };
        (self.budget(), self.sites.iter().map(of_site).collect())
    }

    pub(super) fn choose(&self) -> Result<Choice> {
        let (sites, goal) = (self.sites, Goal::of(self.compilation));
        let mut cache = FitCache::new();
        // The bound on the noise that flooding hides holds only inside the intervals, so they are proved whatever the cost.
        let must_prove = goal.as_ref().is_some_and(|goal| goal.flooding.is_some());
        if let Some(site) = sites.iter().find(|site| must_prove && site.order.is_some()) {
            let message = "flooding needs a bound on the noise, and a comparison has none";
            return Err(Error::new(ErrorKind::Unsupported, message).at(&site.location));
        }
        let timing = Timing::new(self.compilation, self.block, self.shapes, sites);
        let mut with = |ranges: &[Interval], deepest: &[usize]| {
            let place = |(site, &range): (&Site, &Interval)| {
                site.place(range, &mut cache, (timing.copies(site), !must_prove))
            };
            let placements = sites.iter().zip(ranges).map(place).collect::<Result<_>>()?;
            self.choice(placements, deepest, &timing)
        };
        let certain: Vec<Interval> = sites.iter().map(|site| range_of(self.proved, site)).collect();
        let varied = variations(&self.inputs.calibration);
        let measured =
            self.inputs.measured_ranges(self.compilation, self.shapes, sites, self.seen, varied);
        let measured: Vec<Interval> = measured
            .into_iter()
            .zip(&certain)
            .map(|(range, &limits)| overlap(range, limits))
            .collect();

        let first = with(&measured, &vec![usize::MAX; sites.len()])?;
        if let Some(site) = sites.iter().find(|site| first.plan.may_flip && site.jumps()) {
            let message =
                "the functions before this comparison cannot be made exact enough for its gap";
            return Err(Error::new(ErrorKind::Tolerance, message)
                .at(&site.location)
                .note(WIDER_GAP));
        }
        if first.plan.error > self.budget() {
            return Err(out_of_reach(
                sites,
                &first.placements,
                &first.plan,
                &self.inputs.calibration,
            ));
        }

        let is_near = |((site, certain), placement): ((&Site, &Interval), &Placement)| {
            (must_prove || certain.width() <= HOPELESS * placement.fitted.width())
                && site.admits(*certain)
        };
        let may_prove =
            first.is_watched() && sites.iter().zip(&certain).zip(&first.placements).all(is_near);
        let grounded =
            sites.iter().zip(&measured).zip(&certain).map(|((site, &range), &limits)| {
                overlap(site.grounded(range, range_of(self.seen, site)), limits)
            });
        let grounded = Some(Vec::from_iter(grounded)).filter(|ranges| *ranges != measured);
        let proof_levels = if must_prove { usize::MAX } else { self.spare(PROOF_LEVELS) };
        let wider = [
            (may_prove.then(|| certain.clone()), proof_levels),
            (grounded, self.spare(GROUND_LEVELS)),
        ];
        let second = wider.into_iter().find_map(|(ranges, extra)| {
            let deepest =
                first.plan.fits.iter().map(|fit| fit.cost.depth.saturating_add(extra.max(2)));
            // A function may overflow on a wider interval; the measured plan stands then too.
            with(&ranges?, &Vec::from_iter(deepest)).ok().filter(|second| {
                second.plan.error <= self.budget()
                    && !second.plan.may_flip
                    && second.plan.depth() <= first.plan.depth().saturating_add(extra)
            })
        });
        let choice = second.unwrap_or(first);
        let widest = sites.iter().zip(&certain).max_by(|a, b| a.1.width().total_cmp(&b.1.width()));
        if let Some((site, range)) = widest.filter(|_| must_prove && choice.is_watched()) {
            let message = format!(
                "flooding needs proved ranges, and {} cannot be fitted on {range}, which its argument may span",
                site.name()
            );
            return Err(Error::new(ErrorKind::Unsupported, message)
                .at(&site.location)
                .note("Declare narrower ranges for the arguments."));
        }
        self.bounded(choice)
    }

    /// The factors that the guard must watch under `choice`. A plan with flooding has no guard.
    pub(super) fn factors(&self, choice: &Choice) -> Vec<Factor> {
        if Goal::of(self.compilation).is_some_and(|goal| goal.flooding.is_some()) {
            return Vec::new();
        }
        let program = (&self.compilation.program, self.block, self.shapes);
        let terms = (choice.calibration.margin, choice.plan.is_bounded && !choice.is_watched());
        Factor::find(program, self.sites, (self.seen, &choice.proof), terms)
    }

    /// The choice with `placements`, in which no site is deeper than its entry of `deepest`.
    fn choice(
        &self,
        placements: Vec<Placement>,
        deepest: &[usize],
        timing: &Timing<'_>,
    ) -> Result<Choice> {
        let (program, mut inputs) = (&self.compilation.program, self.inputs.clone());
        let mut assumed = ValueRanges::default();
        for (site, placement) in self.sites.iter().zip(&placements) {
            inputs.narrow(site.argument, placement.covered);
            let range = assumed.entry(site.argument).or_insert(Interval::ALL);
            *range = overlap(*range, placement.fitted);
            // A user's function has no rule for intervals.
            assumed.extend(placement.values.map(|range| (program.op(site.op).results()[0], range)));
        }
        let mut calibration = inputs.calibration;
        let proof = Proof::new(self.compilation, calibration.ends(), assumed)?;
        let sides = self.sites.iter().zip(&placements).map(|(site, placement)| {
            Sides::new(site, placement, range_of(self.seen, site), proof.reach(site.argument))
        });
        let sides = Vec::from_iter(sides);

        let run = Disturbed::new(self.compilation, self.shapes, self.sites, (&placements, &sides))?;
        let constants = program.ops(self.block).filter(|op| op.dialect() == core::DIALECT);
        let constants = constants.filter_map(|op| self.shapes.constant(*op.results().first()?));
        let search = ProbeSearch { run: &run, calibration: &calibration, sites: self.sites };
        (calibration.probes, calibration.limit) =
            search.probes(variations(&calibration), &Vec::from_iter(constants.cloned()))?;
        calibration.proved_output = proof.largest_result(program, self.block);
        let plan = match self.sites {
            [] => Plan { is_bounded: true, ..Plan::default() },
            _ => {
                let experiment = Experiment::new(&run, &calibration);
                Plan::new((&experiment, timing), &placements, &self.budgets(), deepest)?
            }
        };
        // A near tie says how far errors move a comparison's argument, but has no right result.
        if let Some(site) = self.sites.iter().find(|site| site.may_tie()) {
            calibration.probes.retain(|it| run.exact(&it.call).is_some_and(|it| !it.has_near_tie));
            if calibration.probes.is_empty() {
                let message = "every example has a compared pair that is nearer than the gap";
                return Err(Error::new(ErrorKind::Range, message).at(&site.location).note(
                    "Ask for a smaller gap. Only integers may be tied: give those, or move the threshold.",
                ));
            }
        }
        Ok(Choice { placements, sides, plan, calibration, proof })
    }

    /// `choice` with fits whose worst case is within the budget, if that is cheap.
    fn bounded(&self, mut choice: Choice) -> Result<Choice> {
        if !(1..=MOST_BOUNDED_SITES).contains(&self.sites.len())
            || choice.plan.depth() > MOST_PLAIN_DEPTH
            || self.sites.iter().any(|site| site.order.is_some())
        {
            return Ok(choice);
        }
        let placed = (&choice.placements[..], &choice.sides[..]);
        let run = Disturbed::new(self.compilation, self.shapes, self.sites, placed)?;
        let worst = WorstCase::new(
            (&self.compilation.program, self.block),
            &choice.proof,
            self.sites,
            placed,
        );
        let judges = (&Experiment::new(&run, &choice.calibration), &worst);
        if let Some(plan) =
            choice.plan.bounded(judges, placed.0, self.budget(), self.spare(BOUND_LEVELS))?
        {
            choice.plan = plan;
        }
        Ok(choice)
    }
}

fn out_of_reach(
    sites: &[Site],
    placements: &[Placement],
    plan: &Plan,
    calibration: &Calibration,
) -> Error {
    let error = |index: usize| placements[index].scale * plan.fits[index].error;
    let effect = |index: &usize| error(*index) * plan.gains[*index];
    let costliest = (0..sites.len()).max_by(|a, b| effect(a).total_cmp(&effect(b))).unwrap_or(0);
    let message = format!(
        "a tolerance of {} cannot be met: {} on {} is off by {} even with {}",
        Figure(calibration.asked_tolerance),
        sites[costliest].name(),
        placements[costliest].fitted,
        Figure(error(costliest)),
        plan.fits[costliest],
    );
    // With room for the choice to fall a little differently under the new budget.
    let best = 1.25 * calibration.as_asked(plan.error) / SHARE;
    let way_out = match best.is_finite() {
        true => format!("The best tolerance that approximations allow is {}. A narrower range or a smaller margin lowers it.", Figure(best)),
        false => "Its errors take later functions out of their ranges. Narrow its range, or lower the margin.".into(),
    };
    Error::new(ErrorKind::Tolerance, message).at(&sites[costliest].location).note(way_out)
}
