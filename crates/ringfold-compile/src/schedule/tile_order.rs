//! Orders the operations on single tiles so that few ciphertexts are in memory at once.
//!
//! An operation runs when something needs its result, so one tile goes through a whole polynomial before the next starts.
//! One that is the last to read a ciphertext runs as soon as it can, since it frees as much as it takes.

use ringfold_dialects::{ckks, is_secret};
use ringfold_ir::{Block, Effect, Op, OpRef, Position, Program, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// The values that `op` and its regions take.
fn inputs<'p>(op: OpRef<'p>) -> impl Iterator<Item = Value> + 'p {
    op.walk().flat_map(OpRef::operands).copied()
}

struct Order<'p> {
    program: &'p Program,
    block: Block,
    done: FxHashSet<Op>,
    ops: Vec<Op>,
    /// The operations that give a secret and have yet to read each ciphertext.
    readers: FxHashMap<Value, FxHashSet<Op>>,
}

/// Reorders `block`, and erases the work that nothing needs. Operations with effects keep their order.
pub(super) fn order_for_memory(program: &mut Program, block: Block) {
    let has_effect = |op: &OpRef<'_>| {
        op.next().is_none()
            || op
                .spec()
                .is_none_or(|spec| !matches!(spec.effect_of(*op), Effect::Pure | Effect::RngWrite))
    };
    let roots = Vec::from_iter(program.ops(block).filter(has_effect).map(OpRef::id));
    let (done, ops, readers) = Default::default();
    let mut order = Order { program, block, done, ops, readers };
    roots.iter().for_each(|&root| order.demand(root));
    order.done.clear();
    for op in std::mem::take(&mut order.ops).into_iter().map(|op| program.op(op)) {
        if !has_effect(&op) && op.result_types().any(is_secret) {
            for value in inputs(op).filter(|&value| is_secret(program.type_of(value))) {
                order.readers.entry(value).or_default().insert(op.id());
            }
        }
    }
    roots.iter().for_each(|&root| order.demand(root));
    let Order { ops, done, .. } = order;
    let unneeded =
        Vec::from_iter(program.ops(block).map(OpRef::id).filter(|op| !done.contains(op)));
    unneeded.into_iter().rev().for_each(|op| program.erase_op(op));
    for op in ops {
        program.move_op(op, Position::End(block));
    }
}

impl Order<'_> {
    /// The operations that must still run before `op`, each with whether it gives a secret.
    fn lacking(&self, op: Op) -> impl Iterator<Item = (Op, bool)> {
        inputs(self.program.op(op)).filter_map(|value| {
            let producer =
                self.program.producer(value).filter(|it| it.block() == Some(self.block))?.id();
            (!self.done.contains(&producer))
                .then(|| (producer, is_secret(self.program.type_of(value))))
        })
    }

    fn demand(&mut self, root: Op) {
        let mut open = vec![(root, false)];
        while let Some((op, is_ready)) = open.pop() {
            if self.done.contains(&op) {
                continue;
            }
            if !is_ready {
                let lacking = Vec::from_iter(self.lacking(op).map(|it| (it.0, false)));
                open.extend([(op, true)].into_iter().chain(lacking.into_iter().rev()));
                continue;
            }
            self.done.insert(op);
            self.ops.push(op);
            let mut freeing = Vec::new();
            for value in inputs(self.program.op(op)) {
                let Some(readers) = self.readers.get_mut(&value) else { continue };
                if readers.remove(&op) && readers.len() == 1 {
                    freeing.extend(readers.iter().copied());
                }
            }
            for readers in
                self.program.op(op).results().iter().filter_map(|it| self.readers.get(it))
            {
                let is_lower = |reader: &Op| self.program.op(*reader).name() == ckks::MOD_SWITCH;
                freeing.extend(
                    readers.iter().copied().filter(|it| readers.len() == 1 || is_lower(it)),
                );
            }
            freeing.retain(|&it| {
                self.program.op(it).results().len() == 1 && !self.lacking(it).any(|it| it.1)
            });
            open.extend(freeing.into_iter().map(|op| (op, false)));
        }
    }
}
