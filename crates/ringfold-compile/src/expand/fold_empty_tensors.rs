//! `fold-empty-tensors`: a secret with no elements becomes a public constant.
//!
//! It holds nothing to hide, and it has no range and no layout, so no later pass need know of it. What follows from
//! such tensors alone, as their sum does, turns public too. The shapes are those that `calibrate` writes on the types.

use std::sync::Arc;

use ringfold_dialects::tensor::Operation;
use ringfold_dialects::{Role, State, is_secret, semantic, tensor_shape};
use ringfold_ir::Result;
use ringfold_ir::pass::{self, Compilation, Pass, PassResult};
use ringfold_ir::passes::eliminate_dead_values;
use rustc_hash::FxHashSet;

use crate::analyses::shapes::Shapes;
use crate::emit::{Emit, finish, snapshot, straight_line};

/// The pass.
pub fn fold_empty_tensors() -> Arc<dyn Pass> {
    pass::from_fn("fold-empty-tensors", "Replaces each secret with no elements by a constant.", run)
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let Some(block) = straight_line(compilation) else { return Ok(PassResult::unchanged()) };
    let mut made_public = FxHashSet::default();
    for id in snapshot(compilation, block) {
        let (program, op) = (&compilation.program, compilation.program.op(id));
        let &[result] = op.results() else { continue };
        let ty = program.type_of(result);
        let Some(shape) = tensor_shape(ty).filter(|_| is_secret(ty)) else { continue };
        if shape.contains(&0) {
            let mut shapes = Shapes::default();
            let mut emit = Emit::before(compilation, &mut shapes, id);
            let empty = emit.tensor(&shape, Vec::new())?;
            emit.replace(empty);
            made_public.insert(empty);
        } else if op.operands().iter().any(|operand| made_public.contains(operand))
            && !op.operands().iter().any(|&operand| is_secret(program.type_of(operand)))
            && Operation::of(op).is_ok()
        {
            let public = semantic::value_type(Role::Message, &State::shaped(shape));
            compilation.program.set_type(result, public);
            made_public.insert(result);
        }
    }
    if made_public.is_empty() {
        return Ok(PassResult::unchanged());
    }
    finish(compilation);
    let mut result = PassResult::changed(made_public.len());
    result.merge(eliminate_dead_values().run(compilation)?);
    Ok(result)
}
