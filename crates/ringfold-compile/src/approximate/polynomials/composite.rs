//! A piecewise linear function as a line plus, for each kink t, a multiple of (x - t) sign(x - t), with a composite sign.
//!
//! Its products grow with its depth, where those of one polynomial grow with the exponential of it.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use ringfold_ckks::Chebyshev;
use ringfold_ir::Result;

use super::samples::Sampled;
use super::sign::{composite_sign, cost_of_stages, stage_degrees};
use super::{Approximation, Circuit, Cost, Fit, Step};

/// A single polynomial beats a shallower one. Past the deepest, the first gap is lost in rounding.
const DEPTHS: RangeInclusive<usize> = 8..=30;
/// The gap of the sign is narrower than this many times the error.
const GAP_IN_ERRORS: f64 = 32.0;

pub(super) struct Composite(pub Rc<Sampled>);

impl Approximation for Composite {
    fn costs(&self) -> Vec<Cost> {
        let cost = |depth: usize| {
            let one = cost_of_stages(&stage_degrees(depth - 1)).then(Cost::of_products(1, 1));
            Cost { work: one.work * self.0.target.marks.len() as f64, ..one }
        };
        DEPTHS.map(cost).collect()
    }

    fn fit(&self, size: usize) -> Result<Fit> {
        let marks = self.0.target.marks.clone();
        let corners = [&[-1.0], &marks[..], &[1.0]].concat();
        let values = (self.0.target.values)(corners.clone())?;
        let slope = |i: usize| (values[i + 1] - values[i]) / (corners[i + 1] - corners[i]);
        let (sign, sign_error) = composite_sign(DEPTHS.start() + size - 1);
        let (mut constant, mut error, mut circuit, mut sum) =
            (values[1], 0.0, Circuit::default(), None);
        for (i, &kink) in marks.iter().enumerate() {
            let (weight, reach) = ((slope(i + 1) - slope(i)) / 2.0, 1.0 + kink.abs());
            // The first kink carries the line.
            let line = if i == 0 { (slope(0) + slope(marks.len())) / 2.0 } else { 0.0 };
            let mut stages = sign.clone();
            if kink != 0.0 {
                let degree = stages[0].degree();
                let grid = Chebyshev::grid((degree + 1).next_power_of_two());
                let shifted = grid.iter().map(|x| stages[0].value((x - kink) / reach));
                stages[0] = Chebyshev::interpolate(&Vec::from_iter(shifted)).truncated(degree);
            }
            if let Some(last) = stages.last_mut() {
                *last = &(&*last * weight) + &Chebyshev::new([line]);
            }
            constant -= weight * (kink - marks[0]);
            error += weight.abs() * reach * sign_error;
            let factor =
                stages.into_iter().fold(0, |of, stage| circuit.push(Step::Series(of, stage)));
            let distance = circuit.push(Step::Affine(0, 1.0, -kink));
            let term = circuit.push(Step::Product(distance, factor));
            circuit.outer.push(factor);
            sum = Some(sum.map_or(term, |sum| circuit.push(Step::Sum(term, sum))));
        }
        let result = circuit.push(Step::Affine(circuit.steps.len(), 1.0, constant));
        circuit.outer.push(result);

        // Near a kink the sign magnifies an imaginary part by its whole slope, and a stage far from the real line explodes.
        let step = error / 64.0;
        let room = step / Circuit::chain(sign.clone()).value(step);
        let degrees = Vec::from_iter(sign.iter().map(Chebyshev::degree));
        let swings = 1.0 + degrees.iter().map(|&degree| degree as f64).product::<f64>();
        // The error reaches its height in the gap around a kink. Beyond that it is the sign's, times the distance.
        let envelope = move |x: f64| {
            let share = |kink: &f64| {
                let distance = (x - kink).abs() / (1.0 + kink.abs());
                if distance < GAP_IN_ERRORS * error { 1.0 } else { distance }
            };
            marks.iter().map(share).fold(0.0, f64::max)
        };
        let fit = Fit::new(format!("a composite of degrees {degrees:?}"), circuit, error, swings);
        Ok(Fit { envelope: Some(Arc::new(envelope)), imaginary_room: Some(room), ..fit })
    }
}
