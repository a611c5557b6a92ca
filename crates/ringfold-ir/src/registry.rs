//! Dialects, and the immutable registries that a Program looks them up in.

use std::sync::Arc;

use ringfold_sync::LazyLock;
use rustc_hash::FxHashMap;

use crate::{Attr, Dict, Error, ErrorKind, Name, OperationSpec, Result, standard};

/// Operation specs by exact name. It never changes, and refuses a name that it already has.
#[derive(Clone, Debug, Default)]
pub struct OperationSpecRegistry(Arc<FxHashMap<Name, Arc<OperationSpec>>>);

impl OperationSpecRegistry {
    /// A registry of `specs`.
    pub fn new(specs: impl IntoIterator<Item = OperationSpec>) -> Result<Self> {
        Self::default().extended(specs)
    }

    /// A new registry with `specs` added.
    pub fn extended(&self, specs: impl IntoIterator<Item = OperationSpec>) -> Result<Self> {
        let mut all = (*self.0).clone();
        for spec in specs {
            if let Some(twin) = all.insert(spec.name().clone(), Arc::new(spec)) {
                return Err(refusal(format!("the operation {} is registered twice", twin.name())));
            }
        }
        Ok(Self(Arc::new(all)))
    }

    /// The spec of the operation `name`.
    pub fn get(&self, name: &str) -> Option<&OperationSpec> {
        self.0.get(name).map(|spec| &**spec)
    }

    /// Every spec, in order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &OperationSpec> {
        let mut specs: Vec<_> = self.0.values().map(|spec| &**spec).collect();
        specs.sort_unstable_by_key(|spec| spec.name());
        specs.into_iter()
    }
}

/// A namespace with its operations and open types.
#[derive(Clone, Debug)]
pub struct Dialect {
    name: Name,
    operations: Vec<OperationSpec>,
    open_types: Vec<Name>,
    module_attributes: Dict,
}

impl Dialect {
    /// An empty dialect.
    pub fn new(name: impl Into<Name>) -> Self {
        Self {
            name: name.into(),
            operations: Vec::new(),
            open_types: Vec::new(),
            module_attributes: Dict::new(),
        }
    }

    /// Adds operations, whose names start with the dialect's.
    #[must_use]
    pub fn with_operations(mut self, specs: impl IntoIterator<Item = OperationSpec>) -> Self {
        self.operations.extend(specs);
        self
    }

    /// Adds a type that is written `!name<{key = attr}>`; `name` starts with the dialect's.
    #[must_use]
    pub fn with_open_type(mut self, name: impl Into<Name>) -> Self {
        self.open_types.push(name.into());
        self
    }

    /// Adds an attribute, such as a version, that every new module carries.
    #[must_use]
    pub fn with_module_attribute(mut self, key: impl Into<Name>, attr: impl Into<Attr>) -> Self {
        self.module_attributes.insert(key, attr);
        self
    }

    /// The namespace.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The operations, in the order in which they were added.
    pub fn operations(&self) -> &[OperationSpec] {
        &self.operations
    }

    /// The full names of the open types.
    pub fn open_types(&self) -> &[Name] {
        &self.open_types
    }
}

/// The dialects that a Program knows. It never changes; [`Registry::with`] makes a wider one.
#[derive(Clone, Debug)]
pub struct Registry {
    dialects: Arc<[Arc<Dialect>]>,
    specs: OperationSpecRegistry,
}

impl Registry {
    /// The structural dialects: builtin, func, arith, scf and cf.
    pub fn standard() -> Self {
        static STANDARD: LazyLock<Registry> = LazyLock::new(|| {
            let empty = Registry { dialects: Arc::new([]), specs: Default::default() };
            let all = standard::dialects().into_iter().try_fold(empty, |all, next| all.with(next));
            all.expect("the standard dialects have distinct names")
        });
        STANDARD.clone()
    }

    /// A new registry with `dialect` added.
    pub fn with(&self, dialect: Dialect) -> Result<Self> {
        let namespace = dialect.name();
        if self.dialect(namespace).is_some() {
            return Err(refusal(format!("the dialect {namespace} is registered twice")));
        }
        let mut names =
            dialect.operations.iter().map(OperationSpec::name).chain(&dialect.open_types);
        let is_inside =
            |name: &str| name.split_once('.').is_some_and(|(head, _)| head == namespace);
        if let Some(stray) = names.find(|name| !is_inside(name)) {
            return Err(refusal(format!(
                "{stray} must start with \"{namespace}.\", as its dialect does"
            )));
        }
        let specs = self.specs.extended(dialect.operations.iter().cloned())?;
        Ok(Self {
            dialects: self.dialects.iter().cloned().chain([Arc::new(dialect)]).collect(),
            specs,
        })
    }

    /// Every dialect, in the order in which they were added.
    pub fn dialects(&self) -> impl Iterator<Item = &Dialect> {
        self.dialects.iter().map(|dialect| &**dialect)
    }

    /// The dialect whose namespace is `name`.
    pub fn dialect(&self, name: &str) -> Option<&Dialect> {
        self.dialects().find(|dialect| dialect.name() == name)
    }

    /// The specs of all operations.
    pub fn specs(&self) -> &OperationSpecRegistry {
        &self.specs
    }

    /// Whether `name` is a registered open type.
    #[doc(hidden)]
    pub fn is_open_type(&self, name: &str) -> bool {
        self.dialects().flat_map(Dialect::open_types).any(|known| &**known == name)
    }

    pub(crate) fn module_attributes(&self) -> Dict {
        let entries = self.dialects().flat_map(|dialect| dialect.module_attributes.iter());
        entries.map(|(key, attr)| (key.clone(), attr.clone())).collect()
    }
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Input, message)
}
