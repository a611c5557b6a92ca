//! Distances from each row to each of some points, as skl2onnx writes them: ONNX Runtime's CDist, or a Scan over the points.
//!
//! The body of such a Scan subtracts one point from the rows, and sums a function of that over axis 1. So it is read
//! once, with all points along a further axis.

use ringfold_dialects::tensor::Operation::{Multiply, Sqrt, Subtract, Sum};
use ringfold_ir::{Error, Result};

use super::Rule::{One, Scan};
use super::{Operator, operator};
use crate::node::{Node, required};
use crate::proto::{AttributeType, GraphProto};
use crate::terms::{Form, Term, Terms};
use crate::{invalid, unsupported};

pub(super) const RUNTIME_OPERATORS: &[Operator] =
    &[operator("CDist", 2, &["metric"], One(distances))];
pub(super) const OPERATORS: &[Operator] =
    &[operator("Scan", 2, &["body", "num_scan_inputs"], Scan)];

/// The rows as `[rows, features, 1]`, and the points as `[features, points]`.
fn spread(node: &Node<'_>, terms: &mut Terms) -> Result<[Term; 2]> {
    let [x, points] = node.operands()?;
    match (&terms[x].shape[..], &terms[points].shape[..]) {
        (&[rows, features], &[_, width]) if width == features => {
            Ok([terms.reshape(x, &[rows, features, 1])?, terms.permute(points, &[1, 0])?])
        }
        (own, other) => Err(invalid(format!("{own:?} and {other:?} are not rows of one length"))),
    }
}

fn distances(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let metrics = [("sqeuclidean", false), ("euclidean", true)];
    let (has_root, pair) = (node.choice("metric", "sqeuclidean", &metrics)?, spread(node, terms)?);
    let differences = terms.apply(Subtract, &pair)?;
    let squares = terms.apply(Multiply, &[differences; 2])?;
    let sums = terms.apply(Sum { axes: vec![1], keepdims: false }, &[squares])?;
    if has_root { terms.apply(Sqrt, &[sums]) } else { Ok(sums) }
}

fn other_loop() -> Error {
    unsupported("this operator is supported only for the distances that skl2onnx writes")
}

/// A Scan whose body is being read.
pub(crate) struct Scanning<'m> {
    pub body: &'m GraphProto,
    /// What its two inputs stand for.
    pub inputs: [Term; 2],
}

impl<'m> Scanning<'m> {
    pub fn start(node: &Node<'m>, terms: &mut Terms) -> Result<Self> {
        let body =
            node.attribute("body", AttributeType::Graph)?.and_then(|found| found.g.as_deref());
        let body = body.ok_or_else(other_loop)?;
        let is_aside = |name: &&str| matches!(*name, "Identity" | "Constant");
        let steps =
            body.node.iter().map(|node| node.op_type.as_str()).filter(|name| !is_aside(name));
        let is_distance = matches!(
            steps.collect::<Vec<_>>()[..],
            ["Sub", "ReduceSumSquare"]
                | ["Sub", "Abs", "ReduceSum"]
                | ["Sub", "Abs", "Pow", "ReduceSum"]
        );
        let scanned = required(node.int("num_scan_inputs")?, "num_scan_inputs")?;
        if !is_distance || (scanned, body.input.len(), body.output.len()) != (1, 2, 2) {
            return Err(other_loop());
        }
        Ok(Self { body, inputs: spread(node, terms)? })
    }

    /// The node's outputs, from those of its body.
    pub fn finish(
        &self,
        node: &Node<'_>,
        terms: &mut Terms,
        outputs: &[Term],
    ) -> Result<Vec<Term>> {
        let (state, sums) = (outputs[0], outputs[1]);
        let Form::Apply(Sum { axes, keepdims: false }, summed) = &terms[sums].form else {
            return Err(other_loop());
        };
        // Any other operand than the two inputs must be one number, which cannot tell the axes apart.
        let mut term = summed[0];
        while let Form::Apply(operation, operands) = &terms[term].form
            && *operation != Subtract
            && operands[1..].iter().all(|&own| own == operands[0] || terms.scalar(own).is_some())
        {
            term = operands[0];
        }
        let is_difference = matches!(&terms[term].form, Form::Apply(Subtract, pair)
            if self.inputs.iter().all(|input| pair.contains(input)));
        if !is_difference || state != self.inputs[0] || axes[..] != [1] || terms.rank(sums) != 2 {
            return Err(other_loop());
        }
        Ok(vec![node.input(0)?, terms.permute(sums, &[1, 0])?])
    }
}
