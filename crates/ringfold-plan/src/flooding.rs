//! Noise flooding: what decryption must add to results that will be shared, so that they say nothing of the key.
//!
//! After Li, Micciancio, Schultz and Sorrell (CRYPTO 2022), `k` decryptions keep `s` bits of statistical security if each
//! coefficient gains Gaussian noise of deviation `sqrt(24 k) 2^(s/2)` times the Euclidean norm of the error. No slot of
//! the error is larger than a worst-case bound, so neither is that norm.

use ringfold_ckks::{ERROR_DEVIATION, Parameters};
use ringfold_ir::{Error, ErrorKind, Result};

use crate::coarse;

/// Gaussian noise passes this many deviations less than once in 2^28 elements.
const TAIL: f64 = 6.0;
const STATISTICAL_BITS: std::ops::RangeInclusive<u32> = 1..=128;

/// The protection that is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Flooding {
    /// The bits of statistical security: telling one error from another takes about 2 to the power of this many tries.
    pub statistical_bits: u32,
    /// How many runs of the program one secret key may decrypt the results of.
    pub decryptions: u64,
}

impl Flooding {
    /// So many bits for so many decryptions.
    pub fn new(statistical_bits: u32, decryptions: u64) -> Self {
        Self { statistical_bits, decryptions }
    }

    /// Refuses figures that make no sense.
    #[doc(hidden)]
    pub fn check(self) -> Result<()> {
        if STATISTICAL_BITS.contains(&self.statistical_bits) && self.decryptions > 0 {
            return Ok(());
        }
        let Self { statistical_bits, decryptions } = self;
        let (least, most) = STATISTICAL_BITS.into_inner();
        let message = format!(
            "flooding takes {least} to {most} statistical bits and at least one decryption, not {statistical_bits} and {decryptions}"
        );
        Err(Error::new(ErrorKind::Input, message))
    }

    /// The noise for a run whose result ciphertexts have errors of at most `bounds`.
    #[doc(hidden)]
    pub fn sized(self, bounds: &[f64]) -> FloodingPlan {
        let norm = bounds.iter().fold(0.0, |norm: f64, &bound| norm.hypot(bound));
        let factor = (24.0 * self.decryptions as f64).sqrt()
            * (f64::from(self.statistical_bits) / 2.0).exp2();
        // The client file states it, and its every digit would confirm a guess of the weights.
        FloodingPlan { asked: self, deviation: coarse::up(factor * norm) }
    }
}

/// The noise that gives that protection. `select-parameters` writes it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct FloodingPlan {
    /// What was asked for.
    pub asked: Flooding,
    /// The standard deviation of the noise in each coefficient of a result, over that result's scale.
    pub deviation: f64,
}

impl FloodingPlan {
    /// The plan that adds `deviation`.
    #[doc(hidden)]
    pub fn new(asked: Flooding, deviation: f64) -> Self {
        Self { asked, deviation }
    }

    /// The standard deviation that it gives an output.
    #[doc(hidden)]
    pub fn slot_deviation(self, parameters: &Parameters) -> f64 {
        self.deviation * parameters.secret_encryption_noise() / ERROR_DEVIATION
    }

    /// The largest error that it causes, with high probability.
    #[doc(hidden)]
    pub fn error(self, parameters: &Parameters) -> f64 {
        TAIL * self.slot_deviation(parameters)
    }
}
