//! The ring's [`Device`](ringfold_ring::Device) on a GPU, through CUDA or OpenCL.
//!
//! Both libraries are loaded when a [`Gpu`] is first opened, so a build needs neither. Kernels have [one
//! source](Target), which is compiled at run time and kept on disk. A [`GpuDevice`] only queues work; the queue joins
//! alike work into single launches, and gives memory to values for as long as they are needed.
//!
//! No secret is ever sent to a GPU: a device refuses buffers that are [secret](ringfold_ring::Secrecy::Secret).

mod arithmetic;
mod cache;
mod check;
mod device;
mod drivers;
mod gpu;
mod kernels;
mod queue;

pub use arithmetic::Arithmetic;
pub use check::{compare, sample_regions};
pub use device::GpuDevice;
pub use drivers::nvrtc::{Compiled, compile_for_cuda, suggest_nvrtc_folders};
pub use gpu::{Api, Gpu};
pub use kernels::{Source, Target};
pub use queue::Counts;
