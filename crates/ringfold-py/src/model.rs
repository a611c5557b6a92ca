//! Compiled models, in terms of calls: lists of arrays, one for each argument.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use ringfold::{Backend, Batch, Error, ErrorKind, Flooding, Options, Security, Tensor};
use ringfold_sync::Turn;

use crate::compilation::Compilation;
use crate::engine::{EvaluationKeys, Parameters};
use crate::explanation::Explanation;
use crate::fault::{Outcome, invalid};
use crate::files;
use crate::ir::{Program, Shared};
use crate::roles::{CompiledClient, CompiledServer, Plan};
use crate::threads::{call_back, compute, poll, work};
use crate::values::{arrays, count, entries, tensor, tensors};
use crate::workspace::{Snapshot, callable};

pub type Call<'py> = Vec<Bound<'py, PyAny>>;

pub fn read_calls(calls: &Bound<'_, PyAny>) -> Outcome<Vec<Vec<Tensor>>> {
    calls.try_iter()?.map(|call| tensors(&call?)).collect()
}

pub fn write_calls<'py>(py: Python<'py>, calls: &[Vec<Tensor>]) -> PyResult<Vec<Call<'py>>> {
    calls.iter().map(|call| arrays(py, call)).collect()
}

/// The source for Rust, and the options that bring its workspace and its entry.
fn prepare<'py>(
    py: Python<'py>,
    compilation: &Compilation,
    workspace: Option<Bound<'py, PyAny>>,
    entry: Option<String>,
) -> Outcome<(ringfold::Compilation, Options)> {
    let workspace = compilation.workspace_or(py, workspace);
    let snapshot = Snapshot::of(&workspace, Default::default())?;
    let options = Options::default().with_workspace(snapshot.workspace);
    Ok((compilation.unwrap(&workspace)?, entry.into_iter().fold(options, Options::with_entry)))
}

/// Compiles for calls like `calls`. `rows` is the number of samples that the batch size should suit.
///
/// `progress` is told the share that is done and the next pass.
#[pyfunction]
#[pyo3(signature = (
    compilation, calls, *, ranges = None, tolerance = None, margin = None, gap = None, share = Vec::new(), security = 128,
    parameters = None, compatible_with = None, headroom = 0, batch_size = None, rows = None, pipeline = None, workspace = None, entry = None,
    flooding = None, memory_limit = None, convention = None, progress = None
))]
#[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
pub fn compile<'py>(
    compilation: &Compilation,
    calls: &Bound<'py, PyAny>,
    ranges: Option<Bound<'py, PyAny>>,
    tolerance: Option<f64>,
    margin: Option<f64>,
    gap: Option<f64>,
    share: Vec<String>,
    security: i64,
    parameters: Option<&Parameters>,
    compatible_with: Option<&crate::roles::Plan>,
    headroom: i64,
    batch_size: Option<i64>,
    rows: Option<usize>,
    pipeline: Option<Bound<'py, PyAny>>,
    workspace: Option<Bound<'py, PyAny>>,
    entry: Option<String>,
    flooding: Option<(i64, i64)>,
    memory_limit: Option<&str>,
    convention: Option<&str>,
    progress: Option<Bound<'py, PyAny>>,
) -> Outcome<CompiledModel> {
    let py = calls.py();
    let (source, mut options) = prepare(py, compilation, workspace, entry)?;
    options = options.with_security(Security::from_bits(count("security", security)?)?);
    options = tolerance.into_iter().fold(options, Options::with_tolerance);
    options = margin.into_iter().fold(options, Options::with_margin);
    options = gap.into_iter().fold(options, Options::with_gap);
    options = share.into_iter().fold(options, Options::with_share);
    options =
        parameters.map(|own| own.0.clone()).into_iter().fold(options, Options::with_parameters);
    options =
        compatible_with.map(|own| &*own.0).into_iter().fold(options, Options::with_compatible);
    options = options.with_headroom(count("headroom", headroom)?);
    for (name, ends) in ranges.map_or(Ok(Vec::new()), |ranges| entries("ranges", &ranges))? {
        let ends = tensor(&ends)?;
        let Some(&[low, high]) = ends.as_slice() else {
            return Err(invalid(format!(
                "the range of {name:?} must be two numbers, low and high"
            )));
        };
        options = options.with_range(name, low, high);
    }
    if let Some(size) = batch_size {
        if size < 1 {
            return Err(invalid(format!("batch_size is {size}; it must be 1 or more")));
        }
        options = options.with_batch_size(count("batch_size", size)?);
    } else if let Some(rows) = rows {
        options = options.with_batch(Batch::Rows(rows));
    }
    if let Some((bits, decryptions)) = flooding {
        let (bits, decryptions) =
            (count("statistical_bits", bits)?, count("decryptions", decryptions)?);
        options = options.with_flooding(Flooding::new(bits, decryptions));
    }
    if let Some(limit) = memory_limit {
        options = options.with_memory_limit(limit.parse::<ringfold_plan::Bytes>()?.0);
    }
    // A convention that JSON cannot hold is left out, and the loaded model is called as its Program is.
    let convention = convention.and_then(|json| serde_json::from_str(json).ok());
    options = convention.into_iter().fold(options, Options::with_convention);
    if let Some(passes) = pipeline {
        options = options.with_pipeline(crate::passes::pipeline(&passes)?);
    }
    if let Some(progress) = progress.as_ref().map(callable).transpose()? {
        options = options.with_progress(move |ringfold::Progress { pass, share, .. }| {
            let (progress, pass) = (progress.clone(), pass.to_owned());
            call_back(move |py| Ok(progress.call1(py, (share, pass)).map(drop)?))
        });
    }
    let calls = read_calls(calls)?;
    let model = work(py, move || Ok(ringfold::compile(source, &calls, &options.with_poll(poll))?))?;
    Ok(CompiledModel::new(model))
}

/// A source program that is linked to its clear meanings. It needs no examples and no keys.
#[pyclass(frozen, module = "ringfold._core")]
pub struct Reference(Arc<ringfold::Reference>);

#[pymethods]
impl Reference {
    #[new]
    #[pyo3(signature = (compilation, *, workspace = None, entry = None))]
    fn new<'py>(
        py: Python<'py>,
        compilation: &Compilation,
        workspace: Option<Bound<'py, PyAny>>,
        entry: Option<String>,
    ) -> Outcome<Self> {
        let (source, options) = prepare(py, compilation, workspace, entry)?;
        work(py, move || Ok(Self(Arc::new(ringfold::Reference::new(source, &options)?))))
    }

    /// The results of one call.
    fn run<'py>(&self, call: &Bound<'py, PyAny>) -> Outcome<Call<'py>> {
        let (reference, arguments) = (self.0.clone(), tensors(call)?);
        Ok(arrays(call.py(), &work(call.py(), move || Ok(reference.run(&arguments)?))?)?)
    }
}

/// A program that has been compiled for a tolerance. Any number of threads may use it at once.
#[pyclass(frozen, module = "ringfold._core")]
pub struct CompiledModel(pub Arc<ringfold::Model>, Arc<Turn<bool>>, Backend);

impl CompiledModel {
    pub fn new(model: ringfold::Model) -> Self {
        Self(Arc::new(model), Arc::default(), Backend::Cpu)
    }
}

#[pymethods]
impl CompiledModel {
    /// A copy of the lowered Program.
    #[getter]
    fn program(&self) -> Program {
        Program(Shared::new(self.0.program().clone()))
    }

    /// A copy of the lowered Program with its materials and the report of each pass.
    #[getter]
    fn compilation(&self, py: Python<'_>) -> PyResult<Compilation> {
        Compilation::rewrap(py, self.0.compilation().clone())
    }

    /// The plan in figures.
    #[getter]
    fn report(&self) -> Outcome<Report> {
        Ok(Report(self.0.on(self.2)?.report().clone()))
    }

    /// This model, with servers that evaluate on `backend`.
    fn on(&self, py: Python<'_>, backend: &str) -> Outcome<Self> {
        let backend = crate::backend::backend(py, backend)?;
        compute(py, || Ok(self.0.on(backend).map(drop)?))?;
        Ok(Self(self.0.clone(), self.1.clone(), backend))
    }

    /// All that a client needs.
    #[getter]
    fn plan(&self) -> Plan {
        Plan(self.0.client_plan().clone())
    }

    /// The parameters.
    #[getter]
    fn parameters(&self) -> Parameters {
        Parameters(self.0.client_plan().parameters().clone())
    }

    /// The arguments.
    #[getter]
    fn inputs(&self) -> Vec<Input> {
        self.plan().inputs()
    }

    /// How many results of public work, such as encoded weights, its servers have computed.
    #[getter]
    fn public_work(&self) -> usize {
        (*self.0).as_ref().workspace().public_work()
    }

    /// Writes the model, and its client file beside it.
    fn save(&self, path: &Bound<'_, PyAny>) -> Outcome<()> {
        let (py, path) = (path.py(), files::path(path)?);
        compute(py, || Ok(self.0.save(path)?))
    }

    /// Reads what `save` wrote.
    #[staticmethod]
    fn load(path: &Bound<'_, PyAny>, memory_limit: Option<&str>) -> Outcome<Self> {
        let limit = memory_limit.map(str::parse::<ringfold_plan::Bytes>).transpose()?;
        let model: ringfold::Model = files::load(path)?;
        Ok(Self::new(match limit {
            Some(limit) => model.with_memory_limit(limit.0)?,
            None => model,
        }))
    }

    /// The bytes of the model's file.
    fn to_bytes<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyBytes>> {
        files::to_bytes(py, &*self.0)
    }

    /// Reads what `to_bytes` gave.
    #[staticmethod]
    fn from_bytes(data: &Bound<'_, PyAny>) -> Outcome<Self> {
        files::from_bytes(data).map(Self::new)
    }

    /// The results of the source program for one call, in the clear.
    fn reference<'py>(&self, call: &Bound<'py, PyAny>) -> Outcome<Call<'py>> {
        let (model, arguments) = (self.0.clone(), tensors(call)?);
        Ok(arrays(call.py(), &work(call.py(), move || Ok(model.reference(&arguments)?))?)?)
    }

    /// Runs the compiled program with modelled noise, and no keys.
    fn simulate_all(&self, calls: &Bound<'_, PyAny>) -> Outcome<Run> {
        let (model, read) = (self.0.clone(), read_calls(calls)?);
        work(calls.py(), move || Ok(Run(model.simulate_all(&read)?)))
    }

    /// Encrypts, evaluates and decrypts. `progress` is told the number of calls that are done, whenever it changes.
    #[pyo3(signature = (calls, progress = None))]
    fn run_all(
        &self,
        calls: &Bound<'_, PyAny>,
        progress: Option<Bound<'_, PyAny>>,
    ) -> Outcome<Run> {
        let (model, read) = (self.0.clone(), read_calls(calls)?);
        let (progress, told) =
            (progress.as_ref().map(callable).transpose()?, AtomicUsize::new(usize::MAX));
        let tell = move |done| match progress.clone() {
            Some(progress) if told.swap(done, Ordering::Relaxed) != done => {
                call_back(move |py| Ok(progress.call1(py, (done,)).map(drop)?))
            }
            _ => poll(),
        };
        let backend = self.2;
        work(calls.py(), move || Ok(Run(model.on(backend)?.run_all(&read, tell)?)))
    }

    /// The plan by source layer, with ranges and simulated errors. It needs no keys.
    fn explain(&self, py: Python<'_>) -> Outcome<Explanation> {
        let model = self.0.clone();
        work(py, move || Ok(Explanation(model.explain()?)))
    }

    /// As `explain`, with the error that each layer shows when one call is run encrypted.
    fn debug(&self, call: &Bound<'_, PyAny>) -> Outcome<Explanation> {
        let (model, arguments) = (self.0.clone(), tensors(call)?);
        work(call.py(), move || Ok(Explanation(model.debug(&arguments)?)))
    }

    /// A client with a new secret key.
    fn client(&self, py: Python<'_>) -> Outcome<CompiledClient> {
        let model = self.0.clone();
        work(py, move || Ok(model.client()?.into()))
    }

    /// A server for the client that made `keys`.
    fn server(&self, py: Python<'_>, keys: &EvaluationKeys) -> Outcome<CompiledServer> {
        let (model, is_warm, keys) = (self.0.clone(), self.1.clone(), keys.0.clone());
        let backend = self.2;
        work(py, move || Ok(CompiledServer { server: model.on(backend)?.server(&keys)?, is_warm }))
    }

    /// A server for the keys in the file at `path`.
    fn server_from_file(
        &self,
        py: Python<'_>,
        path: std::path::PathBuf,
    ) -> Outcome<CompiledServer> {
        let (model, is_warm) = (self.0.clone(), self.1.clone());
        let backend = self.2;
        work(py, move || {
            Ok(CompiledServer { server: model.on(backend)?.server_from_file(&path)?, is_warm })
        })
    }

    /// A pickle is the model's file, which holds no key.
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<files::Reduced<'py>> {
        files::reduce(this.as_any())
    }

    fn __repr__(&self) -> String {
        format!("<{:?}>", self.0)
    }
}

/// `json` as dicts, lists and numbers.
pub fn from_json(py: Python<'_>, json: serde_json::Result<String>) -> Outcome<Bound<'_, PyAny>> {
    let json = json.map_err(|cause| Error::wrap(ErrorKind::Execution, cause))?;
    Ok(py.import("json")?.call_method1("loads", (json,))?)
}

/// A model's plan in figures. `to_dict()` has them all, and each is an attribute.
#[pyclass(frozen, eq, module = "ringfold")]
#[derive(PartialEq)]
pub struct Report(pub ringfold::Report);

#[pymethods]
impl Report {
    /// The figures by name.
    fn to_dict<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        from_json(py, serde_json::to_string(&self.0))
    }

    fn __getattr__<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let absent = |_| PyAttributeError::new_err(format!("a report has no figure {name:?}"));
        self.to_dict(py)?.get_item(name).map_err(absent)
    }

    fn __dir__(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let names = entries("a report", &self.to_dict(py)?)?.into_iter().map(|(name, _)| name);
        Ok(names.chain(["to_dict".into()]).collect())
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

/// One argument of a model.
#[pyclass(frozen, module = "ringfold._core")]
pub struct Input(pub ringfold::Input, pub bool);

#[pymethods]
impl Input {
    /// Its name.
    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    /// Its shape.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.0.shape)
    }

    /// Whether it travels in the clear, so that the server sees it.
    #[getter]
    fn is_public(&self) -> bool {
        self.1
    }

    /// Whether it takes only whole numbers, as an index does.
    #[getter]
    fn is_whole(&self) -> bool {
        self.0.is_whole
    }

    /// The least and the greatest value that its elements may take.
    #[getter]
    fn bounds(&self) -> (f64, f64) {
        (self.0.bounds.low, self.0.bounds.high)
    }

    /// The axis of `shape` along which each index has narrower bounds, if there is one.
    #[getter]
    fn column_axis(&self) -> Option<usize> {
        self.0.columns.as_ref().map(|columns| columns.axis)
    }

    /// The least and the greatest value at each index of `column_axis`. `bounds` is their hull.
    #[getter]
    fn column_bounds(&self) -> Option<Vec<(f64, f64)>> {
        let columns = self.0.columns.as_ref()?;
        Some(columns.bounds.iter().map(|bounds| (bounds.low, bounds.high)).collect())
    }

    fn __repr__(&self) -> String {
        format!("<Input {:?} of shape {:?} in {}>", self.0.name, self.0.shape, self.0.bounds)
    }
}

/// The results of many calls.
#[pyclass(frozen, module = "ringfold._core")]
pub struct Run(ringfold::Run);

#[pymethods]
impl Run {
    /// For each call, its results.
    #[getter]
    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Call<'py>>> {
        write_calls(py, &self.0.outputs)
    }

    /// Their largest distance from the clear run's.
    #[getter]
    fn max_error(&self) -> f64 {
        self.0.max_error
    }

    /// The wall time of each phase.
    #[getter]
    fn seconds<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        from_json(py, serde_json::to_string(&self.0.seconds))
    }
}
