//! A function that a client runs in the clear: a prologue or an epilogue.
//!
//! It comes from the server's side. So it is built anew from tensor operations alone, whose shapes are inferred and
//! whose work is counted before anything runs. It has no loop, no call and no handler, and so no way to reach out.

use std::collections::{HashMap, HashSet};
use std::fmt;

use ringfold_dialects::tensor::{Operation, element_count};
use ringfold_dialects::{Role, TensorBuilder, clear, core, registry, tensor_shape};
use ringfold_ir::interp::{Interpreter, Linked};
use ringfold_ir::standard::func::RETURN;
use ringfold_ir::{
    Binding, Bindings, Block, Datum, Error, ErrorKind, OpRef, Program, Result, Tensor, Value,
};

/// The most operations, bytes of text, multiplications for one call, and numbers in all values together.
const MAX_OPERATIONS: usize = 1 << 12;
const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_STEPS: u64 = 1 << 32;
const MAX_NUMBERS: usize = 1 << 26;

/// A function of tensors, with the constants that it holds.
#[derive(Clone)]
pub struct ClearFunction {
    linked: Linked<Datum>,
    pub(crate) constants: Vec<(String, Tensor)>,
    pub(crate) argument_shapes: Vec<Vec<usize>>,
    pub(crate) result_shapes: Vec<Vec<usize>>,
    /// For each result, the argument that it is, if it is one.
    pub(crate) passed_on: Vec<Option<usize>>,
}

/// A value of the function that is read.
#[derive(Clone)]
enum Known {
    /// With its name. It enters the new function only if a varying operation takes it.
    Constant(String, Tensor),
    Built(Value),
}

struct Rebuilder {
    builder: TensorBuilder,
    values: HashMap<Value, Known>,
    steps: u64,
    numbers: usize,
}

impl Rebuilder {
    fn count(&mut self, steps: usize, shape: &[usize]) -> Result<()> {
        // A count that has saturated is past the limit, also where `usize` has 32 bits.
        self.steps =
            self.steps.saturating_add(if steps < usize::MAX { steps as u64 } else { u64::MAX });
        self.numbers = self.numbers.saturating_add(element_count(shape)?);
        match self.steps <= MAX_STEPS && self.numbers <= MAX_NUMBERS {
            true => Ok(()),
            false => Err(past_limit(format!("{MAX_STEPS} steps and {MAX_NUMBERS} numbers"))),
        }
    }

    fn known(&self, value: Value) -> Result<&Known> {
        let unknown = || Error::new(ErrorKind::Input, "it uses a value before that is defined");
        self.values.get(&value).ok_or_else(unknown)
    }

    fn built(&mut self, value: Value) -> Result<Value> {
        let built = match self.known(value)?.clone() {
            Known::Built(built) => built,
            Known::Constant(name, tensor) => self.builder.constant(&name, &tensor)?,
        };
        self.values.insert(value, Known::Built(built));
        Ok(built)
    }

    /// What `op` gives. Constants are folded, so that those which they came from stay behind.
    fn read(&mut self, op: OpRef<'_>, bindings: &Bindings) -> Result<Known> {
        let constant = match op.name() {
            core::CONSTANT => Some((String::new(), core::literal(op)?)),
            core::MATERIAL_REF => {
                let symbol = core::symbol(op)?;
                let absent = || op.error(ErrorKind::Input, format!("lacks the weight {symbol:?}"));
                Some((symbol.into(), bindings.get(symbol).ok_or_else(absent)?.get().tensor()?))
            }
            _ => None,
        };
        if let Some((name, tensor)) = constant {
            return self.count(0, tensor.shape()).map(|()| Known::Constant(name, tensor));
        }
        let operands =
            op.operands().iter().map(|&it| self.known(it).cloned()).collect::<Result<Vec<_>>>()?;
        let shape = |operand: &Known| match operand {
            Known::Constant(_, tensor) => Ok(tensor.shape().to_vec()),
            Known::Built(value) => self.builder.shape(*value).map(<[_]>::to_vec),
        };
        let shapes = operands.iter().map(shape).collect::<Result<Vec<_>>>()?;
        let shapes = Vec::from_iter(shapes.iter().map(Vec::as_slice));
        let operation = match Operation::of(op) {
            Ok(
                Operation::Call(_)
                | Operation::LinearMap { .. }
                | Operation::LinearNest { .. }
                | Operation::Polynomial { .. }
                | Operation::TreeEnsemble,
            ) => None,
            Ok(operation) => operation.recipe(&shapes)?.is_none().then_some(operation),
            Err(_) => None,
        };
        let operation = operation.ok_or_else(|| {
            op.error(ErrorKind::Unsupported, "is no operation that a client runs")
        })?;
        let result = operation.result_shape(&shapes)?;
        // Work on an empty tensor is not counted, and yet may follow its other axes.
        if shapes.iter().copied().chain([&result[..]]).any(|shape| shape.contains(&0)) {
            return Err(op.error(ErrorKind::Unsupported, "works on an empty tensor"));
        }
        self.count(operation.steps(&shapes)?, &result)?;
        let tensor = |operand: Known| match operand {
            Known::Constant(_, tensor) => Some(tensor),
            Known::Built(_) => None,
        };
        if let Some(tensors) = operands.into_iter().map(tensor).collect::<Option<Vec<_>>>() {
            return Ok(Known::Constant(String::new(), operation.apply(&tensors)?));
        }
        let operands =
            op.operands().iter().map(|&it| self.built(it)).collect::<Result<Vec<_>>>()?;
        self.builder.apply(&operation, &operands).map(Known::Built)
    }
}

/// `sources`, and the values of `block` that follow from any of them.
fn reached(
    program: &Program,
    block: Block,
    sources: impl Iterator<Item = Value>,
) -> HashSet<Value> {
    let mut reached = HashSet::from_iter(sources);
    for op in program.ops(block) {
        if op.operands().iter().any(|value| reached.contains(value)) {
            reached.extend(op.results());
        }
    }
    reached
}

fn past_limit(limit: String) -> Error {
    Error::new(
        ErrorKind::Limit,
        format!("a client's part of the model passes the limit of {limit}"),
    )
}

impl ClearFunction {
    /// The function `name` of `program`, under the name `role`. It keeps no location, and no other name but a weight's.
    pub(crate) fn of(
        program: &Program,
        (name, role): (&str, &str),
        bindings: &Bindings,
    ) -> Result<Self> {
        let block = program.single_block(name)?;
        Self::rebuilt(program, (block, role), bindings, program.arguments(block), None)
    }

    /// This function with only the `arguments` and the `results` at these positions. Those results need no other argument.
    pub(crate) fn only(&self, arguments: &[usize], results: &[usize]) -> Result<Self> {
        let (program, block) = (self.program(), self.block());
        let arguments = Vec::from_iter(arguments.iter().map(|&at| program.arguments(block)[at]));
        let bind = |(name, tensor): &(String, Tensor)| (name.clone(), Binding::new(tensor.clone()));
        let bindings = self.constants.iter().map(bind).collect();
        Self::rebuilt(program, (block, self.linked.entry()), &bindings, &arguments, Some(results))
    }

    fn block(&self) -> Block {
        self.program().single_block(self.linked.entry()).expect("it was built with one block")
    }

    /// For each result, whether it follows from an argument whose position `is_chosen`.
    pub(crate) fn reads(&self, is_chosen: impl Fn(usize) -> bool) -> Vec<bool> {
        let (program, block) = (self.program(), self.block());
        let chosen = program.arguments(block).iter().enumerate().filter(|it| is_chosen(it.0));
        let reached = reached(program, block, chosen.map(|it| *it.1));
        let returned = program.ops(block).filter(|op| op.name() == RETURN);
        returned.flat_map(|op| op.operands()).map(|value| reached.contains(value)).collect()
    }

    /// The positions of the arguments that `result` follows from.
    pub(crate) fn arguments_of(&self, result: usize) -> Vec<usize> {
        let (program, block) = (self.program(), self.block());
        let mut needed = HashSet::new();
        for op in Vec::from_iter(program.ops(block)).into_iter().rev() {
            if op.name() == RETURN {
                needed.insert(op.operands()[result]);
            } else if op.results().iter().any(|value| needed.contains(value)) {
                needed.extend(op.operands());
            }
        }
        let arguments = program.arguments(block);
        (0..arguments.len()).filter(|&at| needed.contains(&arguments[at])).collect()
    }

    /// The work of `block` on these of its `arguments`, with the `results` at these positions or with all.
    fn rebuilt(
        program: &Program,
        (block, role): (Block, &str),
        bindings: &Bindings,
        arguments: &[Value],
        results: Option<&[usize]>,
    ) -> Result<Self> {
        if program.ops(block).count() > MAX_OPERATIONS {
            return Err(past_limit(format!("{MAX_OPERATIONS} operations")));
        }
        let builder = TensorBuilder::with_registry(&registry(), role);
        let mut own = Rebuilder { builder, values: HashMap::new(), steps: 0, numbers: 0 };
        let mut argument_shapes = Vec::new();
        for (index, &argument) in arguments.iter().enumerate() {
            let shape = tensor_shape(program.type_of(argument));
            let shape =
                shape.ok_or_else(|| Error::new(ErrorKind::Input, "an argument has no shape"))?;
            own.count(0, &shape)?;
            let built = own.builder.input(&format!("x{index}"), Role::Message, &shape)?;
            own.values.insert(argument, Known::Built(built));
            argument_shapes.push(shape);
        }
        let others = program.arguments(block).iter().filter(|it| !own.values.contains_key(it));
        let (absent, mut returned) = (reached(program, block, others.copied()), Vec::new());
        for op in program.ops(block) {
            match op.results() {
                [result] if absent.contains(result) => {}
                &[result] => {
                    let known = own.read(op, bindings)?;
                    own.values.insert(result, known);
                }
                [] if op.name() == RETURN => returned = op.operands().to_vec(),
                _ => {
                    return Err(
                        op.error(ErrorKind::Unsupported, "is no operation that a client runs")
                    );
                }
            }
        }
        if let Some(results) = results {
            returned = results.iter().map(|&at| returned[at]).collect();
        }
        let results = returned.iter().map(|&it| own.built(it)).collect::<Result<Vec<_>>>()?;
        let shapes = results.iter().map(|&it| own.builder.shape(it).map(<[_]>::to_vec));
        let result_shapes = shapes.collect::<Result<Vec<_>>>()?;
        result_shapes.iter().try_for_each(|shape| own.count(0, shape))?;
        let (rebuilt, materials) = own.builder.finish(&results)?;
        let constants =
            materials.iter().map(|(name, cell)| Ok((name.clone(), cell.get().tensor()?)));
        let interpreter = Interpreter::new(["main"]).register_all(clear::tables());
        Ok(Self {
            constants: constants.collect::<Result<_>>()?,
            linked: interpreter.register(clear::materials(&materials)).link(rebuilt, role)?,
            argument_shapes,
            result_shapes,
            passed_on: returned
                .iter()
                .map(|it| arguments.iter().position(|own| own == it))
                .collect(),
        })
    }

    /// The function `role` in IR `text`.
    pub(crate) fn parse(text: &str, role: &str, bindings: &Bindings) -> Result<Self> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(past_limit(format!("{MAX_TEXT_BYTES} bytes of text")));
        }
        Self::of(&Program::parse(&registry(), text, role)?, (role, role), bindings)
    }

    /// Its Program.
    pub fn program(&self) -> &Program {
        self.linked.program()
    }

    /// The name of each of its operations, in order.
    pub fn operations(&self) -> Vec<String> {
        let operations = self.program().walk().filter_map(|op| Operation::of(op).ok());
        operations.map(|operation| operation.short_name().to_owned()).collect()
    }

    /// The name and the shape of each tensor that it holds.
    pub fn weights(&self) -> impl Iterator<Item = (&str, &[usize])> {
        self.constants.iter().map(|(name, tensor)| (&**name, tensor.shape()))
    }

    /// Its results. A call that has none, such as an index past its table, is refused as out of range.
    pub(crate) fn run(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let results = self.linked.run(arguments.iter().cloned().map(Datum::from).collect());
        let results = results.map_err(|fault| Error::new(ErrorKind::Range, fault.message()))?;
        results.iter().map(Datum::tensor).collect()
    }
}

impl fmt::Debug for ClearFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ClearFunction({})", self.operations().join(", "))
    }
}
