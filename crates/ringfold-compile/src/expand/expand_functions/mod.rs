//! `expand-functions`: what is not a function of one number is written with those that are.
//!
//! On secrets it rewrites maxima and minima of every kind, division by a secret, powers that are not a fixed
//! function of their base, layer norm and softmax. What it leaves is arithmetic, data movement, and the functions
//! that `approximate-functions` fits.
//!
//! After that it scales the arguments of roots, reciprocals and the like whose elements differ in size.

mod extremes;
mod magnitudes;
mod masks;
mod neurons;
mod normalization;
mod softmax;
mod units;

use std::sync::Arc;

use ringfold_dialects::Interval;
use ringfold_dialects::tensor::Operation;
use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{Error, ErrorKind, Result, Value};

use self::extremes::Extreme;
use self::normalization::Evidence;
use super::OF_POWER;
use crate::analyses::shapes::Shapes;
use crate::emit::{Emit, finish, straight_line, sweep};
use crate::goal::Calibration;

/// The pass.
pub fn expand_functions() -> Arc<dyn Pass> {
    let summary = "Writes maxima, quotients, layer norm and softmax with functions of one number.";
    pass::from_fn("expand-functions", summary, run)
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let mut result = PassResult::unchanged();
    let (Some(calibration), Some(block)) =
        (Calibration::of(compilation), straight_line(compilation))
    else {
        return Ok(result);
    };
    let mut shapes = Shapes::of(compilation)?;
    let on_secrets = compilation.program.ops(block).filter(|&op| shapes.takes_secret(op));
    let ops: Vec<_> =
        on_secrets.filter_map(|op| Some((op.id(), Operation::of(op).ok()?))).collect();
    let evidence = Evidence::gather(compilation, &shapes, &calibration, &ops)?;
    for (id, operation) in ops {
        let op = compilation.program.op(id);
        let (operands, old, location) =
            (op.operands().to_vec(), op.results()[0], op.location().clone());
        let mut emit = Emit::before(compilation, &mut shapes, id);
        let mut decisions = Vec::new();
        let expansion = Expansion {
            emit: &mut emit,
            operands: &operands,
            result: old,
            decisions: &mut decisions,
        };
        if let Some(value) =
            expansion.of(&operation, &evidence).map_err(|error| error.at(&location))?
        {
            emit.replace(value);
            result.stats.changed += 1;
        }
        result.decisions.extend(decisions.into_iter().map(|decision| decision.at(&location)));
    }
    result.merge(units::equalize(compilation, &mut shapes, &calibration, block)?);
    sweep(compilation, block);
    finish(compilation);
    Ok(result)
}

/// One operation that is being rewritten.
struct Expansion<'a, 'e> {
    emit: &'a mut Emit<'e>,
    operands: &'a [Value],
    result: Value,
    decisions: &'a mut Vec<DecisionRecord>,
}

impl Expansion<'_, '_> {
    /// What takes the place of `operation`, if anything does.
    fn of(mut self, operation: &Operation, evidence: &Evidence) -> Result<Option<Value>> {
        use Operation::*;
        Ok(Some(match operation {
            Maximum => self.extreme_of_pair(Extreme::Max)?,
            Minimum => self.extreme_of_pair(Extreme::Min)?,
            Max { axes, .. } => self.extreme_over_axes(Extreme::Max, axes)?,
            Min { axes, .. } => self.extreme_over_axes(Extreme::Min, axes)?,
            MaxPool { .. } | AdaptiveMaxPool { .. } => self.max_pool(operation)?,
            Divide if self.emit.shapes.is_secret(self.operands[1]) => {
                let reciprocal = self.emit.op(Reciprocal, &self.operands[1..])?;
                self.emit.op(Multiply, &[self.operands[0], reciprocal])?
            }
            Power => return self.power(),
            LayerNorm { rank, epsilon } => self.layer_norm(*rank, *epsilon, evidence)?,
            Softmax { axis } => self.softmax(*axis, false, evidence)?,
            LogSoftmax { axis } => self.softmax(*axis, true, evidence)?,
            _ => return Ok(None),
        }))
    }

    /// A power as exp(exponent * log(base)), unless its exponent is one number or whole numbers.
    fn power(&mut self) -> Result<Option<Value>> {
        let (base, exponent) = (self.operands[0], self.operands[1]);
        if let Some(known) = self.emit.shapes.constant(exponent) {
            if known.ndim() == 0 || known.iter().all(|&power| power >= 0.0 && power.fract() == 0.0)
            {
                return Ok(None);
            }
            if let Some(power) = self.emit.shapes.uniform(exponent) {
                let power = self.emit.number(power);
                let value = self.emit.op(Operation::Power, &[base, power])?;
                return self.filling_result(value).map(Some);
            }
        }
        let logarithm = match self.emit.shapes.constant(base).cloned() {
            Some(bases) if bases.iter().all(|&base| base > 0.0) => {
                self.emit.constant(bases.ln().into_shared())
            }
            Some(bases) => {
                let bases = Interval::of(&bases);
                let message = format!(
                    "a power with a secret exponent needs a positive base, not one in {bases}"
                );
                return Err(Error::new(ErrorKind::Range, message));
            }
            None => {
                let logarithm = self.emit.op(Operation::Log, &[base])?;
                let program = &mut self.emit.compilation.program;
                if let Some(id) = program.producer(logarithm).map(|op| op.id()) {
                    OF_POWER.set(program.attributes_mut(id), true);
                }
                logarithm
            }
        };
        let product = self.emit.op(Operation::Multiply, &[exponent, logarithm])?;
        self.emit.op(Operation::Exp, &[product]).map(Some)
    }

    /// `value`, broadcast to the result's shape.
    fn filling_result(&mut self, value: Value) -> Result<Value> {
        let shape = self.emit.shape(self.result)?;
        self.emit.broadcast(value, &shape)
    }
}
