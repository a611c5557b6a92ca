//! Clear runs with errors put in at the sites, to learn what they do to the outputs and to later sites' arguments.
//!
//! The error of a fit is a wave in its argument, so elements that are alike get errors that are alike, and these add
//! up in full. A square wave of the fit's height, in a new phase for each run, stands for the errors that unseen data
//! will meet. Where examples are few, variations of them fill up the runs.

use std::cell::OnceCell;
use std::f64::consts::{PI, TAU};
use std::sync::{Arc, Mutex};

use rand_chacha::ChaCha8Rng;
use ringfold_dialects::tensor::{self, UserFunction};
use ringfold_ir::interp::{Flow, Method, MethodTable};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Datum, Error, ErrorKind, OpRef, Result, Tensor, TypeKind};
use rustc_hash::FxHashMap;

use super::site::{Placement, Site};
use crate::analyses::shapes::Shapes;
use crate::approximation::Fit;
use crate::probes::{generator, uniform};
use crate::{Calibration, ClearRun, Interval, lock};

/// About how many multiplications one series of runs may take. Time is not looked at, so that plans repeat.
const WORK: f64 = 2e8;
/// Fewer examples than this are filled up with variations.
const LEAST_CALLS: usize = 48;
/// The standard deviations that unseen data may add to the largest effect seen. Effects have heavy tails.
const DEVIATIONS: f64 = 4.0;
/// More sites than this are perturbed in groups, so that time stays linear in the program.
const MAX_GROUPS: usize = 24;
/// A perturbation, as a share of the function's span: small enough for the response to be linear.
const NUDGE: f64 = 1e-7;

/// What errors at the sites cause.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Effect {
    /// The largest change of an output.
    pub output: f64,
    /// The largest change of a site's argument, as a share of the room that it has in its interval.
    pub drift: f64,
}

/// What a site does in one run.
#[derive(Clone)]
enum Treatment {
    Exact,
    /// Adds this much, with a random sign for each element.
    Signs(f64),
    /// Adds a square wave with the swings and the envelope of this multiple of a fit.
    Wave(f64, Arc<Fit>),
    /// Takes this multiple of a fit in place of the function.
    Fitted(f64, Arc<Fit>),
}

/// What the methods of the sites share with the experiment.
struct Trial {
    treatments: Vec<Treatment>,
    arguments: Vec<Vec<f64>>,
    generator: ChaCha8Rng,
}

struct Outcome {
    outputs: Vec<Tensor>,
    arguments: Vec<Vec<f64>>,
}

/// A program whose sites can be disturbed, and the calls to run it on.
pub(super) struct Experiment<'a> {
    placements: &'a [Placement],
    run: ClearRun,
    trial: Arc<Mutex<Trial>>,
    /// How many of the calls, the first, are examples.
    examples: usize,
    calls: Vec<Vec<Tensor>>,
    /// The undisturbed outcome of each call, once it has been needed. A call that fails or overflows has none.
    exact: Vec<OnceCell<Option<Outcome>>>,
    /// The multiplications of one run, and the elements of each site.
    work: f64,
    elements: Vec<f64>,
}

impl Trial {
    fn values(
        &mut self,
        index: usize,
        function: &UserFunction,
        fitted: Interval,
    ) -> Result<Vec<f64>> {
        let arguments = &self.arguments[index];
        let normalized = |x: f64| (2.0 * x - fitted.low - fitted.high) / fitted.width();
        if let Treatment::Fitted(scale, fit) = &self.treatments[index] {
            let mut values: Vec<f64> = arguments.iter().map(|&x| normalized(x)).collect();
            fit.apply(&mut values);
            return Ok(values.into_iter().map(|value| scale * value).collect());
        }
        // A variation may leave the interval, and with it the function's domain.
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

impl<'a> Experiment<'a> {
    /// An experiment on the examples, and on `further` calls that the plan must hold for too.
    pub(super) fn new(
        compilation: &Compilation,
        shapes: &Shapes,
        calibration: &Calibration,
        (sites, placements): (&[Site], &'a [Placement]),
        further: Vec<Vec<Tensor>>,
    ) -> Result<Self> {
        let arguments = vec![Vec::new(); sites.len()];
        let trial = Arc::new(Mutex::new(Trial {
            treatments: Vec::new(),
            arguments,
            generator: generator(1),
        }));
        let by_op: FxHashMap<_, _> = (sites.iter().zip(placements).enumerate())
            .map(|(index, (site, placement))| {
                (site.op, (index, site.function.clone(), placement.fitted))
            })
            .collect();
        let shared = trial.clone();
        let overlay =
            MethodTable::<Datum>::new(tensor::DIALECT).key("experiment").linked("*", move |op| {
                let trial = shared.clone();
                Ok(by_op.get(&op.id()).cloned().map(|(index, function, fitted)| {
                    Method::<Datum>::new(move |call| {
                        let (argument, mut trial) = (call.operand(0)?.tensor()?, lock(&trial));
                        trial.arguments[index] = argument.iter().copied().collect();
                        let result = Tensor::from_shape_vec(
                            argument.shape(),
                            trial.values(index, &function, fitted)?,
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
        Ok(Self {
            placements,
            run: ClearRun::with_overlay(compilation, overlay)?,
            trial,
            examples: calibration.examples.len(),
            exact: (0..calibration.examples.len() + further.len())
                .map(|_| OnceCell::new())
                .collect(),
            calls: [calibration.examples.clone(), further].concat(),
            work: program.ops(block).map(work).sum(),
            elements: sites.iter().map(|site| size(&site.argument)).collect(),
        })
    }

    /// The effect of each site for an error of 1.
    pub(super) fn gains(&self) -> Result<Vec<Effect>> {
        let count = self.placements.len();
        let indices: Vec<usize> = (0..count).collect();
        let groups: Vec<&[usize]> = indices.chunks(count.div_ceil(MAX_GROUPS)).collect();
        let nudge = |index: usize| NUDGE * self.placements[index].span;
        let perturbed = |group: &&[usize]| {
            let mut treatments = vec![Treatment::Exact; count];
            group.iter().for_each(|&index| treatments[index] = Treatment::Signs(nudge(index)));
            treatments
        };
        let calls = affordable(self.calls.len(), self.work * groups.len() as f64, 2, 32);
        let effects = self.effects(calls, &groups.iter().map(perturbed).collect::<Vec<_>>())?;
        let gains = groups.iter().zip(effects).flat_map(|(group, effects)| {
            let Effect { output, drift } = ceiling(&effects, DEVIATIONS);
            let size = move |&index: &usize| nudge(index) * (group.len() as f64).sqrt();
            group
                .iter()
                .map(size)
                .map(move |size| Effect { output: output / size, drift: drift / size })
        });
        Ok(gains.collect())
    }

    /// What `fits` are expected to cause at most on unseen data.
    pub(super) fn foreseen(&self, fits: &[Arc<Fit>]) -> Result<Effect> {
        let wave = |(fit, placement): (&Arc<Fit>, &Placement)| {
            Treatment::Wave(placement.scale, fit.clone())
        };
        let waves = fits.iter().zip(self.placements).map(wave).collect();
        // Every choice of fits meets the same phases, so that the verdicts are consistent.
        lock(&self.trial).generator = generator(2);
        Ok(ceiling(
            &self.effects(affordable(self.calls.len(), self.work, 8, 256), &[waves])?[0],
            DEVIATIONS,
        ))
    }

    /// The largest error of any output that `fits` really cause on the examples.
    pub(super) fn measured(&self, fits: &[Arc<Fit>]) -> Result<f64> {
        let fitted = |(fit, placement): (&Arc<Fit>, &Placement)| {
            Treatment::Fitted(placement.scale, fit.clone())
        };
        let treatments = fits.iter().zip(self.placements).map(fitted).collect();
        let terms: f64 = fits
            .iter()
            .zip(&self.elements)
            .map(|(fit, elements)| fit.terms() as f64 * elements)
            .sum();
        let calls = affordable(self.examples, self.work + terms / 4.0, 4, 4096);
        Ok(ceiling(&self.effects(calls, &[treatments])?[0], 0.0).output)
    }

    /// For each list of treatments, its effect on each call.
    fn effects(
        &self,
        calls: impl Iterator<Item = usize>,
        lists: &[Vec<Treatment>],
    ) -> Result<Vec<Vec<Effect>>> {
        let mut effects = vec![Vec::new(); lists.len()];
        for index in calls {
            let call = &self.calls[index];
            // A variation may fail or overflow where the examples do not, and then says nothing.
            let exact = self.exact[index].get_or_init(|| {
                let outcome =
                    self.outcome(call, &vec![Treatment::Exact; self.placements.len()]).ok();
                outcome.filter(|outcome| {
                    outcome.outputs.iter().flatten().all(|output| output.is_finite())
                })
            });
            if let Some(exact) = exact {
                for (treatments, effects) in lists.iter().zip(&mut effects) {
                    effects.push(self.compare(exact, &self.outcome(call, treatments)?));
                }
            }
        }
        Ok(effects)
    }

    fn outcome(&self, call: &[Tensor], treatments: &[Treatment]) -> Result<Outcome> {
        lock(&self.trial).treatments = treatments.to_vec();
        let outputs = self.run.run(call)?;
        Ok(Outcome {
            outputs,
            arguments: lock(&self.trial).arguments.iter_mut().map(std::mem::take).collect(),
        })
    }

    fn compare(&self, exact: &Outcome, found: &Outcome) -> Effect {
        let larger =
            |most: f64, next: f64| if next.is_nan() { f64::INFINITY } else { most.max(next) };
        let outputs = exact.outputs.iter().flatten().zip(found.outputs.iter().flatten());
        let mut drift = 0.0;
        for ((exact, found), &Placement { covered, fitted, .. }) in
            exact.arguments.iter().zip(&found.arguments).zip(self.placements)
        {
            // No padding is possible at the edge of a domain, but this little beyond it no series has grown yet.
            let least = fitted.width() / f64::from(1 << 24);
            for (&x, &moved) in exact.iter().zip(found).filter(|(x, _)| covered.contains(**x)) {
                drift = larger(
                    drift,
                    (moved - x).abs() / (x - fitted.low).min(fitted.high - x).max(least),
                );
            }
        }
        Effect { output: outputs.map(|(a, b)| (a - b).abs()).fold(0.0, larger), drift }
    }
}

/// The indices of as many of `calls`, evenly spread, as [`WORK`] allows within the two limits.
fn affordable(calls: usize, work: f64, least: usize, most: usize) -> impl Iterator<Item = usize> {
    let count = ((WORK / work) as usize).clamp(least, most).min(calls);
    (0..count).map(move |index| index * calls / count)
}

/// The largest of `effects`, plus so many of their standard deviations for what has not been seen.
fn ceiling(effects: &[Effect], deviations: f64) -> Effect {
    let of = |part: fn(&Effect) -> f64| {
        let (values, count) = (|| effects.iter().map(part), effects.len().max(1) as f64);
        let mean = values().sum::<f64>() / count;
        let deviation = (values().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
        if mean.is_finite() {
            values().fold(0.0, f64::max) + deviations * deviation
        } else {
            f64::INFINITY
        }
    };
    Effect { output: of(|effect| effect.output), drift: of(|effect| effect.drift) }
}

/// Calls that are like the examples: each scaled as a whole and element by element, and kept within the bounds.
///
/// One example may sit where a function is flat or a unit is dead, and then hides what its errors do elsewhere.
pub(super) fn variations(
    compilation: &Compilation,
    calibration: &Calibration,
) -> Result<Vec<Vec<Tensor>>> {
    let program = &compilation.program;
    let is_integer =
        |&value: &_| matches!(program.type_of(value).kind(), TypeKind::Int(..) | TypeKind::Index);
    let fixed: Vec<bool> = program
        .arguments(program.single_block(compilation.entry())?)
        .iter()
        .map(is_integer)
        .collect();
    let mut generator = generator(3);
    let lacking = LEAST_CALLS.saturating_sub(calibration.examples.len());
    let vary = |(number, example): (usize, &Vec<Tensor>)| {
        let size = 0.25 + uniform(&mut generator);
        let tensor = |((tensor, bounds), &is_fixed): ((&Tensor, &Interval), &bool)| {
            // Where the examples have both signs, every other variation draws new ones.
            let seen = Interval::of(tensor);
            let flips = number % 2 == 1 && (seen.low < 0.0 && seen.high > 0.0 || tensor.len() < 4);
            let element = |x: f64| {
                let sign = if flips { uniform(&mut generator) - 0.5 } else { 1.0 };
                (x * (size * (0.5 + uniform(&mut generator))).copysign(sign))
                    .clamp(bounds.low, bounds.high)
            };
            if is_fixed { tensor.clone() } else { tensor.mapv(element).into_shared() }
        };
        example.iter().zip(&calibration.bounds).zip(&fixed).map(tensor).collect()
    };
    Ok(calibration.examples.iter().cycle().take(lacking).enumerate().map(vary).collect())
}
