//! Sums, means, extremes and norms over some axes.

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::Result;

use super::Rule::One;
use super::{Operator, operator};
use crate::node::{self, Node, required};
use crate::terms::{Form, Term, Terms};

const REDUCE: &[&str] = &["axes", "keepdims", "noop_with_empty_axes"];
const LOCATE: &[&str] = &["axis", "keepdims", "select_last_index"];

pub(super) const OPERATORS: &[Operator] = &[
    operator("ReduceSum", 2, REDUCE, One(|n, t| reduce(n, t, Over::sum))),
    operator("ReduceMean", 2, REDUCE, One(|n, t| reduce(n, t, Over::mean))),
    operator("ReduceMax", 2, REDUCE, One(|n, t| reduce(n, t, Over::max))),
    operator("ReduceMin", 2, REDUCE, One(|n, t| reduce(n, t, Over::min))),
    operator("ReduceProd", 2, REDUCE, One(|n, t| reduce(n, t, Over::product))),
    operator("ReduceSumSquare", 2, REDUCE, One(|n, t| reduce(n, t, Over::sum_of_squares))),
    operator("ReduceL1", 2, REDUCE, One(|n, t| reduce(n, t, Over::l1))),
    operator("ReduceL2", 2, REDUCE, One(|n, t| reduce(n, t, Over::l2))),
    operator("ReduceLogSum", 2, REDUCE, One(|n, t| reduce(n, t, Over::log_sum))),
    operator("ReduceLogSumExp", 2, REDUCE, One(|n, t| reduce(n, t, Over::log_sum_exp))),
    operator("CumSum", 2, &["exclusive", "reverse"], One(running_sum)),
    operator("ArgMax", 1, LOCATE, One(|_, t| t.opaque(Form::Label))),
    operator("ArgMin", 1, LOCATE, One(|_, t| t.opaque(Form::Label))),
];

/// The axes of a reduction. With none, nothing is reduced.
pub(super) struct Over {
    axes: Vec<usize>,
    keepdims: bool,
}

pub(super) type Reduction = fn(&Over, &mut Terms, Term) -> Result<Term>;

fn reduce(node: &Node<'_>, terms: &mut Terms, reduction: Reduction) -> Result<Term> {
    let (x, given) = (node.input(0)?, node.list(1, "axes", terms)?.unwrap_or_default());
    let axes = match given.is_empty() && !node.flag("noop_with_empty_axes", false)? {
        true => (0..terms.rank(x)).collect(),
        false => node::axes(&given, terms.rank(x))?,
    };
    reduction(&Over { axes, keepdims: node.flag("keepdims", true)? }, terms, x)
}

impl Over {
    /// Over `axes`, which stay with extent 1.
    pub fn keeping(axes: impl IntoIterator<Item = usize>) -> Self {
        Self { axes: axes.into_iter().collect(), keepdims: true }
    }

    fn apply(
        &self,
        terms: &mut Terms,
        x: Term,
        make: fn(Vec<i64>, bool) -> Operation,
    ) -> Result<Term> {
        if self.axes.is_empty() {
            return Ok(x);
        }
        terms.apply(make(self.axes.iter().map(|&axis| axis as i64).collect(), self.keepdims), &[x])
    }

    fn sum(&self, terms: &mut Terms, x: Term) -> Result<Term> {
        self.apply(terms, x, |axes, keepdims| Sum { axes, keepdims })
    }

    pub fn mean(&self, terms: &mut Terms, x: Term) -> Result<Term> {
        self.apply(terms, x, |axes, keepdims| Mean { axes, keepdims })
    }

    pub fn max(&self, terms: &mut Terms, x: Term) -> Result<Term> {
        self.apply(terms, x, |axes, keepdims| Max { axes, keepdims })
    }

    fn min(&self, terms: &mut Terms, x: Term) -> Result<Term> {
        self.apply(terms, x, |axes, keepdims| Min { axes, keepdims })
    }

    fn sum_of_squares(&self, terms: &mut Terms, x: Term) -> Result<Term> {
        let squares = terms.apply(Multiply, &[x, x])?;
        self.sum(terms, squares)
    }

    pub fn l1(&self, terms: &mut Terms, x: Term) -> Result<Term> {
        let sizes = if terms[x].positive { x } else { terms.apply(Abs, &[x])? };
        self.sum(terms, sizes)
    }

    pub fn l2(&self, terms: &mut Terms, x: Term) -> Result<Term> {
        let square = self.sum_of_squares(terms, x)?;
        terms.apply(Sqrt, &[square])
    }

    fn log_sum_exp(&self, terms: &mut Terms, x: Term) -> Result<Term> {
        let powers = terms.apply(Exp, &[x])?;
        self.log_sum(terms, powers)
    }

    fn log_sum(&self, terms: &mut Terms, x: Term) -> Result<Term> {
        let sum = self.sum(terms, x)?;
        terms.apply(Log, &[sum])
    }

    /// One half of an axis times the other, again and again, which takes the fewest levels.
    fn product(&self, terms: &mut Terms, mut x: Term) -> Result<Term> {
        let reduced = self.sum(terms, x)?;
        let shape = terms.shape(reduced);
        if terms[x].shape.contains(&0) {
            return terms.tabulate(&shape, terms[x].element, |_| 1.0);
        }
        for &axis in &self.axes {
            while let extent @ 2.. = terms[x].shape[axis] {
                let half = extent / 2;
                let pair = [terms.slice(x, axis, 0, half)?, terms.slice(x, axis, half, 2 * half)?];
                let mut next = terms.apply(Multiply, &pair)?;
                if extent > 2 * half {
                    let odd = terms.slice(x, axis, 2 * half, extent)?;
                    next = terms.apply(Concatenate { axis: axis as i64 }, &[next, odd])?;
                }
                x = next;
            }
        }
        terms.reshape(x, &shape)
    }
}

/// A product with a triangle of ones.
fn running_sum(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let x = node.input(0)?;
    let rank = terms.rank(x);
    let axis = node::axis(required(node.scalar(1, terms)?, "axis")? as i64, rank)?;
    let (exclusive, reverse) = (node.flag("exclusive", false)?, node.flag("reverse", false)?);
    let extent = terms[x].shape[axis];
    let triangle = terms.tabulate(&[extent, extent], terms[x].element, |index| {
        let (from, to) = (index / extent, index % extent);
        (if from == to { !exclusive } else { (from > to) == reverse }).into()
    })?;
    let mut order: Vec<_> = (0..rank).collect();
    order.swap(axis, rank - 1);
    let rows = terms.permute(x, &order)?;
    let sums = terms.apply(Matmul, &[rows, triangle])?;
    terms.permute(sums, &order)
}
