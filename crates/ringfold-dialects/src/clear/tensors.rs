//! The clear meaning of every semantic and tensor operation. The shape rule runs first, before anything is allocated.

use ringfold_ckks::Chebyshev;
use ringfold_ir::{Error, ErrorKind, Result, Tensor};

use super::arrays::{broadcast, build, flat, map, remap, reshape, row_major, scalar, zip};
use super::reductions::{Fold, add_bias, along_axis, mean, normalize, softmax, variance};
use super::{layout, linear};
use crate::tensor::forest::Forest;
use crate::tensor::{
    self, Operation, WindowAxis, float_order, larger, reduced_axes, slice_range, smaller,
};
use crate::tiles::Nest;

/// A result of so many elements needs room for these copies of itself, and of this many elements more.
const LARGE_RESULT: usize = 1 << 14;
const COPIES: usize = 3;
const SPARE: usize = 1 << 21;

impl Operation {
    /// The result for clear `operands`, in row-major order.
    pub fn apply(&self, operands: &[Tensor]) -> Result<Tensor> {
        if let Self::Call(call) = self {
            let meaning = call.meaning()?;
            return meaning.operation.apply(&meaning.operands(operands, scalar)?);
        }
        let shapes: Vec<_> = operands.iter().map(Tensor::shape).collect();
        let shape = self.result_shape(&shapes)?;
        // An allocation that fails ends the process, so there must be room for a large result and for copies on its way.
        let count: usize = shape.iter().product();
        if count >= LARGE_RESULT
            && Vec::<[f64; COPIES]>::new().try_reserve_exact(count + SPARE).is_err()
        {
            let message =
                format!("there is no memory for the result of {}, of shape {shape:?}", self.name());
            return Err(Error::new(ErrorKind::Limit, message));
        }
        // Reductions keep their axes, so the last step gives every result its shape.
        Ok(reshape(&self.compute(operands, &shapes, &shape)?, &shape))
    }

    fn compute(&self, operands: &[Tensor], shapes: &[&[usize]], shape: &[usize]) -> Result<Tensor> {
        let (value, rest) = (&operands[0], &operands[1..]);
        let rank = value.ndim();
        let position = |index: i64, rank| tensor::axis(index, rank).unwrap_or_default();
        let over = |axes: &[i64]| reduced_axes(axes, rank).unwrap_or_default();
        let on_operand: fn(&WindowAxis, usize) -> usize = |axis, index| axis.taps(index).len();
        Ok(match self {
            Self::Add => zip(value, &rest[0], |x, y| x + y),
            Self::Subtract => zip(value, &rest[0], |x, y| x - y),
            Self::Multiply => zip(value, &rest[0], |x, y| x * y),
            Self::Divide => zip(value, &rest[0], |x, y| x / y),
            Self::Power => zip(value, &rest[0], f64::powf),
            Self::Maximum => zip(value, &rest[0], larger),
            Self::Minimum => zip(value, &rest[0], smaller),
            Self::Matmul => linear::matmul(value, &rest[0], false, shape),
            Self::Linear => add_bias(linear::matmul(value, &rest[0], true, shape), rest.get(1)),
            Self::Conv { groups, .. } => {
                let window = self.window(shapes)?;
                let bias = rest.get(1).map(|bias| along_axis(flat(bias).into(), window.axes.len()));
                add_bias(linear::conv(value, &rest[0], &window, *groups, shape), bias.as_ref())
            }
            Self::BatchNorm { epsilon } => {
                let by_channel: Vec<_> =
                    rest.iter().map(|v| along_axis(flat(v).into(), rank - 2)).collect();
                normalize(value, &by_channel[0], &by_channel[1], *epsilon, &by_channel[2..])
            }
            Self::LayerNorm { rank: count, epsilon } => {
                let axes: Vec<_> = (rank - count..rank).collect();
                normalize(value, &mean(value, &axes), &variance(value, &axes, 0.0), *epsilon, rest)
            }
            Self::Softmax { axis } => softmax(value, rest.first(), &over(&[*axis]), false),
            Self::LogSoftmax { axis } => softmax(value, rest.first(), &over(&[*axis]), true),
            Self::AveragePool { count_include_pad: true, .. } => {
                Fold::Sum.pool(value, &self.window(shapes)?, Some(WindowAxis::padded_taps))
            }
            Self::AveragePool { .. } | Self::AdaptiveAveragePool { .. } => {
                Fold::Sum.pool(value, &self.window(shapes)?, Some(on_operand))
            }
            Self::MaxPool { .. } | Self::AdaptiveMaxPool { .. } => {
                Fold::Max.pool(value, &self.window(shapes)?, None)
            }
            Self::Sum { axes, .. } => Fold::Sum.over(value, &over(axes)),
            Self::Max { axes, .. } => Fold::Max.over(value, &over(axes)),
            Self::Min { axes, .. } => Fold::Min.over(value, &over(axes)),
            Self::Mean { axes, .. } => mean(value, &over(axes)),
            Self::Variance { axes, correction, .. } => variance(value, &over(axes), *correction),
            Self::Roll { shift, dimension } => {
                layout::roll(value, *shift, dimension.map(|index| position(index, rank)))
            }
            Self::Reshape { .. } => value.clone(),
            Self::Permute { axes } => {
                let order: Vec<_> = axes.iter().map(|&index| position(index, rank)).collect();
                row_major(value.clone().permuted_axes(order))
            }
            Self::Broadcast { .. } => broadcast(value, shape),
            Self::Slice { axis, start, stop, step } => {
                let axis = position(*axis, rank);
                let (first, length) = slice_range(value.shape()[axis], *start, *stop, *step);
                remap(value, axis, length, 0.0, |index| {
                    Some((first as i64 + index as i64 * step) as usize)
                })
            }
            Self::Pad { before, mode, value: fill, .. } => {
                layout::pad(value, shape, before, *mode, *fill)
            }
            Self::Concatenate { axis } | Self::Stack { axis } => {
                layout::join(operands, shape, position(*axis, shape.len()))
            }
            Self::Gather => {
                layout::gather(value, &rest[0]).map_err(|why| self.refusal(shapes, &why))?
            }
            Self::Take { axis } => layout::take(value, &rest[0], position(*axis, rank))
                .map_err(|why| self.refusal(shapes, &why))?,
            Self::Where => layout::select(operands, shape),
            Self::Greater { or_equal } => {
                zip(value, &rest[0], |x, y| f64::from(x > y || *or_equal && x == y))
            }
            Self::Equal => zip(value, &rest[0], |x, y| f64::from(x == y)),
            Self::Sign => map(value, |x| if x == 0.0 { 0.0 } else { x.signum() }),
            Self::Round { mode } => map(value, |x| mode.apply(x)),
            Self::Sort { axis, descending } => {
                layout::sorted(value, position(*axis, rank), *descending, shape, |_, x| x)
            }
            Self::ArgSort { axis, descending, .. } => {
                layout::sorted(value, position(*axis, rank), *descending, shape, |at, _| at as f64)
            }
            Self::AmongFirst { axis, descending, count } => {
                // Sorting the positions that sort gives each element's rank.
                let order = |value: &Tensor, descending| {
                    layout::sorted(value, position(*axis, rank), descending, shape, |at, _| {
                        at as f64
                    })
                };
                map(&order(&order(value, *descending), false), |own| (own < *count as f64).into())
            }
            Self::OneHot { count, step, width } => {
                layout::one_hot(value, *count, (*step, width.unwrap_or(*count)))
                    .map_err(|why| self.refusal(shapes, &why))?
            }
            Self::OrderDigits { single } => {
                let digits = value.iter().flat_map(|&x| float_order::digits(x, *single));
                let code =
                    |digit| (0..float_order::RADIX).map(move |most| f64::from(digit <= most));
                build(shape, digits.flat_map(code).collect())
            }
            Self::TreeEnsemble => {
                let forest = Forest::new(value.shape()[rank - 1], [&rest[0], &rest[1], &rest[2]]);
                build(shape, forest.sums(&flat(value))?)
            }
            Self::IsNan => map(value, |x| x.is_nan().into()),
            Self::RoundSingle => map(value, |x| (x as f32).into()),
            Self::ReplaceNan { value: fill } => map(value, |x| if x.is_nan() { *fill } else { x }),
            Self::RoundLarge { digits } => map(value, |x| round_large(x, *digits as i32)),
            Self::LinearMap { .. } => linear::sparse(value, rest)
                .ok_or_else(|| self.refusal(shapes, "an offset or a column is out of range"))?,
            Self::LinearNest { loops, factor, .. } => {
                let nest = Nest::parse(loops, &rest[1..], *factor)?;
                if nest.outputs() != shape.iter().product::<usize>() {
                    return Err(self.refusal(shapes, "its loops do not fill its shape"));
                }
                build(shape, nest.apply(&rest[0].clone().into(), &flat(value))?)
            }
            Self::Polynomial { coefficients, .. } => {
                let mut values: Vec<f64> = value.iter().copied().collect();
                Chebyshev::new(coefficients.as_slice()).apply(&mut values);
                ndarray::ArcArray::from_vec(values).into_dyn()
            }
            _ => match (self.scalar_function(), self.recipe(shapes)?) {
                (Some(function), _) => map(value, |x| function.at(x)),
                (None, Some(recipe)) => recipe.run(operands)?,
                (None, None) => return Err(self.refusal(shapes, "it has no clear meaning")),
            },
        })
    }
}

fn round_large(x: f64, digits: i32) -> f64 {
    if !x.is_finite() || x.abs() < libm::scalbn(1.0, digits) {
        return x;
    }
    let step = libm::scalbn(1.0, libm::ilogb(x) + 1 - digits);
    ((x / step).round_ties_even() * step).clamp(f64::MIN, f64::MAX)
}
