//! Sums and products that need no key.
//!
//! Addends share depth, scale and domain. Factors share a depth and are in the NTT domain, and
//! their scales multiply. Nothing here rescales.

use num_complex::Complex64;

use crate::rns::Polynomial;
use crate::tracking::step;
use crate::{Ciphertext, Domain, Engine, Error, Plaintext, Result};

impl Engine {
    /// `a + b`. Either may have two or three components.
    pub fn add(&self, a: &Ciphertext, b: &Ciphertext) -> Result<Ciphertext> {
        let sum = combine("add", a, b, |x, y| self.rns().add(x, y), |y| Ok(y.clone()))?;
        Ok(sum.joining(step::SUM, a, b, |x, y| x.zip(y, |x, y| x + y)))
    }

    /// `a - b`. Either may have two or three components.
    pub fn subtract(&self, a: &Ciphertext, b: &Ciphertext) -> Result<Ciphertext> {
        let rns = self.rns();
        let sum = combine("subtract", a, b, |x, y| rns.subtract(x, y), |y| rns.negate(y))?;
        Ok(sum.joining(step::SUM, a, b, |x, y| x.zip(y, |x, y| x - y)))
    }

    /// `-a`.
    pub fn negate(&self, a: &Ciphertext) -> Result<Ciphertext> {
        Ok(a.map(a.scale(), |x| self.rns().negate(x))?.rearranging(a, |x| x.map(|z| -z)))
    }

    /// `a + value` in every slot.
    pub fn add_scalar(&self, a: &Ciphertext, value: f64) -> Result<Ciphertext> {
        let constant = scaled(a, value, a.scale())?;
        let sum = with_first(a, self.rns().add_rounded(&a.components()[0], constant)?)?;
        Ok(sum.following(step::SUM, a, |x| x.map(|z| z + value)))
    }

    /// `a · value`, with the value rounded at `scalar_scale`, by which the scale grows.
    /// [`factor_scale`](crate::Parameters::factor_scale) gives the usual one.
    pub fn multiply_scalar(
        &self,
        a: &Ciphertext,
        value: f64,
        scalar_scale: f64,
    ) -> Result<Ciphertext> {
        a.parameters().check_scale(scalar_scale, a.depth())?;
        let factor = scaled(a, value, scalar_scale)?;
        let product =
            a.map(a.scale() * scalar_scale, |x| self.rns().multiply_rounded(x, factor))?;
        Ok(product.following(step::PRODUCT, a, |x| x.map(|z| z * value)))
    }

    /// `a · value`, exactly and at the same scale.
    pub fn multiply_integer(&self, a: &Ciphertext, value: i64) -> Result<Ciphertext> {
        let product = a.map(a.scale(), |x| self.rns().multiply_integer(x, value))?;
        Ok(product.following(step::PRODUCT, a, |x| x.map(|z| z * value as f64)))
    }

    /// `a + plaintext`, in the domain of `a`.
    pub fn add_plaintext(&self, a: &Ciphertext, plaintext: &Plaintext) -> Result<Ciphertext> {
        let first = &a.components()[0];
        first.check_same_depth("add_plaintext", plaintext.polynomial())?;
        a.check_same_scale("add_plaintext", plaintext.scale())?;
        let addend = self.rns().to_domain(plaintext.polynomial(), a.domain())?;
        let sum = with_first(a, self.rns().add(first, &addend)?)?;
        self.with_plaintext(sum, step::SUM, a, plaintext, |x, y| x + y)
    }

    /// `a · plaintext`, slot by slot.
    pub fn multiply_plaintext(&self, a: &Ciphertext, plaintext: &Plaintext) -> Result<Ciphertext> {
        let first = &a.components()[0];
        first.check_same_depth("multiply_plaintext", plaintext.polynomial())?;
        first.check_domain("multiply_plaintext", Domain::Ntt)?;
        let factor = self.rns().to_domain(plaintext.polynomial(), Domain::Ntt)?;
        let product = a.map(a.scale() * plaintext.scale(), |x| self.rns().multiply(x, &factor))?;
        self.with_plaintext(product, step::PRODUCT, a, plaintext, |x, y| x * y)
    }

    /// `a · b`, slot by slot: two components each make three.
    pub fn multiply(&self, a: &Ciphertext, b: &Ciphertext) -> Result<Ciphertext> {
        a.check_same_owner(b)?;
        let (left, right) =
            (a.components_for::<2>("multiply")?, b.components_for::<2>("multiply")?);
        let tensor = self.rns().tensor(left.each_ref(), right.each_ref())?;
        let product = a.with(tensor, a.scale() * b.scale())?;
        Ok(product.joining(step::PRODUCT, a, b, |x, y| x.zip(y, |x, y| x * y)))
    }

    /// `a · a`, which reads half the memory of a general product.
    pub fn square(&self, a: &Ciphertext) -> Result<Ciphertext> {
        self.multiply(a, a)
    }

    /// `a` in the NTT domain, where products are taken and where fresh ciphertexts are.
    pub fn to_ntt(&self, a: &Ciphertext) -> Result<Ciphertext> {
        Ok(a.map(a.scale(), |x| self.rns().to_domain(x, Domain::Ntt))?.keeping(a))
    }

    /// `a` in the coefficient domain.
    pub fn from_ntt(&self, a: &Ciphertext) -> Result<Ciphertext> {
        Ok(a.map(a.scale(), |x| self.rns().to_domain(x, Domain::Coefficient))?.keeping(a))
    }

    /// The `result` of a `step` that is `f` of each slot of `a` and of `plaintext`, tracked if `a` is.
    fn with_plaintext(
        &self,
        result: Ciphertext,
        step: &'static str,
        a: &Ciphertext,
        plaintext: &Plaintext,
        f: impl Fn(Complex64, Complex64) -> Complex64,
    ) -> Result<Ciphertext> {
        if a.record().is_none() {
            return Ok(result);
        }
        let slots = self.slots_of(plaintext)?;
        Ok(result.following(step, a, |x| x.zip(slots, &f)))
    }
}

/// Joins matching components with `paired`. A third that only `b` has goes through `alone`.
fn combine(
    operation: &'static str,
    a: &Ciphertext,
    b: &Ciphertext,
    paired: impl Fn(&Polynomial, &Polynomial) -> Result<Polynomial>,
    alone: impl Fn(&Polynomial) -> Result<Polynomial>,
) -> Result<Ciphertext> {
    a.check_same_owner(b)?;
    let (left, right) = (a.components(), b.components());
    left[0].check_like(operation, &right[0])?;
    a.check_same_scale(operation, b.scale())?;
    let shared = left.len().min(right.len());
    let components = left.iter().zip(right).map(|(x, y)| paired(x, y));
    let components = components
        .chain(left[shared..].iter().cloned().map(Ok))
        .chain(right[shared..].iter().map(alone));
    a.with(components.collect::<Result<Vec<_>>>()?, a.scale())
}

fn with_first(a: &Ciphertext, first: Polynomial) -> Result<Ciphertext> {
    a.with([&[first], &a.components()[1..]].concat(), a.scale())
}

/// `value · scale`, checked to be finite and to fit the modulus of `a`.
fn scaled(a: &Ciphertext, value: f64, scale: f64) -> Result<f64> {
    if !value.is_finite() {
        return Err(Error::NotFinite { index: 0, value });
    }
    a.parameters().check_fits((value * scale).abs(), value.abs(), scale, a.depth())?;
    Ok(value * scale)
}
