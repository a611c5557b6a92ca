//! Running a Program on ciphertexts: the [`Workspace`], [`readiness`], and [`link`].
//!
//! A [`ServerModel`] is a compiled model's file, loaded. It gives a [`Server`] for each client's keys, alone or
//! [over ranks](distributed). Nothing here can hold a secret key, make a key or decrypt.

mod arguments;
pub mod collectives;
pub mod distributed;
mod encrypted;
mod executable;
mod fault;
mod free_memory;
mod memo;
mod origins;
mod pace;
mod packing;
mod readiness;
mod server;
mod values;
mod workspace;

#[cfg(feature = "gpu")]
pub use encrypted::gpu_kernels;
pub use executable::{Executable, Runnable, link};
pub use packing::{pack, unpack};
pub use readiness::{
    ReadinessCode, ReadinessDiagnostic, ReadinessReport, readiness, required_keys, source_readiness,
};
pub use server::{Compiled, ModelIdentity, Report, Server, ServerModel};
pub use values::CkksDatum;
pub use workspace::{MaterialProvider, OperationBackend, Workspace, prepare_material_bindings};

/// Keeps this crate's extension traits to the types that it implements them for, so that they can gain methods.
mod sealed {
    pub trait Sealed {}

    impl Sealed for ringfold_ir::Datum {}
    impl Sealed for ringfold_ir::Program {}
}
pub use free_memory::free_memory;
