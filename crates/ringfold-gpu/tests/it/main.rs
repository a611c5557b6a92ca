//! The GPU device beside the processor's.
//!
//! Kernels run on the back end that `RINGFOLD_TEST_BACKEND` names, `opencl` or `cuda`, and are compiled for CUDA where
//! `RINGFOLD_NVRTC` is set. `scripts/test` installs PoCL and NVRTC, and sets both.

mod fixture;
mod kernels;
mod queue;
mod refusals;
mod spills;
