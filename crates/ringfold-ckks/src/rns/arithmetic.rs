//! Element-wise arithmetic, transforms and automorphisms. Operands share depth, basis and domain.

use ringfold_ring::{Modulus, Pointwise, Sum, Tail, Term};

use super::{Polynomial, Rns};
use crate::{Domain, Error, Result};

/// A weight and the pair that it multiplies.
type Weighted<'a> = (&'a Polynomial, [&'a Polynomial; 2]);

impl Rns {
    /// `a + b`.
    pub fn add(&self, a: &Polynomial, b: &Polynomial) -> Result<Polynomial> {
        a.check_like("add", b)?;
        self.pointwise(a, Pointwise::Add(self.buffer(a)?, self.buffer(b)?))
    }

    /// `a - b`.
    pub fn subtract(&self, a: &Polynomial, b: &Polynomial) -> Result<Polynomial> {
        a.check_like("subtract", b)?;
        self.pointwise(a, Pointwise::Subtract(self.buffer(a)?, self.buffer(b)?))
    }

    /// `-a`.
    pub fn negate(&self, a: &Polynomial) -> Result<Polynomial> {
        self.pointwise(a, Pointwise::Negate(self.buffer(a)?))
    }

    /// `a · b`, in the NTT domain.
    pub fn multiply(&self, a: &Polynomial, b: &Polynomial) -> Result<Polynomial> {
        check_factors("multiply", a, [b])?;
        self.pointwise(a, Pointwise::Multiply(self.buffer(a)?, self.buffer(b)?))
    }

    /// `a · b + c`, in the NTT domain.
    #[doc(hidden)]
    pub fn multiply_add(
        &self,
        a: &Polynomial,
        b: &Polynomial,
        c: &Polynomial,
    ) -> Result<Polynomial> {
        check_factors("multiply_add", a, [b, c])?;
        self.pointwise(a, Pointwise::MultiplyAdd(self.buffer(a)?, self.buffer(b)?, self.buffer(c)?))
    }

    /// `(a0 b0, a0 b1 + a1 b0, a1 b1)`, in the NTT domain and in one pass.
    pub fn tensor(&self, a: [&Polynomial; 2], b: [&Polynomial; 2]) -> Result<[Polynomial; 3]> {
        let first = a[0];
        check_factors("multiply", first, [a[1], b[0], b[1]])?;
        let product =
            self.device.tensor(self.primes_of(first)?, self.buffers(a)?, self.buffers(b)?)?;
        Ok(product.map(|buffer| self.wrap(buffer, first.depth, first.basis)))
    }

    /// `Σ weight · (a0, a1)` over one or more terms, in the NTT domain, reduced once at the end.
    #[doc(hidden)]
    pub fn weighted_sum(&self, terms: &[Weighted<'_>]) -> Result<[Polynomial; 2]> {
        Ok(self.weighted_sums(&[terms])?.remove(0))
    }

    /// The [`weighted_sum`](Self::weighted_sum) of each list of terms. A pair that several lists
    /// have comes from memory once.
    #[doc(hidden)]
    pub fn weighted_sums<'a>(
        &self,
        lists: &[impl AsRef<[Weighted<'a>]>],
    ) -> Result<Vec<[Polynomial; 2]>> {
        let lists = || lists.iter().map(AsRef::as_ref);
        if lists().any(<[_]>::is_empty) {
            return Err(Error::InvalidArgument("a weighted sum needs at least one term".into()));
        }
        let Some(&(first, _)) = lists().flatten().next() else { return Ok(Vec::new()) };
        let factors = lists().flatten().flat_map(|&(x, [y0, y1])| [x, y0, y1]);
        check_factors("weighted_sum", first, factors)?;
        let term = |&(x, pair): &Weighted<'a>| Ok((self.buffer(x)?, self.buffers(pair)?));
        let terms: Vec<Vec<Term<'_>>> =
            lists().map(|list| list.iter().map(term).collect()).collect::<Result<_>>()?;
        let sums = terms.iter().map(|terms| Sum { terms, addends: [None; 2], tail: Tail::NONE });
        let sums = self.device.dots(self.primes_of(first)?, &sums.collect::<Vec<_>>())?;
        let wrap = |buffer| self.wrap(buffer, first.depth, first.basis);
        Ok(sums.into_iter().map(|sum| sum.map(wrap)).collect())
    }

    /// `a` times `factor`.
    pub fn multiply_integer(&self, a: &Polynomial, factor: i64) -> Result<Polynomial> {
        let residues = self.residues(a, |q| Ok(q.reduce_signed(factor)))?;
        self.pointwise(a, Pointwise::MultiplyScalar(self.buffer(a)?, &residues))
    }

    /// `a` times the integer nearest to `factor`, which may have any magnitude.
    pub fn multiply_rounded(&self, a: &Polynomial, factor: f64) -> Result<Polynomial> {
        let residues = self.residues(a, |q| rounded(q, factor))?;
        self.pointwise(a, Pointwise::MultiplyScalar(self.buffer(a)?, &residues))
    }

    /// `a` plus the integer nearest to `constant`, which may have any magnitude.
    pub fn add_rounded(&self, a: &Polynomial, constant: f64) -> Result<Polynomial> {
        let residues = self.residues(a, |q| rounded(q, constant))?;
        self.pointwise(a, Pointwise::AddScalar(self.buffer(a)?, &residues))
    }

    /// `a` in `domain`: the forward or inverse transform, or `a` itself if it is there already.
    pub fn to_domain(&self, a: &Polynomial, domain: Domain) -> Result<Polynomial> {
        if a.domain() == domain {
            return self.primes_of(a).map(|_| a.clone());
        }
        self.like(a, |over, a| self.device.transform(over, a, domain))
    }

    /// `a(X^element)`, for an odd element below the order of X; see [`KeyKind::galois_element`](crate::KeyKind::galois_element).
    pub fn automorphism(&self, a: &Polynomial, element: usize) -> Result<Polynomial> {
        if element == 1 {
            return self.to_domain(a, a.domain());
        }
        self.like(a, |over, a| self.device.automorphism(over, a, element))
    }

    fn pointwise(&self, a: &Polynomial, operation: Pointwise<'_>) -> Result<Polynomial> {
        self.like(a, |over, _| self.device.pointwise(over, operation))
    }

    fn residues(
        &self,
        a: &Polynomial,
        residue: impl Fn(Modulus) -> Result<u64>,
    ) -> Result<Vec<u64>> {
        self.moduli(self.primes_of(a)?).map(residue).collect()
    }
}

pub(super) fn rounded(modulus: Modulus, value: f64) -> Result<u64> {
    modulus.reduce_rounded(value).ok_or(Error::NotFinite { index: 0, value })
}

fn check_factors<'a>(
    operation: &'static str,
    first: &Polynomial,
    others: impl IntoIterator<Item = &'a Polynomial>,
) -> Result<()> {
    first.check_domain(operation, Domain::Ntt)?;
    others.into_iter().try_for_each(|other| first.check_like(operation, other))
}
