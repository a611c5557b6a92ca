//! Softmax and the norms.

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::Result;

use super::Rule::One;
use super::arithmetic::in_training_mode;
use super::layout::as_matrix;
use super::reductions::{Over, Reduction};
use super::{Operator, operator};
use crate::node::{Node, required};
use crate::terms::{Form, Term, Terms};
use crate::{invalid, unsupported};

// `stash_type` names a precision for intermediate values, and `momentum` bears only on training.
const BATCH: &[&str] = &["epsilon", "momentum", "training_mode", "spatial"];
const LAYER: &[&str] = &["axis", "epsilon", "stash_type"];

pub(super) const OPERATORS: &[Operator] = &[
    operator("Softmax", 1, &["axis"], One(|n, t| softmax(n, t, |axis| Softmax { axis }))),
    operator("LogSoftmax", 1, &["axis"], One(|n, t| softmax(n, t, |axis| LogSoftmax { axis }))),
    operator("BatchNormalization", 5, BATCH, One(batch_norm)),
    operator("LayerNormalization", 3, LAYER, One(layer_norm)),
    operator("RMSNormalization", 2, LAYER, One(rms_norm)),
    operator("InstanceNormalization", 3, &["epsilon"], One(|n, t| group_norm(n, t, None))),
    operator("GroupNormalization", 3, &["epsilon", "num_groups", "stash_type"], One(grouped)),
    operator("LpNormalization", 1, &["axis", "p"], One(lp_norm)),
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
    let x = node.input(0)?;
    let squares = terms.apply(Multiply, &[x, x])?;
    let power = Over::keeping(node.axis(-1, terms.rank(x))?..terms.rank(x)).mean(terms, squares)?;
    let power = terms.shift(power, epsilon(node)?)?;
    let inverse = terms.apply(Rsqrt, &[power])?;
    let scaled = terms.apply(Multiply, &[x, node.input(1)?])?;
    terms.apply(Multiply, &[scaled, inverse])
}

fn grouped(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let groups = required(node.int("num_groups")?, "num_groups")?;
    group_norm(node, terms, Some(groups.try_into().unwrap_or(0)))
}

/// A layer norm of each group of channels, or of each channel.
fn group_norm(node: &Node<'_>, terms: &mut Terms, groups: Option<usize>) -> Result<Term> {
    let x = node.input(0)?;
    let shape = terms.shape(x);
    let [batch, channels, ref space @ ..] = shape[..] else {
        return Err(invalid("it needs a batch axis and a channel axis"));
    };
    let (groups, area) = (groups.unwrap_or(channels), space.iter().product::<usize>());
    if groups == 0 || !channels.is_multiple_of(groups) {
        return Err(invalid(format!("{channels} channels do not fall into {groups} groups")));
    }
    let mut y = terms.reshape(x, &[batch, groups, channels / groups * area])?;
    y = terms.apply(LayerNorm { rank: 1, epsilon: epsilon(node)? }, &[y])?;
    // Before operator set 21 there is one scale for each group.
    let scales = if node.opset < 21 { groups } else { channels };
    if scales != groups {
        y = terms.reshape(y, &[batch, channels, area])?;
    }
    for (index, operation) in [(1, Multiply), (2, Add)] {
        let column = terms.reshape(node.input(index)?, &[scales, 1])?;
        y = terms.apply(operation, &[y, column])?;
    }
    terms.reshape(y, &shape)
}

fn lp_norm(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let x = node.input(0)?;
    let norm = match node.int("p")?.unwrap_or(2) {
        1 => Over::l1,
        2 => Over::l2,
        p => return Err(invalid(format!("p must be 1 or 2, not {p}"))),
    };
    divide_by_norm(terms, x, node.axis(-1, terms.rank(x))?, norm)
}

/// `x` over its `norm` along `axis`. ONNX leaves a row of zeros as it is, so the norm is kept from being 0.
pub(super) fn divide_by_norm(
    terms: &mut Terms,
    x: Term,
    axis: usize,
    norm: Reduction,
) -> Result<Term> {
    /// Lost in the rounding of any norm, or square of one, that 32-bit floats can have.
    const LEAST: f64 = 1e-120;
    let norm = norm(&Over::keeping([axis]), terms, x)?;
    if let Form::Apply(Sqrt, square) = &terms[norm].form {
        let square = terms.shift(square[0], LEAST)?;
        let inverse = terms.apply(Rsqrt, &[square])?;
        return terms.apply(Multiply, &[x, inverse]);
    }
    let norm = if terms[norm].positive { norm } else { terms.shift(norm, LEAST)? };
    terms.apply(Divide, &[x, norm])
}
