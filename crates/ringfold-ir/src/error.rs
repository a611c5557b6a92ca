//! The error of every layer that works on a Program: a cause, a place, and notes.

use std::fmt;
use std::sync::Arc;

use crate::Location;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of a fault, for callers that treat some of them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Text that does not parse.
    Syntax,
    /// A program that breaks a structural rule.
    Structure,
    /// An argument, option or data file that cannot be used.
    Input,
    /// A file that cannot be read or written.
    Io,
    /// A valid program that asks for something that is not offered.
    Unsupported,
    /// A value outside the range that was planned for.
    Range,
    /// A tolerance that cannot be met.
    Tolerance,
    /// A program that lacks something that it needs to run.
    NotReady,
    /// A documented limit was passed.
    Limit,
    /// A method failed while running.
    Execution,
    /// A GPU is missing, has too little memory, or has failed.
    Device,
}

/// A fault, or several that were found together.
#[derive(Clone)]
pub struct Error(Box<Fault>);

#[derive(Clone)]
struct Fault {
    kind: ErrorKind,
    message: String,
    location: Location,
    notes: Vec<String>,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
    others: Vec<Error>,
}

impl Error {
    /// A fault with no place yet.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Fault {
            kind,
            message: message.into(),
            location: Location::Unknown,
            notes: Vec::new(),
            cause: None,
            others: Vec::new(),
        }))
    }

    /// Wraps another library's or a callback's error, which [`Error::cause`] gives back intact.
    pub fn wrap(kind: ErrorKind, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        let mut error = Self::new(kind, cause.to_string());
        error.0.cause = Some(Arc::new(cause));
        error
    }

    /// Succeeds if there is no fault, and otherwise reports all of them as one error.
    pub fn all(faults: impl IntoIterator<Item = Error>) -> Result<()> {
        let mut faults = faults.into_iter();
        let Some(mut first) = faults.next() else { return Ok(()) };
        first.0.others.extend(faults);
        Err(first)
    }

    /// Sets the place, unless one is known already.
    #[must_use]
    pub fn at(mut self, location: &Location) -> Self {
        if self.0.location == Location::Unknown {
            self.0.location = location.clone();
        }
        self
    }

    /// Adds lines below the message: an excerpt, a caller, a way out.
    #[must_use]
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.0.notes.push(note.into());
        self
    }

    /// The kind of the first fault.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The first fault's message, without its place and notes.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The place of the first fault.
    pub fn location(&self) -> &Location {
        &self.0.location
    }

    /// The first fault's notes.
    pub fn notes(&self) -> &[String] {
        &self.0.notes
    }

    /// The faults that were found beside the first.
    pub fn others(&self) -> &[Error] {
        &self.0.others
    }

    /// The wrapped error, if it is an `E`.
    pub fn cause<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.cause.as_deref()?.downcast_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.location != Location::Unknown {
            write!(f, "{}: ", self.0.location)?;
        }
        f.write_str(&self.0.message)?;
        for line in self.0.notes.iter().flat_map(|note| note.lines()) {
            write!(f, "\n  {line}")?;
        }
        self.0.others.iter().try_for_each(|other| write!(f, "\n{other}"))
    }
}

/// The message itself, so that `unwrap` and `fn main() -> Result` print something readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
