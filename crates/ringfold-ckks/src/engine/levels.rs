//! Changes of depth and of scale.

use crate::rns::Polynomial;
use crate::tracking::{Slots, step};
use crate::{Ciphertext, Engine, Result, Rounding};

impl Engine {
    /// Divides by the [divisor](crate::Parameters::rescale_divisor) of the depth of `a`, rounding to
    /// nearest. The result is one depth later, at the [rescaled](crate::Parameters::rescaled) scale.
    pub fn rescale(&self, a: &Ciphertext) -> Result<Ciphertext> {
        self.rescale_with(a, Rounding::Nearest)
    }

    /// As [`rescale`](Self::rescale), with a choice of rounding.
    pub fn rescale_with(&self, a: &Ciphertext, rounding: Rounding) -> Result<Ciphertext> {
        let scale = a.parameters().rescaled(a.scale(), a.depth());
        Ok(a.map(scale, |x| self.rns().rescale(x, rounding))?.keeping(a))
    }

    /// Drops primes until `a` is at `depth`. Scale and noise stay. Nothing is copied: the result
    /// shares the memory of `a`, dropped limbs included.
    pub fn mod_switch(&self, a: &Ciphertext, depth: usize) -> Result<Ciphertext> {
        self.parameters().check_same(a.parameters())?;
        Ok(a.map(a.scale(), |x| x.restrict(depth))?.following(step::DROP, a, Slots::clone))
    }

    /// The same polynomials read at another `scale`, which multiplies the values by old over new.
    pub fn reinterpret_scale(&self, a: &Ciphertext, scale: f64) -> Result<Ciphertext> {
        self.parameters().check_same(a.parameters())?;
        let factor = a.scale() / scale;
        Ok(a.with(a.components(), scale)?.following(step::NEW_SCALE, a, |x| x.map(|z| z * factor)))
    }

    /// Finishes an operation on `a` whose result, at `scale`, is `pair` over Q or QP: one division
    /// removes P and, if asked, a level.
    pub(crate) fn divide_out(
        &self,
        a: &Ciphertext,
        pair: &[Polynomial; 2],
        scale: f64,
        rescale: bool,
    ) -> Result<Ciphertext> {
        let depth = a.depth() + usize::from(rescale);
        let scale = if rescale { self.parameters().rescaled(scale, a.depth()) } else { scale };
        a.with(crate::rns::both(pair, |x| self.rns().divide_to(x, depth))?, scale)
    }
}
