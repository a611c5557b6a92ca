//! What the `save`, `load`, `to_bytes` and `from_bytes` of every class share.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};
use ringfold::files::Stored;

use crate::fault::{Outcome, mismatch};
use crate::threads::{compute, work};

/// What `__reduce__` gives: a function, and its arguments.
pub type Reduced<'py> = (Bound<'py, PyAny>, (Bound<'py, PyBytes>,));

pub fn path(object: &Bound<'_, PyAny>) -> Outcome<PathBuf> {
    object.extract().map_err(|_| mismatch("a path", object))
}

pub fn save<T: Stored + Sync>(value: &T, place: &Bound<'_, PyAny>) -> Outcome<()> {
    let path = path(place)?;
    compute(place.py(), || Ok(value.save(path)?))
}

pub fn load<T: Stored + Send + 'static>(place: &Bound<'_, PyAny>) -> Outcome<T> {
    let path = path(place)?;
    work(place.py(), move || Ok(T::load(path)?))
}

pub fn to_bytes<'py, T: Stored + Sync>(py: Python<'py>, value: &T) -> Outcome<Bound<'py, PyBytes>> {
    Ok(PyBytes::new(py, &compute(py, || Ok(value.to_bytes()?))?))
}

pub fn from_bytes<T: Stored + Send>(data: &Bound<'_, PyAny>) -> Outcome<T> {
    read_bytes(data, T::from_bytes)
}

/// What `read` makes of `data`, which is `bytes` or any other buffer.
pub fn read_bytes<T: Send>(
    data: &Bound<'_, PyAny>,
    read: impl FnOnce(&[u8]) -> ringfold::Result<T> + Send,
) -> Outcome<T> {
    let copied = || PyMemoryView::from(data).ok()?.call_method0("tobytes").ok()?.cast_into().ok();
    let bytes: Option<Bound<'_, PyBytes>> = data.cast().ok().cloned().or_else(copied);
    let bytes = bytes.ok_or_else(|| mismatch("bytes", data))?;
    let bytes = bytes.as_bytes();
    compute(data.py(), || Ok(read(bytes)?))
}

/// Pickles `object`, which holds nothing secret, as its file.
pub fn reduce<'py>(object: &Bound<'py, PyAny>) -> PyResult<Reduced<'py>> {
    let bytes = object.call_method0("to_bytes")?.cast_into()?;
    Ok((object.get_type().getattr("from_bytes")?, (bytes,)))
}

/// The `#[pymethods]` of a class that wraps the [`Stored`] type of its name: those given, and those of its file.
macro_rules! stored_methods {
    (impl $class:ident { $($own:tt)* }) => {
        #[pymethods]
        impl $class {
            $($own)*

            /// Writes the file, atomically.
            fn save(&self, path: &Bound<'_, PyAny>) -> Outcome<()> {
                $crate::files::save::<ringfold::$class>(&self.0, path)
            }

            /// Reads what `save` wrote.
            #[staticmethod]
            fn load(path: &Bound<'_, PyAny>) -> Outcome<Self> {
                Ok(Self($crate::files::load::<ringfold::$class>(path)?.into()))
            }

            /// The bytes of the file.
            fn to_bytes<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, pyo3::types::PyBytes>> {
                $crate::files::to_bytes::<ringfold::$class>(py, &self.0)
            }

            /// Reads what `to_bytes` gave.
            #[staticmethod]
            fn from_bytes(data: &Bound<'_, PyAny>) -> Outcome<Self> {
                Ok(Self($crate::files::from_bytes::<ringfold::$class>(data)?.into()))
            }

            fn __bytes__<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, pyo3::types::PyBytes>> {
                self.to_bytes(py)
            }

            fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<$crate::files::Reduced<'py>> {
                $crate::files::reduce(this.as_any())
            }
        }
    };
}

pub(crate) use stored_methods;
