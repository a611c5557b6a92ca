//! `lower-torch-calls`: a Torch call on secrets whose exact target is known becomes the operation that it means.
//!
//! A call that one of the user's handlers covers stays as it is.

use std::sync::Arc;

use ringfold_dialects::{Role, State, core, semantic, torch};
use ringfold_ir::interp::Interpreter;
use ringfold_ir::pass::{self, Compilation, Pass, PassResult};
use ringfold_ir::{Builder, Result};

use crate::analyses::clear_run::ClearExtensions;

/// The pass.
pub fn lower_torch_calls() -> Arc<dyn Pass> {
    let summary = "Turns Torch calls of known targets on secrets into tensor operations.";
    pass::from_fn("lower-torch-calls", summary, run)
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let tables =
        ClearExtensions::of(compilation).map(|tables| tables.0.clone()).unwrap_or_default();
    let handlers = tables.into_iter().fold(Interpreter::new(["main"]), Interpreter::overlay);
    let program = &mut compilation.program;
    let lowered = |op| Some((op, torch::lowered_meaning(op).filter(|_| !handlers.covers(op))?));
    let calls: Vec<_> =
        program.walk().filter_map(lowered).map(|(op, meaning)| (op.id(), meaning)).collect();
    for (op, meaning) in &calls {
        let call = program.op(*op);
        let (given, ty) = (call.operands().to_vec(), program.type_of(call.results()[0]).clone());
        let mut builder = Builder::before(program, *op);
        let public = semantic::value_type(Role::Static, &State::shaped([]));
        let number = |number| builder.value(core::constant(number), public.clone());
        let operands = meaning.operands(&given, number)?;
        let value = builder.value(meaning.operation.to_op(operands), ty);
        program.replace_op(*op, &[value]);
    }
    Ok(PassResult::changed(calls.len()))
}
