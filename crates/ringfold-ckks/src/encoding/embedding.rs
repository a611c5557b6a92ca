//! The canonical embedding: slot j of a polynomial m is m(ζ^(5^j)), where ζ = exp(πi/N).
//!
//! A vector of period n is a polynomial of degree under 2n in Y = X^(N/2n). Its coefficients fold
//! into n complex numbers w_k = m_k + i·m_(k+n), and a radix-2 transform of size n maps those to the
//! slots. The order of operations is fixed and nothing is fused, so every platform gets the same bits.

use num_complex::Complex64;

use super::roots::root_of_unity;

/// The generator of the rotations in the Galois group.
pub(crate) const GALOIS_GENERATOR: usize = 5;

/// Twiddle factors for every period up to the number of slots.
pub(crate) struct Embedding {
    /// The stage that joins halves of length h has exp(2πi·5^j / 8h) at index h + j.
    twiddles: Vec<Complex64>,
}

impl Embedding {
    pub(crate) fn new(slots: usize) -> Self {
        let mut twiddles = vec![Complex64::ZERO];
        for half in halves(slots) {
            let order = 8 * half;
            let powers =
                std::iter::successors(Some(1), |power| Some(power * GALOIS_GENERATOR % order));
            twiddles.extend(powers.take(half).map(|power| root_of_unity(power, order)));
        }
        Self { twiddles }
    }

    /// The 2n integer coefficients, in Y, of `scale` times the n `slots`. n is a power of two.
    /// The slots are overwritten.
    pub(crate) fn coefficients(&self, slots: &mut [Complex64], scale: f64) -> Vec<f64> {
        let count = slots.len();
        for half in halves(count).rev() {
            self.stage(slots, half, |low, high, twiddle| {
                (low + high, (low - high) * twiddle.conj())
            });
        }
        let factor = scale / count as f64;
        let mut coefficients = vec![0.0; 2 * count];
        for index in 0..count {
            let folded = slots[reversed(index, count)] * factor;
            coefficients[index] = rounded(folded.re);
            coefficients[index + count] = rounded(folded.im);
        }
        coefficients
    }

    /// The n slots of the polynomial in Y with these 2n coefficients.
    pub(crate) fn slots(&self, coefficients: &[f64]) -> Vec<Complex64> {
        let mut slots = vec![Complex64::ZERO; coefficients.len() / 2];
        self.write_slots(coefficients, &mut slots);
        slots
    }

    /// As [`slots`](Self::slots), into the n `slots`.
    pub(crate) fn write_slots(&self, coefficients: &[f64], slots: &mut [Complex64]) {
        let count = slots.len();
        let fold = |index: usize| Complex64::new(coefficients[index], coefficients[index + count]);
        slots.iter_mut().enumerate().for_each(|(index, slot)| *slot = fold(reversed(index, count)));
        for half in halves(count) {
            self.stage(slots, half, |low, high, twiddle| {
                let turned = high * twiddle;
                (low + turned, low - turned)
            });
        }
    }

    fn stage(
        &self,
        values: &mut [Complex64],
        half: usize,
        butterfly: impl Fn(Complex64, Complex64, Complex64) -> (Complex64, Complex64),
    ) {
        for block in values.chunks_exact_mut(2 * half) {
            let (lows, highs) = block.split_at_mut(half);
            for ((low, high), &twiddle) in lows.iter_mut().zip(highs).zip(&self.twiddles[half..]) {
                (*low, *high) = butterfly(*low, *high, twiddle);
            }
        }
    }
}

/// `x.round_ties_even()`, which is a call into the C library on x86-64. From 2^52 on every double is whole.
fn rounded(x: f64) -> f64 {
    const WHOLE: f64 = (1_u64 << 52) as f64;
    if x.abs() < WHOLE { (x.abs() + WHOLE - WHOLE).copysign(x) } else { x }
}

/// 1, 2, 4 and so on up to `count / 2`.
fn halves(count: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..count.ilog2()).map(|stage| 1 << stage)
}

fn reversed(index: usize, count: usize) -> usize {
    index.reverse_bits().checked_shr(usize::BITS - count.ilog2()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(count: usize) -> Vec<Complex64> {
        (0..count).map(|j| Complex64::new((j * j % 7) as f64 - 3.0, (j % 5) as f64 / 4.0)).collect()
    }

    #[test]
    fn rounding_is_the_standard_librarys() {
        for power in -3..70 {
            for offset in [0.0, 0.25, 0.5, 0.75, 1.5, -0.5, -1.25] {
                let x = 2f64.powi(power) + offset;
                assert_eq!([rounded(x), rounded(-x)], [x, -x].map(f64::round_ties_even));
            }
        }
    }

    #[test]
    fn slots_are_values_at_the_powers_of_five() {
        let (embedding, scale) = (Embedding::new(64), 2f64.powi(45));
        for count in [1, 2, 8, 64] {
            let coefficients = embedding.coefficients(&mut sample(count), scale);
            let decoded = embedding.slots(&coefficients);
            let mut power = 1;
            for (expected, decoded) in sample(count).into_iter().zip(decoded) {
                let angle = std::f64::consts::TAU / (4 * count) as f64;
                let term = |(k, &m): (usize, &f64)| {
                    m * Complex64::cis(angle * (k * power % (4 * count)) as f64)
                };
                let value: Complex64 = coefficients.iter().enumerate().map(term).sum();
                assert!((value / scale - expected).norm() < 1e-12, "period {count}");
                assert!((decoded / scale - expected).norm() < 1e-12, "period {count}");
                power = power * GALOIS_GENERATOR % (4 * count);
            }
        }
    }
}
