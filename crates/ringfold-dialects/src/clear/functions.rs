//! The functions of one number that operations apply to every element.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::arrays::{larger, smaller};
use crate::tensor::Operation;

/// A function of one number.
pub type ScalarFunction = Box<dyn Fn(f64) -> f64 + Send + Sync>;

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

impl Operation {
    /// The function that this operation applies to each element of its one operand, if that is all it does.
    #[doc(hidden)]
    pub fn scalar_function(&self) -> Option<ScalarFunction> {
        Some(match *self {
            Self::Negate => Box::new(|x| -x),
            Self::Clamp { min, max } => {
                let (min, max) = (min.unwrap_or(f64::NEG_INFINITY), max.unwrap_or(f64::INFINITY));
                Box::new(move |x| smaller(larger(x, min), max))
            }
            Self::Relu => Box::new(|x| larger(x, 0.0)),
            Self::LeakyRelu { slope } => Box::new(move |x| if x > 0.0 { x } else { slope * x }),
            Self::Elu { alpha } => Box::new(move |x| if x > 0.0 { x } else { alpha * x.exp_m1() }),
            Self::Gelu { tanh: false } => Box::new(|x| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2)),
            Self::Gelu { tanh: true } => Box::new(|x| {
                let inner = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x);
                0.5 * x * (1.0 + inner.tanh())
            }),
            Self::Softplus { beta, threshold } => {
                Box::new(
                    move |x| {
                        if beta * x > threshold { x } else { (beta * x).exp().ln_1p() / beta }
                    },
                )
            }
            Self::Silu => Box::new(|x| x * sigmoid(x)),
            Self::Sigmoid => Box::new(sigmoid),
            Self::Tanh => Box::new(f64::tanh),
            Self::Erf => Box::new(libm::erf),
            Self::Exp => Box::new(f64::exp),
            Self::Log => Box::new(f64::ln),
            Self::Sqrt => Box::new(f64::sqrt),
            Self::Rsqrt => Box::new(|x| x.sqrt().recip()),
            Self::Reciprocal => Box::new(f64::recip),
            Self::Abs => Box::new(f64::abs),
            Self::Sin => Box::new(f64::sin),
            Self::Cos => Box::new(f64::cos),
            _ => return None,
        })
    }
}
