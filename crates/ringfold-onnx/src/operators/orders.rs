//! Operators that jump: tests, logic, rounding and ranks. On constants the first three are exact, whatever the size.

use ringfold_dialects::element::Element;
use ringfold_dialects::tensor::Operation::*;
use ringfold_dialects::tensor::RoundMode::{self, Down, Nearest, TowardsZero, Up};
use ringfold_ir::Result;

use super::Rule::{One, Several};
use super::{Operator, operator};
use crate::invalid;
use crate::node::{Node, required};
use crate::terms::{Form, Term, Terms};

pub(super) const OPERATORS: &[Operator] = &[
    operator("Greater GreaterOrEqual Less LessOrEqual", 2, &[], One(compare)),
    operator("Equal", 2, &[], One(equal)),
    operator("And Or Xor", 2, &[], One(logic)),
    operator("Not", 1, &[], One(|n, t| truth(t, n.input(0)?).and_then(|x| not(t, x)))),
    operator("Floor", 1, &[], One(|n, t| t.apply(Round { mode: Down }, &[n.input(0)?]))),
    operator("Ceil", 1, &[], One(|n, t| t.apply(Round { mode: Up }, &[n.input(0)?]))),
    operator("Round", 1, &[], One(|n, t| t.apply(Round { mode: Nearest }, &[n.input(0)?]))),
    operator("Sign", 1, &[], One(|n, t| t.apply(Sign, &[n.input(0)?]))),
    operator("Div", 2, &[], One(divide)),
    operator("Mod", 2, &["fmod"], One(remainder)),
    operator("ArgMax ArgMin", 1, &["axis", "keepdims", "select_last_index"], One(position)),
    operator("TopK", 2, &["axis", "k", "largest", "sorted"], Several(top)),
];

fn compare(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (mut pair, name) = (node.operands()?, &node.proto.op_type);
    if name.starts_with("Less") {
        pair.reverse();
    }
    terms.check_ties(pair)?;
    terms.apply(Greater { or_equal: name.ends_with("OrEqual") }, &pair)
}

fn are_known(terms: &Terms, pair: [Term; 2]) -> bool {
    pair.iter().all(|&side| terms.known(side).is_some())
}

fn equal(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let pair = node.operands()?;
    if are_known(terms, pair) && !pair.iter().any(|&side| terms[side].is_text) {
        terms.check_ties(pair)?;
        return terms.combine(pair, Element::Boolean, |[a, b]| (a == b).into());
    }
    terms.apply(Equal, &pair)
}

fn not(terms: &mut Terms, x: Term) -> Result<Term> {
    let one = terms.constant(&[], Element::Boolean, [1.0])?;
    terms.apply(Subtract, &[one, x])
}

/// Whether each element of `x` is other than 0.
pub(super) fn truth(terms: &mut Terms, x: Term) -> Result<Term> {
    if terms[x].element == Element::Boolean {
        return Ok(x);
    }
    // A sum of calibrated probabilities is no whole number, as a test for equality would need.
    if terms.table.is_some() && terms[x].nonnegative && terms[x].element.is_float() {
        return terms.with_number(Greater { or_equal: false }, x, 0.0);
    }
    let is_zero = terms.with_number(Equal, x, 0.0)?;
    not(terms, is_zero)
}

/// Each is a product whose interval shows that it stays within [0, 1].
fn logic(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let pair = [truth(terms, node.input(0)?)?, truth(terms, node.input(1)?)?];
    match node.proto.op_type.as_str() {
        "And" => terms.apply(Multiply, &pair),
        "Or" => {
            let opposites = [not(terms, pair[0])?, not(terms, pair[1])?];
            let neither = terms.apply(Multiply, &opposites)?;
            not(terms, neither)
        }
        _ => {
            let difference = terms.apply(Subtract, &pair)?;
            terms.apply(Multiply, &[difference; 2])
        }
    }
}

fn quotient(terms: &mut Terms, pair: [Term; 2], mode: RoundMode) -> Result<Term> {
    let exact = terms.apply(Divide, &pair)?;
    terms.apply(Round { mode }, &[exact])
}

fn divide(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let pair = node.operands()?;
    match terms[pair[0]].element.is_float() || are_known(terms, pair) {
        true => terms.apply(Divide, &pair),
        false => quotient(terms, pair, TowardsZero),
    }
}

fn remainder(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (pair, truncates) = (node.operands()?, node.flag("fmod", false)?);
    if !are_known(terms, pair) {
        let count = quotient(terms, pair, if truncates { TowardsZero } else { Down })?;
        let taken = terms.apply(Multiply, &[count, pair[1]])?;
        return terms.apply(Subtract, &[pair[0], taken]);
    }
    pair.iter().try_for_each(|&side| terms.check_exact(side))?;
    // Without `fmod` it has the sign of the divisor. Adding that only where needed keeps a small dividend exact.
    terms.combine(pair, terms[pair[0]].element, |[a, b]| match a % b {
        rest if !truncates && rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
        rest => rest,
    })
}

fn position(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let mut x = node.input(0)?;
    let (axis, mut shape) = (node.axis(0, terms.rank(x))?, terms.shape(x));
    let (takes_last, descending) =
        (node.flag("select_last_index", false)?, node.proto.op_type == "ArgMax");
    if takes_last {
        x = terms.apply(Slice { axis: axis as i64, start: None, stop: None, step: -1 }, &[x])?;
    }
    let mut found = terms.apply(ArgSort { axis: axis as i64, descending, count: Some(1) }, &[x])?;
    if takes_last {
        let last = terms.constant(&[], Element::INT64, [shape[axis] as f64 - 1.0])?;
        found = terms.apply(Subtract, &[last, found])?;
    }
    if !node.flag("keepdims", true)? {
        shape.remove(axis);
        found = terms.reshape(found, &shape)?;
    }
    Ok(terms.as_label(found))
}

fn top(node: &Node<'_>, terms: &mut Terms) -> Result<Vec<Term>> {
    let (x, descending) = (node.input(0)?, node.flag("largest", true)?);
    let axis = node.axis(-1, terms.rank(x))?;
    let asked = required(node.scalar(1, terms)?.map(|k| k as i64).or(node.int("k")?), "k")?;
    let extent = terms[x].shape[axis];
    let count = usize::try_from(asked).ok().filter(|&count| count <= extent);
    let count =
        count.ok_or_else(|| invalid(format!("it cannot take {asked} of {extent} elements")))?;
    // Nearest neighbours are found by their squared distances, since a root is hard to make exact enough near 0.
    let squares = match &terms[x].form {
        Form::Apply(Sqrt, operands) if terms.table.is_some() => Some(operands[0]),
        _ => None,
    };
    let x = squares.unwrap_or(x);
    let sorted = terms.apply(Sort { axis: axis as i64, descending }, &[x])?;
    let best = terms.slice(sorted, axis, 0, count)?;
    let positions = ArgSort { axis: axis as i64, descending, count: Some(count) };
    let best = if squares.is_some() { terms.apply(Sqrt, &[best])? } else { best };
    Ok(vec![best, terms.apply(positions, &[x])?])
}
