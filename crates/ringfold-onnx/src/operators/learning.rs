//! The operators of `ai.onnx.ml` that scikit-learn's linear models, scalers and pipelines become.

use ringfold_dialects::element::Element;
use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::Result;

use super::Rule::{One, Several};
use super::indexing::look_up;
use super::layout::as_matrix;
use super::normalization::LEAST_NORM;
use super::{MANY, Operator, Takes, operator};
use crate::node::{Node, required};
use crate::terms::{Form, Term, Terms};
use crate::{invalid, unsupported};

const REGRESSOR: &[&str] = &["coefficients", "intercepts", "post_transform", "targets"];
/// The last three bear only on the label.
const CLASSIFIER: &[&str] = &[
    "coefficients",
    "intercepts",
    "post_transform",
    "classlabels_ints",
    "classlabels_strings",
    "multi_class",
];

pub(super) const OPERATORS: &[Operator] = &[
    operator("LinearRegressor", 1, REGRESSOR, One(regressor)),
    operator("LinearClassifier", 1, CLASSIFIER, Several(classifier)),
    operator("Scaler", 1, &["offset", "scale"], One(scaler)),
    operator("Normalizer", 1, &["norm"], One(normalizer)),
    operator("ZipMap", 1, &["classlabels_int64s", "classlabels_strings"], One(|n, _| n.input(0))),
    operator("ArrayFeatureExtractor", 2, &[], One(extractor)).taking(Takes::Labels),
    operator("FeatureVectorizer", MANY, &["inputdimensions"], One(vectorizer)),
];

/// `x` as a matrix with a sample in each row.
pub(super) fn rows(terms: &mut Terms, x: Term) -> Result<Term> {
    match terms.rank(x) {
        rank @ (1 | 2) => as_matrix(terms, x, rank - 1),
        _ => Err(invalid(format!("it needs rows, not the shape {:?}", terms[x].shape))),
    }
}

/// The [`rows`] of `x` as floats.
pub(super) fn samples(terms: &mut Terms, x: Term) -> Result<Term> {
    rows(terms, x).and_then(|rows| terms.with_element(rows, Element::Float))
}

/// The attribute `name` as a material.
pub(super) fn weights(
    node: &Node<'_>,
    terms: &mut Terms,
    name: &str,
    row: Option<usize>,
) -> Result<Option<Term>> {
    let Some(numbers) = node.floats(name)?.filter(|numbers| !numbers.is_empty()) else {
        return Ok(None);
    };
    let count = numbers.len();
    terms.admit_weights(count)?;
    let shape = row.map_or(vec![count], |row| vec![count / row.max(1), row]);
    let term = terms.constant(&shape, Element::Float, numbers)?;
    terms.name(term, name);
    Ok(Some(term))
}

/// What a node does to its scores at the end. It keeps their order.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transform {
    None,
    Softmax,
    Logistic,
    Probit,
}

impl Transform {
    /// The one that `node` names.
    pub fn of(node: &Node<'_>) -> Result<Self> {
        let all = [
            ("NONE", Self::None),
            ("LOGISTIC", Self::Logistic),
            ("SOFTMAX", Self::Softmax),
            ("PROBIT", Self::Probit),
        ];
        node.choice("post_transform", "NONE", &all)
    }

    /// The one that a TreeEnsemble means by `number`.
    pub fn numbered(number: i64) -> Result<Self> {
        match number {
            0 => Ok(Self::None),
            1 => Ok(Self::Softmax),
            2 => Ok(Self::Logistic),
            4 => Ok(Self::Probit),
            _ => Err(unsupported(format!(
                "post_transform {number} is not supported, only 0, 1, 2, 4"
            ))),
        }
    }

    pub fn apply(self, terms: &mut Terms, scores: Term) -> Result<Term> {
        match self {
            Self::None => Ok(scores),
            Self::Softmax => terms.apply(Softmax { axis: -1 }, &[scores]),
            Self::Logistic => terms.apply(Sigmoid, &[scores]),
            Self::Probit => terms.apply(Operation::function("ndtri", &[])?, &[scores]),
        }
    }

    /// As [`apply`](Self::apply), for trees. ONNX Runtime leaves two of these out on a lone score, where ONNX has them.
    pub fn apply_to_several(self, terms: &mut Terms, scores: Term) -> Result<Term> {
        if terms[scores].shape[1] == 1 && matches!(self, Self::Softmax | Self::Logistic) {
            return Err(unsupported(
                "ONNX and ONNX Runtime differ on this post_transform of one target",
            )
            .note("write it as a node of its own"));
        }
        self.apply(terms, scores)
    }
}

/// The vector of a classifier's classes.
pub(super) fn class_names(node: &Node<'_>, terms: &mut Terms) -> Result<Option<Term>> {
    node.vector(&["classlabels_ints", "classlabels_int64s", "classlabels_strings"], terms)
}

/// The position of the largest in each row of `scores`.
pub(super) fn best(terms: &mut Terms, scores: Term) -> Result<Term> {
    terms.apply(ArgSort { axis: 1, descending: true, count: Some(1) }, &[scores])
}

/// For each row, the one of `names` at the position `best`.
pub(super) fn label(terms: &mut Terms, names: Term, best: Term) -> Result<Term> {
    let best = terms.reshape(best, &[terms[best].shape[0]]).map(|best| terms.as_label(best))?;
    look_up(terms, names, 0, best).map(|label| terms.as_label(label))
}

/// The scores of a linear model, before its transform.
fn scores(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let x = samples(terms, node.input(0)?)?;
    let weight = weights(node, terms, "coefficients", Some(terms[x].shape[1]))?;
    let mut operands = vec![x, required(weight, "coefficients")?];
    operands.extend(weights(node, terms, "intercepts", None)?);
    terms.apply(Linear, &operands)
}

fn regressor(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (transform, values) = (Transform::of(node)?, scores(node, terms)?);
    let (found, targets) = (terms[values].shape[1], node.int("targets")?.unwrap_or(1));
    if found as i64 != targets {
        return Err(invalid(format!("it has coefficients for {found} targets, not {targets}")));
    }
    transform.apply(terms, values)
}

fn classifier(node: &Node<'_>, terms: &mut Terms) -> Result<Vec<Term>> {
    let (transform, scores) = (Transform::of(node)?, scores(node, terms)?);
    let count = terms[scores].shape[1];
    if count == 1 {
        // ONNX does not say how one score becomes two.
        return Err(unsupported("it needs a row of coefficients for each class, but has only one"));
    }
    let values = transform.apply(terms, scores)?;
    let label = match class_names(node, terms)?.filter(|&names| terms[names].shape == [count]) {
        Some(names) => best(terms, scores).and_then(|best| label(terms, names, best))?,
        None => terms.opaque(Form::Label)?,
    };
    Ok(vec![label, values])
}

/// Each step is rounded to 32 bits, unless the input has 64.
fn scaler(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let mut x = node.input(0)?;
    if terms[x].element != Element::Double {
        x = terms.with_element(x, Element::Float)?;
    }
    for (name, operation) in [("offset", Subtract), ("scale", Multiply)] {
        if let Some(numbers) = weights(node, terms, name, None)? {
            x = terms.apply(operation, &[x, numbers])?;
            terms.settle(x, &[])?;
        }
    }
    terms.with_element(x, Element::Float)
}

fn normalizer(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let order =
        node.choice("norm", "MAX", &[("MAX", None), ("L1", Some(1.0)), ("L2", Some(2.0))])?;
    let x = terms.with_element(node.input(0)?, Element::Float)?;
    if let Some(order) = order {
        return terms.apply(Normalize { order, axes: vec![-1], epsilon: LEAST_NORM }, &[x]);
    }
    let largest = terms.apply(Max { axes: vec![-1], keepdims: true }, &[x])?;
    let divisor = terms.with_number(Add, largest, LEAST_NORM)?;
    terms.apply(Divide, &[x, divisor])
}

fn extractor(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (mut x, indices) = (node.input(0)?, node.input(1)?);
    if terms.rank(x) < 2 {
        x = as_matrix(terms, x, 0)?;
    }
    let indices = terms.reshape(indices, &[terms[indices].shape.iter().product()])?;
    look_up(terms, x, terms.rank(x) - 1, indices)
}

fn vectorizer(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let parts = node.all()?.into_iter().map(|x| samples(terms, x)).collect::<Result<Vec<_>>>()?;
    let widths = parts.iter().map(|&part| terms[part].shape[1] as i64);
    if node.ints("inputdimensions")?.is_some_and(|stated| !widths.eq(stated.iter().copied())) {
        return Err(unsupported("inputdimensions must be the widths of its inputs"));
    }
    terms.apply(Concatenate { axis: 1 }, &parts)
}
