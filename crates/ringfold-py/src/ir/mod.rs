//! The Program for Python.
//!
//! A Program object and all handles into it share one cell. Readers take the `Arc` in the cell and edits copy on write,
//! so work without the GIL never sees a change. Every edit checks that its handles come from the same cell.

mod analyses;
mod attributes;
mod builder;
mod dialects;
mod handles;
mod program;

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use ringfold::ir::{self, Op, OpRef};
use ringfold_sync::Mutex;

pub use self::analyses::{
    analyze_evaluation_key_requirements, analyze_requirements, analyze_value_states,
    inventory_program, readiness_report,
};
pub use self::attributes::{Attribute, Location, Type, role, role_name, value_type};
pub use self::builder::Builder;
pub use self::dialects::{extended, operation_specs};
pub use self::handles::{Block, Operation, Value};
pub use self::program::Program;
use crate::lock;
use crate::threads::Line;

/// The cell of one Program. Two are equal if they are the same cell.
#[derive(Clone)]
pub struct Shared(Arc<Mutex<Arc<ir::Program>>>);

impl Shared {
    pub fn new(program: impl Into<Arc<ir::Program>>) -> Self {
        Self(Arc::new(Mutex::new(program.into())))
    }

    /// The Program as it is now. An edit while this is held copies it.
    pub fn read(&self) -> Arc<ir::Program> {
        lock(&self.0).clone()
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut ir::Program) -> T) -> T {
        edit(Arc::make_mut(&mut lock(&self.0)))
    }

    /// As [`read`](Self::read), for a job whose callbacks should get handles into this very cell.
    pub fn introduce(&self) -> Arc<ir::Program> {
        let program = self.read();
        if let Some(line) = Line::current() {
            *lock(&line.seen) = Some(Seen::new(None, program.clone(), self.clone()));
        }
        program
    }
}

impl PartialEq for Shared {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Hash for Shared {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

/// A borrowed Program that has a cell already, so that a job need not copy it for each callback.
pub struct Seen {
    /// Where the borrowed one is; none if the job has no other but for an upgraded copy.
    address: Option<usize>,
    copy: Arc<ir::Program>,
    operations: HashSet<Op>,
    cell: Shared,
}

impl Seen {
    fn new(original: Option<&ir::Program>, copy: Arc<ir::Program>, cell: Shared) -> Self {
        let operations = copy.walk().map(OpRef::id).collect();
        Self { address: original.map(address), copy, operations, cell }
    }

    /// Whether the copy has `op` as it is now, with what is in it and what feeds it. A pass may have changed them.
    fn has(&self, op: OpRef<'_>) -> bool {
        let producers = op.operands().iter().filter_map(|&value| op.program().producer(value));
        self.address.is_none_or(|own| own == address(op.program()))
            && op
                .walk()
                .chain(producers)
                .all(|op| self.operations.contains(&op.id()) && is_same(op, self.copy.op(op.id())))
    }
}

fn address(program: &ir::Program) -> usize {
    std::ptr::from_ref(program).addr()
}

fn is_same(a: OpRef<'_>, b: OpRef<'_>) -> bool {
    (a.name(), a.operands(), a.results(), a.successors(), a.regions(), a.location())
        == (b.name(), b.operands(), b.results(), b.successors(), b.regions(), b.location())
        && (a.attributes(), a.properties()) == (b.attributes(), b.properties())
        && a.operand_types().chain(a.result_types()).eq(b.operand_types().chain(b.result_types()))
}

impl Operation {
    /// A handle to `op` for a callback.
    pub fn shown(op: OpRef<'_>) -> Self {
        let line = Line::current();
        let known = line.as_ref().and_then(|line| {
            lock(&line.seen).as_ref().filter(|seen| seen.has(op)).map(|seen| seen.cell.clone())
        });
        let program = known.unwrap_or_else(|| {
            let copy = Arc::new(op.program().clone());
            let cell = Shared::new(copy.clone());
            if let Some(line) = line {
                *lock(&line.seen) = Some(Seen::new(Some(op.program()), copy, cell.clone()));
            }
            cell
        });
        Self { program, id: op.id() }
    }
}
