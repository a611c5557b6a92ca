//! Convolutions and pools.

use ringfold_dialects::tensor::MAX_ELEMENTS;
use ringfold_dialects::tensor::Operation::{AveragePool, Conv, MaxPool, Slice};
use ringfold_ir::Result;

use super::Rule::One;
use super::reductions::{Over, Reduction};
use super::resampling::weighted;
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
    operator("GlobalAveragePool", 1, &[], One(|n, t| global(n, t, Over::mean))),
    operator("GlobalMaxPool", 1, &[], One(|n, t| global(n, t, Over::max))),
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

/// A convolution with the flipped kernel, of the input with zeros between and around its elements.
fn conv_transpose(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (mut x, mut weight) = (node.input(0)?, node.input(1)?);
    let shape = terms.shape(weight);
    let groups: usize = node.int("group")?.unwrap_or(1).try_into().unwrap_or(0);
    let (inputs, outputs, kernel) = match shape[..] {
        [inputs, outputs, ref kernel @ ..]
            if groups > 0 && inputs % groups == 0 && !shape.contains(&0) =>
        {
            (inputs / groups, outputs, kernel)
        }
        _ => return Err(invalid(format!("its weight {shape:?} does not fit {groups} groups"))),
    };
    let Windows { stride, dilation, padding, mode, .. } = Windows::of(node, terms, Some(kernel))?;
    let rank = kernel.len();
    let extra = counts(node, "output_padding", rank, 0)?.unwrap_or(vec![0; rank]);
    let stated = counts(node, "output_shape", rank, 1)?;
    for (at, axis) in (2..2 + rank).enumerate() {
        let [extent, step, reach] =
            [terms[x].shape[axis], stride[at], (kernel[at] - 1) * dilation[at]].map(|n| n as i64);
        let full = step * (extent - 1) + reach + 1 + extra[at] as i64;
        let is_same = matches!(mode, Padding::SameUpper | Padding::SameLower);
        let wanted =
            stated.as_ref().map(|sizes| sizes[at] as i64).or(is_same.then_some(extent * step));
        let (cut, size) = match wanted {
            None => (padding[at] as i64, full - (padding[at] + padding[rank + at]) as i64),
            // A result that is longer than the windows reach grows at its end.
            Some(size) => {
                let total = (full - size).max(0);
                (if mode == Padding::SameUpper { total / 2 } else { total - total / 2 }, size)
            }
        };
        if size < 1 {
            return Err(invalid(format!("its pads leave nothing of axis {axis}")));
        }
        x = weighted(terms, x, axis, (size + reach) as usize, |index| {
            let place = index as i64 + cut - reach;
            let is_element =
                place % step == 0 && (0..extent).contains(&(place / step)) && place >= 0;
            if is_element { ((place / step) as usize, 1.0) } else { (0, 0.0) }
        })?;
        let flip = Slice { axis: axis as i64, start: None, stop: None, step: -1 };
        weight = terms.apply(flip, &[weight])?;
    }
    weight = terms.reshape(weight, &[groups, inputs, outputs, kernel.iter().product()])?;
    weight = terms.permute(weight, &[0, 2, 1, 3])?;
    weight = terms.reshape(weight, &[&[groups * outputs, inputs], kernel].concat())?;
    let operands: Vec<_> = [x, weight].into_iter().chain(node.optional(2)).collect();
    terms.apply(Conv { stride: vec![1; rank], padding: vec![0; rank], dilation, groups }, &operands)
}

fn conv(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (x, weight) = (node.input(0)?, node.input(1)?);
    let kernel = terms[weight].shape.get(2..).unwrap_or_default();
    let Windows { stride, dilation, padding, .. } = Windows::of(node, terms, Some(kernel))?;
    let groups = node.int("group")?.unwrap_or(1).try_into().unwrap_or(0);
    let operands: Vec<_> = [x, weight].into_iter().chain(node.optional(2)).collect();
    terms.apply(Conv { stride, padding, dilation, groups }, &operands)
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

fn global(node: &Node<'_>, terms: &mut Terms, reduction: Reduction) -> Result<Term> {
    let x = node.input(0)?;
    reduction(&Over::keeping(2..terms.rank(x)), terms, x)
}
