//! About how long a program will take with given fits, before it is packed: in one ring, or with bootstraps.
//!
//! Without bootstraps a level makes all earlier work slower and may need a larger ring, so shallow fits win. With them a
//! level costs only its share of a bootstrap, so fits of few products win. Times are in transforms of one coefficient.

use std::sync::Arc;

use ringfold_ckks::{Parameters, SECURE_LOG_N, Security, max_log_qp};
use ringfold_dialects::tensor;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, Op, OpRef};
use rustc_hash::FxHashMap;

use super::polynomials::{Cost, Fit, Prices};
use super::site::Site;
use crate::analyses::depth::rough_depths;
use crate::analyses::shapes::Shapes;
use crate::goal::{Batch, Goal, MOST_PLAIN_DEPTH};

/// The bits of a level and of a special prime, and the key switches of a linear layer.
const LEVEL_BITS: f64 = 32.0;
const SPECIAL_BITS: f64 = 45.0;
const LAYER_WORK: f64 = 12.0;
/// A bootstrap's ring, its transforms of one limb, the levels that it gives, and the special primes beside them.
const BOOTSTRAP_RING: u32 = 16;
const BOOTSTRAP_TRANSFORMS: f64 = 6500.0;
const BOOTSTRAP_LEVELS: f64 = 13.0;
const BOOTSTRAP_SPECIALS: f64 = 10.0;
/// Few functions in a deep network take fewer levels than this.
const USUAL_DEPTH: usize = 5;
/// The slots of a ring that holds a function of a high degree.
const USUAL_SLOTS: usize = 1 << 13;

const fn prices(level: f64, longest: usize) -> Prices {
    Prices { level, longest }
}

/// For plans without bootstraps, for plans with them, and for pinned parameters, whose levels are all that there are.
const PLAIN: [Prices; 2] = [prices(12.0, usize::MAX), prices(48.0, usize::MAX)];
const BOOTSTRAPPED: Prices = prices(7.0, 10);
const PINNED: [Prices; 2] = [prices(1e4, usize::MAX), prices(7.0, 7)];

pub(super) struct Timing<'a> {
    compilation: &'a Compilation,
    block: Block,
    shapes: &'a Shapes,
    sites: &'a [Site],
    goal: Arc<Goal>,
}

impl<'a> Timing<'a> {
    pub(super) fn new(
        compilation: &'a Compilation,
        block: Block,
        shapes: &'a Shapes,
        sites: &'a [Site],
    ) -> Self {
        Self { compilation, block, shapes, sites, goal: Goal::of(compilation).unwrap_or_default() }
    }

    /// The slots that the first operand of `op` takes, with all samples of a run.
    fn slots(&self, op: OpRef<'_>) -> usize {
        let (Batch::Size(lanes) | Batch::Rows(lanes)) = self.goal.batch;
        let shape = op.operands().first().and_then(|&it| self.shapes.shape(it)).unwrap_or_default();
        shape.iter().product::<usize>().next_power_of_two().saturating_mul(lanes.max(1))
    }

    /// The parameters whose levels are all that there are. Kept keys first get the fits of a free plan, which they were made for.
    fn tight_parameters(&self) -> Option<&Parameters> {
        let is_tight = self.goal.parameters.is_some() || !self.goal.has_usual_fits();
        self.goal.fixed_parameters().filter(|_| is_tight)
    }

    /// About how often the slots will hold the argument of `site`.
    pub(super) fn copies(&self, site: &Site) -> usize {
        let slots = self.tight_parameters().map_or(USUAL_SLOTS, |pinned| pinned.slots());
        (slots / self.slots(self.compilation.program.op(site.op))).max(1)
    }

    /// The prices under which fits are worth choosing.
    pub(super) fn prices(&self) -> Vec<Prices> {
        if self.tight_parameters().is_some() {
            return vec![PINNED[usize::from(self.goal.may_bootstrap())]];
        }
        let usual = Cost { depth: USUAL_DEPTH, ..Cost::default() };
        let depth = self.steps(std::iter::repeat(usual)).iter().map(|step| step.1).max();
        match self.goal.may_bootstrap() {
            true if depth > Some(MOST_PLAIN_DEPTH) => vec![BOOTSTRAPPED],
            true => [&PLAIN[..], &[BOOTSTRAPPED]].concat(),
            false => PLAIN.into(),
        }
    }

    /// The cost of each operation that takes levels, the depth after it, and its slots.
    fn steps(&self, of_sites: impl Iterator<Item = Cost>) -> Vec<(Cost, usize, usize)> {
        let costs: FxHashMap<Op, Cost> =
            self.sites.iter().map(|site| site.op).zip(of_sites).collect();
        let program = &self.compilation.program;
        let depths = rough_depths(program, self.block, |op| Some(costs.get(&op.id())?.depth));
        let step = |op: OpRef<'_>| {
            let layer = Cost { depth: 1, work: LAYER_WORK, longest: 1 };
            let is_layer = [tensor::LINEAR, tensor::MATMUL, tensor::CONV].contains(&op.name());
            let cost = costs.get(&op.id()).copied().or(is_layer.then_some(layer))?;
            Some((cost, *depths.get(op.results().first()?)?, self.slots(op)))
        };
        program.ops(self.block).filter_map(step).collect()
    }

    /// The time with `fits` for the sites.
    pub(super) fn time(&self, fits: &[Arc<Fit>]) -> f64 {
        let steps = self.steps(fits.iter().map(|fit| fit.cost));
        let levels = steps.iter().map(|step| step.1).max().unwrap_or(0) as f64;
        let switch = |level: f64, specials: f64| {
            (level + 2.0 + specials) * (((level + 2.0) / specials).ceil() + 2.0)
        };
        let total = |log_n: u32, of_tile: &dyn Fn(Cost, f64) -> f64| {
            let each = steps.iter().map(|&(cost, depth, slots)| {
                slots.div_ceil(1 << (log_n - 1)) as f64 * of_tile(cost, levels - depth as f64)
            });
            each.sum::<f64>() * f64::from(log_n << log_n)
        };
        let plain = |log_n: u32, security: Security| {
            let spare = f64::from(max_log_qp(log_n, security)?) - LEVEL_BITS * (levels + 1.0);
            let specials = (spare / SPECIAL_BITS).min(levels / 2.0 + 1.0);
            let work = |cost: Cost, left: f64| {
                cost.work * switch(left + 0.6 * cost.depth as f64, specials)
            };
            (specials >= 1.0).then(|| total(log_n, &work))
        };
        let bootstrapped = total(BOOTSTRAP_RING, &|cost, _| {
            cost.work * switch(0.6 * BOOTSTRAP_LEVELS, BOOTSTRAP_SPECIALS)
                + cost.depth as f64 / BOOTSTRAP_LEVELS * BOOTSTRAP_TRANSFORMS
        });
        let fits_between = fits.iter().all(|fit| fit.cost.longest as f64 <= BOOTSTRAP_LEVELS);
        let bootstrapped = (self.goal.may_bootstrap() && fits_between).then_some(bootstrapped);
        let plain = SECURE_LOG_N.filter_map(|log_n| plain(log_n, self.goal.security));
        // Of plans that fit no ring, the shallowest comes nearest.
        plain.chain(bootstrapped).fold(levels * 1e30, f64::min)
    }
}
