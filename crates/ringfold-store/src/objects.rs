//! The store's content: containers that are named by their digests, and those that are still being written.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ringfold_files::{Digest, Kind, Reader, WriteMode, write_atomically};
use ringfold_ir::{Error, ErrorKind, Location, Result};
use tempfile::TempDir;

const OBJECTS: &str = "objects";
const PENDING: &str = "pending";
/// Every writer shares a lock on this file, so whoever has it alone knows that all that is pending was abandoned.
const WRITERS: &str = "writers.lock";
const PENDING_PREFIX: &str = "put-";
const EXTENSION: &str = "safetensors";

/// The folders of a store.
#[derive(Clone, Copy)]
pub(super) struct Objects<'a>(pub &'a Path);

/// An object that is whole, and not yet among the others. Dropping it removes it.
pub(super) struct Pending {
    pub digest: Digest,
    pub bytes: u64,
    path: PathBuf,
    _folder: TempDir,
    _lock: File,
}

/// `digest` in hexadecimal.
pub(super) fn hex(digest: &Digest) -> String {
    blake3::Hash::from_bytes(*digest).to_string()
}

/// The error for a failure to `verb` something at `path`.
pub(super) fn io_error(verb: &str, path: &Path, cause: &io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {verb}: {cause}")).at(&Location::of_path(path))
}

impl Objects<'_> {
    fn path(self, digest: &Digest) -> PathBuf {
        self.0.join(OBJECTS).join(hex(digest)).with_extension(EXTENSION)
    }

    fn lock_file(self) -> io::Result<File> {
        File::options().read(true).append(true).create(true).open(self.0.join(WRITERS))
    }

    /// Has `fill` write a file of `kind` beside the objects, and tell its digest. That holds up no one else.
    pub fn write(
        self,
        kind: Kind,
        fill: impl FnOnce(&mut dyn Write) -> Result<Digest>,
    ) -> Result<Pending> {
        let prepare = || {
            let lock = self.lock_file()?;
            lock.lock_shared()?;
            [OBJECTS, PENDING].iter().try_for_each(|name| fs::create_dir_all(self.0.join(name)))?;
            let folder =
                tempfile::Builder::new().prefix(PENDING_PREFIX).tempdir_in(self.0.join(PENDING))?;
            Ok((lock, folder))
        };
        let failed = |cause| io_error("write to the store", self.0, &cause);
        let (lock, folder) = prepare().map_err(failed)?;
        let is_secret = kind == Kind::SecretKey;
        let mode = if is_secret { WriteMode::default().private() } else { WriteMode::default() };
        let path = folder.path().join("object");
        let digest = write_atomically(&path, mode, fill)?;
        let bytes = fs::metadata(&path).map_err(failed)?.len();
        Ok(Pending { digest, bytes, path, _folder: folder, _lock: lock })
    }

    /// Moves `pending` among the objects. It replaces its equal, which mends one that was damaged.
    pub fn admit(self, pending: &Pending) -> Result<()> {
        fs::rename(&pending.path, self.path(&pending.digest))
            .map_err(|cause| io_error("write to the store", self.0, &cause))?;
        // The object must outlast a power cut before its row does, where the system can sync a folder.
        File::open(self.0.join(OBJECTS)).and_then(|folder| folder.sync_all()).ok();
        Ok(())
    }

    /// The object `digest`. It stays readable if it is removed meanwhile.
    pub fn open(self, digest: &Digest) -> Result<Reader<'static>> {
        let reader = Reader::open(&self.path(digest))?;
        match reader.digest() == *digest {
            true => Ok(reader),
            false => Err(reader.malformed("it is not the object that its name stands for")),
        }
    }

    /// Removes the object `digest`, if it can. A later sweep tries again.
    pub fn remove(self, digest: &Digest) {
        fs::remove_file(self.path(digest)).ok();
    }

    /// The digests of all objects. Files with other names are not the store's.
    pub fn digests(self) -> HashSet<Digest> {
        let digest = |path: PathBuf| {
            let digest = *blake3::Hash::from_hex(path.file_stem()?.to_str()?).ok()?.as_bytes();
            (path == self.path(&digest)).then_some(digest)
        };
        children(&self.0.join(OBJECTS)).filter_map(digest).collect()
    }

    /// Removes what killed writers left pending, unless a writer is at work.
    pub fn remove_abandoned(self) {
        let Ok(lock) = self.lock_file() else { return };
        if lock.try_lock().is_ok() {
            let is_own = |path: &PathBuf| {
                path.file_name()
                    .is_some_and(|name| name.to_string_lossy().starts_with(PENDING_PREFIX))
            };
            for folder in children(&self.0.join(PENDING)).filter(is_own) {
                fs::remove_dir_all(folder).ok();
            }
            // A process that forked meanwhile shares the lock, and closing alone would not free it.
            lock.unlock().ok();
        }
    }
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
