//! Square roots and their reciprocals by scaled Newton steps from a series: three products and two levels for each step.
//!
//! Let v in (0, 1] be the argument over its upper end, and y an estimate of 1 / sqrt(v). The step y <- y (a - b v y^2) takes
//! z = y sqrt(v) to z (a - b z^2), so a and b are those of the cubic that is nearest to 1 wherever z can be. The first y is
//! likewise an odd polynomial of sqrt(v), over sqrt(v).

use std::ops::RangeInclusive;
use std::sync::Arc;

use ringfold_ckks::Chebyshev;
use ringfold_dialects::Interval;
use ringfold_ir::Result;

use super::side_by_side::halves;
use super::sign::stage;
use super::{Approximation, Circuit, Cost, Fit, Step};

/// The depths of the reciprocal root, and the most of the series that starts it.
const DEPTHS: RangeInclusive<usize> = 6..=24;
const MOST_SEED_DEPTH: usize = 6;
/// A series is short on a narrower interval than this ratio of its ends, and the first y is too large on a wider one.
const RATIOS: RangeInclusive<f64> = 16.0..=1e9;
/// The relative error of rounding, for each unit of that ratio.
const ROUNDING: f64 = 4e-15;

pub(super) struct Newton {
    power: f64,
    range: Interval,
}

impl Newton {
    /// For `x^power` on `range`, if that is a root or its reciprocal whose argument spans a wide range.
    pub(super) fn new(power: f64, range: Interval) -> Option<Self> {
        (power.abs() == 0.5 && RATIOS.contains(&(range.high / range.low)))
            .then_some(Self { power, range })
    }
}

/// The degree of the series and the number of steps for a reciprocal root of `depth`.
fn parts(depth: usize) -> (usize, usize) {
    let steps = depth.saturating_sub(MOST_SEED_DEPTH).div_ceil(2).max(1);
    ((1 << (depth - 2 * steps)) - 1, steps)
}

impl Approximation for Newton {
    fn costs(&self) -> Vec<Cost> {
        let cost = |(degree, steps): (usize, usize)| {
            let last = usize::from(self.power > 0.0);
            Cost::of_series(degree, false, 1)
                .then(Cost::of_products(3 * steps + last, 2 * steps + last))
        };
        DEPTHS.map(parts).map(cost).collect()
    }

    fn fit(&self, size: usize) -> Result<Fit> {
        let (&Self { power, range }, (degree, steps)) = (self, parts(DEPTHS.start() + size));
        let least = range.low / range.high;
        let v = |factor: f64| {
            Step::Affine(0, factor * (1.0 - least) / 2.0, factor * (1.0 + least) / 2.0)
        };
        let (odd, mut error) = stage(2 * degree + 1, least.sqrt());
        let [_, quotient] = halves(&odd);
        let seed = |x: &f64| quotient.value((1.0 - least) * x + least);
        let seed =
            Chebyshev::interpolate(&Vec::from_iter(Chebyshev::grid(degree + 1).iter().map(seed)));
        let (mut circuit, mut y) = (Circuit::chain([seed.truncated(degree)]), 1);
        for step in 1..=steps {
            // The cubic is equal at both ends of [1 - error, 1 + error], and as far above 1 at its peak.
            let sum = 3.0 + error * error;
            let (end, peak) = (2.0 * (1.0 - error * error), 2.0 * (sum / 3.0).powf(1.5));
            let unit = if step == steps && power < 0.0 { range.high.powf(power) } else { 1.0 };
            let b = 2.0 * unit / (peak + end);
            error = (peak - end) / (peak + end);
            let (scaled, square) = (circuit.push(v(-b)), circuit.push(Step::Product(y, y)));
            let scaled = circuit.push(Step::Product(scaled, y));
            let (cubic, linear) = (Step::Product(scaled, square), Step::Affine(y, b * sum, 0.0));
            let (cubic, linear) = (circuit.push(cubic), circuit.push(linear));
            y = circuit.push(Step::Sum(cubic, linear));
        }
        if power > 0.0 {
            let argument = circuit.push(v(range.high.sqrt()));
            circuit.push(Step::Product(argument, y));
        }
        let at = move |x: f64| (range.low + (x + 1.0) / 2.0 * range.width()).powf(power);
        let (largest, rounding) = (at(-1.0).max(at(1.0)), ROUNDING / least);
        let name = format!("degree {degree} and {}", ringfold_ir::Counted(steps, "Newton step"));
        let swings = degree as f64 * 3f64.powi(steps as i32);
        Ok(Fit {
            envelope: Some(Arc::new(move |x| at(x) / largest)),
            is_exact: error < rounding,
            ..Fit::new(name, circuit, (1.02 * error + rounding) * largest, swings)
        })
    }
}
