//! The passes, and what they leave for one another in a compilation's workspace.
//!
//! [`pass_table`] has every pass by name, and [`default_pipeline`] those that [`compile`](crate::compile) runs. They
//! read a [`Goal`], and write a [`Calibration`], a [`Target`] and a [`Plan`]. The analyses are in [`ir`](crate::ir).

pub use ringfold_compile::{Calibration, Goal, Plan, Target, default_pipeline, pass_table};
pub use ringfold_dialects::ckks::recorded_parameters;
pub use ringfold_plan::{Cost, FloodingPlan};
