//! The store's SQLite file: one row for each name.
//!
//! It keeps a rollback journal, so a reader's lock holds off every commit and a writer's lock holds off other writers.
//! Each row has a checksum, since SQLite keeps none.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ringfold_files::{Digest, FORMAT_VERSION, Kind, check_version};
use ringfold_ir::{Error, ErrorKind, Result};
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row, TransactionBehavior, params};

use super::Artifact;

/// "RFAS", which marks the file as a store's index.
const APPLICATION_ID: i64 = 0x5246_4153;
const SCHEMA: &str = "CREATE TABLE artifacts (name TEXT PRIMARY KEY, kind TEXT NOT NULL, digest BLOB NOT NULL, \
                      bytes INTEGER NOT NULL, stored_at INTEGER NOT NULL, checksum BLOB NOT NULL) WITHOUT ROWID";
const SELECT: &str = "SELECT name, kind, digest, bytes, stored_at, checksum FROM artifacts";
/// How long another process's lock is waited for. Locks are never held while an object is read or written.
const PATIENCE: Duration = Duration::from_secs(60);

/// The index, under a lock.
pub(super) struct Index<'a>(&'a Connection);

/// What a transaction may do.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
    /// Write, and make the file if there is none.
    Create,
}

/// Runs `work` in one transaction, on a connection of its own, so that no thread or forked process shares one.
pub(super) fn transact<T>(
    path: &Path,
    access: Access,
    work: impl FnOnce(&Index<'_>) -> Result<T>,
) -> Result<T> {
    // SQLite keeps its mutexes and its record of file locks for the whole process, and a child would inherit both.
    let _delay = ringfold_sync::delay_forks();
    let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    flags.set(OpenFlags::SQLITE_OPEN_CREATE, access == Access::Create);
    let mut connection = Connection::open_with_flags(path, flags).map_err(fault)?;
    connection.busy_timeout(PATIENCE).map_err(fault)?;
    // With `EXTRA` a commit outlasts a power cut, which it must before an object is removed.
    let settings =
        "PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON; PRAGMA synchronous = EXTRA";
    connection.execute_batch(settings).map_err(fault)?;
    let behavior = match access {
        Access::Read => TransactionBehavior::Deferred,
        Access::Write | Access::Create => TransactionBehavior::Immediate,
    };
    let transaction = connection.transaction_with_behavior(behavior).map_err(fault)?;
    let value = work(&Index(&transaction))?;
    transaction.commit().map_err(fault)?;
    Ok(value)
}

impl Index<'_> {
    /// Whether the file has nothing in it yet. One that has must be an index that this release reads.
    pub fn is_blank(&self) -> Result<bool> {
        let pragma = |name| self.0.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        let schema = self.0.prepare("SELECT sql FROM sqlite_schema").and_then(|mut query| {
            query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<String>>>()
        });
        match (pragma("application_id").map_err(fault)?, schema.map_err(fault)?) {
            (0, schema) if schema.is_empty() => Ok(true),
            (APPLICATION_ID, schema) => {
                check_version(pragma("user_version").map_err(fault)?.try_into().unwrap_or(0))?;
                // Triggers and views of someone else's making must never run.
                if schema == [SCHEMA] { Ok(false) } else { Err(damaged("its tables have changed")) }
            }
            _ => {
                Err(Error::new(ErrorKind::Input, "this database is not an artifact store's index"))
            }
        }
    }

    /// Makes a blank file an index.
    pub fn create(&self) -> Result<()> {
        let marks = format!(
            "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}"
        );
        self.0.execute_batch(&format!("{SCHEMA}; {marks}")).map_err(fault)
    }

    /// The row of `name`.
    pub fn find(&self, name: &str) -> Result<Option<Artifact>> {
        let found = self.select("WHERE name = ?1", [name])?.pop();
        match found {
            Some(found) if found.name != name => Err(damaged("its rows are out of order")),
            found => Ok(found),
        }
    }

    /// Every row, in order of name, after a check of the whole file.
    pub fn all(&self) -> Result<Vec<Artifact>> {
        let verdict =
            self.0.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0));
        if verdict.map_err(fault)? != "ok" {
            return Err(damaged("SQLite's check of it fails"));
        }
        self.select("ORDER BY name", [])
    }

    /// Whether any name has the object `digest`.
    pub fn refers_to(&self, digest: &Digest) -> Result<bool> {
        Ok(!self.select("WHERE digest = ?1 LIMIT 1", [digest])?.is_empty())
    }

    /// Adds the row of `artifact`, in place of any other of its name.
    pub fn insert(&self, artifact: &Artifact) -> Result<()> {
        let Artifact { name, kind, digest, bytes, stored_at } = artifact;
        let (kind, bytes) = (kind.name(), *bytes as i64);
        let seconds = stored_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64;
        let checksum = checksum(name, kind, digest, [bytes, seconds]);
        let statement = "INSERT OR REPLACE INTO artifacts VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        let row = params![name, kind, digest, bytes, seconds, checksum];
        self.0.execute(statement, row).map(drop).map_err(fault)
    }

    /// Removes the row of `name`.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.0.execute("DELETE FROM artifacts WHERE name = ?1", [name]).map(drop).map_err(fault)
    }

    fn select(&self, clause: &str, values: impl Params) -> Result<Vec<Artifact>> {
        let mut query = self.0.prepare(&format!("{SELECT} {clause}")).map_err(fault)?;
        let rows = query.query_map(values, |row| Ok(artifact(row))).map_err(fault)?;
        rows.map(|row| row.map_err(fault)?).collect()
    }
}

/// The time now, in the whole seconds that a row keeps.
pub(super) fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs())
}

fn artifact(row: &Row<'_>) -> Result<Artifact> {
    let (name, kind, digest, bytes, seconds, stored): (String, String, Digest, i64, i64, Digest) =
        row.try_into().map_err(fault)?;
    let stored_at = UNIX_EPOCH.checked_add(Duration::from_secs(seconds as u64));
    let stored_at =
        stored_at.filter(|_| stored == checksum(&name, &kind, &digest, [bytes, seconds]));
    let stored_at = stored_at.ok_or_else(|| damaged("a row does not match its checksum"))?;
    let kind = Kind::from_name(&kind).ok_or_else(|| {
        Error::new(ErrorKind::Input, format!("the artifact {name:?} is of an unknown kind"))
            .note("A newer release of Ringfold may read it.")
    })?;
    Ok(Artifact { name, kind, digest, bytes: bytes as u64, stored_at })
}

fn checksum(name: &str, kind: &str, digest: &Digest, numbers: [i64; 2]) -> Digest {
    let numbers = numbers.map(i64::to_le_bytes);
    let fields = [digest, numbers.as_flattened(), kind.as_bytes(), b"\0", name.as_bytes()];
    blake3::hash(&fields.concat()).into()
}

/// The error for an index that cannot be trusted.
pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Input, format!("the store's index is damaged: {cause}"))
        .note("Restore it from a copy. Each file in objects/ can still be loaded on its own.")
}

fn fault(cause: rusqlite::Error) -> Error {
    use ErrorCode::*;
    match cause.sqlite_error_code() {
        Some(DatabaseBusy | DatabaseLocked) => Error::new(
            ErrorKind::Io,
            format!("another process has kept the store locked for {} s", PATIENCE.as_secs()),
        ),
        Some(
            DiskFull | SystemIoFailure | CannotOpen | ReadOnly | PermissionDenied | OutOfMemory,
        ) => Error::new(ErrorKind::Io, format!("the store's index cannot be used: {cause}")),
        _ => damaged(cause),
    }
}
