//! Attention, and the rotary embedding of its queries and keys.

use ringfold_dialects::element::Element;
use ringfold_dialects::tensor::AttentionStage::{Capped, Masked, Scores, Values, Weights};
use ringfold_dialects::tensor::Operation::{Attention, Concatenate, Rotary, Take, Where};
use ringfold_ir::Result;

use super::Rule::{One, Several};
use super::{Operator, operator};
use crate::invalid;
use crate::node::{Node, required};
use crate::terms::{Term, Terms};

/// `softmax_precision` names a precision for intermediate values.
const ATTENTION: &[&str] = &[
    "is_causal",
    "kv_num_heads",
    "left_window_size",
    "q_num_heads",
    "qk_matmul_output_mode",
    "right_window_size",
    "scale",
    "softcap",
    "softmax_precision",
];
const ROTARY: &[&str] = &["interleaved", "num_heads", "rotary_embedding_dim"];

pub(super) const OPERATORS: &[Operator] = &[
    operator("Attention", 7, ATTENTION, Several(attention)),
    operator("RotaryEmbedding", 4, ROTARY, One(rotary)),
];

/// Input `index` as `[batch, heads, length, size]`. One of three axes has as many heads as the attribute `count` says.
fn heads(
    node: &Node<'_>,
    terms: &mut Terms,
    index: usize,
    count: &str,
) -> Result<(Term, [usize; 4])> {
    let x = node.input(index)?;
    match terms[x].shape[..] {
        [batch, heads, length, size] => Ok((x, [batch, heads, length, size])),
        [batch, length, width] => {
            let heads = required(node.int(count)?, count)?.try_into().unwrap_or(0);
            if heads == 0 || !width.is_multiple_of(heads) {
                return Err(invalid(format!("{width} values do not fall into {heads} heads")));
            }
            let split = terms.reshape(x, &[batch, length, heads, width / heads])?;
            Ok((terms.permute(split, &[0, 2, 1, 3])?, [batch, heads, length, width / heads]))
        }
        _ => Err(invalid(format!("input {index} must have three axes or four"))),
    }
}

/// `x`, with its heads joined again if input 0 has three axes.
fn joined(node: &Node<'_>, terms: &mut Terms, x: Term) -> Result<Term> {
    let (3, &[batch, heads, length, size]) = (terms.rank(node.input(0)?), &terms[x].shape[..])
    else {
        return Ok(x);
    };
    let moved = terms.permute(x, &[0, 2, 1, 3])?;
    terms.reshape(moved, &[batch, length, heads * size])
}

/// The result, the present keys and values, and the scores at the stage that the node asks for.
fn attention(node: &Node<'_>, terms: &mut Terms) -> Result<Vec<Term>> {
    let (query, [batch, _, queries, _]) = heads(node, terms, 0, "q_num_heads")?;
    let (mut key, [_, _, new, _]) = heads(node, terms, 1, "kv_num_heads")?;
    let (mut value, _) = heads(node, terms, 2, "kv_num_heads")?;
    match (node.optional(4), node.optional(5), node.optional(6)) {
        (None, None, _) => {}
        (Some(keys), Some(values), None) => {
            key = terms.apply(Concatenate { axis: 2 }, &[keys, key])?;
            value = terms.apply(Concatenate { axis: 2 }, &[values, value])?;
        }
        _ => {
            return Err(invalid(
                "past_key and past_value go together, and without nonpad_kv_seqlen",
            ));
        }
    }
    let keys = terms[key].shape[2];
    let visible = visible(node, terms, [batch, queries, keys], keys - new)?;
    let boolean_mask = node.optional(3).is_none_or(|mask| terms[mask].element == Element::Boolean);
    let mask = match node.optional(3) {
        Some(mask) => Some(masked(terms, mask, visible, keys)?),
        None => visible,
    };
    let operands: Vec<_> = [query, key, value].into_iter().chain(mask).collect();
    let (scale, softcap) = (node.float("scale")?, node.float("softcap")?.filter(|&cap| cap > 0.0));
    let digits = terms[query].element.digits();
    let at = |stage| Attention { scale, causal: None, boolean_mask, softcap, digits, stage };
    let result = terms.apply(at(Values), &operands)?;
    let mut outputs = vec![joined(node, terms, result)?, key, value];
    if node.proto.output.len() > 3 {
        let mode = node.int("qk_matmul_output_mode")?.unwrap_or(0);
        let stage = [Scores, Capped, Masked, Weights].get(mode as usize).copied();
        let stage =
            stage.ok_or_else(|| invalid(format!("there is no qk_matmul_output_mode {mode}")))?;
        outputs.push(terms.apply(at(stage), &operands)?);
    }
    Ok(outputs)
}

/// Which keys each query sees by `is_causal`, the window and `nonpad_kv_seqlen`, if the node has any of them.
fn visible(
    node: &Node<'_>,
    terms: &mut Terms,
    [batch, queries, keys]: [usize; 3],
    past: usize,
) -> Result<Option<Term>> {
    let window = |name| match node.int(name)?.unwrap_or(-1) {
        ..-1 => Err(invalid(format!("{name} must be -1 or more"))),
        size => Ok(Some(size).filter(|&size| size >= 0)),
    };
    let (left, right) = (window("left_window_size")?, window("right_window_size")?);
    let right = if node.flag("is_causal", false)? { Some(0) } else { right };
    // For each sample, or for all: the number of real keys, and the position of the first query among them.
    let samples = match node.optional(6).map(|lengths| terms.integers(lengths)).transpose()? {
        None if left.or(right).is_none() => return Ok(None),
        None => vec![(keys as i64, past as i64)],
        Some(all) if all.len() == batch && all.iter().all(|n| (0..=keys as i64).contains(n)) => {
            all.into_iter().map(|length| (length, length - queries as i64)).collect()
        }
        Some(_) => {
            return Err(invalid(format!("nonpad_kv_seqlen must be {batch} counts up to {keys}")));
        }
    };
    let sees = |index: usize| {
        let ((length, first), key) = (samples[index / keys / queries], (index % keys) as i64);
        let ahead = key - first - (index / keys % queries) as i64;
        key < length
            && left.is_none_or(|left| -ahead <= left)
            && right.is_none_or(|right| ahead <= right)
    };
    let shape = [samples.len(), 1, queries, keys];
    terms.tabulate(&shape, Element::Boolean, |index| sees(index).into()).map(Some)
}

/// `mask` for all `keys`. It hides those past its end, and those that are not `visible`.
fn masked(terms: &mut Terms, mut mask: Term, visible: Option<Term>, keys: usize) -> Result<Term> {
    let (element, mut rest) = (terms[mask].element, terms.shape(mask));
    let hidden = if element == Element::Boolean { 0.0 } else { f64::NEG_INFINITY };
    if let Some(extent) = rest.last_mut().filter(|extent| **extent < keys) {
        *extent = keys - *extent;
        let rest = terms.tabulate(&rest, element, |_| hidden)?;
        mask = terms.apply(Concatenate { axis: -1 }, &[mask, rest])?;
    }
    let hidden = terms.constant(&[], element, [hidden])?;
    visible.map_or(Ok(mask), |visible| terms.apply(Where, &[visible, mask, hidden]))
}

fn rotary(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (x, [.., size]) = heads(node, terms, 0, "num_heads")?;
    let turned =
        node.int("rotary_embedding_dim")?.filter(|&count| count != 0).unwrap_or(size as i64);
    let mut operands = vec![x];
    for index in [1, 2] {
        let mut table = node.input(index)?;
        if let Some(positions) = node.optional(3) {
            table = terms.apply(Take { axis: 0 }, &[table, positions])?;
        }
        match terms[table].shape[..] {
            [batch, length, half] if 2 * half as i64 == turned => {
                operands.push(terms.reshape(table, &[batch, 1, length, half])?);
            }
            _ => {
                return Err(invalid(format!(
                    "input {index} must give half of {turned} numbers for each sample and position"
                )));
            }
        }
    }
    let result =
        terms.apply(Rotary { interleaved: node.flag("interleaved", false)? }, &operands)?;
    joined(node, terms, result)
}
