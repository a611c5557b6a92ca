//! The truncated series with its highest terms raised, which halves its error at a kink.
//!
//! Truncation rounds a kink off, and all the terms that it drops have one sign there. Multiplying the coefficient of T_k by
//! 1 + 1.48 (k / n)^4, for n terms, makes up for them. The largest error is then 1.15 times the minimax one, and still falls
//! with the distance from the kink, at 2.5 times the height of the [least squares](super::least_squares) one. So it suits
//! layers that have few neurons near their kinks at once, and it needs no exchange, whatever the degree.

use std::rc::Rc;

use ringfold_ckks::Chebyshev;
use ringfold_ir::Result;

use super::least_squares::uneven_fit;
use super::samples::{Sampled, degrees};
use super::{Approximation, Cost, Fit};

/// The factor of (k / n)^4 that gives |x| its least largest error.
const LIFT: f64 = 1.48;
/// The depth of the largest.
const MOST_DEPTH: usize = 15;
/// From this depth on, a series is offered only if it takes at most so many products, as it can side by side.
const DEEP: usize = 14;
const MOST_DEEP_WORK: f64 = 64.0;
/// The products that stand for the larger scale that its noise needs. It then wins only where it saves more than that.
const NOISE_WORK: f64 = 12.0;

pub(super) struct Filtered(pub Rc<Sampled>);

impl Filtered {
    /// The degree and the cost of each size.
    fn sizes(&self) -> Vec<(usize, Cost)> {
        let all = degrees(MOST_DEPTH).into_iter().zip(self.0.costs(MOST_DEPTH));
        all.filter(|(_, cost)| cost.depth < DEEP || cost.work <= MOST_DEEP_WORK).collect()
    }
}

impl Approximation for Filtered {
    fn costs(&self) -> Vec<Cost> {
        let with_noise = |(_, cost): (usize, Cost)| Cost { work: cost.work + NOISE_WORK, ..cost };
        self.sizes().into_iter().map(with_noise).collect()
    }

    fn fit(&self, size: usize) -> Result<Fit> {
        let (degree, _) = self.sizes()[size];
        let samples = self.0.samples(degree)?;
        let raised = |(k, coefficient): (usize, &f64)| {
            let square = (k * k) as f64 / ((degree + 1) * (degree + 1)) as f64;
            coefficient * (1.0 + LIFT * square * square)
        };
        let terms = samples.series.coefficients().iter().take(degree + 1).enumerate();
        let series = Chebyshev::new(Vec::from_iter(terms.map(raised)));
        Ok(uneven_fit("a filtered series", series, degree, &samples))
    }

    fn suits_limited_depth(&self) -> bool {
        false
    }
}
