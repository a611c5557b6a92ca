//! `recognize-functions`: functions that the source writes out are put back together, whatever front end it came from.
//!
//! On [-20, 20], `exp(-x)` spans 17 powers of ten. No polynomial follows it, or the reciprocal or logarithm after it,
//! well enough for the small values, though the sigmoid that they make is easy to fit. And one polynomial for GELU or
//! `1 / sqrt(x)` takes fewer levels than one for each part. Each rewrite is an identity, and nothing is matched by
//! sampling. It replaces only the last operation of the spelling, and then erases those that nothing else uses.

mod branches;
mod divisors;
mod exponentials;
mod gates;
mod quotients;
mod repeats;
mod softmax;

use std::sync::Arc;

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{Program, Result, Tensor, Value};
use rustc_hash::FxHashSet;

use self::divisors::Inverse;
use self::exponentials::{Line, Reader, is_all, number};
use self::quotients::Quotient;
use self::softmax::Total;
use super::{shaped_block, tidy};
use crate::analyses::shapes::Shapes;
use crate::emit::{Emit, snapshot};

/// Past 40, a softplus equals its argument to the last bit.
const SOFTPLUS: Operation = Softplus { beta: 1.0, threshold: 40.0 };

/// What a value has been found to be.
enum Idiom {
    Quotient(Quotient),
    Curve(Box<Curve>),
    Inverse(Inverse),
    /// This value, for a reason that has a name.
    Same(Value, &'static str),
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
    /// A softmax or a log-softmax of these logits.
    Softmax(Operation, Value),
}

/// `weight * function(argument) + rest`.
struct Curve {
    function: Operation,
    argument: Line,
    weight: Tensor,
    rest: Line,
}

/// The pass.
pub fn recognize_functions() -> Arc<dyn Pass> {
    let summary =
        "Finds written-out sigmoids, GELUs, softmaxes and the like, to fit each as one function.";
    pass::from_fn("recognize-functions", summary, run)
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let mut result = PassResult::unchanged();
    let Some((block, mut shapes)) = shaped_block(compilation)? else { return Ok(result) };
    let shapes = &mut shapes;
    let reader = Reader { program: &compilation.program, shapes };
    let may_repeat = |&value: &Value| {
        shapes.is_secret(value)
            && (reader.terms(value).is_some()
                || matches!(reader.parts(value), Some((Greater { .. }, _))))
    };
    if compilation.program.ops(block).flat_map(|op| op.results()).any(may_repeat) {
        result.stats.changed += repeats::merge(compilation, shapes, block)?;
    }
    // In this order, since each may be built on those before it: Mish on a softplus, and that on a logarithm.
    let readings: [fn(Reader<'_>, Value) -> Option<Idiom>; 6] = [
        shifted_softmax,
        |reader, value| Quotient::read(reader, value).map(Idiom::Quotient),
        logarithm,
        branches::read,
        gates::read,
        divisors::read,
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
            if matches!(&idiom, Idiom::Inverse(inverse) if inverse.needs_floor(compilation)) {
                continue;
            }
            let (operands, location) = (op.operands().to_vec(), op.location().clone());
            let mut emit = Emit::before(compilation, shapes, id);
            let shape = emit.shape(old)?;
            let value = idiom.emit(&mut emit, &shape)?;
            // The secret may cancel, as in exp(0 * x), and a result must not turn public.
            if !emit.shapes.is_secret(value) {
                continue;
            }
            let value = emit.broadcast(value, &shape)?;
            emit.replace(value);
            erase_unused(&mut compilation.program, shapes, operands);
            result.stats.changed += 1;
            let reason = "it is written out, and its parts are harder to fit than the whole";
            let decision = DecisionRecord::new("formula", idiom.name().to_owned(), reason);
            result.decisions.push(decision.at(&location));
        }
    }
    if result.stats.changed > 0 {
        tidy(compilation, block);
    }
    Ok(result)
}

impl Idiom {
    fn curve(function: Operation, argument: Line, weight: Tensor, rest: Line) -> Self {
        Self::Curve(Curve { function, argument, weight, rest }.into())
    }

    fn name(&self) -> &str {
        match self {
            Self::Quotient(quotient) => quotient.name(),
            Self::Curve(curve) => curve.function.short_name(),
            Self::Inverse(inverse) => inverse.function.short_name(),
            Self::Same(_, name) => name,
            Self::Softmax(Softmax { .. }, _) => "softmax",
            Self::LogShares { .. } | Self::Softmax(..) => "log-softmax",
            Self::LogTotal { .. } => "log-sum-exp",
        }
    }

    /// Adds the operations for it. The result broadcasts to `shape`.
    fn emit(&self, emit: &mut Emit<'_>, shape: &[usize]) -> Result<Value> {
        match self {
            Self::Quotient(quotient) => quotient.emit(emit),
            Self::Curve(curve) => {
                let argument = curve.argument.emit(emit)?;
                let value = emit.op(curve.function.clone(), &[argument])?;
                Line::of(value).times(&curve.weight).plus(&curve.rest).emit(emit)
            }
            Self::Inverse(inverse) => inverse.emit(emit),
            Self::Same(value, _) => Ok(*value),
            Self::LogShares { total, offset } => {
                Line::of(total.shares(emit, true)?).plus(offset).emit(emit)
            }
            Self::LogTotal { total, exponent } => total.log_sum(emit, exponent, shape),
            Self::Softmax(function, logits) => emit.op(function.clone(), &[*logits]),
        }
    }
}

/// A softmax of logits less a secret that is the same along each row, such as their maximum, which changes nothing.
fn shifted_softmax(reader: Reader<'_>, value: Value) -> Option<Idiom> {
    let (function @ (Softmax { axis } | LogSoftmax { axis }), &[shifted]) = reader.parts(value)?
    else {
        return None;
    };
    let (Subtract, &[logits, mut shift]) = reader.parts(shifted)? else { return None };
    while let Some((Broadcast { .. }, &[inner])) = reader.parts(shift) {
        shift = inner;
    }
    let (shape, own) = (reader.shapes.shape(shifted)?, reader.shapes.shape(shift)?);
    let index = ringfold_dialects::tensor::axis(axis, shape.len())?;
    let from_end = shape.len().checked_sub(index + 1)?;
    let is_constant_in_rows = own.iter().rev().nth(from_end).is_none_or(|&extent| extent == 1);
    (is_constant_in_rows && reader.shapes.is_secret(shift) && reader.shapes.shape(logits)? == shape)
        .then_some(Idiom::Softmax(function, logits))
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
            (lead.is_parallel(&total.exponent) && offset.is_finite())
                .then_some(Idiom::LogShares { total, offset })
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
        return Some(Idiom::curve(SOFTPLUS, b.lead_over(a)?, number(1.0), a.logarithm()?));
    }
    let (inner, weight) = reader.multiple(argument)?;
    match reader.parts(inner)? {
        (Sigmoid, &[z]) => {
            let base = Some(Line::constant(weight.ln().into_shared())).filter(Line::is_finite)?;
            Some(Idiom::curve(SOFTPLUS, reader.line(z).negated(), number(-1.0), base))
        }
        (Softmax { axis }, &[logits]) if is_all(&weight, 1.0) => {
            Some(Idiom::Softmax(LogSoftmax { axis }, logits))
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
