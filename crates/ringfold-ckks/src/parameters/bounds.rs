//! Bounds on the noise of each operation that hold for every key and every draw.
//!
//! Each bounds the magnitude of a slot before division by the scale. A slot is a sum of the coefficients times roots of
//! unity, so a polynomial with coefficients up to c has slots up to [`reach`](Parameters::reach) c, and slots multiply.
//! The samplers are cut off, and a secret's coefficients are at most 1, so nothing here rests on a probability.

use ringfold_ring::sample::GAUSSIAN_BOUND;

use super::{Parameters, log2_product};

impl Parameters {
    /// The most noise of an encryption with either key, encoding aside.
    #[doc(hidden)]
    pub fn encryption_noise_bound(&self) -> f64 {
        let error = self.reach() * GAUSSIAN_BOUND as f64;
        let public = error * (1.0 + 2.0 * self.reach());
        error.max(match self.special_primes().first() {
            Some(&prime) => public / prime as f64 + self.rounding_noise_bound(2),
            None => public,
        })
    }

    /// The most noise of rounding each coefficient of so many `components`: 1 for an encoding, 2 or 3 for a rescale.
    #[doc(hidden)]
    pub fn rounding_noise_bound(&self, components: usize) -> f64 {
        // A quotient very near a tie may round the other way.
        0.501 * (1..=components as i32).map(|power| self.reach().powi(power)).sum::<f64>()
    }

    /// The most noise of a key switch at `depth`.
    #[doc(hidden)]
    pub fn key_switch_noise_bound(&self, depth: usize) -> f64 {
        let relative = |ids: std::ops::Range<usize>| {
            ids.len() as f64 / 2.0 * (log2_product(&self.primes()[ids]) - self.log_p()).exp2()
        };
        let digits: f64 = self.digit_prime_ids(depth).map(relative).sum();
        digits * self.reach().powi(2) * GAUSSIAN_BOUND as f64 + self.rounding_noise_bound(2)
    }

    /// The number of roots of unity in a slot's sum.
    fn reach(&self) -> f64 {
        2.0 * self.slots() as f64
    }
}
