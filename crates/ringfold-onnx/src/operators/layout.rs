//! Operators that move elements by a rule: reshaping, slicing, padding, joining and splitting.

use ringfold_dialects::tensor::Operation::{Concatenate, Pad, Permute, Reshape, Slice};
use ringfold_dialects::tensor::{PadMode, broadcast_shapes};
use ringfold_ir::Result;

use super::Rule::{Direct, One, Several};
use super::{MANY, Operator, Takes, operator};
use crate::node::{self, Node, required};
use crate::tensors::extents;
use crate::terms::{Form, Term, Terms};
use crate::{invalid, unsupported};

pub(super) const OPERATORS: &[Operator] = &[
    operator("Reshape", 2, &["allowzero"], One(reshape)).taking(Takes::Labels),
    operator("Flatten", 1, &["axis"], One(flatten)).taking(Takes::Labels),
    operator("Squeeze", 2, &["axes"], One(squeeze)).taking(Takes::Labels),
    operator("Unsqueeze", 2, &["axes"], One(unsqueeze)).taking(Takes::Labels),
    operator("Transpose", 1, &["perm"], One(transpose)),
    operator("Expand", 2, &[], One(expand)),
    operator("Tile", 2, &[], One(tile)),
    operator("Slice", 5, &["starts", "ends", "axes"], One(slice)),
    operator("Pad", 4, &["mode", "pads", "value"], One(pad)),
    operator("Concat", MANY, &["axis"], Direct(concatenation)),
    operator("Split", 2, &["axis", "split", "num_outputs"], Several(split)),
    operator("SplitToSequence", 2, &["axis", "keepdims"], One(split_to_sequence)),
    operator("SequenceAt", 2, &[], One(sequence_at)).taking(Takes::Anything),
];

fn concatenation(node: &Node<'_>) -> Result<ringfold_dialects::tensor::Operation> {
    Ok(Concatenate { axis: required(node.int("axis")?, "axis")? })
}

fn reshape(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (x, mut shape) = (node.input(0)?, node.required_list(1, "shape", terms)?);
    if !node.flag("allowzero", false)? {
        for (extent, &own) in shape.iter_mut().zip(&terms[x].shape).filter(|(new, _)| **new == 0) {
            *extent = own as i64;
        }
    }
    terms.apply(Reshape { shape }, &[x])
}

/// `x` as a matrix, with the axes before `axis` as its rows.
pub(super) fn as_matrix(terms: &mut Terms, x: Term, axis: usize) -> Result<Term> {
    let (rows, columns) = terms[x].shape.split_at(axis);
    terms.reshape(x, &[rows.iter().product(), columns.iter().product()])
}

fn flatten(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (x, index) = (node.input(0)?, node.int("axis")?.unwrap_or(1));
    let axis = node::axis(index, terms.rank(x) + usize::from(index >= 0))?;
    as_matrix(terms, x, axis)
}

fn squeeze(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let x = node.input(0)?;
    let shape = terms.shape(x);
    let gone = match node.list(1, "axes", terms)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => node::axes(&axes, shape.len())?,
        None => (0..shape.len()).filter(|&axis| shape[axis] == 1).collect(),
    };
    if let Some(axis) = gone.iter().find(|&&axis| shape[axis] != 1) {
        return Err(invalid(format!("axis {axis} of the shape {shape:?} is not 1")));
    }
    let kept = (0..shape.len()).filter(|axis| !gone.contains(axis)).map(|axis| shape[axis]);
    terms.reshape(x, &kept.collect::<Vec<_>>())
}

fn unsqueeze(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (x, axes) = (node.input(0)?, node.required_list(1, "axes", terms)?);
    let mut shape = terms.shape(x);
    let mut axes = node::axes(&axes, shape.len() + axes.len())?;
    axes.sort_unstable();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1));
    terms.reshape(x, &shape)
}

fn transpose(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let x = node.input(0)?;
    let reversed = || (0..terms.rank(x) as i64).rev().collect();
    let axes = node.list(1, "perm", terms)?.unwrap_or_else(reversed);
    terms.apply(Permute { axes }, &[x])
}

fn expand(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (x, wanted) = (node.input(0)?, extents(&node.required_list(1, "shape", terms)?)?);
    let joint = broadcast_shapes(&terms[x].shape, &wanted);
    terms.broadcast(x, &joint.unwrap_or(wanted))
}

fn tile(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (mut x, repeats) = (node.input(0)?, extents(&node.required_list(1, "repeats", terms)?)?);
    let mut shape = terms.shape(x);
    if repeats.len() != shape.len() {
        return Err(invalid(format!("the repeats {repeats:?} do not fit the shape {shape:?}")));
    }
    for (axis, &count) in repeats.iter().enumerate().filter(|(_, count)| **count != 1) {
        let spread = |count| [&shape[..axis], &[count], &shape[axis..]].concat();
        x = terms.reshape(x, &spread(1))?;
        x = terms.broadcast(x, &spread(count))?;
        shape[axis] *= count;
        x = terms.reshape(x, &shape)?;
    }
    Ok(x)
}

fn slice(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let mut x = node.input(0)?;
    let (starts, ends) =
        (node.required_list(1, "starts", terms)?, node.required_list(2, "ends", terms)?);
    let axes = node.list(3, "axes", terms)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = node.list(4, "steps", terms)?.unwrap_or_else(|| vec![1; starts.len()]);
    if [&ends, &axes, &steps].iter().any(|list| list.len() != starts.len()) {
        return Err(invalid("its starts, ends, axes and steps differ in length"));
    }
    for (index, axis) in node::axes(&axes, terms.rank(x))?.into_iter().enumerate() {
        let extent = terms[x].shape[axis] as i64;
        // Unlike Python's, a backward slice that starts before the axis takes the first element.
        let start = Some(starts[index].clamp(-extent, extent));
        let stop = Some(ends[index].clamp(-extent - 1, extent));
        let step = steps[index].clamp(-extent - 1, extent + 1);
        x = terms.apply(Slice { axis: axis as i64, start, stop, step }, &[x])?;
    }
    Ok(x)
}

fn pad(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let modes = [
        ("constant", PadMode::Constant),
        ("reflect", PadMode::Reflect),
        ("edge", PadMode::Replicate),
        ("wrap", PadMode::Circular),
    ];
    let (x, mode) = (node.input(0)?, node.choice("mode", "constant", &modes)?);
    let (rank, pads) = (terms.rank(x), node.required_list(1, "pads", terms)?);
    let axes = match node.list(3, "axes", terms)? {
        Some(axes) => node::axes(&axes, rank)?,
        None => (0..rank).collect(),
    };
    if pads.len() != 2 * axes.len() {
        return Err(invalid(format!("the pads {pads:?} do not fit {} axes", axes.len())));
    }
    let (mut before, mut after) = (vec![0; rank], vec![0; rank]);
    for (index, &axis) in axes.iter().enumerate() {
        (before[axis], after[axis]) = (pads[index], pads[axes.len() + index]);
        if mode != PadMode::Constant && before[axis].signum() * after[axis].signum() < 0 {
            return Err(unsupported(format!("{mode} padding cannot also shorten its axis")));
        }
    }
    let Some(first) = (0..rank).find(|&axis| (before[axis], after[axis]) != (0, 0)) else {
        return Ok(x);
    };
    let value = node.scalar(2, terms)?.or(node.float("value")?).unwrap_or(0.0);
    let (before, after) = (before.split_off(first), after.split_off(first));
    terms.apply(Pad { before, after, mode, value }, &[x])
}

/// Consecutive parts of `x` along `axis`, which `sizes` must cover.
fn parts(
    terms: &mut Terms,
    x: Term,
    axis: usize,
    sizes: impl Iterator<Item = i64>,
) -> Result<Vec<Term>> {
    let extent = terms[x].shape[axis];
    let misfit = || invalid(format!("the sizes of its parts do not add up to {extent}"));
    let (mut start, mut parts) = (0, Vec::new());
    for size in sizes {
        let size = usize::try_from(size).ok().filter(|&size| size <= extent - start);
        let stop = start + size.ok_or_else(misfit)?;
        parts.push(terms.slice(x, axis, start, stop)?);
        start = stop;
    }
    if start == extent { Ok(parts) } else { Err(misfit()) }
}

/// The sizes of `count` parts of `size` each, the last ones cut to fit `extent`.
fn chunks(extent: usize, size: usize, count: usize) -> impl Iterator<Item = i64> {
    (0..count).map(move |index| size.min(extent.saturating_sub(index * size)) as i64)
}

fn split(node: &Node<'_>, terms: &mut Terms) -> Result<Vec<Term>> {
    let (x, count) = (node.input(0)?, node.proto.output.len());
    let axis = node.axis(0, terms.rank(x))?;
    let extent = terms[x].shape[axis];
    let sizes = match (node.optional(1), node.ints("split")?) {
        (Some(sizes), _) => terms.integers(sizes)?,
        (None, Some(sizes)) => sizes.to_vec(),
        (None, None) => chunks(extent, extent.div_ceil(count), count).collect(),
    };
    if sizes.len() != count || node.int("num_outputs")?.is_some_and(|stated| stated != count as i64)
    {
        return Err(invalid(format!("the number of its parts is not that of its {count} outputs")));
    }
    parts(terms, x, axis, sizes.into_iter())
}

fn split_to_sequence(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let x = node.input(0)?;
    let (mut shape, axis) = (terms.shape(x), node.axis(0, terms.rank(x))?);
    let extent = shape.remove(axis);
    let mut items = match node.optional(1) {
        Some(sizes) if terms.rank(sizes) > 0 => {
            parts(terms, x, axis, terms.integers(sizes)?.into_iter())?
        }
        _ => match node.scalar(1, terms)?.unwrap_or(1.0) as usize {
            0 => return Err(invalid("the size of its parts must be positive")),
            size => parts(terms, x, axis, chunks(extent, size, extent.div_ceil(size)))?,
        },
    };
    if node.optional(1).is_none() && !node.flag("keepdims", true)? {
        items = items.into_iter().map(|item| terms.reshape(item, &shape)).collect::<Result<_>>()?;
    }
    terms.opaque(Form::Sequence(items))
}

fn sequence_at(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let Form::Sequence(items) = &terms[node.input(0)?].form else {
        return Err(invalid("its first input is not a sequence"));
    };
    let index = required(node.scalar(1, terms)?, "the position")? as i64;
    Ok(items[super::indexing::position(index, items.len())?])
}
