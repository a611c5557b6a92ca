//! `lower-torch-calls`: a Torch call on secrets whose exact target is known becomes the operation that it means.
//!
//! A call that one of the user's handlers covers stays as it is.

use std::sync::Arc;

use ringfold_dialects::torch::{self, Call, Meaning};
use ringfold_dialects::{Role, State, core, is_secret, semantic};
use ringfold_ir::interp::Interpreter;
use ringfold_ir::pass::{self, Compilation, Pass, PassResult};
use ringfold_ir::{Builder, OpRef, Result};

use crate::ClearExtensions;

/// The pass.
pub fn lower_torch_calls() -> Arc<dyn Pass> {
    let summary = "Turns Torch calls of known targets on secrets into tensor operations.";
    pass::from_fn("lower-torch-calls", summary, run)
}

/// Whether `op` is a Torch call on secrets that compiles without a handler.
pub fn is_lowerable_torch_call(op: OpRef<'_>) -> bool {
    meaning(op).is_some()
}

fn meaning(op: OpRef<'_>) -> Option<Meaning> {
    let is_call = matches!(op.name(), torch::CALL | torch::TENSOR_CALL);
    let on_secrets =
        op.operand_types().any(is_secret) && op.result_types().map(is_secret).eq([true]);
    (is_call && on_secrets).then(|| Call::of(op).ok()?.meaning().ok())?
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let tables =
        ClearExtensions::of(compilation).map(|tables| tables.0.clone()).unwrap_or_default();
    let handlers = tables.into_iter().fold(Interpreter::new(["main"]), Interpreter::overlay);
    let program = &mut compilation.program;
    let lowered = |op| Some((op, meaning(op).filter(|_| !handlers.covers(op))?));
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
