//! Integer polynomials on their way to other primes: lifts, extensions and divisions.
//!
//! Each is `sum weight_j row_j` for rows of signed integers, which `convert.h` reduces modulo every target.

use std::sync::Arc;

use ringfold_ring::primes::VECTOR_BITS;
use ringfold_ring::{Domain, Error, Integers, Result};
use smallvec::SmallVec;

use super::limbs::{Limbs, limb_words};
use super::moves::Move;
use super::regions::Arguments;
use super::{Formula, GpuDevice};
use crate::kernels::{Fixed, TARGET_GROUP};
use crate::queue::{Block, Task};

/// The host cuts numbers into digits of this many bits.
const DIGIT_BITS: u32 = 48;
/// The words of a job before its targets, and of each target.
const HEAD_WORDS: usize = 7;
const TARGET_WORDS: usize = 4;

/// What some rows are.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Rows {
    /// So many digits, the lowest first.
    Digits(usize),
    /// The `y_i` of [`Device::extend`](ringfold_ring::Device::extend) for these primes.
    Basis(SmallVec<[usize; 16]>),
}

/// The constants for one kind of rows.
pub(super) struct Weights {
    count: usize,
    /// Three words for each row, and then for each prime of the ring a weight for each row and for the correction.
    block: Arc<Block>,
    /// For each prime of a basis, the scalar that makes its row.
    to_rows: Vec<u64>,
    /// For each prime of the ring, the inverse of the basis's product.
    inverses: Vec<u64>,
}

impl GpuDevice {
    fn weights(&self, rows: &Rows) -> Result<Arc<Weights>> {
        self.weights.get(rows, || {
            let (ring, fields) = (&self.tables.ring, &self.tables.fields);
            let (count, basis) = match rows {
                Rows::Digits(count) => (*count, &[][..]),
                Rows::Basis(basis) => (basis.len(), &basis[..]),
            };
            let cofactor = |prime, without| {
                ring.product(prime, basis.iter().copied().filter(|&p| p != without))
            };
            let product = |prime| ring.product(prime, basis.iter().copied());
            let mut words = Vec::new();
            for &prime in basis {
                let q = fields[prime].q.value();
                let high = if q >> VECTOR_BITS == 0 { 0.0 } else { 2f64.powi(31) / q as f64 };
                words.extend([q, (1.0 / q as f64).to_bits(), high.to_bits()]);
            }
            words.resize(3 * count, 0);
            for (prime, field) in fields.iter().enumerate() {
                let weight = |row: usize| match basis.get(row) {
                    Some(&own) => cofactor(prime, own),
                    None => field.q.pow(2, row as u64 * u64::from(DIGIT_BITS)),
                };
                let weights = (0..count).map(weight).chain([field.q.neg(product(prime))]);
                words.extend(weights.map(|weight| field.weight(weight)));
            }
            let to_row = |&prime: &usize| {
                fields[prime].to_row(fields[prime].q.inverse(cofactor(prime, prime)))
            };
            Ok(Weights {
                count,
                block: self.tables.send(&words)?,
                to_rows: basis.iter().map(to_row).collect(),
                inverses: (0..fields.len())
                    .map(|prime| fields[prime].q.inverse(product(prime)))
                    .collect(),
            })
        })
    }

    /// The coefficients of the weighted sum of `rows`, each of which has an integer for every `2^spread` places.
    fn combine(
        &self,
        over: &[usize],
        (rows, spread): (&Arc<Block>, u32),
        weights: &Weights,
        corrects: bool,
    ) -> Result<Limbs> {
        let (tables, count) = (&self.tables, weights.count);
        let (result, log_n) = (tables.block(over.len()), tables.ring.log_n());
        // A small ring needs more jobs to fill the device.
        let most = TARGET_GROUP * if log_n < 15 { 1 } else { 3 };
        let (routine, stride) = (tables.routine(Fixed::Convert)?, HEAD_WORDS + TARGET_WORDS * most);
        let mut task = Task::new(routine, stride, over.len().div_ceil(most), vec![result.clone()]);
        let [rows, constants] =
            [rows, &weights.block].map(|block| task.read(std::slice::from_ref(block)));
        for first in (0..over.len()).step_by(most) {
            let last = over.len().min(first + most) - 1;
            let padded = (last + 1 - first).next_multiple_of(TARGET_GROUP);
            task.push([count as u64]);
            task.point(rows, 0);
            task.push([log_n.into(), spread.into(), corrects.into()]);
            task.point(constants, 0);
            task.push([padded as u64]);
            for position in (first..first + padded).map(|position| position.min(last)) {
                task.push(tables.fields[over[position]].words);
                task.point(constants, 8 * (3 * count + over[position] * (count + 1)) as u64);
                task.point(0, tables.offset(position));
            }
            task.end_job();
        }
        tables.queue(task)?;
        Ok(Limbs::filling(tables, over, result, 0))
    }

    /// The coefficients of `a` converted from the primes `from`, which if it `is_exact` are the centred ones.
    fn convert(
        &self,
        over: &[usize],
        (a, domain): (&Limbs, Domain),
        from: &[usize],
        is_exact: bool,
    ) -> Result<(Limbs, Arc<Weights>)> {
        let weights = self.weights(&Rows::Basis(from.into()))?;
        let (inputs, to_rows) = (&[a][..], &weights.to_rows[..]);
        let rows = match domain {
            Domain::Ntt => {
                let arguments =
                    Arguments { inputs, factors: Some(to_rows), ..Arguments::default() };
                self.apply(Formula::Transform(Domain::Coefficient), from, arguments)?
            }
            Domain::Coefficient => {
                let arguments = Arguments { inputs, scalars: &[to_rows], ..Arguments::default() };
                self.apply(Formula::MultiplyScalar, from, arguments)?
            }
        };
        // One prime's row is centred already.
        Ok((
            self.combine(over, (&rows.blocks[0], 0), &weights, is_exact && from.len() > 1)?,
            weights,
        ))
    }

    /// [`Device::extend`](ringfold_ring::Device::extend), from one domain into another. Own limbs are shared if they can be.
    pub(super) fn extended(
        &self,
        over: &[usize],
        (a, domain): (&Limbs, Domain),
        from: &[usize],
        target: Domain,
    ) -> Result<Limbs> {
        self.tables.ring.check_primes(from)?;
        let is_new = |prime: &usize| domain != target || !from.contains(prime);
        let new: Vec<_> = over.iter().copied().filter(is_new).collect();
        let (converted, _) = self.convert(&new, (a, domain), from, false)?;
        Limbs::gathered(over, &[&self.in_domain(&new, converted, target)?, a])
    }

    /// See [`Device::divide`](ringfold_ring::Device::divide).
    pub(super) fn divided(
        &self,
        over: &[usize],
        (a, domain): (&Limbs, Domain),
        by: &[usize],
    ) -> Result<Limbs> {
        self.tables.ring.check_primes(&[over, by].concat())?;
        if by.is_empty() {
            return Limbs::gathered(over, &[a]);
        }
        let (remainder, weights) = self.convert(over, (a, domain), by, true)?;
        let inverses: Vec<_> = over.iter().map(|&prime| weights.inverses[prime]).collect();
        let arguments =
            Arguments { inputs: &[a, &remainder], scalars: &[&inverses], factors: None };
        self.apply(Formula::Quotient(domain), over, arguments)
    }

    fn in_domain(&self, over: &[usize], coefficients: Limbs, domain: Domain) -> Result<Limbs> {
        match domain {
            Domain::Coefficient => Ok(coefficients),
            Domain::Ntt => self.apply(
                Formula::Transform(domain),
                over,
                Arguments { inputs: &[&coefficients], ..Arguments::default() },
            ),
        }
    }

    /// The polynomial in `X^(2^spread)` with these `integers`, in `domain`, with whole limbs.
    pub(super) fn lifted(
        &self,
        over: &[usize],
        integers: Integers<'_>,
        spread: u32,
        domain: Domain,
    ) -> Result<Limbs> {
        let digits = digits(integers, self.tables.ring.degree() >> spread)?;
        let arithmetic = self.tables.target.arithmetic;
        let words: Vec<_> =
            digits.iter().flatten().map(|&digit| arithmetic.integer(digit)).collect();
        let (rows, weights) =
            (self.tables.send(&words)?, self.weights(&Rows::Digits(digits.len()))?);
        self.in_domain(over, self.combine(over, (&rows, spread), &weights, false)?, domain)
    }

    /// See [`Device::lift_periodic`](ringfold_ring::Device::lift_periodic). Limbs hold each distinct value once.
    pub(super) fn lifted_short(&self, over: &[usize], coefficients: &[f64]) -> Result<Limbs> {
        let (tables, log_n) = (&self.tables, self.tables.ring.log_n());
        tables.ring.check_subring(coefficients.len())?;
        // A constant has the same value everywhere, and needs no kernel.
        if coefficients[1..].iter().all(|&x| x == 0.0) {
            let mut words = Vec::new();
            for field in over.iter().map(|&prime| &tables.fields[prime]) {
                let residue =
                    field.q.reduce_rounded(coefficients[0]).ok_or(Error::NotFinite { index: 0 })?;
                words.resize(words.len() + limb_words(1, 0), field.word(residue));
            }
            return Ok(Limbs::filling(tables, over, tables.send(&words)?, log_n));
        }
        let spread = log_n - coefficients.len().ilog2();
        let whole = self.lifted(over, Integers::Rounded(coefficients), spread, Domain::Ntt)?;
        if spread == 0 { Ok(whole) } else { self.rearranged(over, &whole, Move::Thin(spread)) }
    }
}

/// The rows of `count` integers, the lowest digits first.
fn digits(integers: Integers<'_>, count: usize) -> Result<Vec<Vec<i64>>> {
    let rows: Vec<Vec<i64>> = match integers {
        Integers::Small(values) => vec![values.iter().map(|&x| x.into()).collect()],
        Integers::Wide(values) => {
            let low = values.iter().map(|x| x & ((1 << DIGIT_BITS) - 1));
            vec![low.collect(), values.iter().map(|x| x >> DIGIT_BITS).collect()]
        }
        Integers::Rounded(values) => {
            if let Some(index) = values.iter().position(|x| !x.is_finite()) {
                return Err(Error::NotFinite { index });
            }
            // Each step is exact: it divides by a power of two, and takes away a head of the significand.
            let (mut rest, mut rows) =
                (Vec::from_iter(values.iter().map(|x| x.round_ties_even())), Vec::new());
            let base = 2f64.powi(DIGIT_BITS as i32);
            while rows.is_empty() || rest.iter().any(|&x| x != 0.0) {
                let lowest = |x: &mut f64| {
                    let high = if x.abs() < base { 0.0 } else { (*x / base).trunc() };
                    (std::mem::replace(x, high) - high * base) as i64
                };
                rows.push(rest.iter_mut().map(lowest).collect());
            }
            rows
        }
        _ => return Err(Error::Device("it does not know this kind of integers".into())),
    };
    Error::check_length("coefficients", count, rows[0].len()).map(|()| rows)
}
