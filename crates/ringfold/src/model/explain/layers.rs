//! The operations of a lowered program, grouped by the place in the source that they come from.

use std::collections::{BTreeSet, HashMap};

use ringfold_compile::analyses::range::measure_ranges;
use ringfold_dialects::{Interval, is_secret};
use ringfold_ir::{Location, Op, OpRef, Program, Result, Tensor, Value};

use crate::model::Reference;

/// All that one place in the source has become.
pub(super) struct Group {
    pub(super) location: Location,
    pub(super) ops: Vec<Op>,
    /// The ciphertexts that it hands to other groups, or returns.
    pub(super) outputs: Vec<Value>,
    /// The groups that it takes ciphertexts from.
    pub(super) sources: BTreeSet<usize>,
}

/// The groups of the function `entry` that work on ciphertexts, in the order in which they start.
pub(super) fn groups(program: &Program, entry: &str) -> Result<Vec<Group>> {
    let mut groups: Vec<Group> = Vec::new();
    let mut indices = HashMap::new();
    let ops = program.ops(program.single_block(entry)?);
    for op in ops.filter(|op| op.operand_types().any(is_secret) && op.next().is_some()) {
        let index = *indices.entry(op.location()).or_insert_with(|| {
            groups.push(Group {
                location: op.location().clone(),
                ops: Vec::new(),
                outputs: Vec::new(),
                sources: BTreeSet::new(),
            });
            groups.len() - 1
        });
        let producers = op
            .operands()
            .iter()
            .filter(|&&operand| is_secret(program.type_of(operand)))
            .filter_map(|&operand| program.producer(operand));
        let sources = producers.filter_map(|producer| indices.get(producer.location()).copied());
        let group = &mut groups[index];
        group.sources.extend(sources.filter(|&source| source != index));
        group.outputs.extend(outputs(op));
        group.ops.push(op.id());
    }
    Ok(groups)
}

/// The secret results of `op` that another place takes, or that are returned.
fn outputs(op: OpRef<'_>) -> impl Iterator<Item = Value> {
    let program = op.program();
    let is_outside =
        move |user: OpRef<'_>| user.location() != op.location() || user.next().is_none();
    op.results().iter().copied().filter(move |&result| {
        is_secret(program.type_of(result))
            && program.uses(result).iter().any(|user| is_outside(program.op(user.op)))
    })
}

/// The range of the outputs of each place in `source`, on `calls`.
///
/// The ciphertexts there may hold other numbers, since the scaling before a polynomial or a bootstrap moves into weights.
pub(super) fn ranges_by_place(
    source: &Reference,
    calls: &[Vec<Tensor>],
) -> Result<HashMap<Location, Interval>> {
    let seen = measure_ranges(source.linked(), calls)?;
    let mut ranges = HashMap::<Location, Interval>::new();
    for op in source.program().walk() {
        for &range in outputs(op).filter_map(|value| seen.get(&value)) {
            let held = ranges.entry(op.location().clone()).or_insert(range);
            *held = held.hull(range);
        }
    }
    Ok(ranges)
}
