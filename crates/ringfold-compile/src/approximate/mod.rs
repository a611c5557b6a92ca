//! Stage 6, `approximate-functions`: every function of a secret becomes polynomials, within a share of the tolerance.
//!
//! A site is one application of a function to a secret tensor. Each site gets an interval, which the guard checks at run
//! time unless it is proved. Its argument is mapped to [-1, 1] by arithmetic that later fuses with the layer before it.
//! The pass also chooses the probes, the test inputs on which the planner estimates noise, since what a client may send
//! depends on those intervals.

mod budget;
mod choice;
mod disturbed;
mod experiment;
mod factors;
mod gradients;
mod hardest;
mod inputs;
mod orders;
pub(crate) mod polynomials;
mod site;
mod timing;
pub(crate) mod watch;
mod watching;
mod worst_case;

use std::sync::Arc;

use ringfold_ckks::Chebyshev;
use ringfold_dialects::Interval;
use ringfold_dialects::tensor::Operation;
use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{Figure, Result, Value};
use ringfold_plan::Ranges;

use self::choice::{Choice, Chooser};
use self::inputs::Inputs;
use self::polynomials::{Circuit, Fit, Step};
use self::site::{Placement, Site};
use crate::analyses::range::{Proof, ValueRanges, measure_ranges};
use crate::analyses::shapes::Shapes;
use crate::approximate::watch::{OperandMarks, Watch};
use crate::emit::{Emit, finish, straight_line, sweep};
use crate::goal::{Accuracy, Calibration};

/// The pass.
pub fn approximate_functions() -> Arc<dyn Pass> {
    let summary = "Replaces functions of secrets with polynomials, for the least time that meets the tolerance.";
    pass::from_fn("approximate-functions", summary, run)
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let mut result = PassResult::unchanged();
    let Some(block) = straight_line(compilation) else { return Ok(result) };
    let mut shapes = Shapes::of(compilation)?;
    let site = |op| Site::of(op, compilation, &shapes).transpose();
    let sites: Vec<Site> =
        compilation.program.ops(block).filter_map(site).collect::<Result<_>>()?;
    let Some(calibration) = Calibration::of(compilation) else {
        for site in sites {
            result.skip(
                &site.location,
                format!("{} of a secret needs examples or ranges", site.name()),
            );
        }
        return Ok(result);
    };
    let mut inputs = Inputs::new(compilation, &calibration)?;
    let mut seen = match sites.is_empty() {
        true => ValueRanges::default(),
        false => measure_ranges(compilation, &calibration.examples)?,
    };
    inputs.keep_in_domains(&sites, &mut seen)?;
    inputs.allow_dark_pixels(compilation, &sites, &mut seen);
    let proved =
        Proof::new(compilation, inputs.calibration.ends(), ValueRanges::default())?.ranges();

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

    let chooser = Chooser {
        compilation,
        block,
        shapes: &shapes,
        sites: &sites,
        inputs: &inputs,
        seen: &seen,
        proved: &proved,
    };
    let choice = chooser.choose()?;
    let factors = chooser.factors(&choice);
    let is_watched = choice.is_watched() || !factors.is_empty() || sites.iter().any(Site::may_tie);
    let ranges = if is_watched { Ranges::Measured } else { Ranges::Proved };
    let Choice { placements, sides, plan, calibration, .. } = choice;
    calibration.store(compilation);
    if sites.is_empty() {
        return Ok(result);
    }
    factors.iter().for_each(|factor| factor.mark(&mut compilation.program));
    for (index, site) in sites.iter().enumerate().rev() {
        let (placement, fit, watch) = (&placements[index], &plan.fits[index], sides[index].watch());
        let (error, interval) = (placement.scale * fit.error, placement.fitted);
        let reason = format!(
            "the range is {}; an error of {} here moves an output by about {}",
            if watch.is_some() { Ranges::Measured } else { Ranges::Proved },
            Figure(error),
            Figure(error * plan.gains[index])
        );
        let decision = DecisionRecord::new(site.name(), format!("{fit} on {interval}"), reason);
        result.decisions.push(decision.at(&site.location));
        let mut emit = Emit::before(compilation, &mut shapes, site.op);
        let value = emit_fit(&mut emit, site.argument, placement, (fit, watch))?;
        emit.replace(value);
    }
    result.decisions.reverse();
    result.stats.changed += sites.len();
    sweep(compilation, block);
    finish(compilation);
    let (approximation_error, hardest_error) = (plan.usual_error, plan.error);
    let is_bounded = plan.is_bounded && !sites.iter().any(Site::is_sampled);
    Accuracy { ranges, approximation_error, hardest_error, is_bounded }.store(compilation);
    Ok(result)
}

fn emit_fit(
    emit: &mut Emit<'_>,
    argument: Value,
    placement: &Placement,
    (fit, watch): (&Fit, Option<Watch>),
) -> Result<Value> {
    let Placement { fitted: fitted @ Interval { low, high }, scale, .. } = *placement;
    let x = emit.affine(argument, 2.0 / (high - low), (low + high) / (low - high))?;
    let marks =
        OperandMarks { imaginary_room: fit.imaginary_room, ..OperandMarks::watching(watch) };
    match &placement.order {
        Some(order) => order.emit(emit, (x, marks), fit.error),
        None => emit_circuit(emit, &fit.circuit.scaled(scale), (x, marks), fitted),
    }
}

/// Adds `circuit` on `x`, which has `marks` and stands for a number in `interval`.
fn emit_circuit(
    emit: &mut Emit<'_>,
    circuit: &Circuit,
    (x, mut marks): (Value, OperandMarks),
    interval: Interval,
) -> Result<Value> {
    let mut values = vec![x];
    for step in &circuit.steps {
        values.push(match *step {
            Step::Series(of, ref own) => {
                let interval = if of == 0 { interval } else { Interval { low: -1.0, high: 1.0 } };
                series(emit, own, (values[of], std::mem::take(&mut marks)), interval)?
            }
            Step::Product(a, b) => emit.op(Operation::Multiply, &[values[a], values[b]])?,
            Step::Sum(a, b) => emit.op(Operation::Add, &[values[a], values[b]])?,
            Step::Affine(of, factor, offset) => emit.affine(values[of], factor, offset)?,
        });
    }
    Ok(values[circuit.steps.len()])
}

/// Adds `series` of `x`, likewise.
fn series(
    emit: &mut Emit<'_>,
    series: &Chebyshev,
    (x, marks): (Value, OperandMarks),
    Interval { low, high }: Interval,
) -> Result<Value> {
    let (coefficients, interval) = (series.coefficients().to_vec(), vec![low, high]);
    let shape = emit.shape(x)?;
    emit.shaped(marks.on(Operation::Polynomial { coefficients, interval }.to_op([x])), &[x], shape)
}
