//! The single polynomial of the least mean square error under Chebyshev's weight, which is the truncated series.
//!
//! At a kink its error is 2.3 times the minimax one, but it falls with the distance from there, where the minimax error
//! stays at its height. Few of a layer's neurons are near their kink at once, so the next layer's sums are far more exact.

use std::f64::consts::PI;
use std::rc::Rc;
use std::sync::Arc;

use ringfold_ckks::Chebyshev;
use ringfold_ir::Result;

use super::remez::largest;
use super::samples::{Sampled, Samples, degrees};
use super::{Approximation, Circuit, Cost, Fit};

/// The depth of the largest, of degree 8191.
const MOST_DEPTH: usize = 13;
/// A sample this near to the border of two bands counts for both.
const OVERLAP: f64 = 1.0 / 32.0;

pub(super) struct LeastSquares(pub Rc<Sampled>);

impl Approximation for LeastSquares {
    fn costs(&self) -> Vec<Cost> {
        self.0.costs(MOST_DEPTH)
    }

    fn fit(&self, size: usize) -> Result<Fit> {
        let degree = degrees(MOST_DEPTH)[size];
        let samples = self.0.samples(degree)?;
        Ok(uneven_fit("least squares", samples.series.truncated(degree), degree, &samples))
    }
}

/// The fit that `series` is, with the height of its error at each place. Its degree is at most `degree`.
pub(super) fn uneven_fit(kind: &str, series: Chebyshev, degree: usize, samples: &Samples) -> Fit {
    let deviations = samples.deviations(&series);
    let error = largest(&deviations);
    // The angle of the argument is cut into bands, each of which holds a peak of the error.
    let place = move |x: f64| libm::acos(x.clamp(-1.0, 1.0)) / PI * degree as f64 + 0.5;
    let mut heights = vec![0.0f64; degree + 1];
    for (point, side) in deviations.iter().flat_map(|it| [(it, -OVERLAP), (it, OVERLAP)]) {
        let height = &mut heights[(place(point.x) + side) as usize];
        *height = height.max(point.error.abs() / error);
    }
    let (name, swings) = (format!("{kind} of degree {}", series.degree()), 1.0 + degree as f64);
    let fit = Fit::new(name, Circuit::chain([series]), samples.between_points(error), swings);
    Fit { envelope: Some(Arc::new(move |x| heights[place(x) as usize])), ..fit }
}
