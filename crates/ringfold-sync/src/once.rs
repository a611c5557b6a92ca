//! Values that are made once.

use std::ops::Deref;

use crate::{Turn, delay_forks};

/// As `std`'s, but a child does not wait for a thread of its parent to make the value.
#[derive(Debug)]
pub struct OnceLock<T> {
    value: std::sync::OnceLock<T>,
    making: Turn,
}

impl<T> OnceLock<T> {
    /// An empty one.
    pub const fn new() -> Self {
        Self { value: std::sync::OnceLock::new(), making: Turn::new(()) }
    }

    /// The value, if it has been made.
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// The value, which one thread makes while the others wait.
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.get().unwrap_or_else(|| {
            let _turn = self.making.take();
            self.get().unwrap_or_else(|| {
                let (made, _delay) = (make(), delay_forks());
                self.value.get_or_init(|| made)
            })
        })
    }
}

impl<T> Default for OnceLock<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// A [`OnceLock`] that knows how to make its value.
pub struct LazyLock<T>(OnceLock<T>, fn() -> T);

impl<T> LazyLock<T> {
    /// One that calls `make` at its first use.
    pub const fn new(make: fn() -> T) -> Self {
        Self(OnceLock::new(), make)
    }
}

impl<T> Deref for LazyLock<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.get_or_init(self.1)
    }
}
