//! The classes of keys.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use ringfold::ckks::{self, KeyKind};
use ringfold::files::{
    load_secret_key, save_secret_key, secret_key_from_bytes, secret_key_to_bytes,
};

use crate::fault::{Outcome, keeps_secret};
use crate::files::{self, stored_methods};
use crate::threads::compute;

/// Decrypts, and makes every other key. It is never pickled or shown, and is wiped with its last user.
#[pyclass(frozen, module = "ringfold")]
pub struct SecretKey(pub Arc<ckks::SecretKey>);

#[pymethods]
impl SecretKey {
    /// Writes a file that only its owner can read. A file that exists stays, unless `overwrite` is set.
    #[pyo3(signature = (path, *, overwrite = false))]
    fn save(&self, path: &Bound<'_, PyAny>, overwrite: bool) -> Outcome<()> {
        let (py, path) = (path.py(), files::path(path)?);
        compute(py, || Ok(save_secret_key(&self.0, path, overwrite)?))
    }

    /// Reads what `save` wrote.
    #[staticmethod]
    fn load(path: &Bound<'_, PyAny>) -> Outcome<Self> {
        let (py, path) = (path.py(), files::path(path)?);
        compute(py, || Ok(Self(load_secret_key(path)?.into())))
    }

    /// The bytes of the file. Python cannot wipe them.
    fn to_bytes<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &secret_key_to_bytes(&self.0)?))
    }

    /// Reads what `to_bytes` gave.
    #[staticmethod]
    fn from_bytes(data: &Bound<'_, PyAny>) -> Outcome<Self> {
        Ok(Self(files::read_bytes(data, secret_key_from_bytes)?.into()))
    }

    fn __reduce__(&self) -> Outcome<()> {
        Err(keeps_secret("a SecretKey"))
    }

    fn __repr__(&self) -> String {
        format!("<SecretKey {}>", self.0.id())
    }
}

/// Lets anyone encrypt for the holder of a secret key.
#[pyclass(frozen, module = "ringfold")]
pub struct PublicKey(pub ckks::PublicKey);

stored_methods!(
    impl PublicKey {
        fn __repr__(&self) -> String {
            format!("<PublicKey of secret key {}>", self.0.secret_id())
        }
    }
);

/// The keys that relinearize, rotate and conjugate one client's ciphertexts. They cannot decrypt.
#[pyclass(frozen, module = "ringfold")]
pub struct EvaluationKeys(pub ckks::EvaluationKeys);

stored_methods!(
    impl EvaluationKeys {
        /// The steps of the rotation keys, each reduced modulo the slots.
        #[getter]
        fn rotation_steps(&self) -> Vec<i64> {
            let step = |kind| if let KeyKind::Rotation(step) = kind { Some(step) } else { None };
            self.0.iter().filter_map(|key| step(key.kind())).collect()
        }

        /// Whether there is a relinearization key.
        #[getter]
        fn relinearization(&self) -> bool {
            self.0.get(KeyKind::Relinearization).is_some()
        }

        /// Whether there is a conjugation key.
        #[getter]
        fn conjugation(&self) -> bool {
            self.0.get(KeyKind::Conjugation).is_some()
        }

        /// Their size in memory.
        #[getter]
        fn nbytes(&self) -> u64 {
            self.0.bytes()
        }

        fn __len__(&self) -> usize {
            self.0.iter().len()
        }

        fn __repr__(&self) -> String {
            format!("<EvaluationKeys: {} keys, {:.1} MB>", self.__len__(), self.0.bytes() as f64 / 1e6)
        }
    }
);
