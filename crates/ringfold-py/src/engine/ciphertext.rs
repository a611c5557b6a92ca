//! Ciphertexts with operators, and plaintexts.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use ringfold::ckks;
use ringfold::ir::Datum;
use ringfold::runtime::CkksDatum;
use ringfold_files::Shaped;

use super::arithmetic::{Clear, Form, Manner, Operand, Packed};
use super::{Engine, Keyring, Parameters};
use crate::fault::{Outcome, invalid, unsupported};
use crate::files;

/// Encrypted numbers. No operation changes one.
///
/// `+`, `-` and `*` take ciphertexts, arrays and numbers on either side; `/` takes a public divisor, and `**` a whole
/// exponent. They keep scales exact. A product costs a level, unless its factor is a whole number.
#[pyclass(frozen, module = "ringfold")]
pub struct Ciphertext {
    pub(super) packed: Packed,
    pub(super) keyring: Arc<Keyring>,
}

type Binary = fn(&Keyring, &Packed, &Operand, Manner) -> Outcome<Packed>;

impl Ciphertext {
    /// The ciphertext in `datum`, if it holds a whole one.
    pub fn of(datum: &Datum, keyring: &Arc<Keyring>) -> Option<Self> {
        let form = Form { shape: datum.shape().map(<[_]>::to_vec), complex: false };
        let packed = Packed { ciphertext: datum.ciphertext().ok()?, form };
        Some(Self { packed, keyring: keyring.clone() })
    }

    pub fn datum(&self) -> Datum {
        let datum = Datum::from_ciphertext(self.packed.ciphertext.clone());
        self.packed.form.shape.as_deref().into_iter().fold(datum, Datum::with_shape)
    }

    /// This as an operand for `keyring`. The record of its values goes only to one that encrypted them or can decrypt them.
    pub(super) fn packed_for(&self, keyring: &Keyring) -> Packed {
        let is_trusted = std::ptr::eq(keyring, &*self.keyring)
            || keyring.secret_of(&self.packed.ciphertext).is_some();
        if is_trusted { self.packed.clone() } else { self.packed.untracked() }
    }

    /// What a file holds. That has no record, so values that are known to be lost are refused now.
    fn stored(&self) -> Outcome<Shaped<ckks::Ciphertext>> {
        let Packed { ciphertext, form } = &self.packed;
        if let Some(secret) = self.keyring.secret_of(ciphertext) {
            self.keyring.engine.check_record(ciphertext, secret, self.packed.count())?;
        }
        Ok(form.around(ciphertext.clone().untracked()))
    }

    fn restored(stored: Shaped<ckks::Ciphertext>, engine: Option<&Engine>) -> Outcome<Self> {
        let Shaped { value: ciphertext, shape, is_complex: complex, .. } = stored;
        let given = engine.map(Engine::keyring);
        let own =
            ringfold_files::engine_for(ciphertext.parameters(), given.map(|keys| &keys.engine))?;
        let keyless = || Arc::new(Keyring::public(own, None, ckks::EvaluationKeys::new()));
        let packed = Packed { ciphertext, form: Form { shape, complex } };
        Ok(Self { packed, keyring: given.cloned().unwrap_or_else(keyless) })
    }

    fn binary(&self, other: &Bound<'_, PyAny>, operation: Binary) -> Outcome<Self> {
        let operand = Operand::read(other, &self.keyring)?;
        self.keyring.evaluate(other.py(), |keyring| {
            operation(keyring, &self.packed, &operand, Manner::Automatic)
        })
    }
}

#[pymethods]
impl Ciphertext {
    /// Makes a NumPy array on the left leave the operator to this class.
    #[classattr]
    fn __array_ufunc__(py: Python<'_>) -> Py<PyAny> {
        py.None()
    }

    /// The number of rescales still possible.
    #[getter]
    fn levels(&self) -> usize {
        self.packed.ciphertext.levels()
    }

    /// The number of levels spent.
    #[getter]
    fn depth(&self) -> usize {
        self.packed.ciphertext.depth()
    }

    /// The exact factor between the decrypted polynomial's slots and the values.
    #[getter]
    fn scale(&self) -> f64 {
        self.packed.ciphertext.scale()
    }

    /// The number of polynomials: 2, or 3 before relinearization.
    #[getter]
    fn components(&self) -> usize {
        self.packed.ciphertext.components().len()
    }

    /// The shape that `decrypt` gives.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let slots = self.packed.ciphertext.parameters().slots();
        PyTuple::new(py, self.packed.form.shape.as_deref().unwrap_or(&[slots]))
    }

    /// The parameters that it was made under.
    #[getter]
    fn parameters(&self) -> Parameters {
        Parameters(self.packed.ciphertext.parameters().clone())
    }

    /// An engine with the keys that its operators have now, and no secret key.
    #[getter]
    fn engine(&self) -> Engine {
        Engine(Arc::new(self.keyring.without_secret()))
    }

    /// The same ciphertext with no record of its values, so `decrypt` checks nothing. It keeps its engine's keys.
    fn untracked(&self) -> Self {
        Self { packed: self.packed.untracked(), keyring: self.keyring.clone() }
    }

    /// As `Engine.rotate`.
    fn rotate(&self, py: Python<'_>, step: i64) -> Outcome<Self> {
        Engine(self.keyring.clone()).rotate(py, self, step)
    }

    /// As `Engine.conjugate`.
    fn conjugate(&self, py: Python<'_>) -> Outcome<Self> {
        Engine(self.keyring.clone()).conjugate(py, self)
    }

    fn __add__(&self, other: &Bound<'_, PyAny>) -> Outcome<Self> {
        self.binary(other, Keyring::add)
    }

    fn __radd__(&self, other: &Bound<'_, PyAny>) -> Outcome<Self> {
        self.__add__(other)
    }

    fn __sub__(&self, other: &Bound<'_, PyAny>) -> Outcome<Self> {
        self.binary(other, Keyring::subtract)
    }

    fn __rsub__(&self, other: &Bound<'_, PyAny>) -> Outcome<Self> {
        self.__neg__(other.py())?.__add__(other)
    }

    fn __mul__(&self, other: &Bound<'_, PyAny>) -> Outcome<Self> {
        self.binary(other, Keyring::multiply)
    }

    fn __rmul__(&self, other: &Bound<'_, PyAny>) -> Outcome<Self> {
        self.__mul__(other)
    }

    fn __truediv__(&self, other: &Bound<'_, PyAny>) -> Outcome<Self> {
        if other.is_instance_of::<Self>() {
            return self.__rtruediv__(other);
        }
        let factor = Operand::Clear(Clear::read(other)?.reciprocal()?);
        self.keyring.evaluate(other.py(), |keyring| {
            keyring.multiply(&self.packed, &factor, Manner::Automatic)
        })
    }

    fn __rtruediv__(&self, _dividend: &Bound<'_, PyAny>) -> Outcome<Self> {
        Err(unsupported(
            "a ciphertext cannot be a divisor; rf.compile approximates that for a tolerance",
        ))
    }

    fn __pow__(
        &self,
        py: Python<'_>,
        exponent: f64,
        modulus: Option<&Bound<'_, PyAny>>,
    ) -> Outcome<Self> {
        if modulus.is_some() || f64::from(exponent as u32) != exponent {
            return Err(unsupported(format!(
                "the exponent of a ciphertext is a whole number from 0 up, not {exponent}; rf.compile approximates others"
            )));
        }
        self.keyring.evaluate(py, |keyring| keyring.power(&self.packed, exponent as u32))
    }

    fn __neg__(&self, py: Python<'_>) -> Outcome<Self> {
        self.keyring.evaluate(py, |keyring| keyring.negate(&self.packed))
    }

    fn __pos__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __bool__(&self) -> Outcome<bool> {
        Err(invalid("a ciphertext has no truth value, since its content is hidden"))
    }

    /// Writes the file, atomically.
    fn save(&self, path: &Bound<'_, PyAny>) -> Outcome<()> {
        files::save(&self.stored()?, path)
    }

    /// Reads what `save` wrote. Its operators use the keys of `engine`; without one they have none.
    #[staticmethod]
    #[pyo3(signature = (path, engine = None))]
    fn load(path: &Bound<'_, PyAny>, engine: Option<&Engine>) -> Outcome<Self> {
        Self::restored(files::load(path)?, engine)
    }

    /// The bytes of the file.
    fn to_bytes<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyBytes>> {
        files::to_bytes(py, &self.stored()?)
    }

    /// Reads what `to_bytes` gave.
    #[staticmethod]
    #[pyo3(signature = (data, engine = None))]
    fn from_bytes(data: &Bound<'_, PyAny>, engine: Option<&Engine>) -> Outcome<Self> {
        Self::restored(files::from_bytes(data)?, engine)
    }

    fn __bytes__<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyBytes>> {
        self.to_bytes(py)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<files::Reduced<'py>> {
        files::reduce(this.as_any())
    }

    fn __copy__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __deepcopy__(this: Py<Self>, _memo: &Bound<'_, PyAny>) -> Py<Self> {
        this
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let (shape, levels, bits) = (self.shape(py)?, self.levels(), self.scale().log2());
        Ok(format!(
            "<Ciphertext of shape {shape}: {levels} levels, scale 2^{bits:.1}, {} components>",
            self.components()
        ))
    }
}

/// Public numbers, encoded for one level and scale.
#[pyclass(frozen, module = "ringfold")]
pub struct Plaintext {
    pub(super) plaintext: ckks::Plaintext,
    pub(super) form: Form,
}

impl Plaintext {
    /// The plaintext in `datum`, if it holds one.
    pub fn of(datum: &Datum) -> Option<Self> {
        let plaintext = datum.plaintext().ok().filter(|_| !datum.is_secret())?;
        Some(Self { plaintext, form: Form { shape: None, complex: false } })
    }

    pub fn datum(&self) -> Datum {
        Datum::from_plaintext(self.plaintext.clone())
    }

    fn restored(Shaped { value, shape, is_complex, .. }: Shaped<ckks::Plaintext>) -> Self {
        Self { plaintext: value, form: Form { shape, complex: is_complex } }
    }
}

#[pymethods]
impl Plaintext {
    /// The number of levels spent by the ciphertexts that it suits.
    #[getter]
    fn depth(&self) -> usize {
        self.plaintext.depth()
    }

    /// The factor between the polynomial's slots and the values.
    #[getter]
    fn scale(&self) -> f64 {
        self.plaintext.scale()
    }

    /// Writes the file, atomically.
    fn save(&self, path: &Bound<'_, PyAny>) -> Outcome<()> {
        files::save(&self.form.around(self.plaintext.clone()), path)
    }

    /// Reads what `save` wrote.
    #[staticmethod]
    fn load(path: &Bound<'_, PyAny>) -> Outcome<Self> {
        files::load(path).map(Self::restored)
    }

    /// The bytes of the file.
    fn to_bytes<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyBytes>> {
        files::to_bytes(py, &self.form.around(self.plaintext.clone()))
    }

    /// Reads what `to_bytes` gave.
    #[staticmethod]
    fn from_bytes(data: &Bound<'_, PyAny>) -> Outcome<Self> {
        files::from_bytes(data).map(Self::restored)
    }

    fn __bytes__<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyBytes>> {
        self.to_bytes(py)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<files::Reduced<'py>> {
        files::reduce(this.as_any())
    }

    fn __repr__(&self) -> String {
        format!("<Plaintext at depth {}, scale 2^{:.1}>", self.depth(), self.scale().log2())
    }
}
