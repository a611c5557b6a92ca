//! Finds the sum of exponentials over some axes that a written-out softmax divides by, and writes that softmax.
//!
//! A softmax does not change when its values move together, so a maximum that the source subtracts is dropped, and
//! its tournament with it.

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_dialects::tensor::reduced_axes;
use ringfold_ir::{Result, Value};

use super::exponentials::{Line, Reader, Term};
use crate::emit::Emit;

/// The sum or the mean of `term` over `axes`.
pub(super) struct Total {
    pub term: Term,
    /// The logarithm of the term.
    pub exponent: Line,
    /// What the sum is divided by: 1, or the count for a mean.
    pub divisor: f64,
    /// Whether it broadcasts against its terms as it does with `keepdims`.
    pub is_aligned: bool,
    /// The shape of the terms.
    pub shape: Vec<usize>,
    /// The axes that are summed and have more than one element.
    pub axes: Vec<usize>,
    /// The exponent without what is the same along `axes`.
    logits: Line,
}

impl Total {
    /// The total that `value` is, in any shape, if it is one of a secret.
    pub(super) fn read(reader: Reader<'_>, value: Value) -> Option<Self> {
        let mut inner = value;
        while let Some((Reshape { .. }, &[source])) = reader.parts(inner) {
            inner = source;
        }
        let (axes, summed, is_mean) = match reader.parts(inner)? {
            (Sum { axes, .. }, &[summed]) => (axes, summed, false),
            (Mean { axes, .. }, &[summed]) => (axes, summed, true),
            _ => return None,
        };
        let term = reader.exponential(summed).filter(|_| reader.shapes.is_secret(summed))?;
        let (exponent, shape) = (term.masked_logarithm()?, reader.shapes.shape(summed)?.to_vec());
        let mut axes = reduced_axes(&axes, shape.len())?;
        axes.retain(|&axis| shape[axis] > 1);
        let mut kept = shape.clone();
        axes.iter().for_each(|&axis| kept[axis] = 1);
        let trimmed =
            |shape: &[usize]| Vec::from_iter(shape.iter().copied().skip_while(|&n| n == 1));
        let is_aligned = trimmed(reader.shapes.shape(value)?) == trimmed(&kept);

        let is_level = |own: &[usize]| {
            let at = |axis: &usize| (axis + own.len()).checked_sub(shape.len());
            axes.iter().filter_map(at).all(|axis| own[axis] == 1)
        };
        let is_shift = |value| reader.shapes.shape(value).is_some_and(is_level);
        let mut logits = Line::constant(exponent.offset.clone());
        for (value, slope) in &exponent.slopes {
            let part = match reader.parts(*value).filter(|_| is_level(slope.shape())) {
                Some((Add | Subtract, &[x, shift])) if is_shift(shift) => reader.line(x),
                Some((Add, &[shift, x])) if is_shift(shift) => reader.line(x),
                Some((Subtract, &[shift, x])) if is_shift(shift) => reader.line(x).negated(),
                _ => reader.line(*value),
            };
            logits = logits.plus(&part.times(slope));
        }
        let is_secret = logits.slopes.iter().any(|slope| reader.shapes.is_secret(slope.0));
        if axes.is_empty() || !is_secret {
            return None;
        }
        let count: usize = axes.iter().map(|&axis| shape[axis]).product();
        let divisor = if is_mean { count as f64 } else { 1.0 };
        Some(Self { term, exponent, divisor, is_aligned, shape, axes, logits })
    }

    /// Each term's share of the sum, or the logarithm of that.
    pub(super) fn shares(&self, emit: &mut Emit<'_>, logarithm: bool) -> Result<Value> {
        let along = |axis| if logarithm { LogSoftmax { axis } } else { Softmax { axis } };
        let logits = self.logits.emit(emit)?;
        let logits = emit.broadcast(logits, &self.shape)?;
        if let [axis] = self.axes[..] {
            return emit.op(along(axis as i64), &[logits]);
        }
        // A softmax has one axis, so several are moved to the end and joined.
        let rank = self.shape.len();
        let kept = (0..rank).filter(|axis| !self.axes.contains(axis));
        let order: Vec<usize> = kept.chain(self.axes.iter().copied()).collect();
        let moved = emit.op(permutation(&order), &[logits])?;
        let moved_shape = emit.shape(moved)?;
        let (outer, inner) = moved_shape.split_at(rank - self.axes.len());
        let joined = emit.reshape(moved, &[outer, &[inner.iter().product()]].concat())?;
        let shares = emit.op(along(-1), &[joined])?;
        let shares = emit.reshape(shares, &moved_shape)?;
        let mut back: Vec<usize> = (0..rank).collect();
        back.sort_by_key(|&place| order[place]);
        emit.op(permutation(&back), &[shares])
    }

    /// `log(sum(exp(exponent)))` in `shape`, for an `exponent` that has the same softmax as this one's. It is the gap
    /// between any exponent and its log-softmax.
    pub(super) fn log_sum(
        &self,
        emit: &mut Emit<'_>,
        exponent: &Line,
        shape: &[usize],
    ) -> Result<Value> {
        let (exponent, shares) = (exponent.emit(emit)?, self.shares(emit, true)?);
        let gaps = emit.op(Subtract, &[exponent, shares])?;
        let axes = self.axes.iter().map(|&axis| axis as i64).collect();
        let gap = emit.op(Mean { axes, keepdims: true }, &[gaps])?;
        let gap = emit.reshape(gap, shape)?;
        emit.affine(gap, 1.0, -self.divisor.ln())
    }
}

fn permutation(order: &[usize]) -> Operation {
    Permute { axes: order.iter().map(|&axis| axis as i64).collect() }
}
