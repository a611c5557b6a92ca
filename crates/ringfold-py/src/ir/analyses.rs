//! The analyses and the readiness check, as the records of `ringfold.reports`.

use pyo3::prelude::*;
use pyo3::types::{PyFrozenSet, PyTuple};
use ringfold::ir;
use ringfold::runtime::{ReadinessDiagnostic, ReadinessReport};
use ringfold_compile::analyses::{self, KeyRequirements};

use super::{Location, Program, Type, Value, role_name};
use crate::fault::Outcome;
use crate::from_package;
use crate::passes::diagnostics;

/// What `analysis` finds in a Program, which edits may have broken since it was last verified.
fn analyze<T: Send + 'static>(
    py: Python<'_>,
    program: &Program,
    function: &str,
    analysis: fn(&ir::Program, &str) -> ir::Result<T>,
) -> Outcome<T> {
    let function = function.to_owned();
    program.study(py, move |program| {
        program.verify_structure().and_then(|()| analysis(program, &function))
    })
}

/// Counts the operations, the dialects and the functions of `program`, as they are written.
#[pyfunction]
pub fn inventory_program<'py>(py: Python<'py>, program: &Program) -> Outcome<Bound<'py, PyAny>> {
    let found = program.study(py, |program| Ok(analyses::inventory_program(program)))?;
    Ok(from_package(py, "reports", "Inventory")?.call1((
        found.operation_counts,
        PyFrozenSet::new(py, found.dialects)?,
        PyFrozenSet::new(py, found.unregistered)?,
        PyTuple::new(py, found.functions)?,
    ))?)
}

/// What the type of each value of `function` records. Nothing is inferred.
#[pyfunction]
#[pyo3(signature = (program, function = "main"))]
pub fn analyze_value_states<'py>(
    py: Python<'py>,
    program: &Program,
    function: &str,
) -> Outcome<Bound<'py, PyTuple>> {
    let class = from_package(py, "reports", "ValueState")?;
    let record = |state: analyses::ValueState| {
        let (value, ty) = (Value::new(&program.0, state.value), Type(state.ty));
        let metadata = ty.state(py)?;
        class.call1((value, state.name, ty, state.role.map(role_name), metadata))
    };
    let states = analyze(py, program, function, analyses::analyze_value_states)?;
    Ok(PyTuple::new(py, states.into_iter().map(record).collect::<PyResult<Vec<_>>>()?)?)
}

/// The evaluation keys that the logical, CKKS and RNS operations of `entry` use.
#[pyfunction]
#[pyo3(signature = (program, entry = "main"))]
pub fn analyze_evaluation_key_requirements<'py>(
    py: Python<'py>,
    program: &Program,
    entry: &str,
) -> Outcome<Bound<'py, PyAny>> {
    let found = analyze(py, program, entry, analyses::analyze_evaluation_key_requirements)?;
    Ok(key_requirements(py, &found)?)
}

/// All that `entry` requires of the workspace. No symbol is resolved.
#[pyfunction]
#[pyo3(signature = (program, entry = "main"))]
pub fn analyze_requirements<'py>(
    py: Python<'py>,
    program: &Program,
    entry: &str,
) -> Outcome<Bound<'py, PyAny>> {
    let found = analyze(py, program, entry, analyses::analyze_requirements)?;
    Ok(from_package(py, "reports", "Requirements")?.call1((
        PyTuple::new(py, found.functions)?,
        PyFrozenSet::new(py, found.operations)?,
        PyFrozenSet::new(py, found.materials)?,
        PyFrozenSet::new(py, found.resources)?,
        PyFrozenSet::new(py, found.torch_targets)?,
        key_requirements(py, &found.keys)?,
        diagnostics(py, &found.malformed)?,
    ))?)
}

fn key_requirements<'py>(py: Python<'py>, found: &KeyRequirements) -> PyResult<Bound<'py, PyAny>> {
    from_package(py, "reports", "KeyRequirements")?.call1((
        PyTuple::new(py, found.rotation_steps())?,
        found.relinearization(),
        found.conjugation(),
        PyFrozenSet::new(py, found.switch_keys.keys())?,
        diagnostics(py, &found.unresolved)?,
    ))
}

pub fn readiness_report<'py>(
    py: Python<'py>,
    report: &ReadinessReport,
) -> PyResult<Bound<'py, PyAny>> {
    let class = from_package(py, "reports", "ReadinessDiagnostic")?;
    let record = |found: &ReadinessDiagnostic| {
        let severity = if found.is_error() { "error" } else { "warning" };
        class.call1((
            found.code.as_str(),
            severity,
            &found.message,
            &found.subject,
            Location::known(&found.location),
        ))
    };
    let found =
        PyTuple::new(py, report.diagnostics().iter().map(record).collect::<PyResult<Vec<_>>>()?)?;
    from_package(py, "reports", "ReadinessReport")?.call1((
        report.entry(),
        report.runnable(),
        found,
    ))
}
