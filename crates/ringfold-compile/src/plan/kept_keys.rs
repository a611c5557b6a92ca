//! Plans for keys that clients have already, and the headroom that a first plan leaves for those.

use ringfold_ckks::{KeyKind, KeyPlan};
use ringfold_ir::{Error, ErrorKind, Result};

use super::candidate::Candidate;
use super::choose_ring::RingSearch;
use crate::analyses::key_plan::key_plan;
use crate::pack::Target;

/// The bits of scale, and those of the base modulus, that come with each spare level.
pub(super) const HEADROOM_BITS: u32 = 2;
/// The earlier model may have been packed for a ring up to this many halvings smaller than its parameters'.
const SMALLER_RINGS: u32 = 2;

impl RingSearch<'_> {
    /// The program for fixed parameters whose ring is `log_n`. If keys are kept, it is packed so that they serve, where that can be.
    pub(super) fn fixed_candidate(&self, log_n: u32, lanes: usize) -> Result<Candidate> {
        let whole = self.candidate(Target::new(log_n, lanes))?;
        let Some(kept) = &self.goal.kept_keys else { return Ok(whole) };
        let is_served = |candidate: &Candidate| {
            let needed = self.parameter_search(candidate).and_then(|search| {
                key_plan(&search.assigned(kept.parameters())?, kept.parameters())
            });
            needed.is_ok_and(|needed| kept.first_lacking(&needed).is_none())
        };
        if is_served(&whole) {
            return Ok(whole);
        }
        let smaller = (1..=SMALLER_RINGS).map(|less| Target::new(log_n - less, lanes));
        Ok(smaller
            .filter_map(|target| self.candidate(target).ok())
            .find(is_served)
            .unwrap_or(whole))
    }
}

/// The way out for a model that lacks `levels` or `bits` under kept keys.
pub(super) fn more_headroom(levels: usize, bits: f64) -> String {
    let more = (levels as f64).max((bits / f64::from(HEADROOM_BITS)).ceil()).clamp(1.0, 16.0);
    format!(
        "Keys would serve such a model if the first were compiled with {more} more of headroom: headroom={more} or --headroom {more}, if it had none. For these keys, ask for a larger tolerance."
    )
}

/// Refuses a program that has `needed` keys which are not among the `kept` ones.
pub(super) fn check_keys(kept: &KeyPlan, needed: &KeyPlan) -> Result<()> {
    let Some(key) = kept.first_lacking(needed) else { return Ok(()) };
    let (lack, why) = match (kept.depth_of(key), key) {
        (Some(_), _) => ("have only for later levels", "makes its products earlier"),
        (None, KeyKind::Relinearization) => ("lack", "multiplies secrets"),
        (None, _) => ("lack", "moves its values otherwise"),
    };
    let message = format!("the model needs a {key}, which the earlier model's keys {lack}");
    Err(Error::new(ErrorKind::Tolerance, message).note(format!(
        "It {why}, which no headroom allows for. Compile the first model with the layers, shapes and batch size that later ones will have."
    )))
}
