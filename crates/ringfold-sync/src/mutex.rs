//! The lock for brief updates.

use std::ops::{Deref, DerefMut};
use std::sync::{self, PoisonError};

use crate::{ForkDelay, delay_forks};

/// A mutex that is never locked at a fork, so a child finds its value whole.
///
/// A fork waits for the holder, with Python's GIL held. So the holder runs no callback and no parallel work.
#[derive(Debug, Default)]
pub struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    /// An unlocked one.
    pub const fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }
}

impl<T> From<T> for Mutex<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

/// The value of a locked [`Mutex`].
pub struct MutexGuard<'a, T> {
    value: sync::MutexGuard<'a, T>,
    /// Fields are dropped in order, so this outlasts the lock.
    _delay: ForkDelay,
}

/// Locks `mutex`, even if a panic left it locked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let _delay = delay_forks();
    MutexGuard { value: mutex.0.lock().unwrap_or_else(PoisonError::into_inner), _delay }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}
