//! A model's own runs, in which one process is both client and server: clear, simulated and encrypted.

use std::sync::Arc;
use std::time::Instant;

use ringfold_client::{Client, Refusals};
use ringfold_compile::Simulation;
use ringfold_ir::{Error, ErrorKind, Figure, Result, Tensor};
use serde::Serialize;

use super::{Model, Session, reference};

const AFTER_A_MISS: &str = "Compile again with such samples among the examples, or with a larger tolerance, or ask the model's owner to.";

/// The wall time of each phase of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Seconds {
    /// Making the keys, if this run was the first.
    pub keygen: f64,
    /// Encoding and encrypting the inputs.
    pub encrypt: f64,
    /// The server's work. The first run also encodes the weights.
    pub evaluate: f64,
    /// Decrypting and decoding the results.
    pub decrypt: f64,
    /// Checking ranges and results in the clear.
    pub check: f64,
}

/// The results of many calls.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Run {
    /// For each call, its results.
    pub outputs: Vec<Vec<Tensor>>,
    /// Their largest distance from the clear run's; NaN for a model that was saved without its source.
    pub max_error: f64,
    /// Where the time went.
    pub seconds: Seconds,
}

/// The results of the calls that are sound, with NaN in the places of the others.
pub(crate) struct Served {
    pub run: Run,
    pub refusals: Refusals,
}

impl Served {
    /// The run, unless a sample is refused.
    fn whole(self) -> Result<Run> {
        let Self { run, refusals } = self;
        refusals.into_result(run.outputs.len(), Some(&run.outputs)).map(|()| run)
    }
}

/// A call's position in its request, and its results.
type Numbered = (usize, Vec<Tensor>);

impl Model {
    /// The results of the source program, in the clear.
    pub fn reference(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        self.client_plan().check_shapes(arguments)?;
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

    /// [`Model::simulate`] for many calls. It refuses samples as [`Model::run_all`] does.
    pub fn simulate_all(&self, calls: &[Vec<Tensor>]) -> Result<Run> {
        self.simulate_sound(calls)?.whole()
    }

    /// [`Model::run`] for many calls, as many at once as the batch size and the threads allow.
    ///
    /// `progress` is told the number that are done, now and then; an error from it cancels the run. If samples are
    /// refused, the others still run, and the error's cause is a [`Refused`](crate::Refused) with their results.
    pub fn run_all(
        &self,
        calls: &[Vec<Tensor>],
        progress: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<Run> {
        self.run_sound(calls, progress)?.whole()
    }

    pub(crate) fn simulate_sound(&self, calls: &[Vec<Tensor>]) -> Result<Served> {
        let mut served = self.begin(calls)?;
        let Served { run, refusals } = &mut served;
        for (sample, results) in timed(&mut run.seconds.evaluate, || self.screen(calls, refusals))?
        {
            self.accept(&mut served, (sample, &calls[sample]), Ok(results))?;
        }
        Ok(served)
    }

    pub(crate) fn run_sound(
        &self,
        calls: &[Vec<Tensor>],
        progress: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<Served> {
        let mut served = self.begin(calls)?;
        timed(&mut served.run.seconds.check, || self.screen(calls, &mut served.refusals))?;
        // What would spoil a ciphertext is never encrypted, so it costs no neighbour its results.
        let sound = served.refusals.others(calls.len());
        let mut rest = &sound[..];
        while !rest.is_empty() {
            let (seconds, done) = (&mut served.run.seconds, calls.len() - rest.len());
            let session = timed(&mut seconds.keygen, || self.session())?;
            let (client, server) = &*session;
            let left = client.decryptions_left().map_or(u32::MAX.into(), |left| left.max(1));
            let runs = (server.runs_at_once() as u64).min(left) as usize;
            let samples;
            (samples, rest) = rest.split_at(rest.len().min(runs * self.report().batch_size));
            let input = timed(&mut seconds.encrypt, || client.encrypt_all(&pick(calls, samples)))?;
            let output =
                timed(&mut seconds.evaluate, || server.run_polled(&input, || progress(done)))?;
            let outcomes = timed(&mut seconds.decrypt, || client.decrypt_each(&output))?;
            for (&sample, outcome) in samples.iter().zip(outcomes) {
                self.accept(&mut served, (sample, &calls[sample]), outcome)?;
            }
        }
        progress(calls.len())?;
        Ok(served)
    }

    /// No result yet, and a refusal for each call that is out of bounds.
    fn begin(&self, calls: &[Vec<Tensor>]) -> Result<Served> {
        let outputs = vec![self.client_plan().refused_results(); calls.len()];
        let max_error = if self.reference.is_some() { 0.0 } else { f64::NAN };
        let refusals = self.client_plan().out_of_bounds(calls)?;
        Ok(Served { run: Run { outputs, max_error, ..Run::default() }, refusals })
    }

    /// Simulates the calls that are not refused yet, refuses those in which a value leaves its range, and returns the
    /// results of the rest. A batch that fails is halved until its offenders stand alone.
    fn screen(&self, calls: &[Vec<Tensor>], refusals: &mut Refusals) -> Result<Vec<Numbered>> {
        let (waiting, mut simulated) = (refusals.others(calls.len()), Vec::new());
        let mut batches: Vec<_> = waiting.chunks(self.report().batch_size).rev().collect();
        while let Some(samples) = batches.pop() {
            let prepared = samples
                .iter()
                .map(|&sample| Ok(self.client_plan().prepared(&calls[sample])?.into_owned()));
            let prepared = prepared.collect::<Result<Vec<_>>>()?;
            match (self.simulation()?.run(&prepared, samples[0] as u64), samples) {
                (Ok(results), _) => {
                    for (&sample, results) in samples.iter().zip(results) {
                        match self.client_plan().finished(results) {
                            Ok(results) => simulated.push((sample, results)),
                            Err(reason) => refusals.add(sample, reason),
                        }
                    }
                }
                (Err(fault), _) if fault.kind() != ErrorKind::Range => return Err(fault),
                (Err(reason), &[sample]) => refusals.add(sample, reason),
                (Err(_), _) => batches.extend(samples.chunks(samples.len().div_ceil(2)).rev()),
            }
        }
        Ok(simulated)
    }

    pub(super) fn simulation(&self) -> Result<&Simulation> {
        self.simulation
            .get_or_init(|| Simulation::new(self.served.scheduled()))
            .as_ref()
            .map_err(Error::clone)
    }

    pub(super) fn session(&self) -> Result<Arc<Session>> {
        let mut own = self.own_client.take();
        // Flooding allows only so many decryptions with one key, after which the next run gets new keys.
        let client = match own.clone().filter(|own| own.decryptions_left() != Some(0)) {
            Some(client) => client,
            None => {
                let client = Client::uncounted_insecure(self.client_plan().clone())?;
                own.insert(Arc::new(client.keeping(self.served.workspace().residency().keys)))
                    .clone()
            }
        };
        let mut session = self.session.take();
        if let Some(session) = session.as_ref().filter(|known| Arc::ptr_eq(&known.0, &client)) {
            return Ok(session.clone());
        }
        let server = self.server(client.evaluation_keys()?)?;
        Ok(session.insert(Arc::new((client, server))).clone())
    }

    /// Serves a sample whose `outcome` is within the tolerance of the clear results of its call, and refuses any other.
    fn accept(
        &self,
        Served { run, refusals }: &mut Served,
        (sample, call): (usize, &[Tensor]),
        outcome: Result<Vec<Tensor>>,
    ) -> Result<()> {
        let measured = outcome.and_then(|results| {
            Ok((timed(&mut run.seconds.check, || self.error_of(call, &results))?, results))
        });
        match measured {
            Ok((error, results)) => {
                (run.max_error, run.outputs[sample]) = (run.max_error.max(error), results);
            }
            Err(reason) if reason.kind() == ErrorKind::Range => refusals.add(sample, reason),
            Err(fault) => return Err(fault),
        }
        Ok(())
    }

    /// The distance of `results` from the clear ones of `call`, unless it passes the tolerance. NaN without a source.
    fn error_of(&self, call: &[Tensor], results: &[Tensor]) -> Result<f64> {
        let Some(reference) = &self.reference else { return Ok(f64::NAN) };
        let error = reference::distance(results, &reference.run(call)?);
        if error <= self.report().tolerance {
            return Ok(error);
        }
        let (error, tolerance) = (Figure(error), Figure(self.report().tolerance));
        let message = format!(
            "the plan missed: a result is off by {error}, past the tolerance of {tolerance}"
        );
        let fault = Error::new(ErrorKind::Range, message).note(AFTER_A_MISS);
        let names = self.compilation().reports.iter().map(|report| &*report.name);
        Err(reference::with_advice_on_passes(fault, names))
    }
}

fn pick(calls: &[Vec<Tensor>], samples: &[usize]) -> Vec<Vec<Tensor>> {
    samples.iter().map(|&sample| calls[sample].clone()).collect()
}

fn timed<T>(seconds: &mut f64, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *seconds += start.elapsed().as_secs_f64();
    result
}
