//! `ringfold run`: compile, make keys, encrypt, evaluate and decrypt, in one process.

use std::path::PathBuf;
use std::time::Instant;

use clap::{Args, ValueEnum};
use ringfold_client::Refusals;
use ringfold_data::{Labels, Outputs, printable_json};
use ringfold_dialects::Interval;
use ringfold_dialects::table::Classes;
use ringfold_ir::{Counted, Error, ErrorKind, Figure, Result, Tensor};
use serde_json::json;

use super::as_written::AsWritten;
use super::calls::{Calls, Inputs};
use super::device::MemoryFlag;
use super::outputs::OutputFlags;
use super::remote::{self, Query, RemoteFlags};
use super::source::{CompileFlags, ModelFlags};
use super::{print, progress_bar, say};
use crate::model::Served;
use crate::{Model, Reference, Report, Run, data};

const MODEL: &str = "The model: IR text (.mlir), ONNX (.onnx), compiled (.rf) or served (http://HOST:PORT/NAME); - reads IR text from standard input";
/// Clear results are shown to this share of the largest.
const CLEAR_RESOLUTION: f64 = 1e-6;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Backend {
    /// Encrypted, on this machine's processor
    Cpu,
    /// Encrypted, on an NVIDIA GPU
    Cuda,
    /// Encrypted, on an OpenCL device
    Opencl,
    /// The source program, with no encryption
    Clear,
    /// The compiled program with modelled noise, and no keys
    Simulate,
}

#[derive(Args)]
#[command(mut_arg("path", |path| path.help(MODEL)))]
pub(super) struct Arguments {
    #[command(flatten)]
    model: ModelFlags,
    /// The input: .csv (a sample a row), .npy, or .json (the arguments of one call, by name)
    #[arg(long, value_name = "DATA")]
    input: PathBuf,
    #[command(flatten)]
    output: OutputFlags,
    /// Where to run
    #[arg(long, value_enum, default_value = "cpu")]
    backend: Backend,
    #[command(flatten)]
    memory: MemoryFlag,
    /// Compare encrypted with clear values layer by layer, on the first sample
    #[arg(long)]
    debug: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compile: CompileFlags,
    #[command(flatten)]
    remote: RemoteFlags,
}

impl Arguments {
    /// Has the served model at `url` evaluate the input.
    fn query(&self, url: &str) -> Result<()> {
        let Self { model, compile, input, output, remote: flags, json, .. } = self;
        let local = [
            ("--backend", self.backend != Backend::Cpu),
            ("--device-memory", self.memory.device_memory.is_some()),
            ("--memory-limit", compile.memory_limit.is_some()),
            ("--debug", self.debug),
        ];
        let local = local.into_iter().chain(model.given()).chain(compile.given());
        remote::refuse("the model runs on a server", local)?;
        remote::main(&Query { url, flags, model, compile, input, output, json: *json })
    }

    /// Where ciphertexts are evaluated.
    fn device(&self) -> crate::Backend {
        match self.backend {
            Backend::Cuda => crate::Backend::Cuda,
            Backend::Opencl => crate::Backend::OpenCl,
            Backend::Cpu | Backend::Clear | Backend::Simulate => crate::Backend::Cpu,
        }
    }
}

/// What a run has done.
struct Outcome {
    input: Calls,
    classes: Option<Classes>,
    served: Served,
    /// The plan, if there is one.
    report: Option<Report>,
    compile_seconds: f64,
}

pub(super) fn main(arguments: &Arguments) -> Result<()> {
    if let Some(url) = remote::url(&arguments.model.path) {
        return arguments.query(url);
    }
    remote::refuse("the model is a file, and not an address", arguments.remote.given())?;
    arguments.memory.open(arguments.device())?;
    let Outcome { input, classes, served: Served { run, refusals }, report, compile_seconds } =
        match arguments.model.compiled(Some(&arguments.compile))? {
            Some(model) => run_saved(arguments, &model)?,
            None => run_source(arguments)?,
        };
    let has_batch_axis =
        input.calls[0].iter().all(|argument| argument.ndim() > 1 && argument.shape()[0] == 1);
    let (results, refused) = (&run.outputs, &refusals.samples());
    let tolerance = report.as_ref().map_or_else(|| clear_resolution(&run), |own| own.tolerance);
    let labels = classes.as_ref().map(|classes| Labels::new(classes, results, tolerance));
    let outputs = Outputs { results, refused, has_rows: input.has_rows, has_batch_axis, labels };
    arguments.output.write(&outputs)?;
    if arguments.json {
        let mut object = outputs.to_json();
        if let Some(lines) = input.lines() {
            object["lines"] = lines.into();
        }
        object["max_error"] = run.max_error.into();
        object["report"] = json!(report);
        object["seconds"] = json!(run.seconds);
        object["seconds"]["compile"] = compile_seconds.into();
        print(printable_json(&object))?;
    } else if !outputs.are_all_refused() {
        show(arguments, &outputs, &run, report)?;
    }
    arguments.output.report(&outputs, input.place(refusals), &input.places)
}

/// The least difference between clear results that counts.
fn clear_resolution(run: &Run) -> f64 {
    let numbers = run.outputs.iter().flatten().flatten().filter(|x| !x.is_nan());
    let largest = Interval::of(numbers).magnitude();
    CLEAR_RESOLUTION * if largest > 0.0 { largest } else { 1.0 }
}

/// Prints the results unless a file has them, and then the plan, the time and the error of a compiled run.
fn show(
    arguments: &Arguments,
    outputs: &Outputs<'_>,
    run: &Run,
    report: Option<Report>,
) -> Result<()> {
    let (flags, is_written) = (&arguments.output, arguments.output.is_given());
    let Some(report) = report else {
        if is_written {
            return Ok(());
        }
        return print(flags.text(outputs, clear_resolution(run)).trim_end_matches('\n'));
    };
    let served = outputs.results.len() - outputs.refused.len();
    let per_sample = |seconds: f64| Figure(1e3 * seconds / served as f64);
    let (server, client) =
        (per_sample(run.seconds.evaluate), per_sample(run.seconds.encrypt + run.seconds.decrypt));
    let time = match arguments.backend {
        Backend::Simulate => format!("{server} ms per sample to simulate; nothing was encrypted"),
        _ => format!("{server} ms per sample to evaluate, {client} ms to encrypt and decrypt"),
    };
    print(format_args!(
        "{}{report}\ntime        {time}\nerror       {}",
        if is_written { String::new() } else { flags.text(outputs, report.tolerance) + "\n" },
        if run.max_error.is_nan() {
            "not measured: the model was saved without its source".into()
        } else {
            format!("{} at most, against the clear run", Figure(run.max_error))
        }
    ))
}

fn run_saved(arguments: &Arguments, model: &Model) -> Result<Outcome> {
    let model = model.on(arguments.device())?;
    let inputs = arguments.compile.narrowed(Inputs::of_plan(model.client_plan()));
    arguments.output.check(inputs.classes.as_ref())?;
    let input = Calls::read(&arguments.input, &inputs)?;
    let (served, report) = match arguments.backend {
        Backend::Clear => (run_clear(|call| model.reference(call), &input, &inputs)?, None),
        _ => (run_compiled(arguments, model, &input)?, Some(model.report().clone())),
    };
    Ok(Outcome { input, classes: inputs.classes, served, report, compile_seconds: 0.0 })
}

fn run_source(arguments: &Arguments) -> Result<Outcome> {
    let mut source = arguments.model.load(&arguments.compile, Some(&arguments.input))?;
    let examples = arguments.compile.example_file(&source)?;
    let inputs =
        arguments.compile.narrowed(Inputs::of_source(&source)?.named(examples.columns.clone()));
    arguments.output.check(inputs.classes.as_ref())?;
    let (input, classes) = (Calls::read(&arguments.input, &inputs)?, inputs.classes.clone());
    if !input.has_rows && arguments.model.materials.is_none() {
        // One JSON file may hold a call together with its materials.
        for (symbol, binding) in data::read_materials(&arguments.input).unwrap_or_default() {
            source.material_bindings.entry(symbol).or_insert(binding);
        }
    }
    if arguments.backend == Backend::Clear {
        let reference = Reference::new(source, &crate::Options::default())?;
        let served = run_clear(|call| reference.run(call), &input, &inputs)?;
        return Ok(Outcome { input, classes, served, report: None, compile_seconds: 0.0 });
    }
    if arguments.backend != Backend::Simulate
        && let Some(written) = AsWritten::of(&source, &arguments.compile)?
    {
        let run = written.run(&input, arguments.device())?;
        let served = Served { run, refusals: Refusals::default() };
        return Ok(Outcome { input, classes, served, report: None, compile_seconds: 0.0 });
    }
    let start = Instant::now();
    say(format_args!("Compiling {}", arguments.model.path.display()));
    let examples = match examples.calls.is_empty() {
        true => input.without(inputs.refusals(&input.calls))?,
        false => examples,
    };
    let model = arguments.compile.compile(source, &examples, input.calls.len())?;
    let compile_seconds = start.elapsed().as_secs_f64();
    let model = model.on(arguments.device())?;
    let served = run_compiled(arguments, model, &input)?;
    Ok(Outcome { input, classes, served, report: Some(model.report().clone()), compile_seconds })
}

/// The clear results. A sample is refused if the model's `inputs` forbid one of its values, or if one of its results is not finite.
fn run_clear(
    reference: impl Fn(&[Tensor]) -> Result<Vec<Tensor>>,
    input: &Calls,
    inputs: &Inputs,
) -> Result<Served> {
    let start = Instant::now();
    let (mut run, mut refusals) = (Run::default(), inputs.refusals(&input.calls));
    let forbidden = refusals.samples();
    for (sample, (call, place)) in input.calls.iter().zip(&input.places).enumerate() {
        let is_forbidden = forbidden.binary_search(&sample).is_ok();
        // Zeros in its place give the shapes of the results.
        let zeros =
            is_forbidden.then(|| Vec::from_iter(call.iter().map(|own| Tensor::zeros(own.shape()))));
        let mut results = reference(zeros.as_deref().unwrap_or(call))
            .map_err(|fault| fault.note(format!("The input is at {place}.")))?;
        if is_forbidden {
            results.iter_mut().for_each(|result| result.fill(f64::NAN));
        } else if let Some(number) =
            results.iter().flatten().copied().find(|number| !number.is_finite())
        {
            let message = format!("the model gives {number} for this input");
            refusals.add(sample, Error::new(ErrorKind::Range, message));
            results.iter_mut().for_each(|result| result.fill(f64::NAN));
        }
        run.outputs.push(results);
    }
    run.seconds.evaluate = start.elapsed().as_secs_f64();
    Ok(Served { run, refusals })
}

fn run_compiled(arguments: &Arguments, model: &Model, input: &Calls) -> Result<Served> {
    let samples = input.calls.len();
    if arguments.debug
        && let Some(call) = input.calls.iter().find(|call| model.client_plan().check(call).is_ok())
    {
        say(format_args!("{}\n", model.debug(call)?));
    }
    let counted = Counted(samples, "sample");
    if arguments.backend == Backend::Simulate {
        say(format_args!("Simulating {counted}"));
        model.simulate_sound(&input.calls)
    } else {
        say(format_args!("Making keys, then encrypting, evaluating and decrypting {counted}"));
        let bar = progress_bar(samples);
        model.run_sound(&input.calls, |done| {
            bar.set_position(done as u64);
            Ok(())
        })
    }
}
