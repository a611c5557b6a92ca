//! The tensor and FHE dialects.
//!
//! Each dialect is a module with the same layout: constants for the names of its types and operations, an `attr`
//! module of typed [`Attribute`]s, and constructors. A constructor returns a [`NewOp`](crate::ir::NewOp) without its
//! results, which [`Builder::value`](crate::ir::Builder::value) or `NewOp::results` adds.

pub use ringfold_dialects::{
    AttrValue, Attribute, Basis, Domain, Residues, Role, State, TensorBuilder, ckks, core, dist,
    fusion, is_secret, logical, memory, ntt, rns, semantic, table, tensor, torch,
};

/// What the operations mean on clear tensors.
pub mod clear {
    pub use ringfold_dialects::clear::{apply, materials, tables};
}
