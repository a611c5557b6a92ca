//! `ringfold_tensor`: what ordinary models need beside semantic arithmetic, with PyTorch's meanings.
//!
//! Values have the semantic dialect's secret and public types. [`Operation`] is the typed form of every operation
//! of both dialects: it is read from a Program, written to one, asked for its result's shape, and run in the clear.

mod composite;
mod describe;
pub mod float_order;
pub mod forest;
mod functions;
pub(crate) mod operation;
mod recipe;
mod scalar;
mod shape;
pub(crate) mod user_function;
mod window;

use ringfold_ir::{Dialect, NewOp, OpRef, OperationSpec, Result, Value};

pub use composite::attention::AttentionStage;
pub use composite::recurrent::Cell;
pub use functions::function_names;
pub use operation::*;
pub use recipe::{Recipe, Step, StepKind};
pub use scalar::{FunctionDomain, ScalarFunction};
pub(crate) use scalar::{larger, smaller};
pub(crate) use shape::slice_range;
pub use shape::{
    MAX_ELEMENTS, MAX_RANK, MAX_WEIGHTS, axis, broadcast_shapes, element_count, reduced_axes,
    weight_count,
};
pub use user_function::{MAP, UserFunction, map};
pub use window::{Window, WindowAxis};

use crate::State;
use crate::attribute::keywords;
use crate::define::{ensure, names};

names! {
    DIALECT = "ringfold_tensor";
}

keywords! {
    /// What padding is filled with.
    PadMode {
        /// One number.
        Constant = "constant",
        /// The mirror image, without the edge.
        Reflect = "reflect",
        /// The edge.
        Replicate = "replicate",
        /// The other end.
        Circular = "circular",
    }
}

keywords! {
    /// Which whole number a number is rounded to.
    RoundMode {
        /// The nearest, and the even one of two.
        Nearest = "nearest",
        /// The greatest that is not above it.
        Down = "down",
        /// The least that is not below it.
        Up = "up",
        /// The one that is left without its fraction.
        TowardsZero = "towards_zero",
    }
}

impl RoundMode {
    /// `x`, rounded.
    pub fn apply(self, x: f64) -> f64 {
        match self {
            Self::Nearest => x.round_ties_even(),
            Self::Down => x.floor(),
            Self::Up => x.ceil(),
            Self::TowardsZero => x.trunc(),
        }
    }
}

impl Operation {
    /// Its name without the dialect's, or the name of its function.
    pub fn short_name(&self) -> &str {
        match self {
            Self::Function { name, .. } => name,
            _ => self.name().rsplit('.').next().unwrap_or_default(),
        }
    }

    /// Whether it only moves elements: each of its result's is one of an operand's, or a constant.
    pub fn moves_elements(&self) -> bool {
        use Operation::*;
        self.index_operand().is_some()
            || matches!(
                self,
                Roll { .. }
                    | Reshape { .. }
                    | Permute { .. }
                    | Broadcast { .. }
                    | Slice { .. }
                    | Pad { .. }
                    | Concatenate { .. }
                    | Stack { .. }
            )
    }

    /// The position of the operand that says which elements it moves, if it has one.
    pub fn index_operand(&self) -> Option<usize> {
        match self {
            Self::Gather | Self::Take { .. } => Some(1),
            Self::Where => Some(0),
            _ => None,
        }
    }
}

/// The shape of the result of `op`, a semantic, tensor or Torch operation, for operands of `shapes`.
pub fn result_shape(op: OpRef<'_>, shapes: &[&[usize]]) -> Result<Vec<usize>> {
    Operation::of(op)?.result_shape(shapes).map_err(|error| error.at(op.location()))
}

/// The elements of the flattened `source` at `indices`, and 0 where an index is -1.
pub fn gather(source: Value, indices: Value) -> NewOp {
    Operation::Gather.to_op([source, indices])
}

pub(crate) fn dialect() -> Dialect {
    Dialect::new(DIALECT).with_operations(specs(DIALECT).chain([user_function::spec()]))
}

/// The specs of those operations that are in `dialect`.
pub(crate) fn specs(dialect: &str) -> impl Iterator<Item = OperationSpec> {
    let all =
        operation::definitions().into_iter().map(|spec| spec.validator(check_shapes).finish());
    all.filter(move |spec| spec.name().starts_with(dialect))
}

/// Applies the shape rule, where the types of all operands give a shape.
fn check_shapes(op: OpRef<'_>) -> Result<()> {
    let shapes: Option<Vec<_>> = op.operand_types().map(|ty| State::of(ty).shape).collect();
    let Some(shapes) = shapes else { return Ok(()) };
    let inferred = result_shape(op, &shapes.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
    op.result_types().filter_map(|ty| State::of(ty).shape).try_for_each(|declared| {
        ensure(op, declared == inferred, || {
            format!("gives the shape {inferred:?}, but its result's type says {declared:?}")
        })
    })
}
