//! Tests of the locks across real forks, and of cancelling.

mod cancel;
#[cfg(unix)]
mod forks;
