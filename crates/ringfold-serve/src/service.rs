//! A service's life: loading and listening, watching its files, and draining.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use ringfold_ckks::Backend;
use ringfold_files::Hex;
use ringfold_ir::{Counted, Error, ErrorKind, Result};
use ringfold_plan::Bytes;
use tokio::sync::{Semaphore, broadcast};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::gate::Origins;
use crate::key_folder::KeyFolder;
use crate::linked::Linked;
use crate::log::Log;
use crate::metrics::Metrics;
use crate::models::Model;
use crate::queue::{Load, Queue};
use crate::tokens::Tokens;
use crate::workers::{Workers, pool};
use crate::{Settings, Source, connections, jobs, routes};

const KEYS_MEMORY: u64 = 4_000_000_000;
/// The requests of the largest size that the queue has room for.
const QUEUED_REQUESTS: u64 = 4;
/// The uploads that are checked at once.
const KEY_CHECKS: usize = 2;
/// The finished jobs that a poll can fall behind by. It then looks at its own job's folder.
const UNSEEN_JOBS: usize = 64;
/// The threads that serve connections. They only move bytes.
const IO_THREADS: usize = 2;
/// How often files are looked at, and how often old jobs are removed.
const WATCH: Duration = Duration::from_millis(250);
const SWEEP: Duration = Duration::from_secs(60);
/// How long cancelled runs get to end.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// What all requests share.
pub(crate) struct Shared {
    pub settings: Settings,
    pub models: Vec<Arc<Model>>,
    pub tokens: Option<Tokens>,
    pub origins: Origins,
    pub folder: KeyFolder,
    pub linked: Linked,
    pub queue: Arc<Queue>,
    pub workers: Workers,
    pub key_checks: Arc<Semaphore>,
    /// The identity of each job of this process, when its outcome is stored.
    pub finished_jobs: broadcast::Sender<Hex<16>>,
    pub metrics: Metrics,
    pub log: Log,
    /// Connections and jobs.
    pub tasks: TaskTracker,
    /// The stages of stopping: no new inference, no new request, and no more work at all.
    pub draining: CancellationToken,
    pub closing: CancellationToken,
    pub abandon: CancellationToken,
}

/// Models that are loaded, and a socket that listens.
pub struct Service {
    shared: Arc<Shared>,
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    runtime: tokio::runtime::Runtime,
}

/// Stops a [`Service`] from another thread.
#[derive(Clone, Debug)]
pub struct Stopper(CancellationToken);

impl Stopper {
    /// Has the service refuse new inferences, finish those that it has accepted, and end.
    pub fn stop(&self) {
        self.0.cancel();
    }
}

fn failed(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::wrap(ErrorKind::Execution, cause)
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Input, message)
}

impl Service {
    /// Checks `settings`, loads the `sources` and listens. Requests wait until it is run.
    pub fn bind(sources: Vec<Source>, settings: Settings) -> Result<Self> {
        let Settings { host, port, ref token_file, no_token, .. } = settings;
        if !host.to_canonical().is_loopback() && token_file.is_none() && !no_token {
            return Err(refusal(format!(
                "on {host}, anyone who reaches this machine could call it"
            ))
            .note("Give --token-file, or --no-token if something else keeps strangers out."));
        }
        let tls = settings.tls.as_ref().map(|(chain, key)| connections::acceptor(chain, key));
        let (tls, shared) = (tls.transpose()?, Arc::new(Shared::new(sources, settings)?));
        let listen = || {
            let listener = TcpListener::bind((host, port))?;
            listener.set_nonblocking(true)?;
            listener.local_addr().map(|address| (listener, address))
        };
        let (listener, address) = listen().map_err(|cause| {
            let address = SocketAddr::new(host, port);
            Error::new(ErrorKind::Io, format!("cannot listen on {address}: {cause}"))
        })?;
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(IO_THREADS).enable_all().build().map_err(failed)?;
        Ok(Self { shared, listener, address, tls, runtime })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The address of each model, as a client gives it.
    pub fn urls(&self) -> Vec<String> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let url = |model: &Arc<Model>| format!("{scheme}://{}/{}", self.address, model.name);
        self.shared.models.iter().map(url).collect()
    }

    /// What stops it.
    pub fn stopper(&self) -> Stopper {
        Stopper(self.shared.draining.clone())
    }

    /// This service, which SIGTERM or Ctrl-C now stops. A second one cancels the runs that are left.
    pub fn stopped_by_signals(self) -> Result<Self> {
        let (entered, shared) = (self.runtime.enter(), self.shared.clone());
        let mut signals = crate::signals::Signals::new().map_err(failed)?;
        self.runtime.spawn(async move {
            for stage in [&shared.draining, &shared.abandon] {
                signals.next().await;
                stage.cancel();
            }
        });
        drop(entered);
        Ok(self)
    }

    /// Serves until it is stopped and has drained.
    pub fn run(self) -> Result<()> {
        let Self { shared, listener, tls, runtime, .. } = self;
        let served = runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener).map_err(failed)?;
            let router = routes::router(shared.clone());
            let accepting =
                tokio::spawn(connections::accept(listener, tls, router, shared.clone()));
            tokio::spawn(watch(shared.clone(), WATCH, Shared::refresh_tokens));
            tokio::spawn(watch(shared.clone(), WATCH, Shared::refresh_models));
            let sweep = |own: &Shared| jobs::sweep(&own.folder, own.settings.job_timeout);
            tokio::spawn(watch(shared.clone(), SWEEP, sweep));
            shared.draining.cancelled().await;
            let left = Counted(shared.queue.load().places as usize, "inference");
            shared.log.say(format_args!("stopping, with {left} to finish"));
            let close = || {
                accepting.abort();
                shared.closing.cancel();
                shared.tasks.close();
                shared.tasks.wait()
            };
            // It goes on listening meanwhile, since jobs are polled.
            let drain = async {
                while shared.queue.load().places > 0 {
                    sleep(WATCH / 10).await;
                }
                close().await;
            };
            shared.abandon.run_until_cancelled(timeout(shared.settings.drain_timeout, drain)).await;
            shared.abandon.cancel();
            timeout(LAST_WORDS, close()).await.ok();
            Ok(())
        });
        runtime.shutdown_timeout(LAST_WORDS);
        shared.log.flush();
        served
    }
}

impl Shared {
    fn new(sources: Vec<Source>, settings: Settings) -> Result<Self> {
        let origins = Origins::new(&settings.origins)?;
        let tokens = settings.token_file.as_deref().map(Tokens::load).transpose()?;
        let pool = pool(settings.threads)?;
        let mut models: Vec<Arc<Model>> = Vec::new();
        for source in sources {
            let name = source.name();
            if models.iter().any(|model| model.name == name) {
                return Err(refusal(format!("two models would have the name {name:?}"))
                    .note("A model is served under its file's stem. Rename one."));
            }
            let model = pool.install(|| Model::load(source, settings.max_request))?;
            let (keys, quota) = (model.current().plan().keys().stored_bytes(), settings.keys_disk);
            if keys >= quota {
                let (keys, quota) = (Bytes(keys), Bytes(quota));
                let message =
                    format!("one client's keys for {name:?} take {keys}, of {quota} for all");
                return Err(refusal(message).note("Raise --keys-disk."));
            }
            models.push(model.into());
        }
        let versions = Vec::from_iter(models.iter().map(|model| model.current()));
        let residencies = || versions.iter().map(|own| own.model.workspace().residency());
        let is_limited = residencies().any(|own| own.is_limited);
        let worker_count = settings.workers.unwrap_or_else(|| {
            if is_limited || versions.iter().any(|own| own.model.backend() != Backend::Cpu) {
                return 1;
            }
            let run = residencies().map(|own| own.bytes).fold(1, u64::max);
            let room = ringfold_runtime::free_memory().map_or(u64::MAX, |free| free / run);
            room.min(pool.current_num_threads() as u64) as usize
        });
        let bytes = settings.max_request.saturating_mul(QUEUED_REQUESTS);
        let keys_memory = settings.keys_memory.unwrap_or(if is_limited { 0 } else { KEYS_MEMORY });
        Ok(Self {
            folder: KeyFolder::open(settings.keys_dir.as_deref())?,
            linked: Linked::new(keys_memory),
            queue: Queue::new(Load { places: settings.queue as u64, bytes }),
            workers: Workers::new(pool, worker_count),
            key_checks: Semaphore::new(KEY_CHECKS).into(),
            finished_jobs: broadcast::Sender::new(UNSEEN_JOBS),
            metrics: Metrics::new().map_err(failed)?,
            log: Log::start().map_err(failed)?,
            tasks: TaskTracker::new(),
            draining: CancellationToken::new(),
            closing: CancellationToken::new(),
            abandon: CancellationToken::new(),
            settings,
            models,
            tokens,
            origins,
        })
    }

    fn refresh_tokens(&self) {
        match self.tokens.as_ref().and_then(Tokens::refresh) {
            Some(Ok(count)) => self.log.say(format_args!("read {}", Counted(count, "token"))),
            Some(Err(fault)) => self.log.say(format_args!("error: {fault}")),
            None => {}
        }
    }

    fn refresh_models(&self) {
        for model in self.models.iter().filter(|model| model.has_changed()) {
            let name = &*model.name;
            let (outcome, line) = match self.workers.compute(|| model.reload()).flatten() {
                Ok(id) => ("loaded", format!("loaded {name} again, as version {id}")),
                Err(fault) => ("failed", format!("error: {name} stays as it was: {fault}")),
            };
            self.metrics.reloads.with_label_values(&[name, outcome]).inc();
            self.log.say(line);
        }
        self.linked.prune();
    }
}

/// Calls `look` for ever, with a `pause` between. Each watcher has a task, so that a slow one holds up no other.
async fn watch(shared: Arc<Shared>, pause: Duration, look: fn(&Shared)) {
    loop {
        let shared = shared.clone();
        tokio::task::spawn_blocking(move || look(&shared)).await.ok();
        sleep(pause).await;
    }
}
