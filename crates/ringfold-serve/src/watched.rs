//! Notices that files have changed.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use ringfold_sync::{Mutex, lock};

/// A file's size, its time, and on Unix its inode, which tells a file that was renamed into its place.
type Stamp = Option<(u64, Option<SystemTime>, u64)>;

/// How long changed files must rest before they are read, since a writer may not have finished.
const REST: Duration = Duration::from_millis(500);

pub struct Watched(Mutex<Seen>);

struct Seen {
    files: Vec<(PathBuf, Stamp)>,
    /// When a change was last seen, unless it has been reported.
    changed: Option<Instant>,
}

impl Watched {
    /// Make it before the files are read, so that no change is missed.
    pub fn new<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Self {
        let files = paths.into_iter().map(|path| (path.into(), stamp(path))).collect();
        Self(Mutex::new(Seen { files, changed: None }))
    }

    /// Whether any has changed since this was last true, and all have rested since.
    pub fn has_changed(&self) -> bool {
        let Seen { files, changed } = &mut *lock(&self.0);
        for (path, known) in files {
            let now = stamp(path);
            if std::mem::replace(known, now) != now {
                *changed = Some(Instant::now());
            }
        }
        changed.take_if(|changed| changed.elapsed() >= REST).is_some()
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
