//! Remez's exchange in barycentric form, which takes O(n^2) a round.
//!
//! A round takes points x_i where the error e alternates in sign, and adds to the series the correction d with
//! e(x_i) - d(x_i) = (-1)^i h. No series of that degree has an error below |h|, so the rounds end when the error is
//! near it. Working on corrections keeps rounding in proportion to the error, not to the function.

use ringfold_ckks::Chebyshev;

const MAX_ROUNDS: usize = 24;

/// Which terms a correction may have. With a parity, only points at or above 0 take part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Terms {
    All,
    Even,
    Odd,
}

impl Terms {
    pub(super) fn has(self, k: usize) -> bool {
        self == Self::All || (self == Self::Odd) == (k % 2 == 1)
    }
}

/// The error at a point.
#[derive(Clone, Copy, Debug)]
pub(super) struct Deviation {
    pub x: f64,
    pub error: f64,
}

/// The largest magnitude among `deviations`; infinite if one is not a number.
pub(super) fn largest(deviations: &[Deviation]) -> f64 {
    let size =
        |point: &Deviation| if point.error.is_nan() { f64::INFINITY } else { point.error.abs() };
    deviations.iter().map(size).fold(0.0, f64::max)
}

/// The best series of `degree` that the rounds find from `start`, and its error.
///
/// `measure` gives a series' errors, in the order of the points. `is_done` takes the error and its lower bound.
/// When the exchange breaks down the best so far stands, so the result is never worse than `start`.
pub(super) fn exchange(
    start: Chebyshev,
    degree: usize,
    terms: Terms,
    measure: impl Fn(&Chebyshev) -> Vec<Deviation>,
    is_done: impl Fn(f64, f64) -> bool,
) -> (Chebyshev, f64) {
    let count = (0..=degree).filter(|&k| terms.has(k)).count() + 1;
    let mut deviations = measure(&start);
    let mut best = (start.clone(), largest(&deviations));
    let mut series = start;
    for _ in 0..MAX_ROUNDS {
        ringfold_sync::checkpoint();
        let Some(reference) = alternation(&deviations, terms, count) else { break };
        let (correction, bound) = level(&reference, degree, terms);
        series = &series + &correction;
        deviations = measure(&series);
        let error = largest(&deviations);
        if error < best.1 {
            best = (series.clone(), error);
        }
        if !error.is_finite() || is_done(best.1, bound) {
            break;
        }
    }
    best
}

/// `count` peaks of alternating sign, the highest among them; none if there are fewer.
fn alternation(deviations: &[Deviation], terms: Terms, count: usize) -> Option<Vec<Deviation>> {
    let takes_part = |point: &&Deviation| match terms {
        Terms::All => true,
        Terms::Even => point.x >= 0.0,
        Terms::Odd => point.x > 0.0,
    };
    let mut peaks: Vec<Deviation> = Vec::new();
    for &point in deviations.iter().filter(takes_part) {
        match peaks.last_mut().filter(|last| (last.error < 0.0) == (point.error < 0.0)) {
            Some(last) if point.error.abs() > last.error.abs() => *last = point,
            Some(_) => {}
            None => peaks.push(point),
        }
    }
    // Peaks far beyond the count are rounding noise, which no exchange improves on.
    if peaks.len() < count || peaks.len() > 4 * count + 64 {
        return None;
    }
    while peaks.len() > count {
        let last = peaks.len() - 1;
        let lower =
            |a: usize, b: usize| if peaks[b].error.abs() < peaks[a].error.abs() { b } else { a };
        let lowest = if last == count { lower(0, last) } else { (1..=last).fold(0, lower) };
        // Inside, a peak leaves with a neighbour, so that the signs still alternate.
        let other =
            if lowest == 0 || lowest == last { lowest } else { lower(lowest - 1, lowest + 1) };
        peaks.drain(lowest.min(other)..=lowest.max(other));
    }
    Some(peaks)
}

/// The correction that levels the errors at `reference`, and the magnitude that it leaves them with.
///
/// It is q(x), q(x^2) or x q(x^2), so q is interpolated at nodes x or x^2.
pub(super) fn level(reference: &[Deviation], degree: usize, terms: Terms) -> (Chebyshev, f64) {
    let node = |x: f64| if terms == Terms::All { x } else { 2.0 * x * x };
    let factor = |x: f64| if terms == Terms::Odd { x } else { 1.0 };
    let sign = |i: usize| if i.is_multiple_of(2) { 1.0 } else { -1.0 };
    let nodes: Vec<f64> = reference.iter().map(|point| node(point.x)).collect();
    let weights = barycentric_weights(&nodes);
    let weighted = |value: &dyn Fn(usize) -> f64| -> f64 {
        (0..nodes.len()).map(|i| weights[i] * value(i) / factor(reference[i].x)).sum()
    };
    let height = weighted(&|i| reference[i].error) / weighted(&sign);
    let values: Vec<f64> = (reference.iter().enumerate())
        .map(|(i, point)| (point.error - sign(i) * height) / factor(point.x))
        .collect();

    let interpolant = |at: f64| {
        let (mut above, mut below) = (0.0, 0.0);
        for i in 0..nodes.len() {
            if at == nodes[i] {
                return values[i];
            }
            let term = weights[i] / (at - nodes[i]);
            above += term * values[i];
            below += term;
        }
        above / below
    };
    let grid = Chebyshev::grid((degree + 1).next_power_of_two());
    let samples: Vec<f64> = grid.iter().map(|&x| factor(x) * interpolant(node(x))).collect();
    let series = Chebyshev::interpolate(&samples).truncated(degree);
    let kept =
        series.coefficients().iter().enumerate().map(|(k, &c)| if terms.has(k) { c } else { 0.0 });
    (Chebyshev::new(kept.collect::<Vec<_>>()), height.abs())
}

/// 1 / (the product of a node's distances to the others), up to a common factor.
fn barycentric_weights(nodes: &[f64]) -> Vec<f64> {
    // The exponent is kept apart, since thousands of factors leave the range of a float on the way.
    let product = |(i, &own): (usize, &f64)| {
        let (mut mantissa, mut exponent) = (1.0, 0);
        for block in nodes[..i].chunks(8).chain(nodes[i + 1..].chunks(8)) {
            let (rest, shift) = libm::frexp(block.iter().fold(mantissa, |p, x| p * (own - x)));
            (mantissa, exponent) = (rest, exponent + shift);
        }
        (mantissa, exponent)
    };
    let products: Vec<(f64, i32)> = nodes.iter().enumerate().map(product).collect();
    let least = products.iter().map(|product| product.1).min().unwrap_or(0);
    products
        .iter()
        .map(|&(mantissa, exponent)| libm::ldexp(1.0 / mantissa, least - exponent))
        .collect()
}
