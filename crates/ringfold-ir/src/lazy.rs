//! Materials that are fetched when a run or a compilation first needs them.

use ringfold_sync::OnceLock;

use crate::{Datum, Object, Result};

/// A binding that stands for a material which is not loaded yet. Checking readiness and linking do not load it.
pub struct LazyMaterial {
    description: String,
    load: Box<dyn Fn() -> Result<Datum> + Send + Sync>,
    loaded: OnceLock<Datum>,
}

impl LazyMaterial {
    /// The material that `load` gives. Its first success is kept. `description` is for messages.
    pub fn new(
        description: impl Into<String>,
        load: impl Fn() -> Result<Datum> + Send + Sync + 'static,
    ) -> Self {
        Self { description: description.into(), load: Box::new(load), loaded: OnceLock::new() }
    }

    /// What `datum` stands for if it is lazy, and otherwise `datum` itself.
    #[doc(hidden)]
    pub fn resolve(datum: Datum) -> Result<Datum> {
        let Some(lazy) = datum.downcast::<Self>() else { return Ok(datum) };
        if let Some(loaded) = lazy.loaded.get() {
            return Ok(loaded.clone());
        }
        // No lock is held while loading. Threads that race all take the first one's result.
        let fresh = (lazy.load)()?;
        Ok(lazy.loaded.get_or_init(|| fresh).clone())
    }
}

impl Object for LazyMaterial {
    fn describe(&self) -> String {
        self.description.clone()
    }
}

impl From<LazyMaterial> for Datum {
    fn from(material: LazyMaterial) -> Self {
        Self::object(material)
    }
}
