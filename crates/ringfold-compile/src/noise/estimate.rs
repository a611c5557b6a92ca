//! The error that noise will cause, with high probability, from a bounded number of simulated runs.
//!
//! Every probe is run once, to find those that amplify noise most. These few are run many times, for the deviation of
//! each output element. The estimate is the largest deviation times a factor for the tails. One key gives a slot the same
//! multiple of the usual noise in every operation and every run, so sums of noise keep the tails of their terms.
//!
//! The first run enlarges all noise to the size of those tails. It shows where rare noise would do more than add up: where
//! it carries a value out of a polynomial's interval, off the real line before a composite sign, or over the guard.

use std::ops::Range;

use ringfold_ckks::Parameters;
use ringfold_dialects::Interval;
use ringfold_ir::{Error, Op, Result, Tensor};
use ringfold_plan::Checks;

use super::noisy_run::{NoisyRun, out_of_range};
use super::simulation::{Reading, Simulation};
use crate::goal::probes::{Kind, Probe, distance};

/// Noise that is a product with the secret has Laplace tails, which pass this many deviations once in 2^24 elements.
const TAIL: f64 = 12.0;
/// The same where slots are real, and that noise is a product of two real Gaussians.
const REAL_TAIL: f64 = 15.0;
/// The deviations that the largest of many simulated draws reaches.
const SEEN_TAIL: f64 = 3.0;
/// The slots that one estimate may compute.
const WORK: usize = 8_000_000;
/// The most probes that are looked at, and the most that are repeated.
const PROBES: std::ops::RangeInclusive<usize> = 4..=192;
const REPEATED_PROBES: usize = 3;
const DRAWS: std::ops::RangeInclusive<usize> = 6..=32;
/// A probe that raises the guard this far with no noise is well past the edge of a watch, and says nothing.
const REFUSED_GUARD: f64 = 8.0;
/// A guard grows exponentially with noise that is too large for it, so its ratio is capped at this.
const MOST_GUARD_STRAIN: f64 = 16.0;

/// The deviations that noise under `parameters` passes once in 2^24 elements.
pub(crate) fn tail(parameters: &Parameters) -> f64 {
    if parameters.has_real_slots() { REAL_TAIL } else { TAIL }
}

/// What simulated runs say of one set of parameters.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    /// The largest error of any output from noise.
    pub(crate) noise: f64,
    /// The largest difference, with no noise, from the expected results.
    pub(crate) deviation: f64,
    /// The same two on ordinary probes.
    pub(crate) usual_noise: f64,
    pub(crate) usual_deviation: f64,
    /// The noise over the most that composite signs, comparisons and the guard can take.
    pub(crate) overload: f64,
    /// The most bits by which a value outgrew its modulus; negative if all fit.
    pub(crate) excess: f64,
    /// The index of the probe that amplifies noise most.
    pub(crate) worst: usize,
    /// The largest slot of any result.
    pub(crate) largest_result: f64,
    /// How many calls one estimate can afford to simulate.
    pub(crate) calls: usize,
    /// Whether not even one run is affordable.
    pub(crate) is_costly: bool,
    /// Whether it rests on too few runs for a plan to be accepted on it.
    pub(crate) is_rough: bool,
}

fn differences<'a>(a: &'a Reading, b: &'a Reading) -> impl Iterator<Item = f64> + 'a {
    a.outputs.iter().flatten().zip(b.outputs.iter().flatten()).map(|(a, b)| a - b)
}

/// How far noise has moved the guard or a compared number, over the most that leaves its verdict as it is.
fn strain(exact: &Reading, noisy: &Reading) -> f64 {
    let room = (Checks::GUARD_THRESHOLD - Checks::GUARD_MASK).max(exact.guard) / 2.0;
    // A number within its room of a tie, as the padding is, may end on either side.
    let compared = exact.compared.iter().zip(&noisy.compared).filter(|(a, _)| a.abs() >= 1.0);
    let compared = compared.map(|(a, b)| (a - b).abs());
    compared.fold(((noisy.guard - exact.guard).abs() / room).min(MOST_GUARD_STRAIN), f64::max)
}

/// The index and the noiseless reading of each of `probes` that is not refused.
fn passing(simulation: &Simulation, probes: &[Probe]) -> Result<Vec<(usize, Reading)>> {
    let read = |probes: &[&Probe]| {
        let strayed = vec![false; simulation.packing.lanes];
        Ok::<_, Error>(
            simulation.run_trial(probes, NoisyRun { strayed, ..NoisyRun::new(0, 0..0) })?.0,
        )
    };
    let readings = read(&Vec::from_iter(probes))?;
    let is_raised =
        |reading: &Reading| reading.guard > Checks::GUARD_THRESHOLD - Checks::GUARD_MASK;
    if let Some((probe, _)) =
        probes.iter().zip(&readings).find(|it| it.0.kind == Kind::Example && is_raised(it.1))
    {
        // This run says where, if a value leaves its interval.
        simulation.run_trial(&[probe], NoisyRun::new(0, 0..0))?;
        return Err(out_of_range(
            "the errors of the approximations raise the guard on an example".into(),
        ));
    }
    let (indices, mut kept): (Vec<_>, Vec<_>) =
        readings.into_iter().enumerate().filter(|(_, it)| it.guard <= REFUSED_GUARD).unzip();
    // The guard's centres differ from lane to lane, so readings must come from the lanes that the noisy runs will use.
    if simulation.packing.lanes > 1 && indices.len() < probes.len() {
        kept = read(&Vec::from_iter(indices.iter().map(|&index| &probes[index])))?;
    }
    Ok(indices.into_iter().zip(kept).collect())
}

/// Estimates the noise on `probes`, which begin with an example.
///
/// Where a rough figure will do, a program of which not one run is affordable gets fewer than the least runs.
pub(crate) fn estimate(
    simulation: &Simulation,
    probes: &[Probe],
    may_be_rough: bool,
) -> Result<Estimate> {
    let (lanes, all) = (simulation.packing.lanes, 0..usize::MAX);
    let work = simulation.run_trial(&probes[..1], NoisyRun::new(0, 0..0))?.1.work;
    let (calls, is_rough) = ((WORK / work.max(1)).max(1) * lanes, may_be_rough && work > WORK);
    let count = if is_rough {
        1
    } else {
        (calls / 4).clamp(*PROBES.start(), *PROBES.end()).min(probes.len())
    };
    let (indices, exact): (Vec<_>, Vec<_>) =
        passing(simulation, &probes[..count])?.into_iter().unzip();
    let chosen: Vec<&Probe> = indices.iter().map(|&index| &probes[index]).collect();

    let tail = tail(&simulation.parameters);
    let (noisy, noisy_run) = simulation.run_trial(
        &chosen,
        NoisyRun { stress: tail / SEEN_TAIL, ..NoisyRun::new(1, all.clone()) },
    )?;
    let pairs = || exact.iter().zip(&noisy);
    let mut errors: Vec<_> = pairs().map(|(a, b)| distance(&a.outputs, &b.outputs)).collect();
    let mut order: Vec<_> = (0..errors.len()).collect();
    order.sort_by(|&a, &b| errors[b].total_cmp(&errors[a]));

    let repeated = (calls / (2 * DRAWS.start())).clamp(1, REPEATED_PROBES).min(order.len());
    let draws =
        if is_rough { 1 } else { (calls / (2 * repeated)).clamp(*DRAWS.start(), *DRAWS.end()) };
    let is_ordinary = |index: &usize| chosen[*index].kind.is_ordinary();
    let usual =
        order.iter().position(is_ordinary).filter(|&place| place >= repeated && repeated > 1);
    let again: Vec<usize> = (0..repeated).chain(usual).map(|place| order[place]).collect();
    let repeats = again.iter().flat_map(|&index| std::iter::repeat_n(chosen[index], draws));
    let (results, _) = simulation.run_trial(&Vec::from_iter(repeats), NoisyRun::new(2, all))?;
    for (&index, results) in again.iter().zip(results.chunks(draws)) {
        let mut squares = vec![0.0; exact[index].outputs.iter().map(Tensor::len).sum()];
        for result in results {
            squares
                .iter_mut()
                .zip(differences(result, &exact[index]))
                .for_each(|(sum, error)| *sum += error * error);
        }
        let deviation = (Interval::of(&squares).magnitude() / draws as f64).sqrt();
        // The largest of single draws is some deviations itself.
        let seen = if is_rough { (2.0 * (squares.len() as f64).ln()).sqrt().max(1.0) } else { 1.0 };
        errors[index] = errors[index].max(tail * deviation / seen);
    }
    let deviations =
        chosen.iter().zip(&exact).map(|(it, exact)| distance(&exact.outputs, &it.expected));
    let deviations = Vec::from_iter(deviations);
    let most = |all: &[f64]| all.iter().copied().fold(0.0, f64::max);
    let usual =
        |all: &[f64]| (0..all.len()).filter(is_ordinary).map(|it| all[it]).fold(0.0, f64::max);
    let noise = most(&errors);
    Ok(Estimate {
        noise,
        deviation: most(&deviations),
        // Where no run can be spared for an ordinary probe, it is taken to be as noisy as any.
        usual_noise: if again.iter().any(is_ordinary) { usual(&errors) } else { noise },
        usual_deviation: usual(&deviations),
        overload: pairs().map(|(a, b)| strain(a, b)).fold(noisy_run.overload, f64::max),
        excess: noisy_run.excess,
        worst: indices[errors.iter().position(|&error| error == noise).unwrap_or(0)],
        largest_result: noisy_run.largest_result,
        calls,
        is_costly: work > WORK,
        is_rough,
    })
}

/// Where noise comes from.
#[derive(Clone)]
pub(crate) enum Origin {
    /// The ordinary operations at these depths.
    Depths(Range<usize>),
    Bootstraps,
}

/// For each of `origins`, the largest mean square that its noise alone gives the outputs of one of `probes`.
///
/// An overload of 1 counts as much as noise that takes all of `budget`.
pub(crate) fn variances(
    simulation: &Simulation,
    probes: &[Probe],
    budget: f64,
    origins: impl IntoIterator<Item = Origin>,
) -> Result<Vec<f64>> {
    let (indices, exact): (Vec<_>, Vec<_>) = passing(simulation, probes)?.into_iter().unzip();
    let probes: Vec<&Probe> = indices.iter().map(|&index| &probes[index]).collect();
    let variance = |(origin, seed)| {
        let (depths, bootstraps) = match origin {
            Origin::Depths(depths) => (depths, false),
            Origin::Bootstraps => (0..0, true),
        };
        let noisy_run = NoisyRun { depths, bootstraps, ..NoisyRun::new(seed, 0..usize::MAX) };
        let (noisy, noisy_run) = simulation.run_trial(&probes, noisy_run)?;
        let mean_square = |(exact, noisy): (&Reading, &Reading)| {
            let count = exact.outputs.iter().map(Tensor::len).sum::<usize>().max(1);
            differences(exact, noisy).map(|error| error * error).sum::<f64>() / count as f64
        };
        let pairs = || exact.iter().zip(&noisy);
        let overload = pairs().map(|(a, b)| strain(a, b)).fold(noisy_run.overload, f64::max);
        Ok(pairs().map(mean_square).fold((overload * budget / SEEN_TAIL).powi(2), f64::max))
    };
    origins.into_iter().zip(0..).map(variance).collect()
}

/// The operation whose noise does most to the results of `probe`, by halving; none if it is the encryption itself.
pub(crate) fn noisiest(simulation: &Simulation, probe: &[Tensor]) -> Result<Option<Op>> {
    let run =
        |noisy| Ok(simulation.run_trial(&[probe], NoisyRun::new(3, noisy))?.0.remove(0).outputs);
    let exact: Vec<Tensor> = run(0..0)?;
    let mut suspects = 0..simulation.ops.len() + 1;
    while suspects.len() > 1 {
        let middle = suspects.start.midpoint(suspects.end);
        let [early, late] = [suspects.start..middle, middle..suspects.end];
        let effect = |half: &Range<usize>| {
            run(half.clone())
                .map_or(f64::INFINITY, |results: Vec<Tensor>| distance(&results, &exact))
        };
        suspects = if effect(&early) > effect(&late) { early } else { late };
    }
    Ok(suspects.start.checked_sub(1).map(|index| simulation.ops[index]))
}
