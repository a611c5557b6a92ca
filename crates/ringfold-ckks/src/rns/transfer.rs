//! Polynomials from and to the host, as residues or as integers.

use ringfold_ring::{Integers, Secrecy};
use zeroize::Zeroizing;

use super::{Basis, Polynomial, Rns};
use crate::{Domain, Result};

impl Rns {
    /// The canonical residues of `a`: N for each of its primes in turn, each in `[0, q)` and in the
    /// order that [`Domain`] defines. They are the same on every device.
    pub fn download(&self, a: &Polynomial) -> Result<Vec<u64>> {
        let over = self.primes_of(a)?;
        let mut residues = vec![0; over.len() * self.parameters.degree()];
        a.placed.device.download(over, &a.placed.buffer, &mut residues)?;
        Ok(residues)
    }

    /// The polynomial with these canonical residues: the inverse of [`download`](Self::download).
    pub fn upload(
        &self,
        residues: &[u64],
        depth: usize,
        basis: Basis,
        domain: Domain,
    ) -> Result<Polynomial> {
        let buffer =
            self.device.upload(self.prime_ids(depth, basis)?, residues, domain, Secrecy::Public)?;
        Ok(self.wrap(buffer, depth, basis))
    }

    /// The polynomial whose N coefficients are the integers nearest to these, in the NTT domain.
    pub fn lift(&self, coefficients: &[f64], depth: usize, basis: Basis) -> Result<Polynomial> {
        self.lift_as(Integers::Rounded(coefficients), Secrecy::Public, depth, basis)
    }

    /// As [`lift`](Self::lift), for the polynomial in X^(N/m) with these m coefficients. It takes
    /// time and memory in proportion to m.
    #[doc(hidden)]
    pub fn lift_periodic(
        &self,
        coefficients: &[f64],
        depth: usize,
        basis: Basis,
    ) -> Result<Polynomial> {
        let buffer = self.device.lift_periodic(self.prime_ids(depth, basis)?, coefficients)?;
        Ok(self.wrap(buffer, depth, basis))
    }

    /// The N centred coefficients of `a` over `scale`, to the precision of an `f64` for any modulus.
    ///
    /// A raw decryption gives the key away, so every copy is wiped.
    pub fn coefficients(&self, a: &Polynomial, scale: f64) -> Result<Zeroizing<Vec<f64>>> {
        let mut coefficients = Zeroizing::new(vec![0.0; self.parameters.degree()]);
        self.write_coefficients(a, scale, &mut coefficients).map(|()| coefficients)
    }

    /// As [`coefficients`](Self::coefficients), into the N numbers of `out`.
    pub(crate) fn write_coefficients(
        &self,
        a: &Polynomial,
        scale: f64,
        out: &mut [f64],
    ) -> Result<()> {
        Ok(a.placed.device.reconstruct(self.primes_of(a)?, &a.placed.buffer, scale.recip(), out)?)
    }

    pub(super) fn lift_as(
        &self,
        integers: Integers<'_>,
        secrecy: Secrecy,
        depth: usize,
        basis: Basis,
    ) -> Result<Polynomial> {
        let buffer =
            self.device.lift(self.prime_ids(depth, basis)?, integers, Domain::Ntt, secrecy)?;
        Ok(self.wrap(buffer, depth, basis))
    }
}
