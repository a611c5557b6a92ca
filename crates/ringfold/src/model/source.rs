//! What is compiled, and the files that it is read from.

use std::path::Path;

use ringfold_ir::pass::Compilation;
use ringfold_ir::{Program, Result};

use crate::{ir, onnx};

/// A Program with its materials: what every front end gives.
#[derive(Clone)]
pub struct Source(pub(super) Compilation);

impl Source {
    /// Reads an `.onnx` file, or IR text with the weights in the `.safetensors` file beside it, if there is one.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::read(path, None, || onnx::load(path), || ir::load(path)).map(Self)
    }

    /// Reads `path` in the way that its name asks for, and adds the `materials` or those beside IR text.
    #[doc(hidden)]
    pub fn read(
        path: &Path,
        materials: Option<&Path>,
        onnx: impl FnOnce() -> Result<Compilation>,
        text: impl FnOnce() -> Result<Program>,
    ) -> Result<Compilation> {
        let is_onnx = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx"));
        let mut compilation = if is_onnx { onnx()? } else { Compilation::new(text()?) };
        let beside = Some(path.with_extension("safetensors")).filter(|at| !is_onnx && at.is_file());
        if let Some(path) = materials.or(beside.as_deref()) {
            let materials = ringfold_data::read_materials_for(path, &compilation.program)?;
            compilation.material_bindings.extend(materials);
        }
        Ok(compilation)
    }
}

impl From<Compilation> for Source {
    fn from(compilation: Compilation) -> Self {
        Self(compilation)
    }
}

impl From<Program> for Source {
    fn from(program: Program) -> Self {
        Self(Compilation::new(program))
    }
}
