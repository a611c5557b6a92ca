//! Diagonals as a recipe: weights, a nest of loops and two layouts, from which any one diagonal is made when it is needed.

use std::sync::Arc;

use ringfold_ir::{Datum, Error, ErrorKind, Object, OpRef, Result, Tensor};

use super::evaluate::{Coefficients, Weights, evaluate};
use super::layout::MOST_PERIOD;
use super::placement::Fill;
use super::{Layout, Nest, Placement, Term, attr};
use crate::clear::{flat, tile};
use crate::tensor::element_count;

/// One block with no more numbers than this is given as a tensor.
const SMALL_TABLE: usize = 1 << 20;

/// What `ringfold_tiles.diagonals` gives: a table with a row for each diagonal of a [`Placement`].
#[derive(Clone)]
pub struct Diagonals {
    placement: Arc<Placement>,
    weights: Weights,
    lanes: usize,
    shape: [usize; 2],
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Input, message)
}

impl Placement {
    /// That of the operation `diagonals`, whose loops have these `tables`, and its nest.
    pub fn of(diagonals: OpRef<'_>, tables: &[Tensor]) -> Result<(Self, Nest)> {
        let layout =
            |attribute: crate::Attribute<String>| attribute.require(diagonals)?.parse::<Layout>();
        let (source, target) = (layout(attr::SOURCE)?, layout(attr::TARGET)?);
        let factor = attr::FACTOR.get(diagonals)?.unwrap_or(1.0);
        let nest = Nest::parse(&attr::LOOPS.require(diagonals)?, tables, factor)?;
        if (nest.inputs(), nest.outputs()) != (source.elements(), target.elements()) {
            return Err(refusal("the loops of these diagonals do not fit their layouts"));
        }
        let placement = Self::new(&nest, &source, &target);
        Ok((placement.ok_or_else(|| refusal("these layouts cut across too many terms"))?, nest))
    }
}

impl Diagonals {
    /// What the operation `op` gives for `operands`.
    pub fn of(op: OpRef<'_>, operands: &[Datum]) -> Result<Self> {
        let Some((weights, tables)) = operands.split_first() else {
            return Err(refusal("diagonals need their weights"));
        };
        let tables = tables.iter().map(Datum::tensor).collect::<Result<Vec<_>>>()?;
        let ((placement, nest), weights) = (Placement::of(op, &tables)?, Weights::of(weights)?);
        nest.check_weights(&weights)?;
        let lanes = super::lanes(op)?;
        if placement.source().period().max(placement.target().period()) > MOST_PERIOD / lanes {
            return Err(refusal(format!(
                "these layouts in {lanes} lanes pass the {MOST_PERIOD} slots of the largest ring"
            )));
        }
        let shape = [placement.count(), placement.width() * lanes];
        Ok(Self { placement: placement.into(), weights, lanes, shape })
    }

    /// As the value of a run: a tensor if it is one small block.
    pub fn into_datum(self) -> Result<Datum> {
        let (source, target) = (self.placement.source(), self.placement.target());
        let slots = source.period().max(target.period()) * self.lanes;
        match source.tiles() * target.tiles() == 1 && self.shape[0] * slots <= SMALL_TABLE {
            true => Ok(self.rows(&Vec::from_iter(0..self.shape[0] as i64))?.into()),
            false => Ok(Datum::object(self)),
        }
    }

    /// The same table, with these of its `coefficients`.
    #[must_use]
    pub fn taking(&self, coefficients: Coefficients) -> Self {
        Self { weights: self.weights.taking(coefficients), ..self.clone() }
    }

    /// Which diagonals there are.
    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// The row of the diagonal at `step` from the tile `source` to the tile `target`, if there is one.
    pub fn find(&self, target: usize, source: usize, step: i64) -> Option<usize> {
        let (blocks, lanes) = (self.placement.blocks(), self.lanes as i64);
        let block = &blocks
            [blocks.binary_search_by_key(&(target, source), |it| (it.target, it.source)).ok()?];
        let within = self.placement.steps(block).binary_search(&(step / lanes)).ok()?;
        (step % lanes == 0).then_some(block.first + within)
    }

    /// One period of the diagonal in `row`, rotated by `shift` slots towards lower ones.
    pub fn row(&self, row: usize, shift: i64) -> Result<Vec<f64>> {
        let (placement, blocks) = (&*self.placement, self.placement.blocks());
        if row >= self.shape[0] {
            return Err(refusal(format!("there is no diagonal {row} among {}", self.shape[0])));
        }
        let block = &blocks[blocks.partition_point(|block| block.first <= row) - 1];
        let (step, taken) = (placement.steps(block)[row - block.first], self.weights.coefficients);
        let shift = shift.rem_euclid(self.shape[1] as i64) as usize;
        let mut slots = vec![0.0; placement.width()];
        let whole = (shift / self.lanes) as i64;
        self.weights.read(Fill {
            placement,
            block,
            step,
            shift: whole,
            taken,
            slots: &mut slots,
        })?;
        if self.lanes > 1 {
            slots =
                slots.into_iter().flat_map(|slot| std::iter::repeat_n(slot, self.lanes)).collect();
            slots.rotate_left(shift % self.lanes);
        }
        Ok(slots)
    }

    /// The table of `rows`, in which a negative one stands for zeros.
    pub fn rows(&self, rows: &[i64]) -> Result<Tensor> {
        let shape = [rows.len(), self.shape[1]];
        let mut table = vec![0.0; element_count(&shape)?];
        for (slots, &row) in table.chunks_mut(shape[1]).zip(rows).filter(|it| *it.1 >= 0) {
            slots.copy_from_slice(&self.row(row as usize, 0)?);
        }
        Tensor::from_shape_vec(&shape[..], table)
            .map_err(|cause| Error::wrap(ErrorKind::Structure, cause))
    }

    /// The linear transform of the tiles in `slots`, as a matrix product on their elements.
    ///
    /// Partial sums that wait for their folds each hold an equal share of the whole, so no bootstrap or watch may come
    /// between a transform and its folds.
    pub fn transform(&self, slots: &Tensor) -> Result<Tensor> {
        let (source, target, lanes) =
            (self.placement.source(), self.placement.target(), self.lanes);
        let (period, long) =
            (target.period() * lanes, source.period().max(target.period()) * lanes);
        let own = slots.shape().last().copied().unwrap_or(1);
        if !own.is_power_of_two() || slots.len() != source.tiles() * own {
            let message =
                format!("slots of the shape {:?} do not fit the layout {source}", slots.shape());
            return Err(refusal(message));
        }
        let width = own.max(long);
        let (slots, mut result) =
            (tile(slots, width)?, vec![0.0; element_count(&[target.tiles(), width])?]);
        let mut lists = self.placement.lists(width, lanes);
        let run = |count: usize, stride: usize| {
            (0..count).map(|it| Term::new(it * stride, it * stride, 0, 1.0)).collect()
        };
        lists.extend([run(lanes, 1), run(width / long, long)]);
        evaluate(
            lists.iter().map(Vec::as_slice).collect(),
            &self.weights,
            &flat(&slots),
            &mut result,
        )?;
        for sums in result.chunks_mut(long).filter(|_| period < long) {
            let (first, others) = sums.split_at_mut(period);
            first.iter_mut().for_each(|sum| *sum *= period as f64 / long as f64);
            others.chunks_mut(period).for_each(|share| share.copy_from_slice(first));
        }
        Ok(super::batch(target.tiles(), result))
    }
}

impl Object for Diagonals {
    fn describe(&self) -> String {
        format!("a recipe for {} diagonals of {} slots", self.shape[0], self.shape[1])
    }

    fn shape(&self) -> Option<&[usize]> {
        Some(&self.shape)
    }

    fn tensor(&self) -> Option<Result<Tensor>> {
        Some(
            element_count(&self.shape)
                .and_then(|_| self.rows(&Vec::from_iter(0..self.shape[0] as i64))),
        )
    }
}

/// What `ringfold_tiles.pick` gives of a recipe: some of its rows, which are made when they are read.
pub struct Picked {
    /// The whole table.
    pub diagonals: Diagonals,
    /// A negative one stands for zeros.
    pub rows: Vec<i64>,
    shape: [usize; 2],
}

impl Picked {
    /// These `rows` of `table`, which is a tensor or a recipe.
    pub(crate) fn of(table: &Datum, rows: &[i64]) -> Result<Datum> {
        if let Some(diagonals) = table.downcast::<Diagonals>().cloned() {
            let shape = [rows.len(), diagonals.shape[1]];
            return Ok(Datum::object(Self { diagonals, rows: rows.into(), shape }));
        }
        let table = table.tensor()?;
        let &[count, width] = table.shape() else { return Err(refusal("only a matrix has rows")) };
        if let Some(row) = rows.iter().find(|&&row| row >= count as i64) {
            return Err(refusal(format!("there is no diagonal {row} among {count}")));
        }
        element_count(&[rows.len(), width])?;
        let slot = |(at, slot): (usize, usize)| {
            usize::try_from(rows[at]).map_or(0.0, |row| table[[row, slot]])
        };
        Ok(ndarray::Array2::from_shape_fn((rows.len(), width), slot).into_dyn().into())
    }
}

impl Object for Picked {
    fn describe(&self) -> String {
        format!("{} rows of {}", self.rows.len(), self.diagonals.describe())
    }

    fn shape(&self) -> Option<&[usize]> {
        Some(&self.shape)
    }

    fn tensor(&self) -> Option<Result<Tensor>> {
        Some(self.diagonals.rows(&self.rows))
    }
}
