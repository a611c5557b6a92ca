//! Merges the repeats that `reuse-intermediates` leaves, so that two spellings of one exponent are one value.
//!
//! That pass takes no material for a constant. So it keeps both `x[:, 0]` of `exp(x[:, 0]) / (1 + exp(x[:, 0]))`, since
//! each has its own table of indices. Here constants are compared by their elements, and `b - a` is `-(a - b)`.

use std::hash::{Hash, Hasher};

use ringfold_dialects::tensor::Operation;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, Result, Tensor, Value};
use rustc_hash::FxHashMap;

use crate::analyses::shapes::Shapes;
use crate::emit::{Emit, snapshot};
use crate::prepare::ARGUMENT_RANGE;

#[derive(Clone, PartialEq)]
enum Operand {
    Constant(Tensor),
    Varying(Value),
}

// A constant that holds NaN equals nothing, and so is never merged.
impl Eq for Operand {}

impl Hash for Operand {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            // Adding 0 gives the two zeros, which are equal, the same bits.
            Self::Constant(tensor) => tensor.iter().for_each(|x| (x + 0.0).to_bits().hash(state)),
            Self::Varying(value) => value.hash(state),
        }
    }
}

/// Merges the repeated tensor operations on secrets in `block`, and counts them.
pub(super) fn merge(
    compilation: &mut Compilation,
    shapes: &mut Shapes,
    block: Block,
) -> Result<usize> {
    let mut earlier: FxHashMap<(String, Vec<Operand>), Value> = FxHashMap::default();
    let mut merged = 0;
    for id in snapshot(compilation, block) {
        let op = compilation.program.op(id);
        let is_plain =
            op.is_pure() && shapes.takes_secret(op) && op.attr(ARGUMENT_RANGE.name()).is_none();
        let Some(operation) = Operation::of(op).ok().filter(|_| is_plain) else { continue };
        let operand = |&value: &Value| {
            shapes.constant(value).cloned().map_or(Operand::Varying(value), Operand::Constant)
        };
        let key = (format!("{operation:?}"), Vec::from_iter(op.operands().iter().map(operand)));
        let turned = || (key.0.clone(), key.1.iter().rev().cloned().collect::<Vec<_>>());
        let opposite = (operation == Operation::Subtract).then(turned);
        if let Some(&same) = earlier.get(&key) {
            compilation.program.replace_op(id, &[same]);
        } else if let Some(&opposite) = opposite.and_then(|key| earlier.get(&key)) {
            let mut emit = Emit::before(compilation, shapes, id);
            let value = emit.op(Operation::Negate, &[opposite])?;
            emit.replace(value);
            earlier.insert(key, value);
        } else {
            earlier.insert(key, op.results()[0]);
            continue;
        }
        merged += 1;
    }
    Ok(merged)
}
