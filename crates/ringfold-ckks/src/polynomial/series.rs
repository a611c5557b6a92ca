//! The series p(x) = sum of c_k T_k(x), where T_k(cos t) = cos(k t), and its algebra in the clear.
//!
//! On [-1, 1] every T_k stays within 1, so the coefficients are about as small as the values.

use std::ops::{Add, Mul};

/// A polynomial in the Chebyshev basis. Its last coefficient is not zero, unless it is the only one.
#[derive(Clone, Debug, PartialEq)]
pub struct Chebyshev(Vec<f64>);

impl Chebyshev {
    /// The series with these coefficients, that of T_0 first.
    pub fn new(coefficients: impl Into<Vec<f64>>) -> Self {
        let mut coefficients = coefficients.into();
        let degree = coefficients.iter().rposition(|&c| c != 0.0).unwrap_or(0);
        coefficients.resize(degree + 1, 0.0);
        Self(coefficients)
    }

    /// The coefficients, that of T_0 first.
    pub fn coefficients(&self) -> &[f64] {
        &self.0
    }

    /// The degree; 0 for a constant.
    pub fn degree(&self) -> usize {
        self.0.len() - 1
    }

    /// The sum of the coefficients' magnitudes, which bounds the series on [-1, 1].
    pub fn bound(&self) -> f64 {
        self.0.iter().map(|c| c.abs()).sum()
    }

    /// The terms up to `degree`.
    #[must_use]
    #[doc(hidden)]
    pub fn truncated(&self, degree: usize) -> Self {
        Self::new(&self.0[..=degree.min(self.degree())])
    }

    /// The value at `x`.
    pub fn value(&self, x: f64) -> f64 {
        self.clenshaw([x])[0]
    }

    /// Replaces each of `points` with the value there.
    pub fn apply(&self, points: &mut [f64]) {
        let (blocks, rest) = points.as_chunks_mut::<16>();
        blocks.iter_mut().for_each(|block| *block = self.clenshaw(*block));
        rest.iter_mut().for_each(|x| *x = self.value(*x));
    }

    /// Clenshaw's recurrence, on several points at once to hide its latency.
    fn clenshaw<const N: usize>(&self, x: [f64; N]) -> [f64; N] {
        let (mut last, mut before) = ([0.0; N], [0.0; N]);
        for &c in self.0[1..].iter().rev() {
            for i in 0..N {
                (last[i], before[i]) = (2.0 * x[i] * last[i] + (c - before[i]), last[i]);
            }
        }
        std::array::from_fn(|i| x[i] * last[i] + (self.0[0] - before[i]))
    }

    /// The quotient and the remainder by T_`k`, for `k <= degree < 2k`.
    pub(super) fn divide(&self, k: usize) -> (Self, Self) {
        let (mut remainder, mut quotient) = (self.0[..k].to_vec(), self.0[k..].to_vec());
        // T_(k+j) = 2 T_j T_k - T_(k-j)
        for (j, c) in quotient.iter_mut().enumerate().skip(1) {
            remainder[k - j] -= *c;
            *c *= 2.0;
        }
        (Self::new(quotient), Self::new(remainder))
    }
}

impl Add for &Chebyshev {
    type Output = Chebyshev;

    fn add(self, other: Self) -> Chebyshev {
        let mut sum = self.0.clone();
        sum.resize(sum.len().max(other.0.len()), 0.0);
        sum.iter_mut().zip(&other.0).for_each(|(a, b)| *a += b);
        Chebyshev::new(sum)
    }
}

impl Mul<f64> for &Chebyshev {
    type Output = Chebyshev;

    fn mul(self, factor: f64) -> Chebyshev {
        Chebyshev::new(self.0.iter().map(|c| c * factor).collect::<Vec<_>>())
    }
}

impl Mul for &Chebyshev {
    type Output = Chebyshev;

    fn mul(self, other: Self) -> Chebyshev {
        let mut product = vec![0.0; self.degree() + other.degree() + 1];
        // 2 T_i T_j = T_(i+j) + T_|i-j|
        for (i, a) in self.0.iter().enumerate() {
            for (j, b) in other.0.iter().enumerate() {
                product[i + j] += 0.5 * a * b;
                product[i.abs_diff(j)] += 0.5 * a * b;
            }
        }
        Chebyshev::new(product)
    }
}
