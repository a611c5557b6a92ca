//! The operators of `ai.onnx.ml` that look at each cell by itself: encoders, imputers and the binarizer.
//!
//! All are written as tests for equality or NaN, followed by choices among constants, so they are exact.

use std::collections::HashSet;

use ringfold_dialects::element::Element;
use ringfold_dialects::tensor::Operation::*;
use ringfold_ir::Result;

use super::Rule::One;
use super::indexing::take;
use super::{Operator, operator};
use crate::invalid;
use crate::node::{Node, required};
use crate::proto::AttributeType;
use crate::terms::{Term, Terms};

const LABEL_ENCODER: &[&str] = &[
    "classes_strings",
    "default_float",
    "default_int64",
    "default_string",
    "default_tensor",
    "keys_floats",
    "keys_int64s",
    "keys_strings",
    "keys_tensor",
    "values_floats",
    "values_int64s",
    "values_strings",
    "values_tensor",
];
const MAPPER: &[&str] = &["cats_int64s", "cats_strings", "default_int64", "default_string"];
const IMPUTER: &[&str] = &[
    "imputed_value_floats",
    "imputed_value_int64s",
    "replaced_value_float",
    "replaced_value_int64",
];

pub(super) const OPERATORS: &[Operator] = &[
    operator("OneHotEncoder", 1, &["cats_int64s", "cats_strings", "zeros"], One(one_hot)),
    operator("LabelEncoder", 1, LABEL_ENCODER, One(label_encoder)),
    operator("CategoryMapper", 1, MAPPER, One(mapper)),
    operator("Imputer", 1, IMPUTER, One(imputer)),
    operator("Binarizer", 1, &["threshold"], One(binarizer)),
];

/// `x` with a new last axis, which is 1 for each of the vector `keys` that the element equals. NaN equals NaN.
pub(super) fn matches(terms: &mut Terms, x: Term, keys: Term) -> Result<Term> {
    if terms[x].is_text != terms[keys].is_text {
        return Err(invalid("its input and its keys must both be text, or both numbers"));
    }
    let x = terms.reshape(x, &[&terms[x].shape[..], &[1]].concat())?;
    let all = terms.numbers(keys)?.to_vec();
    let Some(nan) = all.iter().position(|key| key.is_nan()) else {
        return terms.apply(Equal, &[x, keys]);
    };
    let others =
        terms.combine([keys], Element::Double, |[key]| if key.is_nan() { 0.0 } else { key })?;
    let operands = [
        terms.tabulate(&[all.len()], Element::Boolean, |at| (at == nan).into())?,
        terms.is_nan(x)?,
        terms.apply(Equal, &[x, others])?,
    ];
    terms.apply(Where, &operands)
}

fn one_hot(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let mut x = node.input(0)?;
    let keys = node.vector(&["cats_int64s", "cats_strings"], terms)?;
    let keys = required(keys, "cats_int64s or cats_strings")?;
    if !terms[x].is_text {
        x = super::constants::convert(terms, x, Element::INT64)?;
    }
    let flags = matches(terms, x, keys)?;
    let keys = terms.numbers(keys)?.to_vec();
    terms.note_encoder(x, &keys, !node.flag("zeros", true)?)?;
    terms.with_element(flags, Element::Float)
}

/// For each element of the input, the one of `values` whose key it is, or else the node's default.
fn translate(node: &Node<'_>, terms: &mut Terms, keys: Term, values: Term) -> Result<Term> {
    let (x, all) = (node.input(0)?, terms.numbers(keys)?.to_vec());
    if terms[values].shape != terms[keys].shape {
        return Err(invalid(format!(
            "it has {} keys and {} values",
            all.len(),
            terms[values].shape[0]
        )));
    }
    // Of equal keys the last counts.
    let mut seen = HashSet::new();
    let bits = |key: f64| if key.is_nan() { u64::MAX } else { (key + 0.0).to_bits() };
    let kept: Vec<_> = (0..all.len()).rev().filter(|&at| seen.insert(bits(all[at]))).collect();
    let keys = take(terms, keys, 0, &kept, &[kept.len()])?;
    let flags = matches(terms, x, keys)?;

    let (element, is_text) = (terms[values].element, terms[values].is_text);
    let stated = default(node, terms, values)?;
    // skl2onnx writes a default only if the encoder takes unknown categories. A fraction in a file of data is seldom a float32.
    let is_closed = stated.is_none()
        && terms.draft().is_from_scikit_learn
        && all.iter().all(|key| key.is_nan() || key.fract() == 0.0);
    terms.note_encoder(x, &all, is_closed)?;
    let fallback = match stated {
        Some(stated) => stated,
        None if is_text => terms.draft().texts.code(b"_Unused")?,
        None if element.is_float() => -0.0,
        None => -1.0,
    };

    let values = terms.numbers(values)?.to_vec();
    let values = terms.tabulate(&[kept.len()], element, |at| values[kept[at]])?;
    // A value may be NaN, so it is chosen and not multiplied.
    let zero = terms.constant(&[], element, [0.0])?;
    let (each, sum) =
        (terms.apply(Where, &[flags, values, zero])?, Sum { axes: vec![-1], keepdims: false });
    let operands = [
        terms.apply(sum.clone(), &[flags])?,
        terms.apply(sum, &[each])?,
        terms.constant(&[], element, [fallback])?,
    ];
    let found = terms.apply(Where, &operands)?;
    if is_text {
        return Ok(terms.as_text(found));
    }
    terms.note_encoded(found, x);
    Ok(found)
}

/// The default that the node states for `values`.
fn default(node: &Node<'_>, terms: &mut Terms, values: Term) -> Result<Option<f64>> {
    if let Some(tensor) = node.vector(&["default_tensor"], terms)? {
        let one = terms.scalar(tensor).filter(|_| terms[tensor].is_text == terms[values].is_text);
        return one
            .map(Some)
            .ok_or_else(|| invalid("default_tensor must be one of its values' type"));
    }
    if terms[values].is_text {
        let text = node.attribute("default_string", AttributeType::String)?;
        text.map(|text| terms.draft().texts.code(&text.s)).transpose()
    } else if terms[values].element.is_float() {
        Ok(node.attribute("default_float", AttributeType::Float)?.map(|found| found.f.into()))
    } else {
        Ok(node.int("default_int64")?.map(|number| number as f64))
    }
}

/// Texts to their numbers, or numbers to their texts, as the input is.
fn either_way(node: &Node<'_>, terms: &mut Terms, texts: Term, numbers: Term) -> Result<Term> {
    match terms[node.input(0)?].is_text {
        true => translate(node, terms, texts, numbers),
        false => translate(node, terms, numbers, texts),
    }
}

fn label_encoder(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    if let Some(texts) = node.vector(&["classes_strings"], terms)? {
        let positions = terms.tabulate(&terms.shape(texts), Element::INT64, |at| at as f64)?;
        return either_way(node, terms, texts, positions);
    }
    let mut side = |side: &str| {
        let names = ["floats", "int64s", "strings", "tensor"].map(|form| format!("{side}_{form}"));
        required(node.vector(&names.each_ref().map(String::as_str), terms)?, &format!("{side}_*"))
    };
    let (keys, values) = (side("keys")?, side("values")?);
    translate(node, terms, keys, values)
}

fn mapper(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let mut side = |name| required(node.vector(&[name], terms)?, name);
    let (texts, numbers) = (side("cats_strings")?, side("cats_int64s")?);
    either_way(node, terms, texts, numbers)
}

fn imputer(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let x = node.input(0)?;
    let fills = node.vector(&["imputed_value_floats", "imputed_value_int64s"], terms)?;
    let fills = required(fills, "imputed_value_floats or imputed_value_int64s")?;
    let replaced = if terms[fills].element.is_float() {
        let found = node.attribute("replaced_value_float", AttributeType::Float)?;
        found.map_or(0.0, |found| found.f.into())
    } else {
        node.int("replaced_value_int64")?.unwrap_or(0) as f64
    };
    let (count, width) = (terms[fills].shape[0], terms[x].shape.last().copied().unwrap_or(1));
    if count != 1 && count != width {
        return Err(invalid(format!("it has {count} values for {width} columns")));
    }
    let is_missing =
        if replaced.is_nan() { terms.is_nan(x)? } else { terms.with_number(Equal, x, replaced)? };
    if terms.uniform(is_missing) == Some(0.0) {
        return Ok(x);
    }
    let fills = terms.with_element(fills, terms[x].element)?;
    terms.apply(Where, &[is_missing, fills, x])
}

fn binarizer(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (x, threshold) = (node.input(0)?, node.float("threshold")?.unwrap_or(0.0));
    let is_above = terms.with_number(Greater { or_equal: false }, x, threshold)?;
    terms.with_element(is_above, terms[x].element)
}
