//! Adds shape-checked tensor operations, constants and materials in place of an operation that is being rewritten.

use ringfold_dialects::tensor::Operation;
use ringfold_dialects::{Attribute, Role, State, core, semantic, tensor};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Binding, Builder, ErrorKind, NewOp, Op, Result, Tensor, Type, Value};

use crate::analyses::shapes::{DERIVED, Shapes};

/// The one block of the entry function, if there is such a function and it has no control flow left.
pub(crate) fn straight_line(compilation: &Compilation) -> Option<ringfold_ir::Block> {
    let program = &compilation.program;
    let block = program.single_block(compilation.entry()).ok()?;
    let is_control = |op: ringfold_ir::OpRef<'_>| {
        matches!(op.dialect(), "scf" | "cf" | "func")
            && op.name() != ringfold_ir::standard::func::RETURN
    };
    (!program.ops(block).any(is_control)).then_some(block)
}

/// Binds `tensor` under a new symbol that starts with `label`.
pub(crate) fn bind(compilation: &mut Compilation, label: &str, tensor: Tensor) -> String {
    let bindings = &mut compilation.material_bindings;
    let mut symbols = (bindings.len()..).map(|number| format!("{DERIVED}{label}{number}"));
    let symbol = symbols.find(|symbol| !bindings.contains_key(symbol)).unwrap_or_default();
    bindings.insert(symbol.clone(), Binding::new(tensor));
    symbol
}

/// A cursor just before one operation, which keeps [`Shapes`] up to date.
pub(crate) struct Emit<'a> {
    pub(crate) compilation: &'a mut Compilation,
    pub(crate) shapes: &'a mut Shapes,
    before: Op,
}

impl<'a> Emit<'a> {
    /// New operations go before `op`, and take its source location.
    pub(crate) fn before(compilation: &'a mut Compilation, shapes: &'a mut Shapes, op: Op) -> Self {
        Self { compilation, shapes, before: op }
    }

    /// The shape of `value`, which must be known.
    pub(crate) fn shape(&self, value: Value) -> Result<Vec<usize>> {
        let unknown = || {
            self.compilation
                .program
                .op(self.before)
                .error(ErrorKind::Unsupported, "the shape of an operand is not known")
        };
        self.shapes.shape(value).map(<[usize]>::to_vec).ok_or_else(unknown)
    }

    fn push(&mut self, op: NewOp, ty: Type) -> Value {
        Builder::before(&mut self.compilation.program, self.before).value(op, ty)
    }

    /// Adds `op`, whose result has `shape` and is secret if any of `operands` is.
    pub(crate) fn shaped(
        &mut self,
        op: NewOp,
        operands: &[Value],
        shape: Vec<usize>,
    ) -> Result<Value> {
        let is_secret = operands.iter().any(|&operand| self.shapes.is_secret(operand));
        let role = if is_secret { Role::Encrypted } else { Role::Message };
        let value = self.push(op, semantic::value_type(role, &State::shaped(shape)));
        let Some(op) = self.compilation.program.producer(value) else { return Ok(value) };
        self.shapes.extend(op)?;
        // Work on constants is done now, or every clear run of the planner would repeat it.
        let Some(known) = self
            .shapes
            .constant(value)
            .filter(|known| known.iter().all(|x| x.is_finite()))
            .cloned()
        else {
            return Ok(value);
        };
        let id = op.id();
        self.compilation.program.erase_op(id);
        Ok(self.constant(known))
    }

    /// Adds a semantic or tensor operation.
    pub(crate) fn op(&mut self, operation: Operation, operands: &[Value]) -> Result<Value> {
        let shapes =
            operands.iter().map(|&operand| self.shape(operand)).collect::<Result<Vec<_>>>()?;
        let shape = operation.result_shape(&shapes.iter().map(Vec::as_slice).collect::<Vec<_>>());
        let shape =
            shape.map_err(|error| error.at(self.compilation.program.op(self.before).location()))?;
        self.shaped(operation.to_op(operands.iter().copied()), operands, shape)
    }

    /// A constant: a literal if it has no axes, and otherwise a new material.
    pub(crate) fn constant(&mut self, tensor: Tensor) -> Value {
        let op = match tensor.first().filter(|_| tensor.ndim() == 0) {
            Some(&number) => core::constant(number),
            None => core::material_ref(&bind(self.compilation, "constant", tensor.clone())),
        };
        self.known(op, tensor)
    }

    /// A reference to the material `symbol`, which is bound to `tensor`.
    pub(crate) fn material(&mut self, symbol: &str, tensor: Tensor) -> Value {
        self.known(core::material_ref(symbol), tensor)
    }

    fn known(&mut self, op: NewOp, tensor: Tensor) -> Value {
        let value =
            self.push(op, semantic::value_type(Role::Message, &State::shaped(tensor.shape())));
        self.shapes.insert_constant(value, tensor);
        value
    }

    /// A constant with no axes.
    pub(crate) fn number(&mut self, number: f64) -> Value {
        self.constant(Tensor::from_elem(ndarray::IxDyn(&[]), number))
    }

    /// A constant of `shape` with these `elements`, which must fill it.
    pub(crate) fn tensor(&mut self, shape: &[usize], elements: Vec<f64>) -> Result<Value> {
        let tensor = Tensor::from_shape_vec(shape, elements);
        Ok(self.constant(
            tensor.map_err(|cause| ringfold_ir::Error::wrap(ErrorKind::Structure, cause))?,
        ))
    }

    /// The elements of the flattened `source` at `indices`, in `shape`; 0 where there is no index.
    pub(crate) fn gather(
        &mut self,
        source: Value,
        shape: &[usize],
        indices: impl IntoIterator<Item = Option<usize>>,
    ) -> Result<Value> {
        let indices = indices.into_iter().map(|index| index.map_or(-1.0, |index| index as f64));
        let indices = self.tensor(shape, indices.collect())?;
        self.shaped(tensor::gather(source, indices), &[source], shape.to_vec())
    }

    /// A vector of `length` with these `terms` of `source`: the result's position, the source's, and a factor.
    pub(crate) fn sparse(
        &mut self,
        source: Value,
        length: usize,
        mut terms: Vec<(usize, usize, f64)>,
    ) -> Result<Value> {
        if terms.is_empty() {
            return self.tensor(&[length], vec![0.0; length]);
        }
        terms.sort_by_key(|term| (term.0, term.1));
        let offsets = (0..=length).map(|row| terms.partition_point(|term| term.0 < row) as f64);
        let operands = [
            source,
            self.tensor(&[length + 1], offsets.collect())?,
            self.tensor(&[terms.len()], terms.iter().map(|term| term.1 as f64).collect())?,
            self.tensor(&[terms.len()], terms.iter().map(|term| term.2).collect())?,
        ];
        self.op(Operation::LinearMap { shape: vec![length] }, &operands)
    }

    /// `value`, with `mark` on the operation that gives it.
    pub(crate) fn marked(&mut self, mark: Attribute<bool>, value: Value) -> Value {
        let program = &mut self.compilation.program;
        if let Some(op) = program.producer(value).map(|op| op.id()) {
            mark.set(program.attributes_mut(op), true);
        }
        value
    }

    /// `value * factor + offset`, without the steps that change nothing.
    pub(crate) fn affine(&mut self, mut value: Value, factor: f64, offset: f64) -> Result<Value> {
        let steps = [(Operation::Multiply, factor, 1.0), (Operation::Add, offset, 0.0)];
        for (operation, number, _) in steps.into_iter().filter(|step| step.1 != step.2) {
            let number = self.number(number);
            value = self.op(operation, &[value, number])?;
        }
        Ok(value)
    }

    /// `value` in `shape`.
    pub(crate) fn reshape(&mut self, value: Value, shape: &[usize]) -> Result<Value> {
        if self.shapes.shape(value) == Some(shape) {
            return Ok(value);
        }
        self.op(
            Operation::Reshape { shape: shape.iter().map(|&extent| extent as i64).collect() },
            &[value],
        )
    }

    /// `value`, repeated to fill `shape`.
    pub(crate) fn broadcast(&mut self, value: Value, shape: &[usize]) -> Result<Value> {
        if self.shapes.shape(value) == Some(shape) {
            return Ok(value);
        }
        self.op(Operation::Broadcast { shape: shape.to_vec() }, &[value])
    }

    /// `value * factor`, or `value` itself where that is 1.
    pub(crate) fn scaled(&mut self, value: Value, factor: &Tensor) -> Result<Value> {
        self.with_constant(Operation::Multiply, value, factor, 1.0)
    }

    /// `value + offset`, or `value` itself where that is 0.
    pub(crate) fn shifted(&mut self, value: Value, offset: &Tensor) -> Result<Value> {
        self.with_constant(Operation::Add, value, offset, 0.0)
    }

    fn with_constant(
        &mut self,
        operation: Operation,
        value: Value,
        constant: &Tensor,
        neutral: f64,
    ) -> Result<Value> {
        if constant.iter().all(|&element| element == neutral) {
            return Ok(value);
        }
        let constant = self.constant(constant.clone());
        self.op(operation, &[value, constant])
    }

    /// Gives the users of the operation `value` in place of its result, and erases it. A pass ends with [`finish`].
    pub(crate) fn replace(self, value: Value) {
        self.compilation.program.replace_op(self.before, &[value]);
    }
}

/// Makes the entry function's type agree with what it now takes and returns.
pub(crate) fn finish(compilation: &mut Compilation) {
    if let Ok(function) =
        compilation.program.function(compilation.entry()).map(|function| function.id())
    {
        compilation.program.update_signature(function);
    }
}

/// Writes `shapes` on the types of secret and public values.
pub(crate) fn write_shapes(
    compilation: &mut Compilation,
    shapes: impl IntoIterator<Item = (Value, Vec<usize>)>,
) {
    for (value, shape) in shapes {
        let ty = compilation.program.type_of(value);
        if Role::of(ty).is_some() {
            // A count of slots says no more than the shape does.
            let state = State { shape: Some(shape), slots: None, ..State::of(ty) };
            compilation.program.set_type(value, state.replacing(ty));
        }
    }
    finish(compilation);
}

/// The operations of `block`, as a list that outlives edits.
pub(crate) fn snapshot(compilation: &Compilation, block: ringfold_ir::Block) -> Vec<Op> {
    compilation.program.ops(block).map(|op| op.id()).collect()
}

/// Erases the public work of `block` that nothing uses any more. CKKS operations stay, as their schedule may be a user's.
pub(crate) fn sweep(compilation: &mut Compilation, block: ringfold_ir::Block) {
    // A client's part has its own references to the materials that it takes.
    let others = compilation.program.functions().filter(|it| it.entry_block(0) != Some(block));
    let symbols = others.flat_map(|it| it.walk()).filter_map(|op| core::symbol(op).ok());
    let shared = Vec::from_iter(symbols.map(str::to_owned));
    for id in snapshot(compilation, block).into_iter().rev() {
        let op = compilation.program.op(id);
        let is_public = !op.result_types().any(ringfold_dialects::is_secret)
            && op.dialect() != ringfold_dialects::ckks::DIALECT;
        let is_unused = !op.results().is_empty()
            && op.results().iter().all(|&result| compilation.program.uses(result).is_empty());
        if is_public && is_unused && (op.is_pure() || ringfold_dialects::torch::is_audited(op)) {
            let is_own =
                |symbol: &&str| symbol.starts_with(DERIVED) && shared.iter().all(|it| it != symbol);
            if let Some(symbol) = core::symbol(op).ok().filter(is_own) {
                compilation.material_bindings.remove(symbol);
            }
            compilation.program.erase_op(id);
        }
    }
}
