//! The few things that the queue asks of CUDA and of OpenCL. Only these modules call either library.

#![allow(unsafe_code, reason = "both libraries are called through their C interfaces")]

pub(crate) mod cuda;
mod local_rank;
pub(crate) mod nvrtc;
pub(crate) mod opencl;
mod staging;

use ringfold_ring::Result;

use crate::Source;

/// An open driver, or what kept it from opening.
type Opened = Result<(Box<dyn Driver>, Description), String>;

pub(crate) struct Description {
    pub name: String,
    /// Whether doubles multiply faster than 64-bit integers.
    pub has_fast_doubles: bool,
}

/// A loaded kernel, with the shape that it runs one job in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Kernel {
    pub number: u32,
    pub threads: u32,
    pub blocks: u32,
}

/// A kernel on `jobs` jobs of `stride` words, from word `start` of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Launch {
    pub kernel: Kernel,
    pub start: u32,
    pub stride: u32,
    pub jobs: u32,
}

/// One stream of work, which runs in the order of the calls.
///
/// The caller keeps every address, those in jobs too, inside memory that [`allocate`](Self::allocate) gave.
pub(crate) trait Driver: Send {
    /// The bytes that a pool which has `held` bytes may take in all, beside what others hold now.
    fn budget(&mut self, held: u64) -> Result<u64>;

    /// The address of new memory, a multiple of 32; `None` if the device has too little.
    fn allocate(&mut self, bytes: u64) -> Result<Option<u64>>;

    /// Waits for all work, and gives back an allocation.
    fn free(&mut self, address: u64) -> Result<()>;

    /// Queues a copy to the device. `words` are not read after it returns.
    fn write(&mut self, address: u64, words: &[u64]) -> Result<()>;

    /// Waits for all work, and copies from the device.
    fn read(&mut self, address: u64, words: &mut [u64]) -> Result<()>;

    /// Compiles a kernel, or takes it from the disk, and gives its number; `None` if the device has too little memory.
    fn load(&mut self, source: &Source) -> Result<Option<u32>>;

    /// Queues `launches`. The table's address is the same in every call. Tells whether a graph was replayed.
    fn launch(&mut self, table: u64, launches: &[Launch]) -> Result<bool>;

    /// Waits for all work.
    fn synchronize(&mut self) -> Result<()>;
}
