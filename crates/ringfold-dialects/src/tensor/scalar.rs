//! A function of one number, with what the compiler must know of it: where it is finite, and where it turns.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, FRAC_PI_2, PI};

use super::Operation;

/// Where GELU and SiLU have their minima.
pub(super) const GELU_TURN: f64 = -0.751_791_525;
pub(super) const SILU_TURN: f64 = -1.278_464_542_761_074;

/// Where a function is finite and continuous.
#[derive(Clone, Copy, Debug, PartialEq)]
#[doc(hidden)]
pub enum FunctionDomain {
    /// All numbers.
    Everywhere,
    /// 0 and above.
    NonNegative,
    /// Above 0.
    Positive,
    /// All but 0.
    NonZero,
    /// Between two numbers, and at each of them if it is finite there.
    Between(f64, f64),
    /// All but the odd multiples of π/2.
    Tangent,
    /// All but 0 and the negative whole numbers.
    Gamma,
}

impl FunctionDomain {
    /// What the arguments must be, for messages.
    pub fn describe(self) -> String {
        match self {
            Self::Everywhere => "finite arguments".into(),
            Self::NonNegative => "arguments of 0 or more".into(),
            Self::Positive => "arguments above 0".into(),
            Self::NonZero => "arguments of one sign".into(),
            Self::Between(low, f64::INFINITY) => format!("arguments above {low}"),
            Self::Between(f64::NEG_INFINITY, high) => format!("arguments below {high}"),
            Self::Between(low, high) => format!("arguments between {low} and {high}"),
            Self::Tangent => "arguments between two of its poles, the odd multiples of pi/2".into(),
            Self::Gamma => "arguments above 0, or between two of its poles at 0, -1, -2, ..".into(),
        }
    }
}

/// What bounds a function's values on an interval.
enum Course {
    /// It is monotone between these arguments, from this one on.
    Turns(Vec<f64>, f64),
    /// Its values never leave this interval.
    Within(f64, f64),
    Unknown,
}

/// A function of one number.
#[doc(hidden)]
pub struct ScalarFunction {
    value: Box<dyn Fn(f64) -> f64 + Send + Sync>,
    course: Course,
    /// Where it is finite and continuous.
    pub domain: FunctionDomain,
    /// Its kinks, ascending, if it is piecewise linear.
    pub kinks: Option<Vec<f64>>,
    /// Whether it is odd or even, but for a line.
    pub has_parity: bool,
    /// Whether its slope is infinite at 0, inside its domain.
    pub is_steep_at_zero: bool,
}

/// A function that is finite and monotone everywhere, until its methods say otherwise.
pub(super) fn monotone(value: impl Fn(f64) -> f64 + Send + Sync + 'static) -> ScalarFunction {
    ScalarFunction {
        value: Box::new(value),
        course: Course::Turns(Vec::new(), f64::NEG_INFINITY),
        domain: FunctionDomain::Everywhere,
        kinks: None,
        has_parity: false,
        is_steep_at_zero: false,
    }
}

/// A function that is finite everywhere, and of whose course nothing is known.
pub(super) fn curve(value: impl Fn(f64) -> f64 + Send + Sync + 'static) -> ScalarFunction {
    ScalarFunction { course: Course::Unknown, ..monotone(value) }
}

impl ScalarFunction {
    /// The power with an `exponent` that is negative or no whole number.
    pub fn power(exponent: f64) -> Self {
        monotone(move |x| x.powf(exponent)).on(match exponent {
            _ if exponent.fract() == 0.0 => FunctionDomain::NonZero,
            ..0.0 => FunctionDomain::Positive,
            _ => FunctionDomain::NonNegative,
        })
    }

    pub(super) fn on(self, domain: FunctionDomain) -> Self {
        Self { domain, ..self }
    }

    pub(super) fn turning(self, turns: &[f64]) -> Self {
        self.turning_from(f64::NEG_INFINITY, turns)
    }

    /// It has no other `turns` from `start` on.
    pub(super) fn turning_from(self, start: f64, turns: &[f64]) -> Self {
        Self { course: Course::Turns(turns.to_vec(), start), ..self }
    }

    pub(super) fn within(self, low: f64, high: f64) -> Self {
        Self { course: Course::Within(low, high), ..self }
    }

    pub(super) fn with_parity(self) -> Self {
        Self { has_parity: true, ..self }
    }

    pub(super) fn steep_at_zero(self) -> Self {
        Self { is_steep_at_zero: true, ..self }
    }

    pub(super) fn linear_between(self, kinks: impl IntoIterator<Item = f64>) -> Self {
        let mut kinks = Vec::from_iter(kinks.into_iter().filter(|kink| kink.is_finite()));
        kinks.sort_by(f64::total_cmp);
        kinks.dedup();
        let turning = self.turning(&kinks);
        Self { kinks: Some(kinks), ..turning }
    }

    /// Its value at `x`.
    pub fn at(&self, x: f64) -> f64 {
        (self.value)(x)
    }

    /// Whether all numbers from `low` to `high` are in its domain.
    pub fn admits(&self, low: f64, high: f64) -> bool {
        let has_finite_ends = || self.at(low).is_finite() && self.at(high).is_finite();
        let branch = |x: f64| ((x + FRAC_PI_2) / PI).floor();
        match self.domain {
            _ if !(low.is_finite() && high.is_finite()) => false,
            FunctionDomain::Everywhere => true,
            FunctionDomain::NonNegative => low >= 0.0,
            FunctionDomain::Positive => low > 0.0,
            FunctionDomain::NonZero => low > 0.0 || high < 0.0,
            FunctionDomain::Between(start, end) => start <= low && high <= end && has_finite_ends(),
            FunctionDomain::Tangent => branch(low) == branch(high) && self.at(low) <= self.at(high),
            FunctionDomain::Gamma => low > 0.0 || high < low.ceil(),
        }
    }

    /// The least and the greatest value that it can have from `low` to `high`, if they are known.
    pub fn image(&self, low: f64, high: f64) -> Option<[f64; 2]> {
        match &self.course {
            _ if !self.admits(low, high) => None,
            Course::Turns(turns, start) if low >= *start => {
                let inner = turns.iter().copied().filter(|&turn| low < turn && turn < high);
                let widen = |[least, most]: [f64; 2], y| [smaller(least, y), larger(most, y)];
                Some(inner.chain([high]).map(|x| self.at(x)).fold([self.at(low); 2], widen))
            }
            Course::Within(least, most) => Some([*least, *most]),
            _ => None,
        }
    }
}

/// The larger number; NaN if either is.
pub(crate) fn larger(x: f64, y: f64) -> f64 {
    if x > y || x.is_nan() { x } else { y }
}

/// The smaller number; NaN if either is.
pub(crate) fn smaller(x: f64, y: f64) -> f64 {
    if x < y || x.is_nan() { x } else { y }
}

pub(super) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// The distribution function of the standard normal.
pub(super) fn normal(x: f64) -> f64 {
    0.5 * libm::erfc(-x * FRAC_1_SQRT_2)
}

impl Operation {
    /// The function that this operation applies to each element of its one operand, if that is all it does.
    #[doc(hidden)]
    pub fn scalar_function(&self) -> Option<ScalarFunction> {
        use FunctionDomain::*;
        Some(match *self {
            Self::Function { ref name, ref parameters } => {
                return super::functions::scalar(name, parameters);
            }
            Self::Negate => monotone(|x| -x),
            Self::Clamp { min, max } => {
                let (min, max) = (min.unwrap_or(f64::NEG_INFINITY), max.unwrap_or(f64::INFINITY));
                let kinks = [min, max].into_iter().filter(|_| min < max);
                monotone(move |x| smaller(larger(x, min), max)).linear_between(kinks)
            }
            Self::Relu => monotone(|x| larger(x, 0.0)).linear_between([0.0]),
            Self::LeakyRelu { slope } => {
                curve(move |x| if x > 0.0 { x } else { slope * x }).linear_between([0.0])
            }
            Self::Abs => curve(f64::abs).linear_between([0.0]),
            Self::Elu { alpha } => {
                curve(move |x| if x > 0.0 { x } else { alpha * x.exp_m1() }).turning(&[0.0])
            }
            Self::Gelu { tanh: false } => {
                curve(|x| x * normal(x)).turning(&[GELU_TURN]).with_parity()
            }
            Self::Gelu { tanh: true } => {
                let inner = |x: f64| FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x);
                let gelu = curve(move |x| 0.5 * x * (1.0 + inner(x).tanh()));
                gelu.turning(&[-0.752_461_422]).with_parity()
            }
            Self::Softplus { beta, threshold } => {
                let soft = move |x: f64| (beta * x).exp().ln_1p() / beta;
                monotone(move |x| if beta * x > threshold { x } else { soft(x) }).with_parity()
            }
            Self::Silu => curve(|x| x * sigmoid(x)).turning(&[SILU_TURN]).with_parity(),
            Self::Sigmoid => monotone(sigmoid).with_parity(),
            Self::Tanh => monotone(f64::tanh).with_parity(),
            Self::Erf => monotone(libm::erf).with_parity(),
            Self::Exp => monotone(f64::exp),
            Self::Log => monotone(f64::ln).on(Positive),
            Self::Sqrt => monotone(f64::sqrt).on(NonNegative),
            Self::Rsqrt => monotone(|x| x.sqrt().recip()).on(Positive),
            Self::Reciprocal => monotone(f64::recip).on(NonZero),
            Self::Sin => curve(f64::sin).within(-1.0, 1.0).with_parity(),
            Self::Cos => curve(f64::cos).within(-1.0, 1.0).with_parity(),
            _ => return None,
        })
    }
}
