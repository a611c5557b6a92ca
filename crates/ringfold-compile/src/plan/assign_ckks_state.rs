//! `assign-ckks-state`: writes the exact depth, scale, components and domain on every ciphertext and plaintext.
//!
//! Scales that a schedule recorded for other parameters are derived again. Its operations and their order stay,
//! and a sum whose terms differ only by the gap between primes gains a `reinterpret_scale`.

use std::sync::Arc;

use ringfold_ckks::{Parameters, scales_match};
use ringfold_dialects::ckks::{self, attr};
use ringfold_dialects::{Role, State, is_secret};
use ringfold_ir::pass::{self, Compilation, Pass, PassResult};
use ringfold_ir::{Block, Builder, Error, ErrorKind, Op, Program, Result, Value};
use rustc_hash::FxHashMap;

use crate::analyses::CkksState;
use crate::analyses::ckks_state::{Scales, transfer};
use crate::analyses::tile_counts::TileCounts;
use crate::emit::{finish, snapshot, straight_line};
use crate::goal::parameters::chosen_parameters;

/// A recorded scale from this size up belongs to the parameters that the schedule was made for. A smaller one is
/// meant as it stands.
const LEAST_WORKING_SCALE: f64 = (1u64 << 20) as f64;
/// A reinterpretation within this factor of the recorded scale only rounds it off.
const ROUNDING_OFF: f64 = 1.01;
/// Scales within this factor of each other are meant to be the same.
const PRIME_GAP: f64 = 1.5;

/// The pass.
pub fn assign_ckks_state() -> Arc<dyn Pass> {
    pass::from_fn(
        "assign-ckks-state",
        "Writes exact depths and scales on the types, and the parameters on the module.",
        |compilation| {
            let (Some(block), Some(parameters)) =
                (straight_line(compilation), chosen_parameters(compilation)?)
            else {
                return Ok(PassResult::unchanged());
            };
            assign(compilation, block, &parameters).map(PassResult::changed)
        },
    )
}

/// The depth that `block` reaches, and the first operation that gets there.
pub(crate) fn deepest(program: &Program, block: Block) -> Result<(usize, Op)> {
    let mut states: FxHashMap<_, _> = program
        .arguments(block)
        .iter()
        .map(|&value| (value, Scales::Nominal.argument(program, value)))
        .collect();
    let mut deepest =
        (states.values().filter_map(|state| state.depth).max().unwrap_or(0), program.module().id());
    for op in program.ops(block) {
        let operands: Vec<_> = op
            .operands()
            .iter()
            .map(|value| states.get(value).copied().unwrap_or_default())
            .collect();
        for (&result, state) in
            op.results().iter().zip(transfer(op, &operands, Scales::Nominal, &mut Vec::new())?)
        {
            if let Some(depth) = state.depth.filter(|&depth| depth > deepest.0) {
                deepest = (depth, op.id());
            }
            states.insert(result, state);
        }
    }
    Ok(deepest)
}

/// Assigns the state of `block` under `parameters`, and returns the number of values that got one.
pub(crate) fn assign(
    compilation: &mut Compilation,
    block: Block,
    parameters: &Parameters,
) -> Result<usize> {
    let (ops, program) = (snapshot(compilation, block), &mut compilation.program);
    let scales = Scales::Exact(parameters);
    let mut states: FxHashMap<_, _> = program
        .arguments(block)
        .iter()
        .map(|&value| (value, scales.argument(program, value)))
        .collect();
    for id in ops {
        derive_scales(program, id, scales, &mut states)?;
        let op = program.op(id);
        let operands: Vec<_> = op
            .operands()
            .iter()
            .map(|value| states.get(value).copied().unwrap_or_default())
            .collect();
        let mut conflicts = Vec::new();
        states.extend(op.results().iter().copied().zip(transfer(
            op,
            &operands,
            scales,
            &mut conflicts,
        )?));
        // What follows from a conflict is no news, so the first operation with one ends the walk.
        let faults = conflicts.into_iter().filter(|conflict| !conflict.is_mendable);
        Error::all(faults.map(|conflict| op.error(ErrorKind::Unsupported, conflict.message)))?;
    }
    states.retain(|_, state| state.depth.is_some());
    let counts = TileCounts::of(program, block)?;
    for (&value, &CkksState { depth, scale, components, domain }) in &states {
        let ty = program.type_of(value);
        let (recorded, is_ciphertext) = (State::of(ty), is_secret(ty));
        // Prime ids follow from the depth, so they are written only where the schedule had them.
        let prime_ids = depth
            .filter(|&depth| recorded.prime_ids.is_some() && depth <= parameters.levels())
            .map(|depth| parameters.prime_ids(depth).collect());
        let state = State {
            shape: recorded.shape,
            slots: recorded.slots,
            batch_shape: Some(vec![counts.get(value)]).filter(|tiles| tiles[0] > 1),
            depth,
            scale,
            components,
            domain,
            prime_ids,
            ..State::default()
        };
        let name = if is_ciphertext { ckks::CIPHERTEXT } else { ckks::PLAINTEXT };
        let is_own = ty.as_open().is_some_and(|(held, _)| {
            [ckks::COMPRESSED_PLAINTEXT, ringfold_dialects::rns::BUNDLE].contains(&held)
        });
        program.set_type(value, if is_own { state.merged_into(ty) } else { state.to_type(name) });
    }
    ringfold_dialects::ckks::record_parameters(program, parameters);
    finish(compilation);
    Ok(states.len())
}

/// Replaces the scales that `id` and its encodings name by those that the parameters need.
fn derive_scales(
    program: &mut Program,
    id: Op,
    scales: Scales<'_>,
    states: &mut FxHashMap<Value, CkksState>,
) -> Result<()> {
    let op = program.op(id);
    let first =
        op.operands().first().and_then(|value| states.get(value)).copied().unwrap_or_default();
    let is_working = |scale: Option<f64>| scale.is_some_and(|scale| scale >= LEAST_WORKING_SCALE);
    let wanted = match op.name() {
        ckks::ADD | ckks::SUBTRACT => {
            // A modulus switch keeps a scale that the next depth's differs from by the gap between two primes. The
            // noise model counts the error of taking one for the other.
            let (term, Some(scale)) = (op.operands()[1], first.scale) else { return Ok(()) };
            let state = states.get(&term).copied().unwrap_or_default();
            if state.depth == first.depth
                && state.scale.is_some_and(|own| {
                    !scales_match(own, scale) && (own / scale).max(scale / own) < PRIME_GAP
                })
            {
                let ty = program.type_of(term).clone();
                let matched =
                    Builder::before(program, id).value(ckks::reinterpret_scale(term, scale), ty);
                states.insert(matched, CkksState { scale: Some(scale), ..state });
                program.set_operand(id, 1, matched);
            }
            return Ok(());
        }
        ckks::ADD_SCALAR | ckks::MULTIPLY_SCALAR => {
            if op.name() == ckks::ADD_SCALAR || is_working(attr::SCALAR_SCALE.get(op)?) {
                program.attributes_mut(id).remove(attr::SCALAR_SCALE.name());
                program.properties_mut(id).remove(attr::SCALAR_SCALE.name());
            }
            return Ok(());
        }
        ckks::REINTERPRET_SCALE => {
            let (named, recorded) =
                (attr::SCALE.require(op)?, CkksState::of(program.type_of(op.operands()[0])).scale);
            if recorded
                .or(first.scale)
                .is_none_or(|held| (held / named).max(named / held) > ROUNDING_OFF)
            {
                return Err(op.error(ErrorKind::Unsupported, format!("the scale {named} changes the value by a factor that depends on the parameters")).note("Multiply by a scalar instead, or run the program with an engine of your own."));
            }
            let standard = scales.standard(first.depth).unwrap_or(named);
            set_scale(
                program,
                id,
                if scales.awaits_rescale(first) { standard * standard } else { standard },
            );
            return Ok(());
        }
        ckks::ADD_PLAINTEXT | ckks::ADD_COMPRESSED_PLAINTEXT => first.scale,
        ckks::MULTIPLY_PLAINTEXT
        | ckks::MULTIPLY_COMPRESSED_PLAINTEXT
        | ckks::GROUPED_ROTATION_WEIGHTED_SUM => scales.factor(first),
        ckks::ENCRYPT => scales.standard(first.depth),
        _ => None,
    };
    let is_plaintext =
        |program: &Program, value: Value| Role::of(program.type_of(value)) == Some(Role::Plaintext);
    let Some(wanted) = wanted else { return Ok(()) };
    let is_sum = [ckks::ADD_PLAINTEXT, ckks::ADD_COMPRESSED_PLAINTEXT].contains(&op.name());
    for plaintext in op
        .operands()
        .iter()
        .copied()
        .filter(|&value| is_plaintext(program, value))
        .collect::<Vec<_>>()
    {
        // Back through changes of representation, to the encoding.
        let earlier = |&value: &Value| {
            program
                .producer(value)?
                .operands()
                .first()
                .copied()
                .filter(|&source| is_plaintext(program, source))
        };
        let chain: Vec<_> = std::iter::successors(Some(plaintext), earlier).collect();
        let source = chain.last().and_then(|&value| program.producer(value));
        let Some(encode) = source
            .filter(|op| [ckks::ENCODE, ckks::PREPARE_COMPRESSED_PLAINTEXT].contains(&op.name()))
        else {
            continue;
        };
        if is_sum || is_working(attr::SCALE.get(encode)?) {
            set_scale(program, encode.id(), wanted);
            chain
                .into_iter()
                .for_each(|value| states.entry(value).or_default().scale = Some(wanted));
        }
    }
    Ok(())
}

fn set_scale(program: &mut Program, id: Op, scale: f64) {
    program.properties_mut(id).remove(attr::SCALE.name());
    attr::SCALE.set(program.attributes_mut(id), scale);
}
