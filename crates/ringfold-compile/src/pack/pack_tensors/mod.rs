//! `pack-tensors`: chooses layouts, and turns operations on secret tensors into operations on their tiles.
//!
//! Wherever a tile is used element by element, its padding holds zeros. The function gets one argument and one result for
//! each ciphertext, and a [`Packing`] in the workspace says how they stand for the source's.

mod elementwise;
mod graph;

use std::sync::Arc;

use ringfold_dialects::tiles::Layout;
use ringfold_dialects::{Role, State, logical};
use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{Block, Error, ErrorKind, Op, Position, Result, Value};
use ringfold_plan::{Checks, Feed, Output, Packing, Tile};
use rustc_hash::FxHashMap;

use self::elementwise::Elementwise;
use self::graph::{Graph, Kind, kind, secrets};
use super::kernels::Library;
use super::memo::Memo;
use super::relative::Prices;
use super::search::{Choice, Class, choose_layouts};
use super::slots::{Batch, Slots};
use super::{Layouts, OwnSlots, Target};
use crate::analyses::depth::rough_depth;
use crate::analyses::shapes::Shapes;
use crate::approximate::watch::{OperandMarks, WATCHED_OPERAND};
use crate::emit::{finish, snapshot, straight_line, sweep};
use crate::goal::{Calibration, MOST_PLAIN_DEPTH};

/// The slots of the largest ring.
const MOST_SLOTS: usize = 1 << 16;

/// The pass.
pub fn pack_tensors() -> Arc<dyn Pass> {
    pass::from_fn(
        "pack-tensors",
        "Chooses layouts, and lowers secret tensors to slot vectors.",
        run,
    )
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let Some(block) = straight_line(compilation).filter(|_| Packing::of(compilation).is_none())
    else {
        return Ok(PassResult::unchanged());
    };
    let shapes = Shapes::of(compilation)?;
    let (program, has_client) = (&compilation.program, Calibration::of(compilation).is_some());
    let mut result = PassResult::unchanged();
    let mut faults = Vec::new();
    let mut has_work = has_client;
    for op in program.ops(block) {
        match kind(op, &shapes) {
            Err(fault) => faults.push(fault),
            Ok(_) if secrets(op, &shapes).any(|secret| shapes.shape(secret).is_none()) => {
                faults.push(op.error(ErrorKind::Unsupported, "the shape of a secret is not known"));
            }
            Ok(kind) => has_work |= matches!(kind, Kind::Elementwise(_) | Kind::Task(_)),
        }
    }
    // Without a goal the caller is building the program up, and readiness will say what is left.
    if !has_work || (!has_client && !faults.is_empty()) {
        faults.iter().for_each(|fault| result.skip(fault.location(), fault.message()));
        return Ok(result);
    }
    Error::all(faults)?;

    let target = Target::of(compilation);
    let slots = target.as_ref().map_or(MOST_SLOTS, |target| 1 << (target.log_n - 1));
    let is_opaque = program.ops(block).any(|op| matches!(kind(op, &shapes), Ok(Kind::Opaque)));
    let can_batch = has_client
        && !is_opaque
        && program.arguments(block).iter().all(|&argument| shapes.is_secret(argument));
    let lanes = target.filter(|_| can_batch).map_or(1, |target| target.lanes.min(slots));
    let prices = Prices { is_deep: rough_depth(program, block, |_| None) > MOST_PLAIN_DEPTH };
    let library = Library::new(slots / lanes, prices);
    let graph = Graph::read(program, block, &shapes, has_client, &library)?;
    let pinned = graph.classes.iter().filter(|class| class.pinned);
    pinned
        .into_iter()
        .try_for_each(|class| check_pinned(class, slots))
        .map_err(|it| it.at(program.module().location()))?;
    let stuck = |edge| {
        let op = graph
            .edge_of
            .iter()
            .find(|it| *it.1 == edge)
            .map_or(program.module(), |it| program.op(*it.0));
        op.error(ErrorKind::Limit, "no kernel can do this between any layouts that were found: it is too large and too irregular")
    };
    let layouts = Memo::get(compilation, (slots, lanes), || {
        let search = || choose_layouts(&graph.classes, &graph.edges, &library);
        search().or_else(|_| library.try_harder(search)).map_err(stuck)
    })?;
    let with_methods = || Choice::new(&graph.classes, &graph.edges, &library, &layouts);
    let choice = with_methods().or_else(|_| library.try_harder(with_methods)).map_err(stuck)?;
    let mut packer = Packer::new(compilation, &shapes, &graph, &choice, block, lanes);
    for id in snapshot(packer.compilation, packer.block) {
        result.decisions.extend(packer.pack(id)?);
    }
    result.merge(PassResult::changed(packer.finish(block)));
    if is_opaque {
        OwnSlots.store(compilation);
    }
    Ok(result)
}

/// Refuses a pinned class that cannot lie in order in one ciphertext of so many `slots`.
fn check_pinned(class: &Class, slots: usize) -> Result<()> {
    let shape = &class.shape;
    match &class.given {
        _ if shape.iter().product::<usize>() > slots => {
            let message = format!(
                "a secret of shape {shape:?} must stay in one ciphertext, which has {slots} slots"
            );
            Err(Error::new(ErrorKind::Limit, message))
        }
        Some(layout)
            if !layout.is_row_major()
                || layout.period() != layout.elements().next_power_of_two() =>
        {
            let message = format!(
                "a secret of shape {shape:?} must lie in order, and cannot have the layout {layout}"
            );
            Err(Error::new(ErrorKind::Input, message))
        }
        _ => Ok(()),
    }
}

struct Packer<'a> {
    compilation: &'a mut Compilation,
    shapes: &'a Shapes,
    graph: &'a Graph,
    choice: &'a Choice,
    /// The new entry block, which holds the operations.
    block: Block,
    /// The arguments of the source.
    arguments: Vec<Value>,
    /// The tiles of each secret.
    parts: FxHashMap<Value, Batch>,
    /// The client's copies that edges read.
    copies: FxHashMap<usize, Batch>,
    replaced: Vec<Op>,
    /// Each public argument of the source, and its place in the new block.
    publics: Vec<(Value, Value)>,
    described: Layouts,
    packing: Packing,
}

impl<'a> Packer<'a> {
    /// Moves the operations of `old` into a block whose arguments are the slot vectors that the client sends.
    fn new(
        compilation: &'a mut Compilation,
        shapes: &'a Shapes,
        graph: &'a Graph,
        choice: &'a Choice,
        old: Block,
        lanes: usize,
    ) -> Self {
        let (arguments, ops) =
            (compilation.program.arguments(old).to_vec(), snapshot(compilation, old));
        let block = compilation.program.create_block([]);
        for &op in &ops {
            compilation.program.move_op(op, Position::End(block));
        }
        let inner = choice.methods.iter().map(|method| method.period);
        let periods = choice.layouts.iter().map(|layout| layout.period()).chain(inner);
        let packing = Packing {
            lanes,
            slots: lanes * periods.max().unwrap_or(1),
            is_split: choice.layouts.iter().any(|layout| layout.tiles() > 1),
            feeds: Vec::new(),
            outputs: Vec::new(),
            checks: Checks::default(),
        };
        let (parts, copies, replaced, publics, described) = Default::default();
        let mut packer = Self {
            compilation,
            shapes,
            graph,
            choice,
            block,
            arguments: arguments.clone(),
            parts,
            copies,
            replaced,
            publics,
            described,
            packing,
        };
        let mut readers: FxHashMap<Value, Vec<usize>> = FxHashMap::default();
        for (op, &edge) in ops
            .iter()
            .filter_map(|op| Some((op, graph.edge_of.get(op)?)))
            .filter(|(_, edge)| !choice.methods[**edge].copy.is_empty())
        {
            let program = &packer.compilation.program;
            readers.entry(program.op(*op).operands()[0]).or_default().push(edge);
        }
        for (index, &argument) in arguments.iter().enumerate() {
            if !shapes.is_secret(argument) {
                let ty = packer.compilation.program.type_of(argument).clone();
                let value = packer.add_feed(index, None, ty);
                packer.publics.push((argument, value));
                continue;
            }
            let readers = readers.remove(&argument).unwrap_or_default();
            let program = &packer.compilation.program;
            // Only the prologue reads it.
            let is_fixed = Calibration::of(packer.compilation).is_some_and(|it| it.fixed[index]);
            if is_fixed && program.uses(argument).is_empty() {
                continue;
            }
            let is_copied_user =
                |op: &Op| graph.edge_of.get(op).is_some_and(|edge| readers.contains(edge));
            if readers.is_empty()
                || !program.uses(argument).iter().all(|user| is_copied_user(&user.op))
            {
                let layout = packer.layout(argument);
                let batch = packer.add_ciphertexts(index, Tile::all(layout), ops[0]);
                packer.record(argument, batch);
            }
            for edge in readers {
                let batch =
                    packer.add_ciphertexts(index, choice.methods[edge].copy.clone(), ops[0]);
                packer.copies.insert(edge, batch);
            }
        }
        packer
    }

    fn layout(&self, value: Value) -> &'a Layout {
        &self.choice.layouts[self.graph.class_of[&value]]
    }

    fn add_feed(&mut self, argument: usize, tile: Option<Tile>, ty: ringfold_ir::Type) -> Value {
        let (program, source) = (&mut self.compilation.program, self.arguments[argument]);
        let value = program.add_argument(self.block, ty, program.value_location(source).clone());
        if let Some(name) = program.value_name(source).map(str::to_owned) {
            program.set_value_name(value, name);
        }
        self.packing.feeds.push(Feed { argument, tile });
        value
    }

    /// Adds an argument for each of `tiles`, and makes them one batch before the operation `first`.
    fn add_ciphertexts(&mut self, argument: usize, tiles: Vec<Tile>, first: Op) -> Batch {
        let (source, lanes) = (self.arguments[argument], self.packing.lanes);
        let ty = if self.graph.classes[self.graph.class_of[&source]].pinned {
            // A user's schedule may depend on the state that it declares.
            self.compilation.program.type_of(source).clone()
        } else {
            // A caller who has no Packing can pass the tensor itself only where it lies in order.
            let shape = self.shapes.shape(source).unwrap_or_default();
            let is_plain =
                lanes == 1 && matches!(&tiles[..], [Tile::Of(layout, _)] if layout.is_row_major());
            let shape = if is_plain { shape.to_vec() } else { vec![tiles[0].period() * lanes] };
            logical::value_type(Role::Encrypted, &State::shaped(shape))
        };
        let feed =
            |tile| Batch { value: self.add_feed(argument, Some(tile), ty.clone()), tiles: 1 };
        let feeds = Vec::from_iter(tiles.into_iter().map(feed));
        let rows = Vec::from_iter((0..feeds.len()).map(|tile| vec![tile]));
        Slots::before(self.compilation, first, lanes).combine(&feeds, &rows)
    }

    /// Notes that `batch` holds `value`, and writes the layout on its type unless it has one, or is a user's to type.
    fn record(&mut self, value: Value, batch: Batch) {
        let ty = self.compilation.program.type_of(batch.value);
        if !self.graph.classes[self.graph.class_of[&value]].pinned && State::of(ty).layout.is_none()
        {
            let ty = State { layout: Some(self.layout(value).to_string()), ..State::default() }
                .merged_into(ty);
            self.compilation.program.set_type(batch.value, ty);
        }
        self.parts.insert(value, batch);
    }

    /// Rewrites one operation, and says how if a kernel does it.
    fn pack(&mut self, id: Op) -> Result<Option<DecisionRecord>> {
        let op = self.compilation.program.op(id);
        let (operands, results, location) =
            (op.operands().to_vec(), op.results().to_vec(), op.location().clone());
        let shapes = self.shapes;
        let (batch, decision) = match kind(op, shapes)? {
            Kind::Public if op.name() == ringfold_dialects::ckks::ENCODE => {
                return self.pad_message(id).map(|()| None);
            }
            Kind::Public => return Ok(None),
            Kind::Opaque => {
                self.keep(id);
                return Ok(None);
            }
            Kind::Return => {
                self.pack_return(id, &operands);
                return Ok(None);
            }
            Kind::Elementwise(operation) => {
                let (layout, shape) =
                    (self.layout(results[0]), shapes.shape(results[0]).unwrap_or_default());
                let operands =
                    Vec::from_iter(operands.iter().map(|it| (*it, self.parts.get(it).copied())));
                let slots = &mut Slots::before(self.compilation, id, self.packing.lanes);
                (Elementwise { shapes, shape, layout }.emit(slots, &operation, &operands)?, None)
            }
            Kind::Task(_) => {
                let (batch, decision) = self.pack_task(id, &operands, results[0])?;
                (batch, Some(decision.at(&location)))
            }
        };
        self.record(results[0], batch);
        self.replaced.push(id);
        self.described.0.insert(location, self.layout(results[0]).summary());
        Ok(decision)
    }

    fn pack_task(
        &mut self,
        id: Op,
        operands: &[Value],
        result: Value,
    ) -> Result<(Batch, DecisionRecord)> {
        let index = self.graph.edge_of[&id];
        let (method, map) = (&self.choice.methods[index], self.graph.maps[index].as_ref());
        let secrets =
            Vec::from_iter(operands.iter().filter(|&&operand| self.shapes.is_secret(operand)));
        let (mut batches, from) = match self.copies.get(&index) {
            Some(&copy) => (vec![copy], vec!["a copy by the client".to_owned()]),
            None => secrets.iter().map(|it| (self.parts[it], self.layout(**it).summary())).unzip(),
        };
        let choice = format!(
            "{} ({}), from {} to {}",
            method.name,
            method.counts,
            from.join(" and "),
            self.layout(result).summary()
        );
        let reason = format!(
            "it costs about {:.1} rotations, in the cheapest set of layouts found",
            method.cost
        );
        let slots = &mut Slots::before(self.compilation, id, self.packing.lanes);
        let marks = OperandMarks::of(slots.op())?;
        if let Some(watched) = WATCHED_OPERAND.get(slots.op())?.and_then(|at| batches.get_mut(at)) {
            let one = slots.number(1.0);
            let same = logical::binary(
                logical::Arithmetic::Multiply,
                logical::Sides::EncryptedPublic,
                watched.value,
                one,
            );
            *watched = slots.secret(marks.on(same), watched.tiles);
        }
        let subject = if map.is_some() { "linear map" } else { "product of secrets" };
        Ok(((method.emit)(slots, &batches, map)?, DecisionRecord::new(subject, choice, reason)))
    }

    /// Keeps an operation as it is. Its secrets are one tile each, and a public vector beside them gets their padding.
    fn keep(&mut self, id: Op) {
        let op = self.compilation.program.op(id);
        let (operands, results) = (op.operands().to_vec(), op.results().to_vec());
        let is_slot_level =
            [logical::DIALECT, ringfold_dialects::ckks::DIALECT].contains(&op.dialect());
        let secret = operands
            .iter()
            .copied()
            .find(|&operand| is_slot_level && self.shapes.is_secret(operand));
        for (index, operand) in operands.into_iter().enumerate() {
            let role = Role::of(self.compilation.program.type_of(operand));
            let is_message = matches!(role, Some(Role::Message | Role::Static));
            let Some(secret) = secret.filter(|&secret| {
                is_message && self.shapes.shape(secret) == self.shapes.shape(operand)
            }) else {
                continue;
            };
            let (layout, shape) =
                (self.layout(secret), self.shapes.shape(secret).unwrap_or_default());
            let slots = &mut Slots::before(self.compilation, id, 1);
            let packed =
                Elementwise { shapes: self.shapes, shape, layout }.live(slots, operand, false);
            self.compilation.program.set_operand(id, index, packed);
        }
        self.parts.extend(
            results
                .into_iter()
                .filter(|&result| self.shapes.is_secret(result))
                .map(|value| (value, Batch { value, tiles: 1 })),
        );
    }

    /// Gives the message that `id` encodes the padding that a secret of its shape has.
    fn pad_message(&mut self, id: Op) -> Result<()> {
        let message = self.compilation.program.op(id).operands()[0];
        let Some(shape) =
            self.shapes.shape(message).filter(|shape| !shape.is_empty() && !shape.contains(&0))
        else {
            return Ok(());
        };
        let layout = &Layout::row_major(shape.iter().product(), MOST_SLOTS)?;
        let slots = &mut Slots::before(self.compilation, id, 1);
        let padded = Elementwise { shapes: self.shapes, shape, layout }.live(slots, message, false);
        self.compilation.program.set_operand(id, 0, padded);
        Ok(())
    }

    fn pack_return(&mut self, id: Op, operands: &[Value]) {
        let labels = Calibration::of(self.compilation).map_or(Vec::new(), |it| it.labels.clone());
        let mut results = Vec::new();
        for &operand in operands {
            let shape = self.shapes.shape(operand).unwrap_or_default().to_vec();
            let is_label = labels.get(self.packing.outputs.len()) == Some(&true);
            let Some(&(mut batch)) = self.parts.get(&operand) else {
                results.push(operand);
                self.packing.outputs.push(Output { shape, tiles: None, is_label: false });
                continue;
            };
            let (layout, lanes) = (self.layout(operand), self.packing.lanes);
            if lanes == 1 && batch.tiles == 1 && layout.is_row_major() {
                // A caller who has no Packing reads the shape from the type.
                let held = State::of(self.compilation.program.type_of(batch.value)).shape;
                if held.is_some_and(|held| held != shape) {
                    batch = Slots::before(self.compilation, id, 1).times(batch, 1.0);
                }
                let ty = State::shaped(shape.clone())
                    .merged_into(self.compilation.program.type_of(batch.value));
                self.compilation.program.set_type(batch.value, ty);
            }
            let slots = &mut Slots::before(self.compilation, id, lanes);
            results
                .extend((0..batch.tiles).map(|tile| slots.combine(&[batch], &[vec![tile]]).value));
            self.packing.outputs.push(Output { shape, tiles: Some(Tile::all(layout)), is_label });
        }
        self.compilation.program.set_operands(id, &results);
    }

    /// Puts the new block in the place of `old`, and returns the number of operations that were rewritten.
    fn finish(self, old: Block) -> usize {
        let program = &mut self.compilation.program;
        self.replaced.iter().for_each(|&op| program.erase_op(op));
        self.publics.iter().for_each(|&(old, new)| program.replace_all_uses(old, new));
        let defined = self
            .arguments
            .iter()
            .copied()
            .chain(self.replaced.iter().flat_map(|&op| program.op(op).results().to_vec()));
        for value in defined.collect::<Vec<_>>() {
            let Some(batch) = self.parts.get(&value) else { continue };
            let name =
                program.value_name(value).filter(|_| program.value_name(batch.value).is_none());
            if let Some(name) = name.map(str::to_owned) {
                program.set_value_name(batch.value, name);
            }
            program.replace_all_uses(value, batch.value);
        }
        if let Some(region) = program.block_parent(old) {
            program.erase_block(old);
            program.append_block(region, self.block);
            let is_same = self.packing.feeds.len() == self.arguments.len()
                && self.packing.outputs.iter().all(|output| output.parts() == 1);
            if let Some(function) =
                program.region_parent(region).map(|function| function.id()).filter(|_| !is_same)
            {
                // These have one entry for each argument and result of the source.
                for key in ["arg_attrs", "res_attrs"] {
                    program.properties_mut(function).remove(key);
                }
            }
        }
        sweep(self.compilation, self.block);
        finish(self.compilation);
        self.packing.store(self.compilation);
        self.described.store(self.compilation);
        self.replaced.len()
    }
}
