//! Common subexpressions: a pure operation is replaced by an equal one that dominates it.
//!
//! Nothing is reused across the edge of an isolated or unknown operation. An operation whose result may be changed
//! in place is never merged, and one whose operand may be is merged only within a stretch where nothing can change.

use std::sync::Arc;

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::effect;
use super::mutations::{may_mutate, mutable_values};
use crate::pass::{self, Pass, PassResult};
use crate::{Block, Dict, DominatorTree, Effect, Name, Op, OpRef, Program, Trait, Type, Value};

/// The pass `reuse-intermediates`.
pub fn reuse_intermediates() -> Arc<dyn Pass> {
    let summary = "Compute each pure expression once, where an equal one dominates it";
    pass::from_fn("reuse-intermediates", summary, |compilation| {
        Ok(PassResult::changed(reuse(&mut compilation.program)))
    })
}

/// All that decides the results of a pure operation.
#[derive(PartialEq, Eq, Hash)]
struct Expression {
    name: Name,
    operands: SmallVec<[Value; 4]>,
    types: SmallVec<[Type; 1]>,
    properties: Dict,
    attributes: Dict,
    /// The nearest owner that nothing is reused across.
    scope: Op,
    /// The stretch in which it was computed, if an operand may change.
    stretch: Option<usize>,
}

enum Task {
    /// Visit an operation and those after it, in the scope of an isolated operation.
    Ops(Op, Op),
    Enter(Block, Op),
    /// All that the block dominates has been visited.
    Leave(Block),
}

/// Walks down the dominator trees. An entry of the table counts only while the walk is below its block.
fn reuse(program: &mut Program) -> usize {
    let mutable = mutable_values(program);
    let mut available: FxHashMap<Expression, Op> = FxHashMap::default();
    let mut open = SecondaryMap::<Block, bool>::new();
    let (mut stretch, mut merged) = (0, 0);
    let mut tasks = vec![Task::Ops(program.module().id(), program.module().id())];
    while let Some(task) = tasks.pop() {
        let (op, scope) = match task {
            Task::Ops(op, scope) => (program.op(op), scope),
            Task::Enter(block, scope) => {
                open[block] = true;
                stretch += 1;
                tasks.extend(program.first_op(block).map(|op| Task::Ops(op.id(), scope)));
                continue;
            }
            Task::Leave(block) => {
                open[block] = false;
                stretch += 1;
                continue;
            }
        };
        tasks.extend(op.next().map(|next| Task::Ops(next.id(), scope)));
        tasks.extend(nested_tasks(op, scope).into_iter().rev());
        stretch += usize::from(may_mutate(op));
        let Some(expression) = expression(op, scope, stretch, &mutable) else { continue };
        let earlier = available.entry(expression).or_insert(op.id());
        if *earlier != op.id() && program.op(*earlier).block().is_some_and(|b| open[b]) {
            let (op, results) = (op.id(), program.op(*earlier).results().to_vec());
            program.replace_op(op, &results);
            merged += 1;
        } else {
            *earlier = op.id();
        }
    }
    merged
}

/// The visits to the reachable blocks of `op`, in order.
fn nested_tasks(op: OpRef<'_>, scope: Op) -> Vec<Task> {
    let mut tasks = Vec::new();
    for &region in op.regions() {
        let scope = if op.spec().is_none() || op.has(Trait::Isolated) { op.id() } else { scope };
        let (tree, mut path) = (DominatorTree::new(op.program(), region), Vec::new());
        for block in tree.preorder() {
            while let Some(done) = path.pop_if(|outer| !tree.dominates(*outer, block)) {
                tasks.push(Task::Leave(done));
            }
            tasks.push(Task::Enter(block, scope));
            path.push(block);
        }
        tasks.extend(path.into_iter().map(Task::Leave));
    }
    tasks
}

/// What `op` computes, if it may be merged at all.
fn expression(
    op: OpRef<'_>,
    scope: Op,
    stretch: usize,
    mutable: &EntitySet<Value>,
) -> Option<Expression> {
    let may_change = |values: &[Value]| values.iter().any(|&value| mutable.contains(value));
    let is_plain =
        op.regions().is_empty() && !op.results().is_empty() && !op.has(Trait::Terminator);
    if !is_plain || effect(op) != Effect::Pure || may_change(op.results()) {
        return None;
    }
    let mut operands = SmallVec::from_slice(op.operands());
    if op.has(Trait::Commutative)
        && let Some(pair) = operands.get_mut(..2)
    {
        <[Value]>::sort_unstable(pair);
    }
    Some(Expression {
        name: op.spec()?.name().clone(),
        operands,
        types: op.result_types().cloned().collect(),
        properties: op.properties().clone(),
        attributes: op.attributes().clone(),
        scope,
        stretch: may_change(op.operands()).then_some(stretch),
    })
}
