//! A compiled model, and the two roles that use it.

mod allowance;
mod client;
mod client_file;
mod client_plan;
mod compile;
mod decryption;
pub(crate) mod distributed;
mod encrypted;
mod encrypted_file;
mod encryption;
mod explain;
mod input;
mod mask;
mod model_file;
mod options;
mod reference;
mod refused;
mod replaced;
mod report;
mod run;
mod server;
mod source;

use std::path::Path;
use std::sync::Arc;

use ringfold_ckks::{Backend, Engine, EvaluationKeys, Parameters};
use ringfold_compile::Simulation;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Error, ErrorKind, Figure, Location, Program, Result};
use ringfold_plan::Memory;
use ringfold_runtime::files::{KeyFile, OnDevice};
use ringfold_runtime::{Workspace, ckks_error, link};
use ringfold_sync::{OnceLock, Turn};

pub(crate) use self::allowance::{Ledgers, decryptions_in};
pub use self::client::{Client, load_client};
pub(crate) use self::client_file::json_at;
pub use self::client_plan::ClientPlan;
pub use self::compile::compile;
pub use self::encrypted::Encrypted;
pub(crate) use self::encrypted_file::EncryptedFile;
pub use self::encryption::Encryptor;
pub use self::explain::{Explanation, KeySize, Layer};
pub use self::input::Input;
use self::model_file::Findings;
pub use self::model_file::load;
pub use self::options::Options;
pub use self::reference::Reference;
pub(crate) use self::refused::Refusals;
pub use self::refused::Refused;
pub use self::report::{Report, Run, Seconds};
pub(crate) use self::run::Served;
pub use self::server::Server;
pub use self::source::Source;

type Session = (Arc<Client>, Server);

/// A program that has been compiled for a tolerance. Any number of threads may use it at once.
pub struct Model {
    compilation: Compilation,
    /// Its CKKS form, which is what can be simulated.
    scheduled: Compilation,
    program: Arc<Program>,
    /// A loaded model has none if its source needs code that no file holds.
    reference: Option<Arc<Reference>>,
    /// Only a loaded model has them.
    findings: Option<Findings>,
    report: Report,
    client_plan: Arc<ClientPlan>,
    /// It has the engine, the materials and the encoded weights, and no keys.
    workspace: Workspace,
    simulation: OnceLock<Result<Simulation>>,
    /// The client of [`Model::run`], on every back end.
    own_client: Arc<Turn<Option<Arc<Client>>>>,
    /// That client, with its server here.
    session: Turn<Option<Arc<Session>>>,
    backend: Backend,
    /// The same model on each of [`Backend::ALL`] but its own.
    elsewhere: [OnceLock<Box<Self>>; Backend::ALL.len()],
    shares: distributed::Shares,
}

impl Model {
    fn assemble(
        lowered: Compilation,
        scheduled: Option<Compilation>,
        reference: Option<Reference>,
        report: Report,
        plan: ClientPlan,
        mut workspace: Workspace,
    ) -> Self {
        let engine = Engine::shared(plan.parameters());
        workspace.add_materials(lowered.material_bindings.clone()).set_engine(engine.clone());
        Self {
            report: Report { device: engine.device_name(), ..report },
            client_plan: Arc::new(plan),
            program: Arc::new(lowered.program.clone()),
            scheduled: scheduled.unwrap_or_else(|| lowered.clone()),
            compilation: lowered,
            reference: reference.map(Arc::new),
            findings: None,
            workspace,
            simulation: OnceLock::new(),
            own_client: Arc::default(),
            session: Turn::new(None),
            backend: Backend::Cpu,
            elsewhere: Default::default(),
            shares: distributed::Shares::default(),
        }
    }

    /// This model, with servers that evaluate on `backend`. It is made once, and then keeps its own encoded weights.
    ///
    /// Clients work on the processor in any case. A back end that cannot be used is an error.
    pub fn on(&self, backend: Backend) -> Result<&Self> {
        if backend == self.backend {
            return Ok(self);
        }
        let cell = &self.elsewhere[backend as usize];
        if let Some(known) = cell.get() {
            return Ok(known);
        }
        let engine = Engine::on(self.client_plan.parameters(), backend).map_err(ckks_error)?;
        let (device, mut workspace) = (engine.device_name(), self.workspace.clone());
        workspace.set_engine(engine);
        let moved = Self {
            compilation: self.compilation.clone(),
            scheduled: self.scheduled.clone(),
            program: self.program.clone(),
            reference: self.reference.clone(),
            findings: self.findings.clone(),
            report: Report { device, ..self.report.clone() },
            client_plan: self.client_plan.clone(),
            workspace,
            simulation: OnceLock::new(),
            own_client: self.own_client.clone(),
            session: Turn::new(None),
            backend,
            elsewhere: Default::default(),
            shares: distributed::Shares::default(),
        };
        Ok(cell.get_or_init(|| Box::new(moved)))
    }

    /// Where its servers evaluate.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    fn engine(&self) -> &Engine {
        self.workspace.engine().expect("a model is assembled with an engine")
    }

    /// The lowered Program.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The lowered Program with its materials, its workspace and, unless it was loaded, the report of each pass.
    pub fn compilation(&self) -> &Compilation {
        &self.compilation
    }

    /// The plan in figures.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The parameters that were chosen or pinned.
    pub fn parameters(&self) -> &Parameters {
        self.client_plan.parameters()
    }

    /// The arguments, with their shapes and bounds.
    pub fn inputs(&self) -> &[Input] {
        self.client_plan.inputs()
    }

    /// All that a client needs. It holds no weight.
    pub fn client_plan(&self) -> &Arc<ClientPlan> {
        &self.client_plan
    }

    /// A client with a new secret key. A loaded model whose parameters are insecure has none.
    pub fn client(&self) -> Result<Client> {
        if self.findings.is_some() && self.client_plan.parameters().security().is_none() {
            let message =
                format!("this model's file has the parameters {}", self.client_plan.parameters());
            let way_out = "Keys for them protect nothing. To make some anyway, load its client file as insecure.";
            return Err(Error::new(ErrorKind::Input, message).note(way_out));
        }
        Ok(Client::new(self.client_plan.clone())?.keeping(self.workspace.residency().keys))
    }

    /// This model, with servers that take at most `bytes` for one run. It is an error if they cannot.
    pub fn with_memory_limit(self, bytes: u64) -> Result<Self> {
        let mut model = self.limited(Some(bytes))?;
        (model.report.memory_limit, model.report.memory_bytes) =
            (Some(bytes), model.workspace.residency().bytes);
        Ok(model)
    }

    fn limited(mut self, limit: Option<u64>) -> Result<Self> {
        // The source's weights are held too, and a loaded schedule does not name them.
        let mut held = self.scheduled.clone();
        let source =
            self.reference.iter().flat_map(|source| source.compilation().material_bindings);
        held.material_bindings.extend(source);
        let residency = Memory::of(&held, &self.client_plan.keys)?.within(limit)?;
        self.workspace.set_residency(residency);
        let (own_client, session, elsewhere) = Default::default();
        Ok(Self { own_client, session, elsewhere, ..self })
    }

    /// A server for the keys in the file at `path`. Those that the memory limit leaves no room for stay in that file.
    pub fn server_from_file(&self, path: impl AsRef<Path>) -> Result<Server> {
        let keys = match self.workspace.residency().keys {
            None => EvaluationKeys::load_on(path.as_ref(), self.engine())?,
            Some(kept) => KeyFile::open(&path)?.into_keys(kept)?,
        };
        self.server(&keys).map_err(|fault| fault.at(&Location::of_path(path.as_ref())))
    }

    /// A server for the client that made `keys`. All servers of one model share its encoded weights.
    pub fn server(&self, keys: &EvaluationKeys) -> Result<Server> {
        self.server_in(self.program.clone(), self.workspace.clone(), keys)
    }

    /// How many results of public work, such as encoded weights, all its servers have computed so far.
    #[doc(hidden)]
    pub fn public_work(&self) -> usize {
        self.workspace.public_work()
    }

    fn server_in(
        &self,
        program: Arc<Program>,
        mut workspace: Workspace,
        keys: &EvaluationKeys,
    ) -> Result<Server> {
        // Linking says what is wrong with keys of other parameters.
        let fits = keys.iter().all(|key| key.parameters() == self.client_plan.parameters());
        workspace.set_evaluation_keys(match fits && self.engine().is_queued() {
            true => self.engine().transfer_keys(keys).map_err(ckks_error)?,
            false => keys.clone(),
        });
        let entry = self.compilation.entry();
        Server::new(
            link(program, &workspace, entry)?,
            entry,
            self.client_plan.clone(),
            keys.secret_id(),
        )
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "Model({}, tolerance {})",
            self.client_plan.parameters(),
            Figure(self.report.tolerance)
        )
    }
}
