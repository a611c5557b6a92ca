//! What the fits can cause at most, for any input that is not refused: every error at its largest, and all of one sign.

use std::sync::Arc;

use ringfold_dialects::Interval;
use ringfold_ir::{Block, Program};

use super::disturbed::NUDGE;
use super::experiment::Effect;
use super::polynomials::Fit;
use super::site::{Placement, Site};
use super::watching::Sides;
use crate::analyses::deviation::{Inexact, deviations, steepest};
use crate::analyses::range::Proof;

pub(super) struct WorstCase<'a> {
    program: &'a Program,
    block: Block,
    proof: &'a Proof,
    sites: &'a [Site],
    placements: &'a [Placement],
    sides: &'a [Sides],
    slopes: Vec<f64>,
}

impl<'a> WorstCase<'a> {
    pub(super) fn new(
        (program, block): (&'a Program, Block),
        proof: &'a Proof,
        sites: &'a [Site],
        (placements, sides): (&'a [Placement], &'a [Sides]),
    ) -> Self {
        let slope = |(site, placement): (&Site, &Placement)| {
            steepest(placement.fitted, |points| site.function.values(points).ok())
        };
        let slopes = sites.iter().zip(placements).map(slope).collect();
        Self { program, block, proof, sites, placements, sides, slopes }
    }

    /// The effect of each site for an error of 1, if all are bounded.
    pub(super) fn gains(&self) -> Option<Vec<Effect>> {
        let gain = |site: usize| {
            let nudge = NUDGE * self.placements[site].span;
            let Effect { output, drift } =
                self.effect(|other| if other == site { nudge } else { 0.0 });
            (output + drift)
                .is_finite()
                .then(|| Effect { output: output / nudge, drift: drift / nudge })
        };
        (0..self.sites.len()).map(gain).collect()
    }

    pub(super) fn of(&self, fits: &[Arc<Fit>]) -> Effect {
        self.effect(|site| self.placements[site].scale * fits[site].error)
    }

    fn effect(&self, error: impl Fn(usize) -> f64) -> Effect {
        let function = |(index, site): (usize, &Site)| {
            let result = self.program.op(site.op).results()[0];
            (result, Inexact { slope: self.slopes[index], error: error(index) })
        };
        let functions = self.sites.iter().enumerate().map(function).collect();
        let Some(moved) = deviations(self.program, self.block, self.proof, &functions) else {
            return Effect { output: f64::INFINITY, drift: 0.0 };
        };
        let most = |value| moved.get(value).map_or(0.0, |by| Interval::of(by).magnitude());
        let drifts =
            self.sites.iter().zip(self.placements).zip(self.sides).map(|((site, at), sides)| {
                2.0 * most(&site.argument) / at.fitted.width() / sides.least_room()
            });
        let results = self.program.last_op(self.block).map_or(&[][..], |end| end.operands());
        Effect {
            output: results.iter().map(most).fold(0.0, f64::max),
            drift: drifts.fold(0.0, f64::max),
        }
    }
}
