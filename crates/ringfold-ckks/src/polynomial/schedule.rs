//! Baby-step giant-step evaluation, written once for anything that adds and multiplies.
//!
//! A series is divided by the largest T_g, g a power of two: p = q T_g + r. The quotient gets one level fewer
//! than p, the remainder as many. A part is summed term by term once it is below the baby bound and its highest
//! T_k leaves a level for the coefficient. So a part with `levels` to spend always has a degree below
//! 2^`levels`, and the whole takes ceil(log2(degree + 1)). A T_k is made only when a term needs it, which is why
//! odd and even series are cheaper.

use std::collections::BTreeMap;

use super::{Chebyshev, PolynomialCost};

/// What a polynomial is evaluated with: ciphertexts, operations of a program, or a count of them.
pub trait Arithmetic {
    /// An operand. Clones should be cheap.
    type Value: Clone;
    /// Why an operation was refused.
    type Error;

    /// `a * b`, for one level.
    fn multiply(&mut self, a: &Self::Value, b: &Self::Value) -> Outcome<Self>;
    /// `a * factor`, for one level.
    fn multiply_scalar(&mut self, a: &Self::Value, factor: f64) -> Outcome<Self>;
    /// `a * factor`, for no level.
    fn multiply_whole(&mut self, a: &Self::Value, factor: i64) -> Outcome<Self>;
    /// `a + b`.
    fn add(&mut self, a: &Self::Value, b: &Self::Value) -> Outcome<Self>;
    /// `a - b`.
    fn subtract(&mut self, a: &Self::Value, b: &Self::Value) -> Outcome<Self>;
    /// `a + term`.
    fn add_scalar(&mut self, a: &Self::Value, term: f64) -> Outcome<Self>;
}

type Outcome<A> = Result<<A as Arithmetic>::Value, <A as Arithmetic>::Error>;

impl Chebyshev {
    /// The levels that a series of `degree` takes: ceil(log2(`degree` + 1)).
    #[doc(hidden)]
    pub fn least_depth(degree: usize) -> usize {
        (usize::BITS - degree.leading_zeros()) as usize
    }

    /// The series at `x`, at the least depth, with the baby bound that takes the fewest products.
    #[doc(hidden)]
    pub fn evaluate<A: Arithmetic>(&self, arithmetic: &mut A, x: &A::Value) -> Outcome<A> {
        // Ties go to more giant steps, whose products share a relinearization.
        let bounds = (1..=Self::least_depth(self.degree())).map(|bits| 1 << bits);
        let babies =
            bounds.min_by_key(|&babies| PolynomialCost::with_babies(self, babies).products);
        self.evaluate_with_babies(arithmetic, x, babies.unwrap_or(2))
    }

    pub(super) fn evaluate_with_babies<A: Arithmetic>(
        &self,
        arithmetic: &mut A,
        x: &A::Value,
        babies: usize,
    ) -> Outcome<A> {
        let basis = BTreeMap::from([(1, x.clone())]);
        Schedule { arithmetic, basis, babies }.part(self, Self::least_depth(self.degree()))
    }
}

struct Schedule<'a, A: Arithmetic> {
    arithmetic: &'a mut A,
    basis: BTreeMap<usize, A::Value>,
    babies: usize,
}

impl<A: Arithmetic> Schedule<'_, A> {
    /// T_k, at depth ceil(log2 k), by T_(a+b) = 2 T_a T_b - T_(a-b).
    fn basis(&mut self, k: usize) -> Outcome<A> {
        if let Some(known) = self.basis.get(&k) {
            return Ok(known.clone());
        }
        let a = k.next_power_of_two() / 2;
        let (left, right) = (self.basis(a)?, self.basis(k - a)?);
        let product = self.arithmetic.multiply(&left, &right)?;
        let doubled = self.arithmetic.multiply_whole(&product, 2)?;
        let value = if k == 2 * a {
            self.arithmetic.add_scalar(&doubled, -1.0)?
        } else {
            let difference = self.basis(2 * a - k)?;
            self.arithmetic.subtract(&doubled, &difference)?
        };
        self.basis.insert(k, value.clone());
        Ok(value)
    }

    /// `series` within `levels`, as one sum of products, so that one relinearization and rescale can serve all.
    fn part(&mut self, series: &Chebyshev, levels: usize) -> Outcome<A> {
        let mut sum = None;
        let mut rest = series.clone();
        while rest.degree() > 0 {
            let degree = rest.degree();
            let direct = degree < self.babies && Chebyshev::least_depth(degree - 1) < levels;
            let term;
            if direct || degree.is_power_of_two() {
                term = self.term(degree, rest.coefficients()[degree])?;
                rest = rest.truncated(degree - 1);
            } else {
                let giant = 1 << degree.ilog2();
                let (quotient, remainder) = rest.divide(giant);
                let (quotient, giant) = (self.part(&quotient, levels - 1)?, self.basis(giant)?);
                term = self.arithmetic.multiply(&quotient, &giant)?;
                rest = remainder;
            }
            sum = Some(match sum {
                Some(sum) => self.arithmetic.add(&sum, &term)?,
                None => term,
            });
        }
        let sum = sum.map_or_else(|| self.term(1, 0.0), Ok)?;
        match rest.coefficients()[0] {
            0.0 => Ok(sum),
            constant => self.arithmetic.add_scalar(&sum, constant),
        }
    }

    fn term(&mut self, k: usize, coefficient: f64) -> Outcome<A> {
        let basis = self.basis(k)?;
        if coefficient == 1.0 {
            Ok(basis)
        } else if coefficient == f64::from(coefficient as i32) {
            self.arithmetic.multiply_whole(&basis, coefficient as i64)
        } else {
            self.arithmetic.multiply_scalar(&basis, coefficient)
        }
    }
}
