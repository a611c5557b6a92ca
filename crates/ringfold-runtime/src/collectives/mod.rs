//! Groups of ranks, and what they do together.
//!
//! A [`Transport`] moves bytes between ranks, and is all that an engine such as MPI has to provide. A [`Group`] runs
//! [`Job`]s over it: in a job every rank shows that it is alive, and all ranks end with the same verdict. The operations of
//! `fhelium_dist` and `ringfold_dist` send their values as [`Values`], and add ciphertexts with the engine.

mod fault;
mod group;
mod job;
mod linking;
mod methods;
mod patterns;
mod protocol;
mod threads;
mod values;

use std::time::Duration;

use ringfold_ir::Result;

pub use self::fault::GroupFault;
pub use self::group::{Group, Traffic};
pub use self::job::Job;
pub(crate) use self::linking::{Groups, group_arguments, group_references};
pub use self::linking::{is_group, link_and_run};
pub(crate) use self::methods::tables;
pub use self::values::Values;

/// No frame is longer than this, which is far below the 2^31 - 1 bytes of an MPI message. Longer messages go in pieces.
pub const MAX_FRAME_BYTES: usize = 4 << 20;

/// What came from a rank: a frame, or the news that nothing more can.
pub type Arrival = (usize, Result<Vec<u8>>);

/// Moves frames of bytes between the ranks of one group, in order between any two.
///
/// One thread may be in [`send`](Self::send) while others are in [`receive`](Self::receive) and in
/// [`flush`](Self::flush). No two are ever in `send`, or in `receive`. No call may wait longer than it is told to.
pub trait Transport: Send + Sync {
    /// This process's position, from 0.
    fn rank(&self) -> usize;

    /// The number of ranks.
    fn size(&self) -> usize;

    /// Starts to send `frame` to each of the other ranks `to`, and does not wait for them.
    fn send(&self, to: &[usize], frame: &[u8]) -> Result<()>;

    /// The next frame of any of the ranks `from`, if one comes within `wait`. Each of them will send at least one more, and a
    /// frame of any other rank must be left for a later call.
    fn receive(&self, from: &[usize], wait: Duration) -> Result<Option<Arrival>>;

    /// Whether all that was sent has left this process, or does within `wait`.
    fn flush(&self, wait: Duration) -> Result<bool>;

    /// Called once if a rank is lost, or this one leaves. Nothing more is sent, and the process must be able to exit without the others.
    fn abandon(&self) {}
}

/// Locks `mutex`, even if a panic left it locked. These locks are `std`'s, since no group outlives a fork.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
