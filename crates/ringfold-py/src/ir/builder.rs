//! Adding operations one after another.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use ringfold::dialects::{Role, State, core, semantic, tensor};
use ringfold::ir::standard::func;
use ringfold::ir::{self, NewOp, Position};
use ringfold_sync::Mutex;

use super::attributes::read_dict;
use super::handles::operation_name;
use super::{Block, Location, Operation, Shared, Value};
use crate::fault::{Outcome, invalid};
use crate::lock;

/// A cursor that adds operations in order. One that stands beside an operation gives them its source location.
#[pyclass(frozen, module = "ringfold.ir")]
pub struct Builder {
    program: Shared,
    position: Mutex<Position>,
    location: ir::Location,
}

impl Builder {
    fn beside(op: &Operation, position: Position) -> Outcome<Self> {
        op.check_placed()?;
        let location = op.program.read().op(op.id).location().clone();
        Ok(Self { program: op.program.clone(), position: position.into(), location })
    }

    fn inside(block: &Block, position: Position) -> Self {
        Self {
            program: block.program.clone(),
            position: position.into(),
            location: ir::Location::Unknown,
        }
    }

    /// Adds `new`, with a region of one block for each list of argument types.
    fn push(&self, new: NewOp, regions: Vec<Vec<ir::Type>>) -> Outcome<Operation> {
        let mut position = lock(&self.position);
        let id = self.program.edit(|program| {
            let new = regions
                .into_iter()
                .fold(new, |new, types| new.region(program.create_region_with_block(types).0));
            let id = program.create_op(new);
            if program.move_op(id, *position) {
                return Some(id);
            }
            program.erase_op(id);
            None
        });
        let id = id.ok_or_else(|| {
            invalid("this builder stands beside an operation that has been erased")
        })?;
        if let Position::Start(_) | Position::After(_) = *position {
            *position = Position::After(id);
        }
        Ok(Operation::new(&self.program, id))
    }

    fn start(
        &self,
        name: &str,
        operands: Option<&Bound<'_, PyAny>>,
    ) -> Outcome<(NewOp, Vec<ir::Value>)> {
        let operands =
            operands.map_or(Ok(Vec::new()), |given| Value::read_all(given, &self.program))?;
        let new = NewOp::new(operation_name(name)?).operands(operands.clone());
        Ok((new.location(self.location.clone()), operands))
    }
}

/// Gives the result of `id` its shape, if it is a tensor operation whose operands have theirs.
fn infer_shape(program: &mut ir::Program, id: ir::Op) {
    let op = program.op(id);
    let (Ok(operation), &[result]) = (tensor::Operation::of(op), op.results()) else { return };
    let shapes: Option<Vec<_>> = op.operand_types().map(|ty| State::of(ty).shape).collect();
    let shape = shapes.and_then(|shapes| {
        operation.result_shape(&shapes.iter().map(Vec::as_slice).collect::<Vec<_>>()).ok()
    });
    if let Some(shape) = shape {
        program.set_type(result, State::shaped(shape).merged_into(program.type_of(result)));
    }
}

#[pymethods]
impl Builder {
    /// A builder just before `op`: the place for what replaces it.
    #[staticmethod]
    fn before(op: &Operation) -> Outcome<Self> {
        Self::beside(op, Position::Before(op.id))
    }

    /// A builder just after `op`.
    #[staticmethod]
    fn after(op: &Operation) -> Outcome<Self> {
        Self::beside(op, Position::After(op.id))
    }

    /// A builder before the first operation of `block`.
    #[staticmethod]
    fn at_start(block: &Block) -> Self {
        Self::inside(block, Position::Start(block.id))
    }

    /// A builder after the last operation of `block`.
    #[staticmethod]
    pub fn at_end(block: &Block) -> Self {
        Self::inside(block, Position::End(block.id))
    }

    /// Adds any operation. `results` are types; each of `regions` is the argument types of a region's one block.
    #[pyo3(signature = (
        name, operands = None, results = None, attributes = None, *, properties = None, regions = Vec::new(),
        successors = Vec::new(), location = None
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn create<'py>(
        &self,
        name: &str,
        operands: Option<Bound<'py, PyAny>>,
        results: Option<Bound<'py, PyAny>>,
        attributes: Option<Bound<'py, PyAny>>,
        properties: Option<Bound<'py, PyAny>>,
        regions: Vec<Bound<'py, PyAny>>,
        successors: Vec<PyRef<'py, Block>>,
        location: Option<&Location>,
    ) -> Outcome<Operation> {
        let successors = successors.iter().map(|block| block.within(&self.program));
        let new = (self.start(name, operands.as_ref())?.0)
            .results(self.program.types(results.as_ref())?)
            .attributes(read_dict(attributes.as_ref())?)
            .properties(read_dict(properties.as_ref())?)
            .successors(successors.collect::<Outcome<Vec<_>>>()?)
            .location(location.map_or(&self.location, |location| &location.0).clone());
        self.push(
            new,
            regions.iter().map(|types| self.program.types(Some(types))).collect::<Outcome<_>>()?,
        )
    }

    /// Adds an operation of one result, and gives that.
    ///
    /// Its type defaults to the first secret operand's, or the first's, in the shape that a tensor operation gives.
    #[pyo3(signature = (name, operands = None, r#type = None, attributes = None))]
    fn value<'py>(
        &self,
        name: &str,
        operands: Option<Bound<'py, PyAny>>,
        r#type: Option<Bound<'py, PyAny>>,
        attributes: Option<Bound<'py, PyAny>>,
    ) -> Outcome<Value> {
        let (new, operands) = self.start(name, operands.as_ref())?;
        let is_stated = r#type.is_some();
        let ty = match r#type {
            Some(ty) if ty.is_instance_of::<PyDict>() => {
                return Err(invalid("the third argument is the type; give a dict as attributes="));
            }
            Some(ty) => self.program.ty(&ty)?,
            None => {
                let program = self.program.read();
                let types = operands.iter().map(|&value| program.type_of(value));
                let first = types.min_by_key(|ty| Role::of(ty) != Some(Role::Encrypted));
                first
                    .cloned()
                    .ok_or_else(|| invalid(format!("{name} has no operand, so give its type")))?
            }
        };
        let op =
            self.push(new.result(ty).attributes(read_dict(attributes.as_ref())?), Vec::new())?;
        if !is_stated {
            self.program.edit(|program| infer_shape(program, op.id));
        }
        op.result()
    }

    /// Adds a public number.
    fn constant(&self, number: &Bound<'_, PyAny>) -> Outcome<Value> {
        let wrong =
            |_| crate::fault::mismatch("one number (an array is a builder.material)", number);
        let number: f64 = number.extract().map_err(wrong)?;
        let ty = semantic::value_type(Role::Static, &State::shaped([]));
        self.push(core::constant(number).result(ty).location(self.location.clone()), Vec::new())?
            .result()
    }

    /// Adds a reference to the material `symbol`. Its type defaults to that of a public tensor.
    #[pyo3(signature = (symbol, r#type = None))]
    fn material(&self, symbol: &str, r#type: Option<Bound<'_, PyAny>>) -> Outcome<Value> {
        let public = || Ok(semantic::value_type(Role::Message, &State::default()));
        let new = core::material_ref(symbol)
            .result(r#type.map_or_else(public, |ty| self.program.ty(&ty))?);
        self.push(new.location(self.location.clone()), Vec::new())?.result()
    }

    /// Returns `values` from the function that this builder stands in, and makes the function's type agree.
    #[pyo3(signature = (values = None))]
    pub fn returns(&self, values: Option<Bound<'_, PyAny>>) -> Outcome<Operation> {
        let op = self.push(self.start(func::RETURN, values.as_ref())?.0, Vec::new())?;
        self.program.edit(|program| {
            let function = program.op(op.id).parent().filter(|parent| parent.name() == func::FUNC);
            if let Some(function) = function.map(ir::OpRef::id) {
                program.update_signature(function);
            }
        });
        Ok(op)
    }
}
