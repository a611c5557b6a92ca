//! The check that a model's integer arithmetic does not wrap.
//!
//! Compilation proves this for all inputs within their bounds, and a clear run checks it for each call.

use std::sync::Arc;

use ringfold_compile::ClearRun;
use ringfold_compile::analyses::range::prove_ranges;
use ringfold_compile::passes::decompose_operations;
use ringfold_dialects::Interval;
use ringfold_dialects::element::{Element, INEXACT};
use ringfold_ir::pass::{Compilation, Pipeline};
use ringfold_ir::standard::func::RETURN;
use ringfold_ir::{Error, ErrorKind, Result, Tensor};

/// The integers that a model computes from its inputs.
pub(crate) struct Integers(Arc<ringfold_onnx::Integers>);

impl Integers {
    pub fn of(compilation: &Compilation) -> Option<Self> {
        ringfold_onnx::Integers::of(compilation).map(Self)
    }

    /// Refuses a model that may wrap for some arguments within `bounds`.
    pub fn prove(&self, bounds: &[Interval]) -> Result<()> {
        // A margin may reach past the input's type, or end between two integers.
        let typed = |(&bounds, element): (&Interval, &Element)| {
            element.integers().map_or(bounds, |range| {
                let ends = [bounds.low.ceil(), bounds.high.floor()];
                Interval::of(&ends.map(|end| end.clamp(range.start, range.end - 1.0)))
            })
        };
        let bounds: Vec<_> = bounds.iter().zip(&self.0.inputs).map(typed).collect();
        let simple = Pipeline::new([decompose_operations()]).run(&self.0.compilation)?;
        let (proved, program) = (prove_ranges(&simple, &bounds)?, &simple.program);
        let results = program.walk().filter(|op| op.name() == RETURN).flat_map(|op| op.operands());
        let spans = results.map(|result| proved.get(result).copied().unwrap_or(Interval::ALL));
        self.check_spans(spans, "within the bounds of the inputs").map_err(|fault| {
            fault.note("declare narrower ranges for the inputs, or cast them to floats first")
        })
    }

    /// Refuses a call that wraps.
    pub fn check(&self, call: &[Tensor]) -> Result<()> {
        let results = ClearRun::new(&self.0.compilation)?.run(call)?;
        self.check_spans(results.iter().map(Interval::of), "for this input")
    }

    /// Refuses the first result whose span its type does not hold. Later ones follow from it.
    fn check_spans(&self, spans: impl Iterator<Item = Interval>, when: &str) -> Result<()> {
        for (span, (element, place)) in spans.zip(&self.0.results) {
            let holds = |end| element.integers().is_some_and(|range| range.contains(&end));
            let why = if !(holds(span.low) && holds(span.high)) {
                format!("which {element} cannot hold")
            } else if span.magnitude() >= INEXACT {
                "but integers are exact only below 2^53".into()
            } else {
                continue;
            };
            let message = format!("{when}, this integer spans {span}, {why}");
            return Err(Error::new(ErrorKind::Range, message).at(place));
        }
        Ok(())
    }
}
