//! The mask that a server adds to a guard or a label, which hides from the client what is left of inner values in it.
//!
//! Most of it repeats with the ciphertext, so that the repeats in one reply cannot be averaged. The rest differs in every
//! slot. It covers both parts of a slot: the size of the noise depends on those values too, and an imaginary part, or the
//! difference of two repeats, would show the noise alone. A host and its guest would disturb each other by that rest, so theirs covers only the slots
//! that a reply holds.

use ringfold_ckks::{Complex64, Engine};
use ringfold_client::{ClientPlan, Part};
use ringfold_dialects::ckks::ckks_error;
use ringfold_ir::{Error, ErrorKind, Result};
use ringfold_plan::{Checks, Output};

/// The share of the mask that repeats.
const REPEATING: f64 = 0.875;

/// Adds a fresh mask to each label in the `results` of one run, and to its guard, which then joins its host if it has one.
pub(super) fn mask_results(engine: &Engine, plan: &ClientPlan, results: &mut [Part]) -> Result<()> {
    let (packing, last) = (plan.packing(), results.len().saturating_sub(1));
    let pair = plan.compaction(0).zip(plan.compaction(last).filter(|it| it.is_guest));
    let of_label = |owner: &Output| {
        let tile = owner.tiles.as_ref()?.first().filter(|_| owner.is_label)?;
        Some(tile.period() * packing.lanes)
    };
    let periods = packing.owners().map(of_label).chain([packing.checks.guard]);
    for (index, period) in periods.enumerate() {
        let Some(period) = period else { continue };
        let Some(Part::Secret(result)) = results.get_mut(index) else {
            return Err(Error::new(
                ErrorKind::Execution,
                "the program does not give its guard or its labels",
            ));
        };
        let parameters = engine.parameters();
        let imaginary = f64::from(!parameters.has_real_slots());
        let slots = match pair {
            Some((host, _)) if index == 0 => host.period,
            Some((_, guest)) if index == last => guest.period,
            _ => parameters.slots(),
        };
        let repeating = draw(2 * period, REPEATING * Checks::GUARD_MASK)?;
        let own = draw(2 * slots.max(period), (1.0 - REPEATING) * Checks::GUARD_MASK)?;
        let slots = own.chunks(2).zip(repeating.chunks(2).cycle());
        let mask = slots.map(|(own, repeating)| {
            Complex64::new(repeating[0] + own[0], imaginary * (repeating[1] + own[1]))
        });
        let mask = engine.encode_complex(&Vec::from_iter(mask), result.depth(), result.scale());
        *result = mask.and_then(|mask| engine.add_plaintext(result, &mask)).map_err(ckks_error)?;
    }
    if let (Some(kept), [Part::Secret(host), .., Part::Secret(guest)]) = (pair, results) {
        [*host, *guest] = engine.join([(host, kept.0), (guest, kept.1)]).map_err(ckks_error)?;
    }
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
