//! Each tensor operation that is linear in its secrets, as nests of loops. None lists its multiply-adds.

mod algebra;
mod moves;

use ringfold_dialects::Attribute;
use ringfold_dialects::tensor::{Operation, WindowAxis, broadcast_shapes, reduced_axes};
use ringfold_dialects::tiles::{Loop, Nest, Span, Term, Weights};
use ringfold_ir::{ErrorKind, OpRef, Result, Tensor, Value};

use super::shapes::Shapes;

/// Marks a linear map whose zero weights have been left out.
pub(crate) const PRUNED: Attribute<bool> = Attribute::new("ringfold.pruned");
/// A constant factor that varies along several axes is a loop of its own only up to this size.
const MOST_FACTORS: usize = 1 << 16;

/// A linear map of one secret.
#[derive(Clone)]
pub(crate) struct Linear {
    pub(crate) nest: Nest,
    /// The value that holds its weights, with their elements if those are known. Without one it has only factors.
    pub(crate) weights: Option<(Value, Option<Tensor>)>,
    /// Whether a term was left out for its weight of zero, so that the loops say something of the weights.
    pub(crate) is_pruned: bool,
}

/// `sum(map * value) + bias`, over row-major elements.
pub(crate) struct LinearForm {
    /// A term without a map is the value itself.
    pub(crate) terms: Vec<(Value, Option<Linear>)>,
    pub(crate) bias: Option<Vec<f64>>,
}

impl From<Nest> for Linear {
    fn from(nest: Nest) -> Self {
        Self { nest, weights: None, is_pruned: false }
    }
}

impl Linear {
    /// Its weights, unless they arrive at run time.
    pub(crate) fn known_weights(&self) -> Option<Weights> {
        self.weights
            .as_ref()
            .map_or(Some(Weights::one()), |(_, known)| known.clone().map(Weights::from))
    }

    /// Its result for `operand`, if its weights are known.
    pub(crate) fn apply(&self, operand: &[f64]) -> Option<Vec<f64>> {
        self.nest.apply(&self.known_weights()?, operand).ok()
    }

    /// Its loops without the terms that have a factor of zero.
    fn pruned(mut self) -> Self {
        for own in
            self.nest.loops.iter_mut().filter(|own| own.terms.iter().any(|it| it.factor == 0.0))
        {
            own.terms = own.terms.iter().copied().filter(|term| term.factor != 0.0).collect();
            self.is_pruned = true;
        }
        self
    }
}

/// The elements of `tensor`, broadcast to `shape`.
pub(crate) fn spread(tensor: &Tensor, shape: &[usize]) -> Vec<f64> {
    tensor.broadcast(shape).map(|view| view.iter().copied().collect()).unwrap_or_default()
}

/// `tensor` with a length of 1 on each axis along which it does not change.
pub(crate) fn squeezed(mut tensor: Tensor) -> Tensor {
    for axis in (0..tensor.ndim()).map(ndarray::Axis) {
        if tensor.len_of(axis) > 1
            && tensor.axis_iter(axis).all(|it| it == tensor.index_axis(axis, 0))
        {
            tensor.collapse_axis(axis, 0);
        }
    }
    tensor.as_standard_layout().to_shared()
}

/// The form of `op`, if it has one. Its element-wise secrets have one shape, and only weights may arrive at run time.
pub(crate) fn linear_form(
    op: OpRef<'_>,
    operation: &Operation,
    shapes: &Shapes,
) -> Result<Option<LinearForm>> {
    use Operation::*;
    let operands = op.operands();
    let sizes = operands.iter().map(|&operand| shapes.shape(operand)).collect::<Option<Vec<_>>>();
    let (Some(sizes), Some(shape)) = (sizes, shapes.shape(op.results()[0])) else {
        return Ok(None);
    };
    let secrets = Vec::from_iter((0..operands.len()).filter(|&at| shapes.is_secret(operands[at])));
    let constants = Vec::from_iter(operands.iter().map(|&operand| shapes.constant(operand)));
    let is_known = secrets.len() + constants.iter().flatten().count() == operands.len();
    let scaled = |factor| self::Linear::from(Nest { factor, ..Nest::identity(shape) });
    let weighted = |nest, at: usize| self::Linear {
        weights: Some((operands[at], constants[at].cloned())),
        ..self::Linear::from(nest)
    };
    let map = match (operation, &secrets[..]) {
        (Matmul | Linear | Conv { .. }, &[side]) if operands.len() == 2 => {
            weighted(contraction(operation, [sizes[0], sizes[1]], side)?, 1 - side).simplified()
        }
        (LinearNest { loops, factor, .. }, [0]) => {
            let tables =
                constants[2..].iter().map(|table| table.cloned()).collect::<Option<Vec<_>>>();
            let lacking = || op.error(ErrorKind::Unsupported, "needs its tables at compile time");
            let nest = Nest::parse(loops, &tables.ok_or_else(lacking)?, *factor)
                .map_err(|it| it.at(op.location()))?;
            if [nest.inputs(), nest.outputs()]
                != [sizes[0], shape].map(|it| it.iter().product::<usize>())
            {
                return Err(op.error(ErrorKind::Structure, "its loops do not fit its shapes"));
            }
            let is_plain = sizes[1].is_empty() && shapes.uniform(operands[1]) == Some(1.0);
            let map =
                if is_plain { algebra::without_repeats(nest).into() } else { weighted(nest, 1) };
            self::Linear { is_pruned: PRUNED.get(op)?.unwrap_or(false), ..map }
        }
        (LinearMap { .. }, [0]) => {
            // Its columns say which weights are not zero.
            let map = weighted(sparse(op, &constants, sizes[0], shape)?, 3);
            self::Linear { is_pruned: true, ..map }.simplified()
        }
        _ if !is_known => return Ok(None),
        (Reshape { .. }, _) => {
            return Ok(Some(LinearForm { terms: vec![(operands[0], None)], bias: None }));
        }
        (Negate, _) => scaled(-1.0),
        (Add | Subtract, _) => {
            let mut form = LinearForm { terms: Vec::new(), bias: None };
            for (at, sign) in
                [1.0, if *operation == Subtract { -1.0 } else { 1.0 }].into_iter().enumerate()
            {
                match constants[at] {
                    Some(term) => form.bias = Some(spread(&(term * sign).into_shared(), shape)),
                    None => form.terms.push((operands[at], (sign < 0.0).then(|| scaled(sign)))),
                }
            }
            return Ok(Some(form));
        }
        (Multiply, &[side]) => {
            match constants[1 - side].and_then(|factor| scaling(factor, shape)) {
                Some(nest) => self::Linear::from(nest).pruned(),
                None => return Ok(None),
            }
        }
        (Sum { axes, .. } | Mean { axes, .. }, _) => {
            let nest = sum(sizes[0], &reduced_axes(axes, sizes[0].len()).unwrap_or_default());
            let share = nest.outputs() as f64 / nest.inputs() as f64;
            Nest { factor: if matches!(operation, Mean { .. }) { share } else { 1.0 }, ..nest }
                .into()
        }
        (AveragePool { .. } | AdaptiveAveragePool { .. }, _) => {
            pool(operation, sizes[0], shape)?.into()
        }
        _ if operation.index_operand().is_some_and(|at| secrets.contains(&at)) => return Ok(None),
        _ if operation.moves_elements() => return moves::form(op, shapes, &sizes).map(Some),
        _ => return Ok(None),
    };
    Ok(Some(LinearForm { terms: vec![(operands[secrets[0]], Some(map))], bias: None }))
}

/// The sum over the axes `reduced` of a tensor of `shape`.
pub(crate) fn sum(shape: &[usize], reduced: &[usize]) -> Nest {
    let kept =
        shape.iter().enumerate().map(|(axis, &it)| if reduced.contains(&axis) { 1 } else { it });
    let spans = Span::all(&Vec::from_iter(kept)).into_iter().zip(Span::all(shape));
    Nest::new(spans.map(|(out, from)| Loop::along(Some(out), Some(from), None)))
}

/// The product of a tensor of `shape` with `factor`, unless that varies along too much of it.
fn scaling(factor: &Tensor, shape: &[usize]) -> Option<Nest> {
    let (factor, mut nest) = (squeezed(factor.clone()), Nest::identity(shape));
    if factor.len() == 1 {
        return Some(Nest { factor: *factor.first()?, ..nest });
    }
    let own = Span::all(shape).into_iter().rev().zip(factor.shape().iter().rev());
    let varying = Vec::from_iter(own.filter(|(_, extent)| **extent > 1).map(|(span, _)| span));
    (varying.len() == 1 || factor.len() <= MOST_FACTORS).then_some(())?;
    let mut joined = Loop::joined(&Vec::from_iter(
        nest.loops.extract_if(.., |it| varying.contains(&it.outs[0])),
    ))?;
    joined.terms =
        joined.terms.iter().zip(&factor).map(|(&term, &factor)| Term { factor, ..term }).collect();
    nest.loops.push(joined);
    Some(nest)
}

/// The taps of each window along one axis. `term` makes one from its window, its place in the kernel and on the axis.
fn taps(axis: &WindowAxis, term: impl Fn(usize, usize, usize) -> Term) -> Vec<Term> {
    let term = &term;
    (0..axis.output)
        .flat_map(|out| axis.taps(out).map(move |(tap, at)| term(out, tap, at)))
        .collect()
}

fn pool(operation: &Operation, operand: &[usize], shape: &[usize]) -> Result<Nest> {
    let axes = operation.window(&[operand])?.axes;
    let counts_padding =
        matches!(operation, Operation::AveragePool { count_include_pad: true, .. });
    let (outer, mut factor) = (shape.len() - axes.len(), 1.0);
    let spans = Span::all(shape).into_iter().zip(Span::all(operand)).enumerate();
    let loops = Vec::from_iter(spans.map(|(position, (out, from))| {
        let Some(axis) = position.checked_sub(outer).map(|at| &axes[at]) else {
            return Loop::along(Some(out), Some(from), None);
        };
        let count =
            |at| if counts_padding { axis.padded_taps(at) } else { axis.taps(at).len() } as f64;
        factor /= count(0);
        let term = |at, _, source| {
            Term::new(at * out.stride, source * from.stride, 0, count(0) / count(at))
        };
        Loop::new([out], [from], taps(axis, term))
    }));
    Ok(Nest { factor, ..Nest::new(loops) })
}

/// A matrix product or a convolution with no bias, as a map of its operand `side` whose weights are the other.
pub(crate) fn contraction(
    operation: &Operation,
    shapes: [&[usize]; 2],
    side: usize,
) -> Result<Nest> {
    let result = Span::all(&operation.result_shape(&shapes)?);
    let [lhs, mut rhs] = shapes.map(Span::all);
    let along = |out, left, right| match side {
        0 => Loop::along(out, left, right),
        _ => Loop::along(out, right, left),
    };
    if let Operation::Conv { groups, .. } = *operation {
        let axes = operation.window(&shapes)?.axes;
        let channel = lhs.len() - axes.len() - 1;
        let by_group = |span: Span| {
            let within = Span { extent: span.extent / groups, ..span };
            (Some(Span { stride: within.end(), extent: groups }), Some(within))
        };
        let (out, from, filters) =
            (by_group(result[channel]), by_group(lhs[channel]), by_group(rhs[0]));
        let mut loops =
            Vec::from_iter((0..channel).map(|at| along(Some(result[at]), Some(lhs[at]), None)));
        loops.extend([
            along(out.0, from.0, filters.0),
            along(out.1, None, filters.1),
            along(None, from.1, Some(rhs[1])),
        ]);
        for (at, axis) in axes.iter().enumerate() {
            let (out, spans) = (result[channel + 1 + at], [lhs[channel + 1 + at], rhs[2 + at]]);
            let term = |window, tap, source| {
                let offsets = [source * spans[0].stride, tap * spans[1].stride];
                Term::new(window * out.stride, offsets[side], offsets[1 - side], 1.0)
            };
            loops.push(Loop::new([out], [spans[side]], taps(axis, term)));
        }
        return Ok(Nest::new(loops));
    }
    if *operation == Operation::Linear {
        rhs.reverse();
    }
    let (mut lhs, mut result) = (lhs, result);
    let columns = (rhs.len() > 1).then(|| along(result.pop(), None, rhs.pop()));
    let inner = along(None, lhs.pop(), rhs.pop());
    let rows = lhs.pop().map(|rows| along(result.pop(), Some(rows), None));
    let batch = result.into_iter().rev().map(|out| along(Some(out), lhs.pop(), rhs.pop()));
    Ok(Nest::new(batch.chain(rows).chain([inner]).chain(columns)))
}

/// The batch, the rows, the inner length and the columns of a matrix product of operands of `shapes`.
pub(crate) fn product_sizes([lhs, rhs]: [&[usize]; 2]) -> (Vec<usize>, [usize; 3]) {
    let [left, right] = [lhs, rhs].map(|shape| &shape[..shape.len().saturating_sub(2)]);
    let rows = if lhs.len() > 1 { lhs[lhs.len() - 2] } else { 1 };
    let columns = if rhs.len() > 1 { rhs[rhs.len() - 1] } else { 1 };
    (broadcast_shapes(left, right).unwrap_or_default(), [rows, lhs[lhs.len() - 1], columns])
}

/// The one loop of a matrix in compressed rows.
fn sparse(
    op: OpRef<'_>,
    constants: &[Option<&Tensor>],
    operand: &[usize],
    shape: &[usize],
) -> Result<Nest> {
    let (Some(offsets), Some(columns)) = (constants[1], constants[2]) else {
        return Err(
            op.error(ErrorKind::Unsupported, "needs its offsets and columns at compile time")
        );
    };
    let [offsets, columns] = [offsets, columns].map(|it| Vec::from_iter(it.iter().copied()));
    let width: usize = operand.iter().product();
    let mut terms = Vec::new();
    for (row, ends) in offsets.windows(2).enumerate() {
        for at in ends[0] as usize..ends[1] as usize {
            let column = columns.get(at).filter(|&&column| (0.0..width as f64).contains(&column));
            let stray =
                || op.error(ErrorKind::Structure, "its rows must name columns of its operand");
            terms.push(Term::new(row, *column.ok_or_else(stray)? as usize, at, 1.0));
        }
    }
    Ok(Nest::new([Loop::new(Span::all(shape), Span::all(operand), terms)]))
}
