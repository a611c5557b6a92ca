//! Where a plan's time goes, and what a looser tolerance would save, which is found by planning again.

use std::time::Duration;

use ringfold_compile::{Goal, Plan, pass_table};
use ringfold_ir::pass::{Compilation, Pipeline};
use ringfold_ir::{Counted, Figure};
use ringfold_plan::Bytes;
use ringfold_runtime::Report;
use ringfold_sync::OnceLock;

use super::Layer;
use super::text::place;

const LOOSER: f64 = 10.0;
/// Saving a model plans it again only if compiling took less.
const QUICK: Duration = Duration::from_secs(5);

/// What a model was compiled from, with the advice that planning it again has given.
pub(in crate::model) struct Replanning {
    source: Compilation,
    pipeline: Pipeline,
    took: Duration,
    advice: OnceLock<String>,
}

impl Replanning {
    /// For a `source` with its goal. There is none for a user's own passes, which may not expect to run twice.
    pub(in crate::model) fn new(
        source: Compilation,
        pipeline: Pipeline,
        took: Duration,
    ) -> Option<Self> {
        let table = pass_table();
        let is_built_in = pipeline.names().all(|name| table.get(name).is_ok());
        is_built_in.then(|| Self { source, pipeline, took, advice: OnceLock::new() })
    }

    /// Whether its advice takes little time.
    pub(in crate::model) fn is_quick(&self) -> bool {
        self.took < QUICK || self.advice.get().is_some()
    }

    /// How the plan for a looser tolerance differs from that of `report`.
    pub(super) fn advice(&self, report: &Report) -> String {
        if let Some(known) = self.advice.get() {
            return known.clone();
        }
        let (mut source, tolerance) = (self.source.clone(), LOOSER * report.tolerance);
        let mut goal = Goal::of(&source).map(|goal| (*goal).clone()).unwrap_or_default();
        goal.tolerance = Some(tolerance);
        goal.store(&mut source);
        let plan = self.pipeline.run(&source).ok().and_then(|planned| Plan::of(&planned));
        let saves = |plan: &Plan| {
            plan.work.seconds() < 0.95 * report.predicted_seconds
                || (plan.keys.stored_bytes() as f64) < 0.95 * report.key_bytes as f64
        };
        let saving = plan.filter(|plan| saves(plan)).map_or("would save little or nothing".into(), |plan| {
            format!(
                "would take about {} s in place of {} s, and {} of keys in place of {}, with {}",
                Figure(plan.work.seconds()),
                Figure(report.predicted_seconds),
                Bytes(plan.keys.stored_bytes()),
                Bytes(report.key_bytes),
                Counted(plan.cost.bootstraps, "bootstrap"),
            )
        });
        let advice = format!("a tolerance of {}, ten times as loose, {saving}", Figure(tolerance));
        self.advice.get_or_init(|| advice).clone()
    }
}

/// The advice that names the costliest of `layers`, if any takes time.
pub(super) fn costliest(layers: &[Layer]) -> Option<String> {
    let total: f64 = layers.iter().map(|layer| layer.seconds).sum();
    let (index, layer) =
        layers.iter().enumerate().max_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds))?;
    let operations = if layer.operations.is_empty() {
        String::new()
    } else {
        format!(" ({})", layer.operations.join(", "))
    };
    (total > 0.0).then(|| {
        let (place, share) = (place(&layer.location), 100.0 * layer.seconds / total);
        format!(
            "the costliest layer is {index} at {place}{operations}, with {share:.0}% of the time"
        )
    })
}
