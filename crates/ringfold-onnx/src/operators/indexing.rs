//! Operators that pick elements by their indices.

use ringfold_dialects::element::Element;
use ringfold_dialects::tensor::Operation::{Concatenate, OneHot, Take, TakeAlong, Where};
use ringfold_dialects::tensor::axis;
use ringfold_ir::Result;

use super::Rule::One;
use super::{Operator, Takes, operator};
use crate::node::{Node, required};
use crate::terms::{Term, Terms};
use crate::{invalid, unsupported};

pub(super) const OPERATORS: &[Operator] = &[
    operator("Gather", 2, &["axis"], One(gather)).taking(Takes::Labels),
    operator("GatherElements", 2, &["axis"], One(gather_elements)),
    operator("OneHot", 3, &["axis"], One(one_hot)),
    operator("GatherND", 2, &["batch_dims"], One(gather_slices)),
    operator("ScatterND", 3, &["reduction"], One(scatter_slices)),
    operator("Trilu", 2, &["upper"], One(triangle)),
];

/// The position that `index` names among `extent`; a negative one counts from the end.
pub(super) fn position(index: i64, extent: usize) -> Result<usize> {
    axis(index, extent).ok_or_else(|| invalid(format!("there is no index {index} among {extent}")))
}

/// `x` with `axis` replaced by axes of `shape`, which hold the slices at `positions`.
pub(super) fn take(
    terms: &mut Terms,
    x: Term,
    axis: usize,
    positions: &[usize],
    shape: &[usize],
) -> Result<Term> {
    let indices = terms.tabulate(shape, Element::INT64, |index| positions[index] as f64)?;
    terms.apply(Take { axis: axis as i64 }, &[x, indices])
}

fn gather(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let [x, indices] = node.operands()?;
    let axis = node.axis(0, terms.rank(x))?;
    for &index in terms.known(indices).unwrap_or_default() {
        position(index as i64, terms[x].shape[axis])?;
    }
    look_up(terms, x, axis, indices)
}

/// The slices of `table` at `indices` along `axis`.
pub(super) fn look_up(terms: &mut Terms, table: Term, axis: usize, indices: Term) -> Result<Term> {
    let is_row = terms[table].shape.iter().product::<usize>() == terms[table].shape[axis];
    let counts = terms
        .known(table)
        .filter(|_| !terms[table].is_text)
        .is_some_and(|all| all.iter().zip(0..).all(|(&own, at)| own == f64::from(at)));
    let found = terms.apply(Take { axis: axis as i64 }, &[table, indices])?;
    if !(is_row && counts && terms[indices].is_label) {
        return Ok(found);
    }
    // Classes that count from 0 are their own positions.
    let shaped = terms.reshape(indices, &terms.shape(found))?;
    terms.with_element(shaped, terms[table].element)
}

fn gather_elements(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let [mut x, indices] = node.operands()?;
    let axis = node.axis(0, terms.rank(x))?;
    for (other, extent) in terms.shape(indices).into_iter().enumerate().filter(|it| it.0 != axis) {
        x = terms.slice(x, other, 0, extent)?;
    }
    terms.apply(TakeAlong { axis: axis as i64 }, &[x, indices])
}

fn one_hot(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let [indices, _, values] = node.operands()?;
    let (count, rank) = (required(node.scalar(1, terms)?, "depth")? as usize, terms.rank(indices));
    let digits = terms.apply(OneHot { count, step: 1, width: None }, &[indices])?;
    let mut order = Vec::from_iter(0..rank);
    order.insert(node.axis(-1, rank + 1)?, rank);
    let operands = [
        terms.permute(digits, &order)?,
        take(terms, values, 0, &[1], &[])?,
        take(terms, values, 0, &[0], &[])?,
    ];
    terms.apply(Where, &operands)
}

/// Slices that are named by coordinates on the first axes of a tensor.
struct Slices {
    /// The tensor with those axes merged into one.
    rows: Term,
    positions: Vec<usize>,
    /// The shape of the indices, without the coordinates' axis.
    shape: Vec<usize>,
}

fn slices(node: &Node<'_>, terms: &mut Terms) -> Result<Slices> {
    let (x, indices) = (node.input(0)?, node.input(1)?);
    let (own, mut shape) = (terms.shape(x), terms.shape(indices));
    let depth = shape.pop().filter(|&depth| depth <= own.len());
    let misfit = || invalid(format!("its indices do not fit the shape {own:?}"));
    let (indexed, rest) = own.split_at(depth.ok_or_else(misfit)?);
    let flat = |coordinates: &[i64]| {
        let step = |flat, (&index, &extent)| Ok(flat * extent + position(index, extent)?);
        coordinates.iter().zip(indexed).try_fold(0, step)
    };
    let positions = match indexed.len() {
        // No coordinates name the whole tensor.
        0 => vec![0; terms.afford(&shape)?],
        depth => terms.integers(indices)?.chunks(depth).map(flat).collect::<Result<_>>()?,
    };
    let rows = terms.reshape(x, &[&[indexed.iter().product()], rest].concat())?;
    Ok(Slices { rows, positions, shape })
}

fn gather_slices(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    if node.flag("batch_dims", false)? {
        return Err(unsupported("batch_dims must be 0"));
    }
    let Slices { rows, positions, shape } = slices(node, terms)?;
    take(terms, rows, 0, &positions, &shape)
}

/// The updates go after the old rows, and each row of the result is taken from one or the other.
fn scatter_slices(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    node.choice("reduction", "none", &[("none", ())])?;
    let Slices { rows, positions, .. } = slices(node, terms)?;
    let mut shape = terms.shape(rows);
    let count = terms.afford(&[std::mem::replace(&mut shape[0], positions.len())])?;
    let updates = terms.reshape(node.input(2)?, &shape)?;
    let both = terms.apply(Concatenate { axis: 0 }, &[rows, updates])?;
    let mut sources: Vec<_> = (0..count).collect();
    positions.iter().enumerate().for_each(|(update, &row)| sources[row] = count + update);
    let updated = take(terms, both, 0, &sources, &[count])?;
    terms.reshape(updated, &terms.shape(node.input(0)?))
}

fn triangle(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (x, upper) = (node.input(0)?, node.flag("upper", true)?);
    let (diagonal, element) = (node.scalar(1, terms)?.unwrap_or(0.0), terms[x].element);
    let [.., rows, columns] = terms[x].shape[..] else { return Err(invalid("it needs a matrix")) };
    let mask = terms.tabulate(&[rows, columns], Element::Boolean, |index| {
        let own = (index % columns) as f64 - (index / columns) as f64;
        (if upper { own >= diagonal } else { own <= diagonal }).into()
    })?;
    let zero = terms.constant(&[], element, [0.0])?;
    terms.apply(Where, &[mask, x, zero])
}
