//! Where in its source an operation came from.

use std::fmt;
use std::sync::Arc;

use crate::{Attr, Name};

/// A source location, in MLIR's forms.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Location {
    /// Not known.
    #[default]
    Unknown,
    /// A file, a line and a column, both counted from 1. Column 0 means the whole line.
    File(Name, u32, u32),
    /// A file, the line and column where a range starts, and those where it ends.
    Range(Arc<(Name, [u32; 4])>),
    /// A label, such as a layer's name, on another location.
    Named(Arc<(Name, Location)>),
    /// A callee's location, and its caller's.
    CallSite(Arc<(Location, Location)>),
    /// Several locations, with optional metadata.
    Fused(Arc<(Vec<Location>, Option<Attr>)>),
}

impl Location {
    /// A place in a file.
    pub fn file(file: impl Into<Name>, line: u32, column: u32) -> Self {
        Self::File(file.into(), line, column)
    }

    /// The whole of the file or folder at `path`.
    pub fn of_path(path: impl AsRef<std::path::Path>) -> Self {
        Self::file(path.as_ref().to_string_lossy(), 0, 0)
    }

    /// This location under a label.
    #[must_use]
    pub fn named(self, name: impl Into<Name>) -> Self {
        Self::Named(Arc::new((name.into(), self)))
    }

    /// The innermost file, line and column, if there is one.
    pub fn position(&self) -> Option<(&str, u32, u32)> {
        match self {
            Self::Unknown => None,
            Self::File(file, line, column) => Some((file, *line, *column)),
            Self::Range(range) => Some((&range.0, range.1[0], range.1[1])),
            Self::Named(named) => named.1.position(),
            Self::CallSite(site) => site.0.position().or_else(|| site.1.position()),
            Self::Fused(fused) => fused.0.iter().find_map(Self::position),
        }
    }
}

/// The form used in messages: `model.py:14`, with the column and the label where they are known.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.position()) {
            (Self::Named(named), None) => write!(f, "{}", named.0),
            (Self::Named(named), Some(_)) => write!(f, "{} ({})", named.1, named.0),
            (_, Some((file, 0, _))) => write!(f, "{file}"),
            (_, Some((file, line, 0))) => write!(f, "{file}:{line}"),
            (_, Some((file, line, column))) => write!(f, "{file}:{line}:{column}"),
            (_, None) => write!(f, "<unknown>"),
        }
    }
}

/// A location keeps the frames of this many nested calls, and past that only the two ends.
const KEPT_FRAMES: usize = 16;

/// The location of what stood at `inner`, once it is inlined at `site`.
pub(crate) fn called_from(inner: &Location, site: &Location) -> Location {
    /// `location`, or if it has too many frames, the one that `end` leads to.
    fn short(location: &Location, end: fn(&(Location, Location)) -> &Location) -> Location {
        if frames(location) < KEPT_FRAMES {
            return location.clone();
        }
        let mut last = location;
        while let Location::CallSite(pair) = last {
            last = end(pair);
        }
        last.clone()
    }
    match (inner, site) {
        (Location::Unknown, known) | (known, Location::Unknown) => known.clone(),
        _ => Location::CallSite(Arc::new((
            short(inner, |pair| &pair.0),
            short(site, |pair| &pair.1),
        ))),
    }
}

fn frames(location: &Location) -> usize {
    match location {
        Location::CallSite(pair) => frames(&pair.0) + frames(&pair.1),
        _ => 1,
    }
}
