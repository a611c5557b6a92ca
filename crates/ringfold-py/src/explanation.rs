//! A model's plan by source layer.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::from_package;
use crate::ir::Location;
use crate::model::Report;
use crate::passes::decisions;

/// A model's plan by source layer, and the reasons for it. It prints as text, and shows as HTML in a notebook.
#[pyclass(frozen, module = "ringfold")]
pub struct Explanation(pub ringfold::Explanation);

#[pymethods]
impl Explanation {
    /// The plan in figures.
    #[getter]
    fn report(&self) -> Report {
        Report(self.0.report.clone())
    }

    /// One `Layer` for each place in the source, in order.
    #[getter]
    fn layers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let class = from_package(py, "reports", "Layer")?;
        let record = |layer: &ringfold::Layer| {
            let errors = PyDict::new(py);
            errors.set_item("measured_rms_error", layer.measured_rms_error)?;
            errors.set_item("simulated_rms_error", layer.simulated_rms_error)?;
            errors.set_item("measured_values", layer.measured_values)?;
            let fields = (
                Location::known(&layer.location),
                PyTuple::new(py, &layer.operations)?,
                &layer.layout,
                layer.level,
                (layer.range.low, layer.range.high),
                layer.error,
                layer.measured_error,
                layer.seconds,
                layer.rotations,
                PyTuple::new(py, &layer.sources)?,
            );
            class.call(fields, Some(&errors))
        };
        PyTuple::new(py, self.0.layers.iter().map(record).collect::<PyResult<Vec<_>>>()?)
    }

    /// The bytes of each evaluation key, by what it is for.
    #[getter]
    fn key_bytes(&self) -> std::collections::BTreeMap<String, u64> {
        self.0.keys.iter().map(|key| (key.kind.to_string(), key.bytes)).collect()
    }

    /// What each pass decided, and why.
    #[getter]
    fn decisions<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        decisions(py, &self.0.decisions)
    }

    /// The operations that a client runs before it encrypts.
    #[getter]
    fn prologue<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.0.prologue)
    }

    /// Those that it runs after it decrypts.
    #[getter]
    fn epilogue<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.0.epilogue)
    }

    /// What a client is shown of the model.
    #[getter]
    fn client_learns<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.0.client_learns)
    }

    /// The costliest layer, and what a tolerance ten times as loose would save.
    #[getter]
    fn advice<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.0.advice)
    }

    /// A whole HTML page.
    fn to_html(&self) -> String {
        self.0.to_html()
    }

    fn _repr_html_(&self) -> String {
        self.0.to_html_fragment()
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}
