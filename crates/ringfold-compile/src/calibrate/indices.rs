//! Secret arguments that index a table. Every index of the table is accepted, whichever the examples hold.

use ringfold_dialects::tensor::{self, Operation};
use ringfold_dialects::{Interval, ProgramMetadata, is_secret};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, OpRef, Result, Tensor, Value};

use crate::analyses::shapes::Shapes;
use crate::analyses::whole::Whole;
use crate::goal::probes::{generator, uniform};

/// The fewest and the most examples that are made up to visit the rows of the tables.
const MADE_UP: (usize, usize) = (8, 64);

/// How one argument serves as indices.
pub(super) struct Indices {
    /// For each element, the rows of the shortest table that it indexes; infinite if there is none.
    rows: Tensor,
    /// Whether it is rounded on the way.
    is_rounded: bool,
}

/// What is known of the arguments before any example has run.
#[derive(Default)]
pub(super) struct Integers {
    pub indices: Vec<Option<Indices>>,
    /// Whether each must hold whole numbers, or has a type that does.
    pub are_whole: Vec<bool>,
}

impl Integers {
    pub(super) fn of(compilation: &Compilation, block: Block, names: &[String]) -> Result<Self> {
        let program = &compilation.program;
        let mut own = Self {
            indices: names.iter().map(|_| None).collect(),
            are_whole: names.iter().map(|name| program.integer_input(name).is_some()).collect(),
        };
        let needs_whole = |op: &OpRef<'_>| match op.name() {
            tensor::TAKE => op.operand_types().nth(1).is_some_and(is_secret),
            name => [tensor::ONE_HOT, tensor::EQUAL].contains(&name),
        };
        let ops = Vec::from_iter(program.ops(block).filter(needs_whole));
        if ops.is_empty() {
            return Ok(own);
        }
        let shapes = Shapes::of(compilation)?;
        let whole = Whole::of(program, block, &shapes);
        for op in ops.into_iter().filter(|&op| shapes.takes_secret(op)) {
            let (operands, rows) = match Operation::of(op)? {
                Operation::OneHot { count, .. } => (op.operands(), Some(count)),
                Operation::Take { axis } => {
                    let table = shapes.shape(op.operands()[0]).unwrap_or_default();
                    (&op.operands()[1..], tensor::axis(axis, table.len()).map(|axis| table[axis]))
                }
                _ => (op.operands(), None),
            };
            let needed = operands.iter().filter_map(|&operand| whole.needs(operand)).flatten();
            needed.for_each(|&argument| own.are_whole[argument] = true);
            let found = rows.zip(elements_of(compilation, &shapes, operands[0]));
            let Some((rows, (argument, elements, is_rounded))) = found else { continue };
            let Some(at) = program.arguments(block).iter().position(|&it| it == argument) else {
                continue;
            };
            let all = Tensor::from_elem(shapes.shape(argument).unwrap_or_default(), f64::INFINITY);
            let indices = own.indices[at].get_or_insert(Indices { rows: all, is_rounded });
            indices.is_rounded &= is_rounded;
            let limits = indices.rows.as_slice_mut().unwrap_or_default();
            // Elements count from 1, and a move fills with anything else.
            for element in elements.iter().filter_map(|&it| (it as usize).checked_sub(1)) {
                limits.get_mut(element).into_iter().for_each(|it| *it = it.min(rows as f64));
            }
        }
        Ok(own)
    }

    /// Copies of `examples` whose indices, within `bounds`, go through the tables.
    pub(super) fn made_up(
        &self,
        examples: &[Vec<Tensor>],
        bounds: &[Interval],
    ) -> Vec<Vec<Tensor>> {
        let calls = |own: &Indices| (own.most() as usize).div_ceil(own.tables().count().max(1));
        let Some(count) = self.indices.iter().flatten().map(calls).max() else { return Vec::new() };
        let (mut generator, mut turns) = (generator(9), vec![0.0; bounds.len()]);
        let visit = |example: &Vec<Tensor>| {
            let mut call = example.clone();
            for (at, own) in
                self.indices.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref()?)))
            {
                for (index, &rows) in
                    call[at].iter_mut().zip(&own.rows).filter(|it| it.1.is_finite())
                {
                    // A table that is too long for every row to have its turn is sampled.
                    let turn =
                        if count <= MADE_UP.1 { turns[at] } else { uniform(&mut generator) * rows };
                    *index = (turn.floor() % rows)
                        .max(bounds[at].low.ceil())
                        .min(bounds[at].high.floor());
                    turns[at] += 1.0;
                }
            }
            call
        };
        examples.iter().cycle().take(count.clamp(MADE_UP.0, MADE_UP.1)).map(visit).collect()
    }
}

impl Indices {
    fn tables(&self) -> impl Iterator<Item = f64> {
        self.rows.iter().copied().filter(|rows| rows.is_finite())
    }

    fn most(&self) -> f64 {
        self.tables().fold(1.0, f64::max)
    }

    /// Whether the argument holds nothing but indices.
    pub(super) fn is_all(&self) -> bool {
        !self.is_rounded && self.rows.iter().all(|rows| rows.is_finite())
    }

    /// The indices of the longest table. Those that count from its end are among them if `seen` has any.
    pub(super) fn bounds(&self, seen: Option<Interval>) -> Interval {
        let has_negatives = seen.is_some_and(|seen| seen.low < 0.0);
        Interval { low: if has_negatives { -self.most() } else { 0.0 }, high: self.most() - 1.0 }
    }
}

/// The value that `value` is moved or rounded from, the numbers from 1 of the elements that it has, and whether it is rounded.
fn elements_of(
    compilation: &Compilation,
    shapes: &Shapes,
    value: Value,
) -> Option<(Value, Tensor, bool)> {
    let (mut source, mut moves, mut is_rounded) = (value, Vec::new(), false);
    while let Some(op) = compilation.program.producer(source) {
        match Operation::of(op).ok()? {
            Operation::Round { .. } => is_rounded = true,
            Operation::Where => return None,
            operation if operation.moves_elements() => {
                let others = op.operands()[1..].iter().map(|&it| shapes.constant(it).cloned());
                moves.push((operation, others.collect::<Option<Vec<_>>>()?));
            }
            _ => return None,
        }
        source = op.operands()[0];
    }
    let shape = shapes.shape(source)?;
    let numbers = (1..=shape.iter().product::<usize>()).map(|number| number as f64);
    let numbers = Tensor::from_shape_vec(shape, numbers.collect()).ok()?;
    let moved = moves.into_iter().rev().try_fold(numbers, |numbers, (operation, others)| {
        operation.apply(&[vec![numbers], others].concat()).ok()
    });
    Some((source, moved?, is_rounded))
}
