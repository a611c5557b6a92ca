//! `pack-tensors`: chooses layouts, and turns operations on secret tensors into operations on slot vectors.
//!
//! Wherever a slot vector is used element by element, its padding holds zeros. The function gets one argument and one
//! result for each ciphertext, and a [`Packing`] in the workspace says how they stand for the source's.

mod graph;
mod slots;

use std::sync::Arc;

use ringfold_dialects::{Role, State, logical};
use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{Block, Counted, Error, ErrorKind, Op, Position, Result, Value};
use ringfold_plan::{Checks, Feed, Output, Packing};
use rustc_hash::FxHashMap;

use self::graph::{Graph, Kind, kind, secrets};
use self::slots::{Public, Slots};
use super::{Choice, Layout, Layouts, Method, Target, choose_layouts};
use crate::analyses::shapes::Shapes;
use crate::emit::{finish, snapshot, straight_line, sweep};
use crate::goal::Calibration;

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
            Ok(kind) => has_work |= matches!(kind, Kind::Elementwise(_) | Kind::LinearMap),
        }
    }
    // Without a goal the caller is building the program up, and readiness will say what is left.
    if !has_work || (!has_client && !faults.is_empty()) {
        faults.iter().for_each(|fault| result.skip(fault.location(), fault.message()));
        return Ok(result);
    }
    Error::all(faults)?;

    let graph = Graph::read(program, block, &shapes, has_client)?;
    let target = Target::of(compilation);
    let slots = target.as_ref().map_or(MOST_SLOTS, |target| 1 << (target.log_n - 1));
    let can_batch = !graph.classes.iter().any(|class| class.pinned)
        && program.arguments(block).iter().all(|&argument| shapes.is_secret(argument));
    let lanes = target.filter(|_| can_batch).map_or(1, |target| target.lanes.min(slots));
    if let Some(class) = graph
        .classes
        .iter()
        .find(|class| class.pinned && class.shape.iter().product::<usize>() > slots)
    {
        let message = format!(
            "a secret of shape {:?} must stay in one ciphertext, which has {slots} slots",
            class.shape
        );
        return Err(Error::new(ErrorKind::Limit, message).at(program.module().location()));
    }
    let choice = choose_layouts(&graph.classes, &graph.edges, slots / lanes);
    let mut packer = Packer::new(compilation, &shapes, &graph, &choice, block, lanes);
    for id in snapshot(packer.compilation, packer.block) {
        result.decisions.extend(packer.pack(id)?);
    }
    result.merge(PassResult::changed(packer.finish(block)));
    Ok(result)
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
    /// The slot vectors of each secret.
    parts: FxHashMap<Value, Vec<Value>>,
    /// The client's copies that edges read.
    copies: FxHashMap<usize, Vec<Value>>,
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
        let periods = choice
            .layouts
            .iter()
            .map(|layout| layout.period())
            .chain(choice.routes.iter().map(|route| route.kernel.width()));
        let packing = Packing {
            lanes,
            slots: lanes * periods.max().unwrap_or(1),
            is_split: choice.layouts.iter().any(|layout| layout.parts() > 1),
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
            .filter(|(_, edge)| choice.routes[**edge].copy.is_some())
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
            let is_copied_user =
                |op: &Op| graph.edge_of.get(op).is_some_and(|edge| readers.contains(edge));
            if readers.is_empty()
                || !program.uses(argument).iter().all(|user| is_copied_user(&user.op))
            {
                let layout = packer.layout(argument);
                let parts = packer.add_ciphertexts(index, &layout.table(), layout.period());
                packer.parts.insert(argument, parts);
            }
            for (edge, copy) in readers
                .into_iter()
                .filter_map(|edge| Some((edge, choice.routes[edge].copy.as_ref()?)))
            {
                let parts = packer.add_ciphertexts(index, &copy.table, copy.layout.period());
                packer.copies.insert(edge, parts);
            }
        }
        packer
    }

    fn layout(&self, value: Value) -> &'a Layout {
        &self.choice.layouts[self.graph.class_of[&value]]
    }

    fn add_feed(
        &mut self,
        argument: usize,
        table: Option<Vec<u32>>,
        ty: ringfold_ir::Type,
    ) -> Value {
        let (program, source) = (&mut self.compilation.program, self.arguments[argument]);
        let value = program.add_argument(self.block, ty, program.value_location(source).clone());
        if let Some(name) = program.value_name(source).map(str::to_owned) {
            program.set_value_name(value, name);
        }
        self.packing.feeds.push(Feed { argument, table });
        value
    }

    fn add_ciphertexts(&mut self, argument: usize, table: &[u32], period: usize) -> Vec<Value> {
        let source = self.arguments[argument];
        let ty = if self.graph.classes[self.graph.class_of[&source]].pinned {
            // A user's schedule may depend on the state that it declares.
            self.compilation.program.type_of(source).clone()
        } else {
            // A caller who has no Packing can pass the tensor itself only where it lies in order.
            let shape = self.shapes.shape(source).unwrap_or_default();
            let is_plain = self.packing.lanes == 1
                && table == Layout::row_major(shape.iter().product(), period).table()
                && table.len() == period;
            let shape = if is_plain { shape.to_vec() } else { vec![period * self.packing.lanes] };
            logical::value_type(Role::Encrypted, &State::shaped(shape))
        };
        table
            .chunks(period)
            .map(|part| self.add_feed(argument, Some(part.to_vec()), ty.clone()))
            .collect()
    }

    /// Rewrites one operation, and says how if it is a linear map.
    fn pack(&mut self, id: Op) -> Result<Option<DecisionRecord>> {
        let op = self.compilation.program.op(id);
        let (operands, results, location) =
            (op.operands().to_vec(), op.results().to_vec(), op.location().clone());
        let (shapes, lanes) = (self.shapes, self.packing.lanes);
        let mut decision = None;
        let parts = match kind(op, shapes)? {
            Kind::Public if op.name() == ringfold_dialects::ckks::ENCODE => {
                return self.pad_message(id).map(|()| None);
            }
            Kind::Public => return Ok(None),
            Kind::Opaque => return self.keep(id).map(|()| None),
            Kind::Return => return self.pack_return(id, &operands).map(|()| None),
            Kind::Elementwise(operation) => {
                let (layout, shape) =
                    (self.layout(results[0]), shapes.shape(results[0]).unwrap_or_default());
                let operands: Vec<_> = operands
                    .iter()
                    .map(|&operand| match self.parts.get(&operand) {
                        Some(parts) => slots::Operand::Secret(parts),
                        None => slots::Operand::Public(Public::new(operand, shapes, shape)),
                    })
                    .collect();
                Slots::before(self.compilation, id, layout, lanes)
                    .elementwise(&operation, &operands)?
            }
            Kind::LinearMap => {
                let index = self.graph.edge_of[&id];
                let (edge, route, target) =
                    (&self.graph.edges[index], &self.choice.routes[index], self.layout(results[0]));
                let (map, source, inputs) = match &route.copy {
                    Some(copy) => (&copy.map, &copy.layout, &self.copies[&index]),
                    None => (&edge.map, self.layout(operands[0]), &self.parts[&operands[0]]),
                };
                let how = match &route.kernel.method {
                    Method::Diagonals => {
                        Counted(route.kernel.diagonal_count(), "diagonal").to_string()
                    }
                    Method::Sums { mask: Some(_), .. } => "rotations and a mask".to_owned(),
                    Method::Sums { mask: None, .. } => "rotations alone".to_owned(),
                };
                let from = if route.copy.is_some() {
                    format!("a copy by the client, {source}")
                } else {
                    source.to_string()
                };
                let choice = format!(
                    "{how} and {}, from {from} to {target}",
                    Counted(route.kernel.folds.len(), "fold")
                );
                let reason = format!(
                    "it costs about {:.1} rotations, in the cheapest set of layouts found",
                    route.cost
                );
                decision = Some(DecisionRecord::new("linear map", choice, reason).at(&location));
                let live = edge.live.then_some(operands[3]);
                Slots::before(self.compilation, id, target, lanes).linear_map(
                    &route.kernel,
                    map,
                    live,
                    source,
                    inputs,
                )?
            }
        };
        self.parts.insert(results[0], parts);
        self.replaced.push(id);
        self.described.0.insert(location, self.layout(results[0]).to_string());
        Ok(decision)
    }

    /// Keeps an operation as it is. Its secrets are one part each, and a public vector beside them gets their padding.
    fn keep(&mut self, id: Op) -> Result<()> {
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
            let public = Public::live(operand, self.shapes, shape);
            let packed = Slots::before(self.compilation, id, layout, 1).public(&public, false)?;
            self.compilation.program.set_operand(id, index, packed[0]);
        }
        self.parts.extend(
            results
                .into_iter()
                .filter(|&result| self.shapes.is_secret(result))
                .map(|result| (result, vec![result])),
        );
        Ok(())
    }

    /// Gives the message that `id` encodes the padding that a secret of its shape has.
    fn pad_message(&mut self, id: Op) -> Result<()> {
        let message = self.compilation.program.op(id).operands()[0];
        let Some(shape) =
            self.shapes.shape(message).filter(|shape| !shape.is_empty() && !shape.contains(&0))
        else {
            return Ok(());
        };
        let (layout, public) = (
            Layout::row_major(shape.iter().product(), usize::MAX),
            Public::live(message, self.shapes, shape),
        );
        let padded = Slots::before(self.compilation, id, &layout, 1).public(&public, false)?;
        self.compilation.program.set_operand(id, 0, padded[0]);
        Ok(())
    }

    fn pack_return(&mut self, id: Op, operands: &[Value]) -> Result<()> {
        let mut results = Vec::new();
        for &operand in operands {
            let shape = self.shapes.shape(operand).unwrap_or_default().to_vec();
            let layout = self.shapes.is_secret(operand).then(|| self.layout(operand).clone());
            let mut parts = self.parts.get(&operand).cloned().unwrap_or_else(|| vec![operand]);
            let is_plain =
                self.packing.lanes == 1 && layout.as_ref().is_some_and(Layout::is_row_major);
            if let (true, [part]) = (is_plain, &mut parts[..]) {
                // A caller who has no Packing reads the shape from the type.
                let held = State::of(self.compilation.program.type_of(*part)).shape;
                if held.is_some_and(|held| held != shape) {
                    let layout = self.layout(operand);
                    *part = Slots::before(self.compilation, id, layout, 1).copy(*part);
                }
                let ty = State::shaped(shape.clone())
                    .merged_into(self.compilation.program.type_of(*part));
                self.compilation.program.set_type(*part, ty);
            }
            results.extend(parts);
            self.packing.outputs.push(Output { shape, layout });
        }
        self.compilation.program.set_operands(id, &results);
        Ok(())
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
            let Some(parts) = self.parts.get(&value) else { continue };
            if let Some(name) = program.value_name(value).map(str::to_owned) {
                parts
                    .iter()
                    .filter(|&&part| program.value_name(part).is_none())
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|&part| program.set_value_name(part, name.as_str()));
            }
            program.replace_all_uses(value, parts[0]);
        }
        if let Some(region) = program.block_parent(old) {
            program.erase_block(old);
            program.append_block(region, self.block);
            let is_same = self.packing.feeds.len() == self.arguments.len()
                && self
                    .packing
                    .outputs
                    .iter()
                    .flat_map(|output| &output.layout)
                    .all(|layout| layout.parts() == 1);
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
