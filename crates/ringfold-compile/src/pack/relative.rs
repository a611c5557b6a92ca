//! Costs in rotations, at a typical level, for choices that are made before there are parameters.

use ringfold_dialects::ckks::Split;
use ringfold_dialects::tensor::Operation;

/// What one more key costs to make, send and keep, spread over the runs that it will serve.
pub(crate) const KEY: f64 = 1.5;
/// A rotation with a share of its key, before it is known which keys are held anyway.
pub(crate) const KEYED_ROTATION: f64 = 1.0 + KEY / 3.0;
/// The decomposition that baby steps share, and each of those steps.
const HOISTING: f64 = 0.9;
const BABY_STEP: f64 = 0.25;
/// A product with a plaintext, which must also be kept.
pub(crate) const PRODUCT: f64 = 0.06;
pub(crate) const RESCALE: f64 = 0.3;
/// One more level makes all earlier work slower.
pub(crate) const LEVEL: f64 = 4.0;
/// One more ciphertext to encrypt and send.
pub(crate) const INPUT: f64 = 1.0;

/// The best split of `steps`, and the cost of its rotations and of `key_cost` for each step that needs a key.
pub(crate) fn split(steps: &[i64], key_cost: impl Fn(i64) -> f64) -> (Split, f64) {
    let reach = steps.iter().map(|step| step.unsigned_abs()).max().unwrap_or(0).min(1 << 20);
    let cost = |bit: u32| {
        let split = Split { baby_count: 1 << bit, is_chained: true };
        let (mut keys, giants) = (split.babies(steps), split.giants(steps));
        let hoisted = if keys.is_empty() { 0.0 } else { HOISTING + keys.len() as f64 * BABY_STEP };
        keys.extend(giants.iter().map(|&(_, roll)| roll));
        keys.sort_unstable();
        keys.dedup();
        (split, hoisted + giants.len() as f64 + keys.into_iter().map(&key_cost).sum::<f64>())
    };
    let wider = (1..=(2 * reach + 1).next_power_of_two().ilog2()).map(cost);
    wider.fold(cost(0), |best, other| if other.1 < best.1 { other } else { best })
}

pub(crate) fn transform(steps: &[i64]) -> f64 {
    split(steps, |_| KEYED_ROTATION - 1.0).1 + steps.len() as f64 * PRODUCT
}

/// An element-wise operation on one ciphertext.
pub(crate) fn elementwise(operation: &Operation, secrets: usize) -> f64 {
    match operation {
        Operation::Multiply if secrets == 2 => 1.0 + RESCALE,
        Operation::Multiply => PRODUCT + RESCALE,
        Operation::Polynomial { coefficients, .. } => {
            2.0 * (coefficients.len() as f64).sqrt() * (1.0 + RESCALE)
        }
        Operation::Reshape { .. } => 0.0,
        _ => PRODUCT,
    }
}
