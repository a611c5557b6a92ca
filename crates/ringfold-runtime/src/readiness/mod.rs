//! The readiness gate: whether one entry function can run with one workspace now.
//!
//! The check only observes. It calls no resolver or handler and changes no cache. It covers what the entry can reach,
//! but for what is nested in an operation that a handler or back end runs.

mod groups;
mod keys;
mod needs;
mod operations;
mod report;

use std::borrow::Cow;

use ringfold_dialects::{DIALECT_VERSION, ProgramMetadata, SCHEMA_VERSION, upgrade};
use ringfold_ir::{Error, OpRef, Program, Result};
use rustc_hash::FxHashSet;

pub(crate) use keys::{changes_secret, public_key_fault};
pub use needs::required_keys;
pub use report::{ReadinessCode, ReadinessDiagnostic, ReadinessReport};

use self::ReadinessCode::*;
use crate::Workspace;
use crate::origins::Origins;

/// Every reason why the function `entry` cannot run with `workspace`.
pub fn readiness(program: &Program, workspace: &Workspace, entry: &str) -> ReadinessReport {
    examine(program, workspace, entry, Stage::Run).0
}

/// As [`readiness`], for a program that is still to be compiled: no engine or key is asked for, and what the compiler
/// lowers counts as covered.
pub fn source_readiness(program: &Program, workspace: &Workspace, entry: &str) -> ReadinessReport {
    examine(program, workspace, entry, Stage::Source).0
}

/// What a program must be ready for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Source,
    Run,
}

/// The report and, if the check got that far, the upgraded copy of a program that needs one, and its origins.
pub(crate) fn examine(
    program: &Program,
    workspace: &Workspace,
    entry: &str,
    stage: Stage,
) -> (ReadinessReport, Option<(Option<Program>, Origins)>) {
    let mut findings = Findings::default();
    check_versions(program, &mut findings);
    for name in workspace.refused_handlers() {
        let message =
            format!("a handler cannot replace the built-in {name}; an overlay or a back end can");
        findings.add(ReadinessDiagnostic::new(MalformedWorkspaceBinding, message).about(name));
    }
    let examined = (|| {
        findings.unless(InvalidExecutableGraph, program.verify_strict())?;
        let upgraded = findings.unless(InvalidExecutableGraph, upgraded(program))?;
        let current = upgraded.as_ref().unwrap_or(program);
        let is_taken =
            |op: OpRef<'_>| workspace.handler_of(op).or(workspace.implementation_of(op)).is_some();
        let ops = findings.unless(MissingEntry, reachable(current, entry, is_taken))?;
        let origins = findings.unless(InvalidExecutableGraph, Origins::of(current, entry));
        let check =
            Check { program: current, workspace, entry, stage, ops, origins: origins.as_ref() };
        check.groups(&mut findings);
        check.operations(&mut findings);
        if stage == Stage::Run {
            check.engine_and_keys(&mut findings);
        }
        Some((upgraded, origins?))
    })();
    (ReadinessReport::new(entry, findings.diagnostics), examined)
}

/// One check in progress.
struct Check<'a> {
    program: &'a Program,
    workspace: &'a Workspace,
    entry: &'a str,
    stage: Stage,
    /// The entry function, and all that it can reach.
    ops: Vec<OpRef<'a>>,
    origins: Option<&'a Origins>,
}

#[derive(Default)]
struct Findings {
    diagnostics: Vec<ReadinessDiagnostic>,
    absences: FxHashSet<(ReadinessCode, Option<String>)>,
}

impl Findings {
    fn add(&mut self, diagnostic: ReadinessDiagnostic) {
        self.diagnostics.push(diagnostic);
    }

    /// Adds `diagnostic` unless its subject has one of its code: one change mends them all.
    fn add_once(&mut self, diagnostic: ReadinessDiagnostic) {
        if self.absences.insert((diagnostic.code, diagnostic.subject.clone())) {
            self.add(diagnostic);
        }
    }

    /// The value of `result`, unless it failed: then its faults are added under `code`.
    fn unless<T>(&mut self, code: ReadinessCode, result: Result<T>) -> Option<T> {
        result
            .map_err(|error| self.diagnostics.extend(ReadinessDiagnostic::from_error(code, &error)))
            .ok()
    }
}

fn check_versions(program: &Program, findings: &mut Findings) {
    let location = program.module().location();
    let versions = [
        ("schema", program.schema_version(), &[SCHEMA_VERSION][..]),
        ("dialect", program.dialect_version(), &[upgrade::OLD_VERSION, DIALECT_VERSION]),
    ];
    for (what, found, known) in versions {
        match found {
            None => {
                let message = "the module does not name both of its versions, so the current ones are assumed";
                findings
                    .add_once(ReadinessDiagnostic::new(UnversionedProgram, message).at(location));
            }
            Some(found) if !known.contains(&found) => {
                let message = format!(
                    "the {what} version is {found:?}, and this release runs {}",
                    known.join(" and ")
                );
                findings
                    .add(ReadinessDiagnostic::new(UnsupportedProgramVersion, message).at(location));
            }
            Some(_) => {}
        }
    }
}

/// A copy of `program` in the current dialects, if it is in older ones.
fn upgraded(program: &Program) -> Result<Option<Program>> {
    let (upgraded, faults) = upgrade::upgraded(program);
    Error::all(faults).map(|()| if let Cow::Owned(own) = upgraded { Some(own) } else { None })
}

/// The function `entry`, its operations, and those of the functions that they name. What `is_taken` is not entered.
fn reachable<'p>(
    program: &'p Program,
    entry: &str,
    is_taken: impl Fn(OpRef<'_>) -> bool,
) -> Result<Vec<OpRef<'p>>> {
    let function = program.function(entry)?;
    if function.entry_block(0).is_none() {
        return Err(
            function.error(ringfold_ir::ErrorKind::Input, format!("@{entry} has no body to run"))
        );
    }
    let mut hidden = FxHashSet::default();
    let ops = program.reachable_functions(entry)?.into_iter().flat_map(OpRef::walk).filter(|&op| {
        let is_hidden = op.parent().is_some_and(|parent| hidden.contains(&parent.id()));
        if !op.regions().is_empty() && (is_hidden || is_taken(op)) {
            hidden.insert(op.id());
        }
        !is_hidden
    });
    Ok(ops.collect())
}
