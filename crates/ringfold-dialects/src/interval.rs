//! Closed intervals of real numbers.

use std::fmt;

use ringfold_ir::Figure;

/// The numbers from `low` to `high`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// The least.
    pub low: f64,
    /// The greatest.
    pub high: f64,
}

impl Interval {
    /// Every number.
    pub const ALL: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    /// The least interval that holds `values`: everything if one is NaN, and 0 alone if there are none.
    pub fn of<'a>(values: impl IntoIterator<Item = &'a f64>) -> Self {
        let widen = |(low, high, has_nan): (f64, f64, bool), &value: &f64| {
            (
                if value < low { value } else { low },
                if value > high { value } else { high },
                has_nan | value.is_nan(),
            )
        };
        match values.into_iter().fold((f64::INFINITY, f64::NEG_INFINITY, false), widen) {
            (_, _, true) => Self::ALL,
            (low, high, _) if low > high => Self { low: 0.0, high: 0.0 },
            (low, high, _) => Self { low, high },
        }
    }

    /// The least interval that holds both.
    #[must_use]
    pub fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// `high - low`.
    pub fn width(self) -> f64 {
        self.high - self.low
    }

    /// The largest absolute value.
    pub fn magnitude(self) -> f64 {
        self.low.abs().max(self.high.abs())
    }

    /// Whether both ends are finite.
    pub fn is_finite(self) -> bool {
        self.low.is_finite() && self.high.is_finite()
    }

    /// Whether `value` lies inside.
    pub fn contains(self, value: f64) -> bool {
        self.low <= value && value <= self.high
    }

    /// Room for values that are `margin` times as far from the middle, or as large or as small. It never has zero
    /// width: a lone 0 becomes `[-1, 1]`.
    #[must_use]
    pub fn widened(self, margin: f64) -> Self {
        let (middle, reach) = (self.low.midpoint(self.high), self.width() / 2.0 * margin);
        let ends = [self.low * margin, self.high * margin, self.low / margin, self.high / margin];
        let wide = Self::of(&ends).hull(Self { low: middle - reach, high: middle + reach });
        if wide.width() > 0.0 {
            return wide;
        }
        let reach = if middle == 0.0 { 1.0 } else { middle.abs() / 2.0 };
        Self { low: middle - reach, high: middle + reach }
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}, {}]", Figure(self.low), Figure(self.high))
    }
}
