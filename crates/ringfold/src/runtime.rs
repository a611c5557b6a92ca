//! Running a Program on ciphertexts: the [`Workspace`], [`readiness`], and [`link`].
//!
//! Nothing here can hold a secret key, make a key or decrypt.

pub use ringfold_dialects::ckks::ckks_error;
pub use ringfold_ir::LazyMaterial;
pub use ringfold_runtime::{
    CkksDatum, Executable, MaterialProvider, OperationBackend, ReadinessCode, ReadinessDiagnostic,
    ReadinessReport, Runnable, Workspace, link, pack, prepare_material_bindings, readiness,
    required_keys, source_readiness, unpack,
};
