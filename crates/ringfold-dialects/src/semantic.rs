//! `fhelium_semantic`: arithmetic on secret and public tensors, with NumPy's broadcasting.
//!
//! [`tensor::Operation`] describes these operations together with the tensor dialect's.

use ringfold_ir::{Dialect, NewOp, Type, Value};

use crate::define::names;
use crate::tensor::{self, Operation};
use crate::{Role, State};

names! {
    DIALECT = "fhelium_semantic";
    SECRET = "fhelium_semantic.secret";
    PUBLIC = "fhelium_semantic.public";
}

pub use crate::tensor::operation::{ADD, MULTIPLY, NEGATE, ROLL, SUBTRACT};

/// The attributes.
pub mod attr {
    crate::attribute::attributes! {
        /// How far a roll moves elements towards higher indices.
        SHIFT: i64 = "shift";
        /// The axis of a roll; without it the flattened tensor is rolled.
        DIMENSION: i64 = "dimension";
    }
}

/// The secret or public type of `role`, with the facts in `state`.
pub fn value_type(role: Role, state: &State) -> Type {
    role.choose(SECRET, PUBLIC, state)
}

/// `lhs + rhs`.
pub fn add(lhs: Value, rhs: Value) -> NewOp {
    Operation::Add.to_op([lhs, rhs])
}

/// `lhs - rhs`.
pub fn subtract(lhs: Value, rhs: Value) -> NewOp {
    Operation::Subtract.to_op([lhs, rhs])
}

/// `lhs * rhs`, element by element.
pub fn multiply(lhs: Value, rhs: Value) -> NewOp {
    Operation::Multiply.to_op([lhs, rhs])
}

/// `-value`.
pub fn negate(value: Value) -> NewOp {
    Operation::Negate.to_op([value])
}

/// `torch.roll(value, shift, dimension)`.
pub fn roll(value: Value, shift: i64, dimension: Option<i64>) -> NewOp {
    Operation::Roll { shift, dimension }.to_op([value])
}

pub(crate) fn dialect() -> Dialect {
    let dialect = Dialect::new(DIALECT).with_open_type(SECRET).with_open_type(PUBLIC);
    dialect.with_operations(tensor::specs(DIALECT))
}
