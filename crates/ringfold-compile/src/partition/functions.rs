//! Writes each rank's function. A value is sent as soon as it is made, and received just before its first use.

use std::collections::{BTreeMap, BTreeSet};

use ringfold_dialects::{core, dist};
use ringfold_ir::pass::Compilation;
use ringfold_ir::standard::func;
use ringfold_ir::{Block, Builder, NewOp, Op, Position, Program, Result, Value};
use rustc_hash::FxHashMap;

use super::function_name;
use super::placement::Placement;
use super::tasks::{Graph, inputs};

/// How one value travels.
struct Route {
    tag: usize,
    from: usize,
    to: BTreeSet<usize>,
}

/// Replaces the entry by a function for each of `size` ranks.
pub(super) fn write(
    compilation: &mut Compilation,
    graph: &Graph,
    placement: &Placement,
    size: usize,
) -> Result<()> {
    let mut routes = BTreeMap::<Value, Route>::new();
    for (task, &rank) in graph.tasks.iter().zip(&placement.ranks) {
        for &need in &task.needs {
            let (tag, from) = (routes.len(), placement.ranks[graph.products[&need].task]);
            if from != rank {
                let new = Route { tag, from, to: BTreeSet::new() };
                routes.entry(need).or_insert(new).to.insert(rank);
            }
        }
    }
    let (entry, program) = (compilation.entry().to_owned(), &mut compilation.program);
    let old = program.function(&entry)?;
    let (old, attributes, location) = (old.id(), old.attributes().clone(), old.location().clone());
    let positions = program.ops(graph.block).map(|op| op.id()).zip(0..).collect();
    for rank in 0..size {
        let (function, block) = program.add_function(&function_name(&entry, rank), []);
        program.set_location(function, location.clone());
        // A rank that has no work names the group too, so that it learns how the run has ended.
        let reference = core::resource_ref(dist::GROUP_SYMBOL);
        let group =
            Builder::new(program, Position::End(block)).value(reference, dist::group_type());
        let (values, routes, positions) = (FxHashMap::default(), &routes, &positions);
        let mut body = Body { program, block, graph, routes, positions, values, group };
        if rank == 0 {
            *body.program.attributes_mut(function) = attributes.clone();
            body.take_arguments();
        }
        let tasks = placement.orders.get(rank).into_iter().flatten();
        tasks.flat_map(|&task| &graph.tasks[task].ops).for_each(|&op| body.run(op));
        if rank != 0 {
            body.builder().push(NewOp::new(func::RETURN));
        }
        program.update_signature(function);
    }
    program.erase_op(old);
    Ok(())
}

/// One rank's function, being written.
struct Body<'a> {
    program: &'a mut Program,
    block: Block,
    graph: &'a Graph,
    routes: &'a BTreeMap<Value, Route>,
    /// Of each operation in the old block.
    positions: &'a FxHashMap<Op, usize>,
    /// What stands for each old value that this rank has so far.
    values: FxHashMap<Value, Value>,
    group: Value,
}

impl Body<'_> {
    fn builder(&mut self) -> Builder<'_> {
        Builder::new(self.program, Position::End(self.block))
    }

    fn take_arguments(&mut self) {
        let arguments = self.program.arguments(self.graph.block).to_vec();
        for &old in &arguments {
            let (ty, location) = (self.program.type_of(old), self.program.value_location(old));
            let new = self.program.add_argument(self.block, ty.clone(), location.clone());
            if let Some(name) = self.program.value_name(old).map(str::to_owned) {
                self.program.set_value_name(new, name);
            }
            self.values.insert(old, new);
        }
        self.send(&arguments);
    }

    fn send(&mut self, made: &[Value]) {
        for (&old, route) in made.iter().filter_map(|value| self.routes.get_key_value(value)) {
            let to = route.to.iter().copied().collect();
            let send = dist::send(self.values[&old], self.group, to, route.tag);
            let location = self.program.value_location(old).clone();
            self.builder().push(send.location(location));
        }
    }

    /// Adds `op`, after the messages and the public work that it needs and this rank lacks.
    fn run(&mut self, op: Op) {
        let (mut pending, mut public) = (vec![op], BTreeMap::new());
        while let Some(user) = pending.pop() {
            for old in inputs(self.program.op(user)).collect::<Vec<_>>() {
                if self.values.contains_key(&old) {
                    continue;
                }
                if let Some(route) = self.routes.get(&old) {
                    let location = self.program.value_location(old).clone();
                    let receive = dist::receive(self.group, route.from, route.tag);
                    let ty = self.program.type_of(old).clone();
                    let new = self.builder().value(receive.location(location), ty);
                    self.values.insert(old, new);
                } else if let Some(source) = self.program.producer(old).map(|own| own.id())
                    && let Some(&position) = self.positions.get(&source)
                    && public.insert(position, source).is_none()
                {
                    pending.push(source);
                }
            }
        }
        for old in public.into_values().chain([op]) {
            let copy = self.program.copy_op(old, &mut self.values);
            self.program.move_op(copy, Position::End(self.block));
        }
        let made = self.program.op(op).results().to_vec();
        self.send(&made);
    }
}
