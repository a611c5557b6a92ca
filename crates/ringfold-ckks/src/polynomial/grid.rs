//! Passing between a series and its values at the points cos(pi j / size), j = 0..=size.
//!
//! Both ways are the same cosine transform. Its order of operations is fixed, so every machine gets the same bits.

use std::f64::consts::PI;

use num_complex::Complex64;

use super::Chebyshev;

impl Chebyshev {
    /// The `size + 1` points of a grid, from 1 down to -1. They are exactly symmetric about 0.
    pub fn grid(size: usize) -> Vec<f64> {
        let size = size as f64;
        (0..=size as usize).map(|j| libm::sin(PI * (0.5 * size - j as f64) / size)).collect()
    }

    /// The series that takes `values` on a [grid](Self::grid).
    ///
    /// # Panics
    /// Unless the grid's size is a power of two.
    pub fn interpolate(values: &[f64]) -> Self {
        let size = values.len() - 1;
        let mut coefficients = cosine_transform(values);
        coefficients.iter_mut().for_each(|c| *c /= size as f64);
        coefficients[0] /= 2.0;
        coefficients[size] /= 2.0;
        Self::new(coefficients)
    }

    /// The values on the [grid](Self::grid) of `size`.
    ///
    /// # Panics
    /// Unless `size` is a power of two above the degree.
    #[doc(hidden)]
    pub fn on_grid(&self, size: usize) -> Vec<f64> {
        assert!(self.degree() < size, "a grid of {size} cannot hold degree {}", self.degree());
        let mut halves: Vec<f64> = self.coefficients().iter().map(|c| c / 2.0).collect();
        halves[0] *= 2.0;
        halves.resize(size + 1, 0.0);
        cosine_transform(&halves)
    }
}

/// The Fourier transform of the even extension of `values`, up to the middle.
fn cosine_transform(values: &[f64]) -> Vec<f64> {
    let size = values.len() - 1;
    assert!(size.is_power_of_two(), "a grid's size must be a power of two, not {size}");
    let length = 2 * size;
    let cosines = Chebyshev::grid(size.max(2));
    let root = |j: usize| Complex64::new(cosines[j], cosines[j.abs_diff(size.max(2) / 2)]);
    let reversed = |i: usize| i.reverse_bits() >> (usize::BITS - length.ilog2());
    let mut data: Vec<Complex64> =
        (0..length).map(reversed).map(|i| values[i.min(length - i)].into()).collect();
    for half in (0..length.ilog2()).map(|stage| 1 << stage) {
        let roots: Vec<_> = (0..half).map(|j| root(j * (size / half))).collect();
        for block in data.chunks_exact_mut(2 * half) {
            let (low, high) = block.split_at_mut(half);
            for ((a, b), root) in low.iter_mut().zip(high).zip(&roots) {
                let turned = *b * root;
                (*a, *b) = (*a + turned, *a - turned);
            }
        }
    }
    data[..=size].iter().map(|z| z.re).collect()
}
