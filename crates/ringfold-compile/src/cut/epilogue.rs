//! The work that a client does after it decrypts: an invertible tail, and the last layers if their weights are shared.
//!
//! The tolerance is carried back through the worst slope of each step. That of an exponential or a logarithm depends on
//! the range of its argument, which the client checks unless it is proved.

use ringfold_dialects::Interval;
use ringfold_dialects::tensor::{
    self,
    Operation::{self, *},
};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, Op, OpRef, Result, Tensor, Value};
use ringfold_plan::coarse;
use rustc_hash::{FxHashMap, FxHashSet};

use super::constants::Constants;
use crate::analyses::range::{ValueRanges, measure_ranges, prove_ranges};
use crate::analyses::shapes::Shapes;
use crate::goal::{Calibration, NARROW_MARGIN};

/// A proved range is taken where it makes the slope at most this many times as steep.
const PROOF_SLOPE: f64 = 16.0;
const SOFTMAXES: [&str; 2] = [tensor::SOFTMAX, tensor::LOG_SOFTMAX];

/// How an error passes through one step.
#[derive(Clone, Copy)]
enum Slope {
    AtMost(f64),
    /// The exponential of at most this number, and the logarithm of at least this one.
    Exp(f64),
    Log(f64),
}

impl Slope {
    /// The error of the operand that moves the result by at most `error`.
    fn back(self, error: f64) -> f64 {
        match self {
            Self::AtMost(slope) => error / slope,
            Self::Exp(most) => libm::log1p(error / libm::exp(most)),
            Self::Log(least) => -least * libm::expm1(-error),
        }
    }
}

/// The steps that move.
#[derive(Default)]
pub(super) struct Tail {
    slopes: FxHashMap<Op, Slope>,
    /// The values that the client must find within a range.
    pub checked: ValueRanges,
}

impl Tail {
    pub(super) fn find(
        compilation: &Compilation,
        block: Block,
        (shapes, constants): (&Shapes, &Constants),
        calibration: &Calibration,
    ) -> Result<Self> {
        let (program, mut tail, mut ranges) = (&compilation.program, Self::default(), None);
        let ops = Vec::from_iter(program.ops(block).filter(|&op| shapes.takes_secret(op)));
        let end = program.last_op(block).map(OpRef::id);
        for &op in ops.iter().rev() {
            let &[result] = op.results() else { continue };
            let is_last = program
                .uses(result)
                .iter()
                .all(|it| Some(it.op) == end || tail.slopes.contains_key(&it.op));
            // A softmax does not tell the mean of what it takes, so a step before it would tell more than the results do.
            let is_centred =
                program.uses(result).iter().any(|it| SOFTMAXES.contains(&program.op(it.op).name()));
            let is_last = is_last && (!is_centred || constants.are_shared_with(op));
            let operation = (is_last && !tail.checked.contains_key(&result))
                .then(|| constants.allow(op, shapes));
            let slope = match operation.flatten() {
                Some(operation @ (Exp | Log)) => {
                    let [seen, proved] = match &ranges {
                        Some(known) => known,
                        None => ranges.insert([
                            measure_ranges(compilation, &calibration.examples)?,
                            prove_ranges(compilation, &calibration.bounds)?,
                        ]),
                    };
                    let [seen, proved] =
                        [seen, proved].map(|all| all.get(&op.operands()[0]).copied());
                    let margin = calibration.margin.max(NARROW_MARGIN);
                    let (slope, range) =
                        ranged(&operation, seen.unwrap_or(Interval::ALL), proved, margin);
                    tail.checked.extend(range.map(|range| (op.operands()[0], range)));
                    Some(slope)
                }
                Some(operation) => slope(op, &operation, (shapes, constants)).map(Slope::AtMost),
                None => None,
            };
            let is_usable = |slope: &Slope| slope.back(calibration.tolerance).is_normal();
            tail.slopes.extend(slope.filter(is_usable).map(|slope| (op.id(), slope)));
        }
        // Linear steps cost the server little, so they move only behind one that is worth it.
        let mut behind = FxHashSet::default();
        for op in ops {
            let is_function = SOFTMAXES.contains(&op.name())
                || Operation::of(op).is_ok_and(|it| it != Negate && it.scalar_function().is_some());
            let follows = op.operands().iter().any(|operand| behind.contains(operand));
            if tail.slopes.contains_key(&op.id())
                && (is_function || follows || constants.are_shared_with(op))
            {
                behind.extend(op.results().iter().copied());
            } else {
                tail.slopes.remove(&op.id());
            }
        }
        Ok(tail)
    }

    pub(super) fn ops(&self) -> FxHashSet<Op> {
        self.slopes.keys().copied().collect()
    }

    /// The error of the values before the tail that leaves every result of `block` within `error`.
    pub(super) fn carried_back(&self, compilation: &Compilation, block: Block, error: f64) -> f64 {
        let ops = Vec::from_iter(compilation.program.ops(block));
        let results = ops.last().map_or(&[][..], |end| end.operands());
        let mut errors: FxHashMap<Value, f64> = results.iter().map(|&it| (it, error)).collect();
        for op in ops.into_iter().rev() {
            let Some(slope) = self.slopes.get(&op.id()) else { continue };
            let error = slope.back(errors.remove(&op.results()[0]).unwrap_or(f64::INFINITY));
            for &operand in op.operands() {
                errors.entry(operand).and_modify(|held| *held = held.min(error)).or_insert(error);
            }
        }
        let is_secret = |value| ringfold_dialects::is_secret(compilation.program.type_of(value));
        errors.into_iter().filter(|it| is_secret(it.0)).map(|it| it.1).fold(f64::INFINITY, f64::min)
    }
}

/// The slope of an exponential or a logarithm whose argument spans `seen`, and the range that the client must check.
fn ranged(
    operation: &Operation,
    seen: Interval,
    proved: Option<Interval>,
    margin: f64,
) -> (Slope, Option<Interval>) {
    let proved = proved.unwrap_or(Interval::ALL);
    if *operation == Exp {
        // Results may be the square of the margin times the largest, as everywhere.
        let high = coarse::to_step(seen.high + 2.0 * libm::log(margin), 0.25, f64::ceil);
        return match proved.high <= high + libm::log(PROOF_SLOPE) {
            true => (Slope::Exp(proved.high), None),
            false => (Slope::Exp(high), Some(Interval { high, ..Interval::ALL })),
        };
    }
    let low = coarse::down(seen.low / (margin * margin));
    match proved.low >= low / PROOF_SLOPE {
        true => (Slope::Log(proved.low), None),
        false => (Slope::Log(low), Some(Interval { low, ..Interval::ALL })),
    }
}

/// The most that `op` magnifies an error, if its result tells all of its secret operands, or it takes a shared weight.
fn slope(
    op: OpRef<'_>,
    operation: &Operation,
    (shapes, constants): (&Shapes, &Constants),
) -> Option<f64> {
    let secrets = op.operands().iter().filter(|&&it| shapes.is_secret(it)).count();
    let known = || op.operands().iter().find_map(|&it| shapes.constant(it));
    let is_first_secret = shapes.is_secret(op.operands()[0]);
    match operation {
        _ if operation.moves_elements() => keeps_all(op, operation, shapes).then_some(1.0),
        _ if secrets > 1 => None,
        Negate | Add | Subtract | Tanh => Some(1.0),
        Sigmoid => Some(0.25),
        Softmax { .. } if op.operands().len() == 1 => Some(0.5),
        LogSoftmax { .. } if op.operands().len() == 1 => Some(2.0),
        Multiply => Some(Interval::of(known()?).magnitude()),
        Divide if is_first_secret => Some(Interval::of(&known()?.recip()).magnitude()),
        Matmul | Linear if is_first_secret && constants.are_shared_with(op) => {
            let ones = Tensor::ones(shapes.shape(op.operands()[0])?);
            let sizes = shapes.constant(op.operands()[1])?.abs().into_shared();
            Some(Interval::of(&operation.apply(&[ones, sizes]).ok()?).magnitude())
        }
        _ => None,
    }
}

/// Whether the move `op` keeps every element of its secrets. Of a softmax of two, one in each pair will do.
fn keeps_all(op: OpRef<'_>, operation: &Operation, shapes: &Shapes) -> bool {
    let mut count = 0;
    let mut numbered = |(at, &operand): (usize, &Value)| {
        let shape = shapes.shape(operand)?;
        if operation.index_operand() == Some(at) {
            return shapes.constant(operand).cloned();
        }
        let pair = op.program().producer(operand).and_then(|it| match Operation::of(it).ok()? {
            Softmax { axis } | LogSoftmax { axis } => {
                tensor::axis(axis, shape.len()).filter(|&it| shape[it] == 2)
            }
            _ => None,
        });
        let mut own = shape.to_vec();
        pair.into_iter().for_each(|axis| own[axis] = 1);
        let numbers = Tensor::from_shape_simple_fn(own, || {
            count += usize::from(shapes.is_secret(operand));
            // No fill is a whole number and a quarter.
            if shapes.is_secret(operand) { count as f64 + 0.25 } else { 0.0 }
        });
        Some(numbers.broadcast(shape)?.to_shared())
    };
    let operands = op.operands().iter().enumerate().map(&mut numbered).collect::<Option<Vec<_>>>();
    operands.and_then(|it| operation.apply(&it).ok()).is_some_and(|moved| {
        let kept = moved.iter().filter(|it| it.fract() == 0.25).map(|&it| it as usize);
        FxHashSet::from_iter(kept).len() == count
    })
}
