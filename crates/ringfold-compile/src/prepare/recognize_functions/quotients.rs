//! Quotients of exponentials that are a sigmoid, a tanh or a softmax.
//!
//! With `A = a exp(u)` and `B = b exp(v)` of one sign, and `z = v - u + log(b / a)`,
//!
//! ```text
//! (p A + q B) / (A + B) = p + (q - p) sigmoid(z),
//! ```
//!
//! which is `p sigmoid(-z)` where q is 0, and `q tanh(z / 2)` where p is -q. The quotient may be one factor of a
//! longer product, and may be spelled with a reciprocal or a power of -1.

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::{Result, Tensor, Value};

use super::exponentials::{Line, Reader, Term, agree, is_all, number, product};
use super::softmax::Total;
use crate::emit::Emit;

/// How many operations deep a product is split into factors.
const DEPTH: usize = 4;

#[derive(Clone, Copy)]
struct Factor {
    value: Value,
    divides: bool,
    /// Whether it is a sum of exponentials, or their total over axes.
    is_exponential: bool,
}

enum Curve {
    /// `offset + weight * function(argument)`.
    Logistic { function: Box<Operation>, argument: Box<Line>, weight: Tensor, offset: Tensor },
    /// A multiple of each term's share of a total.
    Shares { total: Box<Total>, weight: Tensor },
}

/// A curve times and over other factors.
pub(super) struct Quotient {
    curve: Curve,
    others: Vec<Factor>,
}

impl Quotient {
    /// The quotient that `value` is, if it is one.
    pub(super) fn read(reader: Reader<'_>, value: Value) -> Option<Self> {
        let (mut factors, mut own_divisors) = (Vec::new(), Vec::new());
        for (operand, divides) in operands_as_factors(reader, value)? {
            let first = factors.len();
            factors.extend(split(reader, operand, divides, DEPTH));
            own_divisors.extend((first..factors.len()).filter(|_| divides));
        }
        let exponentials = |divides: bool| {
            let is_wanted = |factor: &Factor| {
                factor.is_exponential
                    && factor.divides == divides
                    && reader.shapes.is_secret(factor.value)
            };
            Vec::from_iter((0..factors.len()).filter(|&index| is_wanted(&factors[index])))
        };
        let without = |curve, taken: &[usize]| {
            let others = (0..factors.len()).filter(|index| !taken.contains(index));
            Self { curve, others: others.map(|index| factors[index]).collect() }
        };
        for below in exponentials(true) {
            let divisor = factors[below].value;
            for above in exponentials(false) {
                let dividend = reader.terms(factors[above].value);
                if let Some(curve) = dividend.and_then(|terms| Curve::read(reader, &terms, divisor))
                {
                    return Some(without(curve, &[above, below]));
                }
            }
            // A reciprocal further in is rewritten in its own turn, once for all that use it.
            if own_divisors.contains(&below)
                && let Some(curve) = Curve::read(reader, &[Term::constant(number(1.0))], divisor)
            {
                return Some(without(curve, &[below]));
            }
        }
        None
    }

    pub(super) fn name(&self) -> &str {
        match &self.curve {
            Curve::Logistic { function, .. } => function.short_name(),
            Curve::Shares { .. } => "softmax",
        }
    }

    pub(super) fn emit(&self, emit: &mut Emit<'_>) -> Result<Value> {
        let (mut value, mut weight) = match &self.curve {
            Curve::Shares { total, weight } => (total.shares(emit, false)?, weight.clone()),
            Curve::Logistic { function, argument, weight, offset } => {
                let argument = argument.emit(emit)?;
                let value = emit.op((**function).clone(), &[argument])?;
                if is_all(offset, 0.0) {
                    (value, weight.clone())
                } else {
                    let value = emit.scaled(value, weight)?;
                    (emit.shifted(value, offset)?, number(1.0))
                }
            }
        };
        let mut varying = Vec::new();
        for factor in &self.others {
            match emit.shapes.constant(factor.value) {
                Some(by) if factor.divides => weight = product(&weight, &by.recip().into_shared()),
                Some(by) => weight = product(&weight, by),
                None => varying.push(factor),
            }
        }
        // The curve is the deepest factor, so the others and the weight are multiplied first.
        let mut gate = None;
        for factor in varying {
            let next = match factor.divides {
                true => emit.op(Reciprocal, &[factor.value])?,
                false => factor.value,
            };
            gate = Some(match gate {
                Some(gate) => emit.op(Multiply, &[gate, next])?,
                None => emit.scaled(next, &weight)?,
            });
        }
        value = match gate {
            Some(gate) => emit.op(Multiply, &[gate, value])?,
            None => emit.scaled(value, &weight)?,
        };
        Ok(value)
    }
}

impl Curve {
    fn read(reader: Reader<'_>, dividend: &[Term], divisor: Value) -> Option<Self> {
        if let Some(total) = Total::read(reader, divisor) {
            let [term] = dividend else { return None };
            let weight =
                term.multiple_of(&total.term).filter(|_| total.is_aligned)? * total.divisor;
            return Some(Self::Shares { total: Box::new(total), weight });
        }
        let [first, second] = &reader.terms(divisor)?[..] else { return None };
        let lead = second.lead_over(first)?;
        let mut multiples = [number(0.0), number(0.0)];
        for term in dividend {
            let (side, multiple) = [first, second]
                .into_iter()
                .enumerate()
                .find_map(|(side, base)| Some((side, term.multiple_of(base)?)))?;
            multiples[side] = (&multiples[side] + &multiple).into_shared();
        }
        let [p, q] = multiples;
        let (function, argument, weight, offset) = if is_all(&q, 0.0) {
            (Sigmoid, lead.negated(), p, q)
        } else if agree(&p, &product(&q, &number(-1.0))) {
            // Both are odd, so the sign goes where it leaves the weight positive.
            let sign = q.signum().into_shared();
            let argument = lead.times(&sign).times(&number(0.5));
            (Tanh, argument, product(&q, &sign), number(0.0))
        } else {
            (Sigmoid, lead, (&q - &p).into_shared(), p)
        };
        Some(Self::Logistic {
            function: function.into(),
            argument: argument.into(),
            weight,
            offset,
        })
    }
}

/// The operands of a product or a quotient, and whether each divides.
fn operands_as_factors(reader: Reader<'_>, value: Value) -> Option<Vec<(Value, bool)>> {
    Some(match reader.parts(value)? {
        (Multiply, &[a, b]) => vec![(a, false), (b, false)],
        (Divide, &[a, b]) => vec![(a, false), (b, true)],
        (Reciprocal, &[a]) => vec![(a, true)],
        (Power, &[a, power]) if reader.shapes.uniform(power) == Some(-1.0) => vec![(a, true)],
        _ => return None,
    })
}

/// The factors of `value`, split no further than it takes to lay its exponentials bare.
fn split(reader: Reader<'_>, value: Value, divides: bool, depth: usize) -> Vec<Factor> {
    let is_exponential = reader.shapes.is_secret(value)
        && (reader.terms(value).is_some() || Total::read(reader, value).is_some());
    if !is_exponential && depth > 0 {
        let operands = operands_as_factors(reader, value).into_iter().flatten();
        let factors: Vec<_> = operands
            .flat_map(|(operand, inverts)| split(reader, operand, divides != inverts, depth - 1))
            .collect();
        if factors.iter().any(|factor| factor.is_exponential) {
            return factors;
        }
    }
    vec![Factor { value, divides, is_exponential }]
}
