//! The source program, in the clear.

use ringfold_compile::{ClearRun, passes};
use ringfold_ir::pass::{Compilation, Pipeline};
use ringfold_ir::{Bindings, Result, Tensor};
use ringfold_runtime::source_readiness;

use super::{Options, Source};

/// A source program that is linked to its clear meanings. It needs no compilation, examples or keys.
pub struct Reference {
    run: ClearRun,
    entry: String,
    materials: Bindings,
}

impl Reference {
    /// Checks that `source` is ready, and links it.
    pub fn new(source: impl Into<Source>, options: &Options) -> Result<Self> {
        let source = options.entered(source);
        check(&source, options)?;
        Self::link(&options.prepare(source)?)
    }

    pub(super) fn link(prepared: &Compilation) -> Result<Self> {
        Self::of_read(&Pipeline::new(passes::reading()).run(prepared)?)
    }

    /// Links a source that has been through the reading passes.
    pub(super) fn of_read(read: &Compilation) -> Result<Self> {
        let (entry, materials) = (read.entry().into(), read.material_bindings.clone());
        Ok(Self { run: ClearRun::new(read)?, entry, materials })
    }

    /// What was linked, without the user's handlers.
    pub(super) fn compilation(&self) -> Compilation {
        Compilation::new(self.program().clone())
            .with_entry(&self.entry)
            .with_materials(self.materials.clone())
    }

    pub(super) fn program(&self) -> &ringfold_ir::Program {
        self.run.program()
    }

    /// The results of one call.
    pub fn run(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        self.run.run(arguments)
    }
}

/// Refuses a source that lacks a material or a handler, with all of its faults.
pub(super) fn check(source: &Compilation, options: &Options) -> Result<()> {
    source_readiness(&source.program, &options.workspace_for(source), source.entry())
        .into_result()
        .map(drop)
}

/// Why a result of `lowered` may be further than its tolerance from the source's.
pub(super) fn likely_cause(lowered: &Compilation) -> String {
    let table = passes::pass_table();
    let names = lowered.reports.iter().map(|report| &*report.name);
    let own: Vec<_> = names.filter(|name| table.get(name).is_err()).collect();
    if own.is_empty() {
        return "It is unlike the examples. Compile with examples like it.".into();
    }
    format!(
        "It is unlike the examples, or one of your passes ({}) changes what the source computes. \
         If that is meant, run the pass first, and compile what it gives.",
        own.join(", ")
    )
}
