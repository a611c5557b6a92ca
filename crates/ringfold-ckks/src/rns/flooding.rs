//! Noise flooding: a wide discrete Gaussian on every coefficient of a decryption, to hide the noise under it.
//!
//! A scaled float would leave its low bits empty, and so hide nothing there. This noise is `Σ 2^j g_j`, where `g_j` is
//! a sum of `c_j ≥ 1` fresh samples of the error distribution. Each is wide enough to smooth the lattice of the next,
//! so the sum is a discrete Gaussian of variance `σ² Σ c_j 4^j`, drawn with no branch on a secret.

use ringfold_ring::{Integers, Pointwise, Secrecy, SecretSlice, sample};

use super::{Polynomial, Rns};
use crate::{Domain, Error, Result};

/// The digits that are summed in one `i64`: 4 samples of at most 29 at each of them stay under 2^55.
const WORD_DIGITS: usize = 48;

/// The `c_j`, least significant first, for a variance of `units` σ², or at most 0.6% more where that is over 1024.
fn counts(mut units: f64) -> Vec<u32> {
    let mut counts = Vec::new();
    while units > 1024.0 {
        counts.push(1);
        units /= 4.0;
    }
    // Base 4 with the digits 1 to 4 spells every number without a gap.
    let mut rest = (units.ceil() as u32).max(1);
    while rest > 0 {
        counts.push((rest - 1) % 4 + 1);
        rest = (rest - 1) / 4;
    }
    counts
}

impl Rns {
    /// `a` plus fresh noise from the system's randomness, with at least this `deviation` in each coefficient.
    #[doc(hidden)]
    pub fn flood(&self, a: &Polynomial, deviation: f64) -> Result<Polynomial> {
        let modulus_bits = self.parameters.log_q(a.depth);
        if !(deviation > 0.0 && deviation.log2() < modulus_bits.min(500.0)) {
            return Err(Error::InvalidArgument(format!(
                "noise of deviation {deviation:e} cannot flood a modulus of {modulus_bits:.0} bits"
            )));
        }
        let (degree, counts) =
            (self.parameters.degree(), counts((deviation / sample::SIGMA).powi(2)));
        let mut sum = self.to_domain(a, Domain::Ntt)?;
        for (position, word) in (0..).step_by(WORD_DIGITS).zip(counts.chunks(WORD_DIGITS)) {
            let mut noise = SecretSlice::<i64>::new(degree)?;
            for (digit, &count) in word.iter().enumerate() {
                for _ in 0..count {
                    for (noise, &sample) in noise.iter_mut().zip(&*sample::gaussian(degree)?) {
                        *noise += i64::from(sample) << digit;
                    }
                }
            }
            let noise = self.lift_as(Integers::Wide(&noise), Secrecy::Secret, a.depth, a.basis)?;
            let weights: Vec<_> =
                self.moduli(self.primes_of(a)?).map(|q| q.pow(2, position)).collect();
            let weighted = self.like(&noise, |over, noise| {
                self.device.pointwise(over, Pointwise::MultiplyScalar(noise, &weights))
            })?;
            sum = self.add(&sum, &weighted)?;
        }
        Ok(sum)
    }
}
