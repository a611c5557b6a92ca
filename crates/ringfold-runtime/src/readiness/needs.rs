//! The keys that a function uses when it runs, at whatever level it is written.
//!
//! The planner's `key_plan` reads only scheduled programs. This also follows how the runtime runs tensor operations that
//! were never packed, and readiness holds every plan to it.

use ringfold_ckks::{KeyKind, KeyPlan, Parameters};
use ringfold_dialects::ckks::{self, Key, bootstrap_plan, ckks_error, key_kind};
use ringfold_dialects::handlers::handler_keys;
use ringfold_dialects::{State, core, logical, rns, semantic};
use ringfold_ir::standard::builtin;
use ringfold_ir::{OpRef, Program, Result, Value};

use super::{reachable, upgraded};
use crate::encrypted::Roll;
use crate::origins::Origins;

/// One use of a switching key.
pub(super) struct Need<'p> {
    pub(super) user: OpRef<'p>,
    /// The reference that the key comes by; none for a key that is looked up among the evaluation keys.
    pub(super) reference: Option<OpRef<'p>>,
    pub(super) kind: Option<KeyKind>,
    /// The depth of the use, where a type records it.
    pub(super) depth: Option<usize>,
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

pub(super) fn needs<'p>(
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
            _ => Key::of(program, key).map(key_kind),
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
            return Ok(handler_keys(op, shape_of)?.into_iter().map(key_kind).collect());
        }
    };
    Ok(steps.into_iter().map(KeyKind::Rotation).collect())
}
