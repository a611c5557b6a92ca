//! What a model's file keeps of its explanation.

use ringfold_dialects::Interval;
use ringfold_ir::Location;
use ringfold_ir::pass::DecisionRecord;
use serde::{Deserialize, Serialize};

use super::Explanation;

/// What an explanation takes from the examples and from the passes, neither of which a loaded model has.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::model) struct Findings {
    /// For each layer, its layout, its range and its error. What is not finite is stored as none.
    layers: Vec<(String, [Option<f64>; 3])>,
    /// The subject, the choice, the reason and the place of each.
    decisions: Vec<(String, String, String, Place)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    advice: Vec<String>,
}

/// As much of a location as messages show: its file, line and column, and its outermost label.
#[derive(Clone, Serialize, Deserialize)]
struct Place(Option<(String, u32, u32)>, Option<String>);

impl Place {
    fn of(location: &Location) -> Self {
        let label =
            if let Location::Named(named) = location { Some(named.0.to_string()) } else { None };
        Self(location.position().map(|(file, line, column)| (file.into(), line, column)), label)
    }

    fn location(&self) -> Location {
        let bare =
            self.0.as_ref().map(|(file, line, column)| Location::file(&**file, *line, *column));
        self.1.as_deref().into_iter().fold(bare.unwrap_or_default(), Location::named)
    }
}

impl Findings {
    pub(in crate::model) fn of(explanation: Explanation) -> Self {
        let layers = explanation.layers.into_iter().map(|layer| {
            (layer.layout, [layer.range.low, layer.range.high, layer.error].map(Some))
        });
        let decisions = explanation
            .decisions
            .into_iter()
            .map(|own| (own.subject, own.choice, own.reason, Place::of(&own.location)));
        Self {
            layers: layers.collect(),
            decisions: decisions.collect(),
            advice: explanation.advice,
        }
    }

    /// Completes `explanation`. Its own ranges and errors stand if it `has_calls` behind them.
    pub(super) fn restore(&self, explanation: &mut Explanation, has_calls: bool) {
        for (layer, (layout, figures)) in explanation.layers.iter_mut().zip(&self.layers) {
            layer.layout.clone_from(layout);
            if !has_calls {
                let [low, high, error] = figures.map(|figure| figure.unwrap_or(f64::INFINITY));
                let low = if low.is_finite() { low } else { f64::NEG_INFINITY };
                (layer.range, layer.error) = (Interval { low, high }, error);
            }
        }
        let decision = |(subject, choice, reason, place): &(_, _, _, Place)| {
            DecisionRecord::new(subject, choice, reason).at(&place.location())
        };
        if !self.advice.is_empty() {
            explanation.advice.clone_from(&self.advice);
        }
        explanation.decisions = self.decisions.iter().map(decision).collect();
    }
}
