//! Keeps the keys folder within its quota.
//!
//! Room is made at the cost of the token that holds the most, the new upload included, and its least recently used keys
//! go first. So a token that uploads a flood of keys evicts its own. An upload that is under way gives way only to a token
//! that would still hold less, so claims alone keep nobody out.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::fault::{Code, Outcome};
use crate::key_folder::{KEYS, KeyFolder, PART, has_ending, is_locked, name_of, unless_gone};
use crate::tokens::Owner;

/// An upload that has been silent for so long may be evicted.
const IDLE_UPLOAD: Duration = Duration::from_secs(60);
/// The least that a file counts for, which bounds the number of files.
const LEAST_BYTES: u64 = 4096;
/// The most unfinished uploads of one token. Its idle ones go when it has so many.
const MOST_UPLOADS: usize = 1024;

struct Held {
    owner: Owner,
    path: PathBuf,
    /// An upload counts with the length that it will have.
    bytes: u64,
    used: SystemTime,
    may_go: bool,
}

impl Held {
    fn of(owner: Owner, path: PathBuf) -> Option<Self> {
        let file = path.metadata().ok()?;
        let used = file.modified().ok()?;
        let (bytes, may_go) = if has_ending(&path, PART) {
            let is_idle = used.elapsed().is_ok_and(|silent| silent > IDLE_UPLOAD);
            (name_of(&path).split('.').nth(2)?.parse().ok()?, is_idle && !is_locked(&path))
        } else {
            has_ending(&path, KEYS).then_some((file.len(), true))?
        };
        Some(Self { owner, path, bytes: bytes.max(LEAST_BYTES), used, may_go })
    }
}

fn held(folder: &KeyFolder) -> Vec<Held> {
    folder.everything().filter_map(|(owner, path)| Held::of(owner, path)).collect()
}

/// The bytes that count against the quota.
pub fn used_bytes(folder: &KeyFolder) -> u64 {
    held(folder).iter().map(|own| own.bytes).sum()
}

/// Makes room for an upload of `bytes`, and the empty file `part` that claims it. Gives the number of files that went.
pub fn reserve(
    folder: &KeyFolder,
    quota: u64,
    (owner, part, bytes): (Owner, &Path, u64),
) -> Outcome<u64> {
    // One thread of one replica at a time counts and claims.
    let turn = File::create(folder.root.join(".lock"))?;
    turn.lock()?;
    if part.exists() {
        return Ok(0);
    }
    let all = held(folder);
    let uploads =
        Vec::from_iter(all.iter().filter(|it| it.owner == owner && has_ending(&it.path, PART)));
    if uploads.len() >= MOST_UPLOADS {
        let busy = || Code::BUSY.because("this token has too many unfinished uploads");
        let idle = uploads.iter().find(|upload| upload.may_go).ok_or_else(busy)?;
        unless_gone(fs::remove_file(&idle.path))?;
    }
    let victims = victims(all, quota, (owner, bytes.max(LEAST_BYTES)))
        .ok_or_else(|| Code::FULL.because("the room for keys is taken by unfinished uploads"))?;
    victims.iter().try_for_each(|path| unless_gone(fs::remove_file(path)))?;
    File::create_new(part)?;
    Ok(victims.len() as u64)
}

/// What must go so that the `new` bytes of an owner fit, if they can.
fn victims(mut held: Vec<Held>, quota: u64, new: (Owner, u64)) -> Option<Vec<PathBuf>> {
    let mut shares = HashMap::from([new]);
    held.iter().for_each(|own| *shares.entry(own.owner).or_default() += own.bytes);
    let mut victims = Vec::new();
    while shares.values().sum::<u64>() > quota {
        // Nobody gives way to an owner who already holds more.
        let least = shares[&new.0] - new.1;
        let candidates = held.iter().enumerate();
        let candidates = candidates.filter(|(_, own)| {
            shares[&own.owner] >= if own.may_go { least } else { shares[&new.0] + 1 }
        });
        let rank = |own: &Held| (shares[&own.owner], own.may_go, std::cmp::Reverse(own.used));
        let victim = held.swap_remove(candidates.max_by_key(|(_, own)| rank(own))?.0);
        shares.entry(victim.owner).and_modify(|share| *share -= victim.bytes);
        victims.push(victim.path);
    }
    Some(victims)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The names that go for one more byte of `owner`, from files of one byte that are given oldest first.
    fn evicted(files: &[(u8, &str)], owner: u8) -> Option<Vec<String>> {
        let held = files.iter().zip(0..).map(|(&(owner, name), age)| Held {
            owner: Owner([owner; 16]),
            path: name.into(),
            bytes: 1,
            used: SystemTime::UNIX_EPOCH + Duration::from_secs(age),
            may_go: name != "upload",
        });
        let victims = victims(held.collect(), files.len() as u64, (Owner([owner; 16]), 1))?;
        Some(victims.iter().map(|path| name_of(path).into()).collect())
    }

    #[test]
    fn the_largest_holder_loses_its_oldest_keys() {
        let files = [(1, "a"), (2, "b"), (2, "c")];
        assert_eq!(evicted(&files, 2).unwrap(), ["b"]);
        assert_eq!(evicted(&files, 3).unwrap(), ["b"]);
        assert_eq!(evicted(&files[..2], 2).unwrap(), ["b"]);
        assert_eq!(evicted(&files[..2], 3).unwrap(), ["a"]);
    }

    #[test]
    fn unfinished_uploads_do_not_push_out_a_smaller_holder() {
        assert_eq!(evicted(&[(1, "a"), (2, "upload"), (2, "upload")], 2), None);
        assert_eq!(evicted(&[(1, "a"), (2, "upload"), (2, "upload")], 3).unwrap(), ["upload"]);
        assert_eq!(evicted(&[(1, "upload"), (2, "upload")], 3), None);
    }
}
