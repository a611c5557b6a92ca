//! Chooses each site's interval, and with it what the guard watches, the probes and the fits.
//!
//! Intervals are measured on the examples and widened by the margin. Wider ones need less of the guard, and take their
//! place where they cost few levels: those that are proved from the bounds, or roots fitted from 0.

use ringfold_dialects::{Interval, core};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, Error, ErrorKind, Figure, Result};
use rustc_hash::FxHashMap;

use super::budget::Plan;
use super::disturbed::Disturbed;
use super::experiment::Experiment;
use super::factors::Factor;
use super::hardest::ProbeSearch;
use super::inputs::{Inputs, overlap, range_of};
use super::site::{FitCache, Placement, Site};
use super::watching::Sides;
use super::worst_case::WorstCase;
use crate::analyses::depth::rough_depth;
use crate::analyses::range::{Proof, ValueRanges};
use crate::analyses::shapes::Shapes;
use crate::goal::probes::{fixed_arguments, variations};
use crate::goal::{Calibration, Goal, MOST_PLAIN_DEPTH};

/// The share of the tolerance that approximations may take. Noise gets what they leave.
const SHARE: f64 = 0.75;
/// A proved interval that is this many times as wide as the measured one is not worth a try.
const HOPELESS: f64 = 64.0;
/// Few functions in a deep network take fewer levels than this.
const USUAL_DEPTH: usize = 5;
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
        SHARE * self.inputs.calibration.tolerance
    }

    pub(super) fn choose(&self) -> Result<Choice> {
        let (sites, goal) = (self.sites, Goal::of(self.compilation));
        let mut cache = FitCache::new();
        let mut with = |ranges: &[Interval], deepest: &[usize], saves_products| {
            let placements = sites.iter().zip(ranges);
            let placements =
                placements.map(|(site, &range)| site.place(range, &mut cache, saves_products));
            self.choice(placements.collect::<Result<_>>()?, deepest)
        };
        let certain: Vec<Interval> = sites.iter().map(|site| range_of(self.proved, site)).collect();
        let varied = variations(self.compilation, &self.inputs.calibration)?;
        let measured =
            self.inputs.measured_ranges(self.compilation, self.shapes, sites, self.seen, varied);
        let measured: Vec<Interval> = measured
            .into_iter()
            .zip(&certain)
            .map(|(range, &limits)| overlap(range, limits))
            .collect();

        // Bootstraps are certain past some depth. Then composites win, which take more levels and far fewer products.
        let is_deep = |depths: &mut dyn Iterator<Item = usize>| {
            let depths: FxHashMap<_, _> = sites.iter().map(|site| site.op).zip(depths).collect();
            let program = &self.compilation.program;
            goal.as_ref().is_some_and(|goal| goal.may_bootstrap())
                && sites.iter().any(Site::has_kinks)
                && rough_depth(program, self.block, |op| depths.get(&op.id()).copied())
                    > MOST_PLAIN_DEPTH
        };
        let (mut saves_products, unlimited) =
            (is_deep(&mut std::iter::repeat(USUAL_DEPTH)), vec![usize::MAX; sites.len()]);
        let mut first = with(&measured, &unlimited, saves_products)?;
        if !saves_products && is_deep(&mut first.plan.fits.iter().map(|fit| fit.depth)) {
            saves_products = true;
            first = with(&measured, &unlimited, saves_products)?;
        }
        if first.plan.error > self.budget() {
            let tolerance = self.inputs.calibration.tolerance;
            return Err(out_of_reach(sites, &first.placements, &first.plan, tolerance));
        }

        // The bound on the noise that flooding hides holds only inside the intervals, so they are proved whatever the cost.
        let must_prove = goal.as_ref().is_some_and(|goal| goal.flooding.is_some());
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
        let proof_levels = if must_prove { usize::MAX } else { PROOF_LEVELS };
        let wider = [(may_prove.then(|| certain.clone()), proof_levels), (grounded, GROUND_LEVELS)];
        let second = wider.into_iter().find_map(|(ranges, extra)| {
            let deepest = first.plan.fits.iter().map(|fit| fit.depth.saturating_add(extra.max(2)));
            // A function may overflow on a wider interval; the measured plan stands then too.
            with(&ranges?, &Vec::from_iter(deepest), saves_products).ok().filter(|second| {
                second.plan.error <= self.budget()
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
    fn choice(&self, placements: Vec<Placement>, deepest: &[usize]) -> Result<Choice> {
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
        let fixed = fixed_arguments(self.compilation)?;
        let constants = program.ops(self.block).filter(|op| op.dialect() == core::DIALECT);
        let constants = constants.filter_map(|op| self.shapes.constant(*op.results().first()?));
        let search =
            ProbeSearch { run: &run, calibration: &calibration, sites: self.sites, fixed: &fixed };
        (calibration.probes, calibration.limit) = search.probes(
            variations(self.compilation, &calibration)?,
            &Vec::from_iter(constants.cloned()),
        )?;
        calibration.proved_output = proof.largest_result(program, self.block);
        let plan = match self.sites {
            [] => Plan { is_bounded: true, ..Plan::default() },
            _ => Plan::new(
                &Experiment::new(&run, &calibration),
                &placements,
                self.budget(),
                deepest,
            )?,
        };
        Ok(Choice { placements, sides, plan, calibration, proof })
    }

    /// `choice` with fits whose worst case is within the budget, if that is cheap.
    fn bounded(&self, mut choice: Choice) -> Result<Choice> {
        if !(1..=MOST_BOUNDED_SITES).contains(&self.sites.len())
            || choice.plan.depth() > MOST_PLAIN_DEPTH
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
        if let Some(plan) = choice.plan.bounded(judges, placed.0, self.budget(), BOUND_LEVELS)? {
            choice.plan = plan;
        }
        Ok(choice)
    }
}

fn out_of_reach(sites: &[Site], placements: &[Placement], plan: &Plan, tolerance: f64) -> Error {
    let error = |index: usize| placements[index].scale * plan.fits[index].error;
    let effect = |index: &usize| error(*index) * plan.gains[*index];
    let costliest = (0..sites.len()).max_by(|a, b| effect(a).total_cmp(&effect(b))).unwrap_or(0);
    let message = format!(
        "a tolerance of {} cannot be met: {} on {} is off by {} even with {}",
        Figure(tolerance),
        sites[costliest].name(),
        placements[costliest].fitted,
        Figure(error(costliest)),
        plan.fits[costliest],
    );
    // With room for the choice to fall a little differently under the new budget.
    let best = 1.25 * plan.error / SHARE;
    let way_out = match best.is_finite() {
        true => format!("The best tolerance that approximations allow is {}. A narrower range or a smaller margin lowers it.", Figure(best)),
        false => "Its errors take later functions out of their ranges. Narrow its range, or lower the margin.".into(),
    };
    Error::new(ErrorKind::Tolerance, message).at(&sites[costliest].location).note(way_out)
}
