//! `ringfold explain`: the plan, and why.

use std::path::PathBuf;

use clap::Args;
use ringfold_dialects::ProgramMetadata;
use ringfold_files::{WriteMode, write_atomically};
use ringfold_ir::{Error, ErrorKind, Result};

use super::print;
use super::source::{CompileFlags, ModelFlags};
use crate::{Model, compile};

const ASSUMED_TOLERANCE: f64 = 1e-3;

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    model: ModelFlags,
    /// Also write the plan as one page, with the graph and plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    compile: CompileFlags,
}

fn compile_source(arguments: &Arguments) -> Result<Model> {
    let source = arguments.model.load(&arguments.compile, None)?;
    let examples = arguments.compile.examples(&source)?;
    let mut options = arguments.compile.options(1)?;
    if examples.is_empty() && arguments.compile.ranges.is_empty() {
        let tolerance = arguments.compile.tolerance.unwrap_or(ASSUMED_TOLERANCE);
        super::say(format_args!(
            "note: with no --examples or --range, this is the plan for inputs in [-1, 1] and a tolerance of {tolerance}"
        ));
        let names = source.program.input_names(source.entry())?;
        options = names.iter().fold(options.with_tolerance(tolerance), |options, name| {
            options.with_range(name, -1.0, 1.0)
        });
    }
    compile(source, &examples, &options)
}

pub(super) fn main(arguments: &Arguments) -> Result<()> {
    let loaded = arguments.model.compiled(Some(&arguments.compile))?;
    let explanation = loaded.map_or_else(|| compile_source(arguments), Ok)?.explain()?;
    if let Some(path) = &arguments.html {
        write_atomically(path, WriteMode::default(), |out| {
            let page = explanation.to_html();
            out.write_all(page.as_bytes()).map_err(|cause| Error::wrap(ErrorKind::Io, cause))
        })?;
    }
    print(explanation)
}
