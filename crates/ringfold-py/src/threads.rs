//! Where work runs: on a pool of threads, while the calling thread watches for signals and runs the callbacks.
//!
//! Each call has a pool to itself. So no thread steals a job that needs a lock which it holds, a callback may call
//! back in, and an interrupted job can wind down alone. Idle pools are kept, but not across a fork.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

use pyo3::prelude::*;
use ringfold::{Error, ErrorKind};
use ringfold_sync::Mutex;

use crate::fault::{Fault, Outcome, invalid};
use crate::ir::Seen;
use crate::lock;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
const IDLE_POOLS: usize = 4;
const MAX_THREADS: usize = 1024;
const STACK_BYTES: usize = 16 << 20;

/// Something for the calling thread to do. An error from it abandons the job.
type Task = Box<dyn FnOnce(Python<'_>) -> PyResult<()> + Send>;
/// Only the waiting thread locks it, and no fork waits for that.
type Inbox = std::sync::Mutex<Receiver<Task>>;
type Slot = Arc<Mutex<Option<Arc<Line>>>>;

/// A job's line to the thread that waits for it. It goes dead when that thread stops waiting.
pub struct Line {
    tasks: Sender<Task>,
    inbox: Weak<Inbox>,
    /// The Program that callbacks were last shown.
    pub seen: Mutex<Option<Seen>>,
}

thread_local! {
    static SLOT: OnceCell<Slot> = const { OnceCell::new() };
}

static IDLE: Mutex<Vec<Pool>> = Mutex::new(Vec::new());

struct Pool {
    threads: rayon::ThreadPool,
    slot: Slot,
    /// As requested; 0 is every core.
    size: usize,
    process: u32,
}

impl Pool {
    fn take(_: Python<'_>) -> Outcome<Self> {
        let (size, process) = (requested_size()?, std::process::id());
        while let Some(pool) = lock(&IDLE).pop() {
            if pool.process != process {
                // Its threads are in another process, and may have held its locks.
                std::mem::forget(pool);
            } else if pool.size == size {
                return Ok(pool);
            }
        }
        let slot = Slot::default();
        let shared = slot.clone();
        let threads = rayon::ThreadPoolBuilder::new()
            .num_threads(size)
            .stack_size(STACK_BYTES)
            .thread_name(|index| format!("ringfold-{index}"))
            .start_handler(move |_| SLOT.with(|own| drop(own.set(shared.clone()))))
            .build()
            .map_err(|cause| Error::wrap(ErrorKind::Execution, cause))?;
        Ok(Self { threads, slot, size, process })
    }

    fn give_back(self, _: Python<'_>) {
        let line = lock(&self.slot).take();
        drop(line);
        let mut idle = lock(&IDLE);
        if idle.len() < IDLE_POOLS {
            idle.push(self);
        }
    }
}

fn requested_size() -> Outcome<usize> {
    let Some(text) = std::env::var_os("RINGFOLD_THREADS").filter(|text| !text.is_empty()) else {
        return Ok(0);
    };
    let size = text.to_str().and_then(|text| text.trim().parse().ok());
    size.filter(|size| (1..=MAX_THREADS).contains(size)).ok_or_else(|| {
        invalid(format!("RINGFOLD_THREADS is {text:?}; set it to a number from 1 to {MAX_THREADS}"))
    })
}

/// Runs a short `job` without the GIL.
pub fn compute<T: Send>(py: Python<'_>, job: impl FnOnce() -> Outcome<T> + Send) -> Outcome<T> {
    let pool = Pool::take(py)?;
    let outcome = py.detach(|| pool.threads.install(|| guarded(job)));
    pool.give_back(py);
    outcome
}

/// Runs a `job` that may be long, or may call back. Ctrl-C returns at once, and the job stops at its next [`poll`].
pub fn work<T: Send + 'static>(
    py: Python<'_>,
    job: impl FnOnce() -> Outcome<T> + Send + 'static,
) -> Outcome<T> {
    let pool = Pool::take(py)?;
    let (tasks, inbox) = channel();
    let inbox = Arc::new(Inbox::new(inbox));
    let line = Arc::new(Line { tasks, inbox: Arc::downgrade(&inbox), seen: Mutex::default() });
    *lock(&pool.slot) = Some(line.clone());
    let (answer, answered) = channel();
    let own = line.clone();
    pool.threads.spawn(move || own.answer(&answer, guarded(job)));
    let outcome = line.wait(py, &answered)?;
    pool.give_back(py);
    outcome
}

/// Turns a panic into an error that can be caught.
pub fn guarded<T>(job: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(Error::new(ErrorKind::Execution, format!("a bug in Ringfold: {text}")).into())
    })
}

/// Fails once the running job has been abandoned.
pub fn poll() -> ringfold::Result<()> {
    match Line::current() {
        Some(line) if line.inbox.strong_count() == 0 => Err(interrupted()),
        _ => Ok(()),
    }
}

/// Runs `callback` on the thread that waits for the running job, or on this one if none does.
pub fn call_back<T: Send + 'static>(
    callback: impl FnOnce(Python<'_>) -> Outcome<T> + Send + 'static,
) -> ringfold::Result<T> {
    let Some(line) = Line::current() else { return Ok(Python::attach(callback)?) };
    let (reply, replied) = channel();
    line.post(callback, move |outcome| drop(reply.send(outcome)));
    replied.recv().map_err(|_| interrupted())?
}

pub fn interrupted() -> Error {
    Error::new(ErrorKind::Execution, "the run has ended, or was interrupted")
}

impl Line {
    /// The line of the job that this thread works for.
    pub fn current() -> Option<Arc<Self>> {
        SLOT.with(|slot| lock(slot.get()?).clone())
    }

    /// Has the waiting thread run `callback`, and pass the outcome to `reply`.
    ///
    /// If the line is dead, or `callback` raises a Python exception, `reply` is dropped.
    pub fn post<T>(
        &self,
        callback: impl FnOnce(Python<'_>) -> Outcome<T> + Send + 'static,
        reply: impl FnOnce(ringfold::Result<T>) + Send + 'static,
    ) {
        let task = move |py: Python<'_>| match guarded(|| callback(py)) {
            // It goes straight to the waiting caller, so nothing on the way can swallow it or make it text.
            Err(Fault::Python(error)) => Err(error),
            outcome => {
                reply(outcome.map_err(Error::from));
                Ok(())
            }
        };
        self.tasks.send(Box::new(task)).ok();
    }

    /// Sends `value` to a thread that [waits](Self::wait) for it.
    pub fn answer<T>(&self, sender: &Sender<T>, value: T) {
        sender.send(value).ok();
        self.tasks.send(Box::new(|_| Ok(()))).ok();
    }

    /// Runs the job's callbacks and Python's signal handlers until `answered` has its value.
    pub fn wait<T>(&self, py: Python<'_>, answered: &Receiver<T>) -> Outcome<T> {
        let inbox = self.inbox.upgrade().ok_or_else(interrupted)?;
        loop {
            match answered.try_recv() {
                Ok(value) => return Ok(value),
                Err(TryRecvError::Disconnected) => return Err(interrupted().into()),
                Err(TryRecvError::Empty) => py.check_signals()?,
            }
            if let Some(task) = py.detach(|| inbox.lock().ok()?.recv_timeout(SIGNAL_INTERVAL).ok())
            {
                task(py)?;
            }
        }
    }
}
