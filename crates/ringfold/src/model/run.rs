//! A model's own runs, in which one process is both client and server: clear, simulated and encrypted.

use std::sync::{Arc, PoisonError};
use std::time::Instant;

use ringfold_compile::{Figure, Simulation};
use ringfold_ir::{Error, ErrorKind, Result, Tensor};

use super::{Model, Run, Session, reference};

impl Model {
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

    pub(super) fn simulation(&self) -> Result<&Simulation> {
        self.simulation
            .get_or_init(|| Simulation::new(&self.scheduled))
            .as_ref()
            .map_err(Error::clone)
    }

    pub(super) fn session(&self) -> Result<Arc<Session>> {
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
            let (error, tolerance) =
                (reference::distance(&results, &expected), self.report.tolerance);
            if error > tolerance {
                let message = format!(
                    "the result for sample {} is off by {}, past the tolerance of {}",
                    run.outputs.len(),
                    Figure(error),
                    Figure(tolerance)
                );
                let fault = Error::new(ErrorKind::Range, message)
                    .note("It is unlike the examples. Compile with examples like it.");
                return Err(reference::with_advice_on_passes(fault, &self.compilation));
            }
            run.max_error = run.max_error.max(error);
            run.outputs.push(results);
        }
        Ok(())
    }
}

fn timed<T>(seconds: &mut f64, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *seconds += start.elapsed().as_secs_f64();
    result
}
