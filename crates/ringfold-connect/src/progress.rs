//! How far a remote run is.

use ringfold_ir::Result;

/// What a remote run is doing.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum RemoteProgress {
    /// It makes so many bytes of evaluation keys.
    MakingKeys(u64),
    /// The server has this share of the keys, from 0 to 1.
    Uploading(f64),
    /// The server has done about this share of the samples' work.
    Evaluating(f64),
    /// The server is busy or gone, and is tried again.
    Waiting,
}

/// What is told the progress. An error from it cancels the run.
pub(crate) type Watcher<'a> = &'a dyn Fn(RemoteProgress) -> Result<()>;
