//! Each test forks while another thread holds a lock, and has the child take it.

#![allow(unsafe_code, reason = "std has no fork")]

use std::sync::Barrier;
use std::thread::{scope, sleep};
use std::time::Duration;

use ringfold_sync::{Mutex, OnceLock, Turn, lock};

/// Whether `check` holds in a forked child. One that hangs is ended by an alarm.
fn holds_in_a_child(check: impl FnOnce() -> bool) -> bool {
    let mut status = -1;
    // SAFETY: the child uses only the locks under test and the allocator, and leaves without running exit handlers.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit(i32::from(!check()));
        }
        libc::waitpid(child, &mut status, 0);
    }
    status == 0
}

/// Calls `meanwhile` while another thread is stopped in the function that `hold` is given.
fn while_held(hold: impl FnOnce(&dyn Fn()) + Send, meanwhile: impl FnOnce() -> bool) -> bool {
    let both = Barrier::new(2);
    scope(|scope| {
        scope.spawn(|| hold(&|| (0..2).for_each(|_| _ = both.wait())));
        both.wait();
        let outcome = meanwhile();
        both.wait();
        outcome
    })
}

#[test]
fn a_fork_waits_for_a_mutex_even_if_its_holder_waits_for_a_thread_that_locks_another() {
    let (pair, other, locked) = (Mutex::new((0, 0)), Mutex::new(1), Barrier::new(2));
    scope(|scope| {
        scope.spawn(|| {
            let mut pair = lock(&pair);
            pair.0 = 1;
            locked.wait();
            sleep(Duration::from_millis(100));
            pair.1 = scope.spawn(|| *lock(&other)).join().unwrap();
        });
        locked.wait();
        assert!(holds_in_a_child(|| *lock(&pair) == (1, 1)));
    });
}

#[test]
fn a_child_keeps_the_value_of_a_free_turn_and_not_of_a_taken_one() {
    let (free, taken) = (Turn::new(7), Turn::new(7));
    let hold = |stop: &dyn Fn()| {
        let _turn = taken.take();
        stop();
    };
    let is_right = || (*free.take(), *taken.take()) == (7, 0);
    assert!(while_held(hold, || holds_in_a_child(|| is_right() && holds_in_a_child(is_right))));
    assert_eq!((*free.take(), *taken.take()), (7, 7));
}

#[test]
fn a_child_makes_a_value_that_its_parent_is_still_making() {
    let cell = OnceLock::new();
    let hold = |stop: &dyn Fn()| {
        cell.get_or_init(|| {
            stop();
            "parent"
        });
    };
    assert!(while_held(hold, || holds_in_a_child(|| *cell.get_or_init(|| "child") == "child")));
    assert!(holds_in_a_child(|| *cell.get_or_init(|| "child") == "parent"));
}
