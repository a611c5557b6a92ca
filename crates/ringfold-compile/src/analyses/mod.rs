//! Analyses: each reads a Program, changes nothing, and holds one kind of fact.

pub(crate) mod ckks_state;
pub(crate) mod clear_run;
pub(crate) mod depth;
pub(crate) mod deviation;
mod entry_requirements;
mod inventory;
pub(crate) mod key_plan;
mod key_requirements;
pub(crate) mod linear_forms;
pub(crate) mod periods;
pub mod range;
pub mod shapes;
pub(crate) mod tile_counts;
mod value_states;
pub(crate) mod whole;

/// Whether every element is finite.
pub(crate) fn is_finite(tensor: &ringfold_ir::Tensor) -> bool {
    tensor.fold(true, |all, element| all & element.is_finite())
}

pub use ckks_state::{CkksState, CkksStates, analyze_ckks_states};
pub use entry_requirements::{Requirements, analyze_requirements};
pub use inventory::{Inventory, inventory_program};
pub(crate) use key_requirements::declared_keys;
pub use key_requirements::{KeyRequirements, analyze_evaluation_key_requirements};
pub(crate) use ringfold_dialects::handlers::handler_keys;
pub use value_states::{ValueState, analyze_value_states};
