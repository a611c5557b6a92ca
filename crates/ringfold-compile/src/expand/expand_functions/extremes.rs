//! Maxima and minima by max(a, b) = b + relu(a - b).
//!
//! The candidates of a reduction or a pool are laid along a new first axis. Each round of a tournament plays one half
//! of that axis against the other, so a round is one ReLU however many pairs it has.

use ndarray::Dimension;
use ringfold_dialects::tensor::{Operation, element_count, reduced_axes};
use ringfold_ir::{Error, ErrorKind, Result, Value};

use super::Expansion;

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

    pub(super) fn max_pool(&mut self, pool: &Operation) -> Result<Value> {
        let (shape, result) = (self.emit.shape(self.operands[0])?, self.emit.shape(self.result)?);
        let axes = pool.window(&[&shape])?.axes;
        let outer = shape.len() - axes.len();
        let most_taps =
            axes.iter().map(|axis| (0..axis.output).map(|index| axis.taps(index).len()).max());
        let kernel: Vec<usize> = most_taps.map(Option::unwrap_or_default).collect();
        let candidates = [&[element_count(&kernel)?], &result[..]].concat();
        let mut indices = Vec::with_capacity(element_count(&candidates)?);
        for tap in ndarray::indices(kernel) {
            for place in ndarray::indices(&result[..]) {
                // A window with fewer taps, at an edge, repeats its last.
                let along = |axis: usize| match axis.checked_sub(outer) {
                    Some(inner) => {
                        axes[inner].taps(place[axis]).take(tap[inner] + 1).last().map(|tap| tap.1)
                    }
                    None => Some(place[axis]),
                };
                let index = (0..place.ndim())
                    .try_fold(0, |index, axis| Some(index * shape[axis] + along(axis)?));
                let empty =
                    || Error::new(ErrorKind::Input, "a window of this pool holds only padding");
                indices.push(Some(index.ok_or_else(empty)?));
            }
        }
        let candidates = self.emit.gather(self.operands[0], &candidates, indices)?;
        self.tournament(Extreme::Max, candidates)
    }

    /// The extreme along the first axis. Of an odd number of candidates, the middle one plays twice.
    fn tournament(&mut self, extreme: Extreme, mut candidates: Value) -> Result<Value> {
        let shape = self.emit.shape(candidates)?;
        let mut count = shape[0];
        while count > 1 {
            let pairs = count.div_ceil(2);
            let [a, b] = [0, count - pairs].map(|first| {
                let (start, stop) = (Some(first as i64), Some((first + pairs) as i64));
                self.emit.op(Operation::Slice { axis: 0, start, stop, step: 1 }, &[candidates])
            });
            (candidates, count) = (self.play(extreme, a?, b?)?, pairs);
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
