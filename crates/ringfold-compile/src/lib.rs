//! Analyses and passes that take tensor programs to CKKS.
//!
//! [`default_pipeline`] lowers a program level by level. With a [`Goal`] in the workspace it also approximates
//! functions, and chooses layouts and parameters for a tolerance. It knows of no key and no device.
//!
//! The modules stand below in the order of their imports: each uses only those above it.

// What the user asks for, and the calls that a plan is judged on.
mod goal;

// Facts about a Program, and the editing that keeps them up to date.
pub mod analyses;
mod emit;

// Stage 1.
mod read;

// Stage 2.
mod prepare;

// Stage 3.
mod calibrate;

// Stage 4.
mod cut;

// Stage 5.
mod expand;

// Stage 6.
mod approximate;

// Stage 7.
mod pack;

// Stage 8.
mod schedule;

// Stage 9, and the noise model that it rests on.
mod noise;
mod plan;

// Stage 10.
mod lower;

// Stage 11.
mod partition;

// The passes by name, and the default pipeline.
pub mod passes;

pub use analyses::clear_run::{ClearExtensions, ClearRun};
pub use analyses::key_plan::key_plan;
pub use goal::parameters::PARAMETERS;
pub use goal::{Accuracy, Batch, Calibration, Goal};
pub use noise::Simulation;
pub use pack::Layouts;
pub use pack::Target;
pub use passes::{default_pipeline, pass_table};
pub use plan::Plan;
