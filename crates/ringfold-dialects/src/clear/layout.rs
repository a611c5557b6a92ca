//! Operations that move elements and compute nothing.

use ndarray::Axis;
use ringfold_ir::Tensor;

use super::arrays::{broadcast, build, by_growth, flat, remap};
use crate::tensor::PadMode;

/// `value` moved by `shift` along `axis`, or along all its elements.
pub(super) fn roll(value: &Tensor, shift: i64, axis: Option<usize>) -> Tensor {
    if value.len() <= 1 {
        return value.clone();
    }
    let inner: usize = axis.map_or(1, |axis| value.shape()[axis + 1..].iter().product());
    let extent = axis.map_or(value.len(), |axis| value.shape()[axis]);
    let distance = shift.rem_euclid(extent as i64) as usize * inner;
    let mut elements = flat(value).into_owned();
    elements.chunks_exact_mut(extent * inner).for_each(|plane| plane.rotate_right(distance));
    build(value.shape(), elements)
}

/// `value` padded to `shape`, with `before` added at the start of each of its last axes.
pub(super) fn pad(
    value: &Tensor,
    shape: &[usize],
    before: &[i64],
    mode: PadMode,
    fill: f64,
) -> Tensor {
    let first = shape.len() - before.len();
    let axes = by_growth(value.shape(), shape).into_iter().filter(|&axis| axis >= first);
    axes.fold(value.clone(), |value, axis| {
        let (extent, before) = (value.shape()[axis] as i64, before[axis - first]);
        // Circular padding wraps round what cropping leaves.
        let (low, high) = ((-before).max(0), extent.min(shape[axis] as i64 - before));
        remap(&value, axis, shape[axis], fill, |index| {
            let index = index as i64 - before;
            let source = match mode {
                PadMode::Constant => index,
                PadMode::Reflect => extent - 1 - (extent - 1 - index.abs()).abs(),
                PadMode::Replicate => index.min(extent - 1).max(0),
                PadMode::Circular => low + (index - low).rem_euclid((high - low).max(1)),
            };
            (0..extent).contains(&source).then_some(source as usize)
        })
    })
}

/// `parts` joined into `shape` along `axis`, whether they have that axis or not.
pub(super) fn join(parts: &[Tensor], shape: &[usize], axis: usize) -> Tensor {
    let count = shape.iter().product();
    let outer: usize = if count == 0 { 0 } else { shape[..axis].iter().product() };
    let parts: Vec<_> = parts.iter().map(flat).collect();
    let mut elements = Vec::with_capacity(count);
    for index in 0..outer {
        for part in &parts {
            let run = part.len() / outer;
            elements.extend_from_slice(&part[index * run..][..run]);
        }
    }
    build(shape, elements)
}

/// The elements of `source` at `indices`, or what is wrong with an index.
pub(super) fn gather(source: &Tensor, indices: &Tensor) -> Result<Tensor, String> {
    let elements = flat(source);
    let read = |&index: &f64| match index {
        -1.0 => Ok(0.0),
        _ if index.fract() == 0.0 && (0.0..elements.len() as f64).contains(&index) => {
            Ok(elements[index as usize])
        }
        _ => Err(format!("the index {index} is not -1 or a whole number below {}", elements.len())),
    };
    Ok(build(indices.shape(), flat(indices).iter().map(read).collect::<Result<_, _>>()?))
}

/// The slices of `value` at `indices` along `axis`, or what is wrong with an index.
pub(super) fn take(value: &Tensor, indices: &Tensor, axis: usize) -> Result<Tensor, String> {
    let positions = positions(indices, value.shape()[axis])?;
    Ok(remap(value, axis, positions.len(), 0.0, |index| Some(positions[index])))
}

/// The position that each of `indices` names among `extent`.
fn positions(indices: &Tensor, extent: usize) -> Result<Vec<usize>, String> {
    let position = |&index: &f64| {
        let whole = (index.fract() == 0.0).then(|| crate::tensor::axis(index as i64, extent));
        whole.flatten().ok_or_else(|| format!("there is no index {index} among {extent}"))
    };
    flat(indices).iter().map(position).collect()
}

/// A row of `width` for each of `indices` among `count`, with a 1 at its digit of the place value `step`.
pub(super) fn one_hot(
    indices: &Tensor,
    count: usize,
    (step, width): (usize, usize),
) -> Result<Tensor, String> {
    let mut elements = vec![0.0; indices.len() * width];
    for (row, position) in elements.chunks_mut(width).zip(positions(indices, count)?) {
        row[position / step % width] = 1.0;
    }
    Ok(build(&[indices.len(), width], elements))
}

/// A tensor of `shape` that has along `axis` what `pick` makes of the positions and the elements of `value`, in order.
pub(super) fn sorted(
    value: &Tensor,
    axis: usize,
    descending: bool,
    shape: &[usize],
    pick: fn(usize, f64) -> f64,
) -> Tensor {
    let mut result = Tensor::zeros(shape);
    for (row, mut picked) in value.lanes(Axis(axis)).into_iter().zip(result.lanes_mut(Axis(axis))) {
        // The two zeros are equal, and a NaN is the largest.
        let key = |at: usize| if row[at].is_nan() { f64::NAN } else { row[at] + 0.0 };
        let mut order = Vec::from_iter(0..row.len());
        order.sort_by(|&a, &b| match descending {
            true => key(b).total_cmp(&key(a)),
            false => key(a).total_cmp(&key(b)),
        });
        picked.iter_mut().zip(order).for_each(|(place, at)| *place = pick(at, row[at]));
    }
    result
}

/// The second of `operands` where the first is not 0, and otherwise the third, all broadcast to `shape`.
pub(super) fn select(operands: &[Tensor], shape: &[usize]) -> Tensor {
    let [condition, yes, no] = [0, 1, 2].map(|index| broadcast(&operands[index], shape));
    let pick = |((&holds, &yes), &no): ((&f64, &f64), &f64)| if holds != 0.0 { yes } else { no };
    build(shape, condition.iter().zip(&yes).zip(&no).map(pick).collect())
}
