//! A function's values, for fitting single polynomials and measuring their errors.
//!
//! It is sampled on a grid with 32 points to each swing of the error, and at its kinks, where the error has a spike that
//! a grid would step over.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use ringfold_ckks::Chebyshev;
use ringfold_ir::Result;

use super::remez::{Deviation, Terms};
use super::{Cost, TargetFunction};

const POINTS_PER_SWING: usize = 32;
const LEAST_GRID: usize = 2048;
const MAX_KINKS: usize = 16;
/// What the error between the points may add to that at the points.
const BETWEEN_POINTS: f64 = 1.01;
/// Coefficients below this fraction of the function's size are rounding noise.
const NOISE: f64 = 1e-14;

/// A function of many points at once.
type Sampler<'a> = &'a dyn Fn(Vec<f64>) -> Result<Vec<f64>>;

/// Within a depth, degrees are told apart to this fraction of the largest. Finer steps save few products.
const DEGREE_STEPS: usize = 16;

/// The degrees that are tried, up to `depth`.
///
/// High ones are multiples of a power of two. The last coefficient of a minimax fit is large, and only then does it stay in
/// one part of a series that is evaluated side by side. Otherwise it makes large parts that cancel, and magnify noise.
pub(super) fn degrees(depth: usize) -> Vec<usize> {
    let of_depth = |depth: usize| {
        let step = ((1 << depth) / DEGREE_STEPS).max(1);
        let is_round = move |terms: usize| step >= DEGREE_STEPS && terms < 1 << depth;
        let terms = ((1 << (depth - 1)) + step..=1 << depth).step_by(step);
        terms.map(move |terms| terms - usize::from(!is_round(terms)))
    };
    (1..=depth).flat_map(of_depth).collect()
}

/// A function, with its samples for each size of grid that has been needed.
pub(super) struct Sampled {
    pub target: TargetFunction,
    has_parity: bool,
    /// How often the slots hold its argument.
    copies: usize,
    grids: RefCell<BTreeMap<usize, Rc<Samples>>>,
}

impl Sampled {
    pub(super) fn new(target: TargetFunction, copies: usize) -> Result<Self> {
        let own = Self { target, has_parity: false, copies, grids: RefCell::default() };
        Ok(Self { has_parity: own.samples(1)?.terms != Terms::All, ..own })
    }

    /// What a series of each of the [`degrees`] up to `depth` takes.
    pub(super) fn costs(&self, depth: usize) -> Vec<Cost> {
        degrees(depth)
            .into_iter()
            .map(|it| Cost::of_series(it, self.has_parity, self.copies))
            .collect()
    }

    /// The samples that serve `degree`.
    pub(super) fn samples(&self, degree: usize) -> Result<Rc<Samples>> {
        let size = (POINTS_PER_SWING * (degree + 1).next_power_of_two()).max(LEAST_GRID);
        if let Some(known) = self.grids.borrow().get(&size) {
            return Ok(known.clone());
        }
        let made = Rc::new(Samples::new(&self.target.values, size, &self.target.marks)?);
        self.grids.borrow_mut().insert(size, made.clone());
        Ok(made)
    }
}

/// A function's values on a grid and at special points.
pub(super) struct Samples {
    grid: Vec<f64>,
    values: Vec<f64>,
    special: Vec<(f64, f64)>,
    /// The interpolant on the grid, with exact zeros in place of noise.
    pub series: Chebyshev,
    pub terms: Terms,
    noise: f64,
}

impl Samples {
    /// Samples `function` on the grid of `size`, at its kinks, and at those of `marks` that are in [-1, 1].
    fn new(function: Sampler<'_>, size: usize, marks: &[f64]) -> Result<Self> {
        let grid = Chebyshev::grid(size);
        let values = function(grid.clone())?;
        let noise = NOISE * values.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
        let mut points = kinks(function, &grid, &values, noise)?;
        points.extend(marks.iter().filter(|x| x.abs() < 1.0));
        let special = points.iter().copied().zip(function(points.clone())?).collect();

        let clean = |&c: &f64| if c.abs() > noise { c } else { 0.0 };
        let raw = Chebyshev::interpolate(&values);
        let series = Chebyshev::new(raw.coefficients().iter().map(clean).collect::<Vec<_>>());
        // The constant and linear terms are free to break the parity, as in a sigmoid or a ReLU.
        let is_within = |terms: &Terms| {
            series.coefficients().iter().enumerate().skip(2).all(|(k, &c)| terms.has(k) || c == 0.0)
        };
        let terms = [Terms::Even, Terms::Odd].into_iter().find(is_within).unwrap_or(Terms::All);
        Ok(Self { grid, values, special, series, terms, noise })
    }

    /// The most that an error can be which is at most `error` at the points.
    pub(super) fn between_points(&self, error: f64) -> f64 {
        BETWEEN_POINTS * error + self.noise
    }

    /// Whether `error` is so near to rounding that no degree would lower it.
    pub(super) fn is_noise(&self, error: f64) -> bool {
        error <= 32.0 * self.noise
    }

    /// The errors of `series` at the points.
    pub(super) fn deviations(&self, series: &Chebyshev) -> Vec<Deviation> {
        let fitted = series.on_grid(self.grid.len() - 1);
        let mut all: Vec<Deviation> = (0..fitted.len())
            .map(|j| Deviation { x: self.grid[j], error: self.values[j] - fitted[j] })
            .collect();
        for &(x, value) in &self.special {
            let place = all.partition_point(|point| point.x > x);
            all.insert(place, Deviation { x, error: value - series.value(x) });
        }
        all
    }
}

/// The points where the slope jumps: where the second difference stands out from those nearby, then zoomed in on.
fn kinks(function: Sampler<'_>, grid: &[f64], values: &[f64], noise: f64) -> Result<Vec<f64>> {
    const ZOOM: usize = 16;
    let bends = |values: &[f64]| -> Vec<f64> {
        values.windows(3).map(|v| (v[0] - 2.0 * v[1] + v[2]).abs()).collect()
    };
    let mut sharp: Vec<(f64, usize)> = (bends(values).windows(7).enumerate())
        .filter(|(_, b)| b[3] > b[2] && b[3] >= b[4] && b[3] > 2.0 * b[0].max(b[6]) + noise)
        .map(|(j, b)| (b[3], j + 4))
        .collect();
    sharp.sort_by(|a, b| b.0.total_cmp(&a.0));
    // Each is a centre and a radius.
    let mut found: Vec<(f64, f64)> =
        sharp.iter().take(MAX_KINKS).map(|&(_, j)| (grid[j], grid[j] - grid[j + 1])).collect();
    for _ in 0..if found.is_empty() { 0 } else { 8 } {
        let around = |&(centre, radius): &(f64, f64)| {
            (0..=ZOOM).map(move |i| centre + radius * (2.0 * i as f64 / ZOOM as f64 - 1.0))
        };
        let points: Vec<f64> = found.iter().flat_map(around).collect();
        let values = function(points.clone())?;
        for (n, kink) in found.iter_mut().enumerate() {
            let first = n * (ZOOM + 1);
            let bends = bends(&values[first..=first + ZOOM]);
            let sharpest = (0..bends.len()).max_by(|&a, &b| bends[a].total_cmp(&bends[b]));
            *kink = (points[first + 1 + sharpest.unwrap_or(0)], 2.0 * kink.1 / ZOOM as f64);
        }
    }
    Ok(found.into_iter().map(|kink| kink.0).collect())
}
