//! The server's side: the program, its weights and one client's evaluation keys. Nothing here can hold a secret key.

mod mask;
mod model;
mod model_file;
mod report;

use std::fmt;
use std::sync::Arc;

use ringfold_ckks::{Ciphertext, Engine, Identity};
use ringfold_client::{ClientPlan, Encrypted, Joining, Part};
use ringfold_dialects::ckks::ckks_error;
use ringfold_ir::interp::as_argument;
use ringfold_ir::{Datum, Program, Result, Type};

use self::mask::mask_results;
pub use self::model::{Compiled, ServerModel};
pub use self::model_file::ModelIdentity;
pub use self::report::Report;
use crate::executable::link_bound;
use crate::{CkksDatum, Executable, Workspace, link};

/// A model that is linked to one client's keys. Any number of threads may run it at once.
#[derive(Clone)]
pub struct Server {
    pub(crate) executable: Executable,
    /// What it was linked against, and its function.
    workspace: Arc<Workspace>,
    entry: String,
    arguments: Vec<Type>,
    pub(crate) plan: Arc<ClientPlan>,
    /// The secret key of the evaluation keys, if the program needs any.
    pub(crate) owner: Option<Identity>,
    /// The requests that join every run.
    pub(crate) bound: Vec<Encrypted>,
}

impl Server {
    pub(crate) fn new(
        (program, entry): (Arc<Program>, &str),
        workspace: Workspace,
        plan: Arc<ClientPlan>,
        owner: Option<Identity>,
    ) -> Result<Self> {
        let executable = link(program, &workspace, entry)?;
        let program = executable.program();
        let arguments = program.function_arguments(entry)?;
        Ok(Self {
            arguments: arguments
                .iter()
                .map(|&argument| program.type_of(argument).clone())
                .collect(),
            executable,
            workspace: Arc::new(workspace),
            entry: entry.into(),
            plan,
            owner,
            bound: Vec::new(),
        })
    }

    /// What a client must know of its model, and what [`Encrypted::public`] takes.
    pub fn plan(&self) -> &Arc<ClientPlan> {
        &self.plan
    }

    /// How many runs to take on together.
    #[doc(hidden)]
    pub fn runs_at_once(&self) -> usize {
        self.executable.calls_at_once()
    }

    /// Where it evaluates, such as `cuda (NVIDIA H100 80GB HBM3)`.
    pub fn device(&self) -> String {
        self.executable.engine().map(Engine::device_name).unwrap_or_default()
    }

    /// Refuses `arguments` that are another model's, or that were encrypted for another client than the keys'.
    pub fn check(&self, arguments: &Encrypted) -> Result<()> {
        self.check_all(&[arguments])
    }

    /// As [`Server::check`] for each of `requests`, which must also be for one key with those that are bound.
    pub(crate) fn check_all(&self, requests: &[&Encrypted]) -> Result<()> {
        requests.iter().try_for_each(|request| request.expect(&self.plan, false))?;
        let ciphertexts = self.with_bound(requests).into_iter().flat_map(Encrypted::ciphertexts);
        let mut owners = self.owner.into_iter().chain(ciphertexts.map(Ciphertext::secret_id));
        let Some(expected) = owners.next() else { return Ok(()) };
        let Some(found) = owners.find(|&owner| owner != expected) else { return Ok(()) };
        Err(ckks_error(ringfold_ckks::Error::KeyMismatch { what: "ciphertext", expected, found })
            .note("The evaluation keys and all arguments must be for one client's key."))
    }

    pub(crate) fn with_bound<'a>(&'a self, requests: &[&'a Encrypted]) -> Vec<&'a Encrypted> {
        self.bound.iter().chain(requests.iter().copied()).collect()
    }

    /// This server, with `requests` that [join](Server::run_together) each of its runs.
    ///
    /// A [public](Encrypted::public) value that serves every call is encoded once, as a weight is. This server stays as it
    /// is, so to replace a value, bind the new one here.
    pub fn bind(&self, requests: &[&Encrypted]) -> Result<Self> {
        if requests.is_empty() {
            return Ok(self.clone());
        }
        self.check_all(requests)?;
        let bound = Vec::from_iter(self.with_bound(requests).into_iter().cloned());
        let outlines = Vec::from_iter(bound.iter().map(Encrypted::outline));
        let (joining, feeds) = (Joining::new(&self.plan, &outlines)?, &self.plan.packing().feeds);
        let fixed = (0..feeds.len()).filter(|&feed| {
            feeds[feed].tile.is_none()
                && joining.request_of(feed).is_some_and(|request| bound[request].calls() == 1)
        });
        let (program, fixed) = (self.executable.program().clone(), Vec::from_iter(fixed));
        let executable = link_bound(program, &self.workspace, &self.entry, &fixed)?;
        Ok(Self { executable, bound, ..self.clone() })
    }

    /// Evaluates the model on every call in `arguments`.
    pub fn run(&self, arguments: &Encrypted) -> Result<Encrypted> {
        self.run_together(&[arguments], || Ok(()))
    }

    /// As [`Server::run`], asking `poll` before each operation. An error from it cancels the run.
    pub fn run_polled(
        &self,
        arguments: &Encrypted,
        poll: impl Fn() -> Result<()> + Sync,
    ) -> Result<Encrypted> {
        self.run_together(&[arguments], poll)
    }

    /// As [`Server::run_polled`], for `requests` that each hold some of the arguments.
    ///
    /// With those that are [bound](Server::bind), they must hold each argument once. They have equally many calls, or
    /// one, which serves every call of the others.
    pub fn run_together(
        &self,
        requests: &[&Encrypted],
        poll: impl Fn() -> Result<()> + Sync,
    ) -> Result<Encrypted> {
        let (joining, runs) = self.join(requests)?;
        Ok(Encrypted::results(&self.plan, &joining, self.evaluate(&runs, poll)?))
    }

    /// The arguments of each run that `requests` make with the bound ones.
    pub(crate) fn join(&self, requests: &[&Encrypted]) -> Result<(Joining, Vec<Vec<Part>>)> {
        self.check_all(requests)?;
        let requests = self.with_bound(requests);
        let outlines = Vec::from_iter(requests.iter().map(|request| request.outline()));
        let joining = Joining::whole(&self.plan, &outlines)?;
        let runs = (0..joining.calls.div_ceil(self.plan.batch_size()))
            .map(|run| {
                joining.run(|request| &requests[request].runs[run % requests[request].runs.len()])
            })
            .collect();
        Ok((joining, runs))
    }

    /// The results of `runs`, with their guards and labels masked. Every result that leaves a server comes from here.
    pub(crate) fn evaluate(
        &self,
        runs: &[Vec<Part>],
        poll: impl Fn() -> Result<()> + Sync,
    ) -> Result<Vec<Vec<Part>>> {
        let argument = |(part, ty): (&Part, &Type)| match part {
            Part::Secret(ciphertext) => Ok(Datum::from_ciphertext(ciphertext.clone())),
            Part::Public(tensor) => as_argument(ty, tensor),
        };
        let call = |parts: &Vec<Part>| parts.iter().zip(&self.arguments).map(argument).collect();
        let calls = runs.iter().map(call).collect::<Result<_>>()?;
        let engine = self.executable.engine().expect("a model is linked with an engine");
        let handed_out = |results: &Vec<Datum>| {
            let mut parts = results.iter().map(part_of).collect::<Result<Vec<_>>>()?;
            mask_results(engine, &self.plan, &mut parts).map(|()| parts)
        };
        self.executable.run_all(calls, poll)?.iter().map(handed_out).collect()
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Server({:?}, {})", self.executable, self.plan.parameters())
    }
}

/// The ciphertext or the clear tensor in `datum`.
pub(crate) fn part_of(datum: &Datum) -> Result<Part> {
    if datum.is_secret() {
        datum.ciphertext().map(Part::Secret)
    } else {
        datum.tensor().map(Part::Public)
    }
}
