//! From a source to a model: the pipeline, and what a model keeps of its stages.

use std::time::Instant;

use ringfold_client::compiled::plan_of;
use ringfold_client::{ClientPlan, Input};
use ringfold_compile::passes::{
    assign_ckks_state, fold_masks, recognize_functions, tiles_of_values,
};
use ringfold_compile::{Calibration, Goal, Plan, Simulation, default_pipeline, pass_table};
use ringfold_ir::pass::{Compilation, PassReport, Pipeline};
use ringfold_ir::{Error, ErrorKind, Figure, Result, Tensor};
use ringfold_plan::Packing;
use ringfold_runtime::{Compiled, ServerModel};

use super::explain::Replanning;
use super::{Model, Options, Progress, Reference, Source, reference};
use crate::onnx::Integers;

/// A user's pipeline is held to the source on this many examples.
const CHECKED_EXAMPLES: usize = 8;
/// About how many times as long as the others these passes take.
const LONG_PASSES: [(&str, f64); 4] = [
    ("calibrate", 10.0),
    ("approximate-functions", 80.0),
    ("choose-ring", 100.0),
    ("select-parameters", 20.0),
];

/// Compiles `source` for calls like `examples`, each of which has a tensor for every argument.
///
/// Without examples, `options` must give a range for every argument and a tolerance, and the arguments' types a shape.
pub fn compile(
    source: impl Into<Source>,
    examples: &[Vec<Tensor>],
    options: &Options,
) -> Result<Model> {
    let poll = options.poll.clone();
    let poll = move || poll.as_ref().map_or(Ok(()), |poll| poll());
    ringfold_sync::cancellable(poll, || build(source.into(), examples, options))
}

fn build(source: Source, examples: &[Vec<Tensor>], options: &Options) -> Result<Model> {
    let source = options.entered(source);
    // A user's own passes may lower what has no handler. Linking checks what they leave.
    if options.pipeline.is_none() {
        reference::check(&source, options)?;
    }
    let source = options.prepare(source)?;
    let pipeline = options.pipeline.clone().unwrap_or_else(default_pipeline);
    let start = Instant::now();
    let (goal, Stages { calibrated, scheduled, edited, lowered }) =
        first_met(&options.goal(examples), |goal| {
            lower(&pipeline, &source, goal.clone(), options)
        })?;
    let (Some(calibration), Some(_), Some(plan), Some(calibrated)) =
        (Calibration::of(&lowered), Packing::of(&lowered), Plan::of(&lowered), calibrated)
    else {
        let message = "the pipeline left no plan; a model needs at least calibrate, pack-tensors and select-parameters";
        return Err(Error::new(ErrorKind::NotReady, message));
    };
    let Calibration { names, examples, bounds, columns, whole, .. } = &*calibration;
    let input = |index: usize| {
        let shape = examples[0][index].shape().to_vec();
        Input::new(names[index].clone(), shape, bounds[index], columns[index].clone(), whole[index])
    };
    let tolerances = (calibration.asked_tolerance, calibration.tolerance);
    let client_plan =
        plan_of(&lowered, plan.keys.clone(), (0..names.len()).map(input).collect(), tolerances)?;
    let bounds = &bounds[..client_plan.inputs().len()];
    Integers::of(&source).map_or(Ok(()), |integers| integers.prove(bounds))?;
    let reference = Reference::link(&source).or_else(|_| Reference::link(&calibrated))?;
    let unedited = || Simulation::new(scheduled.as_ref().unwrap_or(&lowered)).ok();
    if options.pipeline.is_some()
        && let Some(simulation) = edited.or_else(unedited)
    {
        check_meaning(&reference, &simulation, (examples, &client_plan, &plan))
            .map_err(|fault| reference::with_advice_on_passes(fault, pipeline.names()))?;
    }
    let rewrites = [recognize_functions(), fold_masks()];
    let has_rewritten = |report: &PassReport| {
        report.result.stats.changed > 0 && rewrites.iter().any(|pass| pass.name() == report.name)
    };
    // A table's example may lie on a threshold that is compared under a gap. Rounding decides its side, and the guard refuses it.
    let may_tie = client_plan.table().is_some() && client_plan.packing().checks.has_gaps;
    if let Some(uncut) = Calibration::of(&calibrated)
        .filter(|_| !may_tie && lowered.reports.iter().any(has_rewritten))
    {
        check_rewrites(&reference, &uncut)?;
    }
    let mut workspace = options.workspace_for(&source);
    workspace.set_residency(plan.residency);
    let served = ServerModel::new(Compiled {
        plan: client_plan,
        memory_limit: Goal::of(&lowered).and_then(|goal| goal.memory_limit),
        lowered,
        scheduled,
        source: Some(reference.compilation()),
        convention: options.convention.clone(),
        workspace,
        ranges: plan.ranges,
        predicted_error: plan.predicted_error,
        cost: plan.cost,
        work: plan.work,
    })?;
    let mut source = source;
    goal.store(&mut source);
    let replanning = Replanning::new(source, pipeline, start.elapsed()).map(Into::into);
    Ok(Model { replanning, ..Model::new(served, Some(reference.into()), None) })
}

/// The first goal that `lower` meets, of `asked` and those that give up a default of it.
fn first_met(asked: &Goal, lower: impl Fn(&Goal) -> Result<Stages>) -> Result<(Goal, Stages)> {
    let mut refusal = None;
    for goal in asked.attempts() {
        match lower(&goal) {
            Ok(stages) => return Ok((goal, stages)),
            Err(fault) if fault.kind() != ErrorKind::Tolerance => return Err(fault),
            // Under kept keys the advice is for the plan that was asked for.
            Err(_) if refusal.is_some() && asked.kept_keys.is_some() => {}
            Err(fault) => refusal = Some(fault),
        }
    }
    Err(refusal.expect("the goal as it was asked for is always tried"))
}

/// Refuses a source whose results on an example changed when its formulas and masks were rewritten.
///
/// The plan is judged on the rewritten program, so nothing later would notice.
fn check_rewrites(reference: &Reference, calibration: &Calibration) -> Result<()> {
    for (index, (call, found)) in calibration.examples.iter().zip(&calibration.expected).enumerate()
    {
        // A written-out formula may overflow where the function that it spells does not.
        let Ok(expected) = reference.run(call) else { continue };
        let pairs = expected.iter().flatten().zip(found.iter().flatten());
        // A mask in a result keeps the rounding of the source's floats, which have at least 8 digits.
        let gap = |(&source, &own): (&f64, &f64)| {
            let rounding = if source.abs() >= 256.0 { source.abs() / 256.0 } else { 0.0 };
            if source.is_finite() { (source - own).abs() - rounding } else { 0.0 }
        };
        let error = pairs.map(gap).fold(0.0, f64::max);
        if error > calibration.tolerance {
            let message = format!(
                "on example {index} the source's result depends on a rounding or a floor that encrypted arithmetic lacks, by {}",
                Figure(error)
            );
            let way_out = "Look for scores under a large finite mask in a row that it hides whole, and use minus infinity there.";
            return Err(Error::new(ErrorKind::Tolerance, message).note(way_out));
        }
    }
    Ok(())
}

/// Refuses a pipeline that changes the results of the first examples.
fn check_meaning(
    reference: &Reference,
    simulation: &Simulation,
    (examples, client_plan, plan): (&[Vec<Tensor>], &ClientPlan, &Plan),
) -> Result<()> {
    let refusal = |how: String| {
        Error::new(
            ErrorKind::Tolerance,
            format!("the pipeline changes what the source computes: {how}"),
        )
    };
    let refused = |fault: Error| match fault.kind() {
        ErrorKind::Range => {
            refusal(format!("on an example, {}", fault.message())).at(fault.location())
        }
        _ => fault,
    };
    let calls =
        examples.iter().take(CHECKED_EXAMPLES).map(|call| &call[..client_plan.inputs().len()]);
    let prepared = calls.clone().map(|call| Ok(client_plan.prepared(call)?.into_owned()));
    let prepared = prepared.collect::<Result<Vec<_>>>().map_err(refused)?;
    for (call, found) in calls.zip(simulation.run(&prepared, 0).map_err(refused)?) {
        let error = reference::distance(
            &client_plan.finished(found).map_err(refused)?,
            &reference.run(call)?,
        );
        if error > client_plan.tolerance() + plan.predicted_error {
            let (error, tolerance) = (Figure(error), Figure(client_plan.tolerance()));
            return Err(refusal(format!(
                "an example's result is off by {error}, past the tolerance of {tolerance}"
            )));
        }
    }
    Ok(())
}

/// What a pipeline has made of a source, on the way and in the end.
struct Stages {
    calibrated: Option<Compilation>,
    /// With its CKKS states, and not yet lowered further.
    scheduled: Option<Compilation>,
    /// Of the last pass of the user's own that follows that, and leaves a program above the level of residues.
    edited: Option<Simulation>,
    lowered: Compilation,
}

/// Says that the first `done` of the passes `names` have run, unless those are all.
fn tell_progress(options: &Options, names: &[&str], done: usize) -> Result<()> {
    let (Some(tell), Some(pass)) = (&options.progress, names.get(done)) else { return Ok(()) };
    let weight =
        |name: &&str| LONG_PASSES.iter().find(|long| long.0 == *name).map_or(1.0, |long| long.1);
    let time = |names: &[&str]| names.iter().map(weight).sum::<f64>();
    tell(Progress { pass, share: time(&names[..done]) / time(names) })
}

fn lower(
    pipeline: &Pipeline,
    source: &Compilation,
    goal: Goal,
    options: &Options,
) -> Result<Stages> {
    let mut source = source.clone();
    goal.store(&mut source);
    let (mut calibrated, mut scheduled, mut edited, table) = (None, None, None, pass_table());
    let (names, mut done) = (Vec::from_iter(pipeline.names()), 0);
    tell_progress(options, &names, done)?;
    let lowered = pipeline.run_observed(&source, |compilation, report| {
        done += 1;
        tell_progress(options, &names, done)?;
        if report.name == assign_ckks_state().name() {
            (scheduled, edited) = (Some(compilation.clone()), None);
        } else if scheduled.is_some() && table.get(&report.name).is_err() {
            edited = Simulation::new(compilation).ok().or(edited.take());
        }
        if calibrated.is_none() && Calibration::of(compilation).is_some() {
            calibrated = Some(compilation.clone());
        }
        options.poll.as_ref().map_or(Ok(()), |poll| poll())
    });
    let mut lowered = lowered.map_err(|fault| match fault.kind() {
        ErrorKind::Tolerance => reference::with_advice_on_passes(fault, pipeline.names()),
        _ => fault,
    })?;
    // Only single tiles run, whether or not the pipeline names the pass that makes them.
    tiles_of_values(&mut lowered)?;
    Ok(Stages { calibrated, scheduled, edited, lowered })
}
