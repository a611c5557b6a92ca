//! The live things beside a Program: data, keys, the engine, and its user's extensions.

mod handlers;
mod operation_backend;
mod references;

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use ringfold_ckks::{Engine, EvaluationKeys, PublicKey, SecretKey};
use ringfold_ir::interp::{Interpreter, Limits, MethodTable};
use ringfold_ir::pass::CompileWorkspace;
use ringfold_ir::{Binding, Bindings, Datum, Error, ErrorKind, OpRef, Result};
use ringfold_plan::Residency;

pub(crate) use handlers::is_built_in;
pub use operation_backend::OperationBackend;
pub use references::{MaterialProvider, prepare_material_bindings};
pub(crate) use references::{Source, is_key_reference};

use crate::CkksDatum;
use crate::memo::Cache;

type Handler = Arc<dyn Fn(OpRef<'_>, &[Datum], &Workspace) -> Result<Vec<Datum>> + Send + Sync>;
type Resolver =
    Arc<dyn Fn(&str, Option<&str>, Option<&Datum>, &Workspace) -> Result<Datum> + Send + Sync>;

/// What a Program is linked against.
///
/// A clone has its own mappings to the same [`Binding`]s. It shares the results of public work, such as encoded
/// weights, until its engine, its materials, their resolver or its overlays are replaced. So a clone with other
/// keys serves another client at no further cost.
#[derive(Clone, Default)]
pub struct Workspace {
    materials: Bindings,
    resources: Bindings,
    material_resolver: Option<Resolver>,
    resource_resolver: Option<Resolver>,
    handlers: BTreeMap<String, Handler>,
    torch_handlers: BTreeMap<String, Handler>,
    engine: Option<Engine>,
    evaluation_keys: Option<EvaluationKeys>,
    public_key: Option<PublicKey>,
    entries: CompileWorkspace,
    overlays: Vec<MethodTable<Datum>>,
    backends: Vec<OperationBackend>,
    limits: Limits,
    residency: Residency,
    cache: Arc<Cache>,
}

impl Workspace {
    /// The keys that the runtime reads. Each has a setter of its own.
    pub(crate) const KEYS: [&str; 9] = [
        "materials",
        "resources",
        "material_resolver",
        "resource_resolver",
        "handlers",
        "torch_handlers",
        "engine",
        "evaluation_keys",
        "public_key",
    ];

    /// The method-table key of [`Workspace::extension_tables`].
    #[doc(hidden)]
    pub const TABLE_KEY: &str = "workspace";

    /// A workspace with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Binds the material `symbol` to a new cell. What was linked before keeps the old one.
    pub fn set_material(
        &mut self,
        symbol: impl Into<String>,
        datum: impl Into<Datum>,
    ) -> &mut Self {
        self.add_materials([(symbol.into(), Binding::new(datum))])
    }

    /// Binds materials to cells that the caller may keep, and update in place.
    pub fn add_materials(
        &mut self,
        materials: impl IntoIterator<Item = (String, Binding)>,
    ) -> &mut Self {
        for (symbol, binding) in materials {
            let datum = binding.get();
            let is_key = datum.switching_key().is_ok() || datum.public_key().is_ok();
            let old = self.materials.insert(symbol, binding);
            if !is_key && !old.is_some_and(|old| old.get().is(&datum)) {
                self.forget_public_work();
            }
        }
        self
    }

    /// Binds the resource `symbol` to a new cell.
    pub fn set_resource(
        &mut self,
        symbol: impl Into<String>,
        datum: impl Into<Datum>,
    ) -> &mut Self {
        self.resources.insert(symbol.into(), Binding::new(datum));
        self
    }

    /// Sets what turns `(symbol, kind, binding, workspace)` into a material, whether or not the symbol is bound.
    /// It is called when a run first needs the material, and again after the binding is updated.
    pub fn set_material_resolver(
        &mut self,
        resolver: impl Fn(&str, Option<&str>, Option<&Datum>, &Self) -> Result<Datum>
        + Send
        + Sync
        + 'static,
    ) -> &mut Self {
        self.material_resolver = Some(Arc::new(resolver));
        self.forget_public_work()
    }

    /// As [`Workspace::set_material_resolver`], for resources. Each link resolves its own.
    pub fn set_resource_resolver(
        &mut self,
        resolver: impl Fn(&str, Option<&str>, Option<&Datum>, &Self) -> Result<Datum>
        + Send
        + Sync
        + 'static,
    ) -> &mut Self {
        self.resource_resolver = Some(Arc::new(resolver));
        self
    }

    /// Sets what runs `operation`, and all that is nested in it. Readiness refuses a built-in operation's name.
    ///
    /// A secret result with no shape, of its own or on its type, takes that of the first secret operand.
    pub fn set_handler(
        &mut self,
        operation: impl Into<String>,
        handler: impl Fn(OpRef<'_>, &[Datum], &Self) -> Result<Vec<Datum>> + Send + Sync + 'static,
    ) -> &mut Self {
        self.handlers.insert(operation.into(), Arc::new(handler));
        self
    }

    /// Sets what runs calls of exactly the Torch `target`, but for audited calls on public values.
    pub fn set_torch_handler(
        &mut self,
        target: impl Into<String>,
        handler: impl Fn(OpRef<'_>, &[Datum], &Self) -> Result<Vec<Datum>> + Send + Sync + 'static,
    ) -> &mut Self {
        self.torch_handlers.insert(target.into(), Arc::new(handler));
        self
    }

    /// Sets the engine.
    pub fn set_engine(&mut self, engine: Engine) -> &mut Self {
        let old = self.engine.replace(engine.clone());
        if old.is_some_and(|old| std::ptr::eq(old.rns(), engine.rns())) {
            self
        } else {
            self.forget_public_work()
        }
    }

    /// Sets the keys of rotations, relinearization and conjugation.
    pub fn set_evaluation_keys(&mut self, keys: EvaluationKeys) -> &mut Self {
        self.evaluation_keys = Some(keys);
        self
    }

    /// Sets the key that encrypts a clear tensor which is given for an encrypted argument.
    pub fn set_public_key(&mut self, key: PublicKey) -> &mut Self {
        self.public_key = Some(key);
        self
    }

    /// Adds a table under a key of its own, which is asked before all that were there. It may replace built-ins.
    pub fn add_overlay(&mut self, table: MethodTable<Datum>) -> &mut Self {
        self.overlays.push(table);
        self.forget_public_work()
    }

    /// Adds a back end. It runs the operations that the pass `select-implementations` gives it.
    pub fn add_operation_backend(&mut self, backend: OperationBackend) -> &mut Self {
        self.backends.push(backend);
        self
    }

    /// Sets what runs keep in memory. The default is everything.
    #[doc(hidden)]
    pub fn set_residency(&mut self, residency: Residency) -> &mut Self {
        self.residency = residency;
        self
    }

    /// What runs keep in memory.
    #[doc(hidden)]
    pub fn residency(&self) -> &Residency {
        &self.residency
    }

    /// Sets the limits of each run.
    pub fn set_limits(&mut self, limits: Limits) -> &mut Self {
        self.limits = limits;
        self
    }

    /// Sets an entry of the user's own, for handlers and resolvers to read.
    pub fn insert<T: Any + Send + Sync>(&mut self, key: &str, entry: T) -> Result<&mut Self> {
        let refuse =
            |why| Err(Error::new(ErrorKind::Input, format!("the workspace entry {key:?} {why}")));
        if Self::KEYS.contains(&key) {
            return refuse("is one of the runtime's; use its setter");
        }
        if [TypeId::of::<SecretKey>(), TypeId::of::<Arc<SecretKey>>()].contains(&TypeId::of::<T>())
        {
            return refuse("is a secret key, which must stay with the client");
        }
        self.entries.insert(key, entry);
        Ok(self)
    }

    /// The user's entry under `key`, if there is one and it is a `T`.
    pub fn get<T: Any + Send + Sync>(&self, key: &str) -> Option<Arc<T>> {
        self.entries.get(key)
    }

    /// The materials. [`Binding::set`] updates one in place, for every link.
    pub fn materials(&self) -> &Bindings {
        &self.materials
    }

    /// The resources.
    pub fn resources(&self) -> &Bindings {
        &self.resources
    }

    /// The engine.
    pub fn engine(&self) -> Option<&Engine> {
        self.engine.as_ref()
    }

    /// The evaluation keys.
    pub fn evaluation_keys(&self) -> Option<&EvaluationKeys> {
        self.evaluation_keys.as_ref()
    }

    /// The public key.
    pub fn public_key(&self) -> Option<&PublicKey> {
        self.public_key.as_ref()
    }

    /// How many results of public work have been computed and kept, here and in the clones that share them.
    #[doc(hidden)]
    pub fn public_work(&self) -> usize {
        self.cache.computed()
    }

    /// An interpreter of the clear meanings, with this workspace's data, handlers and overlays. It needs no keys.
    pub fn clear_interpreter(&self) -> Interpreter<Datum> {
        let interpreter = Interpreter::new([Self::TABLE_KEY, "clear", "main"])
            .register_all(ringfold_dialects::clear::tables())
            .register_all(self.extension_tables())
            .register(self.material_table(None));
        self.overlaid(interpreter)
    }

    /// The handlers and the resources as tables under [`Workspace::TABLE_KEY`], for clear and encrypted runs alike.
    pub fn extension_tables(&self) -> Vec<MethodTable<Datum>> {
        vec![self.handler_table(), self.resource_table()]
    }

    /// `interpreter` with the overlays and the limits.
    pub(crate) fn overlaid(&self, interpreter: Interpreter<Datum>) -> Interpreter<Datum> {
        self.overlays.iter().cloned().fold(interpreter, Interpreter::overlay).limits(self.limits)
    }

    pub(crate) fn has_overlays(&self) -> bool {
        !self.overlays.is_empty()
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.cache
    }

    pub(crate) fn share_bound_work(&mut self) {
        self.cache = Arc::new(Cache::sharing_bound_work());
    }

    fn forget_public_work(&mut self) -> &mut Self {
        self.cache = Arc::default();
        self
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workspace")
            .field("materials", &self.materials.keys())
            .field("resources", &self.resources.keys())
            .field("handlers", &self.handlers.keys())
            .field("torch_handlers", &self.torch_handlers.keys())
            .field("engine", &self.engine)
            .field("entries", &self.entries)
            .finish_non_exhaustive()
    }
}
