//! One approximation of a function on [-1, 1]: its circuit, its cost and its error.

use std::fmt;
use std::sync::Arc;

use ringfold_ckks::Chebyshev;

use super::Circuit;
use super::side_by_side::least_top_depth;

/// In products of ciphertexts: a coefficient's product and sum, and a rotation at the level where a series ends.
pub(super) const COEFFICIENT: f64 = 0.04;
pub(super) const LOW_ROTATION: f64 = 0.75;

/// About what a fit takes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Cost {
    pub depth: usize,
    /// In products of ciphertexts.
    pub work: f64,
    /// The depth of its longest series, which no bootstrap can interrupt.
    pub longest: usize,
}

impl Cost {
    /// That of `count` products, of which `depth` follow each other.
    pub(crate) fn of_products(count: usize, depth: usize) -> Self {
        Self { depth, work: count as f64, longest: 1 }
    }

    /// That of a series of `degree`, where the slots hold its argument `copies` times.
    pub(crate) fn of_series(degree: usize, has_parity: bool, copies: usize) -> Self {
        let (depth, halving) = (Chebyshev::least_depth(degree), usize::from(has_parity));
        let baby_giant = |terms: usize| 2.0 * (terms as f64).sqrt() + COEFFICIENT * terms as f64;
        let alone = baby_giant((degree >> halving) + 1) + depth as f64 / 2.0 - 2.5;
        let most = least_top_depth(degree).and_then(|top| depth.checked_sub(top + halving));
        let spread = |bits: usize| {
            let top =
                baby_giant((degree >> (halving + bits)) + 1) + (depth - halving - bits) as f64;
            top + depth as f64 + bits as f64 * (1.0 + LOW_ROTATION) - 5.0
        };
        let bits = 1..=most.unwrap_or(0).min(copies.max(1).ilog2() as usize);
        Self { depth, work: bits.map(spread).fold(alone, f64::min).max(0.0), longest: depth }
    }

    /// This, and then `next`.
    pub(crate) fn then(self, next: Self) -> Self {
        Self {
            depth: self.depth + next.depth,
            work: self.work + next.work,
            longest: self.longest.max(next.longest),
        }
    }
}

/// What decides between fits of different costs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Prices {
    /// One level, in products.
    pub level: f64,
    /// The most depth of one series of a function with kinks.
    pub longest: usize,
}

impl Prices {
    pub(crate) fn of(self, cost: Cost) -> f64 {
        self.level * cost.depth as f64 + cost.work
    }
}

/// The share of its largest error that a fit can reach near a point.
pub(super) type Envelope = Arc<dyn Fn(f64) -> f64 + Send + Sync>;

/// An approximation.
#[derive(Clone)]
pub(crate) struct Fit {
    /// How it is made, in words.
    pub name: String,
    pub circuit: Circuit,
    /// The [`Catalogue`](super::Catalogue) fills it in.
    pub cost: Cost,
    /// The largest error on [-1, 1].
    pub error: f64,
    /// There is none where the error reaches that size everywhere.
    pub envelope: Option<Envelope>,
    /// About how often the error changes sign.
    pub swings: f64,
    /// The largest imaginary part that its argument may have, where a composite sign will magnify it.
    pub imaginary_room: Option<f64>,
    /// Whether the error is that of rounding, so that no larger fit of its kind is better.
    pub is_exact: bool,
}

impl Fit {
    /// A fit whose error swings so often, at one height.
    pub(crate) fn new(name: String, circuit: Circuit, error: f64, swings: f64) -> Self {
        let (cost, envelope, imaginary_room, is_exact) = Default::default();
        Self { name, circuit, cost, error, envelope, swings, imaginary_room, is_exact }
    }

    /// The share of the largest error that the error can reach near `x`.
    pub(crate) fn envelope(&self, x: f64) -> f64 {
        self.envelope.as_ref().map_or(1.0, |share| share(x))
    }
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at depth {}", self.name, self.cost.depth)
    }
}
