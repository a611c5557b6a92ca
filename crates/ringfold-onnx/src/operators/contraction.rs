//! Matrix products.

use ringfold_dialects::tensor::Operation::{Add, Linear, Matmul, Sum};
use ringfold_ir::Result;

use super::Rule::{Direct, One};
use super::{MANY, Operator, operator};
use crate::node::{Node, required};
use crate::proto::AttributeType;
use crate::terms::{Term, Terms};
use crate::{invalid, printable, unsupported};

pub(super) const OPERATORS: &[Operator] = &[
    operator("MatMul", 2, &[], Direct(|_| Ok(Matmul))),
    operator("Gemm", 3, &["alpha", "beta", "transA", "transB"], One(gemm)),
    operator("Einsum", MANY, &["equation"], One(einsum)),
];

fn gemm(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    if terms.rank(b) != 2 {
        return Err(invalid(format!("B must be a matrix, not of the shape {:?}", terms[b].shape)));
    }
    let mut order: Vec<_> = (0..terms.rank(a)).collect();
    if let (true, [.., rows, columns]) = (node.flag("transA", false)?, &mut order[..]) {
        std::mem::swap(rows, columns);
    }
    let value = terms.permute(a, &order)?;
    let weight = terms.scale(b, node.float("alpha")?.unwrap_or(1.0))?;
    let beta = node.float("beta")?.unwrap_or(1.0);
    let bias = node.optional(2).filter(|_| beta != 0.0);
    let bias = bias.map(|bias| terms.scale(bias, beta)).transpose()?;
    if node.flag("transB", false)? {
        return terms.apply(Linear, &[value, weight].into_iter().chain(bias).collect::<Vec<_>>());
    }
    let product = terms.apply(Matmul, &[value, weight])?;
    bias.map_or(Ok(product), |bias| terms.apply(Add, &[product, bias]))
}

/// A tensor with a label for each axis. The axes of an ellipsis are numbered from the last, below every letter.
struct Labelled {
    term: Term,
    labels: Vec<u8>,
}

fn labels(text: &str, hidden: usize) -> Vec<u8> {
    match text.split_once("...") {
        Some((head, tail)) => {
            head.bytes().chain((0..hidden as u8).rev()).chain(tail.bytes()).collect()
        }
        None => text.bytes().collect(),
    }
}

fn einsum(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    let equation = required(node.attribute("equation", AttributeType::String)?, "equation")?;
    let equation = String::from_utf8_lossy(&equation.s).replace(' ', "");
    let refusal = |why| format!("the equation \"{}\" {why}", printable(&equation));
    let (sources, target) = equation.split_once("->").unzip();
    let (sources, inputs) = (sources.unwrap_or(&equation), node.all()?);
    let letters = |text: &str| text.replacen("...", "", 1);
    let is_plain = |text| letters(text).bytes().all(|byte| byte.is_ascii_alphabetic());
    if sources.split(',').count() != inputs.len() || !sources.split(',').chain(target).all(is_plain)
    {
        return Err(invalid(refusal("does not fit its inputs")));
    }
    let repeats = |labels: &[u8]| (1..labels.len()).any(|end| labels[..end].contains(&labels[end]));
    let (mut operands, mut most_hidden, mut counts) = (Vec::new(), 0, [0_usize; 128]);
    for (text, &term) in sources.split(',').zip(&inputs) {
        let hidden = terms.rank(term).saturating_sub(letters(text).len());
        let labels = labels(text, hidden);
        if labels.len() != terms.rank(term) {
            return Err(invalid(refusal("does not fit its inputs")));
        }
        if repeats(&labels) {
            return Err(unsupported(refusal("takes a diagonal, which is not supported")));
        }
        most_hidden = most_hidden.max(hidden);
        labels.iter().for_each(|&label| counts[usize::from(label)] += 1);
        operands.push(Labelled { term, labels });
    }
    let single = (b'A'..=b'z').filter(|&label| counts[usize::from(label)] == 1);
    let implied = || labels("...", most_hidden).into_iter().chain(single).collect();
    let target = target.map_or_else(implied, |text| labels(text, most_hidden));
    if repeats(&target) || target.iter().any(|&label| counts[usize::from(label)] == 0) {
        return Err(invalid(refusal("has a result that its inputs cannot give")));
    }

    // From here on, a count is the number of later operands, and of the result, that have the label.
    target.iter().for_each(|&label| counts[usize::from(label)] += 1);
    let mut held: Option<Labelled> = None;
    for next in operands {
        next.labels.iter().for_each(|&label| counts[usize::from(label)] -= 1);
        let is_wanted = |label: u8| counts[usize::from(label)] > 0;
        let is_shared = |label| held.as_ref().is_some_and(|held| held.labels.contains(&label));
        let next = next.summed(terms, |label| is_wanted(label) || is_shared(label))?;
        held = Some(match held {
            Some(held) => held.times(&next, terms, is_wanted)?,
            None => next,
        });
    }
    required(held, "input 0")?.ordered(terms, &target)
}

impl Labelled {
    fn axis(&self, label: u8) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    fn ordered(&self, terms: &mut Terms, order: &[u8]) -> Result<Term> {
        let axes: Vec<_> = order.iter().filter_map(|&label| self.axis(label)).collect();
        terms.permute(self.term, &axes)
    }

    fn summed(self, terms: &mut Terms, keep: impl Fn(u8) -> bool) -> Result<Self> {
        let axes: Vec<_> = (0..)
            .zip(&self.labels)
            .filter(|(_, label)| !keep(**label))
            .map(|(axis, _)| axis)
            .collect();
        if axes.is_empty() {
            return Ok(self);
        }
        let term = terms.apply(Sum { axes, keepdims: false }, &[self.term])?;
        Ok(Self { term, labels: self.labels.into_iter().filter(|&label| keep(label)).collect() })
    }

    /// One batched matrix product, which sums over the shared labels that are not wanted later.
    fn times(
        &self,
        other: &Self,
        terms: &mut Terms,
        is_wanted: impl Fn(u8) -> bool,
    ) -> Result<Self> {
        let (shared, rows): (Vec<u8>, Vec<u8>) =
            self.labels.iter().partition(|label| other.labels.contains(label));
        let (batch, inner): (Vec<u8>, Vec<u8>) =
            shared.iter().partition(|&&label| is_wanted(label));
        let columns: Vec<u8> =
            other.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let extent = |label: &u8| {
            let own = |side: &Self| side.axis(*label).map(|axis| terms[side.term].shape[axis]);
            own(self).into_iter().chain(own(other)).find(|&extent| extent != 1).unwrap_or(1)
        };
        let [batch, rows, inner, columns] = [batch, rows, inner, columns].map(|labels| {
            let shape: Vec<_> = labels.iter().map(extent).collect();
            (labels, shape)
        });
        let mut matrices = Vec::new();
        for (side, groups) in [(self, [&batch, &rows, &inner]), (other, [&batch, &inner, &columns])]
        {
            let term = side.ordered(terms, &groups.map(|group| &group.0[..]).concat())?;
            let term = terms.broadcast(term, &groups.map(|group| &group.1[..]).concat())?;
            matrices.push(terms.reshape(term, &groups.map(|group| group.1.iter().product()))?);
        }
        let product = terms.apply(Matmul, &matrices)?;
        let term = terms.reshape(product, &[batch.1, rows.1, columns.1].concat())?;
        Ok(Self { term, labels: [batch.0, rows.0, columns.0].concat() })
    }
}
