//! Arithmetic that converts its operands itself, by the policy of [`Rescaling`].

use crate::tracking::{Slots, step};
use crate::{Ciphertext, Engine, Error, KeySource, Rescaling, Result, Stage, scales_match};

/// Integers up to here are exact in an `f64`.
const EXACT_INTEGERS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Operations that take ciphertexts of any depth, scale, domain and number of components.
///
/// Results have two components, are in the NTT domain and have the standard scale of their depth,
/// with one exception: no level is spent just to change an unusual scale that a sum, or a product
/// with an integer, can keep. Vectors fill the slots as in [`Engine::encode`].
#[derive(Clone, Copy)]
pub struct Automatic<'a> {
    pub(super) engine: &'a Engine,
    keys: &'a dyn KeySource,
}

impl Engine {
    /// The operations that align, relinearize and rescale by themselves. `keys` is asked only for a
    /// relinearization key, and only when one is needed.
    pub fn automatic<'a>(&'a self, keys: &'a dyn KeySource) -> Automatic<'a> {
        Automatic { engine: self, keys }
    }
}

impl Automatic<'_> {
    /// `a` with two components in the NTT domain, rescaled for as long as it
    /// [awaits that](crate::Parameters::awaits_rescale) and has a level.
    pub fn settle(&self, a: &Ciphertext) -> Result<Ciphertext> {
        let engine = self.engine;
        let is_due =
            |a: &Ciphertext| a.levels() > 0 && a.parameters().awaits_rescale(a.scale(), a.depth());
        let mut a = engine.to_ntt(a)?;
        if a.components().len() > 2 {
            let finish = if is_due(&a) { Engine::relinearize_rescale } else { Engine::relinearize };
            a = finish(engine, &a, self.keys)?;
        }
        while is_due(&a) {
            a = engine.rescale(&a)?;
        }
        Ok(a)
    }

    /// `a` at `depth`, with the standard scale there. Changing a scale takes one of the levels between.
    pub fn to_depth(&self, a: &Ciphertext, depth: usize) -> Result<Ciphertext> {
        let (engine, parameters) = (self.engine, self.engine.parameters());
        let a = self.settle(a)?;
        let earliest = standard_depth(&a);
        parameters.check_depth(depth.max(earliest))?;
        if depth < earliest {
            return Err(Error::DepthPassed { depth: earliest, target: depth });
        }
        if scales_match(a.scale(), parameters.scale(depth)) {
            return engine.mod_switch(&a, depth);
        }
        let moved = { *self }.bring(&a, Stage::new(depth, false))?;
        Ok(moved.following(step::DROP, &a, Slots::clone))
    }

    /// `a` and `b` with the same depth, scale, domain and components, at the earliest such depth.
    pub fn align(&self, a: &Ciphertext, b: &Ciphertext) -> Result<(Ciphertext, Ciphertext)> {
        a.check_same_owner(b)?;
        let (a, b) = (self.settle(a)?, self.settle(b)?);
        if scales_match(a.scale(), b.scale()) {
            let depth = a.depth().max(b.depth());
            return Ok((self.engine.mod_switch(&a, depth)?, self.engine.mod_switch(&b, depth)?));
        }
        self.standardize(&a, &b)
    }

    /// `a + b`.
    pub fn add(&self, a: &Ciphertext, b: &Ciphertext) -> Result<Ciphertext> {
        let (a, b) = self.align(a, b)?;
        self.engine.add(&a, &b)
    }

    /// `a - b`.
    pub fn subtract(&self, a: &Ciphertext, b: &Ciphertext) -> Result<Ciphertext> {
        let (a, b) = self.align(a, b)?;
        self.engine.subtract(&a, &b)
    }

    /// `a · b`, one level after the later of the two.
    pub fn multiply(&self, a: &Ciphertext, b: &Ciphertext) -> Result<Ciphertext> {
        a.check_same_owner(b)?;
        let (a, b) = self.standardize(&self.settle(a)?, &self.settle(b)?)?;
        self.engine.multiply_relinearize_rescale(&a, &b, self.keys)
    }

    /// `a + values`.
    pub fn add_vector(&self, a: &Ciphertext, values: &[f64]) -> Result<Ciphertext> {
        let a = self.settle(a)?;
        self.engine.add_plaintext(&a, &self.engine.encode(values, a.depth(), a.scale())?)
    }

    /// `a - values`.
    pub fn subtract_vector(&self, a: &Ciphertext, values: &[f64]) -> Result<Ciphertext> {
        self.add_vector(a, &values.iter().map(|value| -value).collect::<Vec<_>>())
    }

    /// `a · values`, one level later.
    pub fn multiply_vector(&self, a: &Ciphertext, values: &[f64]) -> Result<Ciphertext> {
        let engine = self.engine;
        self.multiply_by(a, |a, scale| {
            engine.multiply_plaintext(a, &engine.encode(values, a.depth(), scale)?)
        })
    }

    /// `a + value`.
    pub fn add_scalar(&self, a: &Ciphertext, value: f64) -> Result<Ciphertext> {
        self.engine.add_scalar(&self.settle(a)?, value)
    }

    /// `a - value`.
    pub fn subtract_scalar(&self, a: &Ciphertext, value: f64) -> Result<Ciphertext> {
        self.add_scalar(a, -value)
    }

    /// `a · value`: at the same depth for an integer, and otherwise one level later.
    pub fn multiply_scalar(&self, a: &Ciphertext, value: f64) -> Result<Ciphertext> {
        if value.fract() == 0.0 && value.abs() <= EXACT_INTEGERS {
            return self.engine.multiply_integer(&self.settle(a)?, value as i64);
        }
        self.multiply_by(a, |a, scale| self.engine.multiply_scalar(a, value, scale))
    }

    /// Rescales the `product` of `a` with a factor that is encoded at the scale that it is given.
    fn multiply_by(
        &self,
        a: &Ciphertext,
        product: impl FnOnce(&Ciphertext, f64) -> Result<Ciphertext>,
    ) -> Result<Ciphertext> {
        let (a, parameters) = (self.settle(a)?, self.engine.parameters());
        parameters.check_depth(a.depth() + 1)?;
        self.engine.rescale(&product(&a, parameters.factor_scale(a.scale(), a.depth()))?)
    }

    /// Two settled ciphertexts at the earliest depth where both can have the standard scale.
    fn standardize(&self, a: &Ciphertext, b: &Ciphertext) -> Result<(Ciphertext, Ciphertext)> {
        let depth = standard_depth(a).max(standard_depth(b));
        Ok((self.to_depth(a, depth)?, self.to_depth(b, depth)?))
    }
}

impl Rescaling for Automatic<'_> {
    type Value = Ciphertext;
    type Error = Error;

    fn stage(&self, a: &Ciphertext) -> Stage {
        Stage::new(a.depth(), a.parameters().awaits_rescale(a.scale(), a.depth()))
    }

    fn settled(&mut self, a: &Ciphertext) -> Result<Ciphertext> {
        self.settle(a)
    }

    fn times_one(&mut self, a: &Ciphertext, depth: usize) -> Result<Ciphertext> {
        let (engine, parameters) = (self.engine, self.engine.parameters());
        let scale = parameters.scale(depth + 1) * parameters.rescale_divisor(depth) / a.scale();
        engine.multiply_scalar(&engine.mod_switch(a, depth)?.untracked(), 1.0, scale)
    }
}

/// The earliest depth at which a settled ciphertext can have the standard scale.
pub(super) fn standard_depth(a: &Ciphertext) -> usize {
    a.depth() + usize::from(!scales_match(a.scale(), a.parameters().scale(a.depth())))
}
