//! The noise that each operation adds.
//!
//! Every figure is the standard deviation of the real part of one slot, before division by the
//! scale, averaged over slots and keys. A polynomial of N independent coefficients of variance v
//! gives the real part of a slot a variance of N·v/2. A rounding error has variance 1/12, and a
//! product with the secret multiplies a variance by its expected weight, h = 2N/3.
//!
//! All noise has mean zero. Where it is a product with the secret, it has the tails of a Laplace
//! distribution: the largest of n slots is near ln(n)/√2 deviations, not √(2 ln n).
//!
//! In the conjugate-invariant ring a slot is a sum of N coefficients times 2 cos, and has variance
//! 2N·v; so h = 4N/3 there. A product with the secret is then one of two real Gaussians, and the
//! largest of n slots is near ln(n) deviations.

use super::{Parameters, log2_product};

/// The standard deviation of the error in keys and fresh ciphertexts.
pub const ERROR_DEVIATION: f64 = ringfold_ring::sample::SIGMA;

const ERROR_VARIANCE: f64 = ERROR_DEVIATION * ERROR_DEVIATION;
const ROUNDING_VARIANCE: f64 = 1.0 / 12.0;

impl Parameters {
    /// The noise of an encryption with the secret key, encoding aside.
    #[doc(hidden)]
    pub fn secret_encryption_noise(&self) -> f64 {
        self.slot_deviation(ERROR_VARIANCE)
    }

    /// The noise of an encryption with the public key, encoding aside. Where there are special
    /// primes it is that of one rescale.
    #[doc(hidden)]
    pub fn public_encryption_noise(&self) -> f64 {
        let variance = ERROR_VARIANCE * (1.0 + 2.0 * self.secret_weight());
        self.slot_deviation(match self.special_primes().first() {
            Some(&prime) => variance / (prime as f64).powi(2) + self.rounding_variance(2),
            None => variance,
        })
    }

    /// The noise that a rescale of 2 or 3 components adds, at the scale of its result. It is the
    /// same at every depth, since a group of primes is divided out with a single rounding.
    #[doc(hidden)]
    pub fn rescale_noise(&self, components: usize) -> f64 {
        self.slot_deviation(self.rounding_variance(components))
    }

    /// The noise that a relinearization, rotation, conjugation or key switch at `depth` adds.
    #[doc(hidden)]
    pub fn key_switch_noise(&self, depth: usize) -> f64 {
        let log_p = self.log_p();
        // A raised digit is a sum of one centred term for each of its primes.
        let relative_variance = |ids: std::ops::Range<usize>| {
            ids.len() as f64 * (2.0 * (log2_product(&self.0.primes[ids]) - log_p)).exp2()
        };
        let digits: f64 = self.digit_prime_ids(depth).map(relative_variance).sum();
        let from_keys = digits * ROUNDING_VARIANCE * self.expansion() * ERROR_VARIANCE;
        self.slot_deviation(from_keys + self.rounding_variance(2))
    }

    /// The noise of encoding a real vector that repeats with a power-of-two `period`. It has
    /// 2·`period` - 1 rounded coefficients, whose symmetry puts all of the error in the real part.
    ///
    /// Encoding in `f64` adds an error of about 2^-52 of the values, which this figure leaves out.
    #[doc(hidden)]
    pub fn encoding_noise(&self, period: usize) -> f64 {
        ((2 * period.clamp(1, self.slots()) - 1) as f64 * ROUNDING_VARIANCE).sqrt()
    }

    /// The variance of a whole slot over that of a coefficient.
    fn expansion(&self) -> f64 {
        2.0 * self.slots() as f64
    }

    fn secret_weight(&self) -> f64 {
        2.0 * self.expansion() / 3.0
    }

    /// The variance of r0 + r1·s (+ r2·s²). A slot of s is a complex Gaussian, so E|s|⁴ = 2h²; a
    /// real one gives 3h².
    fn rounding_variance(&self, components: usize) -> f64 {
        let h = self.secret_weight();
        let kurtosis = if self.has_real_slots() { 3.0 } else { 2.0 };
        ROUNDING_VARIANCE * (1.0 + h + if components > 2 { kurtosis * h * h } else { 0.0 })
    }

    fn slot_deviation(&self, coefficient_variance: f64) -> f64 {
        let share = if self.has_real_slots() { 1.0 } else { 0.5 };
        (coefficient_variance * self.expansion() * share).sqrt()
    }
}
