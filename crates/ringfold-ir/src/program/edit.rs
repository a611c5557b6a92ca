//! Changing a Program. Every edit keeps the use lists and the links between operations exact.

use smallvec::SmallVec;

use super::{
    Block, BlockData, Definition, NewOp, Op, OpData, Program, Region, RegionData, Use, Value,
    ValueData,
};
use crate::{Dict, Location, Name, Registry, Type};

/// A place for an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// First in a block.
    Start(Block),
    /// Last in a block.
    End(Block),
    /// Just before an operation.
    Before(Op),
    /// Just after an operation.
    After(Op),
}

impl Program {
    /// Reads the Program with other dialects from now on.
    pub fn set_registry(&mut self, registry: &Registry) {
        self.registry = registry.clone();
    }

    /// Makes an operation that is in no block yet.
    pub fn create_op(&mut self, new: NewOp) -> Op {
        let op = self.ops.next_key();
        let mut results = SmallVec::new();
        for (ty, index) in new.results.into_iter().zip(0..) {
            results.push(self.create_value(ty, Definition::Result(op, index)));
        }
        for &region in &new.regions {
            if let Some(owner) = self.regions[region].parent.take() {
                self.ops[owner].regions.retain(|held| *held != region);
            }
        }
        for &region in &new.regions {
            self.regions[region].parent = op.into();
        }
        self.ops.push(OpData {
            name: new.name,
            operands: SmallVec::new(),
            use_positions: SmallVec::new(),
            results,
            regions: new.regions,
            successors: new.successors,
            properties: new.properties,
            attributes: new.attributes,
            location: new.location,
            parent: None.into(),
            previous: None.into(),
            next: None.into(),
        });
        self.set_operands(op, &new.operands);
        op
    }

    /// Makes an empty region, for [`NewOp::region`].
    pub fn create_region(&mut self) -> Region {
        self.regions.push(RegionData::default())
    }

    /// Makes a region of one block with arguments of these types.
    pub fn create_region_with_block(
        &mut self,
        arguments: impl IntoIterator<Item = Type>,
    ) -> (Region, Block) {
        let (region, block) = (self.create_region(), self.create_block(arguments));
        self.append_block(region, block);
        (region, block)
    }

    /// Makes a block that is in no region yet.
    pub fn create_block(&mut self, arguments: impl IntoIterator<Item = Type>) -> Block {
        let block = self.blocks.push(BlockData::default());
        for ty in arguments {
            self.add_argument(block, ty, Location::Unknown);
        }
        block
    }

    /// Moves `block` to the end of `region`.
    pub fn append_block(&mut self, region: Region, block: Block) {
        self.detach_block(block);
        self.regions[region].blocks.push(block);
        self.blocks[block].parent = region.into();
    }

    /// Moves `block` to the start of `region`, whose entry it becomes.
    pub(crate) fn prepend_block(&mut self, region: Region, block: Block) {
        self.append_block(region, block);
        self.regions[region].blocks.rotate_right(1);
    }

    /// Erases every block of `region` that `keep` refuses, in one sweep.
    pub(crate) fn retain_blocks(&mut self, region: Region, mut keep: impl FnMut(Block) -> bool) {
        for block in std::mem::take(&mut self.regions[region].blocks) {
            if keep(block) {
                self.regions[region].blocks.push(block);
            } else {
                self.blocks[block].parent = None.into();
                self.erase_block(block);
            }
        }
    }

    /// Takes `block` out of its region, and erases its operations.
    pub fn erase_block(&mut self, block: Block) {
        while let Some(op) = self.blocks[block].last.expand() {
            self.erase_op(op);
        }
        self.detach_block(block);
    }

    /// Gives `block` a further argument.
    pub fn add_argument(&mut self, block: Block, ty: Type, location: Location) -> Value {
        let index = self.blocks[block].arguments.len() as u32;
        let value = self.create_value(ty, Definition::Argument(block, index));
        self.values[value].location = location;
        self.blocks[block].arguments.push(value);
        value
    }

    /// Puts `op` at `position`, taking it from where it was.
    ///
    /// Nothing moves, and the result is false, if `position` is beside an erased operation, or beside or inside `op`.
    pub fn move_op(&mut self, op: Op, position: Position) -> bool {
        let block = match position {
            Position::Start(block) | Position::End(block) => Some(block),
            Position::Before(other) | Position::After(other) => {
                self.op(other).block().filter(|_| other != op)
            }
        };
        let Some(block) = block.filter(|&block| !self.encloses(op, block)) else { return false };
        self.unlink(op);
        let (previous, next) = match position {
            Position::Start(_) => (None.into(), self.blocks[block].first),
            Position::End(_) => (self.blocks[block].last, None.into()),
            Position::Before(other) => (self.ops[other].previous, other.into()),
            Position::After(other) => (other.into(), self.ops[other].next),
        };
        self.ops[op].parent = block.into();
        self.join(block, previous.expand(), Some(op));
        self.join(block, Some(op), next.expand());
        true
    }

    /// Takes `op` out, with all that is nested in it. A result that is still used leaves the Program invalid.
    pub fn erase_op(&mut self, op: Op) {
        let inside: SmallVec<[Op; 4]> = self.op(op).walk().map(|op| op.id()).collect();
        for op in inside {
            self.set_operands(op, &[]);
        }
        self.unlink(op);
    }

    /// Makes the users of `op`'s results use `values` instead, and erases it.
    pub fn replace_op(&mut self, op: Op, values: &[Value]) {
        for (old, &new) in self.ops[op].results.clone().into_iter().zip(values) {
            // An argument is never renamed: callers bind it by its name.
            if self.values[new].name.is_none() && self.producer(new).is_some() {
                self.values[new].name = self.values[old].name.clone();
            }
            self.replace_all_uses(old, new);
        }
        self.erase_op(op);
    }

    /// Makes every user of `old` use `new`.
    pub fn replace_all_uses(&mut self, old: Value, new: Value) {
        while let Some(&Use { op, index }) = self.values[old].uses.last().filter(|_| old != new) {
            self.set_operand(op, index as usize, new);
        }
    }

    /// Replaces the operand at `index`, which must exist.
    pub fn set_operand(&mut self, op: Op, index: usize, value: Value) {
        self.drop_use(op, index);
        self.ops[op].operands[index] = value;
        self.ops[op].use_positions[index] = self.add_use(value, op, index);
    }

    /// Replaces all operands.
    pub fn set_operands(&mut self, op: Op, operands: &[Value]) {
        for index in 0..self.ops[op].operands.len() {
            self.drop_use(op, index);
        }
        let mut positions = SmallVec::new();
        for (index, &value) in operands.iter().enumerate() {
            positions.push(self.add_use(value, op, index));
        }
        self.ops[op].use_positions = positions;
        self.ops[op].operands = SmallVec::from_slice(operands);
    }

    /// Replaces all successors.
    pub fn set_successors(&mut self, op: Op, successors: &[Block]) {
        self.ops[op].successors = successors.into();
    }

    /// Turns `op` into the operation `name`.
    pub fn rename_op(&mut self, op: Op, name: impl Into<Name>) {
        self.ops[op].name = name.into();
    }

    /// The attributes of `op`.
    pub fn attributes_mut(&mut self, op: Op) -> &mut Dict {
        &mut self.ops[op].attributes
    }

    /// The properties of `op`.
    pub fn properties_mut(&mut self, op: Op) -> &mut Dict {
        &mut self.ops[op].properties
    }

    /// Sets the source location of `op`.
    pub fn set_location(&mut self, op: Op, location: Location) {
        self.ops[op].location = location;
    }

    /// Sets the source location of a block argument.
    pub(crate) fn set_argument_location(&mut self, argument: Value, location: Location) {
        self.values[argument].location = location;
    }

    /// Sets the type of `value`.
    pub fn set_type(&mut self, value: Value, ty: Type) {
        self.values[value].ty = ty;
    }

    /// Names `value`.
    pub fn set_value_name(&mut self, value: Value, name: impl Into<Name>) {
        self.values[value].name = Some(name.into());
    }

    /// Labels `block`.
    pub fn set_block_name(&mut self, block: Block, name: impl Into<Name>) {
        self.blocks[block].name = Some(name.into());
    }

    fn create_value(&mut self, ty: Type, definition: Definition) -> Value {
        let (name, location, uses) = (None, Location::Unknown, SmallVec::new());
        self.values.push(ValueData { ty, name, definition, location, uses })
    }

    fn add_use(&mut self, value: Value, op: Op, index: usize) -> u32 {
        let uses = &mut self.values[value].uses;
        uses.push(Use { op, index: index as u32 });
        uses.len() as u32 - 1
    }

    fn drop_use(&mut self, op: Op, index: usize) {
        let position = self.ops[op].use_positions[index];
        let uses = &mut self.values[self.ops[op].operands[index]].uses;
        uses.swap_remove(position as usize);
        if let Some(moved) = uses.get(position as usize) {
            self.ops[moved.op].use_positions[moved.index as usize] = position;
        }
    }

    fn encloses(&self, op: Op, block: Block) -> bool {
        let owner = || self.region_parent(self.block_parent(block)?);
        !self.ops[op].regions.is_empty()
            && std::iter::successors(owner(), |outer| outer.parent()).any(|outer| outer.id() == op)
    }

    fn detach_block(&mut self, block: Block) {
        if let Some(region) = self.blocks[block].parent.take() {
            self.regions[region].blocks.retain(|&held| held != block);
        }
    }

    fn unlink(&mut self, op: Op) {
        let data = &mut self.ops[op];
        if let (Some(block), previous, next) =
            (data.parent.take(), data.previous.take(), data.next.take())
        {
            self.join(block, previous, next);
        }
    }

    /// Makes `next` follow `previous` in `block`; `None` stands for an end of the block.
    fn join(&mut self, block: Block, previous: Option<Op>, next: Option<Op>) {
        match previous {
            Some(op) => self.ops[op].next = next.into(),
            None => self.blocks[block].first = next.into(),
        }
        match next {
            Some(op) => self.ops[op].previous = previous.into(),
            None => self.blocks[block].last = previous.into(),
        }
    }
}
