//! Running a Program on ciphertexts: the [`Workspace`], [`readiness`], and [`link`].
//!
//! Nothing here can hold a secret key, make a key or decrypt.

mod arguments;
pub mod collectives;
mod encrypted;
mod executable;
mod fault;
pub mod files;
mod memo;
mod origins;
mod pace;
mod packing;
mod readiness;
mod samples;
mod values;
mod workspace;

pub use encrypted::gpu_kernels;
pub use executable::{Executable, Runnable, link};
pub use fault::ckks_error;
pub use packing::{pack, unpack};
pub use readiness::{
    ReadinessCode, ReadinessDiagnostic, ReadinessReport, readiness, required_keys, source_readiness,
};
pub use samples::side_by_side;
pub use values::CkksDatum;
pub use workspace::{
    LazyMaterial, MaterialProvider, OperationBackend, Workspace, prepare_material_bindings,
};

/// Keeps this crate's extension traits to the types that it implements them for, so that they can gain methods.
mod sealed {
    pub trait Sealed {}

    impl Sealed for ringfold_ir::Datum {}
    impl Sealed for ringfold_ir::Program {}
}
