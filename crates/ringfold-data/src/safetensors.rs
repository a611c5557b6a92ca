//! `.safetensors` files: named little-endian, row-major arrays.

use ringfold_dialects::element::{Element, Specials};
use ringfold_ir::{Result, Tensor};
use safetensors::tensor::{Metadata, TensorView};
use safetensors::{Dtype, SafeTensors};

use super::elements::{Number, RawArray, decode, finite, unreadable_type};
use super::{MAX_ELEMENTS, Source, Weights, check_limit, quoted, refusal};

/// Every tensor in the file, in order of name.
pub(super) fn tensors(source: &Source<'_>) -> Result<Weights> {
    let admit = |start: &[u8], size| {
        check_limit(stated_numbers(start, size).unwrap_or(0), MAX_ELEMENTS, "numbers")
    };
    let bytes = &source.bytes(admit)?;
    let file = SafeTensors::deserialize(bytes).map_err(|cause| {
        refusal(format!("this is not a whole .safetensors file: {cause}"))
            .note(format!("it has {} bytes; it may be cut short or in another format", bytes.len()))
    })?;
    let mut views = file.tensors();
    views.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let read = |(symbol, view): (String, _)| (symbol.clone(), tensor(&quoted(&symbol), &view));
    Ok(views.into_iter().map(read).collect())
}

/// How many numbers a file of `size` bytes has, if its `start` holds a sound header.
fn stated_numbers(start: &[u8], size: u64) -> Option<u64> {
    let (length, rest) = start.split_first_chunk()?;
    let header = rest.get(..u64::from_le_bytes(*length).try_into().ok()?)?;
    let metadata: Metadata = serde_json::from_slice(header).ok()?;
    let count = |shape: &[usize]| shape.iter().fold(1, |all: u64, &n| all.saturating_mul(n as u64));
    let counts = metadata.tensors().into_values().map(|info| count(&info.shape));
    Some(counts.fold(0, u64::saturating_add)).filter(|_| metadata.data_len() as u64 <= size)
}

fn tensor(subject: &str, view: &TensorView<'_>) -> Result<Tensor> {
    let number = match view.dtype() {
        Dtype::F16 | Dtype::F32 | Dtype::F64 => Number::Float,
        Dtype::BF16 => Number::BrainFloat,
        Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => Number::Signed,
        Dtype::F8_E4M3 => Number::Small(Element::Small(4, 3, Specials::AllOnes)),
        Dtype::F8_E5M2 => Number::Small(Element::Small(5, 2, Specials::Ieee)),
        Dtype::F8_E4M3FNUZ => Number::Small(Element::Small(4, 3, Specials::NegativeZero)),
        Dtype::F8_E5M2FNUZ => Number::Small(Element::Small(5, 2, Specials::NegativeZero)),
        Dtype::F8_E8M0 => Number::Small(Element::Exponent),
        Dtype::C64 => Number::Complex,
        Dtype::BOOL => Number::Boolean,
        Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => Number::Unsigned,
        other => return Err(unreadable_type(subject, &other.to_string())),
    };
    let array = RawArray {
        number,
        width: view.dtype().bitsize() / 8,
        big_endian: false,
        column_major: false,
        shape: view.shape(),
        bytes: view.data(),
    };
    finite(subject, decode(subject, &array)?)
}
