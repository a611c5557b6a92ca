//! Slots in the clear, and the arithmetic of ciphertexts on them.

use std::fmt;
use std::sync::Arc;

use num_complex::Complex64;
use zeroize::Zeroize;

use crate::encoding::{largest_part, wipe};

/// One period of the slots, whose length is a power of two. Clones share it, and the last one wipes it.
#[derive(Clone)]
pub(crate) struct Slots(Arc<Period>);

struct Period {
    values: Vec<Complex64>,
    peak: f64,
}

impl Drop for Period {
    fn drop(&mut self) {
        wipe(&mut self.values);
        self.peak.zeroize();
    }
}

impl Slots {
    pub(crate) fn new(values: Vec<Complex64>) -> Self {
        debug_assert!(values.len().is_power_of_two());
        Self(Arc::new(Period { peak: largest_part(values.iter().copied()), values }))
    }

    pub(crate) fn period(&self) -> &[Complex64] {
        &self.0.values
    }

    /// The value of slot `index`, which may lie past the first period.
    pub(super) fn at(&self, index: usize) -> Complex64 {
        self.period()[index & (self.period().len() - 1)]
    }

    /// The largest real or imaginary part.
    pub(super) fn peak(&self) -> f64 {
        self.0.peak
    }

    pub(crate) fn map(&self, f: impl Fn(Complex64) -> Complex64) -> Self {
        Self::new(self.period().iter().map(|&value| f(value)).collect())
    }

    pub(crate) fn zip(&self, other: &Self, f: impl Fn(Complex64, Complex64) -> Complex64) -> Self {
        let (a, b) = (self.period(), other.period());
        if a.len() == b.len() {
            return Self::new(a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect());
        }
        Self::new((0..a.len().max(b.len())).map(|i| f(self.at(i), other.at(i))).collect())
    }

    /// `numpy.roll`.
    pub(crate) fn rolled(&self, step: i64) -> Self {
        let period = self.period();
        let (head, tail) = period.split_at(period.len() - self.shift(step));
        Self(Arc::new(Period { values: [tail, head].concat(), peak: self.peak() }))
    }

    /// `Σ diagonal · roll(self, step)`.
    pub(crate) fn transformed(&self, diagonals: &[(i64, Self)]) -> Self {
        let periods = diagonals.iter().map(|(_, diagonal)| diagonal.period().len());
        let mut sums = vec![Complex64::ZERO; periods.fold(self.period().len(), usize::max)];
        for (step, diagonal) in diagonals {
            let shift = self.shift(*step);
            for (i, sum) in sums.iter_mut().enumerate() {
                *sum += diagonal.at(i) * self.at(i.wrapping_sub(shift));
            }
        }
        Self::new(sums)
    }

    fn shift(&self, step: i64) -> usize {
        step.rem_euclid(self.period().len() as i64) as usize
    }
}

/// Shows nothing of the content.
impl fmt::Debug for Slots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Slots")
    }
}
