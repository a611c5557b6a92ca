//! Operation back ends: a user's implementations that a pass chooses, operation by operation or for whole fusion regions.

use std::fmt;
use std::sync::Arc;

use ringfold_dialects::fusion;
use ringfold_ir::interp::MethodTable;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Datum, OpRef, Result};
use ringfold_plan::Offers;

use super::{Handler, Workspace};

#[derive(Clone)]
struct Implementation {
    accepts: Arc<dyn Fn(OpRef<'_>) -> bool + Send + Sync>,
    run: Handler,
}

/// A named set of implementations. Each is called as a handler is, and may stand in for a built-in operation.
///
/// It runs some operations in a way of its own. The device that the built-in ones run on is the engine's `Backend`.
#[derive(Clone)]
#[must_use]
pub struct OperationBackend {
    name: String,
    implementations: Vec<Implementation>,
}

impl OperationBackend {
    /// A back end with no implementation yet. Selected operations record its `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), implementations: Vec::new() }
    }

    /// Adds an implementation of the operation `name`.
    pub fn operation(
        self,
        name: impl Into<String>,
        run: impl Fn(OpRef<'_>, &[Datum], &Workspace) -> Result<Vec<Datum>> + Send + Sync + 'static,
    ) -> Self {
        let name = name.into();
        self.operations_if(move |op| op.name() == name, run)
    }

    /// Adds an implementation of the fusion regions that it `accepts`.
    pub fn regions_if(
        self,
        accepts: impl Fn(OpRef<'_>) -> bool + Send + Sync + 'static,
        run: impl Fn(OpRef<'_>, &[Datum], &Workspace) -> Result<Vec<Datum>> + Send + Sync + 'static,
    ) -> Self {
        self.operations_if(move |op| op.name() == fusion::EXECUTE && accepts(op), run)
    }

    /// Adds an implementation of whatever it `accepts`, which must have no side effect. The first that accepts runs.
    pub fn operations_if(
        mut self,
        accepts: impl Fn(OpRef<'_>) -> bool + Send + Sync + 'static,
        run: impl Fn(OpRef<'_>, &[Datum], &Workspace) -> Result<Vec<Datum>> + Send + Sync + 'static,
    ) -> Self {
        self.implementations
            .push(Implementation { accepts: Arc::new(accepts), run: Arc::new(run) });
        self
    }

    fn implementation_of(&self, op: OpRef<'_>) -> Option<&Handler> {
        self.implementations.iter().find(|entry| (entry.accepts)(op)).map(|entry| &entry.run)
    }
}

impl fmt::Debug for OperationBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OperationBackend({})", self.name)
    }
}

impl Workspace {
    /// Offers the back ends, the first added first, to the pass `select-implementations` of `compilation`.
    pub fn offer_operation_backends(&self, compilation: &mut Compilation) {
        let offers = self.backends.iter().cloned().fold(Offers::default(), |offers, backend| {
            offers.with(backend.name.clone(), move |op| backend.implementation_of(op).is_some())
        });
        compilation.workspace.insert(Offers::KEY, offers);
    }

    /// The first back end that could run `op`, were it selected.
    pub(crate) fn willing_backend(&self, op: OpRef<'_>) -> Option<&str> {
        let willing = self.backends.iter().find(|backend| backend.implementation_of(op).is_some());
        willing.map(|backend| backend.name.as_str())
    }

    /// The implementation that `op` records, if it is here.
    pub(crate) fn implementation_of(&self, op: OpRef<'_>) -> Option<&Handler> {
        let name = fusion::attr::IMPLEMENTATION.get(op).ok()??;
        let named = self.backends.iter().filter(|backend| backend.name == name);
        named.filter_map(|backend| backend.implementation_of(op)).next()
    }

    pub(crate) fn backend_table(&self) -> MethodTable<Datum> {
        self.table_of(Self::implementation_of)
    }
}
