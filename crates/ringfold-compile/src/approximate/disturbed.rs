//! A clear run with errors put in at the sites.
//!
//! The error of a fit is a wave in its argument, so elements that are alike get errors that are alike, and these add
//! up in full. A square wave of the fit's height, in a new phase for each run, stands for the errors that unseen data
//! will meet.

use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use rand_chacha::ChaCha8Rng;
use ringfold_dialects::Interval;
use ringfold_dialects::tensor::{self, UserFunction};
use ringfold_ir::interp::{Flow, Method, MethodTable};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Datum, Error, ErrorKind, OpRef, Result, Tensor};
use ringfold_sync::{Mutex, lock};
use rustc_hash::FxHashMap;

use super::polynomials::Fit;
use super::site::{Placement, Site};
use super::watching::Sides;
use crate::analyses::clear_run::ClearRun;
use crate::analyses::shapes::Shapes;
use crate::goal::probes::{generator, uniform};

/// About how many multiplications one series of runs may take. Time is not looked at, so that plans repeat.
const WORK: f64 = 2e8;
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
}

/// What one run gave.
pub(super) struct Outcome {
    pub outputs: Vec<Tensor>,
    /// For each site, on the scale on which its fitted interval is [-1, 1].
    pub arguments: Vec<Vec<f64>>,
}

/// A program whose sites can be disturbed.
pub(super) struct Disturbed<'a> {
    pub placements: &'a [Placement],
    pub sides: &'a [Sides],
    run: ClearRun,
    state: Arc<Mutex<SiteState>>,
    /// The multiplications of one run.
    work: f64,
}

impl SiteState {
    fn values(
        &mut self,
        index: usize,
        function: &UserFunction,
        fitted: Interval,
        arguments: &Tensor,
    ) -> Result<Vec<f64>> {
        let normalized = |x: f64| (2.0 * x - fitted.low - fitted.high) / fitted.width();
        self.arguments[index] = arguments.iter().map(|&x| normalized(x)).collect();
        if let Treatment::Fitted(scale, fit) = &self.treatments[index] {
            let mut values = self.arguments[index].clone();
            fit.apply(&mut values);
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
                    (fit.swings(), (uniform(&mut self.generator) * values.len() as f64) as usize);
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
        compilation: &Compilation,
        shapes: &Shapes,
        sites: &[Site],
        (placements, sides): (&'a [Placement], &'a [Sides]),
    ) -> Result<Self> {
        let arguments = vec![Vec::new(); sites.len()];
        let state = Arc::new(Mutex::new(SiteState {
            treatments: Vec::new(),
            arguments,
            generator: generator(1),
        }));
        let by_op: FxHashMap<_, _> = (sites.iter().zip(placements).enumerate())
            .map(|(index, (site, placement))| {
                (site.op, (index, site.function.clone(), placement.fitted))
            })
            .collect();
        let shared = state.clone();
        let overlay =
            MethodTable::<Datum>::new(tensor::DIALECT).key("experiment").linked("*", move |op| {
                let state = shared.clone();
                Ok(by_op.get(&op.id()).cloned().map(|(index, function, fitted)| {
                    Method::<Datum>::new(move |call| {
                        let (argument, mut state) = (call.operand(0)?.tensor()?, lock(&state));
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
        Ok(Self { placements, sides, run, state, work })
    }

    /// How many runs one series can afford, within the two limits.
    pub(super) fn affordable(&self, least: usize, most: usize) -> usize {
        ((WORK / self.work) as usize).clamp(least, most)
    }

    /// Starts the random draws afresh.
    pub(super) fn seed(&self, stream: u64) {
        lock(&self.state).generator = generator(stream);
    }

    pub(super) fn outcome(&self, call: &[Tensor], treatments: &[Treatment]) -> Result<Outcome> {
        lock(&self.state).treatments = treatments.to_vec();
        let outputs = self.run.run(call)?;
        Ok(Outcome {
            outputs,
            arguments: lock(&self.state).arguments.iter_mut().map(std::mem::take).collect(),
        })
    }

    /// The undisturbed outcome of `call`. One that fails or overflows has none.
    pub(super) fn exact(&self, call: &[Tensor]) -> Option<Outcome> {
        let outcome = self.outcome(call, &vec![Treatment::Exact; self.placements.len()]).ok()?;
        let numbers = outcome.outputs.iter().flatten().chain(outcome.arguments.iter().flatten());
        numbers.into_iter().all(|number| number.is_finite()).then_some(outcome)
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
