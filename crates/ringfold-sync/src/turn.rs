//! The lock for long work.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, TryLockError};

use crate::fork::{delay_forks, generation};

/// A mutex that no fork waits for. If it is taken at a fork, the child's is free and has the default value.
#[derive(Debug, Default)]
pub struct Turn<T = ()> {
    /// Only the process of this generation waits for `value`. Its descendants follow `next`.
    generation: usize,
    value: Mutex<T>,
    next: OnceLock<Box<Self>>,
}

impl<T: Default> Turn<T> {
    /// A free one.
    pub const fn new(value: T) -> Self {
        Self { generation: 0, value: Mutex::new(value), next: OnceLock::new() }
    }

    /// Waits for the other threads of this process that have taken it.
    pub fn take(&self) -> MutexGuard<'_, T> {
        let (mut own, generation) = (self, generation());
        while own.generation != generation {
            let _delay = delay_forks();
            own =
                own.next.get_or_init(|| Box::new(Self { generation, ..Self::new(own.inherit()) }));
        }
        own.value.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn inherit(&self) -> T {
        match self.value.try_lock() {
            Ok(mut value) => std::mem::take(&mut value),
            Err(TryLockError::WouldBlock | TryLockError::Poisoned(_)) => T::default(),
        }
    }
}
