//! What goes wrong in a group, and the form in which an error travels to the other ranks.

use std::fmt;

use ringfold_ir::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use crate::{ReadinessCode, ReadinessReport};

/// The [cause](Error::cause) of an error that does not come from this rank's own work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum GroupFault {
    /// Another rank's work failed. The error has the kind that it had there, and the group can be used again.
    Failed {
        /// That rank.
        rank: usize,
        /// Its error.
        message: String,
        /// Whether it met a key or a ciphertext of other parameters, or of another secret key.
        is_key_mismatch: bool,
    },
    /// The ranks do not have the same thing. The group can be used again.
    Disagreement {
        /// What they disagree on, and what each has.
        message: String,
        /// Whether that is the keys or the parameters.
        is_key_mismatch: bool,
    },
    /// A rank is dead or silent. The group cannot be used again.
    Lost {
        /// That rank.
        rank: usize,
        /// How it is known.
        message: String,
    },
}

impl fmt::Display for GroupFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed { rank, message, .. } => write!(f, "rank {rank} failed: {message}"),
            Self::Disagreement { message, .. } => f.write_str(message),
            Self::Lost { rank, message } => write!(f, "rank {rank} is lost: {message}"),
        }
    }
}

impl std::error::Error for GroupFault {}

const KINDS: [ErrorKind; 11] = [
    ErrorKind::Execution,
    ErrorKind::Syntax,
    ErrorKind::Structure,
    ErrorKind::Input,
    ErrorKind::Io,
    ErrorKind::Unsupported,
    ErrorKind::Range,
    ErrorKind::Tolerance,
    ErrorKind::NotReady,
    ErrorKind::Limit,
    ErrorKind::Device,
];

/// An error as other ranks get it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Verdict {
    /// A position in [`KINDS`].
    kind: usize,
    pub fault: GroupFault,
}

impl Verdict {
    /// What `rank` tells the others of its `error`. One that came from elsewhere is passed on as it came.
    pub fn of(error: &Error, rank: usize) -> Self {
        use ringfold_ckks::Error::{KeyMismatch, NotFinite, ParametersMismatch, ValueTooLarge};
        let is_misfit =
            |report: &ReadinessReport| report.has(ReadinessCode::IncompatibleEvaluationKeys);
        let own = || GroupFault::Failed {
            rank,
            message: match error.cause() {
                // These quote a value, which may be one that this rank was about to encrypt.
                Some(NotFinite { .. } | ValueTooLarge { .. }) => {
                    "it has a value that cannot be encoded; its own error says which".into()
                }
                _ => error.to_string(),
            },
            is_key_mismatch: error.cause().is_some_and(is_misfit)
                || matches!(error.cause(), Some(KeyMismatch { .. } | ParametersMismatch { .. })),
        };
        let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
        Self { kind, fault: error.cause().cloned().unwrap_or_else(own) }
    }

    pub fn lost(rank: usize, message: impl fmt::Display) -> Self {
        Self { kind: 0, fault: GroupFault::Lost { rank, message: message.to_string() } }
    }

    pub fn is_loss(&self) -> bool {
        matches!(self.fault, GroupFault::Lost { .. })
    }

    pub fn error(&self) -> Error {
        Error::wrap(*KINDS.get(self.kind).unwrap_or(&KINDS[0]), self.fault.clone())
    }
}
