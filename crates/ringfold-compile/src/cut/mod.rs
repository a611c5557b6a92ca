//! Stage 4, `cut-client-parts`: moves work from the entry function into a prologue and an epilogue, which the client runs.
//!
//! By default the prologue only encodes and the epilogue is invertible, and neither holds a fitted number. So the client
//! learns nothing that the source's exact results would not tell it. The entry function keeps its arguments, and takes the
//! prologue's results after them. The [`Calibration`] is then that of the entry function alone.

mod centring;
mod constants;
mod epilogue;
pub(crate) mod look_ups;
mod prologue;

use std::sync::Arc;

use ringfold_dialects::tensor::{self, Operation};
use ringfold_dialects::{Interval, ProgramMetadata, Role, State, semantic};
use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{Block, Figure, Op, Position, Program, Result, Tensor, Value};
use ringfold_plan::{Checks, ClientParts, Columns, coarse};
use rustc_hash::{FxHashMap, FxHashSet};

use self::centring::centre;
use self::constants::Constants;
use self::epilogue::Tail;
use crate::analyses::range::values_on;
use crate::analyses::shapes::Shapes;
use crate::emit::{finish, snapshot, straight_line, sweep};
use crate::goal::{Calibration, Goal};
use crate::prepare::encode_columns::is_encoding;

/// The pass.
pub fn cut_client_parts() -> Arc<dyn Pass> {
    let summary = "Moves the encoding of indices and an invertible tail to the client.";
    pass::from_fn("cut-client-parts", summary, run)
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let mut result = PassResult::unchanged();
    let (Some(goal), Some(calibration), Some(block), None) = (
        Goal::of(compilation),
        Calibration::of(compilation),
        straight_line(compilation),
        ClientParts::of(compilation),
    ) else {
        return Ok(result);
    };
    let (mut calibration, mut shapes) = ((*calibration).clone(), Shapes::of(compilation)?);
    let constants = Constants::new(compilation, block, &goal.share)?;
    let leaves_work = |compilation: &Compilation, shapes: &Shapes, moved: &FxHashSet<Op>| {
        let works = |op: ringfold_ir::OpRef<'_>| {
            let is_move = |it: Operation| {
                it.moves_elements()
                    && it.index_operand().is_none_or(|at| !shapes.is_secret(op.operands()[at]))
            };
            shapes.takes_secret(op)
                && !op.results().is_empty()
                && !Operation::of(op).is_ok_and(is_move)
        };
        compilation.program.ops(block).any(|op| works(op) && !moved.contains(&op.id()))
    };
    let mut head = prologue::shared_work(&compilation.program, block, &shapes, &constants);
    if !leaves_work(compilation, &shapes, &head) {
        head.clear();
    }
    result.stats.changed +=
        look_ups::to_products(compilation, &mut shapes, block, |op| !head.contains(&op))?;
    let both =
        &head | &prologue::encodings(&compilation.program, block, (&shapes, &constants), &head);
    let is_marked = |&op: &Op| is_encoding(compilation.program.op(op));
    if both.iter().any(is_marked) || leaves_work(compilation, &shapes, &both) {
        head = both;
    }
    let mut parts = ClientParts::default();
    if !head.is_empty() {
        result.decisions.push(decision(
            &compilation.program,
            block,
            "prologue",
            &head,
            "it needs no weight that is not shared".into(),
        ));
        parts.prologue = Some(cut_prologue(compilation, block, &head, &mut calibration)?);
        update_signature(compilation)?;
        shapes = Shapes::of(compilation)?;
    }
    let tail = Tail::find(compilation, block, (&shapes, &constants), &calibration)?;
    let moved = tail.ops();
    if !moved.is_empty() && leaves_work(compilation, &shapes, &moved) {
        // The client rounds once more after the epilogue.
        let error = calibration.tolerance - Checks::grid(calibration.tolerance) / 2.0;
        calibration.tolerance = coarse::down(tail.carried_back(compilation, block, error));
        let reason = format!(
            "it can be undone, or has only shared weights; its input is needed within {}",
            Figure(calibration.tolerance)
        );
        result.decisions.push(decision(&compilation.program, block, "epilogue", &moved, reason));
        let (name, values) = cut_epilogue(compilation, block, &mut shapes, &moved)?;
        parts.ranges = values
            .iter()
            .map(|it| tail.checked.get(it).copied().unwrap_or(Interval::ALL))
            .collect();
        parts.epilogue = Some(name);
    }
    if parts.prologue.is_some() || parts.epilogue.is_some() {
        result.stats.changed += head.len() + moved.len();
        sweep(compilation, block);
        update_signature(compilation)?;
        calibration.measure(compilation)?.store(compilation);
        parts.store(compilation);
    }
    Ok(result)
}

/// Makes the entry function's type and attributes agree with its new arguments or results.
fn update_signature(compilation: &mut Compilation) -> Result<()> {
    let function = compilation.program.function(compilation.entry())?.id();
    for key in ["arg_attrs", "res_attrs"] {
        compilation.program.properties_mut(function).remove(key);
    }
    finish(compilation);
    Ok(())
}

fn decision(
    program: &Program,
    block: Block,
    part: &str,
    moved: &FxHashSet<Op>,
    reason: String,
) -> DecisionRecord {
    let ops = || program.ops(block).filter(|op| moved.contains(&op.id()));
    let mut names = Vec::from_iter(
        ops().filter_map(|op| Some(Operation::of(op).ok()?.short_name().to_owned())),
    );
    names.dedup();
    let record = DecisionRecord::new(part, format!("{} on the client", names.join(", ")), reason);
    ops().take(1).fold(record, |record, op| record.at(op.location()))
}

/// Makes a prologue of the operations `head`, and gives its name. What the others take from them becomes arguments.
fn cut_prologue(
    compilation: &mut Compilation,
    block: Block,
    head: &FxHashSet<Op>,
    calibration: &mut Calibration,
) -> Result<String> {
    let program = &compilation.program;
    let is_handed_on = |value: &Value| program.uses(*value).iter().any(|it| !head.contains(&it.op));
    let moved = program.ops(block).filter(|op| head.contains(&op.id()));
    let handed =
        Vec::from_iter(moved.flat_map(|op| op.results().iter().copied()).filter(is_handed_on));
    let mut seen = values_on(compilation, &calibration.examples, &handed)?;
    let mut ends = ends_of_cells(compilation, calibration, &handed)?;
    let arguments = program.arguments(block).to_vec();
    let (program, entry) = (&mut compilation.program, calibration.names.len());
    let name = add_part(program, block, "prologue", (&arguments, &handed), head);
    for value in handed {
        let columns = ends.remove(&value);
        let gives_flags =
            |op: ringfold_ir::OpRef<'_>| op.name() == tensor::ONE_HOT || is_encoding(op);
        let are_digits = columns.is_none() && program.producer(value).is_some_and(gives_flags);
        let (ty, location) =
            (program.type_of(value).clone(), program.value_location(value).clone());
        let argument = program.add_argument(block, ty, location);
        program.replace_all_uses(value, argument);
        let tensors = seen.remove(&value).unwrap_or_default();
        let range = columns.iter().flat_map(|own| &own.bounds).copied().reduce(Interval::hull);
        let range = range.unwrap_or_else(|| {
            coarse::outwards(Interval::of(tensors.iter().flatten())).widened(calibration.margin)
        });
        let mut own = format!("{name}_{}", calibration.names.len() - entry);
        while calibration.names.contains(&own) {
            own.push('_');
        }
        program.set_value_name(argument, own.as_str());
        calibration.names.push(own);
        calibration.bounds.push(if are_digits { Interval { low: 0.0, high: 1.0 } } else { range });
        calibration.columns.push(columns);
        calibration.whole.push(are_digits);
        calibration.fixed.push(are_digits);
        calibration
            .examples
            .iter_mut()
            .zip(tensors)
            .for_each(|(example, tensor)| example.push(tensor));
    }
    program.set_input_names(&calibration.names);
    erase(compilation, block, head);
    for (fixed, &argument) in calibration.fixed.iter_mut().zip(&arguments) {
        *fixed |= compilation.program.uses(argument).is_empty();
    }
    Ok(name)
}

/// For those of `values` that are the numbers of a table's cells, the bounds of each cell, with 0 if it may be missing.
fn ends_of_cells(
    compilation: &Compilation,
    calibration: &Calibration,
    values: &[Value],
) -> Result<FxHashMap<Value, Columns>> {
    let program = &compilation.program;
    let gives_numbers =
        |op: ringfold_ir::OpRef<'_>| op.name() == tensor::REPLACE_NAN && is_encoding(op);
    let values = Vec::from_iter(
        values.iter().copied().filter(|&it| program.producer(it).is_some_and(gives_numbers)),
    );
    let Some(table) = program.table()?.filter(|_| !values.is_empty()) else {
        return Ok(FxHashMap::default());
    };
    let mut calls =
        [0, 0, 1].map(|end| Vec::from_iter(calibration.ends().iter().map(|it| it[end].clone())));
    let missing = calls[0]
        .iter_mut()
        .flatten()
        .zip(&table.columns)
        .filter(|it| it.1.takes_missing || it.1.marker().is_some());
    missing.for_each(|(value, _)| *value = f64::NAN);
    let columns = |(value, seen): (Value, Vec<Tensor>)| {
        let bounds = (0..seen[0].len()).map(|at| Interval::of(seen.iter().map(|it| &it[[at]])));
        (value, Columns { axis: 0, bounds: bounds.collect() })
    };
    Ok(values_on(compilation, &calls, &values)?.into_iter().map(columns).collect())
}

/// Makes an epilogue of the operations `tail`. Gives its name, and its arguments, which the entry function now returns.
fn cut_epilogue(
    compilation: &mut Compilation,
    block: Block,
    shapes: &mut Shapes,
    tail: &FxHashSet<Op>,
) -> Result<(String, Vec<Value>)> {
    let ops = snapshot(compilation, block);
    for &id in ops.iter().filter(|id| tail.contains(id)) {
        let op = compilation.program.op(id);
        let (Operation::Softmax { axis } | Operation::LogSoftmax { axis }) = Operation::of(op)?
        else {
            continue;
        };
        // A softmax does not tell the mean of its scores. The client needs none of it unless it has them all anyway.
        let scores = op.operands()[0];
        if !compilation.program.producer(scores).is_some_and(|it| tail.contains(&it.id())) {
            centre(compilation, shapes, id, axis)?;
        }
    }
    let (program, end) = (&mut compilation.program, ops[ops.len() - 1]);
    let results = program.op(end).operands().to_vec();
    let taken = ops.iter().filter(|id| tail.contains(id)).flat_map(|&id| program.op(id).operands());
    let mut values = Vec::new();
    for &value in taken.filter(|&&it| shapes.is_secret(it)).chain(&results) {
        let is_inner = program.producer(value).is_some_and(|op| tail.contains(&op.id()));
        if !is_inner && !values.contains(&value) {
            values.push(value);
        }
    }
    let name = add_part(program, block, "epilogue", (&values, &results), tail);
    program.set_operands(end, &values);
    erase(compilation, block, tail);
    Ok((name, values))
}

/// Adds a function from `inputs` to `outputs` with copies of the operations `moved`, all on public values. Gives its name.
fn add_part(
    program: &mut Program,
    block: Block,
    name: &str,
    (inputs, outputs): (&[Value], &[Value]),
    moved: &FxHashSet<Op>,
) -> String {
    let mut name = name.to_owned();
    while program.function(&name).is_ok() {
        name.push('_');
    }
    let public = |program: &Program, value: Value| {
        let shape = ringfold_dialects::tensor_shape(program.type_of(value)).unwrap_or_default();
        semantic::value_type(Role::Message, &State::shaped(shape))
    };
    let types = Vec::from_iter(inputs.iter().map(|&it| public(program, it)));
    let (function, body) = program.add_function(&name, types);
    let mut copies: FxHashMap<Value, Value> =
        inputs.iter().copied().zip(program.arguments(body).to_vec()).collect();
    // The constants that they take are copied too.
    let mut needed = moved.clone();
    let ops = Vec::from_iter(program.ops(block).map(|op| op.id()));
    for &id in ops.iter().rev() {
        let operands = program
            .op(id)
            .operands()
            .iter()
            .filter(|it| needed.contains(&id) && !copies.contains_key(it));
        needed.extend(Vec::from_iter(operands.filter_map(|&it| Some(program.producer(it)?.id()))));
    }
    for id in ops.into_iter().filter(|id| needed.contains(id)) {
        let copy = program.copy_op(id, &mut copies);
        program.move_op(copy, Position::End(body));
        if moved.contains(&id) {
            let result = program.op(copy).results()[0];
            program.set_type(result, public(program, result));
        }
    }
    program.add_return(function, body, outputs.iter().map(|it| copies[it]));
    name
}

/// Erases those of `ops` that nothing else uses.
fn erase(compilation: &mut Compilation, block: Block, ops: &FxHashSet<Op>) {
    for id in snapshot(compilation, block).into_iter().rev().filter(|id| ops.contains(id)) {
        let program = &mut compilation.program;
        if program.op(id).results().iter().all(|&it| program.uses(it).is_empty()) {
            program.erase_op(id);
        }
    }
}
