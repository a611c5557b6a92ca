//! The count of flooded decryptions under one secret key, which must not pass what the noise was sized for.
//!
//! A ledger is a file with a line `KEY COUNT` for each use, which processes share under a lock. A key has one in the
//! user's folder for state, named by its identity, so every copy of the key shares it. A key's file has another beside
//! it, which goes with it to other machines. The larger count holds, and each use brings both up to it.
//!
//! WebAssembly with no system has no files. There a key's decryptions are counted by the client that made it, in memory,
//! and a client that is given the key refuses every flooded decryption.

use std::collections::BTreeMap;
use std::env::var_os;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use ringfold_ckks::Identity;
use ringfold_files::Hex;
use ringfold_ir::{Error, ErrorKind, Location, Result};

/// Whether the target has files, and processes that could share them.
pub(crate) const HAS_LEDGERS: bool = !cfg!(all(target_family = "wasm", target_os = "unknown"));

const EXTENSION: &str = ".decryptions";
const CHOOSE_A_FOLDER: &str =
    "Set RINGFOLD_STATE to a folder that you can write to, and that lasts.";

/// The decryptions that a secret key has left.
pub(crate) struct Allowance {
    limit: u64,
    spent: AtomicU64,
    /// None for a key that never leaves its client.
    ledgers: Option<Ledgers>,
    /// The process that counts for such a key. A forked child has none of its decryptions.
    process: u32,
}

impl Allowance {
    pub(crate) fn new(limit: u64, ledgers: Option<Ledgers>) -> Self {
        // A fault is reported by the first decryption, which a client that only encrypts never makes.
        let spent = ledgers.as_ref().and_then(|own| own.enter(0, limit).ok()).unwrap_or(0);
        Self { limit, spent: AtomicU64::new(spent), ledgers, process: process() }
    }

    /// What is left, as of the last use here.
    pub(crate) fn left(&self) -> u64 {
        let is_counted =
            if self.ledgers.is_some() { HAS_LEDGERS } else { self.process == process() };
        if is_counted { self.limit.saturating_sub(self.spent.load(SeqCst)) } else { 0 }
    }

    /// Takes `count` decryptions, or none.
    pub(crate) fn spend(&self, count: u64) -> Result<()> {
        let after = |spent: u64| spent.checked_add(count).filter(|&total| total <= self.limit);
        let is_allowed = match &self.ledgers {
            None => self.spent.fetch_update(SeqCst, SeqCst, after).is_ok(),
            Some(ledgers) => {
                let before = ledgers.enter(count, self.limit)?;
                self.spent.fetch_max(after(before).unwrap_or(before), SeqCst);
                after(before).is_some()
            }
        };
        if is_allowed {
            return Ok(());
        }
        let message = format!(
            "the noise flooding is sized for {} decryptions with one secret key; {} are left, and this needs {count}",
            self.limit,
            self.left()
        );
        Err(Error::new(ErrorKind::Limit, message)
            .note("Make new keys, or compile for more decryptions."))
    }
}

fn process() -> u32 {
    if cfg!(target_family = "wasm") { 0 } else { std::process::id() }
}

/// Where the decryptions of one key are counted.
pub(crate) struct Ledgers {
    key: String,
    beside: Option<PathBuf>,
}

impl Ledgers {
    /// Those of `key`, which was read from `file` if there is one.
    pub(crate) fn new(key: Identity, file: Option<&Path>) -> Self {
        let beside = file.map(|path| {
            let mut name = path.canonicalize().unwrap_or_else(|_| path.into()).into_os_string();
            name.push(EXTENSION);
            name.into()
        });
        Self { key: Hex::from(key).to_string(), beside }
    }

    /// Carries the count beside the key's file over to its identity, for a key that is parted from its file.
    pub(crate) fn carry_over(&self) {
        if self.beside.as_deref().is_some_and(Path::exists) {
            // A folder that cannot be written refuses the first decryption too.
            self.enter(0, 0).ok();
        }
    }

    /// Adds `count` unless the sum would pass `limit`, and returns the count before that.
    fn enter(&self, count: u64, limit: u64) -> Result<u64> {
        let beside = self.beside.as_deref().filter(|path| count > 0 || path.exists());
        let folder = state_folder()?.join("decryptions");
        let own = folder.join(self.key.clone() + EXTENSION);
        if count == 0 && beside.is_none() && !own.exists() {
            return Ok(0);
        }
        let opened = fs::create_dir_all(&folder).and_then(|()| Ledger::lock(&own));
        let mut ledgers = vec![opened.map_err(|cause| failed(&own, cause).note(CHOOSE_A_FOLDER))?];
        // A key may lie in a folder that is only for reading.
        let unwritable = [io::ErrorKind::PermissionDenied, io::ErrorKind::ReadOnlyFilesystem];
        let mut before = 0;
        if let Some(path) = beside {
            match Ledger::lock(path) {
                Ok(ledger) => ledgers.push(ledger),
                Err(cause) if !unwritable.contains(&cause.kind()) => {
                    return Err(failed(path, cause));
                }
                Err(_) if !path.exists() => {}
                Err(_) => before = self.count_in(path, fs::read_to_string(path))?,
            }
        }
        let read = |own: &Ledger<'_>| self.count_in(own.path, io::read_to_string(&own.file));
        let counts = ledgers.iter().map(read).collect::<Result<Vec<_>>>()?;
        let before = counts.iter().copied().fold(before, u64::max);
        let total = before.checked_add(count).filter(|&total| total <= limit).unwrap_or(before);
        for (Ledger { file, path }, own) in ledgers.iter_mut().zip(counts).filter(|it| it.1 < total)
        {
            let written = file.write_all(format!("{} {}\n", self.key, total - own).as_bytes());
            written.and_then(|()| file.sync_all()).map_err(|cause| failed(path, cause))?;
        }
        Ok(before)
    }

    fn count_in(&self, path: &Path, text: io::Result<String>) -> Result<u64> {
        let count = text.and_then(|text| Ok(decryptions_in(&text)?.remove(&*self.key)));
        count.map(Option::unwrap_or_default).map_err(|cause| failed(path, cause))
    }
}

/// A ledger that is locked.
struct Ledger<'a> {
    file: File,
    path: &'a Path,
}

impl<'a> Ledger<'a> {
    fn lock(path: &'a Path) -> io::Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(path)?;
        file.lock().map(|()| Self { file, path })
    }
}

impl Drop for Ledger<'_> {
    fn drop(&mut self) {
        // Closing would leave the lock with any child that was forked meanwhile.
        self.file.unlock().ok();
    }
}

fn failed(path: &Path, cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot count this decryption: {cause}"))
        .at(&Location::of_path(path))
}

/// `RINGFOLD_STATE`, or else `ringfold` in the user's folder for state.
fn state_folder() -> Result<PathBuf> {
    if !HAS_LEDGERS {
        let message = "cannot count this decryption: there are no files to keep the key's count in";
        return Err(Error::new(ErrorKind::Io, message)
            .note("Here only the client that made a key can decrypt flooded results with it."));
    }
    let named = |name| var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let users = || {
        let chosen = named("XDG_STATE_HOME").or_else(|| named("LOCALAPPDATA"));
        chosen.or_else(|| Some(std::env::home_dir()?.join(".local/state")))
    };
    named("RINGFOLD_STATE").or_else(|| Some(users()?.join("ringfold"))).ok_or_else(|| {
        Error::new(ErrorKind::Io, "cannot count this decryption: there is no home folder")
            .note(CHOOSE_A_FOLDER)
    })
}

/// The decryptions that the `text` of a ledger counts for each key.
pub fn decryptions_in(text: &str) -> io::Result<BTreeMap<&str, u64>> {
    let mut spent = BTreeMap::<_, u64>::new();
    for (line, number) in text.lines().zip(1..) {
        let entry = line.split_once(' ').and_then(|(key, n)| Some((key, n.parse::<u64>().ok()?)));
        let (key, count) =
            entry.ok_or_else(|| io::Error::other(format!("line {number} is damaged")))?;
        let total = spent.entry(key).or_default();
        *total = total.saturating_add(count);
    }
    Ok(spent)
}
