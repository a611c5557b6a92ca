//! Whether the workspace has the groups that a function works in.

use ringfold_dialects::{core, dist};

use super::ReadinessCode::{MalformedWorkspaceBinding, MissingResource};
use super::{Check, Findings, ReadinessDiagnostic};
use crate::collectives::{Group, group_arguments, group_references};
use crate::workspace::Source;

impl Check<'_> {
    pub(super) fn groups(&self, findings: &mut Findings) {
        let missing = |symbol: &str| {
            let message = format!(
                "the program works in a group of ranks, and no group is bound to the resource {symbol:?}"
            );
            ReadinessDiagnostic::new(MissingResource, message).about(symbol)
        };
        for op in group_references(self.ops.iter().copied()) {
            let Ok(symbol) = core::symbol(op) else { continue };
            let fault = match self.workspace.source_of(op) {
                Ok(Source::Missing) => missing(symbol),
                Ok(Source::Bound(cell)) if cell.get().downcast::<Group>().is_none() => {
                    let found = cell.get();
                    let message =
                        format!("{symbol:?} must be a group of ranks, and is bound to {found:?}");
                    ReadinessDiagnostic::new(MalformedWorkspaceBinding, message).about(symbol)
                }
                _ => continue,
            };
            findings.add_once(fault.at(op.location()));
        }
        for argument in group_arguments(self.program, self.workspace, self.entry) {
            if argument.group.is_none() {
                let fault = missing(argument.name.as_deref().unwrap_or(dist::GROUP_SYMBOL));
                findings.add_once(fault.at(self.program.value_location(argument.value)));
            }
        }
    }
}
