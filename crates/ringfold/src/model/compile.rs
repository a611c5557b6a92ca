//! From a source to a model: the pipeline, and what a model keeps of its stages.

use ringfold_compile::passes::{NARROW_MARGIN, assign_ckks_state};
use ringfold_compile::{Calibration, Goal, Packing, Plan, default_pipeline};
use ringfold_ir::pass::{Compilation, Pipeline};
use ringfold_ir::{Error, ErrorKind, Result, Tensor};

use super::{ClientPlan, Model, Options, Reference, Report, Source, reference};

/// Compiles `source` for calls like `examples`, each of which has a tensor for every argument.
///
/// Without examples, `options` must give a range for every argument and a tolerance, and the arguments' types a shape.
pub fn compile(
    source: impl Into<Source>,
    examples: &[Vec<Tensor>],
    options: &Options,
) -> Result<Model> {
    let source = options.entered(source);
    // A user's own passes may lower what has no handler. Linking checks what they leave.
    if options.pipeline.is_none() {
        reference::check(&source, options)?;
    }
    let source = options.prepare(source)?;
    let pipeline = options.pipeline.clone().unwrap_or_else(default_pipeline);
    let mut goal = options.goal(examples);
    let Stages { calibrated, scheduled, lowered } =
        match lower(&pipeline, &source, goal.clone(), options) {
            // The wide margin of few examples is a courtesy, which gives way to the tolerance.
            Err(fault)
                if fault.kind() == ErrorKind::Tolerance
                    && goal.margin.is_none()
                    && goal.margin_or_default() > NARROW_MARGIN =>
            {
                goal.margin = Some(NARROW_MARGIN);
                lower(&pipeline, &source, goal, options)?
            }
            outcome => outcome?,
        };
    let (Some(calibration), Some(packing), Some(plan), Some(calibrated)) =
        (Calibration::of(&lowered), Packing::of(&lowered), Plan::of(&lowered), calibrated)
    else {
        let message = "the pipeline left no plan; a model needs at least calibrate, pack-tensors and select-parameters";
        return Err(Error::new(ErrorKind::NotReady, message));
    };
    let reference = Reference::link(&source).or_else(|_| Reference::link(&calibrated))?;
    let report = Report::new(
        &calibration,
        &packing,
        &plan,
        Goal::of(&lowered).and_then(|goal| goal.memory_limit),
    );
    let residency = plan.residency;
    let plan = ClientPlan::new(&lowered, &calibration, packing, &plan, options.convention.clone())?;
    let mut workspace = options.workspace_for(&source);
    workspace.set_residency(residency);
    Ok(Model::assemble(lowered, scheduled, Some(reference), report, plan, workspace))
}

/// What a pipeline has made of a source, on the way and in the end.
struct Stages {
    calibrated: Option<Compilation>,
    /// With its CKKS states, and not yet lowered further.
    scheduled: Option<Compilation>,
    lowered: Compilation,
}

fn lower(
    pipeline: &Pipeline,
    source: &Compilation,
    goal: Goal,
    options: &Options,
) -> Result<Stages> {
    let mut source = source.clone();
    goal.store(&mut source);
    let (mut calibrated, mut scheduled) = (None, None);
    let lowered = pipeline.run_observed(&source, |compilation, report| {
        if report.name == assign_ckks_state().name() {
            scheduled = Some(compilation.clone());
        }
        if calibrated.is_none() && Calibration::of(compilation).is_some() {
            calibrated = Some(compilation.clone());
        }
        options.poll.as_ref().map_or(Ok(()), |poll| poll())
    })?;
    Ok(Stages { calibrated, scheduled, lowered })
}
