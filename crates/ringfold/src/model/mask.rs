//! The mask that a server adds to a guard, which hides from the client what is left of inner values in it.

use ringfold_ckks::Engine;
use ringfold_compile::Checks;
use ringfold_ir::{Error, ErrorKind, Result};
use ringfold_runtime::ckks_error;
use zeroize::Zeroizing;

use super::encrypted::Part;

/// Adds a fresh mask to the guard in the `results` of one run, if `checks` has one.
pub(super) fn mask_guard(engine: &Engine, checks: Checks, results: &mut [Part]) -> Result<()> {
    let Some(period) = checks.guard else { return Ok(()) };
    let Some(Part::Secret(guard)) = results.last_mut() else {
        return Err(Error::new(ErrorKind::Execution, "the program's last result is not its guard"));
    };
    let mask = engine.encode(&draw(period)?, guard.depth(), guard.scale());
    *guard = mask.and_then(|mask| engine.add_plaintext(guard, &mask)).map_err(ckks_error)?;
    Ok(())
}

/// `count` numbers from the operating system, uniform within [`Checks::GUARD_MASK`] of 0.
fn draw(count: usize) -> Result<Zeroizing<Vec<f64>>> {
    let mut words = Zeroizing::new(vec![0_i64; count]);
    getrandom::fill(bytemuck::cast_slice_mut(&mut words[..])).map_err(|cause| {
        Error::new(ErrorKind::Execution, format!("the system gives no randomness: {cause}"))
    })?;
    let number = |&word: &i64| word as f64 / i64::MAX as f64 * Checks::GUARD_MASK;
    Ok(Zeroizing::new(words.iter().map(number).collect()))
}
