//! Stage 2: brings a source to one block of simple tensor operations, with its public work folded.

pub(crate) mod decompose_operations;
pub(crate) mod encode_columns;
pub(crate) mod fold_constants;
pub(crate) mod fold_masks;
pub(crate) mod raise_to_ckks;
pub(crate) mod recognize_functions;
pub(crate) mod simplify;

use ringfold_dialects::{Attribute, Role, State, semantic, tensor};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, Result, Tensor, Value};
use rustc_hash::FxHashMap;

use crate::analyses::range::{observe, values_on};
use crate::analyses::shapes::Shapes;
use crate::emit::{finish, snapshot, straight_line, sweep, write_shapes};
use crate::goal::Goal;

/// The `[low, high]` to fit a function on, where the pass that added it knows better than a measurement.
pub(crate) const ARGUMENT_RANGE: Attribute<Vec<f64>> = Attribute::new("ringfold.argument_range");

/// Marks a linear operation whose result is really computed, since a map after it has few diagonals only from there.
pub(crate) const UNFUSED: Attribute<bool> = Attribute::new("ringfold.unfused");

/// The block of the entry function with its shapes, if it is straight-line and has operations of the tensor dialect.
///
/// Shapes that the types leave open come from a run on the first example. If that does not fit, there is no block:
/// `calibrate` says what is wrong.
fn shaped_block(compilation: &mut Compilation) -> Result<Option<(Block, Shapes)>> {
    let program = &compilation.program;
    let has_tensors = |&block: &Block| program.ops(block).any(|op| op.dialect() == tensor::DIALECT);
    let Some(block) = straight_line(compilation).filter(has_tensors) else { return Ok(None) };
    let (arguments, goal) = (program.arguments(block), Goal::of(compilation));
    let declared = |&value: &Value| State::of(program.type_of(value)).shape;
    let is_open =
        |value: &Value| Role::of(program.type_of(*value)).is_some() && declared(value).is_none();
    let any_open =
        arguments.iter().chain(program.ops(block).flat_map(|op| op.results())).any(is_open);
    if let Some(example) = goal.as_ref().and_then(|goal| goal.examples.first())
        && any_open
    {
        let given = Vec::from_iter(
            arguments.iter().copied().zip(example.iter().map(|it| it.shape().to_vec())),
        );
        let fits =
            given.iter().all(|(value, shape)| declared(value).is_none_or(|own| own == *shape));
        let seen = observe(
            compilation,
            std::slice::from_ref(example),
            |seen: &mut FxHashMap<_, _>, _, value, tensor| {
                seen.insert(value, tensor.shape().to_vec());
                Ok(())
            },
        );
        let (true, Ok((_, seen))) = (fits, seen) else { return Ok(None) };
        write_shapes(compilation, seen.into_iter().chain(given));
    }
    Ok(Some((block, Shapes::of(compilation)?)))
}

/// What `value` holds on each example. There is nothing without examples, or where they do not run.
fn on_examples(compilation: &Compilation, value: Value) -> Vec<Tensor> {
    let Some(goal) = Goal::of(compilation) else { return Vec::new() };
    let seen = values_on(compilation, &goal.examples, &[value]);
    seen.ok().and_then(|mut seen| seen.remove(&value)).unwrap_or_default()
}

/// Ends a pass that has rewritten `block`: erases the tensor operations and the public work that nothing uses now.
fn tidy(compilation: &mut Compilation, block: Block) {
    for id in snapshot(compilation, block).into_iter().rev() {
        let (program, op) = (&compilation.program, compilation.program.op(id));
        let is_unused = op.results().iter().all(|&result| program.uses(result).is_empty());
        if is_unused && op.is_pure() && [semantic::DIALECT, tensor::DIALECT].contains(&op.dialect())
        {
            compilation.program.erase_op(id);
        }
    }
    sweep(compilation, block);
    finish(compilation);
}
