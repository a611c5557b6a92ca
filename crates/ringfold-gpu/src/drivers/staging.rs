//! Page-locked memory that copies to a CUDA device pass through, so that the host need not wait for them.
//!
//! It is a ring of parts. An event marks the last copy from a part, and is waited for before that part is filled again.

use std::ptr::null_mut;

use cudarc::driver::sys;
use ringfold_ring::Result;

use super::cuda::check;

const PARTS: usize = 8;
const PART_WORDS: usize = 1 << 20;

pub(super) struct Staging {
    memory: *mut u64,
    events: [sys::CUevent; PARTS],
    part: usize,
    /// The words of the current part that are taken.
    used: usize,
}

impl Staging {
    /// # Safety
    /// A context is current, and it is the same at every later call.
    pub unsafe fn new() -> Result<Self> {
        let (mut memory, mut events) = (null_mut(), [null_mut(); PARTS]);
        // SAFETY: each call writes one handle through a pointer to a live one.
        unsafe {
            check("cuMemHostAlloc", sys::cuMemHostAlloc(&mut memory, 8 * PARTS * PART_WORDS, 0))?;
            for event in &mut events {
                let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
                check("cuEventCreate", sys::cuEventCreate(event, flags))?;
            }
        }
        Ok(Self { memory: memory.cast(), events, part: 0, used: 0 })
    }

    /// # Safety
    /// The device has room for `words` at `address`, and `stream` is the same in every call.
    pub unsafe fn write(
        &mut self,
        stream: sys::CUstream,
        address: u64,
        words: &[u64],
    ) -> Result<()> {
        for (piece, address) in words.chunks(PART_WORDS).zip((address..).step_by(8 * PART_WORDS)) {
            // SAFETY: the piece fits in what is left of the part, and no copy that is under way reads that. Waiting
            // for an event that was never recorded returns at once.
            unsafe {
                if self.used + piece.len() > PART_WORDS {
                    check("cuEventRecord", sys::cuEventRecord(self.events[self.part], stream))?;
                    let next = (self.part + 1) % PARTS;
                    check("cuEventSynchronize", sys::cuEventSynchronize(self.events[next]))?;
                    (self.part, self.used) = (next, 0);
                }
                let place = self.memory.add(self.part * PART_WORDS + self.used);
                place.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                self.used += piece.len();
                let copy =
                    sys::cuMemcpyHtoDAsync_v2(address, place.cast(), 8 * piece.len(), stream);
                check("cuMemcpyHtoDAsync", copy)?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// No copy is under way, and there is no later call.
    pub unsafe fn destroy(&mut self) {
        // SAFETY: these are the handles that `new` made.
        unsafe {
            sys::cuMemFreeHost(self.memory.cast());
            self.events.iter().for_each(|&event| _ = sys::cuEventDestroy_v2(event));
        }
    }
}
