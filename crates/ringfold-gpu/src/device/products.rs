//! Inner products: one at a time with addends and a tail, or several that share their pairs as a matrix.

use ringfold_ring::{Addends, Buffer, Domain, Result, Sum, Tail};

use super::GpuDevice;
use super::limbs::{Limbs, Operand};
use crate::kernels::{Fixed, MATRIX_SUMS};
use crate::queue::Task;

/// A factor and the pair that it multiplies.
pub(super) type Product<'a> = (&'a Limbs, [&'a Buffer; 2]);

impl GpuDevice {
    fn read_pair<'a>(&self, pair: [&'a Buffer; 2], task: &mut Task) -> Result<[Operand<'a>; 2]> {
        let [a, b] = pair.map(|half| self.limbs_in(half, Domain::Ntt));
        Ok([a?.read_by(task), b?.read_by(task)])
    }

    pub(super) fn inner_product(
        &self,
        over: &[usize],
        terms: &[Product<'_>],
        addends: Addends<'_>,
        tail: Tail<'_>,
    ) -> Result<[Limbs; 2]> {
        let (tables, automorphism) =
            (&self.tables, self.automorphism_word(tail.element, Domain::Ntt)?);
        let results = [(); 2].map(|()| tables.block(over.len()));
        let routine = tables.routine(Fixed::InnerProduct)?;
        let mut task = Task::new(routine, 12 + 3 * terms.len(), over.len(), results.to_vec());
        let mut operands = Vec::with_capacity(3 * terms.len());
        for &(x, pair) in terms {
            operands.push(x.read_by(&mut task));
            operands.extend(self.read_pair(pair, &mut task)?);
        }
        let total = tail.total.map(|total| self.read_pair(total, &mut task)).transpose()?;
        let [first, second] = addends.map(|addend| {
            let Some((a, scalars)) = addend else { return Ok(None) };
            self.check_scalars(over, scalars)?;
            self.limbs_in(a, Domain::Ntt).map(|a| Some((a.read_by(&mut task), scalars)))
        });
        let addends = [first?, second?];
        for (position, &prime) in over.iter().enumerate() {
            let field = &tables.fields[prime];
            task.push(field.words);
            task.push([terms.len() as u64, automorphism]);
            for (half, addend) in addends.iter().enumerate() {
                task.point(half as u32, tables.offset(position));
                match addend.map(|(a, scalars)| (a, scalars[position])) {
                    None | Some((_, 0)) => task.push([0, 0]),
                    Some((a, scalar)) => {
                        a.point(&mut task, prime)?;
                        task.push([field.word(scalar)]);
                    }
                }
                match total {
                    Some(total) => total[half].point(&mut task, prime)?,
                    None => task.push([0]),
                }
            }
            operands.iter().try_for_each(|operand| operand.point(&mut task, prime))?;
        }
        tables.queue(task)?;
        Ok(results.map(|block| Limbs::filling(tables, over, block, 0)))
    }

    pub(super) fn inner_products(
        &self,
        over: &[usize],
        sums: &[Sum<'_>],
    ) -> Result<Vec<[Limbs; 2]>> {
        let mut results = Vec::with_capacity(sums.len());
        for sums in sums.chunks(MATRIX_SUMS) {
            if let Some(columns) = columns(sums) {
                results.extend(self.matrix(over, sums.len(), &columns)?);
                continue;
            }
            for sum in sums {
                let terms =
                    sum.terms.iter().map(|&(x, pair)| Ok((self.limbs_in(x, Domain::Ntt)?, pair)));
                let terms = terms.collect::<Result<Vec<_>>>()?;
                results.push(self.inner_product(over, &terms, sum.addends, sum.tail)?);
            }
        }
        Ok(results)
    }

    fn matrix(
        &self,
        over: &[usize],
        sums: usize,
        columns: &[Column<'_>],
    ) -> Result<Vec<[Limbs; 2]>> {
        let (tables, zero) = (&self.tables, self.zeros(over));
        let results: Vec<_> =
            (0..sums).map(|_| [(); 2].map(|()| tables.block(over.len()))).collect();
        let stride = 3 + 2 * MATRIX_SUMS + (2 + MATRIX_SUMS) * columns.len();
        let mut task =
            Task::new(tables.routine(Fixed::Matrix)?, stride, over.len(), results.concat());
        let mut operands = Vec::new();
        for (pair, factors) in columns {
            operands.extend(self.read_pair(*pair, &mut task)?);
            for factor in factors {
                let factor = factor.map_or(Ok(&zero), |x| self.limbs_in(x, Domain::Ntt))?;
                operands.push(factor.read_by(&mut task));
            }
        }
        for (position, &prime) in over.iter().enumerate() {
            task.push(tables.fields[prime].words);
            task.push([columns.len() as u64]);
            (0..2 * sums).for_each(|result| task.point(result as u32, tables.offset(position)));
            (sums..MATRIX_SUMS).for_each(|_| task.push([0, 0]));
            operands.iter().try_for_each(|operand| operand.point(&mut task, prime))?;
        }
        tables.queue(task)?;
        Ok(results
            .into_iter()
            .map(|pair| pair.map(|block| Limbs::filling(tables, over, block, 0)))
            .collect())
    }
}

/// A pair, and its factor in each sum.
type Column<'a> = ([&'a Buffer; 2], [Option<&'a Buffer>; MATRIX_SUMS]);

/// `sums` as a matrix, if they are only products and that reads a good deal less.
fn columns<'a>(sums: &[Sum<'a>]) -> Option<Vec<Column<'a>>> {
    let is_bare = |sum: &Sum<'_>| {
        sum.addends.iter().all(Option::is_none) && sum.tail.element == 1 && sum.tail.total.is_none()
    };
    if sums.len() < 2 || !sums.iter().all(is_bare) {
        return None;
    }
    let mut columns: Vec<Column<'a>> = Vec::new();
    for (row, sum) in sums.iter().enumerate() {
        for &(x, pair) in sum.terms {
            let is_free = |column: &Column<'_>| {
                column.0.map(std::ptr::from_ref) == pair.map(std::ptr::from_ref)
                    && column.1[row].is_none()
            };
            let position = columns.iter().position(is_free).unwrap_or_else(|| {
                columns.push((pair, [None; MATRIX_SUMS]));
                columns.len() - 1
            });
            columns[position].1[row] = Some(x);
        }
    }
    let terms: usize = sums.iter().map(|sum| sum.terms.len()).sum();
    (2 * terms >= 3 * columns.len()).then_some(columns)
}
