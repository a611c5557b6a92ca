//! `fuse-rns` and `fuse-elementwise`: gather operations that stay within each limb into `fhelium_fusion` regions.
//!
//! Operations that feed each other form a group. A group is open until something else uses one of its results, or may
//! change one of its operands. It then moves to where its last operation stood, which is after all that it needs and before
//! all that needs it. The operations themselves move into the region, so they can still be read.

use std::sync::Arc;

use ringfold_dialects::fusion::is_selected;
use ringfold_dialects::{Role, ckks, fusion, ntt, rns};
use ringfold_ir::pass::{self, Compilation, Pass, PassResult};
use ringfold_ir::standard::builtin;
use ringfold_ir::{Block, Builder, Effect, Op, OpRef, Position, Program, Result, Value};
use ringfold_plan::Cost;
use rustc_hash::{FxHashMap, FxHashSet};

use super::lower_ckks_to_rns::lower_operations;
use crate::goal::Goal;
use crate::goal::parameters::chosen_parameters;

/// All that a region reads is in memory at once, so a long sum is cut where it has this many ciphertexts and plaintexts.
const MOST_OPERANDS: usize = 24;
const MOST_OPERATIONS: usize = 512;
/// A shorter run of CKKS operations saves too little to show.
const LEAST_RUN: usize = 3;
/// Fusion saves up to a third of a run's time, and a fused model must also keep its unfused Program. So a model is fused
/// only if the runs take this share of its predicted time.
const LEAST_SHARE: f64 = 0.1;

/// What an operation is to a group.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// It reads and writes residues.
    Work,
    /// It only regroups or relabels them.
    View,
    /// As a view, but it joins only the group of its operand.
    Cast,
}

/// The pass `fuse-rns`.
pub fn fuse_rns() -> Arc<dyn Pass> {
    pass::from_fn("fuse-rns", "Group RNS and NTT operations into fusion regions", |compilation| {
        let program = &mut compilation.program;
        let groups = all_groups(program, residue_part, 2);
        Ok(PassResult::changed(fuse(program, groups).len()))
    })
}

/// The pass `fuse-elementwise`.
pub fn fuse_elementwise() -> Arc<dyn Pass> {
    pass::from_fn(
        "fuse-elementwise",
        "Lower runs of element-wise CKKS operations into fusion regions, where that saves time",
        fuse_and_lower,
    )
}

fn fuse_and_lower(compilation: &mut Compilation) -> Result<PassResult> {
    // Until its parameters are chosen a schedule is not final, and the passes that finish it read CKKS operations.
    let Some(parameters) = chosen_parameters(compilation)? else {
        return Ok(PassResult::unchanged());
    };
    let groups = all_groups(&compilation.program, ckks_part, LEAST_RUN);
    if Goal::of(compilation).is_some() {
        let program = &compilation.program;
        // A schedule that sets its own domains is a user's, and a compilation for a goal keeps it as it is.
        let sets_domain = |op: OpRef<'_>| [ckks::TO_NTT, ckks::FROM_NTT].contains(&op.name());
        let seconds = |op| Ok(Cost::of(op, &parameters)?.seconds());
        let grouped = groups.iter().flat_map(|group| &group.ops).map(|&(_, op)| program.op(op));
        let grouped = grouped.map(seconds).sum::<Result<f64>>()?;
        let all = program.walk().map(seconds).sum::<Result<f64>>()?;
        if grouped < LEAST_SHARE * all || program.walk().any(sets_domain) {
            return Ok(PassResult::unchanged());
        }
    }
    let regions = FxHashSet::from_iter(fuse(&mut compilation.program, groups));
    if !regions.is_empty() {
        let is_fused = |op: OpRef<'_>| op.parent().is_some_and(|op| regions.contains(&op.id()));
        lower_operations(compilation, is_fused)?;
    }
    Ok(PassResult::changed(regions.len()))
}

fn residue_part(op: OpRef<'_>) -> Option<Part> {
    match op.name() {
        builtin::CAST => Some(Part::Cast),
        rns::ADD_STANDARD
        | rns::ADD_MONTGOMERY_LAZY
        | rns::ADD_PLAINTEXT
        | rns::ADD_SCALAR
        | rns::SUBTRACT_STANDARD
        | rns::NEGATE_STANDARD
        | rns::MONTGOMERY_MULTIPLY
        | rns::MULTIPLY_PLAINTEXT
        | rns::MULTIPLY_SCALAR
        | rns::MULTIPLY_INTEGER
        | ntt::FORWARD_FROM_STANDARD
        | ntt::FORWARD_FROM_MONTGOMERY
        | ntt::INVERSE_TO_STANDARD
        | ntt::INVERSE_TO_MONTGOMERY => Some(Part::Work),
        rns::STANDARD_TO_MONTGOMERY
        | rns::MONTGOMERY_TO_STANDARD
        | rns::REINTERPRET_SCALE
        | rns::EXTRACT_COMPONENT
        | rns::PACK_TWO_COMPONENTS
        | rns::PACK_THREE_COMPONENTS => Some(Part::View),
        _ => None,
    }
}

/// A product of ciphertexts is left out: it has a kernel of its own, which a region does not beat.
fn ckks_part(op: OpRef<'_>) -> Option<Part> {
    match op.name() {
        ckks::ADD
        | ckks::SUBTRACT
        | ckks::NEGATE
        | ckks::ADD_PLAINTEXT
        | ckks::MULTIPLY_PLAINTEXT
        | ckks::ADD_SCALAR
        | ckks::MULTIPLY_SCALAR
        | ckks::MULTIPLY_INTEGER_SCALAR
        | ckks::TO_NTT
        | ckks::FROM_NTT => Some(Part::Work),
        ckks::REINTERPRET_SCALE => Some(Part::View),
        _ => None,
    }
}

type Classify = fn(OpRef<'_>) -> Option<Part>;

/// Makes a region of each of `groups`, and returns the regions.
fn fuse(program: &mut Program, groups: Vec<Group>) -> Vec<Op> {
    groups.into_iter().map(|group| enclose(program, group.ops)).collect()
}

/// The groups with at least `least` operations that work.
fn all_groups(program: &Program, classify: Classify, least: usize) -> Vec<Group> {
    let is_fused = |op: OpRef<'_>| {
        std::iter::successors(Some(op), |op| op.parent()).any(|op| op.name() == fusion::EXECUTE)
    };
    let owners = program.functions().flat_map(|function| function.walk());
    let owners = owners.filter(|&op| !op.regions().is_empty() && !is_fused(op) && !is_selected(op));
    let blocks = owners.flat_map(|op| op.regions()).flat_map(|&region| program.blocks(region));
    let groups = blocks.flat_map(|&block| groups(program, block, classify));
    groups.filter(|group| group.work >= least).collect()
}

#[derive(Default)]
struct Group {
    /// Each with its position in the block.
    ops: Vec<(usize, Op)>,
    /// The ciphertexts and plaintexts that it takes from outside.
    operands: FxHashSet<Value>,
    work: usize,
    is_open: bool,
}

fn groups(program: &Program, block: Block, classify: Classify) -> Vec<Group> {
    let (mut groups, mut owners) = (Vec::<Group>::new(), FxHashMap::<Value, usize>::default());
    // Groups before this one are all closed.
    let mut first_open = 0;
    for (position, op) in program.ops(block).enumerate() {
        let used = op.walk().flat_map(OpRef::operands).filter_map(|value| owners.get(value));
        let mut feeding: Vec<_> = used.copied().filter(|&group| groups[group].is_open).collect();
        feeding.sort_unstable();
        feeding.dedup();
        // Work on plaintexts alone stays outside, where it is done once.
        let is_public =
            op.result_types().any(|ty| Role::of(ty).is_some_and(|r| r != Role::Encrypted));
        let is_valid =
            || op.results().len() == 1 && op.spec().is_some_and(|s| s.validate(op).is_ok());
        let part = classify(op).filter(|_| is_valid() && !is_public && !is_selected(op));
        let is_residues = |value: &&Value| {
            let ty = program.type_of(**value);
            Role::of(ty).is_some() || ty.as_open().is_some_and(|(name, _)| name == rns::BUNDLE)
        };
        let is_outside = |value: &&Value, feeding: &[usize]| {
            owners.get(value).is_none_or(|group| !feeding.contains(group))
        };
        let own = op.operands().iter().filter(is_residues);
        let joined = feeding.iter().flat_map(|&group| &groups[group].operands);
        let operands: FxHashSet<_> =
            joined.chain(own.clone().filter(|value| is_outside(value, &feeding))).collect();
        let size: usize = feeding.iter().map(|&group| groups[group].ops.len()).sum();
        let mut operands: FxHashSet<_> = operands.into_iter().copied().collect();
        if part.is_none() || operands.len() > MOST_OPERANDS || size >= MOST_OPERATIONS {
            feeding.drain(..).for_each(|group| groups[group].is_open = false);
            operands = own.copied().collect();
        }
        let may_mutate = |op: OpRef<'_>| {
            !matches!(
                op.spec().map(|spec| spec.effect_of(op)),
                Some(Effect::Pure | Effect::RngWrite)
            )
        };
        if op.walk().any(may_mutate) {
            groups[first_open..].iter_mut().for_each(|group| group.is_open = false);
            first_open = groups.len();
        }
        let Some(part) = part.filter(|&part| part != Part::Cast || !feeding.is_empty()) else {
            continue;
        };
        // The smaller groups move into the largest.
        let largest = feeding.iter().copied().max_by_key(|&group| groups[group].ops.len());
        let home = largest.unwrap_or_else(|| {
            groups.push(Group { is_open: true, ..Group::default() });
            groups.len() - 1
        });
        let mut added = Group { ops: vec![(position, op.id())], ..Group::default() };
        for other in feeding.into_iter().filter(|&group| group != home) {
            let other = std::mem::take(&mut groups[other]);
            added.ops.extend(other.ops);
            added.work += other.work;
        }
        owners.extend(added.ops.iter().map(|&(_, op)| (program.op(op).results()[0], home)));
        let group = &mut groups[home];
        group.ops.extend(added.ops);
        group.work += added.work + usize::from(part == Part::Work);
        group.operands = operands;
    }
    groups
}

/// Moves `ops` into a new region, at the place of the last.
fn enclose(program: &mut Program, mut ops: Vec<(usize, Op)>) -> Op {
    ops.sort_unstable_by_key(|&(position, _)| position);
    let ops: Vec<_> = ops.into_iter().map(|(_, op)| op).collect();
    let members: FxHashSet<_> = ops.iter().copied().collect();
    let results = || ops.iter().map(|&op| program.op(op).results()[0]);
    let mut seen: FxHashSet<_> = results().collect();
    let operands = ops.iter().flat_map(|&op| program.op(op).operands());
    let inputs: Vec<_> = operands.copied().filter(|&value| seen.insert(value)).collect();
    let outer_uses = |value| {
        let uses = program.uses(value).iter().filter(|user| !members.contains(&user.op));
        (value, uses.copied().collect::<Vec<_>>())
    };
    let outputs: Vec<_> = results().map(outer_uses).filter(|(_, uses)| !uses.is_empty()).collect();
    let type_of = |&value: &Value| program.type_of(value).clone();
    let input_types: Vec<_> = inputs.iter().map(type_of).collect();
    let output_types: Vec<_> = outputs.iter().map(|(value, _)| type_of(value)).collect();

    let (body, block) = program.create_region_with_block(input_types);
    let execute = fusion::execute(inputs.iter().copied(), body).results(output_types);
    let last = ops[ops.len() - 1];
    let location = program.op(last).location().clone();
    let region = Builder::before(program, last).push(execute);
    let arguments: FxHashMap<_, _> =
        inputs.into_iter().zip(program.arguments(block).iter().copied()).collect();
    for op in ops {
        program.move_op(op, Position::End(block));
        let operands = program.op(op).operands().iter();
        let operands: Vec<_> = operands.map(|x| *arguments.get(x).unwrap_or(x)).collect();
        program.set_operands(op, &operands);
    }
    let end = fusion::yield_values(outputs.iter().map(|(value, _)| *value)).location(location);
    Builder::new(program, Position::End(block)).push(end);
    for (index, (_, uses)) in outputs.into_iter().enumerate() {
        let result = program.op(region).results()[index];
        uses.into_iter().for_each(|user| program.set_operand(user.op, user.index as usize, result));
    }
    region
}
