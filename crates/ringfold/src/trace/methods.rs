//! A method for each tensor operation, with PyTorch's meanings. Axes may count from the end, as negative numbers.

use std::ops::{Bound, RangeBounds};

use ringfold_dialects::tensor::{RoundMode, UserFunction};

use super::Operation::{self, *};
use super::tape::record;
use super::{PadMode, Traced};

/// The settings of [`Traced::conv`]. A list has one entry for all axes or one for each, or is empty for the default.
#[derive(Clone, Debug)]
pub struct Convolution {
    /// What is added to each output channel.
    pub bias: Option<Traced>,
    /// The distance between windows.
    pub stride: Vec<usize>,
    /// The zeros on both sides.
    pub padding: Vec<usize>,
    /// The distance between taps.
    pub dilation: Vec<usize>,
    /// The number of independent groups of channels.
    pub groups: usize,
}

impl Default for Convolution {
    fn default() -> Self {
        Self { bias: None, stride: vec![], padding: vec![], dilation: vec![], groups: 1 }
    }
}

/// Each row is a method: further operands in brackets, then its settings, then its operation.
macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident $([$($operand:ident),*])? ($($setting:ident: $ty:ty),*) => $operation:expr;)*) => {
        impl Traced {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(self, $($($operand: impl Into<Traced>,)*)? $($setting: $ty),*) -> Self {
                Self::apply($operation, &[self, $($($operand.into()),*)?])
            }
        )*}
    };
}

methods! {
    /// Each element to the power of `exponent`.
    pow[exponent]() => Power;
    /// The matrix product, by NumPy's rules. Of two vectors it is the dot product.
    matmul[other]() => Matmul;
    /// `self @ weight.T + bias`.
    linear[weight, bias]() => Linear;
    /// `(self - mean) / sqrt(variance + epsilon) * weight + bias`, by channel, which is axis 1.
    batch_norm[mean, variance, weight, bias](epsilon: f64) => BatchNorm { epsilon };
    /// The last `rank` axes brought to mean 0 and variance 1.
    layer_norm(rank: usize, epsilon: f64) => LayerNorm { rank, epsilon };
    /// Exponentials divided by their sum along `axis`.
    softmax(axis: i64) => Softmax { axis };
    /// The logarithm of the softmax.
    log_softmax(axis: i64) => LogSoftmax { axis };
    /// The mean of each window over the last axes. Padding counts as zeros.
    average_pool(kernel: impl Into<Vec<usize>>, stride: usize, padding: usize) => AveragePool {
        kernel: kernel.into(), stride: vec![stride], padding: vec![padding], ceil_mode: false, count_include_pad: true
    };
    /// The largest element of each window over the last axes.
    max_pool(kernel: impl Into<Vec<usize>>, stride: usize, padding: usize) => MaxPool {
        kernel: kernel.into(), stride: vec![stride], padding: vec![padding], dilation: vec![], ceil_mode: false
    };
    /// The means of windows that bring the last axes to `size`.
    adaptive_average_pool(size: impl Into<Vec<usize>>) => AdaptiveAveragePool { size: size.into() };
    /// The maxima of windows that bring the last axes to `size`.
    adaptive_max_pool(size: impl Into<Vec<usize>>) => AdaptiveMaxPool { size: size.into() };
    /// The sum over `axes`, or over all if there are none.
    sum(axes: impl Into<Vec<i64>>) => Sum { axes: axes.into(), keepdims: false };
    /// The mean over `axes`, or over all if there are none.
    mean(axes: impl Into<Vec<i64>>) => Mean { axes: axes.into(), keepdims: false };
    /// The variance over `axes`, or over all. `correction` is taken from the count: 1 in PyTorch, 0 in NumPy.
    variance(axes: impl Into<Vec<i64>>, correction: f64) => Variance { axes: axes.into(), keepdims: false, correction };
    /// The largest element over `axes`, or over all if there are none.
    max(axes: impl Into<Vec<i64>>) => Max { axes: axes.into(), keepdims: false };
    /// The smallest element over `axes`, or over all if there are none.
    min(axes: impl Into<Vec<i64>>) => Min { axes: axes.into(), keepdims: false };
    /// The same elements in another shape, where one extent may be -1.
    reshape(shape: impl Into<Vec<i64>>) => Reshape { shape: shape.into() };
    /// The same elements along one axis.
    flatten() => Reshape { shape: vec![-1] };
    /// The axes in another order.
    permute(axes: impl Into<Vec<i64>>) => Permute { axes: axes.into() };
    /// The value repeated to fill `shape`.
    broadcast(shape: impl Into<Vec<usize>>) => Broadcast { shape: shape.into() };
    /// The elements moved cyclically towards higher indices of the flattened tensor, as `numpy.roll` does.
    roll(shift: i64) => Roll { shift, dimension: None };
    /// The elements moved cyclically along `axis`.
    roll_axis(shift: i64, axis: i64) => Roll { shift, dimension: Some(axis) };
    /// The last axes made longer by `before` and `after`. Constant padding is zeros.
    pad(before: impl Into<Vec<i64>>, after: impl Into<Vec<i64>>, mode: PadMode) => Pad {
        before: before.into(), after: after.into(), mode, value: 0.0
    };
    /// The elements of the flattened tensor at the public `indices`, and 0 where an index is -1.
    gather[indices]() => Gather;
    /// The slices at `indices` along `axis`. Secret indices are whole numbers, which the client makes one-hot.
    take[indices](axis: i64) => Take { axis };
    /// 1 where the element is above that of `other`, and otherwise 0.
    greater[other]() => Greater { or_equal: false };
    /// 1 where it is not below, and otherwise 0.
    greater_or_equal[other]() => Greater { or_equal: true };
    /// 1 where two whole numbers are equal, and otherwise 0.
    equal[other]() => Equal;
    /// `yes` where the element is not 0, and otherwise `no`.
    select[yes, no]() => Where;
    /// -1, 0 or 1.
    sign() => Sign;
    /// The nearest whole number, and the even one of two.
    round() => Round { mode: RoundMode::Nearest };
    /// The greatest whole number that is not above the element.
    floor() => Round { mode: RoundMode::Down };
    /// The elements along `axis`, from the smallest.
    sort(axis: i64) => Sort { axis, descending: false };
    /// The position of the largest element along `axis`, which stays with extent 1.
    argmax(axis: i64) => ArgSort { axis, descending: true, count: Some(1) };
    /// The same of the smallest.
    argmin(axis: i64) => ArgSort { axis, descending: false, count: Some(1) };
    /// The larger of each pair of elements.
    maximum[other]() => Maximum;
    /// The smaller of each pair of elements.
    minimum[other]() => Minimum;
    /// Each element raised to `min`, then lowered to `max`. Either may be `None`.
    clamp(min: impl Into<Option<f64>>, max: impl Into<Option<f64>>) => Clamp { min: min.into(), max: max.into() };
    /// `max(x, 0)`.
    relu() => Relu;
    /// `x` where it is positive, otherwise `slope * x`.
    leaky_relu(slope: f64) => LeakyRelu { slope };
    /// `x` where it is positive, otherwise `alpha * (exp(x) - 1)`.
    elu(alpha: f64) => Elu { alpha };
    /// `x` times the normal distribution function at `x`.
    gelu() => Gelu { tanh: false };
    /// `log(1 + exp(x))`.
    softplus() => Softplus { beta: 1.0, threshold: 20.0 };
    /// `x * sigmoid(x)`.
    silu() => Silu;
    /// `1 / (1 + exp(-x))`.
    sigmoid() => Sigmoid;
    /// The hyperbolic tangent.
    tanh() => Tanh;
    /// The error function.
    erf() => Erf;
    /// The exponential.
    exp() => Exp;
    /// The natural logarithm.
    log() => Log;
    /// The square root.
    sqrt() => Sqrt;
    /// `1 / sqrt(x)`.
    rsqrt() => Rsqrt;
    /// `1 / x`.
    reciprocal() => Reciprocal;
    /// The absolute value.
    abs() => Abs;
    /// The sine.
    sin() => Sin;
    /// The cosine.
    cos() => Cos;
}

impl Traced {
    /// Any operation, with settings that its method leaves at their defaults.
    #[track_caller]
    pub fn apply(operation: Operation, operands: &[Traced]) -> Self {
        record(operands, |builder, values| builder.apply(&operation, values))
    }

    /// `parts` joined along `axis`.
    #[track_caller]
    pub fn concatenate(parts: &[Traced], axis: i64) -> Self {
        Self::apply(Concatenate { axis }, parts)
    }

    /// `parts`, of one shape, joined along a new `axis`.
    #[track_caller]
    pub fn stack(parts: &[Traced], axis: i64) -> Self {
        Self::apply(Stack { axis }, parts)
    }

    /// The cross-correlation of `[batch?, in, space..]` with a `weight` of `[out, in / groups, kernel..]`.
    #[track_caller]
    pub fn conv(self, weight: impl Into<Traced>, settings: Convolution) -> Self {
        let Convolution { bias, stride, padding, dilation, groups } = settings;
        let operands: Vec<_> = [self, weight.into()].into_iter().chain(bias).collect();
        Self::apply(Conv { stride, padding, dilation, groups }, &operands)
    }

    /// The positions of `axis` in `range`, a `step` apart, by Python's rules: `x.slice(0, .., -1)` is `x[::-1]`.
    #[track_caller]
    pub fn slice(self, axis: i64, range: impl RangeBounds<i64>, step: i64) -> Self {
        // One past the last element, in either direction, has no index.
        let past =
            |index: i64| index.checked_add(step.signum()).filter(|&next| (next < 0) == (index < 0));
        let start = match range.start_bound() {
            Bound::Included(&index) => Some(index),
            Bound::Excluded(&index) => past(index).or(Some(i64::MAX * step.signum())),
            Bound::Unbounded => None,
        };
        let stop = match range.end_bound() {
            Bound::Included(&index) => past(index),
            Bound::Excluded(&index) => Some(index),
            Bound::Unbounded => None,
        };
        Self::apply(Slice { axis, start, stop, step }, &[self])
    }

    /// `function` on each element. On a secret the compiler fits a polynomial to it.
    #[track_caller]
    pub fn map(self, name: &str, function: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Self {
        let each = move |numbers: &[f64]| Ok(numbers.iter().map(|&x| function(x)).collect());
        let function = UserFunction::new(name, each);
        record(&[self], |builder, values| builder.map(&function, values[0]))
    }
}
