//! The flags that say what is given of the results, and where.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser};
use ringfold_client::Refusals;
use ringfold_data::{Format, Outputs};
use ringfold_dialects::table::{Classes, LabelRule};
use ringfold_ir::{Counted, Error, ErrorKind, Location, Result};

/// The most samples in doubt that a message names.
const LISTED: usize = 10;

#[derive(Args)]
pub(super) struct OutputFlags {
    /// Write the results to a .csv, .npy or .json file
    #[arg(short, long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(with_format))]
    output: Option<(PathBuf, Format)>,
    /// Give a classifier's label for each row, in place of its scores; one that is in doubt is an error
    #[arg(long)]
    labels: bool,
}

fn with_format(path: PathBuf) -> Result<(PathBuf, Format), &'static str> {
    Format::of(&path).map(|format| (path, format)).ok_or("its name must end in .csv, .npy or .json")
}

impl OutputFlags {
    /// Whether the results go to a file, and so need not be printed.
    pub(super) fn is_given(&self) -> bool {
        self.output.is_some()
    }

    /// Refuses labels that a model of these `classes` cannot give, or that the file cannot hold.
    pub(super) fn check(&self, classes: Option<&Classes>) -> Result<()> {
        let message = match (classes, &self.output) {
            _ if !self.labels => return Ok(()),
            (None, _) => "--labels cannot apply: the model names no classes",
            (_, Some((_, Format::Npy))) => {
                "--labels needs a .csv or .json file, which can hold text"
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Input, message))
    }

    /// Whether labels are asked for, or are all that `outputs` have.
    fn are_labels(&self, outputs: &Outputs<'_>) -> bool {
        let is_text = |own: &Classes| own.names.iter().any(serde_json::Value::is_string);
        let is_position = |own: &Classes| own.rule == LabelRule::Position && is_text(own);
        let is_alone = outputs.results.iter().all(|results| results.len() == 1);
        self.labels
            || is_alone && outputs.labels.as_ref().is_some_and(|own| is_position(own.classes))
    }

    /// Writes the file, if one is named.
    pub(super) fn write(&self, outputs: &Outputs<'_>) -> Result<()> {
        match &self.output {
            Some((path, Format::Csv)) if self.are_labels(outputs) => {
                outputs.save(path, Format::Labels)
            }
            Some((path, format)) => outputs.save(path, *format),
            None => Ok(()),
        }
    }

    /// The lines to print, for numbers that may be off by `tolerance`.
    pub(super) fn text(&self, outputs: &Outputs<'_>, tolerance: f64) -> String {
        if self.labels { outputs.to_label_lines() } else { outputs.to_text(tolerance) }
    }

    /// Fails if there are `refusals`, or if a label that is asked for is in doubt. The samples stand at `places`, if those are known.
    pub(super) fn report(
        &self,
        outputs: &Outputs<'_>,
        refusals: Refusals,
        places: &[Location],
    ) -> Result<()> {
        let count = outputs.results.len();
        let labels = outputs.labels.as_ref().filter(|_| self.are_labels(outputs));
        let mut doubtful = refusals.others(count);
        doubtful.retain(|&sample| labels.is_some_and(|labels| labels.is_in_doubt(sample)));
        let doubt = (!doubtful.is_empty()).then(|| {
            let name = |&sample: &usize| match places.get(sample).and_then(Location::position) {
                Some((_, line @ 1.., _)) => format!("{sample} (line {line})"),
                _ => sample.to_string(),
            };
            let mut names: Vec<_> = doubtful.iter().take(LISTED).map(name).collect();
            names.extend((doubtful.len() > LISTED).then(|| "...".into()));
            let (counted, names) = (Counted(doubtful.len(), "sample"), names.join(", "));
            let message = format!("the tolerance leaves the class of {counted} in doubt: {names}");
            Error::new(ErrorKind::Tolerance, message)
                .note("Their labels are left empty. Look at their scores, or compile with a smaller --tolerance.")
        });
        match (refusals.into_result(count, None), doubt) {
            (refused, None) => refused,
            (refused, Some(doubt)) => Error::all(refused.err().into_iter().chain([doubt])),
        }
    }
}
