//! The tree ensembles of `ai.onnx.ml`: reading their attributes, and what is made of the leaves' sums.

use std::collections::{HashMap, HashSet};

use ringfold_dialects::element::Element;
use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_dialects::tensor::forest::Child;
use ringfold_ir::Result;

use super::Rule::{One, Several};
use super::forest::{Branch, Mode, Trees};
use super::learning::{Transform, best, class_names, label, rows};
use super::{Operator, operator};
use crate::node::{Node, required};
use crate::proto::AttributeType;
use crate::terms::{Term, Terms};
use crate::{invalid, printable, unsupported};

/// The attributes of an ensemble that lists its leaves among its nodes, and some more.
macro_rules! listed {
    ($($more:literal),*) => {
        &[
            "base_values", "base_values_as_tensor", "nodes_falsenodeids", "nodes_featureids",
            "nodes_hitrates", "nodes_hitrates_as_tensor", "nodes_missing_value_tracks_true",
            "nodes_modes", "nodes_nodeids", "nodes_treeids", "nodes_truenodeids", "nodes_values",
            "nodes_values_as_tensor", "post_transform", $($more),*
        ]
    };
}

const CLASSIFIER: &[&str] = listed!(
    "class_ids",
    "class_nodeids",
    "class_treeids",
    "class_weights",
    "class_weights_as_tensor",
    "classlabels_int64s",
    "classlabels_strings"
);
const REGRESSOR: &[&str] = listed!(
    "aggregate_function",
    "n_targets",
    "target_ids",
    "target_nodeids",
    "target_treeids",
    "target_weights",
    "target_weights_as_tensor"
);
const ENSEMBLE: &[&str] = &[
    "aggregate_function",
    "leaf_targetids",
    "leaf_weights",
    "membership_values",
    "n_targets",
    "nodes_falseleafs",
    "nodes_falsenodeids",
    "nodes_featureids",
    "nodes_hitrates",
    "nodes_missing_value_tracks_true",
    "nodes_modes",
    "nodes_splits",
    "nodes_trueleafs",
    "nodes_truenodeids",
    "post_transform",
    "tree_roots",
];

pub(super) const OPERATORS: &[Operator] = &[
    operator("TreeEnsembleClassifier", 1, CLASSIFIER, Several(classifier)),
    operator("TreeEnsembleRegressor", 1, REGRESSOR, One(regressor)),
    operator("TreeEnsemble", 1, ENSEMBLE, One(ensemble)),
];

/// In the order of TreeEnsemble's numbers for them. Its last, 6, tests for a set.
const MODES: [(&str, Mode); 6] = [
    ("BRANCH_LEQ", Mode::AtMost),
    ("BRANCH_LT", Mode::Below),
    ("BRANCH_GTE", Mode::AtLeast),
    ("BRANCH_GT", Mode::Above),
    ("BRANCH_EQ", Mode::Among),
    ("BRANCH_NEQ", Mode::NotAmong),
];
const MEMBER: f64 = 6.0;

/// How the trees' values for a target are joined.
#[derive(Clone, Copy, PartialEq)]
enum Aggregate {
    Average,
    Sum,
    Least,
    Greatest,
}

/// In the order of TreeEnsemble's numbers for them.
const AGGREGATES: [(&str, Aggregate); 4] = [
    ("AVERAGE", Aggregate::Average),
    ("SUM", Aggregate::Sum),
    ("MIN", Aggregate::Least),
    ("MAX", Aggregate::Greatest),
];

fn check_length<T>(list: &[T], name: &str, count: usize) -> Result<()> {
    match list.len() {
        found if found == count => Ok(()),
        found => Err(invalid(format!("{name} has {found} entries, where {count} are needed"))),
    }
}

/// The attribute `name`, which must have `count` integers.
fn integers<'m>(node: &Node<'m>, name: &str, count: usize) -> Result<&'m [i64]> {
    let list = node.ints(name)?.unwrap_or_default();
    check_length(list, name, count).map(|()| list)
}

/// The numbers of the attribute `name`, or of its form as a tensor.
fn numbers(node: &Node<'_>, terms: &mut Terms, name: &str) -> Result<Vec<f64>> {
    let found = node.vector(&[name, &format!("{name}_as_tensor")], terms)?;
    if found.is_some_and(|found| terms[found].is_text) {
        return Err(invalid(format!("{name} must be numbers")));
    }
    found.map_or(Ok(Vec::new()), |found| terms.numbers(found).map(<[_]>::to_vec))
}

/// For each of `count` nodes, whether NaN passes its test.
fn nan_passes(node: &Node<'_>, count: usize) -> Result<Vec<bool>> {
    const NAME: &str = "nodes_missing_value_tracks_true";
    match node.ints(NAME)?.unwrap_or_default() {
        [] => Ok(vec![false; count]),
        _ => Ok(integers(node, NAME, count)?.iter().map(|&flag| flag != 0).collect()),
    }
}

/// `index` as one of `count` `things`.
fn among(index: i64, count: usize, things: &str) -> Result<usize> {
    let found = usize::try_from(index).ok().filter(|&index| index < count);
    found.ok_or_else(|| invalid(format!("there is no {index} among its {count} {things}")))
}

/// The trees of a node that names its nodes by tree and number. The attributes of its leaves start with `prefix`.
fn listed_trees(node: &Node<'_>, terms: &mut Terms, prefix: &str, targets: usize) -> Result<Trees> {
    let modes = &required(node.attribute("nodes_modes", AttributeType::Strings)?, "nodes_modes")?;
    let (modes, count) = (&modes.strings, modes.strings.len());
    let list = |name: &str| integers(node, &format!("nodes_{name}ids"), count);
    let (trees, ids, features) = (list("tree")?, list("node")?, list("feature")?);
    let (yes, no, nan_passes) = (list("truenode")?, list("falsenode")?, nan_passes(node, count)?);
    let values = numbers(node, terms, "nodes_values")?;
    check_length(&values, "nodes_values", count)?;
    terms.admit_weights(5 * count)?;

    let (mut places, mut seen, mut roots) = (HashMap::new(), HashSet::new(), Vec::new());
    let (mut inner, mut leaves) = (Vec::new(), Vec::new());
    for at in 0..count {
        let child = if modes[at] == b"LEAF" {
            leaves.push(Vec::new());
            Child::Leaf(leaves.len() - 1)
        } else {
            inner.push(at);
            Child::Split(inner.len() - 1)
        };
        if places.insert((trees[at], ids[at]), child).is_some() {
            return Err(invalid(format!("tree {} has two nodes {}", trees[at], ids[at])));
        }
        roots.extend(seen.insert(trees[at]).then_some(child));
    }
    let find = |tree: i64, id: i64| {
        let found = places.get(&(tree, id)).copied();
        found.ok_or_else(|| invalid(format!("tree {tree} has no node {id}")))
    };
    let branch = |at: usize| {
        let mode =
            MODES.iter().find(|(name, _)| name.as_bytes() == modes[at]).ok_or_else(|| {
                let mode = printable(&String::from_utf8_lossy(&modes[at]));
                invalid(format!("\"{mode}\" is no mode of a node"))
            })?;
        Ok(Branch {
            feature: features[at],
            mode: mode.1,
            values: vec![values[at]],
            yes: find(trees[at], yes[at])?,
            no: find(trees[at], no[at])?,
            nan_is_yes: nan_passes[at],
        })
    };
    let branches = inner.into_iter().map(branch).collect::<Result<_>>()?;

    let weights = numbers(node, terms, &format!("{prefix}_weights"))?;
    let list = |name: &str| integers(node, &format!("{prefix}_{name}ids"), weights.len());
    let (trees, ids, own_targets) = (list("tree")?, list("node")?, list("")?);
    for (at, &weight) in weights.iter().enumerate() {
        // Old exporters give weights to branches too, which mean nothing.
        if let Child::Leaf(leaf) = find(trees[at], ids[at])? {
            leaves[leaf].push((among(own_targets[at], targets, "targets")?, weight));
        }
    }
    Ok(Trees { roots, branches, leaves, targets })
}

/// The trees of a TreeEnsemble, which names its branches and its leaves by their places.
fn indexed_trees(node: &Node<'_>, terms: &mut Terms, targets: usize) -> Result<Trees> {
    let (modes, values) =
        (numbers(node, terms, "nodes_modes")?, numbers(node, terms, "nodes_splits")?);
    let (count, weights) = (modes.len(), numbers(node, terms, "leaf_weights")?);
    check_length(&values, "nodes_splits", count)?;
    terms.admit_weights(5 * count)?;
    let children = |side: &str| {
        let ids = integers(node, &format!("nodes_{side}nodeids"), count)?.iter();
        let child = |(&id, &is_leaf)| match is_leaf {
            0 => among(id, count, "nodes").map(Child::Split),
            _ => among(id, weights.len(), "leaves").map(Child::Leaf),
        };
        ids.zip(integers(node, &format!("nodes_{side}leafs"), count)?).map(child).collect()
    };
    let (yes, no): (Result<Vec<_>>, Result<Vec<_>>) = (children("true"), children("false"));
    let (yes, no, nan_passes) = (yes?, no?, nan_passes(node, count)?);
    let features = integers(node, "nodes_featureids", count)?;
    let members = numbers(node, terms, "membership_values")?;
    let mut sets = members.split_inclusive(|member| member.is_nan());
    let branch = |at: usize| {
        let (mode, values) = match MODES.get(modes[at] as usize) {
            Some(&(_, mode)) if modes[at] >= 0.0 => (mode, vec![values[at]]),
            _ if modes[at] == MEMBER => {
                (Mode::Among, required(sets.next(), "a set of membership_values")?.to_vec())
            }
            _ => return Err(invalid(format!("{} is no mode of a node", modes[at]))),
        };
        let (feature, nan_is_yes) = (features[at], nan_passes[at]);
        Ok(Branch { feature, mode, values, yes: yes[at], no: no[at], nan_is_yes })
    };
    let branches = (0..count).map(branch).collect::<Result<_>>()?;
    let leaves = integers(node, "leaf_targetids", weights.len())?.iter().zip(&weights);
    let leaves = leaves.map(|(&id, &weight)| Ok(vec![(among(id, targets, "targets")?, weight)]));
    let roots = node.ints("tree_roots")?.unwrap_or_default().iter();
    let roots = roots.map(|&root| among(root, count, "nodes").map(Child::Split));
    let (roots, leaves) = (roots.collect::<Result<_>>()?, leaves.collect::<Result<_>>()?);
    Ok(Trees { roots, branches, leaves, targets })
}

/// The joined values of `trees` for each row of the input, with the node's base values.
fn joined(node: &Node<'_>, terms: &mut Terms, trees: &Trees, how: Aggregate) -> Result<Term> {
    let (mut x, count) = (rows(terms, node.input(0)?)?, trees.roots.len());
    if count == 0 {
        return Err(invalid("it has no tree"));
    }
    // Integers are compared as 32-bit floats.
    if terms[x].element != Element::Double {
        x = terms.with_element(x, Element::Float)?;
    }
    let is_extreme = matches!(how, Aggregate::Least | Aggregate::Greatest);
    let is_full = |leaf: &Vec<(usize, f64)>| {
        let distinct: HashSet<_> = leaf.iter().map(|own| own.0).collect();
        [leaf.len(), distinct.len()] == [trees.targets; 2]
    };
    if is_extreme && !trees.leaves.iter().all(is_full) {
        return Err(unsupported("MIN and MAX need one value for each target in every leaf"));
    }
    let mut values = trees.apply(terms, x, is_extreme)?;
    if is_extreme {
        let (axes, keepdims) = (vec![1], false);
        let extreme: Operation =
            if how == Aggregate::Least { Min { axes, keepdims } } else { Max { axes, keepdims } };
        values = terms.reshape(values, &[terms[x].shape[0], count, trees.targets])?;
        values = terms.apply(extreme, &[values])?;
    } else if how == Aggregate::Average {
        values = terms.scale(values, 1.0 / count as f64)?;
    }
    let base = numbers(node, terms, "base_values")?;
    if base.is_empty() {
        return Ok(values);
    }
    check_length(&base, "base_values", trees.targets)?;
    let base = terms.constant(&[base.len()], Element::Double, base)?;
    terms.name(base, "base_values");
    terms.apply(Add, &[values, base])
}

fn targets(node: &Node<'_>) -> Result<usize> {
    let stated = required(node.int("n_targets")?, "n_targets")?;
    let count = usize::try_from(stated).ok().filter(|&count| count > 0);
    count.ok_or_else(|| invalid(format!("it cannot have {stated} targets")))
}

fn regressor(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let trees = listed_trees(node, terms, "target", targets(node)?)?;
    let how = node.choice("aggregate_function", "SUM", &AGGREGATES)?;
    let values = joined(node, terms, &trees, how)?;
    let values = Transform::of(node)?.apply_to_several(terms, values)?;
    terms.with_element(values, Element::Float)
}

fn ensemble(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let trees = indexed_trees(node, terms, targets(node)?)?;
    let how = among(node.int("aggregate_function")?.unwrap_or(1), AGGREGATES.len(), "aggregates")?;
    let values = joined(node, terms, &trees, AGGREGATES[how].1)?;
    Transform::numbered(node.int("post_transform")?.unwrap_or(0))?.apply_to_several(terms, values)
}

fn classifier(node: &Node<'_>, terms: &mut Terms) -> Result<Vec<Term>> {
    let names = required(class_names(node, terms)?, "classlabels_int64s or classlabels_strings")?;
    let (transform, count) = (Transform::of(node)?, terms[names].shape[0]);
    let mut trees = listed_trees(node, terms, "class", count)?;
    let weights = || trees.leaves.iter().flatten();
    let is_binary = count == 2 && weights().all(|own| own.0 == 0);
    let are_shares = weights().all(|own| own.1 >= 0.0);
    if count == 2 && !is_binary && weights().all(|own| own.0 == 1) {
        return Err(unsupported("ONNX does not say what weights for the second class alone mean"));
    }
    trees.targets = if is_binary { 1 } else { count };
    let mut scores = joined(node, terms, &trees, Aggregate::Sum)?;
    if is_binary {
        // The one sum is for the second class: its probability if no weight is negative, and otherwise its margin.
        let mut first = terms.apply(Negate, &[scores])?;
        match transform {
            Transform::None if are_shares => first = terms.with_number(Add, first, 1.0)?,
            Transform::None | Transform::Logistic => {}
            _ => return Err(unsupported("one score for two classes takes only NONE or LOGISTIC")),
        }
        scores = terms.apply(Concatenate { axis: 1 }, &[first, scores])?;
    }
    let (best, values) = (best(terms, scores)?, transform.apply(terms, scores)?);
    Ok(vec![label(terms, names, best)?, terms.with_element(values, Element::Float)?])
}
