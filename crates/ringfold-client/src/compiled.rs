//! A [`ClientPlan`] on the server's side: made from a compiled program, checked against one, and saved beside it.

use std::path::{Path, PathBuf};

use ringfold_ckks::{Compaction, Engine, Identity, KeyPlan, Needs, Parameters};
use ringfold_dialects::ckks::{ckks_error, recorded_parameters};
use ringfold_dialects::{ProgramMetadata, State, is_secret};
use ringfold_files::Reader;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Error, ErrorKind, Result, Value};
use ringfold_plan::{ClientParts, FloodingPlan, Output, Packing, Replies};

use crate::parts::{Epilogue, Prologue};
use crate::replaced::write_text;
use crate::{ClearFunction, ClientPlan, Input};

/// The tensor of a model's file that holds the text of its plan.
pub const CLIENT_PLAN: &str = "client";

/// The plan of `lowered`, which has no [identity](identified) yet.
///
/// `inputs` are the arguments of its entry function, and the tolerances are those of the source's results and of its own.
pub fn plan_of(
    lowered: &Compilation,
    keys: KeyPlan,
    mut inputs: Vec<Input>,
    (tolerance, server_tolerance): (f64, f64),
) -> Result<ClientPlan> {
    let unpacked = || Error::new(ErrorKind::NotReady, "the program has not been packed");
    let parts = ClientParts::of(lowered).unwrap_or_default();
    let part = |name: &Option<String>, role| {
        let function =
            |name| ClearFunction::of(&lowered.program, (name, role), &lowered.material_bindings);
        name.as_deref().map(function).transpose()
    };
    let prologue = part(&parts.prologue, "prologue")?.map(|function| {
        let results = inputs.split_off(function.argument_shapes.len().min(inputs.len()));
        Prologue { function, bounds: results.iter().map(|own| own.bounds).collect() }
    });
    let epilogue = part(&parts.epilogue, "epilogue")?;
    let (results, packing) = (result_states(lowered), Packing::of(lowered).ok_or_else(unpacked)?);
    let compactions = results.as_ref().zip(Replies::of(lowered)).map(|(states, replies)| {
        let shares = packing.lanes == 1 && packing.checks.guard.is_some();
        compactions(keys.parameters(), states, &replies.0, shares)
    });
    let plan = ClientPlan {
        model_id: Identity::from_bytes([0; 16]),
        compactions: compactions.unwrap_or_default(),
        prologue,
        epilogue: epilogue.map(|function| Epilogue { function, bounds: parts.ranges.clone() }),
        server_tolerance,
        keys,
        inputs,
        packing,
        depths: argument_depths(lowered)?,
        results,
        tolerance,
        flooding: FloodingPlan::of(lowered).map(|flooding| *flooding),
        convention: None,
        is_from_model: true,
        given: None,
        named_public: Vec::new(),
        path: None,
        table: None,
    };
    let misfit =
        |why| Error::new(ErrorKind::Input, format!("the model's table is malformed: {why}"));
    plan.with_table(lowered.program.table()?).map_err(misfit)
}

/// What a reply holds of results with these states and needs. If it `shares`, the last may be the guest of the first.
fn compactions(
    parameters: &Parameters,
    states: &[Option<(usize, f64)>],
    needs: &[Needs],
    shares: bool,
) -> Vec<Option<Compaction>> {
    let least = |(state, &needs): (&Option<_>, _)| Compaction::least(parameters, (*state)?, needs);
    let mut all = Vec::from_iter(states.iter().zip(needs).map(least));
    if let (&[Some(host), .., Some(guest)], &[own, .., other], [first, .., last]) =
        (states, needs, &mut all[..])
        && shares
        && host.0 == guest.0
        && let Some(pair) =
            Compaction::of_pair(parameters, host.0, [(host.1, own), (guest.1, other)])
    {
        [*first, *last] = pair.map(Some);
    }
    all
}

/// `plan` with a front end's `convention`, and with an identity: the model's `hash`, under a salt that is not kept.
pub fn identified(
    plan: ClientPlan,
    hash: Identity,
    convention: Option<serde_json::Value>,
) -> Result<ClientPlan> {
    let salt = Engine::fresh_seed().map_err(ckks_error)?;
    let salted = *blake3::keyed_hash(&salt, &hash.to_bytes()).as_bytes();
    let model_id = Identity::from_bytes(std::array::from_fn(|index| salted[index]));
    Ok(ClientPlan { model_id, convention, ..plan })
}

/// The plan in a model's file, for which no weight is read. Its parameters may be insecure.
pub fn read_plan_insecure(reader: &Reader<'_>) -> Result<ClientPlan> {
    let plan = ClientPlan::from_json_insecure(reader.bytes(CLIENT_PLAN)?);
    Ok(ClientPlan { is_from_model: true, ..plan.map_err(|fault| fault.at(reader.place()))? })
}

/// `plan` with the depth and the scale of each result of `lowered`, which a file of an earlier release lacks.
pub fn with_results_of(plan: ClientPlan, lowered: &Compilation) -> ClientPlan {
    ClientPlan { results: result_states(lowered), ..plan }
}

/// Has `save_model` write the model at `path`, and writes `plan` beside it. Says where a replaced client file is kept.
pub fn save_beside(
    plan: &ClientPlan,
    path: &Path,
    save_model: impl FnOnce() -> Result<()>,
) -> Result<Option<PathBuf>> {
    let client_file = ClientPlan::path_beside(path);
    // It comes first, so that a failure to keep it leaves the old model in service.
    let kept = plan.keep_replaced(&client_file)?;
    save_model()?;
    if path.is_file() {
        write_text(&client_file, plan.to_json()?.as_bytes())?;
    }
    Ok(kept)
}

/// Refuses a compiled program that is not the one which `plan` describes.
pub fn check_against(compilation: &Compilation, plan: &ClientPlan) -> Result<(), &'static str> {
    let (program, parameters) = (&compilation.program, plan.parameters());
    if recorded_parameters(program).ok().flatten().as_ref() != Some(parameters) {
        return Err("its program and its plan have different parameters");
    }
    let arguments = program.function_arguments(compilation.entry()).unwrap_or_default();
    let secrets = arguments.iter().map(|&argument| is_secret(program.type_of(argument)));
    if argument_depths(compilation).ok().as_ref() != Some(&plan.depths)
        || !secrets.eq(plan.packing.feeds.iter().map(|feed| feed.tile.is_some()))
    {
        return Err("its program and its plan have different arguments");
    }
    let listed: usize = plan.packing.outputs.iter().map(Output::parts).sum();
    let has_results = |results: &[Value]| match (plan.packing.checks.guard, results.get(listed..)) {
        (None, Some([])) => true,
        (Some(_), Some(&[guard])) => is_secret(program.type_of(guard)),
        _ => false,
    };
    if returned(compilation).is_some_and(|results| !has_results(results)) {
        return Err("its program and its plan have different results");
    }
    let types = program.walk().flat_map(|op| op.operand_types().chain(op.result_types()));
    if types.filter_map(|ty| State::of(ty).depth).any(|depth| depth > parameters.levels()) {
        return Err("its program goes deeper than its parameters");
    }
    Ok(())
}

/// What the entry function returns, if it is one block.
fn returned(lowered: &Compilation) -> Option<&[Value]> {
    let program = &lowered.program;
    Some(program.last_op(program.single_block(lowered.entry()).ok()?)?.operands())
}

/// The depth and the scale of each result of the entry function that is secret, if their types record them.
fn result_states(lowered: &Compilation) -> Option<Vec<Option<(usize, f64)>>> {
    let state = |&result: &Value| {
        let ty = lowered.program.type_of(result);
        let State { depth, scale, .. } = State::of(ty);
        if is_secret(ty) { depth.zip(scale).map(Some) } else { Some(None) }
    };
    returned(lowered)?.iter().map(state).collect()
}

/// The depth of each argument of the entry function; 0 for a public one.
fn argument_depths(lowered: &Compilation) -> Result<Vec<usize>> {
    let program = &lowered.program;
    let depth = |&argument| State::of(program.type_of(argument)).depth.unwrap_or(0);
    Ok(program.function_arguments(lowered.entry())?.iter().map(depth).collect())
}
