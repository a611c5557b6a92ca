//! Step functions as sums of bits: flags that the client sends, and comparisons that the server makes.

use ringfold_dialects::table::{Column, UNKNOWN};
use ringfold_dialects::tensor::float_order::key;

use super::steps::{Steps, is_marker, pieces};

/// A number that is 1 or 0. A threshold stands as its [`key`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Bit {
    /// This cell is no more than the threshold, and not missing.
    AtMost(usize, u64),
    /// This cell holds its category at this position.
    Category(usize, usize),
    Missing(usize),
    /// This feature of an ensemble, which is no function of one cell, is more than the threshold.
    Above(usize, u64),
}

/// A constant plus multiples of bits.
#[derive(Clone, Debug, Default)]
pub(super) struct Sum {
    pub constant: f64,
    pub terms: Vec<(Bit, f64)>,
}

/// What a step function is at values that are none of the categories of `column`, if that is one number.
fn off_categories(steps: &Steps, column: &Column) -> Option<f64> {
    if column.is_closed {
        return Some(steps.at(*column.categories().first()?));
    }
    if column.texts.is_some() {
        return Some(steps.at(UNKNOWN));
    }
    let is_own = |(low, high): (f64, f64)| {
        column.has_category(low) && (low == high || column.is_single && low as f32 == high as f32)
    };
    let is_other = |&(piece, _): &((f64, f64), &f64)| !is_own(piece);
    let mut others = pieces(&steps.cuts).zip(&steps.values).filter(is_other).map(|it| *it.1);
    let first = others.next()?;
    others.all(|other| other.total_cmp(&first).is_eq()).then_some(first)
}

/// Makes `column` refuse the values at which `steps` is not finite, as far as it can, and find its marker as `steps` does.
pub(super) fn narrow(steps: &Steps, column: &mut Column) {
    column.is_single |= pieces(&steps.cuts).any(|it| it.0 < it.1 && is_marker(it, column.marker()));
    column.takes_missing &= steps.missing.is_finite();
    let has_categories = column.texts.is_some() || !column.numbers.is_empty();
    column.is_closed |= has_categories && steps.values.iter().any(|value| !value.is_finite());
}

impl Sum {
    /// Adds `steps` of `cell`, for all values that its `column` accepts.
    pub(super) fn add(&mut self, steps: &Steps, cell: usize, column: &Column) {
        let others = off_categories(steps, column);
        let is_compared = others.is_none() && !steps.cuts.is_empty();
        let base = match others {
            Some(base) => {
                let term = |(at, value)| (Bit::Category(cell, at), steps.at(value) - base);
                self.terms.extend(column.categories().into_iter().enumerate().map(term));
                base
            }
            None => self.add_jumps(steps, |cut| Bit::AtMost(cell, cut)),
        };
        // Where a cell is compared anyway, one more comparison costs less than a ciphertext of flags.
        if column.takes_missing && is_compared {
            self.constant += steps.missing - base;
            self.terms.push((Bit::AtMost(cell, key(f64::INFINITY)), base - steps.missing));
        } else if column.takes_missing {
            self.terms.push((Bit::Missing(cell), steps.missing - base));
        }
        self.constant += base;
        self.terms.retain(|term| term.1 != 0.0);
    }

    /// Adds `steps` of a `feature` that is compared under a gap.
    pub(super) fn add_compared(&mut self, steps: &Steps, feature: usize) {
        self.add_jumps(&steps.map(|value| -value), |cut| Bit::Above(feature, cut));
        self.constant += steps.values[0];
    }

    /// Adds a term for each fall of `steps`, and gives its last value.
    fn add_jumps(&mut self, steps: &Steps, bit: impl Fn(u64) -> Bit) -> f64 {
        let jumps = steps.cuts.iter().zip(steps.values.windows(2));
        self.terms.extend(jumps.map(|(&cut, sides)| (bit(key(cut)), sides[0] - sides[1])));
        steps.values[steps.cuts.len()]
    }

    pub(super) fn is_finite(&self) -> bool {
        self.constant.is_finite() && self.terms.iter().all(|term| term.1.is_finite())
    }
}
