//! Results as text, as JSON, and in files.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::Path;

use ndarray::{ArrayViewD, Axis};
use npyz::WriterBuilder;
use ringfold_dialects::table::LabelRule;
use ringfold_files::{WriteMode, write_atomically};
use ringfold_ir::{Error, ErrorKind, Result, Tensor};
use serde_json::{Value as Json, json};

use crate::Labels;

/// The most numbers of one result on a line of text.
const MOST_SHOWN: usize = 16;

/// The format of a file of results.
#[derive(Clone, Copy)]
pub enum Format {
    /// A row for each call.
    Csv,
    /// A `.csv` file with a row for each label.
    Labels,
    /// One array.
    Npy,
    /// The object of [`Outputs::to_json`].
    Json,
}

impl Format {
    /// The one that the extension of `path` names.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "csv" => Some(Self::Csv),
            "npy" => Some(Self::Npy),
            "json" => Some(Self::Json),
            _ => None,
        }
    }
}

/// The results of the calls in one file.
pub struct Outputs<'a> {
    /// For each call, its results.
    pub results: &'a [Vec<Tensor>],
    /// The calls that are refused, in order. Their results are NaN.
    pub refused: &'a [usize],
    /// Whether the file has a sample a row.
    pub has_rows: bool,
    /// Whether the model's arguments lead with an axis of one sample, which its results then share.
    pub has_batch_axis: bool,
    /// The classes that they give, if the model names any.
    pub labels: Option<Labels<'a>>,
}

fn nested(tensor: ArrayViewD<'_, f64>) -> Json {
    match tensor.first() {
        Some(&number) if tensor.ndim() == 0 => number.into(),
        _ => tensor.outer_iter().map(nested).collect(),
    }
}

impl Outputs<'_> {
    /// Writes the file. It has its old content or the new, whole, and only its owner can read it.
    pub fn save(&self, path: &Path, format: Format) -> Result<()> {
        write_atomically(path, WriteMode::default().owner_only(), |out| {
            match format {
                Format::Csv => self.write_csv(out),
                Format::Labels => self.labels.iter().try_for_each(|own| own.write_csv(out, false)),
                Format::Npy => self.write_npy(out),
                Format::Json => writeln!(out, "{}", self.to_json()),
            }
            .map_err(|cause| Error::new(ErrorKind::Io, format!("cannot write the file: {cause}")))
        })
    }

    fn sample<'t>(&self, result: &'t Tensor) -> ArrayViewD<'t, f64> {
        let is_one_sample =
            self.has_rows && self.has_batch_axis && result.shape().first() == Some(&1);
        if is_one_sample { result.index_axis(Axis(0), 0) } else { result.view() }
    }

    /// Whether every sample is refused.
    pub fn are_all_refused(&self) -> bool {
        !self.refused.is_empty() && self.refused.len() == self.results.len()
    }

    /// `outputs` has one nested list for each result, whose first axis is the samples if there are rows. If samples are
    /// refused, `refused` lists them, and their numbers are null. A classifier has `classes`, and `labels`.
    pub fn to_json(&self) -> Json {
        let result = |index: usize| {
            let mut samples =
                self.results.iter().map(|results| nested(self.sample(&results[index])));
            if self.has_rows { samples.collect() } else { samples.next().unwrap_or_default() }
        };
        let outputs: Json = (0..self.results.first().map_or(0, Vec::len)).map(result).collect();
        let mut object = json!({"outputs": outputs});
        if !self.refused.is_empty() {
            object["refused"] = self.refused.into();
        }
        if let Some(labels) = &self.labels {
            object["classes"] = labels.classes.names.clone().into();
            object["labels"] = labels.to_json();
        }
        object
    }

    /// The lines of a file of [labels](Format::Labels), for a terminal.
    pub fn to_label_lines(&self) -> String {
        let mut text = Vec::new();
        self.labels.iter().try_for_each(|labels| labels.write_csv(&mut text, true)).ok();
        String::from_utf8_lossy(&text).into()
    }

    /// A row for each call, with its results one after another, in as many digits as give each number back.
    fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        self.results.iter().try_for_each(|results| {
            let cells: Vec<_> =
                results.iter().flatten().map(|value| format!("{value:?}")).collect();
            writeln!(out, "{}", cells.join(","))
        })
    }

    /// One array, whose first axis is the samples if there are rows. Several results are flattened and joined.
    fn write_npy(&self, out: &mut dyn Write) -> io::Result<()> {
        let shape_of = |results: &Vec<Tensor>| match &results[..] {
            [only] => self.sample(only).shape().to_vec(),
            all => vec![all.iter().map(Tensor::len).sum()],
        };
        let inner = self.results.first().map(shape_of).unwrap_or_default();
        if self.results.iter().any(|results| shape_of(results) != inner) {
            return Err(io::Error::other("the samples' results differ in shape; use .json"));
        }
        let samples = self.has_rows.then_some(self.results.len());
        let shape: Vec<_> = samples.into_iter().chain(inner).map(|extent| extent as u64).collect();
        let options = npyz::WriteOptions::<f64>::new().default_dtype().shape(&shape);
        let mut array = options.writer(out).begin_nd()?;
        array.extend(self.results.iter().flatten().flatten().copied())?;
        array.finish()
    }

    /// A line for each result of each call, with the decimals that `tolerance` makes meaningful.
    pub fn to_text(&self, tolerance: f64) -> String {
        let decimals = (-tolerance.log10()).ceil().clamp(0.0, 15.0) as usize;
        let mut text = String::new();
        for (sample, results) in self.results.iter().enumerate() {
            if self.refused.binary_search(&sample).is_ok() {
                writeln!(text, "sample {sample}: refused").ok();
                continue;
            }
            for (index, result) in results.iter().enumerate() {
                let labels = self.labels.as_ref().filter(|_| index + 1 == results.len());
                let class = labels.map(|labels| (labels.classes.rule, labels.phrase(sample)));
                let sample = self.has_rows.then(|| format!("sample {sample}"));
                let label: Vec<_> = sample
                    .into_iter()
                    .chain((results.len() > 1 || !self.has_rows).then(|| format!("result {index}")))
                    .collect();
                let shown = if self.has_rows { MOST_SHOWN } else { usize::MAX };
                let mut numbers: Vec<_> = result
                    .iter()
                    .take(shown)
                    .map(|number| format!("{number:.decimals$}"))
                    .collect();
                numbers.extend((result.len() > shown).then(|| {
                    format!("and {} more, which --json and --output give", result.len() - shown)
                }));
                let largest = result
                    .iter()
                    .enumerate()
                    .max_by(|a, b| a.1.total_cmp(b.1))
                    .filter(|_| self.has_rows && result.len() > 1 && self.labels.is_none());
                let largest =
                    largest.map(|(index, _)| format!("largest at {index} of ")).unwrap_or_default();
                let (label, numbers) = (label.join(", "), numbers.join(", "));
                match class {
                    Some((LabelRule::Position, class)) => writeln!(text, "{label}: {class}"),
                    Some((_, class)) => writeln!(text, "{label}: {class}, from [{numbers}]"),
                    None => writeln!(text, "{label}: {largest}[{numbers}]"),
                }
                .ok();
            }
        }
        text
    }
}
