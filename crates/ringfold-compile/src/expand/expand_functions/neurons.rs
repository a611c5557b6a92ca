//! An interval for each neuron or channel of a ReLU that lies between two layers with weights.
//!
//! A fit's error follows the width of its interval, and most neurons span far less than the widest. Dividing each by its own
//! reach, and multiplying its result by that again, changes only the weights of the two layers.

use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::{Figure, OpRef, Tensor, Value};

use super::magnitudes::{Magnitude, Magnitudes};
use crate::analyses::shapes::Shapes;

/// Fewer examples say too little of one neuron's largest value.
const LEAST_EXAMPLES: f64 = 64.0;
/// A neuron reaches at least so many standard deviations from its mean, and this share of the widest neuron's reach.
const DEVIATIONS: f64 = 3.25;
const LEAST_SHARE: f64 = 0.25;
/// How many times narrower the intervals must get on average.
const LEAST_NARROWING: f64 = 1.25;

/// The scale of each neuron of the function `op`, whose argument has `sizes`, and why; none if it costs work or gains little.
pub(super) fn scale(
    op: OpRef<'_>,
    shapes: &Shapes,
    sizes: &Magnitudes,
) -> Option<(Tensor, String)> {
    let axis = neuron_axis(op, shapes).filter(|_| feeds_layers(op, op.results()[0], shapes))?;
    let groups = sizes.along(axis);
    let all = Magnitude::of_all(&groups);
    let share = |size: &Magnitude| match size.is_known() {
        true => (size.reach(DEVIATIONS) / all.most).clamp(LEAST_SHARE, 1.0),
        false => 1.0,
    };
    let scale = groups.map(share).into_shared();
    let narrowing = scale.mean()?.recip();
    let reason = format!("its neurons' intervals are then {} times as narrow", Figure(narrowing));
    (all.examples() >= LEAST_EXAMPLES && narrowing >= LEAST_NARROWING).then_some((scale, reason))
}

/// The operation that `op` is, if its first operand is its only secret and the others are constants.
fn with_constants(op: OpRef<'_>, shapes: &Shapes) -> Option<Operation> {
    let (_, others) = op.operands().split_first()?;
    Operation::of(op).ok().filter(|_| others.iter().all(|&it| shapes.constant(it).is_some()))
}

/// The axis of the neurons of the layer that gives `op` alone its argument, perhaps through a bias or a norm.
fn neuron_axis(mut op: OpRef<'_>, shapes: &Shapes) -> Option<usize> {
    let rank = shapes.shape(op.operands()[0])?.len();
    loop {
        let (program, value) = (op.program(), op.operands()[0]);
        op = program.producer(value).filter(|_| program.uses(value).len() == 1)?;
        match with_constants(op, shapes)? {
            Linear | Matmul => return rank.checked_sub(1),
            Conv { .. } => return Some(1),
            Add | Subtract | Multiply | Divide | BatchNorm { .. } => {}
            _ => return None,
        }
    }
}

/// Whether nothing but layers with weights take `value`, which `op` gives.
fn feeds_layers(op: OpRef<'_>, value: Value, shapes: &Shapes) -> bool {
    op.program().uses(value).iter().map(|user| op.program().op(user.op)).all(|user| {
        match with_constants(user, shapes) {
            Some(Linear | Matmul | Conv { .. }) => true,
            Some(Reshape { .. }) => feeds_layers(user, user.results()[0], shapes),
            _ => false,
        }
    })
}
