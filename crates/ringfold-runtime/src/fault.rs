//! One error type for the methods of a run, which call both the scheme and the interpreter.

use ringfold_dialects::ckks::ckks_error;
use ringfold_ir::{Error, ErrorKind};

/// An [`Error`] that `?` also makes from the scheme's.
pub(crate) struct Fault(Error);

pub(crate) type Outcome<T> = Result<T, Fault>;

impl Fault {
    pub fn execution(message: impl Into<String>) -> Self {
        Self(Error::new(ErrorKind::Execution, message))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<ringfold_ckks::Error> for Fault {
    fn from(error: ringfold_ckks::Error) -> Self {
        Self(ckks_error(error))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.0
    }
}
