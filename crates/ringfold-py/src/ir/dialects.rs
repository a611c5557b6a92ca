//! Between `rf.ir.Dialect` and `rf.ir.OperationSpec`, which are plain Python data, and the registry.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use ringfold::ErrorKind;
use ringfold::ir::{self, Arity, Dialect, Effect, OpRef, OperationSpec, Registry, Trait};
use ringfold_dialects::{Expect, Port, Signature};

use super::Operation;
use crate::fault::{Outcome, invalid, mismatch};
use crate::from_package;
use crate::threads::call_back;
use crate::values::{Held, count};
use crate::workspace::callable;

const EFFECTS: [(&str, Effect); 4] = [
    ("pure", Effect::Pure),
    ("rng-write", Effect::RngWrite),
    ("mutation", Effect::Mutation),
    ("opaque", Effect::Opaque),
];

const TRAITS: [(&str, Trait); 4] = [
    ("terminator", Trait::Terminator),
    ("isolated", Trait::Isolated),
    ("commutative", Trait::Commutative),
    ("graph", Trait::Graph),
];

const ROLES: [(&str, Expect); 8] = [
    ("any", Expect::Any),
    ("encrypted", Expect::Encrypted),
    ("public", Expect::Public),
    ("plaintext", Expect::Plaintext),
    ("key", Expect::Key),
    ("residues", Expect::Residues),
    ("group", Expect::Group),
    ("index", Expect::Index),
];

fn keyword<T: Copy>(words: &[(&str, T)], word: &str) -> Outcome<T> {
    words.iter().find(|(own, _)| *own == word).map(|&(_, meaning)| meaning).ok_or_else(|| {
        let known: Vec<_> = words.iter().map(|(word, _)| word).collect();
        invalid(format!("{word:?} is none of {known:?}"))
    })
}

/// `registry` with the Python `dialects` added.
pub fn extended(registry: Registry, dialects: &[Bound<'_, PyAny>]) -> Outcome<Registry> {
    dialects
        .iter()
        .try_fold(registry, |registry, dialect| Ok(registry.with(read_dialect(dialect)?)?))
}

fn read_dialect(given: &Bound<'_, PyAny>) -> Outcome<Dialect> {
    if !given.is_instance(&from_package(given.py(), "dialect", "Dialect")?)? {
        return Err(mismatch("a Dialect", given));
    }
    let specs = given.getattr("operations")?.try_iter()?.map(|spec| read_spec(&spec?));
    let dialect = Dialect::new(given.getattr("name")?.extract::<String>()?);
    let dialect = dialect.with_operations(specs.collect::<Outcome<Vec<_>>>()?);
    let types: Vec<String> = given.getattr("types")?.extract()?;
    Ok(types.into_iter().fold(dialect, Dialect::with_open_type))
}

fn read_spec(given: &Bound<'_, PyAny>) -> Outcome<OperationSpec> {
    let text = |name| given.getattr(name)?.extract::<String>();
    let arity = |name| -> Outcome<Arity> {
        let number: Option<i64> = given.getattr(name)?.extract()?;
        number.map_or(Ok(Arity::AtLeast(0)), |number| count(name, number).map(Arity::Exactly))
    };
    let check = |name| {
        let function = given.getattr(name)?;
        (!function.is_none()).then(|| callable(&function).map(checker)).transpose()
    };
    let mut spec = OperationSpec::new(text("name")?, text("family")?)
        .with_summary(text("summary")?)
        .with_arity(arity("operands")?, arity("results")?)
        .with_regions(arity("regions")?)
        .with_effect(keyword(&EFFECTS, &text("effect")?)?);
    for word in given.getattr("traits")?.try_iter()? {
        spec = spec.with_trait(keyword(&TRAITS, &word?.extract::<String>()?)?);
    }
    spec = check("verifier")?.into_iter().fold(spec, OperationSpec::with_structure);
    let roles = |name| -> Outcome<Vec<Expect>> {
        let words: Vec<String> = given.getattr(name)?.extract()?;
        words.iter().map(|word| keyword(&ROLES, word)).collect()
    };
    let (operands, results) = (roles("operand_roles")?, roles("result_roles")?);
    let validator = check("validator")?;
    Ok(spec.with_validator(move |op| {
        check_roles(op, "operand", op.operands(), &operands)?;
        check_roles(op, "result", op.results(), &results)?;
        validator.as_ref().map_or(Ok(()), |validator| validator(op))
    }))
}

/// Checks that each of `values` has its role. The last role stands for all further values.
fn check_roles(
    op: OpRef<'_>,
    what: &str,
    values: &[ir::Value],
    roles: &[Expect],
) -> ir::Result<()> {
    let roles = roles.iter().chain(roles.last().into_iter().cycle());
    let mut all = values.iter().zip(roles).enumerate();
    match all.find(|(_, (value, role))| !role.admits(op.program().type_of(**value))) {
        Some((index, (_, role))) => {
            Err(op.error(ErrorKind::Structure, format!("{what} {index} must be {}", role.as_str())))
        }
        None => Ok(()),
    }
}

/// The check that `function(op)` makes: it returns what is wrong, or None.
fn checker(function: Held) -> impl Fn(OpRef<'_>) -> ir::Result<()> + Send + Sync {
    move |op| {
        let (function, operation) = (function.clone(), Operation::shown(op));
        let fault = call_back(move |py| {
            Ok(function.bind(py).call1((operation,))?.extract::<Option<String>>()?)
        })?;
        fault.map_or(Ok(()), |fault| Err(op.error(ErrorKind::Structure, fault)))
    }
}

pub fn write_spec<'py>(py: Python<'py>, spec: &OperationSpec) -> PyResult<Bound<'py, PyAny>> {
    let fixed = |arity| if let Arity::Exactly(count) = arity { Some(count) } else { None };
    let effect = EFFECTS.iter().find(|(_, effect)| *effect == spec.effect()).map(|(word, _)| word);
    let traits: Vec<_> =
        TRAITS.iter().filter(|&&(_, own)| spec.has(own)).map(|(word, _)| word).collect();
    let roles = |ports: fn(&Signature) -> &[Port]| {
        let word =
            |port: &Port| ROLES.iter().find(|(_, own)| *own == port.expects).map(|own| own.0);
        let ports = spec.fact::<Signature>().map(ports).unwrap_or_default();
        PyTuple::new(py, ports.iter().map(word))
    };
    from_package(py, "dialect", "OperationSpec")?.call1((
        &**spec.name(),
        fixed(spec.operands()),
        fixed(spec.results()),
        effect,
        spec.family(),
        spec.summary(),
        fixed(spec.regions()),
        PyTuple::new(py, traits)?,
        py.None(),
        py.None(),
        roles(|signature| &signature.operands)?,
        roles(|signature| &signature.results)?,
    ))
}

/// The spec of every built-in operation, by name.
#[pyfunction]
pub fn operation_specs(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    let specs = PyDict::new(py);
    for spec in ir::registry().specs().iter() {
        specs.set_item(&**spec.name(), write_spec(py, spec)?)?;
    }
    Ok(specs)
}
