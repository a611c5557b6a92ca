//! The sign function as a chain of small odd polynomials, for comparisons and for |x| = x sign(x).
//!
//! Each stage is the best fit of 1 on [gap, 1]. With an error t it maps that interval to [1 - t, 1 + t], which is
//! scaled to be the next stage's. For |x|, the first gap is chosen to balance the error of x sign(x) inside it against the
//! last stage's t, which bounds the error outside it.

use ringfold_ckks::Chebyshev;

use super::Cost;
use super::remez::{Deviation, Terms, exchange, level};

/// The levels of the largest stage, of degree 31.
const STAGE_DEPTH: usize = 5;
/// What a stage's values stay within, so that noise does not take them out of the next one's interval.
pub(crate) const CEILING: f64 = 0.99;

/// No sign is deeper.
const MOST_DEPTH: usize = 60;
/// A smaller error than this is reached by a last cubic, which squares the error before it.
const LEAST_FITTED_ERROR: f64 = 1e-7;

/// The degrees of the stages that take `depth` levels in all.
pub(super) fn stage_degrees(depth: usize) -> Vec<usize> {
    let count = depth.div_ceil(STAGE_DEPTH);
    (0..count).map(|i| (1 << ((depth + i) / count)) - 1).collect()
}

/// What odd stages of `degrees` take.
pub(crate) fn cost_of_stages(degrees: &[usize]) -> Cost {
    degrees.iter().map(|&degree| Cost::of_series(degree, true, 1)).fold(Cost::default(), Cost::then)
}

/// The shallowest stages that are within `error` of 1 on [`gap`, 1], with a last one of the least degree; and their error.
pub(crate) fn sign_within(gap: f64, error: f64) -> (Vec<Chebyshev>, f64) {
    if error < LEAST_FITTED_ERROR {
        let (mut stages, rough) = sign_within(gap, (error / 2.0).sqrt().max(LEAST_FITTED_ERROR));
        stages.last_mut().into_iter().for_each(|last| *last = &*last * CEILING);
        // (3 s - s^3) / 2, of s = x / CEILING.
        let cubic = CEILING.powi(-3) / 8.0;
        stages.push(Chebyshev::new([0.0, 1.5 / CEILING - 3.0 * cubic, 0.0, -cubic]));
        return (stages, 2.0 * rough * rough);
    }
    // A polynomial of degree d has at most the slope d.
    let mut depth = (-gap.log2()).ceil().max(1.0) as usize;
    let mut best = loop {
        match chain(&stage_degrees(depth), gap) {
            found if found.1 <= error || depth >= MOST_DEPTH => break found,
            _ => depth += 1,
        }
    };
    let mut degrees = stage_degrees(depth);
    while let Some(last) = degrees.last_mut().filter(|last| **last > 3) {
        *last -= 2;
        match chain(&degrees, gap) {
            smaller if smaller.1 <= error => best = smaller,
            _ => break,
        }
    }
    best
}

/// The stages that take `depth` levels in all, and the largest error of x sign(x) on [-1, 1].
pub(super) fn composite_sign(depth: usize) -> (Vec<Chebyshev>, f64) {
    let degrees = stage_degrees(depth);
    let mut best = (Vec::new(), f64::INFINITY);
    let (mut narrow, mut wide) = (-(depth as f64), 0.0);
    for _ in 0..12 {
        let log_gap = (narrow + wide) / 2.0;
        let gap = libm::exp2(log_gap);
        let (stages, outside) = chain(&degrees, gap);
        let inside = error_in_gap(&stages, gap);
        *if inside < outside { &mut narrow } else { &mut wide } = log_gap;
        if inside.max(outside) < best.1 {
            best = (stages, inside.max(outside));
        }
    }
    best
}

/// The stages for `gap`, and the error of their sign beyond it.
fn chain(degrees: &[usize], mut gap: f64) -> (Vec<Chebyshev>, f64) {
    let mut stages: Vec<Chebyshev> = Vec::new();
    let mut error = 0.0;
    for &degree in degrees {
        if let Some(last) = stages.last_mut() {
            let scale = CEILING / (1.0 + error);
            *last = &*last * scale;
            // Beyond this the fit is as good as floats allow, and only worse conditioned.
            gap = (scale * (1.0 - error)).min(0.5);
        }
        let (series, found) = stage(degree, gap);
        stages.push(series);
        error = found;
    }
    (stages, error)
}

/// The odd series of `degree` that is nearest to 1 on [`gap`, 1], and its error.
pub(crate) fn stage(degree: usize, gap: f64) -> (Chebyshev, f64) {
    let spread = |count: usize| -> Vec<f64> {
        let at = |t: f64| (gap * gap + (1.0 - gap * gap) * (1.0 + t) / 2.0).sqrt();
        Chebyshev::grid(count).into_iter().map(at).collect()
    };
    let reference: Vec<_> =
        spread(degree.div_ceil(2)).into_iter().map(|x| Deviation { x, error: 1.0 }).collect();
    let points = spread(4 * degree);
    // What matters for a narrow gap is how far the error stays below 1.
    let is_done = |error: f64, bound: f64| error - bound <= 0.01 * bound.min(1.0 - bound);
    let start = level(&reference, degree, Terms::Odd).0;
    exchange(start, degree, Terms::Odd, |series| turning_points(series, &points), is_done)
}

/// The errors against 1 at the ends of `points` and, to full precision, wherever the series turns between them.
fn turning_points(series: &Chebyshev, points: &[f64]) -> Vec<Deviation> {
    let mut values = points.to_vec();
    series.apply(&mut values);
    let turn = |(x, y): (&[f64], &[f64])| {
        let (mut at, mut step) = (x[1], (x[0] - x[2]) / 4.0);
        let turns = (y[1] > y[0]) == (y[1] > y[2]);
        // Newton's method on differences, over ever shorter steps.
        for _ in 0..if turns { 5 } else { 0 } {
            let [before, middle, after] = [at - step, at, at + step].map(|x| series.value(x));
            let shift = step * (before - after) / (2.0 * (before - 2.0 * middle + after));
            at = if shift.is_finite() { (at + shift).clamp(x[2], x[0]) } else { at };
            step /= 8.0;
        }
        turns.then(|| [at, x[1]])
    };
    let turns = points.windows(3).zip(values.windows(3)).filter_map(turn).flatten();
    let mut all: Vec<f64> = turns.chain([points[0], points[points.len() - 1]]).collect();
    all.sort_by(f64::total_cmp);
    all.into_iter().map(|x| Deviation { x, error: 1.0 - series.value(x) }).collect()
}

/// The largest error of x sign(x) on [0, `gap`], where the chain rises smoothly from 0.
fn error_in_gap(stages: &[Chebyshev], gap: f64) -> f64 {
    let points: Vec<f64> = (1..=256).map(|i| gap * (f64::from(i) / 256.0).powi(2)).collect();
    let mut signs = points.clone();
    stages.iter().for_each(|stage| stage.apply(&mut signs));
    1.01 * points.iter().zip(signs).map(|(x, sign)| x * (1.0 - sign).abs()).fold(0.0, f64::max)
}
