//! The reciprocal by Goldschmidt's iteration, with Chebyshev's scaling: two products and one level for each step.
//!
//! Let the divisor be c - u for u in [-1, 1]. Then T_2n(c) - T_2n(u) = 2 (T_n(c) - T_n(u)) (T_n(c) + T_n(u)), so the product
//! of the factors T_n(c) + T_n(u) for n = 1, 2, .., 2^(k - 1) is a multiple of the reciprocal, to a relative error of
//! 1 / T_(2^k)(c). No polynomial of that depth has less. Whole multipliers keep every factor near 1 at no level.

use std::ops::RangeInclusive;
use std::sync::Arc;

use ringfold_ckks::Chebyshev;
use ringfold_dialects::Interval;
use ringfold_ir::Result;

use super::{Approximation, Circuit, Cost, Fit, Step};

const STEPS: RangeInclusive<usize> = 3..=18;
/// Whole multipliers cannot bring a larger c back to 1. A series is short there anyway.
const LARGEST_CENTRE: f64 = 1.17;
/// The relative error of rounding, for each unit of the ratio of the interval's ends.
const ROUNDING: f64 = 1e-15;

pub(crate) struct Goldschmidt(Interval);

impl Goldschmidt {
    /// For `x^power` on `range`, if that is a reciprocal whose argument spans a wide range.
    pub(crate) fn new(power: f64, range: Interval) -> Option<Self> {
        let centre = (range.low + range.high).abs() / range.width();
        (power == -1.0 && centre > 1.0 && centre <= LARGEST_CENTRE).then_some(Self(range))
    }
}

impl Approximation for Goldschmidt {
    fn costs(&self) -> Vec<Cost> {
        STEPS.map(|steps| Cost::of_products(2 * (steps - 1), steps)).collect()
    }

    fn fit(&self, size: usize) -> Result<Fit> {
        let (range, steps) = (self.0, STEPS.start() + size);
        let (middle, radius) = (range.low.midpoint(range.high), range.width() / 2.0);
        let mut circuit = Circuit::chain([Chebyshev::new([])]);
        // Value `wave` is `height` T_n(u), and `centre` is `height` T_n(c).
        let (mut wave, mut height, mut centre) = (0, 1.0, middle.abs() / radius);
        let (first, mut product, mut gain) = (Chebyshev::new([centre, -middle.signum()]), 1, 1.0);
        for step in 1..=steps {
            let mean = height * height / 2.0;
            let multiplier = (centre * centre - mean).recip().floor().max(1.0);
            (height, centre) = (multiplier * mean, multiplier * (centre * centre - mean));
            gain *= multiplier;
            if step < steps {
                let square = circuit.push(Step::Product(wave, wave));
                wave = circuit.push(Step::Affine(square, multiplier, -height));
                let factor = circuit.push(Step::Affine(wave, 1.0, centre));
                product = circuit.push(Step::Product(product, factor));
            }
        }
        circuit.steps[0] = Step::Series(0, &first * (gain / centre / radius).copysign(middle));
        let least = middle.abs() - radius;
        let (relative, rounding) = (height / centre, ROUNDING * radius / least);
        let (name, error) = (format!("{steps} Goldschmidt steps"), (relative + rounding) / least);
        Ok(Fit {
            envelope: Some(Arc::new(move |x| least / (middle + radius * x).abs())),
            is_exact: relative < rounding,
            ..Fit::new(name, circuit, error, f64::from(1 << steps))
        })
    }
}
