//! Plans for keys that clients have already, and the headroom that a first plan leaves for those.

use ringfold_ckks::{KeyKind, KeyPlan, Parameters, RingKind, SECURE_LOG_N};
use ringfold_ir::{Error, ErrorKind, Result};

use super::bit_widths::BitWidths;
use super::candidate::Candidate;
use super::choose_ring::RingSearch;
use super::parameter_search::{Assessment, ParameterSearch};
use crate::analyses::key_plan::key_plan;
use crate::goal::MOST_HEADROOM;
use crate::pack::Target;
use crate::prepare::encode_columns::Reach;

/// The bits of base modulus, beyond the scale, that come with each unit of headroom.
const BASE_BITS: u32 = 4;
/// Trees of one size differ in their rotations by up to this step, and otherwise by powers of two.
const NEAR_STEP: i64 = 32;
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

impl ParameterSearch<'_> {
    /// The fit of the parameters that have `headroom` over `least`, if they are secure and meet the tolerance.
    ///
    /// They follow from `least` alone, so a later model can tell what headroom would have served it.
    pub(super) fn fit_with_headroom(
        &self,
        least: &Parameters,
        headroom: u32,
    ) -> Option<Assessment> {
        let (levels, circuit) = (least.levels(), least.bootstrapping());
        let bits = |depth: usize| least.scale(depth).log2();
        let widths = BitWidths {
            scale: (0..=levels).map(bits).fold(0.0, f64::max).round() as u32 + headroom,
            headroom: (least.log_q(levels) - bits(levels)).round() as u32 + BASE_BITS * headroom,
            precision: circuit.map_or(0, |circuit| circuit.precision_bits() + headroom),
            ring: if least.has_real_slots() {
                RingKind::ConjugateInvariant
            } else {
                RingKind::Standard
            },
            ..BitWidths::GUESS
        };
        // Bootstraps were placed for the levels and the ring that there are.
        let (spare, largest) = match circuit {
            Some(_) => (0, least.log_n()),
            None => (headroom as usize, *SECURE_LOG_N.end()),
        };
        let mut roomy = self.clone();
        roomy.levels = Some(levels + spare).filter(|&levels| levels >= self.levels)?;
        let secure = (least.log_n()..=largest).filter_map(|log_n| {
            let widths = widths.moved((log_n - least.log_n()).into());
            let parameters = roomy.parameters(log_n, widths).ok()?;
            parameters.security().map(|_| (parameters, widths))
        });
        // A ring that only just holds them has many digits, and can be slower than the next.
        let cost = |(parameters, _): &(Parameters, _)| {
            parameters.key_switch_cost(0) * parameters.degree() as f64
        };
        let secure = secure.take(2).min_by(|a, b| cost(a).total_cmp(&cost(b)))?;
        self.measure(secure.0, secure.1).ok().filter(|fit| self.is_met(fit))
    }

    /// The `keys` of a plan with headroom: each serves at every level, and trees get the steps that other trees take.
    pub(super) fn spare_keys(&self, keys: &KeyPlan) -> Result<KeyPlan> {
        let has_trees = Reach::has_trees(self.compilation);
        let short = (1..=NEAR_STEP).filter(|step| *step < 4 || step % 4 == 0);
        let powers = (0..keys.parameters().slots().ilog2()).map(|bit| 1 << bit);
        let steps = short.flat_map(|step| [step, -step]).chain(powers).filter(|_| has_trees);
        let mut spare = KeyPlan::new(keys.parameters());
        for key in keys.iter().map(|(key, _)| key).chain(steps.map(KeyKind::Rotation)) {
            spare.require(key, 0).map_err(|cause| Error::wrap(ErrorKind::Unsupported, cause))?;
        }
        Ok(spare)
    }

    /// Whether the `kept` keys, had they come with headroom, would serve a program that has `needed` these.
    fn would_have(&self, kept: &KeyPlan, needed: &KeyPlan) -> Result<bool> {
        let spare = self.spare_keys(kept)?;
        // With the spare steps to choose from, trees take those.
        let has_more_steps = spare.iter().len() > kept.iter().len();
        Ok(has_more_steps || needed.iter().all(|(key, _)| spare.depth_of(key).is_some()))
    }

    /// Refuses a program that has `needed` keys which are not among the `kept` ones.
    pub(super) fn check_keys(&self, kept: &KeyPlan, needed: &KeyPlan) -> Result<()> {
        let Some(key) = kept.first_lacking(needed) else { return Ok(()) };
        let lack = if kept.depth_of(key).is_some() { "have only for later levels" } else { "lack" };
        let message = format!("the model needs a {key}, which the earlier model's keys {lack}");
        let is_spare = self.would_have(kept, needed)?;
        Err(Error::new(ErrorKind::Tolerance, message).note(way_out(is_spare.then_some(1))))
    }

    /// The way out for a program of so many `slots`, which the parameters of the `kept` keys do not suit.
    pub(super) fn advice_on_headroom(&self, kept: &KeyPlan, slots: usize) -> String {
        let least = kept.parameters();
        let may_help = slots <= least.slots() && least.security() >= Some(self.security);
        let has_keys = |fit: Assessment| -> Result<bool> {
            let needed = key_plan(&self.assigned(&fit.parameters)?, &fit.parameters)?;
            self.would_have(kept, &needed)
        };
        let fit = |more| Some((more, self.fit_with_headroom(least, more)?));
        let enough = (1..=MOST_HEADROOM).filter(|_| may_help).find_map(fit);
        way_out(enough.and_then(|(more, fit)| has_keys(fit).ok()?.then_some(more)))
    }
}

/// What to ask of the first compilation, given the `headroom` that would have served.
fn way_out(headroom: Option<u32>) -> String {
    match headroom {
        Some(more) => format!(
            "Compile the first model with headroom={more} or --headroom {more}, on top of any that it had. To keep these keys, try a larger tolerance."
        ),
        None => "No headroom allows for that. Compile the first model with the layers, shapes and options that later ones will have.".into(),
    }
}
