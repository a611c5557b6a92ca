//! Division by a root, by a norm that is held away from 0, or by the sum of probabilities.

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_dialects::tensor::{axis, reduced_axes};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Result, Value};

use super::Idiom;
use super::exponentials::Reader;
use crate::emit::Emit;
use crate::prepare::on_examples;

/// A floor under a norm that is no higher than this is taken to keep only zeros from being divided by 0, if the examples'
/// norms are 0 or at least [`LEAST_NORM`]. The guard refuses a norm that is far below theirs.
const HIGHEST_FLOOR: f64 = 1.0000001e-8;
const LEAST_NORM: f64 = 1e-5;
/// What is added in place of such a floor. It is lost in the rounding of any other norm, or square of one.
const LEAST: f64 = 1e-120;

/// `dividend * function(argument + floor)`, with the function's values in `shape`.
pub(super) struct Inverse {
    dividend: Option<Value>,
    pub function: Operation,
    argument: Value,
    floor: f64,
    shape: Vec<usize>,
}

impl Inverse {
    /// Whether it leaves out a floor that the examples come near.
    pub(super) fn needs_floor(&self, compilation: &Compilation) -> bool {
        let least = if self.function == Rsqrt { LEAST_NORM * LEAST_NORM } else { LEAST_NORM };
        let is_near = |&argument: &f64| argument != 0.0 && argument < least;
        self.floor > 0.0 && on_examples(compilation, self.argument).iter().flatten().any(is_near)
    }

    pub(super) fn emit(&self, emit: &mut Emit<'_>) -> Result<Value> {
        let argument = emit.affine(self.argument, 1.0, self.floor)?;
        let inverse = emit.op(self.function.clone(), &[argument])?;
        let inverse = emit.reshape(inverse, &self.shape)?;
        match self.dividend.filter(|&dividend| emit.shapes.uniform(dividend) != Some(1.0)) {
            Some(dividend) => emit.op(Multiply, &[dividend, inverse]),
            None => Ok(inverse),
        }
    }
}

pub(super) fn read(reader: Reader<'_>, value: Value) -> Option<Idiom> {
    let (dividend, mut divisor) = match reader.parts(value)? {
        (Divide, &[a, b]) => (Some(a), b),
        (Reciprocal, &[b]) => (None, b),
        _ => return None,
    };
    while let Some((Broadcast { .. }, &[inner])) = reader.parts(divisor) {
        divisor = inner;
    }
    let shape = reader.shapes.shape(divisor).filter(|_| reader.shapes.is_secret(divisor))?.to_vec();
    let is_floor = |least: f64| 0.0 < least && least <= HIGHEST_FLOOR;
    let mut floor = 0.0;
    loop {
        (divisor, floor) = match reader.parts(divisor)? {
            (Reshape { .. }, &[inner]) => (inner, floor),
            (Clamp { min: Some(least), max: None }, &[inner]) if is_floor(least) => (inner, LEAST),
            (Maximum, &[inner, least]) if reader.shapes.uniform(least).is_some_and(is_floor) => {
                (inner, LEAST)
            }
            _ => break,
        };
    }
    let inverse = |function, argument| {
        Idiom::Inverse(Inverse { dividend, function, argument, floor, shape: shape.clone() })
    };
    let is_size = |value| matches!(reader.parts(value), Some((Abs, _)));
    match reader.parts(divisor)? {
        (Sqrt, &[square]) => Some(inverse(Rsqrt, square)),
        (Sum { axes, .. }, &[terms])
            if dividend.is_some_and(|it| sums_to_one(reader, it, terms, &axes, &shape)) =>
        {
            Some(Idiom::Same(dividend?, "probabilities that add up to 1"))
        }
        (Sum { .. } | Max { .. }, &[terms]) if floor > 0.0 && is_size(terms) => {
            Some(inverse(Reciprocal, divisor))
        }
        _ => None,
    }
}

/// Whether `terms` are `value` or its sizes, and their sums over `axes`, which are put in `shape`, are all 1.
///
/// That holds of a softmax, and of the sigmoids of two opposite scores, as scikit-learn's classifiers export them.
fn sums_to_one(
    reader: Reader<'_>,
    value: Value,
    terms: Value,
    axes: &[i64],
    shape: &[usize],
) -> bool {
    let is_same =
        terms == value || matches!(reader.parts(terms), Some((Abs, &[inner])) if inner == value);
    let own = reader.shapes.shape(value).unwrap_or_default();
    let (Some(&[along]), true) =
        (reduced_axes(axes, own.len()).as_deref(), is_same && shape.len() <= own.len())
    else {
        return false;
    };
    let mut source = value;
    while let Some((Reshape { .. }, &[inner])) = reader.parts(source)
        && reader.shapes.shape(inner) == Some(own)
    {
        source = inner;
    }
    let is_opposed = |value, rank| {
        reader
            .shapes
            .constant(value)
            .filter(|both| both.ndim() == rank && both.shape()[0] == 2)
            .is_some_and(|both| {
                both.iter().zip(both.iter().skip(both.len() / 2)).all(|(a, b)| *a == -b)
            })
    };
    match reader.parts(source) {
        Some((Softmax { axis: index }, [_])) => axis(index, own.len()) == Some(along),
        Some((Sigmoid, &[scores])) if along + 1 == own.len() => matches!(
            reader.parts(scores),
            Some((Linear, &[_, weight, bias])) if is_opposed(weight, 2) && is_opposed(bias, 1)
        ),
        _ => false,
    }
}
