//! Stops long work on one thread from the outside.
//!
//! A long loop calls [`checkpoint`], which unwinds to the enclosing [`cancellable`]. It returns no error, since the
//! compiler's searches take an error for a candidate that failed, and go on to the next.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

thread_local! {
    /// Unwinds if the work on this thread has been cancelled.
    static CHECK: RefCell<Option<Rc<dyn Fn()>>> = const { RefCell::new(None) };
}

struct Cancelled<E>(E);

/// The outcome of `work`, or the first error of `poll`, which each [`checkpoint`] on this thread asks.
///
/// What `work` leaves half done must be its own. Where panics abort, no checkpoint asks.
pub fn cancellable<T, E: Send + 'static>(
    poll: impl Fn() -> Result<(), E> + 'static,
    work: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    let check = move || poll().unwrap_or_else(|cause| resume_unwind(Box::new(Cancelled(cause))));
    let outer = CHECK.replace(Some(Rc::new(check)));
    let outcome = catch_unwind(AssertUnwindSafe(work));
    CHECK.set(outer);
    outcome.unwrap_or_else(|payload| match payload.downcast::<Cancelled<E>>() {
        Ok(cancelled) => Err(cancelled.0),
        Err(panic) => resume_unwind(panic),
    })
}

/// Leaves the enclosing [`cancellable`] work if it has been cancelled. Outside any, it does nothing.
pub fn checkpoint() {
    if cfg!(panic = "unwind")
        && let Some(check) = CHECK.with_borrow(Clone::clone)
    {
        check();
    }
}
