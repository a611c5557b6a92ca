//! `select-parameters`: the smallest secure parameters that meet the tolerance, or a check of the pinned ones.

use std::sync::Arc;

use ringfold_ckks::{Parameters, SECURE_LOG_N, Security, max_log_qp};
use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{Error, ErrorKind, Result};

use super::size::Size;
use super::sizing::{Fit, Sizing};
use super::taper::Taper;
use super::{Plan, Target};
use crate::passes::emit::straight_line;
use crate::recorded::PARAMETERS;
use crate::{Calibration, Checks, Cost, Counted, Figure, Goal, Memory, Packing, Ranges, key_plan};

/// Proved ranges may move a program to a larger ring only up to this one, where everything is quick.
const CHEAP_RING: u32 = 13;
/// They may make a run this many times as long, or else up to this long.
const CHEAP_FACTOR: f64 = 1.15;
const CHEAP_SECONDS: f64 = 0.025;
/// The bits of headroom, and the most bits of scale, that a plan gets beyond its needs where that adds no prime and no
/// digit. Those of scale keep the noise under the client's grid.
const SPARE_BITS: u32 = 2;
const MOST_SPARE_SCALE: u32 = 10;

const UNPIN: &str = "Remove parameters= to let the compiler choose.";

/// The pass.
pub fn select_parameters() -> Arc<dyn Pass> {
    pass::from_fn(
        "select-parameters",
        "Sizes the parameters to the tolerance, with the noise model.",
        run,
    )
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let (Some(block), Some(calibration), Some(packing)) =
        (straight_line(compilation), Calibration::of(compilation), Packing::of(compilation))
    else {
        return Ok(PassResult::unchanged());
    };
    let sizing = Sizing::new(compilation, block, calibration)?;
    let (fit, ranges, why) = match Goal::of(compilation).and_then(|goal| goal.parameters.clone()) {
        Some(pinned) => check_pinned(&sizing, pinned, &packing)?,
        None => {
            let target = Target::of(compilation);
            let planned = target.as_ref().and_then(|target| target.size);
            let slots = target.map_or(1, |target| 1 << (target.log_n - 1)).max(packing.slots);
            let log_n = planned.unwrap_or(Size::GUESS).log_n_for(slots);
            search(&sizing, log_n.max(*SECURE_LOG_N.start()), planned)?
        }
    };
    let parameters = fit.parameters;
    let assigned = sizing.assigned(&parameters)?;
    let (keys, mut cost) =
        (key_plan(&assigned, &parameters)?, Cost::of_block(&assigned.program, block, &parameters)?);
    let memory = Memory::of(&assigned, &keys)?;
    let residency = memory.within(Goal::of(compilation).and_then(|goal| goal.memory_limit))?;
    cost.seconds += memory.extra_seconds(&residency, &cost);
    let reason = format!(
        "the program takes {}, and the predicted error is {}, or {} on the hardest inputs, of the {} allowed",
        Counted(sizing.levels, "level"),
        Figure(fit.usual_error),
        Figure(fit.error),
        Figure(sizing.calibration.tolerance)
    );
    let result = PassResult::changed(1)
        .decision(DecisionRecord::new("parameters", parameters.to_string(), reason))
        .decision(DecisionRecord::new("ranges", ranges.to_string(), why));
    fit.room.lower(&mut compilation.program, &assigned.program, block, &parameters);
    let checks = Checks { limit: fit.room.limit, ..packing.checks };
    Packing { checks, ..(*packing).clone() }.store(compilation);
    if let Some(flooding) = fit.flooding {
        flooding.store(compilation);
    }
    compilation.workspace.insert(PARAMETERS, parameters.clone());
    Plan { parameters, keys, ranges, predicted_error: fit.usual_error, cost, residency }
        .store(compilation);
    Ok(result)
}

type Choice = (Fit, Ranges, &'static str);

const NO_PROOF: &str =
    "intervals prove no useful bound, so decryption refuses what leaves the planned ranges";
const DEAR_PROOF: &str =
    "a bound on the error of every input within the bounds would cost too much time";
const PROOF: &str = "every input within the bounds has room, and a bound on its error";

fn check_pinned(sizing: &Sizing<'_>, pinned: Parameters, packing: &Packing) -> Result<Choice> {
    let refuse = |message: String| {
        Err(Error::new(ErrorKind::Tolerance, message).at(&sizing.deepest).note(UNPIN))
    };
    // Insecure parameters were asked for by name, and only the default level gives way to that.
    if pinned.security().unwrap_or_default() < sizing.security {
        return refuse(format!(
            "{} is asked for, but the pinned parameters are {pinned}",
            sizing.security
        ));
    }
    if sizing.levels > pinned.levels() {
        return refuse(format!(
            "this operation needs level {}, but the pinned parameters have {}",
            sizing.levels,
            pinned.levels()
        ));
    }
    if sizing.bootstrap_slots.is_some() && pinned.bootstrapping().is_none() {
        return refuse("the program bootstraps, but the pinned parameters cannot".into());
    }
    if packing.slots > pinned.slots() {
        return refuse(format!(
            "the program needs {} slots, but the pinned parameters have {}",
            packing.slots,
            pinned.slots()
        ));
    }
    if sizing.switches_keys && pinned.special_primes().is_empty() {
        return refuse(
            "the program switches keys, but the pinned parameters have no special prime".into(),
        );
    }
    let fit = sizing.measure(pinned.clone(), Size::GUESS)?;
    if !sizing.is_met(&fit) {
        return Err(sizing.refusal(&fit, UNPIN));
    }
    let proved = sizing.proved().and_then(|proved| proved.measure(pinned, Size::GUESS).ok());
    Ok(match proved.filter(|proved| sizing.is_met(proved)) {
        Some(proved) => (proved, Ranges::Proved, PROOF),
        None => {
            (fit, Ranges::Measured, "the pinned parameters have room for data like the examples")
        }
    })
}

/// The fit in the first ring from `log_n` up where it is secure, or else the last one tried.
fn first_secure(sizing: &Sizing<'_>, log_n: u32, known: Option<Size>) -> Result<Fit> {
    let mut fit = sizing.fit(log_n, known)?;
    for larger in log_n + 1..=*SECURE_LOG_N.end() {
        if fit.parameters.security().is_some() || !sizing.is_met(&fit) {
            break;
        }
        let size = fit.size.moved(i64::from(larger - fit.parameters.log_n()));
        if larger == *SECURE_LOG_N.end()
            || sizing.parameters(larger, size.moved(-1))?.security().is_some()
        {
            fit = sizing.fit(larger, Some(size))?;
        }
    }
    Ok(fit)
}

fn search(sizing: &Sizing<'_>, log_n: u32, planned: Option<Size>) -> Result<Choice> {
    let is_usable = |fit: &Fit| sizing.is_met(fit) && fit.parameters.security().is_some();
    // The size that was planned for usually does, so it is tried with its spare bits first, which saves an estimate.
    let spared = planned.and_then(|size| roomier(sizing, log_n, size, SPARE_BITS));
    let is_spared = spared.is_some();
    let fit = spared.map_or_else(|| first_secure(sizing, log_n, planned), Ok)?;
    if let Some(size) = planned.filter(|size| !is_usable(&fit) && size.taper != Taper::NONE) {
        return search(sizing, log_n, Some(Size { taper: Taper::NONE, ..size }));
    }
    if !is_usable(&fit) {
        return Err(refusal(sizing, fit));
    }
    let (log_n, level) = (fit.parameters.log_n(), f64::from(fit.size.scale));
    let mut why = NO_PROOF;
    if let Some(proved) = sizing.proved() {
        why = DEAR_PROOF;
        let output = sizing.calibration.proved_output.unwrap_or(f64::INFINITY);
        let is_cheap = |other: &Fit| {
            let seconds = |fit: &Fit| sizing.seconds(&fit.parameters).unwrap_or(f64::INFINITY);
            other.parameters.log_q(0) <= fit.parameters.log_q(0) + level
                && seconds(other) <= CHEAP_SECONDS.max(CHEAP_FACTOR * seconds(&fit))
                && other.parameters.log_n() <= log_n.max(CHEAP_RING)
        };
        let may_be_cheap = output.log2() <= f64::from(fit.size.headroom) + level;
        let wider =
            may_be_cheap.then(|| first_secure(&proved, log_n, Some(fit.size)).ok()).flatten();
        if let Some(wider) = wider.filter(|wider| is_usable(wider) && is_cheap(wider)) {
            let spared = roomier(&proved, wider.parameters.log_n(), wider.size, 0);
            return Ok((spared.unwrap_or(wider), Ranges::Proved, PROOF));
        }
    }
    let spared = (!is_spared).then(|| roomier(sizing, log_n, fit.size, SPARE_BITS)).flatten();
    Ok((spared.unwrap_or(fit), Ranges::Measured, why))
}

/// The usable fit of `size` with as many spare bits of scale, and up to `headroom` more, as add no prime and no digit.
fn roomier(sizing: &Sizing<'_>, log_n: u32, size: Size, headroom: u32) -> Option<Fit> {
    let shape = |size: Size| {
        let parameters = sizing.parameters(log_n, size).ok()?;
        Some((
            (parameters.security()?, parameters.primes().len(), parameters.digits(0)),
            parameters,
        ))
    };
    // Those of a circuit are never free.
    let least = shape(size).filter(|_| sizing.bootstrap_slots.is_none())?.0;
    let free = |size: Size| Some((size, shape(size).filter(|found| found.0 == least)?.1));
    let roomy = free(Size { headroom: size.headroom + headroom, ..size }).or_else(|| free(size))?;
    let quieter = (1..=MOST_SPARE_SCALE).map_while(|bits| free(roomy.0.moved(bits.into())));
    let (size, parameters) = quieter.last().unwrap_or_else(|| roomy.clone());
    sizing.measure(parameters, size).ok().filter(|fit| sizing.is_met(fit))
}

/// Why no secure parameters meet the tolerance, given the last `fit`.
pub(super) fn refusal(sizing: &Sizing<'_>, fit: Fit) -> Error {
    let way_out = "Ask for a larger tolerance, or bring the values nearer to 1.";
    if fit.parameters.security().is_some() || !sizing.is_met(&fit) {
        return sizing.refusal(&fit, way_out);
    }
    let log_n = *SECURE_LOG_N.end();
    let secure = |scale| {
        let size = Size { scale, ..fit.size };
        Some((
            sizing
                .parameters(log_n, size)
                .ok()
                .filter(|parameters| parameters.security().is_some())?,
            size,
        ))
    };
    let best = (sizing.least_scale(log_n)..fit.size.scale).rev().find_map(secure);
    match best
        .and_then(|(parameters, size)| sizing.measure(parameters, size).ok())
        .filter(|best| best.error.is_finite() && !sizing.is_met(best))
    {
        Some(best) => sizing.refusal(&best, way_out),
        None => too_deep(sizing, fit.size.scale),
    }
}

/// The error for a program whose levels no ring holds at a scale of `scale` bits.
pub(super) fn too_deep(sizing: &Sizing<'_>, scale: u32) -> Error {
    let (levels, allowed) =
        (sizing.levels, max_log_qp(*SECURE_LOG_N.end(), sizing.security).unwrap_or(0));
    let message = format!(
        "this operation needs level {levels}, and {levels} levels of {scale} bits are past the {allowed} bits of the largest ring"
    );
    let way_out = if sizing.security == Security::default() {
        "Make the model shallower, or ask for a larger tolerance."
    } else {
        "Bootstrapping, which lifts that limit, is offered at 128-bit security alone."
    };
    Error::new(ErrorKind::Tolerance, message).at(&sizing.deepest).note(way_out)
}
