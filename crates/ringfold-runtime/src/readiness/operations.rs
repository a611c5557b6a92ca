//! Whether each operation is well made, has something to run it, and has its references bound.

use ringfold_dialects::ckks::UNPLACED;
use ringfold_dialects::ckks::{self, Key};
use ringfold_dialects::{Role, core, fusion, is_secret, tensor, torch};
use ringfold_ir::interp::{Interpreter, secret_branches};
use ringfold_ir::{Datum, OpRef, Value};
use rustc_hash::FxHashSet;

use super::ReadinessCode::{self, *};
use super::{Check, Findings, ReadinessDiagnostic, Stage};
use crate::CkksDatum;
use crate::executable::interpreter;
use crate::workspace::{Source, is_built_in, is_key_reference};

/// What FHElium's programs record on a region that names no back end of its own.
const USER_FUSED: &str = "user-fused";

/// A fault of `op`, which it names.
fn fault(
    code: ReadinessCode,
    op: OpRef<'_>,
    message: impl std::fmt::Display,
) -> ReadinessDiagnostic {
    ReadinessDiagnostic::new(code, format!("{}: {message}", op.name()))
        .about(op.name())
        .at(op.location())
}

impl Check<'_> {
    pub(super) fn is_secret(&self, value: Value) -> bool {
        self.origins.map_or_else(
            || is_secret(self.program.type_of(value)),
            |origins| origins.is_secret(value),
        )
    }

    pub(super) fn operations(&self, findings: &mut Findings) {
        let uncovered = interpreter(self.workspace, None).uncovered(self.program, self.entry);
        let uncovered = findings.unless(MalformedWorkspaceBinding, uncovered).unwrap_or_default();
        let uncovered: FxHashSet<_> = uncovered.into_iter().map(OpRef::id).collect();
        let overlays = self.workspace.overlaid(Interpreter::new([""; 0]));
        let steered =
            secret_branches(self.program, self.entry, is_secret, |op| !is_built_in(op.name()));
        for error in steered.unwrap_or_default() {
            findings
                .diagnostics
                .extend(ReadinessDiagnostic::from_error(InvalidExecutableGraph, &error));
        }
        for &op in &self.ops {
            let is_reference = matches!(op.name(), core::MATERIAL_REF | core::RESOURCE_REF);
            let code = if is_reference { MalformedReference } else { InvalidExecutableGraph };
            if findings.unless(code, op.spec().map_or(Ok(()), |spec| spec.validate(op))).is_none() {
                continue;
            }
            let is_taken =
                self.workspace.handler_of(op).or(self.workspace.implementation_of(op)).is_some();
            if let Some(refusal) = self.refusal(op) {
                match op.attr(UNPLACED.name()) {
                    Some(_) => findings.add_once(refusal),
                    None => findings.add(refusal),
                }
            } else if is_taken {
                continue;
            } else if is_reference {
                self.reference(op, findings);
            } else if !overlays.covers(op) {
                self.coverage(op, uncovered.contains(&op.id()), findings);
            }
        }
    }

    /// Why `op` cannot run, whatever the workspace holds.
    fn refusal(&self, op: OpRef<'_>) -> Option<ReadinessDiagnostic> {
        let message = if op.name() == ckks::DECRYPT {
            "a run holds no secret key, so a program cannot decrypt; return the ciphertext to the client"
        } else if op.spec().is_none() && is_built_in(op.name()) {
            "the program was read without this operation's dialect; read it with Ringfold's registry"
        } else if self.stage == Stage::Run && op.attr(UNPLACED.name()).is_some() {
            "its rescales and relinearizations are still to be placed; run place-rescales"
        } else {
            return None;
        };
        Some(fault(InvalidExecutableGraph, op, message))
    }

    fn coverage(&self, op: OpRef<'_>, is_uncovered: bool, findings: &mut Findings) {
        let touches_secret =
            op.operands().iter().chain(op.results()).any(|&value| self.is_secret(value));
        let selected = fusion::attr::IMPLEMENTATION.get(op).ok().flatten();
        let selected = selected.filter(|name| op.name() != fusion::EXECUTE || name != USER_FUSED);
        if let Some(name) = selected.filter(|_| self.stage == Stage::Run) {
            let message = format!(
                "the selected back end {name:?} is not in the workspace, or does not take it"
            );
            findings.add_once(fault(MissingHandler, op, message));
        } else if matches!(op.name(), torch::CALL | torch::TENSOR_CALL) {
            self.torch_call(op, touches_secret, findings);
        } else if is_uncovered {
            let (code, message) = match self.workspace.willing_backend(op) {
                Some(_) if self.stage == Stage::Source => return,
                Some(name) => (
                    MissingHandler,
                    format!("the back end {name:?} can run it; run select-implementations"),
                ),
                None if is_built_in(op.name()) => (
                    InvalidExecutableGraph,
                    "nothing here can run it; add a back end that does".into(),
                ),
                None => (
                    MissingHandler,
                    "nothing here can run it; bind a handler, or lower it with a pass".into(),
                ),
            };
            findings.add_once(fault(code, op, message));
        } else if touches_secret && op.dialect() == "arith" && op.name() != "arith.select" {
            findings.add(fault(
                InvalidExecutableGraph,
                op,
                "takes public numbers only, and is given a secret",
            ));
        } else if touches_secret && op.dialect() == tensor::DIALECT && self.stage == Stage::Run {
            findings.add(fault(
                InvalidExecutableGraph,
                op,
                "runs on a secret only once it is lowered; compile the program first",
            ));
        }
    }

    fn torch_call(&self, op: OpRef<'_>, touches_secret: bool, findings: &mut Findings) {
        let Ok(call) = torch::Call::of(op) else { return };
        let why = match call.meaning() {
            _ if self.stage == Stage::Source && torch::lowered_meaning(op).is_some() => return,
            _ if touches_secret => {
                format!("the Torch target {:?} is called on a secret", call.target)
            }
            Err(error) => error.message().to_owned(),
            Ok(_) => return,
        };
        let message = format!("{why}; bind a Torch handler to it, or lower it with a pass");
        findings.add_once(fault(MissingTorchHandler, op, message).about(call.target));
    }

    fn reference(&self, op: OpRef<'_>, findings: &mut Findings) {
        let (Ok(symbol), Ok(source)) = (core::symbol(op), self.workspace.source_of(op)) else {
            return;
        };
        let mut report =
            |code, message: String| findings.add_once(fault(code, op, message).about(symbol));
        let is_material = op.name() == core::MATERIAL_REF;
        if let (Some(named), Some(typed)) =
            (Key::from_symbol(symbol), Key::of(self.program, op.results()[0]))
            && is_material
            && named != typed
        {
            report(
                MalformedReference,
                format!("the symbol is {symbol:?}, but the type is that of {:?}", typed.symbol()),
            );
        }
        match source {
            Source::Missing
                if is_material && self.stage == Stage::Source && is_key_reference(op) => {}
            Source::Missing if is_material => {
                report(MissingMaterial, format!("no material is bound to {symbol:?}"))
            }
            Source::Missing => {
                report(MissingResource, format!("no resource is bound to {symbol:?}"))
            }
            Source::Bound(binding) if is_material => {
                let datum = binding.get();
                if let Some(expected) = misfit(op, &datum) {
                    report(
                        MalformedWorkspaceBinding,
                        format!("{symbol:?} must be {expected}, and is bound to {datum:?}"),
                    );
                }
            }
            _ => {}
        }
    }
}

/// What the material reference `op` needs, if `datum` is not that.
fn misfit(op: OpRef<'_>, datum: &Datum) -> Option<&'static str> {
    let is_key = datum.switching_key().is_ok() || datum.public_key().is_ok();
    let (expected, fits) = match op.result_types().next().and_then(Role::of) {
        _ if is_key_reference(op) => ("a key", is_key),
        Some(Role::Encrypted) => ("a ciphertext", datum.is_secret()),
        Some(_) => ("public numbers", !is_key && !datum.is_secret()),
        None => return None,
    };
    (!fits).then_some(expected)
}
