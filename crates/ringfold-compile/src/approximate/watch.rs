//! A range check of the guard, called a watch, and the squarings that make the guard large where a value fails it.
//!
//! A watch has two radii about its centre. Values like the examples lie within `quiet`, and one past `edge` is refused.
//! With y the distance from the centre, the term is T_g(y / quiet)^2 for a power of two g, scaled to be 1 or more from
//! the edge outwards. Within the quiet range it is under 2^-[`HIDDEN_BITS`], so it shows nothing of the value. It is a
//! square, so the terms of several values cannot cancel. Each step is v <- m v^2 - c with a whole m, and takes one level.

use ringfold_dialects::Attribute;
use ringfold_ir::{ErrorKind, NewOp, OpRef, Result};

/// The [`Watch`] on the first operand of an operation, until `place-guard` takes it. An empty one says there is none.
pub(crate) const OPERAND_WATCH: Attribute<Vec<f64>> = Attribute::new("ringfold.operand_watch");
/// On a product of matrices, the position of the operand that has that watch.
pub(crate) const WATCHED_OPERAND: Attribute<usize> = Attribute::new("ringfold.watched_operand");
/// The [`Watch`] on the result.
pub(crate) const RESULT_WATCH: Attribute<Vec<f64>> = Attribute::new("ringfold.result_watch");
/// The largest imaginary part that the first operand may have, where a composite sign will magnify it.
pub(crate) const IMAGINARY_ROOM: Attribute<f64> = Attribute::new("ringfold.imaginary_room");
/// The most by which noise may move the first operand, where a comparison must still fall on the right side.
pub(crate) const NOISE_ROOM: Attribute<f64> = Attribute::new("ringfold.noise_room");

/// The bits by which a term in the quiet range lies under one at the edge.
const HIDDEN_BITS: f64 = 16.0;
/// The same where pinned parameters have no level for more.
const LEAST_HIDDEN_BITS: f64 = 7.5;
/// The share of the way from the largest example to the edge that is quiet.
pub(crate) const QUIET_SHARE: f64 = 1.0 / 3.0;
/// The share of the quiet range, or of its gap to the edge if that is less, by which centres vary from slot to slot.
const DITHER: f64 = 1.0 / 16.0;
/// Whole multipliers keep the steps in range only from an edge up to this.
const WIDEST_UNSCALED: f64 = 1.17;
/// A term is flat if moving the centre changes it by less than this factor. One is bounded up to this size.
const FLAT: f64 = 1.0625;
const MOST_FLAT_TERM: f64 = (1 << 24) as f64;
/// No gap is so narrow that this many squarings would not span it.
const MOST_SQUARINGS: usize = 24;

/// A value must stay within `edge` of `centre`. Ordinary ones are within `quiet` of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Watch {
    pub(crate) centre: f64,
    pub(crate) quiet: f64,
    pub(crate) edge: f64,
    /// The largest size that the value can have while no earlier watch is passed.
    pub(crate) reach: f64,
}

impl Watch {
    /// For values that the examples keep within `seen` of 0.
    pub(crate) fn around_zero(seen: f64, edge: f64, reach: f64) -> Self {
        Self { centre: 0.0, quiet: seen + QUIET_SHARE * (edge - seen), edge, reach }
    }

    /// For values that cannot pass -`side`, which is 1 or -1, and that the examples keep under `seen` towards `side`.
    pub(crate) fn on_one_side(side: f64, seen: f64, edge: f64, reach: f64) -> Self {
        let quiet_end = seen + QUIET_SHARE * (edge - seen);
        let shift = ((1.0 - quiet_end) / 2.0).min(WIDEST_UNSCALED - 1.0);
        Self { centre: -side * shift, quiet: 1.0 - shift, edge: edge + shift, reach }
    }

    /// The watch that `attribute` of `op` holds.
    pub(crate) fn of(attribute: &Attribute<Vec<f64>>, op: OpRef<'_>) -> Result<Option<Self>> {
        match attribute.get(op)?.as_deref() {
            None | Some([]) => Ok(None),
            Some(&[centre, quiet, edge, reach]) if 0.0 <= quiet && quiet < edge => {
                Ok(Some(Self { centre, quiet, edge, reach }))
            }
            Some(_) => Err(op.error(
                ErrorKind::Structure,
                format!("{} needs a centre, a radius, a larger one and a reach", attribute.name()),
            )),
        }
    }

    /// The value of an attribute that holds it.
    pub(crate) fn numbers(self) -> Vec<f64> {
        vec![self.centre, self.quiet, self.edge, self.reach.min(f64::MAX)]
    }

    /// The most by which the centre may be moved in a slot.
    pub(crate) fn dither(self) -> f64 {
        DITHER * (self.edge - self.quiet).min(self.quiet)
    }

    /// The quiet radius and the edge that hold wherever the centre is moved to.
    fn radii(self) -> (f64, f64) {
        (self.quiet + self.dither(), self.edge - self.dither())
    }

    /// Whether the value must first be scaled down, which takes a level.
    pub(crate) fn needs_scaling(self) -> bool {
        self.edge > WIDEST_UNSCALED
    }

    /// The squarings that hide ordinary values, or only just if `lacks_room`.
    pub(crate) fn squarings(self, lacks_room: bool) -> usize {
        let ((quiet, edge), bits) =
            (self.radii(), if lacks_room { LEAST_HIDDEN_BITS } else { HIDDEN_BITS });
        let degree = libm::acosh(libm::exp2(bits / 2.0)) / libm::acosh(edge / quiet);
        (1..MOST_SQUARINGS)
            .find(|count| degree <= f64::from(1 << (count - 1)))
            .unwrap_or(MOST_SQUARINGS)
    }

    /// The levels that its term takes.
    pub(crate) fn levels(self, lacks_room: bool) -> usize {
        self.squarings(lacks_room) + usize::from(self.needs_scaling())
    }

    /// The largest term of `count` steps, if it is bounded, and so flat that moving the centre hardly changes it.
    pub(crate) fn flat_bound(self, factor: f64, count: usize) -> Option<f64> {
        let steps = self.steps(factor, count);
        let term =
            |distance: f64| steps.iter().fold(factor * distance, |v, &(m, c)| m as f64 * v * v - c);
        let is_flat = term(self.edge + self.dither()) < FLAT * term(self.edge);
        Some(term(self.reach + self.centre.abs() + self.dither()))
            .filter(|&most| is_flat && most <= MOST_FLAT_TERM)
    }

    /// The `m` and `c` of each of `count` steps, for a distance from the centre that has been multiplied by `factor`.
    pub(crate) fn steps(self, factor: f64, count: usize) -> Vec<(i64, f64)> {
        // The size of the step's value within the quiet range, and its value at the edge.
        let (quiet, edge) = self.radii();
        let (mut size, mut at_edge) = (factor * quiet, factor * edge);
        let mut steps = Vec::new();
        for _ in 1..count {
            let mean = size * size / 2.0;
            let multiplier = (at_edge * at_edge - mean).recip().floor().max(1.0);
            (size, at_edge) = (multiplier * mean, multiplier * (at_edge * at_edge - mean));
            steps.push((multiplier as i64, size));
        }
        steps.push(((at_edge * at_edge).recip().ceil() as i64, 0.0));
        steps
    }
}

/// What an operation says of its first operand, to be handed on to the one that takes its place.
#[derive(Clone, Default)]
pub(crate) struct OperandMarks {
    pub(crate) watch: Option<Watch>,
    pub(crate) imaginary_room: Option<f64>,
    pub(crate) noise_room: Option<f64>,
}

impl OperandMarks {
    pub(crate) fn of(op: OpRef<'_>) -> Result<Self> {
        Ok(Self {
            watch: Watch::of(&OPERAND_WATCH, op)?,
            imaginary_room: IMAGINARY_ROOM.get(op)?,
            noise_room: NOISE_ROOM.get(op)?,
        })
    }

    pub(crate) fn watching(watch: Option<Watch>) -> Self {
        Self { watch, ..Self::default() }
    }

    /// `op` with these marks.
    pub(crate) fn on(&self, mut op: NewOp) -> NewOp {
        if let Some(watch) = self.watch {
            op = OPERAND_WATCH.on(op, watch.numbers());
        }
        let op = self.noise_room.into_iter().fold(op, |op, room| NOISE_ROOM.on(op, room));
        self.imaginary_room.into_iter().fold(op, |op, room| IMAGINARY_ROOM.on(op, room))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn term(watch: Watch, factor: f64, distance: f64) -> f64 {
        let steps = watch.steps(factor, watch.squarings(false));
        steps.iter().fold(factor * distance, |v, &(m, c)| m as f64 * v * v - c)
    }

    #[test]
    fn terms_are_hidden_in_the_quiet_range_and_raised_from_the_edge_on() {
        let watches = [
            Watch::around_zero(0.0, 0.97, 9.0),
            Watch::around_zero(0.5, 0.97, 9.0),
            Watch::around_zero(0.9996, 0.9999, 9.0),
            Watch::around_zero(0.001, 1.0 / 256.0, 9.0),
            Watch::around_zero(1.0, 16.0, 99.0),
            Watch::on_one_side(1.0, -0.9, 0.97, 9.0),
            Watch::on_one_side(-1.0, 0.999, 0.9995, 9.0),
        ];
        for watch in watches {
            let whole = (!watch.needs_scaling()).then(|| watch.edge.recip().floor().max(1.0));
            for factor in whole.into_iter().chain([watch.edge.recip()]) {
                let (quiet, edge) = watch.radii();
                for share in (-200..=200).map(|i| f64::from(i) / 200.0) {
                    let inside = term(watch, factor, share * quiet);
                    assert!((0.0..=2f64.powi(-15)).contains(&inside), "{watch:?}: {inside}");
                    let outside = term(watch, factor, (edge + share.abs()).copysign(share));
                    assert!(outside >= 1.0 - 1e-9, "{watch:?}: {outside}");
                }
                assert!(term(watch, factor, edge) <= 2.0, "{watch:?}");
            }
        }
    }
}
