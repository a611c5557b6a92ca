//! The table of semantic and tensor operations: summary, name, family, operands, and attributes with their defaults.
//!
//! A row that names a decomposition after `by` needs nothing else: its shape rule and its clear meaning follow from
//! that function, and `decompose-operations` replaces it before any analysis sees it.

use ringfold_ir::Trait::Commutative;
use ringfold_ir::{ErrorKind, NewOp, OpRef, Result, Value};

use super::composite::{attention, einsum, norms, recurrent, resampling, scans};
use super::describe::{check_spelling, decomposition, operations, or_none, take};
use super::{AttentionStage, Cell, PadMode, Recipe, RoundMode, Step};
use crate::Expect::{Any, Public};
use crate::define::{Definition, define, many, maybe, one};
use crate::{AttrValue, Attribute, Port, torch};

const VALUE: Port = one("value", Any);
const BIAS: Port = maybe("bias", Any);
const SINGLE: &[Port] = &[VALUE];
const PAIR: &[Port] = &[one("lhs", Any), one("rhs", Any)];
const SEVERAL: &[Port] = &[one("first", Any), many("others", Any)];
const WEIGHTED: &[Port] = &[VALUE, one("weight", Any), BIAS];
const MASKED: &[Port] = &[VALUE, maybe("mask", Public)];
const AFFINE: &[Port] = &[VALUE, maybe("weight", Any), BIAS];
const RECURRENT_LAYER: &[Port] = &[
    VALUE,
    one("weight", Any),
    one("recurrence", Any),
    one("bias", Any),
    one("recurrence_bias", Any),
    one("state", Any),
    maybe("cell_state", Any),
    maybe("peepholes", Any),
];
const WITH_STATISTICS: &[Port] =
    &[VALUE, one("mean", Any), one("variance", Any), maybe("weight", Any), BIAS];

operations! {
    /// The sum, with broadcasting.
    Add, ADD = "fhelium_semantic" "add", "arithmetic", PAIR, Commutative;
    /// The difference, with broadcasting.
    Subtract, SUBTRACT = "fhelium_semantic" "subtract", "arithmetic", PAIR;
    /// The product of elements, with broadcasting.
    Multiply, MULTIPLY = "fhelium_semantic" "multiply", "arithmetic", PAIR, Commutative;
    /// The negative of every element.
    Negate, NEGATE = "fhelium_semantic" "negate", "arithmetic", SINGLE;
    /// The elements moved cyclically along an axis, or along the flattened tensor.
    Roll, ROLL = "fhelium_semantic" "roll", "rotation", SINGLE => {
        /// How far, towards higher indices.
        shift: i64,
        /// The axis.
        dimension: Option<i64> = None,
    };
    /// The quotient, with broadcasting.
    Divide, DIVIDE = "ringfold_tensor" "divide", "arithmetic", PAIR;
    /// The base to the exponent, with broadcasting.
    Power, POWER = "ringfold_tensor" "power", "arithmetic", &[one("base", Any), one("exponent", Any)];
    /// The matrix product by NumPy's rules: vectors are promoted and batch axes broadcast.
    Matmul, MATMUL = "ringfold_tensor" "matmul", "linear", PAIR;
    /// `value @ weight.T + bias`.
    Linear, LINEAR = "ringfold_tensor" "linear", "linear", WEIGHTED;
    /// The cross-correlation of `[batch?, in, space..]` with a weight `[out, in / groups, kernel..]`.
    Conv, CONV = "ringfold_tensor" "conv", "linear", WEIGHTED => {
        /// One step for all axes, or one for each; 1 if empty.
        stride: Vec<usize> = vec![],
        /// One count for all sides, one for each axis, or all leading counts and then all trailing ones.
        padding: Vec<usize> = vec![],
        /// The distance between taps: one for all axes, or one for each; 1 if empty.
        dilation: Vec<usize> = vec![],
        /// The number of independent groups of channels.
        groups: usize = 1,
    };
    /// The transpose of a convolution, with a weight `[in, out / groups, kernel..]`.
    ConvTranspose, CONV_TRANSPOSE = "ringfold_tensor" "conv_transpose", "linear", WEIGHTED => {
        /// One step for all axes, or one for each; 1 if empty.
        stride: Vec<usize> = vec![],
        /// What is cut from the result, listed as for a convolution. A negative count adds zeros.
        padding: Vec<i64> = vec![],
        /// What the result gains at the end of all axes, or of each.
        output_padding: Vec<usize> = vec![],
        /// The distance between taps: one for all axes, or one for each; 1 if empty.
        dilation: Vec<usize> = vec![],
        /// The number of independent groups of channels.
        groups: usize = 1,
    };
    by resampling::conv_transpose;
    /// The value at fractional positions of one axis, by linear or cubic interpolation.
    Interpolate, INTERPOLATE = "ringfold_tensor" "interpolate", "linear", SINGLE => {
        /// The axis.
        axis: i64,
        /// For each element of the new axis, its place on the old one.
        positions: Vec<f64>,
        /// The coefficient of Keys' cubic kernel, such as -0.75; none for the linear one.
        cubic: Option<f64> = None,
        /// The factor by which the kernel is widened, against aliasing.
        stretch: f64 = 1.0,
        /// Whether taps past an end are left out. Otherwise they take the edge.
        exclude_outside: bool = false,
    };
    by resampling::interpolate;
    /// Sums of products in Einstein's notation, by NumPy's rules.
    Einsum, EINSUM = "ringfold_tensor" "einsum", "linear", SEVERAL => {
        /// The subscripts, as in `bij,bjk->bik`.
        equation: String,
    };
    by einsum::einsum;
    /// `softmax(scale * query @ key.T + mask) @ value` on `[.., heads, length, width]`, where heads may share keys. A query that sees no key gives zeros.
    Attention, ATTENTION = "ringfold_tensor" "attention", "layer", &[one("query", Any), one("key", Any), VALUE, maybe("mask", Any)] => {
        /// The factor on the scores; one over the root of the width if absent.
        scale: Option<f64> = None,
        /// With `k` here, query `i` sees the keys up to `i + k`.
        causal: Option<i64> = None,
        /// Whether the mask hides the scores where it is 0. Otherwise it is added.
        boolean_mask: bool = false,
        /// With `c` here, each score `s` becomes `c * tanh(s / c)` before the mask.
        softcap: Option<f64> = None,
        /// The binary digits in which the source adds the mask; see [`Operation::RoundLarge`].
        digits: usize = 53,
        /// Which value on the way is the result.
        stage: AttentionStage = AttentionStage::Values,
    };
    by attention::attention;
    /// Rotary position embedding: the first pairs of the last axis, turned by the angles of `cos` and `sin`.
    Rotary, ROTARY = "ringfold_tensor" "rotary", "layer", &[VALUE, one("cos", Any), one("sin", Any)] => {
        /// Whether neighbours make a pair. Otherwise the first half pairs with the second.
        interleaved: bool = false,
    };
    by attention::rotary;
    /// The states of one RNN, GRU or LSTM layer on `[time, batch, in]`, with ONNX's order of gates. An LSTM's last cell state follows them.
    Recurrent, RECURRENT = "ringfold_tensor" "recurrent", "layer", RECURRENT_LAYER => {
        /// The kind of layer.
        cell: Cell,
        /// Whether it runs from the last time to the first.
        reverse: bool = false,
        /// Functions with their parameters, as in `hard_sigmoid 0.2 0.5, tanh`; the usual ones if empty.
        activations: String = String::new(),
        /// The bound on the size of each gate's argument.
        clip: Option<f64> = None,
        /// Whether an LSTM's forget gate is one less its input gate.
        coupled: bool = false,
    };
    by recurrent::recurrent;
    /// `(value - mean) / sqrt(variance + epsilon) * weight + bias`, by channel, which is axis 1.
    BatchNorm, BATCH_NORM = "ringfold_tensor" "batch_norm", "normalization", WITH_STATISTICS => {
        /// What is added to the variance.
        epsilon: f64 = 1e-5,
    };
    /// The last axes brought to mean 0 and variance 1, times the weight, plus the bias.
    LayerNorm, LAYER_NORM = "ringfold_tensor" "layer_norm", "normalization", AFFINE => {
        /// The number of axes.
        rank: usize = 1,
        /// What is added to the variance.
        epsilon: f64 = 1e-5,
    };
    /// The value over the root of its mean square on the last axes, times the weight.
    RmsNorm, RMS_NORM = "ringfold_tensor" "rms_norm", "normalization", &[VALUE, maybe("weight", Any)] => {
        /// The number of axes.
        rank: usize = 1,
        /// What is added to the mean square.
        epsilon: f64 = 1e-5,
    };
    by norms::rms_norm;
    /// A layer norm of each group of channels, with a weight and a bias for each channel or for each group.
    GroupNorm, GROUP_NORM = "ringfold_tensor" "group_norm", "normalization", AFFINE => {
        /// The number of groups; one for each channel if absent, which is instance norm.
        groups: Option<usize> = None,
        /// What is added to the variance.
        epsilon: f64 = 1e-5,
    };
    by norms::group_norm;
    /// `value / (bias + alpha * m) ^ beta`, where `m` is the mean square over a window of channels.
    LocalResponseNorm, LOCAL_RESPONSE_NORM = "ringfold_tensor" "local_response_norm", "normalization", SINGLE => {
        /// The channels before each one in its window.
        before: usize,
        /// The channels after it.
        after: usize,
        /// The factor on the mean square.
        alpha: f64 = 1e-4,
        /// The exponent.
        beta: f64 = 0.75,
        /// What is added.
        bias: f64 = 1.0,
    };
    by norms::local_response_norm;
    /// `value / max(norm, epsilon)`, with the p-norm over some axes, or all.
    Normalize, NORMALIZE = "ringfold_tensor" "normalize", "normalization", SINGLE => {
        /// The p.
        order: f64 = 2.0,
        /// The axes; all of them if empty.
        axes: Vec<i64> = vec![],
        /// The least divisor.
        epsilon: f64 = 1e-12,
    };
    by norms::normalize;
    /// The exponentials of `value + mask` divided by their sum along an axis. A row where the mask is all minus infinity gives zeros.
    Softmax, SOFTMAX = "ringfold_tensor" "softmax", "normalization", MASKED => {
        /// The axis.
        axis: i64 = -1,
    };
    /// `value - log(sum(exp(value + mask)))` along an axis: the logarithm of the softmax, less the mask.
    LogSoftmax, LOG_SOFTMAX = "ringfold_tensor" "log_softmax", "normalization", MASKED => {
        /// The axis.
        axis: i64 = -1,
    };
    /// The mean of each window over the last axes.
    AveragePool, AVERAGE_POOL = "ringfold_tensor" "average_pool", "pooling", SINGLE => {
        /// The extent of a window on each of the last axes.
        kernel: Vec<usize>,
        /// One step for all axes, or one for each; the kernel if empty.
        stride: Vec<usize> = vec![],
        /// One count for all sides, one for each axis, or all leading counts and then all trailing ones.
        padding: Vec<usize> = vec![],
        /// Whether a last window may hang over the end.
        ceil_mode: bool = false,
        /// Whether padding counts in the divisor.
        count_include_pad: bool = true,
    };
    /// The largest element of each window over the last axes.
    MaxPool, MAX_POOL = "ringfold_tensor" "max_pool", "pooling", SINGLE => {
        /// The extent of a window on each of the last axes.
        kernel: Vec<usize>,
        /// One step for all axes, or one for each; the kernel if empty.
        stride: Vec<usize> = vec![],
        /// One count for all sides, one for each axis, or all leading counts and then all trailing ones.
        padding: Vec<usize> = vec![],
        /// The distance between taps: one for all axes, or one for each; 1 if empty.
        dilation: Vec<usize> = vec![],
        /// Whether a last window may hang over the end.
        ceil_mode: bool = false,
    };
    /// The means of windows that bring the last axes to a given size.
    AdaptiveAveragePool, ADAPTIVE_AVERAGE_POOL = "ringfold_tensor" "adaptive_average_pool", "pooling", SINGLE => {
        /// The new extents of the last axes.
        size: Vec<usize>,
    };
    /// The maxima of windows that bring the last axes to a given size.
    AdaptiveMaxPool, ADAPTIVE_MAX_POOL = "ringfold_tensor" "adaptive_max_pool", "pooling", SINGLE => {
        /// The new extents of the last axes.
        size: Vec<usize>,
    };
    /// The sum over some axes, or all.
    Sum, SUM = "ringfold_tensor" "sum", "reduction", SINGLE => {
        /// The axes; all of them if empty.
        axes: Vec<i64> = vec![],
        /// Whether they stay, with extent 1.
        keepdims: bool = false,
    };
    /// The mean over some axes, or all.
    Mean, MEAN = "ringfold_tensor" "mean", "reduction", SINGLE => {
        /// The axes; all of them if empty.
        axes: Vec<i64> = vec![],
        /// Whether they stay, with extent 1.
        keepdims: bool = false,
    };
    /// The squared deviations from the mean, summed and divided by their count less a correction.
    Variance, VARIANCE = "ringfold_tensor" "variance", "reduction", SINGLE => {
        /// The axes; all of them if empty.
        axes: Vec<i64> = vec![],
        /// Whether they stay, with extent 1.
        keepdims: bool = false,
        /// What is taken from the count: 1 in PyTorch, 0 in NumPy.
        correction: f64 = 1.0,
    };
    /// The largest element over some axes, or all.
    Max, MAX = "ringfold_tensor" "max", "reduction", SINGLE => {
        /// The axes; all of them if empty.
        axes: Vec<i64> = vec![],
        /// Whether they stay, with extent 1.
        keepdims: bool = false,
    };
    /// The smallest element over some axes, or all.
    Min, MIN = "ringfold_tensor" "min", "reduction", SINGLE => {
        /// The axes; all of them if empty.
        axes: Vec<i64> = vec![],
        /// Whether they stay, with extent 1.
        keepdims: bool = false,
    };
    /// The product over some axes, or all.
    Product, PRODUCT = "ringfold_tensor" "product", "reduction", SINGLE => {
        /// The axes; all of them if empty.
        axes: Vec<i64> = vec![],
        /// Whether they stay, with extent 1.
        keepdims: bool = false,
    };
    by scans::product;
    /// The logarithm of the sum of exponentials over some axes, or all.
    LogSumExp, LOG_SUM_EXP = "ringfold_tensor" "log_sum_exp", "reduction", SINGLE => {
        /// The axes; all of them if empty.
        axes: Vec<i64> = vec![],
        /// Whether they stay, with extent 1.
        keepdims: bool = false,
    };
    by scans::log_sum_exp;
    /// The p-norm over some axes, or all.
    Norm, NORM = "ringfold_tensor" "norm", "reduction", SINGLE => {
        /// The p, which is not 0. The largest float stands for infinity.
        order: f64 = 2.0,
        /// The axes; all of them if empty.
        axes: Vec<i64> = vec![],
        /// Whether they stay, with extent 1.
        keepdims: bool = false,
    };
    by norms::norm;
    /// The running sums along an axis.
    CumulativeSum, CUMULATIVE_SUM = "ringfold_tensor" "cumulative_sum", "reduction", SINGLE => {
        /// The axis.
        axis: i64,
        /// Whether each sum leaves out its own element.
        exclusive: bool = false,
        /// Whether they run from the end.
        reverse: bool = false,
    };
    by scans::cumulative_sum;
    /// The running products along an axis.
    CumulativeProduct, CUMULATIVE_PRODUCT = "ringfold_tensor" "cumulative_product", "reduction", SINGLE => {
        /// The axis.
        axis: i64,
    };
    by scans::cumulative_product;
    /// The same elements, in row-major order, in another shape.
    Reshape, RESHAPE = "ringfold_tensor" "reshape", "layout", SINGLE => {
        /// The new shape, where one extent may be -1.
        shape: Vec<i64>,
    };
    /// The axes in another order.
    Permute, PERMUTE = "ringfold_tensor" "permute", "layout", SINGLE => {
        /// For each axis of the result, the axis that it was.
        axes: Vec<i64>,
    };
    /// The value repeated to fill a shape.
    Broadcast, BROADCAST = "ringfold_tensor" "broadcast", "layout", SINGLE => {
        /// The new shape.
        shape: Vec<usize>,
    };
    /// `start:stop:step` along one axis, by Python's rules.
    Slice, SLICE = "ringfold_tensor" "slice", "layout", SINGLE => {
        /// The axis.
        axis: i64,
        /// The first index.
        start: Option<i64> = None,
        /// The index to stop before.
        stop: Option<i64> = None,
        /// The step, which may be negative.
        step: i64 = 1,
    };
    /// The last axes made longer, or shorter by negative counts.
    Pad, PAD = "ringfold_tensor" "pad", "layout", SINGLE => {
        /// What each of the last axes gains at its start, outermost first.
        before: Vec<i64>,
        /// What each gains at its end.
        after: Vec<i64>,
        /// What fills it.
        mode: PadMode = PadMode::Constant,
        /// The constant.
        value: f64 = 0.0,
    };
    /// Tensors joined along an axis.
    Concatenate, CONCATENATE = "ringfold_tensor" "concatenate", "layout", SEVERAL => {
        /// The axis.
        axis: i64 = 0,
    };
    /// Tensors of one shape, joined along a new axis.
    Stack, STACK = "ringfold_tensor" "stack", "layout", SEVERAL => {
        /// The position of the new axis.
        axis: i64 = 0,
    };
    /// The elements of the flattened source at the indices, and 0 where an index is -1.
    Gather, GATHER = "ringfold_tensor" "gather", "layout", &[one("source", Any), one("indices", Public)];
    /// The slices of the value at the indices along an axis, as in `numpy.take`: a look-up in a table.
    Take, TAKE = "ringfold_tensor" "take", "layout", &[VALUE, one("indices", Any)] => {
        /// The axis.
        axis: i64 = 0,
    };
    /// The elements at the indices along an axis, as in `numpy.take_along_axis`. The other axes broadcast.
    TakeAlong, TAKE_ALONG = "ringfold_tensor" "take_along", "layout", &[VALUE, one("indices", Any)] => {
        /// The axis.
        axis: i64,
    };
    by scans::take_along;
    /// Each index as a new last axis, which is 1 at `index / step % width` and otherwise 0. A negative index counts from the end.
    OneHot, ONE_HOT = "ringfold_tensor" "one_hot", "layout", &[one("indices", Any)] => {
        /// The number of indices that there are.
        count: usize,
        /// The place value of the digit.
        step: usize = 1,
        /// The values of the digit; `count` if absent.
        width: Option<usize> = None,
    };
    /// `yes` where the condition is not 0, and otherwise `no`, with broadcasting.
    Where, WHERE = "ringfold_tensor" "where", "layout", &[one("condition", Any), one("yes", Any), one("no", Any)];
    /// Each float as two new axes: for each hexadecimal digit of its order-preserving bits, and each `v` under 16, 1 if the digit is at most `v`. NaN comes last.
    OrderDigits, ORDER_DIGITS = "ringfold_tensor" "order_digits", "layout", SINGLE => {
        /// Whether they are the 8 digits of the nearest 32-bit float. Otherwise there are 16.
        single: bool = false,
    };
    /// For `[.., features]`, the sum of one row of `leaves` for each tree. A row of `nodes` has a feature, the greatest value that goes left, both children, and 1 if NaN goes left. A root or a child is a later node, or -1 less a leaf.
    TreeEnsemble, TREE_ENSEMBLE = "ringfold_tensor" "tree_ensemble", "layer", &[VALUE, one("roots", Public), one("nodes", Public), one("leaves", Public)];
    /// A sparse matrix in compressed rows times the flattened value: row `i` has the entries from `offsets[i]` up to `offsets[i + 1]`.
    LinearMap, LINEAR_MAP = "ringfold_tensor" "linear_map", "linear", &[VALUE, one("offsets", Public), one("columns", Public), one("weights", Public)] => {
        /// The shape of the result, which has an element for each row.
        shape: Vec<usize>,
    };
    /// A linear map of the flattened value, as a nest of loops over its axes and those of the result.
    LinearNest, LINEAR_NEST = "ringfold_tensor" "linear_nest", "linear", &[VALUE, one("weights", Public), many("tables", Public)] => {
        /// The loops.
        loops: String,
        /// What every product is multiplied by.
        factor: f64 = 1.0,
        /// The shape of the result.
        shape: Vec<usize>,
    };
    /// The larger of two elements, with broadcasting.
    Maximum, MAXIMUM = "ringfold_tensor" "maximum", "function", PAIR, Commutative;
    /// The smaller of two elements, with broadcasting.
    Minimum, MINIMUM = "ringfold_tensor" "minimum", "function", PAIR, Commutative;
    /// 1 where `lhs` is the greater, and otherwise 0.
    Greater, GREATER = "ringfold_tensor" "greater", "comparison", PAIR => {
        /// Whether a tie gives 1.
        or_equal: bool = false,
    };
    /// 1 where the two are equal, and otherwise 0. Secrets must be whole numbers.
    Equal, EQUAL = "ringfold_tensor" "equal", "comparison", PAIR, Commutative;
    /// -1, 0 or 1, as the element is negative, zero or positive.
    Sign, SIGN = "ringfold_tensor" "sign", "comparison", SINGLE;
    /// Each element as a whole number.
    Round, ROUND = "ringfold_tensor" "round", "comparison", SINGLE => {
        /// Which one.
        mode: RoundMode = RoundMode::Nearest,
    };
    /// The elements along an axis, in order.
    Sort, SORT = "ringfold_tensor" "sort", "comparison", SINGLE => {
        /// The axis.
        axis: i64 = -1,
        /// Whether the largest comes first.
        descending: bool = false,
    };
    /// The positions along an axis that would sort it. Of equal elements, the earlier comes first.
    ArgSort, ARG_SORT = "ringfold_tensor" "arg_sort", "comparison", SINGLE => {
        /// The axis.
        axis: i64 = -1,
        /// Whether the largest comes first.
        descending: bool = false,
        /// How many positions are kept: 1 for an argmax or an argmin; all if absent.
        count: Option<usize> = None,
    };
    /// 1 at the positions that `arg_sort` gives, and otherwise 0. The order among those does not matter, so nor do their ties.
    AmongFirst, AMONG_FIRST = "ringfold_tensor" "among_first", "comparison", SINGLE => {
        /// The axis.
        axis: i64 = -1,
        /// Whether the largest comes first.
        descending: bool = false,
        /// How many positions there are.
        count: usize,
    };
    /// `log(exp(lhs) + exp(rhs))`, with broadcasting.
    LogAddExp, LOG_ADD_EXP = "ringfold_tensor" "log_add_exp", "function", PAIR;
    by scans::log_add_exp;
    /// `value` where it is positive, otherwise `slope * value`, with broadcasting.
    Prelu, PRELU = "ringfold_tensor" "prelu", "function", &[VALUE, one("slope", Any)];
    by norms::prelu;
    /// 1 where the element is NaN, and otherwise 0. Of secrets, only a table's missing values are.
    IsNan, IS_NAN = "ringfold_tensor" "is_nan", "comparison", SINGLE;
    /// Each element as the nearest 32-bit float. It is left out on secrets, but for deciding a column's side of a threshold.
    RoundSingle, ROUND_SINGLE = "ringfold_tensor" "round_single", "function", SINGLE;
    /// A number in place of each NaN.
    ReplaceNan, REPLACE_NAN = "ringfold_tensor" "replace_nan", "function", SINGLE => {
        /// The number.
        value: f64 = 0.0,
    };
    /// Elements of `2^digits` or more, rounded to that many binary digits, as where a float32 score is added to -1e9. It is left out on secrets.
    RoundLarge, ROUND_LARGE = "ringfold_tensor" "round_large", "function", SINGLE => {
        /// The digits of the source's floats: 24 for float32.
        digits: usize,
    };
    /// A function of one number, by its name in NumPy, SciPy, PyTorch or ONNX.
    Function, FUNCTION = "ringfold_tensor" "function", "function", SINGLE => {
        /// The name.
        name: String,
        /// Its parameters. Those that are left off the end take their defaults.
        parameters: Vec<f64> = vec![],
    };
    /// `x` raised to `min`, then lowered to `max`.
    Clamp, CLAMP = "ringfold_tensor" "clamp", "function", SINGLE => {
        /// The lower bound.
        min: Option<f64> = None,
        /// The upper bound.
        max: Option<f64> = None,
    };
    /// `max(x, 0)`.
    Relu, RELU = "ringfold_tensor" "relu", "function", SINGLE;
    /// `x` where it is positive, otherwise `slope * x`.
    LeakyRelu, LEAKY_RELU = "ringfold_tensor" "leaky_relu", "function", SINGLE => {
        /// The slope below 0.
        slope: f64 = 0.01,
    };
    /// `x` where it is positive, otherwise `alpha * (exp(x) - 1)`.
    Elu, ELU = "ringfold_tensor" "elu", "function", SINGLE => {
        /// The depth of the negative tail.
        alpha: f64 = 1.0,
    };
    /// `x` times the normal distribution function at `x`.
    Gelu, GELU = "ringfold_tensor" "gelu", "function", SINGLE => {
        /// Whether that function is approximated with `tanh`.
        tanh: bool = false,
    };
    /// `log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` passes the threshold.
    Softplus, SOFTPLUS = "ringfold_tensor" "softplus", "function", SINGLE => {
        /// The sharpness.
        beta: f64 = 1.0,
        /// Where the function turns linear.
        threshold: f64 = 20.0,
    };
    /// `x * sigmoid(x)`.
    Silu, SILU = "ringfold_tensor" "silu", "function", SINGLE;
    /// `1 / (1 + exp(-x))`.
    Sigmoid, SIGMOID = "ringfold_tensor" "sigmoid", "function", SINGLE;
    /// The hyperbolic tangent.
    Tanh, TANH = "ringfold_tensor" "tanh", "function", SINGLE;
    /// The error function.
    Erf, ERF = "ringfold_tensor" "erf", "function", SINGLE;
    /// The exponential.
    Exp, EXP = "ringfold_tensor" "exp", "function", SINGLE;
    /// The natural logarithm.
    Log, LOG = "ringfold_tensor" "log", "function", SINGLE;
    /// The square root.
    Sqrt, SQRT = "ringfold_tensor" "sqrt", "function", SINGLE;
    /// `1 / sqrt(x)`.
    Rsqrt, RSQRT = "ringfold_tensor" "rsqrt", "function", SINGLE;
    /// `1 / x`.
    Reciprocal, RECIPROCAL = "ringfold_tensor" "reciprocal", "function", SINGLE;
    /// The absolute value.
    Abs, ABS = "ringfold_tensor" "abs", "function", SINGLE;
    /// The sine.
    Sin, SIN = "ringfold_tensor" "sin", "function", SINGLE;
    /// The cosine.
    Cos, COS = "ringfold_tensor" "cos", "function", SINGLE;
    /// A Chebyshev series: the sum of `coefficients[k] * T_k(x)`.
    Polynomial, POLYNOMIAL = "ringfold_tensor" "polynomial", "function", SINGLE => {
        /// The coefficients, that of `T_0` first.
        coefficients: Vec<f64>,
        /// If not empty, `x` must stay in [-1, 1], which stands for this `[low, high]` of a value of the source.
        interval: Vec<f64> = vec![],
    };
}
