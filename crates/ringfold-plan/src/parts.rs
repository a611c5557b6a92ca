//! The functions of a Program that a client runs, and what it needs of each result that it is sent.

use ringfold_ckks::Needs;
use ringfold_dialects::Interval;

/// The functions that `cut-client-parts` has moved out of the entry function.
#[derive(Clone, Debug, Default)]
pub struct ClientParts {
    /// The one that takes the source's arguments. The entry function takes those, and then its results.
    pub prologue: Option<String>,
    /// The one that takes the entry function's results, and gives the source's.
    pub epilogue: Option<String>,
    /// For each argument of the epilogue, the values for which the tolerance holds.
    pub ranges: Vec<Interval>,
}

impl ClientParts {
    /// Whether the client refuses some values of the epilogue's arguments.
    pub fn checks_a_range(&self) -> bool {
        self.ranges.iter().any(|range| *range != Interval::ALL)
    }
}

/// What a client needs of each result of the packed program. Without this, results are sent whole.
#[derive(Clone, Debug)]
pub struct Replies(pub Vec<Needs>);
