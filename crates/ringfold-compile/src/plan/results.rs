//! The room that results need in the modulus, and the lowest level that has it, so that the server sends little back.
//!
//! Only a result's own size decides whether it wraps, since all else is exact modulo the modulus. Either there is room
//! for the bound that intervals prove, or the client refuses results past a limit that lies so far under the room that a
//! wrap lands within it once in 2^[`WRAP_BITS`] times.

use ringfold_ckks::{Needs, Parameters};
use ringfold_dialects::{ckks, is_secret};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, Builder, Program, Result};
use ringfold_plan::{Checks, Packing, Replies, Tile, WRAP_BITS, coarse};

use crate::analyses::CkksState;
use crate::analyses::periods::periods;
use crate::goal::{Calibration, Goal};
use crate::noise::{Estimate, tail};
use crate::pack::OwnSlots;
use crate::schedule::place_guard::FlatTerms;

/// The fewest bits between the limit and the room.
const LEAST_SPARE_BITS: f64 = 2.0;
/// The least room of the guard, which is refused long before.
const GUARD_ROOM: f64 = 8.0;
/// The most error that a compact reply adds to a guard and to a label.
const GUARD_ERROR: f64 = 0.1;
const LABEL_ERROR: f64 = 0.1;
/// A guard that only just passes is this many times as noisy as on the probes, which stop short of that.
const GUARD_STEEPENING: f64 = 32.0;

/// What the results of a plan may be.
#[derive(Clone, Copy)]
pub(super) struct Room {
    /// The largest size of a slot that is not refused. A proved plan has none.
    pub(super) limit: f64,
    /// The size that the modulus must hold.
    needed: f64,
    /// The same, as coarse as the limit, since a client file shows it.
    announced: f64,
    /// The size that it must hold of the guard, if there is one.
    guard: Option<f64>,
}

impl Room {
    /// For all arguments within the bounds if `is_proved`. `largest` is the largest slot that the probes gave.
    pub(super) fn new(
        packed: &Compilation,
        calibration: &Calibration,
        is_proved: bool,
        largest: f64,
    ) -> Self {
        let Calibration { proved_output, limit, tolerance, .. } = *calibration;
        let packing = Packing::of(packed);
        let tolerance = if calibration.labels.is_empty() {
            tolerance
        } else {
            tolerance + 2.0 * Checks::GUARD_MASK
        };
        // A user's own operation may leave anything in the padding.
        let bound = proved_output.map_or(f64::INFINITY, |bound| bound.max(largest) + tolerance);
        let exact = bound.min(limit.max(largest) + tolerance);
        let limit = if is_proved { f64::INFINITY } else { coarse::up(exact) };
        let tiles = packing
            .iter()
            .flat_map(|it| &it.outputs)
            .flat_map(|output| output.tiles.iter().flatten());
        // Each coefficient that wraps must land in range by a chance of its own.
        let coefficients = tiles.map(Tile::least_period).min().unwrap_or(1);
        let spare = (WRAP_BITS / coefficients as f64).max(LEAST_SPARE_BITS);
        let checks = packing.as_ref().map(|packing| packing.checks).unwrap_or_default();
        let flat = FlatTerms::of(packed).map_or(0.0, |terms| terms.0);
        let guard = checks.guard.map(|_| GUARD_ROOM.max((2.0 * flat).log2().ceil().exp2()));
        // Near ties are everyday inputs, and even one other sample must show that such a tie has not spoiled it.
        let is_pinned = Goal::of(packed).is_some_and(|goal| goal.parameters.is_some());
        if checks.has_gaps && packing.is_some_and(|it| it.lanes > 1) && !is_pinned {
            let needed = limit * WRAP_BITS.exp2();
            return Self { limit, needed, announced: needed, guard };
        }
        let [needed, announced] =
            [bound, bound.log2().ceil().exp2()].map(|it| it.min(limit * spare.exp2()));
        Self { limit, needed, announced, guard }
    }

    /// The index, the depth and the scale of each secret result, and the size that it needs room for.
    fn results(self, assigned: &Program, block: Block) -> Vec<(usize, usize, f64, f64)> {
        let types: Vec<_> =
            assigned.last_op(block).into_iter().flat_map(|end| end.operand_types()).collect();
        let result = |(index, ty): (usize, &&ringfold_ir::Type)| {
            let CkksState { depth, scale, .. } = CkksState::of(ty);
            let guard = self.guard.filter(|_| index + 1 == types.len());
            Some((index, depth?, scale?, guard.unwrap_or(self.needed)))
        };
        types.iter().enumerate().filter(|(_, ty)| is_secret(ty)).filter_map(result).collect()
    }

    /// The most bits that a result of `assigned` lacks; 0 or less if all have room.
    pub(super) fn shortfall(
        self,
        assigned: &Program,
        block: Block,
        parameters: &Parameters,
    ) -> f64 {
        let lacking = |(_, depth, scale, size): (_, _, f64, f64)| {
            (2.0 * size * scale).log2() - parameters.log_q(depth)
        };
        self.results(assigned, block).into_iter().map(lacking).fold(f64::NEG_INFINITY, f64::max)
    }

    /// What a client needs of each result of `block`. The noise of sending it has `deviation`.
    pub(super) fn replies(
        self,
        (compilation, block): (&Compilation, Block),
        parameters: &Parameters,
        (estimate, deviation): (&Estimate, f64),
    ) -> Result<Replies> {
        let tail = tail(parameters);
        let (program, packing) = (&compilation.program, Packing::of(compilation));
        let (Some(packing), Some(end)) = (packing, program.last_op(block)) else {
            return Ok(Replies(Vec::new()));
        };
        let (periods, mut owners) = (periods(program, block, &packing)?, packing.owners());
        let guard_noise = (GUARD_STEEPENING * estimate.overload).min(1.0)
            * (Checks::GUARD_THRESHOLD - Checks::GUARD_MASK)
            / 2.0;
        let reply = |result| {
            let owner = owners.next();
            let tile = owner.and_then(|owner| owner.tiles.as_ref()?.first());
            let least = tile.map(|tile| tile.period() * packing.lanes).or(packing.checks.guard);
            let period = periods.get(result).filter(|_| OwnSlots::of(compilation).is_none());
            let period =
                period.zip(least).map_or(parameters.slots(), |(&own, least)| own.max(least));
            let (size, noise, deviation) = match owner {
                None => (self.guard.unwrap_or(GUARD_ROOM), guard_noise, GUARD_ERROR / tail),
                Some(owner) if owner.is_label => {
                    (self.announced, estimate.noise, LABEL_ERROR / tail)
                }
                Some(_) => (self.announced, estimate.noise, deviation),
            };
            // Spare room keeps a sample that overflows from spoiling its neighbours.
            let size = if packing.lanes > 1 { f64::INFINITY } else { size };
            Needs { period, size, noise: noise / tail, deviation }
        };
        Ok(Replies(end.operands().iter().map(reply).collect()))
    }

    /// Lowers the results of `block`. `assigned` is a copy of `program` that has its states.
    pub(super) fn lower(
        self,
        program: &mut Program,
        assigned: &Program,
        block: Block,
        parameters: &Parameters,
    ) {
        let Some(end) = assigned.last_op(block) else { return };
        for (index, depth, scale, size) in self.results(assigned, block) {
            let has_room =
                |&depth: &usize| (2.0 * size.max(1.0) * scale).log2() < parameters.log_q(depth);
            if let Some(lowest) = (depth + 1..=parameters.levels()).rfind(has_room) {
                let result = program.op(end.id()).operands()[index];
                let switch = ckks::mod_switch(result, lowest)
                    .location(program.value_location(result).clone());
                let ty = program.type_of(result).clone();
                let lowered = Builder::before(program, end.id()).value(switch, ty);
                program.set_operand(end.id(), index, lowered);
            }
        }
    }
}
