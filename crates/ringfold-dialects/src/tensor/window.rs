//! The windows that convolutions and pools slide over the last axes of a tensor.
//!
//! On each axis, window `o` has its taps at `o * stride - before + k * dilation` for `k` below the kernel's extent.
//! An adaptive window runs from `floor(o * input / output)` up to `ceil((o + 1) * input / output)`.

use ringfold_ir::Result;

use super::Operation;
use super::shape::{MAX_ELEMENTS, Rule, element_count, require};

/// The windows along one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct WindowAxis {
    /// The extent of the operand.
    pub input: usize,
    /// The number of windows.
    pub output: usize,
    /// The number of taps, padding included; none where windows are adaptive.
    pub kernel: Option<usize>,
    /// The distance between windows.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// The padding at the start.
    pub before: usize,
    /// The padding at the end.
    pub after: usize,
}

impl WindowAxis {
    /// The taps of window `index` that fall on the operand: each one's position in the kernel, and on the axis.
    pub fn taps(&self, index: usize) -> impl ExactSizeIterator<Item = (usize, usize)> + use<> {
        let (start, before, count) = match self.kernel {
            Some(kernel) => (index * self.stride, self.before, kernel),
            None => {
                let start = index * self.input / self.output;
                (start, 0, ((index + 1) * self.input).div_ceil(self.output) - start)
            }
        };
        let dilation = self.dilation;
        let taps_below = |end: usize| end.saturating_sub(start).div_ceil(dilation).min(count);
        (taps_below(before)..taps_below(before + self.input))
            .map(move |tap| (tap, start + tap * dilation - before))
    }

    /// The number of taps of window `index` that fall on the operand or on its padding.
    pub fn padded_taps(&self, index: usize) -> usize {
        let input = self.before + self.input + self.after;
        Self { input, before: 0, ..self.clone() }.taps(index).len()
    }
}

/// The windows of a convolution or a pool.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Window {
    /// One entry for each of the operand's last axes.
    pub axes: Vec<WindowAxis>,
}

impl Window {
    /// The extents of the result on these axes.
    pub fn output(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.output).collect()
    }

    /// The taps of the window at the row-major `position` that fall on the operand: each one's row-major position
    /// in the kernel, and in the operand's last axes. An adaptive window is its own kernel.
    pub fn taps(&self, position: usize) -> Vec<(usize, usize)> {
        let mut later: usize = self.output().iter().product();
        self.axes.iter().fold(vec![(0, 0)], |outer, axis| {
            later /= axis.output;
            let index = position / later % axis.output;
            let kernel = axis.kernel.unwrap_or_else(|| axis.taps(index).len());
            let nest = |&(tap, source): &(usize, usize)| {
                let place =
                    move |(own, at): (usize, usize)| (tap * kernel + own, source * axis.input + at);
                axis.taps(index).map(place)
            };
            outer.iter().flat_map(nest).collect()
        })
    }

    fn sliding(value: &[usize], kernel: &[usize], lists: [&[usize]; 3], ceil: bool) -> Rule<Self> {
        let [stride, padding, dilation] = lists;
        let (input, rank) = (last_axes(value, kernel.len())?, kernel.len());
        let (before, after) =
            if padding.len() == 2 * rank { padding.split_at(rank) } else { (padding, padding) };
        let entry = |name, list, axis, least| entry(name, list, (axis, rank), least);
        element_count(kernel).map_err(|error| format!("for its kernel, {}", error.message()))?;
        let axes = input.iter().enumerate().map(|(axis, &input)| {
            let (kernel, stride) =
                (entry("kernel", kernel, axis, 1)?, entry("stride", stride, axis, 1)?);
            let (before, after) =
                (entry("padding", before, axis, 0)?, entry("padding", after, axis, 0)?);
            let dilation = entry("dilation", dilation, axis, 1)?;
            let (span, padded) = ((kernel - 1) * dilation + 1, before + input + after);
            let reach = if ceil { padded + stride - 1 } else { padded };
            require(span <= reach, || {
                format!("a window of {span} is wider than the padded {padded}")
            })?;
            let last = (reach - span) / stride;
            let starts_outside = ceil && last > 0 && last * stride >= before + input;
            let output = if starts_outside { last } else { last + 1 };
            Ok(WindowAxis { input, output, kernel: Some(kernel), stride, dilation, before, after })
        });
        Ok(Self { axes: axes.collect::<Rule<_>>()? })
    }

    fn pool(value: &[usize], kernel: &[usize], lists: [&[usize]; 3], ceil: bool) -> Rule<Self> {
        let [stride, padding, dilation] = lists;
        let stride = if stride.is_empty() { kernel } else { stride };
        let window = Self::sliding(value, kernel, [stride, padding, dilation], ceil)?;
        let fits = |(axis, &kernel): (&WindowAxis, &usize)| {
            axis.before.max(axis.after) <= (kernel - 1) * axis.dilation
        };
        require(window.axes.iter().zip(kernel).all(fits), || {
            format!("the padding {padding:?} must be narrower than the kernel {kernel:?}")
        })?;
        Ok(window)
    }

    fn adaptive(value: &[usize], size: &[usize]) -> Rule<Self> {
        require(size.iter().all(|output| (1..=MAX_ELEMENTS).contains(output)), || {
            format!("the size {size:?} must be from 1 to {MAX_ELEMENTS}")
        })?;
        let axes = last_axes(value, size.len())?.iter().zip(size).map(|(&input, &output)| {
            WindowAxis { input, output, kernel: None, stride: 1, dilation: 1, before: 0, after: 0 }
        });
        Ok(Self { axes: axes.collect() })
    }
}

/// What `list` gives one of `rank` axes: `least` if it is empty, or its one entry for all.
pub(super) fn entry(
    name: &str,
    list: &[usize],
    (axis, rank): (usize, usize),
    least: usize,
) -> Rule<usize> {
    let entry = match list {
        [] => least,
        [all] => *all,
        _ if list.len() == rank => list[axis],
        _ => return Err(format!("the {name} {list:?} does not fit {rank} axes")),
    };
    let fits = (least..=MAX_ELEMENTS).contains(&entry);
    require(fits, || format!("the {name} {list:?} must be from {least} to {MAX_ELEMENTS}"))?;
    Ok(entry)
}

fn last_axes(value: &[usize], count: usize) -> Rule<&[usize]> {
    require((1..=value.len()).contains(&count), || {
        format!("its windows have {count} axes, where 1 to {} are possible", value.len())
    })?;
    let axes = &value[value.len() - count..];
    require(!axes.contains(&0), || "windows cannot slide over an empty axis".into())?;
    Ok(axes)
}

impl Operation {
    /// The windows of a convolution or a pool on operands of `shapes`, with every default filled in.
    #[doc(hidden)]
    pub fn window(&self, shapes: &[&[usize]]) -> Result<Window> {
        self.result_shape(shapes)?;
        self.window_rule(shapes).map_err(|why| self.refusal(shapes, &why))
    }

    pub(super) fn window_rule(&self, shapes: &[&[usize]]) -> Rule<Window> {
        match (self, shapes) {
            (Self::Conv { stride, padding, dilation, .. }, [value, [_, _, kernel @ ..], ..]) => {
                Window::sliding(value, kernel, [stride, padding, dilation], false)
            }
            (Self::AveragePool { kernel, stride, padding, ceil_mode, .. }, [value]) => {
                Window::pool(value, kernel, [stride, padding, &[]], *ceil_mode)
            }
            (Self::MaxPool { kernel, stride, padding, dilation, ceil_mode }, [value]) => {
                Window::pool(value, kernel, [stride, padding, dilation], *ceil_mode)
            }
            (Self::AdaptiveAveragePool { size } | Self::AdaptiveMaxPool { size }, [value]) => {
                Window::adaptive(value, size)
            }
            _ => Err("it has no windows".into()),
        }
    }
}
