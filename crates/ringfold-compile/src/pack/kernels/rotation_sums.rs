//! Reductions, pools, broadcasts and changes of layout by rotations and additions alone, which take no level.
//!
//! That is possible where each diagonal has one whole factor, and a rotation brings nothing else into an element's slot.
//! The second holds if as many values arrive in those slots as the map has products. Where the steps pair up at one
//! distance `t`, `x + roll(x, t)` halves them, so a sum of `n` evenly spaced rotations takes about `log2(n)`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use ringfold_dialects::tiles::{Layout, Loop, PADDING, Placement};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Counts, Kernel, Library, Method, Request, Side, Task};
use crate::analyses::linear_forms::Linear;
use crate::pack::relative;
use crate::pack::slots::{Batch, Slots};

/// Whole factors up to this size multiply a ciphertext directly.
const LARGEST_WHOLE_FACTOR: f64 = 1024.0;
/// How far rounding may take a factor from a whole number, as a share.
const ROUNDING: f64 = 1e-13;
/// A map with more diagonals than this is no sum of few rotations.
const MOST_DIAGONALS: usize = 1 << 18;
const WORD: usize = u64::BITS as usize;

#[derive(Default)]
pub(super) struct RotationSums {
    occupied: RefCell<FxHashMap<Rc<Layout>, Rc<Occupied>>>,
}

/// One round: some terms are taken from the running value, which may then be doubled up.
struct Round {
    /// `(step, factor)`: the result gains `factor * roll(x, step)`.
    terms: Vec<(i64, i64)>,
    /// The next round works on `x + roll(x, distance)`.
    distance: Option<i64>,
}

/// The rounds for `terms`, which are in order of step and not empty.
fn rounds(mut terms: Vec<(i64, i64)>) -> Vec<Round> {
    // Each pair is stood for by its first term, so start from the end nearer to no rotation.
    if terms[0].0.abs() > terms[terms.len() - 1].0.abs() {
        terms.reverse();
    }
    let mut rounds = Vec::new();
    while let [first, second, ..] = terms[..] {
        let (distance, pairs) = (second.0 - first.0, terms.chunks_exact(2));
        if !pairs.clone().all(|pair| pair[1].0 - pair[0].0 == distance && pair[0].1 == pair[1].1) {
            break;
        }
        rounds.push(Round { terms: pairs.remainder().to_vec(), distance: Some(distance) });
        terms = pairs.map(|pair| pair[0]).collect();
    }
    rounds.push(Round { terms, distance: None });
    rounds
}

/// Sums of tiles of the operand that all go through the same rounds.
struct Pattern {
    sources: Vec<Vec<usize>>,
    rounds: Vec<Round>,
}

impl Pattern {
    fn rolls(&self) -> usize {
        let steps =
            self.rounds.iter().flat_map(|it| it.terms.iter().map(|term| term.0).chain(it.distance));
        steps.filter(|&step| step != 0).count()
    }

    fn run(&self, on: &mut Slots<'_>, operand: Batch) -> Option<Batch> {
        let (mut value, mut sum) = (on.combine(&[operand], &self.sources), None);
        for round in &self.rounds {
            for &(step, factor) in &round.terms {
                let moved = on.roll(value, step);
                let term = if factor == 1 { moved } else { on.times(moved, factor as f64) };
                sum = Some(sum.map_or(term, |sum| on.plus(sum, term)));
            }
            if let Some(distance) = round.distance {
                let moved = on.roll(value, distance);
                value = on.plus(value, moved);
            }
        }
        sum
    }
}

struct Sums {
    patterns: Vec<Pattern>,
    /// For each tile of the result, the sums that it is made of, numbered on through all patterns.
    targets: Vec<Vec<usize>>,
    /// What they are all still to be multiplied by.
    unit: f64,
}

impl Sums {
    /// The sums for `placement`, whose factors are all `common` if there is one.
    fn new(placement: &Placement, common: Option<f64>) -> Option<Self> {
        let blocks = placement.blocks();
        let factors = |block| {
            placement
                .steps(block)
                .iter()
                .map(move |&step| common.or_else(|| placement.factor(block, step)))
        };
        let factors = blocks.iter().flat_map(factors).collect::<Option<Vec<_>>>()?;
        let whole = |share: f64| {
            let is_whole = (share - share.round()).abs() <= ROUNDING * share.abs();
            (is_whole && share.abs() <= LARGEST_WHOLE_FACTOR).then_some(share.round() as i64)
        };
        let in_units = |unit: f64| {
            Some((unit, factors.iter().map(|it| whole(it / unit)).collect::<Option<Vec<_>>>()?))
        };
        let least = factors.iter().map(|factor| factor.abs()).fold(f64::INFINITY, f64::min);
        let (unit, factors) = in_units(1.0).or_else(|| in_units(least))?;

        let mut by_terms = BTreeMap::<Vec<(i64, i64)>, BTreeMap<usize, Vec<usize>>>::new();
        for block in blocks {
            let terms =
                placement.steps(block).iter().copied().zip(factors[block.first..].iter().copied());
            by_terms
                .entry(terms.collect())
                .or_default()
                .entry(block.target)
                .or_default()
                .push(block.source);
        }
        let (mut patterns, mut targets, mut first) =
            (Vec::new(), vec![Vec::new(); placement.target().tiles()], 0);
        for (terms, by_target) in by_terms {
            let (mut sources, mut numbers) = (Vec::new(), BTreeMap::new());
            for (target, own) in by_target {
                targets[target].push(*numbers.entry(own).or_insert_with_key(|own| {
                    sources.push(own.clone());
                    first + sources.len() - 1
                }));
            }
            first += sources.len();
            patterns.push(Pattern { sources, rounds: rounds(terms) });
        }
        Some(Self { patterns, targets, unit })
    }

    /// The tiles of the result before their folds.
    fn run(&self, on: &mut Slots<'_>, operand: Batch) -> Batch {
        let mut sums =
            Vec::from_iter(self.patterns.iter().filter_map(|pattern| pattern.run(on, operand)));
        let count = self.patterns.iter().map(|pattern| pattern.sources.len()).sum();
        if self.targets.iter().any(Vec::is_empty) {
            let first = on.combine(&[operand], &[vec![0]]);
            sums.push(on.times(first, 0.0));
        }
        let row = |own: &Vec<usize>| if own.is_empty() { vec![count] } else { own.clone() };
        on.combine(&sums, &Vec::from_iter(self.targets.iter().map(row)))
    }
}

/// For each tile of a layout, a bit for each slot that holds an element. They repeat to fill a word.
struct Occupied(Vec<Vec<u64>>);

impl Occupied {
    fn of(layout: &Layout) -> Self {
        let period = layout.period();
        let tile = |index| {
            let table = layout.table(index);
            let bit = |slot: usize| u64::from(table[slot % period] != PADDING) << (slot % WORD);
            (0..period).step_by(WORD).map(|first| (first..first + WORD).map(bit).sum()).collect()
        };
        Self(if layout.has_padding() {
            (0..layout.tiles()).map(tile).collect()
        } else {
            Vec::new()
        })
    }

    fn tile(&self, index: usize) -> &[u64] {
        self.0.get(index).map_or(&[u64::MAX], |bits| bits)
    }
}

/// How many of `slots` have a bit in `target`, and one in `source` once that is rolled by `step`.
fn arrivals(source: &[u64], target: &[u64], step: i64, slots: usize) -> f64 {
    let (words, first) = (source.len().max(target.len()), step.wrapping_neg() as usize);
    let word = |bits: &[u64], at: usize| bits[at & (bits.len() - 1)];
    let met = |at: usize| {
        let [low, high] = [0, 1].map(|next| u128::from(word(source, first / WORD + at + next)));
        (((high << WORD | low) >> (first % WORD)) as u64 & word(target, at)).count_ones()
    };
    f64::from((0..words).map(met).sum::<u32>()) * slots as f64 / (words * WORD) as f64
}

impl RotationSums {
    fn occupied(&self, layout: &Rc<Layout>) -> Rc<Occupied> {
        let mut known = self.occupied.borrow_mut();
        known.entry(layout.clone()).or_insert_with(|| Rc::new(Occupied::of(layout))).clone()
    }

    /// Whether the rotations of `placement` leave anything in the padding; none if they bring an element of the result more
    /// than its `products`, which are all between different slots.
    fn spills(&self, placement: &Placement, [from, to]: [&Side; 2], products: f64) -> Option<bool> {
        let (sources, targets) = (self.occupied(&from.layout), self.occupied(&to.layout));
        let slots = from.layout.period().max(to.layout.period());
        let (mut arrived, mut sent) = (0.0, 0.0);
        for block in placement.blocks() {
            let source = if from.clean { sources.tile(block.source) } else { &[u64::MAX] };
            sent += placement.steps(block).len() as f64 * arrivals(source, &[u64::MAX], 0, slots);
            for &step in placement.steps(block) {
                arrived += arrivals(source, targets.tile(block.target), step, slots);
                (arrived <= products).then_some(())?;
            }
        }
        (arrived == products).then_some(sent > arrived)
    }
}

/// Whether two terms of `own` go from one element to one element.
fn repeats_a_term(own: &Loop) -> bool {
    own.rows()
        .filter(|row| !row.is_sorted_by(|a, b| a.from < b.from))
        .any(|row| FxHashSet::from_iter(row.iter().map(|term| term.from)).len() < row.len())
}

impl Kernel for RotationSums {
    fn plan(&self, library: &Library, request: &Request, _: f64) -> Option<Method> {
        let (Task::Linear { nest, has_weights: false, .. }, [source]) =
            (&*library.task(request.task), &request.operands[..])
        else {
            return None;
        };
        let (target, period) = (request.result.layout.clone(), source.layout.period());
        let placement = library.placement(request).filter(|it| it.count() <= MOST_DIAGONALS)?;
        let products = nest.products() * f64::from(target.spec().copies.count_ones()).exp2();
        let spills = self.spills(&placement, [source, &request.result], products)?;
        (!nest.loops.iter().any(repeats_a_term)).then_some(())?;
        let sums = Sums::new(&placement, Linear::from(nest.clone()).common_factor())?;
        let folds = placement.folds().len();
        let batches = sums
            .patterns
            .iter()
            .map(|it| (it.rolls(), it.sources.len()))
            .chain([(folds, target.tiles())]);
        let rolls = batches.clone().map(|(rolls, tiles)| rolls * tiles).sum();
        let rolling: f64 = batches.map(|(rolls, tiles)| relative::rolls(rolls, tiles)).sum();
        let masking =
            library.prices.level(target.tiles()) + target.tiles() as f64 * relative::PRODUCT;
        let is_masked = spills && request.result.clean || sums.unit != 1.0;
        let emit = move |slots: &mut Slots<'_>, operands: &[Batch], _: Option<&_>| {
            let partial = sums.run(slots, operands[0]);
            let whole = slots.folded(partial, period, target.period());
            Ok(if is_masked { slots.masked(whole, sums.unit, &target) } else { whole })
        };
        Some(Method {
            name: if is_masked { "rotations and a mask" } else { "rotations alone" },
            cost: rolling + if is_masked { masking } else { 0.0 },
            counts: Counts { rolls, ..Counts::default() },
            period: period.max(request.result.layout.period()),
            copy: Vec::new(),
            emit: Box::new(emit),
        })
    }
}
