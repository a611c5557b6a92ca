//! One kind of bootstrap under some parameters: its keys, error and scales, known before any key exists.

use super::design::Design;
use super::dft::{Direction, Stage};
use super::noise::{BootstrapError, Scales};
use super::{BootstrapKey, range};
use crate::{Error, KeyKind, KeyPlan, Parameters, Result};

/// An input may pass the largest scale by this share of the designed one: the standard scales differ a little.
const SCALE_SLACK: f64 = 1.0 / 128.0;

/// What one bootstrap is to do. The default takes complex values up to 1 in as many slots as the
/// parameters serve, and lands at depth 0.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct BootstrapOptions {
    period: Option<usize>,
    pub(super) depth: usize,
    pub(super) is_real: bool,
    pub(super) bound: f64,
    pub(super) is_cached: bool,
}

impl Default for BootstrapOptions {
    fn default() -> Self {
        Self { period: None, depth: 0, is_real: false, bound: 1.0, is_cached: true }
    }
}

impl BootstrapOptions {
    /// The slots repeat every `period` values, a power of two. Slots that do not come out wrong.
    pub fn with_period(self, period: usize) -> Self {
        Self { period: Some(period), ..self }
    }

    /// The result is at `depth`. A later one is cheaper, and has smaller keys.
    pub fn with_depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// Whether to keep only the real parts, which takes one modular reduction in place of two.
    pub fn with_real(self, is_real: bool) -> Self {
        Self { is_real, ..self }
    }

    /// No real or imaginary part is larger than `bound`. The error grows in proportion.
    pub fn with_bound(self, bound: f64) -> Self {
        Self { bound, ..self }
    }

    /// Whether the engine keeps the encoded matrices for later bootstraps, as it does by default.
    /// Otherwise each is encoded for its use and then dropped.
    pub fn with_cache(self, is_cached: bool) -> Self {
        Self { is_cached, ..self }
    }
}

/// Checked options. A plan holds no keys and no matrices, and is cheap to make.
#[derive(Clone, Debug)]
pub struct BootstrapPlan {
    pub(super) parameters: Parameters,
    pub(super) circuit: Parameters,
    pub(super) sparse: Parameters,
    pub(super) options: BootstrapOptions,
    log_period: u32,
    /// The scale of each stage's diagonals on the way to the coefficients.
    to_coefficients: Vec<f64>,
    /// The same on the way to the slots, with the divisors.
    to_slots: Vec<(f64, f64)>,
}

impl Parameters {
    /// Checks `options` against these parameters.
    pub fn bootstrap_plan(&self, options: BootstrapOptions) -> Result<BootstrapPlan> {
        let design = self.bootstrap_design()?;
        let slots = 1 << design.log_slots;
        let (period, bound) = (options.period.unwrap_or(slots), options.bound);
        if !period.is_power_of_two() || period > slots {
            return Err(Error::InvalidArgument(format!(
                "these parameters bootstrap a period that is a power of two up to {slots}, not {period}"
            )));
        }
        if !(bound.is_normal() && bound > 0.0) {
            return Err(Error::InvalidArgument(format!(
                "the bound of a bootstrap is a positive, finite number, not {bound}"
            )));
        }
        let circuit = self.circuit_view(options.depth)?;
        let start = design.reduction_depth();
        let divisors = (0..start).map(|depth| circuit.rescale_divisor(depth)).collect();
        let (first, base) = (self.primes()[0] as f64, self.rescale_divisor(self.levels()));
        Ok(BootstrapPlan {
            parameters: self.clone(),
            sparse: self.sparse_view()?,
            options,
            log_period: period.ilog2(),
            to_coefficients: design.coefficient_scales(base, self.base_scale()),
            to_slots: design.slot_scales(self.log_n(), first, divisors, circuit.scale(start)),
            circuit,
        })
    }
}

impl BootstrapPlan {
    /// The period of the slots.
    pub fn period(&self) -> usize {
        1 << self.log_period
    }

    /// The depth of the result.
    pub fn depth(&self) -> usize {
        self.options.depth
    }

    pub(crate) fn bound(&self) -> f64 {
        self.options.bound
    }

    pub(crate) fn is_real(&self) -> bool {
        self.options.is_real
    }

    /// The parameters of a raised ciphertext: the circuit's levels, on a base of all the primes that
    /// the result has.
    pub fn circuit_parameters(&self) -> &Parameters {
        &self.circuit
    }

    /// The largest bound for an input at the last standard scale. At a smaller scale it is larger in proportion.
    pub fn largest_bound(&self) -> f64 {
        libm::exp2(self.design().headroom_bits.into())
    }

    /// log2 of a bound on the probability that a raised coefficient leaves the range of the reduction.
    pub fn log_failure_probability(&self) -> f64 {
        range::log_failure(self.design().reduction.range, self.parameters.log_n())
    }

    /// Adds the keys that this bootstrap uses, and no others, to `keys`.
    pub fn require_keys(&self, keys: &mut KeyPlan) -> Result<()> {
        use BootstrapKey::{Conjugation, FromSparse, Relinearization, Rotation, ToSparse};
        self.parameters.check_same(keys.parameters())?;
        for stage in self.stages(Direction::ToCoefficients) {
            stage.plan().require_keys(keys, self.parameters.levels())?;
        }
        let stages = self.stages(Direction::ToSlots).into_iter();
        let steps =
            stages.flat_map(|stage| stage.plan().rotation_steps()).chain(self.trace_steps());
        (steps.map(Rotation).chain([ToSparse, FromSparse, Relinearization, Conjugation]))
            .try_for_each(|key| keys.require(KeyKind::Bootstrap(key), self.depth()))
    }

    /// The predicted error for an input at the last standard scale.
    pub fn error(&self) -> Result<BootstrapError> {
        self.error_at(self.parameters.base_scale())
    }

    /// The predicted error for an input at `scale`.
    #[doc(hidden)]
    pub fn error_at(&self, scale: f64) -> Result<BootstrapError> {
        let (parameters, design, last) =
            (&self.parameters, self.design(), self.parameters.levels());
        let entry = self.entry_factor(scale)? * scale * self.options.bound;
        let base = parameters.rescale_divisor(last);
        // Baby steps stay over QP, so they have the noise of the keys and none of rounding.
        let of_keys =
            parameters.key_switch_noise(last).powi(2) - parameters.rescale_noise(2).powi(2);
        let reduction_depths = design.reduction_depth()..=self.circuit.levels();
        let scales = Scales {
            log_n: parameters.log_n(),
            log_slots: design.log_slots,
            log_period: self.log_period,
            is_real: self.options.is_real,
            bound: self.options.bound,
            ratio: entry * self.to_coefficients.iter().product::<f64>() / base,
            rotation_noise: of_keys.max(0.0).sqrt() / entry,
            to_coefficients: &self.to_coefficients,
            sparse_primes: [0, 1].map(|id| self.sparse.primes()[id] as f64),
            to_slots: self.to_slots.clone(),
            reduction: &design.reduction,
            reduction_scales: reduction_depths.map(|depth| self.circuit.scale(depth)).collect(),
            landing: parameters.scale(self.depth()),
        };
        Ok(scales.error())
    }

    pub(super) fn design(&self) -> &Design {
        self.parameters.bootstrap_design().expect("the plan was made from these parameters")
    }

    /// The whole number that brings the bound, at `scale`, nearest to its share of the modulus from below.
    pub(super) fn entry_factor(&self, scale: f64) -> Result<f64> {
        self.parameters.check_scale(scale, self.parameters.levels())?;
        let bound = self.options.bound;
        let largest = self.largest_bound() * self.parameters.base_scale() / scale;
        match (largest / bound + SCALE_SLACK).floor() {
            factor if factor >= 1.0 => Ok(factor),
            _ => Err(Error::InvalidArgument(format!(
                "at a scale of 2^{:.1} a bootstrap takes values up to {largest:.3e}, not {bound:e}; rescale \
                 the ciphertext, or divide it by the bound before and multiply it after",
                scale.log2()
            ))),
        }
    }

    pub(super) fn stages(&self, direction: Direction) -> Vec<Stage> {
        direction.stages(self.design().log_slots, self.log_period)
    }

    pub(super) fn all_stages(&self) -> Vec<Stage> {
        [Direction::ToCoefficients, Direction::ToSlots].map(|way| self.stages(way)).concat()
    }

    /// The scale of the diagonals of `stage`. It is the same in every plan of these parameters.
    pub(super) fn scale_of(&self, stage: Stage) -> f64 {
        match stage.direction {
            Direction::ToCoefficients => self.to_coefficients[stage.index],
            Direction::ToSlots => self.to_slots[stage.index].0,
        }
    }

    /// The rotations whose sums remove the coefficients that a periodic vector does not use.
    pub(super) fn trace_steps(&self) -> impl Iterator<Item = i64> {
        (self.log_period..self.parameters.log_n() - 1).map(|bit| 1 << bit)
    }
}
