//! Lowers CKKS operations to the RNS and NTT operations that the engine makes them of.
//!
//! Every stage is defined exactly, so the lowered program gives the same residues. Encoding and encryption are no residue
//! arithmetic, and stay. A rescale or a key switch needs the parameters and its operand's depth; without them it stays.

mod stages;
mod switching;

use std::sync::Arc;

use ringfold_ckks::Parameters;
use ringfold_dialects::fusion::is_selected;
use ringfold_dialects::{State, ckks, core, ntt, rns};
use ringfold_ir::pass::{self, Compilation, Pass, PassResult};
use ringfold_ir::{Block, Builder, ErrorKind, NewOp, Op, OpRef, Position, Program, Result, Value};
use rustc_hash::FxHashMap;

use self::stages::{Bundle, Stages, cast};
use crate::analyses::depth::recorded_depth;
use crate::goal::parameters::chosen_parameters;

/// The operations that are one RNS operation, with the number of their bundles, and whether it takes the moduli.
const DIRECT: [(&str, &str, usize, bool); 15] = [
    (ckks::ADD, rns::ADD_STANDARD, 2, true),
    (ckks::SUBTRACT, rns::SUBTRACT_STANDARD, 2, true),
    (ckks::NEGATE, rns::NEGATE_STANDARD, 1, true),
    (ckks::ADD_PLAINTEXT, rns::ADD_PLAINTEXT, 2, true),
    (ckks::ADD_COMPRESSED_PLAINTEXT, rns::ADD_PLAINTEXT, 2, true),
    (ckks::TO_NTT, ntt::FORWARD_FROM_STANDARD, 1, true),
    (ckks::FROM_NTT, ntt::INVERSE_TO_STANDARD, 1, true),
    (ckks::TO_MONTGOMERY_RESIDUES, rns::STANDARD_TO_MONTGOMERY, 1, true),
    (ckks::TO_STANDARD_RESIDUES, rns::MONTGOMERY_TO_STANDARD, 1, true),
    (ckks::SUM_BATCH, rns::SUM_STANDARD_BATCH, 1, true),
    (ckks::ADD_SCALAR, rns::ADD_SCALAR, 1, false),
    (ckks::MULTIPLY_SCALAR, rns::MULTIPLY_SCALAR, 1, false),
    (ckks::MULTIPLY_INTEGER_SCALAR, rns::MULTIPLY_INTEGER, 1, false),
    (ckks::MOD_SWITCH, rns::RESTRICT_DEPTH, 1, false),
    (ckks::REINTERPRET_SCALE, rns::REINTERPRET_SCALE, 1, false),
];

const PRODUCTS: [&str; 3] =
    [ckks::MULTIPLY, ckks::MULTIPLY_PLAINTEXT, ckks::MULTIPLY_COMPRESSED_PLAINTEXT];

/// The operations whose stages depend on the primes of their depth.
const BY_DEPTH: [&str; 8] = [
    ckks::RESCALE,
    ckks::RELINEARIZE,
    ckks::SWITCH_KEY,
    ckks::CONJUGATE,
    ckks::ROTATE,
    ckks::HOISTED_ROTATE_MANY,
    ckks::GROUPED_ROTATION_WEIGHTED_SUM,
    ckks::LINEAR_TRANSFORM,
];

/// The pass `lower-ckks-to-rns`.
pub fn lower_ckks_to_rns() -> Arc<dyn Pass> {
    pass::from_fn(
        "lower-ckks-to-rns",
        "Lower CKKS operations, key switching included, to RNS and NTT",
        |compilation| {
            crate::schedule::split_tiles::tiles_of_values(compilation)?;
            lower_operations(compilation, |_| true)
        },
    )
}

/// Lowers the operations that are `chosen`.
pub(super) fn lower_operations(
    compilation: &mut Compilation,
    chosen: impl Fn(OpRef<'_>) -> bool,
) -> Result<PassResult> {
    let parameters = chosen_parameters(compilation)?;
    let source = compilation.program.clone();
    let program = &mut compilation.program;
    let (mut result, mut moduli, mut casts) =
        (PassResult::unchanged(), FxHashMap::default(), Vec::new());
    for op in source.walk().filter(|&op| is_lowered(op.name()) && !is_selected(op) && chosen(op)) {
        op.spec().map_or(Ok(()), |spec| spec.validate(op))?;
        let depth = recorded_depth(&source, op.operands()[0]);
        let ring = parameters.as_ref().zip(depth);
        if BY_DEPTH.contains(&op.name()) {
            let Some((parameters, depth)) = ring else {
                result.skip(
                    op.location(),
                    format!("{} needs parameters and a recorded depth", op.name()),
                );
                continue;
            };
            check_depth(op, parameters, depth)?;
        }
        let Some(block) = op.block() else { continue };
        let moduli = *moduli.entry(block).or_insert_with(|| moduli_of(program, block));
        let operands = program.op(op.id()).operands().to_vec();
        let mut stages = Stages { builder: Builder::before(program, op.id()), moduli };
        let lowered = lower(&mut stages, op, &operands, ring)?;
        let results = lowered.iter().zip(op.result_types());
        let results: Vec<_> = results
            .map(|(bundle, ty)| stages.builder.value(cast(bundle.value), ty.clone()))
            .collect();
        program.replace_op(op.id(), &results);
        casts.extend(results);
        result.merge(PassResult::changed(1));
    }
    let unused =
        casts.iter().chain(moduli.values()).filter(|&&value| program.uses(value).is_empty());
    let unused: Vec<Op> =
        unused.filter_map(|&value| program.producer(value)).map(OpRef::id).collect();
    unused.into_iter().for_each(|op| program.erase_op(op));
    Ok(result)
}

fn is_lowered(name: &str) -> bool {
    DIRECT.iter().any(|entry| entry.0 == name)
        || PRODUCTS.contains(&name)
        || BY_DEPTH.contains(&name)
}

fn check_depth(op: OpRef<'_>, parameters: &Parameters, depth: usize) -> Result<()> {
    let is_rescale = op.name() == ckks::RESCALE;
    let refuse = |cause: ringfold_ckks::Error| op.error(ErrorKind::Input, cause);
    parameters.check_depth(depth.saturating_add(is_rescale.into())).map_err(refuse)?;
    let switches = !is_rescale
        && (op.name() != ckks::LINEAR_TRANSFORM || ckks::attr::STEPS.require(op)? != [0]);
    if switches && parameters.digits(depth) == 0 {
        return Err(refuse(ringfold_ckks::Error::NoSpecialPrimes));
    }
    Ok(())
}

/// A reference to the engine's moduli, at the start of `block`.
fn moduli_of(program: &mut Program, block: Block) -> Value {
    let ty = State::default().to_type(rns::PARAMETERS);
    Builder::new(program, Position::Start(block))
        .value(core::material_ref(rns::PARAMETERS_SYMBOL), ty)
}

/// The results of `op`, which is of the source program and whose operands are now `x`.
fn lower(
    stages: &mut Stages<'_>,
    op: OpRef<'_>,
    x: &[Value],
    ring: Option<(&Parameters, usize)>,
) -> Result<Vec<Bundle>> {
    let (moduli, a) = (stages.moduli, stages.enter(x[0]));
    let like_result = |stages: &mut Stages<'_>, new: NewOp| {
        let state = stages::state_of(op.program().type_of(op.results()[0]));
        Ok(vec![stages.emit(new, state)])
    };
    if let Some(&(_, name, count, takes_moduli)) = DIRECT.iter().find(|entry| entry.0 == op.name())
    {
        let others: Vec<_> = x[1..count].iter().map(|&value| stages.enter(value).value).collect();
        let new = NewOp::new(name)
            .operands([a.value])
            .operands(others)
            .operands(takes_moduli.then_some(moduli));
        let new = match op.name() {
            ckks::SUM_BATCH => rns::attr::DIM.on(new, ckks::attr::AXIS.require(op)?),
            _ => new.attributes(inherent_attributes(op)),
        };
        return like_result(stages, new);
    }
    match (op.name(), ring) {
        (ckks::MULTIPLY, _) => {
            let a = stages.in_ntt(&a);
            let b = if x[0] == x[1] { a.clone() } else { stages.enter(x[1]) };
            let b = stages.in_ntt(&b);
            let [[a0, a1], [b0, b1]] = [&a, &b].map(|pair| stages.split(pair));
            let [low, left, right, high] = [(&a0, &b0), (&a0, &b1), (&a1, &b0), (&a1, &b1)]
                .map(|(x, y)| stages.like(rns::montgomery_multiply(x.value, y.value, moduli), x));
            let middle = stages.add(&left, &right);
            like_result(stages, rns::pack_three_components(low.value, middle.value, high.value))
        }
        (ckks::RESCALE, Some((parameters, depth))) => {
            let count = parameters.limbs(depth) - parameters.limbs(depth + 1);
            let new = rns::rescale_drop_leading_primes(a.value, count)
                .attributes(inherent_attributes(op));
            like_result(stages, rns::attr::DROP_COUNT.on(new, count))
        }
        (name, Some((parameters, depth))) if BY_DEPTH.contains(&name) => {
            let results = switching::Switch { stages, parameters, depth }.lower(op, x, &a)?;
            let output = ckks::attr::OUTPUT_DOMAIN.get(op)?;
            Ok(results.iter().map(|result| stages.in_domain(result, output)).collect())
        }
        _ => {
            let (a, factor) = (stages.in_ntt(&a), stages.enter(x[1]));
            like_result(stages, rns::multiply_plaintext(a.value, factor.value, moduli))
        }
    }
}

/// The attributes that the spec of `op` reads, which mean the same on its lowered form.
fn inherent_attributes(op: OpRef<'_>) -> ringfold_ir::Dict {
    let signature = op.spec().and_then(|spec| spec.fact::<ringfold_dialects::Signature>());
    let names =
        signature.into_iter().flat_map(|signature| &signature.attributes).map(|used| used.name);
    let kept = names.filter(|&name| name != ckks::attr::INPLACE.name());
    kept.filter_map(|name| Some((name, op.attr(name)?.clone()))).collect()
}
