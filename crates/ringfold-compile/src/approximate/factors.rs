//! Watches the secret factors that multiply the error of an approximation.
//!
//! In `a * tanh(b)` the error and the noise of the fit grow with `a`, and the result need not: it is small wherever
//! `tanh(b)` is. So the guard watches each factor that the bounds allow to be far larger than on the examples.

use ringfold_dialects::Interval;
use ringfold_dialects::tensor::Operation;
use ringfold_ir::{Block, Op, Program, Value};
use rustc_hash::FxHashSet;

use super::site::Site;
use super::watch::{OPERAND_WATCH, WATCHED_OPERAND, Watch};
use crate::analyses::range::{Proof, ValueRanges};
use crate::analyses::shapes::Shapes;

/// A factor's edge lies this many times as far out as the margin puts a function's.
const EXTRA_MARGIN: f64 = 1.5;
/// A factor is watched if it can reach this many times its edge. The second is for one whose term is costly: it follows
/// a function itself, and so may take levels that the program does not have, or it would cost the plan its proof.
const LEAST_EXCESS: [f64; 2] = [1.5, 6.0];

/// A product, one of its operands, and the watch on that.
pub(super) struct Factor {
    op: Op,
    index: usize,
    watch: Watch,
}

impl Factor {
    /// All that need a watch in `block`, where values span `seen` on the examples.
    pub(super) fn find(
        (program, block, shapes): (&Program, Block, &Shapes),
        sites: &[Site],
        (seen, proof): (&ValueRanges, &Proof),
        (margin, may_be_proved): (f64, bool),
    ) -> Vec<Self> {
        let sites: FxHashSet<Op> = sites.iter().map(|site| site.op).collect();
        let (mut inexact, mut factors) = (FxHashSet::<Value>::default(), Vec::new());
        for op in program.ops(block) {
            if sites.contains(&op.id()) || op.operands().iter().any(|it| inexact.contains(it)) {
                inexact.extend(op.results());
            }
            let (Ok(Operation::Multiply | Operation::Matmul), &[a, b]) =
                (Operation::of(op), op.operands())
            else {
                continue;
            };
            let factor = |(index, (own, other)): (usize, (Value, Value))| {
                let seen = seen.get(&own)?.magnitude();
                let reach = proof.range(own).map_or(f64::INFINITY, Interval::magnitude);
                let edge = EXTRA_MARGIN * margin * seen;
                let is_dear = may_be_proved || inexact.contains(&own);
                let excess = reach / edge / LEAST_EXCESS[usize::from(is_dear)];
                let is_needed = own != other && shapes.is_secret(own) && inexact.contains(&other);
                let watch = Watch::around_zero(seen, edge, reach);
                (is_needed && seen > 0.0 && excess > 1.0)
                    .then_some((excess, Self { op: op.id(), index, watch }))
            };
            let both = [(a, b), (b, a)].into_iter().enumerate().filter_map(factor);
            factors.extend(both.max_by(|x, y| x.0.total_cmp(&y.0)).map(|(_, factor)| factor));
        }
        factors
    }

    /// Marks the product, and makes it the first operand if the order does not matter.
    pub(super) fn mark(&self, program: &mut Program) {
        if program.op(self.op).name() == ringfold_dialects::tensor::MATMUL {
            WATCHED_OPERAND.set(program.attributes_mut(self.op), self.index);
        } else {
            let mut operands = program.op(self.op).operands().to_vec();
            operands.swap(0, self.index);
            program.set_operands(self.op, &operands);
        }
        OPERAND_WATCH.set(program.attributes_mut(self.op), self.watch.numbers());
    }
}
