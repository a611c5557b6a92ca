//! Inputs that the client replicates before it encrypts them, which saves the server rotations.
//!
//! A map whose target has period `p` can use `r` times as many slots, and fold them at the end for `log2(r)`
//! rotations. The client fills those slots so that few diagonals are left, or only one.
//!
//! The client sees which slot takes which element, so that must not depend on which weights are zero.

use ringfold_dialects::tiles::{
    Axis, Digit, Layout, LayoutSpec, Loop, Nest, PADDING, Placement, Skew, Span, Term,
};
use ringfold_plan::Tile;

use super::{Kernel, Library, Method, Request, Side, Task, diagonals};
use crate::analyses::linear_forms::Linear;
use crate::pack::relative;
use crate::pack::slots::{Batch, Slots};

/// The client sends at most this many times the ciphertexts that the input needs by itself.
const MOST_EXPANSION: usize = 8;
/// The model and the client's file list every term of a map that is unrolled.
const MOST_UNROLLED: usize = 1 << 19;

/// With its ciphertext, a copy that leaves the server nothing to do costs more than one rotation. So no input is sent twice
/// to save one.
const LEAST_COST: f64 = 0.6;

pub(super) struct ClientCopies;

impl Kernel for ClientCopies {
    fn plan(&self, library: &Library, request: &Request, _: f64) -> Option<Method> {
        let (Task::Linear { nest, is_pruned, has_weights }, []) =
            (&*library.task(request.task), &request.operands[..])
        else {
            return None;
        };
        let target = &request.result.layout;
        let methods = [
            (!is_pruned).then(|| unrolled(library, nest, *has_weights, &request.result)).flatten(),
            banded(library, nest, target),
        ];
        let sent = |method: Method| Method {
            cost: method.cost + method.copy.len() as f64 * relative::INPUT,
            ..method
        };
        methods.into_iter().flatten().map(sent).min_by(|a, b| a.cost.total_cmp(&b.cost))
    }
}

/// `nest` on a tensor with an element for each of `taps` terms of each result, and the operand's element for each of those.
fn by_taps(nest: &Nest, taps: usize) -> Option<(Nest, Vec<u32>)> {
    let (joined, outputs) = (Loop::joined(&nest.loops)?, nest.outputs());
    let (mut terms, mut elements) = (Vec::new(), vec![PADDING; taps * outputs]);
    for (tap, &term) in joined.rows().flat_map(|row| row.iter().enumerate()) {
        let from = tap * outputs + term.out as usize;
        elements[from] = term.from;
        terms.push(Term { from: from as u32, ..term });
    }
    let all = Loop::new(joined.outs, Span::all(&[elements.len()]), terms);
    Some((Nest { factor: nest.factor, ..Nest::new([all]) }, elements))
}

/// Every term's source is put in the slot where its product is needed, as im2col does: at most one diagonal for each ciphertext.
fn unrolled(library: &Library, nest: &Nest, has_weights: bool, result: &Side) -> Option<Method> {
    let target = &*result.layout;
    let longest = |own: &Loop| own.rows().map(<[Term]>::len).max().unwrap_or(1);
    let (period, taps) = (target.period(), nest.loops.iter().map(longest).product::<usize>());
    let copies = taps.next_power_of_two().min(library.slots / period);
    let rounds = taps.div_ceil(copies);
    (rounds * target.tiles() <= MOST_EXPANSION * nest.inputs().div_ceil(library.slots))
        .then_some(())?;
    (nest.products() <= library.most_joined.get().max(MOST_UNROLLED) as f64).then_some(())?;
    let digits = vec![
        Digit { extent: rounds, stride: target.tiles() as isize, across: true },
        Digit { extent: copies, stride: period as isize, across: false },
    ];
    let mut spec = LayoutSpec { period: copies * period, ..target.spec().clone() };
    spec.axes.insert(0, Axis { length: taps, digits });
    spec.skew = spec.skew.map(|skew| Skew { axis: skew.axis + 1, by: skew.by + 1, ..skew });
    let (source, (unrolled, elements)) = (spec.build().ok()?, by_taps(nest, taps)?);
    let element = |at: u32| elements.get(at as usize).copied().unwrap_or(PADDING);
    let tile = |index| Tile::Listed(source.table(index).into_iter().map(element).collect());
    let copy = (0..source.tiles()).map(tile).collect();
    let method = if has_weights {
        diagonals::method(library, &Placement::new(&unrolled, &source, target)?, f64::INFINITY)?
            .into()
    } else {
        let task = library.number(Task::of(&unrolled.into()));
        library.method(Request {
            task,
            operands: vec![Side::new(source.into(), true)],
            result: result.clone(),
        })?
    };
    let Method { cost, counts, period, .. } = *method;
    let cost = cost.max(LEAST_COST);
    let emit = move |slots: &mut Slots<'_>, operands: &[Batch], map: Option<&Linear>| {
        let map =
            map.and_then(|map| Some(Linear { nest: by_taps(&map.nest, taps)?.0, ..map.clone() }));
        (method.emit)(slots, operands, map.as_ref())
    };
    Some(Method { name: "im2col by the client", cost, counts, period, copy, emit: Box::new(emit) })
}

/// Each of `copies` stretches of one period repeats its own band of the columns, so a band's width of diagonals is
/// enough: the slots from any `i - band` to `i` of all stretches hold every column once.
fn banded(library: &Library, nest: &Nest, target: &Layout) -> Option<Method> {
    let (period, columns) = (target.period(), nest.inputs().next_power_of_two());
    let cost = |copies: usize| {
        let steps = Vec::from_iter(0..(columns / copies) as i64);
        relative::transform(&steps) + relative::rolls(copies.ilog2() as usize, 1)
    };
    let options = (1..=(library.slots / period).min(columns).ilog2()).map(|bit| 1 << bit);
    let copies = options
        .filter(|copies| columns / copies < period)
        .min_by(|&a, &b| cost(a).total_cmp(&cost(b)))?;
    let band = columns / copies;
    let digits = [(copies, period), (band, 1)].map(|(extent, stride)| Digit {
        extent,
        stride: stride as isize,
        across: false,
    });
    let axes = vec![Axis { length: nest.inputs(), digits: digits.into() }];
    let source = LayoutSpec {
        axes,
        period: copies * period,
        copies: period - band,
        ..LayoutSpec::default()
    }
    .build()
    .ok()?;
    let copy = Tile::all(&source);
    let method = diagonals::method(
        library,
        &Placement::within(nest, &source, target, library.most_joined.get())?,
        f64::INFINITY,
    )?;
    Some(Method { name: "diagonals of bands that the client replicates", copy, ..method })
}
