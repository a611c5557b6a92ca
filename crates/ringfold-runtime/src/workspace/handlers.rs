//! Handlers: the meanings that a user gives to operations which have none. They never replace a built-in one.

use std::sync::Arc;

use ringfold_dialects::ckks::ckks_error;
use ringfold_dialects::handlers::LEVELS;
use ringfold_dialects::{State, registry, torch};
use ringfold_ir::interp::{Flow, Method, MethodTable};
use ringfold_ir::{Datum, ErrorKind, OpRef, Result, Type};

use super::{Handler, Workspace};
use crate::CkksDatum;
use crate::values::DeclaredShape;

/// Whether the operation `name` is one of Ringfold's own.
pub(crate) fn is_built_in(name: &str) -> bool {
    registry().specs().get(name).is_some()
}

impl Workspace {
    /// The names of the handlers that would replace a built-in operation.
    pub(crate) fn refused_handlers(&self) -> impl Iterator<Item = &str> {
        self.handlers.keys().map(String::as_str).filter(|name| is_built_in(name))
    }

    pub(crate) fn handler_of(&self, op: OpRef<'_>) -> Option<&Handler> {
        if matches!(op.name(), torch::CALL | torch::TENSOR_CALL) {
            let target = torch::attr::TARGET.get(op).ok()??;
            return self.torch_handlers.get(&target).filter(|_| !torch::is_audited(op));
        }
        self.handlers.get(op.name()).filter(|_| !is_built_in(op.name()))
    }

    pub(super) fn handler_table(&self) -> MethodTable<Datum> {
        self.table_of(Self::handler_of).key(Self::TABLE_KEY)
    }

    /// The table that runs each operation for which `find` has a handler.
    pub(super) fn table_of(
        &self,
        find: for<'w> fn(&'w Self, OpRef<'_>) -> Option<&'w Handler>,
    ) -> MethodTable<Datum> {
        let workspace = Arc::new(self.clone());
        let asked = workspace.clone();
        MethodTable::new("*").covering_regions().linked_if(
            "*",
            move |op| find(&asked, op).is_some(),
            move |op| {
                Ok(find(&workspace, op)
                    .map(|handler| method(op, handler.clone(), workspace.clone())))
            },
        )
    }
}

/// `result` at the depth that the compiler has planned for it, of which its handler may have taken only a part.
fn at_planned_depth(
    op: OpRef<'_>,
    result: Datum,
    ty: &Type,
    workspace: &Workspace,
) -> Result<Datum> {
    let depth = State::of(ty).depth.filter(|_| op.attr(LEVELS.name()).is_some());
    let (Some(depth), Ok(ciphertext), Some(engine), Some(keys)) =
        (depth, result.ciphertext(), workspace.engine(), workspace.evaluation_keys())
    else {
        return Ok(result);
    };
    let advice = || format!("Its handler takes more levels than {} allows.", LEVELS.name());
    let lowered = engine
        .automatic(keys)
        .to_depth(&ciphertext, depth)
        .map_err(|fault| ckks_error(fault).note(advice()))?;
    Ok(result.shape().into_iter().fold(Datum::from_ciphertext(lowered), Datum::with_shape))
}

fn method(op: OpRef<'_>, handler: Handler, workspace: Arc<Workspace>) -> Method<Datum> {
    let shapes: Vec<_> = op.result_types().map(DeclaredShape::of).collect();
    Method::new(move |call| {
        let results = handler(call.op(), call.operands(), &workspace)?;
        if results.len() != shapes.len() {
            let message =
                format!("has {} results, but its handler gave {}", shapes.len(), results.len());
            return Err(call.op().error(ErrorKind::Execution, message));
        }
        let results = results.into_iter().zip(call.op().result_types());
        let results = results
            .map(|(result, ty)| at_planned_depth(call.op(), result, ty, &workspace))
            .collect::<Result<Vec<_>>>()?;
        let inherited = call.operands().iter().find_map(Datum::shape);
        let shaped = results.into_iter().zip(&shapes).map(|(result, declared)| {
            match declared.settle(result.shape().or(inherited)) {
                Some(shape) => result.with_shape(&shape),
                None => result,
            }
        });
        Ok(Flow::Values(shaped.collect()))
    })
}
