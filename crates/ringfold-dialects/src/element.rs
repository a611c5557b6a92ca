//! The element types of files of weights, and the number that each pattern of bits stands for.

use std::fmt;
use std::ops::Range;

use half::{bf16, f16};
use ringfold_ir::{Error, ErrorKind, Result};

/// ONNX's code for text, which models use for class labels.
pub const ONNX_STRING: i64 = 8;

/// From this size on, an `f64` stands for more than one integer.
pub const INEXACT: f64 = (1_u64 << 53) as f64;

/// An element type. Numbers of every type are kept as `f64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// `float64`.
    Double,
    /// `float32`.
    Float,
    /// `float16`.
    Half,
    /// `bfloat16`.
    Brain,
    /// A sign, then these counts of exponent and fraction bits.
    Small(u32, u32, Specials),
    /// A power of two in eight bits.
    Exponent,
    /// An integer of this many bits, in two's complement.
    Signed(u32),
    /// An integer of this many bits, without a sign.
    Unsigned(u32),
    /// A byte, which is true unless it is 0.
    Boolean,
}

/// Which patterns of a small float are not numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Specials {
    /// All are numbers.
    None,
    /// Those with the largest exponent.
    Ieee,
    /// Those with all exponent and fraction bits set.
    AllOnes,
    /// The negative zero. The bias is one larger.
    NegativeZero,
}

impl Element {
    /// The type of shapes and indices.
    pub const INT64: Self = Self::Signed(64);

    /// The type with ONNX's number `code`.
    pub fn from_onnx(code: i64) -> Result<Self> {
        let unsupported = |why: &str| Err(Error::new(ErrorKind::Unsupported, why));
        Ok(match code {
            1 => Self::Float,
            2 => Self::Unsigned(8),
            3 => Self::Signed(8),
            4 => Self::Unsigned(16),
            5 => Self::Signed(16),
            6 => Self::Signed(32),
            7 => Self::Signed(64),
            9 => Self::Boolean,
            10 => Self::Half,
            11 => Self::Double,
            12 => Self::Unsigned(32),
            13 => Self::Unsigned(64),
            16 => Self::Brain,
            17 => Self::Small(4, 3, Specials::AllOnes),
            18 => Self::Small(4, 3, Specials::NegativeZero),
            19 => Self::Small(5, 2, Specials::Ieee),
            20 => Self::Small(5, 2, Specials::NegativeZero),
            21 => Self::Unsigned(4),
            22 => Self::Signed(4),
            23 => Self::Small(2, 1, Specials::None),
            24 => Self::Exponent,
            25 => Self::Unsigned(2),
            26 => Self::Signed(2),
            27 => Self::Small(2, 3, Specials::None),
            28 => Self::Small(3, 2, Specials::None),
            ONNX_STRING => return unsupported("its elements are text, not numbers"),
            14 | 15 => return unsupported("its elements are complex, not real"),
            _ => return unsupported(&format!("the element type {code} is not known")),
        })
    }

    /// The least number and the first past the greatest, unless the type is a float.
    pub fn integers(self) -> Option<Range<f64>> {
        let power = |exponent| (1_u128 << exponent) as f64;
        match self {
            Self::Signed(width) => Some(-power(width - 1)..power(width - 1)),
            Self::Unsigned(width) => Some(0.0..power(width)),
            Self::Boolean => Some(0.0..2.0),
            _ => None,
        }
    }

    /// Whether the type is a float.
    pub fn is_float(self) -> bool {
        self.integers().is_none()
    }

    /// The binary digits of a float that is computed with: 53, unless it has 16 or 32 bits.
    pub fn digits(self) -> usize {
        match self {
            Self::Float => 24,
            Self::Half => 11,
            Self::Brain => 8,
            _ => 53,
        }
    }

    /// The width in bits.
    pub fn width(self) -> u32 {
        match self {
            Self::Double => 64,
            Self::Float => 32,
            Self::Half | Self::Brain => 16,
            Self::Small(exponent, fraction, _) => 1 + exponent + fraction,
            Self::Exponent | Self::Boolean => 8,
            Self::Signed(width) | Self::Unsigned(width) => width,
        }
    }

    /// The number in the low bits of `bits`.
    pub fn number(self, bits: u64) -> f64 {
        let unused = 64 - self.width();
        let bits = bits << unused >> unused;
        match self {
            Self::Double => f64::from_bits(bits),
            Self::Float => f32::from_bits(bits as u32).into(),
            Self::Half => f16::from_bits(bits as u16).to_f64(),
            Self::Brain => bf16::from_bits(bits as u16).to_f64(),
            Self::Small(exponent, fraction, specials) => small(bits, exponent, fraction, specials),
            Self::Exponent if bits == 255 => f64::NAN,
            Self::Exponent => 2_f64.powi(bits as i32 - 127),
            Self::Signed(_) => ((bits << unused) as i64 >> unused) as f64,
            Self::Unsigned(_) => bits as f64,
            Self::Boolean => (bits != 0).into(),
        }
    }

    /// `number` converted to this type; none for the small floats, whose rounding has modes.
    pub fn convert(self, number: f64) -> Option<f64> {
        Some(match self {
            Self::Double => number,
            Self::Float => (number as f32).into(),
            Self::Half => f16::from_f64(number).to_f64(),
            Self::Brain => bf16::from_f64(number).to_f64(),
            Self::Small(..) | Self::Exponent => return None,
            Self::Unsigned(64) if number >= 0.0 => number.trunc(),
            Self::Signed(_) | Self::Unsigned(_) => self.number(number as i64 as u64),
            Self::Boolean => (number != 0.0).into(),
        })
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => write!(f, "bool"),
            Self::Brain => write!(f, "bfloat16"),
            Self::Signed(width) => write!(f, "int{width}"),
            Self::Unsigned(width) => write!(f, "uint{width}"),
            _ => write!(f, "float{}", self.width()),
        }
    }
}

fn small(bits: u64, exponent_bits: u32, fraction_bits: u32, specials: Specials) -> f64 {
    let (sign_bit, one) = (1 << (exponent_bits + fraction_bits), 1 << fraction_bits);
    let (sign, magnitude) = (if bits < sign_bit { 1.0 } else { -1.0 }, bits % sign_bit);
    let (exponent, fraction) = ((magnitude / one) as i32, magnitude % one);
    match specials {
        Specials::Ieee if magnitude == sign_bit - one => return sign * f64::INFINITY,
        Specials::Ieee if magnitude > sign_bit - one => return f64::NAN,
        Specials::AllOnes if magnitude == sign_bit - 1 => return f64::NAN,
        Specials::NegativeZero if bits == sign_bit => return f64::NAN,
        _ => {}
    }
    let bias = (1 << (exponent_bits - 1)) - i32::from(specials != Specials::NegativeZero);
    let significand = if exponent == 0 { fraction } else { one + fraction };
    sign * significand as f64 * 2_f64.powi(exponent.max(1) - bias - fraction_bits as i32)
}
