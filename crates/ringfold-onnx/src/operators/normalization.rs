//! Softmax and the norms.

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::Result;

use super::Rule::{Direct, One};
use super::arithmetic::in_training_mode;
use super::layout::as_matrix;
use super::{Operator, operator};
use crate::node::{Node, required};
use crate::terms::{Term, Terms};
use crate::{invalid, unsupported};

// `stash_type` names a precision for intermediate values, and `momentum` bears only on training.
const BATCH: &[&str] = &["epsilon", "momentum", "training_mode", "spatial"];
const LAYER: &[&str] = &["axis", "epsilon", "stash_type"];
/// ONNX leaves a row of zeros as it is, so a norm is kept from being 0. This is less than any that 32-bit floats can have.
pub(super) const LEAST_NORM: f64 = 1e-60;

pub(super) const OPERATORS: &[Operator] = &[
    operator("Softmax", 1, &["axis"], One(|n, t| softmax(n, t, |axis| Softmax { axis }))),
    operator("LogSoftmax", 1, &["axis"], One(|n, t| softmax(n, t, |axis| LogSoftmax { axis }))),
    operator("BatchNormalization", 5, BATCH, One(batch_norm)),
    operator("LayerNormalization", 3, LAYER, One(layer_norm)),
    operator("RMSNormalization", 2, LAYER, One(rms_norm)),
    operator("InstanceNormalization", 3, &["epsilon"], Direct(|n| group_norm(n, None))),
    operator("GroupNormalization", 3, &["epsilon", "num_groups", "stash_type"], Direct(grouped)),
    operator("LpNormalization", 1, &["axis", "p"], Direct(lp_norm)),
    operator("LRN", 1, &["alpha", "beta", "bias", "size"], Direct(local_response)),
];

fn epsilon(node: &Node<'_>) -> Result<f64> {
    Ok(node.float("epsilon")?.unwrap_or(1e-5))
}

fn softmax(node: &Node<'_>, terms: &mut Terms, make: fn(i64) -> Operation) -> Result<Term> {
    let x = node.input(0)?;
    let axis = node.axis(if node.opset < 13 { 1 } else { -1 }, terms.rank(x))?;
    if node.opset >= 13 || axis + 1 == terms.rank(x) {
        return terms.apply(make(axis as i64), &[x]);
    }
    // Before operator set 13, all axes from this one on are taken together.
    let rows = as_matrix(terms, x, axis)?;
    let rows = terms.apply(make(1), &[rows])?;
    terms.reshape(rows, &terms.shape(x))
}

fn batch_norm(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let gives_statistics = node.proto.output.iter().skip(1).any(|name| !name.is_empty());
    if gives_statistics || node.flag("training_mode", false)? {
        return Err(in_training_mode());
    }
    if !node.flag("spatial", true)? {
        return Err(unsupported("spatial must be 1"));
    }
    let operands = [0, 3, 4, 1, 2].into_iter().map(|index| node.input(index));
    terms.apply(BatchNorm { epsilon: epsilon(node)? }, &operands.collect::<Result<Vec<_>>>()?)
}

fn layer_norm(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (x, scale, bias) = (node.input(0)?, node.input(1)?, node.optional(2));
    let axis = node.axis(-1, terms.rank(x))?;
    let operation = LayerNorm { rank: terms.rank(x) - axis, epsilon: epsilon(node)? };
    let operands: Vec<_> = [x, scale].into_iter().chain(bias).collect();
    if operands[1..].iter().all(|&part| terms[part].shape == terms[x].shape[axis..]) {
        return terms.apply(operation, &operands);
    }
    let normal = terms.apply(operation, &[x])?;
    let scaled = terms.apply(Multiply, &[normal, scale])?;
    bias.map_or(Ok(scaled), |bias| terms.apply(Add, &[scaled, bias]))
}

fn rms_norm(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let rank = terms.rank(node.input(0)?);
    terms.apply(
        RmsNorm { rank: rank - node.axis(-1, rank)?, epsilon: epsilon(node)? },
        &node.operands::<2>()?,
    )
}

fn grouped(node: &Node<'_>) -> Result<Operation> {
    group_norm(node, Some(required(node.int("num_groups")?, "num_groups")?.try_into().unwrap_or(0)))
}

fn group_norm(node: &Node<'_>, groups: Option<usize>) -> Result<Operation> {
    Ok(GroupNorm { groups, epsilon: epsilon(node)? })
}

fn lp_norm(node: &Node<'_>) -> Result<Operation> {
    let axes = vec![node.int("axis")?.unwrap_or(-1)];
    match node.int("p")?.unwrap_or(2) {
        p @ (1 | 2) => Ok(Normalize { order: p as f64, axes, epsilon: LEAST_NORM }),
        p => Err(invalid(format!("p must be 1 or 2, not {p}"))),
    }
}

fn local_response(node: &Node<'_>) -> Result<Operation> {
    let Ok(size @ 1..) = usize::try_from(required(node.int("size")?, "size")?) else {
        return Err(invalid("size must be positive"));
    };
    let number = |name, default| node.float(name).map(|found| found.unwrap_or(default));
    let (alpha, beta, bias) = (number("alpha", 1e-4)?, number("beta", 0.75)?, number("bias", 1.0)?);
    Ok(LocalResponseNorm { before: (size - 1) / 2, after: size / 2, alpha, beta, bias })
}
