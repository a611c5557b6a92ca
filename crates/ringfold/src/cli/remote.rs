//! `ringfold run URL`: the client's steps here, and the evaluation on a server.

use std::cell::Cell;
use std::mem::discriminant;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ringfold_connect::{ConnectOptions, Remote, RemoteProgress};
use ringfold_data::{Labels, Outputs, printable_json};
use ringfold_ir::{Error, ErrorKind, Location, Result};
use ringfold_plan::Bytes;
use serde_json::json;

use super::calls::{Calls, Inputs};
use super::outputs::OutputFlags;
use super::roles::{announce_public, forbid_core_dumps, samples};
use super::source::{CompileFlags, ModelFlags};
use super::{print, say};

const BAR_STEPS: u64 = 1000;

#[derive(Args)]
#[command(next_help_heading = "For a served model")]
pub(super) struct RemoteFlags {
    /// Keep the secret key here, and make it if it is absent [default: a key for this run alone]
    #[arg(long, value_name = "FILE")]
    secret_key: Option<PathBuf>,
    /// Send the first token in this file
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Trust the PEM certificates in this file, in place of the public authorities
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The most keys that the server may ask for [default: 4GiB]
    #[arg(long, value_name = "SIZE")]
    max_key_bytes: Option<Bytes>,
    /// Accept parameters that protect nothing
    #[arg(long)]
    insecure: bool,
}

/// What `ringfold run` was asked of a served model.
pub(super) struct Query<'a> {
    pub url: &'a str,
    pub flags: &'a RemoteFlags,
    pub model: &'a ModelFlags,
    pub compile: &'a CompileFlags,
    pub input: &'a Path,
    pub output: &'a OutputFlags,
    pub json: bool,
}

/// `model`, if it is the address of a served one.
pub(super) fn url(model: &Path) -> Option<&str> {
    model.to_str().filter(|text| text.contains("://"))
}

/// Refuses those of `flags` that are given, for `reason`.
pub(super) fn refuse<'a>(reason: &str, flags: impl Iterator<Item = (&'a str, bool)>) -> Result<()> {
    let given = Vec::from_iter(flags.filter_map(|(flag, is_given)| is_given.then_some(flag)));
    if given.is_empty() {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Input, format!("{reason}, so {} cannot apply", given.join(", "))))
}

impl RemoteFlags {
    /// Each flag, and whether it was given.
    pub(super) fn given(&self) -> impl Iterator<Item = (&'static str, bool)> {
        [
            ("--secret-key", self.secret_key.is_some()),
            ("--token-file", self.token_file.is_some()),
            ("--ca-file", self.ca_file.is_some()),
            ("--max-key-bytes", self.max_key_bytes.is_some()),
            ("--insecure", self.insecure),
        ]
        .into_iter()
    }

    fn options(&self) -> Result<ConnectOptions> {
        let token = self.token_file.as_deref().map(first_token).transpose()?;
        let own = token.iter().fold(ConnectOptions::default(), ConnectOptions::with_token);
        let own = self.secret_key.iter().fold(own, ConnectOptions::with_secret_key);
        let own = self.ca_file.iter().fold(own, ConnectOptions::with_ca_file);
        let own = self.max_key_bytes.iter().fold(own, |own, most| own.with_max_key_bytes(most.0));
        Ok(if self.insecure { own.insecure() } else { own })
    }
}

fn first_token(path: &Path) -> Result<String> {
    let absent =
        || Error::new(ErrorKind::Input, "the file has no token").at(&Location::of_path(path));
    ringfold_serve::read_tokens(path)?.into_iter().next().ok_or_else(absent)
}

/// What shows the progress of `count` samples: a line for each stage, and on a terminal a bar.
fn display(count: usize) -> impl Fn(RemoteProgress) -> Result<()> {
    let style = ProgressStyle::with_template("{bar:40} {percent}%, {elapsed}");
    let bar = ProgressBar::new(BAR_STEPS)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_finish(ProgressFinish::AndClear);
    let stage = Cell::new(None);
    move |progress| {
        let (line, share) = match progress {
            RemoteProgress::MakingKeys(bytes) => (format!("Making {} of keys", Bytes(bytes)), 0.0),
            RemoteProgress::Uploading(share) => ("Uploading the keys".into(), share),
            RemoteProgress::Evaluating(share) => {
                (format!("Evaluating {} on the server", samples(count)), share)
            }
            _ => ("Waiting for the server".into(), 0.0),
        };
        if stage.replace(Some(discriminant(&progress))) != Some(discriminant(&progress)) {
            bar.suspend(|| say(line));
        }
        bar.set_position((share * BAR_STEPS as f64) as u64);
        Ok(())
    }
}

pub(super) fn main(query: &Query<'_>) -> Result<()> {
    forbid_core_dumps();
    let Query { url, flags, model, compile, input, output, json } = *query;
    let start = Instant::now();
    let options = flags.options()?.with_public_or_columns(&model.public);
    let remote = Remote::connect(url, options)?;
    let (session, plan) = (remote.session(), remote.plan());
    let inputs = compile.narrowed(Inputs::of_plan(&plan));
    output.check(inputs.classes.as_ref())?;
    let whole = session.client().plan();
    let input =
        match plan.inputs().len() < whole.inputs().len() && inputs.columns.ignored.is_empty() {
            true => Calls::read_part(input, whole, &plan)?,
            false => Calls::read(input, &inputs)?,
        };
    // A name that is no column's must be an argument's.
    let names = model.public.iter().filter(|name| !input.header.contains(name));
    (**whole).clone().with_public(names)?;
    announce_public(&plan, &input.header, &model.public)?;
    let replies = remote.evaluate(session, &input.calls, &display(input.calls.len()));
    remote.close();
    let replies = replies?;
    let plan = replies.session().plan().clone();
    let (results, refusals) = replies.decrypt()?;
    // One sample has a result for each of the server's own.
    let is_matched = results.len() == input.calls.len();
    let outputs = Outputs {
        results: &results,
        refused: &refusals.samples(),
        has_rows: input.has_rows || !is_matched,
        has_batch_axis: plan.inputs().iter().all(|own| matches!(own.shape[..], [1, _, ..])),
        labels: inputs.classes.as_ref().map(|own| Labels::new(own, &results, plan.tolerance())),
    };
    output.write(&outputs)?;
    if json {
        let mut object = outputs.to_json();
        if let Some(lines) = input.lines().filter(|_| is_matched) {
            object["lines"] = lines.into();
        }
        object["seconds"] = json!({"total": start.elapsed().as_secs_f64()});
        print(printable_json(&object))?;
    } else if !output.is_given() && !outputs.are_all_refused() {
        print(output.text(&outputs, plan.tolerance()).trim_end_matches('\n'))?;
    }
    match is_matched {
        true => output.report(&outputs, input.place(refusals), &input.places),
        false => output.report(&outputs, refusals, &[]),
    }
}
