//! Copying an operation with all that is nested in it.

use rustc_hash::FxHashMap;

use super::{Block, NewOp, Op, Program, Value};

impl Program {
    /// Copies `op` into an operation that is in no block yet.
    ///
    /// Operands found in `values` are replaced, and every copied value is added to it.
    #[doc(hidden)]
    pub fn copy_op(&mut self, op: Op, values: &mut FxHashMap<Value, Value>) -> Op {
        let originals: Vec<Op> = self.op(op).walk().map(|op| op.id()).collect();
        let mut blocks = FxHashMap::default();
        let mut copies = Vec::with_capacity(originals.len());
        for &original in &originals {
            let copy = self.copy_shell(original, values, &mut blocks);
            if let Some(block) = self.op(original).block().and_then(|block| blocks.get(&block)) {
                self.move_op(copy, super::Position::End(*block));
            }
            copies.push(copy);
        }
        // Operands come last, since a use may stand before its definition in the text.
        for (&original, &copy) in originals.iter().zip(&copies) {
            let original = self.op(original);
            let operands: Vec<_> =
                original.operands().iter().map(|v| *values.get(v).unwrap_or(v)).collect();
            let successors: Vec<_> =
                original.successors().iter().map(|b| *blocks.get(b).unwrap_or(b)).collect();
            self.set_operands(copy, &operands);
            self.set_successors(copy, &successors);
        }
        copies[0]
    }

    /// Copies all of `op` but its operands, its successors and the operations in its blocks.
    fn copy_shell(
        &mut self,
        op: Op,
        values: &mut FxHashMap<Value, Value>,
        blocks: &mut FxHashMap<Block, Block>,
    ) -> Op {
        let data = self.ops[op].clone();
        let mut new = NewOp::new(data.name)
            .results(self.op(op).result_types().cloned())
            .properties(data.properties)
            .attributes(data.attributes)
            .location(data.location);
        let mut pairs = Vec::new();
        for region in data.regions {
            let region_copy = self.create_region();
            for block in self.blocks(region).to_vec() {
                let block_copy = self.create_block([]);
                self.blocks[block_copy].name = self.blocks[block].name.clone();
                for argument in self.arguments(block).to_vec() {
                    let (ty, location) =
                        (self.type_of(argument).clone(), self.value_location(argument).clone());
                    pairs.push((argument, self.add_argument(block_copy, ty, location)));
                }
                self.append_block(region_copy, block_copy);
                blocks.insert(block, block_copy);
            }
            new = new.region(region_copy);
        }
        let copy = self.create_op(new);
        pairs.extend(data.results.into_iter().zip(self.ops[copy].results.clone()));
        for (old, new) in pairs {
            self.values[new].name = self.values[old].name.clone();
            values.insert(old, new);
        }
        copy
    }
}
