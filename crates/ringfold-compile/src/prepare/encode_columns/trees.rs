//! A tree ensemble as a sum over its leaves.
//!
//! The splits on the way to a leaf make one test for each cell or feature among them. The number `m` of tests that
//! fail is a sum of bits, and the leaf is reached where `(1 - m)(1 - m/2)..(1 - m/D)` is 1, for `D` tests at most. That
//! polynomial is 0 at every other count and within [-1, 1] between them, so no sign is approximated.

use std::collections::BTreeMap;
use std::rc::Rc;

use ringfold_ckks::Chebyshev;
use ringfold_dialects::table::Column;
use ringfold_dialects::tensor::Operation::{Add, Matmul, Polynomial};
use ringfold_dialects::tensor::forest::{Child, Forest, Split};
use ringfold_ir::{Error, ErrorKind, Result, Value};
use rustc_hash::FxHashMap;

use super::bits::Sum;
use super::elements::Element;
use super::encoding::Encoding;
use super::routing::Routing;
use super::steps::{Steps, merged, samples};
use crate::emit::Emit;

/// The most tests on the ways to all leaves.
const MOST_TESTS: usize = 1 << 24;

/// What a test is of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    Cell(usize),
    Feature(usize),
    Nothing,
}

/// For each subject, the step function that is 1 where all of its splits lead this way.
type Path = Vec<(Subject, Rc<Steps>)>;

/// The leaves of an ensemble, for one row of features.
pub(super) struct Leaves {
    /// For each, how many of its tests fail.
    pub failures: Vec<Sum>,
    tests: Vec<usize>,
    /// For each, what it adds to `base`.
    values: Vec<Vec<f64>>,
    base: Vec<f64>,
    /// The largest size that any result can have.
    pub largest: f64,
}

/// Each split that the roots lead to, with its subject, and where that goes left.
fn left_sides(
    forest: &Forest<'_>,
    features: &[Element],
) -> Result<FxHashMap<usize, (Split, Subject, Steps)>> {
    let (mut waiting, mut seen) = (forest.roots().collect::<Result<Vec<_>>>()?, BTreeMap::new());
    while let Some(child) = waiting.pop() {
        let Child::Split(row) = child else { continue };
        let split = forest.split(row)?;
        if seen.insert((split.feature, row), split).is_some() {
            return Err(Error::new(ErrorKind::Input, format!("the trees reach split {row} twice")));
        }
        waiting.extend(split.children);
    }
    let (splits, mut sides) = (Vec::from_iter(seen), FxHashMap::default());
    for own in splits.chunk_by(|a, b| a.1.feature == b.1.feature) {
        let (feature, goes_left) = (own[0].1.feature, |at: usize, x| own[at].1.goes_left(x));
        let (subject, steps) = match &features[feature].function {
            Some(function) => (
                function.cell.map_or(Subject::Nothing, Subject::Cell),
                function.tested(own.len(), goes_left)?,
            ),
            None => {
                let steps = |at: usize| {
                    let cuts = merged([&own[at].1.threshold]);
                    Steps::new(&cuts, samples(&cuts).into_iter().map(|x| goes_left(at, x).into()))
                };
                (Subject::Feature(feature), (0..own.len()).map(steps).collect())
            }
        };
        let entry = |(&((_, row), split), steps)| (row, (split, subject, steps));
        sides.extend(own.iter().zip(steps).map(entry));
    }
    Ok(sides)
}

/// `path` with one more test, unless no value passes them all.
fn narrowed(path: &Path, subject: Subject, mut passes: Steps) -> Option<Path> {
    let mut path = path.clone();
    if let Some(at) = path.iter().position(|test| test.0 == subject) {
        passes = passes.times(&path.swap_remove(at).1);
    }
    match passes.number() {
        Some(0.0) => return None,
        Some(_) => {}
        None => path.push((subject, Rc::new(passes))),
    }
    Some(path)
}

impl Leaves {
    /// The leaves of `forest`, which gives so many `outputs`, for cells that `columns` accept.
    pub(super) fn new(
        forest: &Forest<'_>,
        outputs: usize,
        features: &[Element],
        columns: &[Column],
    ) -> Result<Self> {
        let (sides, mut tests, mut reach) = (left_sides(forest, features)?, 0, vec![0.0; outputs]);
        let (failures, values, base) = (Vec::new(), Vec::new(), vec![0.0; outputs]);
        let mut own = Self { failures, tests: Vec::new(), values, base, largest: 0.0 };
        for root in forest.roots() {
            ringfold_sync::checkpoint();
            let (mut waiting, mut leaves) = (vec![(root?, Path::new())], Vec::new());
            while let Some((child, path)) = waiting.pop() {
                match child {
                    Child::Split(row) => {
                        let (split, subject, left) = &sides[&row];
                        let ways =
                            split.children.into_iter().zip([left.clone(), left.map(|it| 1.0 - it)]);
                        waiting.extend(ways.filter_map(|(child, passes)| {
                            Some((child, narrowed(&path, *subject, passes)?))
                        }));
                    }
                    Child::Leaf(row) => {
                        tests += path.len();
                        leaves.push((Vec::from_iter(forest.leaf(row)), path));
                    }
                }
                if tests > MOST_TESTS {
                    let message = format!(
                        "the ways to the trees' leaves pass the limit of {MOST_TESTS} tests"
                    );
                    return Err(Error::new(ErrorKind::Limit, message));
                }
            }
            for (at, reach) in reach.iter_mut().enumerate() {
                *reach += leaves.iter().map(|leaf| leaf.0[at].abs()).fold(0.0, f64::max);
            }
            own.add_tree(leaves, columns);
        }
        Ok(Self { largest: reach.into_iter().fold(0.0, f64::max), ..own })
    }

    /// One of a tree's leaves is always reached, so those that have its commonest values need no test.
    fn add_tree(&mut self, leaves: Vec<(Vec<f64>, Path)>, columns: &[Column]) {
        let mut weights = BTreeMap::new();
        for (values, path) in &leaves {
            let bits = Vec::from_iter(values.iter().map(|value| value.to_bits()));
            weights.entry(bits).or_insert((0, values.clone())).0 += path.len();
        }
        let Some((_, common)) = weights.into_values().max_by_key(|it| it.0) else { return };
        self.base.iter_mut().zip(&common).for_each(|(base, value)| *base += value);
        for (values, path) in leaves.into_iter().filter(|leaf| leaf.0 != common) {
            let mut failures = Sum::default();
            for (subject, passes) in &path {
                let fails = passes.map(|it| 1.0 - it);
                match *subject {
                    Subject::Cell(cell) => failures.add(&fails, cell, &columns[cell]),
                    Subject::Feature(feature) => failures.add_compared(&fails, feature),
                    Subject::Nothing => {}
                }
            }
            self.failures.push(failures);
            self.tests.push(path.len());
            self.values
                .push(values.iter().zip(&common).map(|(value, base)| value - base).collect());
        }
    }

    /// Adds the ensemble's results. `compared` holds the features that are no functions of one cell.
    pub(super) fn emit(
        &self,
        emit: &mut Emit<'_>,
        encoding: &Encoding,
        compared: Option<Value>,
    ) -> Result<Value> {
        let outputs = self.base.len();
        let mut total = emit.tensor(&[outputs], self.base.clone())?;
        if self.failures.is_empty() {
            return Ok(total);
        }
        let size = Routing::group_size(&self.failures, encoding);
        let groups =
            self.failures.chunks(size).zip(self.tests.chunks(size)).zip(self.values.chunks(size));
        for ((failures, tests), values) in groups {
            let (routing, most) =
                (Routing::new(failures, encoding), tests.iter().fold(1, |a, &b| b.max(a)));
            let counts = routing.emit(emit, compared, routing.period)?;
            let reached = match most {
                1 => emit.affine(counts, -1.0, 1.0)?,
                _ => {
                    let counts = emit.affine(counts, 2.0 / most as f64, -1.0)?;
                    emit.op(
                        Polynomial { coefficients: is_zero(most), interval: Vec::new() },
                        &[counts],
                    )?
                }
            };
            let mut values = values.concat();
            values.resize(routing.period * outputs, 0.0);
            let values = emit.tensor(&[routing.period, outputs], values)?;
            let sums = emit.op(Matmul, &[reached, values])?;
            total = emit.op(Add, &[sums, total])?;
        }
        Ok(total)
    }
}

/// The series that is 1 at -1, and 0 at the `most` other points that divide [-1, 1] evenly.
fn is_zero(most: usize) -> Vec<f64> {
    // The first factors of a long product would overflow, and their logarithms do not.
    let product = |y: f64| {
        let factors = (1..=most).map(|root| 1.0 - (y + 1.0) / 2.0 * most as f64 / root as f64);
        let (sign, size) = factors
            .fold((1.0, 0.0), |(sign, size), it| (sign * it.signum(), size + libm::log(it.abs())));
        sign * libm::exp(size)
    };
    let values = Chebyshev::grid((most + 1).next_power_of_two()).into_iter().map(product);
    Chebyshev::interpolate(&Vec::from_iter(values)).truncated(most).coefficients().to_vec()
}
