//! A compiled model: what a server holds of it, with its source in the clear, its simulation and its own client.

mod compile;
mod explain;
mod options;
mod partition;
mod reference;
mod run;
mod source;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ringfold_ckks::{Backend, EvaluationKeys, Parameters};
use ringfold_client::{Client, ClientPlan, Input, compiled};
use ringfold_compile::Simulation;
use ringfold_files::{Kind, Reader, Stored, WriteMode, Writer};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Error, ErrorKind, Figure, Program, Result};
use ringfold_runtime::{Report, Server, ServerModel};
use ringfold_sync::{OnceLock, Turn};

pub use self::compile::compile;
pub use self::explain::{Explanation, KeySize, Layer};
use self::explain::{Findings, Replanning};
pub use self::options::{Options, Progress};
#[cfg(feature = "cli")]
pub(crate) use self::partition::shares;
pub use self::reference::Reference;
#[cfg(feature = "cli")]
pub(crate) use self::run::Served;
pub use self::run::{Run, Seconds};
pub use self::source::Source;

type Session = (Arc<Client>, Server);

/// A program that has been compiled for a tolerance. Any number of threads may use it at once.
pub struct Model {
    served: ServerModel,
    /// A loaded model has none if its source needs code that no file holds.
    reference: Option<Arc<Reference>>,
    /// Only a loaded model has them.
    findings: Option<Findings>,
    /// Only a model that was compiled here, with built-in passes, can be planned again.
    replanning: Option<Arc<Replanning>>,
    simulation: OnceLock<Result<Simulation>>,
    /// The client of [`Model::run`], on every back end.
    own_client: Arc<Turn<Option<Arc<Client>>>>,
    /// That client, with its server here.
    session: Turn<Option<Arc<Session>>>,
    /// The same model on each of [`Backend::ALL`] but its own.
    elsewhere: [OnceLock<Box<Self>>; Backend::ALL.len()],
}

/// Reads a compiled model, as [`Model::load`] does.
pub fn load(path: impl AsRef<Path>) -> Result<Model> {
    Model::load(path)
}

impl Model {
    fn new(
        served: ServerModel,
        reference: Option<Arc<Reference>>,
        findings: Option<Findings>,
    ) -> Self {
        let (replanning, simulation, own_client, session, elsewhere) = Default::default();
        Self { served, reference, findings, replanning, simulation, own_client, session, elsewhere }
    }

    /// This model, with servers that evaluate on `backend`. It is made once, and then keeps its own encoded weights.
    ///
    /// Clients work on the processor in any case. A back end that cannot be used is an error.
    pub fn on(&self, backend: Backend) -> Result<&Self> {
        if backend == self.backend() {
            return Ok(self);
        }
        let cell = &self.elsewhere[backend as usize];
        if let Some(known) = cell.get() {
            return Ok(known);
        }
        let served = self.served.clone().on(backend)?;
        let moved = Self::new(served, self.reference.clone(), self.findings.clone());
        let moved = Self {
            own_client: self.own_client.clone(),
            replanning: self.replanning.clone(),
            ..moved
        };
        Ok(cell.get_or_init(|| Box::new(moved)))
    }

    /// Where its servers evaluate.
    pub fn backend(&self) -> Backend {
        self.served.backend()
    }

    /// The lowered Program.
    pub fn program(&self) -> &Program {
        &self.compilation().program
    }

    /// The lowered Program with its materials, its workspace and, unless it was loaded, the report of each pass.
    pub fn compilation(&self) -> &Compilation {
        self.served.lowered()
    }

    /// The plan in figures.
    pub fn report(&self) -> &Report {
        self.served.report()
    }

    /// The parameters that were chosen or pinned.
    pub fn parameters(&self) -> &Parameters {
        self.client_plan().parameters()
    }

    /// The arguments, with their shapes and bounds.
    pub fn inputs(&self) -> &[Input] {
        self.client_plan().inputs()
    }

    /// All that a client needs. It holds no weight that was not shared.
    pub fn client_plan(&self) -> &Arc<ClientPlan> {
        self.served.client_plan()
    }

    /// A client with a new secret key. A loaded model whose parameters are insecure has none.
    pub fn client(&self) -> Result<Client> {
        if self.findings.is_some() && self.client_plan().parameters().security().is_none() {
            let message =
                format!("this model's file has the parameters {}", self.client_plan().parameters());
            let way_out = "Keys for them protect nothing. To make some anyway, load its client file as insecure.";
            return Err(Error::new(ErrorKind::Input, message).note(way_out));
        }
        Ok(Client::new(self.client_plan().clone())?
            .keeping(self.served.workspace().residency().keys))
    }

    /// This model, with servers that take at most `bytes` for one run. It is an error if they cannot.
    pub fn with_memory_limit(self, bytes: u64) -> Result<Self> {
        let limited =
            Self::new(self.served.with_memory_limit(bytes)?, self.reference, self.findings);
        Ok(Self { replanning: self.replanning, ..limited })
    }

    /// A server for the keys in the file at `path`. Those that the memory limit leaves no room for stay in that file.
    pub fn server_from_file(&self, path: impl AsRef<Path>) -> Result<Server> {
        self.served.server_from_file(path)
    }

    /// A server for the client that made `keys`. All servers of one model share its encoded weights.
    pub fn server(&self, keys: &EvaluationKeys) -> Result<Server> {
        self.served.server(keys)
    }

    /// Writes the model to `path`, and its [client file](ClientPlan::path_beside) beside it. Each write is atomic.
    /// Another model's client file there is [kept](ClientPlan::save).
    ///
    /// A file holds no code, so a model that needs a handler when it runs is refused. A user's scalar function has
    /// become polynomials by then; only [`Model::reference`] is lost with it.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_keeping(path.as_ref()).map(drop)
    }

    /// As [`Model::save`]. It says where a client file that was replaced is kept.
    pub(crate) fn save_keeping(&self, path: &Path) -> Result<Option<PathBuf>> {
        let writer = self.writer()?;
        compiled::save_beside(self.client_plan(), path, || writer.save(path, WriteMode::default()))
    }

    /// Reads a model that [`Model::save`] wrote. Nothing is compiled, and nothing in the file is run.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Stored::load(path)
    }
}

/// The part of the model that `ringfold-runtime` serves.
impl AsRef<ServerModel> for Model {
    fn as_ref(&self) -> &ServerModel {
        &self.served
    }
}

impl Stored for Model {
    const KIND: Kind = Kind::Model;

    fn writer(&self) -> Result<Writer<'_>> {
        // A schedule that cannot be explained can still be served.
        let replanning = self.replanning.as_deref().filter(|own| own.is_quick());
        let explained = || self.explain_with(replanning).map(Findings::of).unwrap_or_default();
        self.served.writer_with(|| serde_json::json!(explained()))
    }

    fn read(reader: &Reader<'_>) -> Result<Self> {
        let served = ServerModel::read(reader)?;
        let placed = |fault: Error| fault.at(reader.place());
        let reference = served.source().map(Reference::of_read).transpose().map_err(placed)?;
        let findings = served.findings().map(serde::Deserialize::deserialize).transpose();
        let findings = findings.map_err(|cause| placed(ringfold_files::json_error(&cause)))?;
        Ok(Self::new(served, reference.map(Arc::new), findings))
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "Model({}, tolerance {})",
            self.client_plan().parameters(),
            Figure(self.report().tolerance)
        )
    }
}
