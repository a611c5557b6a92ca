//! Words that are written once, by the host or by one task, and that have memory only from then on.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use ringfold_sync::{Mutex, MutexGuard, lock};

/// The addresses of the blocks that have been dropped. It has its own lock, since the queue drops blocks too.
#[derive(Clone, Default)]
pub(crate) struct Released(Arc<Mutex<Vec<u64>>>);

impl Released {
    pub(super) fn lock(&self) -> MutexGuard<'_, Vec<u64>> {
        lock(&self.0)
    }
}

/// A number that only the holder of the queue's lock reads or writes.
#[derive(Default)]
pub(super) struct Guarded(AtomicU64);

impl Guarded {
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }
}

pub(crate) struct Block {
    words: usize,
    /// 0 while it has no memory.
    pub(super) address: Guarded,
    /// The wave of the task that writes it.
    pub(super) wave: Guarded,
    /// When it was last needed.
    pub(super) used: Guarded,
    /// Its words on the host, from its first eviction on.
    pub(super) copy: OnceLock<Vec<u64>>,
    released: Released,
}

impl Block {
    pub fn new(words: usize, released: &Released) -> Arc<Self> {
        let (address, wave, used, copy) = Default::default();
        Arc::new(Self { words, address, wave, used, copy, released: released.clone() })
    }

    pub fn words(&self) -> usize {
        self.words
    }

    /// What it takes of a pool, which keeps blocks on separate cache lines.
    pub(super) fn bytes(&self) -> u64 {
        (8 * self.words.max(1) as u64).next_multiple_of(256)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.address.get() != 0 {
            self.released.lock().push(self.address.get());
        }
    }
}
