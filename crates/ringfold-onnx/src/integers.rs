//! The integers that a model computes from its inputs.
//!
//! A Program computes on real numbers. That agrees with ONNX while every integer stays within its type and below 2^53,
//! which whoever compiles or runs the Program must check.

use std::sync::Arc;

use ringfold_dialects::element::Element;
use ringfold_ir::Location;
use ringfold_ir::pass::Compilation;

/// The integers whose ranges must be checked. It is kept in the Compilation's workspace.
pub struct Integers {
    /// It has the model's arguments, and those integers as its results. No pass changes it.
    pub compilation: Compilation,
    /// The type of each argument.
    pub inputs: Vec<Element>,
    /// The type of each result, and the node that computes it.
    pub results: Vec<(Element, Location)>,
}

impl Integers {
    const KEY: &str = "onnx integers";

    /// The integers of a compilation that was read from ONNX, if it has any.
    pub fn of(compilation: &Compilation) -> Option<Arc<Self>> {
        compilation.workspace.get(Self::KEY)
    }

    pub(crate) fn store(self, compilation: &mut Compilation) {
        compilation.workspace.insert(Self::KEY, self);
    }
}
