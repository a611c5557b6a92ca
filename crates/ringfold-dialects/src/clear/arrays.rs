//! The loops that the clear meanings share. All give row-major tensors, and trust the shape rules.

use std::borrow::Cow;

use ringfold_ir::Tensor;

use crate::tensor::broadcast_shapes;

/// The elements in row-major order.
pub(crate) fn flat(tensor: &Tensor) -> Cow<'_, [f64]> {
    tensor.as_slice().map_or_else(|| tensor.iter().copied().collect(), Cow::Borrowed)
}

pub(super) fn build(shape: &[usize], elements: Vec<f64>) -> Tensor {
    Tensor::from_shape_vec(shape, elements).expect("the shape rule counts the elements")
}

pub(super) fn scalar(value: f64) -> Tensor {
    build(&[], vec![value])
}

/// `tensor`, copied if its elements are in another order.
pub(crate) fn row_major(tensor: Tensor) -> Tensor {
    if tensor.is_standard_layout() {
        return tensor;
    }
    // This copies a row at a time, where an iterator steps through every axis for each element.
    let mut copy = Tensor::zeros(tensor.shape());
    copy.assign(&tensor);
    copy
}

/// The same elements in a `shape` of as many.
pub(super) fn reshape(tensor: &Tensor, shape: &[usize]) -> Tensor {
    row_major(tensor.clone())
        .into_shape_with_order(shape)
        .expect("the shape rule counts the elements")
}

pub(super) fn map(tensor: &Tensor, f: impl Fn(f64) -> f64) -> Tensor {
    build(tensor.shape(), flat(tensor).iter().map(|&x| f(x)).collect())
}

/// `tensor` repeated to fill `shape`.
pub(super) fn broadcast(tensor: &Tensor, shape: &[usize]) -> Tensor {
    let own = [&vec![1; shape.len() - tensor.ndim()], tensor.shape()].concat();
    if shape.contains(&0) {
        return build(shape, Vec::new());
    }
    let stretched = (0..shape.len()).rev().filter(|&axis| own[axis] != shape[axis]);
    stretched.fold(reshape(tensor, &own), |tensor, axis| repeat(&tensor, axis, shape[axis]))
}

/// Gives `axis`, of extent 1, the extent `count`, by repeating each run of elements that lies inside it.
fn repeat(tensor: &Tensor, axis: usize, count: usize) -> Tensor {
    let mut shape = tensor.shape().to_vec();
    shape[axis] = count;
    let mut elements = Vec::with_capacity(tensor.len() * count);
    for run in flat(tensor).chunks_exact(shape[axis + 1..].iter().product()) {
        match *run {
            [element] => elements.resize(elements.len() + count, element),
            _ => (0..count).for_each(|_| elements.extend_from_slice(run)),
        }
    }
    build(&shape, elements)
}

/// `f` on the elements of two tensors that broadcast.
pub(super) fn zip(lhs: &Tensor, rhs: &Tensor, f: impl Fn(f64, f64) -> f64) -> Tensor {
    let shape = broadcast_shapes(lhs.shape(), rhs.shape()).expect("the shape rule broadcasts them");
    let elements = match (&*flat(lhs), &*flat(rhs)) {
        (left, &[y]) => left.iter().map(|&x| f(x, y)).collect(),
        (&[x], right) => right.iter().map(|&y| f(x, y)).collect(),
        _ => {
            let (left, right) = (broadcast(lhs, &shape), broadcast(rhs, &shape));
            flat(&left).iter().zip(&*flat(&right)).map(|(&x, &y)| f(x, y)).collect()
        }
    };
    build(&shape, elements)
}

/// The axes, those that shrink first: changing them in this order passes through nothing larger than both ends.
pub(super) fn by_growth(from: &[usize], to: &[usize]) -> Vec<usize> {
    let mut axes: Vec<_> = (0..from.len()).collect();
    axes.sort_by_key(|&axis| to[axis] > from[axis]);
    axes
}

/// Gives `axis` a new `length`; position `i` folds, from `start`, the old positions `sources(i)`.
pub(super) fn fold_axis<I: IntoIterator<Item = usize>>(
    tensor: &Tensor,
    axis: usize,
    length: usize,
    start: f64,
    sources: impl Fn(usize) -> I,
    fold: impl Fn(f64, f64) -> f64,
) -> Tensor {
    let mut shape = tensor.shape().to_vec();
    let extent = std::mem::replace(&mut shape[axis], length);
    let inner: usize = shape[axis + 1..].iter().product();
    let (old, mut new) = (flat(tensor), vec![start; shape.iter().product()]);
    for (outer, plane) in new.chunks_exact_mut((length * inner).max(1)).enumerate() {
        for (index, row) in plane.chunks_exact_mut(inner).enumerate() {
            for source in sources(index) {
                let terms = &old[(outer * extent + source) * inner..][..inner];
                row.iter_mut().zip(terms).for_each(|(held, &term)| *held = fold(*held, term));
            }
        }
    }
    build(&shape, new)
}

/// Gives `axis` a new `length`; position `i` copies the old position `source(i)`, or holds `fill`.
pub(super) fn remap(
    tensor: &Tensor,
    axis: usize,
    length: usize,
    fill: f64,
    source: impl Fn(usize) -> Option<usize>,
) -> Tensor {
    fold_axis(tensor, axis, length, fill, source, |_, x| x)
}
