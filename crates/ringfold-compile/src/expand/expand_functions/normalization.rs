//! Layer norm, and the spread of the operand of each layer norm and softmax, from which the interval of every function
//! inside them is derived.

use ringfold_dialects::Interval;
use ringfold_dialects::tensor::Operation;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Error, ErrorKind, Op, Result, Tensor, Value};
use rustc_hash::FxHashMap;

use super::Expansion;
use super::masks::Hiding;
use crate::analyses::range::{Proof, ValueRanges, observe};
use crate::analyses::shapes::Shapes;
use crate::expand::{ARGUMENT_RANGE, IS_IMPLIED};
use crate::goal::Calibration;

/// What the examples and the bounds say of each normalization, by its result.
#[derive(Default)]
pub(super) struct Evidence {
    /// The variances of a layer norm, or a softmax's distances from its mean, with the margin.
    spreads: ValueRanges,
    /// The scores that each mask hides.
    pub(super) hidings: FxHashMap<Value, Hiding>,
}

/// One normalization, with the ways to read its mask if it has one.
#[derive(Clone)]
struct Watcher {
    result: Value,
    operation: Operation,
    hidings: Vec<Hiding>,
}

/// By result and by way to read the mask: the spread, and the most that the examples show of [`Hiding::risk`].
type Seen = FxHashMap<(Value, usize), (Interval, f64)>;

impl Watcher {
    fn note(&self, seen: &mut Seen, operand: &Tensor) -> Result<()> {
        let operands = [operand.clone()];
        let found = match self.operation {
            Operation::LayerNorm { rank, .. } => {
                let variance =
                    Operation::Variance { axes: last_axes(rank), keepdims: true, correction: 0.0 };
                vec![(Interval::of(&variance.apply(&operands)?), 0.0)]
            }
            Operation::Softmax { axis } | Operation::LogSoftmax { axis }
                if self.hidings.is_empty() =>
            {
                vec![(Interval::of(&(operand - &mean(&[axis]).apply(&operands)?)), 0.0)]
            }
            _ => self.hidings.iter().map(|hiding| hiding.measure(operand)).collect(),
        };
        for (index, (spread, risk)) in found.into_iter().enumerate() {
            let held = seen.entry((self.result, index)).or_insert((spread, risk));
            *held = (held.0.hull(spread), held.1.max(risk));
        }
        Ok(())
    }
}

impl Evidence {
    pub(super) fn gather(
        compilation: &Compilation,
        shapes: &Shapes,
        calibration: &Calibration,
        ops: &[(Op, Operation)],
    ) -> Result<Self> {
        let mut watched: FxHashMap<Value, Vec<Watcher>> = FxHashMap::default();
        for (op, operation) in ops {
            let op = compilation.program.op(*op);
            let hidings = match (operation, op.operands()) {
                (Operation::Softmax { axis } | Operation::LogSoftmax { axis }, &[_, mask]) => {
                    let live = || op.error(ErrorKind::Unsupported, "its mask must be a constant");
                    Hiding::candidates(shapes.constant(mask).ok_or_else(live)?, *axis)
                }
                (
                    Operation::LayerNorm { .. }
                    | Operation::Softmax { .. }
                    | Operation::LogSoftmax { .. },
                    _,
                ) => Vec::new(),
                _ => continue,
            };
            let watcher =
                Watcher { result: op.results()[0], operation: operation.clone(), hidings };
            watched.entry(op.operands()[0]).or_default().push(watcher);
        }
        if watched.is_empty() {
            return Ok(Self::default());
        }
        let watchers = watched.clone();
        let note = move |seen: &mut Seen, value: Value, tensor: &Tensor| {
            watchers.get(&value).into_iter().flatten().try_for_each(|it| it.note(seen, tensor))
        };
        let visit = note.clone();
        let (_, mut seen) =
            observe(compilation, &calibration.examples, move |seen, _, value, tensor| {
                visit(seen, value, tensor)
            })?;
        let arguments =
            compilation.program.arguments(compilation.program.single_block(compilation.entry())?);
        for example in &calibration.examples {
            arguments
                .iter()
                .zip(example)
                .try_for_each(|(&value, tensor)| note(&mut seen, value, tensor))?;
        }

        let proved = Proof::new(compilation, calibration.ends(), ValueRanges::default())?;
        let (margin, mut evidence) = (calibration.margin, Self::default());
        for (operand, watchers) in watched {
            for Watcher { result, operation, mut hidings } in watchers {
                let mut widest = proved.range(operand).map_or(f64::INFINITY, |range| range.width());
                // The last way to read a mask hides only what is infinitely low, at no risk.
                let is_safe = |seen: &&(Interval, f64)| Hiding::bears(seen.1, margin);
                let mut ways = (0..).map_while(|index| Some((index, seen.get(&(result, index))?)));
                let Some((index, &(spread, _))) = ways.find(|way| is_safe(&way.1)) else {
                    continue;
                };
                if index < hidings.len() {
                    let mut hiding = hidings.swap_remove(index);
                    widest = hiding.settle(widest);
                    evidence.hidings.insert(result, hiding);
                }
                let spread = if let Operation::LayerNorm { .. } = operation {
                    // The margin is for the values, and a variance is their square.
                    let high = if spread.high > 0.0 { spread.high * margin * margin } else { 1.0 };
                    Interval {
                        low: spread.low / (margin * margin),
                        high: high.min(widest * widest / 4.0),
                    }
                } else {
                    let reach = spread.widened(margin).magnitude().min(widest).max(1.0);
                    Interval { low: -reach, high: reach }
                };
                evidence.spreads.insert(result, spread);
            }
        }
        Ok(evidence)
    }

    pub(super) fn spread(&self, result: Value) -> Result<Interval> {
        let unseen = || Error::new(ErrorKind::Input, "no example reaches this normalization");
        self.spreads.get(&result).copied().ok_or_else(unseen)
    }
}

fn last_axes(count: usize) -> Vec<i64> {
    (-(count as i64)..0).collect()
}

fn mean(axes: &[i64]) -> Operation {
    Operation::Mean { axes: axes.to_vec(), keepdims: true }
}

impl Expansion<'_, '_> {
    pub(super) fn layer_norm(
        &mut self,
        rank: usize,
        epsilon: f64,
        evidence: &Evidence,
    ) -> Result<Value> {
        let Interval { low, high } = evidence.spread(self.result)?;
        let centred = self.centred(self.operands[0], &last_axes(rank))?;
        let squares = self.emit.op(Operation::Multiply, &[centred, centred])?;
        let variance = self.emit.op(mean(&last_axes(rank)), &[squares])?;
        let variance = self.emit.affine(variance, 1.0, epsilon)?;
        let factor =
            self.within(Operation::Rsqrt, variance, [low + epsilon, high + epsilon], false)?;
        // The weight goes on the shallow side of the product, where it costs no level.
        let weighted = match self.operands.get(1) {
            Some(&weight) => self.emit.op(Operation::Multiply, &[centred, weight])?,
            None => centred,
        };
        let value = self.emit.op(Operation::Multiply, &[weighted, factor])?;
        self.operands.get(2).map_or(Ok(value), |&bias| self.emit.op(Operation::Add, &[value, bias]))
    }

    /// `value` less its mean over `axes`.
    pub(super) fn centred(&mut self, value: Value, axes: &[i64]) -> Result<Value> {
        let mean = self.emit.op(mean(axes), &[value])?;
        self.emit.op(Operation::Subtract, &[value, mean])
    }

    /// `function` of `value`, to be fitted between `ends`, which may follow from the ranges of the functions before it.
    pub(super) fn within(
        &mut self,
        function: Operation,
        value: Value,
        ends: [f64; 2],
        is_implied: bool,
    ) -> Result<Value> {
        let op = ARGUMENT_RANGE.on(function.to_op([value]), ends.to_vec());
        let op = if is_implied { IS_IMPLIED.on(op, true) } else { op };
        let shape = self.emit.shape(value)?;
        self.emit.shaped(op, &[value], shape)
    }
}
