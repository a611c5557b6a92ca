//! `.safetensors` files: named little-endian, row-major arrays.

use ringfold_ir::{Result, Tensor};
use safetensors::{Dtype, SafeTensors};

use super::elements::{Decoder, Number, RawArray, unreadable_type};
use super::{quoted, refusal};
use crate::onnx::elements::{Element, Specials};

/// Every tensor in the file, in order of name.
pub(super) fn tensors(bytes: &[u8]) -> Result<Vec<(String, Tensor)>> {
    let file = SafeTensors::deserialize(bytes).map_err(|cause| {
        refusal(format!("this is not a whole .safetensors file: {cause}"))
            .note(format!("it has {} bytes; it may be cut short or in another format", bytes.len()))
    })?;
    let mut views = file.tensors();
    views.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let mut decoder = Decoder::default();
    let mut tensors = Vec::new();
    for (symbol, view) in views {
        let subject = quoted(&symbol);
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
            other => return Err(unreadable_type(&subject, &other.to_string())),
        };
        let array = RawArray {
            number,
            width: view.dtype().bitsize() / 8,
            big_endian: false,
            column_major: false,
            shape: view.shape(),
            bytes: view.data(),
        };
        tensors.push((symbol, decoder.decode(&subject, &array)?));
    }
    Ok(tensors)
}
