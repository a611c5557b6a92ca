//! `encode-columns`: turns all that a model of a table decides on single cells into arithmetic on what a client sends.
//!
//! Missing values, categories, bins and the splits of trees are step functions of one cell, also behind scalers. The pass
//! follows each element forwards for as long as it is a function of one cell. It then goes back from the results, and
//! writes what the server needs as linear maps of the client's encoding, which holds no fitted number.
//!
//! It leaves no NaN on the server: a column whose missing value would get there refuses one.

mod bits;
mod elements;
mod encoding;
mod function;
mod lines;
mod needs;
mod routing;
mod steps;
mod thinning;
mod trees;
mod unusual_rows;

use std::collections::BTreeSet;
use std::sync::Arc;

use ringfold_dialects::table::{Column, Table};
use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_dialects::tensor::float_order::key;
use ringfold_dialects::tensor::{IS_NAN, ROUND_SINGLE, TREE_ENSEMBLE};
use ringfold_dialects::{Attribute, ProgramMetadata, Role, State, is_secret, semantic};
use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{Block, Counted, Error, ErrorKind, OpRef, Result, Tensor, Value};

use self::bits::Bit;
use self::elements::Elements;
use self::encoding::Encoding;
use self::needs::{Work, needs};
use self::trees::Leaves;
use super::{shaped_block, tidy};
use crate::analyses::shapes::Shapes;
use crate::emit::{Emit, snapshot};
use crate::goal::{Batch, Goal};

/// Marks an operation that only a client can run. Its result is the numbers of some cells if it replaces NaN, and else flags.
const ENCODES: Attribute<bool> = Attribute::new("ringfold.encodes");

/// Whether `op` is part of the encoding of a table's cells, which only a client can run.
pub(crate) fn is_encoding(op: OpRef<'_>) -> bool {
    op.attr(ENCODES.name()).is_some()
}

/// The real slots of the ring that large ensembles are deep enough to need, and the most samples that are taken to share them unasked.
const SLOTS: usize = 1 << 15;
const MOST_LANES: usize = 1 << 10;

/// What a plan must hold for beside the examples, since any cell's value is accepted.
#[derive(Clone, Debug)]
pub(crate) struct Reach {
    /// Calls with cells on thresholds, in every category, and missing.
    pub(crate) calls: Vec<Vec<Tensor>>,
    /// The largest size of any ensemble's result.
    pub(crate) largest: f64,
}

impl Reach {
    /// Whether `compilation` has trees among its encoded columns.
    pub(crate) fn has_trees(compilation: &Compilation) -> bool {
        Self::of(compilation).is_some_and(|reach| reach.largest > 0.0)
    }
}

ringfold_ir::workspace_entry! { Reach = "reach", }

/// The pass.
pub fn encode_columns() -> Arc<dyn Pass> {
    let summary = "Writes missing values, categories, bins and trees as exact arithmetic on a client's digits.";
    pass::from_fn("encode-columns", summary, run)
}

/// Such as `the column "age"`.
pub(crate) fn named(columns: &[Column], cell: usize) -> String {
    match &*columns[cell].name {
        "" => format!("column {cell}"),
        name => format!("the column {name:?}"),
    }
}

/// `table` with a column for each of `count` cells.
fn fitted(mut table: Table, count: usize) -> Result<Table> {
    if table.columns.is_empty() {
        table.columns = vec![Column::default(); count];
    }
    let (found, repeats) = (table.columns.len(), |it: &Column| {
        BTreeSet::from_iter(it.numbers.iter().map(|&own| key(own))).len() < it.numbers.len()
    });
    let fault = match table.columns.iter().position(repeats) {
        Some(cell) => format!("{} lists a category twice", named(&table.columns, cell)),
        None if found != count => {
            format!("the model's table has {found} columns, but its arguments {count}")
        }
        None => return Ok(table),
    };
    Err(Error::new(ErrorKind::Input, fault))
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let table = compilation.program.table()?;
    let is_own = |op: OpRef<'_>| [TREE_ENSEMBLE, IS_NAN, ROUND_SINGLE].contains(&op.name());
    let is_done = compilation.program.walk().any(is_encoding);
    let goal = Goal::of(compilation)
        .filter(|_| !is_done && (table.is_some() || compilation.program.walk().any(is_own)));
    let Some(goal) = goal else { return Ok(PassResult::unchanged()) };
    let Some((block, mut shapes)) = shaped_block(compilation)? else {
        return Ok(PassResult::unchanged());
    };
    let arguments = compilation.program.arguments(block).to_vec();
    let sizes = arguments.iter().map(|&it| Some(shapes.shape(it)?.iter().product::<usize>()));
    let Some(sizes) = sizes.collect::<Option<Vec<_>>>() else { return Ok(PassResult::unchanged()) };
    let mut table = fitted(table.unwrap_or_default(), sizes.iter().sum())?;
    let roundings = Vec::from_iter(
        compilation
            .program
            .ops(block)
            .filter(|op| op.name() == ROUND_SINGLE && shapes.takes_secret(*op))
            .map(OpRef::id),
    );

    let mut elements = Elements::new(&shapes, &arguments, &table.columns);
    compilation
        .program
        .ops(block)
        .try_for_each(|op| elements.follow(op).map_err(|it| it.at(op.location())))?;
    let (needs, columns) = (needs(compilation, block, &shapes, &elements)?, &mut table.columns);
    needs.iter().for_each(|need| need.lines.narrow(columns));
    let plain = BTreeSet::from_iter(needs.iter().flat_map(|need| need.lines.cells()));
    let are_secret =
        arguments.iter().zip(&sizes).flat_map(|(&it, &size)| vec![shapes.is_secret(it); size]);
    for (cell, (column, is_secret)) in columns.iter_mut().zip(are_secret).enumerate() {
        column.takes_missing &= is_secret;
        column.is_unbounded = is_secret && !plain.contains(&cell);
    }
    let work = |need| Work::new(need, &compilation.program, (&shapes, &elements), columns);
    let works = needs.into_iter().map(work).collect::<Result<Vec<_>>>()?;
    let ensembles = || works.iter().flat_map(|work| work.trees.iter().flatten());
    let sums =
        works.iter().flat_map(|work| &work.sums).chain(ensembles().flat_map(|it| &it.failures));
    let mut bits = BTreeSet::from_iter(sums.flat_map(|sum| &sum.terms).map(|term| term.0));

    // Trees without a split need no cell, but a plan needs a request.
    let idle = columns
        .iter()
        .position(|it| it.is_unbounded)
        .filter(|_| plain.is_empty() && bits.is_empty());
    bits.extend(idle.map(Bit::Missing));

    let mut result = PassResult::unchanged();
    let has_tests =
        compilation.program.ops(block).any(|op| is_own(op) && op.name() != ROUND_SINGLE);
    if has_tests || !bits.is_empty() || columns.iter().any(|it| it.is_unbounded || it.takes_missing)
    {
        let largest = ensembles().map(|it| it.largest).fold(0.0, f64::max);
        let calls = unusual_rows::made_up(&goal.examples, columns, &bits);
        Reach { calls, largest }.store(compilation);
        // `calibrate` says what is wrong with examples that do not run.
        let has_no_bounds = largest > 0.0 && columns.iter().all(|it| it.is_unbounded);
        if let Some(Ok(examples)) =
            has_no_bounds.then(|| thinning::telling(compilation, block, &goal.examples))
        {
            Goal { examples, ..(*goal).clone() }.store(compilation);
        }
        let first = snapshot(compilation, block)[0];
        let mut emit = Emit::before(compilation, &mut shapes, first);
        let cells = all_cells(&mut emit, arguments.iter().copied().zip(sizes))?;
        let encoding = Encoding::new(&mut emit, (cells, columns), (&plain, &bits), slots(&goal))?;
        result = PassResult::changed(works.len()).decision(decision(&encoding, &bits, ensembles()));
        Work::emit_all(&works, compilation, &mut shapes, &encoding)?;
        if let Some(flags) = idle.and(encoding.flags.1) {
            depend_on(compilation, &mut shapes, block, flags)?;
        }
    }
    for id in roundings {
        let value = compilation.program.op(id).operands()[0];
        compilation.program.replace_op(id, &[value]);
        result.stats.changed += 1;
    }
    publish_constants(compilation, block);
    compilation.program.set_table(&table);
    tidy(compilation, block);
    Ok(result)
}

/// Adds 0 times `flags` to each result.
fn depend_on(
    compilation: &mut Compilation,
    shapes: &mut Shapes,
    block: Block,
    flags: Value,
) -> Result<()> {
    let Some(end) = compilation.program.last_op(block) else { return Ok(()) };
    let (end, results) = (end.id(), end.operands().to_vec());
    let mut emit = Emit::before(compilation, shapes, end);
    let flag = emit.gather(flags, &[], [Some(0)])?;
    let zero = emit.affine(flag, 0.0, 0.0)?;
    let results =
        results.into_iter().map(|it| emit.op(Add, &[it, zero])).collect::<Result<Vec<_>>>()?;
    compilation.program.set_operands(end, &results);
    Ok(())
}

/// Makes public what no secret reaches any more, as behind trees that have no split.
fn publish_constants(compilation: &mut Compilation, block: Block) {
    for id in snapshot(compilation, block) {
        let op = compilation.program.op(id);
        let is_public = Operation::of(op).is_ok() && !op.operand_types().any(is_secret);
        if let &[result] = op.results()
            && is_public
            && is_secret(compilation.program.type_of(result))
        {
            let state = State { role: None, ..State::of(compilation.program.type_of(result)) };
            compilation.program.set_type(result, semantic::value_type(Role::Message, &state));
        }
    }
}

/// The slots that one sample will likely have in a ciphertext.
fn slots(goal: &Goal) -> usize {
    let lanes = match goal.batch {
        Batch::Size(size) => size,
        Batch::Rows(rows) => rows.min(MOST_LANES),
    };
    let slots = goal.parameters.as_ref().map_or(SLOTS, |pinned| pinned.slots());
    (slots / lanes.clamp(1, slots).next_power_of_two()).max(1)
}

/// Adds the elements of all `arguments` as one vector, with zeros for those that are public.
fn all_cells(
    emit: &mut Emit<'_>,
    arguments: impl Iterator<Item = (Value, usize)>,
) -> Result<Value> {
    let flat = |(argument, size): (Value, usize)| match emit.shapes.is_secret(argument) {
        true => emit.reshape(argument, &[size]),
        false => emit.tensor(&[size], vec![0.0; size]),
    };
    let parts = arguments.map(flat).collect::<Result<Vec<_>>>()?;
    emit.op(Concatenate { axis: 0 }, &parts)
}

fn decision<'a>(
    encoding: &Encoding,
    bits: &BTreeSet<Bit>,
    ensembles: impl Iterator<Item = &'a Leaves>,
) -> DecisionRecord {
    let sent = format!(
        "{}, {} and the digits of {}",
        Counted(encoding.plain.0.len(), "number"),
        Counted(encoding.flags.0.len(), "flag"),
        Counted(encoding.compared.len(), "column"),
    );
    let count = |is_meant: fn(&&Bit) -> bool| bits.iter().filter(is_meant).count();
    let reason = format!(
        "the server compares {} exactly and {} under a gap, and tests {} of the trees' leaves",
        Counted(count(|it| matches!(it, Bit::AtMost(..))), "threshold"),
        count(|it| matches!(it, Bit::Above(..))),
        ensembles.map(|it| it.failures.len()).sum::<usize>(),
    );
    DecisionRecord::new("the client sends", sent, reason)
}
