//! Makes `fork` wait until no other thread is in the middle of an update.
//!
//! This is a readers-writer lock whose writer is the thread that forks, by way of `pthread_atfork`. It is made of
//! atomics, since a child would inherit the queue of waiting threads that a real one has.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// The number of threads that delay forks, or [`FORKING`].
static DELAYING: AtomicUsize = AtomicUsize::new(0);
const FORKING: usize = usize::MAX;
/// The forks that wait or are under way.
static PENDING: AtomicUsize = AtomicUsize::new(0);
static GENERATION: AtomicUsize = AtomicUsize::new(0);

/// How long a thread lets a pending fork go first. There is a limit, since the fork may wait for one that waits for it.
const PATIENCE: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_micros(50);

thread_local! {
    /// The delays that this thread holds.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// While it lives, no other thread forks.
#[must_use]
pub struct ForkDelay(PhantomData<*const ()>);

/// Has forks wait for the returned value to be dropped. Its holder must not wait for a thread that may fork.
pub fn delay_forks() -> ForkDelay {
    if DEPTH.replace(DEPTH.get() + 1) == 0 {
        watch_forks();
        if PENDING.load(SeqCst) > 0 {
            let start = Instant::now();
            while PENDING.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
                sleep(RETRY);
            }
        }
        let join = |count| (count != FORKING).then(|| count + 1);
        while DELAYING.fetch_update(SeqCst, SeqCst, join).is_err() {
            sleep(RETRY);
        }
    }
    ForkDelay(PhantomData)
}

impl Drop for ForkDelay {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            DELAYING.fetch_sub(1, SeqCst);
        }
    }
}

/// A number that is greater in a child than in its parent, and never changes within a process.
pub(crate) fn generation() -> usize {
    watch_forks();
    GENERATION.load(SeqCst)
}

fn watch_forks() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(SeqCst) && !IS_WATCHING.swap(true, SeqCst) {
        #[cfg(unix)]
        handlers::register();
    }
}

/// A thread that forks while it holds a delay would wait for itself, so its fork waits for nothing.
#[cfg(unix)]
mod handlers {
    use super::{DELAYING, DEPTH, FORKING, GENERATION, PENDING, RETRY, SeqCst, sleep};

    #[expect(unsafe_code, reason = "std has no hook for a fork")]
    pub fn register() {
        // SAFETY: the handlers only use atomics and a plain thread-local, and sleep. A child may do all of that.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }

    extern "C" fn before() {
        PENDING.fetch_add(1, SeqCst);
        while DEPTH.get() == 0 && DELAYING.compare_exchange(0, FORKING, SeqCst, SeqCst).is_err() {
            sleep(RETRY);
        }
    }

    extern "C" fn in_parent() {
        if DEPTH.get() == 0 {
            DELAYING.store(0, SeqCst);
        }
        PENDING.fetch_sub(1, SeqCst);
    }

    extern "C" fn in_child() {
        DELAYING.store(DEPTH.get().min(1), SeqCst);
        PENDING.store(0, SeqCst);
        GENERATION.fetch_add(1, SeqCst);
    }
}
