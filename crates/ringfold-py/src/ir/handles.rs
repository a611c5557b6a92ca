//! Operations, values and blocks: indices with the cell of their Program.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use ringfold::ErrorKind;
use ringfold::ir::{self, OpRef, Position};
use ringfold_dialects::value_role;

use super::attributes::read_attr;
use super::dialects::write_spec;
use super::{Attribute, Location, Program, Shared, Type, role_name};
use crate::fault::{Outcome, invalid, mismatch};
use crate::from_package;

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident($id:ty), $noun:literal;)*) => {$(
        $(#[$doc])*
        #[pyclass(frozen, eq, hash, module = "ringfold.ir")]
        #[derive(Clone, PartialEq, Hash)]
        pub struct $name {
            pub program: Shared,
            pub id: $id,
        }

        impl $name {
            /// The index, if it is one of `program`.
            pub fn within(&self, program: &Shared) -> Outcome<$id> {
                if self.program == *program {
                    Ok(self.id)
                } else {
                    Err(invalid(concat!("this ", $noun, " belongs to another Program, or to a copy of this one")))
                }
            }

            pub fn new(program: &Shared, id: $id) -> Self {
                Self { program: program.clone(), id }
            }

            /// The handles of `ids`.
            pub fn tuple<'py>(
                py: Python<'py>,
                program: &Shared,
                ids: impl IntoIterator<Item = $id>,
            ) -> PyResult<Bound<'py, PyTuple>> {
                PyTuple::new(py, ids.into_iter().map(|id| Self::new(program, id)).collect::<Vec<_>>())
            }
        }
    )*};
}

handles! {
    /// One operation of a Program. Setting a field edits the Program; `verify_structure` finds what that broke.
    Operation(ir::Op), "operation";
    /// An SSA value: the result of an operation, or the argument of a block.
    Value(ir::Value), "value";
    /// A list of operations with arguments.
    Block(ir::Block), "block";
}

impl Value {
    /// The values in `given`: one, an operation's results, or a sequence.
    pub fn read_all(given: &Bound<'_, PyAny>, program: &Shared) -> Outcome<Vec<ir::Value>> {
        let one = |item: &Bound<'_, PyAny>| {
            item.cast::<Self>().map_err(|_| mismatch("a Value", item))?.get().within(program)
        };
        if let Ok(op) = given.cast::<Operation>() {
            return Ok(program.read().op(op.get().within(program)?).results().to_vec());
        }
        given
            .try_iter()
            .map_or_else(|_| Ok(vec![one(given)?]), |items| items.map(|item| one(&item?)).collect())
    }
}

impl Operation {
    fn view<T>(&self, read: impl FnOnce(OpRef<'_>) -> T) -> T {
        read(self.program.read().op(self.id))
    }

    fn relative(&self, find: impl FnOnce(OpRef<'_>) -> Option<OpRef<'_>>) -> Option<Self> {
        self.view(|op| find(op).map(|other| Self::new(&self.program, other.id())))
    }

    /// Refuses the module, and what is erased.
    pub fn check_placed(&self) -> Outcome<()> {
        if self.view(|op| op.block().is_none()) || self.is_erased() {
            return Err(self.refusal("is the module, or has been erased"));
        }
        Ok(())
    }

    fn refusal(&self, message: impl std::fmt::Display) -> crate::fault::Fault {
        self.view(|op| op.error(ErrorKind::Structure, message)).into()
    }

    fn move_beside(&self, other: &Self, side: fn(ir::Op) -> Position) -> Outcome<()> {
        self.check_placed()?;
        let position = side(other.within(&self.program)?);
        let moved = self.program.edit(|program| program.move_op(self.id, position));
        moved.then_some(()).ok_or_else(|| {
            self.refusal("cannot move beside itself, into itself, or beside what is erased")
        })
    }
}

/// `name`, if it can be that of an operation.
pub fn operation_name(name: &str) -> Outcome<&str> {
    match name.split_once('.') {
        Some((dialect, rest)) if !dialect.is_empty() && !rest.is_empty() => Ok(name),
        _ => Err(invalid(format!(
            "{name:?} is no operation's name; write it as \"dialect.operation\""
        ))),
    }
}

#[pymethods]
impl Operation {
    /// The Program that holds it.
    #[getter]
    fn program(&self) -> Program {
        Program(self.program.clone())
    }

    /// The full name, as in "func.return".
    #[getter]
    fn name(&self) -> String {
        self.view(|op| op.name().into())
    }

    #[setter]
    fn set_name(&self, name: &str) -> Outcome<()> {
        let name = operation_name(name)?;
        self.program.edit(|program| program.rename_op(self.id, name));
        Ok(())
    }

    /// The name up to its first dot.
    #[getter]
    fn dialect(&self) -> String {
        self.view(|op| op.dialect().into())
    }

    /// The name under which it is a symbol, as a function is.
    #[getter]
    fn symbol_name(&self) -> Option<String> {
        self.view(|op| op.symbol_name().map(str::to_owned))
    }

    /// The operands.
    #[getter]
    fn operands<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        Value::tuple(py, &self.program, self.view(|op| op.operands().to_vec()))
    }

    #[setter]
    fn set_operands(&self, operands: &Bound<'_, PyAny>) -> Outcome<()> {
        let operands = Value::read_all(operands, &self.program)?;
        self.check_placed()?;
        self.program.edit(|program| program.set_operands(self.id, &operands));
        Ok(())
    }

    /// The results.
    #[getter]
    fn results<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        Value::tuple(py, &self.program, self.view(|op| op.results().to_vec()))
    }

    /// The only result.
    #[getter]
    pub fn result(&self) -> Outcome<Value> {
        match self.view(|op| op.results().to_vec())[..] {
            [only] => Ok(Value::new(&self.program, only)),
            ref all => Err(self.refusal(format!("has {} results, not one", all.len()))),
        }
    }

    /// What is written in `{...}`, as a mutable mapping.
    #[getter]
    fn attributes<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        from_package(this.py(), "ir", "Attributes")?.call1((this, false))
    }

    /// What is written in `<{...}>`, as a mutable mapping.
    #[getter]
    fn properties<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        from_package(this.py(), "ir", "Attributes")?.call1((this, true))
    }

    fn _entries<'py>(&self, py: Python<'py>, properties: bool) -> PyResult<Bound<'py, PyDict>> {
        let dict =
            self.view(|op| if properties { op.properties() } else { op.attributes() }.clone());
        pyo3::types::IntoPyDict::into_py_dict(
            dict.iter().map(|(key, attr)| (&**key, Attribute(attr.clone()))),
            py,
        )
    }

    /// Sets `key` to the one item of `value`, or takes it out if there is none.
    #[pyo3(signature = (properties, key, *value))]
    fn _store(&self, properties: bool, key: &str, value: &Bound<'_, PyTuple>) -> Outcome<()> {
        let attr = value.iter().next().map(|value| read_attr(&value, 0)).transpose()?;
        self.program.edit(|program| {
            let dict = if properties {
                program.properties_mut(self.id)
            } else {
                program.attributes_mut(self.id)
            };
            match attr {
                Some(attr) => dict.insert(key, attr),
                None => dict.remove(key),
            }
        });
        Ok(())
    }

    /// Its regions, each a tuple of blocks with the entry first.
    #[getter]
    fn regions<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let program = self.program.read();
        let blocks =
            |&region| Block::tuple(py, &self.program, program.blocks(region).iter().copied());
        PyTuple::new(
            py,
            program.op(self.id).regions().iter().map(blocks).collect::<PyResult<Vec<_>>>()?,
        )
    }

    /// The blocks that control may pass to.
    #[getter]
    fn successors<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        Block::tuple(py, &self.program, self.view(|op| op.successors().to_vec()))
    }

    /// Where in the source it comes from, if that is known.
    #[getter]
    fn location(&self) -> Option<Location> {
        self.view(|op| Location::known(op.location()))
    }

    #[setter]
    fn set_location(&self, location: &Bound<'_, PyAny>) -> Outcome<()> {
        let location = Location::read(location)?;
        self.program.edit(|program| program.set_location(self.id, location));
        Ok(())
    }

    /// Its `OperationSpec`, if it is registered.
    #[getter]
    fn spec<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.view(|op| op.spec().map(|spec| write_spec(py, spec))).transpose()
    }

    /// Whether it, and all that is nested in it, is registered as pure.
    #[getter]
    fn is_pure(&self) -> bool {
        self.view(|op| op.is_pure())
    }

    /// Whether it, or an operation around it, has been taken out.
    #[getter]
    fn is_erased(&self) -> bool {
        self.view(|op| {
            let top = std::iter::successors(Some(op), |op| op.parent()).last();
            top.map(OpRef::id) != Some(op.program().module().id())
        })
    }

    /// The block that holds it.
    #[getter]
    fn block(&self) -> Option<Block> {
        self.view(|op| op.block()).map(|block| Block::new(&self.program, block))
    }

    /// The operation that it is nested in.
    #[getter]
    fn parent(&self) -> Option<Self> {
        self.relative(|op| op.parent())
    }

    /// The next operation of its block.
    #[getter]
    fn next(&self) -> Option<Self> {
        self.relative(|op| op.next())
    }

    /// The previous operation of its block.
    #[getter]
    fn previous(&self) -> Option<Self> {
        self.relative(|op| op.previous())
    }

    /// It and all that is nested in it, in the order of the text. The Program may be edited meanwhile.
    pub fn walk<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        Self::tuple(py, &self.program, self.view(|op| op.walk().map(OpRef::id).collect::<Vec<_>>()))
    }

    /// Takes it out. Its results must be unused.
    fn erase(&self) -> Outcome<()> {
        self.check_placed()?;
        if self.view(|op| op.results().iter().any(|&value| !op.program().uses(value).is_empty())) {
            return Err(self.refusal("has a result that is still used; call replace_with"));
        }
        self.program.edit(|program| program.erase_op(self.id));
        Ok(())
    }

    /// Makes the users of its results use `values` instead, and erases it.
    fn replace_with(&self, values: &Bound<'_, PyAny>) -> Outcome<()> {
        let (values, own) =
            (Value::read_all(values, &self.program)?, self.view(|op| op.results().to_vec()));
        self.check_placed()?;
        if values.len() != own.len() {
            return Err(self.refusal(format!(
                "has {} results, but {} would replace them",
                own.len(),
                values.len()
            )));
        }
        if values.iter().any(|value| own.contains(value)) {
            return Err(self.refusal("cannot be replaced with its own result"));
        }
        self.program.edit(|program| program.replace_op(self.id, &values));
        Ok(())
    }

    /// Puts it just before `other`.
    fn move_before(&self, other: &Self) -> Outcome<()> {
        self.move_beside(other, Position::Before)
    }

    /// Puts it just after `other`.
    fn move_after(&self, other: &Self) -> Outcome<()> {
        self.move_beside(other, Position::After)
    }

    /// Adds a block with arguments of `types` to the region at `index`.
    #[pyo3(signature = (types = None, *, index = 0))]
    fn add_block(&self, types: Option<Bound<'_, PyAny>>, index: usize) -> Outcome<Block> {
        let types = self.program.types(types.as_ref())?;
        let region = self.view(|op| op.regions().get(index).copied());
        let region = region.ok_or_else(|| self.refusal(format!("has no region {index}")))?;
        Ok(self.program.edit(|program| {
            let block = program.create_block(types);
            program.append_block(region, block);
            Block::new(&self.program, block)
        }))
    }

    fn __repr__(&self) -> String {
        match self.location() {
            Some(location) => format!("<Operation {} at {}>", self.name(), location.0),
            None => format!("<Operation {}>", self.name()),
        }
    }
}

impl Shared {
    /// The types in `given`, read with this Program's dialects.
    pub(super) fn types(&self, given: Option<&Bound<'_, PyAny>>) -> Outcome<Vec<ir::Type>> {
        let registry = self.read().registry().clone();
        given.map_or(Ok(Vec::new()), |given| Type::read_all(given, &registry))
    }

    pub(super) fn ty(&self, given: &Bound<'_, PyAny>) -> Outcome<ir::Type> {
        let registry = self.read().registry().clone();
        Type::read(given, &registry)
    }
}

#[pymethods]
impl Value {
    /// Its type.
    #[getter(r#type)]
    fn ty(&self) -> Type {
        Type(self.program.read().type_of(self.id).clone())
    }

    #[setter(r#type)]
    fn set_ty(&self, ty: &Bound<'_, PyAny>) -> Outcome<()> {
        let ty = self.program.ty(ty)?;
        self.program.edit(|program| program.set_type(self.id, ty));
        Ok(())
    }

    /// Its name without `%`, if it has one. The printer makes names unique.
    #[getter]
    fn name(&self) -> Option<String> {
        self.program.read().value_name(self.id).map(str::to_owned)
    }

    #[setter]
    fn set_name(&self, name: &str) {
        self.program.edit(|program| program.set_value_name(self.id, name));
    }

    /// The role of its type, if that has one.
    #[getter]
    fn role(&self) -> Option<String> {
        value_role(&self.program.read(), self.id).map(role_name)
    }

    /// The operation whose result it is; None for a block's argument.
    #[getter]
    fn producer(&self) -> Option<Operation> {
        self.program.read().producer(self.id).map(|op| Operation::new(&self.program, op.id()))
    }

    /// The operation of each use, in no particular order.
    #[getter]
    fn users<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        Operation::tuple(
            py,
            &self.program,
            self.program.read().uses(self.id).iter().map(|one| one.op),
        )
    }

    /// Makes every user use `other` instead, but for the operation that produces `other`.
    fn replace_all_uses_with(&self, other: &Self) -> Outcome<()> {
        let new = other.within(&self.program)?;
        self.program.edit(|program| {
            let producer = program.producer(new).map(OpRef::id);
            for ir::Use { op, index } in program.uses(self.id).to_vec() {
                if Some(op) != producer {
                    program.set_operand(op, index as usize, new);
                }
            }
        });
        Ok(())
    }

    fn __repr__(&self) -> String {
        format!("<Value %{} : {}>", self.name().unwrap_or_else(|| self.id.to_string()), self.ty().0)
    }
}

#[pymethods]
impl Block {
    /// Its arguments.
    #[getter]
    fn arguments<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        Value::tuple(py, &self.program, self.program.read().arguments(self.id).iter().copied())
    }

    /// Its operations, without those nested in them.
    #[getter]
    fn operations<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        Operation::tuple(py, &self.program, self.program.read().ops(self.id).map(OpRef::id))
    }

    /// The operation whose region holds it.
    #[getter]
    pub fn parent(&self) -> Option<Operation> {
        let program = self.program.read();
        let owner = program.region_parent(program.block_parent(self.id)?)?;
        Some(Operation::new(&self.program, owner.id()))
    }

    /// Gives it a further argument.
    fn add_argument(&self, r#type: &Bound<'_, PyAny>) -> Outcome<Value> {
        let ty = self.program.ty(r#type)?;
        let value =
            self.program.edit(|program| program.add_argument(self.id, ty, ir::Location::Unknown));
        Ok(Value::new(&self.program, value))
    }

    fn __repr__(&self) -> String {
        let program = self.program.read();
        let (arguments, operations) =
            (program.arguments(self.id).len(), program.ops(self.id).count());
        format!("<Block of {arguments} arguments and {operations} operations>")
    }
}
