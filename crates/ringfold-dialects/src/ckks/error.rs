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
