//! Errors in both directions. Rust's become the classes of `ringfold.errors`, and Python's stay what they are.

use pyo3::prelude::*;
use ringfold::distributed::GroupFault;
use ringfold::runtime::{ReadinessCode, ReadinessReport};
use ringfold::service::ServiceFault;
use ringfold::{Error, ErrorKind, Refused, ckks};

use crate::from_package;
use crate::ir::readiness_report;
use crate::model::write_calls;

const CLASSES: [(ErrorKind, &str); 11] = [
    (ErrorKind::Syntax, "ParseError"),
    (ErrorKind::Structure, "StructureError"),
    (ErrorKind::Input, "InputError"),
    (ErrorKind::Io, "FileError"),
    (ErrorKind::Unsupported, "UnsupportedError"),
    (ErrorKind::Range, "RangeError"),
    (ErrorKind::Tolerance, "ToleranceError"),
    (ErrorKind::NotReady, "ProgramNotReadyError"),
    (ErrorKind::Limit, "LimitError"),
    (ErrorKind::Execution, "ExecutionError"),
    (ErrorKind::Device, "DeviceError"),
];

/// An error of either language.
pub enum Fault {
    Rust(Error),
    Python(PyErr),
}

pub type Outcome<T> = Result<T, Fault>;

/// The error for an argument that cannot be used.
pub fn invalid(message: impl Into<String>) -> Fault {
    Error::new(ErrorKind::Input, message).into()
}

/// The error for a valid request that is not offered.
pub fn unsupported(message: impl Into<String>) -> Fault {
    Error::new(ErrorKind::Unsupported, message).into()
}

/// The error for finding `object` where `expected` is needed.
pub fn mismatch(expected: &str, object: &Bound<'_, PyAny>) -> Fault {
    match object.get_type().name() {
        Ok(found) => invalid(format!("expected {expected}, found {found}")),
        Err(error) => error.into(),
    }
}

/// `error`, which PyO3 raised for an argument, as an `InputError`.
pub fn refused_argument(py: Python<'_>, error: &PyErr) -> PyErr {
    let notes =
        error.value(py).getattr("__notes__").and_then(|notes| notes.extract::<Vec<String>>());
    let parts = [vec![error.value(py).to_string()], notes.unwrap_or_default()].concat();
    invalid(parts.join(", ")).into()
}

/// An argument of a constructor. Those of all other calls are guarded by `ringfold._native_errors`.
pub fn argument<'a, 'py, T: FromPyObject<'a, 'py>>(object: &'a Bound<'py, PyAny>) -> PyResult<T> {
    object.extract::<T>().map_err(|error| refused_argument(object.py(), &error.into()))
}

/// The error for an attempt to pickle or copy `holder`.
pub fn keeps_secret(holder: &str) -> Fault {
    invalid(format!("{holder} holds a secret key, so it cannot be pickled or copied"))
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Rust(error)
    }
}

impl From<PyErr> for Fault {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<ckks::Error> for Fault {
    fn from(error: ckks::Error) -> Self {
        let kind = match error {
            ckks::Error::NotFinite { .. }
            | ckks::Error::ValueTooLarge { .. }
            | ckks::Error::Spoiled(_) => ErrorKind::Range,
            _ if error.is_of_device() => ErrorKind::Device,
            ckks::Error::Device(_) => ErrorKind::Execution,
            _ => ErrorKind::Input,
        };
        Error::wrap(kind, error).into()
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Rust(error) => error,
            Fault::Python(error) => Self::wrap(ErrorKind::Execution, error),
        }
    }
}

impl From<Fault> for PyErr {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Python(error) => error,
            Fault::Rust(error) => Python::attach(|py| exception(py, &error).unwrap_or_else(|e| e)),
        }
    }
}

fn exception(py: Python<'_>, error: &Error) -> PyResult<PyErr> {
    if let Some(raised) = std::iter::once(error).chain(error.others()).find_map(Error::cause) {
        return Ok(PyErr::clone_ref(raised, py));
    }
    let exception = from_package(py, "errors", class(error))?.call1((error.to_string(),))?;
    if let Some(report) = error.cause::<ReadinessReport>() {
        exception.setattr("report", readiness_report(py, report)?)?;
    }
    if let Some(ServiceFault { status, code, .. }) = error.cause() {
        exception.setattr("status", status)?;
        exception.setattr("code", code)?;
    }
    if let Some(Refused { samples, results, .. }) = error.cause() {
        exception.setattr("samples", samples)?;
        // `Convention.shaping_refusals` makes the public `results` of these.
        let results = results.as_ref().map(|results| write_calls(py, results));
        exception.setattr("_outputs", results.transpose()?)?;
    }
    Ok(PyErr::from_value(exception))
}

fn class(error: &Error) -> &'static str {
    use ReadinessCode::{IncompatibleEvaluationKeys, IncompatiblePublicKey};
    use ckks::Error::{KeyMismatch, ParametersMismatch};

    if let Some(KeyMismatch { .. } | ParametersMismatch { .. }) = error.cause() {
        return "KeyMismatchError";
    }
    if error.cause::<ServiceFault>().is_some() {
        return "ServiceError";
    }
    match error.cause() {
        Some(GroupFault::Lost { .. }) => return "RankLostError",
        Some(
            GroupFault::Failed { is_key_mismatch: true, .. }
            | GroupFault::Disagreement { is_key_mismatch: true, .. },
        ) => return "KeyMismatchError",
        _ => {}
    }
    if let Some(report) = error.cause::<ReadinessReport>()
        && (report.has(IncompatibleEvaluationKeys) || report.has(IncompatiblePublicKey))
    {
        return "IncompatibleKeysError";
    }
    CLASSES.iter().find(|own| own.0 == error.kind()).map_or("Error", |own| own.1)
}

/// The kind of error that is raised as the class `name`.
pub fn kind_of_class(name: &str) -> ErrorKind {
    CLASSES.iter().find(|own| own.1 == name).map_or(ErrorKind::Input, |own| own.0)
}
