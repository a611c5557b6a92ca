//! What a readiness check finds.

use std::fmt;

use ringfold_ir::{Error, ErrorKind, Location};
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $word:literal,)*) => {
        /// The kind of a [`ReadinessDiagnostic`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum ReadinessCode {
            $($(#[$doc])* $variant,)*
        }

        impl ReadinessCode {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The code as it is printed.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }
    };
}

codes! {
    /// The module names no version. This alone is only a warning.
    UnversionedProgram = "unversioned-program",
    /// The module names a version that this release does not run.
    UnsupportedProgramVersion = "unsupported-program-version",
    /// The entry function is absent, or has no body.
    MissingEntry = "missing-entry",
    /// An operation cannot run as it stands.
    InvalidExecutableGraph = "invalid-executable-graph",
    /// A reference has no symbol, or one that contradicts its type.
    MalformedReference = "malformed-reference",
    /// The workspace holds something that cannot stand where it is.
    MalformedWorkspaceBinding = "malformed-workspace-binding",
    /// An extension's operation, or a selected implementation, has nothing to run it.
    MissingHandler = "missing-handler",
    /// A Torch call that is not audited has no handler.
    MissingTorchHandler = "missing-torch-handler",
    /// A material is unbound.
    MissingMaterial = "missing-material",
    /// A resource is unbound.
    MissingResource = "missing-resource",
    /// There is no engine with the parameters or the levels that the program needs.
    MissingEngine = "missing-engine",
    /// Evaluation keys are needed, and there are none.
    MissingEvaluationKeys = "missing-evaluation-keys",
    /// Some evaluation keys are absent.
    IncompleteEvaluationKeys = "incomplete-evaluation-keys",
    /// A key is of other parameters or another secret key, or is cut too short.
    IncompatibleEvaluationKeys = "incompatible-evaluation-keys",
    /// Something must be encrypted, and there is no public key.
    MissingPublicKey = "missing-public-key",
    /// The public key is of other parameters or another secret key.
    IncompatiblePublicKey = "incompatible-public-key",
}

impl fmt::Display for ReadinessCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// One fault or warning.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReadinessDiagnostic {
    /// Its kind.
    pub code: ReadinessCode,
    /// The cause, and how to mend it.
    pub message: String,
    /// The operation, symbol or Torch target that it is about, if it is about one.
    pub subject: Option<String>,
    /// Where it is first met.
    pub location: Location,
}

impl ReadinessDiagnostic {
    pub(crate) fn new(code: ReadinessCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), subject: None, location: Location::Unknown }
    }

    /// A diagnostic for each fault in `error`.
    pub(crate) fn from_error(code: ReadinessCode, error: &Error) -> Vec<Self> {
        let one = |error: &Error| {
            let lines =
                std::iter::once(error.message()).chain(error.notes().iter().map(String::as_str));
            Self::new(code, lines.collect::<Vec<_>>().join("\n")).at(error.location())
        };
        std::iter::once(error).chain(error.others()).map(one).collect()
    }

    pub(crate) fn at(self, location: &Location) -> Self {
        Self { location: location.clone(), ..self }
    }

    pub(crate) fn about(self, subject: impl Into<String>) -> Self {
        Self { subject: Some(subject.into()), ..self }
    }

    /// Whether it stops a run.
    pub fn is_error(&self) -> bool {
        self.code != ReadinessCode::UnversionedProgram
    }

    fn severity(&self) -> &'static str {
        if self.is_error() { "error" } else { "warning" }
    }
}

impl fmt::Display for ReadinessDiagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]: ", self.severity(), self.code)?;
        if self.location != Location::Unknown {
            write!(f, "{}: ", self.location)?;
        }
        f.write_str(&self.message.replace('\n', "\n    "))
    }
}

impl Serialize for ReadinessDiagnostic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let location = (self.location != Location::Unknown).then(|| self.location.to_string());
        let mut fields = serializer.serialize_struct("ReadinessDiagnostic", 5)?;
        fields.serialize_field("code", self.code.as_str())?;
        fields.serialize_field("severity", self.severity())?;
        fields.serialize_field("message", &self.message)?;
        fields.serialize_field("subject", &self.subject)?;
        fields.serialize_field("location", &location)?;
        fields.end()
    }
}

/// Whether an entry function can run with a workspace, and if not, every reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ReadinessReport {
    entry: String,
    runnable: bool,
    diagnostics: Vec<ReadinessDiagnostic>,
}

impl ReadinessReport {
    pub(crate) fn new(
        entry: &str,
        diagnostics: impl IntoIterator<Item = ReadinessDiagnostic>,
    ) -> Self {
        let diagnostics: Vec<_> = diagnostics.into_iter().collect();
        let runnable = !diagnostics.iter().any(ReadinessDiagnostic::is_error);
        Self { entry: entry.into(), runnable, diagnostics }
    }

    /// The function that was checked.
    pub fn entry(&self) -> &str {
        &self.entry
    }

    /// Whether no diagnostic is an error.
    pub fn runnable(&self) -> bool {
        self.runnable
    }

    /// The faults and warnings.
    pub fn diagnostics(&self) -> &[ReadinessDiagnostic] {
        &self.diagnostics
    }

    /// Whether a diagnostic has `code`.
    pub fn has(&self, code: ReadinessCode) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.code == code)
    }

    /// This report with the faults of `error` too, which something else has found in the program.
    #[must_use]
    #[doc(hidden)]
    pub fn with_faults(self, error: &Error) -> Self {
        let more = ReadinessDiagnostic::from_error(ReadinessCode::InvalidExecutableGraph, error);
        Self::new(&self.entry, self.diagnostics.into_iter().chain(more))
    }

    /// This report if it is runnable, and otherwise an [`ErrorKind::NotReady`] whose cause it is.
    pub fn into_result(self) -> ringfold_ir::Result<Self> {
        if self.runnable { Ok(self) } else { Err(self.into_error()) }
    }

    pub(crate) fn into_error(self) -> Error {
        Error::wrap(ErrorKind::NotReady, self)
    }
}

impl fmt::Display for ReadinessReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{} is {}runnable", self.entry, if self.runnable { "" } else { "not " })?;
        self.diagnostics.iter().try_for_each(|diagnostic| write!(f, "\n  {diagnostic}"))
    }
}

impl std::error::Error for ReadinessReport {}
