//! Sorting by ranks: all pairs of a row are compared at once, and a second sign picks the elements of each rank.
//!
//! The pairs are compared softly, so an element's count of those that it beats may be any number between two whole ones.
//! Only ties that decide a result then matter, and the depth is that of two signs however long the row is.

use std::ops::RangeInclusive;

use ringfold_ckks::Chebyshev;
use ringfold_dialects::Interval;
use ringfold_dialects::tensor::{self, Operation::*};
use ringfold_ir::{Error, ErrorKind, Result, Value};

use super::signs::{Comparer, MOST_ROOM, REFUSED, UNIT, checked};
use crate::approximate::emit_circuit;
use crate::approximate::polynomials::goldschmidt::Goldschmidt;
use crate::approximate::polynomials::{Approximation, Cost};
use crate::approximate::watch::{OperandMarks, Watch};
use crate::emit::Emit;

/// The most by which the ripples of all comparisons together move a count.
const COUNT_ERROR: f64 = 0.04;
/// An element has a rank if its count is short of that rank's by less than this, and the gap of the sign that says so.
const SHORTFALL: f64 = 0.25;
const RANK_GAP: f64 = 0.2;
/// The watch on the number of ranks that no element has.
const VACANCIES: Watch = Watch { centre: 0.0, quiet: 1.0 / 512.0, edge: 0.9, reach: 1.0 };

/// What picking the ranks takes in rows of `count`, beside the first comparison and the precision of the last.
pub(super) fn cost(count: usize) -> Cost {
    let depth = if count > 1 { Chebyshev::least_depth(count) + 7 } else { 0 };
    Cost::of_products(3 * depth, depth)
}

/// What `rank` makes of the rows of `x` along `axis`, as a matrix, with that axis back in its place.
pub(super) fn along(
    emit: &mut Emit<'_>,
    x: Value,
    axis: i64,
    rank: impl FnOnce(&mut Emit<'_>, Value) -> Result<Value>,
) -> Result<Value> {
    let mut shape = emit.shape(x)?;
    let (axis, last) = (tensor::axis(axis, shape.len()).unwrap_or(0), shape.len() - 1);
    let mut axes = Vec::from_iter(0..shape.len() as i64);
    axes.swap(axis, last);
    shape.swap(axis, last);
    let swapped = |emit: &mut Emit<'_>, value| match axis == last {
        true => Ok(value),
        false => emit.op(Permute { axes: axes.clone() }, &[value]),
    };
    let rows = swapped(emit, x)?;
    let rows = emit.reshape(rows, &[shape[..last].iter().product(), shape[last]])?;
    let ranked = rank(emit, rows)?;
    shape[last] = emit.shape(ranked)?[1];
    let ranked = emit.reshape(ranked, &shape)?;
    swapped(emit, ranked)
}

/// The comparison of half differences that finds the first `kept` positions of `count`, where those lie `gap` apart.
pub(super) fn comparer(gap: f64, count: usize, kept: usize) -> Comparer {
    let (gap, ripple) = (gap.min(0.5), 2.0 * COUNT_ERROR / count as f64);
    if kept > 1 {
        // A pair within the room counts for neither element, so no count is ever too high.
        let unit = gap / (4.0 + 2.0 * gap);
        let mut own = Comparer::soft(unit, ripple, unit);
        own.shift = gap / 2.0;
        return own;
    }
    // One rival within the room must take enough from the count of the first for the second sign to refuse it.
    let second = Comparer::new(RANK_GAP / (count as f64 - 0.5), false).room * (count as f64 - 0.5);
    let most = 1.0 - 2.0 * (SHORTFALL - second + COUNT_ERROR);
    let mut own = Comparer::soft(gap, ripple, 0.0);
    own.room = own.last_under(most.min(REFUSED), MOST_ROOM * gap);
    own
}

/// For each row, j and i, the soft sign of x_i - x_j. That of an element and itself is -1.
fn pairs(emit: &mut Emit<'_>, rows: Value, comparer: &Comparer) -> Result<Value> {
    let &[height, count] = &emit.shape(rows)?[..] else { return Ok(rows) };
    let (own, other) =
        (emit.reshape(rows, &[height, 1, count])?, emit.reshape(rows, &[height, count, 1])?);
    let reach = 1.0 + comparer.shift;
    let differences = emit.op(Subtract, &[own, other])?;
    let halves = emit.affine(differences, 0.5 / reach, 0.0)?;
    let offset = |at: usize| if at / count == at % count { -0.75 } else { -comparer.shift / reach };
    let offsets = emit.tensor(&[count, count], (0..count * count).map(offset).collect())?;
    let leads = emit.op(Add, &[halves, offsets])?;
    comparer.emit_stages(emit, (leads, OperandMarks::default()), UNIT)
}

/// `factor` times how many of the `pairs` along `axis` are won, plus each of `offsets`: a tensor of rows, offsets and elements.
fn counts(
    emit: &mut Emit<'_>,
    pairs: Value,
    axis: i64,
    factor: f64,
    offsets: impl Iterator<Item = f64>,
) -> Result<Value> {
    let &[height, count, _] = &emit.shape(pairs)?[..] else { return Ok(pairs) };
    let sum = emit.op(Sum { axes: vec![axis], keepdims: false }, &[pairs])?;
    let sum = emit.reshape(sum, &[height, 1, count])?;
    let won = emit.affine(sum, factor / 2.0, factor * count as f64 / 2.0)?;
    let offsets = Vec::from_iter(offsets);
    let offsets = emit.tensor(&[offsets.len(), 1], offsets)?;
    emit.op(Add, &[won, offsets])
}

/// For each row and each of `firsts`: 1 for each element that is among so many largest, and -1 for the others, within `error`.
/// With it come the numbers of those places that no element has. The guard refuses a row where they are not 0.
fn among(
    emit: &mut Emit<'_>,
    rows: Value,
    comparer: &Comparer,
    firsts: RangeInclusive<usize>,
    error: f64,
) -> Result<[Value; 2]> {
    let (size, pairs) = (emit.shape(rows)?[1] as f64, pairs(emit, rows, comparer)?);
    let unit = (size - 0.5).recip();
    let offsets = firsts.clone().map(|first| (first as f64 - size + SHORTFALL) * unit);
    let leads = (counts(emit, pairs, 1, unit, offsets)?, OperandMarks::default());
    let among = Comparer::new(RANK_GAP * unit, false).emit(emit, leads, UNIT, error)?;
    let found = emit.op(Sum { axes: vec![2], keepdims: false }, &[among])?;
    let due = Vec::from_iter(firsts.clone().map(|first| first as f64 - size / 2.0));
    let (due, missing) = (emit.tensor(&[due.len()], due)?, emit.affine(found, -0.5, 0.0)?);
    let vacancies = emit.op(Add, &[missing, due])?;
    let watch = Watch { reach: *firsts.end() as f64, ..VACANCIES };
    Ok([among, checked(emit, vacancies, OperandMarks::watching(Some(watch)), UNIT)?])
}

/// 1 for the `kept` largest elements of each row and 0 for the others, within `error`.
pub(super) fn members(
    emit: &mut Emit<'_>,
    rows: Value,
    comparer: &Comparer,
    kept: usize,
    error: f64,
) -> Result<Value> {
    let shape = emit.shape(rows)?;
    let error = error.min(VACANCIES.quiet) / shape[1] as f64;
    let [among, vacancies] = among(emit, rows, comparer, kept..=kept, error)?;
    let among = emit.reshape(among, &shape)?;
    let members = emit.affine(among, 0.5, 0.5)?;
    // Adding them keeps their check in the program.
    emit.op(Add, &[members, vacancies])
}

/// The positions of the `kept` largest elements of each row, within `error`.
pub(super) fn positions(
    emit: &mut Emit<'_>,
    rows: Value,
    comparer: &Comparer,
    kept: usize,
    error: f64,
) -> Result<Value> {
    let count = emit.shape(rows)?[1];
    let size = count as f64;
    let error = error.min(VACANCIES.quiet) / (size * size);
    let [among, vacancies] = among(emit, rows, comparer, 1..=kept, error)?;
    let weights = emit.tensor(&[count], (0..count).map(|at| at as f64 / 2.0).collect())?;
    let sums = emit.op(Matmul, &[among, weights])?;
    let sums = emit.affine(sums, 1.0, size * (size - 1.0) / 4.0)?;
    let mode = tensor::PadMode::Constant;
    let positions = match kept {
        1 => sums,
        _ => {
            let before =
                emit.op(Pad { before: vec![1], after: vec![-1], mode, value: 0.0 }, &[sums])?;
            emit.op(Subtract, &[sums, before])?
        }
    };
    // Adding them keeps their check in the program.
    emit.op(Add, &[positions, vacancies])
}

/// The elements of each row that have `ranks`, counted from the smallest, within `error`.
///
/// An element may have rank k unless more than k are clearly smaller, or too many clearly larger. The true one always
/// may, and no other that is far from it, so the result is the mean of all that may.
pub(super) fn values(
    emit: &mut Emit<'_>,
    rows: Value,
    ranks: &[usize],
    error: f64,
) -> Result<Value> {
    let &[height, count] = &emit.shape(rows)?[..] else { return Ok(rows) };
    // Two elements are clearly apart from half the error on, and never within a sixteenth of it.
    let (size, shift) = (count as f64, error / 8.0);
    let mut comparer = Comparer::soft(0.7 * shift, 2.0 * COUNT_ERROR / size, shift);
    comparer.shift = shift;
    let (pairs, unit) = (pairs(emit, rows, &comparer)?, size.recip());
    let below = counts(emit, pairs, 1, -unit, ranks.iter().map(|&k| (k as f64 + 0.5) * unit))?;
    let above =
        counts(emit, pairs, 2, -unit, ranks.iter().map(|&k| (size - k as f64 - 0.5) * unit))?;
    let leads = (emit.op(Stack { axis: 0 }, &[below, above])?, OperandMarks::default());
    let (gap, ripple) = ((0.5 - 3.0 * COUNT_ERROR) * unit, error / (8.0 * size));
    let signs =
        Comparer::soft(gap, ripple, 4.0 * COUNT_ERROR * unit).emit_stages(emit, leads, UNIT)?;
    // At most one of the two signs is not 1, so their sum is twice the element's weight.
    let weights = emit.op(Sum { axes: vec![0], keepdims: false }, &[signs])?;
    let elements = emit.reshape(rows, &[height, 1, count])?;
    let terms = emit.op(Multiply, &[weights, elements])?;
    let [sum, total] =
        [terms, weights].map(|it| emit.op(Sum { axes: vec![2], keepdims: false }, &[it]));
    let range = Interval { low: 1.75, high: (2.1 * size).max(24.0) };
    let normalized =
        emit.affine(total?, 2.0 / range.width(), (range.low + range.high) / -range.width())?;
    let goldschmidt = Goldschmidt::new(-1.0, range).into_iter();
    let mut fits =
        goldschmidt.flat_map(|own| (0..own.costs().len()).filter_map(move |it| own.fit(it).ok()));
    let fit = fits.find(|fit| fit.error * range.low <= error / 4.0);
    let fit = fit.ok_or_else(|| Error::new(ErrorKind::Tolerance, "a sort cannot be so exact"))?;
    let reciprocal =
        emit_circuit(emit, &fit.circuit, (normalized, OperandMarks::default()), range)?;
    emit.op(Multiply, &[sum?, reciprocal])
}
