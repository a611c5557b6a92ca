//! A compiled model, and the two roles that use it.

mod allowance;
mod client;
mod client_file;
mod client_plan;
pub(crate) mod distributed;
mod encrypted;
mod explain;
mod model_file;
mod options;
mod reference;
mod report;
mod server;

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use ringfold_ckks::{Backend, Engine, EvaluationKeys};
use ringfold_compile::passes::{NARROW_MARGIN, assign_ckks_state};
use ringfold_compile::{
    Calibration, Figure, Goal, Interval, Memory, Packing, Plan, Simulation, default_pipeline,
};
use ringfold_ir::pass::{Compilation, Pipeline};
use ringfold_ir::{Error, ErrorKind, Location, Program, Result, Tensor};
use ringfold_runtime::files::{KeyFile, OnDevice};
use ringfold_runtime::{Workspace, ckks_error, link};

pub(crate) use self::allowance::decryptions_in;
pub use self::client::{Client, Encryptor};
pub(crate) use self::client_file::json_at;
pub use self::client_plan::{ClientPlan, Input};
pub use self::encrypted::{Encrypted, Presentation};
pub use self::explain::{Explanation, KeySize, Layer};
use self::model_file::Findings;
pub use self::options::{Options, Source};
pub use self::reference::Reference;
pub use self::report::{Report, Run, Seconds};
pub use self::server::Server;

/// Compiles `source` for calls like `examples`, each of which has a tensor for every argument.
///
/// Without examples, `options` must give a range for every argument and a tolerance, and the arguments' types a shape.
pub fn compile(
    source: impl Into<Source>,
    examples: &[Vec<Tensor>],
    options: &Options,
) -> Result<Model> {
    let source = options.entered(source);
    // A user's own passes may lower what has no handler. Linking checks what they leave.
    if options.pipeline.is_none() {
        reference::check(&source, options)?;
    }
    let source = options.prepare(source)?;
    let pipeline = options.pipeline.clone().unwrap_or_else(default_pipeline);
    let mut goal = options.goal(examples);
    let Stages { calibrated, scheduled, lowered } =
        match lower(&pipeline, &source, goal.clone(), options) {
            // The wide margin of few examples is a courtesy, which gives way to the tolerance.
            Err(fault)
                if fault.kind() == ErrorKind::Tolerance
                    && goal.margin.is_none()
                    && goal.margin_or_default() > NARROW_MARGIN =>
            {
                goal.margin = Some(NARROW_MARGIN);
                lower(&pipeline, &source, goal, options)?
            }
            outcome => outcome?,
        };
    let (Some(calibration), Some(packing), Some(plan), Some(calibrated)) =
        (Calibration::of(&lowered), Packing::of(&lowered), Plan::of(&lowered), calibrated)
    else {
        let message = "the pipeline left no plan; a model needs at least calibrate, pack-tensors and select-parameters";
        return Err(Error::new(ErrorKind::NotReady, message));
    };
    let reference = Reference::link(&source).or_else(|_| Reference::link(&calibrated))?;
    let report = Report::new(
        &calibration,
        &packing,
        &plan,
        Goal::of(&lowered).and_then(|goal| goal.memory_limit),
    );
    let residency = plan.residency;
    let plan = ClientPlan::new(&lowered, &calibration, packing, &plan, options.convention.clone())?;
    let mut workspace = options.workspace_for(&source);
    workspace.set_residency(residency);
    Ok(Model::assemble(lowered, scheduled, Some(reference), report, plan, workspace))
}

/// What a pipeline has made of a source, on the way and in the end.
struct Stages {
    calibrated: Option<Compilation>,
    /// With its CKKS states, and not yet lowered further.
    scheduled: Option<Compilation>,
    lowered: Compilation,
}

fn lower(
    pipeline: &Pipeline,
    source: &Compilation,
    goal: Goal,
    options: &Options,
) -> Result<Stages> {
    let mut source = source.clone();
    goal.store(&mut source);
    let (mut calibrated, mut scheduled) = (None, None);
    let lowered = pipeline.run_observed(&source, |compilation, report| {
        if report.name == assign_ckks_state().name() {
            scheduled = Some(compilation.clone());
        }
        if calibrated.is_none() && Calibration::of(compilation).is_some() {
            calibrated = Some(compilation.clone());
        }
        options.poll.as_ref().map_or(Ok(()), |poll| poll())
    })?;
    Ok(Stages { calibrated, scheduled, lowered })
}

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
    own_client: Arc<Mutex<Option<Arc<Client>>>>,
    /// That client, with its server here.
    session: Mutex<Option<Arc<Session>>>,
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
            session: Mutex::new(None),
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
            session: Mutex::new(None),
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
        self.new_client()
    }

    fn new_client(&self) -> Result<Client> {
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
        self.server(&keys)
            .map_err(|fault| fault.at(&Location::file(path.as_ref().display().to_string(), 0, 0)))
    }

    /// A server for the client that made `keys`. All servers of one model share its encoded weights.
    pub fn server(&self, keys: &EvaluationKeys) -> Result<Server> {
        self.server_in(self.program.clone(), self.workspace.clone(), keys)
    }

    /// How many results of public work, such as encoded weights, all its servers have computed so far.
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

    /// The results of the source program, in the clear.
    pub fn reference(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        self.client_plan.check_shapes(arguments)?;
        let lost = || {
            let message = "this model was saved without its source, which calls a user's own code";
            Error::new(ErrorKind::Unsupported, message).note("Simulate it, or compile the source.")
        };
        self.reference.as_ref().ok_or_else(lost)?.run(arguments)
    }

    /// The results of the compiled program with modelled noise. It needs no keys, and refuses what encryption would.
    pub fn simulate(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(self.simulate_all(&[arguments.to_vec()])?.outputs.remove(0))
    }

    /// Encrypts, evaluates and decrypts one call. The keys are made once, and kept.
    ///
    /// A result that is further than the tolerance from the clear run's is an error, never a value.
    pub fn run(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(self.run_all(&[arguments.to_vec()], |_| Ok(()))?.outputs.remove(0))
    }

    /// [`Model::simulate`] for many calls.
    pub fn simulate_all(&self, calls: &[Vec<Tensor>]) -> Result<Run> {
        let mut run = Run::default();
        let outputs = timed(&mut run.seconds.evaluate, || self.check(calls))?;
        self.accept(&mut run, calls, outputs)?;
        Ok(run)
    }

    /// [`Model::run`] for many calls, as many at once as the batch size and the threads allow.
    ///
    /// `progress` is told the number that are done, now and then; an error from it cancels the run.
    pub fn run_all(
        &self,
        calls: &[Vec<Tensor>],
        progress: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<Run> {
        let mut run = Run::default();
        timed(&mut run.seconds.check, || self.check(calls))?;
        while run.outputs.len() < calls.len() {
            let session = timed(&mut run.seconds.keygen, || self.session())?;
            let ((client, server), done) = (&*session, run.outputs.len());
            let left = client.decryptions_left().map_or(u32::MAX.into(), |left| left.max(1));
            let runs = (server.runs_at_once() as u64).min(left) as usize;
            let batch = &calls[done..calls.len().min(done + runs * self.report.batch_size)];
            let input = timed(&mut run.seconds.encrypt, || client.encrypt_all(batch))?;
            let output =
                timed(&mut run.seconds.evaluate, || server.run_polled(&input, || progress(done)))?;
            let outputs = timed(&mut run.seconds.decrypt, || client.decrypt_all(&output))?;
            self.accept(&mut run, batch, outputs)?;
        }
        progress(calls.len())?;
        Ok(run)
    }

    /// Checks the bounds of every argument and the range of every value, and returns the simulated results.
    fn check(&self, calls: &[Vec<Tensor>]) -> Result<Vec<Vec<Tensor>>> {
        self.client_plan.check_calls(calls)?;
        self.simulation()?.run(calls, 0)
    }

    fn simulation(&self) -> Result<&Simulation> {
        self.simulation
            .get_or_init(|| Simulation::new(&self.scheduled))
            .as_ref()
            .map_err(Error::clone)
    }

    fn session(&self) -> Result<Arc<Session>> {
        let mut own = self.own_client.lock().unwrap_or_else(PoisonError::into_inner);
        // Flooding allows only so many decryptions with one key, after which the next run gets new keys.
        let client = match own.clone().filter(|own| own.decryptions_left() != Some(0)) {
            Some(client) => client,
            None => own.insert(Arc::new(self.new_client()?)).clone(),
        };
        let mut session = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(session) = session.as_ref().filter(|known| Arc::ptr_eq(&known.0, &client)) {
            return Ok(session.clone());
        }
        let server = self.server(client.evaluation_keys()?)?;
        Ok(session.insert(Arc::new((client, server))).clone())
    }

    /// Adds `outputs` to `run`, if they are within the tolerance of the clear results of `calls`.
    fn accept(
        &self,
        run: &mut Run,
        calls: &[Vec<Tensor>],
        outputs: Vec<Vec<Tensor>>,
    ) -> Result<()> {
        let Some(reference) = &self.reference else {
            run.max_error = f64::NAN;
            run.outputs.extend(outputs);
            return Ok(());
        };
        for (call, results) in calls.iter().zip(outputs) {
            let expected = timed(&mut run.seconds.check, || reference.run(call))?;
            let errors: Vec<_> = results
                .iter()
                .flatten()
                .zip(expected.iter().flatten())
                .map(|(found, expected)| found - expected)
                .collect();
            let (error, tolerance) = (Interval::of(&errors).magnitude(), self.report.tolerance);
            if error > tolerance {
                let message = format!(
                    "the result for sample {} is off by {}, past the tolerance of {}",
                    run.outputs.len(),
                    Figure(error),
                    Figure(tolerance)
                );
                return Err(Error::new(ErrorKind::Range, message)
                    .note(reference::likely_cause(&self.compilation)));
            }
            run.max_error = run.max_error.max(error);
            run.outputs.push(results);
        }
        Ok(())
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

fn timed<T>(seconds: &mut f64, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *seconds += start.elapsed().as_secs_f64();
    result
}
