//! The elements of a value that the server needs, each as a multiple of one cell plus a sum of bits.
//!
//! Scalers, imputers, encoders and bins all come to that. Any other element is still taken from where it is computed.

use std::collections::BTreeMap;

use ringfold_dialects::table::Column;
use ringfold_dialects::tensor::Operation::{Add, Multiply};
use ringfold_ir::{Error, ErrorKind, Result, Value};

use super::bits::{self, Sum};
use super::elements::Element;
use super::encoding::Encoding;
use super::routing::Routing;
use super::steps::Steps;
use crate::emit::Emit;

enum Line {
    /// The cell, its factor, and what is added.
    Of(Option<usize>, f64, Steps),
    Computed(Value, usize),
}

pub(super) struct Lines(Vec<Line>);

impl Lines {
    /// Those of `elements`, with 0 in the place of each that is none.
    pub(super) fn new(elements: impl IntoIterator<Item = Option<Element>>) -> Result<Self> {
        let line = |element: Option<Element>| {
            let Some(Element { function, origin }) = element else {
                return Ok(Line::Of(None, 0.0, Steps::constant(0.0)));
            };
            Ok(match function.as_ref().map(|it| it.as_line()).transpose()?.flatten() {
                Some((slope, steps)) => Line::Of(function.and_then(|it| it.cell), slope, steps),
                None => Line::Computed(origin.0, origin.1),
            })
        };
        elements.into_iter().map(line).collect::<Result<_>>().map(Self)
    }

    /// The values that they take from, with the positions there.
    pub(super) fn sources(&self) -> impl Iterator<Item = (Value, usize)> {
        self.0.iter().filter_map(|line| {
            if let Line::Computed(value, at) = *line { Some((value, at)) } else { None }
        })
    }

    /// The cells that they need as numbers.
    pub(super) fn cells(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter_map(|line| match *line {
            Line::Of(cell, slope, _) if slope != 0.0 => cell,
            _ => None,
        })
    }

    /// Has `columns` refuse the values that would give the server no number.
    pub(super) fn narrow(&self, columns: &mut [Column]) {
        for line in &self.0 {
            if let Line::Of(Some(cell), _, steps) = line {
                bits::narrow(steps, &mut columns[*cell]);
            }
        }
    }

    /// The step function of each, for the values that `columns` accept.
    pub(super) fn sums(&self, columns: &[Column]) -> Result<Vec<Sum>> {
        let sum = |line: &Line| {
            let (mut sum, &Line::Of(cell, _, ref steps)) = (Sum::default(), line) else {
                return Ok(Sum::default());
            };
            match cell {
                Some(cell) => sum.add(steps, cell, &columns[cell]),
                None => sum.constant = steps.missing,
            }
            let name = || {
                cell.map_or("a constant".into(), |at| {
                    format!("some values of {}", super::named(columns, at))
                })
            };
            let message = || format!("{} would give the encrypted part NaN or an infinity", name());
            if sum.is_finite() {
                Ok(sum)
            } else {
                Err(Error::new(ErrorKind::Unsupported, message()))
            }
        };
        self.0.iter().map(sum).collect()
    }

    /// Adds them as a vector, given their `sums`.
    pub(super) fn emit(
        &self,
        emit: &mut Emit<'_>,
        encoding: &Encoding,
        sums: &[Sum],
    ) -> Result<Value> {
        let (count, (cells, numbers)) = (self.0.len(), &encoding.plain);
        let (mut sources, mut order) = (BTreeMap::new(), Vec::new());
        for (to, line) in self.0.iter().enumerate() {
            let (source, from, factor) = match (line, *numbers) {
                (&Line::Computed(value, at), _) => (value, at, 1.0),
                (&Line::Of(Some(cell), slope, _), Some(numbers)) if slope != 0.0 => {
                    (numbers, cells.partition_point(|&other| other < cell), slope)
                }
                _ => continue,
            };
            let own = sources.entry(source).or_insert_with(|| {
                order.push(source);
                (vec![None; count], vec![1.0; count])
            });
            (own.0[to], own.1[to]) = (Some(from), factor);
        }
        let mut total = Routing::new(sums, encoding).emit(emit, None, count)?;
        for (source, (indices, factors)) in
            order.into_iter().filter_map(|it| sources.remove_entry(&it))
        {
            let mut part = emit.gather(source, &[count], indices)?;
            if factors.iter().any(|&factor| factor != 1.0) {
                let factors = emit.tensor(&[count], factors)?;
                part = emit.op(Multiply, &[part, factors])?;
            }
            total = emit.op(Add, &[part, total])?;
        }
        Ok(total)
    }
}
