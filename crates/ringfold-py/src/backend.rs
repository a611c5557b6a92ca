//! The GPU back ends, by name.

use std::path::PathBuf;
use std::sync::Once;

use pyo3::prelude::*;
use ringfold::Backend;
use ringfold_plan::Bytes;

use crate::fault::{Outcome, unsupported};
use crate::from_package;
use crate::threads::compute;

/// Lets CUDA find the NVRTC of a Python package.
pub fn suggest_nvrtc(py: Python<'_>) -> PyResult<()> {
    static SUGGESTED: Once = Once::new();
    let folders: Vec<PathBuf> =
        from_package(py, "devices", "_nvrtc_folders")?.call0()?.extract()?;
    SUGGESTED.call_once(|| ringfold_ckks::gpu::suggest_nvrtc_folders(folders));
    Ok(())
}

/// The back end called `name`, opened.
pub fn backend(py: Python<'_>, name: &str) -> Outcome<Backend> {
    let backend: Backend = name.parse().map_err(|fault| unsupported(format!("{fault}")))?;
    if backend == Backend::Cuda {
        suggest_nvrtc(py)?;
    }
    py.detach(|| backend.gpu())?;
    Ok(backend)
}

/// Sets the limit on a GPU's memory, or lifts it.
#[pyfunction]
pub fn limit_device_memory(py: Python<'_>, name: &str, limit: Option<&str>) -> Outcome<()> {
    let (backend, limit) = (backend(py, name)?, limit.map(str::parse::<Bytes>).transpose()?);
    compute(py, || Ok(backend.set_memory_limit(limit.map(|limit| limit.0))?))
}

/// Refuses a back end that does not exist, or cannot be used here.
#[pyfunction]
pub fn open_backend(py: Python<'_>, name: &str) -> Outcome<()> {
    backend(py, name).map(drop)
}
