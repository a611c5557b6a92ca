//! The fits of one function by depth, each made when it is first asked for and then kept.
//!
//! Up to depth 11 the fit is the minimax polynomial of degree 2^depth - 1, which no composite of that depth can
//! beat. A piecewise linear function goes on from there with composite signs, whose products grow with the depth
//! and not with its exponential. A plan with bootstraps has levels to spare, and uses composites from depth 8.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use ringfold_ckks::Chebyshev;
use ringfold_ir::Result;

use super::minimax::Samples;
use super::sign::composite_sign;
use super::{Fit, Form};

/// The depth of the largest single polynomial, of degree 2047.
const SINGLE_DEPTH: usize = 11;
/// The same for a function with kinks, where products cost more than levels.
const KINKED_SINGLE_DEPTH: usize = 7;
/// The depth of the largest composite. Beyond it the first gap is lost in rounding.
const COMPOSITE_DEPTH: usize = 30;
/// Within a depth, degrees are told apart to this fraction of the largest. Finer steps save few products.
const DEGREE_STEPS: usize = 16;

/// A function on [-1, 1].
pub(crate) struct TargetFunction {
    /// Its values at many points at once. They are finite, or the call fails.
    pub values: Box<dyn Fn(Vec<f64>) -> Result<Vec<f64>>>,
    /// Points, ascending, where something may happen that a grid would miss.
    pub marks: Vec<f64>,
    /// Whether it is linear between the marks.
    pub is_piecewise_linear: bool,
}

/// The fits of a [`TargetFunction`].
pub(crate) struct FitsByDepth {
    target: TargetFunction,
    /// The depth of its last single polynomial.
    single_depth: usize,
    samples: RefCell<BTreeMap<usize, Arc<Samples>>>,
    by_degree: RefCell<BTreeMap<usize, Arc<Fit>>>,
    composites: RefCell<BTreeMap<usize, Arc<Fit>>>,
}

fn cached<T>(
    cache: &RefCell<BTreeMap<usize, Arc<T>>>,
    key: usize,
    make: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    if let Some(known) = cache.borrow().get(&key) {
        return Ok(known.clone());
    }
    let made = Arc::new(make()?);
    cache.borrow_mut().insert(key, made.clone());
    Ok(made)
}

impl FitsByDepth {
    pub(crate) fn new(mut target: TargetFunction, saves_products: bool) -> Self {
        target.marks.retain(|mark| mark.abs() < 1.0);
        let (samples, by_degree, composites) = Default::default();
        let has_kinks = target.is_piecewise_linear && !target.marks.is_empty();
        let single_depth =
            if saves_products && has_kinks { KINKED_SINGLE_DEPTH } else { SINGLE_DEPTH };
        Self { target, single_depth, samples, by_degree, composites }
    }

    /// The shallowest fit: a line.
    pub(crate) fn first(&self) -> Result<Arc<Fit>> {
        self.single(1)
    }

    /// The shallowest fit that is clearly better than `fit`, if there is one of at most `deepest` levels.
    pub(crate) fn next(&self, fit: &Fit, deepest: usize) -> Result<Option<Arc<Fit>>> {
        if self.samples(1)?.is_noise(fit.error) {
            return Ok(None);
        }
        let has_kinks = self.target.is_piecewise_linear && !self.target.marks.is_empty();
        let last = deepest.min(if has_kinks { COMPOSITE_DEPTH } else { SINGLE_DEPTH });
        self.find(fit.depth + 1..last + 1, 0.9 * fit.error)
    }

    /// The shallowest fit that is within `error`, as `fit` is.
    pub(crate) fn shallowest(&self, fit: Arc<Fit>, error: f64) -> Result<Arc<Fit>> {
        Ok(self.find(1..fit.depth, error)?.unwrap_or(fit))
    }

    /// The fit of the least degree that is as deep as `fit` and, like it, within `error`.
    pub(crate) fn trimmed(&self, mut fit: Arc<Fit>, error: f64) -> Result<Arc<Fit>> {
        if fit.depth > self.single_depth {
            return Ok(fit);
        }
        // Counts of coefficients: too few, and enough.
        let (mut few, mut enough) = (1 << (fit.depth - 1), 1 << fit.depth);
        let step = (enough / DEGREE_STEPS).max(1);
        while enough - few > step {
            let middle = (few + enough) / 2;
            match self.single(middle - 1)? {
                smaller if smaller.error <= error => (fit, enough) = (smaller, middle),
                _ => few = middle,
            }
        }
        Ok(fit)
    }

    fn find(&self, depths: Range<usize>, error: f64) -> Result<Option<Arc<Fit>>> {
        for depth in depths {
            let fit = match depth {
                _ if depth <= self.single_depth => self.single((1 << depth) - 1)?,
                _ => cached(&self.composites, depth, || self.composite(depth))?,
            };
            if fit.error <= error {
                return Ok(Some(fit));
            }
        }
        Ok(None)
    }

    fn samples(&self, degree: usize) -> Result<Arc<Samples>> {
        let size = Samples::size_for(degree);
        cached(&self.samples, size, || Samples::new(&self.target.values, size, &self.target.marks))
    }

    fn single(&self, degree: usize) -> Result<Arc<Fit>> {
        cached(&self.by_degree, degree, || {
            let (series, error) = self.samples(degree)?.fit(degree);
            Ok(Fit { form: Form::Single(series), depth: Chebyshev::least_depth(degree), error })
        })
    }

    /// The function as a line plus, for each kink t, a multiple of (x - t) sign(x - t).
    fn composite(&self, depth: usize) -> Result<Fit> {
        let marks = &self.target.marks;
        let corners = [&[-1.0], &marks[..], &[1.0]].concat();
        let values = (self.target.values)(corners.clone())?;
        let slope = |i: usize| (values[i + 1] - values[i]) / (corners[i + 1] - corners[i]);
        let (sign, sign_error) = composite_sign(depth - 1);
        let (mut constant, mut error, mut kinks) = (values[1], 0.0, Vec::new());
        for (i, &kink) in marks.iter().enumerate() {
            let (weight, reach) = ((slope(i + 1) - slope(i)) / 2.0, 1.0 + kink.abs());
            // The first kink carries the line.
            let line = if i == 0 { (slope(0) + slope(marks.len())) / 2.0 } else { 0.0 };
            let mut stages = sign.clone();
            if kink != 0.0 {
                let degree = stages[0].degree();
                let grid = Chebyshev::grid((degree + 1).next_power_of_two());
                let shifted: Vec<_> =
                    grid.iter().map(|x| stages[0].value((x - kink) / reach)).collect();
                stages[0] = Chebyshev::interpolate(&shifted).truncated(degree);
            }
            if let Some(last) = stages.last_mut() {
                *last = &(&*last * weight) + &Chebyshev::new([line]);
            }
            constant -= weight * (kink - marks[0]);
            error += weight.abs() * reach * sign_error;
            kinks.push((kink, stages));
        }
        Ok(Fit { form: Form::Composite { constant, kinks }, depth, error })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Function = fn(f64) -> f64;

    fn by_depth(function: Function, kinks: &[f64]) -> FitsByDepth {
        let values =
            Box::new(move |points: Vec<f64>| Ok(points.into_iter().map(function).collect()));
        FitsByDepth::new(
            TargetFunction {
                values,
                marks: kinks.to_vec(),
                is_piecewise_linear: !kinks.is_empty(),
            },
            false,
        )
    }

    /// The largest error at points that no fit has seen, denser towards `focus`.
    fn true_error(fit: &Fit, function: Function, focus: f64) -> f64 {
        let near = (0..3000).flat_map(|i| [1.0, -1.0].map(|side| focus + side * 0.99f64.powi(i)));
        let all = (0..=5003).map(|i| (f64::from(i) * std::f64::consts::PI / 5003.0).cos());
        let points: Vec<f64> = all.chain(near).filter(|x| x.abs() <= 1.0).collect();
        let mut values = points.clone();
        fit.apply(&mut values);
        points.iter().zip(values).map(|(&x, y)| (function(x) - y).abs()).fold(0.0, f64::max)
    }

    #[test]
    fn errors_are_the_known_least_ones() {
        // Bernstein's constant, and Chebyshev's exact errors for a power and for a simple pole.
        let pole = |n: i32| (1.25 - 0.75f64).powi(n) / (1.25 * 1.25 - 1.0);
        let cases: [(Function, usize, f64); 5] = [
            (f64::abs, 63, 0.280_169 / 62.0),
            (f64::abs, 2047, 0.280_169 / 2046.0),
            (|x| x.powi(9), 7, 2f64.powi(-8)),
            (|x| 1.0 / (1.25 - x), 7, pole(7)),
            (|x| 1.0 / (1.25 - x), 31, pole(31)),
        ];
        for (function, degree, least) in cases {
            let error = by_depth(function, &[]).single(degree).unwrap().error;
            assert!((0.99..1.04).contains(&(error / least)), "degree {degree}: {error}, {least}");
        }
    }

    #[test]
    fn stated_errors_hold_between_the_points_and_at_hidden_kinks() {
        let cases: [(Function, f64); 5] = [
            (|x| (x + 0.613).max(0.0), -0.613),
            (|x| (3.0 * x).clamp(-0.4, 1.0), 1.0 / 3.0),
            (|x| (x + 1.0).sqrt(), -1.0),
            (|x| (20.0 * x + 7.0).tanh(), -0.35),
            (|x| (x - 0.2).abs().sqrt(), 0.2),
        ];
        for (function, focus) in cases {
            let by_depth = by_depth(function, &[]);
            for degree in [1, 3, 10, 63, 255] {
                let fit = by_depth.single(degree).unwrap();
                let found = true_error(&fit, function, focus);
                assert!(found <= fit.error && fit.error < 1.1 * found + 1e-13, "{fit}: {found}");
            }
        }
    }

    #[test]
    fn a_lopsided_kink_is_fitted_as_well_as_theory_allows() {
        let by_depth = by_depth(|x| (x + 0.6).abs(), &[-0.6]);
        for degree in [127, 511] {
            let ratio = by_depth.single(degree).unwrap().error * degree as f64 / (0.280_169 * 0.8);
            assert!((0.9..1.1).contains(&ratio), "degree {degree}: {ratio}");
        }
    }

    #[test]
    fn parity_is_kept_and_the_degree_is_the_least() {
        let by_depth = by_depth(|x| 1.0 / (1.0 + (-4.0 * x).exp()), &[]);
        let fit = by_depth
            .trimmed(by_depth.shallowest(by_depth.single(255).unwrap(), 1e-4).unwrap(), 1e-4)
            .unwrap();
        let Form::Single(series) = &fit.form else { panic!("{fit}") };
        assert!(series.coefficients().iter().step_by(2).skip(1).all(|&c| c == 0.0));
        assert!(fit.error <= 1e-4 && by_depth.single(series.degree() - 1).unwrap().error > 1e-4);
    }

    #[test]
    fn composites_hold_their_errors_and_gain_most_of_a_bit_a_level() {
        let cases: [(Function, &[f64]); 2] =
            [(|x| x.max(0.0), &[0.0]), (|x| x.clamp(-0.5, 0.25), &[-0.5, 0.25])];
        for (function, kinks) in cases {
            for depth in [12, 16, 21, 26, COMPOSITE_DEPTH] {
                let fit = by_depth(function, kinks).composite(depth).unwrap();
                let found = true_error(&fit, function, kinks[0]);
                assert!(found <= fit.error && fit.error < 3.0 * found, "{fit}: {found}");
                assert!(fit.error.log2() < 2.0 - 0.8 * depth as f64, "{fit}: {}", fit.error);
            }
        }
    }
}
