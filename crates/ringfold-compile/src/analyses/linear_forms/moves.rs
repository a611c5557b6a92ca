//! The loops of an operation that only moves elements, read off its clear meaning on tensors of indices.
//!
//! Axes of the result that move the same axis of the operand share a loop. If the loops that this gives do not make the
//! same moves, the operation is irregular, and has one loop.

use ringfold_dialects::clear;
use ringfold_dialects::tiles::{Loop, Nest, Span, Term, Weights};
use ringfold_ir::{OpRef, Result, Tensor, Value};

use super::LinearForm;
use crate::analyses::shapes::Shapes;

pub(super) fn form(op: OpRef<'_>, shapes: &Shapes, sizes: &[&[usize]]) -> Result<LinearForm> {
    let numbered = |shape: &[usize], step: f64| {
        let mut number = 0.0;
        Tensor::from_shape_simple_fn(shape, || {
            number += step;
            number
        })
    };
    let run = |chosen: Option<usize>| -> Result<Tensor> {
        let operand = |(index, (&value, &shape)): (usize, (&Value, &&[usize]))| {
            let step = f64::from(chosen == Some(index));
            shapes.constant(value).cloned().unwrap_or_else(|| numbered(shape, step))
        };
        let operands: Vec<_> = op.operands().iter().zip(sizes).enumerate().map(operand).collect();
        Ok(clear::apply(op, &operands)?.swap_remove(0))
    };
    let bias = run(None)?;
    let mut terms = Vec::new();
    for (index, &value) in op.operands().iter().enumerate().filter(|it| shapes.is_secret(*it.1)) {
        let moved = run(Some(index))?;
        let numbers = moved.iter().zip(&bias).map(|(&it, &fill)| if it == fill { 0.0 } else { it });
        let moves = Moves {
            numbers: numbers.collect(),
            outs: Span::all(bias.shape()),
            ins: Span::all(sizes[index]),
        };
        let indices = numbered(sizes[index], 1.0).into_iter().collect::<Vec<_>>();
        let is_right =
            |nest: &Nest| nest.apply(&Weights::one(), &indices).is_ok_and(|it| it == moves.numbers);
        let whole = || Nest::new([moves.along(moves.outs.clone(), moves.ins.clone(), 0)]);
        terms.push((value, Some(moves.by_axes().filter(is_right).unwrap_or_else(whole).into())));
    }
    let has_bias = bias.iter().any(|&fill| fill != 0.0);
    Ok(LinearForm { terms, bias: has_bias.then(|| bias.into_iter().collect()) })
}

struct Moves {
    /// For each element of the result, that of the operand counted from 1, or 0.
    numbers: Vec<f64>,
    outs: Vec<Span>,
    ins: Vec<Span>,
}

impl Moves {
    fn source(&self, out: usize) -> Option<usize> {
        (self.numbers[out] as usize).checked_sub(1)
    }

    /// The loop over `outs`, with the other axes of the result where they are in `anchor`.
    fn along(&self, outs: Vec<Span>, ins: Vec<Span>, anchor: usize) -> Loop {
        let share =
            |spans: &[Span], at: usize| spans.iter().map(|span| span.share(at)).sum::<usize>();
        let offsets = outs.iter().fold(vec![0], |offsets, span| {
            offsets
                .iter()
                .flat_map(|at| (0..span.extent).map(move |it| at + it * span.stride))
                .collect()
        });
        let rest = anchor - share(&outs, anchor);
        let term = |out: usize| Some(Term::new(out, share(&ins, self.source(rest + out)?), 0, 1.0));
        let terms = Vec::from_iter(offsets.into_iter().filter_map(term));
        Loop::new(outs, ins, terms)
    }

    fn by_axes(&self) -> Option<Nest> {
        let anchor = self.numbers.iter().position(|&number| number != 0.0)?;
        let first = self.source(anchor)?;
        let mut parts: Vec<(Vec<Span>, Vec<Span>)> = Vec::new();
        for &out in &self.outs {
            let line = self.along(vec![out], self.ins.clone(), anchor).terms;
            let moves = |span: &Span| {
                line.iter().any(|it| span.share(it.from as usize) != span.share(first))
            };
            let (mut outs, mut ins) =
                (vec![out], Vec::from_iter(self.ins.iter().copied().filter(moves)));
            let sharing = Vec::from_iter(
                parts.extract_if(.., |part| part.1.iter().any(|it| ins.contains(it))),
            );
            for (more, others) in sharing {
                outs.extend(more);
                ins.retain(|span| !others.contains(span));
                ins.extend(others);
            }
            parts.push((outs, ins));
        }
        let is_still = |span: &Span| !parts.iter().any(|part| part.1.contains(span));
        let still = Vec::from_iter(self.ins.iter().copied().filter(is_still));
        parts.extend(still.into_iter().map(|span| (Vec::new(), vec![span])));
        Some(Nest::new(parts.into_iter().map(|(outs, ins)| self.along(outs, ins, anchor))))
    }
}
