//! Stored tensors as constants: raw, typed, external or sparse. No shape is believed until the data's length agrees.

use std::borrow::Cow;

use ringfold_dialects::element::{Element, ONNX_STRING};
use ringfold_dialects::tensor::element_count;
use ringfold_ir::Result;

use super::files::Folder;
use super::proto::{SparseTensor, TensorProto};
use super::terms::{Form, Term, Terms};
use super::{files, invalid};

/// The tensor that `proto` stores. External data is looked for under `folder`.
pub(crate) fn dense(
    proto: &TensorProto,
    folder: Option<&Folder>,
    terms: &mut Terms,
) -> Result<Term> {
    if i64::from(proto.data_type) == ONNX_STRING {
        return match terms.table {
            Some(_) => terms.texts(&extents(&proto.dims)?, &proto.string_data),
            None => terms.opaque(Form::Label),
        };
    }
    let element = Element::from_onnx(proto.data_type.into())?;
    let shape = extents(&proto.dims)?;
    let (count, width) = (element_count(&shape)?, element.width() as usize);
    let length = (count * width).div_ceil(8);
    terms.admit_weights(count)?;
    let expect = |found: usize, needed: usize, things: &str| match found == needed {
        true => Ok(()),
        false => Err(invalid(format!(
            "it has {found} {things}, but its shape {shape:?} and its type need {needed}"
        ))),
    };
    let bytes: Cow<'_, [u8]> = if proto.data_location == 1 {
        files::external(folder, &proto.external_data, length)?.into()
    } else if !proto.raw_data.is_empty() {
        proto.raw_data[..].into()
    } else if matches!(width, 2 | 4) {
        proto.int32_data.iter().map(|&packed| packed as u8).collect()
    } else {
        let numbers = typed(proto, element);
        expect(numbers.len(), count, "elements")?;
        return terms.constant(&shape, element, numbers);
    };
    expect(bytes.len(), length, "bytes")?;
    // Elements follow one another as a stream of bits, the least significant first.
    let number = |index: usize| {
        let (first, end) = (index * width, (index + 1) * width);
        let spanned = &bytes[first / 8..end.div_ceil(8)];
        let bits = spanned.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        element.number(bits >> (first % 8))
    };
    terms.constant(&shape, element, (0..count).map(number))
}

/// The numbers in the field that holds one `element` in each entry.
fn typed(proto: &TensorProto, element: Element) -> Vec<f64> {
    match element {
        Element::Float => proto.float_data.iter().map(|&x| x.into()).collect(),
        Element::Double => proto.double_data.clone(),
        Element::Signed(64) => proto.int64_data.iter().map(|&x| x as f64).collect(),
        Element::Unsigned(32 | 64) => proto.uint64_data.iter().map(|&x| x as f64).collect(),
        _ => proto.int32_data.iter().map(|&bits| element.number(bits as u64)).collect(),
    }
}

/// The tensor that `proto` stores as values with flat indices or with coordinates.
pub(crate) fn sparse(
    proto: &SparseTensor,
    folder: Option<&Folder>,
    terms: &mut Terms,
) -> Result<Term> {
    let (Some(values), Some(indices)) = (&proto.values, &proto.indices) else {
        return Err(invalid("a sparse tensor needs values and indices"));
    };
    let (values, indices) = (dense(values, folder, terms)?, dense(indices, folder, terms)?);
    let shape = extents(&proto.dims)?;
    let count = terms.afford(&shape)?;
    let bounds = if terms.rank(indices) == 1 { vec![count] } else { shape.clone() };
    let (numbers, indices) = (terms.numbers(values)?, terms.integers(indices)?);
    let misplaced = || invalid(format!("the sparse indices do not fit the shape {shape:?}"));
    if bounds.is_empty() || indices.len() != numbers.len() * bounds.len() {
        return Err(misplaced());
    }
    let mut elements = vec![0.0; count];
    for (coordinates, &number) in indices.chunks(bounds.len()).zip(numbers) {
        let position = coordinates.iter().zip(&bounds).try_fold(0, |position, (&index, &bound)| {
            (0..bound as i64).contains(&index).then(|| position * bound + index as usize)
        });
        elements[position.ok_or_else(misplaced)?] = number;
    }
    terms.constant(&shape, terms[values].element, elements)
}

/// `dims` as a shape within the limits.
pub(crate) fn extents(dims: &[i64]) -> Result<Vec<usize>> {
    let extent = |&dim: &i64| {
        usize::try_from(dim).map_err(|_| invalid(format!("an axis cannot have the extent {dim}")))
    };
    let shape = dims.iter().map(extent).collect::<Result<Vec<_>>>()?;
    element_count(&shape)?;
    Ok(shape)
}
