//! Polynomials that pass between the ordinary parameters and those of the bootstrapping circuit.
//!
//! All of them draw their primes from one ring, so a polynomial passes over with no copy.

use super::{Basis, Polynomial, Rns};
use crate::Result;

impl Rns {
    /// `a` under these parameters at `depth`. It has a limb for each prime there.
    pub(crate) fn adopt(&self, a: &Polynomial, depth: usize) -> Result<Polynomial> {
        for &id in self.prime_ids(depth, a.basis)? {
            a.placed.buffer.position(id)?;
        }
        Ok(Polynomial { parameters: self.parameters.clone(), depth, ..a.clone() })
    }

    /// `a` divided by each of its primes that these parameters lack, at depth 0.
    pub(crate) fn adopt_divided(&self, a: &Polynomial) -> Result<Polynomial> {
        let kept = self.prime_ids(0, Basis::Q)?;
        let dropped: Vec<usize> = device_ids(a).filter(|id| !kept.contains(id)).collect();
        Ok(self.wrap(self.device.divide(kept, self.buffer(a)?, &dropped)?, 0, Basis::Q))
    }

    /// The centred coefficients of `a`, which has one prime, over all primes of depth 0.
    pub(crate) fn adopt_extended(&self, a: &Polynomial) -> Result<Polynomial> {
        let (over, from) = (self.prime_ids(0, Basis::Q)?, Vec::from_iter(device_ids(a)));
        Ok(self.wrap(self.device.extend(over, self.buffer(a)?, &from)?, 0, Basis::Q))
    }
}

/// The device's ids of the primes of `a`, which is over Q.
fn device_ids(a: &Polynomial) -> impl Iterator<Item = usize> {
    a.parameters.prime_ids(a.depth).map(|id| a.parameters.device_id(id))
}
