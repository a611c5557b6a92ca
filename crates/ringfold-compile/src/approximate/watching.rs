//! Which ends of a site's interval the guard must watch, and what it then lets through.
//!
//! All numbers here are on the scale on which the fitted interval is [-1, 1].

use ringfold_dialects::Interval;

use super::site::{Placement, Site};
use super::watch::{QUIET_SHARE, Watch};

/// Where there is no margin, the edge lies this share of the way from the examples to the end of the fit.
const INTO_PADDING: f64 = 0.75;
/// The guard may be raised from this share of the way from the examples to the edge, and mostly is by the second.
const SURELY_PASSED: f64 = 0.7;
const PROBED: f64 = 0.85;
/// No padding is possible at the end of a domain, but this little beyond it no series has grown yet.
const LEAST_ROOM: f64 = 1.0 / (1 << 23) as f64;

/// One end of an interval, with distances counted towards it.
#[derive(Clone, Copy)]
struct Side {
    /// How far the examples go.
    seen: f64,
    /// How far an argument can go that is not refused.
    edge: f64,
    is_watched: bool,
}

/// The lower and the upper end of one site's interval.
#[derive(Clone, Copy)]
pub(super) struct Sides {
    sides: [Side; 2],
    reach: f64,
    /// How far errors may move the argument of a jump, wherever it is.
    jump_room: f64,
}

impl Sides {
    /// For an argument that spans `seen` on the examples, and can span `reach` before the guard is raised.
    pub(super) fn new(site: &Site, placement: &Placement, seen: Interval, reach: Interval) -> Self {
        let outward =
            |range: Interval| [-placement.normalized(range.low), placement.normalized(range.high)];
        let [seen, covered, reach] = [seen, placement.covered, reach].map(outward);
        let side = |index: usize| {
            let seen = seen[index].min(1.0);
            let edge = covered[index].max(seen + INTO_PADDING * (1.0 - seen));
            // A fit that ends with the function's domain has no room for a watch, and the source no value beyond it.
            let is_safe = site.is_implied || reach[index] <= edge || edge >= 1.0 - 1e-12;
            Side { seen, edge: edge.min(reach[index]), is_watched: !is_safe }
        };
        let jump_room = placement.order.as_ref().map_or(f64::INFINITY, |order| order.room());
        Self { sides: [0, 1].map(side), reach: reach[0].max(reach[1]), jump_room }
    }

    pub(super) fn watch(&self) -> Option<Watch> {
        let [low, high] = self.sides;
        match (low.is_watched, high.is_watched) {
            (false, false) => None,
            (true, false) => Some(Watch::on_one_side(-1.0, low.seen, low.edge, self.reach)),
            (false, true) => Some(Watch::on_one_side(1.0, high.seen, high.edge, self.reach)),
            (true, true) => Some(Watch::around_zero(
                low.seen.max(high.seen),
                low.edge.max(high.edge),
                self.reach,
            )),
        }
    }

    fn towards(&self, x: f64) -> impl Iterator<Item = (Side, f64)> {
        self.sides.into_iter().zip([-x, x])
    }

    /// Whether `x` is within what the examples span, or little past it.
    pub(super) fn is_usual(&self, x: f64) -> bool {
        self.towards(x).all(|(side, x)| x <= side.seen + QUIET_SHARE * (side.edge - side.seen))
    }

    /// Whether the guard may well let `x` through.
    pub(super) fn may_pass(&self, x: f64) -> bool {
        self.towards(x)
            .all(|(side, x)| !side.is_watched || x <= side.seen + PROBED * (side.edge - side.seen))
    }

    /// Whether the guard is sure to refuse `x`.
    pub(super) fn refuses(&self, x: f64) -> bool {
        self.watch().is_some_and(|watch| (x - watch.centre).abs() > watch.edge)
    }

    /// How far errors may move `x`. It must stay in the fit, and an ordinary one must not raise the guard either.
    pub(super) fn room(&self, x: f64, is_ordinary: bool) -> f64 {
        let room = |(side, x): (Side, f64)| match side.is_watched {
            false if x <= side.edge => 1.0 - x,
            true if is_ordinary && x <= side.seen => {
                side.seen + SURELY_PASSED * (side.edge - side.seen) - x
            }
            _ => f64::INFINITY,
        };
        self.towards(x).map(room).fold(f64::INFINITY, f64::min).max(LEAST_ROOM).min(self.jump_room)
    }

    pub(super) fn jump_room(&self) -> f64 {
        self.jump_room
    }

    /// The same for whatever argument is not refused.
    pub(super) fn least_room(&self) -> f64 {
        let [low, high] = self.sides;
        self.room(-low.edge, false).min(self.room(high.edge, false))
    }
}
