//! Cuts linear transforms into pieces whose sum they are.
//!
//! A piece has the diagonals of some baby steps and some giant steps, so it needs only those steps' keys. The client's keys
//! were fixed when the model was compiled. Where a piece would need another one to cross a gap in its chain of giant
//! steps, it takes each step of the gap with a diagonal of zeros.
//!
//! Pieces are added before the rescale. Their further rounding is then divided by the scale of the diagonals, and the
//! error that was planned still holds.

use std::collections::{BTreeMap, BTreeSet};

use ringfold_ckks::{KeyKind, Parameters};
use ringfold_dialects::ckks::{self, Key, Split, attr};
use ringfold_dialects::fusion::is_selected;
use ringfold_dialects::tiles::{self, Diagonals};
use ringfold_dialects::{State, core};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Block, Builder, Op, OpRef, Result, Value};
use ringfold_plan::Cost;
use rustc_hash::FxHashMap;

use super::transfer_seconds;
use crate::analyses::CkksState;
use crate::analyses::key_plan::key_plan;
use crate::emit::bind;

/// Some of a transform's diagonals.
#[derive(Clone, Default)]
struct Piece {
    steps: Vec<i64>,
    /// For each step, its row among the whole's diagonals; none for zeros.
    rows: Vec<Option<usize>>,
    seconds: f64,
}

struct Transform {
    op: Op,
    /// The time to move its operand or a piece's result.
    transfer: f64,
    /// The best cut into each number of pieces that has been asked for.
    cuts: BTreeMap<usize, Vec<Piece>>,
}

/// Cuts the transforms of `block` as suits `ranks`, and returns the number that it has cut.
pub(super) fn cut_transforms(
    compilation: &mut Compilation,
    block: Block,
    parameters: &Parameters,
    ranks: usize,
) -> Result<usize> {
    let depths = key_plan(compilation, parameters)?.iter().collect();
    let cutter = Cutter { compilation, parameters, depths };
    let mut chosen = Vec::new();
    for mut stage in stages(compilation, block, parameters) {
        let counts = cutter.counts(&mut stage, ranks)?;
        chosen.extend(stage.into_iter().zip(counts).filter_map(|(mut transform, count)| {
            let pieces = transform.cuts.remove(&count).filter(|pieces| pieces.len() > 1)?;
            Some((transform, pieces))
        }));
    }
    chosen.iter().try_for_each(|(transform, pieces)| replace(compilation, transform, pieces))?;
    Ok(chosen.len())
}

/// The transforms that can be cut, by the number of transforms and bootstraps before them. Those of one stage are independent.
fn stages(compilation: &Compilation, block: Block, parameters: &Parameters) -> Vec<Vec<Transform>> {
    let (program, mut stages) = (&compilation.program, BTreeMap::<usize, Vec<_>>::new());
    let mut before = FxHashMap::<Value, usize>::default();
    for op in program.ops(block) {
        let stage = op.operands().iter().filter_map(|x| before.get(x)).copied().max().unwrap_or(0);
        let is_large = [ckks::LINEAR_TRANSFORM, ckks::BOOTSTRAP].contains(&op.name());
        before.extend(op.results().iter().map(|&result| (result, stage + usize::from(is_large))));
        if op.name() == ckks::LINEAR_TRANSFORM && !is_selected(op) {
            let transfer = transfer_seconds(program, op.results()[0], parameters);
            let transform = Transform { op: op.id(), transfer, cuts: BTreeMap::new() };
            stages.entry(stage).or_default().push(transform);
        }
    }
    stages.into_values().collect()
}

struct Cutter<'a> {
    compilation: &'a Compilation,
    parameters: &'a Parameters,
    /// The keys that the client makes, each with the least depth that it serves.
    depths: FxHashMap<KeyKind, usize>,
}

impl Cutter<'_> {
    /// For each transform of `stage`, the number of pieces with which they all end first.
    fn counts(&self, stage: &mut [Transform], ranks: usize) -> Result<Vec<usize>> {
        let whole = stage.iter_mut().map(|transform| Ok(self.cut(transform, 1)?[0].seconds));
        let whole: Vec<f64> = whole.collect::<Result<_>>()?;
        let total = whole.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let few = (0..ranks.ilog2() + 1).map(|bit| 1 << bit);
        let mut best = (f64::INFINITY, vec![1; stage.len()]);
        for pieces in few.chain([ranks, 2 * ranks, 3 * ranks]) {
            let share = |seconds: &f64| (pieces as f64 * seconds / total).round() as usize;
            let counts: Vec<_> = whole.iter().map(|own| share(own).clamp(1, ranks)).collect();
            let (mut times, mut summing) = (Vec::new(), 0.0_f64);
            for (transform, &count) in stage.iter_mut().zip(&counts) {
                let (transfer, cut) = (transform.transfer, self.cut(transform, count)?);
                times.extend(cut.iter().map(|piece| piece.seconds + transfer));
                summing = summing.max(transfer * (cut.len() as f64).log2());
            }
            let seconds = longest_load(times, ranks) + summing;
            if seconds < best.0 {
                best = (seconds, counts);
            }
        }
        Ok(best.1)
    }

    /// The cut of `transform` into at most `count` pieces whose slowest is quickest.
    fn cut<'t>(&self, transform: &'t mut Transform, count: usize) -> Result<&'t [Piece]> {
        if !transform.cuts.contains_key(&count) {
            let op = self.compilation.program.op(transform.op);
            let slowest = |cut: &Vec<Piece>| cut.iter().map(|own| own.seconds).fold(0.0, f64::max);
            let mut grids: Vec<_> = (1..=count).map(|babies| (babies, count / babies)).collect();
            grids.reverse();
            grids.dedup_by_key(|&mut (_, giants)| giants);
            let cuts = grids.into_iter().map(|grid| self.grid(op, grid));
            let best = (cuts.collect::<Result<Vec<_>>>()?.into_iter())
                .min_by(|a, b| slowest(a).total_cmp(&slowest(b)).then(a.len().cmp(&b.len())));
            transform.cuts.insert(count, best.unwrap_or_default());
        }
        Ok(&transform.cuts[&count])
    }

    /// The pieces for so many runs of baby steps, times so many runs of giant steps.
    fn grid(&self, op: OpRef<'_>, (baby_runs, giant_runs): (usize, usize)) -> Result<Vec<Piece>> {
        let (steps, split) = (attr::STEPS.require(op)?, Split::of(op)?);
        let (babies, giants): (BTreeSet<_>, BTreeSet<_>) =
            steps.iter().map(|&step| split.parts(step)).unzip();
        let runs = |all: &BTreeSet<i64>, count: usize| -> FxHashMap<i64, usize> {
            all.iter().enumerate().map(|(index, &step)| (step, index * count / all.len())).collect()
        };
        let (baby_run, giant_run) = (runs(&babies, baby_runs), runs(&giants, giant_runs));
        let mut pieces = BTreeMap::<_, Piece>::new();
        for (row, &step) in steps.iter().enumerate() {
            let (baby, giant) = split.parts(step);
            let piece = pieces.entry((giant_run[&giant], baby_run[&baby])).or_default();
            piece.steps.push(step);
            piece.rows.push(Some(row));
        }
        let depth = op.operand_types().next().and_then(|ty| CkksState::of(ty).depth).unwrap_or(0);
        let has_key = |step| match KeyKind::Rotation(step).normalized(self.parameters) {
            KeyKind::Rotation(0) => true,
            kind => self.depths.get(&kind).is_some_and(|&least| least <= depth),
        };
        let finish = |mut piece: Piece| {
            if !split.rotations(&piece.steps).into_iter().all(has_key) {
                piece.close_gaps(split, &giants);
            }
            piece.seconds = Cost::of_steps(op, self.parameters, Some(&piece.steps))?.seconds();
            Ok(piece)
        };
        pieces.into_values().map(finish).collect()
    }
}

impl Piece {
    /// Adds a diagonal of zeros for each of the whole's `giants` that it lacks between 0 and its own outermost.
    fn close_gaps(&mut self, split: Split, giants: &BTreeSet<i64>) {
        let own: BTreeSet<_> = self.steps.iter().map(|&step| split.parts(step).1).collect();
        let reach = own.iter().fold((0, 0), |(low, high), &own| (own.min(low), own.max(high)));
        let baby = split.parts(self.steps[0]).0;
        for giant in giants.range(reach.0..=reach.1).filter(|&&x| x != 0 && !own.contains(&x)) {
            self.steps.push(giant + baby);
            self.rows.push(None);
        }
    }
}

/// When the last of `ranks` ends, if each of `times`, the longest first, goes to the one that is free first.
fn longest_load(mut times: Vec<f64>, ranks: usize) -> f64 {
    let mut loads = vec![0.0; ranks.min(times.len())];
    times.sort_by(|a, b| b.total_cmp(a));
    for time in times {
        loads
            .iter_mut()
            .min_by(|a: &&mut f64, b| a.total_cmp(b))
            .into_iter()
            .for_each(|x| *x += time);
    }
    loads.into_iter().fold(0.0, f64::max)
}

/// The recipe that gives `table`, and the number of its weights, if all that it reads is bound.
fn recipe(compilation: &Compilation, table: Value) -> Option<(Diagonals, usize)> {
    let program = &compilation.program;
    let op = program.producer(table).filter(|op| op.name() == tiles::DIAGONALS)?;
    let bound = |&operand: &Value| {
        let source = program.producer(operand).filter(|it| it.name() == core::MATERIAL_REF)?;
        Some(compilation.material_bindings.get(core::symbol(source).ok()?)?.get())
    };
    let operands = op.operands().iter().map(bound).collect::<Option<Vec<_>>>()?;
    Some((Diagonals::of(op, &operands).ok()?, operands.first()?.tensor_shape()?.iter().product()))
}

/// Puts the sum of `pieces`, added in pairs, in the place of `transform`.
fn replace(compilation: &mut Compilation, transform: &Transform, pieces: &[Piece]) -> Result<()> {
    let op = compilation.program.op(transform.op);
    let (split, input, whole) = (Split::of(op)?, op.operands()[0], op.operands()[1]);
    let type_of = |value| compilation.program.type_of(value).clone();
    let (table_type, result_type) = (type_of(op.operands()[1]), type_of(op.results()[0]));
    let (state, recipe, mut terms) =
        (State::of(&table_type), recipe(compilation, whole), Vec::new());
    for piece in pieces {
        let shape =
            state.shape.as_ref().and_then(|shape| Some(vec![piece.rows.len(), *shape.last()?]));
        let size = shape.as_ref().map_or(usize::MAX, |shape| shape.iter().product());
        let rows = Vec::from_iter(piece.rows.iter().map(|row| row.map_or(-1, |row| row as i64)));
        // A rank gets its own diagonals, or all the weights where those are fewer numbers.
        let table = match recipe.as_ref().filter(|(_, weights)| size < *weights) {
            Some((diagonals, _)) => {
                core::material_ref(&bind(compilation, "piece", diagonals.rows(&rows)?))
            }
            None => tiles::pick(whole, rows),
        };
        let mut builder = Builder::before(&mut compilation.program, transform.op);
        let table = builder.value(table, State { shape, ..state.clone() }.replacing(&table_type));
        let keys = split.rotations(&piece.steps).into_iter().map(Key::Rotation);
        let keys: Vec<_> = keys.map(|key| builder.value(key.reference(), key.ty())).collect();
        let part = ckks::linear_transform(input, table, &keys, &piece.steps, split);
        terms.push(builder.value(part, result_type.clone()));
    }
    let mut builder = Builder::before(&mut compilation.program, transform.op);
    while terms.len() > 1 {
        let sum = |pair: &[Value]| match *pair {
            [a, b] => builder.value(ckks::add(a, b), result_type.clone()),
            _ => pair[0],
        };
        terms = terms.chunks(2).map(sum).collect();
    }
    compilation.program.replace_op(transform.op, &terms);
    Ok(())
}
