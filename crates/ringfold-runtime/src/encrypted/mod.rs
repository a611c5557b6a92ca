//! The meanings of operations on ciphertexts: the methods under the key `encrypted`.
//!
//! Linking turns each operation into a [`Kernel`], with its attributes read. Kernels take operands in either domain and
//! convert them as needed, and ignore trailing tables: the engine has its own.

mod arithmetic;
mod batch;
mod codec;
mod diagonal_sums;
mod eager;
mod fusion;
mod limbwise;
mod residues;
mod roll;
mod switching;
mod transfer;

use std::sync::Arc;

use ringfold_ckks::{Ciphertext, Domain, Engine, EvaluationKeys};
use ringfold_dialects::{ckks, core, logical, ntt, rns, semantic};
use ringfold_ir::interp::{Call, Flow, Interpreter, Method, MethodTable};
use ringfold_ir::{Block, Datum, Op, OpRef, Program, Result, TypeKind};
use ringfold_plan::Cost;
use rustc_hash::FxHashSet;

pub(crate) use batch::add_items;
#[cfg(feature = "gpu")]
pub use fusion::gpu_kernels;
pub(crate) use roll::Roll;

use crate::fault::Outcome;
use crate::memo::{Memo, Memos};
use crate::origins::Origins;
use crate::workspace::is_built_in;
use crate::{CkksDatum, Workspace};

pub(crate) const KEY: &str = "encrypted";
pub(crate) const MEMO_KEY: &str = "memo";

/// The results of one operation from its operands, none of which is a batch.
type Kernel = Box<dyn Fn(&Engine, &[Datum]) -> Outcome<Vec<Datum>> + Send + Sync>;

/// The kernel of an operation with one result.
fn single(run: impl Fn(&Engine, &[Datum]) -> Outcome<Datum> + Send + Sync + 'static) -> Kernel {
    Box::new(move |engine, operands| Ok(vec![run(engine, operands)?]))
}

/// What the methods of one link share.
pub(crate) struct Context {
    engine: Option<Engine>,
    keys: Arc<EvaluationKeys>,
    memos: Arc<Memos>,
    /// Those of the work on arguments that are bound.
    bound_memos: Option<Arc<Memos>>,
    /// The operations whose encoded weights there is no room to keep.
    unkept: FxHashSet<Op>,
    keeps_matrices: bool,
    origins: Origins,
    /// The block whose operations run once in a run.
    straight_line: Option<Block>,
    /// The overlays, by themselves.
    overlays: Interpreter<Datum>,
}

impl Context {
    pub fn new(
        program: &Program,
        workspace: &Workspace,
        entry: &str,
        origins: Origins,
    ) -> Result<Self> {
        let is_bound = program.function_arguments(entry)?.iter().any(|&it| origins.is_bound(it));
        Ok(Self {
            engine: workspace.engine().cloned(),
            keys: Arc::new(workspace.evaluation_keys().cloned().unwrap_or_default()),
            memos: workspace.cache().of(program),
            bound_memos: is_bound.then(|| workspace.cache().of_bound()),
            unkept: unkept(program, workspace)?,
            keeps_matrices: workspace.residency().keeps_matrices,
            origins,
            straight_line: program.function(entry)?.entry_block(0),
            overlays: workspace.overlaid(Interpreter::new([""; 0])),
        })
    }

    /// The memos that are the last to be filled, and so tell whether a run finds its public work done.
    pub fn memos(&self) -> &Arc<Memos> {
        self.bound_memos.as_ref().unwrap_or(&self.memos)
    }

    pub fn origins(&self) -> &Origins {
        &self.origins
    }

    /// The memo of `op`.
    pub fn kept(&self, op: OpRef<'_>) -> Memo {
        if self.unkept.contains(&op.id()) {
            return Memo::default();
        }
        let is_bound = op.operands().iter().any(|&value| self.origins.is_bound(value));
        let memos = if is_bound { self.memos() } else { &self.memos };
        memos.of(op.id(), op.operands().is_empty() || op.block() == self.straight_line)
    }

    /// The memo for work inside the kernel of `op`. On constants alone it keeps nothing: [`once`] holds that memo.
    fn inner(&self, op: OpRef<'_>) -> Memo {
        let is_whole = op.operands().iter().all(|&value| self.origins.is_constant(value));
        if is_whole { Memo::default() } else { self.kept(op) }
    }

    /// The memo for work on the operand of `op` at `index`. It keeps nothing unless that is a constant.
    fn memo(&self, op: OpRef<'_>, index: usize) -> Memo {
        if self.origins.is_constant(op.operands()[index]) {
            self.inner(op)
        } else {
            Memo::default()
        }
    }
}

/// The operations that encode weights, after the first that fill the room for them.
fn unkept(program: &Program, workspace: &Workspace) -> Result<FxHashSet<Op>> {
    let mut unkept = FxHashSet::default();
    let Some((mut room, engine)) = workspace.residency().weights.zip(workspace.engine()) else {
        return Ok(unkept);
    };
    if !workspace.residency().is_limited {
        // The host encodes far more slowly than a GPU evaluates. The other half is for keys and ciphertexts.
        room = room.max(engine.device_memory().map_err(ringfold_dialects::ckks::ckks_error)? / 2);
    }
    for op in program.walk() {
        match room.checked_sub(Cost::of(op, engine.parameters())?.work.plaintext_bytes as u64) {
            Some(left) => room = left,
            None => drop(unkept.insert(op.id())),
        }
    }
    Ok(unkept)
}

/// Whether `op` works on the scheme's values whatever its operands, and so needs an engine.
pub(crate) fn needs_engine(op: OpRef<'_>) -> bool {
    let dialects = [
        logical::DIALECT,
        logical::EXTENSION,
        ckks::DIALECT,
        ckks::EXTENSION,
        rns::DIALECT,
        rns::EXTENSION,
        ntt::DIALECT,
    ];
    dialects.contains(&op.dialect()) && is_built_in(op.name())
}

/// The tables of an encrypted run. Without a `context` they can only say what they cover.
pub(crate) fn tables(context: Option<Arc<Context>>) -> Vec<MethodTable<Datum>> {
    let shared = context.clone();
    let covers = |op: OpRef<'_>| {
        needs_engine(op)
            || op.dialect() == semantic::DIALECT && is_built_in(op.name())
            || [ringfold_dialects::fusion::EXECUTE, ringfold_dialects::memory::TRANSFER]
                .contains(&op.name())
    };
    let scheme = MethodTable::new("*").linked_if("*", covers, move |op| {
        shared.as_ref().map_or(Ok(None), |context| method(context, op))
    });
    let memo = MethodTable::new("*")
        .observing()
        .linked("*", move |op| Ok(context.as_ref().and_then(|context| once(context, op))));
    vec![scheme.key(KEY), memo.key(MEMO_KEY)]
}

fn method(context: &Context, op: OpRef<'_>) -> Result<Option<Method<Datum>>> {
    let Some(engine) = context.engine.clone() else { return Ok(None) };
    if op.name() == ringfold_dialects::fusion::EXECUTE {
        return fusion::method(context, engine, op);
    }
    if let Some(method) = batch::sum(&engine, op)? {
        return Ok(Some(method));
    }
    let families = [
        eager::kernel,
        codec::kernel,
        arithmetic::kernel,
        switching::kernel,
        diagonal_sums::kernel,
        residues::kernel,
        transfer::kernel,
    ];
    let found = families.iter().find_map(|family| family(context, op).transpose());
    let Some(kernel) = found.transpose()? else { return Ok(None) };
    let has_clear_form = op.dialect() == semantic::DIALECT;
    Ok(Some(Method::new(move |call: &mut Call<'_, Datum>| {
        if has_clear_form && !call.operands().iter().any(Datum::is_secret) {
            return call.pass_on();
        }
        let count = call.op().results().len();
        Ok(Flow::Values(batch::each(call.operands(), count, &|operands| {
            kernel(&engine, operands)
        })?))
    })))
}

/// The method that runs `op` once, if it only computes on constants and that is worth keeping.
fn once(context: &Context, op: OpRef<'_>) -> Option<Method<Datum>> {
    let is_number =
        |kind: &TypeKind| matches!(kind, TypeKind::Int(..) | TypeKind::Index | TypeKind::Float(_));
    let is_work = !matches!(op.dialect(), "builtin" | "func")
        && op.name() != core::MATERIAL_REF
        && op.regions().is_empty()
        && op.result_types().any(|ty| !is_number(ty.kind()));
    let mut values = op.operands().iter().chain(op.results());
    (is_work && values.all(|&value| context.origins.is_constant(value))).then(|| {
        let memo = context.kept(op);
        Method::new(move |call: &mut Call<'_, Datum>| {
            let operands = call.operands().to_vec();
            Ok(Flow::Values(memo.get(&operands, None, || match call.next()? {
                Flow::Values(results) => Ok(results),
                _ => Err(crate::fault::Fault::execution(
                    "an operation with results passed control on",
                )),
            })?))
        })
    })
}

pub(crate) fn domain(domain: ringfold_dialects::Domain) -> Domain {
    match domain {
        ringfold_dialects::Domain::Coefficient => Domain::Coefficient,
        ringfold_dialects::Domain::Ntt => Domain::Ntt,
    }
}

/// The domain that `op` asks for its results, if it asks for one.
fn output_domain(op: OpRef<'_>) -> Result<Option<Domain>> {
    Ok(ckks::attr::OUTPUT_DOMAIN.get(op)?.map(domain))
}

pub(crate) fn in_domain(
    engine: &Engine,
    ciphertext: Ciphertext,
    domain: Option<Domain>,
) -> Outcome<Ciphertext> {
    Ok(match domain.filter(|&domain| domain != ciphertext.domain()) {
        Some(Domain::Ntt) => engine.to_ntt(&ciphertext)?,
        Some(Domain::Coefficient) => engine.from_ntt(&ciphertext)?,
        None => ciphertext,
    })
}

/// How the rescale `op` rounds.
fn rounding(op: OpRef<'_>) -> Result<ringfold_ckks::Rounding> {
    Ok(match ckks::attr::ROUNDING.get(op)? {
        Some(ckks::Rounding::Floor) => ringfold_ckks::Rounding::Floor,
        Some(ckks::Rounding::Nearest) | None => ringfold_ckks::Rounding::Nearest,
    })
}
