//! Which blocks are on the device. Those that were needed longest ago make room, and wait on the host.
//!
//! Copies are not part of a batch, so the batch is submitted before a block moves either way.

use std::sync::Arc;

use ringfold_ring::{Error, Result};

use super::{Block, Queue, Task};
use crate::Source;

impl Queue {
    /// Sets the limit, and evicts until it holds.
    pub fn set_limit(&mut self, cap: u64) -> Result<()> {
        self.shrink()?;
        self.pool.cap = cap;
        self.guarded(|queue| {
            queue.pool.update_limit(&mut *queue.driver)?;
            if queue.pool.reserved > queue.pool.limit { queue.evict_all() } else { Ok(()) }
        })
    }

    /// Loads a kernel. If the device has no room for it, all values make way.
    pub(super) fn load(&mut self, source: &Source) -> Result<u32> {
        if let Some(number) = self.driver.load(source)? {
            return Ok(number);
        }
        self.after_launch(Self::evict_all)?;
        self.driver.load(source)?.ok_or_else(|| {
            Error::Device(format!(
                "it has too little memory free to load the kernel {}, even with all values moved to the host. \
                 Free some of what other programs hold on it",
                source.name
            ))
        })
    }

    /// Refuses a task whose blocks could not be on the device together.
    pub(super) fn check_fits(&mut self, task: &Task) -> Result<()> {
        let blocks = task.reads().iter().chain(task.writes());
        if blocks.map(|block| block.bytes()).sum::<u64>() <= self.pool.limit {
            return Ok(());
        }
        self.pool.update_limit(&mut *self.driver)?;
        let (needed, available) = (task.bytes(), self.pool.limit);
        if needed <= available { Ok(()) } else { Err(Error::DeviceMemory { needed, available }) }
    }

    pub(super) fn lost(&self) -> Error {
        self.shortage.clone().unwrap_or_else(|| Error::Device("a value was never computed".into()))
    }

    /// Gives memory to `writes`, if there is room and all of `reads` are on the device.
    pub(super) fn place(&mut self, reads: &[Arc<Block>], writes: &[Arc<Block>]) -> Result<bool> {
        self.clock += 1;
        reads.iter().chain(writes).for_each(|block| block.used.set(self.clock));
        if reads.iter().any(|block| block.address.get() == 0) {
            return Ok(false);
        }
        for block in writes.iter().filter(|block| block.address.get() == 0) {
            if !self.pool.place(&mut *self.driver, block)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// As [`place`](Self::place), by whatever moves it takes. The blocks have `bytes` in all.
    pub(super) fn make_room(
        &mut self,
        reads: &[Arc<Block>],
        writes: &[Arc<Block>],
        bytes: u64,
    ) -> Result<()> {
        self.batch.submit(&mut *self.driver, &mut self.counts)?;
        if reads.iter().any(|block| block.address.get() == 0 && block.copy.get().is_none()) {
            return Err(self.lost());
        }
        if self.restore(reads, writes)? {
            return Ok(());
        }
        if bytes <= self.pool.limit {
            let mut others = self.pool.residents();
            others.retain(|block| block.used.get() < self.clock);
            // Each round frees a good deal, since the host waits in each.
            let mut freed = 0;
            for block in others {
                self.evict(&block)?;
                freed += block.bytes();
                if freed >= bytes.min(self.pool.limit / 8) {
                    if self.restore(reads, writes)? {
                        return Ok(());
                    }
                    freed = 0;
                }
            }
            // The task's own blocks may lie badly. In one new slab they cannot.
            writes.iter().for_each(|block| self.pool.remove(block));
            self.evict_all()?;
            if self.pool.grow(&mut *self.driver, bytes)? && self.restore(reads, writes)? {
                return Ok(());
            }
        }
        let shortage = Error::DeviceMemory { needed: bytes, available: self.pool.limit };
        Err(self.shortage.insert(shortage).clone())
    }

    /// Brings back those of `reads` that were evicted, and then places `writes`, as far as there is room.
    fn restore(&mut self, reads: &[Arc<Block>], writes: &[Arc<Block>]) -> Result<bool> {
        for block in reads.iter().filter(|block| block.address.get() == 0) {
            if !self.pool.place(&mut *self.driver, block)? {
                break;
            }
            let copy = block.copy.get().expect("it was evicted");
            self.driver.write(block.address.get(), copy)?;
            self.counts.sent_bytes += 8 * copy.len() as u64;
        }
        self.place(reads, writes)
    }

    fn evict(&mut self, block: &Block) -> Result<()> {
        if block.copy.get().is_none() {
            let mut copy = vec![0; block.words()];
            self.waited().read(block.address.get(), &mut copy)?;
            block.copy.get_or_init(|| copy);
        }
        self.counts.evicted_bytes += block.bytes();
        self.pool.remove(block);
        Ok(())
    }

    fn evict_all(&mut self) -> Result<()> {
        self.pool.residents().iter().try_for_each(|block| self.evict(block))?;
        self.pool.shrink(&mut *self.driver)
    }
}
