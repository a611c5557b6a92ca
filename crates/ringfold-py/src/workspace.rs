//! Reading a Python mapping as the runtime's workspace, afresh for each run, and running a Program against it.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use ringfold::ir::{Binding, Bindings, Datum, OpRef, Type};
use ringfold::{Workspace, ir};
use ringfold_runtime::collectives::{is_group, link_and_run};
use ringfold_sync::Mutex;

use crate::engine::{Engine, EvaluationKeys, Keyring, PublicKey};
use crate::fault::{Outcome, invalid, mismatch};
use crate::ir::{Operation, Shared};
use crate::threads::{call_back, poll, work};
use crate::values::{self, Held, datum, entries, foreign, hold};
use crate::{from_package, lock};

/// The materials and the engine of a workspace's last run, with the weights that it encoded.
#[pyclass(frozen, module = "ringfold._core")]
#[derive(Default)]
pub struct LinkCache(Mutex<Workspace>);

#[pymethods]
impl LinkCache {
    #[new]
    fn new() -> Self {
        Self::default()
    }
}

/// A new, empty `rf.Workspace`.
pub fn empty(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    from_package(py, "workspace", "Workspace")?.call0()
}

/// `fresh`, or else the `old` binding if that holds the same numbers: work done on it then stays valid.
pub fn rebind(old: Option<&Binding>, fresh: Datum) -> Binding {
    let is_same = |old: &&Binding| match (old.get(), &fresh) {
        (Datum::Tensor(old), Datum::Tensor(fresh)) => old == *fresh,
        (old, _) => old.is(&fresh),
    };
    old.filter(is_same).cloned().unwrap_or_else(|| Binding::new(fresh))
}

/// A Python workspace as it is now.
pub struct Snapshot {
    pub workspace: Workspace,
    /// What the operators of a run's results use.
    pub keyring: Option<Arc<Keyring>>,
}

impl Snapshot {
    /// Reads `mapping`. Its materials come before the compilation's `own`.
    pub fn of(mapping: &Bound<'_, PyAny>, own: Bindings) -> Outcome<Self> {
        let reader = Reader::new(mapping)?;
        let engine = reader.instance::<Engine>("engine", "an Engine")?;
        let engine = engine.map(|engine| engine.get().keyring().clone());
        let mut workspace = reader.public_work(own, engine.as_deref())?;
        if let Some(keys) =
            reader.instance::<EvaluationKeys>("evaluation_keys", "EvaluationKeys")?
        {
            workspace.set_evaluation_keys(keys.get().0.clone());
        }
        if let Some(key) = reader.instance::<PublicKey>("public_key", "a PublicKey")? {
            workspace.set_public_key(key.get().0.clone());
        }
        for (symbol, resource) in reader.entries("resources")? {
            workspace.set_resource(symbol, foreign(&resource));
        }
        if let Some(resolver) = reader.resolver("material_resolver", |made| datum(made, None))? {
            workspace.set_material_resolver(resolver);
        }
        if let Some(resolver) = reader.resolver("resource_resolver", |made| Ok(foreign(made)))? {
            workspace.set_resource_resolver(resolver);
        }
        for (name, function) in reader.entries("handlers")? {
            workspace.set_handler(name, reader.handler(&function)?);
        }
        for (target, function) in reader.entries("torch_handlers")? {
            workspace.set_torch_handler(target, reader.handler(&function)?);
        }
        let keyring = engine.filter(|engine| engine.has_secret());
        Ok(Self { keyring: keyring.or_else(|| Keyring::serving(&workspace)), workspace })
    }
}

struct Reader<'a, 'py>(&'a Bound<'py, PyAny>);

type Convert = fn(&Bound<'_, PyAny>) -> Outcome<Datum>;

impl<'a, 'py> Reader<'a, 'py> {
    fn new(mapping: &'a Bound<'py, PyAny>) -> Outcome<Self> {
        if mapping.hasattr("get")? {
            Ok(Self(mapping))
        } else {
            Err(mismatch("a mapping as the workspace", mapping))
        }
    }

    fn get(&self, key: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        Ok(Some(self.0.call_method1("get", (key,))?).filter(|entry| !entry.is_none()))
    }

    fn entries(&self, key: &str) -> Outcome<Vec<(String, Bound<'py, PyAny>)>> {
        let read = |mapping| entries(&format!("workspace[{key:?}]"), &mapping);
        self.get(key)?.map_or(Ok(Vec::new()), read)
    }

    fn instance<T: pyo3::PyClass>(&self, key: &str, class: &str) -> Outcome<Option<Bound<'py, T>>> {
        let cast = |entry: Bound<'py, PyAny>| {
            let wrong = |_| mismatch(&format!("{class} for workspace[{key:?}]"), &entry);
            entry.cast::<T>().cloned().map_err(wrong)
        };
        self.get(key)?.map(cast).transpose()
    }

    /// A workspace of the engine and the materials. It is the last run's, if neither has changed.
    fn public_work(&self, own: Bindings, engine: Option<&Keyring>) -> Outcome<Workspace> {
        let cache = self.0.getattr_opt("_link_cache")?;
        let cache = cache.and_then(|cache| cache.cast_into::<LinkCache>().ok());
        let last = cache.as_ref().map(|cache| lock(&cache.get().0).clone()).unwrap_or_default();
        let is_lazy = self.get("material_resolver")?.is_some();
        let mut materials: Vec<_> = own.into_iter().map(|(s, cell)| (s, cell.get())).collect();
        for (symbol, object) in self.entries("materials")? {
            materials
                .push((symbol, if is_lazy { foreign(&object) } else { datum(&object, None)? }));
        }
        let bind = |(symbol, fresh): (String, _)| {
            let binding = rebind(last.materials().get(&symbol), fresh);
            (symbol, binding)
        };
        let materials: Bindings = materials.into_iter().map(bind).collect();
        let is_alike = last.materials().keys().eq(materials.keys())
            && last.engine().is_some() == engine.is_some();
        let mut workspace = if is_alike { last } else { Workspace::new() };
        workspace.add_materials(materials);
        if let Some(keyring) = engine {
            workspace.set_engine(keyring.engine.clone());
        }
        if let Some(cache) = cache {
            let stale = std::mem::replace(&mut *lock(&cache.get().0), workspace.clone());
            drop(stale);
        }
        Ok(workspace)
    }

    #[expect(clippy::type_complexity, reason = "the runtime's own signature")]
    fn resolver(
        &self,
        key: &str,
        convert: Convert,
    ) -> Outcome<
        Option<
            impl Fn(&str, Option<&str>, Option<&Datum>, &Workspace) -> ir::Result<Datum> + use<>,
        >,
    > {
        let Some(function) = self.get(key)? else { return Ok(None) };
        let (function, mapping) = (callable(&function)?, hold(self.0));
        Ok(Some(move |symbol: &str, kind: Option<&str>, bound: Option<&Datum>, _: &Workspace| {
            let (function, mapping) = (function.clone(), mapping.clone());
            let (symbol, kind, bound) =
                (symbol.to_owned(), kind.map(str::to_owned), bound.cloned());
            call_back(move |py| {
                let bound = bound.map(|bound| values::object(py, &bound, None)).transpose()?;
                convert(&function.bind(py).call1((symbol, kind, bound, mapping.bind(py)))?)
            })
        }))
    }

    #[expect(clippy::type_complexity, reason = "the runtime's own signature")]
    fn handler(
        &self,
        function: &Bound<'_, PyAny>,
    ) -> Outcome<impl Fn(OpRef<'_>, &[Datum], &Workspace) -> ir::Result<Vec<Datum>> + use<>> {
        let (function, mapping) = (callable(function)?, hold(self.0));
        Ok(move |op: OpRef<'_>, operands: &[Datum], workspace: &Workspace| {
            let (function, mapping) = (function.clone(), mapping.clone());
            let (operation, operands) = (Operation::shown(op), operands.to_vec());
            let types: Vec<_> = op.result_types().cloned().collect();
            let keyring = Keyring::serving(workspace);
            call_back(move |py| {
                let operands = PyTuple::new(py, values::objects(py, &operands, keyring.as_ref())?)?;
                let given = function.bind(py).call1((operation, operands, mapping.bind(py)))?;
                values::results(&given, &types)
            })
        })
    }
}

pub fn callable(object: &Bound<'_, PyAny>) -> Outcome<Held> {
    if object.is_callable() { Ok(hold(object)) } else { Err(mismatch("a callable", object)) }
}

/// The Python `arguments` of the function `entry`. Whoever links it reports that it is missing.
pub fn arguments(
    program: &ir::Program,
    entry: &str,
    arguments: &Bound<'_, PyTuple>,
) -> Outcome<Vec<Datum>> {
    let Some(block) = program.function(entry).ok().and_then(|entry| entry.entry_block(0)) else {
        return Ok(Vec::new());
    };
    let mut types: Vec<Type> =
        program.arguments(block).iter().map(|&value| program.type_of(value).clone()).collect();
    let (expected, given) = (types.len(), arguments.len());
    // Groups that are left out are the workspace's.
    types.retain(|ty| given == expected || !is_group(ty));
    if types.len() != given {
        return Err(invalid(format!("@{entry} takes {expected} arguments, not {given}")));
    }
    values::data(arguments, &types)
}

/// Checks readiness, links and runs.
pub fn run<'py>(
    program: Shared,
    entry: String,
    given: &Bound<'py, PyTuple>,
    Snapshot { workspace, keyring }: Snapshot,
) -> Outcome<Bound<'py, PyAny>> {
    let arguments = arguments(&program.read(), &entry, given)?;
    let results = work(given.py(), move || {
        Ok(link_and_run(program.introduce(), &workspace, &entry, arguments, poll)?)
    })?;
    Ok(values::returned(given.py(), &results, keyring.as_ref())?)
}

/// The `ReadinessReport` of the function `entry`.
pub fn readiness<'py>(
    py: Python<'py>,
    program: Shared,
    entry: String,
    Snapshot { workspace, .. }: Snapshot,
) -> Outcome<Bound<'py, PyAny>> {
    let check = move || Ok(ringfold::runtime::readiness(&program.introduce(), &workspace, &entry));
    Ok(crate::ir::readiness_report(py, &work(py, check)?)?)
}
