//! The scheme's errors as errors of a Program.

use ringfold_ir::{Error, ErrorKind};

/// `error` with its message and figures; [`Error::cause`] gives it back.
pub fn ckks_error(error: ringfold_ckks::Error) -> Error {
    use ringfold_ckks::Error::{NotFinite, Spoiled, ValueTooLarge};
    let kind = match error {
        NotFinite { .. } | ValueTooLarge { .. } | Spoiled(_) => ErrorKind::Range,
        _ if error.is_of_device() => ErrorKind::Device,
        _ => ErrorKind::Execution,
    };
    Error::wrap(kind, error)
}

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
