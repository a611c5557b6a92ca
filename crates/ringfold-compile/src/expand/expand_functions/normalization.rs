//! Layer norm and softmax, with the interval of each function inside them derived from the spread of their operand.
//!
//! Softmax subtracts the mean, so the mean of the exponentials is at least 1. Where the spread is wide it starts from
//! y = softmax(x / 2^k), and doubles the argument k times by y <- y^2 / sum(y^2), whose divisor lies in [1/n, 1]. The
//! logarithm of the sum of exponentials follows as L <- 2 L + log(sum(y^2)).

use ringfold_dialects::tensor::{self, Operation};
use ringfold_ir::pass::{Compilation, DecisionRecord};
use ringfold_ir::{Error, ErrorKind, Op, Result, Tensor, Value};
use rustc_hash::FxHashMap;

use super::Expansion;
use crate::analyses::range::{Proof, ValueRanges, observe};
use crate::expand::{ARGUMENT_RANGE, IS_IMPLIED};
use crate::{Calibration, Figure, Interval};

/// The widest argument of the exponential. Its mean then spans a factor of 200, which one reciprocal takes well.
const WIDEST_EXPONENT: f64 = 6.0;
/// The most times that a softmax's argument is halved.
const MAX_HALVINGS: usize = 8;
/// The factor by which a derived range is widened, for the errors of the approximations before it.
const SLACK: f64 = 1.3;

/// What the examples and the bounds say of each normalization, by its result.
#[derive(Default)]
pub(super) struct Evidence {
    /// The variances of a layer norm, or a softmax's distances from its mean, with the margin.
    spreads: ValueRanges,
}

impl Evidence {
    pub(super) fn gather(
        compilation: &Compilation,
        calibration: &Calibration,
        ops: &[(Op, Operation)],
    ) -> Result<Self> {
        let mut watched: FxHashMap<Value, Vec<(Value, Operation)>> = FxHashMap::default();
        for (op, operation) in ops {
            if matches!(
                operation,
                Operation::LayerNorm { .. }
                    | Operation::Softmax { .. }
                    | Operation::LogSoftmax { .. }
            ) {
                let op = compilation.program.op(*op);
                watched
                    .entry(op.operands()[0])
                    .or_default()
                    .push((op.results()[0], operation.clone()));
            }
        }
        if watched.is_empty() {
            return Ok(Self::default());
        }
        let watchers = watched.clone();
        let note = move |spreads: &mut ValueRanges, value: Value, tensor: &Tensor| {
            for (result, operation) in watchers.get(&value).into_iter().flatten() {
                let spread = spread(operation, tensor)?;
                spreads
                    .entry(*result)
                    .and_modify(|held| *held = held.hull(spread))
                    .or_insert(spread);
            }
            Ok(())
        };
        let visit = note.clone();
        let (_, mut spreads) =
            observe(compilation, &calibration.examples, move |spreads, _, value, tensor| {
                visit(spreads, value, tensor)
            })?;
        let arguments =
            compilation.program.arguments(compilation.program.single_block(compilation.entry())?);
        for example in &calibration.examples {
            arguments
                .iter()
                .zip(example)
                .try_for_each(|(&value, tensor)| note(&mut spreads, value, tensor))?;
        }

        let proved = Proof::new(compilation, calibration.ends(), ValueRanges::default())?;
        let margin = calibration.margin;
        for (operand, users) in &watched {
            let widest = proved.range(*operand).map_or(f64::INFINITY, |range| range.width());
            for (result, operation) in users {
                spreads.entry(*result).and_modify(|spread| {
                    *spread = if let Operation::LayerNorm { .. } = operation {
                        // The margin is for the values, and a variance is their square.
                        let high =
                            if spread.high > 0.0 { spread.high * margin * margin } else { 1.0 };
                        Interval {
                            low: spread.low / (margin * margin),
                            high: high.min(widest * widest / 4.0),
                        }
                    } else {
                        let reach = spread.widened(margin).magnitude().min(widest).max(1.0);
                        Interval { low: -reach, high: reach }
                    };
                });
            }
        }
        Ok(Self { spreads })
    }

    fn spread(&self, result: Value) -> Result<Interval> {
        let unseen = || Error::new(ErrorKind::Input, "no example reaches this normalization");
        self.spreads.get(&result).copied().ok_or_else(unseen)
    }
}

fn spread(operation: &Operation, operand: &Tensor) -> Result<Interval> {
    let operands = [operand.clone()];
    Ok(Interval::of(&match *operation {
        Operation::LayerNorm { rank, .. } => {
            Operation::Variance { axes: last_axes(rank), keepdims: true, correction: 0.0 }
                .apply(&operands)?
        }
        Operation::Softmax { axis } | Operation::LogSoftmax { axis } => {
            (operand - &mean(&[axis]).apply(&operands)?).into_shared()
        }
        _ => operand.clone(),
    }))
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
        let centred = self.centred(&last_axes(rank))?;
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

    pub(super) fn softmax(
        &mut self,
        axis: i64,
        logarithm: bool,
        evidence: &Evidence,
    ) -> Result<Value> {
        let shape = self.emit.shape(self.result)?;
        let count = tensor::axis(axis, shape.len()).map_or(1, |axis| shape[axis]);
        if count == 1 {
            return self.emit.affine(self.operands[0], 0.0, if logarithm { 0.0 } else { 1.0 });
        }
        let (spread, centred) = (evidence.spread(self.result)?.high, self.centred(&[axis])?);
        if count == 2 {
            // Twice the distance from the mean is the distance from the other element.
            let (function, sign) = match logarithm {
                true => (Operation::Softplus { beta: 1.0, threshold: 40.0 }, -1.0),
                false => (Operation::Sigmoid, 1.0),
            };
            let lead = self.emit.affine(centred, 2.0 * sign, 0.0)?;
            let value = self.emit.op(function, &[lead])?;
            return self.emit.affine(value, sign, 0.0);
        }

        let halvings = (spread / WIDEST_EXPONENT).log2().ceil().max(0.0) as usize;
        if halvings > MAX_HALVINGS {
            let (spread, most) = (Figure(spread), WIDEST_EXPONENT * f64::from(1 << MAX_HALVINGS));
            let message = format!(
                "with the margin, this softmax's values lie up to {spread} from their mean, and the limit is {most}"
            );
            return Err(Error::new(ErrorKind::Limit, message)
                .note("Scale them down, or take the softmax after decryption."));
        }
        let reason =
            format!("its values lie up to {} from their mean, with the margin", Figure(spread));
        self.decisions.push(DecisionRecord::new(
            "softmax",
            format!("{halvings} squarings"),
            reason,
        ));
        let (count, shrink) = (count as f64, 0.5f64.powi(halvings as i32));
        let exponents = self.emit.affine(centred, shrink, 0.0)?;
        let reach = spread * shrink;
        let mut terms = self.within(Operation::Exp, exponents, [-reach, reach], false)?;
        // With a mean of 0, the mean of the exponentials is largest where half the exponents are at each end.
        let mut sums = Interval { low: count, high: count * reach.cosh() };
        let mut log_sum = None;
        for round in 0..=halvings {
            let sum =
                self.emit.op(Operation::Sum { axes: vec![axis], keepdims: true }, &[terms])?;
            let ends = [sums.low / SLACK, sums.high * SLACK];
            if logarithm {
                let mut total = self.within(Operation::Log, sum, ends, true)?;
                if let Some(before) = log_sum {
                    let doubled = self.emit.affine(before, 2.0, 0.0)?;
                    total = self.emit.op(Operation::Add, &[doubled, total])?;
                }
                log_sum = Some(total);
            }
            if !logarithm || round < halvings {
                let reciprocal = self.within(Operation::Reciprocal, sum, ends, true)?;
                terms = self.emit.op(Operation::Multiply, &[terms, reciprocal])?;
            }
            if round < halvings {
                terms = self.emit.op(Operation::Multiply, &[terms, terms])?;
                sums = Interval { low: 1.0 / count, high: 1.0 };
            }
        }
        log_sum.map_or(Ok(terms), |log_sum| self.emit.op(Operation::Subtract, &[centred, log_sum]))
    }

    /// Operand 0 less its mean over `axes`.
    fn centred(&mut self, axes: &[i64]) -> Result<Value> {
        let mean = self.emit.op(mean(axes), &self.operands[..1])?;
        self.emit.op(Operation::Subtract, &[self.operands[0], mean])
    }

    /// `function` of `value`, to be fitted between `ends`, which may follow from the ranges of the functions before it.
    fn within(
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
