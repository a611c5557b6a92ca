//! Products, running sums and products, picks along an axis, and logarithms of sums of exponentials.

use ringfold_ir::Result;

use crate::tensor::Operation::{self, *};
use crate::tensor::PadMode;
use crate::tensor::recipe::{Recipe, Step, misfit};

/// The most multiplications for which running sums are one product with a triangle of ones, and its longest side.
const MOST_PRODUCTS: usize = 1 << 27;
const MOST_SIDE: usize = 1 << 12;

/// The constant of `shape` that is `number` everywhere.
fn filled(r: &Recipe, shape: Vec<usize>, number: f64) -> Result<Step> {
    r.op(Broadcast { shape }, &[r.number(number)?])
}

/// One half of the factors times the other, again and again, which takes the fewest levels.
pub(crate) fn product(r: &Recipe, axes: Vec<i64>, keepdims: bool) -> Result<Step> {
    let [x] = r.operands();
    let (shape, (taken, result)) = (r.shape(x), r.reduction(x, &axes, keepdims)?);
    let mut count: usize = taken.iter().map(|&axis| shape[axis]).product();
    if count == 0 {
        return filled(r, result, 1.0);
    }
    let kept = (0..shape.len()).filter(|axis| !taken.contains(axis));
    let moved = r.permute(x, &Vec::from_iter(taken.iter().copied().chain(kept)))?;
    let mut factors = r.reshape(moved, &[count, result.iter().product()])?;
    while count > 1 {
        let half = count / 2;
        let halves = [r.slice(factors, 0, 0, half)?, r.slice(factors, 0, half, half)?];
        let pairs = r.op(Multiply, &halves)?;
        factors = match count % 2 {
            0 => pairs,
            _ => r.op(Concatenate { axis: 0 }, &[pairs, r.slice(factors, 0, count - 1, 1)?])?,
        };
        count -= half;
    }
    r.reshape(factors, &result)
}

/// `m + log(sum(exp(x - m)))`, with the maximum `m`. On a secret, `recognize-functions` drops that maximum again.
pub(crate) fn log_sum_exp(r: &Recipe, axes: Vec<i64>, keepdims: bool) -> Result<Step> {
    let [x] = r.operands();
    let (shape, (taken, result)) = (r.shape(x), r.reduction(x, &axes, keepdims)?);
    match taken.iter().map(|&axis| shape[axis]).product() {
        0_usize => return filled(r, result, f64::NEG_INFINITY),
        1 => return r.reshape(x, &result),
        _ => {}
    }
    let largest = r.op(Max { axes: axes.clone(), keepdims: true }, &[x])?;
    let terms = r.op(Exp, &[r.op(Subtract, &[x, largest])?])?;
    let logarithm = r.op(Log, &[r.op(Sum { axes, keepdims: true }, &[terms])?])?;
    r.reshape(r.op(Add, &[largest, logarithm])?, &result)
}

/// `y + softplus(x - y)`. Past 40, a softplus equals its argument to the last bit.
pub(crate) fn log_add_exp(r: &Recipe) -> Result<Step> {
    let [x, y] = r.operands();
    let excess = r.op(Softplus { beta: 1.0, threshold: 40.0 }, &[r.op(Subtract, &[x, y])?])?;
    r.op(Add, &[y, excess])
}

pub(crate) fn cumulative_sum(
    r: &Recipe,
    axis: i64,
    exclusive: bool,
    reverse: bool,
) -> Result<Step> {
    along(r, axis, |rows, length| {
        if length > MOST_SIDE || r.shape(rows).iter().product::<usize>() * length > MOST_PRODUCTS {
            let direction = if reverse { -1 } else { 1 };
            let terms = if exclusive { shifted(r, rows, direction, 0.0)? } else { rows };
            return scan(r, terms, length, direction, (Add, 0.0));
        }
        let counts = move |from, to| if from == to { !exclusive } else { (from > to) == reverse };
        r.op(Matmul, &[rows, r.indicator([length; 2], counts)?])
    })
}

pub(crate) fn cumulative_product(r: &Recipe, axis: i64) -> Result<Step> {
    along(r, axis, |rows, length| scan(r, rows, length, 1, (Multiply, 1.0)))
}

/// A sum over the axis, in which each index picks one term.
pub(crate) fn take_along(r: &Recipe, axis: i64) -> Result<Step> {
    let [x, indices] = r.operands();
    let (axis, rank) = (r.axis(x, axis)?, r.shape(x).len());
    if r.shape(indices).len() != rank {
        return misfit("the indices must have as many axes as the value");
    }
    let picks = r.op(OneHot { count: r.shape(x)[axis], step: 1, width: None }, &[indices])?;
    let rows = r.swap_with_last(r.reshape(x, &[r.shape(x), vec![1]].concat())?, axis)?;
    r.op(Sum { axes: vec![-1], keepdims: false }, &[r.op(Multiply, &[picks, rows])?])
}

/// What `run` makes of the operand with `axis` last, and of that axis's extent. A number is its own running total.
fn along(r: &Recipe, axis: i64, run: impl FnOnce(Step, usize) -> Result<Step>) -> Result<Step> {
    let [given] = r.operands();
    let x = if r.shape(given).is_empty() { r.reshape(given, &[1])? } else { given };
    let axis = r.axis(x, axis)?;
    let totals = run(r.swap_with_last(x, axis)?, r.shape(x)[axis])?;
    r.reshape(r.swap_with_last(totals, axis)?, &r.shape(given))
}

/// The scan of Hillis and Steele along the last axis: each round joins every element with one twice as far away.
fn scan(
    r: &Recipe,
    mut x: Step,
    length: usize,
    direction: i64,
    (join, neutral): (Operation, f64),
) -> Result<Step> {
    for distance in (0..).map(|round| 1 << round).take_while(|&distance| distance < length as i64) {
        x = r.op(join.clone(), &[x, shifted(r, x, direction * distance, neutral)?])?;
    }
    Ok(x)
}

fn shifted(r: &Recipe, x: Step, by: i64, value: f64) -> Result<Step> {
    r.op(Pad { before: vec![by], after: vec![-by], mode: PadMode::Constant, value }, &[x])
}
