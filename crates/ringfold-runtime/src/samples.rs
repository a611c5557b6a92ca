//! Independent samples on the threads of the current `rayon` pool.
//!
//! Each of a few workers takes the next sample when it has finished its last. A parallel iterator would let a thread
//! that waits for a limb start yet another sample, and so would put no bound on the samples that hold memory.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ringfold_ir::Result;
use ringfold_sync::{Mutex, lock};

/// `work` of each of `items`, in their order, with at most `width` of them under way and no more than there are threads.
///
/// The error is that of the first item that fails, as on one thread. No later item is started once it is known.
pub fn side_by_side<I: Send, T: Send>(
    items: Vec<I>,
    width: usize,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let workers = width.min(items.len()).min(rayon::current_num_threads());
    if workers <= 1 {
        return items.into_iter().map(work).collect();
    }
    let (queue, outcomes) = (Mutex::new(items.into_iter().enumerate()), Mutex::new(Vec::new()));
    let first_failure = AtomicUsize::new(usize::MAX);
    let next = || lock(&queue).next().filter(|&(index, _)| index < first_failure.load(Relaxed));
    let worker = || {
        while let Some((index, item)) = next() {
            let outcome = work(item);
            if outcome.is_err() {
                first_failure.fetch_min(index, Relaxed);
            }
            lock(&outcomes).push((index, outcome));
        }
    };
    rayon::scope(|scope| {
        (1..workers).for_each(|_| scope.spawn(|_| worker()));
        worker();
    });
    let mut outcomes = std::mem::take(&mut *lock(&outcomes));
    outcomes.sort_unstable_by_key(|&(index, _)| index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}
