//! `expand-polynomials`: each polynomial of a slot vector becomes its baby-step giant-step schedule.
//!
//! The interval that the argument must keep, and its other marks, move to the first operation that takes the argument as operand 0.

use std::convert::Infallible;
use std::sync::Arc;

use ringfold_ckks::{Arithmetic, Chebyshev};
use ringfold_dialects::logical::Arithmetic::{Add, Multiply, Subtract};
use ringfold_dialects::logical::{self, Sides};
use ringfold_dialects::tensor::{self, Operation};
use ringfold_dialects::{Role, State, core};
use ringfold_ir::pass::{self, Compilation, Pass, PassResult};
use ringfold_ir::{Builder, Result, Type, Value};

use crate::approximate::watch::OperandMarks;

/// The pass.
pub fn expand_polynomials() -> Arc<dyn Pass> {
    let summary = "Writes polynomials of slot vectors as products and sums, at the least depth.";
    pass::from_fn("expand-polynomials", summary, run)
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let program = &mut compilation.program;
    let mut result = PassResult::unchanged();
    let ops: Vec<_> =
        program.walk().filter(|op| op.name() == tensor::POLYNOMIAL).map(|op| op.id()).collect();
    for id in ops {
        let op = program.op(id);
        let (Operation::Polynomial { coefficients, interval }, &[argument], &[old]) =
            (Operation::of(op)?, op.operands(), op.results())
        else {
            continue;
        };
        let ty = program.type_of(old).clone();
        match ty.as_open() {
            Some((logical::ENCRYPTED, _)) => {}
            _ if ringfold_dialects::is_secret(&ty) => {
                result.skip(op.location(), "the polynomial's argument is not packed into slots");
                continue;
            }
            _ => continue,
        }
        let interval = Some(interval).filter(|interval| !interval.is_empty());
        let marks = OperandMarks::of(op)?;
        let public = logical::value_type(Role::Message, &State::default());
        let mut slots =
            Slots { builder: Builder::before(program, id), ty, public, argument, interval, marks };
        let Ok(mut value) = Chebyshev::new(coefficients).evaluate(&mut slots, &argument);
        if value == argument && slots.interval.is_some() {
            let Ok(checked) = slots.add_scalar(&argument, 0.0);
            value = checked;
        }
        program.replace_op(id, &[value]);
        result.stats.changed += 1;
    }
    crate::emit::finish(compilation);
    Ok(result)
}

/// The arithmetic that adds logical operations.
struct Slots<'a> {
    builder: Builder<'a>,
    ty: Type,
    public: Type,
    argument: Value,
    /// The argument's interval, until an operation carries it.
    interval: Option<Vec<f64>>,
    marks: OperandMarks,
}

type Added = Result<Value, Infallible>;

impl Slots<'_> {
    fn binary(&mut self, kind: logical::Arithmetic, sides: Sides, lhs: Value, rhs: Value) -> Added {
        let mut op = logical::binary(kind, sides, lhs, rhs);
        if let Some(interval) = self.interval.take_if(|_| lhs == self.argument) {
            op = self.marks.on(logical::attr::INTERVAL.on(op, interval));
        }
        Ok(self.builder.value(op, self.ty.clone()))
    }

    fn with_number(&mut self, kind: logical::Arithmetic, lhs: Value, number: f64) -> Added {
        let number = self.builder.value(core::constant(number), self.public.clone());
        self.binary(kind, Sides::EncryptedPublic, lhs, number)
    }
}

impl Arithmetic for Slots<'_> {
    type Value = Value;
    type Error = Infallible;

    fn multiply(&mut self, a: &Value, b: &Value) -> Added {
        self.binary(Multiply, Sides::EncryptedEncrypted, *a, *b)
    }

    fn multiply_scalar(&mut self, a: &Value, factor: f64) -> Added {
        self.with_number(Multiply, *a, factor)
    }

    fn multiply_whole(&mut self, a: &Value, factor: i64) -> Added {
        self.with_number(Multiply, *a, factor as f64)
    }

    fn add(&mut self, a: &Value, b: &Value) -> Added {
        self.binary(Add, Sides::EncryptedEncrypted, *a, *b)
    }

    fn subtract(&mut self, a: &Value, b: &Value) -> Added {
        self.binary(Subtract, Sides::EncryptedEncrypted, *a, *b)
    }

    fn add_scalar(&mut self, a: &Value, term: f64) -> Added {
        self.with_number(Add, *a, term)
    }
}
