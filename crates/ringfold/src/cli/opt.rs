//! `ringfold opt`: parse, verify, transform and print.

use clap::Args;
use ringfold_compile::{default_pipeline, pass_table};
use ringfold_ir::interp::to_graphviz;
use ringfold_ir::{PrintOptions, Result};

use super::source::{CompileFlags, DEFAULT, ModelFlags, pipeline};
use super::{kernels, print, say};

#[derive(Args)]
#[command(mut_arg("pipeline", |own| own.hide(true).conflicts_with("path")))]
#[command(mut_arg("path", |path| path.required(false).required_unless_present("list_passes").value_name("FILE")))]
pub(super) struct Arguments {
    #[command(flatten)]
    model: Option<ModelFlags>,
    /// The passes to run, in order; "default" stands for the default pipeline
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    passes: Vec<String>,
    /// List the passes, and exit
    #[arg(long)]
    list_passes: bool,
    /// Print each pass's report, and the IR after it, to standard error
    #[arg(long, alias = "print-ir-after-all")]
    print_after_all: bool,
    /// Print every operation in the generic form
    #[arg(long)]
    generic: bool,
    /// Print source locations
    #[arg(long)]
    locations: bool,
    /// Print a Graphviz drawing in place of the text
    #[arg(long, conflicts_with_all = ["generic", "locations"])]
    dot: bool,
    /// Print the GPU kernels of each fusion region in place of the text: what is generated of them, or their whole source
    #[arg(long, value_name = "PART", num_args = 0..=1, require_equals = true, default_missing_value = "generated")]
    #[arg(conflicts_with_all = ["generic", "locations", "dot"])]
    kernels: Option<kernels::Part>,
    #[command(flatten)]
    compile: CompileFlags,
}

pub(super) fn main(arguments: &Arguments) -> Result<()> {
    let table = pass_table();
    let Some(model) = arguments.model.as_ref().filter(|_| !arguments.list_passes) else {
        let lines: Vec<_> =
            table.iter().map(|pass| format!("{:24}{}", pass.name(), pass.summary())).collect();
        let order: Vec<_> = default_pipeline().names().map(str::to_owned).collect();
        return print(format_args!("{}\n\n{DEFAULT} = {}", lines.join("\n"), order.join(",")));
    };
    let pipeline = pipeline(&arguments.passes)?;
    let flags = &arguments.compile;
    let mut source = match model.compiled(Some(flags))? {
        Some(compiled) => compiled.compilation().clone(),
        None => model.load(flags, None)?,
    };
    if flags.examples.is_some() || !flags.ranges.is_empty() {
        flags.options(1)?.goal(&flags.examples(&source)?).store(&mut source);
    }
    let form =
        PrintOptions::default().with_generic(arguments.generic).with_locations(arguments.locations);
    if !pipeline.passes().is_empty() {
        source = pipeline.run_observed(&source, |compilation, report| {
            if arguments.print_after_all {
                let lines: Vec<_> =
                    report.to_string().lines().map(|line| format!("// {line}\n")).collect();
                say(format_args!(
                    "// IR after {}\n{}{}",
                    report.name,
                    lines.concat(),
                    compilation.program.to_text_with(form)
                ));
            } else {
                report
                    .result
                    .diagnostics
                    .iter()
                    .for_each(|diagnostic| say(format_args!("{}: {diagnostic}", report.name)));
            }
            Ok(())
        })?;
    }
    if let Some(part) = arguments.kernels {
        return print(kernels::text(&source.program, part)?.trim_end());
    }
    print(
        if arguments.dot {
            to_graphviz(&source.program)?
        } else {
            source.program.to_text_with(form)
        }
        .trim_end(),
    )
}
