//! `expand-polynomials`: each polynomial of a slot vector becomes its baby-step giant-step schedule, or is
//! evaluated [side by side](crate::approximate::polynomials::side_by_side) where slots are spare and that is quicker.
//!
//! The interval that the argument must keep, and its other marks, move to the first operation that takes the argument as operand 0.

use std::convert::Infallible;
use std::sync::Arc;

use ringfold_ckks::{Arithmetic, Chebyshev};
use ringfold_dialects::logical::Arithmetic::{Add, Multiply, Subtract};
use ringfold_dialects::logical::{self, Sides};
use ringfold_dialects::tensor::{self, Operation};
use ringfold_dialects::{Attribute, Role, State, core};
use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{Builder, NewOp, Op, Result, Type, Value};
use ringfold_plan::Packing;

use crate::analyses::periods::{PERIOD, periods};
use crate::approximate::polynomials::side_by_side::{CopyArithmetic, SideBySide};
use crate::approximate::watch::OperandMarks;
use crate::emit::{bind, straight_line};
use crate::goal::Goal;
use crate::pack::{OwnSlots, Target};

/// On the first operation that tells the copies of a vector apart: the slots that they take. Each has noise of its own.
pub(crate) const COPIES_PERIOD: Attribute<usize> = Attribute::new("ringfold.copies_period");

/// The pass.
pub fn expand_polynomials() -> Arc<dyn Pass> {
    let summary = "Writes polynomials of slot vectors as products and sums, at the least depth.";
    pass::from_fn("expand-polynomials", summary, run)
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let packing = Packing::of(compilation).filter(|_| OwnSlots::of(compilation).is_none());
    let spare = packing.zip(Target::of(compilation)).zip(straight_line(compilation));
    let (mut slots_in_use, ring_slots, periods) = match spare {
        Some(((packing, target), block))
            if Goal::of(compilation).is_some_and(|it| it.flooding.is_none()) =>
        {
            (
                packing.slots,
                1 << (target.log_n - 1),
                periods(&compilation.program, block, &packing)?,
            )
        }
        _ => Default::default(),
    };
    let mut result = PassResult::unchanged();
    let ops: Vec<_> = compilation
        .program
        .walk()
        .filter(|op| op.name() == tensor::POLYNOMIAL)
        .map(|op| op.id())
        .collect();
    for id in ops {
        let (program, op) = (&compilation.program, compilation.program.op(id));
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
        let (series, period) = (Chebyshev::new(coefficients), periods.get(&old).copied());
        let split =
            period.and_then(|period| SideBySide::new(&series, (ring_slots / period).max(1)));
        let (period, is_first) = (period.unwrap_or(1), true);
        let mut slots = Slots {
            compilation,
            before: id,
            ty,
            public,
            argument,
            interval,
            marks,
            period,
            is_first,
        };
        let Ok(mut value) = match split {
            Some(split) => {
                slots_in_use = slots_in_use.max(split.copies() * period);
                let choice = format!("degree {} in {} copies", series.degree(), split.copies());
                let reason = format!(
                    "it then takes about {:.0} products, and not {}",
                    split.work(),
                    series.cost().products
                );
                let location = slots.compilation.program.op(id).location().clone();
                result.decisions.push(DecisionRecord::new("series", choice, reason).at(&location));
                Ok(split.evaluate(&mut slots, argument))
            }
            None => series.evaluate(&mut slots, &argument),
        };
        if value == argument && slots.interval.is_some() {
            let Ok(checked) = slots.add_scalar(&argument, 0.0);
            value = checked;
        }
        compilation.program.replace_op(id, &[value]);
        result.stats.changed += 1;
    }
    if let Some(packing) = Packing::of(compilation).filter(|it| it.slots < slots_in_use) {
        Packing { slots: slots_in_use, ..(*packing).clone() }.store(compilation);
    }
    crate::emit::finish(compilation);
    Ok(result)
}

/// The arithmetic that adds logical operations.
struct Slots<'a> {
    compilation: &'a mut Compilation,
    before: Op,
    ty: Type,
    public: Type,
    argument: Value,
    /// The argument's interval, until an operation carries it.
    interval: Option<Vec<f64>>,
    marks: OperandMarks,
    /// The slots of one copy of the argument, and whether no operation has yet told the copies apart.
    period: usize,
    is_first: bool,
}

type Added = Result<Value, Infallible>;

impl Slots<'_> {
    fn push(&mut self, op: NewOp, ty: Type) -> Value {
        Builder::before(&mut self.compilation.program, self.before).value(op, ty)
    }

    /// `lhs` with one of `numbers` in each copy.
    fn with_numbers(&mut self, kind: logical::Arithmetic, lhs: Value, numbers: &[f64]) -> Value {
        if let [number] = *numbers {
            let Ok(value) = self.with_number(kind, lhs, number);
            return value;
        }
        let slots = numbers.iter().flat_map(|&number| std::iter::repeat_n(number, self.period));
        let slots = ndarray::Array1::from_iter(slots).into_dyn().into_shared();
        let (width, ty) =
            (slots.len(), logical::value_type(Role::Message, &State::shaped([slots.len()])));
        let symbol = bind(self.compilation, "copies", slots);
        let public = self.push(core::material_ref(&symbol), ty);
        let Ok(value) = self.binary(kind, Sides::EncryptedPublic, lhs, public);
        if std::mem::take(&mut self.is_first) {
            self.mark(value, &COPIES_PERIOD, width);
        }
        value
    }

    fn mark(&mut self, value: Value, attribute: &Attribute<usize>, period: usize) {
        let program = &mut self.compilation.program;
        if let Some(id) = program.producer(value).map(|op| op.id()) {
            attribute.set(program.attributes_mut(id), period);
        }
    }

    fn binary(&mut self, kind: logical::Arithmetic, sides: Sides, lhs: Value, rhs: Value) -> Added {
        let mut op = logical::binary(kind, sides, lhs, rhs);
        if let Some(interval) = self.interval.take_if(|_| lhs == self.argument) {
            op = self.marks.on(logical::attr::INTERVAL.on(op, interval));
        }
        Ok(self.push(op, self.ty.clone()))
    }

    fn with_number(&mut self, kind: logical::Arithmetic, lhs: Value, number: f64) -> Added {
        let number = self.push(core::constant(number), self.public.clone());
        self.binary(kind, Sides::EncryptedPublic, lhs, number)
    }
}

impl CopyArithmetic for Slots<'_> {
    type Value = Value;

    fn product(&mut self, a: Value, b: Value) -> Value {
        let Ok(value) = self.multiply(&a, &b);
        value
    }

    fn sum(&mut self, a: Value, b: Value) -> Value {
        let Ok(value) = self.add(&a, &b);
        value
    }

    fn times(&mut self, a: Value, factors: &[f64]) -> Value {
        self.with_numbers(Multiply, a, factors)
    }

    fn plus(&mut self, a: Value, terms: &[f64]) -> Value {
        self.with_numbers(Add, a, terms)
    }

    fn total(&mut self, a: Value, copies: usize) -> Value {
        let total = (0..copies.ilog2()).fold(a, |sum, bit| {
            let moved = self.push(logical::roll(sum, (self.period << bit) as i64), self.ty.clone());
            self.sum(sum, moved)
        });
        self.mark(total, &PERIOD, self.period);
        total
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
