//! A group of ranks, and the jobs that it runs one after another.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::channel;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use ringfold_ir::{Datum, Error, ErrorKind, Object, Result};

use super::fault::Verdict;
use super::lock;
use super::protocol::Protocol;
use super::{Job, Transport};

/// A longer limit, or none, is taken as this one, which every clock can add.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// What one rank has sent and received so far, without heartbeats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Traffic {
    /// Bytes, counted once for each rank that they went to.
    pub bytes_sent: u64,
    /// Bytes.
    pub bytes_received: u64,
    /// Messages, counted once for each rank that they went to.
    pub messages_sent: u64,
    /// Messages.
    pub messages_received: u64,
}

/// What outlasts a job.
#[derive(Default)]
struct Life {
    running: Option<Arc<Protocol>>,
    loss: Option<Verdict>,
    traffic: Traffic,
}

struct Shared {
    transport: Arc<dyn Transport>,
    life: Mutex<Life>,
    ended: Condvar,
}

/// One rank's end of a group. Clones share it.
#[derive(Clone)]
pub struct Group {
    shared: Arc<Shared>,
    timeout: Duration,
    poll: fn() -> Result<()>,
    /// Whether its jobs are parts of the one that is running.
    is_nested: bool,
}

impl Group {
    /// How long a rank may be silent, unless [`Group::with_timeout`] says otherwise.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

    /// The group whose bytes `transport` moves.
    pub fn new(transport: impl Transport + 'static) -> Self {
        let (transport, life, ended) = (Arc::new(transport), Mutex::default(), Condvar::new());
        let shared = Arc::new(Shared { transport, life, ended });
        Self { shared, timeout: Self::DEFAULT_TIMEOUT, poll: || Ok(()), is_nested: false }
    }

    /// This group, in which a rank that is silent for `timeout` is lost.
    ///
    /// A rank that is in a job shows that it is alive however long it computes. One that has not joined yet is silent.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(LONGEST_TIMEOUT), ..self }
    }

    /// This group, whose jobs ask `poll` now and then while they wait. An error from it fails the job.
    #[must_use]
    pub fn with_poll(self, poll: fn() -> Result<()>) -> Self {
        Self { poll, ..self }
    }

    /// This process's position, from 0.
    pub fn rank(&self) -> usize {
        self.shared.transport.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.shared.transport.size()
    }

    /// How long a rank may be silent.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// What this rank has sent and received in the jobs that have ended.
    pub fn traffic(&self) -> Traffic {
        lock(&self.shared.life).traffic
    }

    /// Whether both are the same rank's end of one group.
    #[doc(hidden)]
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    /// This group, for use within its jobs: a job that it starts is a part of the one that is running, if one is.
    #[must_use]
    #[doc(hidden)]
    pub fn nested(&self) -> Self {
        Self { is_nested: true, ..self.clone() }
    }

    /// What its [`poll`](Group::with_poll) says.
    #[doc(hidden)]
    pub fn poll(&self) -> Result<()> {
        (self.poll)()
    }

    /// Runs `work`, as every other rank must at this point, and waits until all have ended theirs.
    ///
    /// If any rank fails or is lost, the job fails on all of them, and the error's cause elsewhere is a
    /// [`GroupFault`](super::GroupFault). A group runs one job at a time.
    #[doc(hidden)]
    pub fn job<T>(&self, work: impl FnOnce(&Job) -> Result<T>) -> Result<T> {
        let running = lock(&self.shared.life).running.clone();
        if let Some(protocol) = running.filter(|_| self.is_nested) {
            return work(&Job::new(self.clone(), protocol));
        }
        let protocol = self.begin()?;
        let job = Job::new(self.nested(), protocol.clone());
        let (outcome, verdict) = std::thread::scope(|scope| {
            let (_running, ended) = channel::<()>();
            if self.size() > 1 {
                let protocol = &protocol;
                scope.spawn(move || protocol.attend(&ended));
            }
            let outcome = catch_unwind(AssertUnwindSafe(|| work(&job)));
            let verdict = protocol.close(match &outcome {
                Ok(result) => result.as_ref().err().cloned(),
                Err(_) => Some(Error::new(ErrorKind::Execution, "it panicked")),
            });
            (outcome, verdict)
        });
        self.end(&protocol);
        let result = outcome.unwrap_or_else(|panic| resume_unwind(panic));
        result.and_then(|value| verdict.map(|()| value))
    }

    /// Takes this rank out of the group, between two jobs. A job that the others start then finds it lost.
    pub fn leave(&self) {
        let loss = Verdict::lost(self.rank(), "it has left the group");
        let was_whole = {
            let mut life = lock(&self.shared.life);
            life.loss.is_none() && life.loss.replace(loss).is_none()
        };
        if was_whole {
            self.shared.transport.abandon();
        }
    }

    /// Waits up to `wait` for the running job to end, and otherwise gives the group up: for a process that is to exit.
    #[doc(hidden)]
    pub fn settle(&self, wait: Duration) {
        let is_busy = |life: &mut Life| life.running.is_some();
        let waited = self.shared.ended.wait_timeout_while(lock(&self.shared.life), wait, is_busy);
        let running = waited.unwrap_or_else(PoisonError::into_inner).0.running.clone();
        if let Some(protocol) = running {
            protocol.lose(self.rank(), "its process is exiting");
            let life = lock(&self.shared.life);
            drop(self.shared.ended.wait_timeout_while(life, 2 * Protocol::FAREWELL, is_busy));
        }
    }

    fn begin(&self) -> Result<Arc<Protocol>> {
        let life = lock(&self.shared.life);
        let waited =
            self.shared.ended.wait_timeout_while(life, self.timeout, |life| life.running.is_some());
        let mut life = waited.unwrap_or_else(PoisonError::into_inner).0;
        if let Some(loss) = &life.loss {
            return Err(loss.error().note("That was in an earlier job. Start all ranks again."));
        }
        if life.running.is_some() {
            let message = "the group is in another thread's job, and runs one at a time";
            return Err(Error::new(ErrorKind::Execution, message));
        }
        let protocol = Protocol::new(self.shared.transport.clone(), self.timeout, self.poll);
        Ok(life.running.insert(Arc::new(protocol)).clone())
    }

    fn end(&self, protocol: &Protocol) {
        let (loss, more) = protocol.summary();
        if loss.is_some() {
            self.shared.transport.abandon();
        }
        let mut life = lock(&self.shared.life);
        life.traffic.bytes_sent += more.bytes_sent;
        life.traffic.bytes_received += more.bytes_received;
        life.traffic.messages_sent += more.messages_sent;
        life.traffic.messages_received += more.messages_received;
        life.loss = loss;
        let _post = life.running.take();
        drop(life);
        self.shared.ended.notify_all();
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Group(rank {} of {})", self.rank(), self.size())
    }
}

impl Object for Group {
    fn describe(&self) -> String {
        format!("rank {} of a group of {}", self.rank(), self.size())
    }
}

impl From<Group> for Datum {
    fn from(group: Group) -> Self {
        Self::object(group)
    }
}
