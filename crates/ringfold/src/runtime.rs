//! Running a Program on ciphertexts: the [`Workspace`], [`readiness`], and [`link`].
//!
//! Nothing here can hold a secret key, make a key or decrypt.

pub use ringfold_runtime::{
    CkksDatum, Executable, LazyMaterial, MaterialProvider, OperationBackend, ReadinessCode,
    ReadinessDiagnostic, ReadinessReport, Runnable, Workspace, ckks_error, link, pack,
    prepare_material_bindings, readiness, required_keys, source_readiness, unpack,
};
