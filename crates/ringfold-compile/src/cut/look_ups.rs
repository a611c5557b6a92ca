//! A look-up by a secret index, as the product of the table with that index in one-hot form.
//!
//! The index into a long table is two one-hot digits, whose outer product is the long form. So a client sends about twice the
//! root of the table's length for each index.

use ringfold_dialects::tensor::{
    self,
    Operation::{self, *},
};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, Op, Result, Value};

use crate::analyses::shapes::Shapes;
use crate::emit::{Emit, snapshot};

/// One digit serves for a table of up to this many rows, or where all indices together then take up to so many slots.
const SHORT_TABLE: usize = 1 << 10;
const FEW_SLOTS: usize = 1 << 17;

/// Rewrites each such look-up in `block` that `is_wanted`, and counts them.
pub(crate) fn to_products(
    compilation: &mut Compilation,
    shapes: &mut Shapes,
    block: Block,
    is_wanted: impl Fn(Op) -> bool,
) -> Result<usize> {
    let mut changed = 0;
    for id in snapshot(compilation, block) {
        let op = compilation.program.op(id);
        let (Ok(Take { axis }), &[table, indices]) = (Operation::of(op), op.operands()) else {
            continue;
        };
        if shapes.is_secret(indices) && is_wanted(id) {
            let mut emit = Emit::before(compilation, shapes, id);
            let rows = look_up(&mut emit, table, indices, axis)?;
            emit.replace(rows);
            changed += 1;
        }
    }
    Ok(changed)
}

fn look_up(emit: &mut Emit<'_>, table: Value, indices: Value, axis: i64) -> Result<Value> {
    let (shape, picked) = (emit.shape(table)?, emit.shape(indices)?);
    let (outer, inner) = shape.split_at(tensor::axis(axis, shape.len()).unwrap_or_default());
    let (count, picks) = (inner[0], picked.iter().product::<usize>());
    let mut digit = |step: usize, width: usize, shape: &[usize]| {
        let digit =
            emit.op(OneHot { count, step, width: (width != count).then_some(width) }, &[indices])?;
        emit.reshape(digit, shape)
    };
    let one_hot = if count <= SHORT_TABLE || picks * count <= FEW_SLOTS {
        digit(1, count, &[picks, count])?
    } else {
        let radix = count.isqrt().next_power_of_two();
        let width = count.div_ceil(radix);
        let digits =
            [digit(radix, width, &[picks, width, 1])?, digit(1, radix, &[picks, 1, radix])?];
        let both = emit.op(Multiply, &digits)?;
        let both = emit.reshape(both, &[picks, width * radix])?;
        emit.op(Slice { axis: 1, start: None, stop: Some(count as i64), step: 1 }, &[both])?
    };
    let (before, after) = (outer.iter().product::<usize>(), inner[1..].iter().product());
    let table = emit.reshape(table, &[before, count, after][usize::from(before == 1)..])?;
    let rows = emit.op(Matmul, &[one_hot, table])?;
    emit.reshape(rows, &[outer, &picked, &inner[1..]].concat())
}
