//! What is asked of a compilation.

use std::sync::Arc;

use ringfold_ckks::{Parameters, Security};
use ringfold_client::ClientPlan;
use ringfold_compile::{Batch, ClearExtensions, Goal};
use ringfold_dialects::Interval;
use ringfold_ir::pass::{Compilation, Pipeline};
use ringfold_ir::{Result, Tensor};
use ringfold_plan::Flooding;
use ringfold_runtime::Workspace;

use super::Source;

/// The choices that a user may make. The default leaves all of them to the compiler.
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    goal: Goal,
    /// That of the model whose keys are kept.
    kept_batch: Option<usize>,
    pub(super) pipeline: Option<Pipeline>,
    workspace: Workspace,
    entry: Option<String>,
    pub(super) convention: Option<serde_json::Value>,
    pub(super) poll: Option<Arc<dyn Fn() -> Result<()> + Send + Sync>>,
    pub(super) progress: Option<Arc<ShowProgress>>,
}

type ShowProgress = dyn Fn(Progress<'_>) -> Result<()> + Send + Sync;

/// How far a compilation has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The pass that is about to run.
    pub pass: &'a str,
    /// About what share of the time has passed, from 0 to 1.
    pub share: f64,
}

impl Options {
    /// Sets the largest absolute error of any output. The default is a thousandth of the examples' largest output.
    pub fn with_tolerance(mut self, tolerance: f64) -> Self {
        self.goal.tolerance = Some(tolerance);
        self
    }

    /// Declares the bounds of the argument `name`.
    pub fn with_range(mut self, name: impl Into<String>, low: f64, high: f64) -> Self {
        self.goal.ranges.push((name.into(), Interval { low, high }));
        self
    }

    /// Sets the factor by which measured ranges are widened.
    pub fn with_margin(mut self, margin: f64) -> Self {
        self.goal.margin = Some(margin);
        self
    }

    /// Sets the least difference that a comparison must tell apart. A nearer pair is right, or refused.
    ///
    /// The default follows from the examples, and is 1 for integers.
    pub fn with_gap(mut self, gap: f64) -> Self {
        self.goal.gap = Some(gap);
        self
    }

    /// Lets the client file hold the weights whose names match the shell `pattern`.
    ///
    /// Work that needs no other weight may then move to the client.
    pub fn with_share(mut self, pattern: impl Into<String>) -> Self {
        self.goal.share.push(pattern.into());
        self
    }

    /// Sets the level of security. The default is 128 bits.
    pub fn with_security(mut self, security: Security) -> Self {
        self.goal.security = security;
        self
    }

    /// Pins the parameters. If they cannot meet the tolerance, compiling fails.
    pub fn with_parameters(mut self, parameters: Parameters) -> Self {
        self.goal.parameters = Some(parameters);
        self
    }

    /// Has the keys that were made for the model of `plan` serve this one too. If they cannot, compiling fails.
    ///
    /// It takes that model's parameters, its flooding, and at least its batch size.
    pub fn with_compatible(mut self, plan: &ClientPlan) -> Self {
        self.goal.kept_flooding = plan.flooding().map(|flooding| flooding.asked);
        (self.goal.kept_keys, self.kept_batch) =
            (Some(plan.keys().clone()), Some(plan.batch_size()));
        self
    }

    /// Leaves `levels` spare levels, each with spare bits, for later models that are [compatible](Self::with_compatible) with this one.
    pub fn with_headroom(mut self, levels: u32) -> Self {
        self.goal.headroom = levels;
        self
    }

    /// Has at least `size` samples share the ciphertexts of one run.
    pub fn with_batch_size(self, size: usize) -> Self {
        self.with_batch(Batch::Size(size))
    }

    /// Sets how many samples share the ciphertexts of one run, or has the compiler choose that for a number of rows.
    pub fn with_batch(mut self, batch: Batch) -> Self {
        self.goal.batch = batch;
        self
    }

    /// Has decryption flood the results with noise, so that they can be shared. The tolerance covers that noise.
    pub fn with_flooding(mut self, flooding: Flooding) -> Self {
        self.goal.flooding = Some(flooding);
        self
    }

    /// Keeps a front end's own note on how the model is called. Clients see it, so it must hold no weight.
    #[doc(hidden)]
    pub fn with_convention(self, convention: serde_json::Value) -> Self {
        Self { convention: Some(convention), ..self }
    }

    /// Sets the most bytes that a server may take for one run. A plan that cannot keep to it is refused.
    pub fn with_memory_limit(mut self, bytes: u64) -> Self {
        self.goal.memory_limit = Some(bytes);
        self
    }

    /// Runs `pipeline` in place of the [default](crate::default_pipeline).
    pub fn with_pipeline(self, pipeline: Pipeline) -> Self {
        Self { pipeline: Some(pipeline), ..self }
    }

    /// Brings a user's materials, resources, handlers and overlays.
    pub fn with_workspace(self, workspace: Workspace) -> Self {
        Self { workspace, ..self }
    }

    /// Compiles the function `name`, in place of `main`.
    pub fn with_entry(self, name: impl Into<String>) -> Self {
        Self { entry: Some(name.into()), ..self }
    }

    /// Asks `poll` often, within passes too unless panics abort. An error from it cancels the compilation.
    pub fn with_poll(self, poll: impl Fn() -> Result<()> + Send + Sync + 'static) -> Self {
        Self { poll: Some(Arc::new(poll)), ..self }
    }

    /// Tells `progress` of each pass before it runs. An error from it cancels the compilation.
    pub fn with_progress(
        self,
        progress: impl Fn(Progress<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }

    /// The workspace of `compilation`: the user's, with the source's own materials where it has no other.
    pub(crate) fn workspace_for(&self, compilation: &Compilation) -> Workspace {
        let mut workspace = self.workspace.clone();
        let own = compilation
            .material_bindings
            .iter()
            .filter(|(symbol, _)| !self.workspace.materials().contains_key(*symbol));
        workspace.add_materials(own.map(|(symbol, binding)| (symbol.clone(), binding.clone())));
        workspace
    }

    /// `source` with its entry set.
    pub(crate) fn entered(&self, source: impl Into<Source>) -> Compilation {
        self.entry.iter().fold(source.into().0, Compilation::with_entry)
    }

    /// `source` with its entry, the user's handlers, and a snapshot of every material that it needs.
    pub(crate) fn prepare(&self, source: impl Into<Source>) -> Result<Compilation> {
        let mut compilation = self.entered(source);
        let workspace = self.workspace_for(&compilation);
        let materials = workspace.resolve_materials(&compilation.program)?.into_iter();
        compilation.material_bindings = materials
            .map(|(symbol, cell)| (symbol, ringfold_ir::Binding::new(cell.get())))
            .collect();
        ClearExtensions(workspace.extension_tables()).store(&mut compilation);
        Ok(compilation)
    }

    pub(crate) fn goal(&self, examples: &[Vec<Tensor>]) -> Goal {
        let mut goal = self.goal.clone();
        (goal.examples, goal.free_memory) = (examples.to_vec(), ringfold_runtime::free_memory());
        goal.flooding = goal.flooding.or(goal.kept_flooding);
        goal.batch = match (self.kept_batch, goal.batch) {
            (Some(kept), Batch::Size(size @ 1..)) => Batch::Size(kept.max(size)),
            (Some(kept), Batch::Rows(_)) => Batch::Size(kept),
            (_, asked) => asked,
        };
        goal
    }
}
