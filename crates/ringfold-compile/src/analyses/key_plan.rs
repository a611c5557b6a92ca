//! From the keys that a program names to those that the scheme makes.

use ringfold_ckks::{KeyKind, KeyPlan, Parameters};
use ringfold_dialects::ckks::{bootstrap_plan, key_kind};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Error, ErrorKind, Result};

use super::analyze_evaluation_key_requirements;
use super::ckks_state::is_handled;

/// The keys that `compilation`, whose types record their depths, uses under `parameters`.
pub fn key_plan(compilation: &Compilation, parameters: &Parameters) -> Result<KeyPlan> {
    let mut plan = KeyPlan::new(parameters);
    for (key, depth) in
        analyze_evaluation_key_requirements(&compilation.program, compilation.entry())?.keys
    {
        plan.require(key_kind(key), depth)
            .map_err(|cause| Error::wrap(ErrorKind::Unsupported, cause))?;
    }
    for op in compilation.program.walk() {
        if let Some(bootstrap) = bootstrap_plan(op, parameters)? {
            bootstrap
                .require_keys(&mut plan)
                .map_err(|cause| op.error(ErrorKind::Unsupported, cause))?;
        }
    }
    // A handler may multiply.
    if compilation.program.walk().any(is_handled) && !parameters.special_primes().is_empty() {
        plan.require(KeyKind::Relinearization, 0)
            .map_err(|cause| Error::wrap(ErrorKind::Unsupported, cause))?;
    }
    Ok(plan)
}
