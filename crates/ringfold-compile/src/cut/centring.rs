//! Scores less their mean, which is all that a softmax tells of them. It takes no level where a layer's weights can do it.

use ringfold_dialects::tensor::{self, Operation, Operation::*};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Op, Result};

use crate::analyses::shapes::Shapes;
use crate::emit::Emit;

/// Takes the mean along `axis` from the first operand of `user`.
pub(super) fn centre(
    compilation: &mut Compilation,
    shapes: &mut Shapes,
    user: Op,
    axis: i64,
) -> Result<()> {
    let program = &compilation.program;
    let scores = program.op(user).operands()[0];
    let shape = shapes.shape(scores).unwrap_or_default();
    let is_last = tensor::axis(axis, shape.len()).is_some_and(|axis| axis + 1 == shape.len());
    let layer = program.producer(scores).filter(|_| is_last && program.uses(scores).len() == 1);
    let Some((layer, Ok(operation))) = layer.map(|op| (op, Operation::of(op))) else {
        return less_mean(compilation, shapes, (user, 0), axis);
    };
    let ranks = layer.operands().iter().skip(1).map(|&it| Some(shapes.constant(it)?.ndim()));
    let (ranks, id) = (ranks.collect::<Option<Vec<_>>>(), layer.id());
    // The axis of the scores in each constant operand.
    let axes: &[i64] = match (operation, ranks.as_deref()) {
        (Linear, Some([2])) => &[0],
        (Linear, Some([2, 1])) => &[0, 0],
        (Matmul, Some([2])) => &[-1],
        (Multiply | Divide, Some([0])) => return centre(compilation, shapes, id, axis),
        (Add | Subtract, Some([0])) => {
            let unshifted = layer.operands()[0];
            compilation.program.replace_op(id, &[unshifted]);
            return centre(compilation, shapes, user, axis);
        }
        (Add | Subtract, Some([1 | 2])) if shapes.shape(layer.operands()[0]) == Some(shape) => {
            centre(compilation, shapes, id, axis)?;
            &[-1]
        }
        _ => return less_mean(compilation, shapes, (user, 0), axis),
    };
    axes.iter().zip(1..).try_for_each(|(&axis, at)| less_mean(compilation, shapes, (id, at), axis))
}

/// The same for any operand of `user`, with operations of its own.
fn less_mean(
    compilation: &mut Compilation,
    shapes: &mut Shapes,
    (user, at): (Op, usize),
    axis: i64,
) -> Result<()> {
    let value = compilation.program.op(user).operands()[at];
    let mut emit = Emit::before(compilation, shapes, user);
    let mean = emit.op(Mean { axes: vec![axis], keepdims: true }, &[value])?;
    let centred = emit.op(Subtract, &[value, mean])?;
    compilation.program.set_operand(user, at, centred);
    Ok(())
}
