//! The parameters of a compilation: in its workspace, in its goal, or recorded on its module.

use ringfold_ckks::Parameters;
use ringfold_dialects::ckks::recorded_parameters;
use ringfold_ir::Result;
use ringfold_ir::pass::Compilation;

use super::Goal;

/// The workspace entry that holds the [`Parameters`] in use.
pub const PARAMETERS: &str = "parameters";

/// The parameters that were chosen or pinned, or else those that the module records.
pub(crate) fn chosen_parameters(compilation: &Compilation) -> Result<Option<Parameters>> {
    let entry =
        compilation.workspace.get::<Parameters>(PARAMETERS).map(|parameters| (*parameters).clone());
    match entry.or_else(|| Goal::of(compilation)?.fixed_parameters().cloned()) {
        Some(parameters) => Ok(Some(parameters)),
        None => recorded_parameters(&compilation.program),
    }
}
