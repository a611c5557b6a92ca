//! The matrix of each tensor operation that is linear in its secrets.
//!
//! Operations that only move data give theirs away when their clear meaning runs on tensors of indices.

use ndarray::IxDyn;
use ringfold_dialects::clear;
use ringfold_dialects::tensor::{Operation, Window, broadcast_shapes, reduced_axes};
use ringfold_ir::{ErrorKind, OpRef, Result, Tensor, Value};

use super::shapes::Shapes;
use super::sparse::Sparse;

/// The most entries of one matrix, and of its diagonals.
pub(crate) const MAX_ENTRIES: usize = 1 << 27;

/// `sum(map * value) + bias`, over row-major elements.
pub(crate) struct LinearForm {
    /// A term without a map is the value itself.
    pub(crate) terms: Vec<(Value, Option<Sparse>)>,
    pub(crate) bias: Option<Vec<f64>>,
}

/// For each element of `to`, the element of `from` that broadcasting puts there.
pub(crate) fn broadcast_indices(from: &[usize], to: &[usize]) -> Vec<usize> {
    let indices =
        ndarray::Array1::from_iter(0..from.iter().product()).into_shape_with_order(IxDyn(from));
    indices
        .ok()
        .and_then(|indices| Some(indices.broadcast(to)?.iter().copied().collect()))
        .unwrap_or_default()
}

/// The elements of `tensor`, broadcast to `shape`.
pub(crate) fn spread(tensor: &Tensor, shape: &[usize]) -> Vec<f64> {
    tensor.broadcast(shape).map(|view| view.iter().copied().collect()).unwrap_or_default()
}

/// The form of `op`, if it has one and its public operands are constants. Its element-wise secrets have one shape.
pub(crate) fn linear_form(
    op: OpRef<'_>,
    operation: &Operation,
    shapes: &Shapes,
) -> Result<Option<LinearForm>> {
    use Operation::*;
    let operands = op.operands();
    let known = |&operand: &Value| {
        shapes
            .shape(operand)
            .filter(|_| shapes.is_secret(operand) || shapes.constant(operand).is_some())
    };
    let (Some(sizes), Some(shape)) =
        (operands.iter().map(known).collect::<Option<Vec<_>>>(), shapes.shape(op.results()[0]))
    else {
        return Ok(None);
    };
    let count: usize = shape.iter().product();
    let scaled = |factor| Sparse::diagonal(std::iter::repeat_n(factor, count));
    let single = |value, map| Some(LinearForm { terms: vec![(value, Some(map))], bias: None });
    let secret_side = || match *operands {
        [lhs, rhs] => shapes
            .constant(rhs)
            .map(|other| (0, other))
            .or(shapes.constant(lhs).map(|other| (1, other))),
        _ => None,
    };
    Ok(match operation {
        Reshape { .. } => Some(LinearForm { terms: vec![(operands[0], None)], bias: None }),
        Negate => single(operands[0], scaled(-1.0)),
        Add | Subtract => {
            let mut form = LinearForm { terms: Vec::new(), bias: None };
            for (&operand, negated) in operands.iter().zip([false, *operation == Subtract]) {
                match shapes.constant(operand) {
                    Some(term) => {
                        form.bias = Some(
                            spread(term, shape)
                                .into_iter()
                                .map(|x| if negated { -x } else { x })
                                .collect(),
                        )
                    }
                    None => form.terms.push((operand, negated.then(|| scaled(-1.0)))),
                }
            }
            Some(form)
        }
        Multiply => secret_side().and_then(|(side, factor)| {
            single(operands[side], Sparse::diagonal(spread(factor, shape).into_iter()))
        }),
        Matmul | Conv { .. } => match secret_side() {
            Some((side, weights)) => {
                let weights: Vec<f64> = weights.iter().copied().collect();
                let mut map = Sparse::new(sizes[side].iter().product());
                for_each_sum(op, operation, &sizes, |pairs| {
                    map.push_row(pairs.iter().map(|pair| (pair[side], weights[pair[1 - side]])))
                })?;
                single(operands[side], map)
            }
            None => None,
        },
        Sum { axes, .. } | Mean { axes, .. } => {
            let reduced = reduced_axes(axes, sizes[0].len()).unwrap_or_default();
            let kept: Vec<_> = sizes[0]
                .iter()
                .enumerate()
                .map(|(axis, &extent)| if reduced.contains(&axis) { 1 } else { extent })
                .collect();
            let mut rows = vec![Vec::new(); count];
            broadcast_indices(&kept, sizes[0])
                .into_iter()
                .enumerate()
                .for_each(|(element, row)| rows[row].push(element));
            let mut map = Sparse::new(sizes[0].iter().product());
            for row in rows {
                let weight =
                    if matches!(operation, Mean { .. }) { 1.0 / row.len() as f64 } else { 1.0 };
                map.push_row(row.into_iter().map(|element| (element, weight)));
            }
            single(operands[0], map)
        }
        AveragePool { .. } | AdaptiveAveragePool { .. } => {
            single(operands[0], pooling(op, operation, sizes[0])?)
        }
        _ if operation.index_operand().is_some_and(|at| shapes.is_secret(operands[at])) => None,
        _ if operation.moves_elements() => Some(movement(op, shapes, &sizes)?),
        _ => None,
    })
}

fn movement(op: OpRef<'_>, shapes: &Shapes, sizes: &[&[usize]]) -> Result<LinearForm> {
    let run = |numbered: Option<usize>| -> Result<Vec<f64>> {
        let operand = |(index, (&value, &shape)): (usize, (&Value, &&[usize]))| {
            let mut number = 0.0;
            let mut next = || {
                number += f64::from(numbered == Some(index));
                number
            };
            shapes
                .constant(value)
                .cloned()
                .unwrap_or_else(|| Tensor::from_shape_simple_fn(shape, &mut next))
        };
        let operands: Vec<_> = op.operands().iter().zip(sizes).enumerate().map(operand).collect();
        Ok(clear::apply(op, &operands)?.iter().flatten().copied().collect())
    };
    let bias = run(None)?;
    let mut terms = Vec::new();
    for (index, &value) in
        op.operands().iter().enumerate().filter(|(_, value)| shapes.is_secret(**value))
    {
        let mut map = Sparse::new(sizes[index].iter().product());
        for (number, fill) in run(Some(index))?.into_iter().zip(&bias) {
            map.push_row((number != *fill).then(|| (number as usize - 1, 1.0)));
        }
        terms.push((value, Some(map)));
    }
    Ok(LinearForm { terms, bias: bias.iter().any(|&fill| fill != 0.0).then_some(bias) })
}

/// For each window in row-major order: its taps as `[place in the image, place in the kernel]`, and their number with
/// the padding.
fn windows(window: &Window) -> Vec<(Vec<[usize; 2]>, usize)> {
    window.axes.iter().fold(vec![(vec![[0, 0]], 1)], |outer, axis| {
        let widen = |(taps, padded): &(Vec<[usize; 2]>, usize), index| {
            let along = |&[place, tap]: &[usize; 2]| {
                axis.taps(index).map(move |(k, position)| {
                    [place * axis.input + position, tap * axis.kernel.unwrap_or(0) + k]
                })
            };
            (taps.iter().flat_map(along).collect(), padded * axis.padded_taps(index))
        };
        outer
            .iter()
            .flat_map(|outer| (0..axis.output).map(move |index| widen(outer, index)))
            .collect()
    })
}

fn check_size(op: OpRef<'_>, factors: &[usize]) -> Result<()> {
    let entries: f64 = factors.iter().map(|&factor| factor as f64).product();
    if entries <= MAX_ENTRIES as f64 {
        return Ok(());
    }
    Err(op.error(
        ErrorKind::Limit,
        format!(
            "takes {entries} products of a secret; the limit for one operation is {MAX_ENTRIES}"
        ),
    ))
}

fn pooling(op: OpRef<'_>, operation: &Operation, shape: &[usize]) -> Result<Sparse> {
    let window = operation.window(&[shape])?;
    let (elements, image): (usize, usize) =
        (shape.iter().product(), window.axes.iter().map(|axis| axis.input).product());
    let taps = window
        .axes
        .iter()
        .map(|axis| axis.output * axis.kernel.unwrap_or(axis.input.div_ceil(axis.output) + 1));
    check_size(op, &taps.chain([elements / image]).collect::<Vec<_>>())?;
    let counts_padding =
        matches!(operation, Operation::AveragePool { count_include_pad: true, .. });
    let windows = windows(&window);
    let mut map = Sparse::new(elements);
    for start in (0..elements).step_by(image) {
        for (taps, padded) in &windows {
            let weight = 1.0 / if counts_padding { *padded } else { taps.len() } as f64;
            map.push_row(taps.iter().map(|tap| (start + tap[0], weight)));
        }
    }
    Ok(map)
}

/// For each element of a matrix product or a convolution with no bias, visits the pairs of operand elements whose
/// products it sums.
pub(crate) fn for_each_sum(
    op: OpRef<'_>,
    operation: &Operation,
    shapes: &[&[usize]],
    mut visit: impl FnMut(&[[usize; 2]]),
) -> Result<()> {
    let result = operation.result_shape(shapes)?;
    let (lhs, rhs, count) = (shapes[0], shapes[1], result.iter().product());
    let mut pairs = Vec::new();
    if let Operation::Conv { groups, .. } = *operation {
        let (outputs, inputs, kernel) = (rhs[0], rhs[1], rhs[2..].iter().product::<usize>());
        check_size(op, &[count, inputs, kernel])?;
        let window = operation.window(shapes)?;
        let (image, windows): (usize, _) =
            (window.axes.iter().map(|axis| axis.input).product(), windows(&window));
        for plane in 0..count / windows.len() {
            let (sample, output) = (plane / outputs, plane % outputs);
            let first = (sample * groups + output / (outputs / groups)) * inputs;
            for (taps, _) in &windows {
                let channel = |input| {
                    taps.iter().map(move |tap| {
                        [
                            (first + input) * image + tap[0],
                            (output * inputs + input) * kernel + tap[1],
                        ]
                    })
                };
                pairs.clear();
                pairs.extend((0..inputs).flat_map(channel));
                visit(&pairs);
            }
        }
        return Ok(());
    }
    let inner = lhs[lhs.len() - 1];
    check_size(op, &[count, inner])?;
    let rows = if lhs.len() > 1 { lhs[lhs.len() - 2] } else { 1 };
    let columns = if rhs.len() > 1 { rhs[rhs.len() - 1] } else { 1 };
    let [left, right] = [lhs, rhs].map(|shape| &shape[..shape.len().saturating_sub(2)]);
    let batch = broadcast_shapes(left, right).unwrap_or_default();
    for (a, b) in broadcast_indices(left, &batch).into_iter().zip(broadcast_indices(right, &batch))
    {
        for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column)))
        {
            pairs.clear();
            pairs.extend(
                (0..inner)
                    .map(|k| [(a * rows + row) * inner + k, (b * inner + k) * columns + column]),
            );
            visit(&pairs);
        }
    }
    Ok(())
}
