//! The passes that ready a source program for lowering: `specialize-integers` and `simplify`.

use std::sync::Arc;

use ringfold_dialects::tensor::{self, Operation};
use ringfold_dialects::{Interval, ProgramMetadata, Role, ckks, core};
use ringfold_ir::pass::{self, Compilation, Pass, PassResult};
use ringfold_ir::passes::{eliminate_dead_values, reuse_intermediates};
use ringfold_ir::standard::{arith, builtin};
use ringfold_ir::{Attr, Builder, NewOp, Op, OpRef, Position, Program, Result, TypeKind};

use crate::emit::{finish, snapshot, straight_line};
use crate::goal::Goal;

/// The pass that fixes each integer argument on which all examples agree, so that the loops and branches which it
/// steers can be flattened. Its bounds then admit no other value.
pub fn specialize_integers() -> Arc<dyn Pass> {
    pass::from_fn(
        "specialize-integers",
        "Fixes the integer arguments on which all examples agree.",
        specialize,
    )
}

fn specialize(compilation: &mut Compilation) -> Result<PassResult> {
    let block = compilation
        .program
        .function(compilation.entry())
        .ok()
        .and_then(|function| function.entry_block(0));
    let (Some(goal), Some(block)) = (Goal::of(compilation), block) else {
        return Ok(PassResult::unchanged());
    };
    let names = compilation.program.input_names(compilation.entry())?;
    let program = &mut compilation.program;
    let mut changed = 0;
    for (index, argument) in program.arguments(block).to_vec().into_iter().enumerate() {
        let (ty, seen) = (
            program.type_of(argument).clone(),
            Interval::of(goal.examples.iter().filter_map(|example| example.get(index)).flatten()),
        );
        if matches!(ty.kind(), TypeKind::Int(..) | TypeKind::Index)
            && !goal.examples.is_empty()
            && seen.width() == 0.0
            && goal.ranges.iter().all(|(name, _)| *name != names[index])
        {
            let constant = NewOp::new(arith::CONSTANT)
                .property("value", Attr::int(seen.low as i64, ty.clone()));
            let constant = Builder::new(program, Position::Start(block)).value(constant, ty);
            program.replace_all_uses(argument, constant);
            changed += 1;
        }
    }
    Ok(PassResult::changed(changed))
}

/// The pass that removes casts between levels, repeated work and dead work. A function that holds CKKS operations is
/// somebody's schedule, and loses only its casts.
pub fn simplify() -> Arc<dyn Pass> {
    pass::from_fn(
        "simplify",
        "Removes casts between levels, and repeated and dead work outside a CKKS schedule.",
        run,
    )
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let Some(block) = straight_line(compilation) else { return Ok(PassResult::unchanged()) };
    let mut casts = 0;
    for id in snapshot(compilation, block) {
        let (program, op) = (&compilation.program, compilation.program.op(id));
        if let (builtin::CAST, &[from], &[to]) = (op.name(), op.operands(), op.results()) {
            let [before, after] = [from, to].map(|value| Role::of(program.type_of(value)));
            let is_alike = before.zip(after).is_some_and(|(before, after)| {
                (before == Role::Encrypted) == (after == Role::Encrypted)
            });
            // A public value that a cast calls a plaintext is still to be encoded by whoever takes it.
            if is_alike && (after != Some(Role::Plaintext) || before == after) {
                compilation.program.replace_op(id, &[from]);
                casts += 1;
            }
        }
    }
    casts += snapshot(compilation, block)
        .into_iter()
        .filter(|&id| read_in_place(&mut compilation.program, id))
        .count();
    finish(compilation);
    let mut result = PassResult::changed(casts);
    if !compilation.program.walk().any(|op| op.dialect() == ckks::DIALECT) {
        for pass in [reuse_intermediates(), eliminate_dead_values()] {
            result.merge(pass.run(compilation)?);
        }
    }
    Ok(result)
}

/// Makes `x @ w.T` one operation if `w` is a material, so that no run and no file has a transposed copy of it.
fn read_in_place(program: &mut Program, id: Op) -> bool {
    let op = program.op(id);
    let (tensor::MATMUL, &[value, transposed], &[result]) =
        (op.name(), op.operands(), op.results())
    else {
        return false;
    };
    let swaps = |op: &OpRef<'_>| matches!(Operation::of(*op), Ok(Operation::Permute { axes }) if axes == [1, 0]);
    let weights =
        program.producer(transposed).filter(swaps).and_then(|op| op.operands().first().copied());
    let Some(weights) = weights
        .filter(|&it| program.producer(it).is_some_and(|op| op.name() == core::MATERIAL_REF))
    else {
        return false;
    };
    let ty = program.type_of(result).clone();
    let product = Builder::before(program, id).value(Operation::Linear.to_op([value, weights]), ty);
    program.replace_op(id, &[product]);
    true
}
