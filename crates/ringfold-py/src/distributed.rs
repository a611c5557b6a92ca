//! Groups of ranks, whose transport is a Python object, and servers over them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyByteArray, PyDict};
use ringfold::distributed::{self, Arrival, Keys, Progress, Transport};
use ringfold::{Error, ErrorKind};
use ringfold_sync::Turn;

use crate::compilation::Compilation;
use crate::engine::EvaluationKeys;
use crate::fault::{Outcome, invalid};
use crate::ir::{Program, Shared};
use crate::model::CompiledModel;
use crate::roles::{Encrypted, with_each};
use crate::threads::{interrupted, poll, work};
use crate::{files, from_package};

/// What `ringfold.distributed.Transport` describes.
struct Adapter {
    object: Py<PyAny>,
    rank: usize,
    size: usize,
}

impl Adapter {
    fn call<T>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> ringfold::Result<T> {
        let failed = |cause: PyErr| Error::new(ErrorKind::Execution, cause.to_string());
        Python::try_attach(|py| call(self.object.bind(py)).map_err(failed))
            .ok_or_else(interrupted)?
    }
}

impl Transport for Adapter {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn send(&self, to: &[usize], frame: &[u8]) -> ringfold::Result<()> {
        self.call(|own| own.call_method1("send", (to, PyByteArray::new(own.py(), frame))).map(drop))
    }

    fn receive(&self, from: &[usize], wait: Duration) -> ringfold::Result<Option<Arrival>> {
        self.call(|own| {
            let arrival = own.call_method1("receive", (from, wait.as_secs_f64()))?;
            let Some((rank, content)) = arrival.extract::<Option<(usize, Bound<'_, PyAny>)>>()?
            else {
                return Ok(None);
            };
            let frame = match content.cast::<PyByteArray>() {
                Ok(frame) => Some(frame.to_vec()),
                Err(_) => content.extract::<PyBackedBytes>().ok().map(|frame| frame.to_vec()),
            };
            Ok(Some((
                rank,
                frame.ok_or_else(|| Error::new(ErrorKind::Execution, content.to_string())),
            )))
        })
    }

    fn flush(&self, wait: Duration) -> ringfold::Result<bool> {
        self.call(|own| own.call_method1("flush", (wait.as_secs_f64(),))?.is_truthy())
    }

    fn abandon(&self) {
        self.call(|own| own.call_method0("abandon").map(drop)).ok();
    }
}

/// One rank's end of a group. `rf.distributed` makes one, and a workspace or `Model.server` takes it.
#[pyclass(frozen, weakref, module = "ringfold.distributed")]
pub struct Group(pub distributed::Group);

impl Group {
    fn limited(group: distributed::Group, seconds: f64) -> Self {
        let timeout = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        Self(group.with_timeout(timeout).with_poll(poll))
    }
}

#[pymethods]
impl Group {
    #[classattr]
    const DEFAULT_TIMEOUT: f64 = distributed::Group::DEFAULT_TIMEOUT.as_secs_f64();

    #[staticmethod]
    fn _over(transport: Bound<'_, PyAny>, timeout: f64) -> Outcome<Self> {
        let (rank, size) =
            (transport.getattr("rank")?.extract()?, transport.getattr("size")?.extract()?);
        if rank >= size {
            return Err(invalid(format!("there is no rank {rank} in a group of {size}")));
        }
        let adapter = Adapter { object: transport.unbind(), rank, size };
        Ok(Self::limited(distributed::Group::new(adapter), timeout))
    }

    #[staticmethod]
    fn _threads(size: usize, timeout: f64) -> Vec<Self> {
        let groups = distributed::Group::threads(size).into_iter();
        groups.map(|group| Self::limited(group, timeout)).collect()
    }

    /// This very group, under another time limit.
    fn _limited(&self, timeout: f64) -> Self {
        Self::limited(self.0.clone(), timeout)
    }

    /// This process's position, from 0.
    #[getter]
    fn rank(&self) -> usize {
        self.0.rank()
    }

    /// The number of ranks.
    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    /// The seconds for which a rank may be silent.
    #[getter]
    fn timeout(&self) -> f64 {
        self.0.timeout().as_secs_f64()
    }

    /// This rank's `bytes_sent`, `bytes_received`, `messages_sent` and `messages_received` so far.
    #[getter]
    fn traffic<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        crate::model::from_json(py, serde_json::to_string(&self.0.traffic()))
    }

    /// Waits until every rank has called this.
    fn barrier(&self, py: Python<'_>) -> Outcome<()> {
        let group = self.0.clone();
        work(py, move || Ok(group.job(|_| Ok(()))?))
    }

    /// Ends the call that the other ranks are in with an error of that class.
    fn _refuse(&self, py: Python<'_>, class_name: &str, message: String) -> Outcome<()> {
        let fault = Error::new(crate::fault::kind_of_class(class_name), message);
        let group = self.0.clone();
        work(py, move || Ok(group.job::<()>(|_| Err(fault)))).map(drop)
    }

    fn _leave(&self, py: Python<'_>) {
        py.detach(|| self.0.leave());
    }

    fn _settle(&self, py: Python<'_>) {
        py.detach(|| self.0.settle(Duration::from_secs(1)));
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// Calls `work`, which nothing can interrupt. If it lasts `seconds`, the process prints `message` and exits.
#[pyfunction]
pub fn call_or_exit<'py>(
    work: Bound<'py, PyAny>,
    seconds: f64,
    message: String,
) -> PyResult<Bound<'py, PyAny>> {
    let limit = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    let (_working, ended) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || {
        if ended.recv_timeout(limit) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
            eprintln!("error: {message}");
            std::process::exit(1);
        }
    });
    work.call0()
}

/// The name and the address of this host's network interfaces, once for each address.
#[pyfunction]
pub fn network_interfaces() -> Outcome<Vec<(String, String)>> {
    let all = if_addrs::get_if_addrs().map_err(|cause| Error::wrap(ErrorKind::Io, cause))?;
    Ok(all.iter().map(|own| (own.name.clone(), own.ip().to_string())).collect())
}

/// The group of `ringfold eval --distributed ENGINE`.
pub fn connect(engine: &str, timeout: Option<Duration>) -> ringfold::Result<distributed::Group> {
    Python::attach(|py| {
        let connect = from_package(py, "distributed", "_connect")?;
        let group = connect.call1((engine, timeout.map(|own| own.as_secs_f64())))?;
        Ok(group.cast_into::<Group>()?.get().0.clone())
    })
    .map_err(|cause: PyErr| {
        Error::new(ErrorKind::Execution, Python::attach(|py| cause.value(py).to_string()))
    })
}

/// What `run_file` returns.
pub fn counts(py: Python<'_>, done: Progress) -> PyResult<Bound<'_, PyDict>> {
    pyo3::types::IntoPyDict::into_py_dict(
        [("samples", done.samples), ("skipped", done.skipped)],
        py,
    )
}

/// The program and the weights of each of `ranks`.
#[pyfunction]
pub fn partition(py: Python<'_>, model: &CompiledModel, ranks: i64) -> Outcome<Vec<Compilation>> {
    let (model, ranks) = (model.0.clone(), crate::values::count("ranks", ranks)?);
    let shares = work(py, move || Ok(model.partition(ranks)?))?;
    shares.into_iter().map(|share| Ok(Compilation::rewrap(py, share)?)).collect()
}

/// One rank's part of a server. Threads that share it take turns.
#[pyclass(frozen, module = "ringfold._core")]
pub struct DistributedServer(Arc<distributed::Server>, Arc<Turn>);

#[pymethods]
impl DistributedServer {
    #[new]
    fn new(
        py: Python<'_>,
        group: &Group,
        model: Option<&CompiledModel>,
        keys: Option<Bound<'_, PyAny>>,
        partition: &str,
        backend: &str,
    ) -> Outcome<Self> {
        let backend = crate::backend::backend(py, backend)?;
        let read = |keys: Bound<'_, PyAny>| match keys.cast::<EvaluationKeys>() {
            Ok(keys) => Ok(Keys::from(&keys.get().0)),
            Err(_) => files::path(&keys).map(Keys::File),
        };
        let (keys, partition) = (keys.map(read).transpose()?, partition.parse()?);
        let (group, model) = (group.0.clone(), model.map(|model| model.0.clone()));
        let server = work(py, move || match model {
            Some(model) => Ok(model.on(backend)?.server_over(keys, &group, partition)?),
            None => Ok(distributed::Server::join(&group, backend)?),
        });
        Ok(Self(Arc::new(server?), Arc::default()))
    }

    #[getter]
    fn partition(&self) -> String {
        self.0.partition().to_string()
    }

    #[getter]
    fn program(&self) -> Program {
        Program(Shared::new((**self.0.program()).clone()))
    }

    #[getter]
    fn key_bytes(&self) -> u64 {
        self.0.key_bytes()
    }

    #[getter]
    fn weight_bytes(&self) -> u64 {
        self.0.weight_bytes()
    }

    fn bind(&self, py: Python<'_>, requests: Vec<Py<Encrypted>>) -> Outcome<Self> {
        let (server, turn) = (self.0.clone(), self.1.clone());
        work(py, move || {
            let _turn = turn.take();
            Ok(Self(Arc::new(with_each(&requests, |all| server.bind(all))?), turn.clone()))
        })
    }

    fn run(&self, py: Python<'_>, requests: Vec<Py<Encrypted>>) -> Outcome<Option<Encrypted>> {
        let (server, turn) = (self.0.clone(), self.1.clone());
        work(py, move || {
            let _turn = turn.take();
            let results = with_each(&requests, |all| server.run_together(all, poll))?;
            Ok(results.map(|own| Encrypted(Arc::new(own))))
        })
    }

    fn run_files<'py>(
        &self,
        py: Python<'py>,
        inputs: Vec<PathBuf>,
        output: PathBuf,
    ) -> Outcome<Option<Bound<'py, PyDict>>> {
        let (server, turn) = (self.0.clone(), self.1.clone());
        let done = work(py, move || {
            let _turn = turn.take();
            Ok(server.run_files(&inputs, output, |_| poll())?)
        })?;
        Ok(done.map(|done| counts(py, done)).transpose()?)
    }
}
