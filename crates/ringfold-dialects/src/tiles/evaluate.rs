//! Runs nested lists of terms on clear numbers, through a matrix product wherever the lists have its form.

use half::{bf16, f16};
use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2};
use ringfold_ir::{Datum, Result, Tensor};

use super::Term;
use super::stored::{Elements, StoredTensor};
use crate::clear::row_major;

/// The rows of weights that are gathered at once for a matrix product, and for a product with a vector.
const MATRIX_ROWS: usize = 256;
const VECTOR_ROWS: usize = 16;
/// With fewer rows or columns than this, a matrix product gains nothing.
const LEAST_SIDE: usize = 4;
/// Patches may have this many cells for each that is filled.
const SPARSEST: f64 = 8.0;

/// Steps of this many elements, or more, are alike to the caches.
const FAR: u32 = 1 << 12;

/// What a map takes of each of its coefficients.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Coefficients {
    /// Itself.
    #[default]
    Signed,
    /// Its size, which carries the radii of intervals.
    Absolute,
    /// Its square, which carries variances.
    Squared,
}

impl Coefficients {
    #[inline]
    pub(super) fn of(self, coefficient: f64) -> f64 {
        match self {
            Self::Signed => coefficient,
            Self::Absolute => coefficient.abs(),
            Self::Squared => coefficient * coefficient,
        }
    }
}

/// The weights of a map, in row-major order and in the type in which they are stored.
#[derive(Clone)]
pub struct Weights {
    datum: Datum,
    pub(super) coefficients: Coefficients,
}

/// Work that is generic over the type of the weights.
pub(super) trait Reads {
    fn run<T: Copy + Into<f64>>(self, weights: &[T]);
}

impl From<Tensor> for Weights {
    fn from(tensor: Tensor) -> Self {
        Self { datum: row_major(tensor).into(), coefficients: Coefficients::Signed }
    }
}

impl Weights {
    /// The one weight of a map that has only factors.
    pub fn one() -> Self {
        Tensor::from_elem(ndarray::IxDyn(&[]), 1.0).into()
    }

    /// Those that `datum` holds. Stored ones are not copied.
    pub fn of(datum: &Datum) -> Result<Self> {
        match datum.downcast::<StoredTensor>() {
            Some(_) => Ok(Self { datum: datum.clone(), coefficients: Coefficients::Signed }),
            None => datum.tensor().map(Self::from),
        }
    }

    /// The same, for a map that takes these of its `coefficients`.
    #[must_use]
    pub fn taking(&self, coefficients: Coefficients) -> Self {
        Self { datum: self.datum.clone(), coefficients }
    }

    pub(super) fn count(&self) -> usize {
        self.datum.tensor_shape().map_or(0, |shape| shape.iter().product())
    }

    pub(super) fn read(&self, work: impl Reads) -> Result<()> {
        let Some(stored) = self.datum.downcast::<StoredTensor>() else {
            work.run(self.datum.tensor()?.as_slice().unwrap_or_default());
            return Ok(());
        };
        match stored.elements() {
            Elements::F64(all) => work.run::<f64>(all),
            Elements::F32(all) => work.run::<f32>(all),
            Elements::F16(all) => work.run::<f16>(all),
            Elements::Bf16(all) => work.run::<bf16>(all),
        }
        Ok(())
    }
}

/// Adds the product of every choice of one term from each of `lists` to `result`. All offsets must be in range.
pub(super) fn evaluate(
    lists: Vec<&[Term]>,
    weights: &Weights,
    operand: &[f64],
    result: &mut [f64],
) -> Result<()> {
    if lists.iter().any(|list| list.is_empty()) {
        return Ok(());
    }
    weights.read(Evaluation { lists, taken: weights.coefficients, operand, result })
}

struct Evaluation<'a> {
    lists: Vec<&'a [Term]>,
    taken: Coefficients,
    operand: &'a [f64],
    result: &'a mut [f64],
}

/// Shows `visit` each choice of terms from all lists but the last, with the last list.
fn nested(lists: &[&[Term]], held: Term, visit: &mut impl FnMut(Term, &[Term])) {
    match lists {
        [] => visit(held, &[Term::UNIT]),
        [last] => visit(held, last),
        [first, rest @ ..] => first.iter().for_each(|&term| nested(rest, held.with(term), visit)),
    }
}

/// Every choice of terms from `lists`.
fn choices(lists: &[&[Term]]) -> Vec<Term> {
    let mut all = Vec::new();
    nested(lists, Term::UNIT, &mut |held, last| all.extend(last.iter().map(|&it| held.with(it))));
    all
}

/// The distinct values of one offset of `list`, ascending.
fn distinct(list: &[Term], offset: fn(&Term) -> u32) -> Vec<u32> {
    let mut all = Vec::from_iter(list.iter().map(offset));
    all.sort_unstable();
    all.dedup();
    all
}

/// Puts innermost the list that moves through memory in the shortest steps, among those that are long enough to pay.
fn order(lists: &mut [&[Term]]) {
    lists.sort_by_key(|list| {
        let step = |offset: fn(&Term) -> u32| {
            list.get(1).map_or(0, |second| {
                (offset(second).wrapping_sub(offset(&list[0])) as i32).unsigned_abs()
            })
        };
        let steps = [step(|it| it.from), step(|it| it.out)].map(|step| step.min(FAR));
        (list.len().min(16), std::cmp::Reverse(steps[0] + steps[1]))
    });
}

impl Reads for Evaluation<'_> {
    fn run<T: Copy + Into<f64>>(self, weights: &[T]) {
        let Self { mut lists, taken, operand, result } = self;
        let weight = |offset: u32| weights[offset as usize].into();
        if let Some(form) = MatrixForm::of(&lists) {
            return form.run(weights, taken, operand, result);
        }
        order(&mut lists);
        nested(&lists, Term::UNIT, &mut |held, last| {
            for term in last.iter().map(|&term| held.with(term)) {
                let coefficient = taken.of(term.factor * weight(term.weight));
                result[term.out as usize] += coefficient * operand[term.from as usize];
            }
        });
    }
}

/// The sum of what is `taken` of each of `weights` times an element of `vector`, in lanes that do not wait for each other.
fn dot<T: Copy + Into<f64>>(weights: &[T], vector: &[f64], taken: Coefficients) -> f64 {
    let ((blocks, rest), (others, last), mut sums) =
        (weights.as_chunks::<8>(), vector.as_chunks::<8>(), [0.0; 8]);
    for (block, other) in blocks.iter().zip(others) {
        (0..8).for_each(|lane| sums[lane] += taken.of(block[lane].into()) * other[lane]);
    }
    sums.into_iter()
        .chain(rest.iter().zip(last).map(|(&weight, x)| taken.of(weight.into()) * x))
        .sum()
}

/// Lists as products of a matrix of weights with a matrix of patches.
struct MatrixForm {
    /// Each has its own product: the groups of a convolution, or the matrices of a batch.
    groups: Vec<Term>,
    /// Each reads the same patches with other weights.
    rows: Vec<Term>,
    /// The offset in the weights of each row of the patches, and in the result of each column.
    taps: Vec<u32>,
    columns: Vec<u32>,
    /// The other lists, with offsets in the patches in place of those in the result.
    patches: Vec<Vec<Term>>,
}

impl MatrixForm {
    fn of(lists: &[&[Term]]) -> Option<Self> {
        let (mut groups, mut rows, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for &list in lists {
            let varies =
                |offset: fn(&Term) -> u32| list.iter().any(|it| offset(it) != offset(&list[0]));
            let is_one_each =
                varies(|it| it.weight) && distinct(list, |it| it.out).len() == list.len();
            match (is_one_each, varies(|it| it.from)) {
                (true, true) => groups.push(list),
                (true, false) => rows.push(list),
                (false, _) => others.push(list),
            }
        }
        (rows.iter().map(|list| list.len()).product::<usize>() >= LEAST_SIDE).then_some(())?;
        // Taps in the order of the weights let a row of those be read in one run.
        others.sort_by_key(|list| std::cmp::Reverse(list.iter().map(|term| term.weight).max()));
        let sides = |list: &&[Term]| (distinct(list, |it| it.weight), distinct(list, |it| it.out));
        let sides = Vec::from_iter(others.iter().map(sides));
        let cells: f64 = sides.iter().map(|it| it.0.len() as f64 * it.1.len() as f64).product();
        let filled: f64 = others.iter().map(|list| list.len() as f64).product();
        (cells <= (SPARSEST * filled).min(crate::tensor::MAX_ELEMENTS as f64)).then_some(())?;
        let mut tap_stride: usize = sides.iter().map(|it| it.1.len()).product();
        let (mut column_stride, mut patches) = (1, Vec::new());
        for (list, (taps, columns)) in others.iter().zip(&sides).rev() {
            let cell = |&term: &Term| {
                let tap = taps.partition_point(|&it| it < term.weight);
                let column = columns.partition_point(|&it| it < term.out);
                Term { out: (tap * tap_stride + column * column_stride) as u32, ..term }
            };
            patches.insert(0, list.iter().map(cell).collect());
            (tap_stride, column_stride) = (tap_stride * taps.len(), column_stride * columns.len());
        }
        let sums = |sides: Vec<Vec<u32>>| {
            sides.iter().fold(vec![0_u32], |sums, own| {
                sums.iter().flat_map(|sum| own.iter().map(|&it| sum.wrapping_add(it))).collect()
            })
        };
        let (taps, columns) = sides.into_iter().unzip();
        let (taps, columns) = (sums(taps), sums(columns));
        Some(Self { groups: choices(&groups), rows: choices(&rows), taps, columns, patches })
    }

    fn run<T: Copy + Into<f64>>(
        self,
        weights: &[T],
        taken: Coefficients,
        operand: &[f64],
        result: &mut [f64],
    ) {
        let mut lists = Vec::from_iter(self.patches.iter().map(Vec::as_slice));
        order(&mut lists);
        let (depth, width) = (self.taps.len(), self.columns.len());
        let mut patches = vec![0.0; depth * width];
        let is_in_rows = self.taps.windows(2).all(|pair| pair[1] == pair[0].wrapping_add(1));
        let weight = |offset: u32| weights[offset as usize].into();
        for &group in &self.groups {
            patches.fill(0.0);
            let start = Term { from: group.from.wrapping_add(self.rows[0].from), ..Term::UNIT };
            nested(&lists, start, &mut |held, last| {
                for term in last.iter().map(|&term| held.with(term)) {
                    patches[term.out as usize] +=
                        taken.of(term.factor) * operand[term.from as usize];
                }
            });
            let at = |row: &Term, tap: u32| {
                taken.of(weight(group.weight.wrapping_add(row.weight).wrapping_add(tap)))
            };
            let mut add = |row: &Term, column: usize, sum: f64| {
                let Term { out, factor, .. } = group.with(*row);
                result[out.wrapping_add(self.columns[column]) as usize] += taken.of(factor) * sum;
            };
            if width < LEAST_SIDE {
                for column in 0..width {
                    let vector = Vec::from_iter(patches[column..].iter().step_by(width).copied());
                    for rows in self.rows.chunks(VECTOR_ROWS) {
                        let mut sums = [0.0; VECTOR_ROWS];
                        if is_in_rows {
                            for (sum, row) in sums.iter_mut().zip(rows) {
                                let first = group
                                    .weight
                                    .wrapping_add(row.weight)
                                    .wrapping_add(self.taps[0]);
                                *sum = dot(&weights[first as usize..][..depth], &vector, taken);
                            }
                        } else {
                            for (&tap, x) in self.taps.iter().zip(&vector) {
                                sums.iter_mut()
                                    .zip(rows)
                                    .for_each(|(sum, row)| *sum += at(row, tap) * x);
                            }
                        }
                        rows.iter().zip(sums).for_each(|(row, sum)| add(row, column, sum));
                    }
                }
                continue;
            }
            let patches =
                ArrayView2::from_shape((depth, width), &patches).expect("it has that size");
            for rows in self.rows.chunks(MATRIX_ROWS) {
                let mut matrix = Vec::with_capacity(rows.len() * depth);
                rows.iter()
                    .for_each(|row| matrix.extend(self.taps.iter().map(|&tap| at(row, tap))));
                let matrix =
                    ArrayView2::from_shape((rows.len(), depth), &matrix).expect("it has that size");
                let mut product = Array2::zeros((rows.len(), width));
                general_mat_mul(1.0, &matrix, &patches, 0.0, &mut product);
                for (row, sums) in rows.iter().zip(product.rows()) {
                    sums.iter().enumerate().for_each(|(column, &sum)| add(row, column, sum));
                }
            }
        }
    }
}
