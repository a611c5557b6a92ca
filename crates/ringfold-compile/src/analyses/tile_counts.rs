//! The number of tiles in each secret of a packed program.

use ringfold_dialects::{State, is_secret, logical, tiles};
use ringfold_ir::{Block, OpRef, Program, Result, Value};
use rustc_hash::FxHashMap;

/// The values that have more than one.
pub(crate) struct TileCounts(FxHashMap<Value, usize>);

impl TileCounts {
    pub(crate) fn of(program: &Program, block: Block) -> Result<Self> {
        let mut counts = Self(FxHashMap::default());
        for op in program.ops(block) {
            let count = match op.name() {
                _ if tiles::combines(op) => tiles::attr::COUNTS.require(op)?.len(),
                tiles::LAY_OUT => {
                    match op.result_types().next().and_then(|ty| State::of(ty).shape).as_deref() {
                        Some(&[tiles, _]) => tiles,
                        _ => 1,
                    }
                }
                logical::LINEAR_TRANSFORM | ringfold_dialects::ckks::LINEAR_TRANSFORM => {
                    logical::attr::TILES.get(op)?.unwrap_or(1)
                }
                _ => counts.most(op),
            };
            counts
                .0
                .extend(op.results().iter().filter(|_| count > 1).map(|&result| (result, count)));
        }
        Ok(counts)
    }

    pub(crate) fn get(&self, value: Value) -> usize {
        self.0.get(&value).copied().unwrap_or(1)
    }

    /// The most tiles of any operand of `op`.
    pub(crate) fn most(&self, op: OpRef<'_>) -> usize {
        op.operands().iter().map(|&operand| self.get(operand)).max().unwrap_or(1)
    }

    /// The tiles of the first operand of `op` and of its first result.
    pub(crate) fn ends(&self, op: OpRef<'_>) -> [usize; 2] {
        [op.operands().first(), op.results().first()]
            .map(|it| it.map_or(1, |&value| self.get(value)))
    }

    /// Whether some secret of `program` has several.
    pub(crate) fn any_secret(&self, program: &Program) -> bool {
        self.0.keys().any(|&value| is_secret(program.type_of(value)))
    }
}
