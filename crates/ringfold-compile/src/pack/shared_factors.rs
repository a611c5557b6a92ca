//! Moves a factor into the weights of a layer whose result has several users.
//!
//! A result with several users is really computed, so `f * y` would take a level of its own, as it does before every
//! polynomial. Where all other users of `y` are layers too, the first layer gives `f * y`, and they take `1 / f` into their weights.

use ringfold_dialects::State;
use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, Op, OpRef, Result, Value};

use crate::analyses::shapes::Shapes;
use crate::emit::{Emit, snapshot};
use crate::prepare::UNFUSED;

/// A product of a layer's result with a number.
struct Scaling {
    shared: Value,
    factor: f64,
    /// The sums with constants between the two, from the last to the first.
    shifts: Vec<Op>,
}

/// Moves each such factor in `block`.
pub(super) fn fold(compilation: &mut Compilation, shapes: &mut Shapes, block: Block) -> Result<()> {
    for id in snapshot(compilation, block) {
        let Some(Scaling { shared, factor, shifts }) = scaling(compilation.program.op(id), shapes)
        else {
            continue;
        };
        let program = &compilation.program;
        let (first, users) = (*shifts.last().unwrap_or(&id), program.uses(shared).to_vec());
        let Some(next) = program.producer(shared).and_then(OpRef::next).map(OpRef::id) else {
            continue;
        };
        let scaled = Emit::before(compilation, shapes, next).affine(shared, factor, 0.0)?;
        for user in users {
            let undoing = if user.op == first { 1.0 } else { factor.recip() };
            let value = Emit::before(compilation, shapes, user.op).affine(scaled, undoing, 0.0)?;
            compilation.program.set_operand(user.op, 0, value);
        }
        for shift in shifts {
            let term = compilation.program.op(shift).operands()[1];
            let term = Emit::before(compilation, shapes, shift).affine(term, factor, 0.0)?;
            compilation.program.set_operand(shift, 1, term);
        }
        let value = compilation.program.op(id).operands()[0];
        compilation.program.replace_op(id, &[value]);
    }
    Ok(())
}

/// The operation that `op` is, if it takes a secret and then constants, and nothing asks for its result as it stands.
fn with_constants(op: OpRef<'_>, shapes: &Shapes) -> Option<Operation> {
    let (&first, others) = op.operands().split_first()?;
    let is_free = op.attr(UNFUSED.name()).is_none()
        && op.result_types().all(|ty| State::of(ty).layout.is_none());
    let are_constant = others.iter().all(|&it| shapes.constant(it).is_some());
    Operation::of(op).ok().filter(|_| is_free && shapes.is_secret(first) && are_constant)
}

fn is_layer(op: OpRef<'_>, shapes: &Shapes) -> bool {
    matches!(with_constants(op, shapes), Some(Linear | Matmul | Conv { .. }))
}

fn is_shift(op: OpRef<'_>, shapes: &Shapes) -> bool {
    matches!(with_constants(op, shapes), Some(Add | Subtract))
}

/// The scaling that `op` ends, if the layers around it can take its factor.
fn scaling(op: OpRef<'_>, shapes: &Shapes) -> Option<Scaling> {
    let program = op.program();
    with_constants(op, shapes).filter(|operation| *operation == Multiply)?;
    // A whole factor takes no level.
    let factor =
        shapes.uniform(op.operands()[1]).filter(|it| it.is_normal() && it.fract() != 0.0)?;
    let is_sole = |value: Value| program.uses(value).len() == 1;
    let (mut first, mut shifts) = (op, Vec::new());
    while is_sole(first.operands()[0]) {
        first = program.producer(first.operands()[0]).filter(|&it| is_shift(it, shapes))?;
        shifts.push(first.id());
    }
    let shared = first.operands()[0];
    let mut source = program.producer(shared)?;
    while is_shift(source, shapes) && is_sole(source.operands()[0]) {
        source = program.producer(source.operands()[0])?;
    }
    let others = program.uses(shared).iter().filter(|user| user.op != first.id());
    let mut layers = others.map(|user| program.op(user.op)).chain([source]);
    let keeps_shape = shapes.shape(shared) == shapes.shape(op.results()[0]);
    (keeps_shape && layers.all(|it| is_layer(it, shapes))).then_some(Scaling {
        shared,
        factor,
        shifts,
    })
}
