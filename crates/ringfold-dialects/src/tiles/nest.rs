//! A linear map as a nest of independent loops, whose size follows its axes and not its multiply-adds.
//!
//! Each loop owns some axes of the result and of the operand, and lists terms. For every choice of one term from each
//! loop, with their offsets added up and their factors multiplied,
//! `result[out] += factor * weights[weight] * operand[from]`. A matrix product has three plain loops, and a convolution
//! has one for the taps along each axis. An irregular map is a single loop: a sparse matrix.

use std::sync::Arc;

use ringfold_ir::{Error, ErrorKind, Result, Tensor};

use super::evaluate::{Weights, evaluate};

/// The most terms that joining loops may give.
pub const MOST_JOINED: usize = 1 << 22;
/// The most loops of a nest in text, the most terms of all its runs, and the most multiply-adds.
const MOST_LOOPS: usize = 128;
const MOST_TERMS: usize = 1 << 26;
const MOST_PRODUCTS: f64 = (1_u64 << 40) as f64;

/// One axis of a row-major tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    /// The distance between neighbours along it.
    pub stride: usize,
    /// Its length.
    pub extent: usize,
}

impl Span {
    /// The axes of `shape`.
    pub fn all(shape: &[usize]) -> Vec<Self> {
        let span =
            |axis: usize| Self { stride: shape[axis + 1..].iter().product(), extent: shape[axis] };
        (0..shape.len()).map(span).collect()
    }

    /// The stride of the axis before it.
    pub fn end(self) -> usize {
        self.stride * self.extent
    }

    /// Whether the two share a digit of a row-major position.
    pub fn meets(self, other: Self) -> bool {
        self.stride.max(other.stride) < self.end().min(other.end())
    }

    /// The part of a row-major `position` that lies along it.
    pub fn share(self, position: usize) -> usize {
        position / self.stride % self.extent * self.stride
    }
}

/// One turn of a loop: row-major offsets in the result, the operand and the weights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    /// In the result.
    pub out: u32,
    /// In the operand.
    pub from: u32,
    /// In the weights.
    pub weight: u32,
    /// What the product is multiplied by.
    pub factor: f64,
}

impl Term {
    /// The term that changes nothing.
    pub const UNIT: Self = Self { out: 0, from: 0, weight: 0, factor: 1.0 };

    /// The term with these offsets.
    pub fn new(out: usize, from: usize, weight: usize, factor: f64) -> Self {
        Self { out: out as u32, from: from as u32, weight: weight as u32, factor }
    }

    /// This with a term of another loop.
    #[inline]
    pub fn with(self, other: Self) -> Self {
        Self {
            out: self.out.wrapping_add(other.out),
            from: self.from.wrapping_add(other.from),
            weight: self.weight.wrapping_add(other.weight),
            factor: self.factor * other.factor,
        }
    }

    fn offsets(self) -> [i64; 3] {
        [self.out, self.from, self.weight].map(i64::from)
    }
}

/// One loop of a [`Nest`].
#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    /// Its axes of the result.
    pub outs: Vec<Span>,
    /// Its axes of the operand.
    pub ins: Vec<Span>,
    /// In the order of the result.
    pub terms: Arc<[Term]>,
}

impl Loop {
    /// The loop over `terms`, which come in any order.
    pub fn new(
        outs: impl IntoIterator<Item = Span>,
        ins: impl IntoIterator<Item = Span>,
        terms: impl IntoIterator<Item = Term>,
    ) -> Self {
        let mut terms = Vec::from_iter(terms);
        terms.sort_by_key(|term| term.out);
        let is_axis = |span: &Span| span.extent > 1;
        let outs = outs.into_iter().filter(is_axis).collect();
        Self { outs, ins: ins.into_iter().filter(is_axis).collect(), terms: terms.into() }
    }

    /// The loop that counts along an axis of each tensor at once. It stands still on one that is absent or of length 1.
    pub fn along(out: Option<Span>, from: Option<Span>, weight: Option<Span>) -> Self {
        let spans = [out, from, weight].map(|span| span.filter(|span| span.extent > 1));
        let count = spans.iter().flatten().map(|span| span.extent).max().unwrap_or(1);
        let [o, f, w] = spans.map(|span| span.map_or(0, |span| span.stride));
        Self::new(out, from, (0..count).map(|it| Term::new(it * o, it * f, it * w, 1.0)))
    }

    /// One loop in the place of `loops`, unless it would have more than [`MOST_JOINED`] terms.
    pub fn joined<'a>(loops: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let loops = Vec::from_iter(loops);
        if let [only] = loops[..] {
            return Some(only.clone());
        }
        let count: f64 = loops.iter().map(|own| own.terms.len() as f64).product();
        let terms = |terms: Vec<Term>, own: &&Self| {
            terms.iter().flat_map(|held| own.terms.iter().map(|&term| held.with(term))).collect()
        };
        (count <= MOST_JOINED as f64).then(|| {
            Self::new(
                loops.iter().flat_map(|own| own.outs.clone()),
                loops.iter().flat_map(|own| own.ins.clone()),
                loops
                    .iter()
                    .filter(|_| count > 0.0)
                    .fold(vec![Term::UNIT; usize::from(count > 0.0)], terms),
            )
        })
    }

    /// The runs of terms that go to one element of the result.
    pub fn rows(&self) -> impl Iterator<Item = &[Term]> {
        self.terms.chunk_by(|a, b| a.out == b.out)
    }

    /// Whether its terms read different weights.
    pub fn is_weighted(&self) -> bool {
        self.terms.iter().any(|term| term.weight != 0)
    }

    /// The steps between its terms, if they are all alike and no term has a factor.
    pub fn steps(&self) -> Option<[i64; 3]> {
        let step =
            |pair: &[Term]| [0, 1, 2].map(|it| pair[1].offsets()[it] - pair[0].offsets()[it]);
        let first = self.terms.windows(2).next().map_or([0; 3], step);
        let is_even = self.terms.windows(2).all(|pair| step(pair) == first);
        (is_even && self.terms.iter().all(|term| term.factor == 1.0)).then_some(first)
    }

    fn parse(text: &str, tables: &mut std::slice::Iter<'_, Tensor>) -> Option<Self> {
        let numbers =
            |text: &str| text.split(':').map(|it| it.parse().ok()).collect::<Option<Vec<i64>>>();
        let span = |text: &str| {
            let [extent, stride] = numbers(text)?.try_into().ok()?;
            let size = |number: i64| u32::try_from(number).ok().filter(|&it| it > 0);
            Some(Span { stride: size(stride)? as usize, extent: size(extent)? as usize })
        };
        let (mut outs, mut ins, mut terms) = (Vec::new(), Vec::new(), None);
        let mut start = [0; 3];
        for word in text.split_whitespace() {
            match word.split_once('=').unwrap_or((word, "")) {
                ("out", spans) => outs = spans.split(',').map(span).collect::<Option<_>>()?,
                ("in", spans) => ins = spans.split(',').map(span).collect::<Option<_>>()?,
                ("start", offsets) => start = numbers(offsets)?.try_into().ok()?,
                ("run", run) => {
                    let [count, steps @ ..]: [i64; 4] = numbers(run)?.try_into().ok()?;
                    let term = |turn: i64| {
                        let [out, from, weight] = [0, 1, 2].map(|it| {
                            u32::try_from(steps[it].checked_mul(turn)?.checked_add(start[it])?).ok()
                        });
                        Some(Term { out: out?, from: from?, weight: weight?, factor: 1.0 })
                    };
                    (count >= 0).then_some(())?;
                    terms = Some((0..count).map(term).collect::<Option<Vec<_>>>()?);
                }
                ("table", "") => {
                    let table = tables.next().filter(|it| matches!(it.shape(), [_, 4]))?;
                    let offset =
                        |number: f64| Some(number as u32).filter(|&it| f64::from(it) == number);
                    let term = |row: ndarray::ArrayView1<'_, f64>| {
                        let [out, from, weight] = [0, 1, 2].map(|it| offset(row[it]));
                        Some(Term { out: out?, from: from?, weight: weight?, factor: row[3] })
                    };
                    terms = Some(table.rows().into_iter().map(term).collect::<Option<_>>()?);
                }
                _ => return None,
            }
        }
        Some(Self::new(outs, ins, terms?))
    }
}

/// A linear map between row-major tensors.
#[derive(Clone, Debug, PartialEq)]
pub struct Nest {
    /// Between them they own every axis of the result and of the operand, once.
    pub loops: Vec<Loop>,
    /// What every product is multiplied by.
    pub factor: f64,
}

impl Nest {
    /// The nest of `loops`, without those that do nothing.
    pub fn new(loops: impl IntoIterator<Item = Loop>) -> Self {
        let is_idle =
            |own: &Loop| own.outs.is_empty() && own.ins.is_empty() && *own.terms == [Term::UNIT];
        Self { loops: loops.into_iter().filter(|own| !is_idle(own)).collect(), factor: 1.0 }
    }

    /// The map that leaves a tensor of `shape` as it is.
    pub fn identity(shape: &[usize]) -> Self {
        Self::new(
            Span::all(shape).into_iter().map(|span| Loop::along(Some(span), Some(span), None)),
        )
    }

    /// The number of elements of the result.
    pub fn outputs(&self) -> usize {
        self.loops.iter().flat_map(|own| &own.outs).map(|span| span.extent).product()
    }

    /// The number of elements of the operand.
    pub fn inputs(&self) -> usize {
        self.loops.iter().flat_map(|own| &own.ins).map(|span| span.extent).product()
    }

    /// The number of multiply-adds.
    pub fn products(&self) -> f64 {
        self.loops.iter().map(|own| own.terms.len() as f64).product()
    }

    /// The map with its operand and its result exchanged.
    pub fn transposed(&self) -> Self {
        let turned = |own: &Loop| {
            let terms =
                own.terms.iter().map(|&term| Term { out: term.from, from: term.out, ..term });
            Loop::new(own.ins.clone(), own.outs.clone(), terms)
        };
        Self { loops: self.loops.iter().map(turned).collect(), factor: self.factor }
    }

    /// Refuses `weights` if some term reads past them.
    pub(super) fn check_weights(&self, weights: &Weights) -> Result<()> {
        let last =
            |own: &Loop| own.terms.iter().map(|term| u64::from(term.weight)).max().unwrap_or(0);
        let (needed, given) = (self.loops.iter().map(last).sum::<u64>() + 1, weights.count());
        match needed <= given as u64 {
            true => Ok(()),
            false => Err(refusal(format!("its loops read {needed} weights, and it has {given}"))),
        }
    }

    /// The result for the row-major `operand`.
    pub fn apply(&self, weights: &Weights, operand: &[f64]) -> Result<Vec<f64>> {
        self.check_weights(weights)?;
        if operand.len() != self.inputs() {
            let (needed, given) = (self.inputs(), operand.len());
            return Err(refusal(format!("its loops read {needed} elements, and it has {given}")));
        }
        let mut result = vec![0.0; self.outputs()];
        let scale = [Term { factor: self.factor, ..Term::UNIT }];
        let lists = self.loops.iter().map(|own| &*own.terms).chain([&scale[..]]);
        evaluate(lists.collect(), weights, operand, &mut result)?;
        Ok(result)
    }

    /// Its loops as text, and a table of `[out, from, weight, factor]` rows for each that is no even run.
    pub fn to_text(&self) -> (String, Vec<Tensor>) {
        let mut tables = Vec::new();
        let mut text = |own: &Loop| {
            let spans = |name: &str, spans: &[Span]| {
                let each = spans.iter().map(|span| format!("{}:{}", span.extent, span.stride));
                (!spans.is_empty()).then(|| format!("{name}={}", Vec::from_iter(each).join(",")))
            };
            let mut words =
                Vec::from_iter(spans("out", &own.outs).into_iter().chain(spans("in", &own.ins)));
            if let Some([out, from, weight]) = own.steps() {
                let start = own.terms.first().filter(|&&first| first != Term::UNIT);
                words.extend(start.map(|it| format!("start={}:{}:{}", it.out, it.from, it.weight)));
                words.push(format!("run={}:{out}:{from}:{weight}", own.terms.len()));
            } else {
                let number = |(row, column): (usize, usize)| {
                    let term = own.terms[row];
                    term.offsets().get(column).map_or(term.factor, |&offset| offset as f64)
                };
                tables.push(
                    ndarray::Array2::from_shape_fn((own.terms.len(), 4), number).into_dyn().into(),
                );
                words.push("table".into());
            }
            words.join(" ")
        };
        let text = Vec::from_iter(self.loops.iter().map(&mut text)).join("; ");
        (text, tables)
    }

    /// The nest that [`Nest::to_text`] describes, times `factor`.
    pub fn parse(text: &str, tables: &[Tensor], factor: f64) -> Result<Self> {
        let run = |word: &str| word.strip_prefix("run=")?.split(':').next()?.parse::<f64>().ok();
        let terms: f64 =
            text.split(';').flat_map(str::split_whitespace).filter_map(run).map(f64::abs).sum();
        if text.split_terminator(';').count() > MOST_LOOPS || terms > MOST_TERMS as f64 {
            return Err(too_large());
        }
        let mut tables = tables.iter();
        let parse = |(index, text): (usize, &str)| {
            Loop::parse(text, &mut tables)
                .ok_or_else(|| refusal(format!("loop {index} or its table cannot be read")))
        };
        let loops =
            text.split_terminator(';').enumerate().map(parse).collect::<Result<Vec<_>>>()?;
        let covers = |side: fn(&Loop) -> &Vec<Span>, offset: fn(&Term) -> u32| {
            let mut spans = Vec::from_iter(loops.iter().flat_map(side).copied());
            spans.sort_unstable();
            let end = |end: usize, span: &Span| {
                end.checked_mul(span.extent).filter(|_| span.stride == end)
            };
            let is_inside = |own: &Loop| {
                let share = |at: usize| side(own).iter().map(|span| span.share(at)).sum::<usize>();
                own.terms.iter().map(|term| offset(term) as usize).all(|at| share(at) == at)
            };
            spans.iter().try_fold(1, end).is_some_and(|end| end <= crate::tensor::MAX_ELEMENTS)
                && loops.iter().all(is_inside)
        };
        if !(covers(|own| &own.outs, |term| term.out) && covers(|own| &own.ins, |term| term.from)) {
            return Err(refusal("its loops must own each axis once, and stay on their own".into()));
        }
        Some(Self { loops, factor })
            .filter(|nest| nest.products() <= MOST_PRODUCTS)
            .ok_or_else(too_large)
    }
}

fn too_large() -> Error {
    let message = "a linear map may have 128 loops, 2^26 indices along all of its axes together, and 2^40 multiply-adds";
    Error::new(ErrorKind::Limit, message)
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Input, format!("a nest of loops is not valid: {message}"))
}
