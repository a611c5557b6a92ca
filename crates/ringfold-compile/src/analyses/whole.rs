//! The values that hold only whole numbers, if certain arguments do.

use std::collections::BTreeSet;

use ringfold_dialects::tensor::Operation;
use ringfold_ir::{Block, Program, Tensor, Value};
use rustc_hash::FxHashMap;

use super::shapes::Shapes;

/// For each such value, the positions of those arguments.
pub(crate) struct Whole(FxHashMap<Value, BTreeSet<usize>>);

pub(crate) fn is_whole(tensor: &Tensor) -> bool {
    tensor.iter().all(|number| number.fract() == 0.0)
}

impl Whole {
    pub(crate) fn of(program: &Program, block: Block, shapes: &Shapes) -> Self {
        use Operation::*;
        let arguments = program.arguments(block).iter().zip(0..);
        let mut known: FxHashMap<_, _> =
            arguments.map(|(&it, at)| (it, BTreeSet::from([at]))).collect();
        for op in program.ops(block) {
            let &[result] = op.results() else { continue };
            if let Some(constant) = shapes.constant(result) {
                known.extend(is_whole(constant).then(|| (result, BTreeSet::new())));
                continue;
            }
            let Ok(operation) = Operation::of(op) else { continue };
            let whole = |number: &f64| number.fract() == 0.0;
            let keeps = match &operation {
                Greater { .. } | Equal | Sign | Round { .. } | ArgSort { .. } | OneHot { .. } => {
                    known.insert(result, BTreeSet::new());
                    continue;
                }
                Add | Subtract | Multiply | Negate | Abs | Relu | Maximum | Minimum | Matmul
                | Linear => true,
                Conv { .. }
                | Sum { .. }
                | Max { .. }
                | Min { .. }
                | MaxPool { .. }
                | Sort { .. } => true,
                Power => shapes.uniform(op.operands()[1]).is_some_and(|power| power >= 0.0),
                Clamp { min, max } => min.iter().chain(max).all(whole),
                Pad { value, .. } => whole(value),
                _ => operation.moves_elements(),
            };
            let data =
                op.operands().iter().zip(0..).filter(|it| operation.index_operand() != Some(it.1));
            let needs = data.map(|(operand, _)| known.get(operand)).collect::<Option<Vec<_>>>();
            if let Some(needs) = needs.filter(|_| keeps) {
                known.insert(result, needs.into_iter().flatten().copied().collect());
            }
        }
        Self(known)
    }

    /// The arguments that must be whole for `value` to be. There are none if that does not suffice.
    pub(crate) fn needs(&self, value: Value) -> Option<&BTreeSet<usize>> {
        self.0.get(&value)
    }
}
