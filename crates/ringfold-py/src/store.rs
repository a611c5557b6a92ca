//! Compilation files and the artifact store. `ringfold.store` gives them their Python form.

use std::time::UNIX_EPOCH;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use ringfold::files::{Kind, Stored};
use ringfold::ir::{self, Datum, Registry};
use ringfold::runtime::LazyMaterial;
use ringfold::{Artifact, ArtifactStore, PutOptions, SavedBindings, Tensor};
use ringfold_client::{read_secret_key, secret_key_writer};
use ringfold_files::{Reader, compilation_writer, read_compilation};

use crate::compilation::Compilation;
use crate::engine::{EvaluationKeys, PublicKey, SecretKey};
use crate::fault::Outcome;
use crate::files::{path, read_bytes};
use crate::ir::extended;
use crate::threads::compute;
use crate::values;
use crate::workspace::empty;

/// The name, the kind, the digest, the size, and the time in seconds.
type Row = (String, &'static str, String, u64, u64);

fn row(artifact: Artifact) -> Row {
    let seconds = artifact.stored_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let digest = artifact.hex_digest();
    (artifact.name, artifact.kind.name(), digest, artifact.bytes, seconds)
}

/// The bindings of `symbols`, or else all.
fn saved(symbols: Option<Vec<String>>) -> SavedBindings {
    symbols.map_or(SavedBindings::All, SavedBindings::Selected)
}

/// `compilation` as it is saved. With all its bindings, Python's functions and keys stay behind, as Rust's do.
fn to_save(
    py: Python<'_>,
    compilation: &Compilation,
    is_all: bool,
) -> Outcome<ringfold::Compilation> {
    let is_live = |own: Bound<'_, PyAny>| {
        own.is_callable()
            || own.is_instance_of::<SecretKey>()
            || own.is_instance_of::<PublicKey>()
            || own.is_instance_of::<EvaluationKeys>()
    };
    let mut compilation = compilation.unwrap(&compilation.workspace(py))?;
    compilation.material_bindings.retain(|_, binding| match binding.get() {
        live @ Datum::Object(_) if is_all => !values::object(py, &live, None).is_ok_and(is_live),
        _ => true,
    });
    Ok(compilation)
}

fn compilation_in(
    py: Python<'_>,
    reader: &Reader<'_>,
    registry: &Registry,
) -> Outcome<Compilation> {
    let read = || Ok(reader.whole(Kind::Compilation, |file| read_compilation(file, "", registry))?);
    Ok(Compilation::wrap(compute(py, read)?, &empty(py)?))
}

/// Writes a Compilation with the bindings of `symbols`, or else with all.
#[pyfunction]
pub fn save_compilation(
    compilation: &Compilation,
    place: &Bound<'_, PyAny>,
    symbols: Option<Vec<String>>,
) -> Outcome<()> {
    let (py, path) = (place.py(), path(place)?);
    let compilation = to_save(py, compilation, symbols.is_none())?;
    compute(py, || Ok(ringfold::save_compilation(&compilation, path, &saved(symbols))?))
}

/// Reads a Compilation.
#[pyfunction]
pub fn load_compilation(
    place: &Bound<'_, PyAny>,
    dialects: Vec<Bound<'_, PyAny>>,
) -> Outcome<Compilation> {
    let registry = extended(ir::registry(), &dialects)?;
    compilation_in(place.py(), &Reader::open(&path(place)?)?, &registry)
}

/// A store's entry as a material binding, which is read when a run or a compilation first needs it.
#[pyclass(frozen, module = "ringfold._core")]
pub struct ArtifactMaterial(pub Datum);

#[pymethods]
impl ArtifactMaterial {
    /// Its value, which is read once.
    fn load<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        let datum = compute(py, || Ok(LazyMaterial::resolve(self.0.clone())?))?;
        Ok(values::object(py, &datum, None)?)
    }

    fn __repr__(&self) -> String {
        format!("<ArtifactMaterial: {:?}>", self.0)
    }
}

/// The native part of `ArtifactStore`.
#[pyclass(frozen, module = "ringfold._core")]
pub struct Store(ArtifactStore);

#[pymethods]
impl Store {
    #[new]
    fn new(folder: &Bound<'_, PyAny>) -> Outcome<Self> {
        let path = path(folder)?;
        compute(folder.py(), || Ok(Self(ArtifactStore::open(path)?)))
    }

    #[getter]
    fn folder(&self) -> std::path::PathBuf {
        self.0.folder().into()
    }

    /// Stores a Compilation, an array or a file's bytes. Secret and evaluation keys never become Python's bytes.
    fn put(
        &self,
        name: &str,
        value: &Bound<'_, PyAny>,
        symbols: Option<Vec<String>>,
        overwrite: Option<bool>,
        allow_secret: bool,
    ) -> Outcome<Row> {
        let (py, options) = (value.py(), PutOptions::default().allow_secret(allow_secret));
        let options = overwrite.into_iter().fold(options, PutOptions::overwrite);
        let put = |content: ringfold::Result<_>| Ok(self.0.put_writer(name, content?, options)?);
        if value.is_instance_of::<PyBytes>() {
            read_bytes(value, |bytes| self.0.put_bytes(name, bytes, options))
        } else if let Ok(compilation) = value.cast::<Compilation>().map(Bound::get) {
            let compilation = to_save(py, compilation, symbols.is_none())?;
            compute(py, || put(compilation_writer(&compilation, &saved(symbols))))
        } else if let Ok(key) = value.cast::<SecretKey>().map(Bound::get) {
            compute(py, || put(secret_key_writer(&key.0)))
        } else if let Ok(keys) = value.cast::<EvaluationKeys>().map(Bound::get) {
            compute(py, || put(keys.0.writer()))
        } else if let Ok(encrypted) = value.cast::<crate::roles::Encrypted>().map(Bound::get) {
            compute(py, || Ok(self.0.put_with(name, &*encrypted.0, options)?))
        } else {
            let tensor = values::tensor(value)?;
            compute(py, || Ok(self.0.put_with(name, &tensor, options)?))
        }
        .map(row)
    }

    /// The kind, with the value if it is one that `put` takes as it is, and otherwise with its file's bytes.
    fn get<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        dialects: Vec<Bound<'py, PyAny>>,
    ) -> Outcome<(&'static str, Bound<'py, PyAny>)> {
        let reader = compute(py, || Ok(self.0.reader(name)?))?;
        let value = match reader.kind() {
            Kind::Compilation => {
                let registry = extended(ir::registry(), &dialects)?;
                compilation_in(py, &reader, &registry)?.into_bound_py_any(py)
            }
            Kind::SecretKey => {
                let key = compute(py, || Ok(read_secret_key(&reader, None)?))?;
                SecretKey(key.into()).into_bound_py_any(py)
            }
            Kind::EvaluationKeys => {
                EvaluationKeys(compute(py, || Ok(Stored::from_reader(&reader)?))?)
                    .into_bound_py_any(py)
            }
            Kind::Tensor => values::array(py, &compute(py, || Ok(Tensor::from_reader(&reader)?))?),
            _ => Ok(PyBytes::new(py, &compute(py, || Ok(reader.to_bytes()?))?).into_any()),
        };
        Ok((reader.kind().name(), value?))
    }

    fn inspect(&self, py: Python<'_>, name: &str) -> Outcome<Row> {
        compute(py, || Ok(row(self.0.inspect(name)?)))
    }

    fn contains(&self, py: Python<'_>, name: &str) -> Outcome<bool> {
        compute(py, || Ok(self.0.contains(name)?))
    }

    fn list(&self, py: Python<'_>) -> Outcome<Vec<Row>> {
        compute(py, || Ok(self.0.list()?.into_iter().map(row).collect()))
    }

    fn delete(&self, py: Python<'_>, name: &str) -> Outcome<bool> {
        compute(py, || Ok(self.0.delete(name)?))
    }

    fn material(&self, py: Python<'_>, name: &str) -> Outcome<ArtifactMaterial> {
        compute(py, || Ok(ArtifactMaterial(self.0.material(name)?.into())))
    }
}
