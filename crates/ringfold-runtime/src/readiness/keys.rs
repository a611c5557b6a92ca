//! Whether a workspace's engine and keys fit a function.

use std::collections::BTreeMap;
use std::sync::Arc;

use ringfold_ckks::{Error as Refusal, Identity, KeyKind, Parameters, PublicKey, SwitchingKey};
use ringfold_dialects::ckks::{self, Key, bootstrap_plan, recorded_parameters};
use ringfold_dialects::{State, core, is_secret, rns};
use ringfold_ir::{OpRef, Program};

use super::ReadinessCode::*;
use super::needs::{Need, needs};
use super::{Check, Findings, ReadinessDiagnostic};
use crate::CkksDatum;
use crate::encrypted::needs_engine;
use crate::workspace::Source;

/// The keys that a message names before it counts the rest.
const LISTED: usize = 12;

/// Whether `program` may move a ciphertext to another secret key, so that its keys need not share one.
pub(crate) fn changes_secret(program: &Program) -> bool {
    program.walk().any(|op| match op.name() {
        ckks::SWITCH_KEY => true,
        rns::KEY_SWITCH_DIGIT_PRODUCT => Key::of(program, op.operands()[1]).is_none(),
        _ => false,
    })
}

/// Why `key` cannot encrypt under `parameters` for the `owner` of the evaluation keys.
pub(crate) fn public_key_fault(
    key: Option<&PublicKey>,
    parameters: &Parameters,
    owner: Option<Identity>,
) -> Option<ReadinessDiagnostic> {
    let Some(key) = key else {
        let message =
            "a clear value must be encrypted; set the workspace's public key, or pass a ciphertext";
        return Some(ReadinessDiagnostic::new(MissingPublicKey, message));
    };
    let refusal = mismatch("public key", (key.parameters(), key.secret_id()), parameters, owner)?;
    Some(ReadinessDiagnostic::new(IncompatiblePublicKey, refusal.to_string()))
}

/// Why a key of these parameters and this secret does not go with `parameters` and `owner`.
fn mismatch(
    what: &'static str,
    (own, found): (&Parameters, Identity),
    parameters: &Parameters,
    owner: Option<Identity>,
) -> Option<Refusal> {
    if own != parameters {
        return Some(Refusal::ParametersMismatch {
            expected: parameters.clone(),
            found: own.clone(),
        });
    }
    owner.filter(|&owner| owner != found).map(|expected| Refusal::KeyMismatch {
        what,
        expected,
        found,
    })
}

impl<'a> Check<'a> {
    pub(super) fn engine_and_keys(&self, findings: &mut Findings) {
        let parameters = self.workspace.engine().map(|engine| engine.parameters());
        self.engine(parameters, findings);
        let shares_secret = !changes_secret(self.program);
        let mut owner = self
            .workspace
            .evaluation_keys()
            .and_then(|keys| keys.secret_id())
            .filter(|_| shares_secret);
        let mut absent = BTreeMap::new();
        for need in self.needs() {
            let kind = need
                .kind
                .map(|kind| parameters.map_or(kind, |parameters| kind.normalized(parameters)));
            match self.key_of(&need) {
                _ if kind == Some(KeyKind::Rotation(0)) => {}
                Some(Ok(key)) => {
                    let parameters = parameters.unwrap_or(key.parameters());
                    if let Some(fault) = misfit(&need, &key, parameters, owner) {
                        findings.add_once(fault.at(need.user.location()));
                    }
                    owner = owner.or(Some(key.header().secret_id).filter(|_| shares_secret));
                }
                Some(Err(kind)) => drop(absent.entry(kind).or_insert(need.user)),
                None => {}
            }
        }
        self.report_absent(&absent, findings);
        let encrypts = |op: &&OpRef<'_>| {
            op.name() == core::MATERIAL_REF
                && matches!(self.workspace.source_of(**op), Ok(Source::PublicKey))
        };
        if let Some((op, parameters)) = self.ops.iter().find(encrypts).zip(parameters)
            && let Some(fault) = public_key_fault(self.workspace.public_key(), parameters, owner)
        {
            findings.add(fault.at(op.location()));
        }
    }

    /// The needs of every operation. One that is malformed, and is reported as such, has none.
    fn needs(&self) -> impl Iterator<Item = Need<'a>> {
        let parameters = self.workspace.engine().map(|engine| engine.parameters());
        let needs = self
            .ops
            .iter()
            .filter_map(move |&op| needs(op, self.origins?, parameters).ok())
            .flatten();
        needs.filter(|need| {
            need.reference.is_some() || self.workspace.implementation_of(need.user).is_none()
        })
    }

    fn engine(&self, parameters: Option<&Parameters>, findings: &mut Findings) {
        let values = |op: OpRef<'a>| {
            let arguments =
                op.entry_block(0).map_or(&[][..], |block| self.program.arguments(block));
            op.results()
                .iter()
                .chain(arguments)
                .map(move |&value| (op, self.program.type_of(value)))
        };
        let secrets = self.ops.iter().flat_map(|&op| values(op)).filter(|(_, ty)| is_secret(ty));
        let Some(parameters) = parameters else {
            let first = secrets
                .map(|(op, _)| op)
                .chain(self.ops.iter().copied().filter(|&op| needs_engine(op)))
                .next();
            let message = "the program works on ciphertexts, and the workspace has no engine";
            findings.diagnostics.extend(
                first.map(|op| ReadinessDiagnostic::new(MissingEngine, message).at(op.location())),
            );
            return;
        };
        let recorded = findings.unless(InvalidExecutableGraph, recorded_parameters(self.program));
        if let Some(recorded) = recorded.flatten().filter(|recorded| recorded != parameters) {
            let message = format!(
                "the program was compiled for parameters {} ({recorded}), and the engine has {} ({parameters})",
                recorded.id(),
                parameters.id()
            );
            let diagnostic = ReadinessDiagnostic::new(MissingEngine, message);
            return findings.add(diagnostic.at(self.program.module().location()));
        }
        for &op in &self.ops {
            findings.unless(MissingEngine, bootstrap_plan(op, parameters));
        }
        let deepest = secrets
            .filter_map(|(op, ty)| Some((op, State::of(ty).depth?)))
            .max_by_key(|&(_, depth)| depth);
        if let Some((op, depth)) = deepest
            && let Err(refusal) = parameters.check_depth(depth)
        {
            findings.add(
                ReadinessDiagnostic::new(MissingEngine, refusal.to_string()).at(op.location()),
            );
        }
    }

    /// The key that meets `need`, or the kind that the evaluation keys lack; none if only a run can tell.
    fn key_of(&self, need: &Need<'_>) -> Option<Result<Arc<SwitchingKey>, KeyKind>> {
        let kind = match need.reference.map(|op| self.workspace.source_of(op)) {
            None => need.kind?,
            Some(Ok(Source::EvaluationKey(kind))) => kind,
            Some(Ok(Source::Bound(binding))) => return binding.get().switching_key().ok().map(Ok),
            Some(_) => return None,
        };
        Some(self.workspace.evaluation_keys().and_then(|keys| keys.get(kind)).cloned().ok_or(kind))
    }

    fn report_absent(&self, absent: &BTreeMap<KeyKind, OpRef<'_>>, findings: &mut Findings) {
        let Some(first) = absent.values().min_by_key(|op| op.id()) else { return };
        let mut listed = absent
            .keys()
            .take(LISTED)
            .map(|kind| format!("the {kind}"))
            .collect::<Vec<_>>()
            .join(", ");
        if absent.len() > LISTED {
            listed += &format!(" and {} more", absent.len() - LISTED);
        }
        let (code, message) = match self.workspace.evaluation_keys() {
            Some(_) => (IncompleteEvaluationKeys, format!("the evaluation keys lack {listed}")),
            None => (
                MissingEvaluationKeys,
                format!("the workspace has no evaluation keys, and the program needs {listed}"),
            ),
        };
        findings.add(ReadinessDiagnostic::new(code, message).at(first.location()));
    }
}

/// Why `key` cannot meet `need`. Keys of other parameters or secrets share one subject, since they come in sets.
fn misfit(
    need: &Need<'_>,
    key: &SwitchingKey,
    parameters: &Parameters,
    owner: Option<Identity>,
) -> Option<ReadinessDiagnostic> {
    let fault = |refusal: Refusal| {
        ReadinessDiagnostic::new(IncompatibleEvaluationKeys, refusal.to_string())
    };
    if let Some(refusal) =
        mismatch("evaluation key", (key.parameters(), key.header().secret_id), parameters, owner)
    {
        return Some(fault(refusal));
    }
    let (kind, key_depth) = (key.kind(), key.depth());
    let wrong =
        need.kind.map(|kind| kind.normalized(parameters)).filter(|&expected| expected != kind);
    let wrong = wrong.map(|expected| Refusal::WrongKey { expected, found: kind });
    let short = need.depth.filter(|&depth| depth < key_depth).map(|depth| Refusal::KeyTooShort {
        kind,
        key_depth,
        depth,
    });
    wrong.or(short).map(|refusal| fault(refusal).about(kind.to_string()))
}
