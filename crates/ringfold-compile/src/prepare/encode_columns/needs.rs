//! What the server's operations need of the values that are followed, found from the results backwards.

use ringfold_dialects::table::Column;
use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_dialects::tensor::forest::Forest;
use ringfold_dialects::tensor::{TREE_ENSEMBLE, WHERE};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, ErrorKind, Op, OpRef, Program, Result, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::bits::Sum;
use super::elements::{Element, Elements};
use super::encoding::Encoding;
use super::function::is_elementwise;
use super::lines::Lines;
use super::trees::Leaves;
use crate::analyses::shapes::Shapes;
use crate::emit::Emit;

/// An operand that the server needs, or the features of an ensemble that it compares under a gap.
pub(super) struct Need {
    op: Op,
    operand: usize,
    pub lines: Lines,
    /// Whether it is the condition of a choice, as 1 or 0.
    is_condition: bool,
}

/// What the server's operations take from the followed values, the last operation's first.
pub(super) fn needs(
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
            let mut all = elements.of(value);
            let is_condition =
                op.name() == WHERE && operand == 0 && all.iter().all(|it| it.truth().is_some());
            if is_condition {
                all = all.iter().filter_map(Element::truth).collect();
            }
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
            needs.push(Need { op: op.id(), operand, lines, is_condition });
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
    if shapes.shape(value).is_some_and(|shape| shape.contains(&0)) {
        return Err(op.error(ErrorKind::Unsupported, "takes no row"));
    }
    let forest = Forest::new(width, [roots, nodes, values]);
    let row = |features: &[_]| Leaves::new(&forest, values.shape()[1], features, columns);
    elements
        .of(value)
        .chunks(width)
        .map(row)
        .collect::<Result<_>>()
        .map_err(|it| it.at(op.location()))
}

/// A need, in bits.
pub(super) struct Work {
    need: Need,
    pub sums: Vec<Sum>,
    /// For an ensemble, the leaves of each row.
    pub trees: Option<Vec<Leaves>>,
}

impl Work {
    pub(super) fn new(
        need: Need,
        program: &Program,
        (shapes, elements): (&Shapes, &Elements<'_>),
        columns: &[Column],
    ) -> Result<Self> {
        let op = program.op(need.op);
        let trees = (op.name() == TREE_ENSEMBLE).then(|| leaves(op, shapes, elements, columns));
        let sums = need.lines.sums(columns).map_err(|fault| fault.at(op.location()))?;
        Ok(Self { need, sums, trees: trees.transpose()? })
    }

    /// Does all of `works`, which go from the last operation to the first.
    pub(super) fn emit_all(
        works: &[Self],
        compilation: &mut Compilation,
        shapes: &mut Shapes,
        encoding: &Encoding,
    ) -> Result<()> {
        for work in works {
            work.emit(Emit::before(compilation, shapes, work.need.op), encoding)?;
        }
        let mut choices = works.iter().filter(|work| work.need.is_condition);
        choices.try_for_each(|work| choose(compilation, shapes, work.need.op))
    }

    /// Gives the operation its operand, or replaces it if it is an ensemble.
    fn emit(&self, mut emit: Emit<'_>, encoding: &Encoding) -> Result<()> {
        let Need { op: id, operand, lines, .. } = &self.need;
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

/// Writes the choice `op` as arithmetic. No later pass could tell that its condition is 1 or 0.
fn choose(compilation: &mut Compilation, shapes: &mut Shapes, op: Op) -> Result<()> {
    let &[condition, yes, no] = compilation.program.op(op).operands() else { return Ok(()) };
    let mut emit = Emit::before(compilation, shapes, op);
    let rise = emit.op(Subtract, &[yes, no])?;
    let chosen = emit.op(Multiply, &[condition, rise])?;
    let value = emit.op(Add, &[chosen, no])?;
    emit.replace(value);
    Ok(())
}
