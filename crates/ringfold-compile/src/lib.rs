//! Analyses and passes that take tensor programs to CKKS.
//!
//! [`default_pipeline`] lowers a program level by level. With a [`Goal`] in the workspace it also approximates
//! functions, and chooses layouts and parameters for a tolerance. It knows of no key and no device.

pub mod analyses;
mod approximation;
mod bootstraps;
mod bytes;
mod clear_run;
mod coarse;
mod columns;
mod cost;
mod figures;
mod goal;
mod interval;
mod keys;
mod linear_forms;
mod memory;
mod noise;
mod packing;
pub mod passes;
mod planner;
mod probes;
mod recorded;
mod watch;

pub use bootstraps::{bootstrap_options, bootstrap_plan};
pub use bytes::Bytes;
pub use clear_run::{ClearExtensions, ClearRun, as_argument};
pub use columns::Columns;
pub use cost::Cost;
pub use figures::{Counted, Figure};
pub use goal::{Accuracy, Batch, Calibration, Goal, Ranges};
pub use interval::Interval;
pub use keys::{key_kind, key_plan};
pub use memory::{Memory, Residency};
pub use noise::{Flooding, FloodingPlan, Simulation};
pub use packing::{Checks, Feed, Layout, Layouts, Opened, Output, Packing, Refusal};
pub use passes::{default_pipeline, pass_table};
pub use planner::{Plan, Target};
pub use recorded::{PARAMETERS, recorded_parameters};

use ringfold_sync::lock;
