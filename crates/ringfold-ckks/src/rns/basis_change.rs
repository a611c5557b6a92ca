//! Moves between Q and QP, and from one depth to the next.
//!
//! Every divisor is odd, so dividing by P and then by a level, each to the nearest integer, gives
//! the same integer as dividing by their product once. The one division saves a transform of each limb.

use ringfold_ring::{Integers, Pointwise, Secrecy};

use super::{Basis, Polynomial, Rns};
use crate::Result;

/// How a rescale rounds its quotient.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rounding {
    /// To the nearest integer. The error has mean zero.
    #[default]
    Nearest,
    /// Downwards. The error has a mean, which makes a few slots about √N times noisier.
    Floor,
}

impl Rns {
    /// `P · a`, from Q to QP. [`mod_down`](Self::mod_down) undoes it exactly.
    pub fn raise(&self, a: &Polynomial) -> Result<Polynomial> {
        self.parameters.check_same(&a.parameters)?;
        a.check_basis("raise", Basis::Q)?;
        let scaled = Pointwise::MultiplyScalar(self.buffer(a)?, &self.special_residues[a.depth]);
        Ok(self.wrap(self.device.pointwise(&self.bases[a.depth], scaled)?, a.depth, Basis::QP))
    }

    /// `a` itself if it is over QP, and otherwise [raised](Self::raise).
    pub(crate) fn over_qp(&self, a: &Polynomial) -> Result<Polynomial> {
        if a.basis == Basis::Q { self.raise(a) } else { Ok(a.clone()) }
    }

    /// `a / P` rounded to nearest, from QP to Q.
    pub fn mod_down(&self, a: &Polynomial) -> Result<Polynomial> {
        a.check_basis("mod_down", Basis::QP)?;
        self.divide_to(a, a.depth)
    }

    /// `a` divided by the last group of its primes, at the next depth and over Q. An operand over
    /// QP is divided by P as well, as by [`mod_down`](Self::mod_down).
    pub fn rescale(&self, a: &Polynomial, rounding: Rounding) -> Result<Polynomial> {
        match rounding {
            Rounding::Nearest => self.divide_to(a, a.depth + 1),
            Rounding::Floor => self.floor_rescale(&self.divide_to(a, a.depth)?),
        }
    }

    /// Divides by every prime of `a` that Q lacks at `depth`, which is no earlier than that of `a`.
    pub(crate) fn divide_to(&self, a: &Polynomial, depth: usize) -> Result<Polynomial> {
        let (all, kept) = (self.primes_of(a)?, self.prime_ids(depth, Basis::Q)?);
        Ok(match &all[kept.len()..] {
            [] => Polynomial { basis: Basis::Q, ..a.clone() },
            dropped => {
                self.wrap(self.device.divide(kept, self.buffer(a)?, dropped)?, depth, Basis::Q)
            }
        })
    }

    /// Prime by prime, floor(a / q) is the nearest integer to (a - (q - 1)/2) / q.
    fn floor_rescale(&self, a: &Polynomial) -> Result<Polynomial> {
        let (all, kept) = (self.primes_of(a)?, self.prime_ids(a.depth + 1, Basis::Q)?);
        let mut quotient = a.clone();
        for last in (kept.len()..all.len()).rev() {
            let over = &all[..=last];
            let halves =
                vec![(self.parameters.primes()[last] / 2) as i64; self.parameters.degree()];
            let halves =
                self.device.lift(over, Integers::Wide(&halves), a.domain(), Secrecy::Public)?;
            let shifted = self
                .device
                .pointwise(over, Pointwise::Subtract(self.buffer(&quotient)?, &halves))?;
            let buffer = self.device.divide(&all[..last], &shifted, &[last])?;
            quotient = self.wrap(buffer, a.depth + 1, Basis::Q);
        }
        Ok(quotient)
    }
}
