//! Convolutions and pools.

use ringfold_dialects::tensor::MAX_ELEMENTS;
use ringfold_dialects::tensor::Operation::{AveragePool, Conv, ConvTranspose, MaxPool};
use ringfold_ir::Result;

use super::Rule::One;
use super::{Operator, operator};
use crate::node::Node;
use crate::terms::{Term, Terms};
use crate::{invalid, unsupported};

const CONV: &[&str] = &["kernel_shape", "strides", "pads", "auto_pad", "dilations", "group"];
const TRANSPOSED: &[&str] = &[
    "kernel_shape",
    "strides",
    "pads",
    "auto_pad",
    "dilations",
    "group",
    "output_padding",
    "output_shape",
];
const AVERAGE: &[&str] =
    &["kernel_shape", "strides", "pads", "auto_pad", "dilations", "ceil_mode", "count_include_pad"];
/// `storage_order` bears only on the output of indices, which is refused.
const MAX: &[&str] =
    &["kernel_shape", "strides", "pads", "auto_pad", "dilations", "ceil_mode", "storage_order"];

pub(super) const OPERATORS: &[Operator] = &[
    operator("Conv", 3, CONV, One(conv)),
    operator("ConvTranspose", 3, TRANSPOSED, One(conv_transpose)),
    operator("AveragePool", 1, AVERAGE, One(average_pool)),
    operator("MaxPool", 1, MAX, One(max_pool)),
];

#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Explicit,
    None,
    /// As many windows as strides fit; an odd element of padding goes at the end.
    SameUpper,
    /// Likewise, at the start.
    SameLower,
}

/// A node's windows, with every default filled in.
struct Windows {
    kernel: Vec<usize>,
    stride: Vec<usize>,
    dilation: Vec<usize>,
    padding: Vec<usize>,
    ceil_mode: bool,
    mode: Padding,
}

impl Windows {
    /// `kernel` is the weight's, where there is one.
    fn of(node: &Node<'_>, terms: &Terms, kernel: Option<&[usize]>) -> Result<Self> {
        let [_, _, space @ ..] = &terms[node.input(0)?].shape[..] else {
            return Err(invalid("it needs a batch axis and a channel axis"));
        };
        let rank = space.len();
        let list = |name, length, least| counts(node, name, length, least);
        let kernel = match (list("kernel_shape", rank, 1)?, kernel) {
            (Some(stated), actual) if actual.is_none_or(|actual| actual == stated) => stated,
            (None, Some(actual)) if actual.len() == rank => actual.to_vec(),
            _ => {
                return Err(invalid("its kernel is missing, or does not fit its weight and input"));
            }
        };
        let stride = list("strides", rank, 1)?.unwrap_or(vec![1; rank]);
        let dilation = list("dilations", rank, 1)?.unwrap_or(vec![1; rank]);
        let mut padding = list("pads", 2 * rank, 0)?.unwrap_or(vec![0; 2 * rank]);
        let modes = [
            ("NOTSET", Padding::Explicit),
            ("VALID", Padding::None),
            ("SAME_UPPER", Padding::SameUpper),
            ("SAME_LOWER", Padding::SameLower),
        ];
        let mode = node.choice("auto_pad", "NOTSET", &modes)?;
        if mode != Padding::Explicit && padding.iter().any(|&count| count > 0) {
            return Err(invalid("it has both pads and auto_pad"));
        }
        if let Padding::SameUpper | Padding::SameLower = mode {
            for (axis, &extent) in space.iter().enumerate() {
                let last = extent.saturating_sub(1) / stride[axis] * stride[axis];
                let span = kernel[axis].saturating_sub(1) * dilation[axis] + 1;
                let total = (last + span).saturating_sub(extent);
                padding[axis] =
                    if mode == Padding::SameUpper { total / 2 } else { total.div_ceil(2) };
                padding[rank + axis] = total - padding[axis];
            }
        }
        // With auto_pad, both ways of rounding give the same number of windows.
        let ceil_mode = mode == Padding::Explicit && node.flag("ceil_mode", false)?;
        Ok(Self { kernel, stride, dilation, padding, ceil_mode, mode })
    }
}

/// The attribute `name`, which must be `length` counts of `least` or more if it is there.
fn counts(node: &Node<'_>, name: &str, length: usize, least: usize) -> Result<Option<Vec<usize>>> {
    let Some(list) = node.ints(name)?.filter(|list| !list.is_empty()) else { return Ok(None) };
    let fits = |&entry: &i64| (least as i64..=MAX_ELEMENTS as i64).contains(&entry);
    if list.len() != length || !list.iter().all(fits) {
        return Err(invalid(format!(
            "{name} must be {length} numbers from {least} to {MAX_ELEMENTS}"
        )));
    }
    Ok(Some(list.iter().map(|&entry| entry as usize).collect()))
}

/// The windows of a convolution, and its number of groups.
fn convolution(node: &Node<'_>, terms: &Terms) -> Result<(Windows, usize)> {
    let kernel = terms[node.input(1)?].shape.get(2..).unwrap_or_default();
    let groups = node.int("group")?.unwrap_or(1).try_into().unwrap_or(0);
    Ok((Windows::of(node, terms, Some(kernel))?, groups))
}

fn conv(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (Windows { stride, dilation, padding, .. }, groups) = convolution(node, terms)?;
    let operands: Vec<_> = node.inputs.iter().flatten().copied().collect();
    terms.apply(Conv { stride, padding, dilation, groups }, &operands)
}

fn conv_transpose(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (Windows { kernel, stride, dilation, padding, mode, .. }, groups) =
        convolution(node, terms)?;
    let (x, rank) = (node.input(0)?, kernel.len());
    let extra = counts(node, "output_padding", rank, 0)?.unwrap_or(vec![0; rank]);
    let stated = counts(node, "output_shape", rank, 1)?;
    let is_same = matches!(mode, Padding::SameUpper | Padding::SameLower);
    let mut padding: Vec<_> = padding.into_iter().map(|count| count as i64).collect();
    for (at, &extent) in terms[x].shape[2..].iter().enumerate() {
        let [extent, step, taps] = [extent, stride[at], kernel[at]].map(|n| n as i64);
        let full = step * (extent - 1) + (taps - 1) * dilation[at] as i64 + 1 + extra[at] as i64;
        let stated = stated.as_ref().map(|sizes| sizes[at] as i64);
        if let Some(size) = stated.or(is_same.then_some(extent * step)) {
            // A result that is longer than the windows reach grows at its end.
            let cut = (full - size).max(0);
            padding[at] = if mode == Padding::SameUpper { cut / 2 } else { cut - cut / 2 };
            padding[rank + at] = full - size - padding[at];
        }
        padding[rank + at] -= extra[at] as i64;
    }
    let operands: Vec<_> = node.inputs.iter().flatten().copied().collect();
    terms.apply(
        ConvTranspose { stride, padding, output_padding: Vec::new(), dilation, groups },
        &operands,
    )
}

fn average_pool(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let Windows { kernel, stride, dilation, padding, ceil_mode, .. } =
        Windows::of(node, terms, None)?;
    if dilation.iter().any(|&step| step != 1) {
        return Err(unsupported(format!("the dilations {dilation:?} are not supported, only 1")));
    }
    let count_include_pad = node.flag("count_include_pad", false)?;
    let pool = AveragePool { kernel, stride, padding, ceil_mode, count_include_pad };
    terms.apply(pool, &[node.input(0)?])
}

fn max_pool(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let Windows { kernel, stride, dilation, padding, ceil_mode, .. } =
        Windows::of(node, terms, None)?;
    terms.apply(MaxPool { kernel, stride, padding, dilation, ceil_mode }, &[node.input(0)?])
}
