//! The passes, and what they take from a compilation's workspace.
//!
//! [`pass_table`] has every pass by name, and [`default_pipeline`] those that [`compile`](crate::compile) runs. They
//! read the [`Goal`] there. The analyses are in [`ir`](crate::ir).

pub use ringfold_compile::{Goal, default_pipeline, pass_table};
pub use ringfold_plan::FloodingPlan;
