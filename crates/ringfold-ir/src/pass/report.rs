//! What a pass tells of its run: counts, remarks, and the choices that it made.

use std::fmt;
use std::time::Duration;

use crate::Location;

/// How often a pass met its patterns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PassStats {
    /// Matches that were rewritten.
    pub changed: usize,
    /// Matches that were left alone.
    pub skipped: usize,
}

impl PassStats {}

/// How much a diagnostic matters. A fault is not a diagnostic: the pass fails with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Severity {
    /// Worth knowing.
    Note,
    /// Probably not what the user meant.
    Warning,
}

/// A remark on a place in the source.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// How much it matters.
    pub severity: Severity,
    /// What was found.
    pub message: String,
    /// Where.
    pub location: Location,
}

impl Diagnostic {
    /// A note.
    pub fn note(location: &Location, message: impl Into<String>) -> Self {
        Self { severity: Severity::Note, message: message.into(), location: location.clone() }
    }

    /// A warning.
    pub fn warning(location: &Location, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::note(location, message) }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Note => "note",
            Severity::Warning => "warning",
        };
        write_place(f, &self.location)?;
        write!(f, "{severity}: {}", self.message)
    }
}

/// One choice of a pass, and why it was made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DecisionRecord {
    /// What had to be decided.
    pub subject: String,
    /// What was chosen.
    pub choice: String,
    /// Why.
    pub reason: String,
    /// The place in the source that it is about, if it has one.
    pub location: Location,
}

impl DecisionRecord {
    /// A decision with no place yet.
    pub fn new(
        subject: impl Into<String>,
        choice: impl Into<String>,
        reason: impl Into<String>,
    ) -> Self {
        Self {
            subject: subject.into(),
            choice: choice.into(),
            reason: reason.into(),
            location: Location::Unknown,
        }
    }

    /// Sets the place.
    #[must_use]
    pub fn at(self, location: &Location) -> Self {
        Self { location: location.clone(), ..self }
    }
}

impl fmt::Display for DecisionRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_place(f, &self.location)?;
        write!(f, "{}: {} ({})", self.subject, self.choice, self.reason)
    }
}

/// What a pass returns.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PassResult {
    /// The counts.
    pub stats: PassStats,
    /// The remarks.
    pub diagnostics: Vec<Diagnostic>,
    /// The choices.
    pub decisions: Vec<DecisionRecord>,
}

impl PassResult {
    /// The result of a pass that rewrote nothing.
    pub fn unchanged() -> Self {
        Self::default()
    }

    /// The result of a pass that rewrote `count` matches.
    pub fn changed(count: usize) -> Self {
        Self { stats: PassStats { changed: count, skipped: 0 }, ..Self::default() }
    }

    /// Adds a remark.
    #[must_use]
    pub fn diagnostic(mut self, diagnostic: Diagnostic) -> Self {
        self.diagnostics.push(diagnostic);
        self
    }

    /// Adds a choice.
    #[must_use]
    pub fn decision(mut self, decision: DecisionRecord) -> Self {
        self.decisions.push(decision);
        self
    }

    /// Counts a match that was left alone, and notes why.
    pub fn skip(&mut self, location: &Location, reason: impl Into<String>) {
        self.stats.skipped += 1;
        self.diagnostics.push(Diagnostic::note(location, reason));
    }

    /// Adds all that `other` tells.
    pub fn merge(&mut self, other: Self) {
        self.stats.changed += other.stats.changed;
        self.stats.skipped += other.stats.skipped;
        self.diagnostics.extend(other.diagnostics);
        self.decisions.extend(other.decisions);
    }
}

/// A pipeline's record of one pass.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PassReport {
    /// The name of the pass.
    pub name: String,
    /// What it returned.
    pub result: PassResult,
    /// How many operations the Program had before it.
    pub operations_before: usize,
    /// How many it had after.
    pub operations_after: usize,
    /// How long the pass took, without the verification that follows it.
    pub duration: Duration,
}

/// One line of counts, and below it one for each remark and choice.
impl fmt::Display for PassReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, result, operations_before, operations_after, .. } = self;
        let PassStats { changed, skipped } = result.stats;
        write!(f, "{name}: {changed} changed, {skipped} skipped, ")?;
        write!(f, "{operations_before} -> {operations_after} operations")?;
        result.diagnostics.iter().try_for_each(|diagnostic| write!(f, "\n  {diagnostic}"))?;
        result.decisions.iter().try_for_each(|decision| write!(f, "\n  {decision}"))
    }
}

fn write_place(f: &mut fmt::Formatter<'_>, location: &Location) -> fmt::Result {
    match location {
        Location::Unknown => Ok(()),
        known => write!(f, "{known}: "),
    }
}
