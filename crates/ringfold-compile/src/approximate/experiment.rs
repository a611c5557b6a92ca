//! What errors at the sites do to the outputs and to later sites' arguments, on the probes.

use std::cell::OnceCell;
use std::sync::Arc;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::RngCore;
use ringfold_ir::{Result, Tensor};

use super::disturbed::{Disturbed, NUDGE, Outcome, Treatment};
use super::polynomials::Fit;
use super::site::Placement;
use super::watching::Sides;
use crate::goal::Calibration;
use crate::goal::probes::{Kind, Probe, distance, generator};

/// The standard deviations that unseen data may add to the largest effect seen. Effects have heavy tails.
const DEVIATIONS: f64 = 4.0;
/// The patterns of errors, over all probes, from which a site's effect is judged.
const PATTERNS: usize = 32;
/// So many of the probes that show the largest effects are run again, in other phases.
const REPEATED: usize = 4;
/// Fewer examples do not tell ordinary data from odd.
const TELLING_EXAMPLES: usize = 8;
/// A program is light if one series can afford this many runs.
const LIGHT_RUNS: usize = 64;
/// The most probes of each kind that show where a site's arguments lie, and about how many of those are kept.
const SPREAD_PROBES: usize = 6;
const SPREAD_POINTS: usize = 128;

/// Some of the `count` arguments that a site has on one probe.
pub(super) struct Spread {
    pub points: Vec<f64>,
    pub count: usize,
    pub is_ordinary: bool,
}

/// What errors at the sites cause.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Effect {
    /// The largest change of an output.
    pub output: f64,
    /// The largest change of a site's argument, as a share of the room that it has.
    pub drift: f64,
}

impl Effect {
    pub(super) fn max(self, other: Self) -> Self {
        Self { output: self.output.max(other.output), drift: self.drift.max(other.drift) }
    }
}

/// A program whose sites can be disturbed, and the calls to run it on.
pub(super) struct Experiment<'a> {
    run: &'a Disturbed<'a>,
    calibration: &'a Calibration,
    /// The undisturbed outcome of each probe, once it has been needed.
    exact: Vec<OnceCell<Option<Outcome>>>,
}

impl<'a> Experiment<'a> {
    pub(super) fn new(run: &'a Disturbed<'a>, calibration: &'a Calibration) -> Self {
        Self {
            run,
            calibration,
            exact: calibration.probes.iter().map(|_| OnceCell::new()).collect(),
        }
    }

    /// The indices of the probes of `kind`, examples being ordinary, the most telling first.
    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = usize> {
        let probes = self.calibration.probes.iter().enumerate();
        let is_of_kind = move |own: Kind| own == kind || own.is_ordinary() && kind.is_ordinary();
        probes.filter(move |(_, probe)| is_of_kind(probe.kind)).map(|(index, _)| index)
    }

    /// The effect of each site for an error of 1.
    pub(super) fn gains(&self) -> Result<Vec<Effect>> {
        let calls = self.run.affordable(6, 4 * PATTERNS) / 4;
        let mut gains = vec![Effect::default(); self.run.placements.len()];
        let mut generator = generator(10);
        for (kind, calls, deviations) in
            [(Kind::Ordinary, calls.max(2), DEVIATIONS), (Kind::Odd, calls / 4, 0.0)]
        {
            let (probes, mut effects) =
                (Vec::from_iter(self.of_kind(kind).take(calls)), vec![Vec::new(); gains.len()]);
            for (turn, &index) in probes.iter().enumerate() {
                let sites = self.effects_of_sites(index, (turn, probes.len()), &mut generator)?;
                effects
                    .iter_mut()
                    .zip(sites)
                    .for_each(|(all, own)| all.extend(own.into_iter().map(|it| (index, it))));
            }
            gains
                .iter_mut()
                .zip(effects)
                .for_each(|(gain, all)| *gain = gain.max(ceiling(&all, deviations)));
        }
        Ok(gains)
    }

    /// For each site, what some patterns of errors of 1 there do on one probe, which has this turn among so many.
    ///
    /// A forward run, with errors at the sites whose turn it is, finds the output and the argument that move most. Backward
    /// passes give the gradients of those, and of random sums of all others.
    fn effects_of_sites(
        &self,
        probe: usize,
        (turn, turns): (usize, usize),
        generator: &mut ChaCha8Rng,
    ) -> Result<Vec<Vec<Effect>>> {
        let (Probe { call, kind, .. }, count) =
            (&self.calibration.probes[probe], self.run.placements.len());
        let Some(recorded) = self.run.recorded(call) else { return Ok(Vec::new()) };
        let treatment = |(site, placement): (usize, &Placement)| match site % turns.min(count)
            == turn % count
        {
            true => Treatment::Signs(NUDGE * placement.span),
            false => Treatment::Exact,
        };
        let moved = self.run.outcome(
            call,
            &Vec::from_iter(self.run.placements.iter().enumerate().map(treatment)),
        )?;
        let exact = &recorded.outcome;
        let unit = |quantity: usize, element: usize| match quantity.checked_sub(1) {
            Some(site) => self.run.sides[site]
                .room(exact.arguments[site][element], kind.is_ordinary())
                .recip(),
            None => 1.0,
        };
        let outputs = exact.outputs.iter().flatten().zip(moved.outputs.iter().flatten());
        let outputs = outputs.enumerate().map(|(element, (a, b))| ((0, element), (a - b).abs()));
        let arguments =
            exact.arguments.iter().zip(&moved.arguments).zip(1..).flat_map(
                |((exact, moved), quantity)| {
                    exact.iter().zip(moved).enumerate().map(move |(at, (a, b))| {
                        ((quantity, at), (a - b).abs() * unit(quantity, at))
                    })
                },
            );
        let larger = |a: &(_, f64), b: &(_, f64)| a.1.total_cmp(&b.1);
        let most =
            [outputs.max_by(larger), arguments.max_by(larger)].map(|most| most.map(|it| it.0));
        let sizes = [
            exact.outputs.iter().map(Tensor::len).sum::<usize>(),
            exact.arguments.iter().map(Vec::len).sum(),
        ];
        let patterns = PATTERNS.div_ceil(turns).min(8);
        let [outputs, drifts] = [0, 1].map(|part| {
            let one = recorded.gradient(|quantity, at| {
                if most[part] == Some((quantity, at)) { unit(quantity, at) } else { 0.0 }
            });
            let all = recorded.gradient(|quantity, at| match quantity.min(1) == part {
                true => sign(generator) * unit(quantity, at),
                false => 0.0,
            });
            let effects = |(one, all): (Option<Tensor>, Option<Tensor>)| {
                let typical = (all.iter().flatten().map(|it| it * it).sum::<f64>()
                    / sizes[part].max(1) as f64)
                    .sqrt();
                let pattern = |_| {
                    one.iter()
                        .flatten()
                        .filter(|it| **it != 0.0)
                        .map(|it| it * sign(generator))
                        .sum::<f64>()
                        .abs()
                };
                Vec::from_iter((0..patterns).map(pattern).map(|it| {
                    if (it + typical).is_nan() { f64::INFINITY } else { it.max(typical) }
                }))
            };
            Vec::from_iter(one.sites.into_iter().zip(all.sites).map(effects))
        });
        let effect = |(output, drift)| Effect { output, drift };
        Ok(outputs
            .into_iter()
            .zip(drifts)
            .map(|(a, b)| a.into_iter().zip(b).map(effect).collect())
            .collect())
    }

    fn treatments(&self, fits: &[Arc<Fit>], of: fn(f64, Arc<Fit>) -> Treatment) -> Vec<Treatment> {
        let treatment =
            |(fit, placement): (&Arc<Fit>, &Placement)| of(placement.scale, fit.clone());
        fits.iter().zip(self.run.placements).map(treatment).collect()
    }

    /// What `fits` are expected to cause at most on unseen data that is ordinary, and on odd data that is not refused.
    pub(super) fn foreseen(&self, fits: &[Arc<Fit>]) -> Result<[Effect; 2]> {
        let waves = self.treatments(fits, Treatment::Wave);
        // Every choice of fits meets the same phases, so that the verdicts are consistent.
        self.run.seed(2);
        let (calls, repeats) = (self.run.affordable(8, 256), self.run.affordable(0, 256) / 8);
        let foreseen = |kind: Kind, deviations: f64| {
            let mut once = self.effects(self.of_kind(kind).take(calls), &waves)?;
            let first = ceiling(&once, deviations);
            once.sort_by(|a, b| b.1.output.total_cmp(&a.1.output));
            let largest = once.iter().take(REPEATED).map(|(index, _)| *index);
            let again = self.effects(largest.cycle().take(repeats), &waves)?;
            Ok(first.max(ceiling(&again, deviations)))
        };
        let [ordinary, odd]: [Result<Effect>; 2] =
            [foreseen(Kind::Ordinary, DEVIATIONS), foreseen(Kind::Odd, DEVIATIONS / 2.0)];
        Ok([ordinary?, odd?])
    }

    /// What `fits` really cause on all examples and ordinary probes, and on odd probes. Only jumps count for the drift.
    pub(super) fn measured(&self, fits: &[Arc<Fit>]) -> Result<[Effect; 2]> {
        let fitted = self.treatments(fits, Treatment::Fitted);
        let Calibration { examples, expected, probes, .. } = self.calibration;
        let made = probes.iter().filter(|it| matches!(it.kind, Kind::Ordinary | Kind::Odd));
        let calls = examples.iter().zip(expected).map(|(call, expected)| (call, expected, false));
        let mut effects = [Effect::default(); 2];
        for (call, expected, is_odd) in
            calls.chain(made.map(|it| (&it.call, &it.expected, it.kind == Kind::Odd)))
        {
            let outcome = self.run.outcome(call, &fitted)?;
            if is_odd && !self.run.all(&outcome, |sides, x| !sides.refuses(x)) {
                continue;
            }
            let exact = self.run.has_jumps().then(|| self.run.exact(call)).flatten();
            let drift = exact
                .as_ref()
                .map_or(0.0, |it| self.drift(it, &outcome, |sides, _| sides.jump_room()));
            // A near tie has no right result.
            let output = if exact.is_some_and(|it| it.has_near_tie) {
                0.0
            } else {
                distance(&outcome.outputs, expected)
            };
            let effect = &mut effects[usize::from(is_odd)];
            *effect = effect.max(Effect { output, drift });
        }
        Ok(effects)
    }

    pub(super) fn has_jumps(&self) -> bool {
        self.run.has_jumps()
    }

    /// Whether a choice can be judged a few more times than it must.
    pub(super) fn is_light(&self) -> bool {
        self.run.affordable(0, LIGHT_RUNS) == LIGHT_RUNS
    }

    /// Some of the arguments of each site, on the first probes of each kind.
    pub(super) fn spreads(&self) -> Vec<Vec<Spread>> {
        let mut spreads = Vec::from_iter(self.run.placements.iter().map(|_| Vec::new()));
        let first = |kind| self.of_kind(kind).take(self.run.affordable(2, SPREAD_PROBES));
        for index in first(Kind::Ordinary).chain(first(Kind::Odd)) {
            let Probe { call, kind, .. } = &self.calibration.probes[index];
            let exact = self.exact[index].get_or_init(|| self.run.exact(call));
            for (all, own) in spreads.iter_mut().zip(exact.iter().flat_map(|it| &it.arguments)) {
                let points = own.iter().copied().step_by((own.len() / SPREAD_POINTS) | 1).collect();
                all.push(Spread { points, count: own.len(), is_ordinary: kind.is_ordinary() });
            }
        }
        spreads
    }

    /// The largest change of a site's argument from `exact` to `found`, as a share of its `room`.
    fn drift(&self, exact: &Outcome, found: &Outcome, room: impl Fn(&Sides, f64) -> f64) -> f64 {
        let mut drift = 0.0f64;
        for ((exact, found), sides) in
            exact.arguments.iter().zip(&found.arguments).zip(self.run.sides)
        {
            for (&x, &moved) in exact.iter().zip(found) {
                let share = (moved - x).abs() / room(sides, x);
                drift = if share.is_nan() { f64::INFINITY } else { drift.max(share) };
            }
        }
        drift
    }

    /// Of the errors on ordinary and on odd probes, that which data like the examples is to expect.
    pub(super) fn usual(&self, [ordinary, odd]: [f64; 2]) -> f64 {
        if self.calibration.examples.len() < TELLING_EXAMPLES {
            ordinary.max(odd)
        } else {
            ordinary
        }
    }

    /// The effect of `treatments` on each of the probes at `indices`.
    fn effects(
        &self,
        indices: impl Iterator<Item = usize>,
        treatments: &[Treatment],
    ) -> Result<Vec<(usize, Effect)>> {
        let mut effects = Vec::new();
        for index in indices {
            let Probe { call, kind, .. } = &self.calibration.probes[index];
            let Some(exact) = self.exact[index].get_or_init(|| self.run.exact(call)) else {
                continue;
            };
            let found = self.run.outcome(call, treatments)?;
            let drift = self.drift(exact, &found, |sides, x| sides.room(x, kind.is_ordinary()));
            effects
                .push((index, Effect { output: distance(&exact.outputs, &found.outputs), drift }));
        }
        Ok(effects)
    }
}

fn sign(generator: &mut ChaCha8Rng) -> f64 {
    f64::from(generator.next_u32() & 2) - 1.0
}

/// The largest of `effects`, plus so many of their standard deviations for what has not been seen.
fn ceiling(effects: &[(usize, Effect)], deviations: f64) -> Effect {
    let of = |part: fn(&Effect) -> f64| {
        let (values, count) =
            (|| effects.iter().map(|it| part(&it.1)), effects.len().max(1) as f64);
        let mean = values().sum::<f64>() / count;
        let deviation = (values().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
        if mean.is_finite() {
            values().fold(0.0, f64::max) + deviations * deviation
        } else {
            f64::INFINITY
        }
    };
    Effect { output: of(|effect| effect.output), drift: of(|effect| effect.drift) }
}
