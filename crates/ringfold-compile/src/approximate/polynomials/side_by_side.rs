//! Evaluates the parts of a series side by side, in the copies of its argument that spare slots hold.
//!
//! A series is E(T_2) + x O(T_2) for two series of half its degree. Splitting so m times gives the sum over j < 2^m of
//! B_j(x) q_j(y), where y = T_(2^m) and B_j is the product of the T_(2^i) for the bits i of j. Copy j computes term j: the q_j
//! are one series with a coefficient for each copy, and B is a product of m masked factors. Then m rotations add up the copies.
//! A degree d so takes about 2 log2 d products, where baby and giant steps take 2 sqrt(d).
//!
//! The masks take a level, which is hidden as long as the degree is a little under a power of two.

use std::collections::BTreeMap;

use ringfold_ckks::Chebyshev;

use super::fit::{COEFFICIENT, LOW_ROTATION};

/// A series is split only where that takes at most this share of its work.
const WORTHWHILE: f64 = 0.85;
/// The most by which the parts together may pass the whole in size. Noise grows as much.
const MOST_GROWTH: f64 = 16.0;

/// Arithmetic on slots that hold several copies of a vector. A slice of numbers has one for each copy.
pub(crate) trait CopyArithmetic {
    type Value: Copy;

    fn product(&mut self, a: Self::Value, b: Self::Value) -> Self::Value;
    fn sum(&mut self, a: Self::Value, b: Self::Value) -> Self::Value;
    /// It takes a level, unless all factors are one whole number.
    fn times(&mut self, a: Self::Value, factors: &[f64]) -> Self::Value;
    fn plus(&mut self, a: Self::Value, terms: &[f64]) -> Self::Value;
    /// The sum of `copies` copies, in each of them.
    fn total(&mut self, a: Self::Value, copies: usize) -> Self::Value;
}

/// E and O, for which `series` is E(T_2(x)) + x O(T_2(x)).
pub(crate) fn halves(series: &Chebyshev) -> [Chebyshev; 2] {
    let every_other = |first| series.coefficients().iter().copied().skip(first).step_by(2);
    // T_(2k + 1)(x) / x = 2 T_k(y) - 2 T_(k - 1)(y) + .. + (-1)^k T_0(y).
    let (mut odd, mut tail) = (Vec::from_iter(every_other(1)), 0.0);
    for (k, coefficient) in odd.iter_mut().enumerate().rev() {
        tail = *coefficient - tail;
        *coefficient = if k == 0 { tail } else { 2.0 * tail };
    }
    [Chebyshev::new(Vec::from_iter(every_other(0))), Chebyshev::new(odd)]
}

/// The least depth of the q_j at which a series of `degree` takes no more levels than it does whole.
pub(super) fn least_top_depth(degree: usize) -> Option<usize> {
    let depth = Chebyshev::least_depth(degree);
    (3..depth).find(|&top| (degree >> (depth - top)) + 3 <= 1 << top)
}

/// A series, split over copies.
pub(crate) struct SideBySide {
    /// The coefficients of 1 and x that are added at the end.
    line: [f64; 2],
    /// Whether the rest is even or odd, so that its first split takes no copies; and whether it is odd.
    has_parity: bool,
    is_odd: bool,
    /// The q_j.
    parts: Vec<Chebyshev>,
}

impl SideBySide {
    /// The quickest split of `series` over at most `copies`, if that is clearly quicker than none.
    pub(crate) fn new(series: &Chebyshev, copies: usize) -> Option<Self> {
        let (all, top) = (series.coefficients(), least_top_depth(series.degree())?);
        let has_none = |first| all.iter().skip(first).step_by(2).all(|&it| it == 0.0);
        let (is_even, is_odd) = (has_none(3), has_none(2));
        let line = [all[0], if is_even { all[1] } else { 0.0 }];
        let rest = series + &Chebyshev::new(line.map(|it| -it));
        let has_parity = is_even || is_odd;
        let mut parts =
            vec![if has_parity { halves(&rest)[usize::from(is_odd)].clone() } else { rest }];
        let whole = series.cost();
        let mut least =
            WORTHWHILE * (whole.products as f64 + COEFFICIENT * whole.scalar_products as f64);
        let (most, mut best) = (whole.depth.saturating_sub(top + usize::from(has_parity)), None);
        for _ in 0..most.min(copies.ilog2() as usize) {
            let split = Vec::from_iter(parts.iter().map(halves));
            parts = [0, 1]
                .iter()
                .flat_map(|&half| split.iter().map(move |it| it[half].clone()))
                .collect();
            let (own, mut work) =
                (Self { line, has_parity, is_odd, parts: parts.clone() }, Work(0.0));
            let size: f64 = parts.iter().map(Chebyshev::bound).sum();
            if own.evaluate(&mut work, 0) <= whole.depth
                && work.0 < least
                && size <= MOST_GROWTH * series.bound()
            {
                (least, best) = (work.0, Some(own));
            }
        }
        best
    }

    pub(crate) fn copies(&self) -> usize {
        self.parts.len()
    }

    /// Its work, in products.
    pub(crate) fn work(&self) -> f64 {
        let mut work = Work(0.0);
        self.evaluate(&mut work, 0);
        work.0
    }

    /// The series at `x`, which is the first operand of the first operation.
    pub(crate) fn evaluate<A: CopyArithmetic>(&self, arithmetic: &mut A, x: A::Value) -> A::Value {
        let mut y = if self.has_parity { doubled(arithmetic, [x, x], None) } else { x };
        let mut lower = self.is_odd.then_some(x);
        for bit in 0..self.copies().ilog2() {
            let next = doubled(arithmetic, [y, y], None);
            let mask = Vec::from_iter((0..self.copies()).map(|copy| (copy >> bit & 1) as f64));
            let masked = arithmetic.times(y, &mask);
            let factor = arithmetic.plus(masked, &Vec::from_iter(mask.iter().map(|it| 1.0 - it)));
            (y, lower) = (next, Some(lower.map_or(factor, |it| arithmetic.product(it, factor))));
        }
        let degree = self.parts.iter().map(Chebyshev::degree).max().unwrap_or(0);
        let coefficient =
            |k: usize, part: &Chebyshev| part.coefficients().get(k).copied().unwrap_or(0.0);
        let terms =
            (0..=degree).map(|k| self.parts.iter().map(|part| coefficient(k, part)).collect());
        let depth = Chebyshev::least_depth(degree);
        let mut top = Top { arithmetic, basis: BTreeMap::from([(1, y)]), babies: 1 << (depth / 2) };
        let terms = top.with_factor(lower.unwrap_or(x), terms.collect(), depth);
        let mut sum = arithmetic.total(terms, self.copies());
        if self.line[1] != 0.0 {
            let linear = arithmetic.times(x, &self.line[1..]);
            sum = arithmetic.sum(sum, linear);
        }
        arithmetic.plus(sum, &self.line[..1])
    }
}

/// T_(a + b) = 2 T_a T_b - T_(a - b), where the last is 1 if there is none.
fn doubled<A: CopyArithmetic>(
    arithmetic: &mut A,
    [a, b]: [A::Value; 2],
    difference: Option<A::Value>,
) -> A::Value {
    let product = arithmetic.product(a, b);
    let twice = arithmetic.times(product, &[2.0]);
    let Some(difference) = difference else { return arithmetic.plus(twice, &[-1.0]) };
    let negated = arithmetic.times(difference, &[-1.0]);
    arithmetic.sum(twice, negated)
}

/// For each T_k, its coefficient in each copy.
type Terms = Vec<Vec<f64>>;

/// The quotient and the remainder of `terms` by T_`giant`.
fn divided(mut terms: Terms, giant: usize) -> (Terms, Terms) {
    let mut quotient = terms.split_off(giant);
    for (k, copies) in quotient.iter_mut().enumerate().skip(1) {
        for (own, lower) in copies.iter_mut().zip(&mut terms[giant - k]) {
            *lower -= *own;
            *own *= 2.0;
        }
    }
    (quotient, terms)
}

/// Baby and giant steps for the q_j. Depths count from that of y.
struct Top<'a, A: CopyArithmetic> {
    arithmetic: &'a mut A,
    basis: BTreeMap<usize, A::Value>,
    babies: usize,
}

impl<A: CopyArithmetic> Top<'_, A> {
    fn basis(&mut self, k: usize) -> A::Value {
        if let Some(&known) = self.basis.get(&k) {
            return known;
        }
        let a = k.next_power_of_two() / 2;
        let factors = [self.basis(a), self.basis(k - a)];
        let difference = (k < 2 * a).then(|| self.basis(2 * a - k));
        let value = doubled(self.arithmetic, factors, difference);
        *self.basis.entry(k).or_insert(value)
    }

    /// `factor` times `terms`, within `levels`. The factor has depth 1.
    fn with_factor(&mut self, factor: A::Value, terms: Terms, levels: usize) -> A::Value {
        let degree = terms.len() - 1;
        if degree == 0 {
            return self.arithmetic.times(factor, &terms[0]);
        }
        if Chebyshev::least_depth(degree) < levels || levels <= 2 {
            let part = self.part(terms, levels.max(2) - 1);
            return self.arithmetic.product(factor, part);
        }
        let (quotient, remainder) = divided(terms, 1 << (levels - 1));
        let (high, giant) =
            (self.with_factor(factor, quotient, levels - 1), self.basis(1 << (levels - 1)));
        let (high, low) =
            (self.arithmetic.product(high, giant), self.with_factor(factor, remainder, levels));
        self.arithmetic.sum(high, low)
    }

    /// `terms`, of degree 1 or more, within `levels`.
    fn part(&mut self, mut terms: Terms, levels: usize) -> A::Value {
        let degree = terms.len() - 1;
        let is_baby = degree < self.babies && Chebyshev::least_depth(degree - 1) < levels;
        let highest = if is_baby || degree.is_power_of_two() {
            let basis = self.basis(degree);
            self.arithmetic.times(basis, &terms.pop().unwrap_or_default())
        } else {
            let (giant, quotient);
            giant = 1 << degree.ilog2();
            (quotient, terms) = divided(terms, giant);
            let (quotient, giant) = (self.part(quotient, levels.max(2) - 1), self.basis(giant));
            self.arithmetic.product(quotient, giant)
        };
        if let [constant] = &terms[..] {
            return self.arithmetic.plus(highest, constant);
        }
        let rest = self.part(terms, levels);
        self.arithmetic.sum(highest, rest)
    }
}

/// Counts the work, in products. A value is its depth.
struct Work(f64);

impl CopyArithmetic for Work {
    type Value = usize;

    fn product(&mut self, a: usize, b: usize) -> usize {
        self.0 += 1.0;
        a.max(b) + 1
    }

    fn sum(&mut self, a: usize, b: usize) -> usize {
        a.max(b)
    }

    fn times(&mut self, a: usize, factors: &[f64]) -> usize {
        self.0 += COEFFICIENT;
        a + usize::from(!matches!(factors, [whole] if whole.fract() == 0.0))
    }

    fn plus(&mut self, a: usize, _: &[f64]) -> usize {
        a
    }

    fn total(&mut self, a: usize, copies: usize) -> usize {
        self.0 += LOW_ROTATION * f64::from(copies.ilog2());
        a
    }
}
