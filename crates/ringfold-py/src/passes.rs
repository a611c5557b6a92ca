//! Ringfold's passes for Python, and Python's passes for Ringfold.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use ringfold::compiler::pass_table;
use ringfold::ir::pass::{self, DecisionRecord, Diagnostic, PassReport, Severity};
use ringfold::{PassResult, Pipeline};
use ringfold_compile::PARAMETERS;

use crate::compilation::Compilation;
use crate::engine::{Engine, Parameters};
use crate::fault::{Outcome, mismatch};
use crate::from_package;
use crate::ir::Location;
use crate::threads::{call_back, poll, work};
use crate::values::{count, hold};

/// One of Ringfold's own passes, by name.
#[pyclass(frozen, module = "ringfold.passes")]
pub struct Pass(Arc<dyn pass::Pass>);

#[pymethods]
impl Pass {
    #[new]
    fn new(#[pyo3(from_py_with = crate::fault::argument)] name: &str) -> Outcome<Self> {
        Ok(Self(pass_table().get(name)?))
    }

    /// Its name in pipelines and reports.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// What it does, in one line.
    #[getter]
    fn summary(&self) -> &str {
        self.0.summary()
    }

    /// Transforms `compilation` in place, and returns the `PassResult`.
    fn run<'py>(&self, py: Python<'py>, compilation: &Compilation) -> Outcome<Bound<'py, PyAny>> {
        let mut output = run(py, Pipeline::new([self.0.clone()]), compilation)?;
        let result = output.reports.pop().map(|report| report.result).unwrap_or_default();
        compilation.assign(&Compilation::rewrap(py, output)?);
        let (stats, diagnostics, decisions) = result_fields(py, &result)?;
        let fields = (compilation.program(), stats, diagnostics, decisions);
        Ok(from_package(py, "reports", "PassResult")?.call1(fields)?)
    }

    fn __repr__(&self) -> String {
        format!("Pass({:?})", self.0.name())
    }
}

/// Every built-in pass, in order of name.
#[pyfunction]
pub fn all_passes() -> Vec<Pass> {
    pass_table().iter().cloned().map(Pass).collect()
}

/// The passes of the default pipeline.
#[pyfunction]
pub fn default_passes() -> Vec<Pass> {
    ringfold::default_pipeline().passes().iter().cloned().map(Pass).collect()
}

/// Runs `passes` on a copy of `compilation`.
#[pyfunction]
pub fn run_passes(passes: &Bound<'_, PyAny>, compilation: &Compilation) -> Outcome<Compilation> {
    Ok(Compilation::rewrap(passes.py(), run(passes.py(), pipeline(passes)?, compilation)?)?)
}

fn run(py: Python<'_>, pipeline: Pipeline, source: &Compilation) -> Outcome<ringfold::Compilation> {
    let workspace = source.workspace(py);
    let mut source = source.unwrap(&workspace)?;
    if let Some(parameters) = pinned_parameters(&workspace)? {
        source.workspace.insert(PARAMETERS, parameters);
    }
    work(py, move || {
        let mut own = ringfold::Workspace::new();
        own.add_materials(source.material_bindings);
        // Passes read the numbers, so what is lazy is loaded first.
        source.material_bindings = own.resolve_materials(&source.program)?;
        Ok(ringfold_sync::cancellable(poll, || pipeline.run(&source))?)
    })
}

/// The workspace's "parameters", or else those of its "engine".
fn pinned_parameters(workspace: &Bound<'_, PyAny>) -> Outcome<Option<ringfold::Parameters>> {
    let pinned = workspace.call_method1("get", (PARAMETERS,))?;
    if !pinned.is_none() {
        let wrong = |_| mismatch("Parameters for workspace[\"parameters\"]", &pinned);
        return Ok(Some(pinned.cast::<Parameters>().map_err(wrong)?.get().0.clone()));
    }
    let engine = workspace.call_method1("get", ("engine",))?;
    Ok(engine
        .cast::<Engine>()
        .ok()
        .map(|engine| engine.get().keyring().engine.parameters().clone()))
}

/// The pipeline of whatever `rf.Pipeline` takes.
pub fn pipeline(passes: &Bound<'_, PyAny>) -> Outcome<Pipeline> {
    let passes = from_package(passes.py(), "passes", "Pipeline")?.call1((passes,))?;
    passes.try_iter()?.map(|pass| adapt(&pass?)).collect()
}

fn adapt(pass: &Bound<'_, PyAny>) -> Outcome<Arc<dyn pass::Pass>> {
    if let Ok(own) = pass.cast::<Pass>() {
        return Ok(own.get().0.clone());
    }
    let (name, pass) = (pass.getattr("name")?.extract::<String>()?, hold(pass));
    Ok(pass::from_fn(name, "A pass written in Python.", move |compilation| {
        let (pass, source) = (pass.clone(), compilation.clone());
        let (output, result) = call_back(move |py| {
            let compilation = Bound::new(py, Compilation::rewrap(py, source)?)?;
            let apply = from_package(py, "passes", "_apply")?;
            let result = read_result(&apply.call1((pass.bind(py), &compilation))?)?;
            Ok((compilation.get().unwrap(&compilation.get().workspace(py))?, result))
        })?;
        *compilation = output;
        Ok(result)
    }))
}

fn read_result(given: &Bound<'_, PyAny>) -> Outcome<PassResult> {
    let stats = given.getattr("stats")?;
    let tally = |name| count(name, stats.getattr(name)?.extract()?);
    let text =
        |record: &Bound<'_, PyAny>, name| Ok::<_, PyErr>(record.getattr(name)?.str()?.to_string());
    let place = |record: &Bound<'_, PyAny>| Location::read(&record.getattr("location")?);
    let mut result = PassResult::changed(tally("changed")?);
    result.stats.skipped = tally("skipped")?;
    for record in given.getattr("diagnostics")?.try_iter()? {
        let record = record?;
        let (location, message) = (place(&record)?, text(&record, "message")?);
        result = result.diagnostic(match &*text(&record, "severity")? {
            "warning" => Diagnostic::warning(&location, message),
            _ => Diagnostic::note(&location, message),
        });
    }
    for record in given.getattr("decisions")?.try_iter()? {
        let record = record?;
        let [subject, choice, reason] =
            ["subject", "choice", "reason"].map(|key| text(&record, key));
        result =
            result.decision(DecisionRecord::new(subject?, choice?, reason?).at(&place(&record)?));
    }
    Ok(result)
}

pub fn diagnostics<'py>(py: Python<'py>, all: &[Diagnostic]) -> PyResult<Bound<'py, PyTuple>> {
    let class = from_package(py, "reports", "Diagnostic")?;
    let record = |found: &Diagnostic| {
        let severity = if found.severity == Severity::Note { "note" } else { "warning" };
        class.call1((&found.message, severity, Location::known(&found.location)))
    };
    PyTuple::new(py, all.iter().map(record).collect::<PyResult<Vec<_>>>()?)
}

pub fn decisions<'py>(py: Python<'py>, all: &[DecisionRecord]) -> PyResult<Bound<'py, PyTuple>> {
    let class = from_package(py, "reports", "DecisionRecord")?;
    let record = |made: &DecisionRecord| {
        class.call1((&made.subject, &made.choice, &made.reason, Location::known(&made.location)))
    };
    PyTuple::new(py, all.iter().map(record).collect::<PyResult<Vec<_>>>()?)
}

type ResultFields<'py> = (Bound<'py, PyAny>, Bound<'py, PyTuple>, Bound<'py, PyTuple>);

fn result_fields<'py>(py: Python<'py>, result: &PassResult) -> PyResult<ResultFields<'py>> {
    let stats = (result.stats.changed, result.stats.skipped);
    Ok((
        from_package(py, "reports", "PassStats")?.call1(stats)?,
        diagnostics(py, &result.diagnostics)?,
        decisions(py, &result.decisions)?,
    ))
}

pub fn pass_report<'py>(py: Python<'py>, report: &PassReport) -> PyResult<Bound<'py, PyAny>> {
    let (stats, diagnostics, decisions) = result_fields(py, &report.result)?;
    from_package(py, "reports", "PassReport")?.call1((
        &report.name,
        stats,
        diagnostics,
        decisions,
        report.operations_before,
        report.operations_after,
        report.duration.as_secs_f64(),
    ))
}
