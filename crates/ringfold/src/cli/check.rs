//! `ringfold check`: the readiness report of a model, with what the compiler would refuse.
//!
//! With examples or ranges it compiles, as `run` does. Without them it finds the faults that no data could mend.

use clap::Args;
use ringfold_compile::{default_pipeline, passes};
use ringfold_dialects::ckks;
use ringfold_ir::pass::{Compilation, Pipeline};
use ringfold_ir::{ErrorKind, Result};
use ringfold_runtime::source_readiness;

use super::as_written::AsWritten;
use super::calls::{Calls, Inputs};
use super::print;
use super::source::{CompileFlags, ModelFlags};
use crate::Options;

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    model: ModelFlags,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compile: CompileFlags,
}

/// Prints the report, and returns the exit status.
pub(super) fn main(arguments: &Arguments) -> Result<u8> {
    let compiled = arguments.model.compiled(Some(&arguments.compile))?;
    let source = match &compiled {
        Some(model) => model.compilation().clone(),
        None => arguments.model.load(&arguments.compile, None)?,
    };
    let workspace = Options::default().workspace_for(&source);
    let mut report = source_readiness(&source.program, &workspace, source.entry());
    if compiled.is_none() && report.runnable() {
        let examples = arguments.compile.example_file(&source)?;
        if let Err(fault) = rehearse(source, &examples, &arguments.compile) {
            report = report.with_faults(&fault);
        }
    }
    if arguments.json { print(serde_json::json!(report)) } else { print(&report) }?;
    Ok(u8::from(!report.runnable()))
}

/// Takes `source` as far towards a run as the data that is given allows.
fn rehearse(source: Compilation, examples: &Calls, flags: &CompileFlags) -> Result<()> {
    if AsWritten::of(&source, flags)?.is_some() {
        return Ok(());
    }
    if !examples.calls.is_empty() || !flags.ranges.is_empty() {
        return flags.compile(source, examples, 1).map(drop);
    }
    let (all, calibrate) = (default_pipeline(), passes::calibrate());
    let early = all.passes().iter().take_while(|pass| pass.name() != calibrate.name());
    let prepared = Pipeline::new(early.cloned()).run(&source)?;
    // Whether a schedule's depths and scales fit shows only once it has parameters.
    let is_schedule = prepared.program.walk().any(|op| op.dialect() == ckks::DIALECT);
    let Some(call) = Inputs::of_source(&source)?.made_up().filter(|_| is_schedule) else {
        return Ok(());
    };
    match flags.compile(source, &Calls { calls: vec![call], ..Calls::default() }, 1) {
        Err(fault) if matches!(fault.kind(), ErrorKind::Range | ErrorKind::Tolerance) => Ok(()),
        outcome => outcome.map(drop),
    }
}
