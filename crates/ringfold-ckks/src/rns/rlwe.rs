//! The stages that touch secrets: ring-LWE samples and their decryption.
//!
//! Whatever is computed from a secret or an error is wiped when it is dropped. Only a finished
//! sample is declassified.

use ringfold_ring::sample::{self, Seed};
use ringfold_ring::{Buffer, Integers, Pointwise, Secrecy};

use super::{Basis, Polynomial, Rns};
use crate::{Domain, Result};

impl Rns {
    /// The public uniform polynomial number `index` of `seed`, in the NTT domain.
    pub(crate) fn uniform(
        &self,
        seed: &Seed,
        index: usize,
        depth: usize,
        basis: Basis,
    ) -> Result<Polynomial> {
        let buffer = self.device.uniform(self.prime_ids(depth, basis)?, seed, index as u32)?;
        Ok(self.wrap(buffer, depth, basis))
    }

    /// A secret key's coefficients over all primes, in the NTT domain.
    pub(crate) fn lift_secret(&self, coefficients: &[i8]) -> Result<Polynomial> {
        self.lift_as(Integers::Small(coefficients), Secrecy::Secret, 0, Basis::QP)
    }

    /// `message - (mask·secret + e)` for a fresh error `e`, over the primes of `mask`.
    pub(crate) fn masked(
        &self,
        message: Option<&Polynomial>,
        mask: &Polynomial,
        secret: &Polynomial,
    ) -> Result<Polynomial> {
        let (secret, message) =
            (self.buffer(secret)?, message.map(|x| self.buffer(x)).transpose()?);
        self.like(mask, |over, mask| {
            let error = self.fresh(over, sample::gaussian)?;
            let pad = self.device.pointwise(over, Pointwise::MultiplyAdd(mask, secret, &error))?;
            let body = match message {
                Some(message) => Pointwise::Subtract(message, &pad),
                None => Pointwise::Negate(&pad),
            };
            Ok(self.device.pointwise(over, body)?.declassified())
        })
    }

    /// A fresh encryption of `message` under the public key `(b, a)`: `(message, 0)` plus
    /// `(u·b + e0, u·a + e1) / p`, for ternary `u` and the first special prime `p`, if there is one.
    /// The division leaves only its own rounding as noise.
    pub(crate) fn masked_publicly(
        &self,
        message: &Polynomial,
        key: &[Polynomial; 2],
    ) -> Result<[Polynomial; 2]> {
        let (q, qp) = (self.primes_of(message)?, &self.bases[message.depth]);
        let over = &qp[..qp.len().min(q.len() + 1)];
        let ephemeral = self.fresh(over, sample::ternary)?;
        let zero = |half: &Buffer| {
            let error = sample::gaussian(self.parameters.degree())?;
            let pad = self.device.pointwise(over, Pointwise::Multiply(&ephemeral, half))?;
            self.device.divide_sum(q, &pad, &error, &over[q.len()..])
        };
        let key = self.buffers(key.each_ref())?;
        let body =
            self.device.pointwise(q, Pointwise::Add(&zero(key[0])?, self.buffer(message)?))?;
        Ok([body, zero(key[1])?]
            .map(|half| self.wrap(half.declassified(), message.depth, Basis::Q)))
    }

    /// `c0 + c1·secret (+ c2·secret²)`, in the NTT domain.
    pub(crate) fn unmasked(
        &self,
        components: &[Polynomial],
        secret: &Polynomial,
    ) -> Result<Polynomial> {
        let [lower @ .., last] = components else { unreachable!("a ciphertext has components") };
        let secret = Polynomial { basis: last.basis, ..secret.restrict(last.depth)? };
        lower.iter().rev().try_fold(self.to_domain(last, Domain::Ntt)?, |sum, component| {
            self.multiply_add(&sum, &secret, &self.to_domain(component, Domain::Ntt)?)
        })
    }

    fn fresh(
        &self,
        over: &[usize],
        sampler: fn(usize) -> ringfold_ring::Result<sample::Samples>,
    ) -> ringfold_ring::Result<Buffer> {
        let samples = sampler(self.parameters.degree())?;
        self.device.lift(over, Integers::Small(&samples), Domain::Ntt, Secrecy::Secret)
    }
}
