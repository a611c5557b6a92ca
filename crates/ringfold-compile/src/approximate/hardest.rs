//! Finds the hardest calls that a client would not refuse, and ranks them with the examples.
//!
//! A call is hard where its results are sensitive to errors, which a saturated result is least of all. Three searches add
//! to the examples:
//!
//! - from an example towards each special input and each corner that follows a gradient's signs, as far as the guard and
//!   the limit on results let it go;
//! - between two examples, to where the results change fastest, as on a classifier's boundary;
//! - between two examples, to where one argument of a site lies on a kink, since noise peaks there.

use ndarray::Zip;
use ringfold_dialects::Interval;
use ringfold_ir::{Result, Tensor};

use super::disturbed::{Disturbed, NUDGE, Outcome, Treatment};
use super::site::Site;
use super::watching::Sides;
use crate::goal::Calibration;
use crate::goal::probes::{Kind, Probe, corner_ends, distance, generator, special_calls, uniform};

/// The runs of one search, and the range of log-odds of the way that a search towards an input covers.
const STEPS: usize = 8;
const LOG_ODDS: f64 = 12.0;
/// The least and the most runs of all searches together.
const RUNS: (usize, usize) = (6 * STEPS, 2048);
/// The variations that a heavy program is tried on. Its many elements leave little to chance.
const HEAVY_VARIATIONS: usize = 4;
/// So many of the most sensitive examples are kept, and as many others.
const KEPT_EXAMPLES: usize = 64;
const MOST_PAIRS: usize = 16;
const KINKS_PER_SITE: usize = 6;
/// A site with this many elements has some at its kinks in any call.
const CROWDED: usize = 4096;
/// The results and arguments whose gradients give corners.
const GRADIENTS: usize = 4;

pub(super) struct ProbeSearch<'a> {
    pub run: &'a Disturbed<'a>,
    pub calibration: &'a Calibration,
    pub sites: &'a [Site],
}

/// A probe and its sensitivity.
type Scored = (Probe, f64);

impl ProbeSearch<'_> {
    /// The probes, the most telling first, and the limit on results that they stand for.
    pub(super) fn probes(
        &self,
        variations: impl Iterator<Item = Vec<Tensor>>,
        constants: &[Tensor],
    ) -> Result<(Vec<Probe>, f64)> {
        let Calibration { examples, expected, synthetic, .. } = self.calibration;
        let ranked = self.ranked(Probe::of_examples(examples, expected));
        let (runs, mut limit) = (self.run.affordable(RUNS.0, RUNS.1), self.calibration.limit);
        let size = |results: &[Tensor]| Interval::of(results.iter().flatten()).magnitude();
        let largest =
            (0..examples.len()).max_by(|&a, &b| size(&expected[a]).total_cmp(&size(&expected[b])));
        let anchor = &examples[largest.unwrap_or(0)];

        let mut ordinary = Vec::new();
        for call in variations.take(if self.run.is_heavy() { HEAVY_VARIATIONS } else { usize::MAX })
        {
            ordinary
                .extend(self.accepted(&call, f64::INFINITY).map(|probe| self.classified(probe)));
        }
        // One example may have small results by chance.
        let varied = ordinary.iter().map(|probe| size(&probe.expected)).fold(0.0, f64::max);
        limit = limit.max(self.calibration.margin * varied);

        let affordable = runs * 2 / 3 / STEPS;
        let mut targets = special_calls(self.calibration, anchor, constants, affordable);
        targets.splice(4..4, self.steepest_corners(anchor, affordable.saturating_sub(4) / 2));
        targets.truncate(affordable);
        let mut odd = Vec::new();
        for target in &targets {
            let Some(furthest) = self.furthest(anchor, target, f64::INFINITY) else { continue };
            // Bounds are all that is known where there are no examples, so all within them is served.
            limit = if *synthetic { limit.max(1.25 * size(&furthest.expected)) } else { limit };
            if size(&furthest.expected) <= limit {
                odd.push(furthest);
            } else {
                odd.extend(self.furthest(anchor, &furthest.call, limit));
                odd.push(Probe { kind: Kind::PastLimit, ..furthest });
            }
        }
        let pairs = (runs / 3 / STEPS).min(MOST_PAIRS);
        ordinary.extend(self.boundaries(pairs, limit));
        let kinks = self.kinks(runs / 2 / STEPS, limit);

        // Noise peaks where no sensitivity shows it: at kinks, and on the first special input, which is zeros.
        let first = odd.iter().take(1).cloned();
        let peaks = first.chain(kinks).collect();
        let (odd, ordinary) =
            (self.ranked(odd.into_iter().skip(1).collect()), self.ranked(ordinary));
        let (top, rest) = ranked.split_at(ranked.len().min(KEPT_EXAMPLES));
        let spread = rest.iter().step_by(rest.len().div_ceil(KEPT_EXAMPLES).max(1));
        let (top, spread) = (top.to_vec(), spread.cloned().collect());
        Ok((interleaved([top, peaks, odd, ordinary, spread]), limit))
    }

    /// `probes` from the most sensitive down, by one run with every argument and site disturbed a little.
    fn ranked(&self, probes: Vec<Probe>) -> Vec<Probe> {
        let signs = self.run.placements.iter().map(|it| Treatment::Signs(NUDGE * it.span));
        let (signs, ends, mut generator) =
            (Vec::from_iter(signs), self.calibration.ends(), generator(5));
        let mut scored = |probe: Probe| -> Scored {
            let mut nudged = probe.call.clone();
            for ((tensor, [low, high]), _) in
                nudged.iter_mut().zip(&ends).zip(&self.calibration.fixed).filter(|pair| !pair.1)
            {
                Zip::from(tensor).and(low).and(high).for_each(|x, low, high| {
                    *x += (NUDGE * (high - low)).copysign(uniform(&mut generator) - 0.5);
                });
            }
            let outcome = self.run.outcome(&nudged, &signs);
            let score = outcome.map_or(f64::INFINITY, |it| distance(&it.outputs, &probe.expected));
            (probe, score)
        };
        let mut scored: Vec<_> = probes.into_iter().map(&mut scored).collect();
        scored.sort_by(|a, b| b.1.total_cmp(&a.1));
        scored.into_iter().map(|(probe, _)| probe).collect()
    }

    /// `call` with its outcome, if the guard may pass it and its results are within `limit`.
    fn outcome(&self, call: &[Tensor], limit: f64) -> Option<Outcome> {
        self.run.exact(call).filter(|outcome| {
            self.run.all(outcome, Sides::may_pass)
                && outcome.outputs.iter().flatten().all(|output| output.abs() <= limit)
        })
    }

    fn accepted(&self, call: &[Tensor], limit: f64) -> Option<(Probe, Outcome)> {
        let outcome = self.outcome(call, limit)?;
        Some((
            Probe { call: call.to_vec(), expected: outcome.outputs.clone(), kind: Kind::Odd },
            outcome,
        ))
    }

    /// A probe that is made from examples counts as one of them if it gives the sites little that is new.
    fn classified(&self, (probe, outcome): (Probe, Outcome)) -> Probe {
        let is_usual = self.run.all(&outcome, Sides::is_usual);
        Probe { kind: if is_usual { Kind::Ordinary } else { Kind::Odd }, ..probe }
    }

    /// The call that is `share` of the way from `from` to `to`.
    fn between(&self, from: &[Tensor], to: &[Tensor], share: f64) -> Vec<Tensor> {
        let tensor = |((from, to), &is_fixed): ((&Tensor, &Tensor), &bool)| match is_fixed {
            true => from.clone(),
            false => (from * (1.0 - share) + to * share).into_shared(),
        };
        self.calibration
            .snapped(from.iter().zip(to).zip(&self.calibration.fixed).map(tensor).collect())
    }

    /// The last call on the way from `from` to `to` that is accepted.
    fn furthest(&self, from: &[Tensor], to: &[Tensor], limit: f64) -> Option<Probe> {
        let at = |share| self.accepted(&self.between(from, to, share), limit).map(|found| found.0);
        at(1.0).or_else(|| {
            let (mut good, mut bad, mut found) = (-LOG_ODDS, LOG_ODDS, None);
            for _ in 0..STEPS {
                let middle = good.midpoint(bad);
                match at(1.0 / (1.0 + libm::exp(-middle))) {
                    Some(probe) => (good, found) = (middle, Some(probe)),
                    None => bad = middle,
                }
            }
            found
        })
    }

    /// The corners of the bounds that up to `count` gradients at `anchor` point to and from.
    fn steepest_corners(&self, anchor: &[Tensor], count: usize) -> Vec<Vec<Tensor>> {
        let Some(recorded) = (count > 0).then(|| self.run.recorded(anchor)).flatten() else {
            return Vec::new();
        };
        let results = Vec::from_iter(recorded.outcome.outputs.iter().flatten().copied());
        let quantities =
            [&results].into_iter().chain(&recorded.outcome.arguments).take(count.min(GRADIENTS));
        let (ends, mut corners) = (corner_ends(self.calibration), Vec::new());
        for (index, numbers) in quantities.enumerate() {
            let largest =
                (0..numbers.len()).max_by(|&a, &b| numbers[a].abs().total_cmp(&numbers[b].abs()));
            let gradient = recorded
                .gradient(|quantity, at| f64::from((quantity, Some(at)) == (index, largest)));
            corners.extend([true, false].map(|rises| {
                let corner = |at: usize| match &gradient.arguments[at] {
                    Some(slopes) if !self.calibration.fixed[at] => Zip::from(slopes)
                        .and(&ends[at][0])
                        .and(&ends[at][1])
                        .map_collect(
                            |&slope, &low, &high| if (slope > 0.0) == rises { high } else { low },
                        )
                        .into_shared(),
                    _ => anchor[at].clone(),
                };
                (0..anchor.len()).map(corner).collect()
            }));
        }
        corners
    }

    /// For `count` pairs of examples whose results differ much, the call between them where these change fastest.
    fn boundaries(&self, count: usize, limit: f64) -> Vec<Probe> {
        let Calibration { examples, expected, .. } = self.calibration;
        let (count, mut generator) = (count.min(examples.len() / 2), generator(6));
        let mut draw = || (uniform(&mut generator) * examples.len() as f64) as usize;
        let boundary = |_| {
            let (first, others) = (draw(), [(); 4].map(|()| draw()));
            let apart = |other: &usize| distance(&expected[first], &expected[*other]);
            let second = others.into_iter().max_by(|a, b| apart(a).total_cmp(&apart(b)))?;
            let mut ends = [(0.0, expected[first].clone()), (1.0, expected[second].clone())];
            let mut found = None;
            for _ in 0..STEPS {
                let share = f64::midpoint(ends[0].0, ends[1].0);
                let call = self.between(&examples[first], &examples[second], share);
                let Some((probe, outcome)) = self.accepted(&call, limit) else { break };
                let [before, after] = [0, 1].map(|end| distance(&ends[end].1, &probe.expected));
                ends[usize::from(before > after)] = (share, probe.expected.clone());
                found = Some(self.classified((probe, outcome)));
            }
            found
        };
        (0..count).filter_map(boundary).collect()
    }

    /// Up to `count` calls between two examples, in each of which one argument of a site lies on a kink.
    fn kinks(&self, count: usize, limit: f64) -> Vec<Probe> {
        let (examples, mut generator) = (&self.calibration.examples, generator(7));
        let mut draw = |count: usize| (uniform(&mut generator) * count as f64) as usize;
        let kinked = (0..self.sites.len()).filter(|&site| !self.sites[site].kinks().is_empty());
        let turns = (0..KINKS_PER_SITE).flat_map(|_| kinked.clone());
        let mut is_crowded = vec![false; self.sites.len()];
        let on_kink = |site: usize| {
            let kinks = Some(self.sites[site].kinks()).filter(|_| !is_crowded[site])?;
            let kink = self.run.placements[site].normalized(kinks[draw(kinks.len())]);
            let [from, to] = [(); 2].map(|()| &examples[draw(examples.len())]);
            let [start, end] =
                [from, to].map(|call| Some(self.run.exact(call)?.arguments.swap_remove(site)));
            let (start, end) = (start?, end?);
            is_crowded[site] = start.len() >= CROWDED;
            let crossing =
                (0..start.len()).filter(|&it| (start[it] - kink) * (end[it] - kink) < 0.0);
            let crossing = Vec::from_iter(crossing.filter(|_| !is_crowded[site]));
            let element = *crossing.get(draw(crossing.len()))?;
            // The method of false position.
            let (mut ends, mut found) =
                ([(0.0, start[element] - kink), (1.0, end[element] - kink)], None);
            for _ in 2..STEPS {
                let [(a, at_a), (b, at_b)] = ends;
                let share = a + (b - a) * at_a / (at_a - at_b);
                let (probe, outcome) = self.accepted(&self.between(from, to, share), limit)?;
                let off = outcome.arguments[site][element] - kink;
                ends[usize::from(off * at_a <= 0.0)] = (share, off);
                found = Some(self.classified((probe, outcome)));
                if off.abs() < NUDGE {
                    break;
                }
            }
            found
        };
        turns.take(count).filter_map(on_kink).collect()
    }
}

/// The first of each list, then the second of each, and so on.
fn interleaved<const N: usize>(lists: [Vec<Probe>; N]) -> Vec<Probe> {
    let mut placed: Vec<_> =
        lists.into_iter().flat_map(|list| list.into_iter().enumerate()).collect();
    placed.sort_by_key(|(place, _)| *place);
    placed.into_iter().map(|(_, probe)| probe).collect()
}
