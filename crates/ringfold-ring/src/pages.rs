//! Zeroed pages that no core dump holds. Linux alone has such a mark, and a sandbox may refuse it.
//!
//! With the feature `mmap` the system maps them, and takes them back at once. Without it they come from the allocator.

pub(crate) use self::source::Pages;
use crate::{Error, Result};

/// New pages for at least `bytes`.
pub(crate) fn undumped(bytes: usize) -> Result<Pages> {
    source::undumped(bytes).ok_or(Error::OutOfMemory { bytes })
}

#[cfg(feature = "mmap")]
mod source {
    pub(crate) use memmap2::MmapMut as Pages;

    pub fn undumped(bytes: usize) -> Option<Pages> {
        let pages = Pages::map_anon(bytes).ok()?;
        #[cfg(target_os = "linux")]
        pages.advise(memmap2::Advice::DontDump).ok();
        Some(pages)
    }
}

#[cfg(not(feature = "mmap"))]
#[expect(
    unsafe_code,
    reason = "no collection of std is aligned to a page and may fail to allocate"
)]
mod source {
    use std::alloc::{Layout, alloc_zeroed, dealloc};
    use std::ops::{Deref, DerefMut};
    use std::ptr::NonNull;

    /// The largest page of Linux, where whole pages are marked. Elsewhere a cache line will do.
    const PAGE_BYTES: usize = if cfg!(target_os = "linux") { 1 << 16 } else { 64 };

    pub(crate) struct Pages(NonNull<u8>, Layout);

    // SAFETY: it owns its bytes as a `Box<[u8]>` does.
    unsafe impl Send for Pages {}
    // SAFETY: as for `Send`.
    unsafe impl Sync for Pages {}

    pub fn undumped(bytes: usize) -> Option<Pages> {
        let layout = Layout::from_size_align(bytes.max(1), PAGE_BYTES).ok()?.pad_to_align();
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc_zeroed(layout) })?;
        // SAFETY: these whole pages are this value's alone, and the advice changes no byte of them.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(start.as_ptr().cast(), layout.size(), libc::MADV_DONTDUMP)
        };
        Some(Pages(start, layout))
    }

    impl Deref for Pages {
        type Target = [u8];

        fn deref(&self) -> &[u8] {
            // SAFETY: so many bytes were allocated and zeroed there.
            unsafe { std::slice::from_raw_parts(self.0.as_ptr(), self.1.size()) }
        }
    }

    impl DerefMut for Pages {
        fn deref_mut(&mut self) -> &mut [u8] {
            // SAFETY: as for `deref`, and `self` is borrowed exclusively.
            unsafe { std::slice::from_raw_parts_mut(self.0.as_ptr(), self.1.size()) }
        }
    }

    impl Drop for Pages {
        fn drop(&mut self) {
            // SAFETY: the pages were allocated with this layout, and nothing borrows them now. The allocator's next
            // user gets them back unmarked.
            unsafe {
                #[cfg(target_os = "linux")]
                libc::madvise(self.0.as_ptr().cast(), self.1.size(), libc::MADV_DODUMP);
                dealloc(self.0.as_ptr(), self.1);
            }
        }
    }
}
