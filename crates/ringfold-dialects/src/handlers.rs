//! The levels and the keys that an operation declares for its handler, whose code nothing can read.

use ringfold_ir::{OpRef, Result, Value};

use crate::ckks::Key;
use crate::{Attribute, is_secret};

/// On an operation that the compiler does not know: the most levels that its handler takes from its secrets.
pub const LEVELS: Attribute<usize> = Attribute::new("ringfold.levels");
/// On an operation that a handler runs: the steps by which it rolls its secrets, in the direction of `numpy.roll`.
const ROTATIONS: Attribute<Vec<i64>> = Attribute::new("ringfold.rotations");
/// On such an operation: whether it conjugates.
const CONJUGATES: Attribute<bool> = Attribute::new("ringfold.conjugates");

/// Whether `op` gives ciphertexts and is none of the scheme's or the compiler's own, so that a handler runs it.
pub fn is_handled(op: OpRef<'_>) -> bool {
    let is_own = op.spec().is_some()
        && ["fhelium", "ringfold", "builtin"].iter().any(|own| op.dialect().starts_with(own));
    !is_own && op.result_types().any(is_secret)
}

/// The keys that `op` declares. `shape_of` gives the shape of each operand that is secret and has one.
///
/// A roll of a tensor that has padding takes a second key, for the elements that wrap round.
pub fn handler_keys(
    op: OpRef<'_>,
    shape_of: impl Fn(Value) -> Option<Vec<usize>>,
) -> Result<Vec<Key>> {
    let conjugation = CONJUGATES.get(op)?.unwrap_or(false).then_some(Key::Conjugation);
    let Some(declared) = ROTATIONS.get(op)? else { return Ok(Vec::from_iter(conjugation)) };
    let count = |shape: Vec<usize>| shape.iter().fold(1, |n: usize, &m| n.saturating_mul(m));
    let counts: Vec<_> = op.operands().iter().filter_map(|&x| shape_of(x)).map(count).collect();
    let mut steps = if counts.is_empty() { declared.clone() } else { Vec::new() };
    for count in counts.into_iter().filter(|&count| count > 0) {
        let length = i64::try_from(count).unwrap_or(i64::MAX);
        for &step in &declared {
            match step.rem_euclid(length) {
                0 => {}
                _ if count.is_power_of_two() => steps.push(step),
                shift => steps.extend([shift, shift - length]),
            }
        }
    }
    Ok(steps.into_iter().filter(|&step| step != 0).map(Key::Rotation).chain(conjugation).collect())
}
