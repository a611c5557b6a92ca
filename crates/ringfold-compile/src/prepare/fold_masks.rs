//! `fold-masks`: the large and infinite constants on the way to a softmax become its `mask` operand.
//!
//! No ciphertext can hold -1e9 beside a score, or minus infinity at all. So each secret that such a constant reaches is
//! split into `scores + mask`, where the mask is a constant, and the scores are the same work without it. Sums, products
//! with constants and moves of elements keep that form, so every spelling of a mask ends as the same pair:
//!
//! ```text
//! softmax(reshape(where(seen, x, -inf)) / 8)  =  softmax(reshape(where(seen, x, 0)) / 8, mask)
//! ```
//!
//! A log-softmax gives its mask back, and a row that is hidden whole gives NaN. Both are split in turn, until a later
//! step has taken out the elements that they are in. `expand-functions` decides which scores a finite mask hides.

use std::sync::Arc;

use ringfold_dialects::Attribute;
use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_dialects::tensor::{EXP, LOG_SOFTMAX, PadMode, SOFTMAX};
use ringfold_ir::pass::{self, Compilation, Pass, PassResult};
use ringfold_ir::{Block, Error, ErrorKind, Result, Tensor, Value};
use rustc_hash::FxHashMap;

use super::encode_columns::is_encoding;
use super::{ARGUMENT_RANGE, on_examples, shaped_block, tidy};
use crate::analyses::shapes::Shapes;
use crate::emit::{Emit, snapshot};
use crate::goal::NARROW_MARGIN;

/// The least size of a constant that may hide a score. Swin Transformer's mask is -100.
pub(crate) const LEAST_MASK: f64 = 64.0;
/// The same before an exponential that is no part of a softmax.
const LEAST_BARE_MASK: f64 = 1e4;
/// A mask with this many more binary digits than its float leaves nothing of a score under 8.
const ABSORBING_DIGITS: i32 = 3;
/// No ciphertext holds a score that could make up for a mask of this size.
pub(crate) const UNREACHABLE: f64 = 1e30;
/// The weight of a term that is computed only so that the guard checks its argument.
const NEGLIGIBLE_WEIGHT: f64 = 1e-13;

/// Marks the sum of a result and the mask that a log-softmax left in it.
const ADDS_MASK: Attribute<bool> = Attribute::new("ringfold.adds_mask");

/// The pass.
pub fn fold_masks() -> Arc<dyn Pass> {
    let summary =
        "Moves constant masks, however they are written, into the softmax that they are for.";
    pass::from_fn("fold-masks", summary, run)
}

/// A value as `scores + mask`. Both have its shape.
#[derive(Clone)]
struct Split {
    scores: Value,
    mask: Tensor,
    /// The size of a mask to which a score is lost in the source's own rounding.
    absorbing: f64,
    /// The binary digits of the source's floats.
    digits: u32,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    Constants,
    /// A softmax, whose scores are 0 where its mask is NaN.
    Softmax,
    /// A log-softmax, with its operand's mask and the largest element of each row of that.
    LogSoftmax {
        given: Tensor,
        tops: Tensor,
    },
    /// Later work on the result of a softmax or a log-softmax.
    Result,
}

type Splits = FxHashMap<Value, Split>;

fn is_large(number: f64) -> bool {
    number.is_nan() || number.abs() >= LEAST_MASK
}

fn is_zero(tensor: &Tensor) -> bool {
    tensor.iter().all(|&element| element == 0.0)
}

fn mapped(tensor: &Tensor, function: impl Fn(f64) -> f64) -> Tensor {
    tensor.mapv(function).into_shared()
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let mut result = PassResult::unchanged();
    let Some((block, mut shapes)) = shaped_block(compilation)? else { return Ok(result) };
    let takes_masks = |op: ringfold_ir::OpRef<'_>| [SOFTMAX, LOG_SOFTMAX, EXP].contains(&op.name());
    let may_have_masks = compilation.program.ops(block).any(takes_masks);
    let mut splits = Splits::default();
    for id in snapshot(compilation, block) {
        let op = compilation.program.op(id);
        let is_shaped = op.operands().iter().all(|&operand| shapes.shape(operand).is_some());
        let is_served = shapes.takes_secret(op) && !is_encoding(op);
        let operation = Operation::of(op).ok().filter(|_| is_shaped && is_served);
        let (Some(operation), &[old]) = (operation, op.results()) else { continue };
        let operands = op.operands().to_vec();
        let mut emit = Emit::before(compilation, &mut shapes, id);
        let split = match (&operation, splits.get_mut(&operands[0])) {
            (RoundLarge { digits }, Some(split)) => {
                split.absorbing = split.absorbing.min(2f64.powi(*digits as i32 + ABSORBING_DIGITS));
                split.digits = split.digits.min(*digits as u32);
                None
            }
            (ReplaceNan { value }, Some(split)) => Some(without_nan(&mut emit, split, *value)?),
            (&Softmax { axis } | &LogSoftmax { axis }, Some(split)) if operands.len() == 1 => {
                normalized(&mut emit, &operation, axis, split)?
            }
            (Exp, Some(split)) => exponential(&mut emit, split)?,
            (&Clamp { min: Some(floor), max: None }, Some(split)) => floored(split, floor),
            (Maximum, _) => [[0, 1], [1, 0]].into_iter().find_map(|[own, other]| {
                let split = splits.get(&operands[own])?;
                let fits = emit.shapes.shape(old) == Some(split.mask.shape());
                floored(split, emit.shapes.uniform(operands[other]).filter(|_| fits)?)
            }),
            _ if may_have_masks => through(&mut emit, &operation, &operands, &splits)?,
            _ => None,
        };
        let value = match split {
            None if matches!(operation, RoundLarge { .. } | ReplaceNan { .. }) => operands[0],
            None => continue,
            Some(split) if is_zero(&split.mask) => split.scores,
            // It is rewritten only if a softmax takes it.
            Some(split)
                if matches!(split.origin, Origin::Constants)
                    && !matches!(operation, ReplaceNan { .. }) =>
            {
                splits.insert(old, split);
                continue;
            }
            Some(split) => {
                let value = emit.shifted(split.scores, &split.mask)?;
                splits.insert(value, split);
                value
            }
        };
        emit.replace(value);
        result.stats.changed += 1;
    }
    if result.stats.changed > 0 || !splits.is_empty() {
        tidy(compilation, block);
    }
    check_results(compilation, block, &splits)?;
    Ok(result)
}

/// The split of the result of `operation`, if that is linear and an operand brings a mask.
fn through(
    emit: &mut Emit<'_>,
    operation: &Operation,
    operands: &[Value],
    splits: &Splits,
) -> Result<Option<Split>> {
    let constant = |at: usize| emit.shapes.constant(operands[at]).is_some();
    // The operand that is no term: a factor, or what says where the elements go.
    let fixed = match operation {
        Add | Subtract | Negate | Sum { .. } | Mean { .. } => None,
        Multiply => Some(usize::from(constant(1))),
        Divide => Some(1),
        _ if operation.moves_elements() => operation.index_operand(),
        _ => return Ok(None),
    };
    let terms = || (0..operands.len()).filter(|&at| Some(at) != fixed).map(|at| operands[at]);
    let has_large =
        |value| emit.shapes.constant(value).is_some_and(|it| it.iter().any(|&x| is_large(x)));
    let (for_scores, for_mask) = match operation.clone() {
        Pad { before, after, mode: mode @ PadMode::Constant, value } => {
            let pad = |value| Pad { before: before.clone(), after: after.clone(), mode, value };
            if is_large(value) { (pad(0.0), pad(value)) } else { (pad(value), pad(0.0)) }
        }
        other => (other.clone(), other),
    };
    let brings_mask =
        for_scores != *operation || terms().any(|it| splits.contains_key(&it) || has_large(it));
    if !brings_mask || !fixed.is_none_or(constant) {
        return Ok(None);
    }
    let given = Vec::from_iter(terms().filter_map(|term| splits.get(&term)));
    let is_fresh = given.iter().all(|split| matches!(split.origin, Origin::Constants));
    let usual = 2f64.powi(f64::MANTISSA_DIGITS as i32 + ABSORBING_DIGITS);
    let mut absorbing = given.iter().map(|split| split.absorbing).fold(usual, f64::min);
    let digits = given.iter().map(|split| split.digits).fold(f64::MANTISSA_DIGITS, u32::min);

    let (mut scores, mut masks) = (Vec::new(), Vec::new());
    for (at, &operand) in operands.iter().enumerate() {
        let (own, mask) = match (splits.get(&operand), emit.shapes.constant(operand).cloned()) {
            (Some(split), _) => (split.scores, split.mask.clone()),
            (None, Some(known)) if Some(at) == fixed => (operand, known),
            (None, Some(known)) => {
                let small = emit.constant(mapped(&known, |x| if is_large(x) { 0.0 } else { x }));
                (small, mapped(&known, |x| if is_large(x) { x } else { 0.0 }))
            }
            (None, None) => (operand, Tensor::zeros(emit.shape(operand)?)),
        };
        scores.push(own);
        masks.push(mask);
    }
    let mask = match (operation, &given[..]) {
        // The gap between scores and their log-softmax is the same along a row, hidden or not.
        (Subtract, [first, Split { origin: Origin::LogSoftmax { given, tops }, .. }])
            if first.mask == *given =>
        {
            Broadcast { shape: given.shape().to_vec() }.apply(std::slice::from_ref(tops))?
        }
        _ => for_mask.apply(&masks)?,
    };
    if let (Multiply | Divide, Some(factor)) =
        (operation, fixed.and_then(|at| emit.shapes.uniform(operands[at])))
    {
        absorbing *= factor.abs().powi(if *operation == Divide { -1 } else { 1 });
    }
    let is_nothing = |value| emit.shapes.uniform(value) == Some(0.0);
    let scores = match (operation, &scores[..]) {
        (Add | Subtract, &[only, other]) | (Add, &[other, only]) if is_nothing(other) => {
            emit.broadcast(only, mask.shape())?
        }
        _ => emit.op(for_scores, &scores)?,
    };
    let origin = if is_fresh { Origin::Constants } else { Origin::Result };
    Ok(Some(Split { scores, mask, absorbing, digits, origin }))
}

/// The softmax or log-softmax of `split`, with a mask whose largest element in each row is 0.
fn normalized(
    emit: &mut Emit<'_>,
    operation: &Operation,
    axis: i64,
    split: &Split,
) -> Result<Option<Split>> {
    // These give NaN in the source, which `calibrate` reports.
    if split.mask.is_empty() || split.mask.iter().any(|&x| x.is_nan() || x == f64::INFINITY) {
        return Ok(None);
    }
    let tops = Max { axes: vec![axis], keepdims: true }.apply(std::slice::from_ref(&split.mask))?;
    let mask =
        (&split.mask - &mapped(&tops, |top| if top.is_finite() { top } else { 0.0 })).into_shared();
    let (kept, risk) = rounded_rows(emit, split, &tops, &mask);
    let mut operands = vec![emit.scaled(split.scores, &kept)?];
    operands.extend((!is_zero(&mask)).then(|| emit.constant(mask.clone())));
    let scores = emit.op(operation.clone(), &operands)?;
    let scores = checked(emit, scores, split.scores, &risk)?;
    let (left, origin) = match operation {
        Softmax { .. } => (Tensor::zeros(mask.shape()), Origin::Softmax),
        _ => (mask, Origin::LogSoftmax { given: split.mask.clone(), tops: tops.clone() }),
    };
    let mask = left + mapped(&tops, |top| if top.is_finite() { 0.0 } else { f64::NAN });
    Ok(Some(Split { scores, mask, absorbing: f64::INFINITY, digits: split.digits, origin }))
}

/// For the rows with these `tops`: 0 where the source's floats round the scores away, and 1 where they stay.
///
/// They are rounded away while under half the floats' spacing at the top, as the examples must show. The second tensor
/// has the inverse of that limit for each score that could pass it, and otherwise 0.
fn rounded_rows(emit: &Emit<'_>, split: &Split, tops: &Tensor, mask: &Tensor) -> (Tensor, Tensor) {
    let is_absorbing = |top: f64| (split.absorbing..f64::INFINITY).contains(&top.abs());
    let inverse = |top: f64| 2f64.powi(split.digits as i32 + 1) / top.abs();
    let is_near = |top: f64| is_absorbing(top) && top.abs() < UNREACHABLE;
    let risk = mapped(tops, |top| if is_near(top) { inverse(top) } else { 0.0 });
    let risk = (&risk * &mapped(mask, |own| f64::from(own == 0.0))).into_shared();
    if are_small(emit, split.scores, &risk) {
        return (mapped(tops, |top| f64::from(!is_absorbing(top))), risk);
    }
    (mapped(tops, |top| f64::from(!is_absorbing(top) || is_near(top))), Tensor::zeros(mask.shape()))
}

/// Whether `scores` times `risk` stay within 1 on the examples, with a margin.
fn are_small(emit: &Emit<'_>, scores: Value, risk: &Tensor) -> bool {
    let is_small = |seen: &Tensor| (seen * risk).iter().all(|it| it.abs() * NARROW_MARGIN < 1.0);
    is_zero(risk) || on_examples(emit.compilation, scores).iter().all(is_small)
}

/// `value`, in a plan that refuses `scores` whose product with `risk` nears 1. The guard checks a function's interval.
fn checked(emit: &mut Emit<'_>, value: Value, scores: Value, risk: &Tensor) -> Result<Value> {
    if is_zero(risk) {
        return Ok(value);
    }
    let shares = emit.scaled(scores, risk)?;
    let check = ARGUMENT_RANGE.on(Tanh.to_op([shares]), vec![-0.9, 0.9]);
    let check = emit.shaped(check, &[shares], risk.shape().to_vec())?;
    let term = emit.affine(check, NEGLIGIBLE_WEIGHT, 0.0)?;
    emit.op(Add, &[value, term])
}

/// The exponential of `split`, which is 0 where it is hidden, if its mask hides some elements and leaves the others.
fn exponential(emit: &mut Emit<'_>, split: &Split) -> Result<Option<Split>> {
    let Split { scores, mask, .. } = split;
    let seen = mapped(mask, |own| f64::from(own == 0.0));
    if is_zero(&seen) || !mask.iter().all(|&own| own == 0.0 || own <= -LEAST_BARE_MASK) {
        return Ok(None);
    }
    let risk = mapped(mask, |own| if own < 0.0 && own > -UNREACHABLE { own.recip() } else { 0.0 });
    if !are_small(emit, *scores, &risk) {
        return Ok(None);
    }
    let visible = emit.scaled(*scores, &seen)?;
    let powers = emit.op(Exp, &[visible])?;
    let powers = emit.scaled(powers, &seen)?;
    let scores = checked(emit, powers, *scores, &risk)?;
    Ok(Some(Split { scores, mask: Tensor::zeros(mask.shape()), ..split.clone() }))
}

/// The larger of `split` and a `floor` so low that it meets only the mask.
fn floored(split: &Split, floor: f64) -> Option<Split> {
    let mask = mapped(&split.mask, |own| if own < floor { floor } else { own });
    (floor <= -UNREACHABLE).then(|| Split { mask, ..split.clone() })
}

fn without_nan(emit: &mut Emit<'_>, split: &Split, fill: f64) -> Result<Split> {
    let places = mapped(&split.mask, |x| f64::from(x.is_nan()));
    let mut scores = split.scores;
    if !(is_zero(&places) || fill == 0.0 && matches!(split.origin, Origin::Softmax)) {
        let operands = [emit.constant(places), emit.number(fill), scores];
        scores = emit.op(Where, &operands)?;
    }
    Ok(Split {
        scores,
        mask: mapped(&split.mask, |x| if x.is_nan() { 0.0 } else { x }),
        ..split.clone()
    })
}

/// Refuses what is left of a softmax's NaN or a log-softmax's minus infinity, and marks the finite masks that are left.
fn check_results(compilation: &mut Compilation, block: Block, splits: &Splits) -> Result<()> {
    for id in snapshot(compilation, block) {
        let op = compilation.program.op(id);
        let split = op.results().first().and_then(|result| splits.get(result));
        let Some(split) = split.filter(|split| !matches!(split.origin, Origin::Constants)) else {
            continue;
        };
        let (message, way_out) = match split.mask.iter().find(|number| !number.is_finite()) {
            None => {
                ADDS_MASK.set(compilation.program.attributes_mut(id), true);
                continue;
            }
            Some(number) if number.is_nan() => (
                "this is NaN for every input, since a mask of minus infinity hides a whole row of a softmax",
                "Let each row see one score at least, or replace the NaN, as nan_to_num does.",
            ),
            Some(_) => (
                "this is infinite for every input where a mask hides a score of a log-softmax",
                "Take only the visible elements, or put a number in place of the others with where.",
            ),
        };
        return Err(Error::new(ErrorKind::Range, message).at(op.location()).note(way_out));
    }
    Ok(())
}

/// For each result of the entry function, the mask that a log-softmax has left in it, if one has.
pub(crate) fn returned_masks(compilation: &Compilation) -> Result<Vec<Option<Tensor>>> {
    let program = &compilation.program;
    let end = program.last_op(program.single_block(compilation.entry())?);
    let sum =
        |&result: &Value| program.producer(result).filter(|op| op.attr(ADDS_MASK.name()).is_some());
    let sums = Vec::from_iter(end.iter().flat_map(|end| end.operands()).map(sum));
    let shapes =
        if sums.iter().any(Option::is_some) { Shapes::of(compilation)? } else { Shapes::default() };
    Ok(sums.into_iter().map(|op| shapes.constant(*op?.operands().get(1)?).cloned()).collect())
}
