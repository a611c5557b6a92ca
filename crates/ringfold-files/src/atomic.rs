//! Writing a file so that its name always has the old content or the new, whole.
//!
//! The content goes to a temporary file in the same folder, is synced, and is renamed. On Linux that file has no name
//! until it is complete, so a writer that is killed leaves no part of it behind.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use ringfold_ir::{Error, ErrorKind, Location, Result};
use tempfile::{Builder, TempPath};

use crate::{KIND, Kind};

/// The symbolic links that are followed to the file that is replaced.
const MAX_LINKS: usize = 40;

/// How a file is created. The default replaces an old one, and keeps its permissions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct WriteMode {
    keeps_old: bool,
    is_private: bool,
    is_owner_only: bool,
}

impl WriteMode {
    /// Unless `overwrite` is set, fails where the file exists, even if it appears during the write.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { keeps_old: !overwrite, ..self }
    }

    /// For secrets: only the owner can read the file (mode 0600), and no buffer keeps a copy of its content.
    pub fn private(self) -> Self {
        Self { is_private: true, ..self.owner_only() }
    }

    /// For results: only the owner can read the file (mode 0600), whatever the permissions of one that it replaces.
    pub fn owner_only(self) -> Self {
        Self { is_owner_only: true, ..self }
    }
}

/// Gives `path` what `fill` writes, or on any failure leaves it as it was.
///
/// A symbolic link is written through. A device or a pipe cannot be replaced, so it is written directly.
/// Only a [private](WriteMode::private) write replaces a secret key.
pub fn write_atomically<T>(
    path: &Path,
    mode: WriteMode,
    fill: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    let place = Location::of_path(path);
    let failed = |cause| write_error(cause).at(&place);
    let fill = |file: &File| {
        let mut out = BufWriter::with_capacity(if mode.is_private { 0 } else { 1 << 16 }, file);
        let value = fill(&mut out).map_err(|fault| fault.at(&place))?;
        out.flush().map(|()| value).map_err(failed)
    };
    let old = fs::metadata(path).ok();
    match &old {
        Some(old) if old.is_dir() => return Err(failed(io::ErrorKind::IsADirectory.into())),
        Some(old) if !old.is_file() => {
            return fill(&File::options().write(true).open(path).map_err(failed)?);
        }
        Some(_) if mode.keeps_old => return Err(failed(io::ErrorKind::AlreadyExists.into())),
        Some(_) if !mode.is_private && holds_secret_key(path) => {
            return Err(failed(io::Error::other("it holds a secret key, which would be lost")));
        }
        _ => {}
    }
    let target = link_target(path).map_err(failed)?;
    let folder = target.parent().filter(|folder| *folder != Path::new("")).unwrap_or(".".as_ref());
    let pending = Pending::new(folder, mode).map_err(failed)?;
    if let Some(old) = old.filter(|_| !mode.is_owner_only) {
        // Some file systems have no permissions to keep.
        pending.file.set_permissions(old.permissions()).ok();
    }
    let value = fill(&pending.file)?;
    pending.finish(folder, &target, mode).map_err(failed)?;
    Ok(value)
}

/// Whether the file starts as a secret key's does, however the rest of it has fared.
fn holds_secret_key(path: &Path) -> bool {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(80).read_to_end(&mut start)).ok();
    String::from_utf8_lossy(&start).contains(&format!("\"{KIND}\":\"{}\"", Kind::SecretKey.name()))
}

/// A failure to write, in words.
pub(crate) fn write_error(cause: io::Error) -> Error {
    let message = match cause.kind() {
        io::ErrorKind::AlreadyExists => "the file exists, and was left as it is".into(),
        _ => format!("cannot write the file: {cause}"),
    };
    Error::wrap(ErrorKind::Io, io::Error::new(cause.kind(), message))
}

/// The file that `path` leads to, which need not exist.
fn link_target(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(next) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(next);
    }
    Err(io::Error::other("its symbolic links go round in a circle"))
}

/// A file that is being written. Dropping it removes it.
struct Pending {
    file: File,
    name: Option<TempPath>,
}

impl Pending {
    fn new(folder: &Path, mode: WriteMode) -> io::Result<Self> {
        let bits = if mode.is_owner_only { 0o600 } else { 0o666 };
        if let Some(file) = nameless::create(folder, bits) {
            return Ok(Self { file, name: None });
        }
        let mut options = File::options();
        options.write(true).create_new(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, bits);
        let (file, name) = names().make_in(folder, |name| options.open(name))?.into_parts();
        Ok(Self { file, name: Some(name) })
    }

    fn finish(self, folder: &Path, target: &Path, mode: WriteMode) -> io::Result<()> {
        self.file.sync_all()?;
        let link = || names().make_in(folder, |name| nameless::link(&self.file, name));
        let name = match self.name {
            Some(name) => name,
            None => link()?.into_temp_path(),
        };
        if mode.keeps_old { name.persist_noclobber(target) } else { name.persist(target) }?;
        // This makes the new name outlast a power cut, where the system can sync a folder.
        File::open(folder).and_then(|folder| folder.sync_all()).ok();
        Ok(())
    }
}

fn names() -> Builder<'static, 'static> {
    let mut names = Builder::new();
    names.prefix(".ringfold-").suffix(".tmp");
    names
}

/// Files that get a name only when they are whole.
#[cfg(target_os = "linux")]
mod nameless {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::{File, Path, PathBuf, io};

    pub fn create(folder: &Path, bits: u32) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(bits)).ok()?);
        handle(&file).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn handle(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    use super::{File, Path, io};

    pub fn create(_: &Path, _: u32) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
