//! The single polynomial of the least largest error, by Remez's exchange from the Chebyshev truncation.
//!
//! It suits every function, and no other fit of its depth has a smaller worst case.

use std::rc::Rc;

use ringfold_ir::Result;

use super::remez::{exchange, largest};
use super::samples::{Sampled, degrees};
use super::{Approximation, Circuit, Cost, Fit};

/// The depth of the largest, of degree 2047. An exchange takes the square of the degree.
const MOST_DEPTH: usize = 11;

pub(super) struct Minimax(pub Rc<Sampled>);

impl Approximation for Minimax {
    fn costs(&self) -> Vec<Cost> {
        self.0.costs(MOST_DEPTH)
    }

    fn fit(&self, size: usize) -> Result<Fit> {
        let degree = degrees(MOST_DEPTH)[size];
        let samples = self.0.samples(degree)?;
        let start = samples.series.truncated(degree);
        let error = largest(&samples.deviations(&start));
        let (series, error) = match samples.is_noise(error) {
            true => (start, error),
            false => exchange(
                start,
                degree,
                samples.terms,
                |series| samples.deviations(series),
                |error, bound| error <= 1.02 * bound,
            ),
        };
        let (name, swings) = (format!("degree {}", series.degree()), 1.0 + series.degree() as f64);
        let fit = Fit::new(name, Circuit::chain([series]), samples.between_points(error), swings);
        Ok(Fit { is_exact: samples.is_noise(fit.error), ..fit })
    }
}
