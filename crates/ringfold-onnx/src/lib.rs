//! Reading ONNX models, as PyTorch, skl2onnx and onnxmltools write them.
//!
//! The graph is evaluated node by node into terms. Whatever does not depend on an input's elements, shape
//! arithmetic included, is folded on the way, so the Program holds only the work that the outputs need.
//! Operators are only mapped to tensor operations; the compiler decomposes those, and recognizes what is spelled out.
//! Folding is done in the types that the file declares.
//! A model of a table also gets a `Table`, with the categories of its columns and the names of its classes.
//! An attribute or a mode that is not implemented is an error, and all of a model's faults are reported together.

mod classes;
mod files;
mod graph;
mod integers;
mod node;
mod operators;
mod proto;
mod signature;
mod tensors;
mod terms;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use prost::Message;
use prost::bytes::Bytes;
use ringfold_dialects::Role;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Error, ErrorKind, Location, Result};

use self::files::Folder;
pub use self::files::external_files;
pub use self::integers::Integers;
pub use self::signature::Dynamic;

/// Reads the model at `path`, with every input encrypted and a dynamic batch axis set to 1.
pub fn load(path: impl AsRef<Path>) -> Result<Compilation> {
    Options::default().load(path)
}

/// The inputs of the model at `path`, each with how much of its shape is open; none if the file cannot be read twice.
pub fn declared_inputs(path: &Path) -> Vec<(String, Dynamic)> {
    let graph = files::preview(path).unwrap_or_default();
    let declared = signature::declared(&graph);
    declared.iter().map(|input| (input.info.name.clone(), input.dynamic())).collect()
}

/// What a model's file leaves open about its inputs.
#[derive(Clone, Debug, Default)]
pub struct Options {
    shapes: BTreeMap<String, Vec<usize>>,
    examples: BTreeMap<String, Vec<usize>>,
    roles: BTreeMap<String, Role>,
}

impl Options {
    /// Gives the whole shape of `input`. Axes of other inputs that share a dynamic axis's name follow it.
    #[must_use]
    pub fn with_shape(mut self, input: impl Into<String>, shape: impl Into<Vec<usize>>) -> Self {
        self.shapes.insert(input.into(), shape.into());
        self
    }

    /// Gives the shape of an example of `input`, which settles its dynamic axes unless it has a shape of its own.
    ///
    /// The example may lack the batch axis and axes of 1. It may be flat if that leaves only one axis open.
    #[must_use]
    pub fn with_example(mut self, input: impl Into<String>, shape: impl Into<Vec<usize>>) -> Self {
        self.examples.insert(input.into(), shape.into());
        self
    }

    /// Gives `input` a role other than encrypted.
    #[must_use]
    pub fn with_role(mut self, input: impl Into<String>, role: Role) -> Self {
        self.roles.insert(input.into(), role);
        self
    }

    /// Reads the model at `path`. External weights must lie in its folder or below it, or be blobs of the same cache of Hugging Face.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Compilation> {
        let path = path.as_ref();
        let file = Location::of_path(path);
        let read = || self.decode(files::model(path)?.into(), &file, Folder::of(path).as_ref());
        read().map_err(|error| error.at(&file))
    }

    /// Reads a model from memory, under `name` in messages. It cannot have external weights.
    pub fn read(&self, bytes: &[u8], name: &str) -> Result<Compilation> {
        let file = Location::file(name, 0, 0);
        self.decode(Bytes::copy_from_slice(bytes), &file, None).map_err(|error| error.at(&file))
    }

    fn decode(
        &self,
        bytes: Bytes,
        file: &Location,
        folder: Option<&Folder>,
    ) -> Result<Compilation> {
        let not_onnx = |why: &str| {
            invalid(format!("this is not an ONNX model, or it is cut short or damaged: {why}"))
        };
        match &bytes[..] {
            [] => return Err(invalid("the file is empty")),
            [b'P', b'K', 3, 4, ..] => {
                return Err(invalid("this is a zip archive, such as torch.save writes")
                    .note("export the model with torch.onnx.export"));
            }
            text if text.starts_with(b"version https://git-lfs") => {
                return Err(invalid("this is a Git LFS pointer").note("run git lfs pull"));
            }
            _ => {}
        }
        let model = proto::ModelProto::decode(bytes)
            .map_err(|why| not_onnx(&printable(&why.to_string())))?;
        let graph = model.graph.as_ref().ok_or_else(|| not_onnx("it holds no graph"))?;
        graph::import(&model, graph, self, file, folder)
    }
}

/// How the Program's arguments and results differ from the model's. It is kept in the Compilation's workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interface {
    /// The inputs whose first axis is dynamic in the file. Its extent is 1, unless a shape was given.
    pub batched_inputs: Vec<String>,
    /// The names of the Program's results, in order.
    pub outputs: Vec<String>,
    /// The outputs that were left out because they are class labels beside scores, or text.
    pub dropped_outputs: Vec<String>,
}

impl Interface {
    const KEY: &str = "onnx";

    /// The interface of a compilation that was read from ONNX.
    pub fn of(compilation: &Compilation) -> Option<Arc<Self>> {
        compilation.workspace.get(Self::KEY)
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Input, message)
}

fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

/// Text from the file, with its control characters escaped, and cut short if it is long.
fn printable(text: &str) -> String {
    const LONGEST: usize = 300;
    let shown = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    let rest = text.chars().nth(LONGEST).map(|_| "...".to_owned());
    text.chars().take(LONGEST).map(shown).chain(rest).collect()
}
