use std::sync::Arc;

use ringfold_ckks::Chebyshev;
use ringfold_dialects::Interval;

use super::composite::Composite;
use super::filtered::Filtered;
use super::goldschmidt::Goldschmidt;
use super::least_squares::LeastSquares;
use super::minimax::Minimax;
use super::newton::Newton;
use super::samples::{Sampled, degrees};
use super::side_by_side::{CopyArithmetic, SideBySide};
use super::sign::sign_within;
use super::*;

type Function = fn(f64) -> f64;

fn target(function: Function, kinks: &[f64]) -> TargetFunction {
    TargetFunction {
        values: Box::new(move |points: Vec<f64>| Ok(points.into_iter().map(function).collect())),
        marks: kinks.to_vec(),
        shape: if kinks.is_empty() { Shape::Unknown } else { Shape::PiecewiseLinear },
    }
}

fn sampled(function: Function, kinks: &[f64]) -> std::rc::Rc<Sampled> {
    Sampled::new(target(function, kinks), 1).unwrap().into()
}

fn of_degree(approximation: &dyn Approximation, degree: usize) -> Fit {
    approximation.fit(degrees(13).iter().position(|&own| own == degree).unwrap()).unwrap()
}

fn series(fit: &Fit) -> &Chebyshev {
    let [Step::Series(_, series)] = &fit.circuit.steps[..] else { panic!("{fit}") };
    series
}

/// The largest error at points that no fit has seen, denser towards `focus`. Each is within the envelope.
fn true_error(fit: &Fit, function: impl Fn(f64) -> f64, focus: f64) -> f64 {
    let near = (0..3000).flat_map(|i| [1.0, -1.0].map(|side| focus + side * 0.99f64.powi(i)));
    let all = (0..=5003).map(|i| (f64::from(i) * std::f64::consts::PI / 5003.0).cos());
    let points: Vec<f64> = all.chain(near).filter(|x| x.abs() <= 1.0).collect();
    let error = |(&x, y): (&f64, f64)| {
        let error = (function(x) - y).abs();
        assert!(error <= 1.1 * fit.error * fit.envelope(x), "{fit} at {x}: {error}");
        error
    };
    points.iter().zip(fit.circuit.values(&points)).map(error).fold(0.0, f64::max)
}

#[test]
fn minimax_errors_are_the_known_least_ones() {
    // Bernstein's constant, and Chebyshev's exact errors for a power and for a simple pole.
    let pole = |n: i32| (1.25 - 0.75f64).powi(n) / (1.25 * 1.25 - 1.0);
    let cases: [(Function, usize, f64); 6] = [
        (f64::abs, 63, 0.280_169 / 62.0),
        (f64::abs, 2047, 0.280_169 / 2046.0),
        (|x| (x + 0.6).abs(), 511, 0.8 * 0.280_169 / 511.0),
        (|x| x.powi(9), 7, 2f64.powi(-8)),
        (|x| 1.0 / (1.25 - x), 7, pole(7)),
        (|x| 1.0 / (1.25 - x), 31, pole(31)),
    ];
    for (function, degree, least) in cases {
        let error = of_degree(&Minimax(sampled(function, &[])), degree).error;
        assert!((0.95..1.08).contains(&(error / least)), "degree {degree}: {error}, {least}");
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
        let minimax = Minimax(sampled(function, &[]));
        for degree in [1, 3, 10, 63, 255] {
            let fit = of_degree(&minimax, degree);
            let found = true_error(&fit, function, focus);
            assert!(found <= fit.error && fit.error < 1.1 * found + 1e-13, "{fit}: {found}");
        }
    }
}

#[test]
fn least_squares_has_the_known_peak_and_falls_away_from_the_kink() {
    let relu: Function = |x| x.max(0.0);
    for degree in [63, 448] {
        let fit = of_degree(&LeastSquares(sampled(relu, &[0.0])), degree);
        let (found, peak) =
            (true_error(&fit, relu, 0.0), 1.0 / std::f64::consts::PI / degree as f64);
        assert!(found <= fit.error && (fit.error / peak - 1.0).abs() < 0.03, "{fit}: {found}");
        assert!(fit.envelope(0.3) < 5.0 / degree as f64, "{fit}: {}", fit.envelope(0.3));
    }
}

#[test]
fn a_filter_halves_the_peak_of_least_squares_and_still_falls_away() {
    let cases: [(Function, &[f64]); 3] = [
        (|x| x.max(0.0), &[0.0]),
        (|x| (x + 0.6).abs(), &[-0.6]),
        (|x| x.clamp(-0.5, 0.25), &[-0.5, 0.25]),
    ];
    for (function, kinks) in cases {
        let sampled = sampled(function, kinks);
        let fit = of_degree(&Filtered(sampled.clone()), 448);
        let (found, plain) =
            (true_error(&fit, function, kinks[0]), of_degree(&LeastSquares(sampled), 448).error);
        assert!(found <= fit.error && fit.error < 0.54 * plain, "{fit}: {found}, {plain}");
        assert!(fit.envelope(0.8) < 0.06, "{fit}: {}", fit.envelope(0.8));
    }
}

#[test]
fn the_deepest_filtered_series_are_only_for_spare_slots() {
    let deepest = |copies| {
        let relu = Sampled::new(target(|x| x.max(0.0), &[0.0]), copies).unwrap();
        Filtered(relu.into()).costs().last().unwrap().depth
    };
    assert_eq!([1, 64].map(deepest), [13, 15]);
}

#[test]
fn composites_hold_their_errors_and_gain_most_of_a_bit_a_level() {
    let cases: [(Function, &[f64]); 2] =
        [(|x| x.max(0.0), &[0.0]), (|x| x.clamp(-0.5, 0.25), &[-0.5, 0.25])];
    for (function, kinks) in cases {
        let composite = Composite(sampled(function, kinks));
        for (size, cost) in composite.costs().into_iter().enumerate().skip(2).step_by(5) {
            let fit = composite.fit(size).unwrap();
            let found = true_error(&fit, function, kinks[0]);
            assert!(found <= fit.error && fit.error < 3.0 * found, "{fit}: {found}");
            assert!(fit.error.log2() < 2.0 - 0.8 * cost.depth as f64, "{fit}: {}", fit.error);
            let thrice = fit.circuit.scaled(3.0).value(0.4);
            assert!((thrice - 3.0 * function(0.4)).abs() <= 3.0 * fit.error);
        }
    }
}

#[test]
fn iterations_hold_their_errors_and_reach_rounding() {
    for [low, high] in [[0.05, 1.0], [3.0, 4e3], [1e-4, 30.0]] {
        let (range, mirrored) = (Interval { low, high }, Interval { low: -high, high: -low });
        let cases: [(Box<dyn Approximation>, f64, Interval); 4] = [
            (Box::new(Goldschmidt::new(-1.0, range).unwrap()), -1.0, range),
            (Box::new(Goldschmidt::new(-1.0, mirrored).unwrap()), -1.0, mirrored),
            (Box::new(Newton::new(-0.5, range).unwrap()), -0.5, range),
            (Box::new(Newton::new(0.5, range).unwrap()), 0.5, range),
        ];
        for (iteration, power, range) in cases {
            let function = |x: f64| (range.low + (x + 1.0) / 2.0 * range.width()).powf(power);
            let fits = (0..iteration.costs().len()).map(|size| iteration.fit(size).unwrap());
            let last = fits.into_iter().find(|fit| {
                let found = true_error(fit, function, -range.high.signum());
                assert!(found <= 1.001 * fit.error, "{fit} on {range}: {found}, {}", fit.error);
                fit.is_exact
            });
            assert!(last.is_some(), "{power} on {range}");
        }
    }
}

#[test]
fn the_prices_decide_between_depth_and_products() {
    let cheapest = |target, error, level| -> Arc<Fit> {
        let prices = Prices { level, longest: usize::MAX };
        let request = Request { judge: &|fit| fit.error, error, deepest: 99, prices, trims: true };
        Catalogue::of(target, 1, true).unwrap().cheapest(request, f64::INFINITY).unwrap().unwrap()
    };
    let relu = || target(|x| x.max(0.0), &[0.0]);
    assert!(cheapest(relu(), 3e-4, 100.0).name.starts_with("degree"));
    assert!(cheapest(relu(), 3e-4, 1.0).name.starts_with("a composite"));
    let shape = Shape::Power(-1.0, Interval { low: 0.001, high: 2.001 });
    let reciprocal = TargetFunction { shape, ..target(|x| 1.0 / (x + 1.001), &[]) };
    assert!(cheapest(reciprocal, 1e-2, 12.0).name.ends_with("Goldschmidt steps"));

    let sigmoid: Function = |x| 1.0 / (1.0 + (-4.0 * x).exp());
    let fit = cheapest(target(sigmoid, &[]), 1e-4, 100.0);
    assert!(series(&fit).coefficients().iter().step_by(2).skip(1).all(|&c| c == 0.0));
    let smaller = of_degree(&Minimax(sampled(sigmoid, &[])), series(&fit).degree() - 1);
    assert!(fit.error <= 1e-4 && smaller.error > 1e-4);
}

#[test]
fn a_sign_is_within_its_error_past_its_gap_and_rises_within_it() {
    for (gap, error) in [(0.4, 1e-9), (0.01, 0.02), (3e-6, 1e-3)] {
        let sign = Circuit::chain(sign_within(gap, error).0);
        let beyond = Vec::from_iter((0..=4000).map(|i| gap.powf(f64::from(i) / 4000.0)));
        assert!(sign.values(&beyond).iter().all(|y| (y - 1.0).abs() <= error), "{gap}");
        let inside = Vec::from_iter((0..100).map(|i| gap * f64::from(i) / 100.0));
        assert!(sign.values(&inside).iter().all(|y| (0.0..=1.0 + error).contains(y)), "{gap}");
    }
}

/// Each value is a number for each copy, and its depth.
struct Copies(Vec<(Vec<f64>, usize)>);

impl Copies {
    fn add(&mut self, a: usize, b: &[f64], depth: usize, join: fn(f64, f64) -> f64) -> usize {
        let own = self.0[a].0.iter().zip(b.iter().cycle()).map(|(&a, &b)| join(a, b));
        self.0.push((own.collect(), depth));
        self.0.len() - 1
    }
}

impl CopyArithmetic for Copies {
    type Value = usize;

    fn product(&mut self, a: usize, b: usize) -> usize {
        self.add(a, &self.0[b].0.clone(), self.0[a].1.max(self.0[b].1) + 1, |a, b| a * b)
    }

    fn sum(&mut self, a: usize, b: usize) -> usize {
        self.add(a, &self.0[b].0.clone(), self.0[a].1.max(self.0[b].1), |a, b| a + b)
    }

    fn times(&mut self, a: usize, factors: &[f64]) -> usize {
        let is_free = matches!(factors, [whole] if whole.fract() == 0.0);
        self.add(a, factors, self.0[a].1 + usize::from(!is_free), |a, b| a * b)
    }

    fn plus(&mut self, a: usize, terms: &[f64]) -> usize {
        self.add(a, terms, self.0[a].1, |a, b| a + b)
    }

    fn total(&mut self, a: usize, _: usize) -> usize {
        self.add(a, &[self.0[a].0.iter().sum()], self.0[a].1, |_, sum| sum)
    }
}

#[test]
fn a_series_side_by_side_has_its_values_and_its_depth_for_less_work() {
    let functions: [Function; 3] = [|x| x.max(0.0), |x| x * x.abs(), |x| (x - 0.3).abs()];
    for (function, degree) in
        functions.into_iter().flat_map(|it| [288, 384, 896, 1920].map(|d| (it, d)))
    {
        let whole = series(&of_degree(&LeastSquares(sampled(function, &[])), degree)).clone();
        let split = SideBySide::new(&whole, 64).unwrap();
        assert!(
            split.work() < 0.7 * whole.cost().products as f64 + 0.02 * degree as f64,
            "{degree}"
        );
        for x in [-1.0, -0.61, 0.0, 0.003, 0.3, 0.97] {
            let mut copies = Copies(vec![(vec![x; split.copies()], 0)]);
            let result = split.evaluate(&mut copies, 0);
            let (values, depth) = &copies.0[result];
            assert!(values.iter().all(|y| (y - whole.value(x)).abs() < 1e-11), "{degree} at {x}");
            assert_eq!(*depth, Chebyshev::least_depth(degree));
        }
    }
    let full = series(&of_degree(&LeastSquares(sampled(f64::abs, &[])), 511)).clone();
    assert!(
        SideBySide::new(&full, 64).is_none() && SideBySide::new(&full.truncated(300), 1).is_none()
    );
}
