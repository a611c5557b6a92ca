//! Functions that exporters spell out, put back together.
//!
//! One polynomial for GELU, SiLU or `1 / sqrt(x)` costs fewer levels than one for each part and the products between.
//! Constants must agree with the function's own to the precision of a 32-bit float; nothing is matched by sampling.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::Result;

use super::terms::{Form, Term, Terms};

/// How many operations deep a pattern is followed.
const DEPTH: usize = 6;

/// Coefficients from the constant one up.
type Cubic = [f64; 4];

fn close(found: f64, expected: f64) -> bool {
    (found - expected).abs() <= 5e-7 * expected.abs()
}

fn matches(found: Option<Cubic>, expected: Cubic) -> bool {
    found.is_some_and(|found| found.into_iter().zip(expected).all(|(a, b)| close(a, b)))
}

fn parts(terms: &Terms, term: Term) -> Option<(&Operation, &[Term])> {
    match &terms[term].form {
        Form::Apply(operation, operands) => Some((operation, operands)),
        _ => None,
    }
}

/// `term` as a polynomial in `x`, if it is one with scalar coefficients and of degree 3 at most.
fn cubic(terms: &Terms, term: Term, x: Term, depth: usize) -> Option<Cubic> {
    if term == x {
        return Some([0.0, 1.0, 0.0, 0.0]);
    }
    if let Some(number) = terms.scalar(term) {
        return Some([number, 0.0, 0.0, 0.0]);
    }
    let of = |operand| cubic(terms, operand, x, depth.checked_sub(1)?);
    let sum = |a: Cubic, b: Cubic, sign: f64| std::array::from_fn(|i| a[i] + sign * b[i]);
    let product = |a: Cubic, b: Cubic| {
        let degree = |p: Cubic| p.iter().rposition(|&c| c != 0.0).unwrap_or(0);
        let coefficient = |n: usize| (0..=n).map(|i| a[i] * b[n - i]).sum();
        (degree(a) + degree(b) < 4).then(|| std::array::from_fn(coefficient))
    };
    match parts(terms, term)? {
        (Add, &[a, b]) => Some(sum(of(a)?, of(b)?, 1.0)),
        (Subtract, &[a, b]) => Some(sum(of(a)?, of(b)?, -1.0)),
        (Negate, &[a]) => Some(of(a)?.map(|c| -c)),
        (Multiply, &[a, b]) => product(of(a)?, of(b)?),
        (Divide, &[a, b]) => terms.scalar(b).and_then(|by| Some(of(a)?.map(|c| c / by))),
        (Power, &[a, b]) if terms.scalar(b) == Some(3.0) => {
            of(a).and_then(|a| product(product(a, a)?, a))
        }
        _ => None,
    }
}

/// `term` as a number times some other terms.
fn factors(terms: &Terms, term: Term, depth: usize) -> (f64, Vec<Term>) {
    match (terms.scalar(term), parts(terms, term).filter(|_| depth > 0)) {
        (Some(number), _) => (number, Vec::new()),
        (_, Some((Multiply, &[a, b]))) => {
            let (a, b) = (factors(terms, a, depth - 1), factors(terms, b, depth - 1));
            (a.0 * b.0, [a.1, b.1].concat())
        }
        (_, Some((Divide, &[a, b]))) if terms.scalar(b).is_some() => {
            let (number, others) = factors(terms, a, depth - 1);
            (number / factors(terms, b, 0).0, others)
        }
        _ => (1.0, vec![term]),
    }
}

/// The function `f` and the number `k` for which `x * gate = k * f(x)`.
fn gated(terms: &Terms, x: Term, gate: Term) -> Option<(Operation, f64)> {
    let is = |inner, expected| matches(cubic(terms, inner, x, DEPTH), expected);
    let curve = match parts(terms, gate)? {
        (Sigmoid, &[inner]) if inner == x => return Some((Silu, 1.0)),
        (Add, &[curve, one] | &[one, curve]) if terms.scalar(one) == Some(1.0) => curve,
        _ => return None,
    };
    let slope = FRAC_2_PI.sqrt();
    match parts(terms, curve)? {
        (Erf, &[inner]) if is(inner, [0.0, FRAC_1_SQRT_2, 0.0, 0.0]) => {
            Some((Gelu { tanh: false }, 2.0))
        }
        (Tanh, &[inner]) if is(inner, [0.0, slope, 0.0, 0.044715 * slope]) => {
            Some((Gelu { tanh: true }, 2.0))
        }
        _ => None,
    }
}

/// `a * b`, as GELU or SiLU if that is what it completes.
pub(crate) fn multiply(terms: &mut Terms, a: Term, b: Term) -> Result<Term> {
    let product = terms.apply(Multiply, &[a, b])?;
    // The argument may be a product itself, so try the shallow readings first.
    let found = (1..=2).flat_map(|depth| [(0, depth - 1), (depth - 1, 0)]).find_map(|depths| {
        let (a, b) = (factors(terms, a, depths.0), factors(terms, b, depths.1));
        let &[first, second] = &[a.1, b.1].concat()[..] else { return None };
        [(first, second), (second, first)].into_iter().find_map(|(x, gate)| {
            let (function, factor) = gated(terms, x, gate)?;
            (terms[x].shape == terms[product].shape).then_some((function, x, factor * a.0 * b.0))
        })
    });
    if let Some((function, x, factor)) = found {
        let value = terms.apply(function, &[x])?;
        return terms.scale(value, factor);
    }
    // A factor of a half may come last, and undo the one that was added above.
    match factors(terms, product, 2) {
        (1.0, rest) if rest.len() == 1 && terms[rest[0]].shape == terms[product].shape => {
            Ok(rest[0])
        }
        _ => Ok(product),
    }
}

/// `1 / x`, as one function where `x` is a square root.
pub(crate) fn reciprocal(terms: &mut Terms, x: Term) -> Result<Term> {
    match parts(terms, x) {
        Some((Sqrt, &[square])) => terms.apply(Rsqrt, &[square]),
        _ => terms.apply(Reciprocal, &[x]),
    }
}

/// `a / b`, as a product where `b` is a square root, as it is in a layer norm.
pub(crate) fn divide(terms: &mut Terms, a: Term, b: Term) -> Result<Term> {
    if let Some((Sqrt, _)) = parts(terms, b) {
        let inverse = reciprocal(terms, b)?;
        return multiply(terms, a, inverse);
    }
    terms.apply(Divide, &[a, b])
}

/// `yes` where `larger` passes `smaller`, and otherwise `no`, if the two meet there so that nothing need be compared.
pub(crate) fn choose(
    terms: &mut Terms,
    [larger, smaller]: [Term; 2],
    [yes, no]: [Term; 2],
) -> Result<Option<Term>> {
    if [yes, no] == [larger, smaller] || [no, yes] == [larger, smaller] {
        return terms.apply(if yes == larger { Maximum } else { Minimum }, &[yes, no]).map(Some);
    }
    let (x, edge, above, below) = match (terms.scalar(larger), terms.scalar(smaller)) {
        (_, Some(edge)) => (larger, edge, yes, no),
        (Some(edge), _) => (smaller, edge, no, yes),
        _ => return Ok(None),
    };
    // PyTorch's softplus turns linear at a threshold, where `x` is `beta` times the argument.
    let (factor, curves) = factors(terms, below, 1);
    if let [curve] = curves[..]
        && matches!(parts(terms, curve), Some((Softplus { beta: 1.0, .. }, &[inner])) if inner == x)
        && matches(cubic(terms, x, above, DEPTH), [0.0, 1.0 / factor, 0.0, 0.0])
    {
        return terms.apply(Softplus { beta: 1.0 / factor, threshold: edge }, &[above]).map(Some);
    }
    let line = |branch| cubic(terms, branch, x, DEPTH).filter(|line| line[2..] == [0.0, 0.0]);
    let (Some(upper), Some(lower)) = (line(above), line(below)) else { return Ok(None) };
    let [left, right] = [lower, upper].map(|line| line[0] + line[1] * edge);
    if left != right && !(terms[yes].element.is_float() && close(right, left)) {
        return Ok(None);
    }
    let excess = terms.shift(x, -edge)?;
    let bend = terms.apply(Relu, &[excess])?;
    let bend = terms.scale(bend, upper[1] - lower[1])?;
    terms.apply(Add, &[bend, below]).map(Some)
}

/// Whether `x` holds positive numbers that sum to 1 along its last axis.
pub(crate) fn is_distribution(terms: &Terms, x: Term) -> bool {
    let last = terms.rank(x) as i64 - 1;
    let opposed = |term| {
        terms.known(term).is_some_and(|both| {
            let (first, second) = both.split_at(both.len() / 2);
            terms[term].shape.first() == Some(&2) && first.iter().zip(second).all(|(a, b)| *a == -b)
        })
    };
    match parts(terms, x) {
        Some((&Softmax { axis }, _)) => axis == -1 || axis == last,
        Some((Sigmoid, &[scores])) => matches!(
            parts(terms, scores),
            Some((Linear, &[_, weight, bias]))
                if terms.rank(weight) == 2 && terms.rank(bias) == 1 && opposed(weight) && opposed(bias)
        ),
        _ => false,
    }
}
