//! The engine and the keys that a function needs, and whether a workspace's fit.

use std::collections::BTreeMap;
use std::sync::Arc;

use ringfold_ckks::{
    Error as Refusal, Identity, KeyKind, KeyPlan, Parameters, PublicKey, SwitchingKey,
};
use ringfold_compile::analyses::handler_keys;
use ringfold_compile::{bootstrap_plan, recorded_parameters};
use ringfold_dialects::ckks::{self, Key};
use ringfold_dialects::{State, core, is_secret, logical, rns, semantic};
use ringfold_ir::standard::builtin;
use ringfold_ir::{OpRef, Program, Result, Value};

use super::ReadinessCode::*;
use super::{Check, Findings, ReadinessDiagnostic, reachable, upgraded};
use crate::encrypted::{Roll, needs_engine};
use crate::origins::Origins;
use crate::workspace::Source;
use crate::{CkksDatum, ckks_error};

/// The keys that a message names before it counts the rest.
const LISTED: usize = 12;

/// One use of a switching key.
struct Need<'p> {
    user: OpRef<'p>,
    /// The reference that the key comes by; none for a key that is looked up among the evaluation keys.
    reference: Option<OpRef<'p>>,
    kind: Option<KeyKind>,
    /// The depth of the use, where a type records it.
    depth: Option<usize>,
}

/// The evaluation keys that the function `entry` runs with, each cut to the least depth that a type records for it.
pub fn required_keys(program: &Program, entry: &str, parameters: &Parameters) -> Result<KeyPlan> {
    let upgraded = upgraded(program)?;
    let program = upgraded.as_ref().unwrap_or(program);
    let (origins, mut plan) = (Origins::of(program, entry)?, KeyPlan::new(parameters));
    for op in reachable(program, entry, |_| false)? {
        for need in needs(op, &origins, Some(parameters))? {
            let is_reserved =
                |op| core::symbol(op).is_ok_and(|symbol| Key::from_symbol(symbol).is_some());
            if let Some(kind) = need.kind.filter(|_| need.reference.is_none_or(is_reserved)) {
                plan.require(kind, need.depth.unwrap_or(0))
                    .map_err(|error| ckks_error(error).at(op.location()))?;
            }
        }
    }
    Ok(plan)
}

fn needs<'p>(
    op: OpRef<'p>,
    origins: &Origins,
    parameters: Option<&Parameters>,
) -> Result<Vec<Need<'p>>> {
    if let Some(parameters) = parameters
        && let Some(bootstrap) = bootstrap_plan(op, parameters)?
    {
        let mut keys = KeyPlan::new(parameters);
        bootstrap.require_keys(&mut keys).map_err(ckks_error)?;
        let need = |(kind, depth)| Need {
            user: op,
            reference: None,
            kind: Some(kind),
            depth: Some(depth),
        };
        return Ok(keys.iter().map(need).collect());
    }
    let program = op.program();
    let is_explicit = [ckks::DIALECT, ckks::EXTENSION, rns::DIALECT].contains(&op.dialect());
    let depth =
        op.operand_types().next().filter(|_| is_explicit).and_then(|ty| State::of(ty).depth);
    let keys = ckks::keys(op)?;
    // A key that goes to a call, a branch or a handler is needed at a depth that nothing here records.
    let passed = if is_explicit || op.name() == builtin::CAST { &[] } else { op.operands() };
    let by_reference = |&key: &Value| {
        let reference = program
            .producer(core::uncast(program, key))
            .filter(|op| op.name() == core::MATERIAL_REF)?;
        let kind = match op.name() {
            ckks::ENCRYPT | ckks::DECRYPT => return None,
            ckks::RELINEARIZE => Some(KeyKind::Relinearization),
            ckks::CONJUGATE => Some(KeyKind::Conjugation),
            ckks::SWITCH_KEY => Some(KeyKind::Switch),
            _ => Key::of(program, key).map(Source::kind),
        };
        (is_explicit || kind.is_some()).then_some(Need {
            user: op,
            reference: Some(reference),
            kind,
            depth,
        })
    };
    let looked_up = implicit_keys(op, origins)?.into_iter();
    let looked_up =
        looked_up.map(|kind| Need { user: op, reference: None, kind: Some(kind), depth });
    Ok(keys.iter().chain(passed).filter_map(by_reference).chain(looked_up).collect())
}

/// The keys that `op` uses and has no operand for.
fn implicit_keys(op: OpRef<'_>, origins: &Origins) -> Result<Vec<KeyKind>> {
    let is_all_secret = op.operands().iter().all(|&value| origins.is_secret(value));
    let steps = match op.name() {
        semantic::MULTIPLY | logical::MULTIPLY_ENCRYPTED_ENCRYPTED if is_all_secret => {
            return Ok(vec![KeyKind::Relinearization]);
        }
        semantic::ROLL if is_all_secret => {
            let (shift, dimension) =
                (semantic::attr::SHIFT.require(op)?, semantic::attr::DIMENSION.get(op)?);
            let shape = origins.shape(op.program(), op.operands()[0]);
            // A shape that only the run will know may make this roll possible.
            Roll::new(shape.as_deref(), shift, dimension)
                .map_or_else(|_| Vec::new(), |roll| roll.steps())
        }
        logical::ROLL => vec![logical::attr::SHIFT.require(op)?],
        logical::LINEAR_TRANSFORM => logical::attr::STEPS.require(op)?,
        ckks::LINEAR_TRANSFORM => {
            let given: Vec<_> =
                ckks::keys(op)?.iter().filter_map(|&key| Key::of(op.program(), key)).collect();
            let steps = ckks::Split::of(op)?.rotations(&ckks::attr::STEPS.require(op)?);
            steps.into_iter().filter(|&step| !given.contains(&Key::Rotation(step))).collect()
        }
        _ => {
            let shape_of = |value| {
                Some(
                    origins
                        .shape(op.program(), value)
                        .filter(|_| origins.is_secret(value))?
                        .to_vec(),
                )
            };
            return Ok(handler_keys(op, shape_of)?.into_iter().map(Source::kind).collect());
        }
    };
    Ok(steps.into_iter().map(KeyKind::Rotation).collect())
}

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
