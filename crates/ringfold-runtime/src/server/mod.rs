//! The server's side: the program, its weights and one client's evaluation keys. Nothing here can hold a secret key.

mod mask;
mod model;
mod model_file;
mod report;

use std::sync::Arc;

use ringfold_ckks::{Ciphertext, Engine, Identity};
use ringfold_client::{ClientPlan, Encrypted, Part};
use ringfold_dialects::ckks::ckks_error;
use ringfold_ir::interp::as_argument;
use ringfold_ir::{Datum, Result, Type};

use self::mask::mask_results;
pub use self::model::{Compiled, ServerModel};
pub use self::model_file::ModelIdentity;
pub use self::report::Report;
use crate::{CkksDatum, Executable};

/// A model that is linked to one client's keys. Any number of threads may run it at once.
#[derive(Clone, Debug)]
pub struct Server {
    pub(crate) executable: Executable,
    arguments: Vec<Type>,
    pub(crate) plan: Arc<ClientPlan>,
    /// The secret key of the evaluation keys, if the program needs any.
    pub(crate) owner: Option<Identity>,
}

impl Server {
    pub(crate) fn new(
        executable: Executable,
        entry: &str,
        plan: Arc<ClientPlan>,
        owner: Option<Identity>,
    ) -> Result<Self> {
        let program = executable.program();
        let arguments = program.function_arguments(entry)?;
        Ok(Self {
            arguments: arguments
                .iter()
                .map(|&argument| program.type_of(argument).clone())
                .collect(),
            executable,
            plan,
            owner,
        })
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
        arguments.expect(&self.plan, false)?;
        let mut owners =
            self.owner.into_iter().chain(arguments.ciphertexts().map(Ciphertext::secret_id));
        let Some(expected) = owners.next() else { return Ok(()) };
        let Some(found) = owners.find(|&owner| owner != expected) else { return Ok(()) };
        Err(ckks_error(ringfold_ckks::Error::KeyMismatch { what: "ciphertext", expected, found })
            .note("The evaluation keys and the arguments must come from one client."))
    }

    /// Evaluates the model on every call in `arguments`.
    pub fn run(&self, arguments: &Encrypted) -> Result<Encrypted> {
        self.run_polled(arguments, || Ok(()))
    }

    /// As [`Server::run`], asking `poll` before each operation. An error from it cancels the run.
    pub fn run_polled(
        &self,
        arguments: &Encrypted,
        poll: impl Fn() -> Result<()> + Sync,
    ) -> Result<Encrypted> {
        self.check(arguments)?;
        Ok(arguments.answered(self.evaluate(&arguments.runs, poll)?, &self.plan))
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

/// The ciphertext or the clear tensor in `datum`.
pub(crate) fn part_of(datum: &Datum) -> Result<Part> {
    if datum.is_secret() {
        datum.ciphertext().map(Part::Secret)
    } else {
        datum.tensor().map(Part::Public)
    }
}
