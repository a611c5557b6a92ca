//! Products and sums of linear maps, taken loop by loop.
//!
//! A nest reads one tensor of weights. Where two maps have theirs, small ones are written into the factors first.

use ringfold_dialects::tiles::{Loop, MOST_JOINED, Nest, Span, Term};
use rustc_hash::FxHashMap;

use super::Linear;

/// The most terms that take their weights as factors, and the most multiplications of one product of loops.
const MOST_WRITTEN: f64 = (1 << 18) as f64;
const MOST_WORK: usize = 1 << 24;
/// Weights with this share of zeros, or with no more sizes than this, may need few diagonals or none.
const SPARSE_SHARE: f64 = 1.0 / 3.0;
const FEW_SIZES: usize = 4;

impl Linear {
    /// The same map with factors in the place of its weights, if those are known and few.
    fn written_out(&self) -> Option<Self> {
        let Some((_, known)) = &self.weights else { return Some(self.clone()) };
        let (weighted, mut loops): (Vec<_>, Vec<_>) =
            self.nest.loops.iter().cloned().partition(Loop::is_weighted);
        (Nest::new(weighted.clone()).products() <= MOST_WRITTEN).then_some(())?;
        let (weights, mut joined) =
            (known.as_ref()?.as_standard_layout(), Loop::joined(&weighted)?);
        let weights = weights.as_slice()?;
        let written = |term: &Term| {
            Some(Term {
                weight: 0,
                factor: term.factor * weights.get(term.weight as usize)?,
                ..*term
            })
        };
        joined.terms = summed(joined.terms.iter().map(written).collect::<Option<_>>()?).into();
        loops.push(joined);
        let nest = Nest { factor: self.nest.factor, ..Nest::new(loops) };
        Some(Self { nest, weights: None, is_pruned: self.is_pruned }.pruned())
    }

    /// The same map, written out if its weights have a pattern that kernels can use, as a mask or a box filter has.
    pub(super) fn simplified(self) -> Self {
        let known = self.weights.as_ref().and_then(|(_, known)| known.as_ref());
        let has_pattern =
            known.filter(|it| it.len() as f64 <= MOST_WRITTEN).is_some_and(|weights| {
                let mut sizes = Vec::new();
                for size in weights.iter().map(|weight| weight.abs()) {
                    sizes.extend(
                        (sizes.len() <= FEW_SIZES && !sizes.contains(&size)).then_some(size),
                    );
                }
                let zeros = weights.iter().filter(|&&weight| weight == 0.0).count();
                sizes.len() <= FEW_SIZES || zeros as f64 >= SPARSE_SHARE * weights.len() as f64
            });
        has_pattern.then(|| self.written_out()).flatten().unwrap_or(self)
    }

    /// This map applied after `inner`, unless that takes more than `limit` multiply-adds, or too long to work out.
    pub(crate) fn after(&self, inner: &Self, limit: f64) -> Option<Self> {
        let is_pruned = self.is_pruned || inner.is_pruned;
        let (outer, inner) = match self.weights.is_some() && inner.weights.is_some() {
            true => (self.written_out()?, inner.written_out()?),
            false => (self.clone(), inner.clone()),
        };
        let nest =
            product(&outer.nest, &inner.nest, limit).filter(|nest| nest.products() <= limit)?;
        let is_pruned = is_pruned || outer.is_pruned || inner.is_pruned;
        Some(Self { nest, weights: outer.weights.or(inner.weights), is_pruned })
    }

    /// The sum of two maps between the same tensors, if they differ only in loops that are small.
    pub(crate) fn plus(&self, other: &Self) -> Option<Self> {
        let (a, b) = (self.written_out()?, other.written_out()?);
        let (mut loops, left): (Vec<_>, Vec<_>) = a
            .nest
            .loops
            .iter()
            .cloned()
            .partition(|it| b.nest.loops.contains(it) && !it.outs.is_empty());
        let right = Vec::from_iter(b.nest.loops.iter().filter(|it| !loops.contains(it)).cloned());
        let sizes = [&left, &right].map(|loops| Nest::new(loops.clone()).products());
        (sizes[0] + sizes[1] <= MOST_WRITTEN).then_some(())?;
        let (left, right) = (Loop::joined(&left)?, Loop::joined(&right)?);
        let scaled = |own: &Loop, by: f64| {
            Vec::from_iter(own.terms.iter().map(|&it| Term { factor: it.factor * by, ..it }))
        };
        let terms = [scaled(&left, a.nest.factor), scaled(&right, b.nest.factor)].concat();
        loops.push(Loop::new(left.outs, left.ins, summed(terms)));
        Some(
            Self { nest: Nest::new(loops), weights: None, is_pruned: a.is_pruned || b.is_pruned }
                .pruned(),
        )
    }

    /// Whether each element of the result is a multiple of the same element of the operand.
    pub(crate) fn is_diagonal(&self) -> bool {
        let nest = &self.nest;
        self.weights.is_none()
            && nest.inputs() == nest.outputs()
            && nest.loops.iter().all(|own| own.terms.iter().all(|term| term.out == term.from))
    }

    /// The coefficient of every product, if all have the same.
    pub(crate) fn common_factor(&self) -> Option<f64> {
        self.weights.is_none().then_some(())?;
        self.nest.loops.iter().try_fold(self.nest.factor, |factor, own| {
            let first = own.terms.first()?.factor;
            own.terms.iter().all(|term| term.factor == first).then_some(factor * first)
        })
    }

    /// Whether no element of the result is a sum.
    pub(crate) fn only_picks(&self) -> bool {
        self.nest.loops.iter().all(|own| own.rows().all(|row| row.len() == 1))
    }

    /// The same map divided by `factor`.
    pub(crate) fn over(&self, factor: f64) -> Self {
        Self {
            nest: Nest { factor: self.nest.factor / factor, loops: self.nest.loops.clone() },
            ..self.clone()
        }
    }

    /// The same map times `factor`.
    pub(crate) fn times(&self, factor: f64) -> Self {
        Self {
            nest: Nest { factor: self.nest.factor * factor, loops: self.nest.loops.clone() },
            ..self.clone()
        }
    }
}

/// `nest`, in which no two terms of a loop go between the same elements with the same weight.
pub(super) fn without_repeats(mut nest: Nest) -> Nest {
    nest.loops.iter_mut().for_each(|own| own.terms = summed(own.terms.to_vec()).into());
    nest
}

/// `terms` in order, with those that differ only in their factors added up.
fn summed(mut terms: Vec<Term>) -> Vec<Term> {
    let key = |term: &Term| (term.out, term.from, term.weight);
    terms.sort_by_key(key);
    let sum = |run: &[Term]| Term { factor: run.iter().map(|term| term.factor).sum(), ..run[0] };
    terms.chunk_by(|a, b| key(a) == key(b)).map(sum).collect()
}

/// `loops`, with each that only carries one axis along cut at those of `strides` that divide its `side`.
fn cut(loops: &[Loop], side: fn(&Loop) -> &Vec<Span>, strides: &[usize]) -> Vec<Loop> {
    let mut pieces = Vec::new();
    for own in loops {
        let is_plain = |out: Span, from: Span| {
            out.extent == from.extent && *own == Loop::along(Some(out), Some(from), None)
        };
        let (mut out, mut from) = match (&own.outs[..], &own.ins[..]) {
            (&[out], &[from]) if is_plain(out, from) => (out, from),
            _ => {
                pieces.push(own.clone());
                continue;
            }
        };
        let mut middle = side(own)[0];
        for &stride in strides {
            let extent = stride / middle.stride;
            if stride.is_multiple_of(middle.stride)
                && (2..middle.extent).contains(&extent)
                && middle.extent.is_multiple_of(extent)
            {
                pieces.push(Loop::along(
                    Some(Span { extent, ..out }),
                    Some(Span { extent, ..from }),
                    None,
                ));
                [out, from, middle] = [out, from, middle]
                    .map(|it| Span { stride: it.stride * extent, extent: it.extent / extent });
            }
        }
        pieces.push(Loop::along(Some(out), Some(from), None));
    }
    pieces
}

/// `outer` after `inner`. Loops that share an axis of the tensor between them become one.
fn product(outer: &Nest, inner: &Nest, limit: f64) -> Option<Nest> {
    let strides = |loops: &[Loop], side: fn(&Loop) -> &Vec<Span>| {
        let mut strides = Vec::from_iter(loops.iter().flat_map(side).map(|span| span.stride));
        strides.sort_unstable();
        strides
    };
    let mut inners = cut(&inner.loops, |own| &own.outs, &strides(&outer.loops, |own| &own.ins));
    let mut outers = cut(&outer.loops, |own| &own.ins, &strides(&inner.loops, |own| &own.outs));
    let meet = |outer: &Loop, inner: &Loop| {
        outer.ins.iter().any(|a| inner.outs.iter().any(|&b| a.meets(b)))
    };
    let mut loops = Vec::new();
    while let Some(first) = outers.pop() {
        let (mut above, mut below) = (vec![first], Vec::new());
        loop {
            below.extend(
                inners.extract_if(.., |inner| above.iter().any(|outer| meet(outer, inner))),
            );
            let known = above.len();
            above.extend(
                outers.extract_if(.., |outer| below.iter().any(|inner| meet(outer, inner))),
            );
            if above.len() == known {
                break;
            }
        }
        loops.push(product_of_loops(&Loop::joined(&above)?, &Loop::joined(&below)?, limit)?);
    }
    Some(Nest { factor: outer.factor * inner.factor, ..Nest::new(loops.into_iter().chain(inners)) })
}

fn product_of_loops(outer: &Loop, inner: &Loop, limit: f64) -> Option<Loop> {
    let rows: FxHashMap<u32, &[Term]> = inner.rows().map(|row| (row[0].out, row)).collect();
    let row = |term: &Term| rows.get(&term.from).copied().unwrap_or_default();
    (outer.terms.iter().map(|term| row(term).len()).sum::<usize>() <= MOST_WORK).then_some(())?;
    let mut terms = Vec::new();
    for above in outer.rows() {
        let through = |&term: &Term| {
            row(&term).iter().map(move |&below| Term {
                out: term.out,
                from: below.from,
                ..term.with(below)
            })
        };
        terms.extend(summed(above.iter().flat_map(through).collect()));
        (terms.len() as f64 <= limit.min(MOST_JOINED as f64)).then_some(())?;
    }
    Some(Loop::new(outer.outs.clone(), inner.ins.clone(), terms))
}
