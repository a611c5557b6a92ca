//! Reads a value as a sum of exponentials, `c_1 exp(u_1) + c_2 exp(u_2) + ...`, with constant tensors `c_i`.
//!
//! Each exponent is a [`Line`], so `exp(-x)`, `1 / exp(x)` and `e ** -x` read alike, and a constant is a term whose
//! exponent is 0. A reading equals its value up to broadcasting.

use ndarray::IxDyn;
use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::{Program, Result, Tensor, Value};

use crate::analyses::shapes::Shapes;
use crate::emit::Emit;

/// How many operations deep a value is read.
const DEPTH: usize = 8;
/// Constants that differ by no more than this share differ by rounding alone.
const ROUNDING: f64 = 1e-14;

pub(super) fn number(number: f64) -> Tensor {
    Tensor::from_elem(IxDyn(&[]), number)
}

pub(super) fn product(a: &Tensor, b: &Tensor) -> Tensor {
    (a * b).into_shared()
}

pub(super) fn ratio(a: &Tensor, b: &Tensor) -> Tensor {
    (a / b).into_shared()
}

pub(super) fn is_all(tensor: &Tensor, number: f64) -> bool {
    tensor.iter().all(|&element| element == number)
}

pub(super) fn is_finite(tensor: &Tensor) -> bool {
    tensor.iter().all(|element| element.is_finite())
}

/// Whether two tensors are equal but for rounding, once they are broadcast.
pub(super) fn agree(a: &Tensor, b: &Tensor) -> bool {
    (a - b).iter().zip(&(a + b)).all(|(gap, sum)| gap.abs() <= ROUNDING * sum.abs())
}

/// `slope_1 * value_1 + slope_2 * value_2 + ... + offset`, with constant slopes and offset.
#[derive(Clone)]
pub(super) struct Line {
    pub slopes: Vec<(Value, Tensor)>,
    pub offset: Tensor,
}

impl Line {
    pub(super) fn constant(offset: Tensor) -> Self {
        Self { slopes: Vec::new(), offset }
    }

    pub(super) fn of(value: Value) -> Self {
        Self { slopes: vec![(value, number(1.0))], offset: number(0.0) }
    }

    pub(super) fn times(&self, factor: &Tensor) -> Self {
        let slopes = self.slopes.iter().map(|(value, slope)| (*value, product(slope, factor)));
        Self { slopes: slopes.collect(), offset: product(&self.offset, factor) }
    }

    pub(super) fn plus(&self, other: &Self) -> Self {
        let mut slopes = self.slopes.clone();
        for (value, slope) in &other.slopes {
            match slopes.iter_mut().find(|held| held.0 == *value) {
                Some(held) => held.1 = (&held.1 + slope).into_shared(),
                None => slopes.push((*value, slope.clone())),
            }
        }
        slopes.retain(|(_, slope)| !is_all(slope, 0.0));
        Self { slopes, offset: (&self.offset + &other.offset).into_shared() }
    }

    pub(super) fn negated(&self) -> Self {
        self.times(&number(-1.0))
    }

    /// Whether the two differ by a constant.
    pub(super) fn is_parallel(&self, other: &Self) -> bool {
        let is_shared = |(value, slope): &(Value, Tensor)| {
            other.slopes.iter().any(|theirs| theirs.0 == *value && agree(slope, &theirs.1))
        };
        self.slopes.len() == other.slopes.len() && self.slopes.iter().all(is_shared)
    }

    pub(super) fn equals(&self, other: &Self) -> bool {
        self.is_parallel(other) && agree(&self.offset, &other.offset)
    }

    pub(super) fn is_finite(&self) -> bool {
        is_finite(&self.offset) && self.slopes.iter().all(|(_, slope)| is_finite(slope))
    }

    /// Adds the operations that compute it.
    pub(super) fn emit(&self, emit: &mut Emit<'_>) -> Result<Value> {
        let mut sum = None;
        for (value, slope) in &self.slopes {
            let term = emit.scaled(*value, slope)?;
            sum = Some(sum.map_or(Ok(term), |sum| emit.op(Add, &[sum, term]))?);
        }
        match sum {
            Some(sum) => emit.shifted(sum, &self.offset),
            None => Ok(emit.constant(self.offset.clone())),
        }
    }
}

/// `weight * exp(exponent)`.
#[derive(Clone)]
pub(super) struct Term {
    pub weight: Tensor,
    pub exponent: Line,
}

impl Term {
    pub(super) fn constant(weight: Tensor) -> Self {
        Self { weight, exponent: Line::constant(number(0.0)) }
    }

    pub(super) fn is_constant(&self) -> bool {
        self.exponent.slopes.is_empty()
    }

    fn times(&self, other: &Self) -> Self {
        let weight = product(&self.weight, &other.weight);
        Self { weight, exponent: self.exponent.plus(&other.exponent) }
    }

    fn power(&self, power: f64) -> Self {
        let weight = self.weight.powf(power).into_shared();
        Self { weight, exponent: self.exponent.times(&number(power)) }
    }

    /// `self / other`, if that is a finite constant.
    pub(super) fn multiple_of(&self, other: &Self) -> Option<Tensor> {
        let growth = (&self.exponent.offset - &other.exponent.offset).exp().into_shared();
        // Where a mask makes both 0, any multiple will do.
        let gap = |weight: &Tensor| weight.mapv(|it| f64::from(it == 0.0)).into_shared();
        let both = product(&gap(&self.weight), &gap(&other.weight));
        let [own, theirs] = [self, other].map(|term| (&term.weight + &both).into_shared());
        Some(product(&ratio(&own, &theirs), &growth))
            .filter(|multiple| self.exponent.is_parallel(&other.exponent) && is_finite(multiple))
    }

    /// Its logarithm, if it is positive everywhere.
    pub(super) fn logarithm(&self) -> Option<Line> {
        let logarithm = self.exponent.plus(&Line::constant(self.weight.ln().into_shared()));
        logarithm.is_finite().then_some(logarithm)
    }

    /// The same, where a weight of 0 is a mask: its logarithm is minus infinity.
    pub(super) fn masked_logarithm(&self) -> Option<Line> {
        let is_sound = self.exponent.is_finite() && is_finite(&self.weight);
        (is_sound && self.weight.iter().all(|&weight| weight >= 0.0))
            .then(|| self.exponent.plus(&Line::constant(self.weight.ln().into_shared())))
    }

    /// The `z` with `self / other = exp(z)`, if the two have one sign everywhere.
    pub(super) fn lead_over(&self, other: &Self) -> Option<Line> {
        self.times(&other.power(-1.0)).logarithm()
    }
}

/// Reads the values of a program, and changes nothing.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub program: &'a Program,
    pub shapes: &'a Shapes,
}

impl<'a> Reader<'a> {
    /// The operation that gives `value`, and its operands.
    pub(super) fn parts(self, value: Value) -> Option<(Operation, &'a [Value])> {
        let op = self.program.producer(value)?;
        Some((Operation::of(op).ok()?, op.operands()))
    }

    /// `value` as a line in the first value that is more than a constant's sum or product with another.
    pub(super) fn line(self, value: Value) -> Line {
        self.line_within(value, DEPTH)
    }

    fn line_within(self, value: Value, depth: usize) -> Line {
        let known = |operand| self.shapes.constant(operand);
        if let Some(constant) = known(value) {
            return Line::constant(constant.clone());
        }
        let of = |operand| self.line_within(operand, depth - 1);
        let line = match self.parts(value).filter(|_| depth > 0) {
            Some((Negate, &[a])) => Some(of(a).negated()),
            Some((Add, &[a, b])) => known(a).or(known(b)).map(|_| of(a).plus(&of(b))),
            Some((Subtract, &[a, b])) => {
                known(a).or(known(b)).map(|_| of(a).plus(&of(b).negated()))
            }
            Some((Multiply, &[a, b])) => {
                [(a, b), (b, a)].into_iter().find_map(|(x, by)| known(by).map(|by| of(x).times(by)))
            }
            Some((Divide, &[a, b])) => known(b).map(|by| of(a).times(&by.recip().into_shared())),
            _ => None,
        };
        // A mask of minus infinity stays inside its value, where `fold-masks` finds it.
        line.filter(Line::is_finite).unwrap_or_else(|| Line::of(value))
    }

    /// `value` as a polynomial in `x`, from the constant coefficient up, if it is one of degree 3 at most whose
    /// coefficients are numbers.
    pub(super) fn cubic(self, value: Value, x: Value) -> Option<[f64; 4]> {
        self.cubic_within(value, x, DEPTH)
    }

    fn cubic_within(self, value: Value, x: Value, depth: usize) -> Option<[f64; 4]> {
        if value == x {
            return Some([0.0, 1.0, 0.0, 0.0]);
        }
        if let Some(number) = self.shapes.uniform(value) {
            return number.is_finite().then_some([number, 0.0, 0.0, 0.0]);
        }
        let of = |operand| self.cubic_within(operand, x, depth.checked_sub(1)?);
        let sum = |a: [f64; 4], b: [f64; 4], sign: f64| std::array::from_fn(|i| a[i] + sign * b[i]);
        let product = |a: [f64; 4], b: [f64; 4]| {
            let degree = |p: [f64; 4]| p.iter().rposition(|&c| c != 0.0).unwrap_or(0);
            let coefficient = |n: usize| (0..=n).map(|i| a[i] * b[n - i]).sum();
            (degree(a) + degree(b) < 4).then(|| std::array::from_fn(coefficient))
        };
        match self.parts(value)? {
            (Add, &[a, b]) => Some(sum(of(a)?, of(b)?, 1.0)),
            (Subtract, &[a, b]) => Some(sum(of(a)?, of(b)?, -1.0)),
            (Negate, &[a]) => Some(of(a)?.map(|c| -c)),
            (Multiply, &[a, b]) => product(of(a)?, of(b)?),
            (Divide, &[a, b]) => self.shapes.uniform(b).and_then(|by| Some(of(a)?.map(|c| c / by))),
            (Power, &[a, b]) => match (of(a)?, self.shapes.uniform(b)?) {
                (a, 2.0) => product(a, a),
                (a, 3.0) => product(product(a, a)?, a),
                _ => None,
            },
            _ => None,
        }
    }

    /// `value` as a constant times the result of one operation.
    pub(super) fn multiple(self, value: Value) -> Option<(Value, Tensor)> {
        let Line { mut slopes, offset } = self.line(value);
        slopes.pop().filter(|_| is_all(&offset, 0.0))
    }

    /// The terms of `value`, no two of them multiples of each other, if it is a sum of exponentials.
    pub(super) fn terms(self, value: Value) -> Option<Vec<Term>> {
        self.terms_within(value, DEPTH)
    }

    /// `value` as one exponential, if it is one and no constant.
    pub(super) fn exponential(self, value: Value) -> Option<Term> {
        single(self.terms(value)?).filter(|term| !term.is_constant())
    }

    fn terms_within(self, value: Value, depth: usize) -> Option<Vec<Term>> {
        if let Some(constant) = self.shapes.constant(value) {
            return Some(vec![Term::constant(constant.clone())]);
        }
        let of = |operand| self.terms_within(operand, depth.checked_sub(1)?);
        let times = |terms: Vec<Term>, by: &Term| -> Vec<Term> {
            terms.iter().map(|term| term.times(by)).collect()
        };
        let negated = |terms| times(terms, &Term::constant(number(-1.0)));
        let exponential = |exponent| vec![Term { weight: number(1.0), exponent }];
        Some(match self.parts(value)? {
            (Exp, &[a]) => exponential(self.line(a)),
            (Power, &[base, power]) => match self.shapes.constant(base) {
                Some(base) => exponential(self.line(power).times(&base.ln().into_shared())),
                None => vec![single(of(base)?)?.power(self.shapes.uniform(power)?)],
            },
            (Reciprocal, &[a]) => vec![single(of(a)?)?.power(-1.0)],
            (Negate, &[a]) => negated(of(a)?),
            (Add, &[a, b]) => sum(of(a)?, of(b)?),
            (Subtract, &[a, b]) => sum(of(a)?, negated(of(b)?)),
            (Multiply, &[a, b]) => {
                let (a, b) = (of(a)?, of(b)?);
                let (many, one) = if b.len() == 1 { (a, b) } else { (b, a) };
                times(many, &single(one)?)
            }
            (Where, &[condition, a, b]) => {
                let holds = self.shapes.constant(condition)?.mapv(|it| f64::from(it != 0.0));
                let (side, kept) = match (self.shapes.uniform(a), self.shapes.uniform(b)) {
                    (_, Some(0.0)) => (a, holds),
                    (Some(0.0), _) => (b, 1.0 - holds),
                    _ => return None,
                };
                times(of(side)?, &Term::constant(kept.into_shared()))
            }
            (Divide, &[a, b]) => times(of(a)?, &single(of(b)?)?.power(-1.0)),
            _ => return None,
        })
    }
}

fn single(mut terms: Vec<Term>) -> Option<Term> {
    terms.pop().filter(|_| terms.is_empty())
}

fn sum(mut terms: Vec<Term>, others: Vec<Term>) -> Vec<Term> {
    for other in others {
        match terms.iter_mut().find_map(|term| Some((other.multiple_of(term)?, term))) {
            Some((multiple, term)) => term.weight = product(&term.weight, &(multiple + 1.0)),
            None => terms.push(other),
        }
    }
    terms
}
