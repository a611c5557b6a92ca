//! The servers that are linked to clients' keys, and so hold those in memory. The least recently used are evicted.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use ringfold_ckks::EvaluationKeys;
use ringfold_files::{Digest, KeyFile, Kind, OnDevice, Reader};
use ringfold_ir::{ErrorKind, Result};
use ringfold_runtime::{Server, ServerModel};
use ringfold_sync::{Mutex, lock};

use crate::fault::{Code, Fault, Outcome};
use crate::key_folder::{Holder, StoredKeys};
use crate::metrics::Metrics;
use crate::source::Version;

/// What a linked program counts for beside its keys, which bounds the number of entries.
const LINK_BYTES: u64 = 1 << 20;

struct Entry {
    version: Weak<Version>,
    /// Whose keys, and which file of them; none for a model that needs no keys.
    keys: Option<(Holder, Digest)>,
    server: Arc<Server>,
    bytes: u64,
}

pub struct Linked {
    quota: u64,
    /// The most recently used is last.
    entries: Mutex<VecDeque<Entry>>,
}

impl Linked {
    pub fn new(quota: u64) -> Self {
        Self { quota, entries: Mutex::default() }
    }

    pub fn bytes(&self) -> u64 {
        lock(&self.entries).iter().map(|entry| entry.bytes).sum()
    }

    pub fn forget(&self, holder: Holder) {
        lock(&self.entries).retain(|entry| entry.keys.is_none_or(|own| own.0 != holder));
    }

    /// Drops the servers of versions that are gone.
    pub fn prune(&self) {
        lock(&self.entries).retain(|entry| entry.version.strong_count() > 0);
    }

    /// The server of `version` for the `stored` keys, with its arguments bound.
    pub fn server(
        &self,
        version: &Arc<Version>,
        stored: Option<(Holder, StoredKeys)>,
        metrics: &Metrics,
    ) -> Outcome<Arc<Server>> {
        let keys = stored.as_ref().map(|(holder, own)| (*holder, own.reader.digest()));
        let is_wanted =
            |entry: &Entry| entry.keys == keys && entry.version.as_ptr() == Arc::as_ptr(version);
        let model = &version.model;
        let resident = model.workspace().residency().keys.unwrap_or(u64::MAX);
        let bytes = version.plan().keys().bytes().min(resident) + LINK_BYTES;
        {
            let mut entries = lock(&self.entries);
            if let Some(entry) =
                entries.iter().position(is_wanted).and_then(|at| entries.remove(at))
            {
                let server = entry.server.clone();
                entries.push_back(entry);
                return Ok(server);
            }
            // Room is made first, so that the old keys and the new are not in memory together.
            self.make_room(&mut entries, bytes, metrics);
        }
        let server = Arc::new(link(version, stored.map(|own| own.1))?);
        metrics.key_loads.inc();
        let mut entries = lock(&self.entries);
        entries.retain(|entry| !is_wanted(entry));
        self.make_room(&mut entries, bytes, metrics);
        let version = Arc::downgrade(version);
        entries.push_back(Entry { version, keys, server: server.clone(), bytes });
        Ok(server)
    }

    fn make_room(&self, entries: &mut VecDeque<Entry>, bytes: u64, metrics: &Metrics) {
        let mut total = bytes + entries.iter().map(|entry| entry.bytes).sum::<u64>();
        while total > self.quota
            && let Some(oldest) = entries.pop_front()
        {
            total -= oldest.bytes;
            metrics.evictions.with_label_values(&["memory"]).inc();
        }
    }
}

fn link(version: &Version, stored: Option<StoredKeys>) -> Outcome<Server> {
    let keys = match stored {
        None => EvaluationKeys::new(),
        Some(StoredKeys { reader, path }) => read(&version.model, reader).map_err(|fault| {
            if fault.kind() != ErrorKind::Input {
                return Fault::internal(fault);
            }
            std::fs::remove_file(path).ok();
            Code::NEEDS_KEYS.because("the stored keys were damaged; upload them again")
        })?,
    };
    let server = version.model.server(&keys).map_err(Fault::internal)?;
    if version.bound.is_empty() {
        return Ok(server);
    }
    server.bind(&Vec::from_iter(&version.bound)).map_err(Fault::internal)
}

/// The keys that `model` needs of those in `reader`. What its memory limit leaves no room for stays in the file.
fn read(model: &ServerModel, reader: Reader<'static>) -> Result<EvaluationKeys> {
    let (workspace, needed) = (model.workspace(), model.client_plan().keys());
    // A file has a tensor for each key.
    let is_exact = reader.names().count() == needed.iter().len();
    match workspace.residency().keys {
        None if is_exact => reader
            .whole(Kind::EvaluationKeys, |own| EvaluationKeys::read_on(own, workspace.engine())),
        kept => KeyFile::new(reader)?.only(needed).into_keys(kept.unwrap_or(u64::MAX)),
    }
}
