//! Work that is cancelled stops at its next checkpoint.

use std::cell::Cell;
use std::panic::catch_unwind;

use ringfold_sync::{cancellable, checkpoint};

#[test]
fn the_first_error_of_the_poll_ends_the_work_and_no_later_work() {
    let (asked, mut rounds) = (Cell::new(0), 0);
    let poll = move || if asked.replace(asked.get() + 1) < 3 { Ok(()) } else { Err("stop") };
    let outcome = cancellable(poll, || {
        while rounds < 10 {
            assert_eq!(cancellable(|| Ok(()), || Err::<(), _>("inner")), Err("inner"));
            checkpoint();
            rounds += 1;
        }
        Ok(())
    });
    checkpoint();
    assert_eq!((outcome, rounds), (Err("stop"), 3));
}

#[test]
fn a_panic_stays_a_panic() {
    let panic = catch_unwind(|| cancellable::<(), ()>(|| Ok(()), || panic!("mine"))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"mine"));
}
