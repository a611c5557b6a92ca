//! The verifier. It gathers every fault, and never recurses, so any Program that edits can make is checked.
//!
//! [`Program::verify_structure`] checks what xDSL checks, so that any file that xDSL accepts can be read:
//!
//! 1. The top operation is a `builtin.module`.
//! 2. A registered operation has the operands, results and regions of its spec, and keeps its structural rule.
//!    A standard one has only the properties and the successors that it defines.
//! 3. A terminator, or an operation with successors, is last in its block. Successors are in the same region.
//! 4. A block ends with a terminator or an unregistered operation, unless it is the only one of a graph region.
//!    The regions of modules and of unregistered operations are graphs. One block among several may be empty.
//! 5. No operand is erased, or comes from outside the isolated operation around its user. What lies inside an
//!    unregistered operation need not be isolated.
//! 6. A module defines each symbol once, and a call names a function of its own type.
//!
//! [`Program::verify_strict`] adds what running and transforming rely on:
//!
//! 7. A value is used only inside the region that defines it and, unless that is a graph, where it dominates.
//! 8. No branch leads to an entry block, and a branch passes the types of its target's arguments.
//! 9. What enters and leaves the regions of an `scf` operation agrees with its operands and results.
//! 10. Only a graph has empty blocks, and isolation has no exception.

mod dominance;
mod symbols;
mod uses;

pub use dominance::DominatorTree;

use crate::standard::builtin::MODULE;
use crate::standard::{Form, cf, func, scf};
use crate::{Arity, Error, ErrorKind, Op, OpRef, OperationSpec, Program, Result, Trait};
use symbols::Symbols;
use uses::Uses;

/// The most faults that are reported.
const MAX_FAULTS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Strictness {
    Structure,
    Strict,
}

impl Program {
    /// Checks arities, structural rules, terminators, successors, isolation, symbols and erased values.
    ///
    /// Every parsed Program has passed this. The error holds up to 100 faults.
    pub fn verify_structure(&self) -> Result<()> {
        Error::all(faults(self, Strictness::Structure).into_iter().map(|(_, fault)| fault))
    }

    /// Checks the structure, and also dominance and the types that branches and `scf` regions pass on.
    pub fn verify_strict(&self) -> Result<()> {
        Error::all(faults(self, Strictness::Strict).into_iter().map(|(_, fault)| fault))
    }
}

/// The faults of `program` in the order of the text, each with its operation.
pub(crate) fn faults(program: &Program, strictness: Strictness) -> Vec<(Op, Error)> {
    let mut faults = Vec::new();
    let module = program.module();
    if module.name() != MODULE {
        faults.push((module.id(), fault(module, format!("the top operation must be {MODULE}"))));
    }
    let (mut uses, mut symbols) = (Uses::new(program, strictness), Symbols::default());
    for op in program.walk() {
        let spec = op.spec();
        let mut report = |outcome: Result<()>| faults.extend(outcome.err().map(|it| (op.id(), it)));
        report(uses.check(op, spec));
        report(symbols.check_definition(op));
        report(check_ends(op, spec, strictness));
        report(check_successors(op, strictness).and_then(|()| {
            let Some(spec) = spec else { return Ok(()) };
            check_operation(op, spec)?;
            if op.name() == func::CALL {
                symbols.check_call(op)?;
            }
            if strictness == Strictness::Strict {
                cf::check_passed_values(op)?;
                scf::check_passed_values(op)?;
            }
            Ok(())
        }));
        if faults.len() >= MAX_FAULTS {
            faults.truncate(MAX_FAULTS);
            let note = format!("the check stopped after {MAX_FAULTS} faults");
            let last = faults.pop().map(|(op, fault)| (op, fault.note(note)));
            faults.extend(last);
            break;
        }
    }
    faults
}

#[cold]
fn fault(op: OpRef<'_>, message: impl std::fmt::Display) -> Error {
    op.error(ErrorKind::Structure, message)
}

fn is_graph(spec: Option<&OperationSpec>) -> bool {
    spec.is_none_or(|spec| spec.has(Trait::Graph))
}

/// Checks `op` against its `spec`.
pub(crate) fn check_operation(op: OpRef<'_>, spec: &OperationSpec) -> Result<()> {
    let count = |what: &str, arity: Arity, found: usize| {
        if arity.admits(found) {
            return Ok(());
        }
        Err(fault(op, format!("the number of {what} must be {arity}, not {found}")))
    };
    count("operands", spec.operands(), op.operands().len())?;
    count("results", spec.results(), op.results().len())?;
    count("regions", spec.regions(), op.regions().len())?;
    if spec.has(Trait::Terminator) && op.next().is_some() {
        return Err(fault(op, "must be the last operation of its block"));
    }
    if let Some(form) = spec.fact::<Form>() {
        count("successors", form.successors, op.successors().len())?;
        let mut keys = op.properties().iter().map(|(key, _)| &**key);
        if let Some(key) = keys.find(|&key| form.keys().all(|known| known != key)) {
            return Err(fault(op, format!("has no property {key:?}")));
        }
        if let Some(flags) = form.flags
            && op.attr(flags.key).is_some_and(|attr| flags.body(attr).is_none())
        {
            return Err(fault(op, format!("{} must be #arith.{}<...>", flags.key, flags.word)));
        }
    }
    spec.check_structure(op)
}

/// Checks that the blocks of `op` are not empty, and that `op` may end its own block if it does.
fn check_ends(op: OpRef<'_>, spec: Option<&OperationSpec>, strictness: Strictness) -> Result<()> {
    let program = op.program();
    let regions = op.regions().iter().map(|&region| program.blocks(region));
    let mut blocks =
        regions.filter(|all| all.len() == 1 || strictness == Strictness::Strict).flatten();
    if !is_graph(spec) && blocks.any(|&block| program.first_op(block).is_none()) {
        return Err(fault(op, "has an empty block, where at least a terminator is needed"));
    }
    if op.next().is_some() || spec.is_none_or(|spec| spec.has(Trait::Terminator)) {
        return Ok(());
    }
    let region = op.block().and_then(|block| program.block_parent(block));
    match region.zip(op.parent()) {
        Some((region, parent)) if program.blocks(region).len() > 1 || !is_graph(parent.spec()) => {
            Err(fault(op, format!("ends a block of {}, but is not a terminator", parent.name())))
        }
        _ => Ok(()),
    }
}

fn check_successors(op: OpRef<'_>, strictness: Strictness) -> Result<()> {
    let program = op.program();
    for (index, &successor) in op.successors().iter().enumerate() {
        if op.next().is_some() {
            return Err(fault(op, "has successors, so it must be the last operation of its block"));
        }
        let own = op.block().and_then(|block| program.block_parent(block));
        let Some(region) = own.filter(|_| program.block_parent(successor) == own) else {
            return Err(fault(op, format!("successor {index} is not a block of the same region")));
        };
        if strictness == Strictness::Strict
            && program.blocks(region)[0] == successor
            && !op.parent().is_some_and(|parent| is_graph(parent.spec()))
        {
            return Err(fault(op, format!("successor {index} is the entry block of its region")));
        }
    }
    Ok(())
}
