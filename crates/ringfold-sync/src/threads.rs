//! Work on the threads of the current `rayon` pool. Without the feature `threads`, all of it runs on the caller's.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[cfg(feature = "threads")]
pub use rayon::{Scope, current_num_threads, current_thread_index, join, scope};

#[cfg(not(feature = "threads"))]
pub use self::serial::*;
use crate::{Mutex, lock};

/// `work` of each of `items`, in their order. The error is that of the first item that fails, as on one thread.
pub fn try_map<I: Send, T: Send, E: Send>(
    items: Vec<I>,
    work: impl Fn(I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    #[cfg(feature = "threads")]
    if current_num_threads() > 1 {
        use rayon::prelude::*;
        let outcomes: Vec<_> = items.into_par_iter().with_max_len(1).map(&work).collect();
        return outcomes.into_iter().collect();
    }
    items.into_iter().map(work).collect()
}

/// As [`try_map`], with at most `width` items under way. No later item is started once one has failed.
///
/// Each of a few workers takes the next item when it has finished its last. A parallel iterator would let a thread that
/// waits inside one item start yet another, and so would put no bound on the items that hold memory.
pub fn side_by_side<I: Send, T: Send, E: Send>(
    items: Vec<I>,
    width: usize,
    work: impl Fn(I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let workers = width.min(items.len()).min(current_num_threads());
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
    scope(|scope| {
        (1..workers).for_each(|_| scope.spawn(|_| worker()));
        worker();
    });
    let mut outcomes = std::mem::take(&mut *lock(&outcomes));
    outcomes.sort_unstable_by_key(|&(index, _)| index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

#[cfg(not(feature = "threads"))]
#[expect(missing_docs, reason = "each item stands for rayon's of its name")]
mod serial {
    pub struct Scope<'s>(std::marker::PhantomData<fn(&'s ()) -> &'s ()>);

    impl<'s> Scope<'s> {
        pub fn spawn(&self, work: impl FnOnce(&Self) + Send + 's) {
            work(self);
        }
    }

    pub fn scope<'s, T>(work: impl FnOnce(&Scope<'s>) -> T) -> T {
        work(&Scope(std::marker::PhantomData))
    }

    pub fn join<A, B>(a: impl FnOnce() -> A, b: impl FnOnce() -> B) -> (A, B) {
        (a(), b())
    }

    pub fn current_num_threads() -> usize {
        1
    }

    pub fn current_thread_index() -> Option<usize> {
        None
    }
}
