//! NumPy's 16-byte floats. A file does not say which kind it holds: x86's 80 bits with padding, or IEEE's 128 bits.
//!
//! Both have a sign and a 15-bit exponent above the significand. Read as the wrong kind, a number nearly always breaks
//! that kind's rules or lies far outside an `f64`'s range, so the kind is the one that reads the whole array.

use ringfold_ir::Result;

use super::refusal;

const BIAS: i32 = 16383;

/// The values of `elements`, rounded to the nearest `f64`.
pub(super) fn values(
    subject: &str,
    elements: impl Iterator<Item = u128> + Clone,
) -> Result<Vec<f64>> {
    let read =
        |kind: fn(u128) -> Option<f64>| elements.clone().map(kind).collect::<Option<Vec<_>>>();
    match (read(extended), read(quadruple)) {
        (Some(values), None) | (None, Some(values)) => Ok(values),
        (Some(first), Some(second)) if first == second => Ok(first),
        _ => Err(refusal(format!(
            "{subject} has 16-byte floats that do not fit 64 bits, or whose kind cannot be told"
        ))
        .note("save array.astype(float)")),
    }
}

fn extended(bits: u128) -> Option<f64> {
    value((bits >> 64) as u16, u128::from(bits as u64), 63)
}

fn quadruple(bits: u128) -> Option<f64> {
    let head = (bits >> 112) as u16;
    let implied = u128::from(head << 1 != 0) << 112;
    value(head, implied | bits & ((1 << 112) - 1), 112)
}

/// The number with the sign and exponent `head`, whose `significand` has its leading one at bit `point`.
fn value(head: u16, significand: u128, point: i32) -> Option<f64> {
    let exponent = i32::from(head & 0x7fff);
    let magnitude = match exponent - BIAS {
        _ if exponent == 0 && significand == 0 => 0.0,
        _ if significand >> point != 1 => return None,
        _ if exponent == 0x7fff => {
            if significand == 1 << point {
                f64::INFINITY
            } else {
                f64::NAN
            }
        }
        power @ -1022..=1023 => significand as f64 / 2f64.powi(point) * 2f64.powi(power),
        _ => return None,
    };
    Some(if head >> 15 == 1 { -magnitude } else { magnitude })
}
