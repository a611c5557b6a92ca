//! `ringfold._core`, the native module of the Python package.
//!
//! It converts values, and leaves all else to the `ringfold` crate and those under it.
//! Work runs without the GIL, by way of [`threads`].
//! Doc comments on exported items are their Python docstrings.

mod backend;
mod compilation;
mod distributed;
mod engine;
mod explanation;
mod fault;
mod files;
mod interp;
mod ir;
mod model;
mod passes;
mod remote;
mod roles;
mod source;
mod store;
mod tensor_builder;
mod threads;
mod values;
mod workspace;

use pyo3::prelude::*;
use ringfold_sync::lock;

/// The object `name` of the package's Python `module`.
fn from_package<'py>(py: Python<'py>, module: &str, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import(format!("ringfold.{module}"))?.getattr(name)
}

/// The native module. Users import its names from `ringfold` and `ringfold.ir`.
#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        backend::{limit_device_memory, open_backend},
        compilation::{Argument, Compilation},
        distributed::{DistributedServer, Group, call_or_exit, network_interfaces, partition},
        engine::{Ciphertext, Engine, EvaluationKeys, Parameters, Plaintext, PublicKey, SecretKey},
        explanation::Explanation,
        interp::{Frame, Profiler, interpret},
        ir::{
            Attribute, Block, Builder, Location, Operation, Program, Type, Value,
            analyze_evaluation_key_requirements, analyze_requirements, analyze_value_states,
            inventory_program, operation_specs, value_type,
        },
        model::{CompiledModel, Input, Reference, Report, Run, compile},
        passes::{Pass, all_passes, default_passes, run_passes},
        remote::{Connection, Version},
        roles::{CompiledClient, CompiledServer, Encrypted, Plan},
        source::{dynamic_inputs, load_source},
        store::{ArtifactMaterial, Store, load_compilation, save_compilation},
        tensor_builder::{TensorBuilder, TensorValue, is_function},
        workspace::LinkCache,
    };

    /// The place in `header` of each of `wanted`; None if the columns go by position.
    #[pyfunction]
    fn column_places(
        header: Vec<String>,
        wanted: Vec<String>,
        may_rename: bool,
    ) -> crate::fault::Outcome<Option<Vec<usize>>> {
        Ok(ringfold_data::places(&header, &wanted, may_rename)?)
    }

    /// Runs the command line, and returns its exit status.
    #[pyfunction]
    fn command(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> PyResult<u8> {
        crate::backend::suggest_nvrtc(py)?;
        Ok(py.detach(|| ringfold::cli::main_with(arguments, &crate::distributed::connect)))
    }

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
