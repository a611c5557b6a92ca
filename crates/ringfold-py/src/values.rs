//! Between Python objects and what flows through a run. Arrays are copied, so no thread sees one change.

use std::sync::Arc;

use numpy::{Element, PyArray1, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple};
use ringfold::dialects::Role;
use ringfold::ir::{Datum, Object, Type, TypeKind};
use ringfold::ndarray::ArrayD;
use ringfold::runtime::{CkksDatum, LazyMaterial};
use ringfold::{Error, ErrorKind, Tensor};

use crate::distributed::Group;
use crate::engine::{Ciphertext, Keyring, Plaintext};
use crate::fault::{Fault, Outcome, invalid, mismatch};
use crate::from_package;
use crate::store::ArtifactMaterial;

/// A Python object that threads can share without the GIL.
pub type Held = Arc<Py<PyAny>>;

pub fn hold(object: &Bound<'_, PyAny>) -> Held {
    Arc::new(object.clone().unbind())
}

/// A Python object that only callbacks can read.
struct Foreign(Held);

impl Object for Foreign {
    fn describe(&self) -> String {
        "a Python object".into()
    }
}

/// A value that only Ringfold can read, such as a key or a bundle of residues. Pass it on as it is.
#[pyclass(frozen, module = "ringfold")]
struct Opaque(Datum);

#[pymethods]
impl Opaque {
    fn __repr__(&self) -> String {
        format!("<{:?}>", self.0)
    }
}

/// A copy of a C-ordered NumPy `array` of `T`.
pub fn elements<T: Element + Copy>(array: &Bound<'_, PyAny>) -> Outcome<ArrayD<T>> {
    let array: PyReadonlyArrayDyn<'_, T> = array.extract()?;
    let elements = array.to_vec().map_err(PyErr::from)?;
    let copy = ArrayD::from_shape_vec(array.shape(), elements);
    Ok(copy.map_err(|cause| Error::wrap(ErrorKind::Input, cause))?)
}

/// A copy of anything that holds real numbers.
pub fn tensor(object: &Bound<'_, PyAny>) -> Outcome<Tensor> {
    let array = from_package(object.py(), "arrays", "as_array")?.call1((object,))?;
    Ok(elements(&array)?.into_shared())
}

pub fn tensors(objects: &Bound<'_, PyAny>) -> Outcome<Vec<Tensor>> {
    objects.try_iter()?.map(|object| tensor(&object?)).collect()
}

/// A new NumPy array of `shape`, filled in row-major order.
pub fn shaped<'py, T: Element>(
    py: Python<'py>,
    shape: &[usize],
    elements: impl IntoIterator<Item = T>,
) -> PyResult<Bound<'py, PyAny>> {
    PyArray1::from_iter(py, elements).call_method1("reshape", (shape,))
}

pub fn array<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Bound<'py, PyAny>> {
    match tensor.as_slice() {
        Some(elements) => shaped(py, tensor.shape(), elements.iter().copied()),
        None => shaped(py, tensor.shape(), tensor.iter().copied()),
    }
}

pub fn arrays<'py>(py: Python<'py>, tensors: &[Tensor]) -> PyResult<Vec<Bound<'py, PyAny>>> {
    tensors.iter().map(|tensor| array(py, tensor)).collect()
}

/// The entries of a mapping whose keys are strings. `what` names it in errors.
pub fn entries<'py>(
    what: &str,
    mapping: &Bound<'py, PyAny>,
) -> Outcome<Vec<(String, Bound<'py, PyAny>)>> {
    if !mapping.hasattr("items")? {
        return Err(mismatch(&format!("a mapping for {what}"), mapping));
    }
    let entry = |item: PyResult<Bound<'py, PyAny>>| {
        let (key, value): (Bound<'py, PyAny>, _) = item?.extract()?;
        Ok((
            key.extract().map_err(|_| mismatch(&format!("a str as a key of {what}"), &key))?,
            value,
        ))
    };
    mapping.call_method0("items")?.try_iter()?.map(entry).collect()
}

/// `number` as a count, or the error that names the argument.
pub fn count<T: TryFrom<i64>>(name: &str, number: i64) -> Outcome<T> {
    T::try_from(number).map_err(|_| invalid(format!("{name} cannot be {number}")))
}

pub fn counts<T: TryFrom<i64>>(name: &str, numbers: &[i64]) -> Outcome<Vec<T>> {
    numbers.iter().map(|&number| count(name, number)).collect()
}

/// `object` as it is, for a callback to get back. The run itself can use a group, or the name of a back end.
pub fn foreign(object: &Bound<'_, PyAny>) -> Datum {
    let name = object.cast_exact::<pyo3::types::PyString>().ok();
    if let Some(backend) = name.and_then(|name| name.to_cow().ok()?.parse().ok()) {
        return Datum::from_backend(backend);
    }
    let group = object.cast::<Group>().map(|group| group.get().0.clone().into());
    group.unwrap_or_else(|_| Datum::object(Foreign(hold(object))))
}

/// `object` as a value of a run. Where `ty` asks for numbers it must hold some; elsewhere it may be anything.
pub fn datum(object: &Bound<'_, PyAny>, ty: Option<&Type>) -> Outcome<Datum> {
    if let Some(datum) = scheme_value(object) {
        return Ok(datum);
    }
    let is_int = object.is_instance_of::<PyInt>();
    let is_scalar = |ty: &Type| matches!(ty.kind(), TypeKind::Int(..) | TypeKind::Index);
    if is_int
        && ty.is_none_or(is_scalar)
        && let Ok(number) = object.extract::<i64>()
    {
        return Ok(number.into());
    }
    let is_numeric =
        |ty: &&Type| Role::of(ty).is_some() || ty.width().is_some() || ty.element().is_some();
    if let Some(ty) = ty.filter(is_numeric) {
        return Ok(ringfold_ir::interp::as_argument(ty, &tensor(object)?)?);
    }
    if is_int || object.is_instance_of::<PyFloat>() {
        return Ok(object.extract::<f64>()?.into());
    }
    let is_array = from_package(object.py(), "arrays", "holds_numbers")?.call1((object,))?;
    Ok(if is_array.is_truthy()? { tensor(object)?.into() } else { foreign(object) })
}

/// A ciphertext, a plaintext, a list of ciphertexts, a store's entry, or what a run handed out.
fn scheme_value(object: &Bound<'_, PyAny>) -> Option<Datum> {
    let secret = |item: &Bound<'_, PyAny>| Some(item.cast::<Ciphertext>().ok()?.get().datum());
    let batch = || {
        let items = object.cast::<PyList>().ok().filter(|items| !items.is_empty())?;
        items.iter().map(|item| secret(&item)).collect::<Option<_>>().map(Datum::from_batch)
    };
    secret(object)
        .or_else(|| Some(object.cast::<Plaintext>().ok()?.get().datum()))
        .or_else(|| Some(object.cast::<Opaque>().ok()?.get().0.clone()))
        .or_else(|| Some(object.cast::<ArtifactMaterial>().ok()?.get().0.clone()))
        .or_else(batch)
}

/// `objects` as values of `types`. Whoever takes them checks their number.
pub fn data<'py>(
    objects: impl IntoIterator<Item = Bound<'py, PyAny>>,
    types: &[Type],
) -> Outcome<Vec<Datum>> {
    objects.into_iter().enumerate().map(|(i, object)| datum(&object, types.get(i))).collect()
}

/// What a callback gave for results of `types`: a tuple of them, the only one, or None for none.
pub fn results(given: &Bound<'_, PyAny>, types: &[Type]) -> Outcome<Vec<Datum>> {
    if given.is_none() {
        Ok(Vec::new())
    } else if given.is_instance_of::<PyTuple>()
        || given.is_instance_of::<PyList>() && types.len() != 1
    {
        data(given.try_iter()?.collect::<PyResult<Vec<_>>>()?, types)
    } else {
        let is_wrapped = |list: &Bound<'_, PyList>| {
            list.len() == 1 && list.iter().all(|item| item.hasattr("shape").unwrap_or(false))
        };
        match given.cast::<PyList>().ok().filter(|list| is_wrapped(list)) {
            Some(list) => data(list.iter(), types),
            None => data([given.clone()], types),
        }
    }
}

/// `datum` for Python. A ciphertext's operators use `keyring`.
pub fn object<'py>(
    py: Python<'py>,
    datum: &Datum,
    keyring: Option<&Arc<Keyring>>,
) -> PyResult<Bound<'py, PyAny>> {
    match datum {
        Datum::Int(number) => return number.into_bound_py_any(py),
        Datum::Float(number) => return number.into_bound_py_any(py),
        Datum::Tensor(tensor) => return array(py, tensor),
        stored if stored.tensor_shape().is_some() => {
            return array(py, &stored.tensor().map_err(Fault::from)?);
        }
        _ => {}
    }
    if let Some(Foreign(object)) = datum.downcast() {
        Ok(object.bind(py).clone())
    } else if let Some(group) = datum.downcast() {
        Group(ringfold::distributed::Group::nested(group)).into_bound_py_any(py)
    } else if let Ok(backend) = datum.backend() {
        backend.name().into_bound_py_any(py)
    } else if let Some(items) = datum.batch() {
        objects(py, items, keyring)?.into_bound_py_any(py)
    } else if let Some(ciphertext) = keyring.and_then(|keyring| Ciphertext::of(datum, keyring)) {
        ciphertext.into_bound_py_any(py)
    } else if let Some(plaintext) = Plaintext::of(datum) {
        plaintext.into_bound_py_any(py)
    } else if datum.downcast::<LazyMaterial>().is_some() {
        ArtifactMaterial(datum.clone()).into_bound_py_any(py)
    } else {
        Opaque(datum.clone()).into_bound_py_any(py)
    }
}

pub fn objects<'py>(
    py: Python<'py>,
    data: &[Datum],
    keyring: Option<&Arc<Keyring>>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    data.iter().map(|datum| object(py, datum, keyring)).collect()
}

/// The results of a function: the only one, or else a tuple.
pub fn returned<'py>(
    py: Python<'py>,
    data: &[Datum],
    keyring: Option<&Arc<Keyring>>,
) -> PyResult<Bound<'py, PyAny>> {
    match data {
        [only] => object(py, only, keyring),
        _ => Ok(PyTuple::new(py, objects(py, data, keyring)?)?.into_any()),
    }
}
