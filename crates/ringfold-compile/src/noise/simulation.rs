//! The "simulate" method table: each CKKS operation's clear meaning, then its noise, then a check of its ranges.
//!
//! Depths and scales are read from the types, which `assign-ckks-state` has made exact.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::RngCore;
use ringfold_ckks::{BootstrapError, Parameters};
use ringfold_dialects::ckks::{self, Rounding, attr};
use ringfold_dialects::is_secret;
use ringfold_dialects::logical::attr::INTERVAL;
use ringfold_ir::interp::{Call, Flow, Method, MethodTable};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Datum, Error, ErrorKind, Op, OpRef, Result, Tensor, Value};
use rustc_hash::FxHashMap;

use crate::analyses::CkksState;
use crate::analyses::ckks_state::{LEVELS, is_handled};
use crate::analyses::declared_keys;
use crate::passes::PERIOD;
use crate::recorded::chosen_parameters;
use crate::{ClearRun, Figure, FloodingPlan, Interval, Packing, bootstrap_plan, lock, probes};

/// The error of encoding or decoding in `f64`, as a share of the largest value.
const FLOAT_NOISE: f64 = 2.0 * f64::EPSILON;
/// How far outside `[-1, 1]` noise may carry the operand of a polynomial.
const INTERVAL_SLACK: f64 = 1e-4;
/// Vectors are at least this long, so that the repeats of a short period get noise of their own.
const LEAST_WIDTH: usize = 64;

/// What an operation costs to simulate apart from its slots, in slots.
const OPERATION_WORK: usize = 256;

/// The largest absolute value; infinite if there is a NaN.
fn magnitude(tensor: &Tensor) -> f64 {
    // Sizes order as their bits do, with NaN past infinity, and integers compare without a branch.
    let most = tensor.fold(0, |most: u64, slot| most.max(slot.abs().to_bits()));
    f64::from_bits(most.min(f64::INFINITY.to_bits()))
}

/// One run's settings, and what it finds.
pub(super) struct Trial {
    pub(super) generator: ChaCha8Rng,
    /// The positions of the operations that add noise. The encryption of the inputs is position 0.
    pub(super) noisy: Range<usize>,
    /// The depths at which they do.
    pub(super) depths: Range<usize>,
    /// The factor by which all random noise is enlarged.
    pub(super) stress: f64,
    /// Whether bootstraps do, at whichever depth.
    pub(super) bootstraps: bool,
    /// Whether a value that outgrows its modulus is an error.
    pub(super) refuses_overflow: bool,
    /// The most bits by which a value has outgrown its modulus; negative while all fit.
    pub(super) excess: f64,
    /// The largest slot of any result, padding included.
    pub(super) largest_result: f64,
    /// The slots that have been computed.
    pub(super) work: usize,
    /// The values whose slots are kept.
    pub(super) watched: FxHashMap<Value, Option<Tensor>>,
}

impl Trial {
    fn is_noisy(&self, position: usize, state: CkksState) -> bool {
        self.noisy.contains(&position) && self.depths.contains(&state.depth.unwrap_or(0))
    }

    /// Adds to each slot a nearly normal error with the deviation that `deviation` gives for its index.
    fn disturb(&mut self, tensor: &mut Tensor, deviation: impl Fn(usize) -> f64) {
        if !tensor.is_standard_layout() {
            *tensor = tensor.as_standard_layout().to_shared();
        }
        // The sum of four uniform 16-bit numbers has this mean, and about this deviation.
        let (mean, spread) = (2.0 * 65535.0, 65536.0 / 3f64.sqrt() / self.stress);
        for (index, slot) in tensor.as_slice_mut().unwrap_or_default().iter_mut().enumerate() {
            let bits = self.generator.next_u64();
            let sum: u32 =
                [0, 16, 32, 48].map(|shift| u32::from((bits >> shift) as u16)).iter().sum();
            *slot += (f64::from(sum) - mean) / spread * deviation(index);
        }
    }

    /// Notes how near `tensor` comes to the modulus of `state`.
    fn measure(
        &mut self,
        tensor: &Tensor,
        state: CkksState,
        parameters: &Parameters,
    ) -> Result<()> {
        let (Some(depth), Some(scale)) = (state.depth, state.scale) else { return Ok(()) };
        let (size, room) = (magnitude(tensor), parameters.log_q(depth) - scale.log2() - 1.0);
        self.excess = self.excess.max(size.log2() - room);
        self.work += tensor.len() + OPERATION_WORK;
        if self.refuses_overflow && size.log2() >= room {
            let message = format!(
                "a value here reaches {}, and the plan has room for {}",
                Figure(size),
                Figure(room.exp2())
            );
            return Err(out_of_range(message));
        }
        Ok(())
    }
}

fn out_of_range(message: String) -> Error {
    Error::new(ErrorKind::Range, message)
        .note("Compile with examples like this input, or with a larger margin.")
}

/// A compiled program that runs in the clear with modelled noise, and needs no keys.
pub struct Simulation {
    run: ClearRun,
    pub(super) packing: Arc<Packing>,
    pub(super) parameters: Parameters,
    arguments: Vec<CkksState>,
    secret_results: Vec<bool>,
    /// The deviation that decryption adds to each slot.
    flooding: Option<f64>,
    /// The slots that every input is repeated to.
    least_width: usize,
    /// The operations, from position 1.
    pub(super) ops: Vec<Op>,
    trial: Arc<Mutex<Trial>>,
    /// Held for a whole run, since all share one trial.
    turn: Mutex<()>,
}

impl Simulation {
    /// Links a compilation that has been packed and has its parameters and states.
    pub fn new(compilation: &Compilation) -> Result<Self> {
        let (Some(packing), Some(parameters)) =
            (Packing::of(compilation), chosen_parameters(compilation)?)
        else {
            return Err(Error::new(
                ErrorKind::NotReady,
                "only a program that has been packed and given parameters can be simulated",
            ));
        };
        let program = &compilation.program;
        let block = program.single_block(compilation.entry())?;
        let ops: Vec<_> = program.ops(block).map(OpRef::id).collect();
        let positions: FxHashMap<_, _> = ops.iter().copied().zip(1..).collect();
        let trial = Arc::new(Mutex::new(Trial::new(0, 0..0)));
        let (shared, owned) = (trial.clone(), parameters.clone());
        let table = MethodTable::new("*").key("simulate").observing().linked("*", move |op| {
            let position = positions.get(&op.id());
            let position =
                position.filter(|_| op.result_types().any(|ty| CkksState::of(ty).depth.is_some()));
            position
                .map(|&position| method(op, position, owned.clone(), shared.clone()))
                .transpose()
        });
        let arguments = program
            .arguments(block)
            .iter()
            .map(|&value| CkksState::of(program.type_of(value)))
            .collect();
        Ok(Self {
            run: ClearRun::with_overlay(compilation, table)?,
            // A handler may hold vectors of its own, so it gets no more slots than its tensor has.
            least_width: if program.ops(block).any(is_handled) {
                1
            } else {
                packing.slots.max(LEAST_WIDTH)
            },
            secret_results: (program.last_op(block).into_iter())
                .flat_map(|end| end.operand_types().map(is_secret))
                .collect(),
            flooding: FloodingPlan::of(compilation).map(|plan| plan.slot_deviation(&parameters)),
            packing,
            parameters,
            arguments,
            ops,
            trial,
            turn: Mutex::new(()),
        })
    }

    /// The results of `calls`, with noise that `seed` decides. A value outside its planned range is an error.
    pub fn run(&self, calls: &[Vec<Tensor>], seed: u64) -> Result<Vec<Vec<Tensor>>> {
        Ok(self
            .run_trial(calls, Trial { refuses_overflow: true, ..Trial::new(seed, 0..usize::MAX) })?
            .0)
    }

    /// The slots that `values` hold in a run on `call`, with noise or without.
    pub fn watch(
        &self,
        call: &[Tensor],
        values: &[Value],
        is_noisy: bool,
    ) -> Result<FxHashMap<Value, Tensor>> {
        let watched = values.iter().map(|&value| (value, None)).collect();
        let trial = Trial { watched, ..Trial::new(0, 0..if is_noisy { usize::MAX } else { 0 }) };
        let watched = self.run_trial(&[call], trial)?.1.watched.into_iter();
        Ok(watched.filter_map(|(value, slots)| Some((value, slots?))).collect())
    }

    pub(super) fn run_trial(
        &self,
        calls: &[impl AsRef<[Tensor]>],
        trial: Trial,
    ) -> Result<(Vec<Vec<Tensor>>, Trial)> {
        let _turn = lock(&self.turn);
        *lock(&self.trial) = trial;
        let mut outputs = Vec::new();
        for batch in calls.chunks(self.packing.lanes) {
            let arguments = self.packing.pack(batch).into_iter().zip(&self.arguments);
            let arguments = arguments
                .map(|(tensor, &state)| self.encrypt(tensor, state))
                .collect::<Result<Vec<_>>>()?;
            let mut results = self.run.run(&arguments)?;
            self.decrypt(&mut results);
            for lane in 0..batch.len() {
                outputs.push(self.packing.unpack(&results, lane)?);
            }
        }
        Ok((outputs, std::mem::replace(&mut *lock(&self.trial), Trial::new(0, 0..0))))
    }

    fn decrypt(&self, results: &mut [Tensor]) {
        let mut trial = lock(&self.trial);
        for (slots, _) in results.iter_mut().zip(&self.secret_results).filter(|pair| *pair.1) {
            trial.largest_result = trial.largest_result.max(magnitude(slots));
            if let Some(deviation) = self.flooding.filter(|_| !trial.noisy.is_empty()) {
                trial.disturb(slots, |_| deviation);
            }
        }
    }

    fn encrypt(&self, tensor: Tensor, state: CkksState) -> Result<Tensor> {
        let Some(scale) = state.scale else { return Ok(tensor) };
        let width = self.least_width.max(tensor.len());
        let mut slots = ndarray::Array1::from_iter(tensor.iter().copied().cycle().take(width))
            .into_dyn()
            .into_shared();
        let mut trial = lock(&self.trial);
        if trial.is_noisy(0, state) {
            // The plan must hold for a public key too, which is the noisier.
            let fresh = self
                .parameters
                .public_encryption_noise()
                .hypot(self.parameters.encoding_noise(tensor.len()));
            let deviation = (fresh / scale).hypot(FLOAT_NOISE * magnitude(&tensor));
            trial.disturb(&mut slots, |_| deviation);
        }
        trial.measure(&slots, state, &self.parameters)?;
        Ok(slots)
    }
}

impl Trial {
    pub(super) fn new(seed: u64, noisy: Range<usize>) -> Self {
        Self {
            generator: probes::generator(seed),
            noisy,
            depths: 0..usize::MAX,
            bootstraps: true,
            stress: 1.0,
            largest_result: 0.0,
            refuses_overflow: false,
            excess: f64::NEG_INFINITY,
            work: 0,
            watched: FxHashMap::default(),
        }
    }
}

/// The noise of one operation.
enum Noise {
    None,
    /// This deviation in every slot.
    Even(f64),
    /// That of encoding a vector at this scale.
    Encoding(f64),
    /// The result is off by this share of the operand, since its factor was rounded.
    Rounding(f64),
    Bootstrap(BootstrapError),
    /// A linear transform's: that of its baby steps, of its diagonals at their scale, and of its giant steps.
    Transform {
        steps: Vec<i64>,
        hoisted: Vec<bool>,
        /// The last diagonals, and their [`hoisted_weights`].
        weights: Mutex<Option<(Datum, Vec<f64>)>>,
        baby: f64,
        factor_scale: f64,
        giants: f64,
    },
}

fn noise(op: OpRef<'_>, parameters: &Parameters) -> Result<Noise> {
    let [operand, result] = [op.operand_types().next(), op.result_types().next()]
        .map(|ty| ty.map(CkksState::of).unwrap_or_default());
    let (Some(depth), Some(scale)) = (result.depth, result.scale) else { return Ok(Noise::None) };
    let (switch, operand_scale) =
        (parameters.key_switch_noise(depth), operand.scale.unwrap_or(scale));
    if let Some(plan) = bootstrap_plan(op, parameters)? {
        let error = plan.error_at(operand_scale);
        return error
            .map(Noise::Bootstrap)
            .map_err(|cause| op.error(ErrorKind::Unsupported, cause));
    }
    Ok(match op.name() {
        ckks::ROTATE
        | ckks::HOISTED_ROTATE_MANY
        | ckks::RELINEARIZE
        | ckks::CONJUGATE
        | ckks::SWITCH_KEY => Noise::Even(switch / scale),
        ckks::GROUPED_ROTATION_WEIGHTED_SUM => {
            Noise::Even(switch / operand_scale * (ckks::keys(op)?.len() as f64).sqrt())
        }
        ckks::ENCRYPT => Noise::Even(parameters.public_encryption_noise() / scale),
        ckks::RESCALE => {
            // Rounding down has a mean, which piles up in the slots nearest to 1.
            let bias = if attr::ROUNDING.get(op)? == Some(Rounding::Floor) {
                (parameters.degree() as f64).sqrt()
            } else {
                1.0
            };
            Noise::Even(bias * parameters.rescale_noise(result.components.unwrap_or(2)) / scale)
        }
        ckks::MULTIPLY_SCALAR => {
            let (scalar, factor_scale) = (attr::SCALAR.require(op)?, scale / operand_scale);
            Noise::Rounding((scalar * factor_scale).round() / factor_scale - scalar)
        }
        ckks::REINTERPRET_SCALE => Noise::Rounding(operand_scale / scale - 1.0),
        ckks::LINEAR_TRANSFORM => {
            let (steps, split) = (attr::STEPS.require(op)?, ckks::Split::of(op)?);
            let hoisted = steps.iter().map(|&step| split.parts(step).0 != 0).collect();
            let giants = switch * (split.giants(&steps).len() as f64 + 1.0).sqrt() / scale;
            Noise::Transform {
                steps,
                hoisted,
                weights: Mutex::default(),
                baby: switch / operand_scale,
                factor_scale: scale / operand_scale,
                giants,
            }
        }
        name if [ckks::ENCODE, ckks::PREPARE_COMPRESSED_PLAINTEXT]
            .iter()
            .chain(&ckks::PREPARE_ADD)
            .chain(&ckks::PREPARE_MULTIPLY)
            .any(|&each| each == name) =>
        {
            Noise::Encoding(scale)
        }
        _ if is_handled(op) => {
            let rescales = LEVELS.get(op)?.unwrap_or(0) as f64;
            let switches = declared_keys(op)?.len() as f64;
            Noise::Even((rescales * parameters.rescale_noise(2) + switches * switch) / scale)
        }
        _ => Noise::None,
    })
}

fn method(
    op: OpRef<'_>,
    position: usize,
    parameters: Parameters,
    trial: Arc<Mutex<Trial>>,
) -> Result<Method<Datum>> {
    let noise = noise(op, &parameters)?;
    let states: Vec<_> = op.result_types().map(CkksState::of).collect();
    // Past a fold the slots repeat sooner, and all that follows can work on fewer.
    let width = PERIOD
        .get(op)?
        .filter(|period| period.is_power_of_two())
        .map(|period| period.max(LEAST_WIDTH));
    let interval = INTERVAL.get(op)?.map(|ends| Interval::of(&ends));
    let bound = (op.name() == ckks::BOOTSTRAP).then(|| attr::BOUND.get(op)).transpose()?;
    let bound = bound.map(|bound| bound.unwrap_or(1.0));
    Ok(Method::new(move |call: &mut Call<'_, Datum>| {
        if let Some(interval) = interval {
            check_interval(&call.operand(0)?.tensor()?, interval)?;
        }
        if let Some(bound) = bound {
            check_bound(&call.operand(0)?.tensor()?, bound)?;
        }
        let mut flow = call.next()?;
        let Flow::Values(results) = &mut flow else { return Ok(flow) };
        let mut trial = lock(&trial);
        for ((result, &state), value) in results.iter_mut().zip(&states).zip(call.op().results()) {
            let Datum::Tensor(slots) = result else { continue };
            if let Some(width) = width.filter(|&width| slots.ndim() == 1 && width < slots.len()) {
                *slots = slots.slice(ndarray::s![..width]).into_dyn().to_shared();
            }
            let is_noisy = match noise {
                Noise::Bootstrap(_) => trial.bootstraps && trial.noisy.contains(&position),
                _ => trial.is_noisy(position, state),
            };
            if is_noisy {
                noise.add(slots, call.operands(), &parameters, &mut trial)?;
            }
            if let Noise::Transform { steps, .. } = &noise {
                trial.work += steps.len() * slots.len() / 8;
            }
            trial.measure(slots, state, &parameters)?;
            if let Some(kept) = trial.watched.get_mut(value) {
                *kept = Some(slots.clone());
            }
        }
        Ok(flow)
    }))
}

fn check_bound(slots: &Tensor, bound: f64) -> Result<()> {
    let excess = magnitude(slots) / bound;
    if excess <= 1.0 + INTERVAL_SLACK {
        return Ok(());
    }
    Err(out_of_range(format!(
        "a value here is {} times the most that its bootstrap takes",
        Figure(excess)
    )))
}

fn check_interval(slots: &Tensor, interval: Interval) -> Result<()> {
    let worst = slots
        .iter()
        .copied()
        .filter(|slot| slot.is_nan() || slot.abs() > 1.0 + INTERVAL_SLACK)
        .max_by(|a, b| a.abs().total_cmp(&b.abs()));
    let Some(worst) = worst else { return Ok(()) };
    let value = interval.low + (worst + 1.0) / 2.0 * interval.width();
    Err(out_of_range(format!(
        "a function here is given {}, outside the {interval} that it was fitted on",
        Figure(value)
    )))
}

impl Noise {
    fn add(
        &self,
        slots: &mut Tensor,
        operands: &[Datum],
        parameters: &Parameters,
        trial: &mut Trial,
    ) -> Result<()> {
        let float_noise = |tensor: &Tensor| FLOAT_NOISE * magnitude(tensor);
        match self {
            Self::None => {}
            &Self::Even(deviation) => {
                let deviation = deviation.hypot(float_noise(slots));
                trial.disturb(slots, |_| deviation);
            }
            Self::Encoding(scale) => {
                let deviation =
                    (parameters.encoding_noise(slots.len()) / scale).hypot(float_noise(slots));
                trial.disturb(slots, |_| deviation);
            }
            Self::Bootstrap(error) => {
                let mean_square =
                    slots.iter().map(|slot| slot * slot).sum::<f64>() / slots.len() as f64;
                // Any slot may be among the noisiest.
                let deviation = error.worst_deviation.hypot(error.relative * mean_square.sqrt());
                slots.mapv_inplace(|slot| slot + error.distortion(slot));
                trial.disturb(slots, |_| deviation);
            }
            &Self::Rounding(share) => slots.scaled_add(share, &operands[0].tensor()?),
            Self::Transform { steps, hoisted, weights, baby, factor_scale, giants } => {
                let (input, diagonals) = (operands[0].tensor()?, operands[1].tensor()?);
                let period = diagonals.len() / steps.len();
                let mut held = lock(weights);
                let (_, weights) = match &mut *held {
                    Some(known) if known.0.is(&operands[1]) => known,
                    held => {
                        held.insert((operands[1].clone(), hoisted_weights(&diagonals, hoisted)))
                    }
                };
                // Each diagonal's rounding error meets one rotation of the input. Taking every slot at the mean square
                // is right for many diagonals, and the largest bounds it for few.
                let squares = input.iter().map(|slot| slot * slot);
                let energy = squares.clone().fold(0.0, f64::max)
                    + steps.len() as f64 * squares.sum::<f64>() / input.len() as f64;
                let rounding = (parameters.encoding_noise(period) / factor_scale).powi(2) * energy
                    + giants * giants;
                trial.disturb(slots, |slot| {
                    (weights[slot % period] * baby * baby + rounding).sqrt()
                });
            }
        }
        Ok(())
    }
}

/// For each slot, the sum of squares of the diagonals that multiply a baby step's noise.
fn hoisted_weights(diagonals: &Tensor, hoisted: &[bool]) -> Vec<f64> {
    let mut weights = vec![0.0; diagonals.len() / hoisted.len()];
    for (row, _) in diagonals.outer_iter().zip(hoisted).filter(|(_, hoisted)| **hoisted) {
        weights.iter_mut().zip(&row).for_each(|(sum, weight)| *sum += weight * weight);
    }
    weights
}
