//! Maxima and minima by max(a, b) = b + relu(a - b).
//!
//! The candidates of a reduction or a pool are laid along a new first axis. Each round of a tournament plays one half
//! of that axis against the other, so a round is one ReLU however many pairs it has.

use std::collections::VecDeque;

use ringfold_dialects::tensor::{Operation, reduced_axes};
use ringfold_ir::{Error, ErrorKind, OpRef, Result, Value};

use super::Expansion;

/// Each tap of a pool is a tensor of its own where they are so few, or have so many elements, that laying them along one
/// axis would save less than it costs.
const FEW_TAPS: usize = 3;
const MANY_ELEMENTS: usize = 1 << 10;

#[derive(Clone, Copy)]
pub(super) enum Extreme {
    Max,
    Min,
}

impl Expansion<'_, '_> {
    pub(super) fn extreme_of_pair(&mut self, extreme: Extreme) -> Result<Value> {
        let (a, b) = (self.operands[0], self.operands[1]);
        let (secret, other) = if self.emit.shapes.is_secret(a) { (a, b) } else { (b, a) };
        let clamp = match (self.emit.shapes.uniform(other), extreme) {
            (None, _) => return self.play(extreme, secret, other),
            (min, Extreme::Max) => Operation::Clamp { min, max: None },
            (max, Extreme::Min) => Operation::Clamp { min: None, max },
        };
        let value = self.emit.op(clamp, &[secret])?;
        self.filling_result(value)
    }

    pub(super) fn extreme_over_axes(&mut self, extreme: Extreme, axes: &[i64]) -> Result<Value> {
        let (shape, result) = (self.emit.shape(self.operands[0])?, self.emit.shape(self.result)?);
        let taken = reduced_axes(axes, shape.len()).unwrap_or_default();
        let kept = (0..shape.len()).filter(|axis| !taken.contains(axis));
        let axes = taken.iter().copied().chain(kept).map(|axis| axis as i64).collect();
        let moved = self.emit.op(Operation::Permute { axes }, self.operands)?;
        let count = taken.iter().map(|&axis| shape[axis]).product();
        let candidates = self.emit.reshape(moved, &[&[count], &result[..]].concat())?;
        self.tournament(extreme, candidates)
    }

    /// The pool along one axis after another, which takes the fewest comparisons. A ReLU before it goes behind it, where
    /// there are fewer elements.
    pub(super) fn max_pool(&mut self, pool: &Operation) -> Result<Value> {
        let (program, operand) = (&self.emit.compilation.program, self.operands[0]);
        let is_own_relu = |op: &OpRef<'_>| {
            matches!(Operation::of(*op), Ok(Operation::Relu)) && program.uses(operand).len() == 1
        };
        let rectified =
            program.producer(operand).filter(is_own_relu).map(|op| (op.id(), op.operands()[0]));
        let (mut value, shape) = (operand, self.emit.shape(operand)?);
        if let Some((relu, argument)) = rectified {
            self.emit.compilation.program.replace_op(relu, &[argument]);
            value = argument;
        }
        let axes = pool.window(&[&shape])?.axes;
        for (own, axis) in axes.iter().zip(shape.len() - axes.len()..) {
            let count = (0..own.output).map(|index| own.taps(index).len()).max().unwrap_or(1);
            // A window with fewer taps, at an edge, repeats its nearest.
            let tap = |(tap, index): (usize, usize)| {
                let nearest = own.taps(index).min_by_key(|it| it.0.abs_diff(tap));
                let chosen = if own.kernel == Some(count) {
                    nearest
                } else {
                    own.taps(index).take(tap + 1).last()
                };
                let empty =
                    || Error::new(ErrorKind::Input, "a window of this pool holds only padding");
                Ok(chosen.ok_or_else(empty)?.1 as f64)
            };
            let taps = |first: usize, count: usize| {
                let all = (first..first + count)
                    .flat_map(|tap| (0..own.output).map(move |index| (tap, index)));
                all.map(tap).collect::<Result<Vec<_>>>()
            };
            let take = Operation::Take { axis: axis as i64 };
            let pooled =
                self.emit.shape(value)?.iter().product::<usize>() / shape[axis].max(1) * own.output;
            if count <= FEW_TAPS || pooled >= MANY_ELEMENTS {
                let mut rivals = VecDeque::new();
                for first in 0..count {
                    let taps = self.emit.tensor(&[own.output], taps(first, 1)?)?;
                    rivals.push_back(self.emit.op(take.clone(), &[value, taps])?);
                }
                while let Some(first) = rivals.pop_front() {
                    match rivals.pop_front() {
                        Some(second) => rivals.push_back(self.play(Extreme::Max, first, second)?),
                        None => value = first,
                    }
                }
                continue;
            }
            let taps = self.emit.tensor(&[count, own.output], taps(0, count)?)?;
            let taken = self.emit.op(take, &[value, taps])?;
            let order = [axis].into_iter().chain((0..=shape.len()).filter(|&other| other != axis));
            let candidates = self
                .emit
                .op(Operation::Permute { axes: order.map(|it| it as i64).collect() }, &[taken])?;
            value = self.tournament(Extreme::Max, candidates)?;
        }
        if rectified.is_some() { self.emit.op(Operation::Relu, &[value]) } else { Ok(value) }
    }

    /// The extreme along the first axis. Of an odd number of candidates past three, the middle one plays twice.
    fn tournament(&mut self, extreme: Extreme, mut candidates: Value) -> Result<Value> {
        let shape = self.emit.shape(candidates)?;
        let mut count = shape[0];
        while count > 1 {
            let (pairs, rivals) =
                if count == 3 { (1, vec![1, 2]) } else { (count.div_ceil(2), vec![count / 2]) };
            let all = candidates;
            let part = |this: &mut Self, first: usize| {
                let (start, stop) = (Some(first as i64), Some((first + pairs) as i64));
                this.emit.op(Operation::Slice { axis: 0, start, stop, step: 1 }, &[all])
            };
            (candidates, count) = (part(self, 0)?, pairs);
            for first in rivals {
                let rival = part(self, first)?;
                candidates = self.play(extreme, candidates, rival)?;
            }
        }
        self.emit.reshape(candidates, &shape[1..])
    }

    fn play(&mut self, extreme: Extreme, a: Value, b: Value) -> Result<Value> {
        let difference = self.emit.op(Operation::Subtract, &[a, b])?;
        let excess = self.emit.op(Operation::Relu, &[difference])?;
        match extreme {
            Extreme::Max => self.emit.op(Operation::Add, &[b, excess]),
            Extreme::Min => self.emit.op(Operation::Subtract, &[a, excess]),
        }
    }
}
