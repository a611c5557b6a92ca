//! Types, attributes and locations. An attribute that Python has a word for is read and written as that.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use ringfold::dialects::{Role, State};
use ringfold::ir::{self, Attr, AttrKind, Dict, Registry};
use ringfold_dialects::tensor_shape;

use crate::fault::{Outcome, invalid, mismatch};
use crate::values::{array, entries, tensor};

const MAX_NESTING: usize = 64;

pub fn role(word: &str) -> Outcome<Role> {
    Role::from_word(word).ok_or_else(|| {
        invalid(format!(
            "{word:?} is no role; use \"encrypted\", \"message\", \"plaintext\" or \"static\""
        ))
    })
}

pub fn role_name(role: Role) -> String {
    role.as_str().into()
}

/// A type. `Type(text)` parses one, and wherever a type is asked for, its text will do.
#[pyclass(frozen, eq, hash, module = "ringfold.ir")]
#[derive(PartialEq, Hash)]
pub struct Type(pub ir::Type);

impl Type {
    pub fn read(object: &Bound<'_, PyAny>, registry: &Registry) -> Outcome<ir::Type> {
        if let Ok(ty) = object.cast::<Self>() {
            return Ok(ty.get().0.clone());
        }
        let text =
            object.extract::<String>().map_err(|_| mismatch("a Type or its text", object))?;
        Ok(ir::Type::parse(registry, &text)?)
    }

    /// The types in a sequence. One type stands for a sequence of one.
    pub fn read_all(objects: &Bound<'_, PyAny>, registry: &Registry) -> Outcome<Vec<ir::Type>> {
        if objects.is_instance_of::<Self>() || objects.is_instance_of::<PyString>() {
            return Ok(vec![Self::read(objects, registry)?]);
        }
        objects.try_iter()?.map(|object| Self::read(&object?, registry)).collect()
    }
}

#[pymethods]
impl Type {
    #[new]
    fn new(#[pyo3(from_py_with = crate::fault::argument)] text: &str) -> Outcome<Self> {
        Ok(Self(ir::Type::parse(&ir::registry(), text)?))
    }

    /// The open type `name`, as in "fhelium_semantic.secret", with the facts in `state`.
    #[staticmethod]
    #[pyo3(signature = (name, state = None))]
    fn open(name: &str, state: Option<Bound<'_, PyAny>>) -> Outcome<Self> {
        let name = name.trim_start_matches('!');
        ir::Type::parse(&ir::registry(), &format!("!{name}<{{}}>"))?;
        Ok(Self(ir::Type::open(name, read_dict(state.as_ref())?)))
    }

    /// The name, if this is an open type.
    #[getter]
    fn name(&self) -> Option<&str> {
        self.0.as_open().map(|(name, _)| name)
    }

    /// A copy of the facts of an open type; empty for any other.
    #[getter]
    pub fn state<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.0.as_open().map_or(Ok(PyDict::new(py)), |(_, state)| write_dict(py, state))
    }

    /// "encrypted", "message", "plaintext" or "static"; None for keys, handles, and builtin or extension types.
    #[getter]
    fn role(&self) -> Option<String> {
        Role::of(&self.0).map(role_name)
    }

    /// The shape of the tensor that a value of this type stands for, if it is recorded.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        tensor_shape(&self.0).map(|shape| PyTuple::new(py, shape)).transpose()
    }

    /// This open type with `facts` set. None takes a fact out.
    #[pyo3(signature = (**facts))]
    fn with_state(&self, facts: Option<&Bound<'_, PyDict>>) -> Outcome<Self> {
        let closed = || invalid(format!("{} is not an open type, so it has no state", self.0));
        let (name, state) = self.0.as_open().ok_or_else(closed)?;
        let mut state = state.clone();
        for (key, fact) in facts.map_or(Ok(Vec::new()), |facts| entries("facts", facts))? {
            if fact.is_none() {
                state.remove(&key)
            } else {
                state.insert(key, read_attr(&fact, 0)?)
            };
        }
        Ok(Self(ir::Type::open(name, state)))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("Type({:?})", self.0.to_string())
    }
}

/// The core type of `role`, with the facts in `state`.
#[pyfunction]
#[pyo3(signature = (role, state = None))]
pub fn value_type(role: &str, state: Option<Bound<'_, PyAny>>) -> Outcome<Type> {
    let bare = Type(ir::value_type(self::role(role)?, &State::default()));
    let facts = state.map(|state| state.py().get_type::<PyDict>().call1((state,))).transpose()?;
    bare.with_state(facts.as_ref().and_then(|facts| facts.cast().ok()))
}

/// An attribute exactly as it is written. `Attribute(text)` parses one, such as "@callee" or "1 : i32".
#[pyclass(frozen, eq, hash, module = "ringfold.ir")]
#[derive(PartialEq, Hash)]
pub struct Attribute(pub Attr);

#[pymethods]
impl Attribute {
    #[new]
    fn new(#[pyo3(from_py_with = crate::fault::argument)] text: &str) -> Outcome<Self> {
        Ok(Self(Attr::parse(&ir::registry(), text)?))
    }

    /// This as None, a bool, a number, a str, a list, a tuple, a dict, a Type or an array; or else as itself.
    #[getter]
    fn value<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        write_attr(py, &self.0)
    }

    /// The name, if this refers to a symbol.
    #[getter]
    fn symbol(&self) -> Option<&str> {
        self.0.as_symbol()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("Attribute({:?})", self.0.to_string())
    }
}

fn write_attr<'py>(py: Python<'py>, attr: &Attr) -> PyResult<Bound<'py, PyAny>> {
    let all = |items: &[Attr]| {
        items.iter().map(|item| write_attr(py, item)).collect::<PyResult<Vec<_>>>()
    };
    match attr.kind() {
        AttrKind::Unit => Ok(py.None().into_bound(py)),
        AttrKind::Int(_, ty) if ty.width() == Some(1) => attr.as_bool().into_bound_py_any(py),
        AttrKind::Int(number, _) => py.get_type::<PyInt>().call1((number.to_string(),)),
        AttrKind::Float(..) => attr.as_f64().into_bound_py_any(py),
        AttrKind::String(text) => (&**text).into_bound_py_any(py),
        AttrKind::Array(items) => all(items)?.into_bound_py_any(py),
        AttrKind::DenseArray(_, items) => Ok(PyTuple::new(py, all(items)?)?.into_any()),
        AttrKind::Dict(dict) => Ok(write_dict(py, dict)?.into_any()),
        AttrKind::Type(ty) => Type(ty.clone()).into_bound_py_any(py),
        _ => match attr.as_tensor() {
            Some(tensor) => array(py, &tensor),
            None => Attribute(attr.clone()).into_bound_py_any(py),
        },
    }
}

fn write_dict<'py>(py: Python<'py>, dict: &Dict) -> PyResult<Bound<'py, PyDict>> {
    let written = PyDict::new(py);
    for (key, attr) in dict.iter() {
        written.set_item(&**key, write_attr(py, attr)?)?;
    }
    Ok(written)
}

/// `object` as an attribute. A tuple of numbers is `array<...>`, a list `[...]`, and a NumPy array `dense<...>`.
pub fn read_attr(object: &Bound<'_, PyAny>, depth: usize) -> Outcome<Attr> {
    if depth > MAX_NESTING {
        return Err(invalid(format!("an attribute may be nested {MAX_NESTING} deep at most")));
    }
    let items =
        || object.try_iter()?.map(|item| read_attr(&item?, depth + 1)).collect::<Outcome<Vec<_>>>();
    Ok(if object.is_none() {
        Attr::unit()
    } else if let Ok(exact) = object.cast::<Attribute>() {
        exact.get().0.clone()
    } else if let Ok(ty) = object.cast::<Type>() {
        ty.get().0.clone().into()
    } else if object.is_instance_of::<PyBool>() {
        object.is_truthy()?.into()
    } else if object.is_instance_of::<PyInt>() {
        let too_wide = |_| {
            invalid(format!("{object} is past 64 bits; write it as an Attribute with its type"))
        };
        object.extract::<i64>().map_err(too_wide)?.into()
    } else if let Ok(number) = object.cast::<PyFloat>() {
        number.value().into()
    } else if object.is_instance_of::<PyString>() {
        object.extract::<String>()?.into()
    } else if object.is_instance_of::<PyList>() {
        items()?.into()
    } else if object.is_instance_of::<PyTuple>() {
        let items = items()?;
        let fills = |ty: &ir::Type| {
            items.iter().all(|item| item.ty() == Some(ty) && item.as_f64().is_some())
        };
        match [ir::Type::int(64), ir::Type::f64()].into_iter().find(fills) {
            Some(ty) => Attr::new(AttrKind::DenseArray(ty, items)),
            None => items.into(),
        }
    } else if object.hasattr("items")? {
        read_entries(object, depth + 1)?.into()
    } else if !object.hasattr("ndim")? {
        return Err(mismatch("something that an attribute can hold", object));
    } else if object.getattr("ndim")?.eq(0)? {
        read_attr(&object.call_method0("item")?, depth + 1)?
    } else {
        Attr::dense(&tensor(object)?)
    })
}

fn read_entries(mapping: &Bound<'_, PyAny>, depth: usize) -> Outcome<Dict> {
    // Another operation's attributes are copied with their types.
    let exact = mapping.getattr_opt("exact")?;
    let entry = |(key, object): (String, _)| Ok((key, read_attr(&object, depth)?));
    entries("attributes", exact.as_ref().unwrap_or(mapping))?.into_iter().map(entry).collect()
}

pub fn read_dict(mapping: Option<&Bound<'_, PyAny>>) -> Outcome<Dict> {
    mapping.map_or(Ok(Dict::new()), |mapping| read_entries(mapping, 0))
}

/// A place in a source file. Lines and columns count from 1, and column 0 is the whole line.
#[pyclass(frozen, eq, hash, module = "ringfold.ir")]
#[derive(PartialEq, Hash)]
pub struct Location(pub ir::Location);

impl Location {
    pub fn known(location: &ir::Location) -> Option<Self> {
        (*location != ir::Location::Unknown).then(|| Self(location.clone()))
    }

    pub fn read(object: &Bound<'_, PyAny>) -> Outcome<ir::Location> {
        match object.cast::<Self>() {
            Ok(location) => Ok(location.get().0.clone()),
            Err(_) if object.is_none() => Ok(ir::Location::Unknown),
            Err(_) => Err(mismatch("a Location or None", object)),
        }
    }
}

#[pymethods]
impl Location {
    #[new]
    #[pyo3(signature = (file, line, column = 0))]
    fn new(
        #[pyo3(from_py_with = crate::fault::argument)] file: &str,
        #[pyo3(from_py_with = crate::fault::argument)] line: u32,
        #[pyo3(from_py_with = crate::fault::argument)] column: u32,
    ) -> Self {
        Self(ir::Location::file(file, line, column))
    }

    /// The innermost file, if there is one.
    #[getter]
    fn file(&self) -> Option<&str> {
        self.0.position().map(|(file, ..)| file)
    }

    /// The line in it.
    #[getter]
    fn line(&self) -> Option<u32> {
        self.0.position().map(|(_, line, _)| line)
    }

    /// The column.
    #[getter]
    fn column(&self) -> Option<u32> {
        self.0.position().map(|(.., column)| column)
    }

    fn __getnewargs__(&self) -> (&str, u32, u32) {
        self.0.position().unwrap_or_default()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<Location {}>", self.0)
    }
}
