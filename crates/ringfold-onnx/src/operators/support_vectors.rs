//! Support vector machines, as LIBSVM defines them.
//!
//! A classifier has one decision for each pair of classes, which is positive for the first. The class with most votes
//! wins, whatever the probabilities say. Those come from Platt's sigmoid of each decision, and then from the second
//! method of Wu, Lin and Weng, which LIBSVM iterates and which is solved exactly here.

use ringfold_dialects::element::Element;
use ringfold_dialects::tensor::Operation::*;
use ringfold_ir::Result;

use super::Rule::{One, Several};
use super::indexing::take;
use super::learning::{Transform, best, class_names, label, samples, weights};
use super::{Operator, operator};
use crate::node::{Node, required};
use crate::terms::{Term, Terms};
use crate::{invalid, unsupported};

const CLASSIFIER: &[&str] = &[
    "classlabels_ints",
    "classlabels_strings",
    "coefficients",
    "kernel_params",
    "kernel_type",
    "post_transform",
    "prob_a",
    "prob_b",
    "rho",
    "support_vectors",
    "vectors_per_class",
];
const REGRESSOR: &[&str] = &[
    "coefficients",
    "kernel_params",
    "kernel_type",
    "n_supports",
    "one_class",
    "post_transform",
    "rho",
    "support_vectors",
];

pub(super) const OPERATORS: &[Operator] = &[
    operator("SVMClassifier", 1, CLASSIFIER, Several(classifier)),
    operator("SVMRegressor", 1, REGRESSOR, One(regressor)),
];

/// How far from its limit LIBSVM's iteration may stop, which it does at a residual of this over the number of classes.
const COUPLING_SLACK: f64 = 0.005;

#[derive(Clone, Copy, PartialEq)]
enum Kernel {
    Dot,
    Polynomial,
    Radial,
    Tangent,
}

/// The attribute `name`, which must have the numbers for `shape`.
fn shaped(node: &Node<'_>, terms: &mut Terms, name: &str, shape: &[usize]) -> Result<Term> {
    let found = required(weights(node, terms, name, None)?, name)?;
    let count = terms[found].shape[0];
    let misfit =
        |_| invalid(format!("{name} has {count} numbers, where the shape {shape:?} is needed"));
    terms.reshape(found, shape).map_err(misfit)
}

/// `kernel(x, vectors) @ mix.T + rho`, where `mix` has a column for each support vector.
fn decisions(node: &Node<'_>, terms: &mut Terms, x: Term, mix: Term) -> Result<Term> {
    let kernels = [
        ("LINEAR", Kernel::Dot),
        ("POLY", Kernel::Polynomial),
        ("RBF", Kernel::Radial),
        ("SIGMOID", Kernel::Tangent),
    ];
    let kernel = node.choice("kernel_type", "LINEAR", &kernels)?;
    let vectors =
        shaped(node, terms, "support_vectors", &[terms[mix].shape[1], terms[x].shape[1]])?;
    let rho = shaped(node, terms, "rho", &[terms[mix].shape[0]])?;
    if kernel == Kernel::Dot {
        let weight = terms.apply(Matmul, &[mix, vectors])?;
        return terms.apply(Linear, &[x, weight, rho]);
    }
    let Some(&[gamma, shift, degree]) = node.floats("kernel_params")?.as_deref() else {
        return Err(invalid("kernel_params must be gamma, coef0 and the degree"));
    };
    let values = if kernel == Kernel::Radial {
        // gamma |x - v|^2 is gamma |v|^2 - 2 gamma x.v + gamma |x|^2.
        let mut squares = |rows: Term, keepdims| {
            let squares = terms.apply(Multiply, &[rows; 2])?;
            let sums = terms.apply(Sum { axes: vec![1], keepdims }, &[squares])?;
            terms.scale(sums, gamma)
        };
        let (own, theirs) = (squares(x, true)?, squares(vectors, false)?);
        let weight = terms.scale(vectors, -2.0 * gamma)?;
        let rest = terms.apply(Linear, &[x, weight, theirs])?;
        let distances = terms.apply(Add, &[rest, own])?;
        terms.apply(Function { name: "decay".into(), parameters: vec![] }, &[distances])?
    } else {
        let weight = terms.scale(vectors, gamma)?;
        let products = terms.apply(Linear, &[x, weight])?;
        let shifted = terms.with_number(Add, products, shift)?;
        match kernel {
            Kernel::Polynomial => terms.with_number(Power, shifted, degree)?,
            _ => terms.apply(Tanh, &[shifted])?,
        }
    };
    terms.apply(Linear, &[values, mix, rho])
}

/// The `count` scores of a model without support vectors.
fn linear(node: &Node<'_>, terms: &mut Terms, x: Term, count: usize) -> Result<Term> {
    let weight = shaped(node, terms, "coefficients", &[count, terms[x].shape[1]])?;
    let rho = required(node.floats("rho")?.and_then(|all| all.first().copied()), "rho")?;
    let products = terms.apply(Linear, &[x, weight])?;
    terms.with_number(Add, products, rho)
}

fn regressor(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    node.choice("post_transform", "NONE", &[("NONE", ())])?;
    let x = samples(terms, node.input(0)?)?;
    let values = match usize::try_from(node.int("n_supports")?.unwrap_or(0)) {
        Ok(count @ 1..) => {
            let mix = shaped(node, terms, "coefficients", &[1, count])?;
            decisions(node, terms, x, mix)?
        }
        _ => linear(node, terms, x, 1)?,
    };
    if !node.flag("one_class", false)? {
        return Ok(values);
    }
    let operands = [
        terms.with_number(Greater { or_equal: false }, values, 0.0)?,
        terms.constant(&[], Element::Float, [1.0])?,
        terms.constant(&[], Element::Float, [-1.0])?,
    ];
    terms.apply(Where, &operands)
}

fn classifier(node: &Node<'_>, terms: &mut Terms) -> Result<Vec<Term>> {
    let names = required(class_names(node, terms)?, "classlabels_ints or classlabels_strings")?;
    let (x, count) = (samples(terms, node.input(0)?)?, terms[names].shape[0]);
    let (transform, sizes) = (Transform::of(node)?, node.ints("vectors_per_class")?);
    let Some(sizes) = sizes.filter(|sizes| sizes.iter().any(|&size| size != 0)) else {
        let scores = linear(node, terms, x, count)?;
        let best = best(terms, scores)?;
        return Ok(vec![label(terms, names, best)?, transform.apply(terms, scores)?]);
    };
    if sizes.len() != count || count < 2 || sizes.iter().any(|&size| size < 0) {
        return Err(invalid(format!("vectors_per_class does not fit its {count} classes")));
    }
    let total = sizes.iter().fold(0_usize, |sum, &size| sum.saturating_add(size as usize));
    let coefficients = shaped(node, terms, "coefficients", &[count - 1, total])?;
    let coefficients = terms.numbers(coefficients)?.to_vec();
    let owners = sizes.iter().enumerate();
    let owners: Vec<_> = owners.flat_map(|(own, &size)| vec![own; size as usize]).collect();
    terms.afford(&[count, count])?;
    let pairs: Vec<_> = (0..count).flat_map(|i| (i + 1..count).map(move |j| (i, j))).collect();
    // A vector has a coefficient for each class but its own.
    let mix = terms.tabulate(&[pairs.len(), total], Element::Float, |at| {
        match (pairs[at / total], at % total) {
            ((i, j), vector) if owners[vector] == i => coefficients[(j - 1) * total + vector],
            ((i, j), vector) if owners[vector] == j => coefficients[i * total + vector],
            _ => 0.0,
        }
    })?;
    terms.name(mix, "coefficients");
    let decisions = decisions(node, terms, x, mix)?;

    let (votes, opposite) =
        (votes(terms, decisions, &pairs, count)?, terms.apply(Negate, &[decisions])?);
    let best = best(terms, votes)?;
    terms.draft().elected.push((best, (count == 2).then_some(opposite)));
    let scores = if node.floats("prob_a")?.is_some_and(|all| !all.is_empty()) {
        let slope = shaped(node, terms, "prob_a", &[pairs.len()])?;
        let shift = shaped(node, terms, "prob_b", &[pairs.len()])?;
        let scaled = terms.apply(Multiply, &[opposite, slope])?;
        let logits = terms.apply(Subtract, &[scaled, shift])?;
        terms.draft().slack = COUPLING_SLACK;
        probabilities(terms, logits, &pairs, count)?
    } else if count > 2 {
        decisions
    } else if matches!(transform, Transform::None | Transform::Logistic) {
        terms.apply(Concatenate { axis: 1 }, &[opposite, decisions])?
    } else {
        return Err(unsupported("one score for two classes takes only NONE or LOGISTIC"));
    };
    Ok(vec![label(terms, names, best)?, transform.apply(terms, scores)?])
}

/// How many of its `pairs` each of `count` classes wins.
fn votes(
    terms: &mut Terms,
    decisions: Term,
    pairs: &[(usize, usize)],
    count: usize,
) -> Result<Term> {
    let wins = terms.with_number(Greater { or_equal: false }, decisions, 0.0)?;
    let wins = terms.with_element(wins, Element::Float)?;
    let shifts = terms.tabulate(&[count, pairs.len()], Element::Float, |at| {
        let (class, (i, j)) = (at / pairs.len(), pairs[at % pairs.len()]);
        f64::from(class == i) - f64::from(class == j)
    })?;
    // A class is the second of as many pairs as there are classes before it.
    let seconds = terms.tabulate(&[count], Element::Float, |class| class as f64)?;
    terms.apply(Linear, &[wins, shifts, seconds])
}

/// The `p` of sum 1 that makes the sum of `(r[j][i] p[i] - r[i][j] p[j])^2` least, where `r` is the sigmoid of `logits`.
///
/// If `Q` is that quadratic form, `p` is a multiple of the solution of `(Q + 1) p = 1`. That matrix is positive definite,
/// so Gauss-Jordan elimination needs no pivoting.
fn probabilities(
    terms: &mut Terms,
    logits: Term,
    pairs: &[(usize, usize)],
    count: usize,
) -> Result<Term> {
    let (rows, opposite) = (terms[logits].shape[0], terms.apply(Negate, &[logits])?);
    let both = terms.apply(Concatenate { axis: 1 }, &[logits, opposite])?;
    let shares = terms.apply(Sigmoid, &[both])?;
    if count == 2 {
        return Ok(shares);
    }
    let mut places = vec![0; count * count];
    for (at, &(i, j)) in pairs.iter().enumerate() {
        (places[i * count + j], places[j * count + i]) = (at, pairs.len() + at);
    }
    let mut diagonal = |is_on: bool| {
        terms.tabulate(&[count, count], Element::Float, |at| {
            ((at % (count + 1) == 0) == is_on).into()
        })
    };
    let (on, off) = (diagonal(true)?, diagonal(false)?);
    let r = take(terms, shares, 1, &places, &[count, count])?;
    let r = terms.apply(Multiply, &[r, off])?;
    let (squares, transposed) = (terms.apply(Multiply, &[r; 2])?, terms.permute(r, &[0, 2, 1])?);
    let sums = terms.apply(Sum { axes: vec![1], keepdims: true }, &[squares])?;
    let parts = [terms.apply(Multiply, &[sums, on])?, terms.apply(Multiply, &[r, transposed])?];
    let form = terms.apply(Subtract, &parts)?;
    let ones = terms.tabulate(&[rows, count, 1], Element::Float, |_| 1.0)?;
    let matrix = terms.with_number(Add, form, 1.0)?;
    let mut system = terms.apply(Concatenate { axis: 2 }, &[matrix, ones])?;
    // Each step clears the first column, which is then left behind.
    for step in 0..count {
        let column = terms.slice(system, 2, 0, 1)?;
        let rest = terms.slice(system, 2, 1, count + 1 - step)?;
        let pair = [terms.slice(rest, 1, step, step + 1)?, terms.slice(column, 1, step, step + 1)?];
        let (row, unit) = (terms.apply(Divide, &pair)?, terms.slice(on, 1, step, step + 1)?);
        let factors = terms.apply(Subtract, &[column, unit])?;
        let taken = terms.apply(Multiply, &[factors, row])?;
        system = terms.apply(Subtract, &[rest, taken])?;
    }
    let solution = terms.reshape(system, &[rows, count])?;
    let sum = terms.apply(Sum { axes: vec![1], keepdims: true }, &[solution])?;
    terms.apply(Divide, &[solution, sum])
}
