//! A served model, which is replaced when its files change.
//!
//! A request keeps the version that it was admitted under. The one that was replaced still admits requests for a while,
//! since some were encrypted for it just before.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ringfold_files::Hex;
use ringfold_ir::Result;
use ringfold_sync::{Mutex, lock};

use crate::source::{Source, Version};
use crate::watched::Watched;

const GRACE: Duration = Duration::from_secs(60);

pub struct Model {
    pub name: String,
    source: Source,
    watched: Watched,
    current: Mutex<Arc<Version>>,
    replaced: Mutex<Option<(Arc<Version>, Instant)>>,
}

impl Model {
    pub fn load(source: Source, max_request: u64) -> Result<Self> {
        let watched = Watched::new(source.files());
        let current = Mutex::new(Arc::new(source.load(max_request)?));
        Ok(Self { name: source.name(), source, watched, current, replaced: Mutex::default() })
    }

    pub fn current(&self) -> Arc<Version> {
        lock(&self.current).clone()
    }

    /// All that admit requests, the current one first.
    pub fn versions(&self) -> Vec<Arc<Version>> {
        let current = self.current();
        let replaced = lock(&self.replaced).clone().map(|own| own.0);
        let replaced = replaced.filter(|own| own.offer.model_id != current.offer.model_id);
        [current].into_iter().chain(replaced).collect()
    }

    pub fn version(&self, id: Hex<16>) -> Option<Arc<Version>> {
        self.versions().into_iter().find(|own| own.offer.model_id == id)
    }

    /// Whether [`Model::reload`] is due. It also retires a version whose time is over.
    pub fn has_changed(&self) -> bool {
        lock(&self.replaced).take_if(|(_, since)| since.elapsed() > GRACE);
        self.watched.has_changed()
    }

    /// Loads the files again. If that fails, the current version stays.
    pub fn reload(&self) -> Result<Hex<16>> {
        let old = self.current();
        let new = Arc::new(self.source.load(old.offer.max_request_bytes)?);
        let id = new.offer.model_id;
        if id != old.offer.model_id {
            *lock(&self.replaced) = Some((old, Instant::now()));
        }
        *lock(&self.current) = new;
        Ok(id)
    }
}
