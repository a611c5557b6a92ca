//! The top-level functions of a Program: finding them, and making them.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Block, Builder, NewOp, Op, OpRef, Position, Program, Value};
use crate::standard::builtin::SYM_NAME;
use crate::standard::func::{FUNC, FUNCTION_TYPE, RETURN};
use crate::{AttrKind, Error, ErrorKind, Registry, Result, Type};

impl<'p> OpRef<'p> {
    /// The name under which this operation, a function for one, is a symbol.
    pub fn symbol_name(self) -> Option<&'p str> {
        self.attr(SYM_NAME)?.as_str()
    }

    /// Every symbol that this operation's own attributes refer to, in lists and dictionaries too.
    pub(crate) fn mentioned_symbols(self) -> Vec<&'p str> {
        let entries = self.properties().iter().chain(self.attributes().iter());
        let mut pending: SmallVec<[_; 8]> = entries.map(|(_, attr)| attr).collect();
        let mut symbols = Vec::new();
        while let Some(attr) = pending.pop() {
            match attr.kind() {
                AttrKind::Symbol(path) => symbols.extend(path.iter().map(|name| &**name)),
                AttrKind::Array(items) => pending.extend(items),
                AttrKind::Dict(dict) => pending.extend(dict.iter().map(|(_, attr)| attr)),
                _ => {}
            }
        }
        symbols
    }
}

impl Program {
    /// A module of one function, whose `body` is given the arguments and returns the results.
    pub fn from_function(
        registry: &Registry,
        name: &str,
        inputs: impl IntoIterator<Item = Type>,
        body: impl FnOnce(&mut Builder<'_>, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Self> {
        let mut program = Self::empty(registry);
        let (function, block) = program.add_function(name, inputs);
        let arguments = program.arguments(block).to_vec();
        let results = body(&mut Builder::new(&mut program, Position::End(block)), &arguments)?;
        program.add_return(function, block, results);
        program.verify_structure()?;
        Ok(program)
    }

    /// Adds a function with an empty entry block, to be ended by [`Program::add_return`].
    pub fn add_function(
        &mut self,
        name: &str,
        inputs: impl IntoIterator<Item = Type>,
    ) -> (Op, Block) {
        let (region, block) = self.create_region_with_block(inputs);
        let function = self.create_op(NewOp::new(FUNC).property(SYM_NAME, name).region(region));
        if let Some(top) = self.module().entry_block(0) {
            self.move_op(function, Position::End(top));
        }
        self.update_signature(function);
        (function, block)
    }

    /// Ends `block` of `function` by returning `results`, and makes the function's type agree.
    pub fn add_return(
        &mut self,
        function: Op,
        block: Block,
        results: impl IntoIterator<Item = Value>,
    ) {
        Builder::new(self, Position::End(block)).push(NewOp::new(RETURN).operands(results));
        self.update_signature(function);
    }

    /// Makes the type of `function` that of its arguments and of its first return. A declaration is left alone.
    pub fn update_signature(&mut self, function: Op) {
        let view = self.op(function);
        let Some(entry) = view.entry_block(0) else { return };
        let inputs = self.arguments(entry).iter().map(|&value| self.type_of(value).clone());
        let mut ends =
            self.blocks(view.regions()[0]).iter().filter_map(|&block| self.last_op(block));
        let results =
            ends.find(|op| op.name() == RETURN).into_iter().flat_map(OpRef::operand_types);
        let ty = Type::function(inputs.collect(), results.cloned().collect());
        self.properties_mut(function).insert(FUNCTION_TYPE, ty);
    }

    /// The functions directly in the module.
    pub fn functions(&self) -> impl Iterator<Item = OpRef<'_>> {
        let top = self.module().entry_block(0).into_iter().flat_map(|block| self.ops(block));
        top.filter(|op| op.name() == FUNC)
    }

    /// The top-level function `name`.
    pub fn function(&self, name: &str) -> Result<OpRef<'_>> {
        self.functions().find(|op| op.symbol_name() == Some(name)).ok_or_else(|| {
            let names: Vec<_> = self.functions().filter_map(OpRef::symbol_name).take(20).collect();
            let held = if names.is_empty() {
                "none".to_owned()
            } else {
                format!("@{}", names.join(", @"))
            };
            Error::new(
                ErrorKind::Input,
                format!("there is no function @{name}; the program has {held}"),
            )
            .at(self.module().location())
        })
    }

    /// The function `entry`, and then each top-level function that it mentions, directly or through others.
    pub fn reachable_functions(&self, entry: &str) -> Result<Vec<OpRef<'_>>> {
        let mut unseen: FxHashMap<_, _> =
            self.functions().filter_map(|op| Some((op.symbol_name()?, op))).collect();
        unseen.remove(entry);
        let (mut reached, mut done) = (vec![self.function(entry)?], 0);
        while let Some(function) = reached.get(done) {
            let mentioned = function.walk().flat_map(OpRef::mentioned_symbols);
            reached.extend(mentioned.filter_map(|name| unseen.remove(name)));
            done += 1;
        }
        Ok(reached)
    }

    /// The arguments of the function `name`; none if it is only declared.
    pub fn function_arguments(&self, name: &str) -> Result<&[Value]> {
        Ok(self.function(name)?.entry_block(0).map_or(&[], |block| self.arguments(block)))
    }

    /// The one block of the function `name`, for consumers that cannot follow branches.
    pub fn single_block(&self, name: &str) -> Result<Block> {
        let function = self.function(name)?;
        match function.regions().first().map_or(&[][..], |&region| self.blocks(region)) {
            &[block] => Ok(block),
            blocks => Err(function.error(
                ErrorKind::Unsupported,
                format!("@{name} has {} blocks, where exactly one is needed", blocks.len()),
            )),
        }
    }
}
