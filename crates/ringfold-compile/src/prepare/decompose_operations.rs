//! `decompose-operations`: replaces each composite operation, such as an einsum or attention, by its recipe.
//!
//! The recipes are the tensor dialect's, and are also those operations' clear meanings. A slice of a stack then becomes
//! a stack of fewer operands, so that taking the last state of a recurrent layer costs nothing.

use std::sync::Arc;

use ringfold_dialects::tensor::{self, Operation, StepKind};
use ringfold_ir::pass::{self, Compilation, Pass, PassResult};
use ringfold_ir::{OpRef, Result, Value};

use super::simplify::simplify;
use super::{shaped_block, tidy};
use crate::emit::{Emit, snapshot};

/// The pass.
pub fn decompose_operations() -> Arc<dyn Pass> {
    let summary = "Writes einsum, attention, norms and other composite operations in simpler ones.";
    pass::from_fn("decompose-operations", summary, run)
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let mut result = PassResult::unchanged();
    let Some((block, mut shapes)) = shaped_block(compilation)? else { return Ok(result) };
    for id in snapshot(compilation, block) {
        let op = compilation.program.op(id);
        let sizes: Option<Vec<_>> = op.operands().iter().map(|&it| shapes.shape(it)).collect();
        let operation = Operation::of(op).ok().filter(|_| op.dialect() == tensor::DIALECT);
        let (Some(operation), Some(sizes)) = (operation, sizes) else { continue };
        let recipe = operation.recipe(&sizes).map_err(|error| error.at(op.location()))?;
        let (operands, parts) = (op.operands().to_vec(), sliced_stack(op, &operation));
        let is_recurrent = op.name() == tensor::RECURRENT && shapes.is_secret(operands[0]);
        let mut emit = Emit::before(compilation, &mut shapes, id);
        let value = match (recipe, parts) {
            (Some(recipe), _) => recipe.follow(&operands, |step| match step {
                StepKind::Constant(tensor) => Ok(emit.constant(tensor)),
                // A recurrent layer mostly starts from zeros, and the gates that they multiply need no fit.
                StepKind::Apply(Operation::Multiply, operands)
                    if is_recurrent
                        && emit.shapes.uniform(operands[1]) == Some(0.0)
                        && emit.shape(operands[1])?.len() == 2 =>
                {
                    Ok(operands[1])
                }
                StepKind::Apply(operation, operands) => emit.op(operation.clone(), &operands),
            })?,
            (None, Some(parts)) if parts.iter().any(|&part| emit.shapes.is_secret(part)) => {
                emit.op(Operation::Stack { axis: 0 }, &parts)?
            }
            _ => continue,
        };
        emit.replace(value);
        result.stats.changed += 1;
    }
    if result.stats.changed > 0 {
        tidy(compilation, block);
        // Recipes repeat each other's steps, as two norms of one value do.
        simplify().run(compilation)?;
    }
    Ok(result)
}

/// The operands of a stack that `op` takes from it, if it slices the axis that the stack made.
fn sliced_stack(op: OpRef<'_>, operation: &Operation) -> Option<Vec<Value>> {
    let Operation::Slice { axis: 0, .. } = operation else { return None };
    let stack = op.program().producer(op.operands()[0])?;
    let Ok(Operation::Stack { axis: 0 }) = Operation::of(stack) else { return None };
    let places = ndarray::Array1::from_iter((0..stack.operands().len()).map(|place| place as f64));
    let taken = operation.apply(&[places.into_dyn().into_shared()]).ok()?;
    Some(taken.iter().map(|&place| stack.operands()[place as usize]).collect())
}
