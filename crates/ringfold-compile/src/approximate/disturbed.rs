//! A clear run with errors put in at the sites.
//!
//! The error of a fit is a wave in its argument, so elements that are alike get errors that are alike, and these add
//! up in full. A square wave of the fit's height, in a new phase for each run, stands for the errors that unseen data
//! will meet. A jump keeps the outcome that it has in an undisturbed run; whether it might flip is judged on its argument.

use std::cell::OnceCell;
use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use rand_chacha::ChaCha8Rng;
use ringfold_dialects::Interval;
use ringfold_dialects::tensor::{self, UserFunction};
use ringfold_ir::interp::{Flow, Method, MethodTable};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Datum, Error, ErrorKind, OpRef, Result, Tensor, Value};
use ringfold_sync::{Mutex, lock};
use rustc_hash::FxHashMap;

use super::gradients::{Backward, ByValue, SLOPE_STEP, needs_operands};
use super::orders::Order;
use super::polynomials::Fit;
use super::site::{Placement, Site};
use super::watching::Sides;
use crate::analyses::clear_run::ClearRun;
use crate::analyses::shapes::Shapes;
use crate::goal::probes::{generator, uniform};

/// About how many multiplications one series of runs may take. Time is not looked at, so that plans repeat.
const WORK: f64 = 2e8;
const HEAVY: f64 = 4.0;
/// A perturbation, as a share of a span: small enough for the response to be linear.
pub(super) const NUDGE: f64 = 1e-7;

/// What a site does in one run.
#[derive(Clone)]
pub(super) enum Treatment {
    Exact,
    /// Adds this much, with a random sign for each element.
    Signs(f64),
    /// Adds a square wave with the swings and the envelope of this multiple of a fit.
    Wave(f64, Arc<Fit>),
    /// Takes this multiple of a fit in place of the function.
    Fitted(f64, Arc<Fit>),
}

/// What the methods of the sites share with the run.
struct SiteState {
    treatments: Vec<Treatment>,
    arguments: Vec<Vec<f64>>,
    generator: ChaCha8Rng,
    /// The results of the jumps in the last undisturbed run, and whether one of them had a pair nearer than its gap.
    outcomes: Vec<Option<Tensor>>,
    has_near_tie: bool,
    /// The operands that a backward pass needs, in a run that keeps them.
    operands: Option<ByValue>,
}

/// What one run gave.
pub(super) struct Outcome {
    pub outputs: Vec<Tensor>,
    /// For each site, on the scale on which its fitted interval is [-1, 1].
    pub arguments: Vec<Vec<f64>>,
    /// Whether a comparison meets a pair that is nearer than its gap.
    pub has_near_tie: bool,
}

/// A program whose sites can be disturbed.
pub(super) struct Disturbed<'a> {
    pub placements: &'a [Placement],
    pub sides: &'a [Sides],
    run: ClearRun,
    state: Arc<Mutex<SiteState>>,
    /// The multiplications of one run.
    work: f64,
    program: (&'a Compilation, &'a Shapes),
    sites: &'a [Site],
    backward: OnceCell<Option<Backward>>,
}

/// An undisturbed run, with what a backward pass needs of it.
pub(super) struct Recorded<'a> {
    pub outcome: Outcome,
    run: &'a Disturbed<'a>,
    operands: ByValue,
    slopes: ByValue,
}

/// The gradient of a weighted sum of outputs and sites' arguments.
pub(super) struct Gradient {
    /// With respect to each site's result, and to each argument of the program. One that it does not depend on has none.
    pub sites: Vec<Option<Tensor>>,
    pub arguments: Vec<Option<Tensor>>,
}

impl Recorded<'_> {
    /// The gradient for the weight that `weight` gives each element of each quantity. The outputs together are quantity
    /// 0, and the normalized arguments of the sites follow.
    pub(super) fn gradient(&self, mut weight: impl FnMut(usize, usize) -> f64) -> Gradient {
        let Disturbed { program: (compilation, shapes), sites, placements, backward, .. } =
            self.run;
        let program = &compilation.program;
        let block = program.single_block(compilation.entry()).ok();
        let results =
            block.and_then(|block| program.last_op(block)).map_or(&[][..], |end| end.operands());
        let mut seeds = ByValue::default();
        let mut seed =
            |value: Value, shape: &[usize], (quantity, mut element): (usize, usize), unit: f64| {
                let own = Tensor::from_shape_simple_fn(shape, || {
                    element += 1;
                    unit * weight(quantity, element - 1)
                });
                seeds.entry(value).and_modify(|held| *held += &own).or_insert(own);
            };
        let mut first = 0;
        for (&result, output) in results.iter().zip(&self.outcome.outputs) {
            seed(result, output.shape(), (0, first), 1.0);
            first += output.len();
        }
        for (index, (site, placement)) in sites.iter().zip(*placements).enumerate() {
            let shape = shapes.shape(site.argument).unwrap_or_default();
            seed(site.argument, shape, (index + 1, 0), 2.0 / placement.fitted.width());
        }
        let is_site = |op| sites.iter().any(|site| site.op == op);
        let backward =
            backward.get_or_init(|| Backward::new(program, block?, shapes, is_site).ok());
        let mut all = backward
            .as_ref()
            .map(|it| it.gradients(seeds, &self.operands, &self.slopes))
            .unwrap_or_default();
        Gradient {
            sites: sites.iter().map(|site| all.remove(&program.op(site.op).results()[0])).collect(),
            arguments: block
                .iter()
                .flat_map(|&it| program.arguments(it))
                .map(|it| all.remove(it))
                .collect(),
        }
    }
}

impl SiteState {
    fn note(&mut self, index: usize, fitted: Interval, arguments: &Tensor) {
        let normalized = |x: &f64| (2.0 * x - fitted.low - fitted.high) / fitted.width();
        self.arguments[index] = arguments.iter().map(normalized).collect();
    }

    /// The result of a site that compares. Its fit stands for an error of either sign in each element.
    fn ordered(&mut self, index: usize, order: &Order, arguments: &Tensor) -> Result<Tensor> {
        let mut result = match &self.outcomes[index] {
            Some(known) => known.clone(),
            None => order.operation.apply(std::slice::from_ref(arguments))?,
        };
        if order.gap.is_some() && self.outcomes[index].is_none() {
            self.outcomes[index] = Some(result.clone());
            self.has_near_tie |= order.is_near(arguments);
        }
        let size = match &self.treatments[index] {
            Treatment::Exact => return Ok(result),
            Treatment::Signs(size) => *size,
            Treatment::Wave(scale, fit) | Treatment::Fitted(scale, fit) => scale * fit.error,
        };
        result.mapv_inplace(|it| it + size.copysign(uniform(&mut self.generator) - 0.5));
        Ok(result)
    }

    fn values(
        &mut self,
        index: usize,
        function: &UserFunction,
        fitted: Interval,
        arguments: &Tensor,
    ) -> Result<Vec<f64>> {
        let normalized = |x: f64| (2.0 * x - fitted.low - fitted.high) / fitted.width();
        if let Treatment::Fitted(scale, fit) = &self.treatments[index] {
            let values = fit.circuit.values(&self.arguments[index]);
            return Ok(values.into_iter().map(|value| scale * value).collect());
        }
        // A probe may leave the interval, and with it the function's domain.
        let inside: Vec<f64> =
            arguments.iter().map(|x| x.max(fitted.low).min(fitted.high)).collect();
        let mut values = function.values(&inside)?;
        match self.treatments[index] {
            Treatment::Signs(size) => {
                values
                    .iter_mut()
                    .for_each(|value| *value += size.copysign(uniform(&mut self.generator) - 0.5));
            }
            Treatment::Wave(scale, ref fit) => {
                let phase = TAU * uniform(&mut self.generator);
                // Unseen data may put any element where the error is largest, so one gets that in each run.
                let (swings, peak) =
                    (fit.swings, (uniform(&mut self.generator) * values.len() as f64) as usize);
                for (element, (value, &x)) in values.iter_mut().zip(&inside).enumerate() {
                    let x = normalized(x).clamp(-1.0, 1.0);
                    let height =
                        scale * fit.error * if element == peak { 1.0 } else { fit.envelope(x) };
                    let angle = swings * x.acos() + phase;
                    *value +=
                        if ((angle / PI) as u64).is_multiple_of(2) { height } else { -height };
                }
            }
            Treatment::Exact | Treatment::Fitted(..) => {}
        }
        Ok(values)
    }
}

impl<'a> Disturbed<'a> {
    pub(super) fn new(
        compilation: &'a Compilation,
        shapes: &'a Shapes,
        sites: &'a [Site],
        (placements, sides): (&'a [Placement], &'a [Sides]),
    ) -> Result<Self> {
        let arguments = vec![Vec::new(); sites.len()];
        let state = Arc::new(Mutex::new(SiteState {
            treatments: Vec::new(),
            arguments,
            generator: generator(1),
            outcomes: vec![None; sites.len()],
            has_near_tie: false,
            operands: None,
        }));
        let by_op: FxHashMap<_, _> = (sites.iter().zip(placements).enumerate())
            .map(|(index, (site, placement))| {
                (site.op, (index, site.function.clone(), site.order.clone(), placement.fitted))
            })
            .collect();
        let shared = state.clone();
        let overlay =
            MethodTable::<Datum>::new("*").key("experiment").observing().linked("*", move |op| {
                let state = shared.clone();
                if needs_operands(op.name()) && !by_op.contains_key(&op.id()) {
                    return Ok(Some(Method::<Datum>::new(move |call| {
                        if let Some(kept) = &mut lock(&state).operands {
                            let operands = call.op().operands().iter().zip(call.operands());
                            kept.extend(
                                operands.filter_map(|(&value, datum)| {
                                    Some((value, datum.tensor().ok()?))
                                }),
                            );
                        }
                        call.pass_on()
                    })));
                }
                Ok(by_op.get(&op.id()).cloned().map(|(index, function, order, fitted)| {
                    Method::<Datum>::new(move |call| {
                        let (argument, mut state) = (call.operand(0)?.tensor()?, lock(&state));
                        state.note(index, fitted, &argument);
                        if let Some(order) = &order {
                            return Ok(Flow::value(state.ordered(index, order, &argument)?));
                        }
                        let result = Tensor::from_shape_vec(
                            argument.shape(),
                            state.values(index, &function, fitted, &argument)?,
                        );
                        Ok(Flow::value(
                            result.map_err(|cause| Error::wrap(ErrorKind::Execution, cause))?,
                        ))
                    })
                }))
            });

        let program = &compilation.program;
        let block = program.single_block(compilation.entry())?;
        let size = |value: &_| {
            shapes.shape(*value).map_or(1.0, |shape| shape.iter().product::<usize>() as f64)
        };
        let work = |op: OpRef<'_>| match op.name() {
            // Exact for a product of matrices: mk kn mn = (mkn)^2.
            tensor::MATMUL | tensor::LINEAR | tensor::CONV => {
                op.operands().iter().take(2).chain(op.results()).map(size).product::<f64>().sqrt()
            }
            _ if shapes.takes_secret(op) => {
                256.0 + 8.0 * op.results().iter().map(size).sum::<f64>()
            }
            _ => 0.0,
        };
        let (run, work) =
            (ClearRun::with_overlay(compilation, overlay)?, program.ops(block).map(work).sum());
        Ok(Self {
            placements,
            sides,
            run,
            state,
            work,
            program: (compilation, shapes),
            sites,
            backward: OnceCell::new(),
        })
    }

    /// How many runs one series can afford, within the two limits.
    pub(super) fn affordable(&self, least: usize, most: usize) -> usize {
        ((WORK / self.work) as usize).clamp(least, most)
    }

    /// Whether one run takes as long as many series should.
    pub(super) fn is_heavy(&self) -> bool {
        self.work > HEAVY * WORK
    }

    /// Starts the random draws afresh.
    pub(super) fn seed(&self, stream: u64) {
        lock(&self.state).generator = generator(stream);
    }

    pub(super) fn outcome(&self, call: &[Tensor], treatments: &[Treatment]) -> Result<Outcome> {
        let mut state = lock(&self.state);
        state.outcomes.fill(None);
        (state.has_near_tie, state.treatments) = (false, vec![Treatment::Exact; self.sites.len()]);
        drop(state);
        if self.has_jumps() && !treatments.iter().all(|it| matches!(it, Treatment::Exact)) {
            self.run.run(call)?;
        }
        lock(&self.state).treatments = treatments.to_vec();
        let (outputs, mut state) = (self.run.run(call)?, lock(&self.state));
        let arguments = state.arguments.iter_mut().map(std::mem::take).collect();
        Ok(Outcome { outputs, arguments, has_near_tie: state.has_near_tie })
    }

    pub(super) fn has_jumps(&self) -> bool {
        self.sites.iter().any(Site::jumps)
    }

    /// The undisturbed outcome of `call`. One that fails or overflows has none.
    pub(super) fn exact(&self, call: &[Tensor]) -> Option<Outcome> {
        let outcome = self.outcome(call, &vec![Treatment::Exact; self.placements.len()]).ok()?;
        let numbers = outcome.outputs.iter().flatten().chain(outcome.arguments.iter().flatten());
        numbers.into_iter().all(|number| number.is_finite()).then_some(outcome)
    }

    /// The same, recorded for backward passes.
    pub(super) fn recorded(&'a self, call: &[Tensor]) -> Option<Recorded<'a>> {
        lock(&self.state).operands = Some(ByValue::default());
        let (outcome, operands) = (self.exact(call), lock(&self.state).operands.take());
        let (outcome, operands, mut slopes) = (outcome?, operands?, ByValue::default());
        for ((site, placement), arguments) in
            self.sites.iter().zip(self.placements).zip(&outcome.arguments)
        {
            let Interval { low, high } = placement.fitted;
            let [above, below] = [SLOPE_STEP, -SLOPE_STEP].map(|step| {
                let moved =
                    |x: &f64| (low + (x + step + 1.0) / 2.0 * (high - low)).max(low).min(high);
                site.function.values(&Vec::from_iter(arguments.iter().map(moved))).ok()
            });
            let slope =
                above?.into_iter().zip(below?).map(|(a, b)| (a - b) / (SLOPE_STEP * (high - low)));
            let result = self.program.0.program.op(site.op).results()[0];
            // No gradient passes a jump, whose slopes therefore have no shape.
            let slope = slope.filter(|_| !site.jumps());
            slopes.insert(result, ndarray::Array1::from_iter(slope).into_dyn().into_shared());
        }
        Some(Recorded { outcome, run: self, operands, slopes })
    }

    /// Whether `holds` of every argument of every site.
    pub(super) fn all(&self, outcome: &Outcome, holds: impl Fn(&Sides, f64) -> bool) -> bool {
        let mut sites = self.sides.iter().zip(&outcome.arguments);
        sites.all(|(sides, arguments)| {
            let Interval { low, high } = Interval::of(arguments);
            holds(sides, low) && holds(sides, high)
        })
    }
}
