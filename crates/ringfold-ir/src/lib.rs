//! An open SSA program in MLIR's text format, with passes and an interpreter.
//!
//! A [`Program`] holds operations of any dialect, known or not. A [`Registry`] says what is known of them.
//! Nothing in this crate knows of encryption.

mod attr;
mod datum;
mod dense;
mod dict;
mod error;
mod figures;
mod float;
pub mod interp;
mod lazy;
mod location;
pub mod pass;
pub mod passes;
mod program;
mod registry;
pub mod rewrite;
mod spec;
mod spelled;
pub mod standard;
mod text;
mod types;
mod verify;

pub use attr::{Attr, AttrKind};
pub use datum::{Binding, Bindings, Datum, Object, Tensor};
pub use dense::DenseElements;
pub use dict::{Dict, Name};
pub use error::{Error, ErrorKind, Result};
pub use figures::{Counted, Figure};
pub use float::FloatKind;
pub use lazy::LazyMaterial;
pub use location::Location;
pub use num_bigint::BigInt;
pub use program::{
    Block, Builder, Definition, NewOp, Op, OpRef, Position, Program, Region, Use, Value,
};
pub use registry::{Dialect, OperationSpecRegistry, Registry};
pub use spec::{Arity, Effect, OperationSpec, Trait};
pub use text::PrintOptions;
pub use types::{Shape, Signedness, Type, TypeKind};
pub use verify::DominatorTree;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/ir-text.md")]
struct TextManual;
