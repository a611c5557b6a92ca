//! What a model of a table says of its columns and its classes. A Program and its client file both hold it.
//!
//! Every cell is a number to a Program. A missing value is NaN, and a text is its position among its column's
//! categories, or [`UNKNOWN`]. So a Program that takes text only tests such numbers for equality.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

/// The number of a text that is none of its column's categories.
pub const UNKNOWN: f64 = -1.0;

/// The columns and the classes of a model. It holds no fitted number.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    /// One for each element of each argument, in order.
    pub columns: Vec<Column>,
    /// What the results say of classes, if the model is a classifier.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub classes: Option<Classes>,
    /// How far the source's own results may be from the Program's, as where it stops an iteration early. It counts in the tolerance.
    #[serde(default, skip_serializing_if = "is_default")]
    pub slack: f64,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// One element of an argument.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Column {
    /// Its name; empty if it has none.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// The categories of a column of text, in an order that tells nothing. Python's `None` may be one of them.
    #[serde(skip_serializing_if = "is_default")]
    pub texts: Option<Vec<Option<String>>>,
    /// The categories of a column of numbers.
    #[serde(skip_serializing_if = "is_default")]
    pub numbers: Vec<f64>,
    /// Whether a value that is no category is refused.
    #[serde(skip_serializing_if = "is_default")]
    pub is_closed: bool,
    /// Whether a missing value is accepted. The compiler clears it where NaN would reach the server.
    #[serde(skip_serializing_if = "is_default")]
    pub takes_missing: bool,
    /// Whether any size is accepted. The compiler sets it where the server gets only digits and categories.
    #[serde(skip_serializing_if = "is_default")]
    pub is_unbounded: bool,
    /// Whether a number is in the category of its nearest 32-bit float.
    #[serde(skip_serializing_if = "is_default")]
    pub is_single: bool,
}

impl Column {
    /// The numbers that stand for its categories.
    pub fn categories(&self) -> Vec<f64> {
        let positions = |texts: &Vec<_>| (0..texts.len()).map(|at| at as f64).collect();
        self.texts.as_ref().map_or_else(|| self.numbers.clone(), positions)
    }

    /// Its one category, if it also takes other numbers, as where -999 marks a missing value. Bounds do not apply to that.
    pub fn marker(&self) -> Option<f64> {
        self.numbers.first().copied().filter(|_| self.numbers.len() == 1 && !self.is_closed)
    }

    /// Whether `value` is its marker.
    pub fn is_marker(&self, value: f64) -> bool {
        self.marker().is_some() && self.has_category(value)
    }

    /// Whether `value` stands for one of its categories.
    pub fn has_category(&self, value: f64) -> bool {
        match &self.texts {
            Some(texts) => value.fract() == 0.0 && (0.0..texts.len() as f64).contains(&value),
            None => {
                self.numbers.contains(&if self.is_single { (value as f32).into() } else { value })
            }
        }
    }
}

/// The classes of a classifier, and how its last result gives one for each row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Classes {
    /// Each a text, a number or a boolean.
    pub names: Vec<Json>,
    /// What the last result holds.
    pub rule: LabelRule,
}

/// How a result gives a class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LabelRule {
    /// It has a score for each class, and the largest wins.
    Largest,
    /// It has one score, which is positive for the second of two classes.
    Sign,
    /// It is the position of the class.
    Position,
}

impl Classes {
    /// The numbers that one row has in the last result.
    pub fn width(&self) -> usize {
        if self.rule == LabelRule::Largest { self.names.len() } else { 1 }
    }

    /// The position of the class for the `scores` of one row, unless an error of `tolerance` in each could give another.
    pub fn label(&self, scores: &[f64], tolerance: f64) -> Option<usize> {
        if scores.len() != self.width() || scores.iter().any(|score| score.is_nan()) {
            return None;
        }
        let position = match self.rule {
            LabelRule::Position => Some(scores[0].round()).filter(|&it| it >= 0.0)? as usize,
            LabelRule::Sign => (scores[0].abs() > tolerance).then_some((scores[0] > 0.0).into())?,
            LabelRule::Largest => {
                let best = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                let mut rivals =
                    (0..scores.len()).filter(|&at| scores[at] + 2.0 * tolerance >= best);
                rivals.next().filter(|_| rivals.next().is_none())?
            }
        };
        (position < self.names.len()).then_some(position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_in_doubt_is_none() {
        let classes = |count: usize, rule| Classes { names: vec![Json::Null; count], rule };
        let largest = classes(3, LabelRule::Largest);
        assert_eq!(largest.label(&[0.1, 0.5, 0.4], 0.04), Some(1));
        assert_eq!(largest.label(&[0.1, 0.5, 0.4], 0.06), None);
        assert_eq!(largest.label(&[0.1, f64::NAN, 0.4], 0.01), None);
        let sign = classes(2, LabelRule::Sign);
        let signs = [-0.02, -0.01, 0.01, 0.02].map(|score| sign.label(&[score], 0.01));
        assert_eq!(signs, [Some(0), None, None, Some(1)]);
        let position = classes(2, LabelRule::Position);
        assert_eq!([-1.0, 1.0, 2.0].map(|at| position.label(&[at], 0.3)), [None, Some(1), None]);
    }
}
