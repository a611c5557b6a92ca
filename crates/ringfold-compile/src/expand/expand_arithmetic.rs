//! `expand-arithmetic`: writes compound arithmetic on secrets as sums, products and linear operations.

use std::sync::Arc;

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_dialects::tensor::{self, reduced_axes};
use ringfold_dialects::tiles::{Loop, MOST_JOINED, Term};
use ringfold_ir::pass::{self, Compilation, Pass, PassResult};
use ringfold_ir::{ErrorKind, Op, Result, Value};

use crate::analyses::linear_forms::{self, product_sizes};
use crate::analyses::shapes::Shapes;
use crate::emit::{Emit, finish, snapshot, straight_line, sweep};

/// The pass.
pub fn expand_arithmetic() -> Arc<dyn Pass> {
    let summary =
        "Expands powers, quotients, variances, batch norms, biases and products of two secrets.";
    pass::from_fn("expand-arithmetic", summary, run)
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let Some(block) = straight_line(compilation) else { return Ok(PassResult::unchanged()) };
    let mut shapes = Shapes::of(compilation)?;
    let mut changed = 0;
    for id in snapshot(compilation, block) {
        let op = compilation.program.op(id);
        let is_shaped = op.operands().iter().all(|&operand| shapes.shape(operand).is_some());
        let Some(operation) =
            Operation::of(op).ok().filter(|_| is_shaped && shapes.takes_secret(op))
        else {
            continue;
        };
        let (operands, result) = (op.operands().to_vec(), op.results()[0]);
        let mut emit = Emit::before(compilation, &mut shapes, id);
        if let Some(value) = expand(&mut emit, id, operation, &operands)? {
            let shape = emit.shape(result)?;
            let value = emit.broadcast(value, &shape)?;
            emit.replace(value);
            changed += 1;
        }
    }
    if changed > 0 {
        sweep(compilation, block);
    }
    finish(compilation);
    Ok(PassResult::changed(changed))
}

fn expand(
    emit: &mut Emit<'_>,
    id: Op,
    operation: Operation,
    operands: &[Value],
) -> Result<Option<Value>> {
    let x = operands[0];
    let is_live = |emit: &Emit<'_>, value| {
        !emit.shapes.is_secret(value) && emit.shapes.constant(value).is_none()
    };
    let both_secret =
        |emit: &Emit<'_>| operands[..2].iter().all(|&operand| emit.shapes.is_secret(operand));
    Ok(Some(match operation {
        Divide if !emit.shapes.is_secret(operands[1]) => {
            let inverse = emit.op(Reciprocal, &[operands[1]])?;
            emit.op(Multiply, &[x, inverse])?
        }
        Power => match whole_exponent(emit, operands[1]) {
            Some(exponent) => power(emit, x, exponent)?,
            None => return Ok(None),
        },
        Variance { axes, keepdims, correction } => {
            let shape = emit.shape(x)?;
            let count: usize = reduced_axes(&axes, shape.len())
                .iter()
                .flatten()
                .map(|&axis| shape[axis])
                .product();
            let mean = emit.op(Mean { axes: axes.clone(), keepdims: true }, &[x])?;
            let deviation = emit.op(Subtract, &[x, mean])?;
            let square = emit.op(Multiply, &[deviation, deviation])?;
            let (sum, share) = (
                emit.op(Sum { axes, keepdims }, &[square])?,
                emit.number(1.0 / (count as f64 - correction)),
            );
            emit.op(Multiply, &[sum, share])?
        }
        BatchNorm { epsilon } => {
            let inner_axes = emit.shape(x)?.len().saturating_sub(2);
            let by_channel =
                operands[1..].iter().map(|&value| along_channels(emit, value, inner_axes));
            let statistics = by_channel.collect::<Result<Vec<_>>>()?;
            let epsilon = emit.number(epsilon);
            let variance = emit.op(Add, &[statistics[1], epsilon])?;
            let mut factor = emit.op(Rsqrt, &[variance])?;
            if let Some(&weight) = statistics.get(2) {
                factor = emit.op(Multiply, &[factor, weight])?;
            }
            let centred = emit.op(Subtract, &[x, statistics[0]])?;
            let scaled = emit.op(Multiply, &[centred, factor])?;
            plus(emit, scaled, statistics.get(3).copied())?
        }
        Linear if both_secret(emit) => {
            let axes = (0..emit.shape(operands[1])?.len() as i64).rev().collect();
            let weight = emit.op(Permute { axes }, &[operands[1]])?;
            let product = batched_product(emit, [x, weight])?;
            plus(emit, product, operands.get(2).copied())?
        }
        Linear if operands.len() > 2 => {
            let product = emit.op(Linear, &operands[..2])?;
            emit.op(Add, &[product, operands[2]])?
        }
        Conv { .. } if operands.len() > 2 || both_secret(emit) => {
            let inner_axes = emit.shape(operands[1])?.len() - 2;
            let product = match both_secret(emit) {
                true => convolution_of_secrets(emit, id, &operation, [x, operands[1]])?,
                false => emit.op(operation, &operands[..2])?,
            };
            let bias =
                operands.get(2).map(|&bias| along_channels(emit, bias, inner_axes)).transpose()?;
            plus(emit, product, bias)?
        }
        Matmul if both_secret(emit) => match (&emit.shape(x)?[..], &emit.shape(operands[1])?[..]) {
            ([batch, _, _], [other, _, _]) if batch == other => return Ok(None),
            _ => batched_product(emit, [x, operands[1]])?,
        },
        Concatenate { .. } | Stack { .. }
            if operands.iter().any(|&operand| is_live(emit, operand)) =>
        {
            // The secrets with zeros for the rest, plus the rest with zeros for the secrets.
            let mut sides = Vec::new();
            for secret in [true, false] {
                let piece = |&operand: &Value| match emit.shapes.is_secret(operand) == secret {
                    true => Ok(operand),
                    false => Ok(emit.constant(ringfold_ir::Tensor::zeros(emit.shape(operand)?))),
                };
                let pieces = operands.iter().map(piece).collect::<Result<Vec<_>>>()?;
                sides.push(emit.op(operation.clone(), &pieces)?);
            }
            emit.op(Add, &sides)?
        }
        Where if operands.iter().any(|&operand| is_live(emit, operand)) => {
            // A secret is multiplied by 1 or 0. A public side is chosen in the clear, as it may be infinite.
            let zero = emit.number(0.0);
            let mut sides = Vec::new();
            for side in [1, 2] {
                let (value, is_secret) = (operands[side], emit.shapes.is_secret(operands[side]));
                let mut chosen = [x, zero, zero];
                chosen[side] = if is_secret { emit.number(1.0) } else { value };
                let chosen = emit.op(Where, &chosen)?;
                sides.push(if is_secret { emit.op(Multiply, &[value, chosen])? } else { chosen });
            }
            emit.op(Add, &sides)?
        }
        Take { axis } if is_live(emit, operands[1]) => {
            // Rows of the identity matrix are looked up in the clear, and multiply the secret.
            let (shape, indices) = (emit.shape(x)?, emit.shape(operands[1])?);
            let (outer, inner) =
                shape.split_at(tensor::axis(axis, shape.len()).unwrap_or_default());
            let extent = inner[0];
            tensor::element_count(&[extent; 2])?;
            let identity = emit.constant(ndarray::Array2::eye(extent).into_dyn().into_shared());
            let one_hot = emit.op(Take { axis: 0 }, &[identity, operands[1]])?;
            let one_hot = emit.reshape(one_hot, &[indices.iter().product(), extent])?;
            let table = [outer.iter().product(), extent, inner[1..].iter().product()];
            let table = emit.reshape(x, &table)?;
            let rows = emit.op(Matmul, &[one_hot, table])?;
            emit.reshape(rows, &[outer, &indices, &inner[1..]].concat())?
        }
        _ => return Ok(None),
    }))
}

fn plus(emit: &mut Emit<'_>, value: Value, term: Option<Value>) -> Result<Value> {
    term.map_or(Ok(value), |term| emit.op(Add, &[value, term]))
}

/// A vector with one entry a channel, shaped to broadcast over the axes after the channels.
fn along_channels(emit: &mut Emit<'_>, value: Value, inner_axes: usize) -> Result<Value> {
    let mut shape = vec![1; inner_axes + 1];
    shape[0] = emit.shape(value)?.iter().product();
    emit.reshape(value, &shape)
}

fn whole_exponent(emit: &Emit<'_>, exponent: Value) -> Option<u32> {
    let exponents = emit.shapes.constant(exponent)?;
    let whole = *exponents.first()? as u32;
    exponents.iter().all(|&each| each == f64::from(whole)).then_some(whole)
}

/// `x` to `exponent` at the least depth: the squares that its bits name, multiplied from the shallowest up.
fn power(emit: &mut Emit<'_>, x: Value, exponent: u32) -> Result<Value> {
    let (mut square, mut product) = (x, None);
    for bit in 0..u32::BITS - exponent.leading_zeros() {
        if bit > 0 {
            square = emit.op(Multiply, &[square, square])?;
        }
        if exponent >> bit & 1 == 1 {
            product =
                Some(product.map_or(Ok(square), |product| emit.op(Multiply, &[product, square]))?);
        }
    }
    if let Some(product) = product {
        return Ok(product);
    }
    let (zero, one) = (emit.number(0.0), emit.number(1.0));
    let nothing = emit.op(Multiply, &[x, zero])?;
    emit.op(Add, &[nothing, one])
}

/// The matrix product of two secrets as that of two batches of as many matrices, which is what kernels take.
fn batched_product(emit: &mut Emit<'_>, [lhs, rhs]: [Value; 2]) -> Result<Value> {
    let (left, right) = (emit.shape(lhs)?, emit.shape(rhs)?);
    let (mut batch, [mut rows, inner, columns]) = product_sizes([&left, &right]);
    // Against a single matrix, the left side's batch is only more rows.
    if right.iter().product::<usize>() == inner * columns {
        rows *= std::mem::take(&mut batch).into_iter().product::<usize>();
    }
    let mut batched = |value: Value, shape: &[usize], matrix: [usize; 2]| {
        let value = match batch.is_empty() {
            true => value,
            false => {
                let matrices = emit
                    .reshape(value, &[&shape[..shape.len().saturating_sub(2)], &matrix].concat())?;
                emit.broadcast(matrices, &[&batch[..], &matrix].concat())?
            }
        };
        emit.reshape(value, &[batch.iter().product(), matrix[0], matrix[1]])
    };
    let operands = [batched(lhs, &left, [rows, inner])?, batched(rhs, &right, [inner, columns])?];
    let product = emit.op(Matmul, &operands)?;
    emit.reshape(product, &Matmul.result_shape(&[&left, &right])?)
}

/// A convolution of two secrets as one element-wise product of their factors, lined up, and a sum.
fn convolution_of_secrets(
    emit: &mut Emit<'_>,
    id: Op,
    operation: &Operation,
    operands: [Value; 2],
) -> Result<Value> {
    let (lhs, rhs) = (emit.shape(operands[0])?, emit.shape(operands[1])?);
    let nest = linear_forms::contraction(operation, [&lhs, &rhs], 0)?;
    let all = Loop::joined(&nest.loops).ok_or_else(|| {
        let message = format!(
            "takes {} products of two secrets; the limit for a convolution is {MOST_JOINED}",
            nest.products()
        );
        emit.compilation.program.op(id).error(ErrorKind::Limit, message)
    })?;
    let (taps, outputs) = (all.rows().map(<[Term]>::len).max().unwrap_or(1), nest.outputs());
    let mut indices = [(); 2].map(|()| vec![None; taps * outputs]);
    for (tap, term) in all.rows().flat_map(|row| row.iter().enumerate()) {
        for (indices, offset) in indices.iter_mut().zip([term.from, term.weight]) {
            indices[tap * outputs + term.out as usize] = Some(offset as usize);
        }
    }
    let factors = operands
        .into_iter()
        .zip(indices)
        .map(|(value, own)| emit.gather(value, &[taps, outputs], own));
    let factors = factors.collect::<Result<Vec<_>>>()?;
    let products = emit.op(Multiply, &factors)?;
    let sum = emit.op(Sum { axes: vec![0], keepdims: false }, &[products])?;
    emit.reshape(sum, &operation.result_shape(&[&lhs, &rhs])?)
}
