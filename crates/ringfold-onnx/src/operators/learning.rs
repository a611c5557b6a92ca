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
use crate::proto::AttributeType;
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
    operator("Imputer", 1, &["imputed_value_floats", "replaced_value_float"], One(imputer)),
    operator("Normalizer", 1, &["norm"], One(normalizer)),
    operator("ZipMap", 1, &["classlabels_int64s", "classlabels_strings"], One(|n, _| n.input(0))),
    operator("ArrayFeatureExtractor", 2, &[], One(extractor)).taking(Takes::Labels),
    operator("FeatureVectorizer", MANY, &["inputdimensions"], One(vectorizer)),
];

/// `x` as a matrix of floats with a sample in each row.
fn samples(terms: &mut Terms, x: Term) -> Result<Term> {
    let rows = match terms.rank(x) {
        rank @ (1 | 2) => as_matrix(terms, x, rank - 1)?,
        _ => return Err(invalid(format!("it needs rows, not the shape {:?}", terms[x].shape))),
    };
    terms.with_element(rows, Element::Float)
}

/// The attribute `name` as a material.
fn weights(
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

/// The scores of a linear model, after the one of `transforms` that the node names.
fn scores(
    node: &Node<'_>,
    terms: &mut Terms,
    transforms: &[(&str, Option<&Operation>)],
) -> Result<Term> {
    let transform = node.choice("post_transform", "NONE", transforms)?;
    let x = samples(terms, node.input(0)?)?;
    let weight = weights(node, terms, "coefficients", Some(terms[x].shape[1]))?;
    let mut operands = vec![x, required(weight, "coefficients")?];
    operands.extend(weights(node, terms, "intercepts", None)?);
    let scores = terms.apply(Linear, &operands)?;
    transform.map_or(Ok(scores), |transform| terms.apply(transform.clone(), &[scores]))
}

const TRANSFORMS: &[(&str, Option<&Operation>)] =
    &[("NONE", None), ("LOGISTIC", Some(&Sigmoid)), ("SOFTMAX", Some(&Softmax { axis: -1 }))];

fn regressor(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let values = scores(node, terms, TRANSFORMS)?;
    let (found, targets) = (terms[values].shape[1], node.int("targets")?.unwrap_or(1));
    if found as i64 != targets {
        return Err(invalid(format!("it has coefficients for {found} targets, not {targets}")));
    }
    Ok(values)
}

fn classifier(node: &Node<'_>, terms: &mut Terms) -> Result<Vec<Term>> {
    let scores = scores(node, terms, TRANSFORMS)?;
    if terms[scores].shape[1] == 1 {
        // ONNX does not say how one score becomes two.
        return Err(unsupported("it needs a row of coefficients for each class, but has only one"));
    }
    let &[rows, count] = &terms[scores].shape[..] else { return Err(invalid("it needs rows")) };
    let Some(classes) = node.ints("classlabels_ints")?.filter(|classes| classes.len() == count)
    else {
        return Ok(vec![terms.opaque(Form::Label)?, scores]);
    };
    // No transform changes which score is the largest.
    let plain = match &terms[scores].form {
        Form::Apply(Sigmoid | Softmax { .. }, operands) => operands[0],
        _ => scores,
    };
    let best = terms.apply(ArgSort { axis: 1, descending: true, count: Some(1) }, &[plain])?;
    let best = terms.reshape(best, &[rows]).map(|best| terms.as_label(best))?;
    let classes = terms.constant(&[count], Element::INT64, classes.iter().map(|&it| it as f64))?;
    Ok(vec![look_up(terms, classes, 0, best).map(|label| terms.as_label(label))?, scores])
}

fn scaler(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let mut x = terms.with_element(node.input(0)?, Element::Float)?;
    for (name, operation) in [("offset", Subtract), ("scale", Multiply)] {
        if let Some(numbers) = weights(node, terms, name, None)? {
            x = terms.apply(operation, &[x, numbers])?;
        }
    }
    Ok(x)
}

/// What is encrypted is never NaN, so an imputer of NaN has nothing to do.
fn imputer(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (x, replaced) =
        (node.input(0)?, node.attribute("replaced_value_float", AttributeType::Float)?);
    if replaced.is_some_and(|replaced| replaced.f.is_nan()) && terms.known(x).is_none() {
        return Ok(x);
    }
    Err(unsupported("it would have to compare an input with the value that it replaces")
        .note("fill in the missing values before encrypting"))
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
