//! Refusal by sample: which samples of a request have no result, why, and the results of the others.

use std::collections::BTreeMap;
use std::fmt;

use ringfold_ir::{Error, ErrorKind, Location, Result, Tensor};
use ringfold_plan::Refusal;

/// The most samples that a message names in one list, and the most reasons and notes that it gives.
const NAMED_SAMPLES: usize = 12;
const GIVEN_REASONS: usize = 3;
const GIVEN_NOTES: usize = 4;
/// How a note starts that says which operation was running.
const TRACE: &str = "in @";

/// What a client can do about a sample that the plan does not hold for.
pub(crate) const CHECK_VALUES: &str = "Check the values and their units. If they are right, ask the model's owner to compile with examples like them.";
const SEND_SINGLY: &str =
    "An overflow refuses every sample that shares its ciphertext: send those singly.";

/// The [cause](Error::cause) of an [`ErrorKind::Range`] that refuses samples.
///
/// ```
/// # fn show(client: &ringfold_client::Client, reply: &ringfold_client::Encrypted) {
/// if let Err(error) = client.decrypt_all(reply)
///     && let Some(refused) = error.cause::<ringfold_client::Refused>()
/// {
///     println!("{:?} are NaN in {:?}", refused.samples, refused.results);
/// }
/// # }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refused {
    /// The refused samples in order, counted from 0.
    pub samples: Vec<usize>,
    /// The results of every call, with NaN throughout those of a refused one. Encrypting has none.
    pub results: Option<Vec<Vec<Tensor>>>,
    message: String,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refused {}

/// The reason that a client gives for the `verdict` of its checks on a sample.
pub(crate) fn reason_for(verdict: Refusal, is_shared: bool) -> Error {
    let reason = Error::new(ErrorKind::Range, verdict.to_string());
    let reason = verdict.advice_on_ties().into_iter().fold(reason, Error::note);
    if verdict == Refusal::Overflow && is_shared { reason.note(SEND_SINGLY) } else { reason }
        .note(CHECK_VALUES)
}

/// The samples of a request that have been refused so far, each with its reason.
#[derive(Default)]
pub struct Refusals(BTreeMap<usize, Error>);

impl Refusals {
    /// Refuses `sample`.
    pub fn add(&mut self, sample: usize, reason: Error) {
        self.0.insert(sample, reason);
    }

    /// Those of `total` samples that are not refused.
    pub fn others(&self, total: usize) -> Vec<usize> {
        (0..total).filter(|sample| !self.0.contains_key(sample)).collect()
    }

    /// The refused samples, in order.
    pub fn samples(&self) -> Vec<usize> {
        self.0.keys().copied().collect()
    }

    /// Puts each reason that has no place yet at that of its sample.
    pub fn at(self, place_of: impl Fn(usize) -> Location) -> Self {
        let placed = |(sample, reason): (usize, Error)| (sample, reason.at(&place_of(sample)));
        Self(self.0.into_iter().map(placed).collect())
    }

    /// Succeeds if none of the `total` samples is refused. Otherwise the error names them, and holds the `results`.
    pub fn into_result(self, total: usize, results: Option<&[Vec<Tensor>]>) -> Result<()> {
        let (samples, groups) = (self.samples(), self.first_reasons());
        let Some((first, sharing)) = groups.first() else { return Ok(()) };
        let verb = if samples.len() == 1 { "is" } else { "are" };
        let heading = format!("{} of {total} {verb} refused (counted from 0)", named(&samples));
        let is_one_reason = sharing.len() == samples.len();
        let message = match (total, is_one_reason) {
            (1, _) => first.message().into(),
            (_, true) => format!("{heading}: {}", first.message()),
            (_, false) => heading,
        };
        let refused = Refused { samples, results: results.map(<[_]>::to_vec), message };
        let mut error = Error::wrap(ErrorKind::Range, refused);
        if is_one_reason {
            error = error.at(first.location());
        } else {
            let line = |(reason, samples): &(&Error, Vec<usize>)| {
                format!("{}: {}", named(samples), statement(reason))
            };
            error = groups.iter().map(line).fold(error, Error::note);
        }
        // Advice is kept even if its reason is not listed. A trace belongs to one reason.
        let is_due = |note: &&String| is_one_reason || !note.starts_with(TRACE);
        let mut advice = Vec::new();
        for note in self.0.values().flat_map(Error::notes).filter(is_due) {
            if advice.len() < GIVEN_NOTES && !advice.contains(&note) {
                advice.push(note);
            }
        }
        let beside = first.others().iter().filter(|_| total == 1).map(statement);
        Error::all([advice.into_iter().fold(error, Error::note)].into_iter().chain(beside))
    }

    /// The first few reasons that differ, each with the samples that it holds for.
    fn first_reasons(&self) -> Vec<(&Error, Vec<usize>)> {
        let mut groups: Vec<(&Error, Vec<usize>)> = Vec::new();
        for (&sample, reason) in &self.0 {
            let is_same = |own: &Error| {
                (own.message(), own.location()) == (reason.message(), reason.location())
            };
            match groups.iter().position(|group| is_same(group.0)) {
                Some(group) => groups[group].1.push(sample),
                None if groups.len() < GIVEN_REASONS => groups.push((reason, vec![sample])),
                None => {}
            }
        }
        groups
    }
}

/// The place and the message of `reason`, without its notes.
fn statement(reason: &Error) -> Error {
    Error::new(reason.kind(), reason.message()).at(reason.location())
}

/// Such as `sample 3`, `samples 3, 5 and 8`, or a dozen of them `and 7 more`.
fn named(samples: &[usize]) -> String {
    let mut names: Vec<_> = samples.iter().take(NAMED_SAMPLES).map(usize::to_string).collect();
    if samples.len() > NAMED_SAMPLES {
        names.push(format!("{} more", samples.len() - NAMED_SAMPLES));
    }
    let last = names.pop().unwrap_or_default();
    if names.is_empty() {
        format!("sample {last}")
    } else {
        format!("samples {} and {last}", names.join(", "))
    }
}
