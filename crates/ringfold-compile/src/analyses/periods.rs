//! The number of slots after which each secret of a packed program repeats.

use ringfold_dialects::{Attribute, ckks, is_secret, logical, tensor, tensor_shape, tiles};
use ringfold_ir::{Block, Program, Result, Value};
use ringfold_plan::Packing;
use rustc_hash::FxHashMap;

/// On the sum that ends a fold: the number of slots after which its result repeats.
pub const PERIOD: Attribute<usize> = Attribute::new("ringfold.period");

/// The period of each secret in `block`, at the level of slots or of CKKS. What is not known takes all that are in use.
pub(crate) fn periods(
    program: &Program,
    block: Block,
    packing: &Packing,
) -> Result<FxHashMap<Value, usize>> {
    let fed = program.arguments(block).iter().zip(&packing.feeds);
    let fed = fed
        .filter_map(|(&value, feed)| Some((value, feed.tile.as_ref()?.period() * packing.lanes)));
    let mut periods: FxHashMap<Value, usize> = fed.collect();
    for op in program.ops(block) {
        let period_of = |value: &Value| {
            let shape = || tensor_shape(program.type_of(*value));
            let public =
                || shape().map(|shape| shape.last().map_or(1, |slots| slots.next_power_of_two()));
            periods.get(value).copied().or_else(public).unwrap_or(packing.slots)
        };
        let is_slot_level = [logical::DIALECT, logical::EXTENSION, ckks::DIALECT, ckks::EXTENSION]
            .contains(&op.dialect());
        let on_tiles = op.dialect() == tiles::DIALECT && op.result_types().any(is_secret);
        let own = match op.name() {
            ringfold_dialects::core::CONSTANT => {
                ringfold_dialects::core::literal(op).ok().map(|it| it.len().next_power_of_two())
            }
            _ if op
                .result_types()
                .any(|ty| ty.as_open().is_some_and(|it| it.0 == ckks::EVALUATION_KEY)) =>
            {
                Some(1)
            }
            name if is_slot_level || on_tiles || name == tensor::POLYNOMIAL => {
                op.operands().iter().map(period_of).max()
            }
            _ => op.result_types().any(is_secret).then_some(packing.slots),
        };
        if let Some(period) = PERIOD.get(op)?.or(own) {
            periods.extend(op.results().iter().map(|&result| (result, period.min(packing.slots))));
        }
    }
    Ok(periods)
}
