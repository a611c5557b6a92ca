//! The table of continuous functions of one number, under the names that NumPy, SciPy, PyTorch and ONNX give them.
//!
//! A new function is one row here. Values come from the standard library, `libm` and `spec_math`, a port of Cephes.

use std::f64::consts::{E, FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LN_10, LOG2_E, LOG10_E, PI};

use ringfold_ir::{Error, ErrorKind, Result};
use spec_math::{cephes64 as cephes, misc};

use super::FunctionDomain::*;
use super::Operation::{self, *};
use super::recipe::{Recipe, Step, misfit};
use super::scalar::{GELU_TURN, SILU_TURN, ScalarFunction, curve, monotone, normal, sigmoid};
use super::{larger, smaller};

const INFINITY: f64 = f64::INFINITY;
/// Where the gamma function has its minimum above 0.
const GAMMA_TURN: f64 = 1.461_632_144_968_362;
/// The coefficients of `x` and of its cube in the usual `tanh` form of GELU, and its gain.
const GELU_TANH: [f64; 3] =
    [FRAC_2_SQRT_PI * FRAC_1_SQRT_2, 0.044715 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2, 1.0];
/// The highest order of `polygamma` and `multigammaln`.
const MAX_ORDER: f64 = 128.0;

/// What a row of the table is.
enum Meaning {
    /// An operation of its own.
    Own(Operation),
    /// A function that the compiler fits as it is.
    Fitted(ScalarFunction),
    /// A function that compiles as `after` of the operation, if there is one, of `before` of its argument. Both are
    /// `[factor, offset]`. Passes then know it as the exponential or the logarithm that it is.
    Through { exact: ScalarFunction, before: [f64; 2], inner: Option<Operation>, after: [f64; 2] },
    /// A product with itself.
    Square,
    /// The parameters make no function.
    Undefined(&'static str),
}

use Meaning::*;

const SAME: [f64; 2] = [1.0, 0.0];

fn through(exact: ScalarFunction, before: [f64; 2], inner: Operation, after: [f64; 2]) -> Meaning {
    Through { exact, before, inner: Some(inner), after }
}

fn line(factor: f64, offset: f64) -> Meaning {
    let exact = monotone(move |x| factor * x + offset);
    Through { exact, before: [factor, offset], inner: None, after: SAME }
}

/// Its spellings, the canonical one first; the defaults of its parameters; and what it is for given parameters.
type Row = (&'static str, &'static [f64], fn([f64; 3]) -> Meaning);

#[rustfmt::skip]
static TABLE: &[Row] = &[
    ("negate neg negative", &[], |_| Own(Negate)),
    ("abs absolute fabs", &[], |_| Own(Abs)),
    ("square", &[], |_| Square),
    ("affine", &[1.0, 0.0], |[alpha, beta, _]| line(alpha, beta)),
    ("deg2rad radians", &[], |_| line(PI / 180.0, 0.0)),
    ("rad2deg degrees", &[], |_| line(180.0 / PI, 0.0)),
    ("reciprocal", &[], |_| Own(Reciprocal)),
    ("sqrt", &[], |_| Own(Sqrt)),
    ("rsqrt", &[], |_| Own(Rsqrt)),
    ("cbrt", &[], |_| Fitted(monotone(f64::cbrt).with_parity().steep_at_zero())),

    ("exp", &[], |_| Own(Exp)),
    ("exp2", &[], |_| through(monotone(f64::exp2), [LN_2, 0.0], Exp, SAME)),
    ("exp10", &[], |_| through(monotone(libm::exp10), [LN_10, 0.0], Exp, SAME)),
    ("expm1", &[], |_| through(monotone(f64::exp_m1), SAME, Exp, [1.0, -1.0])),
    ("exprel", &[], |_| Fitted(monotone(|x| over(x.exp_m1(), x)))),
    // The kernel of a squared distance. Its domain keeps the margin from where the exponential is large.
    ("decay", &[], |_| Fitted(monotone(|x| (-x).exp()).on(Between(-1.0, INFINITY)))),
    ("log", &[], |_| Own(Log)),
    ("log2", &[], |_| through(monotone(f64::log2).on(Positive), SAME, Log, [LOG2_E, 0.0])),
    ("log10", &[], |_| through(monotone(f64::log10).on(Positive), SAME, Log, [LOG10_E, 0.0])),
    ("log1p", &[], |_| through(monotone(f64::ln_1p).on(Between(-1.0, INFINITY)), [1.0, 1.0], Log, SAME)),
    ("logit", &[0.0], |[eps, ..]| Fitted(logit(eps))),
    ("entr", &[], |_| Fitted(curve(entropy).on(NonNegative).turning(&[1.0 / E]))),

    ("sin", &[], |_| Own(Sin)),
    ("cos", &[], |_| Own(Cos)),
    ("tan", &[], |_| Fitted(monotone(f64::tan).on(Tangent))),
    ("asin arcsin", &[], |_| Fitted(monotone(f64::asin).on(Between(-1.0, 1.0)))),
    ("acos arccos", &[], |_| Fitted(monotone(f64::acos).on(Between(-1.0, 1.0)))),
    ("atan arctan", &[], |_| Fitted(monotone(f64::atan).with_parity())),
    ("sinh", &[], |_| Fitted(monotone(f64::sinh).with_parity())),
    ("cosh", &[], |_| Fitted(curve(f64::cosh).turning(&[0.0]).with_parity())),
    ("tanh", &[], |_| Own(Tanh)),
    ("asinh arcsinh", &[], |_| Fitted(monotone(libm::asinh).with_parity())),
    ("acosh arccosh", &[], |_| Fitted(monotone(acosh).on(Between(1.0, INFINITY)))),
    ("atanh arctanh", &[], |_| Fitted(monotone(libm::atanh).on(Between(-1.0, 1.0)))),
    ("sinc", &[], |_| Fitted(curve(|x| over((PI * x).sin(), PI * x)).within(-0.22, 1.0).with_parity())),
    ("cosm1", &[], |_| through(curve(cephes::cosm1).within(-2.0, 0.0), SAME, Cos, [1.0, -1.0])),

    ("erf", &[], |_| Own(Erf)),
    ("erfc", &[], |_| Fitted(monotone(libm::erfc).with_parity())),
    ("erfcx", &[], |_| Fitted(monotone(erfcx))),
    ("erfi", &[], |_| Fitted(monotone(|x| FRAC_2_SQRT_PI * (x * x).exp() * cephes::dawsn(x)).with_parity())),
    ("erfinv", &[], |_| Fitted(monotone(misc::erfinv).on(Between(-1.0, 1.0)))),
    ("erfcinv", &[], |_| Fitted(monotone(misc::erfcinv).on(Between(0.0, 2.0)))),
    ("dawsn", &[], |_| Fitted(curve(cephes::dawsn).within(-0.55, 0.55).with_parity())),
    ("ndtr", &[], |_| Fitted(monotone(normal).with_parity())),
    ("ndtri", &[], |_| Fitted(monotone(cephes::ndtri).on(Between(0.0, 1.0)))),
    ("log_ndtr", &[], |_| Fitted(monotone(log_normal))),

    ("gamma", &[], |_| Fitted(curve(libm::tgamma).on(Gamma).turning_from(0.0, &[GAMMA_TURN]))),
    ("rgamma", &[], |_| Fitted(curve(cephes::rgamma).turning_from(0.0, &[GAMMA_TURN]))),
    ("lgamma gammaln", &[], |_| Fitted(curve(libm::lgamma).on(Gamma).turning_from(0.0, &[GAMMA_TURN]))),
    ("digamma psi", &[], |_| polygamma(0.0)),
    ("polygamma", &[0.0], |[order, ..]| polygamma(order)),
    ("multigammaln mvlgamma", &[1.0], |[order, ..]| multivariate_log_gamma(order)),

    ("j0 bessel_j0", &[], |_| Fitted(curve(libm::j0).within(-0.41, 1.0).with_parity())),
    ("j1 bessel_j1", &[], |_| Fitted(curve(libm::j1).within(-0.59, 0.59).with_parity())),
    ("y0 bessel_y0", &[], |_| Fitted(curve(libm::y0).on(Positive))),
    ("y1 bessel_y1", &[], |_| Fitted(curve(libm::y1).on(Positive))),
    ("i0 modified_bessel_i0", &[], |_| Fitted(curve(cephes::i0).turning(&[0.0]).with_parity())),
    ("i1 modified_bessel_i1", &[], |_| Fitted(monotone(cephes::i1).with_parity())),
    ("i0e", &[], |_| Fitted(curve(cephes::i0e).turning(&[0.0]).with_parity())),
    ("i1e", &[], |_| Fitted(curve(cephes::i1e).within(-0.22, 0.22).with_parity())),
    ("k0 modified_bessel_k0", &[], |_| Fitted(monotone(cephes::k0).on(Positive))),
    ("k1 modified_bessel_k1", &[], |_| Fitted(monotone(cephes::k1).on(Positive))),
    ("k0e scaled_modified_bessel_k0", &[], |_| Fitted(monotone(cephes::k0e).on(Positive))),
    ("k1e scaled_modified_bessel_k1", &[], |_| Fitted(monotone(cephes::k1e).on(Positive))),
    ("spherical_j0 spherical_bessel_j0", &[], |_| Fitted(curve(|x| over(x.sin(), x)).within(-0.22, 1.0).with_parity())),
    ("airy_ai", &[], |_| Fitted(curve(|x| if x > 104.0 { 0.0 } else { cephes::airy(x).0 }).within(-0.42, 0.54))),
    ("ellipk", &[], |_| Fitted(monotone(|m| cephes::ellpk(1.0 - m)).on(Between(-INFINITY, 1.0)))),
    ("ellipe", &[], |_| Fitted(monotone(cephes::ellpe).on(Between(-INFINITY, 1.0)))),
    ("spence", &[], |_| Fitted(monotone(cephes::spence).on(NonNegative))),

    ("relu", &[], |_| Own(Relu)),
    ("relu6", &[], |_| Own(Clamp { min: Some(0.0), max: Some(6.0) })),
    ("hardtanh", &[-1.0, 1.0], |[low, high, _]| Own(Clamp { min: Some(low), max: Some(high) })),
    ("leaky_relu", &[0.01], |[slope, ..]| Own(LeakyRelu { slope })),
    ("elu", &[1.0, 1.0, 1.0], |[alpha, scale, input_scale]| elu(alpha, scale, input_scale)),
    ("selu", &[1.673_263_242_354_377_2, 1.050_700_987_355_480_5], |[alpha, gamma, _]| elu(alpha, gamma, 1.0)),
    ("celu", &[1.0], |[alpha, ..]| if alpha == 0.0 { Undefined("alpha must not be 0") } else { elu(alpha, 1.0, alpha.recip()) }),
    ("gelu", &[1.0, 1.0], |[scale, gain, _]| gelu(scale, gain)),
    ("gelu_tanh", &GELU_TANH, gelu_tanh),
    ("sigmoid expit", &[], |_| Own(Sigmoid)),
    ("log_sigmoid log_expit", &[], |_| through(monotone(|x| -softplus(-x)), [-1.0, 0.0], Softplus { beta: 1.0, threshold: 40.0 }, [-1.0, 0.0])),
    ("softplus", &[1.0, 20.0], |[beta, threshold, _]| Own(Softplus { beta, threshold })),
    ("silu", &[], |_| Own(Silu)),
    ("swish", &[1.0], |[alpha, ..]| swish(alpha)),
    ("mish", &[], |_| Fitted(curve(|x| x * softplus(x).tanh()).turning(&[-1.192_431_214_515_495]))),
    ("hardsigmoid", &[1.0 / 6.0, 0.5], |[alpha, beta, _]| Fitted(curve(move |x| unit(alpha * x + beta)).linear_between([-beta / alpha, (1.0 - beta) / alpha]))),
    ("hardswish", &[1.0 / 6.0, 0.5, 1.0], hardswish),
    ("softsign", &[], |_| Fitted(monotone(|x| x / (1.0 + x.abs())).with_parity())),
    ("softshrink", &[0.5], |[by, ..]| if by < 0.0 { Undefined("lambda must not be negative") } else { Fitted(curve(move |x| x - x.clamp(-by, by)).linear_between([-by, by])) }),
    ("tanhshrink", &[], |_| Fitted(monotone(|x| x - x.tanh()).with_parity())),
    ("scaled_tanh", &[1.0, 1.0], |[alpha, beta, _]| Fitted(monotone(move |x| alpha * (beta * x).tanh()).with_parity())),
];

/// A quotient that tends to 1 where its divisor is 0.
fn over(dividend: f64, divisor: f64) -> f64 {
    if divisor == 0.0 { 1.0 } else { dividend / divisor }
}

fn unit(x: f64) -> f64 {
    x.clamp(0.0, 1.0)
}

fn softplus(x: f64) -> f64 {
    larger(x, 0.0) + (-x.abs()).exp().ln_1p()
}

fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

fn entropy(x: f64) -> f64 {
    match x {
        0.0 => 0.0,
        ..0.0 => -INFINITY,
        _ => -x * x.ln(),
    }
}

/// `exp(x^2) erfc(x)`. From 25 on the factors near the ends of a float, and the asymptotic series takes over.
fn erfcx(x: f64) -> f64 {
    if x < 25.0 {
        return (x * x).exp() * libm::erfc(x);
    }
    let series = (1..=8).rev().fold(1.0, |sum, k| 1.0 - sum * (f64::from(k) - 0.5) / (x * x));
    series * FRAC_2_SQRT_PI / (2.0 * x)
}

fn log_normal(x: f64) -> f64 {
    if x > -1.0 {
        (-normal(-x)).ln_1p()
    } else {
        (erfcx(-x * FRAC_1_SQRT_2) / 2.0).ln() - x * x / 2.0
    }
}

/// With an `eps` above 0, the argument is held that far from 0 and 1.
fn logit(eps: f64) -> ScalarFunction {
    let odds = |p: f64| (p / (1.0 - p)).ln();
    match eps > 0.0 {
        true => monotone(move |x| odds(smaller(larger(x, eps), 1.0 - eps))),
        false => monotone(odds).on(Between(0.0, 1.0)),
    }
}

fn is_order(order: f64, least: f64) -> bool {
    (least..=MAX_ORDER).contains(&order) && order.fract() == 0.0
}

fn polygamma(order: f64) -> Meaning {
    if !is_order(order, 0.0) {
        return Undefined("its order must be a whole number from 0 to 128");
    }
    if order == 0.0 {
        return Fitted(monotone(cephes::psi).on(Gamma));
    }
    let factor = (-1f64).powf(order + 1.0) * libm::tgamma(order + 1.0);
    // Cephes sums a term for each whole number between the argument and 0.
    let value =
        move |x: f64| if x > -1e4 { factor * cephes::zeta(order + 1.0, x) } else { f64::NAN };
    Fitted(curve(value).on(Gamma).turning_from(0.0, &[]))
}

fn multivariate_log_gamma(order: f64) -> Meaning {
    if !is_order(order, 1.0) {
        return Undefined("its order must be a whole number from 1 to 128");
    }
    let terms = move |x: f64| (0..order as u32).map(move |j| libm::lgamma(x - f64::from(j) / 2.0));
    let value = move |x| order * (order - 1.0) / 4.0 * PI.ln() + terms(x).sum::<f64>();
    Fitted(curve(value).on(Between((order - 1.0) / 2.0, INFINITY)))
}

fn elu(alpha: f64, scale: f64, input_scale: f64) -> Meaning {
    if [scale, input_scale] == [1.0; 2] {
        return Own(Elu { alpha });
    }
    let value = move |x: f64| scale * if x > 0.0 { x } else { alpha * (input_scale * x).exp_m1() };
    Fitted(curve(value).turning(&[0.0]))
}

/// Whether the `given` parameters differ from the `usual` ones by the rounding of doubles alone.
fn are_usual(given: &[f64], usual: &[f64]) -> bool {
    given.iter().zip(usual).all(|(given, usual)| (given / usual - 1.0).abs() < 1e-14)
}

/// `gain * x * ndtr(scale * x)`. A source that writes GELU out has rounded constants, which the parameters keep.
fn gelu(scale: f64, gain: f64) -> Meaning {
    if are_usual(&[scale, gain], &[1.0; 2]) {
        return Own(Gelu { tanh: false });
    }
    Fitted(curve(move |x| gain * x * normal(scale * x)).turning(&[GELU_TURN / scale]).with_parity())
}

/// `gain * x * (1 + tanh(linear * x + cubic * x^3)) / 2`.
fn gelu_tanh(parameters @ [linear, cubic, gain]: [f64; 3]) -> Meaning {
    if are_usual(&parameters, &GELU_TANH) {
        return Own(Gelu { tanh: true });
    }
    if !(linear > 0.0 && cubic >= 0.0) {
        return Undefined("its coefficients must be positive");
    }
    let unscaled = move |x: f64| x * sigmoid(2.0 * x * (linear + cubic * x * x));
    // Its one minimum, by ternary search.
    let (mut low, mut high) = (-linear.recip(), 0.0);
    for _ in 0..64 {
        let (left, right) = (low + (high - low) / 3.0, high - (high - low) / 3.0);
        (low, high) = if unscaled(left) < unscaled(right) { (low, right) } else { (left, high) };
    }
    Fitted(curve(move |x| gain * unscaled(x)).turning(&[low]).with_parity())
}

/// `gain * x * hardsigmoid(x)`.
fn hardswish([alpha, beta, gain]: [f64; 3]) -> Meaning {
    let turns = [-beta, -beta / 2.0, 1.0 - beta].map(|at| at / alpha);
    Fitted(curve(move |x| gain * x * unit(alpha * x + beta)).turning(&turns).with_parity())
}

fn swish(alpha: f64) -> Meaning {
    if alpha == 1.0 {
        return Own(Silu);
    }
    Fitted(curve(move |x| x * sigmoid(alpha * x)).turning(&[SILU_TURN / alpha]).with_parity())
}

fn row(name: &str) -> Option<&'static Row> {
    let letters = |name: &'_ str| -> Vec<u8> {
        name.bytes().filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase()).collect()
    };
    let wanted = letters(name.strip_prefix("special_").unwrap_or(name));
    let is_wanted = |own: &str| own.bytes().filter(|&byte| byte != b'_').eq(wanted.iter().copied());
    TABLE.iter().find(|row| row.0.split(' ').any(is_wanted))
}

/// The canonical name of a function, and what it is.
fn look_up(name: &str, parameters: &[f64]) -> Result<(&'static str, Meaning)> {
    let Some(&(names, defaults, meaning)) = row(name) else {
        return Err(Error::new(ErrorKind::Unsupported, format!("there is no function {name:?}")));
    };
    let name = names.split(' ').next().unwrap_or(names);
    if parameters.len() > defaults.len() || parameters.iter().any(|parameter| parameter.is_nan()) {
        let most = defaults.len();
        return misfit(format!("{name} takes {most} numbers as parameters, not {parameters:?}"));
    }
    let given = |index: usize| parameters.get(index).or(defaults.get(index)).copied();
    match meaning(std::array::from_fn(|index| given(index).unwrap_or(0.0))) {
        Undefined(why) => misfit(format!("{name} with {parameters:?}: {why}")),
        meaning => Ok((name, meaning)),
    }
}

/// The spellings of each function, the canonical one first, with the defaults of its parameters.
#[doc(hidden)]
pub fn function_names() -> impl Iterator<Item = (Vec<&'static str>, &'static [f64])> {
    TABLE.iter().map(|row| (row.0.split(' ').collect(), row.1))
}

pub(super) fn scalar(name: &str, parameters: &[f64]) -> Option<ScalarFunction> {
    match look_up(name, parameters).ok()?.1 {
        Own(operation) => operation.scalar_function(),
        Fitted(function) | Through { exact: function, .. } => Some(function),
        Square => Some(curve(|x| x * x).turning(&[0.0])),
        Undefined(_) => None,
    }
}

/// Writes a function that is not fitted as it is into `r`.
pub(super) fn decompose(r: &Recipe, name: &str, parameters: &[f64]) -> Option<Result<Step>> {
    let [x] = r.operands();
    let affine = |x, [factor, offset]: [f64; 2]| r.affine(x, factor, offset);
    Some(match look_up(name, parameters).map(|found| found.1) {
        Ok(Own(operation)) => r.op(operation, &[x]),
        Ok(Square) => r.op(Multiply, &[x, x]),
        Ok(Through { before, inner, after, .. }) => affine(x, before)
            .and_then(|x| inner.map_or(Ok(x), |inner| r.op(inner, &[x])))
            .and_then(|y| affine(y, after)),
        Ok(Fitted(_) | Undefined(_)) => return None,
        Err(fault) => Err(fault),
    })
}

impl Operation {
    /// The function of one number that NumPy, SciPy, PyTorch or ONNX calls `name`, whatever its case and underscores.
    ///
    /// ```
    /// use ringfold_dialects::tensor::Operation;
    ///
    /// assert_eq!(Operation::function("expit", &[])?, Operation::Sigmoid);
    /// assert_eq!(Operation::function("arctan", &[])?, Operation::function("Atan", &[])?);
    /// # Ok::<(), ringfold_ir::Error>(())
    /// ```
    pub fn function(name: &str, parameters: &[f64]) -> Result<Self> {
        Ok(match look_up(name, parameters)? {
            (_, Own(operation)) => operation,
            (name, _) => Function { name: name.into(), parameters: parameters.to_vec() },
        })
    }

    /// Whether [`Operation::function`] knows `name`.
    pub fn is_function(name: &str) -> bool {
        row(name).is_some()
    }
}
