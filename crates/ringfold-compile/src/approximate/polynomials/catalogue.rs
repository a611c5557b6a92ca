//! The fits of one function by every approximation that suits it. Each is made when it is first asked for, and kept.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use ringfold_dialects::Interval;
use ringfold_ir::Result;

use super::composite::Composite;
use super::filtered::Filtered;
use super::goldschmidt::Goldschmidt;
use super::least_squares::LeastSquares;
use super::minimax::Minimax;
use super::newton::Newton;
use super::samples::Sampled;
use super::{Cost, Fit, Prices};

/// One way to approximate a function, in sizes from the roughest to the most accurate.
pub(crate) trait Approximation {
    /// What each size takes. The depths do not fall.
    fn costs(&self) -> Vec<Cost>;

    /// The fit of the size with this index.
    fn fit(&self, size: usize) -> Result<Fit>;

    /// Whether its levels tell its time well enough for a search that is limited only in depth, as that for a proof is.
    fn suits_limited_depth(&self) -> bool {
        true
    }
}

/// What is known of a function beside its values.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    Unknown,
    /// It is linear between its marks.
    PiecewiseLinear,
    /// It is this power of a number in this interval, for which [-1, 1] stands.
    Power(f64, Interval),
}

/// A function on [-1, 1].
pub(crate) struct TargetFunction {
    /// Its values at many points at once. They are finite, or the call fails.
    pub values: Box<dyn Fn(Vec<f64>) -> Result<Vec<f64>>>,
    /// Points, ascending, where something may happen that a grid would miss.
    pub marks: Vec<f64>,
    pub shape: Shape,
}

/// What a fit must achieve.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    /// The error of a fit, as it counts here.
    pub judge: &'a dyn Fn(&Fit) -> f64,
    pub error: f64,
    pub deepest: usize,
    pub prices: Prices,
    /// Whether to look at all sizes, and not only at the largest of each depth.
    pub trims: bool,
}

/// The approximations of one function.
pub(crate) struct Catalogue {
    approximations: Vec<(Box<dyn Approximation>, Vec<Cost>)>,
    has_kinks: bool,
    made: RefCell<BTreeMap<[usize; 2], Arc<Fit>>>,
}

impl Catalogue {
    /// For `target`, where the slots hold its argument `copies` times. Without `iterates`, every fit is made of series.
    pub(crate) fn of(mut target: TargetFunction, copies: usize, iterates: bool) -> Result<Self> {
        target.marks.retain(|mark| mark.abs() < 1.0);
        let has_kinks = target.shape == Shape::PiecewiseLinear && !target.marks.is_empty();
        let sampled = Rc::new(Sampled::new(target, copies)?);
        let mut all: Vec<Box<dyn Approximation>> = Vec::new();
        if has_kinks {
            all.push(Box::new(LeastSquares(sampled.clone())));
            all.push(Box::new(Filtered(sampled.clone())));
            all.push(Box::new(Composite(sampled.clone())));
        }
        if let Shape::Power(power, range) = sampled.target.shape
            && iterates
        {
            all.extend(Goldschmidt::new(power, range).map(|it| Box::new(it) as _));
            all.extend(Newton::new(power, range).map(|it| Box::new(it) as _));
        }
        // It takes the longest to fit, so it comes when the others have set a price to beat.
        all.push(Box::new(Minimax(sampled)));
        Ok(Self { has_kinks, ..Self::new(all) })
    }

    pub(crate) fn new(all: Vec<Box<dyn Approximation>>) -> Self {
        let priced = all.into_iter().map(|own| {
            let costs = own.costs();
            (own, costs)
        });
        Self { approximations: priced.collect(), has_kinks: false, made: RefCell::default() }
    }

    /// The roughest fit of the last approximation.
    pub(crate) fn first(&self) -> Result<Arc<Fit>> {
        self.fit(self.approximations.len() - 1, 0)
    }

    /// The fit of the lowest price that meets `request`, if one costs less than `price`.
    pub(crate) fn cheapest(
        &self,
        request: Request<'_>,
        mut price: f64,
    ) -> Result<Option<Arc<Fit>>> {
        let Request { judge, error, deepest, prices, trims } = request;
        let mut best = None;
        for (kind, (approximation, costs)) in self.approximations.iter().enumerate() {
            if deepest < usize::MAX && !approximation.suits_limited_depth() {
                continue;
            }
            let ends_depth =
                |size: usize| costs.get(size + 1).is_none_or(|next| next.depth > costs[size].depth);
            let is_open = |&size: &usize| {
                let cost = costs[size];
                (trims || ends_depth(size))
                    && cost.depth <= deepest
                    && (!self.has_kinks || cost.longest <= prices.longest)
                    && prices.of(cost) < price
            };
            let Some(last) = (0..costs.len()).rfind(is_open) else { continue };
            let (mut low, mut high) = (0, None);
            for size in (0..=last).filter(|&size| size == last || ends_depth(size)) {
                let fit = self.fit(kind, size)?;
                high = (judge(&fit) <= error).then_some(size);
                if high.is_some() || fit.is_exact {
                    break;
                }
                low = size + 1;
            }
            let Some(mut high) = high else { continue };
            while trims && low < high {
                let middle = low.midpoint(high);
                match judge(&*self.fit(kind, middle)?) <= error {
                    true => high = middle,
                    false => low = middle + 1,
                }
            }
            // A larger size costs less where it can be evaluated side by side.
            let by_price =
                |a: &usize, b: &usize| prices.of(costs[*a]).total_cmp(&prices.of(costs[*b]));
            let Some(size) = (high..=last).filter(is_open).min_by(by_price) else { continue };
            let fit = self.fit(kind, size)?;
            if judge(&fit) <= error {
                (price, best) = (prices.of(fit.cost), Some(fit));
            }
        }
        Ok(best)
    }

    fn fit(&self, kind: usize, size: usize) -> Result<Arc<Fit>> {
        if let Some(known) = self.made.borrow().get(&[kind, size]) {
            return Ok(known.clone());
        }
        let (approximation, costs) = &self.approximations[kind];
        let made = Arc::new(Fit { cost: costs[size], ..approximation.fit(size)? });
        self.made.borrow_mut().insert([kind, size], made.clone());
        Ok(made)
    }
}
