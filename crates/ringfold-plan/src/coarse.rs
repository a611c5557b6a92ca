//! Rounds what is measured on the examples and goes into the client file, so that it tells of no single record.

use ringfold_dialects::Interval;

/// A figure is rounded to a step of at most this share of itself.
const SHARE: f64 = 1.0 / 8.0;

/// `value` rounded by `round` to a multiple of 1, 2 or 5 times a power of ten: the largest such step up to `most`.
pub fn to_step(value: f64, most: f64, round: fn(f64) -> f64) -> f64 {
    let exponent = libm::floor(libm::log10(most));
    let unit = libm::pow(10.0, exponent);
    let digit = [5.0, 2.0].into_iter().find(|digit| digit * unit <= most).unwrap_or(1.0);
    // Parsing gives the number that prints as this short decimal, which a product may miss.
    let at = |steps: f64| format!("{}e{exponent}", steps * digit + 0.0).parse().unwrap_or(value);
    let steps = value / unit / digit;
    if at(steps.round()) == value { value } else { at(round(steps)) }
}

/// `size`, which is positive, rounded down.
pub fn down(size: f64) -> f64 {
    to_step(size, SHARE * size, f64::floor).min(size)
}

/// `size`, which is positive, rounded up.
pub fn up(size: f64) -> f64 {
    to_step(size, SHARE * size, f64::ceil).max(size)
}

/// `range` with each end rounded outwards, by a share of that end or of the width, whichever is less. No end changes sign.
pub fn outwards(range: Interval) -> Interval {
    let width = if range.width() > 0.0 { range.width() } else { f64::INFINITY };
    let end = |end: f64, round| to_step(end, SHARE * end.abs().min(width), round);
    range.hull(Interval { low: end(range.low, f64::floor), high: end(range.high, f64::ceil) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_grow_a_little_to_round_ends() {
        let cases = [
            ([12_345.67, 287_654.32], [12_000.0, 300_000.0]),
            ([-0.987, 0.993], [-1.0, 1.0]),
            ([0.0, 0.3], [0.0, 0.3]),
            ([1000.0123, 1000.0345], [1000.012, 1000.036]),
            ([-7.77, -7.77], [-8.0, -7.5]),
            ([0.0, 0.0], [0.0, 0.0]),
            ([3e-200, 7.1e200], [3e-200, 7.5e200]),
        ];
        for ([low, high], expected) in cases {
            let Interval { low, high } = outwards(Interval { low, high });
            assert_eq!([low, high], expected);
        }
        assert_eq!([down(2.8765e-3), up(2.8765e-3), down(1e-3)], [2.8e-3, 3e-3, 1e-3]);
    }
}
