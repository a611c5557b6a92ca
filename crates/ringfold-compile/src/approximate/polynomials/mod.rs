//! Polynomials that stand in for a scalar function on [-1, 1].
//!
//! A [`FitsByDepth`] holds the fits of one function, from the shallowest to the most accurate. Every error is measured,
//! and the same function gives the same fits on every run.

mod by_depth;
mod fit;
mod minimax;
mod remez;
mod sign;

pub(crate) use by_depth::{FitsByDepth, TargetFunction};
pub(crate) use fit::{Fit, Form};
