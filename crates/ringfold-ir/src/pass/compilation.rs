//! What a pipeline works on: a Program, and the live data that its text cannot hold.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::PassReport;
use crate::{Bindings, Program};

/// A Program with its workspace, its materials, and the reports of the passes that made it.
///
/// A clone has its own Program and its own mappings, whose entries it shares.
#[derive(Clone)]
#[non_exhaustive]
pub struct Compilation {
    /// The current Program.
    pub program: Program,
    /// Options for passes, and what they leave for one another.
    pub workspace: CompileWorkspace,
    /// The data behind the Program's material symbols.
    pub material_bindings: Bindings,
    /// One report for each pass that has run, in order.
    pub reports: Vec<PassReport>,
}

impl Compilation {
    /// `program`, with nothing beside it yet.
    pub fn new(program: Program) -> Self {
        Self {
            program,
            workspace: CompileWorkspace::default(),
            material_bindings: Bindings::new(),
            reports: Vec::new(),
        }
    }

    /// This compilation with `materials` added to its bindings.
    #[must_use]
    pub fn with_materials(mut self, materials: Bindings) -> Self {
        self.material_bindings.extend(materials);
        self
    }

    /// This compilation with the function `name` as its entry.
    #[must_use]
    pub fn with_entry(mut self, name: impl Into<String>) -> Self {
        self.workspace.insert(CompileWorkspace::ENTRY, name.into());
        self
    }

    /// The function being compiled: the text under the workspace's `entry`, or else `main`.
    pub fn entry(&self) -> &str {
        let entry = self.workspace.entries.get(CompileWorkspace::ENTRY);
        let text = entry.and_then(|entry| match entry.downcast_ref::<String>() {
            Some(name) => Some(name.as_str()),
            None => entry.downcast_ref::<&str>().copied(),
        });
        text.unwrap_or("main")
    }
}

impl From<Program> for Compilation {
    fn from(program: Program) -> Self {
        Self::new(program)
    }
}

impl fmt::Debug for Compilation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compilation")
            .field("workspace", &self.workspace)
            .field("material_bindings", &self.material_bindings)
            .field("reports", &self.reports)
            .finish_non_exhaustive()
    }
}

/// Entries of any type, by key. Whoever writes a key says what it holds and when it goes stale.
#[derive(Clone, Default)]
pub struct CompileWorkspace {
    entries: BTreeMap<String, Arc<dyn Any + Send + Sync>>,
}

impl CompileWorkspace {
    /// The key of the entry function's name, a `String`.
    pub const ENTRY: &str = "entry";

    /// Sets `key`.
    pub fn insert<T: Any + Send + Sync>(&mut self, key: impl Into<String>, entry: T) {
        self.insert_shared(key, Arc::new(entry));
    }

    /// Sets `key` to an entry that the caller keeps a share of.
    #[doc(hidden)]
    pub fn insert_shared<T: Any + Send + Sync>(&mut self, key: impl Into<String>, entry: Arc<T>) {
        self.entries.insert(key.into(), entry);
    }

    /// The entry under `key`, if there is one and it is a `T`.
    pub fn get<T: Any + Send + Sync>(&self, key: &str) -> Option<Arc<T>> {
        self.entries.get(key)?.clone().downcast().ok()
    }

    /// Takes `key` out, and tells whether it was there.
    pub fn remove(&mut self, key: &str) -> bool {
        self.entries.remove(key).is_some()
    }

    /// The keys, in order.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }
}

impl fmt::Debug for CompileWorkspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.keys()).finish()
    }
}

/// Gives each type a key in a compilation's workspace, with `of` to read its entry and `store` to write it.
#[macro_export]
macro_rules! workspace_entry {
    ($($ty:ty = $key:literal),* $(,)?) => {$(
        impl $ty {
            /// The key of this entry in a compilation's workspace.
            pub const KEY: &str = $key;

            /// The entry of `compilation`, if it has one.
            pub fn of(compilation: &$crate::pass::Compilation) -> Option<::std::sync::Arc<Self>> {
                compilation.workspace.get(Self::KEY)
            }

            /// Makes this the entry of `compilation`.
            pub fn store(self, compilation: &mut $crate::pass::Compilation) {
                compilation.workspace.insert(Self::KEY, self);
            }
        }
    )*};
}
