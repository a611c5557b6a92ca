//! A model's source: reading its file, and setting the roles of its arguments.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use ringfold::dialects::{Role, State, is_secret, semantic, tensor, torch};
use ringfold::ir::standard::func;
use ringfold::ir::{OpRef, ProgramMetadata, value_role};
use ringfold::{ErrorKind, Source, ir, onnx};

use crate::compilation::Compilation;
use crate::fault::{Outcome, invalid, unsupported};
use crate::ir::{role, role_name};
use crate::threads::work;
use crate::values::counts;
use crate::workspace::empty;

/// The arguments of the function `entry`, with their names.
pub fn named_arguments(program: &ir::Program, entry: &str) -> Outcome<Vec<(String, ir::Value)>> {
    let values = program.function_arguments(entry)?.iter().copied();
    Ok(program.input_names(entry)?.into_iter().zip(values).collect())
}

/// Gives the argument `name` another role, and follows that through the tensor operations that use it.
pub fn change_role(program: &mut ir::Program, entry: &str, name: &str, role: Role) -> Outcome<()> {
    let arguments = named_arguments(program, entry)?;
    let Some(&(_, argument)) = arguments.iter().find(|(own, _)| own == name) else {
        let names: Vec<_> = arguments.iter().map(|(name, _)| name).collect();
        return Err(invalid(format!("@{entry} has no argument {name:?}; it has {names:?}")));
    };
    match value_role(program, argument) {
        Some(old) if old == role => return Ok(()),
        Some(_) if role != Role::Static => {}
        _ => return Err(unsupported(format!("{name:?} cannot be made {}", role_name(role)))),
    }
    let mut changed = std::collections::HashSet::new();
    let retype = |program: &mut ir::Program, value, role| {
        let old = program.type_of(value);
        let new = semantic::value_type(role, &State { role: None, ..State::of(old) });
        let crosses = is_secret(old) != is_secret(&new);
        program.set_type(value, new);
        crosses
    };
    changed.extend(retype(program, argument, role).then_some(argument));
    let function = program.function(entry)?;
    let (function, ops) = (function.id(), function.walk().map(OpRef::id).collect::<Vec<_>>());
    for id in ops {
        let op = program.op(id);
        if op.name() == func::RETURN || !op.operands().iter().any(|value| changed.contains(value)) {
            continue;
        }
        if op.name() != tensor::MAP && tensor::Operation::of(op).is_err() {
            let message = format!("takes a value whose role would change with that of {name:?}");
            let error = op.error(ErrorKind::Unsupported, message);
            return Err(error.note("Write the roles in the Program's own types.").into());
        }
        let role = if op.operand_types().any(is_secret) { Role::Encrypted } else { Role::Message };
        let is_call = op.dialect() == torch::DIALECT;
        for result in op.results().to_vec() {
            changed.extend(retype(program, result, role).then_some(result));
        }
        if is_call {
            program.attributes_mut(id).insert(torch::attr::ROLE.name(), role_name(role));
        }
    }
    program.update_signature(function);
    Ok(())
}

/// The names of all inputs of the ONNX model at `path` if one has a dynamic axis, and otherwise none.
#[pyfunction]
pub fn dynamic_inputs(py: Python<'_>, path: PathBuf) -> Outcome<Vec<String>> {
    let inputs = work(py, move || Ok(ringfold_onnx::declared_inputs(&path)))?;
    let is_dynamic = inputs.iter().any(|input| input.1 != ringfold_onnx::Dynamic::Nothing);
    Ok(inputs.into_iter().filter(|_| is_dynamic).map(|input| input.0).collect())
}

/// Reads a model: ONNX, or IR text with the .safetensors file beside it. `shapes` and the shapes of `examples` are for ONNX inputs.
#[pyfunction]
#[pyo3(signature = (path, *, materials = None, shapes = None, examples = None, roles = None, entry = "main"))]
pub fn load_source(
    py: Python<'_>,
    path: PathBuf,
    materials: Option<PathBuf>,
    shapes: Option<BTreeMap<String, Vec<i64>>>,
    examples: Option<BTreeMap<String, Vec<usize>>>,
    roles: Option<BTreeMap<String, String>>,
    entry: &str,
) -> Outcome<Compilation> {
    let entry = entry.to_owned();
    let roles = roles.into_iter().flatten().map(|(name, word)| Ok((name, role(&word)?)));
    let roles = roles.collect::<Outcome<Vec<_>>>()?;
    let compilation = work(py, move || {
        let onnx = || {
            let mut options = onnx::Options::default();
            for (name, shape) in shapes.into_iter().flatten() {
                options = options.with_shape(name, counts("an extent", &shape)?);
            }
            for (name, shape) in examples.into_iter().flatten() {
                options = options.with_example(name, shape);
            }
            roles
                .iter()
                .fold(options, |options, (name, role)| options.with_role(name, *role))
                .load(&path)
        };
        let text = || {
            let mut program = ir::load(&path)?;
            for (name, role) in &roles {
                change_role(&mut program, &entry, name, *role)?;
            }
            Ok(program)
        };
        let compilation = Source::read(&path, materials.as_deref(), onnx, text)?;
        Ok(compilation.with_entry(entry))
    })?;
    Ok(Compilation::wrap(compilation, &empty(py)?))
}
