//! Reading users' files: samples from `.csv`, `.npy` and `.json`; materials from `.safetensors`, `.npz` and `.json`.
//! Results are written as [`Outputs`].
//!
//! Every sample and tensor that comes out is in row-major order, and finite but for the missing values of a table.
//! Every error names the file and the place in it.
//! No length in a file is believed before it is checked against the file's size, and limits are checked before any number is read.

mod csv;
mod elements;
mod json;
mod labels;
mod long_double;
mod names;
mod numpy;
mod outputs;
mod safetensors;

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use ringfold_dialects::core;
use ringfold_dialects::table::Column;
use ringfold_ir::pass::Diagnostic;
use ringfold_ir::{
    Binding, Bindings, Error, ErrorKind, LazyMaterial, Location, Name, Program, Result, Tensor,
};

pub use self::labels::{Labels, printable_json};
pub use self::names::places;
pub use self::outputs::{Format, Outputs};

/// The largest file that is read, and the most that an `.npz` file may unpack to.
const MAX_BYTES: u64 = 1 << 31;
/// The most numbers in a binary file, whose elements may be much narrower than an `f64`.
const MAX_ELEMENTS: usize = 1 << 28;
/// The most samples in a file.
const MAX_SAMPLES: usize = 10_000_000;

/// How much of a binary file is read before its header is checked against the limits.
const START_BYTES: u64 = 1 << 22;

/// The tensors of a file of weights, each with its symbol. One that cannot be used spoils no other.
type Weights = Vec<(String, Result<Tensor>)>;

/// What a data file holds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Samples {
    /// One or more samples of one shape, each with its place in the file.
    Rows(Vec<(Location, Tensor)>),
    /// The arguments of one call by name, in the order of the file.
    Call(Vec<(String, Tensor)>),
}

/// A data file that has been read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SampleFile {
    /// What it holds.
    pub samples: Samples,
    /// The header's name for each value of a row; none if there is no header.
    pub column_names: Vec<String>,
    /// What was left out, for the user to see.
    pub notes: Vec<Diagnostic>,
}

/// Which columns of a table a model takes, by the names in its header.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    /// The name of each value of a sample, in order; none if they are not known.
    pub wanted: Vec<String>,
    /// The names of columns that are no part of a sample.
    pub ignored: Vec<String>,
    /// Whether a header with none of the wanted names gives the columns its own, as that of the examples does.
    pub may_rename: bool,
    /// For a model of a table, what each value of a sample may be. Text becomes its category, and a missing value NaN.
    pub cells: Vec<Column>,
    /// Each argument's name, and how many of `cells` it has.
    pub arguments: Vec<(String, usize)>,
    /// Whether only the shapes of the samples count, so that text and missing values need no `cells`.
    pub only_shapes: bool,
}

/// The number for a missing value in a `column` of text: NaN, or that of its category without a name if it takes no NaN.
fn missing_text(column: &Column) -> f64 {
    let unnamed = column.texts.iter().flatten().position(Option::is_none);
    unnamed.filter(|_| !column.takes_missing).map_or(f64::NAN, |at| at as f64)
}

impl Columns {
    fn ignores(&self, name: &str) -> bool {
        self.ignored.iter().any(|own| own == name)
    }

    /// The cells of the argument `name`.
    fn of_argument(&self, name: &str) -> &[Column] {
        let mut rest = &self.cells[..];
        let mut each = self.arguments.iter().map(|own| (&own.0, rest.split_off(..own.1)));
        each.find(|own| own.0 == name).and_then(|own| own.1).unwrap_or_default()
    }

    /// `array`, if the model can take its numbers. Errors call it `subject`.
    fn check_array(&self, subject: &str, array: Tensor) -> Result<Tensor> {
        if self.cells.iter().any(|cell| cell.texts.is_some()) {
            return Err(refusal("the model takes text, which this file cannot hold")
                .note("give it a .csv or .json file"));
        }
        if self.cells.is_empty() && !self.only_shapes {
            return elements::finite(subject, array);
        }
        let present = array.mapv(|value| if value.is_nan() { 0.0 } else { value });
        elements::finite(subject, present.into_shared()).map(|_| array)
    }
}

/// Reads the data file at `path`, in the format that its extension names.
///
/// - `.csv` has a sample a row. Titles, a header and an index column without a name are passed over.
/// - `.npy` has the samples along its first axis.
/// - `.json` is an object keyed by argument name, or holds one under `"inputs"`.
pub fn read_samples(path: impl AsRef<Path>) -> Result<Samples> {
    read_samples_for(path, None).map(|file| file.samples)
}

/// As [`read_samples`], for a model that may be known to take `width` numbers in a sample.
///
/// That tells an index column of a `.csv` file from a first feature.
pub fn read_samples_for(path: impl AsRef<Path>, width: Option<usize>) -> Result<SampleFile> {
    read_columns(path.as_ref(), width, &Columns::default())
}

/// As [`read_samples_for`], with the `columns` of a `.csv` file chosen by name.
pub fn read_columns(path: &Path, width: Option<usize>, columns: &Columns) -> Result<SampleFile> {
    let source = Source::new(path);
    let plain = |samples| SampleFile { samples, column_names: Vec::new(), notes: Vec::new() };
    match source.extension().as_str() {
        "csv" | "tsv" | "txt" => source.text(|text| csv::rows(text, width, columns, &source)),
        "npy" => numpy::rows(&source, |subject, all| columns.check_array(subject, all))
            .map(Samples::Rows)
            .map(plain),
        "json" => {
            source.text(|text| json::inputs(text, columns, &source)).map(Samples::Call).map(plain)
        }
        _ => Err(refusal("a data file's name must end in .csv, .npy or .json")),
    }
    .map_err(|error| error.at(&source.whole()))
}

/// The numbers in each row of the `.npy` file of results at `path`, which are NaN for a refused sample.
pub fn read_result_rows(path: &Path) -> Result<Vec<Vec<f64>>> {
    let rows = numpy::rows(&Source::new(path), |_, all| Ok(all))?;
    Ok(rows.iter().map(|(_, row)| row.iter().copied().collect()).collect())
}

/// Reads the tensors in the `.safetensors`, `.npz` or `.json` file at `path`, keyed by material symbol.
///
/// A `.json` file may also hold them under `"materials"`. An entry that is not finite real numbers is an error only for
/// the compilation or the run that uses it.
pub fn read_materials(path: impl AsRef<Path>) -> Result<Bindings> {
    let bind = |(symbol, tensor): (String, Result<Tensor>)| match tensor {
        Ok(tensor) => (symbol, Binding::new(tensor)),
        Err(fault) => {
            let lazy = LazyMaterial::new(fault.to_string(), move || Err(fault.clone()));
            (symbol, Binding::new(lazy))
        }
    };
    Ok(read_weights(path.as_ref())?.into_iter().map(bind).collect())
}

/// As [`read_materials`], for `program`. An entry that cannot be used is an error if it refers to it, and else is left out.
pub fn read_materials_for(path: &Path, program: &Program) -> Result<Bindings> {
    let references = program.walk().filter(|op| op.name() == core::MATERIAL_REF);
    let used: HashSet<_> = references.filter_map(|op| core::symbol(op).ok()).collect();
    let weights = read_weights(path)?.into_iter();
    let kept = weights.filter(|(symbol, tensor)| tensor.is_ok() || used.contains(symbol.as_str()));
    kept.map(|(symbol, tensor)| Ok((symbol, Binding::new(tensor?)))).collect()
}

fn read_weights(path: &Path) -> Result<Weights> {
    let source = Source::new(path);
    let weights = match source.extension().as_str() {
        "safetensors" => safetensors::tensors(&source),
        "npz" => numpy::archive(&source),
        "json" => source.text(|text| json::materials(text, &source)),
        _ => Err(refusal("a materials file's name must end in .safetensors, .npz or .json")),
    };
    let placed = |error: Error| error.at(&source.whole());
    let weights = weights.map_err(placed)?.into_iter();
    Ok(weights.map(|(symbol, tensor)| (symbol, tensor.map_err(placed))).collect())
}

/// The file being read.
struct Source<'a> {
    path: &'a Path,
    name: Name,
}

impl<'a> Source<'a> {
    fn new(path: &'a Path) -> Self {
        Self { path, name: path.display().to_string().into() }
    }

    fn extension(&self) -> String {
        self.path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
    }

    fn whole(&self) -> Location {
        self.at(0, 0)
    }

    fn at(&self, line: usize, column: usize) -> Location {
        let narrow = |number| u32::try_from(number).unwrap_or(u32::MAX);
        Location::file(self.name.clone(), narrow(line), narrow(column))
    }

    /// The open file, and the size that it states. A pipe states none.
    fn open(&self) -> Result<(File, u64)> {
        let file = File::open(self.path).map_err(unreadable)?;
        match file.metadata().map_err(unreadable)?.len() {
            size @ 0..=MAX_BYTES => Ok((file, size)),
            _ => Err(past_limit(MAX_BYTES, "bytes")),
        }
    }

    /// The file's bytes. `admit` is given its start and its size, and can refuse it before the rest is read.
    fn bytes(&self, admit: impl Fn(&[u8], u64) -> Result<()>) -> Result<Vec<u8>> {
        let ((file, stated), mut bytes) = (self.open()?, Vec::new());
        (&file).take(START_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
        admit(&bytes, stated)?;
        bytes.reserve((stated as usize).saturating_sub(bytes.len()));
        file.take(MAX_BYTES + 1 - START_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
        match bytes.len() as u64 {
            0 => Err(refusal("the file is empty")),
            // A pipe's size is known only now, and so is the end of a long header.
            size @ 1..=MAX_BYTES => admit(&bytes, size).map(|()| bytes),
            _ => Err(past_limit(MAX_BYTES, "bytes")),
        }
    }

    /// What `read` finds in the file as UTF-8, or in the encoding that its byte-order mark names.
    fn text<T>(&self, read: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        read(&encoding_rs::UTF_8.decode(&self.bytes(|_, _| Ok(()))?).0)
    }
}

fn unreadable(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot be read: {cause}"))
}

/// Refuses a file of `count` `things`, if that is over the `limit`.
fn check_limit(count: u64, limit: usize, things: &str) -> Result<()> {
    if count > limit as u64 { Err(past_limit(limit, things)) } else { Ok(()) }
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Input, message)
}

fn past_limit(limit: impl std::fmt::Display, things: &str) -> Error {
    Error::new(ErrorKind::Limit, format!("the file holds more than the limit of {limit} {things}"))
}

/// `text` in quotes, escaped, and cut short if it is long.
fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
