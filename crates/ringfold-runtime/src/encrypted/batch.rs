//! Batches: every operation applies item by item, and an operand that is no batch serves every item.

use ringfold_ckks::Engine;
use ringfold_dialects::{ckks, rns, tensor};
use ringfold_ir::interp::{Call, Flow, Method};
use ringfold_ir::{Datum, OpRef, Result};
use ringfold_sync::threads::side_by_side;

use super::limbwise;
use crate::CkksDatum;
use crate::fault::{Fault, Outcome};
use crate::values::{Bundle, shape_of};

/// The `count` results of `kernel`, as batches if an operand is one.
pub(super) fn each(
    operands: &[Datum],
    count: usize,
    kernel: &(dyn Fn(&[Datum]) -> Outcome<Vec<Datum>> + Sync),
) -> Outcome<Vec<Datum>> {
    let mut lengths = operands.iter().filter_map(Datum::batch).map(<[Datum]>::len);
    let Some(length) = lengths.next() else { return kernel(operands) };
    if let Some(other) = lengths.find(|&other| other != length) {
        return Err(Fault::execution(format!(
            "the operands are batches of {length} and of {other}"
        )));
    }
    let run = |index: usize| -> ringfold_ir::Result<_> {
        let item = |operand: &Datum| operand.batch().map_or(operand, |items| &items[index]).clone();
        Ok(each(&operands.iter().map(item).collect::<Vec<_>>(), count, kernel)?)
    };
    // The first item goes alone, and leaves the others its encodings.
    let mut items = side_by_side((0..length.min(1)).collect(), 1, run)?;
    items.extend(side_by_side((1..length).collect(), usize::MAX, run)?);
    let mut batches = vec![Vec::with_capacity(length); count];
    for results in items {
        batches.iter_mut().zip(results).for_each(|(batch, result)| batch.push(result));
    }
    Ok(batches.into_iter().map(Datum::from_batch).collect())
}

/// The method of `op`, if it sums over an axis of a batch.
pub(super) fn sum(engine: &Engine, op: OpRef<'_>) -> Result<Option<Method<Datum>>> {
    let index = match op.name() {
        ckks::SUM_BATCH => ckks::attr::AXIS.require(op)?,
        rns::SUM_STANDARD_BATCH => rns::attr::DIM.require(op)?,
        _ => return Ok(None),
    };
    let engine = engine.clone();
    Ok(Some(Method::new(move |call: &mut Call<'_, Datum>| {
        let batch = call.operand(0)?;
        let rank = std::iter::successors(batch.batch(), |items| items.first()?.batch()).count();
        let axis = tensor::axis(index, rank).ok_or_else(|| {
            Fault::execution(format!(
                "cannot sum over axis {index}: {batch:?} has {rank} batch axes"
            ))
        })?;
        Ok(Flow::value(sum_over(&engine, batch, axis)?))
    })))
}

fn sum_over(engine: &Engine, batch: &Datum, axis: usize) -> Outcome<Datum> {
    let Some(items @ [first, rest @ ..]) = batch.batch() else {
        return Err(batch.mismatch("a batch with an item to sum").into());
    };
    if let Some(inner) = axis.checked_sub(1) {
        let sums = items.iter().map(|item| sum_over(engine, item, inner));
        return Ok(Datum::from_batch(sums.collect::<Outcome<_>>()?));
    }
    let add = |pair: &[Datum]| {
        let sum = limbwise::add(engine.rns(), &Bundle::of(&pair[0])?, &Bundle::of(&pair[1])?)?;
        Ok(vec![sum.into_datum(shape_of(&pair[0]))])
    };
    rest.iter().try_fold(first.clone(), |sum, item| {
        Ok(each(&[sum, item.clone()], 1, &add)?.swap_remove(0))
    })
}

/// The sum of two ciphertexts, or of two batches item by item, as `fhelium_ckks.add` gives it.
pub(crate) fn add_items(engine: &Engine, pair: &[Datum; 2]) -> Outcome<Datum> {
    let add = |pair: &[Datum]| {
        let a = pair[0].ciphertext()?;
        let b = super::in_domain(engine, pair[1].ciphertext()?, Some(a.domain()))?;
        Ok(vec![crate::values::encrypted(engine.add(&a, &b)?, shape_of(&pair[0]))])
    };
    Ok(each(pair, 1, &add)?.swap_remove(0))
}
