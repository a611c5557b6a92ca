//! The one way from a front end to a Program: a function of shaped tensors, checked as it is built.
//!
//! Every value has a shape and a role. A result is secret exactly when an operand is. A step that fails adds nothing.

use std::collections::HashMap;

use ringfold_ir::{
    Binding, Bindings, Block, Builder, Datum, Error, ErrorKind, Location, NewOp, Op, Position,
    Program, Registry, Result, Tensor, Type, Value,
};

use crate::tensor::{self, Operation, UserFunction, element_count};
use crate::{Interval, ProgramMetadata, Role, State, ckks, core, semantic, torch};

/// Builds a Program of one function, and the bindings of its materials.
///
/// ```
/// use ringfold_dialects::{Role, TensorBuilder, tensor::Operation};
/// use ringfold_ir::Tensor;
///
/// let mut model = TensorBuilder::new();
/// let x = model.input("x", Role::Encrypted, &[1, 64])?;
/// let weight = model.constant("weight", &Tensor::ones(vec![10, 64]))?;
/// let scores = model.apply(&Operation::Linear, &[x, weight])?;
/// assert_eq!(model.shape(scores)?, [1, 10]);
/// let (program, materials) = model.finish(&[scores])?;
/// # Ok::<(), ringfold_ir::Error>(())
/// ```
pub struct TensorBuilder {
    program: Program,
    function: Op,
    block: Block,
    location: Location,
    input_names: Vec<String>,
    materials: Bindings,
    values: HashMap<Value, (Role, Vec<usize>)>,
    types: HashMap<(Role, Vec<usize>), Type>,
}

impl Default for TensorBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl TensorBuilder {
    /// Starts the function `main`, with the dialects of [`registry`](crate::registry).
    pub fn new() -> Self {
        Self::with_registry(&crate::registry(), "main")
    }

    /// Starts the function `entry`, with a registry that may hold further dialects.
    pub fn with_registry(registry: &Registry, entry: &str) -> Self {
        let mut program = Program::empty(registry);
        let (function, block) = program.add_function(entry, []);
        Self {
            program,
            function,
            block,
            location: Location::Unknown,
            input_names: Vec::new(),
            materials: Bindings::new(),
            values: HashMap::new(),
            types: HashMap::new(),
        }
    }

    /// Sets the source location of what follows, and of its errors.
    pub fn set_location(&mut self, location: Location) {
        self.location = location;
    }

    /// Adds an argument. Its role is encrypted, message or plaintext; a static value is a constant instead.
    pub fn input(&mut self, name: &str, role: Role, shape: &[usize]) -> Result<Value> {
        if role == Role::Static {
            return Err(
                self.refusal(format!("the static input {name:?} must be given as a constant"))
            );
        }
        if name.is_empty() || self.input_names.iter().any(|taken| taken == name) {
            return Err(self.refusal(format!("the input name {name:?} is empty or already taken")));
        }
        element_count(shape).map_err(|error| error.at(&self.location))?;
        let ty = self.type_for(role, shape);
        let value = self.program.add_argument(self.block, ty, self.location.clone());
        self.program.set_value_name(value, name);
        self.input_names.push(name.into());
        self.values.insert(value, (role, shape.to_vec()));
        Ok(value)
    }

    /// Notes that the argument `name` holds whole numbers within `limits` in the source, so that ties can be told apart.
    pub fn set_integer(&mut self, name: &str, limits: Interval) {
        self.program.set_integer_input(name, limits);
    }

    /// Notes the columns and the classes of a model of a table.
    pub fn set_table(&mut self, table: &crate::table::Table) {
        self.program.set_table(table);
    }

    /// Adds a number.
    pub fn number(&mut self, value: f64) -> Value {
        self.push(core::constant(value), Role::Static, Vec::new())
    }

    /// Adds a snapshot of `tensor` as a material, under `name` or, if that is taken, a longer symbol.
    ///
    /// A tensor without axes becomes a number.
    pub fn constant(&mut self, name: &str, tensor: &Tensor) -> Result<Value> {
        tensor::weight_count(tensor.shape()).map_err(|error| error.at(&self.location))?;
        if let (0, Some(&number)) = (tensor.ndim(), tensor.first()) {
            return Ok(self.number(number));
        }
        // Shared elements are copied before any write, so sharing them is a snapshot.
        let snapshot = Binding::new(crate::clear::row_major(tensor.clone()));
        Ok(self.material(name, snapshot, tensor.shape().to_vec()))
    }

    /// Adds a user's own `function` of each element of `value`.
    pub fn map(&mut self, function: &UserFunction, value: Value) -> Result<Value> {
        let (role, shape) = self.known(value)?.clone();
        let role = if role == Role::Encrypted { role } else { Role::Message };
        let binding = Binding::new(Datum::object(function.clone()));
        let function = self.material(function.name(), binding, Vec::new());
        Ok(self.push(tensor::map(value, function), role, shape))
    }

    fn material(&mut self, name: &str, binding: Binding, shape: Vec<usize>) -> Value {
        let mut symbol = if name.is_empty() { "constant" } else { name }.to_owned();
        while self.materials.contains_key(&symbol) || ckks::Key::from_symbol(&symbol).is_some() {
            symbol = format!("{symbol}_{}", self.materials.len());
        }
        let value = self.push(core::material_ref(&symbol), Role::Message, shape);
        self.program.set_value_name(value, symbol.as_str());
        self.materials.insert(symbol, binding);
        value
    }

    /// Adds `operation`, and infers its result's shape and role. A call that is not audited must state its shape.
    pub fn apply(&mut self, operation: &Operation, operands: &[Value]) -> Result<Value> {
        let known = operands.iter().map(|&value| self.known(value)).collect::<Result<Vec<_>>>()?;
        let shapes: Vec<_> = known.iter().map(|(_, shape)| shape.as_slice()).collect();
        let shape = operation.result_shape(&shapes).map_err(|error| error.at(&self.location))?;
        let operation = &match operation {
            Operation::Function { name, parameters } => Operation::function(name, parameters)?,
            _ => operation.clone(),
        };
        let is_secret = |&&(role, _): &&(Role, _)| role == Role::Encrypted;
        if *operation == Operation::Gather && known.get(1).is_some_and(is_secret) {
            let message = format!("{}: the indices must be public", operation.name());
            return Err(Error::new(ErrorKind::Unsupported, message).at(&self.location));
        }
        let role = if known.iter().any(is_secret) { Role::Encrypted } else { Role::Message };
        let op = operation.to_op(operands.iter().copied());
        let op =
            if let Operation::Call(_) = operation { torch::attr::ROLE.on(op, role) } else { op };
        Ok(self.push(op, role, shape))
    }

    /// Names `value` in the text.
    pub fn set_name(&mut self, value: Value, name: &str) -> Result<()> {
        self.known(value)?;
        self.program.set_value_name(value, name);
        Ok(())
    }

    /// The shape of `value`.
    pub fn shape(&self, value: Value) -> Result<&[usize]> {
        Ok(&self.known(value)?.1)
    }

    /// The role of `value`.
    pub fn role(&self, value: Value) -> Result<Role> {
        Ok(self.known(value)?.0)
    }

    /// Returns `results` from the function, and gives the verified Program with its materials.
    pub fn finish(mut self, results: &[Value]) -> Result<(Program, Bindings)> {
        results.iter().try_for_each(|&value| self.known(value).map(drop))?;
        self.program.add_return(self.function, self.block, results.iter().copied());
        self.program.set_input_names(&self.input_names);
        self.program.verify_structure()?;
        Ok((self.program, self.materials))
    }

    fn known(&self, value: Value) -> Result<&(Role, Vec<usize>)> {
        self.values
            .get(&value)
            .ok_or_else(|| self.refusal(format!("{value} is not from this builder")))
    }

    fn refusal(&self, message: String) -> Error {
        Error::new(ErrorKind::Input, message).at(&self.location)
    }

    fn type_for(&mut self, role: Role, shape: &[usize]) -> Type {
        let new = || semantic::value_type(role, &State::shaped(shape));
        self.types.entry((role, shape.to_vec())).or_insert_with(new).clone()
    }

    fn push(&mut self, op: NewOp, role: Role, shape: Vec<usize>) -> Value {
        let (op, ty) = (op.location(self.location.clone()), self.type_for(role, &shape));
        let value = Builder::new(&mut self.program, Position::End(self.block)).value(op, ty);
        self.values.insert(value, (role, shape));
        value
    }
}
