//! Brings the elements of a function's argument to one size, where their units differ.
//!
//! A function is fitted on one interval for all its elements. The variances of a column near 10 and of one near 0.03
//! span five powers of ten together, and hardly a factor of two apart. So a homogeneous function is rewritten as
//! `f(x) = f(s) f(x / s)`, and a logarithm as `log(x / s) + log(s)`, with a constant tensor `s`. That
//! holds for every `s`, so the examples decide only what it gains, and what is refused.
//!
//! - Where no argument is 0, a fit's cost follows the ratio of the interval's ends, and groups are [`centred`].
//! - At a kink, or a root near 0, a fit's error follows the largest argument, and small groups are [`lifted`].
//! - Between two layers with weights, `s` folds into them at no cost, so each neuron gets [its own](neurons) interval.

use ndarray::ArrayD;
use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_dialects::{Interval, State};
use ringfold_ir::interp::{Call, Flow, MethodTable};
use ringfold_ir::pass::{Compilation, DecisionRecord, PassResult};
use ringfold_ir::{Block, Counted, Datum, Figure, Op, OpRef, Result, Tensor, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::magnitudes::{LEAST_EXAMPLES, Magnitude, Magnitudes};
use super::neurons;
use crate::analyses::clear_run::ClearRun;
use crate::analyses::range::observe;
use crate::analyses::shapes::Shapes;
use crate::emit::Emit;
use crate::expand::{ARGUMENT_RANGE, OF_POWER};
use crate::goal::probes::{generator, uniform};
use crate::goal::{Calibration, Goal};

/// How many times smaller centring must make the ratio of an interval's ends. A level of the fit serves a factor of
/// 4, and the product with `f(s)` may cost one.
const LEAST_NARROWING: f64 = 8.0;
/// The standard deviations of the widest group that narrower groups go on covering.
const SHELTER: f64 = 3.5;
/// How many times smaller than the largest a group must be for any to be lifted.
const LEAST_SPREAD: f64 = 16.0;
/// How many times smaller lifting must make the effect of a fit's error on the outputs. A level buys a factor of 2.
const LEAST_RELIEF: f64 = 4.0;
/// The error that measures that effect, as a share of the function's values, and the examples that it is tried on.
const NUDGE: f64 = 1e-7;
const TRIALS: usize = 4;
/// One example is enough for a function of so many elements.
const MANY_ELEMENTS: usize = 1 << 12;

/// How a function follows a scale of its argument.
#[derive(Clone, Copy, PartialEq)]
enum Law {
    /// `f(s x) = s^p f(x)`, for a negative `s` too if p is whole.
    Power(f64),
    /// `f(s x) = s f(x)`, with a kink at 0.
    Kink,
    /// `f(s x) = f(x) + log(s)`.
    Logarithm,
}

impl Law {
    fn of(op: OpRef<'_>, shapes: &Shapes) -> Option<Self> {
        Some(match Operation::of(op).ok()? {
            Sqrt => Self::Power(0.5),
            Rsqrt => Self::Power(-0.5),
            Reciprocal => Self::Power(-1.0),
            Power if shapes.shape(op.operands()[0]) == shapes.shape(op.results()[0]) => {
                let is_fitted = |power: &f64| *power < 0.0 || power.fract() != 0.0;
                Self::Power(shapes.uniform(op.operands()[1]).filter(is_fitted)?)
            }
            Log => Self::Logarithm,
            Relu | LeakyRelu { .. } | Abs => Self::Kink,
            Clamp { min, max } if min.xor(max) == Some(0.0) => Self::Kink,
            _ => return None,
        })
    }

    /// The step that turns `f(x / scale)` into `f(x)`.
    fn restoring(self, scale: &Tensor) -> (Operation, Tensor) {
        match self {
            Self::Power(power) => (Multiply, scale.powf(power).into_shared()),
            Self::Kink => (Multiply, scale.clone()),
            Self::Logarithm => (Add, scale.ln().into_shared()),
        }
    }
}

/// A homogeneous function of a secret.
struct Site {
    op: Op,
    argument: Value,
    law: Law,
}

/// Scales the argument of each homogeneous function in `block` whose elements differ in size.
pub(super) fn equalize(
    compilation: &mut Compilation,
    shapes: &mut Shapes,
    calibration: &Calibration,
    block: Block,
) -> Result<PassResult> {
    let mut result = PassResult::unchanged();
    let sites = sites(compilation, shapes, calibration, block);
    if sites.is_empty() || calibration.examples.len() < LEAST_EXAMPLES {
        return Ok(result);
    }
    let sizes = measure(compilation, calibration, block, &sites)?;
    let mut chosen = Vec::new();
    for site in &sites {
        if let Some(sizes) = sizes.get(&site.argument) {
            let of_neurons = || {
                let op = compilation.program.op(site.op);
                neurons::scale(op, shapes, sizes).filter(|_| site.law == Law::Kink)
            };
            let scale = site.scale(compilation, calibration, sizes)?.or_else(of_neurons);
            chosen.extend(scale.map(|scale| (site, scale)));
        }
    }
    for (site, (scale, reason)) in chosen {
        let (restore, by) = site.law.restoring(&scale);
        let inverse = scale.recip().into_shared();
        if !by.iter().chain(&inverse).all(|number| number.is_finite()) {
            continue;
        }
        let op = compilation.program.op(site.op);
        let (operation, mut operands) = (Operation::of(op)?, op.operands().to_vec());
        let name = op.name().rsplit('.').next().unwrap_or_default();
        let span = Interval::of(&scale.abs());
        let choice = format!("{} in {span}", Counted(scale.len(), "scale"));
        let decision = DecisionRecord::new(format!("units of {name}"), choice, reason);
        result.decisions.push(decision.at(op.location()));
        let is_of_power = op.attr(OF_POWER.name()).is_some();

        let mut emit = Emit::before(compilation, shapes, site.op);
        let (inverse, by) = (emit.constant(inverse), emit.constant(by));
        operands[0] = emit.op(Multiply, &[operands[0], inverse])?;
        let function = operation.to_op(operands.iter().copied());
        let function = if is_of_power { OF_POWER.on(function, true) } else { function };
        let shape = emit.shape(operands[0])?;
        let value = emit.shaped(function, &operands, shape)?;
        let value = emit.op(restore, &[value, by])?;
        emit.replace(value);
        result.stats.changed += 1;
    }
    Ok(result)
}

/// The homogeneous functions of several elements whose intervals will be measured.
fn sites(
    compilation: &Compilation,
    shapes: &Shapes,
    calibration: &Calibration,
    block: Block,
) -> Vec<Site> {
    let (program, goal) = (&compilation.program, Goal::of(compilation));
    let is_declared = |value: Value| {
        let mut arguments = program.arguments(block).iter().zip(&calibration.names);
        arguments.find(|argument| *argument.0 == value).is_some_and(|(_, name)| {
            goal.iter().flat_map(|goal| &goal.ranges).any(|range| range.0 == *name)
        })
    };
    let site = |op: OpRef<'_>| {
        let argument = *op.operands().first().filter(|&&argument| shapes.is_secret(argument))?;
        let is_given = op.attr(ARGUMENT_RANGE.name()).is_some() || is_declared(argument);
        let elements: usize = shapes.shape(argument)?.iter().product();
        let law = Law::of(op, shapes).filter(|_| !is_given && elements > 1)?;
        Some(Site { op: op.id(), argument, law })
    };
    program.ops(block).filter_map(site).collect()
}

/// The sizes of the sites' arguments on the examples.
fn measure(
    compilation: &Compilation,
    calibration: &Calibration,
    block: Block,
    sites: &[Site],
) -> Result<FxHashMap<Value, Magnitudes>> {
    let watched: FxHashSet<Value> = sites.iter().map(|site| site.argument).collect();
    let note = move |sizes: &mut FxHashMap<Value, Magnitudes>, value: Value, tensor: &Tensor| {
        if watched.contains(&value) {
            sizes.entry(value).or_insert_with(|| Magnitudes::new(tensor.shape())).note(tensor);
        }
    };
    let visit = note.clone();
    let (_, mut sizes) =
        observe(compilation, &calibration.examples, move |sizes, _, value, tensor| {
            visit(sizes, value, tensor);
            Ok(())
        })?;
    for example in &calibration.examples {
        for (&argument, tensor) in compilation.program.arguments(block).iter().zip(example) {
            note(&mut sizes, argument, tensor);
        }
    }
    Ok(sizes)
}

impl Site {
    /// The scale to divide the argument by, and why, if one is worth its cost.
    fn scale(
        &self,
        compilation: &Compilation,
        calibration: &Calibration,
        sizes: &Magnitudes,
    ) -> Result<Option<(Tensor, String)>> {
        let takes_signs = matches!(self.law, Law::Power(power) if power.fract() == 0.0);
        let is_outside =
            |size: &Magnitude| size.has_negative && (size.has_positive || !takes_signs);
        // Arguments outside the domain are reported later, in the user's own units.
        if self.law != Law::Kink && sizes.elements.iter().any(is_outside) {
            return Ok(None);
        }
        let groups = sizes.groups(takes_signs);
        let all = Magnitude::of_all(&groups);
        if self.law != Law::Kink && all.least > 0.0 {
            let scale = centred(&groups);
            let ends = |(size, scale): (&Magnitude, &f64)| {
                [size.least, size.most].map(|end| end / scale.abs())
            };
            let after = Interval::of(&Vec::from_iter(groups.iter().zip(&scale).flat_map(ends)));
            let (before, after) = (all.most / all.least, after.high / after.low);
            if all.has_positive && all.has_negative {
                return Ok(Some((
                    scale,
                    "its elements differ in sign, and each keeps its own".into(),
                )));
            }
            if before >= LEAST_NARROWING * after {
                let (before, after) = (Figure(before), Figure(after));
                let reason =
                    format!("its arguments then span a factor of {after}, and not {before}");
                return Ok(Some((scale, reason)));
            }
        }
        let is_bounded_at_zero = matches!(self.law, Law::Kink | Law::Power(0.0..));
        let is_small = |size: &Magnitude| size.is_known() && LEAST_SPREAD * size.most <= all.most;
        if !is_bounded_at_zero || !groups.iter().any(is_small) {
            return Ok(None);
        }
        let scale = lifted(&groups, all.most);
        // Trained networks have small channels that nothing reads, and lifting those would gain nothing.
        let errors =
            |scale: &Tensor| self.law.restoring(&(scale * all.most).into_shared()).1 * NUDGE;
        let shared = self.effect(compilation, calibration, errors(&Tensor::ones(scale.shape())))?;
        let relief = shared / self.effect(compilation, calibration, errors(&scale))?;
        let reason = || format!("its error then moves the outputs {} times less", Figure(relief));
        Ok((relief >= LEAST_RELIEF).then(|| (scale, reason())))
    }

    /// How far random errors of up to `errors` in the function's values move the outputs, as a Euclidean norm.
    fn effect(
        &self,
        compilation: &Compilation,
        calibration: &Calibration,
        errors: Tensor,
    ) -> Result<f64> {
        let (site, elements) =
            (self.op, State::of(compilation.program.type_of(self.argument)).shape);
        let trials =
            if elements.iter().flatten().product::<usize>() < MANY_ELEMENTS { TRIALS } else { 1 };
        let overlay = MethodTable::new("*").key("nudge").observing().fallback(
            move |call: &mut Call<'_, Datum>| {
                let (op, mut flow) = (call.op(), call.pass_on()?);
                if let Flow::Values(results) = &mut flow
                    && op.id() == site
                {
                    // Upwards only, which keeps a root that follows in its domain.
                    let (exact, mut generator) = (results[0].tensor()?, generator(4));
                    let shares = exact.map(|_| uniform(&mut generator));
                    results[0] = Datum::from((&exact + &(&shares * &errors)).into_shared());
                }
                Ok(flow)
            },
        );
        let run = ClearRun::with_overlay(compilation, overlay)?;
        let calls = calibration.examples.iter().zip(&calibration.expected);
        let mut squares = 0.0;
        for (example, expected) in calls.step_by(calibration.examples.len().div_ceil(trials)) {
            // A user's function may refuse what the errors make of its argument.
            let Ok(results) = run.run(example) else { return Ok(f64::NAN) };
            let pairs = results.iter().flatten().zip(expected.iter().flatten());
            squares += pairs.map(|(found, exact)| (found - exact).powi(2)).sum::<f64>();
        }
        Ok(squares.sqrt())
    }
}

/// Scales, with each group's sign, that bring the groups to about 1.
///
/// The widest group is the likeliest to leave an interval. Narrower groups are moved only as far as its tails reach,
/// so they go on holding the interval open for it. A group that is not known has the scale of the largest, and so
/// keeps the room above it.
fn centred(groups: &ArrayD<Magnitude>) -> Tensor {
    let known = || groups.iter().filter(|size| size.is_known());
    let sign = |size: &Magnitude| if size.has_negative { -1.0 } else { 1.0 };
    let Some(widest) = known().max_by(|a, b| a.deviation().total_cmp(&b.deviation())) else {
        return groups.map(sign).into_shared();
    };
    let bits = |size: &Magnitude| {
        let deviation = size.deviation() + size.noise(size.deviation());
        let slack = SHELTER * (widest.deviation() - deviation).max(0.0);
        (size.level() - (size.level() - widest.level()).clamp(-slack, slack)).round()
    };
    let common = known().map(bits).fold(f64::NEG_INFINITY, f64::max);
    let scale =
        |size: &Magnitude| sign(size) * if size.is_known() { bits(size) } else { common }.exp2();
    groups.map(scale).into_shared()
}

/// Scales of at most 1 that bring small groups towards `top`. Each stays below it by its crest, and by 2 at least, so
/// that it has more room than the largest group, and the more the heavier its tail.
fn lifted(groups: &ArrayD<Magnitude>, top: f64) -> Tensor {
    let scale = |size: &Magnitude| match size.is_known() {
        true => (size.most * size.crest().max(2.0) / top).log2().ceil().exp2().min(1.0),
        false => 1.0,
    };
    groups.map(scale).into_shared()
}
