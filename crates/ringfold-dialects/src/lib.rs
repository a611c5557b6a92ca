//! The tensor and FHE dialects: types, specs and clear meanings.
//!
//! Each dialect is a module with the same layout: constants for the names of its types and operations, an `attr`
//! module of typed [`Attribute`]s, and constructors. A constructor returns a [`NewOp`](ringfold_ir::NewOp) without
//! its results, which [`Builder::value`](ringfold_ir::Builder::value) or `NewOp::results` adds.

mod attribute;
mod builder;
pub mod ckks;
pub mod clear;
pub mod core;
mod define;
pub mod dist;
pub mod element;
pub mod fusion;
pub mod handlers;
mod interval;
pub mod logical;
pub mod memory;
mod metadata;
pub mod ntt;
pub mod rns;
mod role;
pub mod semantic;
mod signature;
mod state;
pub mod table;
pub mod tensor;
pub mod tiles;
pub mod torch;
pub mod upgrade;

use ringfold_ir::Registry;
use ringfold_sync::LazyLock;

pub use attribute::{AttrValue, Attribute};
pub use builder::TensorBuilder;
pub use interval::Interval;
pub use metadata::{DIALECT_VERSION, ProgramMetadata, SCHEMA_VERSION};
pub use role::{Role, is_secret, value_role, value_type};
pub use signature::{AttributeUse, Components, Count, Expect, Port, Signature};
pub use state::{Basis, Domain, Residues, State, tensor_shape};

/// The standard dialects and all of this crate's. [`Registry::with`] adds a user's own.
pub fn registry() -> Registry {
    static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
        let dialects = [
            core::dialect(),
            semantic::dialect(),
            tensor::dialect(),
            tiles::dialect(),
            logical::dialect(),
            logical::extension(),
            ckks::dialect(),
            ckks::extension(),
            rns::dialect(),
            rns::extension(),
            ntt::dialect(),
            memory::dialect(),
            dist::dialect(),
            dist::extension(),
            fusion::dialect(),
            torch::dialect(),
        ];
        let wider = |registry: Registry, dialect| registry.with(dialect);
        dialects.into_iter().try_fold(Registry::standard(), wider).expect("names are distinct")
    });
    REGISTRY.clone()
}
