//! The flag that names a file for the results.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser};
use ringfold_data::{Format, Outputs};
use ringfold_ir::Result;

#[derive(Args)]
pub(super) struct OutputFlag {
    /// Write the results to a .csv, .npy or .json file
    #[arg(short, long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(with_format))]
    output: Option<(PathBuf, Format)>,
}

fn with_format(path: PathBuf) -> Result<(PathBuf, Format), &'static str> {
    Format::of(&path).map(|format| (path, format)).ok_or("its name must end in .csv, .npy or .json")
}

impl OutputFlag {
    /// Whether the results go to a file, and so need not be printed.
    pub(super) fn is_given(&self) -> bool {
        self.output.is_some()
    }

    /// Writes the file, if one is named.
    pub(super) fn write(&self, outputs: &Outputs<'_>) -> Result<()> {
        self.output.iter().try_for_each(|(path, format)| outputs.save(path, *format))
    }
}
