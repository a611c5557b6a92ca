//! One call of a kernel, written down before its blocks have addresses.

use std::sync::Arc;

use super::Block;
use crate::drivers::Kernel;

/// Up to three kernels that run in turn on the same jobs.
pub(crate) type Routine = [Option<Kernel>; 3];

/// Jobs that write new blocks. No job reads what another job of the task writes.
pub(crate) struct Task {
    pub(super) routine: Routine,
    /// The words of each job.
    pub(super) stride: usize,
    pub(super) words: Vec<u64>,
    /// The positions of the words that count from the start of a block, and that block's number.
    pointers: Vec<[u32; 2]>,
    /// Those that it writes come first.
    blocks: Vec<Arc<Block>>,
    written: usize,
}

impl Task {
    /// A task with room for `jobs` jobs. The blocks that it `writes` are numbered from 0.
    pub fn new(routine: Routine, stride: usize, jobs: usize, writes: Vec<Arc<Block>>) -> Self {
        let (words, pointers) =
            (Vec::with_capacity(stride * jobs), Vec::with_capacity(stride * jobs));
        Self { routine, stride, words, pointers, written: writes.len(), blocks: writes }
    }

    /// Notes that it reads `blocks`, and gives the number of the first.
    pub fn read(&mut self, blocks: &[Arc<Block>]) -> u32 {
        self.blocks.extend_from_slice(blocks);
        (self.blocks.len() - blocks.len()) as u32
    }

    #[inline]
    pub fn push<const K: usize>(&mut self, words: [u64; K]) {
        self.words.extend(words);
    }

    /// Adds the address of the block `number`, plus `offset` bytes.
    #[inline]
    pub fn point(&mut self, number: u32, offset: u64) {
        debug_assert!(offset < self.blocks[number as usize].bytes());
        self.pointers.push([self.words.len() as u32, number]);
        self.words.push(offset);
    }

    /// Fills the current job with zeros.
    pub fn end_job(&mut self) {
        self.words.resize(self.words.len().next_multiple_of(self.stride), 0);
    }

    pub(super) fn jobs(&self) -> usize {
        self.words.len() / self.stride
    }

    pub(super) fn writes(&self) -> &[Arc<Block>] {
        &self.blocks[..self.written]
    }

    pub(super) fn reads(&self) -> &[Arc<Block>] {
        &self.blocks[self.written..]
    }

    /// The memory of all its blocks.
    pub(super) fn bytes(&self) -> u64 {
        let mut blocks: Vec<_> = self.blocks.iter().collect();
        blocks.sort_unstable_by_key(|block| Arc::as_ptr(block));
        blocks.dedup_by_key(|block| Arc::as_ptr(block));
        blocks.into_iter().map(|block| block.bytes()).sum()
    }

    /// Turns offsets into addresses. Every block has memory.
    pub(super) fn locate(&mut self) {
        let addresses: Vec<_> = self.blocks.iter().map(|block| block.address.get()).collect();
        for [position, number] in std::mem::take(&mut self.pointers) {
            self.words[position as usize] += addresses[number as usize];
        }
    }
}
