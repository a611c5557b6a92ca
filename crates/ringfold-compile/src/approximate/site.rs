//! A site, which is a place where a function of one number is applied to a secret: its function, domain and interval.
//!
//! A comparison is a site too. Its function is the identity, and its [`Order`] says what it makes of that.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use ringfold_dialects::tensor::{
    self, FunctionDomain as Domain, Operation, ScalarFunction, UserFunction,
};
use ringfold_dialects::{Interval, core};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Error, ErrorKind, Figure, Location, Op, OpRef, Result, Value};

use super::orders::{Order, PlacedOrder, Precisions};
use super::polynomials::{Catalogue, Shape, TargetFunction};
use crate::analyses::shapes::Shapes;
use crate::expand::{ARGUMENT_RANGE, IS_CAPPED, IS_IMPLIED, OF_POWER};

/// How many times the search for a pole narrows its window eightfold.
const ZOOMS: usize = 10;
/// A function that grows by this factor between two samples has a pole there.
const POLE_GROWTH: f64 = 1e3;

/// The share of its width by which an interval is padded. Just outside, a polynomial grows exponentially with its
/// degree, so noise and earlier approximations need room even where a range is proved.
const PADDING: f64 = 1.0 / 64.0;

/// A root whose examples come this near to 0, as a share of the largest, is fitted from 0. One that comes the second
/// share near is too, if that costs little.
const TOUCHES_ZERO: f64 = 1.0 / 4096.0;
const NEARS_ZERO: f64 = 1.0 / 32.0;

/// A function that is applied to a secret.
pub(super) struct Site {
    pub op: Op,
    pub argument: Value,
    pub location: Location,
    pub function: UserFunction,
    /// Sites with one key have the same function.
    key: String,
    /// What is known of the function, unless it is a user's.
    known: Option<Arc<ScalarFunction>>,
    /// Whether the source has a power here, and no logarithm.
    is_of_power: bool,
    pub given_range: Option<Interval>,
    pub is_implied: bool,
    is_capped: bool,
    pub order: Option<Order>,
    /// The power that the function is, if it is one.
    power: Option<f64>,
}

/// A site's function on one interval: `scale` times the fitted function of the normalized argument.
pub(super) struct Placement {
    /// The arguments that are planned for.
    pub covered: Interval,
    /// The interval of the fit, which is a little wider.
    pub fitted: Interval,
    /// The values there of a function that has no rule for them, with room for those between the samples.
    pub values: Option<Interval>,
    /// The width of the function's values there.
    pub span: f64,
    pub scale: f64,
    pub catalogue: Rc<Catalogue>,
    pub order: Option<PlacedOrder>,
}

impl Placement {
    /// `x` on the scale on which the fitted interval is [-1, 1].
    pub(super) fn normalized(&self, x: f64) -> f64 {
        (2.0 * x - self.fitted.low - self.fitted.high) / self.fitted.width()
    }
}

/// The fits of one compilation, by function, interval, and the copies of the argument that the slots hold.
pub(super) type FitCache = BTreeMap<(String, [u64; 2], usize), Rc<Catalogue>>;

impl Site {
    /// The site that `op` is, if it is one.
    pub(super) fn of(
        op: OpRef<'_>,
        compilation: &Compilation,
        shapes: &Shapes,
    ) -> Result<Option<Self>> {
        use Operation::*;
        let Some(&argument) = op.operands().first().filter(|&&argument| shapes.is_secret(argument))
        else {
            return Ok(None);
        };
        let given_range = ARGUMENT_RANGE.get(op)?.map(|ends| Interval::of(&ends));
        let site = |function, key, known| {
            let location = op.location().clone();
            Self {
                op: op.id(),
                argument,
                location,
                function,
                key,
                known,
                is_of_power: op.attr(OF_POWER.name()).is_some(),
                given_range,
                is_implied: op.attr(IS_IMPLIED.name()).is_some(),
                is_capped: op.attr(IS_CAPPED.name()).is_some(),
                order: None,
                power: None,
            }
        };
        if op.name() == tensor::MAP {
            let symbol =
                op.program().producer(op.operands()[1]).and_then(|op| core::symbol(op).ok());
            let datum = symbol
                .and_then(|symbol| compilation.material_bindings.get(symbol))
                .map(|cell| cell.get());
            let function =
                datum.as_ref().and_then(|datum| datum.downcast::<UserFunction>().cloned());
            let unbound = || {
                op.error(
                    ErrorKind::NotReady,
                    "its function must be a material that is bound to one",
                )
            };
            return Ok(Some(site(function.ok_or_else(unbound)?, format!("{symbol:?}"), None)));
        }
        let Ok(operation) = Operation::of(op) else { return Ok(None) };
        let built_in = |name: String, key, scalar: ScalarFunction| {
            let known = Arc::new(scalar);
            let scalar = known.clone();
            let values = move |points: &[f64]| Ok(points.iter().map(|&x| scalar.at(x)).collect());
            site(UserFunction::new(name, values), key, Some(known))
        };
        if operation == Power {
            let is_function = |power: &f64| *power < 0.0 || power.fract() != 0.0;
            let same_shape = shapes.shape(argument) == shapes.shape(op.results()[0]);
            let power = shapes.uniform(op.operands()[1]).filter(is_function).filter(|_| same_shape);
            return Ok(power.map(|power| {
                let name = format!("power {}", Figure(power));
                let site = built_in(name, format!("power {power}"), ScalarFunction::power(power));
                Self { power: Some(power), ..site }
            }));
        }
        if let order @ Some(_) = Order::of(op, &operation, shapes)? {
            let identity = Operation::function("affine", &[])?.scalar_function();
            let name = operation.short_name().to_owned();
            return Ok(identity.map(|it| Self { order, ..built_in(name, String::new(), it) }));
        }
        let powers = [(Reciprocal, -1.0), (Rsqrt, -0.5), (Sqrt, 0.5)];
        let power = powers.into_iter().find(|it| it.0 == operation).map(|it| it.1);
        let scalar = operation.scalar_function().filter(|_| operation != Negate);
        Ok(scalar.map(|scalar| {
            let site = built_in(operation.short_name().into(), format!("{operation:?}"), scalar);
            Self { power, ..site }
        }))
    }

    /// Whether its result jumps, so that no small error passes through it.
    pub(super) fn jumps(&self) -> bool {
        self.order.as_ref().is_some_and(|order| order.gap.is_some())
    }

    /// Whether the guard must check that it meets no near tie.
    pub(super) fn may_tie(&self) -> bool {
        self.jumps() && self.order.as_ref().is_some_and(|order| !order.is_apart)
    }

    fn domain(&self) -> Option<Domain> {
        self.known.as_ref().map(|known| known.domain)
    }

    /// The domain that a margin around `range` must stay in. No polynomial follows a cube root well through 0.
    fn domain_around(&self, range: Interval) -> Option<Domain> {
        let known = self.known.as_ref()?;
        Some(if known.is_steep_at_zero && !range.contains(0.0) {
            Domain::NonZero
        } else {
            known.domain
        })
    }

    /// The kinks of a piecewise linear function, ascending.
    fn line_ends(&self) -> Option<&[f64]> {
        self.known.as_ref()?.kinks.as_deref()
    }

    /// The function's name, as plain text.
    pub(super) fn name(&self) -> String {
        self.function.name().escape_debug().to_string()
    }

    /// Whether the function is finite on all of `range`, and may be fitted there.
    pub(super) fn admits(&self, range: Interval) -> bool {
        let cap = self.given_range.filter(|_| self.is_capped).unwrap_or(Interval::ALL);
        let is_sampled_finite =
            || self.finite_values(range).is_some_and(|values| !self.has_pole(range, &values));
        range.is_finite()
            && cap.hull(range) == cap
            && (self.known.as_ref())
                .map_or_else(is_sampled_finite, |known| known.admits(range.low, range.high))
    }

    /// The arguments at which a fit's error and its noise are known to peak.
    pub(super) fn kinks(&self) -> &[f64] {
        self.line_ends().unwrap_or_default()
    }

    /// Whether it is a user's function, of which nothing is known between the points where it was tried.
    pub(super) fn is_sampled(&self) -> bool {
        self.known.is_none()
    }

    pub(super) fn is_defined_everywhere(&self) -> bool {
        self.known
            .as_ref()
            .is_some_and(|it| it.domain == Domain::Everywhere && !it.is_steep_at_zero)
    }

    /// Whether inferred `bounds` of the argument may come too near to where the function ends.
    pub(super) fn may_end_near(&self, bounds: Interval) -> bool {
        !self.is_defined_everywhere() && (self.known.is_some() || !self.admits(bounds))
    }

    /// The function's values across `range`, 0 included, if all are finite.
    fn finite_values(&self, range: Interval) -> Option<Vec<f64>> {
        let even =
            (0..=256).map(|i| (range.low + range.width() * f64::from(i) / 256.0).min(range.high));
        let points: Vec<f64> = even.chain([0f64.clamp(range.low, range.high)]).collect();
        self.function
            .values(&points)
            .ok()
            .filter(|values| values.iter().all(|value| value.is_finite()))
    }

    /// Whether the function is unbounded between its [`finite_values`](Self::finite_values), as `tan` can be.
    ///
    /// It looks ever closer at the sharpest bend, where a continuous function settles and one with a pole grows.
    fn has_pole(&self, range: Interval, values: &[f64]) -> bool {
        let bound = POLE_GROWTH * Interval::of(values).magnitude();
        let (mut window, mut values) = (range, values[..values.len() - 1].to_vec());
        for _ in 0..ZOOMS {
            let bends = values.windows(3).map(|v| (v[0] - 2.0 * v[1] + v[2]).abs());
            let sharpest = (1..).zip(bends).max_by(|a, b| a.1.total_cmp(&b.1));
            let step = window.width() / (values.len() - 1) as f64;
            let middle = window.low + step * f64::from(sharpest.map_or(0, |(at, _)| at));
            window = Interval {
                low: (middle - 2.0 * step).max(range.low),
                high: (middle + 2.0 * step).min(range.high),
            };
            let point = |i| (window.low + window.width() * f64::from(i) / 32.0).min(window.high);
            match self.function.values(&Vec::from_iter((0..=32).map(point))) {
                Ok(closer) if closer.iter().all(|value| value.abs() <= bound) => values = closer,
                _ => return true,
            }
        }
        false
    }

    /// Refuses a `range` that leaves the domain. `source` says what the range is.
    pub(super) fn check_domain(&self, range: Interval, source: &str) -> Result<()> {
        if self.admits(range) {
            return Ok(());
        }
        if self.is_of_power {
            let message = format!(
                "a power whose exponent is not a constant needs a base above 0, but {source} {range}"
            );
            let way_out = "Every argument is an input, a whole number too. Make the exponent a \
                           constant: in Python, declare it with inputs={NAME: rf.static()}.";
            return Err(Error::new(ErrorKind::Range, message).at(&self.location).note(way_out));
        }
        let sampled = || "to be finite between its least and greatest argument".into();
        let needs = self.domain().map_or_else(sampled, Domain::describe);
        let message = format!("{} of a secret needs {needs}, but {source} {range}", self.name());
        let way_out =
            "One polynomial must follow it over the whole interval. Shift or clamp its argument.";
        Err(Error::new(ErrorKind::Range, message).at(&self.location).note(way_out))
    }

    /// The slope and the value at 0 of the line that the function is on `range`, if it is known to be one.
    pub(super) fn line_on(&self, range: Interval) -> Option<(f64, f64)> {
        let kinks = self.line_ends().filter(|_| range.is_finite())?;
        if kinks.iter().any(|&kink| range.low < kink && kink < range.high) {
            return None;
        }
        let ends = self.function.values(&[range.low, range.high]).ok()?;
        let slope = if range.width() > 0.0 { (ends[1] - ends[0]) / range.width() } else { 0.0 };
        Some((slope, ends[0] - slope * range.low))
    }

    /// `seen`, which is in the domain, with room for data like it.
    pub(super) fn widened(&self, seen: Interval, margin: f64) -> Interval {
        let by_factor = || {
            Interval::of(&[
                seen.low / margin,
                seen.high / margin,
                seen.low * margin,
                seen.high * margin,
            ])
        };
        match self.domain_around(seen) {
            Some(Domain::Everywhere) => seen.widened(margin),
            Some(Domain::NonNegative) if seen.low <= seen.high * TOUCHES_ZERO => {
                Interval { low: 0.0, high: if seen.high > 0.0 { seen.high * margin } else { 1.0 } }
            }
            Some(Domain::NonNegative | Domain::Positive | Domain::NonZero) => by_factor(),
            _ => self.towards(seen, seen.widened(margin), 1.0 - 1.0 / margin),
        }
    }

    /// `range` from 0 on, if the function is a root and the examples, which span `seen`, come near to 0.
    pub(super) fn grounded(&self, range: Interval, seen: Interval) -> Interval {
        let is_near =
            self.domain() == Some(Domain::NonNegative) && seen.low <= seen.high * NEARS_ZERO;
        if is_near { Interval { low: 0.0, ..range } } else { range }
    }

    /// `wide`, but where the function ends before it, only `share` of the way from `inner` to that end.
    fn towards(&self, inner: Interval, wide: Interval, share: f64) -> Interval {
        let side = |from: f64, to: f64| {
            let reaches = |end: f64| self.admits(Interval::of(&[from, end]));
            // A known pole just past `to` would be as dear as one just before it.
            let far =
                if self.known.is_some() && share > 0.0 { from + (to - from) / share } else { to };
            if reaches(far) {
                return to;
            }
            let (mut good, mut bad) = (from, far);
            for _ in 0..24 {
                let middle = good.midpoint(bad);
                *if reaches(middle) { &mut good } else { &mut bad } = middle;
            }
            from + share * (good - from)
        };
        Interval { low: side(inner.low, wide.low), high: side(inner.high, wide.high) }
    }

    /// The interval to fit on: `covered` with padding, and rounded out where that makes the fit cheaper or shared.
    fn fitted(&self, covered: Interval) -> Interval {
        let size = if covered.magnitude() > 0.0 { covered.magnitude() } else { 1.0 };
        let padding = PADDING * covered.width().max(PADDING * size);
        let wide = Interval { low: covered.low - padding, high: covered.high + padding };
        if self.order.as_ref().is_some_and(|order| order.operation == Operation::Sign) {
            return Interval { low: -wide.magnitude(), high: wide.magnitude() };
        }
        match self.domain_around(covered) {
            Some(Domain::Everywhere) => {}
            None | Some(Domain::Between(..) | Domain::Tangent | Domain::Gamma) => {
                return self.towards(covered, wide, 4.0 * PADDING);
            }
            _ if covered.high < 0.0 => {
                return Interval {
                    high: wide.high.min(covered.high * (1.0 - 4.0 * PADDING)),
                    ..wide
                };
            }
            _ => {
                return Interval { low: wide.low.max(covered.low * (1.0 - 4.0 * PADDING)), ..wide };
            }
        }
        let (short, long) = (wide.high.min(-wide.low), wide.magnitude());
        let short = match long / short {
            ratio @ 1.0..1e6 if self.is_homogeneous() => long / ratio.log2().floor().exp2(),
            1.0..1.5 if self.known.as_ref().is_some_and(|known| known.has_parity) => long,
            _ => return wide,
        };
        if wide.high == long {
            Interval { low: -short, high: long }
        } else {
            Interval { low: -long, high: short }
        }
    }

    /// Whether f(c x) = c f(x) for c > 0, so that intervals of one proportion share their fits.
    fn is_homogeneous(&self) -> bool {
        self.line_ends() == Some(&[0.0])
    }

    /// The function on an interval that holds `covered`, where the slots hold its argument `copies` times.
    pub(super) fn place(
        &self,
        covered: Interval,
        cache: &mut FitCache,
        (copies, iterates): (usize, bool),
    ) -> Result<Placement> {
        let fitted = self.fitted(covered);
        if let Some(order) = &self.order {
            let order = order.placed(fitted).map_err(|fault| fault.at(&self.location))?;
            let catalogue = Catalogue::new(vec![Box::new(Precisions::of(&order))]).into();
            let (scale, order) =
                (if self.jumps() { 1.0 } else { fitted.width() / 2.0 }, Some(order));
            let span = 2.0 * scale;
            return Ok(Placement { covered, fitted, values: None, span, scale, catalogue, order });
        }
        let (name, location) = (self.name(), self.location.clone());
        let not_finite = Arc::new(move || {
            let message = format!(
                "{name} is not finite on all of {fitted}, the range of its argument with the margin"
            );
            Error::new(ErrorKind::Range, message)
                .at(&location)
                .note("Lower the margin, or scale the argument down.")
        });
        let values =
            self.finite_values(fitted).filter(|_| fitted.width() > 0.0).ok_or_else(&*not_finite)?;
        let values = Interval::of(&values);
        let span = [values.width(), values.magnitude()]
            .into_iter()
            .find(|&span| span > 0.0)
            .unwrap_or(1.0);

        let scale = if self.is_homogeneous() { fitted.magnitude() } else { 1.0 };
        let (low, high) = (fitted.low / scale, fitted.high / scale);
        let key = (self.key.clone(), [low, high].map(f64::to_bits), copies);
        if !cache.contains_key(&key) {
            let (middle, radius, function) =
                (low.midpoint(high), (high - low) / 2.0, self.function.clone());
            let values = Box::new(move |mut points: Vec<f64>| {
                points.iter_mut().for_each(|x| *x = (middle + radius * *x).clamp(low, high));
                let values = function.values(&points)?;
                if values.iter().all(|value| value.is_finite()) {
                    Ok(values)
                } else {
                    Err(not_finite())
                }
            });
            let marks = self.line_ends().unwrap_or(&[0.0]).iter().map(|it| (it - middle) / radius);
            let shape = match (self.line_ends(), self.power) {
                (Some(_), _) => Shape::PiecewiseLinear,
                (None, power) => power.map_or(Shape::Unknown, |it| Shape::Power(it, fitted)),
            };
            let target = TargetFunction { values, marks: marks.collect(), shape };
            cache.insert(key.clone(), Catalogue::of(target, copies, iterates)?.into());
        }
        let image = self.known.as_ref().and_then(|known| known.image(fitted.low, fitted.high));
        let values = image
            .is_none()
            .then(|| Interval { low: values.low - span / 8.0, high: values.high + span / 8.0 });
        Ok(Placement {
            covered,
            fitted,
            values,
            span,
            scale,
            catalogue: cache[&key].clone(),
            order: None,
        })
    }
}
