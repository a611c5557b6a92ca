//! Bringing version 0.1 text to version 0.2.
//!
//! | Version 0.1 | Version 0.2 |
//! | --- | --- |
//! | `fhelium.ckks.add` | `fhelium_ckks.add` |
//! | `!fhelium.encrypted` at every level | The type of the program's level, if it has only one |
//! | `level` | `depth` |
//! | `rotate` with a `shift`, `relinearize` | The same with a key operand |
//! | `rescale` with a `condition` | A plain `rescale` |
//!
//! Every type is mapped by one function, so types that were equal still are and no cast is needed.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use ringfold_ir::pass::{self, DecisionRecord, Pass, PassResult};
use ringfold_ir::standard::builtin;
use ringfold_ir::{
    Attr, Builder, Dict, Error, ErrorKind, NewOp, Op, OpRef, Program, Result, Type, Value,
};
use serde_json::Value as Json;

use crate::ckks::Key;
use crate::{DIALECT_VERSION, ProgramMetadata, Role, ckks, core, logical, semantic};

/// The version that is upgraded.
pub const OLD_VERSION: &str = "0.1";
const OLD_PREFIXES: [(&str, &str); 3] = [
    ("fhelium.semantic.", semantic::DIALECT),
    ("fhelium.logical.", logical::DIALECT),
    ("fhelium.ckks.", ckks::DIALECT),
];
/// What the old passes noted on operations for one another.
const BOOKKEEPING: [&str; 4] =
    ["plaintext_prepared", "multiply_ntt_transitions_inserted", "rescale_condition", CONDITION];
const CONDITION: &str = "condition";
const LEVEL: &str = "level";
const DEPTH: &str = ckks::attr::DEPTH.name();
const INPUT_SPEC: &str = "input_spec";
const INPUT_SPECS: &str = "fhelium.input_specs";

/// The pass `upgrade-dialects`. It leaves a program of any other version as it is.
pub fn upgrade_dialects() -> Arc<dyn Pass> {
    pass::from_fn("upgrade-dialects", "Bring version 0.1 text to version 0.2", |compilation| {
        if !is_old(&compilation.program) {
            return Ok(PassResult::unchanged());
        }
        let (result, faults) = upgrade(&mut compilation.program);
        Error::all(faults).map(|()| result)
    })
}

/// `program` as version 0.2, in which its operations and values keep their indices, and what could not be upgraded.
pub fn upgraded(program: &Program) -> (Cow<'_, Program>, Vec<Error>) {
    let mut program = Cow::Borrowed(program);
    let faults = if is_old(&program) { upgrade(program.to_mut()).1 } else { Vec::new() };
    (program, faults)
}

fn is_old(program: &Program) -> bool {
    match program.dialect_version() {
        Some(OLD_VERSION) => true,
        None | Some(DIALECT_VERSION) => program.walk().any(|op| split_old_name(op).is_some()),
        Some(_) => false,
    }
}

/// The dialect that an operation with a dotted name belongs to now, and the rest of its name.
fn split_old_name(op: OpRef<'_>) -> Option<(&'static str, &str)> {
    OLD_PREFIXES.iter().find_map(|&(old, dialect)| Some((dialect, op.name().strip_prefix(old)?)))
}

fn upgrade(program: &mut Program) -> (PassResult, Vec<Error>) {
    let ops: Vec<_> = program.walk().map(OpRef::id).collect();
    let dialects = program.walk().map(|op| split_old_name(op).map_or(op.dialect(), |old| old.0));
    let used: BTreeSet<_> = dialects.collect();
    let mut levels =
        OLD_PREFIXES.iter().map(|prefix| prefix.1).filter(|level| used.contains(level));
    let level = levels.next().filter(|_| levels.next().is_none());
    let mut types = TypeMap { level, done: HashMap::new() };
    for &op in &ops {
        types.retype(program, op);
    }
    upgrade_module(program);

    let (mut result, mut faults) = (PassResult::changed(1), Vec::new());
    for op in ops {
        match upgrade_operation(program, op) {
            Ok(one) => result.merge(one),
            Err(fault) => faults.push(fault),
        }
    }
    (result, faults)
}

fn upgrade_module(program: &mut Program) {
    let module = program.module();
    if let Some(Json::Object(mut specs)) = module.attr(INPUT_SPECS).and_then(json) {
        specs.values_mut().for_each(upgrade_input_spec);
        program.attributes_mut(module.id()).insert(INPUT_SPECS, Json::from(specs).to_string());
    }
    program.set_current_versions();
}

fn upgrade_operation(program: &mut Program, op: Op) -> Result<PassResult> {
    let view = program.op(op);
    let mut result = PassResult::unchanged();
    let Some((dialect, rest)) = split_old_name(view) else { return Ok(result) };
    let name = format!("{dialect}.{rest}");
    if program.registry().specs().get(&name).is_none() {
        result.skip(view.location(), format!("{} has no counterpart, and stays", view.name()));
        return Ok(result);
    }
    result.stats.changed = 1;
    match (name.as_str(), view.operands(), view.results()) {
        (ckks::ROTATE, &[value], &[rotated]) => match logical::attr::SHIFT.require(view)? {
            0 => {
                pass_through(program, op, value, rotated);
                return Ok(result);
            }
            shift => {
                program.attributes_mut(op).remove(logical::attr::SHIFT.name());
                add_key(program, op, value, Key::Rotation(shift));
            }
        },
        (ckks::RELINEARIZE, &[value], _) => add_key(program, op, value, Key::Relinearization),
        (ckks::RESCALE, &[value, ..], _) => {
            match view.optional(CONDITION, "a string", Attr::as_str)? {
                None | Some("always") => {}
                Some("plaintext_scale_not_one") => {
                    let reason = "factors are encoded at a scale above 1, so its condition holds";
                    let decision = DecisionRecord::new("conditional rescale", "always", reason);
                    result = result.decision(decision.at(view.location()));
                    program.set_operands(op, &[value]);
                }
                Some(other) => {
                    let message = format!("the condition {other:?} is not one of version 0.1");
                    return Err(view.error(ErrorKind::Unsupported, message));
                }
            }
        }
        _ => {}
    }
    let attributes = program.attributes_mut(op);
    for key in BOOKKEEPING {
        attributes.remove(key);
    }
    if !ckks::PREPARE_ADD.iter().chain(&ckks::PREPARE_MULTIPLY).any(|prepare| *prepare == name) {
        attributes.remove(ckks::attr::SCALE_MODE.name());
    }
    program.rename_op(op, name);
    Ok(result)
}

fn add_key(program: &mut Program, op: Op, value: Value, key: Key) {
    let key = Builder::before(program, op).value(key.reference(), key.ty());
    program.set_operands(op, &[value, key]);
}

/// Replaces `op`, whose `result` equals `value`.
fn pass_through(program: &mut Program, op: Op, mut value: Value, result: Value) {
    let ty = program.type_of(result).clone();
    if ty != *program.type_of(value) {
        value = Builder::before(program, op).value(NewOp::new(builtin::CAST).operands([value]), ty);
    }
    program.replace_op(op, &[value]);
}

/// The new type of each old one.
struct TypeMap {
    /// The one dialect of arithmetic that the program uses, if it uses just one.
    level: Option<&'static str>,
    done: HashMap<Type, Type>,
}

impl TypeMap {
    /// Maps the types of what `op` defines, and those among its attributes, such as a function's.
    fn retype(&mut self, program: &mut Program, op: Op) {
        let view = program.op(op);
        let blocks = view.regions().iter().flat_map(|&region| program.blocks(region));
        let arguments = blocks.flat_map(|&block| program.arguments(block));
        for value in view.results().iter().chain(arguments).copied().collect::<Vec<_>>() {
            program.set_type(value, self.map(program.type_of(value)));
        }
        for select in [Program::properties_mut, Program::attributes_mut] {
            let entries = select(program, op);
            for (key, attr) in entries.clone().iter() {
                if let Some(ty) = attr.as_type() {
                    entries.insert(key.clone(), self.map(ty));
                }
            }
        }
    }

    fn map(&mut self, old: &Type) -> Type {
        if let Some(new) = self.done.get(old) {
            return new.clone();
        }
        let new = match (old.as_function(), old.as_open()) {
            (Some((inputs, results)), _) => {
                let mut all = |types: &[Type]| types.iter().map(|ty| self.map(ty)).collect();
                Type::function(all(inputs), all(results))
            }
            (_, Some((name @ (core::ENCRYPTED | core::MESSAGE | core::PLAINTEXT), facts))) => {
                self.value_type(name, upgrade_facts(facts.clone()))
            }
            _ => old.clone(),
        };
        self.done.insert(old.clone(), new.clone());
        new
    }

    fn value_type(&self, old: &str, mut facts: Dict) -> Type {
        let name = match (self.level, old) {
            (Some(semantic::DIALECT), core::ENCRYPTED) => semantic::SECRET,
            (Some(semantic::DIALECT), _) => semantic::PUBLIC,
            (Some(logical::DIALECT), core::ENCRYPTED) => logical::ENCRYPTED,
            (Some(logical::DIALECT), _) => logical::PUBLIC,
            (Some(ckks::DIALECT), core::ENCRYPTED) => ckks::CIPHERTEXT,
            (Some(ckks::DIALECT), core::PLAINTEXT) => ckks::PLAINTEXT,
            _ => old,
        };
        if old == core::PLAINTEXT && [semantic::PUBLIC, logical::PUBLIC].contains(&name) {
            facts.insert("role", Role::Plaintext.as_str());
        }
        Type::open(name, facts)
    }
}

/// Renames `level`, and brings out of the input spec's JSON the facts that version 0.2 has on the type.
fn upgrade_facts(mut facts: Dict) -> Dict {
    if let Some(level) = facts.remove(LEVEL) {
        facts.insert(DEPTH, level);
    }
    let Some(mut spec) = facts.get(INPUT_SPEC).and_then(json) else { return facts };
    upgrade_input_spec(&mut spec);
    facts.insert(INPUT_SPEC, spec.to_string());
    for key in [DEPTH, "slots", "batch_mode"] {
        let fact = match &spec[key] {
            _ if facts.get(key).is_some() => None,
            depth if key == DEPTH => depth.as_i64().map(Attr::from),
            Json::String(word) => Some(word.as_str().into()),
            Json::Number(count) => Some(count.to_string().into()),
            _ => None,
        };
        if let Some(fact) = fact {
            facts.insert(key, fact);
        }
    }
    facts
}

fn upgrade_input_spec(spec: &mut Json) {
    if let Json::Object(entries) = spec
        && let Some(level) = entries.remove(LEVEL)
    {
        entries.insert(DEPTH.into(), level);
        entries.sort_keys();
    }
}

fn json(attr: &Attr) -> Option<Json> {
    serde_json::from_str(attr.as_str()?).ok()
}
