//! The command line. It lives in the library, so that the Python package ships the same program.
//!
//! Results go to standard output, progress and errors to standard error. The exit status is 0, 1 for refused input,
//! and 2 for wrong usage.

mod as_written;
mod bench;
mod calls;
mod check;
mod device;
mod eval;
mod explain;
mod inspect;
mod kernels;
mod opt;
mod outputs;
mod overwrites;
mod parties;
mod plain_files;
mod remote;
mod roles;
mod run;
mod serve;
mod source;

use std::ffi::OsString;
use std::io::Write;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ringfold_ir::{Error, ErrorKind, Result};

pub use self::eval::Connect;

/// Runs ordinary tensor programs on CKKS-encrypted data.
#[derive(Parser)]
#[command(name = "ringfold", bin_name = "ringfold", version)]
struct Cli {
    /// The number of threads [default: every core]
    #[arg(long, global = true, env = "RINGFOLD_THREADS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compile a model, make keys, encrypt the input, evaluate and decrypt; or query a served model
    Run(run::Arguments),
    /// Compile a model into a file for the server, and a file without weights for clients
    Compile(roles::Compile),
    /// Make a client's secret key, and the keys that the server needs
    Keygen(roles::Keygen),
    /// Encrypt an input, with the secret key or with a public key
    Encrypt(roles::Encrypt),
    /// Evaluate a compiled model on an encrypted input. It takes no secret
    Eval(eval::Arguments),
    /// Decrypt the server's results
    Decrypt(roles::Decrypt),
    /// Serve compiled models over HTTP. It takes no secret
    Serve(serve::Arguments),
    /// Check any file that ringfold wrote, and say what it holds
    Inspect(inspect::Arguments),
    /// Show the plan of a model by source layer, and the reasons for it
    Explain(explain::Arguments),
    /// Parse a program, verify it, transform it and print it
    Opt(opt::Arguments),
    /// Say whether a model is ready to run, and list all that it lacks
    Check(check::Arguments),
    /// Time kernels, primitives, small networks and bootstraps on this machine or its GPU
    Bench(bench::Arguments),
}

/// Runs the command line on `arguments`, the first of which is the program's name, and returns its exit status.
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    main_with(arguments, &eval::no_engines)
}

/// As [`main`], for a program that can `connect` the processes of `eval --distributed`.
pub fn main_with(
    arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>,
    connect: Connect<'_>,
) -> u8 {
    let matches = Cli::command().try_get_matches_from(arguments);
    let (cli, matches) = match matches.and_then(|all| Ok((Cli::from_arg_matches(&all)?, all))) {
        Ok(parsed) => parsed,
        Err(usage) => return if usage.print().is_ok() && !usage.use_stderr() { 0 } else { 2 },
    };
    let outcome = thread_pool(cli.threads.map_or(0, usize::from)).and_then(|pool| {
        let group = if let Command::Eval(own) = &cli.command { own.group(connect)? } else { None };
        match &group {
            // Only rank 0 writes, and its refusal must reach the others.
            Some(group) => group.job(|_| match group.rank() {
                0 => overwrites::check(&matches),
                _ => Ok(()),
            }),
            None => overwrites::check(&matches),
        }?;
        pool.install(|| match cli.command {
            Command::Run(arguments) => run::main(&arguments).map(|()| 0),
            Command::Compile(arguments) => roles::compile(&arguments).map(|()| 0),
            Command::Keygen(arguments) => roles::keygen(&arguments).map(|()| 0),
            Command::Encrypt(arguments) => roles::encrypt(&arguments).map(|()| 0),
            Command::Eval(arguments) => eval::main(&arguments, group.as_ref()).map(|()| 0),
            Command::Decrypt(arguments) => roles::decrypt(&arguments).map(|()| 0),
            Command::Serve(arguments) => serve::main(&arguments).map(|()| 0),
            Command::Inspect(arguments) => inspect::main(&arguments).map(|()| 0),
            Command::Explain(arguments) => explain::main(&arguments).map(|()| 0),
            Command::Opt(arguments) => opt::main(&arguments).map(|()| 0),
            Command::Bench(arguments) => bench::main(&arguments).map(|()| 0),
            Command::Check(arguments) => check::main(&arguments),
        })
    });
    outcome.unwrap_or_else(|error| {
        say(format_args!("error: {error}"));
        1
    })
}

/// A pool of `threads`, or of one for every core if that is 0.
fn thread_pool(threads: usize) -> Result<rayon::ThreadPool> {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(16 << 20);
    builder.build().map_err(|cause| Error::wrap(ErrorKind::Execution, cause))
}

/// Writes a result. A reader that has left, as `head` does, is no fault.
fn print(text: impl std::fmt::Display) -> Result<()> {
    let mut output = std::io::BufWriter::new(std::io::stdout().lock());
    match writeln!(output, "{text}").and_then(|()| output.flush()) {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::Io, format!("standard output cannot be written: {cause}")))
        }
        _ => Ok(()),
    }
}

/// A bar for `samples`, which shows on a terminal only and goes when it is dropped.
fn progress_bar(samples: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len}, {eta} left")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(samples as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Writes progress or a fault. There is nowhere to report it if that fails.
fn say(text: impl std::fmt::Display) {
    // One write, so that the lines of several ranks do not mix.
    std::io::stderr().write_all(format!("{text}\n").as_bytes()).ok();
}
