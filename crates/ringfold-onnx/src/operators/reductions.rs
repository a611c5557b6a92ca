//! Sums, means, extremes and norms over some axes.

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::Result;

use super::Rule::One;
use super::{Operator, operator};
use crate::node::{self, Node, required};
use crate::terms::{Term, Terms};

const REDUCE: &[&str] = &["axes", "keepdims", "noop_with_empty_axes"];

/// The operation for some axes, and for whether they stay.
type Reduction = fn(Vec<i64>, bool) -> Operation;

const SUM: Reduction = |axes, keepdims| Sum { axes, keepdims };
const MEAN: Reduction = |axes, keepdims| Mean { axes, keepdims };
const MAX: Reduction = |axes, keepdims| Max { axes, keepdims };
const MIN: Reduction = |axes, keepdims| Min { axes, keepdims };
const PRODUCT: Reduction = |axes, keepdims| Product { axes, keepdims };
const L1: Reduction = |axes, keepdims| Norm { order: 1.0, axes, keepdims };
const L2: Reduction = |axes, keepdims| Norm { order: 2.0, axes, keepdims };
const LOG_SUM_EXP: Reduction = |axes, keepdims| LogSumExp { axes, keepdims };

pub(super) const OPERATORS: &[Operator] = &[
    operator("ReduceSum", 2, REDUCE, One(|n, t| reduce(n, t, n.input(0)?, SUM))),
    operator("ReduceMean", 2, REDUCE, One(|n, t| reduce(n, t, n.input(0)?, MEAN))),
    operator("ReduceMax", 2, REDUCE, One(|n, t| reduce(n, t, n.input(0)?, MAX))),
    operator("ReduceMin", 2, REDUCE, One(|n, t| reduce(n, t, n.input(0)?, MIN))),
    operator("ReduceProd", 2, REDUCE, One(|n, t| reduce(n, t, n.input(0)?, PRODUCT))),
    operator("ReduceL1", 2, REDUCE, One(|n, t| reduce(n, t, n.input(0)?, L1))),
    operator("ReduceL2", 2, REDUCE, One(|n, t| reduce(n, t, n.input(0)?, L2))),
    operator("ReduceLogSumExp", 2, REDUCE, One(|n, t| reduce(n, t, n.input(0)?, LOG_SUM_EXP))),
    operator("ReduceSumSquare", 2, REDUCE, One(sum_of_squares)),
    operator("ReduceLogSum", 2, REDUCE, One(log_sum)),
    operator("GlobalAveragePool", 1, &[], One(|n, t| global(n, t, MEAN))),
    operator("GlobalMaxPool", 1, &[], One(|n, t| global(n, t, MAX))),
    operator("CumSum", 2, &["exclusive", "reverse"], One(running_sum)),
];

fn reduce(node: &Node<'_>, terms: &mut Terms, x: Term, reduction: Reduction) -> Result<Term> {
    let axes = node.list(1, "axes", terms)?.unwrap_or_default();
    if axes.is_empty() && node.flag("noop_with_empty_axes", false)? {
        return each(terms, x, reduction);
    }
    node::axes(&axes, terms.rank(x))?;
    terms.apply(reduction(axes, node.flag("keepdims", true)?), &[x])
}

/// The `reduction` of each element by itself.
fn each(terms: &mut Terms, x: Term, reduction: Reduction) -> Result<Term> {
    if let Norm { .. } = reduction(Vec::new(), true) { terms.apply(Abs, &[x]) } else { Ok(x) }
}

fn global(node: &Node<'_>, terms: &mut Terms, reduction: Reduction) -> Result<Term> {
    let x = node.input(0)?;
    match terms.rank(x) {
        ..=2 => Ok(x),
        rank => terms.apply(reduction((2..rank as i64).collect(), true), &[x]),
    }
}

fn sum_of_squares(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let squares = terms.apply(Multiply, &[node.input(0)?; 2])?;
    reduce(node, terms, squares, SUM)
}

fn log_sum(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let sum = reduce(node, terms, node.input(0)?, SUM)?;
    terms.apply(Log, &[sum])
}

fn running_sum(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let axis = required(node.scalar(1, terms)?, "axis")? as i64;
    let (exclusive, reverse) = (node.flag("exclusive", false)?, node.flag("reverse", false)?);
    terms.apply(CumulativeSum { axis, exclusive, reverse }, &[node.input(0)?])
}
