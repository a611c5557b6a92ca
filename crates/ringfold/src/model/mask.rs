//! The mask that a server adds to a guard, which hides from the client what is left of inner values in it.
//!
//! It covers both parts of every slot. The size of the noise depends on those values too, and an imaginary part, or the
//! difference of two slots that repeat one another, would show the noise alone.

use ringfold_ckks::{Complex64, Engine};
use ringfold_compile::Checks;
use ringfold_ir::{Error, ErrorKind, Result};
use ringfold_runtime::ckks_error;

use super::encrypted::Part;

/// Adds a fresh mask to the guard in the `results` of one run, if `checks` has one.
pub(super) fn mask_guard(engine: &Engine, checks: Checks, results: &mut [Part]) -> Result<()> {
    if checks.guard.is_none() {
        return Ok(());
    }
    let Some(Part::Secret(guard)) = results.last_mut() else {
        return Err(Error::new(ErrorKind::Execution, "the program's last result is not its guard"));
    };
    let parameters = engine.parameters();
    let imaginary = f64::from(!parameters.has_real_slots());
    let parts = draw(2 * parameters.slots())?;
    let mask = parts.chunks(2).map(|parts| Complex64::new(parts[0], imaginary * parts[1]));
    let mask = engine.encode_complex(&Vec::from_iter(mask), guard.depth(), guard.scale());
    *guard = mask.and_then(|mask| engine.add_plaintext(guard, &mask)).map_err(ckks_error)?;
    Ok(())
}

/// `count` numbers from the operating system, uniform within [`Checks::GUARD_MASK`] of 0.
fn draw(count: usize) -> Result<Vec<f64>> {
    let mut words = vec![0_i64; count];
    getrandom::fill(bytemuck::cast_slice_mut(&mut words[..])).map_err(|cause| {
        Error::new(ErrorKind::Execution, format!("the system gives no randomness: {cause}"))
    })?;
    let number = |&word: &i64| word as f64 / i64::MAX as f64 * Checks::GUARD_MASK;
    Ok(words.iter().map(number).collect())
}
