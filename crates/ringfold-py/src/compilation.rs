//! The Compilation: a Program with its materials, its workspace and the reports of its passes.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use ringfold::ir;
use ringfold::ir::{Bindings, value_role};
use ringfold::runtime::prepare_material_bindings;
use ringfold_compile::PARAMETERS;
use ringfold_dialects::ckks::recorded_parameters;
use ringfold_dialects::tensor_shape;
use ringfold_sync::Mutex;

use crate::engine::{EvaluationKeys, Parameters};
use crate::fault::{Fault, Outcome};
use crate::ir::{Program, Shared, role, role_name};
use crate::lock;
use crate::passes::pass_report;
use crate::source::{change_role, named_arguments};
use crate::values::{self, Held, datum, entries, hold};
use crate::workspace::{self, Snapshot, empty, rebind};

/// The entry of a Rust compilation's workspace that holds the Python one.
const PYTHON_WORKSPACE: &str = "python";

/// A Program with its workspace, its materials, and the reports of the passes that made it.
///
/// Passes of one pipeline all receive the same `workspace` object.
#[pyclass(frozen, module = "ringfold")]
pub struct Compilation(Mutex<Parts>);

#[derive(Clone)]
struct Parts {
    program: Shared,
    /// All but the Program, which is empty here.
    rest: ringfold::Compilation,
    /// The dict that Python has been given, which from then on stands for the bindings.
    materials: Option<Held>,
    workspace: Held,
}

impl Compilation {
    pub fn wrap(mut rest: ringfold::Compilation, workspace: &Bound<'_, PyAny>) -> Self {
        let program = std::mem::replace(&mut rest.program, ir::Program::empty(&ir::registry()));
        let (program, workspace) = (Shared::new(program), hold(workspace));
        Self(Mutex::new(Parts { program, rest, materials: None, workspace }))
    }

    /// Wraps what came of [`Compilation::unwrap`], with the workspace that it had.
    pub fn rewrap(py: Python<'_>, compilation: ringfold::Compilation) -> PyResult<Self> {
        match compilation.workspace.get::<Py<PyAny>>(PYTHON_WORKSPACE) {
            Some(workspace) => Ok(Self::wrap(compilation, workspace.bind(py))),
            None => Ok(Self::wrap(compilation, &empty(py)?)),
        }
    }

    /// A copy for Rust, which remembers `workspace`.
    pub fn unwrap(&self, workspace: &Bound<'_, PyAny>) -> Outcome<ringfold::Compilation> {
        let Parts { program, mut rest, .. } = self.parts();
        rest.material_bindings = self.bindings(workspace.py())?;
        rest.program = (*program.read()).clone();
        rest.workspace.insert_shared(PYTHON_WORKSPACE, hold(workspace));
        Ok(rest)
    }

    /// Takes on the contents of `other`.
    pub fn assign(&self, other: &Self) {
        let new = other.parts();
        self.update(|parts| std::mem::replace(parts, new));
    }

    /// `given`, or else this compilation's own workspace.
    pub fn workspace_or<'py>(
        &self,
        py: Python<'py>,
        given: Option<Bound<'py, PyAny>>,
    ) -> Bound<'py, PyAny> {
        given.unwrap_or_else(|| self.workspace(py))
    }

    fn parts(&self) -> Parts {
        lock(&self.0).clone()
    }

    /// Edits the parts. What `edit` returns is dropped once the lock is free, since that may run Python code.
    fn update<T>(&self, edit: impl FnOnce(&mut Parts) -> T) {
        let old = edit(&mut lock(&self.0));
        drop(old);
    }

    fn bindings(&self, py: Python<'_>) -> Outcome<Bindings> {
        let Parts { rest, materials, .. } = self.parts();
        let Some(materials) = materials else { return Ok(rest.material_bindings) };
        let bind = |(symbol, object): (String, _)| {
            let binding = rebind(rest.material_bindings.get(&symbol), datum(&object, None)?);
            Ok((symbol, binding))
        };
        entries("material_bindings", materials.bind(py))?.into_iter().map(bind).collect()
    }

    /// `workspace`, or else this compilation's own, with the materials.
    pub fn snapshot<'py>(
        &self,
        py: Python<'py>,
        workspace: Option<Bound<'py, PyAny>>,
    ) -> Outcome<Snapshot> {
        Snapshot::of(&self.workspace_or(py, workspace), self.bindings(py)?)
    }
}

#[pymethods]
impl Compilation {
    #[new]
    #[pyo3(signature = (program, workspace = None, material_bindings = None, *, entry = "main"))]
    fn new<'py>(
        py: Python<'py>,
        #[pyo3(from_py_with = crate::fault::argument)] program: PyRef<'_, Program>,
        workspace: Option<Bound<'py, PyAny>>,
        material_bindings: Option<Bound<'py, PyAny>>,
        #[pyo3(from_py_with = crate::fault::argument)] entry: &str,
    ) -> Outcome<Self> {
        let rest =
            ringfold::Compilation::new(ir::Program::empty(&ir::registry())).with_entry(entry);
        let workspace = hold(&workspace.map_or_else(|| empty(py), Ok)?);
        let copy = |given| py.get_type::<PyDict>().call1((given,)).map(|dict| hold(&dict));
        let materials = material_bindings.map(copy).transpose()?;
        Ok(Self(Mutex::new(Parts { program: program.0.clone(), rest, materials, workspace })))
    }

    /// The columns and the classes as JSON, if the source is a model of a table.
    #[getter]
    fn _table(&self) -> Outcome<Option<String>> {
        let table = ir::ProgramMetadata::table(&*self.program().0.read())?;
        Ok(table.map(|table| serde_json::json!(table).to_string()))
    }

    /// The current Program.
    #[getter]
    pub fn program(&self) -> Program {
        Program(lock(&self.0).program.clone())
    }

    #[setter]
    fn set_program(&self, program: &Program) {
        self.update(|parts| std::mem::replace(&mut parts.program, program.0.clone()));
    }

    /// Options for passes, what they leave for one another, and what a run needs.
    #[getter]
    pub fn workspace<'py>(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        lock(&self.0).workspace.bind(py).clone()
    }

    #[setter]
    fn set_workspace(&self, workspace: &Bound<'_, PyAny>) {
        self.update(|parts| std::mem::replace(&mut parts.workspace, hold(workspace)));
    }

    /// The name of the function being compiled.
    #[getter]
    pub fn entry(&self) -> String {
        lock(&self.0).rest.entry().into()
    }

    #[setter]
    fn set_entry(&self, entry: String) {
        self.update(|parts| parts.rest.workspace.insert(ir::pass::CompileWorkspace::ENTRY, entry));
    }

    /// The data behind the Program's material symbols. Changes to this dict, and to its arrays, take effect.
    #[getter]
    fn material_bindings<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let Parts { rest, materials, .. } = self.parts();
        if let Some(materials) = materials {
            return Ok(materials.bind(py).clone());
        }
        let dict = PyDict::new(py);
        for (symbol, binding) in &rest.material_bindings {
            dict.set_item(symbol, values::object(py, &binding.get(), None)?)?;
        }
        let held = hold(&dict);
        Ok(lock(&self.0).materials.get_or_insert_with(|| held.clone()).bind(py).clone())
    }

    /// One `PassReport` for each pass that has run, in order.
    #[getter]
    fn reports<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let reports = self.parts().rest.reports;
        let reports = reports.iter().map(|report| pass_report(py, report));
        PyTuple::new(py, reports.collect::<PyResult<Vec<_>>>()?)
    }

    /// The parameters that were chosen or pinned, if there are any yet.
    #[getter]
    fn parameters(&self) -> Outcome<Option<Parameters>> {
        let Parts { program, rest, .. } = self.parts();
        match rest.workspace.get::<ringfold::Parameters>(PARAMETERS) {
            Some(parameters) => Ok(Some(Parameters((*parameters).clone()))),
            None => Ok(recorded_parameters(&program.read())?.map(Parameters)),
        }
    }

    /// The arguments of the entry function.
    #[getter]
    fn arguments(&self) -> Outcome<Vec<Argument>> {
        let Parts { program, rest, .. } = self.parts();
        let program = program.read();
        let argument = |(name, value): (String, ir::Value)| Argument {
            shape: tensor_shape(program.type_of(value)),
            role: value_role(&program, value).map(role_name),
            name,
        };
        Ok(named_arguments(&program, rest.entry())?.into_iter().map(argument).collect())
    }

    /// Gives the argument `name` another role, and follows that through the tensor operations that use it.
    fn set_role(&self, name: &str, role: &str) -> Outcome<()> {
        let Parts { program, rest, .. } = self.parts();
        let mut changed = (*program.read()).clone();
        change_role(&mut changed, rest.entry(), name, self::role(role)?)?;
        self.set_program(&Program(Shared::new(changed)));
        Ok(())
    }

    /// Binds the materials that are absent, and gives the symbols that still are. What is bound already stays.
    ///
    /// Keys come from `keys`, and all else from the first `provider(symbol, kind)` that does not give None.
    #[pyo3(signature = (*providers, keys = None))]
    fn prepare_material_bindings(
        &self,
        providers: &Bound<'_, PyTuple>,
        keys: Option<&EvaluationKeys>,
    ) -> Outcome<Vec<String>> {
        let py = providers.py();
        let provide = |symbol: &str, kind: Option<&str>| -> ir::Result<_> {
            for provider in providers {
                let given = provider.call1((symbol, kind)).map_err(Fault::from)?;
                if !given.is_none() {
                    self.material_bindings(py)
                        .and_then(|held| held.set_item(symbol, &given))
                        .map_err(Fault::from)?;
                    return Ok(Some(datum(&given, None)?));
                }
            }
            Ok(None)
        };
        let (program, mut bindings) = (self.program().0.read(), self.bindings(py)?);
        let keys = keys.map(|keys| &keys.0);
        let unbound = prepare_material_bindings(&program, &mut bindings, &[&provide], keys)?;
        let held = self.material_bindings(py)?;
        for (symbol, binding) in &bindings {
            if !held.contains(symbol)? {
                held.set_item(symbol, values::object(py, &binding.get(), None)?)?;
            }
        }
        Ok(unbound)
    }

    /// A copy with its own Program and its own dict of materials. The arrays and the workspace are shared.
    #[pyo3(name = "clone")]
    fn copy(&self, py: Python<'_>) -> PyResult<Self> {
        let mut parts = self.parts();
        parts.program = Shared::new(parts.program.read());
        if let Some(materials) = &mut parts.materials {
            *materials = hold(&materials.bind(py).call_method0("copy")?);
        }
        Ok(Self(Mutex::new(parts)))
    }

    /// As `Program.readiness`, with this compilation's entry and materials, and by default its workspace.
    #[pyo3(signature = (workspace = None))]
    fn readiness<'py>(
        &self,
        py: Python<'py>,
        workspace: Option<Bound<'py, PyAny>>,
    ) -> Outcome<Bound<'py, PyAny>> {
        workspace::readiness(py, self.program().0, self.entry(), self.snapshot(py, workspace)?)
    }

    /// As `Program.run`, with this compilation's entry and materials, and by default its workspace.
    #[pyo3(signature = (*args, workspace = None))]
    fn run<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        workspace: Option<Bound<'py, PyAny>>,
    ) -> Outcome<Bound<'py, PyAny>> {
        workspace::run(self.program().0, self.entry(), args, self.snapshot(args.py(), workspace)?)
    }

    fn __repr__(&self) -> String {
        let Parts { program, rest, .. } = self.parts();
        let (operations, passes) = (program.read().walk().count(), rest.reports.len());
        format!(
            "<Compilation of @{}: {operations} operations, after {passes} passes>",
            rest.entry()
        )
    }
}

/// One argument of an entry function.
#[pyclass(frozen, module = "ringfold._core")]
pub struct Argument {
    /// Its name.
    #[pyo3(get)]
    name: String,
    shape: Option<Vec<usize>>,
    /// Its role, if its type has one.
    #[pyo3(get)]
    role: Option<String>,
}

#[pymethods]
impl Argument {
    /// Its shape, if its type records one.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        self.shape.as_ref().map(|shape| PyTuple::new(py, shape)).transpose()
    }

    fn __repr__(&self) -> String {
        format!("<Argument {:?}>", self.name)
    }
}
