//! The slot vectors of a packed program, with the levels and the work that each takes.

use ringfold_ckks::Chebyshev;
use ringfold_dialects::logical::{self, Arithmetic, Sides};
use ringfold_dialects::tensor::{self, Operation};
use ringfold_dialects::{ckks, is_secret};
use ringfold_ir::{Block, Op, OpRef, Program, Result, Value};
use ringfold_plan::Packing;
use rustc_hash::FxHashMap;

use crate::analyses::ckks_state::LEVELS;
use crate::analyses::shapes::Shapes;
use crate::approximate::watch::{OPERAND_WATCH, Watch};
use crate::pack::{PERIOD, relative};
use crate::schedule::lower_logical_to_ckks::whole_factor;

/// So many unlike slots do not all land in range when they wrap.
const VARIED_SLOTS: usize = 8;

/// One ciphertext.
pub(crate) struct Node {
    pub(super) value: Value,
    /// The operation that gives it; none for an argument.
    pub(super) op: Option<Op>,
    /// The nodes that this takes, all earlier.
    pub(super) inputs: Vec<usize>,
    /// The levels that it takes from them.
    pub(super) depth: usize,
    /// In rotations.
    pub(super) work: f64,
    /// The slots after which it repeats.
    pub(super) period: usize,
    /// Whether a polynomial needs it within [-1, 1], which is then checked and planned for already.
    pub(super) is_normalised: bool,
    /// For such a value, the largest size that it can have before the guard is raised.
    pub(super) reach: f64,
    /// Whether its slots differ from each other whatever the input is, because weights do.
    pub(super) is_varied: bool,
    /// What the guard watches on its first input.
    pub(super) watch: Option<Watch>,
}

/// The nodes of `block` in order; none if it holds CKKS operations, whose schedule is a user's.
pub(crate) fn read(
    program: &Program,
    block: Block,
    shapes: &Shapes,
    packing: &Packing,
) -> Result<Option<Vec<Node>>> {
    if program.ops(block).any(|op| [ckks::DIALECT, ckks::EXTENSION].contains(&op.dialect())) {
        return Ok(None);
    }
    let node = |value, op, inputs, (depth, work), period| Node {
        value,
        op,
        inputs,
        depth,
        work,
        period,
        is_normalised: false,
        reach: 1.0,
        is_varied: false,
        watch: None,
    };
    let fed = program.arguments(block).iter().zip(&packing.feeds).filter_map(|(&value, feed)| {
        Some(node(value, None, Vec::new(), (0, 0.0), feed.table.as_ref()?.len() * packing.lanes))
    });
    let mut nodes: Vec<Node> = fed.collect();
    let mut indices: FxHashMap<Value, usize> =
        nodes.iter().map(|node| node.value).zip(0..).collect();
    for op in program.ops(block) {
        let operands = op.walk().flat_map(OpRef::operands);
        let inputs: Vec<usize> = operands.filter_map(|value| indices.get(value).copied()).collect();
        let period_of = |value: &Value| match (indices.get(value), shapes.shape(*value)) {
            (Some(&index), _) => nodes[index].period,
            (None, Some(shape)) => shape.last().map_or(1, |slots| slots.next_power_of_two()),
            (None, None) => packing.slots,
        };
        let is_known = [logical::DIALECT, logical::EXTENSION].contains(&op.dialect())
            || op.name() == tensor::POLYNOMIAL;
        let widest = op.operands().iter().map(period_of).max().filter(|_| is_known);
        let period = PERIOD.get(op)?.or(widest).unwrap_or(packing.slots).min(packing.slots);
        let watch = Watch::of(&OPERAND_WATCH, op)?;
        if let (Ok(Operation::Polynomial { interval, .. }), &[input]) =
            (Operation::of(op), &inputs[..])
        {
            nodes[input].is_normalised |= !interval.is_empty();
            nodes[input].reach = nodes[input].reach.max(watch.map_or(1.0, |watch| watch.reach));
        }
        let is_weights =
            |value: &Value| shapes.constant(*value).is_some() && shapes.uniform(*value).is_none();
        let is_varied = period >= VARIED_SLOTS * packing.lanes
            && (inputs.iter().any(|&input| nodes[input].is_varied)
                || op.operands().iter().any(is_weights));
        for &result in op.results().iter().filter(|&&result| is_secret(program.type_of(result))) {
            indices.insert(result, nodes.len());
            let plain = node(result, Some(op.id()), inputs.clone(), demand(op)?, period);
            nodes.push(Node { is_varied, watch, ..plain });
        }
    }
    Ok(Some(nodes))
}

/// The levels that `op` takes, and its work in rotations.
fn demand(op: OpRef<'_>) -> Result<(usize, f64)> {
    let product = 1.0 + relative::RESCALE;
    if let Ok(Operation::Polynomial { coefficients, .. }) = Operation::of(op) {
        let cost = Chebyshev::new(coefficients).cost();
        let work = cost.products as f64 * product + cost.scalar_products as f64 * relative::PRODUCT;
        return Ok((cost.depth, work));
    }
    Ok(match (logical::as_binary(op.name()), op.name()) {
        (Some((Arithmetic::Multiply, Sides::EncryptedEncrypted)), _) => (1, product),
        (Some((Arithmetic::Multiply, sides)), _) => {
            let factor = op.operands()[usize::from(sides == Sides::EncryptedPublic)];
            let depth = usize::from(whole_factor(op.program(), factor).is_none());
            (depth, relative::PRODUCT + depth as f64 * relative::RESCALE)
        }
        (_, logical::ROLL) => (0, 1.0),
        (_, logical::LINEAR_TRANSFORM) => {
            (1, relative::transform(&logical::attr::STEPS.require(op)?))
        }
        _ => (LEVELS.get(op)?.unwrap_or(0), relative::PRODUCT),
    })
}
