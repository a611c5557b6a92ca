//! The evaluation keys that an entry function uses, and the least depth at which it uses each.
//!
//! Logical, CKKS and RNS operations count, in nested regions and in every function that the entry reaches. Tensor
//! operations do not: their rotations depend on a packing that is not yet chosen. Steps are as written, since the
//! number of slots may not be known.

use std::collections::BTreeMap;

use ringfold_dialects::ckks::{self, Key};
use ringfold_dialects::upgrade::upgraded;
use ringfold_dialects::{State, core, is_secret, logical, rns};
use ringfold_ir::pass::Diagnostic;
use ringfold_ir::{Error, ErrorKind, OpRef, Program, Result, Value};

use super::depth::recorded_depth;
use super::handler_keys;

/// The keys that an entry needs. Each has the least recorded depth of a use, which is 0 if a use records none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyRequirements {
    /// The keys that follow from the secret key.
    pub keys: BTreeMap<Key, usize>,
    /// The keys that the caller makes, by material symbol or by the name of the argument that brings them.
    pub switch_keys: BTreeMap<String, usize>,
    /// The uses whose key cannot be told. If there is one, `keys` has every key that is referred to, at depth 0.
    pub unresolved: Vec<Diagnostic>,
}

impl KeyRequirements {
    /// The rotation steps, ascending.
    pub fn rotation_steps(&self) -> Vec<i64> {
        let step = |key: &Key| if let Key::Rotation(step) = key { Some(*step) } else { None };
        self.keys.keys().filter_map(step).collect()
    }

    /// Whether the relinearization key is needed.
    pub fn relinearization(&self) -> bool {
        self.keys.contains_key(&Key::Relinearization)
    }

    /// Whether the conjugation key is needed.
    pub fn conjugation(&self) -> bool {
        self.keys.contains_key(&Key::Conjugation)
    }

    fn add_uses(&mut self, op: OpRef<'_>) -> Result<()> {
        let (program, depth) = (op.program(), || switched_depth(op));
        let rotations = |steps: Vec<i64>| {
            steps.into_iter().filter(|&step| step != 0).map(Key::Rotation).collect()
        };
        let keys: Vec<Key> = match op.name() {
            logical::ROLL => rotations(vec![logical::attr::SHIFT.require(op)?]),
            logical::LINEAR_TRANSFORM => rotations(logical::attr::STEPS.require(op)?),
            logical::MULTIPLY_ENCRYPTED_ENCRYPTED | ckks::RELINEARIZE => vec![Key::Relinearization],
            ckks::CONJUGATE => vec![Key::Conjugation],
            ckks::ROTATE | ckks::HOISTED_ROTATE_MANY => {
                let steps = ckks::keys(op)?.iter().map(|&key| ckks::rotation_step(op, key));
                steps.map(|step| step.map(Key::Rotation)).collect::<Result<_>>()?
            }
            ckks::GROUPED_ROTATION_WEIGHTED_SUM => rotations(ckks::attr::BABY_STEPS.require(op)?),
            ckks::LINEAR_TRANSFORM => {
                let steps = ckks::attr::STEPS.require(op)?;
                rotations(ckks::Split::of(op)?.rotations(&steps))
            }
            ckks::SWITCH_KEY | rns::KEY_SWITCH_DIGIT_PRODUCT => {
                let Some(&key) = ckks::keys(op)?.first() else { return Ok(()) };
                match (Key::of(program, key), rns::attr::KEY_ROLE.get(op)?.as_deref()) {
                    (Some(known), _) => vec![known],
                    (_, Some("relinearization")) => vec![Key::Relinearization],
                    (_, Some("conjugation")) => vec![Key::Conjugation],
                    (_, Some("rotation")) => vec![Key::Rotation(ckks::rotation_step(op, key)?)],
                    _ => {
                        lower(&mut self.switch_keys, caller_name(op, key)?, depth());
                        return Ok(());
                    }
                }
            }
            _ => {
                for key in declared_keys(op)? {
                    lower(&mut self.keys, key, 0);
                }
                return Ok(());
            }
        };
        let depth = depth();
        keys.into_iter().for_each(|key| lower(&mut self.keys, key, depth));
        Ok(())
    }
}

/// Finds the evaluation keys that the function `entry` needs. Version 0.1 text is read as its upgrade.
pub fn analyze_evaluation_key_requirements(
    program: &Program,
    entry: &str,
) -> Result<KeyRequirements> {
    let (program, mut faults) = upgraded(program);
    let functions = program.reachable_functions(entry)?;
    let ops = || functions.iter().flat_map(|function| function.walk());
    if !faults.is_empty() {
        let places: std::collections::HashSet<_> = ops().map(OpRef::location).collect();
        faults.retain(|fault| places.contains(fault.location()));
    }
    let mut found = KeyRequirements::default();
    faults.extend(ops().filter_map(|op| found.add_uses(op).err()));
    if !faults.is_empty() {
        // A key may have reached such a use as an argument of a function or of a region.
        let references = ops().filter(|op| op.name() == core::MATERIAL_REF);
        let keys = references.flat_map(OpRef::results).filter_map(|&key| Key::of(&program, key));
        found.keys.extend(keys.map(|key| (key, 0)));
    }
    found.unresolved = faults.iter().map(warning).collect();
    Ok(found)
}

/// The keys that `op` declares for its handler, by the shapes on its operands' types.
pub(crate) fn declared_keys(op: OpRef<'_>) -> Result<Vec<Key>> {
    let type_of = |value| Some(op.program().type_of(value)).filter(|ty| is_secret(ty));
    handler_keys(op, |value| State::of(type_of(value)?).shape)
}

pub(super) fn warning(fault: &Error) -> Diagnostic {
    Diagnostic::warning(fault.location(), fault.message())
}

fn lower<K: Ord>(depths: &mut BTreeMap<K, usize>, key: K, depth: usize) {
    let least = depths.entry(key).or_insert(depth);
    *least = depth.min(*least);
}

/// The depth on the type of the value that `op` switches.
fn switched_depth(op: OpRef<'_>) -> usize {
    let of_operand = |&value| recorded_depth(op.program(), value);
    let first = op.operands().first().and_then(of_operand).unwrap_or(0);
    match op.operands() {
        // A product is at the depth of its deeper factor.
        [_, other] if op.name() == logical::MULTIPLY_ENCRYPTED_ENCRYPTED => {
            first.max(of_operand(other).unwrap_or(0))
        }
        _ => first,
    }
}

/// The symbol or the argument by which the caller brings `key`.
fn caller_name(op: OpRef<'_>, key: Value) -> Result<String> {
    let program = op.program();
    let key = core::uncast(program, key);
    let name = match program.producer(key) {
        Some(source) if [core::MATERIAL_REF, core::RESOURCE_REF].contains(&source.name()) => {
            Some(core::symbol(source)?)
        }
        Some(_) => None,
        None => program.value_name(key),
    };
    let nameless = || op.error(ErrorKind::Structure, "its key is no reference or named argument");
    name.map(Into::into).ok_or_else(nameless)
}
