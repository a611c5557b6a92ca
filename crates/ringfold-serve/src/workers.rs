//! The threads that compute.
//!
//! Each piece of work has a pool to itself. In a shared pool, a thread that waits for half of its own work takes up
//! another's, so a short run could be held up by a long one, or wait for a lock that its own thread holds.

use std::collections::VecDeque;
use std::sync::Arc;

use rayon::{ThreadPool, ThreadPoolBuilder};
use ringfold_ir::{Error, ErrorKind, Result};
use ringfold_sync::{Mutex, lock};
use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore};

const STACK_BYTES: usize = 16 << 20;
/// The idle pools that are kept, beside one for each worker.
const SPARE_POOLS: usize = 2;

pub struct Workers {
    /// The threads that the inferences divide among themselves.
    threads: usize,
    count: usize,
    turns: Arc<Semaphore>,
    /// The most recently used is last.
    idle: Mutex<VecDeque<ThreadPool>>,
}

/// A new pool of `threads`, or of one for each core if that is 0.
pub fn pool(threads: usize) -> Result<ThreadPool> {
    let builder = ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES);
    builder.build().map_err(|cause| Error::wrap(ErrorKind::Execution, cause))
}

impl Workers {
    /// `count` workers, with as many threads among them as `first` has.
    pub fn new(first: ThreadPool, count: usize) -> Self {
        let (threads, count) =
            (first.current_num_threads(), count.clamp(1, Semaphore::MAX_PERMITS));
        Self {
            threads,
            count,
            turns: Semaphore::new(count).into(),
            idle: Mutex::new([first].into()),
        }
    }

    /// Waits until a worker is free, first come first served, and holds it.
    pub async fn turn(&self) -> Result<OwnedSemaphorePermit, AcquireError> {
        self.turns.clone().acquire_owned().await
    }

    /// How many are held.
    pub fn busy(&self) -> usize {
        self.count - self.turns.available_permits()
    }

    /// Does `work` on its share of the threads, which is all of them if no more than one worker is held.
    pub fn compute<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        let threads = self.threads.div_ceil(self.busy().max(1));
        let kept = {
            let mut idle = lock(&self.idle);
            let fitting = idle.iter().rposition(|own| own.current_num_threads() == threads);
            fitting.and_then(|at| idle.remove(at))
        };
        let own = kept.map_or_else(|| pool(threads), Ok)?;
        let outcome = own.install(work);
        let mut idle = lock(&self.idle);
        idle.push_back(own);
        if idle.len() > self.count.min(self.threads) + SPARE_POOLS {
            idle.pop_front();
        }
        Ok(outcome)
    }
}
