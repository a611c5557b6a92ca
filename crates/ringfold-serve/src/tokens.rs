//! The tokens that are admitted. Only their hashes are kept, and those are compared in constant time.

use std::fmt;
use std::path::{Path, PathBuf};

use ringfold_files::Hex;
use ringfold_ir::{Error, ErrorKind, Location, Result};
use ringfold_sync::{Mutex, lock};

use crate::watched::Watched;

/// Whom keys and jobs belong to: the start of a token's hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Owner(pub [u8; 16]);

impl Owner {
    /// Every client of a service that has no tokens.
    pub const ANYONE: Self = Self([0; 16]);
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Hex(self.0).fmt(f)
    }
}

pub struct Tokens {
    path: PathBuf,
    watched: Watched,
    hashes: Mutex<Vec<blake3::Hash>>,
}

impl Tokens {
    pub fn load(path: &Path) -> Result<Self> {
        let (watched, hashes) = (
            Watched::new([path]),
            Vec::from_iter(read_tokens(path)?.iter().map(|token| hash(token))),
        );
        if hashes.is_empty() {
            let fault =
                Error::new(ErrorKind::Input, "the file has no token; write one on each line");
            return Err(fault.at(&Location::of_path(path)));
        }
        Ok(Self { path: path.into(), watched, hashes: Mutex::new(hashes) })
    }

    /// Reads the file again if it has changed, and gives the number of its tokens then.
    ///
    /// A faulty line is an error, but the other lines still replace the old tokens, so that it undoes no revocation.
    pub fn refresh(&self) -> Option<Result<usize>> {
        self.watched.has_changed().then(|| {
            let lines = lines(&self.path)?;
            *lock(&self.hashes) = lines.iter().flatten().map(|token| hash(token)).collect();
            Error::all(lines.into_iter().filter_map(Result::err)).map(|()| self.count())
        })
    }

    pub fn count(&self) -> usize {
        lock(&self.hashes).len()
    }

    /// The owner that `token` stands for, if it is admitted.
    pub fn owner(&self, token: &str) -> Option<Owner> {
        let given = hash(token);
        // The comparison of two `Hash`es takes constant time, and none is skipped.
        let is_known = lock(&self.hashes).iter().fold(false, |found, own| found | (*own == given));
        is_known.then(|| Owner(std::array::from_fn(|at| given.as_bytes()[at])))
    }
}

fn hash(token: &str) -> blake3::Hash {
    blake3::derive_key("ringfold serve token", token.as_bytes()).into()
}

/// The tokens in a file, which has one on each line. A line that starts with `#` is a comment.
pub fn read_tokens(path: &Path) -> Result<Vec<String>> {
    lines(path)?.into_iter().collect()
}

fn lines(path: &Path) -> Result<Vec<Result<String>>> {
    let at = |kind, message: String| Error::new(kind, message).at(&Location::of_path(path));
    let text = std::fs::read_to_string(path)
        .map_err(|cause| at(ErrorKind::Io, format!("cannot read the file: {cause}")))?;
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    let token = |(number, line): (usize, &str)| match line.bytes().all(|it| it.is_ascii_graphic()) {
        true => Ok(line.into()),
        false => Err(at(ErrorKind::Input, format!("line {number} is no token"))
            .note("A token is printable ASCII with no space. A comment has a line of its own.")),
    };
    Ok(lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).map(token).collect())
}
