//! How a client tells the samples of a run whose results are sound from those that it must refuse.
//!
//! A sample is refused if the guard is raised in its lane, or a result there passes the limit. Its neighbours keep their
//! results only where the slots show that nothing wrapped around the modulus: a wrap leaves every coefficient uniform,
//! which no set of small slots can be but by a chance of 2^-[`WRAP_BITS`].

use std::fmt;

/// A wrap passes for a result once in 2 to this power.
pub(crate) const WRAP_BITS: f64 = 20.0;
/// Imaginary parts hold only noise. This many tolerances of it mean that a result is spoiled.
const SPOILED: f64 = 64.0;

/// What a client checks in the results of a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Checks {
    /// The largest size of a result that the plan holds for. It is infinite in a plan that states none.
    pub limit: f64,
    /// If the last result of the packed program is a guard, the slots after which that repeats.
    pub guard: Option<usize>,
}

impl Default for Checks {
    fn default() -> Self {
        Self { limit: f64::INFINITY, guard: None }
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
    /// One of its results passes the limit.
    Large,
    /// A ciphertext that it shares may have wrapped, through it or through another sample.
    Overflow,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Guard => "a value inside the model left the range that was planned for it",
            Self::Large => "a result is larger than any that the model was planned for",
            Self::Overflow => "a value left the range that was planned for it, and overflowed",
        })
    }
}

impl Opened<'_> {
    fn root_mean_square(&self) -> f64 {
        let squares: f64 = self.real.iter().chain(self.imaginary).map(|part| part * part).sum();
        (squares / self.real.len().max(1) as f64).sqrt()
    }

    /// Marks the lanes that have a real part past `real`, or an imaginary part past `imaginary`.
    fn mark(&self, [real, imaginary]: [f64; 2], why: Refusal, lanes: &mut [Option<Refusal>]) {
        for (parts, most) in [(self.real, real), (self.imaginary, imaginary)] {
            let slots = (0..lanes.len()).cycle().zip(parts.iter().cycle());
            for (lane, part) in slots.take(parts.len().max(lanes.len())) {
                if part.is_nan() || part.abs() > most {
                    lanes[lane].get_or_insert(why);
                }
            }
        }
    }
}

impl Checks {
    /// The guard is 1 or more in the lane of a sample that must be refused, and a client refuses from here.
    pub const GUARD_THRESHOLD: f64 = 0.5;
    /// The server adds a uniform number of up to this size to each slot in one period of the guard.
    pub const GUARD_MASK: f64 = 0.25;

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
            guard.mark([Self::GUARD_THRESHOLD; 2], Refusal::Guard, &mut by_lane);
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
        let is_vouched_for =
            |result: &Opened<'_>| sound as f64 * (result.room / self.limit).log2() >= WRAP_BITS;
        if results.iter().chain(guard).all(is_small) && results.iter().all(is_vouched_for) {
            return verdicts;
        }
        vec![Some(Refusal::Overflow); calls]
    }
}
