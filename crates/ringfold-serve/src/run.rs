//! One inference, from its admission to its reply.
//!
//! Admission reads only the headers of its files, so that what cannot run is refused without a wait. The ciphertexts are
//! read and checked once a worker is free.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use axum::body::Bytes;
use ringfold_client::service::MAX_MESSAGE_BYTES;
use ringfold_client::{Encrypted, Joining};
use ringfold_files::{Hex, Kind, Reader, Stored};
use ringfold_ir::{Error, ErrorKind, Result};
use ringfold_plan::Bytes as Size;
use serde::Deserialize;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::fault::{Code, Fault, Outcome, blocking};
use crate::inference::{Form, Reply};
use crate::key_folder::{HEADER_BYTES, Holder, StoredKeys, check_header_size};
use crate::models::Model;
use crate::queue::Ticket;
use crate::service::Shared;
use crate::source::Version;
use crate::tokens::Owner;

/// A ciphertext is more than so many times as large as its entries in the header.
const HEADER_PART: u64 = 32;

/// What admission reads of a file of ciphertexts.
#[derive(Deserialize)]
struct Header {
    model_id: Hex<16>,
    are_results: bool,
    calls: u64,
    runs: Vec<Vec<Option<Record>>>,
}

#[derive(Deserialize)]
struct Record {
    secret_id: Option<Hex<16>>,
}

/// An inference that has a version to run on, and keys to run with.
pub struct Admitted {
    name: String,
    version: Arc<Version>,
    keys: Option<(Holder, StoredKeys)>,
    files: Vec<Bytes>,
    form: Form,
}

/// The operations that a run has done, and those that it is expected to have. It expects none while it waits.
#[derive(Default)]
struct Steps {
    done: AtomicU64,
    expected: AtomicU64,
}

/// An inference that waits or runs. Dropping it cancels that.
pub struct Running {
    task: JoinHandle<Outcome<Reply>>,
    steps: Arc<Steps>,
    _cancel: DropGuard,
    _ticket: Arc<Ticket>,
}

fn bad(fault: impl std::fmt::Display) -> Fault {
    Code::BAD_CIPHERTEXTS.because(fault)
}

impl Admitted {
    /// Admits `files` to `model`, or to its version `pinned` alone.
    pub fn new(
        shared: &Shared,
        owner: Owner,
        (model, pinned): (&Model, Option<Hex<16>>),
        (files, form): (Vec<Bytes>, Form),
    ) -> Outcome<Self> {
        let read = |file: &Bytes| {
            check_header_size(file, HEADER_BYTES + file.len() as u64 / HEADER_PART)?;
            let reader = Reader::from_bytes(file)?;
            reader.expect(Kind::Encrypted).and_then(|()| reader.description())
        };
        let headers = files.iter().map(read).collect::<Result<Vec<Header>>>().map_err(bad)?;
        let id = pinned.unwrap_or(headers[0].model_id);
        let is_one_model = headers.iter().all(|own| own.model_id == id);
        let version = model.version(id).filter(|_| is_one_model).ok_or_else(|| {
            Code::WRONG_MODEL.because(format_args!(
                "the request was encrypted for another model than {}; fetch the client file again",
                pinned.unwrap_or(model.current().offer.model_id)
            ))
        })?;
        if headers.iter().any(|own| own.are_results) {
            return Err(bad("these are encrypted results, where arguments are needed"));
        }
        if headers.iter().any(|own| own.calls == 0) {
            return Err(bad("the request has no samples"));
        }
        let records = headers.iter().flat_map(|own| own.runs.iter().flatten().flatten());
        let bound = version.bound.iter().flat_map(Encrypted::ciphertexts);
        let bound = Vec::from_iter(bound.map(|own| Hex::from(own.secret_id())));
        let mut secrets = records.filter_map(|own| own.secret_id).chain(bound);
        let key = secrets.next().ok_or_else(|| bad("the request has no encrypted argument"))?;
        if secrets.any(|other| other != key) {
            return Err(bad(
                "the arguments, with any that the server gives, are not all for one secret key",
            ));
        }
        let (holder, plan) = (Holder { owner, key }, version.plan().keys());
        let absent = || {
            Code::NEEDS_KEYS.because(format_args!(
                "the server has no evaluation keys of the secret key {key} for this model; upload them"
            ))
        };
        let find = || shared.folder.find(holder, plan).map(|own| (holder, own)).ok_or_else(absent);
        let keys = (plan.iter().len() > 0).then(find).transpose()?;
        Ok(Self { name: model.name.clone(), version, keys, files, form })
    }

    /// Runs it when a worker is free. Its place in the queue is held until the work has ended and the outcome is dropped.
    pub fn start(self, shared: Arc<Shared>, ticket: Ticket) -> Running {
        let (cancel, steps) = (shared.abandon.child_token(), Arc::<Steps>::default());
        let (ticket, limit) = (Arc::new(ticket), shared.settings.run_timeout);
        let own = (cancel.clone(), steps.clone(), ticket.clone());
        let run = async move {
            let (cancel, steps, ticket) = own;
            let turn = cancel.run_until_cancelled(shared.workers.turn()).await;
            blocking(move || {
                let _held = (turn.ok_or_else(cancelled)?, ticket);
                let evaluate = || self.evaluate(&shared, &steps, &cancel);
                shared.workers.compute(evaluate).map_err(Fault::internal)?
            })
            .await
        };
        let on_time = cancel.clone().drop_guard();
        let task = tokio::spawn(async move {
            let _on_time = on_time;
            tokio::time::timeout(limit, run).await.map_err(|_| {
                let limit = limit.as_secs_f64();
                Code::TOO_SLOW.because(format_args!("the run has passed its limit of {limit} s"))
            })?
        });
        Running { task, steps, _cancel: cancel.drop_guard(), _ticket: ticket }
    }

    fn evaluate(
        self,
        shared: &Shared,
        steps: &Steps,
        cancel: &CancellationToken,
    ) -> Outcome<Reply> {
        let (Self { name, version, keys, files, form }, start) = (self, Instant::now());
        let plan = version.plan();
        let read = |file: Bytes| {
            Encrypted::read_for(&file, plan).and_then(|own| own.expect(plan, false).map(|()| own))
        };
        let requests = files.into_iter().map(read).collect::<Result<Vec<_>>>().map_err(bad)?;
        let outlines =
            Vec::from_iter(version.bound.iter().chain(&requests).map(Encrypted::outline));
        let samples = Joining::whole(plan, &outlines).map_err(bad)?.calls;
        let runs = samples.div_ceil(plan.batch_size()) as u64;
        if runs.saturating_mul(plan.reply_bytes()) > MAX_MESSAGE_BYTES {
            let most = Size(MAX_MESSAGE_BYTES);
            let message = format!("the reply would pass {most}; send fewer samples at once");
            return Err(Code::TOO_LARGE.because(message));
        }
        steps.expected.store((runs * version.steps.load(Relaxed)).max(1), Relaxed);
        let server = shared.linked.server(&version, keys, &shared.metrics)?;
        let poll = || {
            steps.done.fetch_add(1, Relaxed);
            match cancel.is_cancelled() {
                true => Err(Error::new(ErrorKind::Execution, "the run was cancelled")),
                false => Ok(()),
            }
        };
        let results = server.run_together(&Vec::from_iter(&requests), poll);
        // The message of a run may name the model's source, or show one of its values.
        let file = results.and_then(|own| own.to_bytes()).map_err(|fault| match fault.kind() {
            _ if cancel.is_cancelled() => cancelled(),
            ErrorKind::Range => bad("a public argument takes the model out of its range"),
            _ => Fault::internal(fault),
        })?;
        version.steps.store(steps.done.load(Relaxed) / runs, Relaxed);
        shared.metrics.count_run(&name, samples, start.elapsed());
        form.reply(&name, version.offer.model_id, file)
    }
}

/// Only a server that stops has anyone left to tell.
fn cancelled() -> Fault {
    Code::DRAINING.because("the run was cancelled, since the server is stopping")
}

impl Running {
    /// Waits for the end. Once it has given that, it must not be called again.
    pub async fn outcome(&mut self) -> Outcome<Reply> {
        (&mut self.task).await.map_err(Fault::internal)?
    }

    /// An estimate of the share that is done; none while it waits.
    pub fn progress(&self) -> Option<f64> {
        let (done, expected) = (self.steps.done.load(Relaxed), self.steps.expected.load(Relaxed));
        (expected > 0).then(|| (100 * done / expected).min(99) as f64 / 100.0)
    }
}
