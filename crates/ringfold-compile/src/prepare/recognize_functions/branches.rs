//! A choice on a comparison of secrets whose sides meet where it turns, so that nothing need be compared.
//!
//! With the lead `d = a - b`, and sides that differ by `k d`,
//!
//! ```text
//! where(a > b, yes, no) = no + k relu(d),
//! ```
//!
//! which covers maxima, minima, absolute values and leaky ReLUs. ELU, and PyTorch's softplus with its threshold, are
//! known by their form.

use ringfold_dialects::tensor::Operation::*;
use ringfold_ir::{Tensor, Value};

use super::Idiom;
use super::exponentials::{Line, Reader, Term, agree, is_finite, number, ratio};

/// The share by which the sides may differ where they meet, since the source's constants are rounded to float32.
const ROUNDING: f64 = 2.5e-7;
/// A wider gap is a jump, however large the constants are.
const MOST_GAP: f64 = 4e-6;

pub(super) fn read(reader: Reader<'_>, value: Value) -> Option<Idiom> {
    let (Where, &[condition, mut yes, mut no]) = reader.parts(value)? else { return None };
    let (Greater { .. }, &[a, b]) = reader.parts(condition)? else { return None };
    let mut lead = reader.line(a).plus(&reader.line(b).negated());
    if lead.slopes.first()?.1.iter().all(|&slope| slope < 0.0) {
        (lead, yes, no) = (lead.negated(), no, yes);
    }
    let (above, below, nothing) = (reader.line(yes), reader.line(no), Line::constant(number(0.0)));
    let uniform = |tensor: &Tensor| {
        tensor.first().copied().filter(|first| tensor.iter().all(|it| it == first))
    };
    let slope = |line: &Line| uniform(&multiple(line, &lead)?);
    if let Some(rise) = slope(&above).filter(|&rise| rise != 0.0) {
        let bent =
            slope(&below).filter(|&fall| fall != 0.0).map(|fall| LeakyRelu { slope: fall / rise });
        let elu = || Some(Elu { alpha: uniform(&depth(&reader.terms(no)?, &lead)?)? / rise });
        if let Some(function) = bent.or_else(elu) {
            return Some(Idiom::curve(function, lead, number(rise), nothing));
        }
    }
    if let Some(bend) = multiple(&above.plus(&below.negated()), &lead) {
        return Some(Idiom::curve(Relu, lead, bend, below));
    }

    // where(z > threshold, x, softplus(z) / beta), with z = beta x.
    let (curve, weight) = reader.multiple(no)?;
    let (Softplus { beta: 1.0, threshold: 40.0.. }, &[z]) = reader.parts(curve)? else {
        return None;
    };
    let (z, beta) = (reader.line(z), uniform(&weight)?.recip());
    let threshold = uniform(&(&z.offset - &lead.offset).into_shared()).filter(|&at| at >= 15.0)?;
    let is_linear = uniform(&multiple(&above, &z)?).is_some_and(|share| meet(share, beta.recip()));
    (is_linear && z.is_parallel(&lead))
        .then(|| Idiom::curve(Softplus { beta, threshold }, above, number(1.0), nothing))
}

/// Whole numbers are exact, so they must be equal.
fn meet(a: f64, b: f64) -> bool {
    a == b
        || (a - b).abs() <= (ROUNDING * a.abs()).min(MOST_GAP)
            && (a.fract() != 0.0 || b.fract() != 0.0)
}

/// The constant `k` with `line = k * lead`.
fn multiple(line: &Line, lead: &Line) -> Option<Tensor> {
    let (value, unit) = lead.slopes.first()?;
    let Some((_, slope)) = line.slopes.iter().find(|own| own.0 == *value) else {
        return line.equals(&Line::constant(number(0.0))).then(|| number(0.0));
    };
    let k = Some(ratio(slope, unit)).filter(is_finite)?;
    let expected = lead.times(&k);
    let [own, theirs] =
        [(line, &expected), (&expected, line)].map(|(a, b)| &a.offset + &(&b.offset * 0.0));
    (line.is_parallel(&expected) && own.iter().zip(&theirs).all(|(&a, &b)| meet(a, b))).then_some(k)
}

/// The constant `alpha`, if `terms` add up to `alpha * (exp(lead) - 1)`.
fn depth(terms: &[Term], lead: &Line) -> Option<Tensor> {
    let [a, b] = terms else { return None };
    let (curve, floor) = if a.is_constant() { (b, a) } else { (a, b) };
    let alpha = curve.multiple_of(&Term { weight: number(1.0), exponent: lead.clone() })?;
    agree(&floor.multiple_of(&Term::constant(number(-1.0)))?, &alpha).then_some(alpha)
}
