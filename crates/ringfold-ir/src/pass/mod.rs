//! Transforming a Program: a [`Pipeline`] runs each [`Pass`] in turn over one copy of a [`Compilation`].
//!
//! A pass may assume a valid Program and must leave a valid one. A pass that finds nothing to do succeeds.

mod compilation;
mod pipeline;
mod report;
mod table;

use std::sync::Arc;

pub use compilation::{Compilation, CompileWorkspace};
pub use pipeline::Pipeline;
pub use report::{DecisionRecord, Diagnostic, PassReport, PassResult, PassStats, Severity};
pub use table::PassTable;

use crate::Result;

/// One step of a pipeline.
pub trait Pass: Send + Sync {
    /// The name in pipelines and reports, as in `fold-constants`.
    fn name(&self) -> &str;

    /// What the pass does, in one line.
    fn summary(&self) -> &str;

    /// Transforms `compilation` in place.
    fn run(&self, compilation: &mut Compilation) -> Result<PassResult>;

    /// As [`Pass::run`], in a pipeline that goes on with the passes `later`. A pass that plans for those overrides it.
    fn run_before(
        &self,
        compilation: &mut Compilation,
        _later: &[Arc<dyn Pass>],
    ) -> Result<PassResult> {
        self.run(compilation)
    }
}

/// The pass that calls `run`.
pub fn from_fn(
    name: impl Into<String>,
    summary: impl Into<String>,
    run: impl Fn(&mut Compilation) -> Result<PassResult> + Send + Sync + 'static,
) -> Arc<dyn Pass> {
    Arc::new(FunctionPass { name: name.into(), summary: summary.into(), run })
}

struct FunctionPass<F> {
    name: String,
    summary: String,
    run: F,
}

impl<F: Fn(&mut Compilation) -> Result<PassResult> + Send + Sync> Pass for FunctionPass<F> {
    fn name(&self) -> &str {
        &self.name
    }

    fn summary(&self) -> &str {
        &self.summary
    }

    fn run(&self, compilation: &mut Compilation) -> Result<PassResult> {
        (self.run)(compilation)
    }
}
