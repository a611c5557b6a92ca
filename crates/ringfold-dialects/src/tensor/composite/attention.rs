//! Scaled dot-product attention (Vaswani et al., 2017), and rotary position embedding (Su et al., 2021).

use ringfold_ir::Result;

use crate::attribute::keywords;
use crate::tensor::Operation::*;
use crate::tensor::recipe::{Recipe, Step, misfit};

keywords! {
    /// The values that attention computes, any of which can be its result.
    AttentionStage {
        /// The weighted sums of the values.
        Values = "values",
        /// The scaled products of queries and keys.
        Scores = "scores",
        /// The scores after the soft cap.
        Capped = "capped",
        /// The scores after the mask.
        Masked = "masked",
        /// Their softmax.
        Weights = "weights",
    }
}

pub(crate) fn attention(
    r: &Recipe,
    scale: Option<f64>,
    causal: Option<i64>,
    boolean_mask: bool,
    softcap: Option<f64>,
    digits: usize,
    stage: AttentionStage,
) -> Result<Step> {
    let ([query, key, value], mask) = (r.operands(), r.optional(3));
    let (&[.., queries, width], &[.., keys, _], [.., _, _]) =
        (&r.shape(query)[..], &r.shape(key)[..], &r.shape(value)[..])
    else {
        return misfit("the query, the key and the value need two axes at least");
    };
    let transposed = r.swap_with_last(key, r.axis(key, -2)?)?;
    let scale = scale.unwrap_or((width.max(1) as f64).sqrt().recip());
    let mut scores = r.affine(by_groups(r, query, transposed)?, scale, 0.0)?;
    if stage == AttentionStage::Scores {
        return Ok(scores);
    }
    if let Some(cap) = softcap.filter(|&cap| cap != 0.0) {
        scores = r.affine(r.op(Tanh, &[r.affine(scores, cap.recip(), 0.0)?])?, cap, 0.0)?;
    }
    if stage == AttentionStage::Capped {
        return Ok(scores);
    }
    let hide = |seen, scores| r.op(Where, &[seen, scores, r.number(f64::NEG_INFINITY)?]);
    scores = match mask {
        Some(mask) if boolean_mask => hide(mask, scores)?,
        Some(mask) => r.op(RoundLarge { digits }, &[r.op(Add, &[scores, mask])?])?,
        None => scores,
    };
    if let Some(offset) = causal {
        let seen = r.indicator([queries, keys], move |query, key| key - query <= offset)?;
        scores = hide(seen, scores)?;
    }
    if stage == AttentionStage::Masked {
        return Ok(scores);
    }
    let mut weights = r.op(Softmax { axis: -1 }, &[scores])?;
    if mask.is_some() || causal.is_some() {
        weights = r.op(ReplaceNan { value: 0.0 }, &[weights])?;
    }
    if stage == AttentionStage::Weights { Ok(weights) } else { by_groups(r, weights, value) }
}

/// `lhs @ rhs`, where several heads of `lhs` may share one of `rhs`. The heads of a group are more rows to it.
fn by_groups(r: &Recipe, lhs: Step, rhs: Step) -> Result<Step> {
    match (&r.shape(lhs)[..], &r.shape(rhs)[..]) {
        (&[ref batch @ .., heads, rows, inner], &[.., groups @ (2..), _, columns])
            if heads > groups && heads.is_multiple_of(groups) =>
        {
            let lhs = r.reshape(lhs, &[batch, &[groups, heads / groups * rows, inner]].concat())?;
            let product = r.op(Matmul, &[lhs, rhs])?;
            let shape = r.shape(product);
            r.reshape(product, &[&shape[..shape.len() - 3], &[heads, rows, columns]].concat())
        }
        _ => r.op(Matmul, &[lhs, rhs]),
    }
}

/// Each pair `(a, b)` becomes `(a cos - b sin, a sin + b cos)`.
pub(crate) fn rotary(r: &Recipe, interleaved: bool) -> Result<Step> {
    let [x, cos, sin] = r.operands();
    let (width, pairs) = match (r.shape(x).last(), r.shape(cos).last()) {
        (Some(&width), Some(&pairs)) if 2 * pairs <= width && r.shape(cos) == r.shape(sin) => {
            (width, pairs)
        }
        _ => return misfit("cos and sin must have one shape, with an angle for each pair at most"),
    };
    let side = |second: usize| match interleaved {
        true => {
            let (start, stop) = (Some(second as i64), Some(2 * pairs as i64));
            r.op(Slice { axis: -1, start, stop, step: 2 }, &[x])
        }
        false => r.slice(x, -1, second * pairs, pairs),
    };
    let (a, b) = (side(0)?, side(1)?);
    let times = |x, by| r.op(Multiply, &[x, by]);
    let turned = [
        r.op(Subtract, &[times(a, cos)?, times(b, sin)?])?,
        r.op(Add, &[times(a, sin)?, times(b, cos)?])?,
    ];
    let mut shape = r.shape(turned[0]);
    shape.last_mut().into_iter().for_each(|last| *last *= 2);
    let joined = r.op(Stack { axis: if interleaved { -1 } else { -2 } }, &turned)?;
    let joined = r.reshape(joined, &shape)?;
    if 2 * pairs == width {
        return Ok(joined);
    }
    r.op(Concatenate { axis: -1 }, &[joined, r.slice(x, -1, 2 * pairs, width - 2 * pairs)?])
}
