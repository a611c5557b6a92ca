//! `raise-to-ckks`: opens fusion regions, and turns RNS operations that are whole CKKS operations back into those.
//!
//! It undoes `fuse-elementwise`, so that a compiled program can be compiled again. A program with any other RNS
//! operation is tied to its primes, and stays as it is.

use std::sync::Arc;

use ringfold_dialects::fusion::is_selected;
use ringfold_dialects::{Role, State, ckks, core, fusion, rns};
use ringfold_ir::pass::{self, Compilation, Pass, PassResult};
use ringfold_ir::{Op, OpRef, Position, Program, Result, Type, Value};

/// The pass.
pub fn raise_to_ckks() -> Arc<dyn Pass> {
    pass::from_fn(
        "raise-to-ckks",
        "Opens fusion regions, and turns their element-wise RNS operations back into CKKS ones.",
        run,
    )
}

fn is_named(ty: &Type, name: &str) -> bool {
    ty.as_open().is_some_and(|(held, _)| held == name)
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let program = &mut compilation.program;
    let is_whole = |op: OpRef<'_>| {
        let mut types = op.operand_types().chain(op.result_types());
        rns::ckks_counterpart(op.name()).is_some()
            && !is_selected(op)
            && types.all(|ty| Role::of(ty).is_some() || is_named(ty, rns::PARAMETERS))
    };
    let takes_bundle = |op: OpRef<'_>| {
        let arguments = op.entry_block(0).map_or(&[][..], |block| program.arguments(block));
        arguments.iter().any(|&value| is_named(program.type_of(value), rns::BUNDLE))
    };
    if program.walk().any(|op| rns::is_on_residues(op) && !is_whole(op))
        || program.functions().any(takes_bundle)
    {
        return Ok(PassResult::unchanged());
    }
    let ids = |keep: fn(OpRef<'_>) -> bool| -> Vec<Op> {
        program.walk().filter(|&op| keep(op)).map(OpRef::id).collect()
    };
    let regions = ids(|op| op.name() == fusion::EXECUTE && !is_selected(op));
    let lowered = ids(rns::is_on_residues);
    regions.iter().for_each(|&region| open(program, region));
    lowered.iter().for_each(|&op| raise(program, op));
    Ok(PassResult::changed(regions.len() + lowered.len()))
}

/// Puts the operations of `region` in its place.
fn open(program: &mut Program, region: Op) {
    let Some(block) = program.op(region).entry_block(0) else { return };
    let mut ops: Vec<_> = program.ops(block).map(OpRef::id).collect();
    let Some(end) = ops.pop() else { return };
    let (arguments, operands) = (program.arguments(block), program.op(region).operands());
    let pairs: Vec<_> = arguments.iter().copied().zip(operands.iter().copied()).collect();
    for (argument, operand) in pairs {
        program.replace_all_uses(argument, operand);
    }
    for op in ops {
        program.move_op(op, Position::Before(region));
    }
    let results = program.op(end).operands().to_vec();
    program.replace_op(region, &results);
}

fn raise(program: &mut Program, id: Op) {
    let op = program.op(id);
    let Some(name) = rns::ckks_counterpart(op.name()) else { return };
    let (moduli, operands): (Vec<Value>, Vec<Value>) =
        op.operands().iter().partition(|&&value| is_named(program.type_of(value), rns::PARAMETERS));
    for value in [operands.clone(), op.results().to_vec()].concat() {
        let ty = program.type_of(value);
        if is_named(ty, rns::BUNDLE) {
            let State { depth, domain, component_count: components, .. } = State::of(ty);
            let state = State { depth, domain, components, ..State::default() };
            let is_plaintext = Role::of(ty) == Some(Role::Plaintext);
            let name = if is_plaintext { ckks::PLAINTEXT } else { ckks::CIPHERTEXT };
            program.set_type(value, state.to_type(name));
        }
    }
    program.rename_op(id, name);
    program.set_operands(id, &operands);
    for value in moduli {
        let reference = program.producer(value).filter(|op| op.name() == core::MATERIAL_REF);
        if let Some(unused) = reference.map(OpRef::id).filter(|_| program.uses(value).is_empty()) {
            program.erase_op(unused);
        }
    }
}
