//! The error that a bootstrap adds, from the scales of its circuit.
//!
//! The same model chooses the sizes of the primes and then predicts the error under the real ones. Errors
//! on the way up are errors of x, a raised coefficient over the first prime, and grow by the inverse of the
//! message's share of that prime.

use std::f64::consts::{SQRT_2, TAU};

use super::dft::Direction;
use super::range::SPARSE_WEIGHT;
use super::reduction::{Reduction, gain};
use super::tape::Tape;
use crate::ERROR_DEVIATION;

/// The noise of some slot passes the [largest](BootstrapError::largest) error in under one bootstrap in e^this.
const TAIL_MARGIN: f64 = 5.0;

/// The predicted error of a bootstrap in one part, real or imaginary, of a slot. The error that the
/// input had passes through, and is not counted.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct BootstrapError {
    /// The standard deviation, over all slots, of the noise that does not depend on the values.
    pub deviation: f64,
    /// The same in the slots where it is largest. Which those are changes with each bootstrap; they are
    /// about a quarter, and their noise has the tails of a Laplace distribution.
    pub worst_deviation: f64,
    /// The standard deviation of a further error, over the root mean square of the values' magnitudes.
    pub relative: f64,
    /// A high-probability bound on the whole error in every slot, for any values within the bound.
    pub largest: f64,
    /// The sine's argument for a value of 1.
    frequency: f64,
    gain: f64,
}

impl BootstrapError {
    /// The error that `value` gains every time, because a sine stands in for a straight line. It is
    /// under a third of the promised precision within the bound, and grows with the cube beyond.
    pub fn distortion(&self, value: f64) -> f64 {
        self.gain * libm::sin(self.frequency * value) / self.frequency - value
    }
}

/// The numbers that decide the error of one bootstrap.
pub(super) struct Scales<'a> {
    pub(super) log_n: u32,
    pub(super) log_slots: u32,
    pub(super) log_period: u32,
    pub(super) is_real: bool,
    pub(super) bound: f64,
    /// The share of the first prime that the bound takes.
    pub(super) ratio: f64,
    /// The noise that the first rotations add, over the bound.
    pub(super) rotation_noise: f64,
    /// The scale of each stage's diagonals on the way to the coefficients.
    pub(super) to_coefficients: &'a [f64],
    /// The first prime, and the special prime of the sparse key.
    pub(super) sparse_primes: [f64; 2],
    /// The scale of each stage's diagonals on the way to the slots, and the divisor after it.
    pub(super) to_slots: Vec<(f64, f64)>,
    pub(super) reduction: &'a Reduction,
    /// The standard scale of each depth of the reduction.
    pub(super) reduction_scales: Vec<f64>,
    /// The scale of the result.
    pub(super) landing: f64,
}

/// The variance of a coefficient after a division with rounding, under a secret of `weight`.
fn rounding_variance(weight: f64) -> f64 {
    (1.0 + weight) / 12.0
}

/// The variance that a division adds to a coefficient under the dense secret.
pub(super) fn coefficient_variance(log_n: u32) -> f64 {
    rounding_variance(f64::from(2 << log_n) / 3.0)
}

/// The variance that a division adds to one part of a slot.
pub(super) fn slot_variance(log_n: u32) -> f64 {
    coefficient_variance(log_n) * f64::from(1 << (log_n - 1))
}

/// How many deviations the noise of all 2^`log_n` parts of the slots stays within.
pub(super) fn tail_factor(log_n: u32) -> f64 {
    (f64::from(log_n) * std::f64::consts::LN_2 + TAIL_MARGIN) / SQRT_2
}

/// The factor on the sine that makes its last scale, `last`, the scale `landing` of the values.
pub(super) fn sine_factor(ratio: f64, bound: f64, last: f64, landing: f64) -> f64 {
    let angle = TAU * ratio;
    bound * gain(angle) * landing / (angle * last)
}

impl Scales<'_> {
    pub(super) fn error(&self) -> BootstrapError {
        let last = self.reduction_scales[self.reduction_scales.len() - 1];
        let factor = sine_factor(self.ratio, self.bound, last, self.landing);
        let tape = Tape::record(&self.reduction.steps(factor));
        let (raising, conjugating) = self.variances_of_x();
        let per_x = self.bound / self.ratio;
        let (mut mean, mut worst) = (0.0, 0.0_f64);
        for &(multiple, probability) in &self.reduction.multiples {
            let (residue, sensitivities) = tape.sensitivities(self.reduction.argument(multiple));
            let rescales = sensitivities.iter().zip(&self.reduction_scales);
            let rescales: f64 = rescales.map(|(variance, scale)| variance / (scale * scale)).sum();
            let own = rescales * slot_variance(self.log_n) + residue * residue;
            let own = own * (last / self.landing).powi(2) + conjugating * per_x * per_x;
            mean += probability * own;
            worst = worst.max(own);
        }
        // The reduction's noise is complex, so each part of a complex value gets the other's as well.
        let parts = if self.is_real { 1.0 } else { 2.0 };
        let shared = raising * per_x * per_x + (self.bound * self.rotation_noise).powi(2);
        let stages = Direction::ToCoefficients.stages(self.log_slots, self.log_period);
        let stages = stages.iter().zip(self.to_coefficients);
        let relative: f64 =
            stages.map(|(stage, scale)| stage.rounding_variance() / (2.0 * scale * scale)).sum();
        let (worst, angle) = (parts * worst + shared, TAU * self.ratio);
        let noise = (worst + parts * relative * self.bound * self.bound).sqrt();
        BootstrapError {
            deviation: (parts * mean + shared).sqrt(),
            worst_deviation: worst.sqrt(),
            relative: relative.sqrt(),
            largest: tail_factor(self.log_n) * noise + self.bound * angle * angle / 24.0,
            frequency: angle / self.bound,
            gain: gain(angle),
        }
    }

    /// The variance of x when it reaches the slots, and what the conjugation then adds.
    fn variances_of_x(&self) -> (f64, f64) {
        let [first, special] = self.sparse_primes;
        let degree = f64::from(1 << self.log_n);
        let gap = f64::from(1 << (self.log_n - 1 - self.log_period));
        // The division down to the first prime, the switch back to the dense secret, and the trace.
        let dense = coefficient_variance(self.log_n) * (2.0 + (1.0 - 1.0 / (gap * gap)) / 3.0);
        let sparse_key = degree / 12.0 * (ERROR_DEVIATION * first / special).powi(2);
        let sparse = rounding_variance(SPARSE_WEIGHT as f64) + sparse_key;
        let mut variance = (dense + sparse) / (first * first);
        // What a slot holds for an x of 1 in every coefficient, as a root mean square.
        let mut signal = first * gap * f64::from(1 << self.log_period).sqrt();
        let stages = Direction::ToSlots.stages(self.log_slots, self.log_period);
        for (stage, &(scale, divisor)) in stages.iter().zip(&self.to_slots) {
            let of_x = rounding_variance(SPARSE_WEIGHT as f64);
            signal *= (stage.radix() as f64).sqrt() * scale / divisor;
            variance += of_x * stage.rounding_variance() / (scale * scale)
                + slot_variance(self.log_n) / (signal * signal);
        }
        (variance, slot_variance(self.log_n) / (2.0 * signal).powi(2))
    }
}
