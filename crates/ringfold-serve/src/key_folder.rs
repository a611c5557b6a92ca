//! The folder of clients' keys. It is all the state that outlives a process, and all that replicas share.
//!
//! | Path | Holds |
//! | --- | --- |
//! | `OWNER/KEY.PLAN.keys` | Keys that passed every check. `PLAN` is a hash of their list, and the file's time is that of their last use |
//! | `OWNER/KEY.UPLOAD.LENGTH.part` | An upload so far, which its writer keeps locked |
//! | `OWNER/JOB.job/` | A [job](crate::jobs) |
//!
//! Every name is made here from numbers, so no request can choose a path.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ringfold_ckks::KeyPlan;
use ringfold_files::{Hex, KeyList, Kind, Reader, StoredParameters};
use ringfold_ir::{Error, ErrorKind, Location, Result};
use serde::Deserialize;
use tempfile::TempDir;

use crate::tokens::Owner;

/// Room for a file's header.
pub const HEADER_BYTES: u64 = 1 << 20;

pub const KEYS: &str = "keys";
pub const PART: &str = "part";
pub const JOB: &str = "job";

/// One secret key's place in the folder.
#[derive(Clone, Copy, PartialEq)]
pub struct Holder {
    pub owner: Owner,
    pub key: Hex<16>,
}

/// An open file of keys. It stays readable if it is evicted meanwhile.
pub struct StoredKeys {
    pub reader: Reader<'static>,
    pub path: PathBuf,
}

pub struct KeyFolder {
    pub root: PathBuf,
    _temporary: Option<TempDir>,
}

impl KeyFolder {
    /// The folder at `path`, which is made if it is absent, or else a temporary one.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let open = || match path {
            Some(path) => {
                make_private(path)?;
                tempfile::tempfile_in(path)?;
                Ok(Self { root: path.into(), _temporary: None })
            }
            None => tempfile::Builder::new()
                .prefix("ringfold-keys-")
                .tempdir()
                .map(|own| Self { root: own.path().into(), _temporary: Some(own) }),
        };
        open().map_err(|cause| {
            Error::new(ErrorKind::Io, format!("keys cannot be kept here: {cause}"))
                .at(&Location::of_path(path.unwrap_or(&std::env::temp_dir())))
        })
    }

    pub fn of_owner(&self, owner: Owner) -> PathBuf {
        self.root.join(owner.to_string())
    }

    pub fn keys_path(&self, Holder { owner, key }: Holder, plan: &KeyPlan) -> PathBuf {
        let list = Vec::from_iter(plan.iter().map(|(kind, depth)| (kind.name(), depth)));
        let hash = blake3::hash(serde_json::json!(list).to_string().as_bytes()).to_hex();
        self.of_owner(owner).join(format!("{key}.{}.{KEYS}", &hash[..16]))
    }

    pub fn part_path(&self, holder: Holder, upload: Hex<16>, length: u64) -> PathBuf {
        self.of_owner(holder.owner).join(format!("{}.{upload}.{length}.{PART}", holder.key))
    }

    /// The bytes that have arrived of `upload`.
    pub fn offset(&self, holder: Holder, upload: Hex<16>) -> u64 {
        let mut parts = self.starting(holder.owner, format!("{}.{upload}.", holder.key));
        parts.next().and_then(|path| path.metadata().ok()).map_or(0, |file| file.len())
    }

    /// Keys of `holder` that have all those of `plan`. That counts as a use of them.
    pub fn find(&self, holder: Holder, plan: &KeyPlan) -> Option<StoredKeys> {
        let open = |path: PathBuf| {
            let file = File::open(&path).ok()?;
            let reader = Reader::from_file(file.try_clone().ok()?, "the stored keys").ok()?;
            check_header(&reader, holder.key, plan).ok()?;
            file.set_modified(SystemTime::now()).ok();
            Some(StoredKeys { reader, path })
        };
        // Keys that were made for another model, or an earlier version, may serve too.
        open(self.keys_path(holder, plan))
            .or_else(|| self.files_of(holder).filter(|path| has_ending(path, KEYS)).find_map(open))
    }

    pub fn delete(&self, holder: Holder) -> io::Result<()> {
        self.files_of(holder).try_for_each(|path| unless_gone(fs::remove_file(path)))
    }

    fn files_of(&self, holder: Holder) -> impl Iterator<Item = PathBuf> {
        self.starting(holder.owner, format!("{}.", holder.key))
    }

    fn starting(&self, owner: Owner, prefix: String) -> impl Iterator<Item = PathBuf> {
        entries(&self.of_owner(owner)).filter(move |path| name_of(path).starts_with(&prefix))
    }

    /// What the service has made, of all owners. Anything else in the folder is left alone.
    pub fn everything(&self) -> impl Iterator<Item = (Owner, PathBuf)> {
        let owners = entries(&self.root).filter_map(|path| Some((identity(name_of(&path))?, path)));
        let all = owners.flat_map(|(id, path)| entries(&path).map(move |it| (Owner(id.0), it)));
        all.filter(|(_, path)| name_of(path).split('.').next().and_then(identity).is_some())
    }
}

/// Refuses a container, which begins with `start`, whose header has over `most` bytes. Reading a header takes many times its size.
pub fn check_header_size(start: &[u8], most: u64) -> Result<()> {
    match start.first_chunk().map(|length| u64::from_le_bytes(*length)) {
        // A length past that is no container's, which the reader says better.
        Some(length) if length > most && length <= u32::MAX.into() => Err(Error::new(
            ErrorKind::Limit,
            format!("the file's header has {length} bytes, and may have {most}"),
        )),
        _ => Ok(()),
    }
}

/// Refuses a file that does not claim to have all the keys of `plan` for the secret key `key`.
pub fn check_header(reader: &Reader<'_>, key: Hex<16>, plan: &KeyPlan) -> Result<()> {
    #[derive(Deserialize)]
    struct Header {
        parameters: Option<StoredParameters>,
        secret_id: Option<Hex<16>>,
        keys: KeyList,
    }
    reader.expect(Kind::EvaluationKeys)?;
    let Header { parameters, secret_id, keys } = reader.description()?;
    let refuse = |message: String| Err(Error::new(ErrorKind::Input, message));
    let needed = plan.parameters();
    if let Some(StoredParameters(found)) = parameters.filter(|own| own.0 != *needed) {
        return refuse(format!("the keys are for {found}, and the model has {needed}"));
    }
    if let Some(found) = secret_id.filter(|&found| found != key) {
        return refuse(format!("the keys are those of the secret key {found}, not of {key}"));
    }
    let held = keys.plan(needed).map_err(|cause| reader.malformed(cause))?;
    let held = std::collections::BTreeMap::from_iter(held.iter());
    match plan.iter().find(|(kind, depth)| held.get(kind).is_none_or(|own| own > depth)) {
        Some((kind, depth)) => refuse(format!("the keys lack the {kind} for depth {depth}")),
        None => Ok(()),
    }
}

/// The 16 bytes that `text` gives as 32 lower-case hexadecimal digits.
pub fn identity(text: &str) -> Option<Hex<16>> {
    serde_json::from_value(text.into()).ok()
}

pub fn random_identity() -> io::Result<Hex<16>> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|cause| io::Error::other(cause.to_string()))?;
    Ok(Hex(bytes))
}

/// Makes the folder `path` and those above it, for this user alone.
pub fn make_private(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Whether a living process, on any replica, has locked the file at `path`.
pub fn is_locked(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

/// The outcome of a removal, in which it is no fault that another was quicker.
pub fn unless_gone(removal: io::Result<()>) -> io::Result<()> {
    removal.or_else(|cause| (cause.kind() == io::ErrorKind::NotFound).then_some(()).ok_or(cause))
}

pub fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|own| own == ending)
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
