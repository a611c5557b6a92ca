//! Writes the slot-level operations that give one tensor, in one layout.

use ringfold_ckks::Chebyshev;
use ringfold_dialects::logical::{self, Arithmetic, Sides};
use ringfold_dialects::tensor::{self, Operation};
use ringfold_dialects::{Role, State, core};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Builder, Error, ErrorKind, NewOp, Op, Result, Tensor, Value};

use crate::analyses::linear_forms::{MAX_ENTRIES, spread};
use crate::analyses::shapes::Shapes;
use crate::approximate::watch::OperandMarks;
use crate::emit::bind;
use crate::pack::{Kernel, Layout, Method, PADDING, PERIOD, RotationSum, Sparse};

/// A public operand of an element-wise operation.
pub(super) enum Public {
    /// The elements, broadcast already.
    Constant(Vec<f64>),
    /// A value that arrives at run time, with its own shape if that is known, and the shape that it must fill.
    Live { value: Value, own: Option<Vec<usize>>, shape: Vec<usize> },
}

impl Public {
    pub(super) fn new(value: Value, shapes: &Shapes, shape: &[usize]) -> Self {
        shapes.constant(value).map_or_else(
            || Self::live(value, shapes, shape),
            |tensor| Self::Constant(spread(tensor, shape)),
        )
    }

    pub(super) fn live(value: Value, shapes: &Shapes, shape: &[usize]) -> Self {
        Self::Live { value, own: shapes.shape(value).map(<[usize]>::to_vec), shape: shape.to_vec() }
    }
}

pub(super) enum Operand<'a> {
    Secret(&'a [Value]),
    Public(Public),
}

/// A cursor before the operation that is being packed, whose result has `layout`.
pub(super) struct Slots<'a> {
    compilation: &'a mut Compilation,
    before: Op,
    layout: &'a Layout,
    lanes: usize,
}

impl<'a> Slots<'a> {
    pub(super) fn before(
        compilation: &'a mut Compilation,
        before: Op,
        layout: &'a Layout,
        lanes: usize,
    ) -> Self {
        Self { compilation, before, layout, lanes }
    }

    fn push(&mut self, op: NewOp, role: Role) -> Value {
        Builder::before(&mut self.compilation.program, self.before)
            .value(op, logical::value_type(role, &State::default()))
    }

    fn secret(&mut self, op: NewOp) -> Value {
        self.push(op, Role::Encrypted)
    }

    fn number(&mut self, number: f64) -> Value {
        self.push(core::constant(number), Role::Message)
    }

    /// A material of `rows` vectors, or of one if that is `None`, with each slot repeated for every lane.
    fn material(&mut self, label: &str, rows: Option<usize>, slots: Vec<f64>) -> Result<Value> {
        let slots = if self.lanes == 1 {
            slots
        } else {
            slots.into_iter().flat_map(|slot| std::iter::repeat_n(slot, self.lanes)).collect()
        };
        let shape: Vec<_> = rows.into_iter().chain([slots.len() / rows.unwrap_or(1)]).collect();
        let tensor = Tensor::from_shape_vec(shape.clone(), slots)
            .map_err(|cause| Error::wrap(ErrorKind::Structure, cause))?;
        let symbol = bind(self.compilation, label, tensor);
        Ok(self.public_of(core::material_ref(&symbol), State::shaped(shape)))
    }

    fn public_of(&mut self, op: NewOp, state: State) -> Value {
        let ty = logical::value_type(Role::Message, &state);
        Builder::before(&mut self.compilation.program, self.before).value(op, ty)
    }

    /// One vector of constants: a number, if all slots that matter are alike.
    fn vector(&mut self, slots: Vec<f64>, matters: impl Fn(usize) -> bool) -> Result<Value> {
        let mut held =
            slots.iter().enumerate().filter(|(slot, _)| matters(*slot)).map(|(_, &number)| number);
        match held.next() {
            Some(first) if held.all(|number| number == first) => Ok(self.number(first)),
            _ => self.material("slots", None, slots),
        }
    }

    /// The elements of `source` at `positions`, which count from 1; 0 stands for a zero.
    fn gather(
        &mut self,
        source: Value,
        rows: Option<usize>,
        mut positions: Vec<f64>,
    ) -> Result<Value> {
        positions.iter_mut().for_each(|position| *position -= 1.0);
        let indices = self.material("indices", rows, positions)?;
        let state = State::of(self.compilation.program.type_of(indices));
        Ok(self.public_of(tensor::gather(source, indices), state))
    }

    /// `public` for each part. A term has zeros in the padding; for a `factor` the padding does not matter.
    pub(super) fn public(&mut self, public: &Public, is_factor: bool) -> Result<Vec<Value>> {
        let (table, period) = (self.layout.table(), self.layout.period());
        let filled = |part: &[u32], element: &dyn Fn(usize) -> f64| -> Vec<f64> {
            part.iter()
                .map(|&index| if index == PADDING { 0.0 } else { element(index as usize) })
                .collect()
        };
        match public {
            Public::Constant(elements) => {
                let part = |part: &[u32]| {
                    self.vector(filled(part, &|index| elements[index]), |slot| {
                        !is_factor || part[slot] != PADDING
                    })
                };
                table.chunks(period).map(part).collect()
            }
            Public::Live { value, own, shape } => {
                let is_number =
                    own.as_deref() == Some(&[]) && (is_factor || !self.layout.has_padding());
                let is_vector = *shape == [period]
                    && own.as_ref().is_none_or(|own| own == shape)
                    && self.lanes == 1;
                if is_number || (is_vector && self.layout.is_row_major()) {
                    return Ok(vec![*value; self.layout.parts()]);
                }
                let whole = match own {
                    Some(own) if own == shape => *value,
                    _ => self.push(
                        Operation::Broadcast { shape: shape.clone() }.to_op([*value]),
                        Role::Message,
                    ),
                };
                table
                    .chunks(period)
                    .map(|part| self.gather(whole, None, filled(part, &|index| index as f64 + 1.0)))
                    .collect()
            }
        }
    }

    fn binary(
        &mut self,
        arithmetic: Arithmetic,
        sides: Sides,
        lhs: &[Value],
        rhs: &[Value],
    ) -> Vec<Value> {
        lhs.iter()
            .zip(rhs)
            .map(|(&lhs, &rhs)| self.secret(logical::binary(arithmetic, sides, lhs, rhs)))
            .collect()
    }

    pub(super) fn elementwise(
        &mut self,
        operation: &Operation,
        operands: &[Operand<'_>],
    ) -> Result<Vec<Value>> {
        let arithmetic = match operation {
            Operation::Add => Arithmetic::Add,
            Operation::Subtract => Arithmetic::Subtract,
            _ => Arithmetic::Multiply,
        };
        match (operation, operands) {
            (_, [Operand::Secret(lhs), Operand::Secret(rhs)]) => {
                let marks = OperandMarks::of(self.compilation.program.op(self.before))?;
                let op =
                    |(&lhs, &rhs)| logical::binary(arithmetic, Sides::EncryptedEncrypted, lhs, rhs);
                Ok(lhs.iter().zip(*rhs).map(|pair| self.secret(marks.on(op(pair)))).collect())
            }
            (_, [Operand::Secret(lhs), Operand::Public(rhs)]) => {
                let rhs = self.public(rhs, arithmetic == Arithmetic::Multiply)?;
                Ok(self.binary(arithmetic, Sides::EncryptedPublic, lhs, &rhs))
            }
            (_, [Operand::Public(lhs), Operand::Secret(rhs)]) => {
                let lhs = self.public(lhs, arithmetic == Arithmetic::Multiply)?;
                Ok(self.binary(arithmetic, Sides::PublicEncrypted, &lhs, rhs))
            }
            (Operation::Negate, [Operand::Secret(parts)]) => {
                Ok(parts.iter().map(|&part| self.secret(logical::negate(part))).collect())
            }
            (Operation::Polynomial { coefficients, .. }, [Operand::Secret(parts)]) => {
                // Padding comes out as the value at 0, which is taken off again.
                let at_zero = Chebyshev::new(coefficients.clone()).value(0.0);
                let (table, period) = (self.layout.table(), self.layout.period());
                let marks = OperandMarks::of(self.compilation.program.op(self.before))?;
                let part = |(&part, table): (&Value, &[u32])| {
                    let value = self.secret(marks.on(operation.to_op([part])));
                    if at_zero == 0.0 || !table.contains(&PADDING) {
                        return Ok(value);
                    }
                    let excess = self.material(
                        "slots",
                        None,
                        table
                            .iter()
                            .map(|&index| if index == PADDING { at_zero } else { 0.0 })
                            .collect(),
                    )?;
                    Ok(self.secret(logical::binary(
                        Arithmetic::Subtract,
                        Sides::EncryptedPublic,
                        value,
                        excess,
                    )))
                };
                parts.iter().zip(table.chunks(period)).map(part).collect()
            }
            (Operation::Reshape { .. }, [Operand::Secret(parts)]) => Ok(parts.to_vec()),
            _ => Err(self
                .compilation
                .program
                .op(self.before)
                .error(ErrorKind::Structure, "gives a secret, but takes none")),
        }
    }

    fn roll(&mut self, value: Value, step: i64) -> Value {
        if step == 0 { value } else { self.secret(logical::roll(value, step * self.lanes as i64)) }
    }

    fn times(&mut self, value: Value, factor: Value) -> Value {
        self.secret(logical::binary(Arithmetic::Multiply, Sides::EncryptedPublic, value, factor))
    }

    /// `value` as a new value, which can have a type of its own.
    pub(super) fn copy(&mut self, value: Value) -> Value {
        let one = self.number(1.0);
        self.times(value, one)
    }

    fn plus(&mut self, sum: Option<Value>, term: Value) -> Value {
        sum.map_or(term, |sum| {
            self.secret(logical::binary(Arithmetic::Add, Sides::EncryptedEncrypted, sum, term))
        })
    }

    fn rotation_sum(
        &mut self,
        mut value: Value,
        plan: &RotationSum,
        mut sum: Option<Value>,
    ) -> Option<Value> {
        for round in &plan.0 {
            for &(step, weight) in &round.terms {
                let mut term = self.roll(value, step);
                if weight != 1.0 {
                    let weight = self.number(weight);
                    term = self.times(term, weight);
                }
                sum = Some(self.plus(sum, term));
            }
            if let Some(distance) = round.distance {
                let moved = self.roll(value, distance);
                value = self.plus(Some(value), moved);
            }
        }
        sum
    }

    /// `map` applied to `inputs`, which are in `source`. Where there are `live` weights, the map holds their positions.
    pub(super) fn linear_map(
        &mut self,
        kernel: &Kernel,
        map: &Sparse,
        live: Option<Value>,
        source: &Layout,
        inputs: &[Value],
    ) -> Result<Vec<Value>> {
        let mut sums = vec![None; self.layout.parts()];
        match &kernel.method {
            Method::Sums { sums: plans, .. } => {
                for (block, plan) in kernel.blocks.iter().zip(plans) {
                    sums[block.target] =
                        self.rotation_sum(inputs[block.source], plan, sums[block.target]);
                }
            }
            Method::Diagonals => {
                let size = kernel.diagonal_count() * kernel.width() * self.lanes;
                if size > MAX_ENTRIES {
                    let message = format!(
                        "its diagonals would hold {size} numbers; the limit is {MAX_ENTRIES}"
                    );
                    return Err(self
                        .compilation
                        .program
                        .op(self.before)
                        .error(ErrorKind::Limit, message));
                }
                for (block, diagonals) in
                    kernel.blocks.iter().zip(kernel.diagonals(map, source, self.layout))
                {
                    let (input, rows) = (
                        inputs[block.source],
                        (block.steps.len() > 1).then_some(block.steps.len()),
                    );
                    let factor = match (live, rows) {
                        (Some(weights), _) => self.gather(weights, rows, diagonals)?,
                        (None, Some(_)) => self.material("diagonals", rows, diagonals)?,
                        (None, None) => self.vector(diagonals, |_| true)?,
                    };
                    let term = if let [step] = block.steps[..] {
                        let moved = self.roll(input, step);
                        self.times(moved, factor)
                    } else {
                        let steps: Vec<_> =
                            block.steps.iter().map(|step| step * self.lanes as i64).collect();
                        self.secret(logical::linear_transform(input, factor, &steps))
                    };
                    sums[block.target] = Some(self.plus(sums[block.target], term));
                }
            }
        }
        let fold = |sum: Option<Value>| match sum {
            Some(sum) => kernel.folds.iter().fold(sum, |sum, &step| {
                let moved = self.roll(sum, step);
                let mut op =
                    logical::binary(Arithmetic::Add, Sides::EncryptedEncrypted, sum, moved);
                if Some(&step) == kernel.folds.last() {
                    op = PERIOD.on(op, self.layout.period() * self.lanes);
                }
                self.secret(op)
            }),
            None => {
                let zero = self.number(0.0);
                self.times(inputs[0], zero)
            }
        };
        let parts: Vec<_> = sums.into_iter().map(fold).collect();
        let Method::Sums { mask: Some(factor), .. } = kernel.method else { return Ok(parts) };
        let (table, period) = (self.layout.table(), self.layout.period());
        let mask = |(part, table): (Value, &[u32])| {
            let mask = self.vector(
                table.iter().map(|&index| if index == PADDING { 0.0 } else { factor }).collect(),
                |_| true,
            )?;
            Ok(self.times(part, mask))
        };
        parts.into_iter().zip(table.chunks(period)).map(mask).collect()
    }
}
