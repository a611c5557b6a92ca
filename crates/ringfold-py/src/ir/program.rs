//! The Program class.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use ringfold::ir::{self, OpRef, PrintOptions};
use ringfold_dialects::ckks::recorded_parameters;

use super::dialects::extended;
use super::{Block, Builder, Operation, Shared, Value};
use crate::engine::Parameters;
use crate::fault::{Outcome, invalid};
use crate::threads::work;
use crate::workspace::{self, Snapshot};

/// A computation: one module of SSA operations of any dialects, known or not.
///
/// It holds symbols. Weights, keys and handlers live beside it, in a Compilation or a Workspace.
#[pyclass(frozen, eq, hash, module = "ringfold.ir")]
#[derive(PartialEq, Hash)]
pub struct Program(pub Shared);

impl Program {
    /// What `read` makes of this Program, without the GIL.
    pub fn study<T: Send + 'static>(
        &self,
        py: Python<'_>,
        read: impl FnOnce(&ir::Program) -> ir::Result<T> + Send + 'static,
    ) -> Outcome<T> {
        let cell = self.0.clone();
        work(py, move || Ok(read(&cell.introduce())?))
    }
}

fn snapshot<'py>(py: Python<'py>, workspace: Option<Bound<'py, PyAny>>) -> Outcome<Snapshot> {
    Snapshot::of(&workspace.map_or_else(|| workspace::empty(py), Ok)?, Default::default())
}

#[pymethods]
impl Program {
    /// A module with nothing in it. It knows Ringfold's dialects, and `dialects`.
    #[staticmethod]
    #[pyo3(signature = (*, dialects = Vec::new()))]
    fn empty(dialects: Vec<Bound<'_, PyAny>>) -> Outcome<Self> {
        Ok(Self(Shared::new(ir::Program::empty(&extended(ir::registry(), &dialects)?))))
    }

    /// A module of one function with arguments of the types `inputs`. `body(builder, *arguments)` returns its results.
    #[staticmethod]
    #[pyo3(signature = (body, inputs, *, name = "main", dialects = Vec::new()))]
    fn from_function<'py>(
        body: &Bound<'py, PyAny>,
        inputs: Bound<'py, PyAny>,
        name: &str,
        dialects: Vec<Bound<'py, PyAny>>,
    ) -> Outcome<Self> {
        let (py, program) = (body.py(), Self::empty(dialects)?);
        let block = program.add_function(name, Some(inputs))?;
        let builder = Bound::new(py, Builder::at_end(&block))?;
        let arguments =
            Value::tuple(py, &program.0, program.0.read().arguments(block.id).to_vec())?;
        let arguments: Vec<_> =
            std::iter::once(builder.clone().into_any()).chain(arguments).collect();
        let results = body.call1(PyTuple::new(py, arguments)?)?;
        builder.get().returns(Some(results).filter(|results| !results.is_none()))?;
        program.verify_structure(py, false)?;
        Ok(program)
    }

    /// Reads and verifies MLIR text. Errors and operations without a location are placed in `source_name`.
    #[staticmethod]
    #[pyo3(signature = (text, source_name = "<text>".to_owned(), *, dialects = Vec::new()))]
    fn parse(
        py: Python<'_>,
        text: String,
        source_name: String,
        dialects: Vec<Bound<'_, PyAny>>,
    ) -> Outcome<Self> {
        let registry = extended(ir::registry(), &dialects)?;
        work(py, move || Ok(Self(Shared::new(ir::Program::parse(&registry, &text, &source_name)?))))
    }

    /// Reads and verifies a file of MLIR text.
    #[staticmethod]
    #[pyo3(signature = (path, *, dialects = Vec::new()))]
    fn load(py: Python<'_>, path: PathBuf, dialects: Vec<Bound<'_, PyAny>>) -> Outcome<Self> {
        let registry = extended(ir::registry(), &dialects)?;
        work(py, move || Ok(Self(Shared::new(ir::Program::load(&registry, path)?))))
    }

    /// Writes the text with its locations.
    fn save(&self, py: Python<'_>, path: PathBuf) -> Outcome<()> {
        self.study(py, |program| program.save(path))
    }

    /// The text: in custom syntax where there is one, or all in the `generic` form.
    #[pyo3(signature = (generic = false, *, locations = false))]
    fn to_text(&self, py: Python<'_>, generic: bool, locations: bool) -> Outcome<String> {
        let mut options = PrintOptions::default();
        (options.generic, options.locations) = (generic, locations);
        self.study(py, move |program| Ok(program.to_text_with(options)))
    }

    /// The data flow as a graph in the DOT language.
    fn to_graphviz(&self, py: Python<'_>) -> Outcome<String> {
        self.study(py, ringfold::interp::to_graphviz)
    }

    /// A verified copy that can be edited apart. Handles into this Program do not reach into the copy.
    #[pyo3(name = "clone")]
    fn verified_copy(&self, py: Python<'_>) -> Outcome<Self> {
        let copy = self.__copy__();
        copy.verify_structure(py, false).map(|()| copy)
    }

    /// Notes on materials, by symbol: any JSON data. They are kept in the text, and do not constrain what is bound.
    #[getter]
    fn material_descriptions<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        crate::from_package(py, "materials", "Descriptions")?.call1((self.module(),))
    }

    /// Makes `dialects` known from now on.
    #[pyo3(signature = (*dialects))]
    fn register(&self, dialects: Vec<Bound<'_, PyAny>>) -> Outcome<()> {
        let old = self.0.read().registry().clone();
        let registry = extended(old, &dialects)?;
        self.0.edit(|program| program.set_registry(&registry));
        Ok(())
    }

    /// Raises a StructureError with all that is malformed. `strict` adds dominance, and the types that branches pass.
    #[pyo3(signature = (strict = false))]
    fn verify_structure(&self, py: Python<'_>, strict: bool) -> Outcome<()> {
        self.study(
            py,
            if strict { ir::Program::verify_strict } else { ir::Program::verify_structure },
        )
    }

    /// The top operation.
    #[getter]
    fn module(&self) -> Operation {
        Operation::new(&self.0, self.0.read().module().id())
    }

    /// Every operation in the order of the text, the module first. The Program may be edited meanwhile.
    fn walk<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        self.module().walk(py)
    }

    /// The top-level functions.
    #[getter]
    fn functions<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        Operation::tuple(py, &self.0, self.0.read().functions().map(OpRef::id))
    }

    /// The top-level function `name`.
    #[pyo3(signature = (name = "main"))]
    fn function(&self, name: &str) -> Outcome<Operation> {
        Ok(Operation::new(&self.0, self.0.read().function(name)?.id()))
    }

    /// The one block of the function `name`. A function with branches is refused.
    #[pyo3(signature = (name = "main"))]
    fn single_block(&self, name: &str) -> Outcome<Block> {
        Ok(Block::new(&self.0, self.0.read().single_block(name)?))
    }

    /// Adds a function with arguments of the types `inputs`, and gives its empty block. `Builder.returns` ends it.
    #[pyo3(signature = (name, inputs = None))]
    fn add_function(&self, name: &str, inputs: Option<Bound<'_, PyAny>>) -> Outcome<Block> {
        let inputs = self.0.types(inputs.as_ref())?;
        if self.0.read().function(name).is_ok() {
            return Err(invalid(format!("there is a function {name:?} already")));
        }
        Ok(Block::new(&self.0, self.0.edit(|program| program.add_function(name, inputs).1)))
    }

    /// Makes the type of each function that of its arguments and of what it returns, after edits that changed those.
    fn update_signatures(&self) {
        self.0.edit(|program| {
            for function in program.functions().map(OpRef::id).collect::<Vec<_>>() {
                program.update_signature(function);
            }
        });
    }

    /// The parameters that it was compiled for, if it records any.
    #[getter]
    fn parameters(&self) -> Outcome<Option<Parameters>> {
        Ok(recorded_parameters(&self.0.read())?.map(Parameters))
    }

    /// Whether the function `entry` can run with `workspace` now, and if not, every reason. Nothing is run or resolved.
    #[pyo3(signature = (workspace = None, entry = "main".to_owned()))]
    fn readiness<'py>(
        &self,
        py: Python<'py>,
        workspace: Option<Bound<'py, PyAny>>,
        entry: String,
    ) -> Outcome<Bound<'py, PyAny>> {
        workspace::readiness(py, self.0.clone(), entry, snapshot(py, workspace)?)
    }

    /// Runs the function `entry`, and gives its result, or a tuple if it has not just one.
    ///
    /// An array for an encrypted argument is encrypted with the workspace's public key. If something is missing, the
    /// error is a ProgramNotReadyError. `rf.interp.Interpreter` runs a Program on secrets in the clear.
    #[pyo3(signature = (*args, workspace = None, entry = "main".to_owned()))]
    fn run<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        workspace: Option<Bound<'py, PyAny>>,
        entry: String,
    ) -> Outcome<Bound<'py, PyAny>> {
        workspace::run(self.0.clone(), entry, args, snapshot(args.py(), workspace)?)
    }

    fn __copy__(&self) -> Self {
        Self(Shared::new(self.0.read()))
    }

    fn __deepcopy__(&self, _memo: &Bound<'_, PyAny>) -> Self {
        self.__copy__()
    }

    fn __str__(&self, py: Python<'_>) -> Outcome<String> {
        self.to_text(py, false, false)
    }

    fn __repr__(&self) -> String {
        let program = self.0.read();
        let names: Vec<_> = program.functions().filter_map(OpRef::symbol_name).collect();
        format!("<Program of {} operations, with functions {names:?}>", program.walk().count())
    }
}
