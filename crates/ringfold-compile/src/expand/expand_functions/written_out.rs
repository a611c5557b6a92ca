//! Functions that the source spells with exponentials, put back together.
//!
//! On [-20, 20], `exp(-x)` spans 17 powers of ten. No polynomial follows it, or the reciprocal or logarithm after it,
//! well enough for the small values, though the sigmoid that they make is easy to fit. Each rewrite is an identity.
//! It replaces only the last operation of the spelling, and then erases those that nothing else uses.

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::pass::{Compilation, DecisionRecord, PassResult};
use ringfold_ir::{Block, Program, Result, Tensor, Value};
use rustc_hash::FxHashSet;

use super::exponentials::{Line, Reader, is_all, is_finite, number, product, ratio, scaled};
use super::repeats;
use super::written_quotients::Quotient;
use super::written_softmax::Total;
use crate::analyses::shapes::Shapes;
use crate::emit::{Emit, snapshot};

/// Past 40, a softplus equals its argument to the last bit.
const SOFTPLUS: Operation = Softplus { beta: 1.0, threshold: 40.0 };

/// What a value has been found to be.
enum Idiom {
    Quotient(Quotient),
    /// `weight * silu(argument)`.
    Gated {
        argument: Value,
        weight: Tensor,
    },
    /// `base + sign * softplus(argument)`.
    Softened {
        base: Line,
        sign: f64,
        argument: Line,
    },
    /// The logarithm of each term's share of a total, plus a constant.
    LogShares {
        total: Total,
        offset: Line,
    },
    /// The logarithm of a total, with this exponent in place of its own.
    LogTotal {
        total: Total,
        exponent: Line,
    },
    /// The logarithm of a softmax.
    LogOfSoftmax {
        logits: Value,
        axis: i64,
    },
}

/// Rewrites the written-out functions of secrets in `block`.
pub(super) fn recognize(
    compilation: &mut Compilation,
    shapes: &mut Shapes,
    block: Block,
) -> Result<PassResult> {
    let mut result = PassResult::unchanged();
    let reader = Reader { program: &compilation.program, shapes };
    let is_exponential = |&value: &Value| shapes.is_secret(value) && reader.terms(value).is_some();
    if compilation.program.ops(block).flat_map(|op| op.results()).any(is_exponential) {
        result.stats.changed += repeats::merge(compilation, shapes, block)?;
    }
    // Quotients come first, since the others may be built on them.
    let readings: [fn(Reader<'_>, Value) -> Option<Idiom>; 2] = [
        |reader, value| Quotient::read(reader, value).map(Idiom::Quotient),
        |reader, value| gated(reader, value).or_else(|| logarithm(reader, value)),
    ];
    for read in readings {
        // The last first, so that the longest spelling is found before its parts.
        for id in snapshot(compilation, block).into_iter().rev() {
            let (program, op) = (&compilation.program, compilation.program.op(id));
            let &[old] = op.results() else { continue };
            if program.uses(old).is_empty() || !shapes.is_secret(old) {
                continue;
            }
            let Some(idiom) = read(Reader { program, shapes }, old) else { continue };
            let (operands, location) = (op.operands().to_vec(), op.location().clone());
            let mut emit = Emit::before(compilation, shapes, id);
            let shape = emit.shape(old)?;
            let mut value = idiom.emit(&mut emit, &shape)?;
            // The secret may cancel, as in exp(0 * x), and a result must not turn public.
            if !emit.shapes.is_secret(value) {
                continue;
            }
            if emit.shape(value)? != shape {
                value = emit.op(Broadcast { shape }, &[value])?;
            }
            emit.replace(value);
            erase_unused(&mut compilation.program, shapes, operands);
            result.stats.changed += 1;
            let reason = "it is written out, and its parts are harder to fit than the whole";
            let decision = DecisionRecord::new("formula", idiom.name(), reason);
            result.decisions.push(decision.at(&location));
        }
    }
    Ok(result)
}

impl Idiom {
    fn name(&self) -> &'static str {
        match self {
            Self::Quotient(quotient) => quotient.name(),
            Self::Gated { .. } => "silu",
            Self::Softened { .. } => "softplus",
            Self::LogShares { .. } | Self::LogOfSoftmax { .. } => "log-softmax",
            Self::LogTotal { .. } => "log-sum-exp",
        }
    }

    /// Adds the operations for it. The result broadcasts to `shape`.
    fn emit(&self, emit: &mut Emit<'_>, shape: &[usize]) -> Result<Value> {
        let plus = |emit: &mut Emit<'_>, value, sign, line: &Line| {
            let own = Line { slopes: vec![(value, number(sign))], offset: number(0.0) };
            own.plus(line).emit(emit)
        };
        match self {
            Self::Quotient(quotient) => quotient.emit(emit),
            Self::Gated { argument, weight } => {
                let value = emit.op(Silu, &[*argument])?;
                scaled(emit, value, weight)
            }
            Self::Softened { base, sign, argument } => {
                let argument = argument.emit(emit)?;
                let value = emit.op(SOFTPLUS, &[argument])?;
                plus(emit, value, *sign, base)
            }
            Self::LogShares { total, offset } => {
                let shares = total.shares(emit, true)?;
                plus(emit, shares, 1.0, offset)
            }
            Self::LogTotal { total, exponent } => total.log_sum(emit, exponent, shape),
            Self::LogOfSoftmax { logits, axis } => emit.op(LogSoftmax { axis: *axis }, &[*logits]),
        }
    }
}

/// `value` as a constant times the result of one operation.
fn multiple(reader: Reader<'_>, value: Value) -> Option<(Value, Tensor)> {
    let Line { mut slopes, offset } = reader.line(value);
    slopes.pop().filter(|_| is_all(&offset, 0.0))
}

/// `k z * sigmoid(z) = k silu(z)`, unless the sigmoid must be fitted for another use anyway.
fn gated(reader: Reader<'_>, value: Value) -> Option<Idiom> {
    let (Multiply, &[a, b]) = reader.parts(value)? else { return None };
    [(a, b), (b, a)].into_iter().find_map(|(factor, gate)| {
        let (sigmoid, weight) =
            multiple(reader, gate).filter(|_| reader.shapes.is_secret(factor))?;
        let (Sigmoid, &[argument]) = reader.parts(sigmoid)? else { return None };
        let (factor, line) = (reader.line(factor), reader.line(argument));
        let ([(ours, slope)], [(theirs, unit)]) = (&factor.slopes[..], &line.slopes[..]) else {
            return None;
        };
        let is_alone = [gate, sigmoid].iter().all(|&used| reader.program.uses(used).len() == 1);
        let k = (ours == theirs && is_alone).then(|| ratio(slope, unit)).filter(is_finite)?;
        factor
            .equals(&line.times(&k))
            .then(|| Idiom::Gated { argument, weight: product(&weight, &k) })
    })
}

/// The logarithm of two exponentials' sum, of a total, of a sigmoid or of a softmax.
fn logarithm(reader: Reader<'_>, value: Value) -> Option<Idiom> {
    let log_total = |value| match reader.parts(value)? {
        (Log, &[total]) => Total::read(reader, total).filter(|total| total.is_aligned),
        _ => None,
    };
    match reader.parts(value)? {
        (Log, &[argument]) => logarithm_of(reader, argument),
        // z - log(sum(exp(z)))
        (Subtract, &[lead, log]) => {
            let (total, lead) = (log_total(log)?, reader.line(lead));
            let gap = (&lead.offset - &total.exponent.offset).into_shared() + total.divisor.ln();
            let offset = Line::constant(gap);
            lead.is_parallel(&total.exponent).then_some(Idiom::LogShares { total, offset })
        }
        // m + log(sum(exp(x - m))), where m is the same along the axes since it has the total's shape.
        (Add, &[a, b]) => [(a, b), (b, a)].into_iter().find_map(|(shift, log)| {
            let total = log_total(log)?;
            let [(difference, slope)] = &total.exponent.slopes[..] else { return None };
            let (Subtract, &[x, taken]) = reader.parts(*difference)? else { return None };
            let fits = reader.shapes.shape(shift) == reader.shapes.shape(log);
            let exponent = reader.line(x).plus(&Line::constant(total.exponent.offset.clone()));
            (taken == shift && is_all(slope, 1.0) && fits)
                .then_some(Idiom::LogTotal { total, exponent })
        }),
        _ => None,
    }
}

fn logarithm_of(reader: Reader<'_>, argument: Value) -> Option<Idiom> {
    if let Some(total) = Total::read(reader, argument) {
        return Some(Idiom::LogTotal { exponent: total.exponent.clone(), total });
    }
    // log(A + B) = log(A) + softplus(log(B / A))
    if let Some([a, b]) = reader.terms(argument).as_deref() {
        let (a, b) = if b.is_constant() { (b, a) } else { (a, b) };
        return Some(Idiom::Softened {
            base: a.logarithm()?,
            sign: 1.0,
            argument: b.lead_over(a)?,
        });
    }
    let (inner, weight) = multiple(reader, argument)?;
    match reader.parts(inner)? {
        (Sigmoid, &[z]) => {
            let base = Some(Line::constant(weight.ln().into_shared())).filter(Line::is_finite)?;
            Some(Idiom::Softened { base, sign: -1.0, argument: reader.line(z).negated() })
        }
        (Softmax { axis }, &[logits]) if is_all(&weight, 1.0) => {
            Some(Idiom::LogOfSoftmax { logits, axis })
        }
        _ => None,
    }
}

/// Erases the operations that give the secrets among `values` if nothing uses them, and so on towards the arguments.
fn erase_unused(program: &mut Program, shapes: &Shapes, mut values: Vec<Value>) {
    let mut erased = FxHashSet::default();
    while let Some(value) = values.pop() {
        let Some(op) = program.producer(value) else { continue };
        let is_unused = shapes.is_secret(value) && program.uses(value).is_empty();
        if is_unused && op.is_pure() && Operation::of(op).is_ok() && erased.insert(value) {
            values.extend(op.operands());
            program.erase_op(op.id());
        }
    }
}
