//! The noise model: a clear run that adds what encryption would, and an estimate of the error from many such runs.
//!
//! Drawing the noise, where a formula would add variances, keeps every correlation: that of `x + x`, of a value with
//! its own rotations, of a residual branch with its trunk.

mod estimate;
mod imaginary;
mod noisy_run;
mod simulation;
mod sources;
mod worst_case;

pub(crate) use estimate::{Estimate, Origin, estimate, noisiest, tail, variances};
pub use simulation::Simulation;
pub(crate) use worst_case::{SlotBounds, Tails};
