//! The source program, in the clear.

use ringfold_compile::{ClearRun, passes};
use ringfold_dialects::Interval;
use ringfold_ir::pass::{Compilation, Pipeline};
use ringfold_ir::{Error, Result, Tensor};
use ringfold_runtime::source_readiness;

use super::{Options, Source};
use crate::onnx::Integers;

/// A source program that is linked to its clear meanings. It needs no compilation, examples or keys.
#[doc(hidden)]
pub struct Reference {
    run: ClearRun,
    linked: Compilation,
    /// What each call must keep in range. Compilation proves that for all calls within the bounds.
    integers: Option<Integers>,
}

impl Reference {
    /// Checks that `source` is ready, and links it.
    pub fn new(source: impl Into<Source>, options: &Options) -> Result<Self> {
        let source = options.entered(source);
        check(&source, options)?;
        Ok(Self { integers: Integers::of(&source), ..Self::link(&options.prepare(source)?)? })
    }

    pub(super) fn link(prepared: &Compilation) -> Result<Self> {
        Self::of_read(&Pipeline::new(passes::reading()).run(prepared)?)
    }

    /// Links a source that has been through the reading passes.
    pub(super) fn of_read(read: &Compilation) -> Result<Self> {
        Ok(Self { run: ClearRun::new(read)?, linked: read.clone(), integers: None })
    }

    /// What was linked, with the user's handlers.
    pub(super) fn linked(&self) -> &Compilation {
        &self.linked
    }

    /// What was linked, without the user's handlers.
    pub(super) fn compilation(&self) -> Compilation {
        Compilation::new(self.program().clone())
            .with_entry(self.linked.entry())
            .with_materials(self.linked.material_bindings.clone())
    }

    pub(super) fn program(&self) -> &ringfold_ir::Program {
        &self.linked.program
    }

    /// The results of one call.
    pub fn run(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let results = self.run.run(arguments)?;
        self.integers.iter().try_for_each(|integers| integers.check(arguments))?;
        Ok(results)
    }
}

/// Refuses a source that lacks a material or a handler, with all of its faults.
pub(super) fn check(source: &Compilation, options: &Options) -> Result<()> {
    source_readiness(&source.program, &options.workspace_for(source), source.entry())
        .into_result()
        .map(drop)
}

/// The largest difference between the results of two runs.
pub(super) fn distance(found: &[Tensor], expected: &[Tensor]) -> f64 {
    let pairs = found.iter().flatten().zip(expected.iter().flatten());
    Interval::of(&Vec::from_iter(pairs.map(|(found, expected)| found - expected))).magnitude()
}

/// `fault`, which says that a program is off from its source, with a note on those of the passes `names` that are the user's.
pub(super) fn with_advice_on_passes<'a>(
    fault: Error,
    names: impl Iterator<Item = &'a str>,
) -> Error {
    let table = passes::pass_table();
    let own: Vec<_> = names.filter(|name| table.get(name).is_err()).collect();
    if own.is_empty() {
        return fault;
    }
    fault.note(format!(
        "Perhaps one of your passes ({}) changes the results. If that is meant, run the pass first, and compile what it gives.",
        own.join(", ")
    ))
}
