//! About how many levels a tensor program will take, before it is packed.

use ringfold_ckks::Chebyshev;
use ringfold_dialects::tensor::Operation;
use ringfold_dialects::{State, core, is_secret};
use ringfold_ir::{Block, OpRef, Program, Value};
use rustc_hash::FxHashMap;

/// The longest path through `block`. Products and linear layers count 1, unless `known` gives an operation's levels.
pub(crate) fn rough_depth(
    program: &Program,
    block: Block,
    known: impl Fn(OpRef<'_>) -> Option<usize>,
) -> usize {
    rough_depths(program, block, known).into_values().max().unwrap_or(0)
}

/// The longest path to each secret, likewise.
pub(crate) fn rough_depths(
    program: &Program,
    block: Block,
    known: impl Fn(OpRef<'_>) -> Option<usize>,
) -> FxHashMap<Value, usize> {
    use Operation::*;
    let mut depths: FxHashMap<Value, usize> = FxHashMap::default();
    for op in program.ops(block).filter(|op| op.result_types().any(is_secret)) {
        let own = known(op).unwrap_or_else(|| match Operation::of(op) {
            Ok(Polynomial { coefficients, .. }) => {
                Chebyshev::least_depth(coefficients.len().saturating_sub(1))
            }
            Ok(Multiply | Matmul | Linear | Conv { .. } | LinearMap { .. } | LinearNest { .. }) => {
                1
            }
            _ => 0,
        });
        let before = op.operands().iter().filter_map(|value| depths.get(value)).max();
        let depth = before.unwrap_or(&0) + own;
        depths.extend(op.results().iter().map(|&result| (result, depth)));
    }
    depths
}

/// The depth on the type of `value`, or of what it was cast from.
pub(crate) fn recorded_depth(program: &Program, value: Value) -> Option<usize> {
    [value, core::uncast(program, value)]
        .into_iter()
        .find_map(|value| State::of(program.type_of(value)).depth)
}
