//! The classes of a model of a table, and which result tells them.
//!
//! A label is the position of the largest score, looked up among the names. A client that has the scores finds it for
//! nothing, if the last result keeps their order. Otherwise a result is added: the position, or a score with its sign.

use ringfold_dialects::table::{Classes, LabelRule};
use ringfold_dialects::tensor::Operation::*;
use ringfold_dialects::tensor::axis;
use ringfold_ir::Result;

use crate::terms::{Form, Term, Terms};

/// What a label tells of a model's results.
#[derive(Default)]
pub(crate) struct Reading {
    pub classes: Option<Classes>,
    /// A result that goes after the others, in the label's place.
    pub added: Option<Term>,
}

/// How the output `label` is read from the other `results`, or from itself if it is the last of them.
pub(crate) fn read(
    terms: &mut Terms,
    label: Term,
    results: &[Term],
    has_scores: bool,
) -> Result<Reading> {
    let Some((best, scores, mut classes)) = parts(terms, label) else {
        return Ok(Reading::default());
    };
    let elected = terms.draft().elected.iter().find(|own| own.0 == best).map(|own| own.1);
    let (rule, added) = match (results.last(), elected) {
        (Some(&last), _) if last == label => {
            let counts = classes.names.iter().zip(0..).all(|(name, at)| name.as_u64() == Some(at));
            (counts.then_some(LabelRule::Position), None)
        }
        (_, Some(Some(sign))) if has_scores => (Some(LabelRule::Sign), Some(sign)),
        (Some(&last), None) if has_scores => (rule(terms, last, scores), None),
        _ => {
            let rows = terms[best].shape.iter().product();
            (Some(LabelRule::Position), Some(terms.reshape(best, &[rows])?))
        }
    };
    classes.rule = rule.unwrap_or(classes.rule);
    Ok(Reading { classes: rule.map(|_| classes), added })
}

/// `term` before it was reshaped or cast.
fn uncast(terms: &Terms, mut term: Term) -> Term {
    while let Form::Apply(Reshape { .. } | Round { .. }, operands) = &terms[term].form {
        term = operands[0];
    }
    term
}

/// The position of the class that `label` names, the scores that give it, and the classes.
fn parts(terms: &Terms, label: Term) -> Option<(Term, Term, Classes)> {
    let found = uncast(terms, label);
    let (best, table) = match &terms[found].form {
        Form::Apply(Take { .. }, operands) => (uncast(terms, operands[1]), Some(operands[0])),
        _ => (found, None),
    };
    let Form::Apply(ArgSort { axis: along, descending: true, count: Some(1) }, operands) =
        &terms[best].form
    else {
        return None;
    };
    let (scores, count) = (operands[0], width(terms, operands[0]));
    let texts = &terms.table.as_ref()?.texts;
    let names: Vec<_> = match table {
        None if count <= MOST_NUMBERED => (0..count).map(Into::into).collect(),
        Some(own) if terms[own].is_text => {
            terms.known(own)?.iter().map(|&code| texts.text(code).into()).collect()
        }
        _ => {
            let whole = |&name: &f64| (name.fract() == 0.0).then(|| (name as i64).into());
            terms.known(table?)?.iter().map(whole).collect::<Option<_>>()?
        }
    };
    let classes = Classes { names, rule: LabelRule::Position };
    (is_last(terms, scores, *along) && classes.names.len() == count)
        .then_some((best, scores, classes))
}

/// The most classes that are listed without a table of their names in the file.
const MOST_NUMBERED: usize = 1 << 16;

fn width(terms: &Terms, term: Term) -> usize {
    terms[term].shape.last().copied().unwrap_or(1)
}

fn is_last(terms: &Terms, term: Term, along: i64) -> bool {
    axis(along, terms.rank(term)).is_some_and(|own| own + 1 == terms.rank(term))
}

/// `term`, and the terms that it comes from by steps that keep the order within each row.
fn ordered_alike(terms: &Terms, term: Term) -> Vec<Term> {
    let earlier = |&term: &Term| {
        let Form::Apply(operation, operands) = &terms[term].form else { return None };
        let is_shared = || width(terms, operands[1]) == 1;
        let keeps_order = match operation {
            Reshape { .. } | Sigmoid | Exp => true,
            Softmax { axis } | LogSoftmax { axis } => is_last(terms, term, *axis),
            Normalize { axes, .. } => matches!(axes[..], [axis] if is_last(terms, term, axis)),
            Add | Subtract => is_shared(),
            Multiply | Divide => is_shared() && terms[operands[1]].nonnegative,
            _ => false,
        };
        (keeps_order && width(terms, operands[0]) == width(terms, term)).then_some(operands[0])
    };
    std::iter::successors(Some(term), earlier).collect()
}

/// How the result `last` shows which of `scores` is the largest.
fn rule(terms: &Terms, last: Term, scores: Term) -> Option<LabelRule> {
    if ordered_alike(terms, last).last() == ordered_alike(terms, scores).last() {
        return Some(LabelRule::Largest);
    }
    // A linear model of two classes has opposite scores, and may give only the second.
    let (Form::Apply(Take { .. }, taken), Form::Apply(Linear, operands)) =
        (&terms[last].form, &terms[scores].form)
    else {
        return None;
    };
    let is_mirrored = |&weights: &Term| {
        terms.known(weights).is_some_and(|all| {
            let (first, second) = all.split_at(all.len() / 2);
            first.iter().map(|x| -x).eq(second.iter().copied())
        })
    };
    let is_second = taken[0] == scores && terms.scalar(taken[1]) == Some(1.0);
    let is_sign = is_second && width(terms, scores) == 2 && width(terms, last) == 1;
    (is_sign && operands[1..].iter().all(is_mirrored)).then_some(LabelRule::Sign)
}
