//! Bounds for each column or channel of an argument, where these differ in their units.
//!
//! A column's bounds lie around its median, some times as far from it as its furthest example. That factor grows with
//! the weight of the column's tails, with fewer examples, and with more columns, each of which is a chance to refuse an
//! ordinary row. The bounds catch a lost decimal point or a wrong unit, and leave what is nearer to the guard.

use ndarray::Axis;
use ringfold_dialects::Interval;
use ringfold_ir::Tensor;
use ringfold_plan::Columns;

use crate::goal::NARROW_MARGIN;
use ringfold_plan::coarse::to_step;

/// Fewer examples say too little of a column's tails.
const LEAST_EXAMPLES: usize = 32;
/// A longer axis has no bounds of its own, which keeps the client file small.
const MOST_COLUMNS: usize = 4096;
/// An axis has bounds of its own only if some column's are this many times narrower than the argument's.
const LEAST_GAIN: f64 = 4.0;
/// The factor for light tails and the default margin. It grows under this many examples, and over this many columns.
const FACTOR: f64 = 2.5;
const MANY_EXAMPLES: f64 = 400.0;
const FEW_COLUMNS: f64 = 16.0;
/// An argument's own margin grows from this weight of its tails on, and at most this many times.
const LIGHT_TAIL: f64 = 1.5;
const MOST_TAIL_FACTOR: f64 = 4.0;
/// A spread under this share of a column's size, or of the argument's bounds, may be nothing but rounding.
const OWN_ROUNDING: f64 = 1e-6;
const COMMON_ROUNDING: f64 = 1e-12;

/// The bounds along the axis on which the `examples` of one argument differ most in their units, if any does.
/// `common` are the argument's own bounds.
pub(crate) fn estimate(examples: &[&Tensor], common: Interval, margin: f64) -> Option<Columns> {
    let shape = examples.first().filter(|_| examples.len() >= LEAST_EXAMPLES)?.shape();
    let gain = |bounds: &Interval| common.width() / bounds.width();
    let mean_gain = |columns: &Columns| {
        let logarithms = columns.bounds.iter().map(|bounds| libm::log(gain(bounds)));
        logarithms.sum::<f64>() / columns.bounds.len() as f64
    };
    (0..shape.len())
        .filter(|&axis| (2..=MOST_COLUMNS).contains(&shape[axis]))
        .map(|axis| along(axis, examples, common, margin))
        .filter(|columns| columns.bounds.iter().any(|bounds| gain(bounds) >= LEAST_GAIN))
        .max_by(|a, b| mean_gain(a).total_cmp(&mean_gain(b)))
}

fn along(axis: usize, examples: &[&Tensor], common: Interval, margin: f64) -> Columns {
    let spread = |index| {
        let extremes = |example: &&Tensor| Interval::of(example.index_axis(Axis(axis), index));
        Spread::of(&Vec::from_iter(examples.iter().map(extremes)), common)
    };
    let spreads: Vec<_> = (0..examples[0].shape()[axis]).map(spread).collect();
    // One column's examples may happen to show no tail, so each counts as at least as heavy as the typical one.
    let tails = sorted(spreads.iter().flatten().map(|spread| spread.tail));
    let typical = tails.get(tails.len() / 2).map_or(1.0, |tail| tail.max(1.0));
    let factor = FACTOR * margin / NARROW_MARGIN
        * libm::pow((MANY_EXAMPLES / examples.len() as f64).max(1.0), 0.25)
        * libm::pow((spreads.len() as f64 / FEW_COLUMNS).max(1.0), 0.1);
    let bounds = |Spread { median, furthest, tail }: Spread| {
        let reach = furthest * factor * tail.max(typical);
        let end = |end, round| to_step(end, reach / 2.0, round);
        Interval { low: end(median - reach, f64::floor), high: end(median + reach, f64::ceil) }
    };
    let bounds = spreads.into_iter().map(|spread| spread.map_or(common, bounds));
    Columns { axis, bounds: bounds.collect() }.within(common)
}

/// The factor by which the margin of an argument grows where a few of its `examples` lie far out, as standardized rare
/// features do. The next such row may lie further still.
pub(crate) fn tail_factor(examples: &[&Tensor]) -> f64 {
    let extremes = Vec::from_iter(examples.iter().map(|example| Interval::of(*example)));
    let all = extremes.iter().copied().reduce(Interval::hull);
    let spread = all.filter(|_| examples.len() >= LEAST_EXAMPLES);
    let spread = spread.and_then(|all| Spread::of(&extremes, all));
    let factor = spread.map_or(1.0, |spread| spread.tail / LIGHT_TAIL);
    to_step(factor, 0.5, f64::round).clamp(1.0, MOST_TAIL_FACTOR)
}

/// How the examples of one column lie.
struct Spread {
    median: f64,
    /// The distance from there to the furthest value.
    furthest: f64,
    /// That distance over the width that leaves out a tenth at each end: about 1.2 for normal data, more with skew.
    tail: f64,
}

impl Spread {
    /// From the `extremes` of the column in each example, since the values within one example need not be independent.
    /// A column that is nearly always one value has none.
    fn of(extremes: &[Interval], common: Interval) -> Option<Self> {
        let lows = sorted(extremes.iter().map(|own| own.low));
        let highs = sorted(extremes.iter().map(|own| own.high));
        let (last, tenth) = (extremes.len() - 1, extremes.len() / 10);
        let median = lows[last / 2].midpoint(highs[last.div_ceil(2)]);
        let furthest = (highs[last] - median).max(median - lows[0]);
        let bulk = highs[last - tenth] - lows[tenth];
        let rounding = (OWN_ROUNDING * median.abs()).max(COMMON_ROUNDING * common.width());
        (bulk > rounding).then(|| Self { median, furthest, tail: furthest / bulk })
    }
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

#[cfg(test)]
mod tests {
    use rand_chacha::rand_core::RngCore;

    use super::*;
    use crate::goal::probes::generator;

    /// `count` tensors, whose elements `value` makes from their index and two normal draws.
    fn draw(
        count: usize,
        shape: &[usize],
        value: impl Fn(&ndarray::IxDyn, [f64; 2]) -> f64,
    ) -> Vec<Tensor> {
        let mut random = generator(count as u64);
        let mut normals = || {
            let [u, v] = [0, 1].map(|_| (f64::from(random.next_u32()) + 0.5) / 2_f64.powi(32));
            let (radius, angle) = ((-2.0 * u.ln()).sqrt(), std::f64::consts::TAU * v);
            [radius * angle.cos(), radius * angle.sin()]
        };
        (0..count).map(|_| Tensor::from_shape_fn(shape, |at| value(&at, normals()))).collect()
    }

    fn common(examples: &[Tensor]) -> Interval {
        Interval::of(examples.iter().flatten()).widened(NARROW_MARGIN)
    }

    fn estimate(examples: &[Tensor]) -> Option<Columns> {
        super::estimate(&Vec::from_iter(examples), common(examples), NARROW_MARGIN)
    }

    fn refuses(columns: &Columns, row: &Tensor) -> bool {
        row.indexed_iter().any(|(at, &value)| !columns.bounds[at[columns.axis]].contains(value))
    }

    #[test]
    fn a_narrow_column_gets_round_bounds_of_its_own_and_a_steady_one_the_common_ones() {
        let rows = draw(300, &[1, 4], |at, [x, y]| match at[1] {
            0 => 4.6 + x / 2.0,
            1 => 190.0 + 35.0 * x,
            2 => 7.0,
            _ => f64::from(y > 2.0),
        });
        let Columns { axis, bounds } = estimate(&rows).unwrap();
        assert!(axis == 1 && bounds[0].contains(8.0) && !bounds[0].contains(15.0), "{bounds:?}");
        assert_eq!([bounds[0].low.fract(), bounds[0].high.fract()], [0.0; 2]);
        assert_eq!(bounds[2..], [common(&rows); 2]);
    }

    #[test]
    fn the_axis_is_the_one_on_which_units_differ() {
        let unit = |index: usize| [1.0, 100.0, 0.01][index];
        let images = draw(40, &[3, 6, 6], |at, [x, _]| x * unit(at[0]));
        let tables = draw(40, &[20, 3], |at, [x, _]| x * unit(at[1]));
        assert_eq!([&images, &tables].map(|own| estimate(own).unwrap().axis), [0, 1]);
        assert_eq!(estimate(&tables[..LEAST_EXAMPLES - 1]), None);
        assert_eq!(estimate(&draw(200, &[20, 3], |_, [x, _]| x)), None);
        assert_eq!(
            estimate(&draw(40, &[MOST_COLUMNS + 1], |at, [x, _]| x * unit(at[0] % 3))),
            None
        );
    }

    #[test]
    fn examples_always_pass_and_new_rows_nearly_always() {
        let kinds: [fn([f64; 2]) -> f64; 4] = [
            |[x, _]| x,
            |[x, _]| x.exp(),
            |[x, y]| x * (y / 2.0).exp(),
            |[x, y]| if y > 1.0 { x.exp() } else { 0.0 },
        ];
        for kind in kinds {
            let rows = draw(8000, &[12], |at, pair| kind(pair) * 3_f64.powi(at[0] as i32));
            for (count, one_in) in [(100, 150), (400, 2000)] {
                let (mut refused, mut tried) = (0, 0);
                for examples in rows[..4000].chunks(count).take(10) {
                    let (columns, common) = (estimate(examples).unwrap(), common(examples));
                    assert!(!examples.iter().any(|example| refuses(&columns, example)));
                    for row in
                        rows[4000..].iter().filter(|row| row.iter().all(|&x| common.contains(x)))
                    {
                        (refused, tried) =
                            (refused + usize::from(refuses(&columns, row)), tried + 1);
                    }
                }
                assert!(refused * one_in <= tried, "{refused} of {tried} at {count} examples");
            }
        }
    }
}
