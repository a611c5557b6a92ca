//! Polynomials on ciphertexts.
//!
//! Sums are kept as lists of terms until a product needs their value. All terms are then made one depth before the
//! sum's, each constant encoded for the exact scale there, and share one relinearization and one rescale.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::automatic::{Automatic, standard_depth};
use crate::{Arithmetic, Chebyshev, Ciphertext, Error, Result};

impl Automatic<'_> {
    /// `series` at every slot of `a`, which should lie in [-1, 1], in [`Chebyshev::least_depth`] levels.
    ///
    /// Outside that interval noise grows as the T_k do. Decryption refuses a [tracked](Ciphertext) slot that it has spoiled.
    pub fn polynomial(&self, a: &Ciphertext, series: &Chebyshev) -> Result<Ciphertext> {
        let a = self.settle(a)?;
        let depth = standard_depth(&a);
        self.engine.parameters().check_depth(depth + series.cost().depth)?;
        let values = RefCell::new(BTreeMap::from([(depth, self.to_depth(&a, depth)?.untracked())]));
        let x = Rc::new(Sum { terms: Vec::new(), constant: 0.0, depth, values });
        let result = series.evaluate(&mut Deferred, &x)?;
        Ok(self.value_at(&result, result.depth)?.evaluating(&a, series))
    }

    /// The value of `sum` at `depth`, with the standard scale.
    fn value_at(&self, sum: &Sum, depth: usize) -> Result<Ciphertext> {
        if let Some(known) = sum.values.borrow().get(&depth) {
            return Ok(known.clone());
        }
        // A sum of multiples is as cheap to make at a later depth as to bring there.
        let is_linear = sum.terms.iter().all(|term| matches!(term, Term::Multiple(..)));
        let value = if depth == sum.depth || is_linear && !sum.terms.is_empty() {
            self.add_up(sum, depth)?
        } else {
            self.to_depth(&self.value_at(sum, sum.depth)?, depth)?
        };
        sum.values.borrow_mut().insert(depth, value.clone());
        Ok(value)
    }

    fn add_up(&self, sum: &Sum, depth: usize) -> Result<Ciphertext> {
        let engine = self.engine;
        // The terms that a rescale is due on come first, so that they add up before it.
        let (due, ready): (Vec<_>, Vec<_>) =
            sum.terms.iter().partition(|term| term.operand_depth() < depth);
        let (mut addends, mut multiples) = (Vec::new(), Vec::new());
        for term in due {
            match term {
                Term::Product(a, b, whole) => {
                    let (a, b) = (self.value_at(a, depth - 1)?, self.value_at(b, depth - 1)?);
                    // A factor has two components to multiply, where the product has three.
                    let a = if *whole == 1 { a } else { engine.multiply_integer(&a, *whole)? };
                    addends.push(engine.multiply(&a, &b)?);
                }
                Term::Multiple(a, factor) => {
                    let a = engine.mod_switch(&self.value_at(a, a.depth)?, depth - 1)?;
                    multiples.push((a, *factor));
                }
            }
        }
        addends.extend(self.combination(&multiples)?);
        let mut total = None;
        for addend in addends {
            total = Some(total.map_or(Ok(addend.clone()), |total| engine.add(&total, &addend))?);
        }
        for term in ready {
            if let Term::Multiple(a, whole) = term {
                let a = self.value_at(a, a.depth)?;
                let value = if *whole == 1.0 { a } else { self.multiply_scalar(&a, *whole)? };
                total = Some(total.map_or(Ok(value.clone()), |total| self.add(&total, &value))?);
            }
        }
        let total = self.settle(&total.expect("only the argument has no terms"))?;
        if sum.constant == 0.0 { Ok(total) } else { engine.add_scalar(&total, sum.constant) }
    }

    /// The sum of ciphertexts of one depth times their factors, in one pass, at the square of the standard scale.
    fn combination(&self, multiples: &[(Ciphertext, f64)]) -> Result<Option<Ciphertext>> {
        let Some((first, _)) = multiples.first() else { return Ok(None) };
        let (engine, parameters, depth) = (self.engine, self.engine.parameters(), first.depth());
        let encode = |(a, factor): &(Ciphertext, f64)| {
            engine.encode(&[*factor], depth, parameters.factor_scale(a.scale(), depth))
        };
        let factors = multiples.iter().map(encode).collect::<Result<Vec<_>>>()?;
        let terms = multiples.iter().zip(&factors).map(|((a, _), factor)| {
            Ok((factor.polynomial(), a.components_for::<2>("polynomial")?.each_ref()))
        });
        let sum = engine.rns().weighted_sum(&terms.collect::<Result<Vec<_>>>()?)?;
        first.with(sum, first.scale() * factors[0].scale()).map(Some)
    }
}

/// A sum of terms and a constant, with its value at the depths where that has been needed.
struct Sum {
    terms: Vec<Term>,
    constant: f64,
    depth: usize,
    values: RefCell<BTreeMap<usize, Ciphertext>>,
}

#[derive(Clone)]
enum Term {
    Product(Rc<Sum>, Rc<Sum>, i64),
    Multiple(Rc<Sum>, f64),
}

impl Term {
    fn operand_depth(&self) -> usize {
        match self {
            Self::Product(a, b, _) => a.depth.max(b.depth),
            Self::Multiple(a, _) => a.depth,
        }
    }
}

impl Sum {
    fn new(terms: Vec<Term>, constant: f64, depth: usize) -> Result<Rc<Self>> {
        Ok(Rc::new(Self { terms, constant, depth, values: RefCell::default() }))
    }

    /// The terms of `factor` times this. What is complete in itself, as a T_k is, stays one term and is made once.
    fn terms(self: &Rc<Self>, factor: i64) -> Vec<Term> {
        let scaled = |term: &Term| match term {
            Term::Product(a, b, whole) => Term::Product(a.clone(), b.clone(), whole * factor),
            Term::Multiple(a, by) => Term::Multiple(a.clone(), by * factor as f64),
        };
        if self.terms.is_empty() || self.constant != 0.0 || Rc::strong_count(self) > 1 {
            vec![Term::Multiple(self.clone(), factor as f64)]
        } else {
            self.terms.iter().map(scaled).collect()
        }
    }
}

/// The arithmetic that only collects terms.
struct Deferred;

impl Arithmetic for Deferred {
    type Value = Rc<Sum>;
    type Error = Error;

    fn multiply(&mut self, a: &Rc<Sum>, b: &Rc<Sum>) -> Result<Rc<Sum>> {
        Sum::new(vec![Term::Product(a.clone(), b.clone(), 1)], 0.0, a.depth.max(b.depth) + 1)
    }

    fn multiply_scalar(&mut self, a: &Rc<Sum>, factor: f64) -> Result<Rc<Sum>> {
        Sum::new(vec![Term::Multiple(a.clone(), factor)], 0.0, a.depth + 1)
    }

    fn multiply_whole(&mut self, a: &Rc<Sum>, factor: i64) -> Result<Rc<Sum>> {
        Sum::new(a.terms(factor), 0.0, a.depth)
    }

    fn add(&mut self, a: &Rc<Sum>, b: &Rc<Sum>) -> Result<Rc<Sum>> {
        Sum::new([a.terms(1), b.terms(1)].concat(), 0.0, a.depth.max(b.depth))
    }

    fn subtract(&mut self, a: &Rc<Sum>, b: &Rc<Sum>) -> Result<Rc<Sum>> {
        Sum::new([a.terms(1), b.terms(-1)].concat(), 0.0, a.depth.max(b.depth))
    }

    fn add_scalar(&mut self, a: &Rc<Sum>, term: f64) -> Result<Rc<Sum>> {
        Sum::new(a.terms(1), term, a.depth)
    }
}
