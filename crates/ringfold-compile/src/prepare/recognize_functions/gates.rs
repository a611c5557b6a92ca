//! A value times a gate of itself: SiLU, GELU, Mish and hard-swish.
//!
//! A source's constants are rounded, as `0.7071` or a float32 is. They become the function's parameters, so the rewrite
//! is exact whatever they are.

use std::f64::consts::SQRT_2;

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::Value;

use super::Idiom;
use super::exponentials::{Line, Reader, is_finite, number, product, ratio};

pub(super) fn read(reader: Reader<'_>, value: Value) -> Option<Idiom> {
    // A number may come last, as GELU's half does in PyTorch's export. Outside the function it would cost a level.
    let (value, outer) = match unscaled(reader, value) {
        Some(inner) if reader.program.uses(inner).len() == 1 => {
            (inner, reader.cubic(value, inner)?[1])
        }
        _ => (value, 1.0),
    };
    let (Multiply, &[a, b]) = reader.parts(value)? else { return None };
    [(a, b), (b, a)].into_iter().find_map(|(factor, gate)| {
        let inner = reader.line(gate).slopes.first().filter(|_| reader.shapes.is_secret(factor))?.0;
        // A gate that something else uses must be fitted anyway.
        if [gate, inner].iter().any(|&used| reader.program.uses(used).len() != 1) {
            return None;
        }
        let mut arguments = std::iter::successors(Some(factor), |&x| unscaled(reader, x)).take(4);
        silu(reader, factor, gate, outer).or_else(|| {
            let (function, weight, x) = arguments.find_map(|x| {
                let ([0.0, by, 0.0, 0.0], [offset, slope, 0.0, 0.0]) =
                    (reader.cubic(factor, x)?, reader.cubic(gate, inner)?)
                else {
                    return None;
                };
                let (function, weight) =
                    gated(reader, x, inner, [offset, slope].map(|c| outer * by * c))?;
                Some((function, weight, x))
            })?;
            Some(Idiom::curve(function, Line::of(x), number(weight), Line::constant(number(0.0))))
        })
    })
}

/// The value that `value` is a number's multiple of.
fn unscaled(reader: Reader<'_>, value: Value) -> Option<Value> {
    let is_number = |operand| reader.shapes.uniform(operand).is_some();
    match reader.parts(value)? {
        (Multiply | Divide, &[x, by]) if is_number(by) => Some(x),
        (Multiply, &[by, x]) if is_number(by) => Some(x),
        (Negate, &[x]) => Some(x),
        _ => None,
    }
}

/// `k z * sigmoid(z) = k silu(z)`, times `outer`, with constant tensors for coefficients.
fn silu(reader: Reader<'_>, factor: Value, gate: Value, outer: f64) -> Option<Idiom> {
    let (sigmoid, weight) = reader.multiple(gate)?;
    let weight = product(&weight, &number(outer));
    let (Sigmoid, &[argument]) = reader.parts(sigmoid)? else { return None };
    let (factor, line) = (reader.line(factor), reader.line(argument));
    let ([(ours, slope)], [(theirs, unit)]) = (&factor.slopes[..], &line.slopes[..]) else {
        return None;
    };
    let k = (ours == theirs).then(|| ratio(slope, unit)).filter(is_finite)?;
    let nothing = Line::constant(number(0.0));
    factor
        .equals(&line.times(&k))
        .then(|| Idiom::curve(Silu, Line::of(argument), product(&weight, &k), nothing))
}

/// The function `f` and the number `k` with `x * (offset + slope * inner) = k f(x)`.
fn gated(
    reader: Reader<'_>,
    x: Value,
    inner: Value,
    [offset, slope]: [f64; 2],
) -> Option<(Operation, f64)> {
    let (operation, &[argument]) = reader.parts(inner)? else { return None };
    // Whether the gate is 0 where `inner` is at its `least`.
    let closes_at = |least: f64| (offset + slope * least).abs() <= 1e-14 * slope.abs();
    if let (Tanh, Some((Softplus { beta: 1.0, threshold: 20.0.. }, &[z]))) =
        (&operation, reader.parts(argument))
    {
        return Some((Operation::function("mish", &[]).ok()?, slope))
            .filter(|_| z == x && closes_at(0.0));
    }
    let (name, parameters) = match (&operation, operation.short_name(), reader.cubic(argument, x)?)
    {
        (Erf, _, [0.0, a, 0.0, 0.0]) if closes_at(-1.0) => ("gelu", vec![SQRT_2 * a, 2.0 * slope]),
        (_, "erfc", [0.0, a, 0.0, 0.0]) if closes_at(0.0) => {
            ("gelu", vec![-SQRT_2 * a, 2.0 * slope])
        }
        (_, "ndtr", [0.0, a, 0.0, 0.0]) if closes_at(0.0) => ("gelu", vec![a, slope]),
        (Tanh, _, [0.0, a, 0.0, b]) if closes_at(-1.0) => ("gelu_tanh", vec![a, b, 2.0 * slope]),
        (Sigmoid, _, [0.0, a, 0.0, b]) if closes_at(0.0) => {
            ("gelu_tanh", vec![a / 2.0, b / 2.0, slope])
        }
        (Clamp { .. }, _, [b, a, 0.0, 0.0]) | (_, "hardsigmoid", [b, a, 0.0, 0.0]) => {
            // It rises from one kink to the other.
            let ramp = operation.scalar_function()?;
            let &[from, to] = ramp.kinks.as_deref()? else { return None };
            let (low, width) = (ramp.at(from), to - from);
            let parameters = vec![a / width, (b - from) / width, slope * (ramp.at(to) - low)];
            closes_at(low).then_some(("hardswish", parameters))?
        }
        _ => return None,
    };
    Some((Operation::function(name, &parameters).ok()?, 1.0))
}
