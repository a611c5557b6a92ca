//! The mask that a server adds to a guard, which hides from the client what is left of inner values in it.
//!
//! Most of it repeats with the guard, so that the repeats in one reply cannot be averaged. The rest covers both parts of
//! every slot: the size of the noise depends on those values too, and an imaginary part, or the difference of two
//! repeats, would show the noise alone.

use ringfold_ckks::{Complex64, Engine};
use ringfold_client::Part;
use ringfold_dialects::ckks::ckks_error;
use ringfold_ir::{Error, ErrorKind, Result};
use ringfold_plan::Checks;

/// The share of the mask that repeats with the guard.
const REPEATING: f64 = 0.875;

/// Adds a fresh mask to the guard in the `results` of one run, if `checks` has one.
pub(super) fn mask_guard(engine: &Engine, checks: Checks, results: &mut [Part]) -> Result<()> {
    let Some(period) = checks.guard else { return Ok(()) };
    let Some(Part::Secret(guard)) = results.last_mut() else {
        return Err(Error::new(ErrorKind::Execution, "the program's last result is not its guard"));
    };
    let parameters = engine.parameters();
    let imaginary = f64::from(!parameters.has_real_slots());
    let repeating = draw(period, REPEATING * Checks::GUARD_MASK)?;
    let own = draw(2 * parameters.slots(), (1.0 - REPEATING) * Checks::GUARD_MASK)?;
    let slots = own.chunks(2).zip(repeating.iter().cycle());
    let mask = slots.map(|(own, repeating)| Complex64::new(repeating + own[0], imaginary * own[1]));
    let mask = engine.encode_complex(&Vec::from_iter(mask), guard.depth(), guard.scale());
    *guard = mask.and_then(|mask| engine.add_plaintext(guard, &mask)).map_err(ckks_error)?;
    Ok(())
}

/// `count` numbers from the operating system, within `size` of 0. Each is a mean of four uniform ones, since the sharp
/// ends of a single one would show a shift after few draws.
fn draw(count: usize, size: f64) -> Result<Vec<f64>> {
    let mut words = vec![[0_i32; 4]; count];
    getrandom::fill(bytemuck::cast_slice_mut(&mut words[..])).map_err(|cause| {
        Error::new(ErrorKind::Execution, format!("the system gives no randomness: {cause}"))
    })?;
    let mean = |words: &[i32; 4]| words.iter().copied().map(f64::from).sum::<f64>() / 4.0;
    Ok(words.iter().map(|words| size * mean(words) / -f64::from(i32::MIN)).collect())
}
