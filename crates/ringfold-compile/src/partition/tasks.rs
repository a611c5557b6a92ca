//! The operations of a block as tasks, each of which runs on one rank.
//!
//! Public work, such as a reference to a weight or its encoding, is no task: every rank that needs it does it. Work that
//! takes less time than moving its operand joins that operand's task. Whatever needs a user's code or data stays on rank 0.

use std::collections::BTreeSet;

use ringfold_ckks::Parameters;
use ringfold_dialects::ckks::{self, Key};
use ringfold_dialects::fusion::is_selected;
use ringfold_dialects::{core, fusion, is_secret, registry, rns, torch};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, Effect, Op, OpRef, Result, Trait, Value};
use ringfold_plan::Cost;
use rustc_hash::FxHashMap;

use super::transfer_seconds;

#[derive(Default)]
pub(super) struct Task {
    pub ops: Vec<Op>,
    /// What it takes from earlier tasks.
    pub needs: BTreeSet<Value>,
    pub keys: BTreeSet<Key>,
    pub seconds: f64,
    /// Whether it must run on rank 0, after all earlier ones that must.
    pub is_pinned: bool,
    /// Whether it takes less time than moving what it needs, as a sum does.
    pub is_light: bool,
}

/// A result of a task, or an argument.
#[derive(Clone, Copy)]
pub(super) struct Product {
    pub task: usize,
    /// The time to move it; none if it cannot leave rank 0.
    pub transfer: Option<f64>,
}

/// The first task stands for the arguments, and the last returns the results. Each needs only earlier ones.
pub(super) struct Graph {
    pub block: Block,
    pub tasks: Vec<Task>,
    pub products: FxHashMap<Value, Product>,
}

/// What `op` and its regions take from the block around it.
pub(super) fn inputs<'p>(op: OpRef<'p>) -> impl Iterator<Item = Value> + 'p {
    op.walk().flat_map(OpRef::operands).copied()
}

impl Graph {
    pub fn of(compilation: &Compilation, block: Block, parameters: &Parameters) -> Result<Self> {
        let program = &compilation.program;
        let transfer = |value| transfer_seconds(program, value, parameters);
        let argument =
            |&value: &Value| (value, Product { task: 0, transfer: Some(transfer(value)) });
        let mut products: FxHashMap<_, _> = program.arguments(block).iter().map(argument).collect();
        let mut tasks = vec![Task { is_pinned: true, ..Task::default() }];
        // For each result of public work, the products that it is made from.
        let mut public = FxHashMap::<Value, BTreeSet<Value>>::default();
        let is_ciphertext = |value| {
            program.type_of(value).as_open().is_some_and(|(name, _)| name == ckks::CIPHERTEXT)
        };
        for op in program.ops(block) {
            let mut needs = BTreeSet::new();
            for value in inputs(op) {
                needs.extend(products.contains_key(&value).then_some(value));
                needs.extend(public.get(&value).into_iter().flatten());
            }
            let secrets = || op.results().iter().filter(|&&own| is_secret(program.type_of(own)));
            let is_pinned = !op.walk().all(|inner| runs_anywhere(compilation, inner, op))
                || needs.iter().any(|need| products[need].transfer.is_none())
                || secrets().any(|&own| !is_ciphertext(own));
            if !is_pinned && secrets().next().is_none() {
                public.extend(op.results().iter().map(|&own| (own, needs.clone())));
                continue;
            }
            let seconds = Cost::of(op, parameters)?.seconds();
            let sources: BTreeSet<_> = needs.iter().map(|need| products[need].task).collect();
            let moving = needs.iter().filter_map(|need| products[need].transfer).sum::<f64>();
            let is_light = !is_pinned && (seconds < moving || op.name() == ckks::ADD);
            let index = match sources.first() {
                Some(&only) if sources.len() == 1 && is_light => only,
                _ => {
                    tasks.push(Task { needs, is_pinned, is_light, ..Task::default() });
                    tasks.len() - 1
                }
            };
            let task = &mut tasks[index];
            task.ops.push(op.id());
            task.seconds += seconds;
            task.keys.extend(ckks::keys(op)?.iter().filter_map(|&key| Key::of(program, key)));
            products.extend(op.results().iter().map(|&own| {
                (own, Product { task: index, transfer: is_ciphertext(own).then(|| transfer(own)) })
            }));
        }
        Ok(Self { block, tasks, products })
    }
}

/// Whether a rank that has only an engine, keys and numbers can run `op`, which is `outer` or is nested in it.
fn runs_anywhere(compilation: &Compilation, op: OpRef<'_>, outer: OpRef<'_>) -> bool {
    let registry = registry();
    let Some(spec) = registry.specs().get(op.name()).filter(|_| !is_selected(op)) else {
        return false;
    };
    match op.name() {
        core::RESOURCE_REF => false,
        core::MATERIAL_REF => core::symbol(op).is_ok_and(|symbol| {
            let is_reserved =
                symbol == rns::PARAMETERS_SYMBOL || Key::from_symbol(symbol).is_some();
            let bound = compilation.material_bindings.get(symbol);
            bound.map_or(is_reserved, |cell| cell.get().tensor_shape().is_some())
        }),
        _ if op.dialect() == torch::DIALECT => torch::is_audited(op),
        _ if op.has(Trait::Terminator) => outer.name() == fusion::EXECUTE,
        _ => matches!(spec.effect_of(op), Effect::Pure | Effect::RngWrite),
    }
}
