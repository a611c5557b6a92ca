//! Sites that compare: a sign, a rounding, the positions of a sort, and a sort.
//!
//! The first three jump. Errors before a jump do not pass through it, but must stay within a *room*, which is a share of
//! its gap. A compared number within that room of a tie is always refused, since it might lie on the wrong side, and one
//! that is a gap from the tie never is. A sort does not jump, and is within its error whatever is tied.

mod ranks;
mod signs;

use std::ops::Range;

use ringfold_dialects::Interval;
use ringfold_dialects::tensor::{self, Operation, RoundMode};
use ringfold_ir::{Error, ErrorKind, OpRef, Result, Tensor, Value};

use self::signs::{Comparer, checked, last_depth};
use super::polynomials::{Approximation, Circuit, Cost, Fit};
use super::watch::OperandMarks;
use crate::analyses::shapes::Shapes;
use crate::emit::Emit;
use crate::expand::expand_comparisons::{GAP, IS_APART, margins};

/// The most whole numbers that a rounding may have to tell apart, and the longest axis that is sorted.
const MOST_STEPS: usize = 1 << 10;
const MOST_RANKED: usize = 1 << 11;
/// The bits of the roughest result, and of the most exact one of a sort and of a jump.
const LEAST_BITS: i32 = 2;
const MOST_BITS: [i32; 2] = [24, 40];

/// What a site compares.
#[derive(Clone)]
pub(super) struct Order {
    pub operation: Operation,
    /// That of a jump.
    pub gap: Option<f64>,
    /// Whether the compared numbers are a gap apart for every input, so that the guard need not check it.
    pub is_apart: bool,
    /// The length of the axis that is sorted, and the positions along it that are used.
    count: usize,
    used: Range<usize>,
}

/// An [`Order`] on the interval of its argument.
pub(super) struct PlacedOrder {
    order: Order,
    fitted: Interval,
    /// Where a rounding jumps.
    thresholds: Vec<f64>,
    /// A sort has none until its error is chosen.
    comparer: Option<Comparer>,
}

impl Order {
    /// The one that `op` is, if it is one.
    pub(super) fn of(
        op: OpRef<'_>,
        operation: &Operation,
        shapes: &Shapes,
    ) -> Result<Option<Self>> {
        use Operation::*;
        let (gap, is_apart) = (GAP.get(op)?, IS_APART.get(op)?.unwrap_or(false));
        let (count, used) = match *operation {
            Sign | Round { .. } if gap.is_some() => (1, 0..1),
            ArgSort { axis, .. } if gap.is_some() => {
                let along = |value| extent(shapes, value, axis);
                (along(op.operands()[0]), 0..along(op.results()[0]))
            }
            AmongFirst { axis, count, .. } if gap.is_some() => {
                (extent(shapes, op.operands()[0], axis), 0..count)
            }
            Sort { axis, .. } => {
                (extent(shapes, op.operands()[0], axis), used_ranks(op, axis, shapes))
            }
            _ => return Ok(None),
        };
        if count > MOST_RANKED {
            let message = format!("ranks {count} secrets, and the limit is {MOST_RANKED}");
            return Err(op.error(ErrorKind::Limit, message).note("Rank them after decryption."));
        }
        Ok(Some(Self { operation: operation.clone(), gap, is_apart, count, used }))
    }

    /// Whether `argument` has a compared pair that is nearer than the gap.
    pub(super) fn is_near(&self, argument: &Tensor) -> bool {
        let least = self.gap.unwrap_or(0.0) * (1.0 - 1e-6);
        !self.is_apart
            && margins(&self.operation, argument).into_iter().any(|margin| margin < least)
    }

    /// This on an argument in `fitted`.
    pub(super) fn placed(&self, fitted: Interval) -> Result<PlacedOrder> {
        let mut thresholds = Vec::new();
        if let Operation::Round { mode } = self.operation {
            if fitted.width() > MOST_STEPS as f64 {
                let message = format!(
                    "with the margin this rounds secrets in {fitted}, and the limit is {MOST_STEPS} whole numbers"
                );
                return Err(Error::new(ErrorKind::Limit, message)
                    .note("Declare a narrower range, or round after decryption."));
            }
            let shift = if mode == RoundMode::Nearest { 0.5 } else { 0.0 };
            let all = (fitted.low.floor() as i64..=fitted.high as i64).map(|it| it as f64 + shift);
            let jumps =
                |&at: &f64| fitted.contains(at) && mode.apply(at - 0.25) != mode.apply(at + 0.25);
            // An argument that lies on a jump is moved off it by its gap, to the side that it belongs to.
            let off = self.gap.filter(|_| self.is_apart).unwrap_or(0.0);
            let moved =
                |at: f64| at + if mode.apply(at) == mode.apply(at - 0.25) { off } else { -off };
            thresholds.extend(all.filter(jumps).map(moved));
        }
        let comparer = self.gap.map(|gap| match self.operation {
            Operation::Sign => Comparer::new(2.0 * gap / fitted.width(), self.is_apart),
            Operation::Round { .. } => Comparer::new(gap.min(0.5) / fitted.width(), self.is_apart),
            _ => ranks::comparer(gap / fitted.width(), self.count, self.used.end),
        });
        Ok(PlacedOrder { order: self.clone(), fitted, thresholds, comparer })
    }
}

fn extent(shapes: &Shapes, value: Value, axis: i64) -> usize {
    let shape = shapes.shape(value).unwrap_or_default();
    tensor::axis(axis, shape.len()).map_or(1, |axis| shape[axis])
}

/// The positions along `axis` of the result of the sort `op` that anything uses.
fn used_ranks(op: OpRef<'_>, axis: i64, shapes: &Shapes) -> Range<usize> {
    let (program, result) = (op.program(), op.results()[0]);
    let (shape, count) = (shapes.shape(result).unwrap_or_default(), extent(shapes, result, axis));
    let inner: usize = shape[tensor::axis(axis, shape.len()).unwrap_or(0) + 1..].iter().product();
    let ranks = (0..shape.iter().product()).map(|at: usize| (at / inner % count) as f64);
    let ranks = Tensor::from_shape_vec(shape, ranks.collect()).ok();
    let taken = |user: OpRef<'_>| {
        let operation = Operation::of(user).ok().filter(Operation::moves_elements)?;
        let others = user.operands()[1..].iter().map(|&it| shapes.constant(it).cloned());
        let operands = [ranks.clone()].into_iter().chain(others).collect::<Option<Vec<_>>>()?;
        let is_picking = operands.len() == 1 || operation.index_operand() == Some(1);
        Some(Interval::of(&operation.apply(&operands).ok().filter(|_| is_picking)?))
    };
    let all = Interval { low: 0.0, high: count as f64 - 1.0 };
    let uses = program.uses(result).iter().map(|user| taken(program.op(user.op)).unwrap_or(all));
    let Interval { low, high } = uses.reduce(Interval::hull).unwrap_or(all);
    (low as usize).min(count - 1)..(high as usize).min(count - 1) + 1
}

impl PlacedOrder {
    /// How far the errors of earlier approximations may move an element of a jump's argument, where its interval is [-1, 1].
    pub(super) fn room(&self) -> f64 {
        // A rounding halves its argument, and ranks halve the difference of two elements.
        let unit = if matches!(self.order.operation, Operation::Round { .. }) { 2.0 } else { 1.0 };
        self.comparer
            .as_ref()
            .map_or(f64::INFINITY, |comparer| unit * comparer.approximation_room())
    }

    /// Adds the operations for an `error` in the result. `x` is the normalized argument, which has `marks`.
    pub(super) fn emit(
        &self,
        emit: &mut Emit<'_>,
        (x, marks): (Value, OperandMarks),
        error: f64,
    ) -> Result<Value> {
        use Operation::*;
        let (Interval { low, high }, Order { count, used, .. }) = (self.fitted, &self.order);
        if let (Sign, Some(comparer)) = (&self.order.operation, &self.comparer) {
            return comparer.emit(emit, (x, marks), self.fitted, error);
        }
        let (x, shape) = (checked(emit, x, marks, self.fitted)?, emit.shape(x)?);
        match (&self.order.operation, &self.comparer) {
            (Round { mode }, Some(comparer)) if !self.thresholds.is_empty() => {
                let count = self.thresholds.len();
                let places =
                    self.thresholds.iter().map(|at| (low.midpoint(high) - at) / (high - low));
                let places =
                    emit.tensor(&[vec![count], vec![1; shape.len()]].concat(), places.collect())?;
                let half = emit.affine(x, 0.5, 0.0)?;
                let leads = (emit.op(Add, &[half, places])?, OperandMarks::default());
                let signs = comparer.emit(emit, leads, signs::UNIT, 2.0 * error / count as f64)?;
                let sum = emit.op(Sum { axes: vec![0], keepdims: false }, &[signs])?;
                emit.affine(sum, 0.5, mode.apply(self.thresholds[0] - 0.5) + count as f64 / 2.0)
            }
            (Round { mode }, _) => emit.affine(x, 0.0, mode.apply(low.midpoint(high))),
            (&ArgSort { axis, descending, .. }, Some(comparer)) => {
                ranks::along(emit, x, axis, |emit, rows| {
                    let rows = emit.affine(rows, if descending { 1.0 } else { -1.0 }, 0.0)?;
                    ranks::positions(emit, rows, comparer, used.end, error)
                })
            }
            (&AmongFirst { axis, descending, .. }, Some(comparer)) => {
                ranks::along(emit, x, axis, |emit, rows| {
                    let rows = emit.affine(rows, if descending { 1.0 } else { -1.0 }, 0.0)?;
                    ranks::members(emit, rows, comparer, used.end, error)
                })
            }
            (&Sort { axis, descending }, _) => ranks::along(emit, x, axis, |emit, rows| {
                let ranks = used.clone().map(|at| if descending { count - 1 - at } else { at });
                let values = ranks::values(emit, rows, &Vec::from_iter(ranks), error)?;
                let values = emit.affine(values, (high - low) / 2.0, low.midpoint(high))?;
                let (before, after) = (vec![used.start as i64], vec![(count - used.end) as i64]);
                emit.op(
                    Pad { before, after, mode: tensor::PadMode::Constant, value: 0.0 },
                    &[values],
                )
            }),
            _ => Err(Error::new(ErrorKind::Structure, "this comparison has no gap")),
        }
    }
}

/// The errors that the result of an order may have, each half of the one before. Its circuit follows from that.
pub(super) struct Precisions {
    /// What a jump takes before its result is made exact; none for a sort.
    first: Option<Cost>,
    /// Whether it is one sign that the guard watches, whose last stage is then known.
    is_sign: bool,
    name: String,
}

impl Precisions {
    pub(super) fn of(placed: &PlacedOrder) -> Self {
        let Order { gap, count, is_apart, .. } = placed.order;
        let name = match (gap.map(ringfold_ir::Figure), is_apart) {
            (None, _) => format!("ranks of {count} numbers"),
            (Some(_), true) => "composite signs of whole numbers".into(),
            (Some(gap), false) => format!("composite signs for a gap of {gap}"),
        };
        let ranking = ranks::cost(count);
        let is_sign = placed.order.operation == Operation::Sign && !is_apart;
        Self { first: placed.comparer.as_ref().map(|it| it.cost().then(ranking)), is_sign, name }
    }
}

impl Approximation for Precisions {
    fn costs(&self) -> Vec<Cost> {
        let cost = |bits: i32| {
            // A last stage takes a level for each doubling of its bits, and a sort's gap takes 1.3 for each bit.
            let depth = match self.first {
                Some(_) if self.is_sign => last_depth(0.5f64.powi(bits)),
                Some(_) => bits.ilog2() as usize + 2,
                None => bits as usize * 13 / 10 + 20,
            };
            let own = Cost { depth, work: 2.0 * depth as f64 + f64::from(bits) / 8.0, longest: 5 };
            self.first.unwrap_or_default().then(own)
        };
        (LEAST_BITS..=MOST_BITS[usize::from(self.first.is_some())]).map(cost).collect()
    }

    fn fit(&self, size: usize) -> Result<Fit> {
        let error = 0.5f64.powi(LEAST_BITS + size as i32);
        Ok(Fit::new(self.name.clone(), Circuit::default(), error, 1.0))
    }
}
