//! The collectives, made of messages. Broadcasts and sums follow a binomial tree, in which rank `r`, counted from the
//! root, has the parent `r` less its lowest bit. So no rank handles more than log2(size) values.

use ndarray::{Axis, IxDyn};
use ringfold_ir::{Datum, Error, ErrorKind, Result, Tensor};

use super::protocol::Label;
use super::{Job, Values};
use crate::CkksDatum;

/// One collective on one rank.
pub(super) struct Collective<'a> {
    pub job: &'a Job,
    pub values: Values<'a>,
    /// It says which collective this is, so that ranks which are at different ones find out.
    pub label: Label,
}

impl Collective<'_> {
    pub fn send(&self, to: &[usize], value: &Datum) -> Result<()> {
        self.job.send_as(to, &self.label, &self.values.write(std::slice::from_ref(value))?)
    }

    pub fn receive(&self, from: usize) -> Result<Datum> {
        self.read(&self.job.receive_as(from, &self.label)?)
    }

    fn read(&self, bytes: &[u8]) -> Result<Datum> {
        let empty = || Error::new(ErrorKind::Execution, "a message holds no value");
        self.values.read(bytes)?.pop().ok_or_else(empty)
    }

    /// This rank's parent and its children, the smallest subtree first, in the tree of `root`.
    fn family(&self, root: usize) -> Result<(Option<usize>, Vec<usize>)> {
        self.job.check_rank(root)?;
        let size = self.job.size();
        let own = (self.job.rank() + size - root) % size;
        let bits = (0..own.trailing_zeros()).map(|bit| own + (1 << bit));
        let children = bits.take_while(|&child| child < size).map(|child| (child + root) % size);
        Ok((own.checked_sub(1).map(|below| ((own & below) + root) % size), children.collect()))
    }

    pub fn broadcast(&self, value: Datum, root: usize) -> Result<Datum> {
        let (parent, mut children) = self.family(root)?;
        children.reverse();
        let Some(parent) = parent else { return self.send(&children, &value).map(|()| value) };
        let bytes = self.job.receive_as(parent, &self.label)?;
        self.job.send_as(&children, &self.label, &bytes)?;
        self.read(&bytes)
    }

    /// All values under the associative `combine`. Rank 0 has the last word, so all ranks get the same bits.
    pub fn all_reduce_in_tree(
        &self,
        value: Datum,
        mut combine: impl FnMut(Datum, Datum) -> Result<Datum>,
    ) -> Result<Datum> {
        let (parent, children) = self.family(0)?;
        let sum =
            children.iter().try_fold(value, |sum, &rank| combine(sum, self.receive(rank)?))?;
        parent.into_iter().try_for_each(|parent| self.send(&[parent], &sum))?;
        self.broadcast(sum, 0)
    }

    /// All values folded from the left, in the order of the ranks, whatever `combine` is.
    pub fn all_reduce(
        &self,
        value: Datum,
        mut combine: impl FnMut(Datum, Datum) -> Result<Datum>,
    ) -> Result<Datum> {
        if self.job.rank() != 0 {
            self.send(&[0], &value)?;
            return self.broadcast(value, 0);
        }
        let next = |sum, rank| combine(sum, self.receive(rank)?);
        self.broadcast((1..self.job.size()).try_fold(value, next)?, 0)
    }

    pub fn scatter(&self, value: &Datum, root: usize) -> Result<Datum> {
        if self.job.rank() != root {
            return self.receive(root);
        }
        let mut items = match (value, value.batch()) {
            (_, Some(items)) => items.to_vec(),
            (Datum::Tensor(rows), _) if rows.ndim() > 0 => {
                rows.outer_iter().map(|row| row.to_owned().into()).collect()
            }
            _ => return Err(value.mismatch("a batch, or a tensor with a row for each rank")),
        };
        if items.len() != self.job.size() {
            let (count, size) = (items.len(), self.job.size());
            let message = format!("{count} items cannot be scattered over {size} ranks");
            return Err(Error::new(ErrorKind::Input, message));
        }
        self.job.others().into_iter().try_for_each(|rank| self.send(&[rank], &items[rank]))?;
        Ok(items.swap_remove(root))
    }

    pub fn gather(&self, value: &Datum, root: usize) -> Result<Datum> {
        let clear = value.tensor().ok();
        if self.job.rank() != root {
            self.send(&[root], value)?;
            let none = |own: Tensor| Tensor::zeros(IxDyn(&[&[0], own.shape()].concat())).into();
            return Ok(clear.map_or_else(|| Datum::from_batch(Vec::new()), none));
        }
        let item = |rank| if rank == root { Ok(value.clone()) } else { self.receive(rank) };
        let items = (0..self.job.size()).map(item).collect::<Result<Vec<_>>>()?;
        if clear.is_none() {
            return Ok(Datum::from_batch(items));
        }
        let rows = items.iter().map(Datum::tensor).collect::<Result<Vec<_>>>()?;
        let stacked = ndarray::stack(Axis(0), &rows.iter().map(Tensor::view).collect::<Vec<_>>());
        stacked.map(Datum::from).map_err(|_| {
            let shapes: Vec<_> = rows.iter().map(Tensor::shape).collect();
            Error::new(ErrorKind::Input, format!("the ranks give different shapes: {shapes:?}"))
        })
    }
}
