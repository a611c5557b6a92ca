//! Which scores the mask of a softmax hides, and how the guard makes sure that it does.
//!
//! Minus infinity hides any score. A finite `-m` hides one only while it leads the mean of its row's visible scores by
//! less than `m - 30`. That is proved from the bounds where it can be. Otherwise the lead, scaled so that `m - 30` lies
//! past the interval of the exponential, takes the slot that the hidden score leaves free there. The guard watches that
//! interval anyway, so the check costs nothing. A mask that the examples come near is only a number that is added.

use ndarray::Axis;
use ringfold_dialects::{Interval, tensor};
use ringfold_ir::Tensor;

use crate::goal::NARROW_MARGIN;
use crate::prepare::fold_masks::{LEAST_MASK, UNREACHABLE};

/// A score that is this far below the mean has under 1e-13 of the weight.
const NEGLIGIBLE: f64 = 30.0;
/// How far past the end of the exponential's interval a lead lies once it is no longer hidden.
const PAST_THE_END: f64 = 1.1;
/// A mask may mix sizes, such as a bias by distance with -1e9 for padding. Those from each of these on are tried in turn.
const THRESHOLDS: [f64; 4] = [LEAST_MASK, 4096.0, 16_777_216.0, f64::INFINITY];

/// One way to read a mask. Its tensors have the shape of the scores.
#[derive(Clone)]
pub(super) struct Hiding {
    axis: Axis,
    /// 1 for a visible score, and 0 for a hidden one.
    pub seen: Tensor,
    /// The mask where it hides nothing, and otherwise 0.
    pub bias: Tensor,
    /// For a hidden score that could come into view, its lead's share of the most that stays hidden, per unit; else 0.
    pub risk: Tensor,
}

impl Hiding {
    /// The distinct ways to read `mask`, from the one that hides most to the one that hides only minus infinity.
    pub(super) fn candidates(mask: &Tensor, axis: i64) -> Vec<Self> {
        let Some(axis) = tensor::axis(axis, mask.ndim()).map(Axis) else { return Vec::new() };
        let reading = |threshold: f64| {
            let each = |of: &dyn Fn(f64, bool) -> f64| {
                mask.mapv(|it| of(it, it > -threshold)).into_shared()
            };
            let is_sure = |it: f64, is_seen| is_seen || it <= -UNREACHABLE;
            Self {
                axis,
                seen: each(&|_, is_seen| f64::from(is_seen)),
                bias: each(&|it, is_seen| if is_seen { it } else { 0.0 }),
                risk: each(&|it, is_seen| {
                    if is_sure(it, is_seen) { 0.0 } else { PAST_THE_END / (-it - NEGLIGIBLE) }
                }),
            }
        };
        // Only minus infinity can hide a whole row.
        let leaves_rows = |threshold: &f64| {
            let tops = mask.fold_axis(axis, f64::NEG_INFINITY, |top, &it| top.max(it));
            tops.iter().all(|&top| top > -threshold || top == f64::NEG_INFINITY)
        };
        let mut ways = Vec::from_iter(THRESHOLDS.into_iter().filter(leaves_rows).map(reading));
        ways.dedup_by(|later, earlier| later.seen == earlier.seen);
        ways
    }

    /// The number of visible scores in each row, along an axis of extent 1.
    pub(super) fn counts(&self) -> Tensor {
        self.seen.sum_axis(self.axis).insert_axis(self.axis).into_shared()
    }

    /// The distances of the visible `scores` from their mean, and the largest share of its limit that a lead takes.
    pub(super) fn measure(&self, scores: &Tensor) -> (Interval, f64) {
        let biased = scores + &self.bias;
        let sums = (&biased * &self.seen).sum_axis(self.axis).insert_axis(self.axis);
        let leads = biased - sums / self.counts().mapv(|count| count.max(1.0));
        (Interval::of(&(&leads * &self.seen)), Interval::of(&(&leads * &self.risk)).magnitude())
    }

    /// Whether leads that take `share` of their limit on the examples stay within it with the margin.
    pub(super) fn bears(share: f64, margin: f64) -> bool {
        share * margin.min(NARROW_MARGIN) <= 1.0
    }

    /// Drops the risks that scores within an interval of `width` rule out, and gives that width with the bias.
    pub(super) fn settle(&mut self, width: f64) -> f64 {
        let width = width + Interval::of(self.bias.iter().chain(&[0.0])).width();
        self.risk.mapv_inplace(|risk| if risk * width > 1.0 { risk } else { 0.0 });
        width
    }
}
