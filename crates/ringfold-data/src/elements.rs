//! The bytes of a binary array as a tensor of `f64`: what `.npy` and `.safetensors` have in common.

use half::{bf16, f16};
use ndarray::{ArrayD, Dimension, IxDyn, ShapeBuilder};
use ringfold_dialects::element::Element;
use ringfold_ir::{Result, Tensor};

use super::{long_double, refusal};

/// What the bits of an element stand for.
#[derive(Clone, Copy)]
pub(super) enum Number {
    /// Any bits but zeros are true.
    Boolean,
    Unsigned,
    Signed,
    Float,
    BrainFloat,
    /// A float of one byte, in one of the formats that ONNX has too.
    Small(Element),
    /// Two floats, of which the second must be zero.
    Complex,
}

/// An array as a file describes it. Nothing in it has been checked.
pub(super) struct RawArray<'a> {
    pub number: Number,
    /// Bytes in an element.
    pub width: usize,
    pub big_endian: bool,
    pub column_major: bool,
    pub shape: &'a [usize],
    pub bytes: &'a [u8],
}

/// `array` as a row-major tensor. Errors call it `subject`.
pub(super) fn decode(subject: &str, array: &RawArray<'_>) -> Result<Tensor> {
    let RawArray { number, width, big_endian, column_major, shape, bytes } = *array;
    let needed = shape.iter().try_fold(width, |size, &length| size.checked_mul(length));
    if needed != Some(bytes.len()) {
        return Err(refusal(format!(
            "{subject} has {} bytes of data, which is not its shape {shape:?} times {width}",
            bytes.len()
        ))
        .note("the file is cut short or damaged"));
    }
    let shaped = |values| {
        ArrayD::from_shape_vec(IxDyn(shape).set_f(column_major), values)
            .map_err(|_| refusal(format!("{subject} has the impossible shape {shape:?}")))
    };
    let tensor = if let Number::Complex = number {
        let parts = values(subject, Number::Float, width / 2, big_endian, bytes)?;
        let part = |at| shaped(parts.iter().skip(at).step_by(2).copied().collect());
        check_real(subject, &part(1)?)?;
        part(0)?
    } else {
        shaped(values(subject, number, width, big_endian, bytes)?)?
    };
    Ok(match tensor.is_standard_layout() {
        true => tensor.into_shared(),
        false => tensor.as_standard_layout().into_owned().into_shared(),
    })
}

/// The numbers in `bytes`, each of `width` bytes.
fn values(
    subject: &str,
    number: Number,
    width: usize,
    big_endian: bool,
    bytes: &[u8],
) -> Result<Vec<f64>> {
    let push = |bits: u128, &byte: &u8| bits << 8 | u128::from(byte);
    let elements = bytes.chunks_exact(width.max(1)).map(|element| match big_endian {
        true => element.iter().fold(0, push),
        false => element.iter().rfold(0, push),
    });
    let convert: fn(u64, usize) -> f64 = match (number, width) {
        (Number::Boolean, 1) => |bits, _| (bits != 0).into(),
        (Number::Small(element), 1) => {
            return Ok(elements.map(|bits| element.number(bits as u64)).collect());
        }
        (Number::Unsigned, 1 | 2 | 4 | 8) => |bits, _| bits as f64,
        (Number::Signed, 1 | 2 | 4 | 8) => |bits, top| ((bits << top) as i64 >> top) as f64,
        (Number::BrainFloat, 2) => |bits, _| bf16::from_bits(bits as u16).to_f64(),
        (Number::Float, 2) => |bits, _| f16::from_bits(bits as u16).to_f64(),
        (Number::Float, 4) => |bits, _| f32::from_bits(bits as u32).into(),
        (Number::Float, 8) => |bits, _| f64::from_bits(bits),
        (Number::Float, 16) => return long_double::values(subject, elements),
        _ => return Err(unreadable_type(subject, &format!("{}-bit", width.saturating_mul(8)))),
    };
    Ok(elements.map(|bits| convert(bits as u64, 64 - 8 * width)).collect())
}

fn check_real(subject: &str, imaginary: &ArrayD<f64>) -> Result<()> {
    let Some((index, value)) = imaginary.indexed_iter().find(|&(_, &value)| value != 0.0) else {
        return Ok(());
    };
    Err(refusal(format!("{subject} has the imaginary part {value} at index {:?}", index.slice()))
        .note("a model takes real numbers; save array.real if that is what is meant"))
}

/// The error for elements that are not real numbers of a known width.
pub(super) fn unreadable_type(subject: &str, elements: &str) -> ringfold_ir::Error {
    refusal(format!("{subject} has {elements} elements, which cannot be read"))
        .note("save it as floats of 16, 32 or 64 bits, or as integers")
}

/// `tensor`, if every value in it is finite.
pub(super) fn finite(subject: &str, tensor: Tensor) -> Result<Tensor> {
    let faults = tensor.iter().filter(|value| !value.is_finite()).count();
    if faults > 0
        && let Some((index, value)) = tensor.indexed_iter().find(|(_, value)| !value.is_finite())
    {
        let index = index.slice();
        return Err(refusal(format!("{subject} has {value} at index {index:?}"))
            .note(format!("every value must be finite; {faults} of {} are not", tensor.len())));
    }
    Ok(tensor)
}
