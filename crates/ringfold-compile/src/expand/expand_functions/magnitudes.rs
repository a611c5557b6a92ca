//! How large the elements of a value are on the examples, pooled over the axes along which they do not differ.
//!
//! Magnitudes are in bits: the base 2 logarithm of an absolute value. The elements of one example may move together, so
//! pooling never counts as more examples when sampling noise is judged.

use ndarray::{ArrayD, Axis};
use ringfold_ir::Tensor;

/// With fewer examples, differences between elements say little of the next input.
pub(super) const LEAST_EXAMPLES: usize = 8;
/// A number that differs from the last example's by less than this share has not changed.
const ROUNDING: f64 = 1e-9;

/// What the examples show of one element, or of a group.
#[derive(Clone, Copy)]
pub(super) struct Magnitude {
    /// The least and the greatest absolute value.
    pub least: f64,
    pub most: f64,
    pub has_positive: bool,
    pub has_negative: bool,
    elements: f64,
    numbers: f64,
    /// The numbers that are not 0, and those of them that differ from the example before.
    nonzero: f64,
    changed: f64,
    /// The sums of absolute values, of bits and of squared bits.
    sum: f64,
    bits: f64,
    squared_bits: f64,
    /// The sums of the numbers themselves and of their squares.
    signed: f64,
    squares: f64,
}

impl Magnitude {
    const NONE: Self = Self {
        least: f64::INFINITY,
        most: 0.0,
        has_positive: false,
        has_negative: false,
        elements: 0.0,
        numbers: 0.0,
        nonzero: 0.0,
        changed: 0.0,
        sum: 0.0,
        bits: 0.0,
        squared_bits: 0.0,
        signed: 0.0,
        squares: 0.0,
    };

    fn note(&mut self, number: f64, before: f64) {
        let size = number.abs();
        (self.least, self.most) = (self.least.min(size), self.most.max(size));
        self.has_positive |= number > 0.0;
        self.has_negative |= number < 0.0;
        self.numbers += 1.0;
        self.signed += number;
        self.squares += number * number;
        if size > 0.0 {
            let bits = size.log2();
            self.nonzero += 1.0;
            self.changed += f64::from((number - before).abs() > ROUNDING * size);
            self.sum += size;
            self.bits += bits;
            self.squared_bits += bits * bits;
        }
    }

    fn with(&self, other: &Self) -> Self {
        Self {
            least: self.least.min(other.least),
            most: self.most.max(other.most),
            has_positive: self.has_positive || other.has_positive,
            has_negative: self.has_negative || other.has_negative,
            elements: self.elements + other.elements,
            numbers: self.numbers + other.numbers,
            nonzero: self.nonzero + other.nonzero,
            changed: self.changed + other.changed,
            sum: self.sum + other.sum,
            bits: self.bits + other.bits,
            squared_bits: self.squared_bits + other.squared_bits,
            signed: self.signed + other.signed,
            squares: self.squares + other.squares,
        }
    }

    /// The size of all of `sizes` together.
    pub(super) fn of_all<'a>(sizes: impl IntoIterator<Item = &'a Self>) -> Self {
        sizes.into_iter().fold(Self::NONE, |all, size| all.with(size))
    }

    /// Whether it varied enough to be known: not if it was constant, or nearly always the same or 0.
    pub(super) fn is_known(&self) -> bool {
        self.examples() >= LEAST_EXAMPLES as f64 && self.changed >= self.numbers / 4.0
    }

    /// The examples in which an element was not 0.
    pub(super) fn examples(&self) -> f64 {
        self.nonzero / self.elements
    }

    /// The mean of the bits.
    pub(super) fn level(&self) -> f64 {
        self.bits / self.nonzero
    }

    /// The standard deviation of the bits.
    pub(super) fn deviation(&self) -> f64 {
        (self.squared_bits / self.nonzero - self.level().powi(2)).max(0.0).sqrt()
    }

    /// The greatest absolute value over the mean one, which grows with the weight of the tail.
    pub(super) fn crest(&self) -> f64 {
        self.most * self.numbers / self.sum
    }

    /// The greatest absolute value, or that of so many `deviations` from the mean where the examples fell short of it.
    pub(super) fn reach(&self, deviations: f64) -> f64 {
        let mean = self.signed / self.numbers;
        let variance = (self.squares / self.numbers - mean * mean).max(0.0);
        self.most.max(mean.abs() + deviations * variance.sqrt())
    }

    /// The most by which chance moves the level, for bits of this `deviation`. The factor stays above the quantile
    /// of Student's t for 1 in 5,000.
    pub(super) fn noise(&self, deviation: f64) -> f64 {
        let examples = self.examples();
        (4.0 + 24.0 / (examples - 1.0)) * deviation / examples.sqrt()
    }
}

/// The size of each element of one value.
pub(super) struct Magnitudes {
    pub elements: ArrayD<Magnitude>,
    before: Tensor,
}

impl Magnitudes {
    pub(super) fn new(shape: &[usize]) -> Self {
        let elements = ArrayD::from_elem(shape, Magnitude { elements: 1.0, ..Magnitude::NONE });
        Self { elements, before: Tensor::zeros(shape) }
    }

    /// Adds one example.
    pub(super) fn note(&mut self, tensor: &Tensor) {
        for ((size, &number), &before) in self.elements.iter_mut().zip(tensor).zip(&self.before) {
            size.note(number, before);
        }
        self.before = tensor.clone();
    }

    /// One group for each position along `kept`, in a shape that broadcasts to the value's.
    pub(super) fn along(&self, kept: usize) -> ArrayD<Magnitude> {
        let others = (0..self.elements.ndim()).filter(|&axis| axis != kept).map(Axis);
        others.fold(self.elements.clone(), |groups, axis| {
            groups.fold_axis(axis, Magnitude::NONE, Magnitude::with).insert_axis(axis)
        })
    }

    /// The groups of elements, in a shape that broadcasts to the value's. With `by_sign`, a group has one sign.
    pub(super) fn groups(&self, by_sign: bool) -> ArrayD<Magnitude> {
        let mut groups = self.elements.clone();
        for axis in (0..groups.ndim()).map(Axis) {
            let differs = self.elements.lanes(axis).into_iter().any(|lane| {
                let all = Magnitude::of_all(lane);
                by_sign && all.has_positive && all.has_negative || differ(lane.iter())
            });
            if !differs {
                groups = groups.fold_axis(axis, Magnitude::NONE, Magnitude::with).insert_axis(axis);
            }
        }
        groups
    }
}

/// Whether two known `sizes` lie more than a bit apart, beyond what chance explains.
fn differ<'a>(sizes: impl Iterator<Item = &'a Magnitude>) -> bool {
    let known: Vec<_> = sizes.filter(|size| size.is_known()).collect();
    // Among many elements, some have a small deviation by chance.
    let usual = known.iter().map(|size| size.deviation()).sum::<f64>() / known.len() as f64;
    let (mut floor, mut ceiling) = (f64::NEG_INFINITY, f64::INFINITY);
    for size in known {
        let noise = size.noise(size.deviation().max(usual));
        (floor, ceiling) = (floor.max(size.level() - noise), ceiling.min(size.level() + noise));
    }
    floor > ceiling + 1.0
}
