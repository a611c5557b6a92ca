//! The shape rule of each operation, and the limits on shapes.
//!
//! The rule checks everything but the elements, so a clear meaning that runs after it can index freely.

use ringfold_ir::{Error, ErrorKind, Result};

use super::float_order::{RADIX, digit_count};
use super::forest::NODE_WIDTH;
use super::{Operation, PadMode};
use crate::Count;

/// The most elements that an operation may compute: 2 GiB of them.
pub const MAX_ELEMENTS: usize = 1 << 28;
/// The most elements of a tensor that is given, such as weights, and of one that is no larger than an operand.
pub const MAX_WEIGHTS: usize = u32::MAX as usize;
/// The most axes that one tensor may have.
pub const MAX_RANK: usize = 32;

/// A result whose error is a reason, to which the operation and its operands' shapes are added.
pub(crate) type Rule<T> = Result<T, String>;

pub(crate) fn require(holds: bool, why: impl FnOnce() -> String) -> Rule<()> {
    if holds { Ok(()) } else { Err(why()) }
}

/// The number of elements of `shape`, if it is within the limits. Extents of 0 do not excuse the others.
#[doc(hidden)]
pub fn element_count(shape: &[usize]) -> Result<usize> {
    count_within(shape, MAX_ELEMENTS)
}

/// The same for a tensor that is given.
#[doc(hidden)]
pub fn weight_count(shape: &[usize]) -> Result<usize> {
    count_within(shape, MAX_WEIGHTS)
}

fn count_within(shape: &[usize], limit: usize) -> Result<usize> {
    let refuse = |message| Err(Error::new(ErrorKind::Limit, message));
    if shape.len() > MAX_RANK {
        return refuse(format!("a tensor of {} axes passes the limit of {MAX_RANK}", shape.len()));
    }
    if shape.iter().fold(1_u64, |n, &extent| n.saturating_mul(extent.max(1) as u64)) > limit as u64
    {
        return refuse(format!("the shape {shape:?} passes the limit of {limit} elements"));
    }
    Ok(shape.iter().product())
}

/// The axis that `index` names among `rank`; a negative one counts from the end.
#[doc(hidden)]
pub fn axis(index: i64, rank: usize) -> Option<usize> {
    let distance = usize::try_from(index.unsigned_abs()).ok()?;
    if index < 0 { rank.checked_sub(distance) } else { (distance < rank).then_some(distance) }
}

pub(super) fn axis_rule(index: i64, rank: usize) -> Rule<usize> {
    axis(index, rank).ok_or_else(|| format!("there is no axis {index} among {rank}"))
}

/// The axes that a reduction over `axes` takes, ascending; none if one is repeated or out of range.
///
/// As in PyTorch, a tensor without axes accepts 0 and -1.
#[doc(hidden)]
pub fn reduced_axes(axes: &[i64], rank: usize) -> Option<Vec<usize>> {
    let mut named = axes.iter().map(|&a| axis(a, rank.max(1))).collect::<Option<Vec<_>>>()?;
    named.sort_unstable();
    named.dedup();
    let taken = |index: &usize| axes.is_empty() || named.contains(index);
    (named.len() == axes.len()).then(|| (0..rank).filter(taken).collect())
}

/// The shape that two shapes broadcast to, by NumPy's rules.
#[doc(hidden)]
pub fn broadcast_shapes(lhs: &[usize], rhs: &[usize]) -> Option<Vec<usize>> {
    let (long, short) = if lhs.len() < rhs.len() { (rhs, lhs) } else { (lhs, rhs) };
    let mut shape = long.to_vec();
    for (extent, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        match (*extent, other) {
            (1, _) => *extent = other,
            (own, _) if own == other || other == 1 => {}
            _ => return None,
        }
    }
    Some(shape)
}

/// The first index and the length of `start:stop:step` on an axis of `extent`. The step is not 0.
pub(crate) fn slice_range(
    extent: usize,
    start: Option<i64>,
    stop: Option<i64>,
    step: i64,
) -> (usize, usize) {
    let extent = extent as i64;
    let (low, high) = if step < 0 { (-1, extent - 1) } else { (0, extent) };
    let resolve = |index: i64| (if index < 0 { index + extent } else { index }).clamp(low, high);
    let (from, to) = if step < 0 { (high, low) } else { (low, high) };
    let (from, to) = (start.map_or(from, resolve), stop.map_or(to, resolve));
    let distance = ((to - from) * step.signum()).max(0).unsigned_abs();
    (from.max(0) as usize, distance.div_ceil(step.unsigned_abs()) as usize)
}

impl Operation {
    /// The shape of the result for operands of `shapes`. An error names them all.
    pub fn result_shape(&self, shapes: &[&[usize]]) -> Result<Vec<usize>> {
        if let Self::Call(call) = self {
            call.check_operands(shapes.len()).map_err(|why| self.refusal(shapes, &why))?;
        }
        let within = |shape: &[usize], limit: usize| {
            let named = |error: Error| format!("{}: {}", self.name(), error.message());
            count_within(shape, limit).map_err(|error| Error::new(error.kind(), named(error)))
        };
        let wider =
            |most: usize, shape: &&[usize]| Ok::<_, Error>(most.max(within(shape, MAX_WEIGHTS)?));
        let limit = shapes.iter().try_fold(MAX_ELEMENTS, wider)?;
        let shape = match self {
            Self::Call(call) => match (call.meaning(), &call.shape) {
                (Ok(known), _) => {
                    known.operation.result_shape(&known.operands(shapes, |_| &[])?)?
                }
                (Err(_), Some(declared)) => declared.clone(),
                (Err(unknown), None) => return Err(unknown),
            },
            _ => match self.recipe(shapes)? {
                Some(recipe) => recipe.result_shape(),
                None => self.shape_rule(shapes).map_err(|why| self.refusal(shapes, &why))?,
            },
        };
        within(&shape, limit)?;
        Ok(shape)
    }

    /// A bound on the multiplications, and on the elements that are read or made, when it runs on operands of `shapes`.
    pub fn steps(&self, shapes: &[&[usize]]) -> Result<usize> {
        let product = |extents: &[usize]| extents.iter().fold(1_usize, |n, &m| n.saturating_mul(m));
        let count = product(&self.result_shape(shapes)?);
        let read: usize = shapes.iter().map(|shape| product(shape)).sum();
        Ok(match self {
            Self::Call(_) => count.saturating_mul(read),
            Self::Slice { .. } | Self::Gather | Self::Take { .. } => count,
            Self::Matmul | Self::Linear => {
                count * shapes[0].last().map_or(1, |&inner| inner.max(1))
            }
            Self::Sort { .. } | Self::ArgSort { .. } | Self::AmongFirst { .. } => {
                read * (read.max(2).ilog2() as usize)
            }
            // Every root may lead through all nodes.
            Self::TreeEnsemble => product(&[count, shapes[1][0], shapes[2][0] + 1]).max(read),
            Self::Conv { .. } => count * product(&shapes[1][1..]).max(1),
            Self::AveragePool { kernel, .. } | Self::MaxPool { kernel, .. } => {
                count.max(read).saturating_mul(product(kernel))
            }
            Self::AdaptiveAveragePool { size } | Self::AdaptiveMaxPool { size } => {
                let windows = size.iter().rev().zip(shapes[0].iter().rev());
                let window = windows.map(|(&new, &old)| old / new.max(1) + 2);
                count.saturating_mul(product(&Vec::from_iter(window)))
            }
            _ => self.recipe(shapes)?.map_or(Ok(count.max(read)), |recipe| recipe.steps())?,
        })
    }

    pub(crate) fn refusal(&self, shapes: &[&[usize]], why: &str) -> Error {
        let shown: Vec<_> = shapes.iter().take(8).map(|shape| format!("{shape:?}")).collect();
        let operands = match &shown[..] {
            [] => String::new(),
            [shape] => format!(" on the shape {shape}"),
            _ if shapes.len() > shown.len() => format!(" on {} operands", shapes.len()),
            [others @ .., last] => format!(" on the shapes {} and {last}", others.join(", ")),
        };
        Error::new(ErrorKind::Input, format!("{}{operands}: {why}", self.name()))
    }

    pub(super) fn check_count(&self, found: usize) -> Rule<()> {
        let ports = self.ports();
        let least = ports.iter().filter(|port| port.count == Count::One).count();
        let unbounded = ports.iter().any(|port| port.count == Count::Many);
        require(found >= least && (unbounded || found <= ports.len()), || {
            let names: Vec<_> = ports.iter().map(|port| port.name).collect();
            format!("{found} operands do not fit ({})", names.join(", "))
        })
    }

    fn shape_rule(&self, shapes: &[&[usize]]) -> Rule<Vec<usize>> {
        let (value, rest) = (shapes[0], &shapes[1..]);
        let rank = value.len();
        let unchanged = || Ok(value.to_vec());
        match self {
            Self::Add
            | Self::Subtract
            | Self::Multiply
            | Self::Divide
            | Self::Power
            | Self::Maximum
            | Self::Minimum
            | Self::Greater { .. }
            | Self::Equal
            | Self::Where => rest
                .iter()
                .try_fold(value.to_vec(), |joint, shape| broadcast_shapes(&joint, shape))
                .ok_or_else(|| "they do not broadcast".into()),
            Self::Roll { dimension: Some(index), .. }
            | Self::Softmax { axis: index }
            | Self::LogSoftmax { axis: index } => {
                all_are(rest, value, "the mask")?;
                axis_rule(*index, rank.max(1)).and_then(|_| unchanged())
            }
            Self::Matmul => matmul(value, rest[0]),
            Self::Linear => linear(value, rest[0], rest.get(1).copied()),
            Self::Conv { groups, .. } => {
                let leading = conv_channels(value, rest[0], rest.get(1).copied(), *groups)?;
                Ok([leading, self.window_rule(shapes)?.output()].concat())
            }
            Self::BatchNorm { .. } => {
                let channels =
                    value.get(1..2).ok_or("the value needs a batch axis and a channel axis")?;
                all_are(rest, channels, "its statistics, weight and bias")
                    .and_then(|()| unchanged())
            }
            Self::LayerNorm { rank: count, .. } => {
                require((1..=rank).contains(count), || {
                    format!("cannot take the last {count} axes")
                })?;
                all_are(rest, &value[rank - count..], "its weight and bias")
                    .and_then(|()| unchanged())
            }
            Self::AveragePool { .. }
            | Self::MaxPool { .. }
            | Self::AdaptiveAveragePool { .. }
            | Self::AdaptiveMaxPool { .. } => {
                let output = self.window_rule(shapes)?.output();
                Ok([&value[..rank - output.len()], &output].concat())
            }
            Self::Sum { axes, keepdims }
            | Self::Mean { axes, keepdims }
            | Self::Variance { axes, keepdims, .. } => reduce(value, axes, *keepdims, true),
            Self::Max { axes, keepdims } | Self::Min { axes, keepdims } => {
                reduce(value, axes, *keepdims, false)
            }
            Self::Reshape { shape } => reshape(value, shape),
            Self::Permute { axes } => {
                let is_order = axes.len() == rank && reduced_axes(axes, rank).is_some();
                require(is_order, || format!("{axes:?} is not an order of its {rank} axes"))?;
                axes.iter().map(|&index| Ok(value[axis_rule(index, rank)?])).collect()
            }
            Self::Broadcast { shape } => broadcast_shapes(value, shape)
                .filter(|joint| joint == shape)
                .ok_or_else(|| format!("it does not broadcast to {shape:?}")),
            Self::Slice { axis, start, stop, step } => {
                require(*step != 0, || "the step must not be 0".into())?;
                let (axis, mut shape) = (axis_rule(*axis, rank)?, value.to_vec());
                shape[axis] = slice_range(value[axis], *start, *stop, *step).1;
                Ok(shape)
            }
            Self::Pad { before, after, mode, .. } => pad(value, before, after, *mode),
            Self::Concatenate { axis } => concatenate(value, rest, axis_rule(*axis, rank)?),
            Self::Stack { axis } => {
                all_are(rest, value, "all operands")?;
                let (outer, inner) = value.split_at(axis_rule(*axis, rank + 1)?);
                Ok([outer, &[shapes.len()], inner].concat())
            }
            Self::Polynomial { interval, .. } => match interval[..] {
                [] => unchanged(),
                [low, high] if low < high => unchanged(),
                _ => Err(format!("the interval must be [low, high], not {interval:?}")),
            },
            Self::Sort { axis, .. } | Self::AmongFirst { axis, .. } => {
                axis_rule(*axis, rank).and_then(|_| unchanged())
            }
            Self::ArgSort { axis, count, .. } => {
                let (axis, mut shape) = (axis_rule(*axis, rank)?, value.to_vec());
                shape[axis] = count.unwrap_or(value[axis]);
                require(shape[axis] <= value[axis], || {
                    format!("an axis of {} has no {} positions", value[axis], shape[axis])
                })?;
                Ok(shape)
            }
            Self::OneHot { count, step, width } => {
                let width = width.unwrap_or(*count);
                require(*step > 0 && width > 0, || "the step and the width must not be 0".into())?;
                Ok([value, &[width]].concat())
            }
            Self::OrderDigits { single } => Ok([value, &[digit_count(*single), RADIX]].concat()),
            Self::TreeEnsemble => match (value.split_last(), rest) {
                (Some((1.., rows)), [[_], [_, NODE_WIDTH], [_, outputs]]) => {
                    Ok([rows, &[*outputs]].concat())
                }
                _ => Err(format!(
                    "they must be [.., features], [trees], [nodes, {NODE_WIDTH}] and [leaves, outputs]"
                )),
            },
            Self::Gather => Ok(rest[0].to_vec()),
            Self::Take { axis } => {
                let axis = axis_rule(*axis, rank)?;
                Ok([&value[..axis], rest[0], &value[axis + 1..]].concat())
            }
            Self::RoundLarge { digits } => {
                require((1..=53).contains(digits), || format!("no float has {digits} digits"))?;
                unchanged()
            }
            Self::LinearNest { shape, .. } => Ok(shape.clone()),
            Self::LinearMap { shape } => {
                let rows = shape.iter().fold(1, |rows: usize, &extent| rows.saturating_mul(extent));
                let fits =
                    rest[0] == [rows.saturating_add(1)] && rest[1].len() == 1 && rest[1] == rest[2];
                require(fits, || {
                    format!("{rows} rows need one more offset, and a weight for each column")
                })?;
                Ok(shape.clone())
            }
            _ => unchanged(),
        }
    }
}

fn all_are(shapes: &[&[usize]], expected: &[usize], what: &str) -> Rule<()> {
    shapes.iter().try_for_each(|&shape| {
        require(shape == expected, || {
            format!("{what} must have the shape {expected:?}, not {shape:?}")
        })
    })
}

fn matmul(lhs: &[usize], rhs: &[usize]) -> Rule<Vec<usize>> {
    require(!lhs.is_empty() && !rhs.is_empty(), || "both need at least one axis".into())?;
    let (left_batch, left) = lhs.split_at(lhs.len().saturating_sub(2));
    let (right_batch, right) = rhs.split_at(rhs.len().saturating_sub(2));
    let ((rows, inner), (other, columns)) = (left.split_at(left.len() - 1), right.split_at(1));
    require(inner == other, || format!("the inner extents {} and {} differ", inner[0], other[0]))?;
    let batch =
        broadcast_shapes(left_batch, right_batch).ok_or("the batch axes do not broadcast")?;
    Ok([&batch, rows, columns].concat())
}

fn linear(value: &[usize], weight: &[usize], bias: Option<&[usize]>) -> Rule<Vec<usize>> {
    require(matches!(weight.len(), 1 | 2), || "the weight must be [out, in] or [in]".into())?;
    let shape = matmul(value, &weight.iter().rev().copied().collect::<Vec<_>>())?;
    let fits = |bias| broadcast_shapes(&shape, bias).is_some_and(|joint| joint == shape);
    require(bias.is_none_or(fits), || format!("the bias does not broadcast to {shape:?}"))?;
    Ok(shape)
}

/// The batch axis, if there is one, and the channels of a convolution's result.
fn conv_channels(
    value: &[usize],
    weight: &[usize],
    bias: Option<&[usize]>,
    groups: usize,
) -> Rule<Vec<usize>> {
    let &[outputs, inputs, _, ..] = weight else {
        return Err("the weight must be [out, in / groups, kernel..]".into());
    };
    let spatial = weight.len() - 2;
    let leading = &value[..value.len().saturating_sub(spatial)];
    let (&[channels] | &[_, channels]) = leading else {
        return Err(format!("the value must be [batch?, channels] and {spatial} more axes"));
    };
    require(groups > 0 && outputs.is_multiple_of(groups), || {
        format!("{outputs} output channels do not fall into {groups} groups")
    })?;
    require(inputs.checked_mul(groups) == Some(channels), || {
        format!("the value has {channels} channels, but the weight takes {groups} x {inputs}")
    })?;
    all_are(bias.as_slice(), &[outputs], "the bias")?;
    Ok([&leading[..leading.len() - 1], &[outputs]].concat())
}

fn reduce(value: &[usize], axes: &[i64], keepdims: bool, takes_empty: bool) -> Rule<Vec<usize>> {
    let taken = reduced_axes(axes, value.len())
        .ok_or_else(|| format!("{axes:?} are not distinct axes among {}", value.len()))?;
    require(takes_empty || taken.iter().all(|&axis| value[axis] > 0), || {
        "an empty axis has no extreme".into()
    })?;
    let extent =
        |(axis, &extent)| if taken.contains(&axis) { keepdims.then_some(1) } else { Some(extent) };
    Ok(value.iter().enumerate().filter_map(extent).collect())
}

fn reshape(value: &[usize], target: &[i64]) -> Rule<Vec<usize>> {
    let count: usize = value.iter().product();
    let given: Vec<usize> = target.iter().filter_map(|&extent| extent.try_into().ok()).collect();
    let product = given.iter().fold(1_usize, |n, &extent| n.saturating_mul(extent));
    let fits = match target.len() - given.len() {
        0 => product == count,
        1 => target.contains(&-1) && product > 0 && count.is_multiple_of(product),
        _ => false,
    };
    require(fits, || format!("{count} elements do not make the shape {target:?}"))?;
    Ok(target.iter().map(|&extent| extent.try_into().unwrap_or_else(|_| count / product)).collect())
}

fn pad(value: &[usize], before: &[i64], after: &[i64], mode: PadMode) -> Rule<Vec<usize>> {
    require(before.len() == after.len() && before.len() <= value.len(), || {
        format!("{before:?} and {after:?} must have one length, at most {}", value.len())
    })?;
    let mut shape = value.to_vec();
    for (extent, (&before, &after)) in shape.iter_mut().rev().zip(before.iter().zip(after).rev()) {
        let own = *extent as i64;
        let most = match mode {
            PadMode::Reflect => own - 1,
            PadMode::Circular => own + before.min(0).saturating_add(after.min(0)),
            PadMode::Replicate if own == 0 => 0,
            PadMode::Replicate | PadMode::Constant => MAX_ELEMENTS as i64,
        };
        let fits = |count| (-own..=most.max(0)).contains(&count);
        require(fits(before) && fits(after) && own + before + after >= 0, || {
            format!("an axis of {own} cannot take {mode} padding of {before} and {after}")
        })?;
        *extent = (own + before + after) as usize;
    }
    Ok(shape)
}

fn concatenate(first: &[usize], others: &[&[usize]], axis: usize) -> Rule<Vec<usize>> {
    let mut shape = first.to_vec();
    for other in others {
        let agrees = |index: usize| index == axis || other[index] == first[index];
        require(other.len() == first.len() && (0..first.len()).all(agrees), || {
            format!("{first:?} and {other:?} differ off axis {axis}")
        })?;
        shape[axis] = shape[axis].saturating_add(other[axis]);
    }
    Ok(shape)
}
