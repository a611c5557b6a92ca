//! Ranks that are threads of one process. They need no engine and no launcher.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use ringfold_ir::{Error, ErrorKind, Result};

use super::lock;
use super::{Arrival, Group, Transport};

/// The frames for one rank, each with its sender. None says that the sender is gone.
type Frames = VecDeque<(usize, Option<Vec<u8>>)>;

struct Threads {
    rank: usize,
    boxes: Arc<[(Mutex<Frames>, Condvar)]>,
}

impl Group {
    /// Every rank's end of a group within this process, in order. Each needs a thread of its own, outside any `rayon` pool.
    pub fn threads(size: usize) -> Vec<Self> {
        let boxes: Arc<[_]> = (0..size).map(|_| Default::default()).collect();
        (0..size).map(|rank| Self::new(Threads { rank, boxes: boxes.clone() })).collect()
    }

    /// A group of one rank.
    pub fn alone() -> Self {
        Self::threads(1).remove(0)
    }

    /// What `work` gives on each rank of a new group of `size` [threads](Group::threads).
    pub fn on_threads<T: Send>(size: usize, work: impl Fn(Self) -> T + Sync) -> Vec<T> {
        std::thread::scope(|scope| {
            let spawn = |group| scope.spawn(|| work(group));
            let threads: Vec<_> = Self::threads(size).into_iter().map(spawn).collect();
            let results = threads.into_iter().map(|thread| thread.join());
            results
                .map(|own| own.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }
}

impl Threads {
    fn put(&self, rank: usize, frame: Option<Vec<u8>>) {
        let (frames, arrived) = &self.boxes[rank];
        lock(frames).push_back((self.rank, frame));
        arrived.notify_all();
    }
}

impl Transport for Threads {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.boxes.len()
    }

    fn send(&self, to: &[usize], frame: &[u8]) -> Result<()> {
        to.iter().for_each(|&rank| self.put(rank, Some(frame.to_vec())));
        Ok(())
    }

    fn receive(&self, from: &[usize], wait: Duration) -> Result<Option<Arrival>> {
        let (frames, arrived) = &self.boxes[self.rank];
        let next = |frames: &Frames| frames.iter().position(|(rank, _)| from.contains(rank));
        let waited = arrived.wait_timeout_while(lock(frames), wait, |own| next(own).is_none());
        let mut frames = waited.unwrap_or_else(PoisonError::into_inner).0;
        let gone = || Error::new(ErrorKind::Execution, "it has left the group");
        let found = next(&frames).and_then(|index| frames.remove(index));
        Ok(found.map(|(rank, frame)| (rank, frame.ok_or_else(gone))))
    }

    fn flush(&self, _: Duration) -> Result<bool> {
        Ok(true)
    }

    fn abandon(&self) {
        (0..self.size()).for_each(|rank| self.put(rank, None));
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.abandon();
    }
}
