//! How a client tells the samples of a run whose results are sound from those that it must refuse.
//!
//! A sample is refused if the guard is raised in its lane, or a result there passes the limit. Its neighbours keep their
//! results only where the slots show that nothing wrapped around the modulus: a wrap leaves every coefficient uniform,
//! which no set of small slots can be but by a chance of 2^-[`WRAP_BITS`].

use std::f64::consts::E;
use std::fmt;

/// A wrap passes for a result once in 2 to this power.
pub const WRAP_BITS: f64 = 20.0;
/// Imaginary parts hold only noise. This many tolerances of it mean that a result is spoiled.
const SPOILED: f64 = 64.0;

/// What a client checks in the results of a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Checks {
    /// The largest size of a result that the plan holds for. It is infinite in a plan that states none.
    pub limit: f64,
    /// If the last result of the packed program is a guard, the slots after which that repeats.
    pub guard: Option<usize>,
    /// Whether that guard is also raised by two compared numbers that are nearer than their gap.
    pub has_gaps: bool,
}

impl Default for Checks {
    fn default() -> Self {
        Self { limit: f64::INFINITY, guard: None, has_gaps: false }
    }
}

/// The decrypted slots of one result.
#[derive(Clone, Copy)]
pub struct Opened<'a> {
    /// Their real parts.
    pub real: &'a [f64],
    /// Their imaginary parts, or nothing where there are none.
    pub imaginary: &'a [f64],
    /// The largest coefficient that the modulus holds, over the scale.
    pub room: f64,
}

/// Why a sample is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The guard is raised in its lane.
    Guard,
    /// The same, in a plan whose guard also watches comparisons.
    TieOrGuard,
    /// One of its results passes the limit.
    Large,
    /// A ciphertext that it shares may have wrapped, through it or through another sample.
    Overflow,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Guard => "a value inside the model left the range that was planned for it",
            Self::TieOrGuard => {
                "two compared numbers are nearer than the model's gap, or else a value inside it left the range that was planned for it"
            }
            Self::Large => "a result is larger than any that the model was planned for",
            Self::Overflow => "a value left the range that was planned for it, and overflowed",
        })
    }
}

impl Refusal {
    /// What helps against a near tie, if that may be the cause.
    pub fn advice_on_ties(self) -> Option<&'static str> {
        (self == Self::TieOrGuard)
            .then_some("A smaller gap refuses fewer near ties. Only integers may be exactly tied.")
    }
}

impl Opened<'_> {
    fn root_mean_square(&self) -> f64 {
        let squares: f64 = self.real.iter().chain(self.imaginary).map(|part| part * part).sum();
        (squares / self.real.len().max(1) as f64).sqrt()
    }

    /// Marks the lanes that have a real part past `real`, or an imaginary part past `imaginary`.
    fn mark(&self, [real, imaginary]: [f64; 2], why: Refusal, lanes: &mut [Option<Refusal>]) {
        // No branch depends on a single slot.
        let mut are_within = vec![true; lanes.len()];
        for (parts, most) in [(self.real, real), (self.imaginary, imaginary)] {
            let slots = (0..lanes.len()).cycle().zip(parts.iter().cycle());
            for (lane, part) in slots.take(parts.len().max(lanes.len())) {
                are_within[lane] &= part.abs() <= most;
            }
        }
        for (lane, _) in lanes.iter_mut().zip(are_within).filter(|(_, is_within)| !is_within) {
            lane.get_or_insert(why);
        }
    }
}

impl Checks {
    /// The guard is 1 or more in the lane of a sample that must be refused, and a client refuses from here.
    pub const GUARD_THRESHOLD: f64 = 0.5;
    /// The server adds a random number of up to this size to each part of each slot of the guard, and of a label.
    pub const GUARD_MASK: f64 = 0.25;
    /// The most that a label is off before that, so that rounding still finds it.
    pub const LABEL_TOLERANCE: f64 = 0.125;

    /// The step to which a client rounds results: the largest power of two that is at most an eighth of `tolerance`.
    pub fn grid(tolerance: f64) -> f64 {
        let exponent_bits = f64::INFINITY.to_bits();
        f64::from_bits((tolerance / 8.0).to_bits() & exponent_bits).max(f64::MIN_POSITIVE)
    }

    /// The verdict on each of `calls`, which fill `lanes` in turn. `results` are the secret ones, the guard last.
    pub fn judge(
        &self,
        results: &[Opened<'_>],
        (calls, lanes): (usize, usize),
        tolerance: f64,
    ) -> Vec<Option<Refusal>> {
        let count = results.len().saturating_sub(self.guard.iter().len());
        let (results, guard) = results.split_at(count);
        let mut by_lane = vec![None; lanes];
        for guard in guard {
            let why = if self.has_gaps { Refusal::TieOrGuard } else { Refusal::Guard };
            guard.mark([Self::GUARD_THRESHOLD; 2], why, &mut by_lane);
        }
        for result in results {
            let most = [self.limit.min(result.room), SPOILED * tolerance];
            result.mark(most, Refusal::Large, &mut by_lane);
        }
        let of_call = |call| by_lane.iter().skip(call).step_by(calls).find_map(|&lane| lane);
        let verdicts: Vec<_> = (0..calls).map(of_call).collect();
        let sound = verdicts.iter().filter(|verdict| verdict.is_none()).count();
        if sound == calls || calls == 1 {
            return verdicts;
        }
        let is_small = |opened: &Opened<'_>| opened.root_mean_square() <= opened.room / 2.0;
        // The chance that a wrap leaves so many samples within `limit`, for one set of them or for any.
        let is_rare = |opened: &Opened<'_>, limit: f64, sets: f64| {
            sound == 0 || sound as f64 * (opened.room / limit / sets).log2() >= WRAP_BITS
        };
        let any = E * calls as f64 / sound as f64;
        let is_whole = |opened: &Opened<'_>, limit| sound > 0 && is_rare(opened, limit, any);
        let result_holds = |result: &Opened<'_>| {
            is_whole(result, self.limit) || is_small(result) && is_rare(result, self.limit, 1.0)
        };
        let guard_holds = |guard| is_whole(guard, Self::GUARD_THRESHOLD) || is_small(guard);
        if results.iter().all(result_holds) && guard.iter().all(guard_holds) {
            return verdicts;
        }
        vec![Some(Refusal::Overflow); calls]
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::PI;

    use super::Refusal::{Guard, Large, Overflow};
    use super::*;

    const TOLERANCE: f64 = 1e-3;
    const GUARDED: Checks = Checks { limit: 4.0, guard: Some(8), has_gaps: false };
    /// Twenty bits more than the limit.
    const ROOM: f64 = 4.0 * (1 << 20) as f64;

    fn real(real: &[f64], room: f64) -> Opened<'_> {
        Opened { real, imaginary: &[], room }
    }

    /// Eight slots of `usual`, but for `value` in `slot`.
    fn slots(usual: f64, slot: usize, value: f64) -> [f64; 8] {
        std::array::from_fn(|at| if at == slot { value } else { usual })
    }

    /// The verdicts on `calls` in four lanes.
    fn judge(result: Opened<'_>, guard: &[f64], calls: usize) -> Vec<Option<Refusal>> {
        GUARDED.judge(&[result, real(guard, 512.0)], (calls, 4), TOLERANCE)
    }

    #[test]
    fn the_grid_is_a_power_of_two_within_an_eighth_of_the_tolerance() {
        let grids = [1.0, 0.999, 1e-3, 100.0].map(Checks::grid);
        assert_eq!(grids, [0.125, 0.0625, 1.0 / 8192.0, 8.0]);
    }

    #[test]
    fn results_at_the_limit_under_a_full_mask_are_sound() {
        let guard = slots(Checks::GUARD_MASK, 3, -Checks::GUARD_MASK);
        assert_eq!(judge(real(&slots(4.0, 2, -4.0), ROOM), &guard, 4), [None; 4]);
    }

    #[test]
    fn a_fault_in_any_slot_of_a_lane_refuses_that_lane_alone() {
        let (calm, fine) = ([0.0; 8], [1.0; 8]);
        for slot in 0..8 {
            let only = |why| Vec::from_iter((0..4).map(|lane| (lane == slot % 4).then_some(why)));
            let raised = slots(0.0, slot, 1.0 - Checks::GUARD_MASK);
            assert_eq!(judge(real(&fine, ROOM), &raised, 4), only(Guard));
            assert_eq!(judge(real(&slots(1.0, slot, -4.1), ROOM), &calm, 4), only(Large));
            let imaginary = &slots(TOLERANCE, slot, 65.0 * TOLERANCE);
            let noisy = Opened { real: &fine, imaginary, room: ROOM };
            assert_eq!(judge(noisy, &calm, 4), only(Large));
        }
    }

    #[test]
    fn a_spare_lane_speaks_for_the_call_that_it_repeats() {
        let (fine, raised) = ([1.0; 8], slots(0.0, 3, 1.0));
        assert_eq!(judge(real(&fine, ROOM), &raised, 3), [Some(Guard), None, None]);
        assert_eq!(judge(real(&fine, ROOM), &raised, 2), [None, Some(Guard)]);
        assert_eq!(judge(real(&fine, ROOM), &raised, 1), [Some(Guard)]);
    }

    #[test]
    fn neighbours_are_refused_unless_the_slots_vouch_for_them() {
        let (fine, raised, all) = ([1.0; 8], slots(0.0, 0, 1.0), [Some(Overflow); 4]);
        // Three sound lanes with six spare bits each are short of twenty, and with seven they are not.
        assert_eq!(judge(real(&fine, 4.0 * 64.0), &raised, 4), all);
        assert_eq!(judge(real(&fine, 4.0 * 128.0), &raised, 4), [Some(Guard), None, None, None]);
        // A guard that may have wrapped has ten spare bits in each sound lane, less those of the choice of lanes.
        let large = slots(0.0, 0, 2000.0);
        assert_eq!(judge(real(&fine, ROOM), &large, 4), [Some(Guard), None, None, None]);
        assert_eq!(judge(real(&fine, ROOM), &large, 2), [Some(Overflow); 2]);
        assert_eq!(judge(real(&slots(1.0, 0, f64::NAN), 4.0 * 128.0), &[0.0; 8], 4), all);
    }

    #[test]
    fn a_plan_without_checks_is_held_to_its_room() {
        let judge = |slots: &[f64], calls| {
            Checks::default().judge(&[real(slots, 512.0)], (calls, 2), TOLERANCE)
        };
        assert_eq!(judge(&[500.0, -500.0], 2), [None; 2]);
        assert_eq!(judge(&[513.0, 513.0], 1), [Some(Large)]);
        assert_eq!(judge(&[513.0, 1.0], 2), [Some(Overflow); 2]);
    }

    const SCALE: f64 = (1u64 << 30) as f64;
    const MODULUS: i128 = (1 << 54) - 33;

    /// The real and imaginary parts that `values` decode to, once their coefficients are reduced by the modulus.
    fn through_the_modulus(values: &[f64]) -> [Vec<f64>; 2] {
        let degree = 2 * values.len();
        let angle = |slot: usize, power: usize| {
            PI * (5u128.pow(slot as u32) * power as u128 % (2 * degree as u128)) as f64
                / degree as f64
        };
        let coefficient = |power: usize| {
            let terms = values.iter().enumerate().map(|(slot, x)| x * angle(slot, power).cos());
            let exact = (terms.sum::<f64>() / values.len() as f64 * SCALE).round() as i128;
            ((exact + MODULUS / 2).rem_euclid(MODULUS) - MODULUS / 2) as f64 / SCALE
        };
        let coefficients: Vec<_> = (0..degree).map(coefficient).collect();
        [f64::cos, f64::sin].map(|part| {
            let slot = |slot| (0..degree).map(|at| coefficients[at] * part(angle(slot, at))).sum();
            (0..values.len()).map(slot).collect()
        })
    }

    #[test]
    fn no_sample_is_served_wrong_through_a_wrap() {
        let (checks, room) =
            (Checks { limit: 4.0, ..Checks::default() }, MODULUS as f64 / 2.0 / SCALE);
        for lanes in [1, 2, 4, 8, 32] {
            let (mut served, mut wraps) = (0, 0);
            for step in 0..2000 {
                let mut values = vec![1.5; lanes];
                values[0] = 5.0 * 1.013_f64.powi(step);
                let [real, imaginary] = &through_the_modulus(&values);
                wraps += usize::from((real[0] - values[0]).abs() > 1.0);
                // The conjugate-invariant ring has no imaginary parts to show a wrap.
                for imaginary in [&imaginary[..], &[]] {
                    let opened = Opened { real, imaginary, room };
                    let verdicts = checks.judge(&[opened], (lanes, lanes), TOLERANCE);
                    for lane in (0..lanes).filter(|&lane| verdicts[lane].is_none()) {
                        let error = (real[lane] - values[lane]).abs();
                        assert!(lane > 0 && error < TOLERANCE, "{values:?} gives {real:?}");
                        served += 1;
                    }
                }
            }
            assert!(wraps > 500 && served >= 2000 * (lanes - 1), "{wraps} wraps, {served} served");
        }
    }
}
