//! Operators that make constants, and those of shape arithmetic, which are only of use on constants.

use ringfold_dialects::element::{Element, ONNX_STRING};
use ringfold_dialects::tensor::{Operation, RoundMode};
use ringfold_ir::Result;

use super::Rule::{Branch, One};
use super::orders::truth;
use super::{Operator, Takes, operator};
use crate::node::{Node, required};
use crate::proto::AttributeType;
use crate::terms::{Form, Term, Terms};
use crate::{invalid, tensors, unsupported};

const CONSTANT_FORMS: &[&str] = &[
    "value",
    "sparse_value",
    "value_float",
    "value_floats",
    "value_int",
    "value_ints",
    "value_string",
    "value_strings",
];

// `saturate` and `round_mode` bear only on casts to small floats, which are refused.
pub(super) const OPERATORS: &[Operator] = &[
    operator("Constant", 0, CONSTANT_FORMS, One(constant)),
    operator("ConstantOfShape", 1, &["value"], One(constant_of_shape)),
    operator("Shape", 1, &["start", "end"], One(shape)),
    operator("Size", 1, &[], One(size)),
    operator("Range", 3, &["stash_type"], One(range)),
    operator("Cast", 1, &["to", "saturate", "round_mode"], One(cast)).taking(Takes::Labels),
    operator("CastLike", 2, &["saturate", "round_mode"], One(cast_like)),
    operator("If", 1, &["then_branch", "else_branch"], Branch),
    operator("NonZero", 1, &[], One(non_zero)),
];

fn stored_value(node: &Node<'_>, terms: &mut Terms) -> Result<Option<Term>> {
    let found = node.attribute("value", AttributeType::Tensor)?;
    let read = |tensor| tensors::dense(tensor, node.folder, terms);
    found.map(|found| required(found.t.as_deref(), "its tensor").and_then(read)).transpose()
}

fn constant(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    if node.proto.attribute.len() != 1 {
        return Err(invalid("it must have exactly one attribute"));
    }
    if let Some(dense) = stored_value(node, terms)? {
        Ok(dense)
    } else if let Some(found) = node.attribute("sparse_value", AttributeType::SparseTensor)? {
        tensors::sparse(required(found.sparse_tensor.as_ref(), "its tensor")?, node.folder, terms)
    } else if let Some(number) = node.float("value_float")? {
        terms.constant(&[], Element::Float, [number])
    } else if let Some(numbers) = node.floats("value_floats")? {
        terms.constant(&[numbers.len()], Element::Float, numbers)
    } else if let Some(number) = node.int("value_int")? {
        terms.constant(&[], Element::INT64, [number as f64])
    } else if let Some(numbers) = node.ints("value_ints")? {
        terms.constant(&[numbers.len()], Element::INT64, numbers.iter().map(|&x| x as f64))
    } else if terms.table.is_none() {
        terms.opaque(Form::Label)
    } else if let Some(found) = node.attribute("value_string", AttributeType::String)? {
        terms.texts(&[], std::slice::from_ref(&found.s))
    } else {
        let found = node.attribute("value_strings", AttributeType::Strings)?;
        let texts = &required(found, "its value")?.strings;
        terms.texts(&[texts.len()], texts)
    }
}

fn constant_of_shape(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let shape = tensors::extents(&node.required_list(0, "shape", terms)?)?;
    let fill = stored_value(node, terms)?
        .map_or_else(|| terms.constant(&[], Element::Float, [0.0]), Ok)?;
    let number = terms
        .scalar(fill)
        .filter(|_| !terms[fill].is_text)
        .ok_or_else(|| invalid("its value must be one number"))?;
    terms.tabulate(&shape, terms[fill].element, |_| number)
}

fn shape(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let shape = terms.shape(node.input(0)?);
    let rank = shape.len() as i64;
    let clamped = |index: i64| (if index < 0 { index + rank } else { index }).clamp(0, rank);
    let (start, end) =
        (node.int("start")?.map_or(0, clamped), node.int("end")?.map_or(rank, clamped));
    let part = &shape[start.min(end) as usize..end as usize];
    terms.constant(&[part.len()], Element::INT64, part.iter().map(|&extent| extent as f64))
}

fn size(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let count: usize = terms[node.input(0)?].shape.iter().product();
    terms.constant(&[], Element::INT64, [count as f64])
}

fn range(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    node.all()?.into_iter().try_for_each(|x| terms.check_exact(x))?;
    let number = |index, name| required(node.scalar(index, terms)?, name);
    let (start, limit, delta) = (number(0, "start")?, number(1, "limit")?, number(2, "delta")?);
    // ONNX's reference and ONNX Runtime both count the steps in double precision.
    let count = ((limit - start) / delta).ceil();
    if !count.is_finite() {
        return Err(invalid(format!("steps of {delta} do not lead from {start} to {limit}")));
    }
    let element = terms[node.input(0)?].element;
    terms.tabulate(&[count as usize], element, |index| start + index as f64 * delta)
}

fn cast(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    match (node.input(0)?, required(node.int("to")?, "to")?) {
        (x, ONNX_STRING) if terms[x].is_text => Ok(x),
        (x, to) => convert(terms, x, Element::from_onnx(to)?),
    }
}

fn cast_like(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    match node.operands()? {
        [x, like] if terms[like].is_text && terms[x].is_text => Ok(x),
        [_, like] if terms[like].is_text => Err(unsupported("a cast to text is not supported")),
        [x, like] => convert(terms, x, terms[like].element),
    }
}

pub(super) fn convert(terms: &mut Terms, x: Term, to: Element) -> Result<Term> {
    if terms[x].is_text {
        return Err(unsupported("a cast of text to numbers is not supported"));
    }
    let from = terms[x].element;
    if from == to {
        return Ok(x);
    }
    if to.convert(0.0).is_none() {
        return Err(unsupported("a cast to a float of 8 bits or fewer is not supported"));
    }
    let Some(numbers) = terms.known(x) else {
        return match to {
            _ if to.is_float() || from == Element::Boolean => terms.with_element(x, to),
            // skl2onnx asks whether a sum of probabilities is zero.
            Element::Boolean if terms[x].positive => terms.tabulate(&terms.shape(x), to, |_| 1.0),
            Element::Signed(_) | Element::Unsigned(_) if !from.is_float() => {
                terms.with_element(x, to)
            }
            Element::Boolean => truth(terms, x),
            _ => {
                let whole = terms.apply(Operation::Round { mode: RoundMode::TowardsZero }, &[x])?;
                terms.with_element(whole, to)
            }
        };
    };
    // An integer wraps into a narrower type. ONNX does not say what a float does.
    if let Some(range) = to.integers().filter(|_| to != Element::Boolean) {
        if !from.is_float() {
            terms.check_exact(x)?;
        } else if let Some(stray) = numbers.iter().find(|x| !range.contains(&x.trunc())) {
            return Err(invalid(format!("{stray} is outside the range of {to}")));
        }
    }
    terms.combine([x], to, |[x]| to.convert(x).unwrap_or(x))
}

/// The coordinates of the elements that are not 0, a row for each axis. Operator set 9 makes ranges with it.
fn non_zero(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let x = node.input(0)?;
    let shape = terms.shape(x);
    terms.afford(&shape)?;
    let numbers = terms.numbers(x)?;
    let found: Vec<_> = (0..numbers.len()).filter(|&index| numbers[index] != 0.0).collect();
    terms.tabulate(&[shape.len(), found.len()], Element::INT64, |index| {
        let (axis, flat) = (index / found.len(), found[index % found.len()]);
        (flat / shape[axis + 1..].iter().product::<usize>() % shape[axis]) as f64
    })
}
