//! Reductions, pools and normalizations. A sum or an extreme over a box is taken one axis at a time.

use ringfold_ir::Tensor;

use super::arrays::{build, by_growth, fold_axis, map, zip};
use crate::tensor::{Window, WindowAxis, larger, smaller};

/// A way to combine numbers.
#[derive(Clone, Copy)]
pub(super) enum Fold {
    Sum,
    Max,
    Min,
}

impl Fold {
    fn along<I: Iterator<Item = usize>>(
        self,
        value: &Tensor,
        axis: usize,
        length: usize,
        sources: impl Fn(usize) -> I,
    ) -> Tensor {
        match self {
            Self::Sum => fold_axis(value, axis, length, 0.0, sources, |x, y| x + y),
            Self::Max => fold_axis(value, axis, length, f64::NEG_INFINITY, sources, larger),
            Self::Min => fold_axis(value, axis, length, f64::INFINITY, sources, smaller),
        }
    }

    /// `value` combined over `axes`, which stay with extent 1.
    pub(super) fn over(self, value: &Tensor, axes: &[usize]) -> Tensor {
        axes.iter().fold(value.clone(), |value, &axis| {
            self.along(&value, axis, 1, |_| 0..value.shape()[axis])
        })
    }

    /// Each window of `value` combined, and divided by the product over its axes of `divisor`.
    pub(super) fn pool(
        self,
        value: &Tensor,
        window: &Window,
        divisor: Option<fn(&WindowAxis, usize) -> usize>,
    ) -> Tensor {
        let first = value.ndim() - window.axes.len();
        let order = by_growth(&value.shape()[first..], &window.output());
        order.into_iter().fold(value.clone(), |value, index| {
            let (windows, axis) = (&window.axes[index], first + index);
            let sources = |position| windows.taps(position).map(|(_, source)| source);
            let pooled = self.along(&value, axis, windows.output, sources);
            let Some(divisor) = divisor else { return pooled };
            let counts = (0..windows.output).map(|position| divisor(windows, position) as f64);
            let counts = along_axis(counts.collect(), value.ndim() - axis - 1);
            zip(&pooled, &counts, |sum, count| sum / count)
        })
    }
}

/// `elements` as a tensor that broadcasts along the axis which has `later` axes after it.
pub(super) fn along_axis(elements: Vec<f64>, later: usize) -> Tensor {
    build(&[vec![elements.len()], vec![1; later]].concat(), elements)
}

fn count(value: &Tensor, axes: &[usize]) -> f64 {
    axes.iter().map(|&axis| value.shape()[axis] as f64).product()
}

pub(super) fn mean(value: &Tensor, axes: &[usize]) -> Tensor {
    let count = count(value, axes);
    map(&Fold::Sum.over(value, axes), |sum| sum / count)
}

pub(super) fn variance(value: &Tensor, axes: &[usize], correction: f64) -> Tensor {
    let squares = zip(value, &mean(value, axes), |x, mean| (x - mean) * (x - mean));
    let divisor = (count(value, axes) - correction).max(0.0);
    map(&Fold::Sum.over(&squares, axes), |sum| sum / divisor)
}

/// `(value - mean) / sqrt(variance + epsilon)`, times the first of `affine` and plus the second, where they are there.
pub(super) fn normalize(
    value: &Tensor,
    mean: &Tensor,
    variance: &Tensor,
    epsilon: f64,
    affine: &[Tensor],
) -> Tensor {
    let deviation = map(variance, |variance| (variance + epsilon).sqrt());
    let normal = zip(&zip(value, mean, |x, mean| x - mean), &deviation, |x, by| x / by);
    let scaled =
        affine.first().map_or(normal.clone(), |weight| zip(&normal, weight, |x, by| x * by));
    add_bias(scaled, affine.get(1))
}

pub(super) fn add_bias(value: Tensor, bias: Option<&Tensor>) -> Tensor {
    bias.map_or(value.clone(), |bias| zip(&value, bias, |x, bias| x + bias))
}

/// The softmax of `value + mask` over `axes`, or its logarithm less the mask. The largest element is taken off first,
/// so nothing overflows. A row that the mask hides whole counts as having the sum 1.
pub(super) fn softmax(
    value: &Tensor,
    mask: Option<&Tensor>,
    axes: &[usize],
    logarithm: bool,
) -> Tensor {
    let masked = add_bias(value.clone(), mask);
    let or_hidden = |rows: Tensor, instead: f64| {
        let pick = |own, top| if top == f64::NEG_INFINITY { instead } else { own };
        mask.map_or(rows.clone(), |mask| zip(&rows, &Fold::Max.over(mask, axes), pick))
    };
    let largest = or_hidden(Fold::Max.over(&masked, axes), 0.0);
    let powers = zip(&masked, &largest, |x, max| (x - max).exp());
    let sums = or_hidden(Fold::Sum.over(&powers, axes), 1.0);
    if logarithm {
        zip(&zip(value, &largest, |x, max| x - max), &map(&sums, f64::ln), |x, log| x - log)
    } else {
        zip(&powers, &sums, |power, sum| power / sum)
    }
}
