//! Flattening a function into one block, by partial evaluation.
//!
//! The function is run once on values that are either known or emitted. Scalar arith on known values is computed, and
//! control flow follows it. Every other operation is copied to the end of the new block, in the order of the run.

use std::sync::Arc;

use ringfold_sync::Mutex;
use rustc_hash::FxHashMap;

use super::standard::arith::{Arithmetic, selected};
use super::standard::control::{self, FunctionValue, Steer};
use super::standard::format::Format;
use super::standard::steering::provenance;
use super::{
    CALL_INDIRECT, Call, FUNCTION_CONSTANT, Flow, Interpreter, Limits, Method, MethodTable, lock,
};
use crate::location::called_from;
use crate::standard::{arith, builtin, func, scf};
use crate::{
    Attr, Block, Builder, Datum, ErrorKind, Location, Name, NewOp, Op, OpRef, Position, Program,
    Region, Result, Type, Value,
};

/// The steps that a run may take for each operation that it may emit, and besides.
const STEPS_PER_OPERATION: u64 = 10;
const SPARE_STEPS: u64 = 100_000;

/// A value of the source, during the run.
#[derive(Clone)]
enum Partial {
    /// Known, and emitted as a constant only where something needs it.
    Known(Datum),
    /// Emitted as `value`; a cast of a known value stays known. `cause` is the source's value that it depends on.
    Emitted { value: Value, known: Option<Datum>, cause: Value },
}

impl Partial {
    fn unknown(value: Value, cause: Value) -> Self {
        Self::Emitted { value, known: None, cause }
    }

    /// The datum, or the value that keeps it from being known.
    fn known(&self) -> Result<&Datum, Value> {
        match self {
            Self::Known(datum) => Ok(datum),
            Self::Emitted { known, cause, .. } => known.as_ref().ok_or(*cause),
        }
    }
}

impl From<Datum> for Partial {
    fn from(datum: Datum) -> Self {
        Self::Known(datum)
    }
}

impl Steer for Partial {
    fn reveal(&self, op: OpRef<'_>, role: &str) -> Result<&Datum> {
        self.known().map_err(|cause| {
            let cause = provenance(op.program(), cause);
            let message = format!("its {role} is not known at compile time: it depends on {cause}");
            op.error(ErrorKind::Unsupported, message).note(
                "A compiled program runs the same operations on every input. Make the value a constant, \
                 or compute both outcomes and blend them with arithmetic.",
            )
        })
    }
}

/// A copy of the source, with the new body growing in it.
struct Output {
    program: Program,
    /// The open blocks, each with the constants that it has, by type and value.
    blocks: Vec<(Block, Constants)>,
    /// For each running call, its location with those of its callers.
    sites: Vec<Location>,
    emitted: usize,
    limit: usize,
}

type Constants = FxHashMap<(Attr, Type), Value>;
type Shared = Arc<Mutex<Output>>;

/// Whether `op` is control flow that flattening removes. A yield that ends another dialect's region is not.
fn is_control(op: OpRef<'_>) -> bool {
    matches!(op.name(), func::CALL | CALL_INDIRECT)
        || matches!(op.dialect(), "scf" | "cf") && !ends_foreign_region(op)
}

fn ends_foreign_region(op: OpRef<'_>) -> bool {
    op.name() == scf::YIELD && op.parent().is_some_and(|parent| parent.dialect() != "scf")
}

/// Makes the body of `entry` one block with no call, scf or cf, of at most `limit` operations.
/// Gives the number of operations, or none if there is no body or it was such already.
pub(crate) fn flatten(program: &mut Program, entry: &str, limit: usize) -> Result<Option<usize>> {
    let Ok(function) = program.function(entry) else { return Ok(None) };
    let Some(start) = function.entry_block(0) else { return Ok(None) };
    if program.single_block(entry).is_ok() && !function.walk().any(is_control) {
        return Ok(None);
    }
    let (blocks, sites) = Default::default();
    let mut output = Output { program: program.clone(), blocks, sites, emitted: 0, limit };
    let (region, arguments) = output.open(start, None);
    let output = Arc::new(Mutex::new(output));
    let steps = (limit as u64).saturating_mul(STEPS_PER_OPERATION).saturating_add(SPARE_STEPS);
    Interpreter::new(["flatten", "main"])
        .register_all(control::tables())
        .register_all(tables(&output))
        .limits(Limits::default().with_steps(steps))
        .link(program.clone(), entry)?
        .run(arguments)?;
    let (old, shell) = (function.id(), shell(function).region(region));
    let mut output = lock(&output);
    std::mem::swap(program, &mut output.program);
    Builder::before(program, old).push(shell);
    program.erase_op(old);
    Ok(Some(output.emitted))
}

/// An operation like `op`, with no operands and no regions yet.
fn shell(op: OpRef<'_>) -> NewOp {
    NewOp::new(op.name())
        .results(op.result_types().cloned())
        .properties(op.properties().clone())
        .attributes(op.attributes().clone())
        .location(op.location().clone())
}

fn tables(output: &Shared) -> [MethodTable<Partial>; 2] {
    type Work = fn(&Shared, &mut Call<'_, Partial>) -> Result<Flow<Partial>>;
    let with = |work: Work| {
        let output = Arc::clone(output);
        move |call: &mut Call<'_, Partial>| work(&output, call)
    };
    let emit_yield = Method::new(with(emit));
    let overrides = MethodTable::new("arith")
        .key("flatten")
        .method(func::CALL, with(enter))
        .method(CALL_INDIRECT, with(enter))
        .method(func::RETURN, with(leave))
        .method(builtin::CAST, with(cast))
        .linked_if(scf::YIELD, ends_foreign_region, move |_| Ok(Some(emit_yield.clone())))
        .method(arith::SELECT, |call| match call.operand(0)?.known() {
            Ok(&Datum::Int(condition)) => {
                Ok(Flow::value(call.operand(selected(condition))?.clone()))
            }
            _ => call.pass_on(),
        })
        .linked("*", |op| Ok(fold(op)));
    [overrides, MethodTable::new("*").fallback(with(emit))]
}

/// The method that computes scalar arith on known values.
fn fold(op: OpRef<'_>) -> Option<Method<Partial>> {
    let is_scalar = op.result_types().all(|ty| Format::of(ty).is_some());
    let arithmetic = Arithmetic::of(op).filter(|_| is_scalar)?;
    Some(Method::new(move |call: &mut Call<'_, Partial>| {
        let data: Result<Vec<_>, _> = call.operands().iter().map(|v| v.known().cloned()).collect();
        let Ok(data) = data else { return call.pass_on() };
        Ok(Flow::Values(
            arithmetic.apply(call.op(), &data)?.into_iter().map(Partial::Known).collect(),
        ))
    }))
}

fn enter(output: &Shared, call: &mut Call<'_, Partial>) -> Result<Flow<Partial>> {
    let site = lock(output).place(call.op().location());
    lock(output).sites.push(site);
    let flow = call.pass_on();
    lock(output).sites.pop();
    flow
}

fn leave(output: &Shared, call: &mut Call<'_, Partial>) -> Result<Flow<Partial>> {
    if lock(output).sites.is_empty() {
        emit(output, call)?;
    }
    call.pass_on()
}

fn cast(output: &Shared, call: &mut Call<'_, Partial>) -> Result<Flow<Partial>> {
    let mut flow = emit(output, call)?;
    if let (Flow::Values(results), [operand]) = (&mut flow, call.operands())
        && let [Partial::Emitted { known, .. }] = &mut results[..]
    {
        *known = operand.known().ok().cloned();
    }
    Ok(flow)
}

/// Copies the operation to the new block. Its regions are flattened too, if they hold control flow.
fn emit(shared: &Shared, call: &mut Call<'_, Partial>) -> Result<Flow<Partial>> {
    let op = call.op();
    if is_control(op) || !op.successors().is_empty() {
        let why = match op.attr(func::CALLEE).and_then(Attr::as_symbol) {
            Some(name) => format!("@{name} has no body to put in its place"),
            None => "where it passes control is not known".to_owned(),
        };
        return Err(op.error(ErrorKind::Unsupported, format!("cannot be flattened: {why}")));
    }
    let cause = call.operands().iter().find_map(|operand| operand.known().err());
    let copy = if op.walk().any(is_control) {
        let mut new = shell(op);
        for index in 0..op.regions().len() {
            let Some(start) = op.entry_block(index) else {
                new = new.region(lock(shared).program.create_region());
                continue;
            };
            let (region, arguments) = lock(shared).open(start, cause);
            call.run_region(index, arguments)?;
            lock(shared).blocks.pop();
            new = new.region(region);
        }
        lock(shared).rebuild(call, new)?
    } else {
        lock(shared).copy(call)?
    };
    let output = lock(shared);
    let results = output.program.op(copy).results().iter().zip(op.results());
    Ok(Flow::Values(
        results.map(|(&new, &old)| Partial::unknown(new, cause.unwrap_or(old))).collect(),
    ))
}

impl Output {
    /// Opens a region whose block has the arguments of the source's `block`.
    fn open(&mut self, block: Block, cause: Option<Value>) -> (Region, Vec<Partial>) {
        let (region, copy) = self.program.create_region_with_block([]);
        self.blocks.push((copy, FxHashMap::default()));
        let arguments = self.program.arguments(block).to_vec().into_iter().map(|old| {
            let (ty, location) =
                (self.program.type_of(old).clone(), self.program.value_location(old).clone());
            let new = self.program.add_argument(copy, ty, location);
            self.name_after(new, old);
            Partial::unknown(new, cause.unwrap_or(old))
        });
        (region, arguments.collect())
    }

    /// `location` with the running calls.
    fn place(&self, location: &Location) -> Location {
        called_from(location, self.sites.last().unwrap_or(&Location::Unknown))
    }

    fn name_after(&mut self, new: Value, old: Value) {
        if let Some(name) = self.program.value_name(old).map(Name::from) {
            self.program.set_value_name(new, name);
        }
    }

    /// Emits the operation with all that is nested in it, as it is.
    fn copy(&mut self, call: &Call<'_, Partial>) -> Result<Op> {
        let (op, mut values) = (call.op(), FxHashMap::default());
        // What the regions define themselves is in no frame, since they are not run.
        for &used in op.walk().flat_map(OpRef::operands) {
            if let Ok(partial) = call.frame().get(used) {
                values.insert(used, self.value(op, used, partial)?);
            }
        }
        let copy = self.program.copy_op(op.id(), &mut values);
        let nested: Vec<_> = self.program.op(copy).walk().skip(1).map(OpRef::id).collect();
        nested.into_iter().try_for_each(|inner| self.admit(op, inner))?;
        self.append(op, copy)
    }

    /// Emits the operation as `new`, which has its flattened regions.
    fn rebuild(&mut self, call: &Call<'_, Partial>, mut new: NewOp) -> Result<Op> {
        let op = call.op();
        for (&used, partial) in op.operands().iter().zip(call.operands()) {
            new = new.operands([self.value(op, used, partial)?]);
        }
        let copy = self.program.create_op(new);
        for (index, &old) in op.results().iter().enumerate() {
            self.name_after(self.program.op(copy).results()[index], old);
        }
        self.append(op, copy)
    }

    /// The new value that `user` takes in place of `used`.
    fn value(&mut self, user: OpRef<'_>, used: Value, partial: &Partial) -> Result<Value> {
        let ty = self.program.type_of(used).clone();
        let (name, attr) = match partial {
            Partial::Emitted { value, .. } => return Ok(*value),
            Partial::Known(Datum::Int(value)) => (arith::CONSTANT, Attr::int(*value, ty.clone())),
            Partial::Known(Datum::Float(value)) => {
                (arith::CONSTANT, Attr::float(*value, ty.clone()))
            }
            Partial::Known(other) => {
                let function =
                    other.downcast::<FunctionValue>().ok_or_else(|| other.mismatch("a number"))?;
                (FUNCTION_CONSTANT, Attr::symbol(function.0.clone()))
            }
        };
        let (key, top) = ((attr.clone(), ty.clone()), self.blocks.len() - 1);
        if let Some(&value) = self.blocks[top].1.get(&key) {
            return Ok(value);
        }
        let known = Some(self.program.value_location(used)).filter(|at| **at != Location::Unknown);
        let location = known.unwrap_or(user.location()).clone();
        let constant = NewOp::new(name).property(arith::VALUE, attr).result(ty).location(location);
        let constant = self.program.create_op(constant);
        let value = self.program.op(constant).results()[0];
        self.append(user, constant)?;
        self.name_after(value, used);
        self.blocks[top].1.insert(key, value);
        Ok(value)
    }

    fn append(&mut self, source: OpRef<'_>, op: Op) -> Result<Op> {
        self.admit(source, op)?;
        self.program.move_op(op, Position::End(self.blocks[self.blocks.len() - 1].0));
        Ok(op)
    }

    /// Counts the new operation `op` against the limit, and adds the call site to its location.
    fn admit(&mut self, source: OpRef<'_>, op: Op) -> Result<()> {
        if self.emitted >= self.limit {
            let message = format!(
                "flattening passes the limit of {} operations; check that every loop and recursion ends",
                self.limit
            );
            return Err(source.error(ErrorKind::Limit, message));
        }
        self.emitted += 1;
        let location = self.place(self.program.op(op).location());
        self.program.set_location(op, location);
        Ok(())
    }
}
