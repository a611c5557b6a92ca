//! The storage of a buffer: where each limb lies, in blocks that buffers may share.

use std::sync::Arc;

use ringfold_ring::{Error, Result, Secrecy, Storage};
use smallvec::SmallVec;

use super::Tables;
use crate::queue::{Block, Task};

const ABSENT: u32 = u32::MAX;
/// A limb starts at a multiple of 32 bytes, which leaves five bits of its address for its shift.
const LEAST_WORDS: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Limb {
    pub prime: usize,
    /// The position of its block, and its first word there.
    pub block: u32,
    pub start: usize,
    /// Each stored word stands for `2^shift` places.
    pub shift: u32,
}

/// The words that a limb takes in a ring of `degree`.
pub(super) fn limb_words(degree: usize, shift: u32) -> usize {
    (degree >> shift).max(LEAST_WORDS)
}

pub(super) struct Limbs {
    pub tables: Arc<Tables>,
    pub blocks: SmallVec<[Arc<Block>; 2]>,
    limbs: Vec<Limb>,
    /// For each prime of the ring, the position of its limb.
    positions: Vec<u32>,
}

impl Limbs {
    pub fn new(tables: &Arc<Tables>, blocks: SmallVec<[Arc<Block>; 2]>, limbs: Vec<Limb>) -> Self {
        let mut positions = vec![ABSENT; tables.fields.len()];
        (0..).zip(&limbs).for_each(|(position, limb)| positions[limb.prime] = position);
        Self { tables: tables.clone(), blocks, limbs, positions }
    }

    /// A limb for each prime of `over`, one after another in `block`.
    pub fn filling(tables: &Arc<Tables>, over: &[usize], block: Arc<Block>, shift: u32) -> Self {
        let starts = (0..).step_by(limb_words(tables.ring.degree(), shift));
        let limbs =
            over.iter().zip(starts).map(|(&prime, start)| Limb { prime, block: 0, start, shift });
        Self::new(tables, [block].into_iter().collect(), limbs.collect())
    }

    /// For each prime of `over`, the limb of the first of `sources` that has one. Nothing is copied.
    pub fn gathered(over: &[usize], sources: &[&Self]) -> Result<Self> {
        let mut blocks = SmallVec::<[Arc<Block>; 2]>::new();
        let mut gather = |&prime: &usize| {
            let last = sources[sources.len() - 1];
            let source =
                sources.iter().find(|source| source.find(prime).is_some()).unwrap_or(&last);
            let limb = source.limb(prime)?;
            let block = &source.blocks[limb.block as usize];
            let known = blocks.iter().position(|known| Arc::ptr_eq(known, block));
            blocks.extend(known.is_none().then(|| block.clone()));
            Ok(Limb { block: known.unwrap_or(blocks.len() - 1) as u32, ..*limb })
        };
        let limbs = over.iter().map(&mut gather).collect::<Result<_>>()?;
        Ok(Self::new(&sources[0].tables, blocks, limbs))
    }

    #[inline]
    pub fn find(&self, prime: usize) -> Option<&Limb> {
        self.limbs.get(*self.positions.get(prime)? as usize)
    }

    #[inline]
    pub fn limb(&self, index: usize) -> Result<&Limb> {
        let present = || self.limbs.iter().map(|limb| limb.prime).collect();
        self.find(index).ok_or_else(|| Error::MissingLimb { index, present: present() })
    }

    /// These limbs as an operand of `task`.
    pub fn read_by(&self, task: &mut Task) -> Operand<'_> {
        Operand { limbs: self, first: task.read(&self.blocks) }
    }
}

impl Storage for Limbs {
    fn secrecy(&self) -> Secrecy {
        Secrecy::Public
    }

    fn declassify(&mut self) {}

    fn bytes(&self) -> usize {
        self.limbs.iter().map(|limb| 8 * limb_words(self.tables.ring.degree(), limb.shift)).sum()
    }

    fn truncate(&mut self, limbs: usize) {
        self.limbs.truncate(limbs);
    }
}

/// Limbs whose blocks a task reads, under numbers from `first` on.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    limbs: &'a Limbs,
    first: u32,
}

impl Operand<'_> {
    /// Adds the word that names the limb of `prime`.
    #[inline]
    pub fn point(self, task: &mut Task, prime: usize) -> Result<()> {
        let limb = self.limbs.limb(prime)?;
        task.point(self.first + limb.block, 8 * limb.start as u64 + u64::from(limb.shift));
        Ok(())
    }
}
