//! All that an entry function requires of the workspace, with every function that it reaches.
//!
//! No symbol is resolved, and nothing is said of whether the entry can run.

use std::collections::BTreeSet;

use ringfold_dialects::{core, torch};
use ringfold_ir::pass::Diagnostic;
use ringfold_ir::{OpRef, Program, Result};

use super::key_requirements::warning;
use super::{KeyRequirements, analyze_evaluation_key_requirements};

/// What an entry needs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Requirements {
    /// The entry and the functions that it reaches, the entry first.
    pub functions: Vec<String>,
    /// The names of the operations in them, as written.
    pub operations: BTreeSet<String>,
    /// The material symbols, those of keys included.
    pub materials: BTreeSet<String>,
    /// The resource symbols.
    pub resources: BTreeSet<String>,
    /// The targets of Torch calls.
    pub torch_targets: BTreeSet<String>,
    /// The evaluation keys.
    pub keys: KeyRequirements,
    /// The references and Torch calls that name nothing.
    pub malformed: Vec<Diagnostic>,
}

impl Requirements {
    fn add(&mut self, op: OpRef<'_>) -> Result<()> {
        if !self.operations.contains(op.name()) {
            self.operations.insert(op.name().into());
        }
        match op.name() {
            core::MATERIAL_REF => self.materials.insert(core::symbol(op)?.into()),
            core::RESOURCE_REF => self.resources.insert(core::symbol(op)?.into()),
            torch::CALL | torch::TENSOR_CALL => {
                self.torch_targets.insert(torch::attr::TARGET.require(op)?)
            }
            _ => false,
        };
        Ok(())
    }
}

/// Collects what the function `entry` needs.
pub fn analyze_requirements(program: &Program, entry: &str) -> Result<Requirements> {
    let keys = analyze_evaluation_key_requirements(program, entry)?;
    let mut found = Requirements { keys, ..Requirements::default() };
    for function in program.reachable_functions(entry)? {
        found.functions.extend(function.symbol_name().map(Into::into));
        for op in function.walk().skip(1) {
            if let Err(fault) = found.add(op) {
                found.malformed.push(warning(&fault));
            }
        }
    }
    Ok(found)
}
