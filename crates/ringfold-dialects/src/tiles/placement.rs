//! A nest of loops between two layouts: which diagonals it has, and what each holds.
//!
//! A product from slot `c` to slot `i` lies on the diagonal whose step is `i - c` modulo the shorter period. Each pair of
//! tiles is a block: the sum over its diagonals of `diagonal * roll(x, step)` (Halevi and Shoup, CRYPTO 2014). Where the
//! source's period is the longer, that leaves partial sums one target period apart, which the caller folds together: the
//! hybrid product of GAZELLE (Juvekar et al., 2018).
//!
//! Places add up over the loops, so the steps of a block are the sums of one step from each loop. They are found without
//! listing a single product. Loops over which a layout does not add up are joined first. Of the copies of an element, a
//! product reads the one for which its step has none of the bits of the copies.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::evaluate::{Coefficients, Reads};
use super::layout::submasks;
use super::{Layout, Loop, Nest, Place, Span, Term};

/// The most blocks of one map.
const MOST_BLOCKS: f64 = (1 << 21) as f64;

/// The steps that may be worked out for its blocks, for each term that loops may be joined to.
const STEPS_PER_TERM: usize = 4;

/// A term of a loop, as distances from the places of the first elements.
#[derive(Clone, Copy)]
struct Hop {
    target: Place,
    source: Place,
    step: u32,
    weight: u32,
    factor: f64,
}

/// The hops of one loop between one pair of tiles.
struct Cell {
    target: u32,
    source: u32,
    /// Its steps, ascending, each with its hops.
    runs: Vec<(u32, Range<usize>)>,
}

struct Group {
    hops: Vec<Hop>,
    cells: Vec<Cell>,
    /// How often its hops repeat along a diagonal, as a power of two.
    repeats: u32,
}

/// The diagonals from one tile of the source to one tile of the target.
#[derive(Clone, Debug)]
pub struct Block {
    /// The tile of the result.
    pub target: usize,
    /// The tile of the operand.
    pub source: usize,
    /// The position of its first diagonal among all.
    pub first: usize,
    /// Blocks with the same number have the same steps.
    pub pattern: usize,
    /// Its cell of each group, in mixed radix.
    cells: usize,
}

/// The diagonals of one map, in the order of their target tiles, their source tiles and their steps.
pub struct Placement {
    groups: Vec<Group>,
    blocks: Vec<Block>,
    patterns: Vec<Vec<i64>>,
    source: Layout,
    target: Layout,
    width: usize,
}

/// For each loop, the first of those that it must be joined with.
fn tie(loops: &[Loop], side: fn(&Loop) -> &Vec<Span>, layout: &Layout, leaders: &mut [usize]) {
    let owned =
        || loops.iter().enumerate().flat_map(|(at, own)| side(own).iter().map(move |&it| (it, at)));
    let mut spans = Vec::from_iter(owned());
    spans.sort_unstable();
    let pairs = spans.windows(2).filter(|pair| !layout.separates(pair[1].0.stride));
    let mut pairs = Vec::from_iter(pairs.map(|pair| (pair[0].1, pair[1].1)));
    let axis =
        |at: usize| Span { stride: layout.axis_stride(at), extent: layout.spec().axes[at].length };
    if let Some(skewed) = layout.spec().skew.map(|skew| [axis(skew.axis), axis(skew.by)]) {
        let meeting =
            Vec::from_iter(owned().filter(|it| skewed.iter().any(|&axis| axis.meets(it.0))));
        pairs.extend(meeting.windows(2).map(|pair| (pair[0].1, pair[1].1)));
    }
    for (a, b) in pairs {
        let (low, high) = (leaders[a].min(leaders[b]), leaders[a].max(leaders[b]));
        leaders.iter_mut().filter(|leader| **leader == high).for_each(|leader| *leader = low);
    }
}

impl Group {
    fn new(hops: impl Iterator<Item = (Place, Place, Term)>, short: usize) -> Self {
        let hop = |(target, source, term): (Place, Place, Term)| {
            let step = target.from(source).slot & (short as u32 - 1);
            Hop { target, source, step, weight: term.weight, factor: term.factor }
        };
        let mut hops = Vec::from_iter(hops.map(hop));
        let key = |hop: &Hop| (hop.target.tile, hop.source.tile, hop.step);
        hops.sort_by_key(|hop| (key(hop), hop.target.slot as i32));
        let (mut cells, mut start) = (Vec::<Cell>::new(), 0);
        for run in hops.chunk_by(|a, b| key(a) == key(b)) {
            let (target, source, step) = key(&run[0]);
            if cells.last().is_none_or(|cell| (cell.target, cell.source) != (target, source)) {
                cells.push(Cell { target, source, runs: Vec::new() });
            }
            cells
                .last_mut()
                .into_iter()
                .for_each(|it| it.runs.push((step, start..start + run.len())));
            start += run.len();
        }
        Self { hops, cells, repeats: 0 }
    }

    /// The hops of a run that lie in one period of its diagonal.
    fn run(&self, hops: &Range<usize>) -> &[Hop] {
        &self.hops[hops.start..][..hops.len() >> self.repeats]
    }

    /// Whether its hops are the same again `distance` slots on.
    fn repeats_after(&self, distance: usize) -> bool {
        self.cells.iter().flat_map(|cell| &cell.runs).all(|(_, hops)| {
            let run = self.run(hops);
            let (low, high) = run.split_at(run.len() / 2);
            let is_repeat = |(low, high): (&Hop, &Hop)| {
                high.target.from(low.target).slot as usize == distance
                    && (low.weight, low.factor) == (high.weight, high.factor)
            };
            low.len() == high.len() && low.iter().zip(high).all(is_repeat)
        })
    }
}

/// Sets of steps, each kept once, and their sums.
#[derive(Default)]
struct StepSets {
    sets: Vec<Vec<u32>>,
    numbers: FxHashMap<Vec<u32>, usize>,
    sums: FxHashMap<(usize, usize), usize>,
    /// The steps of all sums that have been worked out.
    size: usize,
}

impl StepSets {
    fn number(&mut self, set: Vec<u32>) -> usize {
        *self.numbers.entry(set).or_insert_with_key(|set| {
            self.sets.push(set.clone());
            self.sets.len() - 1
        })
    }

    fn sum(&mut self, a: usize, b: usize, short: usize) -> usize {
        if let Some(&known) = self.sums.get(&(a, b)) {
            return known;
        }
        let (left, right) = (&self.sets[a], &self.sets[b]);
        let sums =
            left.iter().flat_map(|x| right.iter().map(move |y| (x + y) & (short as u32 - 1)));
        let set = if left.len().max(right.len()) == short {
            (0..short as u32).collect()
        } else if left.len() * right.len() < short / 16 {
            let mut set = Vec::from_iter(sums);
            set.sort_unstable();
            set.dedup();
            set
        } else {
            let mut is_held = vec![false; short];
            sums.for_each(|sum| is_held[sum as usize] = true);
            (0..short as u32).filter(|&step| is_held[step as usize]).collect()
        };
        self.size += set.len();
        let number = self.number(set);
        self.sums.insert((a, b), number);
        number
    }
}

impl Placement {
    /// Places `nest`, whose sizes are those of the layouts. There is none if they cut across its loops, and those are large.
    pub fn new(nest: &Nest, source: &Layout, target: &Layout) -> Option<Self> {
        Self::within(nest, source, target, super::MOST_JOINED)
    }

    /// The same, if loops need not be joined past `most` terms, or past the size of a matrix that is stored by diagonals.
    pub fn within(nest: &Nest, source: &Layout, target: &Layout, most: usize) -> Option<Self> {
        let matrix = |layout: &Layout| {
            let length = |axis: usize| layout.spec().axes[axis].length;
            layout.spec().skew.map_or(0, |skew| length(skew.axis) * length(skew.by))
        };
        let most = most.max(matrix(source)).max(matrix(target)) as f64;
        let short = source.period().min(target.period());
        let mut leaders = Vec::from_iter(0..nest.loops.len());
        tie(&nest.loops, |own| &own.ins, source, &mut leaders);
        tie(&nest.loops, |own| &own.outs, target, &mut leaders);
        let (to, from) = (target.place(0), source.place(0));
        let start = (to, from, Term { factor: nest.factor, ..Term::UNIT });
        let mut groups = vec![Group::new([start].into_iter(), short)];
        for leader in (0..leaders.len()).filter(|&at| leaders[at] == at) {
            let members = nest.loops.iter().zip(&leaders).filter(|it| *it.1 == leader);
            let count: f64 = members.clone().map(|it| it.0.terms.len() as f64).product();
            (count <= most || members.clone().count() == 1).then_some(())?;
            let joined = Loop::joined(members.map(|it| it.0))?;
            let hop = |&term: &Term| {
                let [out, within] = [term.out, term.from].map(|offset| offset as usize);
                (target.place(out).from(to), source.place(within).from(from), term)
            };
            groups.push(Group::new(joined.terms.iter().map(hop), short));
        }
        let (still, readable) = (Place::default(), source.spec().copies & (short - 1));
        let copies = |mask| submasks(mask).map(|slot| Place { tile: 0, slot: slot as u32 });
        groups.push(Group::new(
            copies(target.spec().copies).map(|it| (it, still, Term::UNIT)),
            short,
        ));
        groups.push(Group::new(copies(readable).map(|it| (still, it, Term::UNIT)), short));

        let mut width = source.period().max(target.period());
        while width > 1
            && source.period() <= target.period()
            && let Some(group) = groups.iter_mut().find(|group| group.repeats_after(width / 2))
        {
            (group.repeats, width) = (group.repeats + 1, width / 2);
        }
        let (blocks, patterns) =
            Self::blocks_of(&groups, short, readable, STEPS_PER_TERM * most as usize)?;
        Some(Self {
            groups,
            blocks,
            patterns,
            source: source.clone(),
            target: target.clone(),
            width,
        })
    }

    fn blocks_of(
        groups: &[Group],
        short: usize,
        readable: usize,
        most_steps: usize,
    ) -> Option<(Vec<Block>, Vec<Vec<i64>>)> {
        let count: f64 = groups.iter().map(|group| group.cells.len() as f64).product();
        (count <= MOST_BLOCKS).then_some(())?;
        let mut sets = StepSets::default();
        let start =
            Block { target: 0, source: 0, first: 0, pattern: sets.number(vec![0]), cells: 0 };
        let mut blocks = Vec::from_iter((count > 0.0).then_some(start));
        for group in groups {
            let steps = |cell: &Cell| sets.number(cell.runs.iter().map(|run| run.0).collect());
            let numbers = Vec::from_iter(group.cells.iter().map(steps));
            for held in std::mem::take(&mut blocks) {
                blocks.extend(group.cells.iter().zip(&numbers).enumerate().map(
                    |(at, (cell, &own))| Block {
                        target: (held.target as u32).wrapping_add(cell.target) as usize,
                        source: (held.source as u32).wrapping_add(cell.source) as usize,
                        pattern: sets.sum(held.pattern, own, short),
                        cells: held.cells * numbers.len() + at,
                        first: 0,
                    },
                ));
                (sets.size <= most_steps).then_some(())?;
            }
        }
        blocks.sort_unstable_by_key(|block| (block.target, block.source));
        let (mut patterns, mut numbers, mut first) =
            (Vec::<Vec<i64>>::new(), FxHashMap::default(), 0);
        for block in &mut blocks {
            block.pattern = *numbers.entry(block.pattern).or_insert_with(|| {
                let read =
                    sets.sets[block.pattern].iter().filter(|&&it| it as usize & readable == 0);
                patterns.push(read.map(|&step| i64::from(step)).collect());
                patterns.len() - 1
            });
            (block.first, first) = (first, first + patterns[block.pattern].len());
        }
        // Steps that go evenly all the way round need one key fewer if they all go one way.
        let is_round = |steps: &Vec<i64>| {
            short.is_multiple_of(steps.len())
                && steps.iter().zip((0..).step_by(short / steps.len())).all(|(&a, b)| a == b)
        };
        if !patterns.iter().all(is_round) {
            for steps in &mut patterns {
                steps
                    .iter_mut()
                    .filter(|it| **it >= short.div_ceil(2) as i64)
                    .for_each(|it| *it -= short as i64);
                steps.sort_unstable();
            }
        }
        Some((blocks, patterns))
    }

    /// The layout of the operand.
    pub fn source(&self) -> &Layout {
        &self.source
    }

    /// The layout of the result.
    pub fn target(&self) -> &Layout {
        &self.target
    }

    /// The blocks that hold a product.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// The steps of `block`, ascending.
    pub fn steps(&self, block: &Block) -> &[i64] {
        &self.patterns[block.pattern]
    }

    /// The steps of all blocks, ascending.
    pub fn all_steps(&self) -> Vec<i64> {
        // This sort merges the runs that are in order already.
        let mut steps = self.patterns.concat();
        steps.sort();
        steps.dedup();
        steps
    }

    /// The number of diagonals.
    pub fn count(&self) -> usize {
        self.blocks.last().map_or(0, |last| last.first + self.steps(last).len())
    }

    /// The slots after which every diagonal repeats.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The steps that fold the partial sums of each tile of the result.
    pub fn folds(&self) -> Vec<i64> {
        (self.target.period().ilog2()..self.source.period().ilog2()).map(|bit| 1 << bit).collect()
    }

    /// Shows `visit` each choice of one run of hops from every group whose steps add up to `step`, until it says to stop.
    fn choices<'a>(
        &'a self,
        block: &Block,
        step: i64,
        visit: &mut impl FnMut(&mut [&'a [Hop]]) -> bool,
    ) {
        let mut rest = block.cells;
        let cell = |group: &'a Group| {
            let at = rest % group.cells.len();
            rest /= group.cells.len();
            (group, &group.cells[at])
        };
        let mut cells = Vec::from_iter(self.groups.iter().rev().map(cell));
        // The cell with the most steps is the one that is looked up.
        cells.sort_by_key(|(_, cell)| cell.runs.len());
        let mask = self.source.period().min(self.target.period()) as u32 - 1;
        search(&cells, (step as u32, mask), &mut Vec::new(), visit);
    }

    /// The factor of the products on a diagonal, if they all have the same.
    pub fn factor(&self, block: &Block, step: i64) -> Option<f64> {
        let (mut factor, mut is_common) = (None, true);
        self.choices(block, step, &mut |runs| {
            let own: f64 = runs.iter().map(|run| run[0].factor).product();
            is_common = *factor.get_or_insert(own) == own
                && runs.iter().all(|run| run.iter().all(|hop| hop.factor == run[0].factor));
            is_common
        });
        factor.filter(|_| is_common)
    }

    /// Each loop as terms between tiles of `width` slots, whose elements lie `lanes` apart and are read from their first copy.
    pub(super) fn lists(&self, width: usize, lanes: usize) -> Vec<Vec<Term>> {
        let offset = |Place { tile, slot }| {
            tile.wrapping_mul(width as u32).wrapping_add(slot.wrapping_mul(lanes as u32))
        };
        let term = |hop: &Hop| Term {
            out: offset(hop.target),
            from: offset(hop.source),
            weight: hop.weight,
            factor: hop.factor,
        };
        let groups = &self.groups[..self.groups.len() - 1];
        groups.iter().map(|group| group.hops.iter().map(term).collect()).collect()
    }
}

fn search<'a>(
    cells: &[(&'a Group, &'a Cell)],
    (step, mask): (u32, u32),
    chosen: &mut Vec<&'a [Hop]>,
    visit: &mut impl FnMut(&mut [&'a [Hop]]) -> bool,
) -> bool {
    let [(group, cell), rest @ ..] = cells else { return visit(chosen) };
    let runs = match rest {
        [] => cell
            .runs
            .binary_search_by_key(&(step & mask), |run| run.0)
            .map_or(&[][..], |at| &cell.runs[at..=at]),
        _ => &cell.runs,
    };
    runs.iter().all(|(own, hops)| {
        chosen.push(group.run(hops));
        let goes_on = search(rest, (step.wrapping_sub(*own), mask), chosen, visit);
        chosen.pop();
        goes_on
    })
}

/// Adds the products of one diagonal to `slots`, which are one period of it.
pub(super) struct Fill<'a> {
    pub(super) placement: &'a Placement,
    pub(super) block: &'a Block,
    pub(super) step: i64,
    /// How far the diagonal is rotated towards lower slots.
    pub(super) shift: i64,
    pub(super) taken: Coefficients,
    pub(super) slots: &'a mut [f64],
}

impl Reads for Fill<'_> {
    fn run<T: Copy + Into<f64>>(self, weights: &[T]) {
        let Self { placement, block, step, shift, taken, slots } = self;
        let (is_folded, mask) =
            (placement.source.period() > placement.target.period(), slots.len() - 1);
        let term = |hop: &Hop| {
            let out = if is_folded { hop.source.slot } else { hop.target.slot };
            Term { out, from: 0, weight: hop.weight, factor: hop.factor }
        };
        let start = Term { out: (if is_folded { step } else { 0 } - shift) as u32, ..Term::UNIT };
        let mut add = |Term { out, weight, factor, .. }| {
            slots[out as usize & mask] += taken.of(factor * weights[weight as usize].into());
        };
        let mut several = Vec::new();
        placement.choices(block, step, &mut |runs| {
            let held = runs
                .iter()
                .filter(|run| run.len() == 1)
                .fold(start, |held, run| held.with(term(&run[0])));
            several.clear();
            several.extend(runs.iter().copied().filter(|run| run.len() > 1));
            several.sort_unstable_by_key(|run| run.len());
            spread(&several, held, &term, &mut add);
            true
        });
    }
}

fn spread(runs: &[&[Hop]], held: Term, term: &impl Fn(&Hop) -> Term, add: &mut impl FnMut(Term)) {
    match runs {
        [] => add(held),
        [last] => last.iter().for_each(|hop| add(held.with(term(hop)))),
        [first, rest @ ..] => {
            first.iter().for_each(|hop| spread(rest, held.with(term(hop)), term, add))
        }
    }
}
