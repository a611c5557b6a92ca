//! `approximate-functions`: every function of a secret becomes polynomials, within a share of the tolerance.
//!
//! Each site gets an interval: proved from the bounds of the arguments if that costs at most one more level in all,
//! and otherwise measured on the examples and widened by the margin. Its argument is brought to [-1, 1] by ordinary
//! arithmetic, which later joins the layer before it.

mod budget;
mod experiment;
mod site;

use std::sync::Arc;

use ringfold_ckks::Chebyshev;
use ringfold_dialects::tensor::Operation;
use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{Error, ErrorKind, Result, Tensor, Value};
use rustc_hash::FxHashMap;

use self::budget::Plan;
use self::experiment::{Experiment, variations};
pub(super) use self::site::{ARGUMENT_RANGE, OF_POWER};
use self::site::{Ladders, Placement, Site};
use super::emit::{Emit, finish, straight_line, sweep};
use crate::analyses::depth::rough_depth;
use crate::analyses::range::{ValueRanges, measure_ranges, prove_ranges};
use crate::analyses::shapes::Shapes;
use crate::approximation::{Fit, Form};
use crate::planner::MOST_PLAIN_DEPTH;
use crate::{Accuracy, Calibration, Figure, Goal, Interval, Ranges, probes};

/// The share of the tolerance that approximations may take. Noise gets what they leave.
const SHARE: f64 = 0.75;
/// A site that the examples show fewer numbers than this gets more than the margin.
const FEW_NUMBERS: usize = 32;
/// A proved interval that is this many times as wide as the measured one is not worth a try.
const HOPELESS: f64 = 64.0;
/// Few functions in a deep network take fewer levels than this.
const USUAL_DEPTH: usize = 5;

/// The pass.
pub fn approximate_functions() -> Arc<dyn Pass> {
    let summary = "Replaces functions of secrets with polynomials, at the least depth that meets the tolerance.";
    pass::from_fn("approximate-functions", summary, run)
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let mut result = PassResult::unchanged();
    let Some(block) = straight_line(compilation) else { return Ok(result) };
    let mut shapes = Shapes::of(compilation)?;
    let site = |op| Site::of(op, compilation, &shapes).transpose();
    let sites: Vec<Site> =
        compilation.program.ops(block).filter_map(site).collect::<Result<_>>()?;
    let Some(calibration) = Calibration::of(compilation).filter(|_| !sites.is_empty()) else {
        for site in sites {
            result.skip(
                &site.location,
                format!("{} of a secret needs examples or ranges", site.name()),
            );
        }
        return Ok(result);
    };
    let mut inputs = Inputs::new(compilation, &calibration)?;
    let seen = measure_ranges(compilation, &calibration.examples)?;
    inputs.keep_in_domains(&sites, &seen)?;
    let proved = prove_ranges(compilation, &inputs.calibration.bounds)?;

    // The last first, so that no site's argument is replaced before its turn.
    for site in sites.iter().rev() {
        if let Some((slope, offset)) =
            proved.get(&site.argument).and_then(|&range| site.line_on(range))
        {
            let mut emit = Emit::before(compilation, &mut shapes, site.op);
            let line = emit.affine(site.argument, slope, offset)?;
            emit.replace(line);
            result.stats.changed += 1;
            result.decisions.push(
                DecisionRecord::new(site.name(), "a line", "its argument never passes a kink")
                    .at(&site.location),
            );
        }
    }
    if result.stats.changed > 0 {
        finish(compilation);
        inputs.calibration.store(compilation);
        result.merge(run(compilation)?);
        return Ok(result);
    }

    let (ranges, placements, plan) = inputs.choose(compilation, &shapes, &sites, &seen, &proved)?;
    for ((site, placement), (fit, gain)) in
        sites.iter().zip(&placements).zip(plan.fits.iter().zip(&plan.gains))
    {
        inputs.narrow(site.argument, placement.covered);
        let (error, interval) = (placement.scale * fit.error, placement.fitted);
        let reason = format!(
            "the range is {ranges}; an error of {} here moves an output by about {}",
            Figure(error),
            Figure(error * gain)
        );
        result.decisions.push(
            DecisionRecord::new(site.name(), format!("{fit} on {interval}"), reason)
                .at(&site.location),
        );
    }
    for ((site, placement), fit) in sites.iter().zip(&placements).zip(&plan.fits).rev() {
        let mut emit = Emit::before(compilation, &mut shapes, site.op);
        let value = emit_fit(&mut emit, site.argument, placement, fit)?;
        emit.replace(value);
    }
    result.stats.changed += sites.len();
    sweep(compilation, block);
    finish(compilation);
    inputs.calibration.store(compilation);
    Accuracy { ranges, approximation_error: plan.error }.store(compilation);
    Ok(result)
}

/// The arguments of the program and their bounds, which sites narrow unless the user has declared them.
struct Inputs {
    calibration: Calibration,
    values: Vec<Value>,
    declared: Vec<bool>,
}

impl Inputs {
    fn new(compilation: &Compilation, calibration: &Calibration) -> Result<Self> {
        let (program, goal) = (&compilation.program, Goal::of(compilation));
        let is_declared =
            |name: &String| goal.iter().flat_map(|goal| &goal.ranges).any(|range| range.0 == *name);
        Ok(Self {
            calibration: calibration.clone(),
            values: program.arguments(program.single_block(compilation.entry())?).to_vec(),
            declared: calibration.names.iter().map(is_declared).collect(),
        })
    }

    /// The bounds that the user has declared for `value`, if it is such an argument.
    fn declared(&self, value: Value) -> Option<Interval> {
        let index = self.values.iter().position(|&argument| argument == value)?;
        self.declared[index].then(|| self.calibration.bounds[index])
    }

    /// If `value` is an argument, makes encryption refuse it outside `range`.
    fn narrow(&mut self, value: Value, range: Interval) {
        if let Some(index) = self.values.iter().position(|&argument| argument == value) {
            self.calibration.bounds[index] = overlap(self.calibration.bounds[index], range);
        }
    }

    /// Refuses all sites whose arguments leave their domains, and narrows bounds that the margin took out of one.
    fn keep_in_domains(&mut self, sites: &[Site], seen: &ValueRanges) -> Result<()> {
        let check = |site: &Site| match self.declared(site.argument) {
            Some(range) => site.check_domain(range, "its declared range is"),
            None => site.check_domain(range_of(seen, site), "the examples give it"),
        };
        Error::all(sites.iter().filter_map(|site| check(site).err()))?;
        for site in sites {
            let Some(index) = self.values.iter().position(|&argument| argument == site.argument)
            else {
                continue;
            };
            if site.may_end_near(self.calibration.bounds[index]) && !self.declared[index] {
                self.narrow(
                    site.argument,
                    site.widened(range_of(seen, site), self.calibration.margin),
                );
            }
        }
        Ok(())
    }

    /// For each site, the arguments that data like the examples may give it.
    fn measured_ranges(
        &self,
        compilation: &Compilation,
        shapes: &Shapes,
        sites: &[Site],
        seen: &ValueRanges,
        varied: &[Vec<Tensor>],
    ) -> Vec<Interval> {
        let Calibration { examples, margin, .. } = &self.calibration;
        let is_scarce = |site: &Site| {
            let elements: usize = shapes.shape(site.argument).unwrap_or_default().iter().product();
            site.is_defined_everywhere() && elements * examples.len() < FEW_NUMBERS
        };
        // Variations may be refused by a user's function, and then add nothing.
        let wider = sites
            .iter()
            .any(is_scarce)
            .then(|| measure_ranges(compilation, varied).ok())
            .flatten()
            .unwrap_or_default();
        let range = |site: &Site| {
            let range = site.widened(range_of(seen, site), *margin);
            if !is_scarce(site) {
                return range;
            }
            // A few numbers say little of the sign or the size of the next.
            let varied = wider.get(&site.argument).filter(|range| range.is_finite());
            let reach =
                range.magnitude().max(varied.map_or(0.0, |range| range.magnitude() * margin / 2.0));
            Interval { low: -reach, high: reach }
        };
        sites
            .iter()
            .map(|site| {
                self.declared(site.argument).or(site.given_range).unwrap_or_else(|| range(site))
            })
            .collect()
    }

    /// The interval and the fit of each site.
    fn choose(
        &self,
        compilation: &Compilation,
        shapes: &Shapes,
        sites: &[Site],
        seen: &ValueRanges,
        proved: &ValueRanges,
    ) -> Result<(Ranges, Vec<Placement>, Plan)> {
        let calibration = &self.calibration;
        let budget = SHARE * calibration.tolerance;
        let mut ladders = Ladders::new();
        let mut plan = |ranges: &[Interval],
                        further: Vec<Vec<Tensor>>,
                        deepest: &[usize],
                        is_lean: bool|
         -> Result<_> {
            let placements = sites
                .iter()
                .zip(ranges)
                .map(|(site, &range)| site.place(range, &mut ladders, is_lean));
            let placements = placements.collect::<Result<Vec<_>>>()?;
            let experiment =
                Experiment::new(compilation, shapes, calibration, (sites, &placements), further)?;
            let plan = Plan::new(&experiment, &placements, budget, deepest)?;
            Ok((placements, plan))
        };

        let varied = variations(compilation, calibration)?;
        let measured = self.measured_ranges(compilation, shapes, sites, seen, &varied);
        let measured: Vec<Interval> = sites
            .iter()
            .zip(measured)
            .map(|(site, range)| overlap(range, range_of(proved, site)))
            .collect();
        // Bootstraps are certain past some depth. Then composites win, which take more levels and far fewer products.
        let (program, goal) = (&compilation.program, Goal::of(compilation));
        let block = program.single_block(compilation.entry())?;
        let is_deep = |depths: &mut dyn Iterator<Item = usize>| {
            let depths: FxHashMap<_, _> = sites.iter().map(|site| site.op).zip(depths).collect();
            goal.as_ref().is_some_and(|goal| goal.may_bootstrap())
                && sites.iter().any(Site::has_kinks)
                && rough_depth(program, block, |op| depths.get(&op.id()).copied())
                    > MOST_PLAIN_DEPTH
        };
        let (mut is_lean, unlimited) =
            (is_deep(&mut std::iter::repeat(USUAL_DEPTH)), vec![usize::MAX; sites.len()]);
        let (mut placements, mut first) = plan(&measured, varied.clone(), &unlimited, is_lean)?;
        if !is_lean && is_deep(&mut first.fits.iter().map(|fit| fit.depth)) {
            is_lean = true;
            (placements, first) = plan(&measured, varied.clone(), &unlimited, is_lean)?;
        }
        if first.error > budget {
            return Err(out_of_reach(sites, &placements, &first, calibration.tolerance));
        }

        let certain: Vec<Interval> = sites.iter().map(|site| range_of(proved, site)).collect();
        // The bound on the noise that flooding hides holds only inside the intervals, so they are proved at any price.
        let must_prove = goal.as_ref().is_some_and(|goal| goal.flooding.is_some());
        let is_near = |((site, certain), placement): ((&Site, &Interval), &Placement)| {
            (must_prove || certain.width() <= HOPELESS * placement.fitted.width())
                && site.admits(*certain)
        };
        if sites.iter().zip(&certain).zip(&placements).all(is_near) {
            let shapes: Vec<Vec<usize>> =
                calibration.examples[0].iter().map(|tensor| tensor.shape().to_vec()).collect();
            let deepest: Vec<usize> = first
                .fits
                .iter()
                .map(|fit| if must_prove { usize::MAX } else { fit.depth + 2 })
                .collect();
            let further = [varied, probes::within(&shapes, &calibration.bounds)].concat();
            // A function may overflow on a proved interval; the measured plan stands then too.
            if let Ok((placements, second)) = plan(&certain, further, &deepest, is_lean)
                && second.error <= budget
                && (must_prove || second.depth() <= first.depth() + 1)
            {
                return Ok((Ranges::Proved, placements, second));
            }
        }
        let widest = sites.iter().zip(&certain).max_by(|a, b| a.1.width().total_cmp(&b.1.width()));
        if let Some((site, range)) = widest.filter(|_| must_prove) {
            let message = format!(
                "flooding needs proved ranges, and {} cannot be fitted on {range}, which its argument may span",
                site.name()
            );
            return Err(Error::new(ErrorKind::Unsupported, message)
                .at(&site.location)
                .note("Declare narrower ranges for the arguments."));
        }
        Ok((Ranges::Measured, placements, first))
    }
}

fn range_of(ranges: &ValueRanges, site: &Site) -> Interval {
    ranges.get(&site.argument).copied().unwrap_or(Interval::ALL)
}

/// The part of `range` within `limits`.
fn overlap(range: Interval, limits: Interval) -> Interval {
    let within = |end: f64| end.max(limits.low).min(limits.high);
    Interval { low: within(range.low), high: within(range.high) }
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

fn emit_fit(
    emit: &mut Emit<'_>,
    argument: Value,
    placement: &Placement,
    fit: &Fit,
) -> Result<Value> {
    let Placement { fitted: Interval { low, high }, scale, .. } = *placement;
    let x = emit.affine(argument, 2.0 / (high - low), (low + high) / (low - high))?;
    let polynomial = |emit: &mut Emit<'_>, series: &Chebyshev, of: Value| {
        let interval = if of == x { vec![low, high] } else { Vec::new() };
        emit.op(
            Operation::Polynomial { coefficients: series.coefficients().to_vec(), interval },
            &[of],
        )
    };
    let (constant, kinks) = match &fit.form {
        Form::Single(series) => return polynomial(emit, &(series * scale), x),
        Form::Composite { constant, kinks } => (constant, kinks),
    };
    let mut sum = emit.number(scale * constant);
    for (kink, stages) in kinks {
        let mut slope = x;
        for (index, stage) in stages.iter().enumerate() {
            slope = polynomial(
                emit,
                &(stage * if index + 1 == stages.len() { scale } else { 1.0 }),
                slope,
            )?;
        }
        let distance = emit.affine(x, 1.0, -kink)?;
        let term = emit.op(Operation::Multiply, &[distance, slope])?;
        sum = emit.op(Operation::Add, &[term, sum])?;
    }
    Ok(sum)
}
