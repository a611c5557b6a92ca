//! Running passes in order. The source is cloned once and never changed, and the output of every pass is verified.

use std::fmt;
use std::sync::Arc;

use web_time::Instant;

use super::{Compilation, Pass, PassReport};
use crate::{Error, ErrorKind, Program, Result};

/// An ordered list of passes. The same pass may stand in it more than once.
#[derive(Clone, Default)]
pub struct Pipeline {
    passes: Vec<Arc<dyn Pass>>,
}

impl Pipeline {
    /// A pipeline of `passes`.
    pub fn new(passes: impl IntoIterator<Item = Arc<dyn Pass>>) -> Self {
        Self { passes: passes.into_iter().collect() }
    }

    /// The passes, in order.
    pub fn passes(&self) -> &[Arc<dyn Pass>] {
        &self.passes
    }

    /// The names of the passes, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.passes.iter().map(|pass| pass.name())
    }

    /// This pipeline with `pass` at its end.
    #[must_use]
    pub fn then(mut self, pass: Arc<dyn Pass>) -> Self {
        self.passes.push(pass);
        self
    }

    /// This pipeline with `pass` just before the first pass called `name`.
    pub fn insert_before(mut self, name: &str, pass: Arc<dyn Pass>) -> Result<Self> {
        self.passes.insert(self.position(name)?, pass);
        Ok(self)
    }

    /// This pipeline with `pass` just after the first pass called `name`.
    pub fn insert_after(mut self, name: &str, pass: Arc<dyn Pass>) -> Result<Self> {
        self.passes.insert(self.position(name)? + 1, pass);
        Ok(self)
    }

    /// This pipeline with `pass` in the place of every pass called `name`.
    pub fn replace(mut self, name: &str, pass: Arc<dyn Pass>) -> Result<Self> {
        self.position(name)?;
        for held in self.passes.iter_mut().filter(|held| held.name() == name) {
            *held = pass.clone();
        }
        Ok(self)
    }

    /// This pipeline without any pass called `name`.
    pub fn without(mut self, name: &str) -> Result<Self> {
        self.position(name)?;
        self.passes.retain(|held| held.name() != name);
        Ok(self)
    }

    /// Runs the passes on a copy of `source`, and returns it with one more report for each.
    ///
    /// Each output must pass [`Program::verify_strict`], or just [`Program::verify_structure`] if the source does no
    /// more. The error of a pass keeps its kind, message and cause, and gains a note that names the pass.
    pub fn run(&self, source: &Compilation) -> Result<Compilation> {
        self.run_observed(source, |_, _| Ok(()))
    }

    /// As [`Pipeline::run`], and shows `after_each` the verified output and the report of every pass.
    pub fn run_observed(
        &self,
        source: &Compilation,
        mut after_each: impl FnMut(&Compilation, &PassReport) -> Result<()>,
    ) -> Result<Compilation> {
        // Text that xDSL accepts may break dominance already, and no pass is to be blamed for that.
        let is_strict = source.program.verify_strict().is_ok();
        let verify = if is_strict { Program::verify_strict } else { Program::verify_structure };
        if !is_strict {
            let verdict = verify(&source.program);
            verdict.map_err(|error| error.note("the program was invalid before any pass ran"))?;
        }
        let mut current = source.clone();
        let mut operations_before = current.program.walk().count();
        for (number, pass) in (1..).zip(&self.passes) {
            let named = || format!("the pass {} ({number} of {})", pass.name(), self.passes.len());
            ringfold_sync::checkpoint();
            let start = Instant::now();
            let result = pass.run_before(&mut current, &self.passes[number..]);
            let result = result.map_err(|error| error.note(format!("in {}", named())))?;
            let duration = start.elapsed();
            let verdict = verify(&current.program);
            verdict.map_err(|error| error.note(format!("{} left the program invalid", named())))?;
            let operations_after = current.program.walk().count();
            let name = pass.name().to_owned();
            let report = PassReport { name, result, operations_before, operations_after, duration };
            current.reports.push(report.clone());
            after_each(&current, &report)?;
            operations_before = operations_after;
        }
        Ok(current)
    }

    fn position(&self, name: &str) -> Result<usize> {
        self.names().position(|held| held == name).ok_or_else(|| {
            Error::new(ErrorKind::Input, format!("the pipeline has no pass called {name:?}"))
                .note(format!("its passes are [{self}]"))
        })
    }
}

impl FromIterator<Arc<dyn Pass>> for Pipeline {
    fn from_iter<I: IntoIterator<Item = Arc<dyn Pass>>>(passes: I) -> Self {
        Self::new(passes)
    }
}

/// The names with commas between them, as [`PassTable::pipeline`](super::PassTable::pipeline) reads them.
impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.names().collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pipeline({self})")
    }
}
