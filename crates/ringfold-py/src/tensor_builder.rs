//! The builder that the Python front ends record into.

use std::sync::atomic::{AtomicU64, Ordering};

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyString, PyTuple};
use ringfold::dialects::tensor::{Operation, UserFunction};
use ringfold::{dialects, ir};
use ringfold_sync::Mutex;
use serde_json::Value as Json;

use crate::compilation::Compilation;
use crate::fault::{Outcome, invalid, mismatch};
use crate::ir::{role, role_name};
use crate::lock;
use crate::threads::call_back;
use crate::values::{counts, entries, shaped, tensor};
use crate::workspace::{callable, empty};

const MAX_NESTING: usize = 64;

/// A value of one `TensorBuilder`.
#[pyclass(frozen, eq, hash, module = "ringfold._core")]
#[derive(PartialEq, Hash)]
pub struct TensorValue {
    builder: u64,
    value: ir::Value,
}

/// Builds a Program of one function from shaped tensors, and checks each step.
#[pyclass(frozen, module = "ringfold._core")]
pub struct TensorBuilder {
    id: u64,
    entry: String,
    builder: Mutex<Option<dialects::TensorBuilder>>,
}

impl TensorBuilder {
    fn with<T>(
        &self,
        step: impl FnOnce(&mut dialects::TensorBuilder) -> ir::Result<T>,
    ) -> Outcome<T> {
        Ok(step(lock(&self.builder).as_mut().ok_or_else(finished)?)?)
    }

    fn add(
        &self,
        step: impl FnOnce(&mut dialects::TensorBuilder) -> ir::Result<ir::Value>,
    ) -> Outcome<TensorValue> {
        Ok(TensorValue { builder: self.id, value: self.with(step)? })
    }

    fn own(&self, value: &TensorValue) -> Outcome<ir::Value> {
        if value.builder == self.id {
            Ok(value.value)
        } else {
            Err(invalid("this value belongs to another trace"))
        }
    }

    fn all_own(&self, values: &[PyRef<'_, TensorValue>]) -> Outcome<Vec<ir::Value>> {
        values.iter().map(|value| self.own(value)).collect()
    }
}

fn finished() -> crate::fault::Fault {
    invalid("this trace has ended, so its values cannot be used any more")
}

#[pymethods]
impl TensorBuilder {
    #[new]
    #[pyo3(signature = (entry = "main"))]
    fn new(entry: &str) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let builder = dialects::TensorBuilder::with_registry(&ir::registry(), entry);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        Self { id, entry: entry.into(), builder: Mutex::new(Some(builder)) }
    }

    /// Adds an argument, whose role is "encrypted", "message" or "plaintext".
    fn input(&self, name: &str, role: &str, shape: Vec<i64>) -> Outcome<TensorValue> {
        let (role, shape) = (self::role(role)?, counts("an extent", &shape)?);
        self.add(|builder| builder.input(name, role, &shape))
    }

    /// Notes that the source holds whole numbers from `low` to `high` in the argument `name`.
    fn set_integer(&self, name: &str, low: f64, high: f64) -> Outcome<()> {
        self.with(|builder| {
            builder.set_integer(name, ringfold::Interval { low, high });
            Ok(())
        })
    }

    /// Notes the columns and the classes of a model of a table, which are given as JSON.
    fn set_table(&self, table: &str) -> Outcome<()> {
        let table = serde_json::from_str(table).map_err(|cause| invalid(cause.to_string()))?;
        self.with(|builder| {
            builder.set_table(&table);
            Ok(())
        })
    }

    /// Adds a number.
    fn number(&self, number: f64) -> Outcome<TensorValue> {
        self.add(|builder| Ok(builder.number(number)))
    }

    /// Adds a snapshot of `array` as a material.
    fn constant(&self, name: &str, array: &Bound<'_, PyAny>) -> Outcome<TensorValue> {
        let tensor = match array.extract::<numpy::PyReadonlyArrayDyn<'_, f32>>() {
            Ok(single) => single.as_array().mapv(f64::from).into_shared(),
            Err(_) => tensor(array)?,
        };
        self.add(|builder| builder.constant(name, &tensor))
    }

    /// Adds the operation that `description` names under "op", with its other entries as attributes.
    fn apply(
        &self,
        description: &Bound<'_, PyAny>,
        operands: Vec<PyRef<'_, TensorValue>>,
    ) -> Outcome<TensorValue> {
        let operation: Operation = serde_json::from_value(json(description, 0)?)
            .map_err(|cause| invalid(cause.to_string()))?;
        let operands = self.all_own(&operands)?;
        self.add(|builder| builder.apply(&operation, &operands))
    }

    /// Adds `function` of each element. It takes a vector of numbers, and gives one value for each.
    fn map(
        &self,
        name: &str,
        function: &Bound<'_, PyAny>,
        value: &TensorValue,
    ) -> Outcome<TensorValue> {
        let (function, value) = (callable(function)?, self.own(value)?);
        let function = UserFunction::new(name, move |points| {
            let (function, points) = (function.clone(), points.to_vec());
            call_back(move |py| {
                let values = function.bind(py).call1((shaped(py, &[points.len()], points)?,))?;
                Ok(tensor(&values)?.iter().copied().collect())
            })
        });
        self.add(|builder| builder.map(&function, value))
    }

    /// Sets the source location of what follows, and of its errors.
    #[pyo3(signature = (file, line, label = None))]
    fn set_location(
        &self,
        file: &Bound<'_, PyString>,
        line: u32,
        label: Option<&str>,
    ) -> Outcome<()> {
        let place = ir::Location::file(&*file.to_string_lossy(), line, 0);
        self.with(|builder| {
            builder.set_location(label.into_iter().fold(place, ir::Location::named));
            Ok(())
        })
    }

    /// Names `value` in the text.
    fn set_name(&self, value: &TensorValue, name: &str) -> Outcome<()> {
        let value = self.own(value)?;
        self.with(|builder| builder.set_name(value, name))
    }

    /// The shape of `value`.
    fn shape<'py>(&self, py: Python<'py>, value: &TensorValue) -> Outcome<Bound<'py, PyTuple>> {
        let value = self.own(value)?;
        Ok(PyTuple::new(py, self.with(|builder| Ok(builder.shape(value)?.to_vec()))?)?)
    }

    /// The role of `value`.
    fn role(&self, value: &TensorValue) -> Outcome<String> {
        let value = self.own(value)?;
        self.with(|builder| builder.role(value)).map(role_name)
    }

    /// Returns `results` from the function, and gives the Program with its materials.
    fn finish(&self, py: Python<'_>, results: Vec<PyRef<'_, TensorValue>>) -> Outcome<Compilation> {
        let results = self.all_own(&results)?;
        let builder = lock(&self.builder).take().ok_or_else(finished)?;
        let (program, materials) = builder.finish(&results)?;
        let compilation = ringfold::Compilation::new(program).with_materials(materials);
        Ok(Compilation::wrap(compilation.with_entry(&self.entry), &empty(py)?))
    }
}

/// Whether the operation "function" knows `name`, in any library's spelling.
#[pyfunction]
pub fn is_function(name: &str) -> bool {
    Operation::is_function(name)
}

/// `object` as JSON. That has no infinity, so the largest finite number stands for it.
fn json(object: &Bound<'_, PyAny>, depth: usize) -> Outcome<Json> {
    if depth > MAX_NESTING {
        return Err(invalid(format!("a description may be nested {MAX_NESTING} deep at most")));
    }
    Ok(if object.is_none() {
        Json::Null
    } else if object.is_instance_of::<PyBool>() {
        object.is_truthy()?.into()
    } else if object.is_instance_of::<PyString>() {
        object.extract::<String>()?.into()
    } else if let Ok(number) = object.cast::<PyFloat>() {
        let number = serde_json::Number::from_f64(number.value().clamp(f64::MIN, f64::MAX));
        number.ok_or_else(|| invalid("an attribute of an operation cannot be NaN"))?.into()
    } else if object.hasattr("tolist")? {
        json(&object.call_method0("tolist")?, depth + 1)?
    } else if let Ok(number) = object.extract::<i64>() {
        number.into()
    } else if object.hasattr("items")? {
        let entry = |(key, value): (String, _)| Ok((key, json(&value, depth + 1)?));
        Json::Object(
            entries("a description", object)?.into_iter().map(entry).collect::<Outcome<_>>()?,
        )
    } else {
        let items = object.try_iter().map_err(|_| mismatch("a number, a str or a list", object))?;
        Json::Array(items.map(|item| json(&item?, depth + 1)).collect::<Outcome<_>>()?)
    })
}
