//! Gives each operation, or whole fusion region, to the first back end that offers to run it.
//!
//! The choice is an attribute, so it can be read, edited and saved. One that is there already stays, and what is nested
//! in a chosen operation belongs to its implementation.

use std::sync::Arc;

use ringfold_dialects::fusion::{attr::IMPLEMENTATION, is_selected};
use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{OpRef, Result, Trait};
use ringfold_plan::Offers;

/// The pass `select-implementations`. It reads the workspace's [`Offers`].
pub fn select_implementations() -> Arc<dyn Pass> {
    pass::from_fn("select-implementations", "Record which back end runs each operation", select)
}

fn select(compilation: &mut Compilation) -> Result<PassResult> {
    let offers = compilation.workspace.get::<Offers>(Offers::KEY).unwrap_or_default();
    let program = &mut compilation.program;
    let bodies = program.functions().flat_map(|function| function.walk().skip(1));
    let ops: Vec<_> = bodies.filter(|op| !op.has(Trait::Terminator)).map(OpRef::id).collect();
    let mut result = PassResult::unchanged();
    for id in ops {
        let op = program.op(id);
        let mut willing = offers.willing(op);
        let Some(name) = willing.next().filter(|_| !is_selected(op)) else { continue };
        let reason = match willing.count() {
            0 => "it alone offers to run it".to_owned(),
            others => format!("it is the first of {} that offer to run it", others + 1),
        };
        let decision = DecisionRecord::new(op.name(), name, reason).at(op.location());
        result.merge(PassResult::changed(1).decision(decision));
        IMPLEMENTATION.set(program.attributes_mut(id), name.clone());
    }
    Ok(result)
}
