//! The count of flooded decryptions under one secret key, which must not pass what the noise was sized for.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use ringfold_ckks::Identity;
use ringfold_ir::{Error, ErrorKind, Location, Result};
use ringfold_runtime::files::Hex;

/// The decryptions that a secret key has left.
pub(super) struct Allowance {
    key: Identity,
    limit: u64,
    spent: AtomicU64,
    /// A file with a line `KEY COUNT` for each use, which processes share under a lock.
    ledger: Option<PathBuf>,
}

impl Allowance {
    pub(super) fn new(key: Identity, limit: u64, ledger: Option<PathBuf>) -> Self {
        Self { key, limit, spent: AtomicU64::new(0), ledger }
    }

    /// What is left, as of the last use here.
    pub(super) fn left(&self) -> u64 {
        self.limit.saturating_sub(self.spent.load(Ordering::SeqCst))
    }

    /// Takes `count` decryptions, or none.
    pub(super) fn spend(&self, count: u64) -> Result<()> {
        let after = |spent: u64| spent.checked_add(count).filter(|&total| total <= self.limit);
        let is_allowed = match &self.ledger {
            None => self.spent.fetch_update(Ordering::SeqCst, Ordering::SeqCst, after).is_ok(),
            Some(path) => self.enter(path, count, after).map_err(|cause| {
                Error::new(ErrorKind::Io, format!("cannot count this decryption: {cause}"))
                    .at(&Location::of_path(path))
            })?,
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

    /// Writes `count` into the ledger, if `after` allows it on top of what is there.
    fn enter(
        &self,
        path: &Path,
        count: u64,
        after: impl Fn(u64) -> Option<u64>,
    ) -> io::Result<bool> {
        // A child would inherit the open file, and keep its lock.
        let _delay = ringfold_sync::delay_forks();
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        file.lock()?;
        let (key, mut text) = (Hex::from(self.key).to_string(), String::new());
        file.read_to_string(&mut text)?;
        let spent = decryptions_in(&text)?.get(key.as_str()).copied().unwrap_or(0);
        let total = after(spent);
        self.spent.store(total.unwrap_or(spent), Ordering::SeqCst);
        if total.is_some() {
            file.write_all(format!("{key} {count}\n").as_bytes())?;
            file.sync_all()?;
        }
        Ok(total.is_some())
    }
}

/// The decryptions that the `text` of a ledger counts for each key.
pub(crate) fn decryptions_in(text: &str) -> io::Result<BTreeMap<&str, u64>> {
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
