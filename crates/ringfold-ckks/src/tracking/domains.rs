//! The two steps that are accurate only on a domain, bootstraps and Chebyshev series, and the damage outside it.

use num_complex::Complex64;
use zeroize::Zeroizing;

use super::{Damage, Record, Slots, Spoilage, step};
use crate::encoding::largest_part;
use crate::{BootstrapPlan, Chebyshev, Ciphertext, Result};

/// A bootstrap serves values up to this multiple of its bound, where its error is about 9 times the promised one.
const BOUND_MARGIN: f64 = 2.0;

/// A slot counts as inside [-1, 1] while no T_k of the series passes about this.
const HARMLESS_GROWTH: f64 = 16.0;

/// Outside [-1, 1], the error of a series may reach this share of its value, or of 1 if that is more.
const SERIES_TOLERANCE: f64 = 1.0 / 1024.0;

impl Ciphertext {
    /// This result of bootstrapping `a`.
    pub(crate) fn bootstrapping(self, a: &Self, plan: &BootstrapPlan) -> Result<Self> {
        let Some(record) = a.record() else { return Ok(self) };
        let (bound, period) = (plan.bound(), plan.period());
        let kept = |x: &Slots| if plan.is_real() { x.map(|z| z.re.into()) } else { x.clone() };
        let values = kept(&record.values);
        let held = record.damage.as_ref().map_or(values.clone(), |damage| kept(&damage.held));
        let fault = if !repeats(record.held(), plan, a) {
            Some((Slots::new(vec![f64::NAN.into()]), Spoilage::BootstrapPeriod { period }))
        } else if held.peak() > BOUND_MARGIN * bound {
            let error = plan.error_at(a.scale())?;
            let bend =
                |x: f64| if x.abs() > BOUND_MARGIN * bound { x + error.distortion(x) } else { x };
            let cause = Spoilage::BootstrapBound { largest: held.peak(), bound };
            Some((held.map(|z| Complex64::new(bend(z.re), bend(z.im))), cause))
        } else {
            None
        };
        Ok(self.recorded(step::BOOTSTRAP, None, values, damage(record, held, fault)))
    }

    /// This result of evaluating `series` at `a`.
    pub(crate) fn evaluating(self, a: &Self, series: &Chebyshev) -> Self {
        let Some(record) = a.record() else { return self };
        let values = evaluated(series, &record.values);
        let held = (record.damage.as_ref())
            .map_or(values.clone(), |damage| evaluated(series, &damage.held));
        let (degree, noise) = (series.degree(), self.parameters().rescale_noise(2) / self.scale());
        // The noise of the first rescales is multiplied by the T_k that follow them.
        let errors = record.held().zip(&held, |x, y| {
            let growth = growth(x, degree);
            let allowed = SERIES_TOLERANCE * largest_part([y]).max(1.0);
            let is_lost = growth > HARMLESS_GROWTH && growth * noise > allowed;
            if is_lost { (growth * noise).into() } else { Complex64::ZERO }
        });
        let fault = (errors.peak() > 0.0).then(|| {
            let cause = Spoilage::OutsideInterval { largest: record.held().peak(), degree };
            (held.zip(&errors, |y, error| y + error), cause)
        });
        self.recorded(step::POLYNOMIAL, Some(record), values, damage(record, held, fault))
    }
}

/// The damage of a result whose slots are `held`, but for a new `fault`. The earliest cause is kept.
fn damage(operand: &Record, held: Slots, fault: Option<(Slots, Spoilage)>) -> Option<Damage> {
    let earlier = operand.damage.as_ref().map(|damage| damage.cause.clone());
    match fault {
        Some((held, cause)) => Some(Damage { held, cause: earlier.unwrap_or(cause.into()) }),
        None => earlier.map(|cause| Damage { held, cause }),
    }
}

/// Whether the `slots` of `a` have the plan's period, to the precision of a bootstrap.
fn repeats(slots: &Slots, plan: &BootstrapPlan, a: &Ciphertext) -> bool {
    let bits = a.parameters().bootstrapping().map_or(0, |request| request.precision_bits());
    let later = slots.period().iter().skip(plan.period());
    let change = largest_part(later.zip(slots.period()).map(|(later, earlier)| later - earlier));
    change <= plan.bound() / libm::exp2(bits.into())
}

/// About |T_`degree`(x)| outside [-1, 1], and 1 inside: T_k(x) = (r^k + r^-k) / 2 for r = x ± √(x² - 1).
fn growth(x: Complex64, degree: usize) -> f64 {
    if x.im == 0.0 && x.re.abs() <= 1.0 {
        return 1.0;
    }
    let root = (x * x - 1.0).sqrt();
    libm::pow((x + root).norm().max((x - root).norm()), degree as f64) / 2.0
}

fn evaluated(series: &Chebyshev, slots: &Slots) -> Slots {
    if slots.period().iter().all(|x| x.im == 0.0) {
        let mut points = Zeroizing::new(Vec::from_iter(slots.period().iter().map(|x| x.re)));
        series.apply(&mut points);
        return Slots::new(points.iter().map(Complex64::from).collect());
    }
    let coefficients = series.coefficients();
    // Clenshaw's recurrence.
    slots.map(|x| {
        let step = |(last, before): (Complex64, Complex64), c| (2.0 * x * last - before + c, last);
        let (last, before) = coefficients[1..].iter().rev().fold(Default::default(), step);
        x * last - before + coefficients[0]
    })
}
