//! Where each value comes from: constants alone, arguments that are bound, a run's public inputs, or a secret.

use ringfold_dialects::{Role, ckks, core, dist, fusion, is_secret, rns, torch};
use ringfold_ir::interp::{AbstractInterpreter, Call, Facts, Flow, Lattice, MethodTable};
use ringfold_ir::{OpRef, Program, Result, Type, Value};

use crate::values::{DeclaredShape, Shape};
use crate::workspace::is_built_in;

#[derive(Clone, Debug, PartialEq)]
enum Origin {
    Unreached,
    /// The same in every run, until a material is updated.
    Constant,
    /// The same in every run of one link, since it follows from constants and from arguments that are bound.
    Bound,
    Public,
    Secret(Shape),
}

impl Lattice for Origin {
    fn bottom() -> Self {
        Self::Unreached
    }

    fn top() -> Self {
        Self::Secret(None)
    }

    fn join(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Secret(a), Self::Secret(b)) if a != b => Self::top(),
            (secret @ Self::Secret(_), _) | (_, secret @ Self::Secret(_)) => secret.clone(),
            (Self::Unreached, either) | (either, Self::Unreached) => either.clone(),
            (Self::Constant, Self::Constant) => Self::Constant,
            (Self::Constant | Self::Bound, Self::Constant | Self::Bound) => Self::Bound,
            _ => Self::Public,
        }
    }

    fn integer(_: Option<i64>) -> Self {
        Self::Public
    }
}

/// The origin of every value that one entry function reaches.
pub(crate) struct Origins(Facts<Origin>);

impl Origins {
    pub fn of(program: &Program, entry: &str) -> Result<Self> {
        Self::with_bound(program, entry, &[])
    }

    /// The origins where the arguments at the positions `bound` are the same in every run.
    pub fn with_bound(program: &Program, entry: &str, bound: &[usize]) -> Result<Self> {
        let arguments =
            program.function_arguments(entry)?.iter().enumerate().map(|(at, &value)| {
                let source = if bound.contains(&at) { Origin::Bound } else { Origin::Public };
                declared(program.type_of(value), &source)
            });
        let regions = MethodTable::new(fusion::DIALECT)
            .method(fusion::EXECUTE, |call| {
                call.run_region(0, call.operands().to_vec()).map(Flow::Values)
            })
            .method(fusion::YIELD, |call| Ok(Flow::Yield(call.take_operands())));
        let reductions = MethodTable::new(dist::DIALECT)
            .method(dist::ALL_REDUCE, |call| {
                let value = Origin::Public.join(&call.operands()[0]);
                let combined = call.run_region(0, vec![value.clone(); 2])?;
                Ok(Flow::value(combined.iter().fold(value, |value, other| value.join(other))))
            })
            .method(dist::YIELD, |call| Ok(Flow::Yield(call.take_operands())));
        let interpreter = AbstractInterpreter::new(["main"])
            .register(regions)
            .register(reductions)
            .register(MethodTable::new("*").fallback(derive));
        interpreter.analyze(program, entry, arguments.collect()).map(Self)
    }

    pub fn is_constant(&self, value: Value) -> bool {
        matches!(self.0.get(value), Origin::Constant | Origin::Bound)
    }

    pub fn is_bound(&self, value: Value) -> bool {
        *self.0.get(value) == Origin::Bound
    }

    pub fn is_secret(&self, value: Value) -> bool {
        matches!(self.0.get(value), Origin::Secret(_))
    }

    /// The shape that the secret `value` will have, if no run can change it.
    pub fn shape(&self, program: &Program, value: Value) -> Shape {
        DeclaredShape::of(program.type_of(value)).settle(self.0.get(value).shape())
    }
}

impl Origin {
    fn shape(&self) -> Option<&[usize]> {
        match self {
            Self::Secret(shape) => shape.as_deref(),
            _ => None,
        }
    }
}

/// The origin of a value of type `ty` that is computed from `source`. A role on the type has the last word.
fn declared(ty: &Type, source: &Origin) -> Origin {
    match (Role::of(ty), source) {
        (Some(Role::Encrypted), _) => Origin::Secret(DeclaredShape::of(ty).settle(source.shape())),
        (Some(_), Origin::Secret(_)) => Origin::Public,
        _ => source.clone(),
    }
}

fn derive(call: &mut Call<'_, Origin>) -> Result<Flow<Origin>> {
    let op = call.op();
    let operands = &call.operands()[..if is_preparation(op) { 1 } else { op.operands().len() }];
    // An operand of one element is broadcast to the other's shape.
    let secrets = operands.iter().filter(|origin| matches!(origin, Origin::Secret(_)));
    let secret =
        secrets.min_by_key(|origin| origin.shape().is_some_and(|s| s.iter().all(|&n| n == 1)));
    let source = secret.cloned().unwrap_or_else(|| {
        let start = if repeats(op) { Origin::Constant } else { Origin::Public };
        operands.iter().fold(start, |origin, operand| origin.join(operand))
    });
    // Nothing is known of what a handler makes of a secret, but for the type that it gives it.
    let is_known = is_built_in(op.name());
    let result =
        |ty| declared(ty, if is_known || is_secret(ty) { &source } else { &Origin::Public });
    Ok(Flow::Values(op.result_types().map(result).collect()))
}

/// Whether `op` encodes its first operand, and reads only the depth and scale of its second.
fn is_preparation(op: OpRef<'_>) -> bool {
    let name = op.name();
    ckks::PREPARE_ADD.contains(&name)
        || ckks::PREPARE_MULTIPLY.contains(&name)
        || name == rns::ENCODE_DIAGONALS
}

/// Whether `op` gives the same results for the same operands, whichever client's keys it runs with.
fn repeats(op: OpRef<'_>) -> bool {
    match op.name() {
        core::MATERIAL_REF => !crate::workspace::is_key_reference(op),
        core::RESOURCE_REF => false,
        ckks::ENCODE | ckks::PREPARE_COMPRESSED_PLAINTEXT => true,
        name => {
            is_preparation(op)
                || torch::is_audited(op)
                || is_built_in(name) && op.is_pure() && op.dialect() != torch::DIALECT
        }
    }
}
