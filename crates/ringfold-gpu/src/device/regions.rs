//! Running a region: one task for each of its units, with one job for each limb.

use std::sync::Arc;

use ringfold_ring::region::Region;
use ringfold_ring::{Error, Result};
use smallvec::SmallVec;

use super::limbs::{Limbs, Operand};
use super::{Formula, GpuDevice};
use crate::kernels::emitter::{self, Word};
use crate::queue::{Block, Routine, Task};

/// A region whose kernels are loaded.
pub(super) struct Plan {
    units: Vec<(Routine, Vec<Word>)>,
    outputs: Vec<usize>,
}

/// What a region runs on.
#[derive(Default)]
pub(super) struct Arguments<'a> {
    pub inputs: &'a [&'a Limbs],
    pub scalars: &'a [&'a [u64]],
    /// For each prime, a factor that inverse transforms take along for nothing.
    pub factors: Option<&'a [u64]>,
}

/// A [`Word`], as far as it is the same in all jobs.
enum Bound<'a> {
    /// The block of this number has a limb for each prime of the ring.
    ByPrime(u32),
    /// It has a limb for each job.
    ByJob(u32),
    Input(Operand<'a>),
    Scalar(&'a [u64]),
    Factor,
}

impl GpuDevice {
    pub(super) fn plan(&self, region: &Region) -> Result<Arc<Plan>> {
        self.plans.get(region, || {
            let load = |unit: emitter::Unit| {
                Ok((self.tables.gpu.queue()?.routine(&unit.sources)?, unit.words))
            };
            let units = emitter::units(&self.tables.target, region).into_iter().map(load);
            Ok(Plan { units: units.collect::<Result<_>>()?, outputs: region.outputs().into() })
        })
    }

    /// The one output of `formula`.
    pub(super) fn apply(
        &self,
        formula: Formula,
        over: &[usize],
        arguments: Arguments<'_>,
    ) -> Result<Limbs> {
        Ok(self.run(self.formula(formula)?, over, arguments)?.remove(0))
    }

    pub(super) fn formula(&self, formula: Formula) -> Result<&Plan> {
        let position =
            Formula::ALL.iter().position(|&known| known == formula).expect("all are listed");
        let cell = &self.formulas[position];
        if cell.get().is_none() {
            let plan = self.plan(&formula.region())?;
            cell.get_or_init(|| plan);
        }
        Ok(cell.get().expect("it has been set"))
    }

    /// Refuses a list of scalars that has not one reduced residue for each prime of `over`.
    pub(super) fn check_scalars(&self, over: &[usize], scalars: &[u64]) -> Result<()> {
        Error::check_length("scalars", over.len(), scalars.len())?;
        let primes = over.iter().map(|&prime| self.tables.fields[prime].q.value());
        primes
            .zip(scalars)
            .find(|&(prime, &scalar)| scalar >= prime)
            .map_or(Ok(()), |(prime, _)| Err(Error::Residue { prime }))
    }

    /// The outputs of `plan`. The primes have been checked.
    pub(super) fn run(
        &self,
        plan: &Plan,
        over: &[usize],
        arguments: Arguments<'_>,
    ) -> Result<Vec<Limbs>> {
        let tables = &self.tables;
        let mut stored = SmallVec::<[(usize, Arc<Block>); 4]>::new();
        let block_of = |stored: &[(usize, Arc<Block>)], node| {
            stored
                .iter()
                .find(|entry| entry.0 == node)
                .expect("a unit before has stored it")
                .1
                .clone()
        };
        for (routine, words) in &plan.units {
            let first = stored.len();
            for word in words {
                if let Word::Result(node) = *word {
                    stored.push((node, tables.block(over.len())));
                }
            }
            let writes = stored[first..].iter().map(|entry| entry.1.clone()).collect();
            let (mut task, mut results) =
                (Task::new(*routine, 2 + words.len(), over.len(), writes), 0..);
            let bind = |word: &Word| {
                Ok(match *word {
                    Word::Twiddles(domain) => Bound::ByPrime(task.read(tables.twiddles(domain))),
                    Word::Factor => Bound::Factor,
                    Word::Input(position) => {
                        Bound::Input(arguments.inputs[position].read_by(&mut task))
                    }
                    Word::Scalar(position) => {
                        self.check_scalars(over, arguments.scalars[position])?;
                        Bound::Scalar(arguments.scalars[position])
                    }
                    Word::Stored(node) => Bound::ByJob(task.read(&[block_of(&stored, node)])),
                    Word::Result(_) => Bound::ByJob(results.next().expect("the numbers never end")),
                })
            };
            let words = words.iter().map(bind).collect::<Result<SmallVec<[_; 8]>>>()?;
            for (position, &prime) in over.iter().enumerate() {
                let field = &tables.fields[prime];
                task.push(field.words);
                for word in &words {
                    match *word {
                        Bound::ByPrime(block) => task.point(block, tables.offset(prime)),
                        Bound::ByJob(block) => task.point(block, tables.offset(position)),
                        Bound::Input(operand) => operand.point(&mut task, prime)?,
                        Bound::Scalar(scalars) => task.push([field.word(scalars[position])]),
                        Bound::Factor => {
                            let factor = arguments.factors.map_or(1, |factors| factors[position]);
                            task.push([field.word(field.q.mul(factor, tables.normalizers[prime]))]);
                        }
                    }
                }
            }
            tables.queue(task)?;
        }
        Ok(plan
            .outputs
            .iter()
            .map(|&node| Limbs::filling(tables, over, block_of(&stored, node), 0))
            .collect())
    }
}
