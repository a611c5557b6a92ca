//! Einstein's notation as batched matrix products.
//!
//! Each operand first loses its repeated labels, by a diagonal, and the labels that nothing else has, by a sum. Then
//! the two operands whose product is smallest are contracted, again and again, as in `numpy.einsum_path`'s greedy order.

use ringfold_ir::Result;

use crate::tensor::Operation::*;
use crate::tensor::recipe::{Recipe, Step, misfit};

/// NumPy's limit.
const MAX_OPERANDS: usize = 64;

/// A tensor with a label for each axis. The axes of an ellipsis are numbered from the last, below every letter.
struct Labelled {
    step: Step,
    labels: Vec<u8>,
}

/// The extent of each label.
type Extents = [usize; 128];

fn labels(text: &str, hidden: usize) -> Vec<u8> {
    match text.split_once("...") {
        Some((head, tail)) => {
            head.bytes().chain((0..hidden as u8).rev()).chain(tail.bytes()).collect()
        }
        None => text.bytes().collect(),
    }
}

fn sizes(labels: &[u8], extents: &Extents) -> Vec<usize> {
    labels.iter().map(|&label| extents[usize::from(label)]).collect()
}

pub(crate) fn einsum(r: &Recipe, equation: String) -> Result<Step> {
    let (mut parts, target, extents) = parse(r, &equation.replace(' ', ""))?;
    let is_wanted = |parts: &[Labelled], except: [usize; 2], label: &u8| {
        let mut others = parts.iter().enumerate().filter(|other| !except.contains(&other.0));
        target.contains(label) || others.any(|other| other.1.labels.contains(label))
    };
    for index in 0..parts.len() {
        let part = parts[index].diagonal(r)?;
        parts[index] = part.summed(r, |label| is_wanted(&parts, [index; 2], label))?;
    }
    let size = |parts: &[Labelled], [a, b]: [usize; 2]| {
        let mut kept = [&parts[a].labels[..], &parts[b].labels].concat();
        kept.sort_unstable();
        kept.dedup();
        kept.retain(|label| is_wanted(parts, [a, b], label));
        sizes(&kept, &extents).into_iter().fold(1, usize::saturating_mul)
    };
    let pairs = |count| (0..count).flat_map(|b| (0..b).map(move |a| [a, b]));
    while let Some([a, b]) = pairs(parts.len()).min_by_key(|&pair| size(&parts, pair)) {
        let is_wanted = |label: &u8| is_wanted(&parts, [a, b], label);
        parts[a] = parts[a].times(r, &parts[b], &extents, is_wanted)?;
        parts.remove(b);
    }
    r.reshape(parts[0].ordered(r, &target)?, &sizes(&target, &extents))
}

/// The operands without their axes of extent 1, which only broadcast; the labels of the result; and all extents.
fn parse(r: &Recipe, equation: &str) -> Result<(Vec<Labelled>, Vec<u8>, Extents)> {
    let shown: String = equation.escape_debug().take(100).collect();
    let refuse = |why: &str| misfit(format!("the equation \"{shown}\" {why}"));
    let (sources, target) = equation.split_once("->").unzip();
    let sources = Vec::from_iter(sources.unwrap_or(equation).split(','));
    let steps = Vec::from_iter((0..).map_while(|index| r.optional(index)));
    let letters = |text: &str| text.replacen("...", "", 1);
    let is_plain = |text| letters(text).bytes().all(|byte| byte.is_ascii_alphabetic());
    if steps.len() > MAX_OPERANDS {
        return refuse(&format!("passes the limit of {MAX_OPERANDS} operands"));
    }
    if sources.len() != steps.len() || !sources.iter().copied().chain(target).all(is_plain) {
        return refuse("does not fit its operands");
    }
    let (mut parts, mut most_hidden, mut counts, mut extents) = (Vec::new(), 0, [0; 128], [1; 128]);
    for (text, step) in sources.into_iter().zip(steps) {
        let shape = r.shape(step);
        let hidden = shape.len().saturating_sub(letters(text).len());
        let mut labels = labels(text, hidden);
        if labels.len() != shape.len() {
            return refuse("does not fit its operands");
        }
        most_hidden = most_hidden.max(hidden);
        for (&label, &extent) in labels.iter().zip(&shape) {
            let held = &mut extents[usize::from(label)];
            let is_square = labels.iter().zip(&shape).all(|it| *it.0 != label || *it.1 == extent);
            if !is_square || extent != 1 && *held != 1 && *held != extent {
                return refuse("gives one label to axes of different extents");
            }
            *held = if extent == 1 { *held } else { extent };
            counts[usize::from(label)] += 1;
        }
        let mut own = shape.iter();
        labels.retain(|_| own.next() != Some(&1));
        parts.push(Labelled { step: r.reshape(step, &sizes(&labels, &extents))?, labels });
    }
    let single = (b'A'..=b'z').filter(|&label| counts[usize::from(label)] == 1);
    let implied = || labels("...", most_hidden).into_iter().chain(single).collect();
    let target: Vec<u8> = target.map_or_else(implied, |text| labels(text, most_hidden));
    if !target.iter().all(|&label| std::mem::take(&mut counts[usize::from(label)]) > 0) {
        return refuse("has a result that its operands cannot give");
    }
    Ok((parts, target, extents))
}

impl Labelled {
    /// Its axes in the order that their labels have in `order`.
    fn ordered(&self, r: &Recipe, order: &[u8]) -> Result<Step> {
        let axis = |label| self.labels.iter().position(|own| own == label);
        r.permute(self.step, &Vec::from_iter(order.iter().filter_map(axis)))
    }

    /// It with each label once. Two axes of extent `n` are joined, and every `n + 1`st element of that is taken.
    fn diagonal(&self, r: &Recipe) -> Result<Self> {
        let (mut step, mut labels) = (self.step, self.labels.clone());
        let repeat = |labels: &[u8]| {
            (0..labels.len())
                .find_map(|b| Some((labels[..b].iter().position(|&it| it == labels[b])?, b)))
        };
        while let Some((a, b)) = repeat(&labels) {
            let (shape, others) =
                (r.shape(step), (0..labels.len()).filter(|it| ![a, b].contains(it)));
            let order = Vec::from_iter(others.clone().chain([a, b]));
            let joined = others.clone().map(|axis| shape[axis]).chain([shape[a] * shape[a]]);
            step = r.reshape(r.permute(step, &order)?, &Vec::from_iter(joined))?;
            step = r.op(
                Slice { axis: -1, start: None, stop: None, step: shape[a] as i64 + 1 },
                &[step],
            )?;
            labels = others.chain([a]).map(|axis| labels[axis]).collect();
        }
        Ok(Self { step, labels })
    }

    fn summed(mut self, r: &Recipe, keep: impl Fn(&u8) -> bool) -> Result<Self> {
        let axes = Vec::from_iter((0..).zip(&self.labels).filter(|it| !keep(it.1)).map(|it| it.0));
        if !axes.is_empty() {
            self.step = r.op(Sum { axes, keepdims: false }, &[self.step])?;
            self.labels.retain(keep);
        }
        Ok(self)
    }

    /// One batched matrix product, which sums over the shared labels that are not wanted later.
    fn times(
        &self,
        r: &Recipe,
        other: &Self,
        extents: &Extents,
        is_wanted: impl Fn(&u8) -> bool,
    ) -> Result<Self> {
        let (shared, rows): (Vec<u8>, Vec<u8>) =
            self.labels.iter().partition(|label| other.labels.contains(label));
        let (batch, inner): (Vec<u8>, Vec<u8>) = shared.iter().partition(|label| is_wanted(label));
        let columns =
            Vec::from_iter(other.labels.iter().copied().filter(|it| !shared.contains(it)));
        let matrices = |side: &Self, groups: [&[u8]; 3]| {
            let shape = groups.map(|labels| sizes(labels, extents).iter().product());
            r.reshape(side.ordered(r, &groups.concat())?, &shape)
        };
        let factors = [
            matrices(self, [&batch, &rows, &inner])?,
            matrices(other, [&batch, &inner, &columns])?,
        ];
        let product = r.op(if inner.is_empty() { Multiply } else { Matmul }, &factors)?;
        let labels = [batch, rows, columns].concat();
        Ok(Self { step: r.reshape(product, &sizes(&labels, extents))?, labels })
    }
}
