//! The work that a client does before it encrypts: one-hot digits of indices, and what needs no weights but shared ones.

use ringfold_dialects::tensor::{self, Operation::*};
use ringfold_ir::{Block, Op, OpRef, Program, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::constants::Constants;
use crate::analyses::shapes::Shapes;
use crate::prepare::encode_columns::is_encoding;

/// The operations of `block` that take a shared weight or follow one, and need nothing that a client lacks.
pub(super) fn shared_work(
    program: &Program,
    block: Block,
    shapes: &Shapes,
    constants: &Constants,
) -> FxHashSet<Op> {
    // Whether each value that a client can compute follows a shared weight.
    let mut known: FxHashMap<Value, bool> =
        program.arguments(block).iter().map(|&it| (it, false)).collect();
    let mut shared = Vec::new();
    for op in program.ops(block).filter(|&op| shapes.takes_secret(op)) {
        let secrets = op.operands().iter().filter(|&&it| shapes.is_secret(it));
        let follows = secrets.map(|it| known.get(it).copied()).collect::<Option<Vec<_>>>();
        if let Some(follows) = follows.filter(|_| constants.allow(op, shapes).is_some()) {
            let is_shared = follows.contains(&true) || constants.are_shared_with(op);
            known.insert(op.results()[0], is_shared);
            shared.extend(is_shared.then_some(op));
        }
    }
    with_sources(shared, shapes)
}

/// The operations of `block` that encode a table's cells, or give one-hot digits of the arguments or of the results of those that have `moved`.
pub(super) fn encodings(
    program: &Program,
    block: Block,
    (shapes, constants): (&Shapes, &Constants),
    moved: &FxHashSet<Op>,
) -> FxHashSet<Op> {
    let mut known: FxHashSet<Value> = program.arguments(block).iter().copied().collect();
    let mut digits = Vec::new();
    for op in program.ops(block).filter(|&op| shapes.takes_secret(op)) {
        let is_known = op.operands().iter().all(|it| known.contains(it) || !shapes.is_secret(*it));
        let encodes = constants.allow(op, shapes).filter(|_| is_known).is_some_and(|operation| {
            matches!(operation, Add | Subtract | Multiply | Negate | Round { .. })
                || operation.moves_elements()
        });
        if encodes || moved.contains(&op.id()) {
            known.extend(op.results());
        }
        let is_marked = is_encoding(op);
        digits.extend((is_marked || is_known && op.name() == tensor::ONE_HOT).then_some(op));
    }
    with_sources(digits, shapes)
}

/// `ops`, and all that their secret operands come from.
fn with_sources(mut ops: Vec<OpRef<'_>>, shapes: &Shapes) -> FxHashSet<Op> {
    let mut all = FxHashSet::default();
    while let Some(op) = ops.pop() {
        if all.insert(op.id()) {
            let secrets = op.operands().iter().filter(|&&it| shapes.is_secret(it));
            ops.extend(secrets.filter_map(|&it| op.program().producer(it)));
        }
    }
    all
}
