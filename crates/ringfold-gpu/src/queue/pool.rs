//! The device's memory, taken in slabs and divided into blocks, within a limit.
//!
//! There is one stream, so memory can be given to later work as soon as the last work on it has been queued.

use std::ops::Range;
use std::sync::{Arc, Weak};

use range_alloc::RangeAllocator;
use ringfold_ring::Result;
use rustc_hash::FxHashMap;

use super::{Block, Released};
use crate::drivers::Driver;

/// A new slab is half as large as all before it, within these bounds.
const SLAB_BYTES: [u64; 2] = [16 << 20, 2 << 30];

pub(super) struct Pool {
    /// The user's limit.
    pub cap: u64,
    /// That or the driver's budget, whichever was less at the last [`update_limit`](Self::update_limit).
    pub limit: u64,
    /// The bytes of all slabs.
    pub reserved: u64,
    slabs: Vec<RangeAllocator<u64>>,
    /// By address, each block that has memory and the end of that memory.
    residents: FxHashMap<u64, (Weak<Block>, u64)>,
    released: Released,
}

impl Pool {
    pub fn new(driver: &mut dyn Driver, released: Released) -> Result<Self> {
        let (reserved, slabs, residents) = Default::default();
        Ok(Self { cap: u64::MAX, limit: driver.budget(0)?, reserved, slabs, residents, released })
    }

    /// Follows what other programs have taken or given back.
    pub fn update_limit(&mut self, driver: &mut dyn Driver) -> Result<()> {
        self.limit = self.cap.min(driver.budget(self.reserved)?);
        Ok(())
    }

    /// Gives `block` memory, if there is room.
    pub fn place(&mut self, driver: &mut dyn Driver, block: &Arc<Block>) -> Result<bool> {
        self.collect();
        let bytes = block.bytes();
        let mut range = self.take(bytes);
        if range.is_none() && self.grow(driver, bytes)? {
            range = self.take(bytes);
        }
        let Some(range) = range else { return Ok(false) };
        block.address.set(range.start);
        self.residents.insert(range.start, (Arc::downgrade(block), range.end));
        Ok(true)
    }

    /// Takes its memory from `block`, if it has any.
    pub fn remove(&mut self, block: &Block) {
        self.give_back(block.address.get());
        block.address.set(0);
    }

    /// Adds a slab of at least `bytes`, if the limit and the device allow it.
    pub fn grow(&mut self, driver: &mut dyn Driver, bytes: u64) -> Result<bool> {
        self.update_limit(driver)?;
        let room = self.limit.saturating_sub(self.reserved) / 256 * 256;
        let mut size =
            (self.reserved / 512 * 256).clamp(SLAB_BYTES[0], SLAB_BYTES[1]).max(bytes).min(room);
        while size >= bytes {
            if let Some(address) = driver.allocate(size)? {
                self.slabs.push(RangeAllocator::new(address..address + size));
                self.reserved += size;
                return Ok(true);
            }
            size = if size > bytes { (size / 1024 * 256).max(bytes) } else { 0 };
        }
        Ok(false)
    }

    /// Gives the empty slabs back to the driver. No launch may be waiting to be submitted.
    pub fn shrink(&mut self, driver: &mut dyn Driver) -> Result<()> {
        self.collect();
        while let Some(position) = self.slabs.iter().position(RangeAllocator::is_empty) {
            let Range { start, end } = self.slabs.remove(position).initial_range().clone();
            self.reserved -= end - start;
            driver.free(start)?;
        }
        Ok(())
    }

    /// The blocks that have memory, the one that was needed longest ago first.
    pub fn residents(&self) -> Vec<Arc<Block>> {
        let mut blocks: Vec<_> =
            self.residents.values().filter_map(|(block, _)| block.upgrade()).collect();
        blocks.sort_unstable_by_key(|block| block.used.get());
        blocks
    }

    fn take(&mut self, bytes: u64) -> Option<Range<u64>> {
        self.slabs.iter_mut().find_map(|slab| slab.allocate_range(bytes).ok())
    }

    fn collect(&mut self) {
        let released = std::mem::take(&mut *self.released.lock());
        released.into_iter().for_each(|address| self.give_back(address));
    }

    fn give_back(&mut self, address: u64) {
        let Some((_, end)) = self.residents.remove(&address) else { return };
        let slab = self.slabs.iter_mut().find(|slab| slab.initial_range().contains(&address));
        slab.expect("a block lies in a slab").free_range(address..end);
    }
}
