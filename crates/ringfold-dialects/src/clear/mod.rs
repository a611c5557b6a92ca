//! What operations mean on clear numbers: the reference that every other run is measured against.
//!
//! Under the key `main` are constants, semantic and tensor operations, audited Torch calls on public values,
//! transfers and fused regions. Under [`KEY`] are the logical and CKKS operations, on slot vectors.

mod arrays;
mod layout;
mod linear;
mod reductions;
mod slots;
mod tensors;
mod tiles;

use ringfold_ir::interp::{Flow, Method, MethodTable, standard_tables};
use ringfold_ir::{Bindings, Datum, Dialect, ErrorKind, Object, OpRef, Result, Tensor};

pub(crate) use arrays::{flat, row_major};
pub(crate) use slots::tile;

use crate::tensor::Operation;
use crate::tiles::{COMBINE, COMBINE_PRODUCTS, Diagonals};
use crate::{ckks, core, fusion, logical, memory, semantic, tensor, torch};

/// The key of the tables that run slot-level operations in the clear.
pub const KEY: &str = "clear";

type Run = dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync;

/// One operation, with its attributes read.
struct Kernel {
    /// The positions of the operands that hold numbers; keys and tables are left out.
    reads: Vec<usize>,
    run: Box<Run>,
}

impl Kernel {
    fn of(op: OpRef<'_>) -> Result<Self> {
        let (operands, results) = (op.operands().len(), op.results().len());
        if let Some(spec) = op.spec() {
            if !spec.operands().admits(operands) || !spec.results().admits(results) {
                let message = format!("cannot have {operands} operands and {results} results");
                return Err(op.error(ErrorKind::Structure, message));
            }
            spec.check_structure(op)?;
        }
        match op.dialect() {
            semantic::DIALECT | tensor::DIALECT | torch::DIALECT => {
                let operation = Operation::of(op)?;
                Ok(Self::single(0..operands, move |operands| operation.apply(operands)))
            }
            _ if op.name() == core::CONSTANT => {
                let value = core::literal(op)?;
                Ok(Self::single([], move |_| Ok(value.clone())))
            }
            _ if crate::tiles::combines(op) => {
                let (rows, multiplies) = (crate::tiles::rows(op)?, op.name() == COMBINE_PRODUCTS);
                Ok(Self::single(0..operands, move |values| {
                    tiles::combine(values, &rows, multiplies)
                }))
            }
            _ if op.name() == memory::TRANSFER => Ok(Self::identity()),
            _ => slots::kernel(op),
        }
    }

    fn single(
        reads: impl IntoIterator<Item = usize>,
        run: impl Fn(&[Tensor]) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        let run = Box::new(move |operands: &[Tensor]| Ok(vec![run(operands)?]));
        Self { reads: reads.into_iter().collect(), run }
    }

    fn identity() -> Self {
        Self::single([0], |operands| Ok(operands[0].clone()))
    }

    fn call(&self, op: OpRef<'_>, read: impl Fn(usize) -> Result<Tensor>) -> Result<Vec<Tensor>> {
        let operands = self.reads.iter().map(|&index| read(index)).collect::<Result<Vec<_>>>();
        operands.and_then(|operands| (self.run)(&operands)).map_err(|error| error.at(op.location()))
    }
}

/// The clear meaning of `op`, which has no region. Operands that are keys or tables may be anything, or left off
/// the end. Roles are not looked at: an audited Torch target also runs on what stands for a secret.
pub fn apply(op: OpRef<'_>, operands: &[Tensor]) -> Result<Vec<Tensor>> {
    if op.dialect() == crate::tiles::DIALECT && !crate::tiles::combines(op) {
        let operands = Vec::from_iter(operands.iter().cloned().map(Datum::from));
        return Ok(vec![tiles::public(op, &operands)?.tensor()?]);
    }
    Kernel::of(op)?.call(op, |index| {
        operands.get(index).cloned().ok_or_else(|| {
            let message = format!("needs operand {index}, and was given {}", operands.len());
            op.error(ErrorKind::Input, message)
        })
    })
}

fn link(op: OpRef<'_>) -> Result<Option<Method<Datum>>> {
    let kernel = Kernel::of(op)?;
    let is_transform = [logical::LINEAR_TRANSFORM, ckks::LINEAR_TRANSFORM].contains(&op.name());
    Ok(Some(Method::<Datum>::new(move |call| {
        if is_transform && let Some(diagonals) = call.operand(1)?.downcast::<Diagonals>() {
            return Ok(Flow::value(diagonals.transform(&call.operand(0)?.tensor()?)?));
        }
        let results = kernel.call(call.op(), |index| Datum::tensor(call.operand(index)?))?;
        Ok(Flow::Values(results.into_iter().map(Datum::Tensor).collect()))
    })))
}

/// Every table of a clear run but [`materials`], the standard ones included. Use the keys `["clear", "main"]`.
pub fn tables() -> Vec<MethodTable<Datum>> {
    let registry = crate::registry();
    let whole = |name: &str| {
        let specs = registry.dialect(name).into_iter().flat_map(Dialect::operations);
        specs.fold(MethodTable::new(name), |table, spec| match &**spec.name() {
            // What its further results hold is up to a back end.
            name @ ckks::PREPARE_COMPRESSED_PLAINTEXT => {
                table.linked_if(name, |op| op.results().len() == 1, link)
            }
            name @ tensor::MAP => table.method(name, tensor::user_function::run),
            name @ ckks::DIAGONAL_SUMS => table.linked(name, tiles::link_diagonal_sums),
            name => table.linked(name, link),
        })
    };
    let mut tables = standard_tables();
    tables.extend([
        MethodTable::new(core::DIALECT).linked(core::CONSTANT, link),
        whole(semantic::DIALECT),
        whole(tensor::DIALECT),
        [crate::tiles::LAY_OUT, crate::tiles::DIAGONALS, crate::tiles::PICK]
            .into_iter()
            .fold(MethodTable::new(crate::tiles::DIALECT), |table, name| {
                table.linked(name, tiles::link_public)
            }),
        MethodTable::new(crate::tiles::DIALECT)
            .linked(COMBINE, link)
            .linked(COMBINE_PRODUCTS, link)
            .key(KEY),
        MethodTable::new(torch::DIALECT).linked_if(torch::CALL, torch::is_audited, link).linked_if(
            torch::TENSOR_CALL,
            torch::is_audited,
            link,
        ),
        MethodTable::<Datum>::new(memory::DIALECT)
            .method(memory::TRANSFER, |call| Ok(Flow::value(call.operand(0)?.clone()))),
        MethodTable::new(fusion::DIALECT)
            .method(fusion::EXECUTE, |call| {
                let inputs = call.take_operands();
                call.run_region(0, inputs).map(Flow::Values)
            })
            .method(fusion::YIELD, |call| Ok(Flow::Yield(call.take_operands()))),
    ]);
    let slot_level = [logical::DIALECT, logical::EXTENSION, ckks::DIALECT, ckks::EXTENSION];
    tables.extend(slot_level.map(|name| whole(name).key(KEY)));
    let is_whole = |op: OpRef<'_>| crate::rns::ckks_counterpart(op.name()).is_some();
    let residues = [crate::rns::DIALECT, crate::rns::EXTENSION, crate::ntt::DIALECT];
    tables.extend(
        residues.map(|name| MethodTable::new(name).linked_if("*", is_whole, link).key(KEY)),
    );
    tables
}

/// What stands for a key or a device in a run that needs neither.
struct Placeholder(String);

impl Object for Placeholder {
    fn describe(&self) -> String {
        format!("a placeholder for {:?}", self.0)
    }
}

/// The table that binds material references, under `main`. Each is bound to its cell when a program is linked.
///
/// An evaluation key that is not bound becomes a placeholder, and so do RNS parameters and a reference to a device.
pub fn materials(bindings: &Bindings) -> MethodTable<Datum> {
    let bindings = bindings.clone();
    let is = |op: OpRef<'_>, name| {
        op.result_types().any(|ty| ty.as_open().is_some_and(|(held, _)| held == name))
    };
    let placeholder = |symbol: &str| {
        let placeholder = Datum::object(Placeholder(symbol.into()));
        Ok(Some(Method::new(move |_| Ok(Flow::value(placeholder.clone())))))
    };
    MethodTable::new(core::DIALECT)
        .linked(core::MATERIAL_REF, move |op| {
            let symbol = core::symbol(op)?;
            if let Some(cell) = bindings.get(symbol).cloned() {
                return Ok(Some(Method::new(move |_| Ok(Flow::value(cell.get())))));
            }
            if is(op, ckks::EVALUATION_KEY)
                || is(op, crate::rns::PARAMETERS)
                || ckks::Key::from_symbol(symbol).is_some()
            {
                return placeholder(symbol);
            }
            let message = format!("nothing is bound to the material {symbol:?}");
            Err(op.error(ErrorKind::NotReady, message))
        })
        .linked_if(
            core::RESOURCE_REF,
            move |op| is(op, memory::DEVICE),
            move |op| placeholder(core::symbol(op)?),
        )
}
