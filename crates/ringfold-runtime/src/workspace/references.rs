//! What material and resource references are bound to.
//!
//! A link takes the cell of each symbol, and a run reads the cell.

use std::sync::Arc;

use ringfold_ckks::{Backend, EvaluationKeys, KeyKind};
use ringfold_dialects::ckks::{self, Key, key_kind};
use ringfold_dialects::{core, rns};
use ringfold_ir::interp::{Flow, Method, MethodTable};
use ringfold_ir::{Binding, Bindings, Datum, ErrorKind, LazyMaterial, OpRef, Program, Result};

use super::{Resolver, Workspace};
use crate::CkksDatum;
use crate::encrypted::Context;
use crate::memo::{Memo, Memos};
use crate::values::Placeholder;

/// The symbol that stands for the workspace's public key.
const PUBLIC_KEY: &str = "public-key";

/// Where the datum of a reference comes from.
pub(crate) enum Source<'w> {
    Bound(&'w Binding),
    Resolved(&'w Resolver, Option<&'w Binding>),
    EvaluationKey(KeyKind),
    PublicKey,
    /// The moduli and tables, which the engine holds.
    Engine,
    /// A device that is bound to nothing, and has the name of a back end.
    Device(Backend),
    Missing,
}

impl Source<'_> {
    /// The source that the runtime gives the material `symbol`.
    pub fn reserved(symbol: &str) -> Option<Self> {
        match symbol {
            PUBLIC_KEY => Some(Self::PublicKey),
            rns::PARAMETERS_SYMBOL => Some(Self::Engine),
            _ => Key::from_symbol(symbol).map(|key| Self::EvaluationKey(key_kind(key))),
        }
    }
}

/// Whether the material reference `op` is to a key, which differs from client to client.
pub(crate) fn is_key_reference(op: OpRef<'_>) -> bool {
    let reserved = core::symbol(op).ok().and_then(Source::reserved);
    matches!(reserved, Some(Source::PublicKey | Source::EvaluationKey(_)))
        || op
            .result_types()
            .filter_map(|ty| ty.as_open())
            .any(|(name, _)| name == ckks::EVALUATION_KEY)
}

/// Whether the reference `op` is to RNS parameters, under whichever symbol.
fn is_moduli(op: OpRef<'_>) -> bool {
    let mut types = op.result_types().filter_map(|ty| ty.as_open());
    op.name() == core::MATERIAL_REF && types.any(|(name, _)| name == rns::PARAMETERS)
}

fn named_device(op: OpRef<'_>, symbol: &str) -> Option<Source<'static>> {
    let mut types = op.result_types().filter_map(|ty| ty.as_open());
    let is_device = types.any(|(name, _)| name == ringfold_dialects::memory::DEVICE);
    symbol.parse().ok().filter(|_| is_device).map(Source::Device)
}

impl Workspace {
    /// The source of the reference `op`. An explicit binding comes before a reserved symbol's meaning.
    pub(crate) fn source_of(&self, op: OpRef<'_>) -> Result<Source<'_>> {
        let symbol = core::symbol(op)?;
        let (bindings, resolver, reserved) = match op.name() {
            core::RESOURCE_REF => {
                (&self.resources, &self.resource_resolver, named_device(op, symbol))
            }
            _ => (&self.materials, &self.material_resolver, Source::reserved(symbol)),
        };
        Ok(match (bindings.get(symbol), reserved, resolver) {
            (None, Some(reserved), _) => reserved,
            (binding, _, Some(resolver)) => Source::Resolved(resolver, binding),
            (Some(binding), _, None) => Source::Bound(binding),
            (None, None, None) if is_moduli(op) => Source::Engine,
            (None, None, None) => Source::Missing,
        })
    }

    /// The materials, with those of `program` that are lazy or need the resolver resolved now: what a compilation takes.
    #[doc(hidden)]
    pub fn resolve_materials(&self, program: &Program) -> Result<Bindings> {
        let mut resolved = Bindings::new();
        for op in
            program.walk().filter(|op| op.name() == core::MATERIAL_REF && !is_key_reference(*op))
        {
            let symbol = core::symbol(op)?;
            let datum = match self.source_of(op)? {
                _ if resolved.contains_key(symbol) => continue,
                Source::Resolved(resolver, binding) => {
                    let (kind, bound) = (core::attr::KIND.get(op)?, binding.map(Binding::get));
                    resolver(symbol, kind.as_deref(), bound.as_ref(), self)
                }
                Source::Bound(binding) if binding.get().downcast::<LazyMaterial>().is_some() => {
                    Ok(binding.get())
                }
                _ => continue,
            };
            let datum = datum.and_then(LazyMaterial::resolve);
            resolved.insert(
                symbol.into(),
                Binding::new(datum.map_err(|error| error.at(op.location()))?),
            );
        }
        Ok(self.materials.clone().into_iter().chain(resolved).collect())
    }

    /// Binds material references: for the encrypted run of `context`, or else for a clear run, which needs no keys.
    pub(crate) fn material_table(&self, context: Option<Arc<Context>>) -> MethodTable<Datum> {
        let workspace = Arc::new(self.clone());
        let table = MethodTable::new(core::DIALECT).key(Self::TABLE_KEY);
        table.linked(core::MATERIAL_REF, move |op| {
            let memo = match &context {
                None if is_key_reference(op) => return fixed(op, None),
                Some(context) if !is_key_reference(op) => context.kept(op),
                _ => Memos::default().of(op.id(), true),
            };
            bind(op, &workspace, memo)
        })
    }

    pub(super) fn resource_table(&self) -> MethodTable<Datum> {
        let workspace = Arc::new(self.clone());
        let table = MethodTable::new(core::DIALECT).key(Self::TABLE_KEY);
        table.linked(core::RESOURCE_REF, move |op| {
            bind(op, &workspace, Memos::default().of(op.id(), true))
        })
    }
}

fn bind(op: OpRef<'_>, workspace: &Arc<Workspace>, memo: Memo) -> Result<Option<Method<Datum>>> {
    let symbol = core::symbol(op)?.to_owned();
    match workspace.source_of(op)? {
        Source::Bound(binding) => {
            let binding = binding.clone();
            Ok(Some(Method::new(move |_| Ok(Flow::value(LazyMaterial::resolve(binding.get())?)))))
        }
        Source::Resolved(resolver, binding) => {
            let (resolver, binding, workspace) =
                (resolver.clone(), binding.cloned(), workspace.clone());
            let kind = core::attr::KIND.get(op)?;
            Ok(Some(Method::new(move |_| {
                let bound = binding.as_ref().map(Binding::get);
                let resolve = || {
                    let datum = resolver(&symbol, kind.as_deref(), bound.as_ref(), &workspace)?;
                    Ok(LazyMaterial::resolve(datum)?)
                };
                Ok(Flow::value(memo.get_one(bound.as_slice(), None, resolve)?))
            })))
        }
        Source::EvaluationKey(kind) => {
            let key = workspace.evaluation_keys().and_then(|keys| keys.get(kind));
            fixed(op, key.cloned().map(Datum::from_switching_key))
        }
        Source::PublicKey => fixed(op, workspace.public_key.clone().map(Datum::from_public_key)),
        Source::Engine => fixed(op, None),
        Source::Device(backend) => fixed(op, Some(Datum::from_backend(backend))),
        Source::Missing => {
            Err(op.error(ErrorKind::NotReady, format!("nothing is bound to {symbol:?}")))
        }
    }
}

/// The method that gives `datum`, or else a placeholder.
fn fixed(op: OpRef<'_>, datum: Option<Datum>) -> Result<Option<Method<Datum>>> {
    let datum = datum.unwrap_or(Datum::object(Placeholder(core::symbol(op)?.into())));
    Ok(Some(Method::new(move |_| Ok(Flow::value(datum.clone())))))
}

/// Gives the material of a symbol and its kind, if it has it.
pub type MaterialProvider<'a> = &'a dyn Fn(&str, Option<&str>) -> Result<Option<Datum>>;

/// Fills the materials of `program` that `bindings` lacks: from `keys`, or else from the first of `providers` that has
/// one. What is bound already stays. Returns the symbols that are still unbound, in order.
pub fn prepare_material_bindings(
    program: &Program,
    bindings: &mut Bindings,
    providers: &[MaterialProvider<'_>],
    keys: Option<&EvaluationKeys>,
) -> Result<Vec<String>> {
    let mut unbound = std::collections::BTreeSet::new();
    for op in program.walk().filter(|op| op.name() == core::MATERIAL_REF) {
        let (symbol, kind) = (core::symbol(op)?, core::attr::KIND.get(op)?);
        if bindings.contains_key(symbol)
            || unbound.contains(symbol)
            || symbol == rns::PARAMETERS_SYMBOL
        {
            continue;
        }
        let key = Key::from_symbol(symbol).and_then(|key| keys?.get(key_kind(key)));
        let key = key.cloned().map(Datum::from_switching_key).map(Ok);
        let mut provided =
            providers.iter().filter_map(|provide| provide(symbol, kind.as_deref()).transpose());
        match key
            .or_else(|| provided.next())
            .transpose()
            .map_err(|error| error.at(op.location()))?
        {
            Some(datum) => drop(bindings.insert(symbol.into(), Binding::new(datum))),
            None => drop(unbound.insert(symbol)),
        }
    }
    Ok(unbound.into_iter().map(str::to_owned).collect())
}
