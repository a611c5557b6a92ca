//! The values that hold only whole numbers, or whole numbers over one denominator, if certain arguments are whole.
//!
//! Floats hold halves and quarters exactly, and round a third. So a value with another denominator than a power of two is
//! followed only through steps that add no rounding, after which it still ties where the source's floats do.

use std::collections::BTreeSet;

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::{Block, OpRef, Program, Tensor, Value};
use rustc_hash::FxHashMap;

use super::shapes::Shapes;

/// A value with a larger one counts as real.
const MOST_DENOMINATOR: usize = 1 << 12;

/// For each such value, the positions of those arguments, and its denominator.
pub(crate) struct Whole(FxHashMap<Value, (BTreeSet<usize>, usize)>);

pub(crate) fn is_whole(tensor: &Tensor) -> bool {
    tensor.iter().all(|number| number.fract() == 0.0)
}

/// The least common multiple of `numbers`, unless it is too large for a denominator.
pub(crate) fn common(numbers: impl IntoIterator<Item = usize>) -> Option<usize> {
    numbers.into_iter().try_fold(1, |all, own| {
        (all..=MOST_DENOMINATOR).step_by(all).find(|multiple| multiple.checked_rem(own) == Some(0))
    })
}

/// The least power of two that makes all of `numbers` whole.
fn denominator_of<'a>(numbers: impl IntoIterator<Item = &'a f64>) -> Option<usize> {
    numbers.into_iter().try_fold(1, |least: usize, number| {
        let powers = (least.ilog2()..=MOST_DENOMINATOR.ilog2()).map(|bits| 1 << bits);
        powers.into_iter().find(|&power| (number * power as f64).fract() == 0.0)
    })
}

/// The denominator of what `op` makes of operands that have `given` ones.
fn denominator(
    op: OpRef<'_>,
    operation: &Operation,
    given: &[usize],
    shapes: &Shapes,
) -> Option<usize> {
    let size = |value: Value| Some(shapes.shape(value)?.iter().product::<usize>());
    let with =
        |numbers: &[Option<f64>]| common([given[0], denominator_of(numbers.iter().flatten())?]);
    let is_exact = given.iter().all(|it| it.is_power_of_two());
    let own = match *operation {
        Negate
        | Abs
        | Relu
        | Maximum
        | Minimum
        | Max { .. }
        | Min { .. }
        | MaxPool { .. }
        | Sort { .. } => common(given.iter().copied())?,
        Clamp { min, max } => with(&[min, max])?,
        Pad { value, .. } => with(&[Some(value)])?,
        _ if operation.moves_elements() => common(given.iter().copied())?,
        _ if !is_exact => return None,
        Add | Subtract | Sum { .. } => common(given.iter().copied())?,
        Multiply | Matmul | Linear | Conv { .. } => given.iter().product(),
        Power if given == [1, 1] && shapes.uniform(op.operands()[1])? >= 0.0 => 1,
        Mean { .. } => given[0] * size(op.operands()[0])?.checked_div(size(op.results()[0])?)?,
        Divide if given[1] == 1 => {
            given[0]
                * common(shapes.constant(op.operands()[1])?.iter().map(|it| it.abs() as usize))?
        }
        _ => return None,
    };
    (1..=MOST_DENOMINATOR).contains(&own).then_some(own)
}

impl Whole {
    pub(crate) fn of(program: &Program, block: Block, shapes: &Shapes) -> Self {
        let arguments = program.arguments(block).iter().zip(0..);
        let mut known: FxHashMap<_, _> =
            arguments.map(|(&it, at)| (it, (BTreeSet::from([at]), 1))).collect();
        for op in program.ops(block) {
            let &[result] = op.results() else { continue };
            if let Some(constant) = shapes.constant(result) {
                known.extend(denominator_of(constant).map(|own| (result, (BTreeSet::new(), own))));
                continue;
            }
            let Ok(operation) = Operation::of(op) else { continue };
            if let Greater { .. }
            | Equal
            | Sign
            | Round { .. }
            | ArgSort { .. }
            | AmongFirst { .. }
            | OneHot { .. } = operation
            {
                known.insert(result, (BTreeSet::new(), 1));
                continue;
            }
            let data =
                op.operands().iter().zip(0..).filter(|it| operation.index_operand() != Some(it.1));
            let Some(data) =
                data.map(|(operand, _)| known.get(operand)).collect::<Option<Vec<_>>>()
            else {
                continue;
            };
            let (given, needs) =
                (Vec::from_iter(data.iter().map(|it| it.1)), data.iter().flat_map(|it| &it.0));
            let needs = needs.copied().collect();
            known.extend(
                denominator(op, &operation, &given, shapes).map(|own| (result, (needs, own))),
            );
        }
        Self(known)
    }

    /// The arguments that must be whole for `value` to be. There are none if that does not suffice.
    pub(crate) fn needs(&self, value: Value) -> Option<&BTreeSet<usize>> {
        self.fraction(value).filter(|it| it.1 == 1).map(|it| it.0)
    }

    /// The arguments that must be whole for `value` to be a whole number over a denominator, and that.
    pub(crate) fn fraction(&self, value: Value) -> Option<(&BTreeSet<usize>, usize)> {
        self.0.get(&value).map(|(needs, denominator)| (needs, *denominator))
    }
}
