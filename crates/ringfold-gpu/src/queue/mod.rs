//! Work that waits to be launched.
//!
//! Tasks gather until a result is asked for or there are enough of them. A task's *wave* is one more than the latest
//! wave among the blocks that it reads, so the tasks of a wave are independent, and those with the same kernels become
//! one launch. That batches limbs, digits, components and ciphertexts alike, whoever queued them. Blocks get memory
//! when their wave comes, and lose it when the last task or buffer that holds them is dropped.

mod batch;
mod block;
mod pool;
mod residency;
mod task;

use std::sync::Arc;

use ringfold_ring::{Error, Result};
use rustc_hash::FxHashMap;

use self::batch::Batch;
pub(crate) use self::block::{Block, Released};
use self::pool::Pool;
pub(crate) use self::task::{Routine, Task};
use crate::Source;
use crate::drivers::{Driver, Kernel};

/// Tasks are launched once they write this much, which is about a millisecond of a large GPU's work, or once there are
/// this many. The host then queues the next ones while those run.
const GATHERED_BYTES: u64 = 1 << 30;
const GATHERED_TASKS: usize = 2048;

/// What a [`Gpu`](crate::Gpu) has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// The calls of kernels that were queued.
    pub tasks: u64,
    /// The launches that they became.
    pub launches: u64,
    /// The lists that those were submitted in.
    pub batches: u64,
    /// The lists that were replayed as graphs.
    pub replays: u64,
    /// The times that the host waited for launches.
    pub waits: u64,
    /// The bytes of values that the host sent.
    pub sent_bytes: u64,
    /// The bytes that lost their place to stay within the limit.
    pub evicted_bytes: u64,
    /// The device memory of the pool now.
    pub pool_bytes: u64,
}

pub(crate) struct Queue {
    driver: Box<dyn Driver>,
    pool: Pool,
    batch: Batch,
    /// By their text.
    kernels: FxHashMap<String, u32>,
    waiting: Vec<(u64, Task)>,
    waiting_bytes: u64,
    /// The last wave that was launched.
    wave: u64,
    /// Counts the tasks that were given memory.
    clock: u64,
    /// The launches that had been submitted at the last wait.
    awaited: u64,
    counts: Counts,
    /// After a driver's error nothing on the device can be trusted, and every call gives that error again.
    failure: Option<Error>,
    /// Why a block has no content: its task found no memory.
    shortage: Option<Error>,
}

impl Queue {
    pub fn new(mut driver: Box<dyn Driver>, released: Released) -> Result<Self> {
        Ok(Self {
            batch: Batch::new(&mut *driver)?,
            pool: Pool::new(&mut *driver, released)?,
            driver,
            kernels: FxHashMap::default(),
            waiting: Vec::new(),
            waiting_bytes: 0,
            wave: 0,
            clock: 0,
            awaited: 0,
            counts: Counts::default(),
            failure: None,
            shortage: None,
        })
    }

    pub fn counts(&self) -> Counts {
        Counts { pool_bytes: self.pool.reserved, ..self.counts }
    }

    /// The most that the pool may take.
    pub fn limit(&self) -> u64 {
        self.pool.limit
    }

    /// The routine of one to three kernels, each of which is loaded once.
    pub fn routine(&mut self, sources: &[Source]) -> Result<Routine> {
        let mut routine = Routine::default();
        for (kernel, source) in routine.iter_mut().zip(sources) {
            let number = match self.kernels.get(&source.text) {
                Some(&number) => number,
                None => self.load(source)?,
            };
            self.kernels.insert(source.text.clone(), number);
            *kernel = Some(Kernel { number, threads: source.threads, blocks: source.blocks });
        }
        Ok(routine)
    }

    pub fn push(&mut self, task: Task) -> Result<()> {
        Batch::check(&task)?;
        self.check_fits(&task)?;
        let wave = 1 + task.reads().iter().map(|block| block.wave.get()).fold(self.wave, u64::max);
        for block in task.writes() {
            block.wave.set(wave);
            self.waiting_bytes += block.bytes();
        }
        self.waiting.push((wave, task));
        self.counts.tasks += 1;
        self.guarded(Self::launch_if_full)
    }

    /// Gives the new `block` these words.
    pub fn write(&mut self, block: &Arc<Block>, words: &[u64]) -> Result<()> {
        assert_eq!(block.words(), words.len());
        self.guarded(|queue| {
            queue.make_room(&[], std::slice::from_ref(block), block.bytes())?;
            if !words.is_empty() {
                queue.driver.write(block.address.get(), words)?;
            }
            queue.counts.sent_bytes += 8 * words.len() as u64;
            // Waiting tasks keep what they read alive.
            queue.waiting_bytes += if queue.waiting.is_empty() { 0 } else { block.bytes() };
            queue.launch_if_full()
        })
    }

    /// Copies the words of `block` from `start` on.
    pub fn read(&mut self, block: &Block, start: usize, words: &mut [u64]) -> Result<()> {
        assert!(start + words.len() <= block.words());
        self.guarded(|queue| {
            if block.wave.get() > queue.wave {
                queue.launch()?;
            }
            match (block.copy.get(), block.address.get()) {
                (Some(copy), _) => words.copy_from_slice(&copy[start..][..words.len()]),
                (None, 0) => return Err(queue.lost()),
                (None, address) => queue.waited().read(address + 8 * start as u64, words)?,
            }
            Ok(())
        })
    }

    /// Launches all that waits, and waits for it.
    pub fn synchronize(&mut self) -> Result<()> {
        self.after_launch(|queue| queue.waited().synchronize())
    }

    /// Gives unused memory back to the driver.
    pub fn shrink(&mut self) -> Result<()> {
        self.after_launch(|queue| queue.pool.shrink(&mut *queue.driver))
    }

    /// A driver's error in `work` comes before a shortage in the launch, since only that stops the queue.
    fn after_launch(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.guarded(|queue| match queue.launch() {
            launched @ (Ok(()) | Err(Error::DeviceMemory { .. })) => work(queue).and(launched),
            failure => failure,
        })
    }

    fn guarded(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        work(self).inspect_err(|fault| {
            if !matches!(fault, Error::DeviceMemory { .. }) {
                (self.failure, self.waiting) = (Some(fault.clone()), Vec::new());
            }
        })
    }

    /// The driver, for a call that waits.
    fn waited(&mut self) -> &mut dyn Driver {
        self.counts.waits += u64::from(self.awaited < self.counts.launches);
        self.awaited = self.counts.launches;
        &mut *self.driver
    }

    fn launch_if_full(&mut self) -> Result<()> {
        let most = GATHERED_BYTES.min(self.pool.limit / 4);
        if self.waiting_bytes < most && self.waiting.len() < GATHERED_TASKS {
            Ok(())
        } else {
            self.launch()
        }
    }

    /// A task that finds no memory is left out with all that waits for it, and the others run.
    fn launch(&mut self) -> Result<()> {
        let mut tasks = std::mem::take(&mut self.waiting);
        let key = |(wave, task): &(u64, Task)| (*wave, task.routine, task.stride);
        tasks.sort_by_key(key);
        (self.wave, self.waiting_bytes) = (tasks.last().map_or(self.wave, |last| last.0), 0);
        let (mut joined, mut last, mut outcome) = (Vec::new(), None, Ok(()));
        for entry in tasks {
            if last.replace(key(&entry)) != last {
                self.add(&mut joined)?;
            }
            let task = entry.1;
            if !self.place(task.reads(), task.writes())? {
                self.add(&mut joined)?;
                match self.make_room(task.reads(), task.writes(), task.bytes()) {
                    Err(shortage @ Error::DeviceMemory { .. }) => {
                        task.writes().iter().for_each(|block| self.pool.remove(block));
                        outcome = outcome.and(Err(shortage));
                        continue;
                    }
                    other => other?,
                }
            }
            joined.push(task);
        }
        self.add(&mut joined)?;
        self.batch.submit(&mut *self.driver, &mut self.counts).and(outcome)
    }

    fn add(&mut self, tasks: &mut Vec<Task>) -> Result<()> {
        self.batch.add(std::mem::take(tasks), &mut *self.driver, &mut self.counts)
    }
}
