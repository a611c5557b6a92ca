//! Secrets, errors and public uniform polynomials.
//!
//! Secret samples come straight from the system's generator, 64 bits for each, so this process
//! holds no state that a fork could repeat. No sample steers a branch or an index, and samples and
//! their random words are wiped on drop and left out of core dumps.

use std::{fmt, ops::Deref};

use rand_chacha::{
    ChaCha12Rng,
    rand_core::{RngCore, SeedableRng},
};
use ringfold_sync::LazyLock;

use crate::{Error, Modulus, Result, SecretSlice};

/// The standard deviation of [`gaussian`].
pub const SIGMA: f64 = 3.19;

/// No Gaussian sample is larger in magnitude: the tail beyond it has mass under `2^-64`.
pub const GAUSSIAN_BOUND: usize = 29;

/// The public seed of uniform polynomials.
pub type Seed = [u8; 32];

/// Small secret coefficients, wiped on drop and left out of `Debug`.
pub struct Samples(SecretSlice<i8>);

impl Deref for Samples {
    type Target = [i8];

    fn deref(&self) -> &[i8] {
        &self.0
    }
}

impl fmt::Debug for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Samples({} hidden)", self.len())
    }
}

fn system_bytes(bytes: &mut [u8]) -> Result<()> {
    getrandom::fill(bytes).map_err(|error| Error::Randomness(error.to_string()))
}

/// A fresh seed from the system.
pub fn seed() -> Result<Seed> {
    let mut seed = Seed::default();
    system_bytes(&mut seed)?;
    Ok(seed)
}

/// Fills `residues` uniformly below `q`, as limb `q` of the public polynomial number `index`.
///
/// The words are ChaCha12's with `seed` as key, `q` as 64-bit nonce and a 64-bit block counter
/// from `index 2^32`, so a limb does not depend on which others are drawn. A little-endian word
/// `x` gives `floor(x q / 2^64)`, and is skipped if `x q mod 2^64` is below `2^64 mod q`.
pub fn uniform(seed: &Seed, index: u32, q: &Modulus, residues: &mut [u64]) {
    let q = q.value();
    let mut stream = ChaCha12Rng::from_seed(*seed);
    stream.set_stream(q);
    stream.set_word_pos(u128::from(index) << 36);
    let threshold = q.wrapping_neg() % q;
    residues.fill_with(|| {
        loop {
            let product = u128::from(stream.next_u64()) * u128::from(q);
            if product as u64 >= threshold {
                break (product >> 64) as u64;
            }
        }
    });
}

/// `count` fresh samples, uniform on `{-1, 0, 1}`.
pub fn ternary(count: usize) -> Result<Samples> {
    draw(count, ternary_of)
}

/// `count` fresh samples of the discrete Gaussian with standard deviation [`SIGMA`].
pub fn gaussian(count: usize) -> Result<Samples> {
    let tails = &*TAILS;
    draw(count, |word| gaussian_of(tails, word))
}

fn draw(count: usize, sample_of: impl Fn(u64) -> i8) -> Result<Samples> {
    let mut samples = SecretSlice::new(count)?;
    let mut words = SecretSlice::<u64>::new(1024)?;
    for chunk in samples.chunks_mut(words.len()) {
        system_bytes(bytemuck::cast_slice_mut(&mut words[..chunk.len()]))?;
        chunk.iter_mut().zip(words.iter()).for_each(|(sample, &word)| *sample = sample_of(word));
    }
    Ok(Samples(samples))
}

/// Each value's probability is within `2^-64` of a third.
fn ternary_of(word: u64) -> i8 {
    ((u128::from(word) * 3) >> 64) as i8 - 1
}

/// Entry `k` is `2^63 P(|x| > k)`. Summing from the far end keeps each entry's relative precision.
static TAILS: LazyLock<[u64; GAUSSIAN_BOUND]> = LazyLock::new(|| {
    let density = |x: usize| (-((x * x) as f64) / (2.0 * SIGMA * SIGMA)).exp();
    let tail = |k: usize| 2.0 * (k + 1..2 * GAUSSIAN_BOUND).rev().map(density).sum::<f64>();
    std::array::from_fn(|k| (tail(k) / (1.0 + tail(0)) * (1u64 << 63) as f64).round() as u64)
});

/// The low bit is the sign; the magnitude counts the tails that the other 63 bits fall under.
fn gaussian_of(tails: &[u64; GAUSSIAN_BOUND], word: u64) -> i8 {
    let magnitude: u64 = tails.iter().map(|&tail| (word >> 1).wrapping_sub(tail) >> 63).sum();
    magnitude as i8 * (1 - 2 * (word & 1) as i8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ternary_words_split_in_thirds() {
        let third = u64::MAX / 3;
        let edges = [0, third, third + 1, 2 * third, 2 * third + 1, u64::MAX];
        assert_eq!(edges.map(ternary_of), [-1, -1, 0, 0, 1, 1]);
    }

    #[test]
    fn the_gaussian_table_has_the_right_variance_and_ends() {
        // The mean of x^2 is the sum of (2k + 1) P(|x| > k).
        let weighted = TAILS.iter().enumerate().map(|(k, &tail)| (2 * k + 1) as f64 * tail as f64);
        assert!((weighted.sum::<f64>() / 2f64.powi(63) - SIGMA * SIGMA).abs() < 1e-12);
        let next = (GAUSSIAN_BOUND + 1) as f64 / SIGMA;
        let beyond = 2.2 * (-next * next / 2.0).exp() / (SIGMA * std::f64::consts::TAU.sqrt());
        assert!(beyond < 2f64.powi(-64));
        for (k, &tail) in (0..).zip(TAILS.iter()) {
            let words = [tail << 1, (tail - 1) << 1, (tail - 1) << 1 | 1];
            assert_eq!(words.map(|word| gaussian_of(&TAILS, word)), [k, k + 1, -k - 1]);
        }
    }
}
