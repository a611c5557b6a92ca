//! The clear meaning of the operations on tiles. A batch has a row of slots for each tile.

use ringfold_ir::interp::{Call, Flow, Method};
use ringfold_ir::{Datum, Error, ErrorKind, OpRef, Result, Tensor};
use ringfold_sync::{Mutex, lock};

use super::arrays::flat;
use super::slots::{joint_period, slot_count, tile};
use crate::ckks::DiagonalSums;
use crate::tensor::{broadcast_shapes, element_count};
use crate::tiles::{self, Diagonals, Layout, PADDING, Picked, Span, attr, batch};

/// So many slots of all tiles are combined at once, which keeps them in the cache.
const STRETCH: usize = 512;

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Input, message)
}

/// The result of `op`, which is public and of this dialect. It may be a recipe.
pub(super) fn public(op: OpRef<'_>, operands: &[Datum]) -> Result<Datum> {
    let first = operands.first().ok_or_else(|| refusal("it needs an operand".into()))?;
    match op.name() {
        tiles::DIAGONALS => Diagonals::of(op, operands)?.into_datum(),
        tiles::PICK => Picked::of(first, &attr::ROWS.require(op)?),
        _ => lay_out(op, &first.tensor()?).map(Datum::from),
    }
}

/// The method of such an operation. It keeps its last result, since its operands are mostly constants.
pub(super) fn link_public(_: OpRef<'_>) -> Result<Option<Method<Datum>>> {
    let last = Mutex::new(None::<(Vec<Datum>, Datum)>);
    Ok(Some(Method::new(move |call: &mut Call<'_, Datum>| {
        let is_same =
            |held: &&(Vec<Datum>, Datum)| held.0.iter().zip(call.operands()).all(|(a, b)| a.is(b));
        if let Some((_, result)) = lock(&last).as_ref().filter(is_same) {
            return Ok(Flow::value(result.clone()));
        }
        let result =
            public(call.op(), call.operands()).map_err(|it| it.at(call.op().location()))?;
        *lock(&last) = Some((call.operands().to_vec(), result.clone()));
        Ok(Flow::value(result))
    })))
}

fn lay_out(op: OpRef<'_>, value: &Tensor) -> Result<Tensor> {
    let (shape, layout) = (attr::SHAPE.require(op)?, attr::TARGET.require(op)?.parse::<Layout>()?);
    if broadcast_shapes(value.shape(), &shape).as_ref() != Some(&shape)
        || element_count(&shape)? != layout.elements()
    {
        return Err(refusal(format!(
            "the shapes {:?} and {shape:?} do not fit the layout {layout}",
            value.shape()
        )));
    }
    let wanted = match attr::TILE.get(op)? {
        Some(tile) if tile >= layout.tiles() => {
            return Err(refusal(format!("{layout} has no tile {tile}")));
        }
        tile => tile.map_or(0..layout.tiles(), |tile| tile..tile + 1),
    };
    let (factor, fill) = (attr::FACTOR.get(op)?.unwrap_or(1.0), attr::FILL.get(op)?.unwrap_or(0.0));
    let (lanes, elements) = (tiles::lanes(op)?, flat(value));
    let axes = Span::all(&shape).into_iter().rev().zip(Span::all(value.shape()).into_iter().rev());
    let axes = Vec::from_iter(axes.filter(|(_, own)| own.extent > 1));
    let number = |element: u32| match element {
        PADDING => fill,
        _ => {
            let offset = |(wide, own): &(Span, Span)| {
                element as usize / wide.stride % wide.extent * own.stride
            };
            elements[axes.iter().map(offset).sum::<usize>()]
        }
    };
    let mut slots = Vec::with_capacity(element_count(&[wanted.len(), layout.period(), lanes])?);
    for element in wanted.clone().flat_map(|tile| layout.table(tile)) {
        slots.extend(std::iter::repeat_n(factor * number(element), lanes));
    }
    Ok(batch(wanted.len(), slots))
}

/// `values` at the one width that all of them and a vector of `least` slots fit.
fn widened(values: &[Tensor], least: usize) -> Result<(Vec<Tensor>, usize)> {
    let width = values.iter().map(slot_count).try_fold(least, joint_period)?;
    let wide = |value| tile(value, width).map(super::row_major);
    Ok((values.iter().map(wide).collect::<Result<_>>()?, width))
}

/// The sum of the tiles that each of `rows` lists, or of the products of its pairs if `multiplies`.
pub(super) fn combine(values: &[Tensor], rows: &[Vec<usize>], multiplies: bool) -> Result<Tensor> {
    let (values, width) = widened(values, 1)?;
    let all = Vec::from_iter(
        values.iter().flat_map(|it| it.as_slice().unwrap_or_default().chunks(width)),
    );
    if let Some(index) = rows.iter().flatten().find(|&&index| index >= all.len()) {
        return Err(refusal(format!("there is no tile {index} among {}", all.len())));
    }
    let mut sums = vec![0.0; element_count(&[rows.len(), width])?];
    for first in (0..width).step_by(STRETCH) {
        for (sums, row) in sums.chunks_mut(width).zip(rows) {
            for term in row.chunks(1 + usize::from(multiplies)) {
                let slots =
                    sums[first..width.min(first + STRETCH)].iter_mut().zip(&all[term[0]][first..]);
                match term.get(1) {
                    Some(&other) => {
                        slots.zip(&all[other][first..]).for_each(|((sum, x), y)| *sum += x * y)
                    }
                    None => slots.for_each(|(sum, x)| *sum += x),
                }
            }
        }
    }
    Ok(batch(rows.len(), sums))
}

/// The method of `ringfold_ckks.diagonal_sums`.
pub(super) fn link_diagonal_sums(op: OpRef<'_>) -> Result<Option<Method<Datum>>> {
    let sums = DiagonalSums::of(op)?;
    Ok(Some(Method::new(move |call: &mut Call<'_, Datum>| {
        let (table, values) = DiagonalSums::operands(call.operands());
        let diagonals = table
            .downcast::<Diagonals>()
            .ok_or_else(|| table.mismatch("a recipe for diagonals"))?;
        let values = values.map(Datum::tensor).collect::<Result<Vec<_>>>()?;
        let (values, width) = widened(&values, table.tensor_shape().map_or(1, |shape| shape[1]))?;
        let sum = |&giant: &i64| {
            let mut slots = vec![0.0; width];
            for (value, row) in sums.terms(diagonals, giant)? {
                let weights = diagonals.row(row, giant)?;
                let terms = values[value].iter().zip(weights.iter().cycle());
                slots.iter_mut().zip(terms).for_each(|(sum, (x, weight))| *sum += x * weight);
            }
            Ok(Datum::from(slots))
        };
        sums.giants.iter().map(sum).collect::<Result<_>>().map(Flow::Values)
    })))
}
