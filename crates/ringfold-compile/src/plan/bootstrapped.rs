//! The quickest plan with bootstraps: its ring, and the levels between two of them.
//!
//! More levels make bootstraps fewer and each one slower. The precision that the tolerance needs decides how many the
//! security budget leaves, and is known only once bootstraps are placed, so the two are found in turn.

use ringfold_ckks::{Parameters, SECURE_LOG_N};
use ringfold_ir::Result;
use ringfold_plan::{Packing, cost};

use super::bit_widths::BitWidths;
use super::candidate::{Candidate, Priced, lowered};
use super::choose_ring::RingSearch;
use super::select_parameters::{refusal, too_deep};
use crate::analyses::shapes::Shapes;
use crate::pack::Target;
use crate::schedule::place_bootstraps::cuts::Cuts;
use crate::schedule::place_bootstraps::graph::{self, Node};
use crate::schedule::place_bootstraps::place_bootstraps;

/// The least ring that bootstraps securely.
const LEAST_RING: u32 = 16;
/// No bootstrap there costs less, in transforms of one limb.
const LEAST_BOOTSTRAP: f64 = 2500.0;
/// Bootstraps have large keys, so a plan with them must take at most this share of the time of one without.
const ADVANTAGE: f64 = 0.75;
const MOST_ROUNDS: usize = 4;
/// The guard of a bootstrap takes up to this many.
const GUARD_LEVELS: usize = 4;
/// No more levels than this lie between two bootstraps.
const MOST_LEVELS: usize = 64;

impl RingSearch<'_> {
    /// The plan for `lanes`, if there is one whose run is clearly quicker than `limit` seconds.
    pub(super) fn bootstrapped(&mut self, lanes: usize, limit: f64) -> Result<Option<Priced>> {
        let placer = place_bootstraps();
        let Some(cut) = self.passes.iter().position(|pass| pass.name() == placer.name()) else {
            return Ok(None);
        };
        let (packing_passes, later) = self.passes.split_at(cut);
        // What a plan with no bootstraps needs says little of one with them.
        let mut known = self.bootstrapped_widths;
        let mut fault = None;
        for log_n in LEAST_RING..=*SECURE_LOG_N.end() {
            if cost::seconds_in(log_n, LEAST_BOOTSTRAP) >= ADVANTAGE * limit {
                break;
            }
            let target = Target { memo: Some(self.memo.clone()), ..Target::new(log_n, lanes) };
            let packed = lowered(self.source, packing_passes, target.clone())?;
            let block = packed.program.single_block(packed.entry())?;
            let Some(packing) = Packing::of(&packed) else { return Ok(None) };
            let Some(nodes) = graph::read(&packed.program, block, &Shapes::of(&packed)?, &packing)?
            else {
                return Ok(None);
            };
            for _ in 0..MOST_ROUNDS {
                let widths = known.unwrap_or(BitWidths::GUESS);
                let Some((transforms, parameters)) = quickest(&nodes, log_n, packing.slots, widths)
                else {
                    break;
                };
                if cost::seconds_in(log_n, transforms) >= ADVANTAGE * limit {
                    return Ok(None);
                }
                let candidate = Candidate::new(
                    &packed,
                    later,
                    Target { bootstrapping: Some(parameters), ..target.clone() },
                )?;
                let search = self.parameter_search(&candidate)?;
                if search.bootstrap_slots.is_none() {
                    return Ok(None);
                }
                let fit = search.fit(log_n, known)?;
                if !search.is_met(&fit) {
                    return Err(refusal(&search, fit));
                }
                known = Some(fit.widths);
                if fit.parameters.security().is_some() {
                    (self.known, self.bootstrapped_widths) = ((log_n, vec![fit.widths]), known);
                    return self.price(&candidate);
                }
                fault = Some(too_deep(&search, fit.widths.scale));
                if fit.widths == widths {
                    break;
                }
            }
            known = Some(known.unwrap_or(BitWidths::GUESS).moved(1));
        }
        fault.map_or(Ok(None), Err)
    }
}

/// The secure parameters of `widths` under which the cuts of `nodes` cost least, and that cost.
fn quickest(
    nodes: &[Node],
    log_n: u32,
    slots: usize,
    widths: BitWidths,
) -> Option<(f64, Parameters)> {
    let secure = |levels| widths.bootstrapping(log_n, levels, slots).build().ok();
    let counts = Vec::from_iter(1..=MOST_LEVELS);
    let mut levels = counts.partition_point(|&levels| secure(levels).is_some());
    let mut best: Option<(f64, Parameters)> = None;
    // Fewer levels leave room for more special primes. Cuts that use fewer are costed again with those.
    while let Some(parameters) = secure(levels).filter(|_| levels > 0) {
        let Some(cuts) = Cuts::new(nodes, &parameters, levels) else { break };
        let used = cuts.needs(nodes, |_| [0; 2], false).levels();
        if levels < used.max(GUARD_LEVELS) {
            break;
        }
        if best.as_ref().is_some_and(|best| 1.15 * best.0 < cuts.cost) {
            break;
        }
        if best.as_ref().is_none_or(|best| cuts.cost <= best.0) {
            best = Some((cuts.cost, parameters));
        }
        levels = used.max(GUARD_LEVELS).min(levels - 1);
    }
    best
}
