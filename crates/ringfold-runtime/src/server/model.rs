//! A compiled model as a server holds it: programs, weights and the client's plan, on one back end.

use std::path::Path;
use std::sync::Arc;

use ringfold_ckks::{Backend, Engine, EvaluationKeys, Identity};
use ringfold_client::{ClientPlan, compiled};
use ringfold_dialects::ckks::ckks_error;
use ringfold_files::{KeyFile, OnDevice};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Location, Program, Result};
use ringfold_plan::{Cost, Memory, Ranges, Work};

use super::model_file::content_hash;
use super::{Report, Server};
use crate::Workspace;
use crate::distributed::Shares;

/// What a compiler hands over.
pub struct Compiled {
    /// The program that runs.
    pub lowered: Compilation,
    /// Its CKKS form, which later passes may have changed.
    pub scheduled: Option<Compilation>,
    /// The source program, in today's dialects.
    pub source: Option<Compilation>,
    /// The [plan of](compiled::plan_of) `lowered`.
    pub plan: ClientPlan,
    /// A front end's own note on how the model is called.
    pub convention: Option<serde_json::Value>,
    /// The user's handlers and resources, and the residency.
    pub workspace: Workspace,
    /// How the ranges of intermediate values are known.
    pub ranges: Ranges,
    /// The largest error that is expected.
    pub predicted_error: f64,
    /// What one run takes if everything is kept in memory.
    pub cost: Cost,
    /// Its work under the workspace's residency.
    pub work: Work,
    /// The most bytes that a server may take.
    pub memory_limit: Option<u64>,
}

/// All that serving a model needs. It is [`Stored`](ringfold_files::Stored) as a model's file.
///
/// ```no_run
/// use ringfold_files::Stored;
/// use ringfold_runtime::ServerModel;
///
/// let server = ServerModel::load("model.rf")?.server_from_file("eval.keys")?;
/// server.run_file("x.ct", "y.ct", |_| Ok(()))?;
/// # Ok::<(), ringfold_ir::Error>(())
/// ```
#[derive(Clone)]
pub struct ServerModel {
    pub(super) lowered: Compilation,
    /// Only a model whose CKKS operations were lowered or fused has one.
    pub(super) scheduled: Option<Compilation>,
    program: Arc<Program>,
    pub(super) source: Option<Compilation>,
    /// Only a loaded model has them.
    pub(super) findings: Option<serde_json::Value>,
    pub(super) report: Report,
    /// A file of format version 1 may lack it, and then keeps the figures that it holds.
    pub(super) cost: Option<Cost>,
    pub(super) plan: Arc<ClientPlan>,
    pub(super) hash: Identity,
    workspace: Workspace,
    backend: Backend,
    pub(crate) shares: Arc<Shares>,
}

impl ServerModel {
    /// The model of a compilation, with a new identity.
    pub fn new(compiled: Compiled) -> Result<Self> {
        let report = Report::new(&compiled);
        let Compiled { lowered, scheduled, source, plan, convention, workspace, cost, .. } =
            compiled;
        let scheduled = scheduled.filter(|it| it.program.to_text() != lowered.program.to_text());
        let hash = content_hash(&lowered, &plan)?;
        let plan = compiled::identified(plan, hash, convention)?;
        let model = Self::assemble((lowered, scheduled, source), (plan, hash), report, workspace);
        Ok(Self { cost: Some(cost), ..model })
    }

    pub(super) fn assemble(
        (lowered, scheduled, source): (Compilation, Option<Compilation>, Option<Compilation>),
        (plan, hash): (ClientPlan, Identity),
        report: Report,
        mut workspace: Workspace,
    ) -> Self {
        let engine = Engine::shared(plan.parameters());
        workspace.add_materials(lowered.material_bindings.clone()).set_engine(engine.clone());
        Self {
            program: Arc::new(lowered.program.clone()),
            scheduled,
            lowered,
            source,
            findings: None,
            cost: None,
            report: Report { device: engine.device_name(), ..report },
            plan: Arc::new(plan),
            hash,
            workspace,
            backend: Backend::Cpu,
            shares: Arc::default(),
        }
    }

    /// This model, with servers that evaluate on `backend`. A back end that cannot be used is an error.
    pub fn on(mut self, backend: Backend) -> Result<Self> {
        if backend != self.backend {
            let engine = Engine::on(self.plan.parameters(), backend).map_err(ckks_error)?;
            (self.report.device, self.backend) = (engine.device_name(), backend);
            self.workspace.set_engine(engine);
            self.shares = Arc::default();
        }
        Ok(self)
    }

    /// This model, with servers that take at most `bytes` for one run. It is an error if they cannot.
    pub fn with_memory_limit(self, bytes: u64) -> Result<Self> {
        let mut model = self.limited(Some(bytes))?;
        (model.report.memory_limit, model.report.memory_bytes) =
            (Some(bytes), model.workspace.residency().bytes);
        Ok(model)
    }

    pub(super) fn limited(mut self, limit: Option<u64>) -> Result<Self> {
        // The source's weights are held too, and a loaded schedule does not name them.
        let is_tiled = ringfold_dialects::tiles::has_batches(&self.scheduled().program);
        let mut held = if is_tiled { &self.lowered } else { self.scheduled() }.clone();
        let source = self.source.iter().flat_map(|source| source.material_bindings.clone());
        held.material_bindings.extend(source);
        let memory = Memory::of(&held, self.plan.keys())?;
        let residency = limit
            .map_or_else(|| Ok(memory.freely(crate::free_memory())), |it| memory.within(it))?;
        self.workspace.set_residency(residency);
        if let Some(cost) = &self.cost {
            self.report.work = memory.work(&residency, cost);
            self.report.predicted_seconds = self.report.work.seconds();
        }
        Ok(self)
    }

    /// This model, whose servers all [bind](Server::bind) the same requests, and so share one encoding of those too.
    #[must_use]
    #[doc(hidden)]
    pub fn sharing_bound_work(mut self) -> Self {
        self.workspace.share_bound_work();
        self
    }

    /// Where its servers evaluate.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// The program that runs, with its materials.
    pub fn lowered(&self) -> &Compilation {
        &self.lowered
    }

    /// Its CKKS form, which is what can be simulated and partitioned.
    pub fn scheduled(&self) -> &Compilation {
        self.scheduled.as_ref().unwrap_or(&self.lowered)
    }

    /// The source program. A loaded model has none if its source needs code that no file holds.
    pub fn source(&self) -> Option<&Compilation> {
        self.source.as_ref()
    }

    /// If it was loaded, what its file holds for explaining it.
    pub fn findings(&self) -> Option<&serde_json::Value> {
        self.findings.as_ref()
    }

    /// The plan in figures.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// All that a client needs. It holds no weight that was not shared.
    pub fn client_plan(&self) -> &Arc<ClientPlan> {
        &self.plan
    }

    /// A hash of its program, weights and plan, on which ranks agree. It confirms a guess of the weights, so no client
    /// learns it.
    pub fn content_hash(&self) -> Identity {
        self.hash
    }

    /// It has the engine, the materials and the encoded weights, and no keys.
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    fn engine(&self) -> &Engine {
        self.workspace.engine().expect("a model is assembled with an engine")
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

    /// A server that runs `program`, which takes and gives what the model's own does, in `workspace`.
    pub fn server_in(
        &self,
        program: Arc<Program>,
        mut workspace: Workspace,
        keys: &EvaluationKeys,
    ) -> Result<Server> {
        // Linking says what is wrong with keys of other parameters.
        let fits = keys.iter().all(|key| key.parameters() == self.plan.parameters());
        workspace.set_evaluation_keys(match fits && self.engine().is_queued() {
            true => self.engine().transfer_keys(keys).map_err(ckks_error)?,
            false => keys.clone(),
        });
        Server::new((program, self.lowered.entry()), workspace, self.plan.clone(), keys.secret_id())
    }
}
