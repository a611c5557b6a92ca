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
mod routing;
mod steps;
mod trees;
mod unusual_rows;

use std::collections::BTreeSet;
use std::sync::Arc;

use ringfold_dialects::table::Column;
use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_dialects::tensor::forest::Forest;
use ringfold_dialects::tensor::{IS_NAN, ROUND_SINGLE, TREE_ENSEMBLE};
use ringfold_dialects::{Attribute, ProgramMetadata, Role, State, is_secret, semantic};
use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{Block, Counted, Error, ErrorKind, Op, OpRef, Result, Tensor, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use self::bits::{Bit, Sum};
use self::elements::Elements;
use self::encoding::Encoding;
use self::function::is_elementwise;
use self::lines::Lines;
use self::trees::Leaves;
use super::{shaped_block, tidy};
use crate::analyses::shapes::Shapes;
use crate::emit::{Emit, snapshot};
use crate::goal::{Batch, Goal};

/// Marks an operation that only a client can run. Its result is the numbers of some cells if it replaces NaN, and else flags.
pub(crate) const ENCODES: Attribute<bool> = Attribute::new("ringfold.encodes");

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
    pub(crate) fn has_trees(&self) -> bool {
        self.largest > 0.0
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

/// `value`, with `mark` on the operation that gives it.
fn marked(emit: &mut Emit<'_>, mark: Attribute<bool>, value: Value) -> Value {
    let program = &mut emit.compilation.program;
    if let Some(op) = program.producer(value).map(|op| op.id()) {
        mark.set(program.attributes_mut(op), true);
    }
    value
}

/// Adds a vector of `length` with these `terms` of `source`: the result's position, the source's, and a factor.
fn sparse(
    emit: &mut Emit<'_>,
    source: Value,
    length: usize,
    mut terms: Vec<(usize, usize, f64)>,
) -> Result<Value> {
    if terms.is_empty() {
        return emit.tensor(&[length], vec![0.0; length]);
    }
    terms.sort_by_key(|term| (term.0, term.1));
    let offsets = (0..=length).map(|row| terms.partition_point(|term| term.0 < row) as f64);
    let operands = [
        source,
        emit.tensor(&[length + 1], offsets.collect())?,
        emit.tensor(&[terms.len()], terms.iter().map(|term| term.1 as f64).collect())?,
        emit.tensor(&[terms.len()], terms.iter().map(|term| term.2).collect())?,
    ];
    emit.op(LinearMap { shape: vec![length] }, &operands)
}

/// An operand that the server needs, or the features of an ensemble that it compares under a gap.
struct Need {
    op: Op,
    operand: usize,
    lines: Lines,
}

/// What the server's operations take from the followed values, the last operation's first.
fn needs(
    compilation: &Compilation,
    block: Block,
    shapes: &Shapes,
    elements: &Elements<'_>,
) -> Result<Vec<Need>> {
    let (mut needs, mut taken) = (Vec::new(), FxHashMap::<Value, FxHashSet<usize>>::default());
    for op in Vec::from_iter(compilation.program.ops(block)).into_iter().rev() {
        // A followed value is computed only where an element of it is no line, and its other elements then do not matter.
        let followed = op.results().first().filter(|&&it| elements.is_followed(it));
        let wanted = match followed.map(|result| (result, taken.remove(result))) {
            Some((_, None)) => continue,
            Some((&result, wanted)) => wanted.map(|wanted| (shapes.shape(result), wanted)),
            None => None,
        };
        let is_ensemble = op.name() == TREE_ENSEMBLE && shapes.takes_secret(op);
        let is_masked = Operation::of(op).is_ok_and(|it| is_elementwise(&it));
        for (operand, &value) in op.operands().iter().enumerate() {
            if !(elements.is_followed(value) || is_ensemble && operand == 0) {
                continue;
            }
            let all = elements.of(value);
            let wanted = wanted.as_ref().filter(|it| is_masked && it.0 == shapes.shape(value));
            // Each of the others repeats one that is wanted, and so stays in the operation's domain.
            let usual = wanted.and_then(|it| it.1.iter().min()).map(|&at| all[at].clone());
            let lines =
                Lines::new(all.into_iter().enumerate().map(|(at, element)| match wanted {
                    _ if is_ensemble => element.function.is_none().then_some(element),
                    Some((_, wanted)) if !wanted.contains(&at) => usual.clone(),
                    _ => Some(element),
                }))?;
            lines.sources().for_each(|(value, at)| _ = taken.entry(value).or_default().insert(at));
            needs.push(Need { op: op.id(), operand, lines });
        }
    }
    Ok(needs)
}

/// The leaves for each row of the ensemble `op`.
fn leaves(
    op: OpRef<'_>,
    shapes: &Shapes,
    elements: &Elements<'_>,
    columns: &[Column],
) -> Result<Vec<Leaves>> {
    let (value, tables) = (op.operands()[0], &op.operands()[1..]);
    let tables = tables.iter().map(|&it| shapes.constant(it)).collect::<Option<Vec<_>>>();
    let (Some(&[roots, nodes, values]), Some(&[.., width])) =
        (tables.as_deref(), shapes.shape(value))
    else {
        return Err(
            op.error(ErrorKind::Unsupported, "needs examples, and trees that are constants")
        );
    };
    let forest = Forest::new(width, [roots, nodes, values]);
    let row = |features: &[_]| Leaves::new(&forest, values.shape()[1], features, columns);
    elements
        .of(value)
        .chunks(width)
        .map(row)
        .collect::<Result<_>>()
        .map_err(|it| it.at(op.location()))
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let table = compilation.program.table()?;
    let is_own = |op: OpRef<'_>| [TREE_ENSEMBLE, IS_NAN, ROUND_SINGLE].contains(&op.name());
    let is_done = compilation.program.walk().any(|op| op.attr(ENCODES.name()).is_some());
    let goal = Goal::of(compilation)
        .filter(|_| !is_done && (table.is_some() || compilation.program.walk().any(is_own)));
    let Some(goal) = goal else { return Ok(PassResult::unchanged()) };
    let Some((block, mut shapes)) = shaped_block(compilation)? else {
        return Ok(PassResult::unchanged());
    };
    let arguments = compilation.program.arguments(block).to_vec();
    let sizes = arguments.iter().map(|&it| Some(shapes.shape(it)?.iter().product::<usize>()));
    let Some(sizes) = sizes.collect::<Option<Vec<_>>>() else { return Ok(PassResult::unchanged()) };
    let (count, mut table) = (sizes.iter().sum(), table.unwrap_or_default());
    if table.columns.is_empty() {
        table.columns = vec![Column::default(); count];
    } else if table.columns.len() != count {
        let message = format!(
            "the model's table has {} columns, but its arguments {count}",
            table.columns.len()
        );
        return Err(Error::new(ErrorKind::Input, message));
    }

    let mut elements = Elements::new(&shapes, &arguments);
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
    let mut works = Vec::new();
    for need in needs {
        let op = compilation.program.op(need.op);
        let trees = (op.name() == TREE_ENSEMBLE).then(|| leaves(op, &shapes, &elements, columns));
        let sums = need.lines.sums(columns).map_err(|fault| fault.at(op.location()))?;
        works.push(Work { need, sums, trees: trees.transpose()? });
    }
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
        let first = snapshot(compilation, block)[0];
        let mut emit = Emit::before(compilation, &mut shapes, first);
        let cells = all_cells(&mut emit, arguments.iter().copied().zip(sizes))?;
        let encoding = Encoding::new(&mut emit, (cells, columns), (&plain, &bits), slots(&goal))?;
        result = PassResult::changed(works.len()).decision(decision(&encoding, &bits, ensembles()));
        for work in works {
            work.emit(Emit::before(compilation, &mut shapes, work.need.op), &encoding)?;
        }
        if let Some(flags) = idle.and(encoding.flags.1) {
            depend_on(compilation, &mut shapes, block, flags)?;
        }
    }
    for id in snapshot(compilation, block) {
        let op = compilation.program.op(id);
        if op.name() == ROUND_SINGLE && shapes.takes_secret(op) {
            let value = op.operands()[0];
            compilation.program.replace_op(id, &[value]);
            result.stats.changed += 1;
        }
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

/// A need, in bits.
struct Work {
    need: Need,
    sums: Vec<Sum>,
    /// For an ensemble, the leaves of each row.
    trees: Option<Vec<Leaves>>,
}

impl Work {
    /// Gives the operation its operand, or replaces it if it is an ensemble.
    fn emit(&self, mut emit: Emit<'_>, encoding: &Encoding) -> Result<()> {
        let Need { op: id, operand, lines } = &self.need;
        let op = emit.compilation.program.op(*id);
        let (old, result) = (op.operands()[*operand], op.results().first().copied());
        let value = lines.emit(&mut emit, encoding, &self.sums)?;
        let (Some(trees), Some(result)) = (&self.trees, result) else {
            let value = emit.reshape(value, &emit.shape(old)?)?;
            emit.compilation.program.set_operand(*id, *operand, value);
            return Ok(());
        };
        let (width, mut rows) = ((self.sums.len() / trees.len()) as i64, Vec::new());
        for (leaves, row) in trees.iter().zip(0..) {
            let (start, stop) = (Some(row * width), Some((row + 1) * width));
            let features = emit.op(Slice { axis: 0, start, stop, step: 1 }, &[value])?;
            rows.push(leaves.emit(&mut emit, encoding, Some(features))?);
        }
        let rows = if rows.len() == 1 { rows[0] } else { emit.op(Concatenate { axis: 0 }, &rows)? };
        let rows = emit.reshape(rows, &emit.shape(result)?)?;
        emit.replace(rows);
        Ok(())
    }
}
