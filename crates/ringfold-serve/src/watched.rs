//! Notices that files have changed.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ringfold_sync::{Mutex, lock};

/// A file's size, its time, and on Unix its inode, which tells a file that was renamed into its place.
type Stamp = Option<(u64, Option<SystemTime>, u64)>;

pub struct Watched(Mutex<Vec<(PathBuf, Stamp)>>);

impl Watched {
    /// Make it before the files are read, so that no change is missed.
    pub fn new<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Self {
        Self(Mutex::new(paths.into_iter().map(|path| (path.into(), stamp(path))).collect()))
    }

    /// Whether any has changed since the last call.
    pub fn has_changed(&self) -> bool {
        let mut has_changed = false;
        for (path, known) in lock(&self.0).iter_mut() {
            let now = stamp(path);
            has_changed |= std::mem::replace(known, now) != now;
        }
        has_changed
    }
}

fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(&file);
    #[cfg(not(unix))]
    let inode = 0;
    Some((file.len(), file.modified().ok(), inode))
}
