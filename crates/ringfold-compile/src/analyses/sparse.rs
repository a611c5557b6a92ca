//! Sparse matrices over the row-major elements of tensors: the one form of every linear operation on a secret.

use std::ops::Range;

/// A matrix in compressed rows. No row names a column twice.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sparse {
    width: usize,
    offsets: Vec<usize>,
    columns: Vec<u32>,
    weights: Vec<f64>,
    /// Whether an entry was left out for its weight of zero, so that the pattern says something of the weights.
    pub(crate) is_pruned: bool,
}

impl Sparse {
    /// A matrix with `width` columns and no row yet.
    pub(crate) fn new(width: usize) -> Self {
        Self { width, offsets: vec![0], columns: Vec::new(), weights: Vec::new(), is_pruned: false }
    }

    /// A square matrix with `weights` on its diagonal.
    pub(crate) fn diagonal(weights: impl ExactSizeIterator<Item = f64>) -> Self {
        let mut matrix = Self::new(weights.len());
        weights.enumerate().for_each(|entry| matrix.push_row([entry]));
        matrix
    }

    pub(crate) fn identity(size: usize) -> Self {
        Self::diagonal(std::iter::repeat_n(1.0, size))
    }

    /// Adds a row of `(column, weight)`. Zeros are left out.
    pub(crate) fn push_row(&mut self, entries: impl IntoIterator<Item = (usize, f64)>) {
        for (column, weight) in entries {
            if weight == 0.0 {
                self.is_pruned = true;
                continue;
            }
            self.columns.push(column as u32);
            self.weights.push(weight);
        }
        self.offsets.push(self.columns.len());
    }

    pub(crate) fn height(&self) -> usize {
        self.offsets.len() - 1
    }

    pub(crate) fn width(&self) -> usize {
        self.width
    }

    /// The number of entries.
    pub(crate) fn len(&self) -> usize {
        self.columns.len()
    }

    pub(crate) fn offsets(&self) -> &[usize] {
        &self.offsets
    }

    pub(crate) fn columns(&self) -> &[u32] {
        &self.columns
    }

    pub(crate) fn weights(&self) -> &[f64] {
        &self.weights
    }

    fn span(&self, row: usize) -> Range<usize> {
        self.offsets[row]..self.offsets[row + 1]
    }

    pub(crate) fn row_columns(&self, row: usize) -> &[u32] {
        &self.columns[self.span(row)]
    }

    /// The `(column, weight)` pairs of a row.
    pub(crate) fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let weights = self.weights[self.span(row)].iter().copied();
        self.row_columns(row).iter().map(|&column| column as usize).zip(weights)
    }

    /// The most entries in one row.
    pub(crate) fn longest_row(&self) -> usize {
        self.offsets.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0)
    }

    /// The weight of every entry, if all have the same.
    pub(crate) fn uniform_weight(&self) -> Option<f64> {
        let first = *self.weights.first()?;
        self.weights.iter().all(|&weight| weight == first).then_some(first)
    }

    /// The whole diagonal, if the matrix is square and has nothing beside it.
    pub(crate) fn as_diagonal(&self) -> Option<Vec<f64>> {
        let entry = |row| match *self.row_columns(row) {
            [] => Some(0.0),
            [column] if column as usize == row => Some(self.weights[self.offsets[row]]),
            _ => None,
        };
        (self.width == self.height()).then(|| (0..self.width).map(entry).collect())?
    }

    /// The same entries under other weights.
    pub(crate) fn map_weights(mut self, change: impl Fn(f64) -> f64) -> Self {
        self.weights.iter_mut().for_each(|weight| *weight = change(*weight));
        self
    }

    pub(crate) fn apply(&self, vector: &[f64]) -> Vec<f64> {
        let dot = |row| self.row(row).map(|(column, weight)| weight * vector[column]).sum();
        (0..self.height()).map(dot).collect()
    }

    /// The multiplications that [`Sparse::after`] takes.
    pub(crate) fn product_work(&self, inner: &Self) -> usize {
        self.columns.iter().map(|&column| inner.span(column as usize).len()).sum()
    }

    /// This map applied after `inner`, unless that has more than `limit` entries.
    pub(crate) fn after(&self, inner: &Self, limit: usize) -> Option<Self> {
        let mut rows = RowSums::new(inner.width);
        rows.matrix.is_pruned = self.is_pruned || inner.is_pruned;
        for row in 0..self.height() {
            let scaled = |(middle, factor): (usize, f64)| {
                inner.row(middle).map(move |(column, weight)| (column, weight * factor))
            };
            rows.push(self.row(row).flat_map(scaled));
            if rows.matrix.len() > limit {
                return None;
            }
        }
        Some(rows.matrix)
    }

    /// The sum of two matrices of one size.
    pub(crate) fn plus(&self, other: &Self) -> Self {
        let mut rows = RowSums::new(self.width);
        rows.matrix.is_pruned = self.is_pruned || other.is_pruned;
        (0..self.height()).for_each(|row| rows.push(self.row(row).chain(other.row(row))));
        rows.matrix
    }

    /// The matrix that three lists of numbers spell, if they do spell one.
    pub(crate) fn from_compressed(
        width: usize,
        offsets: &[f64],
        columns: &[f64],
        weights: &[f64],
    ) -> Option<Self> {
        let mut matrix = Self::new(width);
        let mut last_row = vec![usize::MAX; width];
        for (row, ends) in offsets.windows(2).enumerate() {
            let span = ends[0] as usize..ends[1] as usize;
            let columns = columns.get(span.clone())?.iter().map(|&column| column as usize);
            for column in columns.clone() {
                (std::mem::replace(last_row.get_mut(column)?, row) != row).then_some(())?;
            }
            matrix.push_row(columns.zip(weights.get(span)?.iter().copied()));
        }
        Some(matrix)
    }
}

/// Builds a matrix from rows whose repeated columns add up.
struct RowSums {
    matrix: Sparse,
    sums: Vec<Option<f64>>,
    touched: Vec<usize>,
}

impl RowSums {
    fn new(width: usize) -> Self {
        Self { matrix: Sparse::new(width), sums: vec![None; width], touched: Vec::new() }
    }

    fn push(&mut self, entries: impl Iterator<Item = (usize, f64)>) {
        entries.for_each(|(column, weight)| {
            *self.sums[column].get_or_insert_with(|| {
                self.touched.push(column);
                0.0
            }) += weight;
        });
        self.touched.sort_unstable();
        let sums =
            self.touched.drain(..).filter_map(|column| Some((column, self.sums[column].take()?)));
        self.matrix.push_row(sums);
    }
}
