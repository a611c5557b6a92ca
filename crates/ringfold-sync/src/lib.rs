//! Locks that a forked child can use, work on [`threads`], and the cancelling of long work.
//!
//! A child has only the thread that forked, so a lock of `std` that another thread held stays locked in it for ever.
//! Whatever outlives one call, in a static or in an engine, a model or a key, therefore uses one of these:
//!
//! | Type | Guards | At a fork |
//! | --- | --- | --- |
//! | [`Mutex`] | A brief update, which waits for no other thread's work | The fork waits until it is unlocked |
//! | [`Turn`] | Long work, whose result can be made again | If it is taken, the child gets a new one |
//! | [`OnceLock`], [`LazyLock`] | A value that is made once | If it is being made, the child makes its own |
//!
//! None of them is poisoned by a panic.

mod cancel;
mod fork;
mod mutex;
mod once;
pub mod threads;
mod turn;

pub use cancel::{cancellable, checkpoint};
pub use fork::{ForkDelay, delay_forks};
pub use mutex::{Mutex, MutexGuard, lock};
pub use once::{LazyLock, OnceLock};
pub use turn::Turn;
