//! Quantized weights, which become floats as they are read.

use ringfold_dialects::element::Element;
use ringfold_dialects::tensor::Operation::{Linear, Multiply, Subtract};
use ringfold_ir::Result;

use super::Rule::One;
use super::{Operator, operator};
use crate::node::{Node, required};
use crate::terms::{Term, Terms};
use crate::{invalid, tensors, unsupported};

/// `saturate` bears only on small floats, which QuantizeLinear refuses.
const QUANTIZE: &[&str] = &["axis", "block_size", "output_dtype", "precision", "saturate"];

pub(super) const OPERATORS: &[Operator] = &[
    operator("DequantizeLinear", 3, &["axis", "block_size", "output_dtype"], One(dequantize)),
    operator("QuantizeLinear", 3, QUANTIZE, One(quantize)),
];

/// Those of ONNX Runtime's own domain. `accuracy_level` allows a lower precision, and demands none.
pub(super) const RUNTIME_OPERATORS: &[Operator] =
    &[operator("MatMulNBits", 6, &["K", "N", "bits", "block_size", "accuracy_level"], One(packed))];

/// The scale and the zero point at each row-major position of input 0. They are given for the tensor, along an axis, or by block.
fn parameters(node: &Node<'_>, terms: &Terms) -> Result<impl Fn(usize) -> (f64, f64) + use<>> {
    let (shape, scale) = (terms.shape(node.input(0)?), node.input(1)?);
    let scales = terms.numbers(scale)?.to_vec();
    let zeros = match node.optional(2) {
        Some(zeros) => terms.numbers(zeros)?.to_vec(),
        None => vec![0.0; scales.len()],
    };
    let block = node.int("block_size")?.unwrap_or(0);
    // The shape that the scales must have, with the stride and the extent of the axis that they run along.
    let (mut expected, mut stride, mut extent) = (terms.shape(scale), 1, 1);
    if scales.len() != 1 {
        let axis = node.axis(1, shape.len())?;
        (expected, stride, extent) =
            (vec![shape[axis]], shape[axis + 1..].iter().product(), shape[axis]);
        if block > 0 {
            expected.clone_from(&shape);
            expected[axis] = extent.div_ceil(block as usize);
        }
    }
    if block < 0 || terms[scale].shape != expected || zeros.len() != scales.len() {
        return Err(invalid(format!(
            "the shape {shape:?} with a block_size of {block} needs scales and zero points of the shape {expected:?}"
        )));
    }
    Ok(move |index: usize| {
        let (outer, along, inner) =
            (index / stride / extent, index / stride % extent, index % stride);
        let at = match block as usize {
            _ if scales.len() == 1 => 0,
            0 => along,
            block => (outer * extent.div_ceil(block) + along / block) * stride + inner,
        };
        (scales[at], zeros[at])
    })
}

/// The type that the attribute `name` gives, unless it is absent or 0.
fn stated_type(node: &Node<'_>, name: &str) -> Result<Option<Element>> {
    node.int(name)?.filter(|&code| code != 0).map(Element::from_onnx).transpose()
}

/// `(x - zero) * scale`.
fn dequantize(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (x, at) = (node.input(0)?, parameters(node, terms)?);
    let element = stated_type(node, "output_dtype")?.unwrap_or(terms[node.input(1)?].element);
    let shape = terms.shape(x);
    if let Some(numbers) = terms.known(x).map(<[f64]>::to_vec) {
        return terms.tabulate(&shape, element, |index| {
            let (scale, zero) = at(index);
            (numbers[index] - zero) * scale
        });
    }
    let scales = terms.tabulate(&shape, element, |index| at(index).0)?;
    let zeros = terms.tabulate(&shape, element, |index| at(index).1)?;
    let x = terms.with_element(x, element)?;
    let centred = terms.apply(Subtract, &[x, zeros])?;
    terms.apply(Multiply, &[centred, scales])
}

/// `round(x / scale) + zero`, held to an integer type. Training with fake quantization leaves this on the weights.
fn quantize(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let x = node.input(0)?;
    let Some(numbers) = terms.known(x).map(<[f64]>::to_vec) else {
        return Err(unsupported("it would have to round a value under encryption")
            .note("export the model in floats, or with only its weights quantized"));
    };
    let (at, stated) = (parameters(node, terms)?, stated_type(node, "output_dtype")?);
    let element = node.optional(2).map(|zero| terms[zero].element).or(stated);
    let element = element.unwrap_or(Element::Unsigned(8));
    let range = element.integers().ok_or_else(|| unsupported("it must quantize to integers"))?;
    let precision = stated_type(node, "precision")?.unwrap_or(terms[node.input(1)?].element);
    let rounded =
        |number| precision.convert(number).filter(|_| precision.is_float()).unwrap_or(number);
    terms.tabulate(&terms.shape(x), element, |index| {
        let (scale, zero) = at(index);
        let steps = rounded(rounded(numbers[index]) / rounded(scale)).round_ties_even();
        (steps + zero).clamp(range.start, range.end - 1.0)
    })
}

/// `x` times the transpose of an N by K matrix, whose rows are cut into blocks of integers that are packed into bytes.
fn packed(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let shape =
        tensors::extents(&[required(node.int("N")?, "N")?, required(node.int("K")?, "K")?])?;
    let (bits, block) = (node.int("bits")?.unwrap_or(4), node.int("block_size")?.unwrap_or(0));
    let (bits @ (2 | 4 | 8), block @ 16..=0xffff, None) =
        (bits as usize, block as usize, node.optional(4))
    else {
        return Err(unsupported("it needs 2, 4 or 8 bits, blocks of 16 or more, and no g_idx"));
    };
    let (rows, columns) = (shape[0], shape[1]);
    let blocks = columns.div_ceil(block);
    // Each row of input `index` holds `count` numbers: several to a byte, the lowest bits first, unless they are floats.
    let table = |index: usize, count: usize| {
        let input = node.input(index)?;
        let (numbers, is_float) = (terms.numbers(input)?.to_vec(), terms[input].element.is_float());
        let width = if is_float { count } else { (count * bits).div_ceil(8) };
        if numbers.len() != rows * width {
            return Err(invalid(format!("input {index} must have {rows} rows of {width}")));
        }
        Ok(move |row: usize, at: usize| match is_float {
            true => numbers[row * width + at],
            false => {
                let byte = numbers[row * width + at * bits / 8] as usize;
                ((byte >> (at * bits % 8)) % (1 << bits)) as f64
            }
        })
    };
    let (integers, scales) = (table(1, blocks * block)?, table(2, blocks)?);
    let zeros = node.optional(3).map(|_| table(3, blocks)).transpose()?;
    let weight = terms.tabulate(&shape, terms[node.input(2)?].element, |index| {
        let (row, column) = (index / columns, index % columns);
        let zero = zeros.as_ref().map_or(f64::from(1 << (bits - 1)), |z| z(row, column / block));
        (integers(row, column) - zero) * scales(row, column / block)
    })?;
    terms.name(weight, &node.proto.input[1]);
    let operands: Vec<_> = [node.input(0)?, weight].into_iter().chain(node.optional(5)).collect();
    terms.apply(Linear, &operands)
}
