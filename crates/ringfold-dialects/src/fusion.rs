//! `fhelium_fusion`: operations that a back end runs together, kept in a region so that they can still be read.

use ringfold_ir::{Dialect, NewOp, OpRef, Region, Result, Trait, Value};

use crate::Expect::Any;
use crate::define::{Definition, define, directly_in, ensure, many, names, pure_body};

names! {
    DIALECT = "fhelium_fusion";
    EXECUTE = "fhelium_fusion.execute";
    YIELD = "fhelium_fusion.yield";
}

/// The attributes.
pub mod attr {
    crate::attribute::attributes! {
        /// The implementation that was selected for a region, or for a single operation.
        IMPLEMENTATION: String = "fhelium.execution.implementation";
    }
}

/// Runs `body`, whose block takes `inputs`.
pub fn execute(inputs: impl IntoIterator<Item = Value>, body: Region) -> NewOp {
    NewOp::new(EXECUTE).operands(inputs).region(body)
}

/// The end of a fused region.
pub fn yield_values(values: impl IntoIterator<Item = Value>) -> NewOp {
    NewOp::new(YIELD).operands(values)
}

pub(crate) fn dialect() -> Dialect {
    let operations = [
        define(EXECUTE, "fusion", "Runs one isolated block of pure operations as a unit.")
            .takes(&[many("inputs", Any)])
            .gives_many(Any)
            .allows(attr::IMPLEMENTATION)
            .region()
            .promises(Trait::Isolated)
            .structure(check_body),
        define(YIELD, "terminator", "Ends a fused region with its results.")
            .takes(&[many("values", Any)])
            .promises(Trait::Terminator)
            .structure(|op| directly_in(op, EXECUTE)),
    ];
    Dialect::new(DIALECT).with_operations(operations.map(Definition::finish))
}

fn check_body(op: OpRef<'_>) -> Result<()> {
    let (block, end) = pure_body(op, YIELD)?;
    let agree = |outer: &[Value], inner: &[Value], outside, inside| {
        ensure(op, outer.len() == inner.len(), || {
            format!("has {} {outside} but {} {inside}", outer.len(), inner.len())
        })?;
        outer.iter().zip(inner).enumerate().try_for_each(|(index, (&a, &b))| {
            ensure(op, same_kind(op, a, b), || {
                format!("its {outside} and {inside} differ in type at position {index}")
            })
        })
    };
    agree(op.operands(), op.program().arguments(block), "operands", "block arguments")?;
    agree(op.results(), end.operands(), "results", "yielded values")
}

/// Whether two values have one type, state apart: state may be incomplete or inconsistent.
pub(crate) fn same_kind(op: OpRef<'_>, a: Value, b: Value) -> bool {
    let (a, b) = (op.program().type_of(a), op.program().type_of(b));
    a.as_open().zip(b.as_open()).map_or_else(|| a == b, |(a, b)| a.0 == b.0)
}

/// Whether `op`, or one that it is nested in, has been given to a back end.
pub fn is_selected(op: ringfold_ir::OpRef<'_>) -> bool {
    std::iter::successors(Some(op), |op| op.parent())
        .any(|op| op.attr(attr::IMPLEMENTATION.name()).is_some())
}
