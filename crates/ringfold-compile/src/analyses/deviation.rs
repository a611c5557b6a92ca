//! The most that errors put in at some values can move every later one, for all inputs that a [`Proof`] covers.
//!
//! Each element has a bound on its distance from the exact value. A linear operation takes these through the sizes of
//! its weights, a product through the sizes of its factors, and a function through its steepest slope.

use ringfold_ckks::Chebyshev;
use ringfold_dialects::Interval;
use ringfold_dialects::tensor::Operation;
use ringfold_ir::{Block, OpRef, Program, Tensor, Value};
use rustc_hash::FxHashMap;

use super::range::Proof;

/// The points at which a slope is sampled, and what the slope between them may add.
const SLOPE_POINTS: usize = 4096;
const BETWEEN_POINTS: f64 = 1.05;

/// A function of one number that is computed with an error.
#[derive(Clone, Copy)]
pub(crate) struct Inexact {
    /// Its steepest slope.
    pub(crate) slope: f64,
    pub(crate) error: f64,
}

/// The steepest slope on `range` of the function that `values` gives at many points.
pub(crate) fn steepest(range: Interval, values: impl FnOnce(&[f64]) -> Option<Vec<f64>>) -> f64 {
    let at = |x: f64| (range.low + (x + 1.0) / 2.0 * range.width()).min(range.high);
    let points: Vec<f64> = Chebyshev::grid(SLOPE_POINTS).into_iter().map(at).collect();
    let Some(values) = values(&points) else { return f64::INFINITY };
    let steps = points.windows(2).zip(values.windows(2)).filter(|(x, _)| x[0] != x[1]);
    let slopes: Vec<f64> = steps.map(|(x, y)| (y[1] - y[0]) / (x[1] - x[0])).collect();
    BETWEEN_POINTS * Interval::of(&slopes).magnitude()
}

/// The bound of each value that `functions`, which are named by their results, can move.
///
/// There are none if such a value meets an operation with no rule, or a factor with no bounds.
pub(crate) fn deviations(
    program: &Program,
    block: Block,
    proof: &Proof,
    functions: &FxHashMap<Value, Inexact>,
) -> Option<FxHashMap<Value, Tensor>> {
    let mut moved: FxHashMap<Value, Tensor> = FxHashMap::default();
    for op in program.ops(block).filter(|op| !op.results().is_empty()) {
        let result = op.results()[0];
        let is_moved = op.operands().iter().any(|operand| moved.contains_key(operand));
        let distances = match functions.get(&result) {
            Some(&Inexact { slope, error }) if is_moved => {
                moved.get(&op.operands()[0])?.mapv(|by| slope * by + error).into_shared()
            }
            Some(&Inexact { error, .. }) if error > 0.0 => {
                Tensor::from_elem(proof.ends(result)?[0].shape(), error)
            }
            None if is_moved => through(op, proof, &moved)?,
            _ => continue,
        };
        moved.insert(result, distances);
    }
    Some(moved)
}

/// The bounds of the result of `op`, some of whose operands have `moved`.
fn through(op: OpRef<'_>, proof: &Proof, moved: &FxHashMap<Value, Tensor>) -> Option<Tensor> {
    use Operation::*;
    let (operation, operands) = (Operation::of(op).ok()?, op.operands());
    let zeros = |value: &Value| Some(Tensor::zeros(proof.ends(*value)?[0].shape()));
    let distance = |value: &Value| moved.get(value).cloned().or_else(|| zeros(value));
    let size = |value: &Value| {
        let [low, high] = proof.ends(*value)?;
        let mut size = low.abs();
        size.zip_mut_with(high, |size, high| *size = size.max(high.abs()));
        Some(size.into_shared())
    };
    match operation {
        Negate => distance(&operands[0]),
        Add | Subtract => Add.apply(&[distance(&operands[0])?, distance(&operands[1])?]).ok(),
        Multiply | Matmul | Conv { .. } if operands.len() == 2 => {
            // |a'b' - ab| <= da |b| + (|a| + da) db.
            let (a, b) = (&operands[0], &operands[1]);
            let mut terms = Vec::new();
            if let Some(da) = moved.get(a) {
                terms.push(operation.apply(&[da.clone(), size(b)?]).ok()?);
            }
            if let Some(db) = moved.get(b) {
                let reach = (&size(a)? + &distance(a)?).into_shared();
                terms.push(operation.apply(&[reach, db.clone()]).ok()?);
            }
            terms.into_iter().reduce(|sum, term| sum + term)
        }
        Linear if !operands[1..].iter().any(|operand| moved.contains_key(operand)) => {
            Linear.apply(&[distance(&operands[0])?, size(&operands[1])?]).ok()
        }
        Polynomial { coefficients, .. } => {
            let (by, [low, high]) = (moved.get(&operands[0])?, proof.ends(operands[0])?);
            let (range, most) = (Interval::of(low.iter().chain(high)), Interval::of(by).high);
            let range = Interval { low: range.low - most, high: range.high + most };
            let slope = steepest(range, |points| {
                let mut values = points.to_vec();
                Chebyshev::new(coefficients).apply(&mut values);
                Some(values)
            });
            Some((by * slope).into_shared())
        }
        _ if operation.moves_elements()
            || matches!(
                operation,
                Sum { .. } | Mean { .. } | AveragePool { .. } | AdaptiveAveragePool { .. }
            ) =>
        {
            let apply = |of: &dyn Fn(&Value) -> Option<Tensor>| {
                let operand = |(at, value): (usize, &Value)| match operation.index_operand() {
                    Some(index) if index == at => proof
                        .ends(*value)
                        .filter(|[low, high]| low == high)
                        .map(|ends| ends[0].clone()),
                    _ => of(value),
                };
                let operands = operands.iter().enumerate().map(operand).collect::<Option<Vec<_>>>();
                operation.apply(&operands?).ok()
            };
            // A constant that it pads with does not move.
            Some(apply(&distance)? - apply(&zeros)?)
        }
        _ => None,
    }
}
