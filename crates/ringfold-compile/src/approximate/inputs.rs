//! The bounds of the program's arguments, and the ranges that data like the examples gives each site.

use ringfold_dialects::Interval;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Error, Result, Tensor, Value};
use ringfold_plan::coarse;

use super::site::Site;
use crate::analyses::range::{ValueRanges, measure_ranges};
use crate::analyses::shapes::Shapes;
use crate::goal::probes::faintly_lit;
use crate::goal::{Calibration, Goal};

/// A site that the examples show fewer numbers than this gets more than the margin.
const FEW_NUMBERS: usize = 32;
/// A faint pixel that widens a range more than this, as one over its deviation of 0 does, is left to the guard.
const MOST_LIT_GROWTH: f64 = 8.0;

/// The arguments of the program and their bounds, which sites narrow unless the user has declared them.
#[derive(Clone)]
pub(super) struct Inputs {
    pub calibration: Calibration,
    values: Vec<Value>,
    declared: Vec<bool>,
}

impl Inputs {
    pub(super) fn new(compilation: &Compilation, calibration: &Calibration) -> Result<Self> {
        let (program, goal) = (&compilation.program, Goal::of(compilation));
        let is_declared =
            |name: &String| goal.iter().flat_map(|goal| &goal.ranges).any(|range| range.0 == *name);
        Ok(Self {
            calibration: calibration.clone(),
            values: program.arguments(program.single_block(compilation.entry())?).to_vec(),
            declared: calibration.names.iter().map(is_declared).collect(),
        })
    }

    /// The bounds that the user has declared for `value`, if it is such an argument.
    fn declared(&self, value: Value) -> Option<Interval> {
        let index = self.values.iter().position(|&argument| argument == value)?;
        self.declared[index].then(|| self.calibration.bounds[index])
    }

    /// If `value` is an argument, makes encryption refuse it outside `range`.
    pub(super) fn narrow(&mut self, value: Value, range: Interval) {
        if let Some(index) = self.values.iter().position(|&argument| argument == value) {
            self.calibration.bounds[index] = overlap(self.calibration.bounds[index], range);
        }
    }

    /// Refuses all sites whose arguments leave their domains, and narrows bounds that the margin took out of one.
    ///
    /// What is `seen` of an argument is rounded, since its bounds will follow from that.
    pub(super) fn keep_in_domains(&mut self, sites: &[Site], seen: &mut ValueRanges) -> Result<()> {
        let check = |site: &Site| match self.declared(site.argument) {
            Some(range) => site.check_domain(range, "its declared range is"),
            None => site.check_domain(range_of(seen, site), "the examples give it"),
        };
        Error::all(sites.iter().filter_map(|site| check(site).err()))?;
        for site in sites {
            let Some(index) = self.values.iter().position(|&argument| argument == site.argument)
            else {
                continue;
            };
            if self.declared[index] {
                continue;
            }
            let rounded = coarse::outwards(range_of(seen, site));
            let rounded = overlap(rounded, self.calibration.bounds[index]);
            if all_admit(sites, site.argument, rounded) {
                seen.insert(site.argument, rounded);
            }
            if site.may_end_near(self.calibration.bounds[index]) {
                let seen = range_of(seen, site);
                let range = site.grounded(site.widened(seen, self.calibration.margin), seen);
                self.narrow(site.argument, range);
            }
        }
        Ok(())
    }

    /// Adds to what is `seen` at the sites the effect of pixels that the examples leave dark, unless it is vast.
    pub(super) fn allow_dark_pixels(
        &self,
        compilation: &Compilation,
        sites: &[Site],
        seen: &mut ValueRanges,
    ) {
        let calls = if sites.is_empty() { Vec::new() } else { faintly_lit(&self.calibration) };
        // A user's function may refuse them, and they then add nothing.
        let lit = (!calls.is_empty()).then(|| measure_ranges(compilation, &calls).ok()).flatten();
        for (site, lit) in
            sites.iter().filter_map(|it| Some((it, lit.as_ref()?.get(&it.argument)?)))
        {
            let (dark, both) = (range_of(seen, site), range_of(seen, site).hull(*lit));
            if both.width() <= MOST_LIT_GROWTH * dark.width()
                && all_admit(sites, site.argument, both)
            {
                seen.insert(site.argument, both);
            }
        }
    }

    /// For each site, the arguments that data like the examples may give it.
    pub(super) fn measured_ranges(
        &self,
        compilation: &Compilation,
        shapes: &Shapes,
        sites: &[Site],
        seen: &ValueRanges,
        varied: impl Iterator<Item = Vec<Tensor>>,
    ) -> Vec<Interval> {
        let Calibration { examples, margin, .. } = &self.calibration;
        let is_scarce = |site: &Site| {
            let elements: usize = shapes.shape(site.argument).unwrap_or_default().iter().product();
            site.is_defined_everywhere() && elements * examples.len() < FEW_NUMBERS
        };
        // Variations may be refused by a user's function, and then add nothing.
        let wider = sites
            .iter()
            .any(is_scarce)
            .then(|| measure_ranges(compilation, &Vec::from_iter(varied)).ok())
            .flatten()
            .unwrap_or_default();
        let range = |site: &Site| {
            let range = site.widened(range_of(seen, site), *margin);
            if !is_scarce(site) {
                return range;
            }
            // A few numbers say little of the sign or the size of the next.
            let varied = wider.get(&site.argument).filter(|range| range.is_finite());
            let reach =
                range.magnitude().max(varied.map_or(0.0, |range| range.magnitude() * margin / 2.0));
            Interval { low: -reach, high: reach }
        };
        sites
            .iter()
            .map(|site| {
                self.declared(site.argument).or(site.given_range).unwrap_or_else(|| range(site))
            })
            .collect()
    }
}

/// Whether every one of `sites` that takes `argument` is finite on all of `range`.
fn all_admit(sites: &[Site], argument: Value, range: Interval) -> bool {
    sites.iter().all(|site| site.argument != argument || site.admits(range))
}

pub(super) fn range_of(ranges: &ValueRanges, site: &Site) -> Interval {
    ranges.get(&site.argument).copied().unwrap_or(Interval::ALL)
}

/// The part of `range` within `limits`.
pub(super) fn overlap(range: Interval, limits: Interval) -> Interval {
    let within = |end: f64| end.max(limits.low).min(limits.high);
    Interval { low: within(range.low), high: within(range.high) }
}
