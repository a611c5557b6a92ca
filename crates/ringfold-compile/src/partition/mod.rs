//! Stage 11, `partition-model`: shares the work of one run among ranks.
//!
//! Linear transforms are [cut into pieces](pieces), the operations are gathered into [tasks], each task is
//! [placed](placement) on the rank where it would end first, and each rank gets [a function](functions) that sends and
//! receives what crosses between them. Rank 0 keeps the entry's name, its arguments and its results.

mod functions;
mod pieces;
mod placement;
mod tasks;

use std::collections::BTreeSet;
use std::sync::Arc;

use ringfold_ckks::Parameters;
use ringfold_dialects::{Attribute, core, dist};
use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{Error, ErrorKind, OpRef, Program, Result, Value};

use crate::analyses::CkksState;
use crate::emit::straight_line;
use crate::goal::parameters::chosen_parameters;
use crate::schedule::split_tiles::tiles_of_values;

/// The number of ranks to partition for: this `usize` in the workspace, or else this attribute of the module.
pub const RANKS: Attribute<usize> = Attribute::new("ringfold.ranks");
const MOST_RANKS: usize = 4096;

/// Attributes of the module: the time of a message, and of each of its bytes, from one rank's having a value to another's.
pub const MESSAGE_SECONDS: Attribute<f64> = Attribute::new("ringfold.message_seconds");
/// See [`MESSAGE_SECONDS`].
pub const BYTE_SECONDS: Attribute<f64> = Attribute::new("ringfold.byte_seconds");
/// Their defaults: to pack, check, send at 10 Gbit/s and unpack.
const USUAL_SECONDS: [f64; 2] = [2e-4, 2.5e-9];
/// A partition that is not predicted to take less than this share of the time is not worth its messages.
const WORTHWHILE: f64 = 0.95;

/// The pass.
pub fn partition_model() -> Arc<dyn Pass> {
    pass::from_fn(
        "partition-model",
        "Splits linear transforms and independent ciphertexts over ranks, each with a function of its own.",
        run,
    )
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let asked = compilation.workspace.get::<usize>(RANKS.name()).map(|ranks| *ranks);
    let Some(ranks) = asked.or(RANKS.get(compilation.program.module())?) else {
        return Ok(PassResult::unchanged());
    };
    let entry = compilation.program.function(compilation.entry())?;
    let refuse = |why: &str| {
        Err(entry.error(ErrorKind::Unsupported, format!("cannot be partitioned: {why}")))
    };
    if !(1..=MOST_RANKS).contains(&ranks) {
        return refuse(&format!("the ranks must be from 1 to {MOST_RANKS}, not {ranks}"));
    }
    let is_taken =
        |rank| compilation.program.function(&function_name(compilation.entry(), rank)).is_ok();
    if (1..ranks).any(is_taken) || entry.walk().any(|op| dist::group_operand(op).is_some()) {
        return refuse("it works in a group already");
    }
    let (Some(block), Some(parameters)) =
        (straight_line(compilation), chosen_parameters(compilation)?)
    else {
        return refuse(
            "it must first be compiled to one block of CKKS operations, with parameters",
        );
    };

    tiles_of_values(compilation)?;
    let whole = tasks::Graph::of(compilation, block, &parameters)?;
    let alone = placement::place(&whole, 1);
    let mut cut = compilation.clone();
    let transforms = pieces::cut_transforms(&mut cut, block, &parameters, ranks)?;
    let graph = tasks::Graph::of(&cut, block, &parameters)?;
    let shared = placement::place(&graph, ranks);
    let reason = format!(
        "predicted {:.1} ms, against {:.1} ms on one rank",
        1e3 * shared.seconds,
        1e3 * alone.seconds
    );
    let choice = if shared.seconds < WORTHWHILE * alone.seconds {
        *compilation = cut;
        functions::write(compilation, &graph, &shared, ranks)?;
        let busy = shared.orders.iter().filter(|order| !order.is_empty()).count();
        format!("{busy} of {ranks} ranks, with {transforms} linear transforms in pieces")
    } else {
        functions::write(compilation, &whole, &alone, ranks)?;
        "rank 0 alone".into()
    };
    keep_used_bindings(compilation);
    Ok(PassResult::changed(ranks).decision(DecisionRecord::new("partition", choice, reason)))
}

fn function_name(entry: &str, rank: usize) -> String {
    if rank == 0 { entry.into() } else { format!("{entry}.rank{rank}") }
}

/// What `rank` needs of a compilation that `partition-model` has run on: its function, as the entry, and its materials.
pub fn share_of_rank(partitioned: &Compilation, rank: usize) -> Result<Compilation> {
    let name = function_name(partitioned.entry(), rank);
    let mut share = partitioned.clone().with_entry(&*name);
    let kept = share.program.reachable_functions(&name).map_err(|_| {
        Error::new(ErrorKind::Input, format!("the program has no function for rank {rank}"))
    })?;
    let kept: BTreeSet<_> = kept.into_iter().map(OpRef::id).collect();
    let others: Vec<_> =
        share.program.functions().map(OpRef::id).filter(|id| !kept.contains(id)).collect();
    others.into_iter().for_each(|function| share.program.erase_op(function));
    keep_used_bindings(&mut share);
    Ok(share)
}

fn keep_used_bindings(compilation: &mut Compilation) {
    let references = compilation.program.walk().filter(|op| op.name() == core::MATERIAL_REF);
    let used: BTreeSet<_> = references.filter_map(|op| core::symbol(op).ok()).collect();
    compilation.material_bindings.retain(|symbol, _| used.contains(symbol.as_str()));
}

/// The time from one rank's having `value` to another's.
fn transfer_seconds(program: &Program, value: Value, parameters: &Parameters) -> f64 {
    let CkksState { depth, components, .. } = CkksState::of(program.type_of(value));
    let polynomial = |depth: usize| {
        parameters.packed_bytes(depth.min(parameters.levels()), ringfold_ckks::rns::Basis::Q)
    };
    let given = [MESSAGE_SECONDS, BYTE_SECONDS].map(|own| own.get(program.module()).ok().flatten());
    let [message, byte] = [0, 1].map(|i| given[i].map_or(USUAL_SECONDS[i], |own| own.max(0.0)));
    message + byte * (components.unwrap_or(2) * depth.map_or(0, polynomial)) as f64
}
