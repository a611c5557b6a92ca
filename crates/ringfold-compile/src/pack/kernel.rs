//! How one linear map is computed between two layouts, and what that costs.
//!
//! An entry from slot `c` to slot `i` lies on the diagonal whose step is `i - c` modulo the shorter period. Each pair
//! of parts is a block: the sum over its diagonals of `diagonal * roll(x, step)`. Where the source's period is the
//! longer, that leaves partial sums one target period apart, which are folded together by rotating and adding: the
//! hybrid product. Only diagonals that hold an entry are made.

use super::relative;
use super::{Layout, PADDING, RotationSum, Sparse};

/// Whole-number weights up to this size multiply a ciphertext directly.
const LARGEST_WHOLE_WEIGHT: f64 = 1024.0;

/// One end of a map.
#[derive(Clone, Copy)]
pub(crate) struct Side<'a> {
    pub(crate) layout: &'a Layout,
    /// Whether the padding holds zeros: a fact of the source, a demand on the target.
    pub(crate) clean: bool,
}

/// The diagonals from one part of the source to one part of the target.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub(crate) target: usize,
    pub(crate) source: usize,
    /// In rising order.
    pub(crate) steps: Vec<i64>,
}

/// How the blocks are computed.
#[derive(Clone, Debug)]
pub(crate) enum Method {
    /// By products with the diagonals, which take a level and leave the padding at zero.
    Diagonals,
    /// By rotations and additions alone, one sum a block; then by a product with `mask` in every element's slot.
    Sums { sums: Vec<RotationSum>, mask: Option<f64> },
}

/// The plan of one map.
#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    /// In order of target, then of source.
    pub(crate) blocks: Vec<Block>,
    pub(crate) method: Method,
    /// The steps that fold each part of the target.
    pub(crate) folds: Vec<i64>,
    /// In rotations.
    pub(crate) cost: f64,
    geometry: Geometry,
}

#[derive(Clone, Copy, Debug)]
struct Geometry {
    source_period: usize,
    target_period: usize,
    source_parts: usize,
    /// The number of steps below 0.
    negative: usize,
}

/// Where one entry goes.
struct Place {
    block: usize,
    /// The step, counted from the least.
    diagonal: usize,
    slot: usize,
}

impl Geometry {
    fn short(self) -> usize {
        self.source_period.min(self.target_period)
    }

    fn long(self) -> usize {
        self.source_period.max(self.target_period)
    }

    fn step(self, diagonal: usize) -> i64 {
        diagonal as i64 - self.negative as i64
    }

    fn place(self, target: usize, source: usize) -> Place {
        let part = |position: usize, period: usize| position >> period.trailing_zeros();
        let block =
            part(target, self.target_period) * self.source_parts + part(source, self.source_period);
        let diagonal = (target + self.negative).wrapping_sub(source) & (self.short() - 1);
        let slot = if self.source_period > self.target_period {
            source.wrapping_add_signed(self.step(diagonal) as isize)
        } else {
            target
        };
        Place { block, diagonal, slot: slot & (self.long() - 1) }
    }

    fn for_each(
        self,
        map: &Sparse,
        source: &Layout,
        target: &Layout,
        mut visit: impl FnMut(Place, f64),
    ) {
        for (row, &position) in target.positions().iter().enumerate() {
            for (column, weight) in map.row(row) {
                visit(self.place(position as usize, source.positions()[column] as usize), weight);
            }
        }
    }
}

/// What one diagonal holds.
#[derive(Clone, Copy, Default)]
struct Census {
    entries: u32,
    /// The weight of all entries, or NaN if they differ.
    weight: f64,
}

impl Kernel {
    /// Plans `map`, whose weights are known now unless they are `live`.
    pub(crate) fn new(map: &Sparse, live: bool, source: Side<'_>, target: Side<'_>) -> Self {
        let geometry = Geometry {
            source_period: source.layout.period(),
            target_period: target.layout.period(),
            source_parts: source.layout.parts(),
            negative: source.layout.period().min(target.layout.period()) / 2,
        };
        let mut census = vec![Vec::new(); target.layout.parts() * geometry.source_parts];
        geometry.for_each(map, source.layout, target.layout, |place, weight| {
            let block = &mut census[place.block];
            if block.is_empty() {
                block.resize(geometry.short(), Census::default());
            }
            let seen = &mut block[place.diagonal];
            seen.weight =
                if seen.entries == 0 || seen.weight == weight { weight } else { f64::NAN };
            seen.entries += 1;
        });
        let mut blocks = Vec::new();
        let mut contents = Vec::new();
        for (index, block) in census.into_iter().enumerate().filter(|(_, block)| !block.is_empty())
        {
            let held = block.into_iter().enumerate().filter(|(_, seen)| seen.entries > 0);
            let (steps, seen): (_, Vec<_>) =
                held.map(|(diagonal, seen)| (geometry.step(diagonal), seen)).unzip();
            blocks.push(Block {
                target: index / geometry.source_parts,
                source: index % geometry.source_parts,
                steps,
            });
            contents.push(seen);
        }
        let folds: Vec<i64> =
            (geometry.target_period.ilog2()..geometry.long().ilog2()).map(|bit| 1 << bit).collect();
        let parts = target.layout.parts() as f64;
        let folding = parts * folds.len() as f64 * relative::KEYED_ROTATION;
        let level = relative::LEVEL + parts * relative::RESCALE;
        let cost = folding
            + level
            + blocks.iter().map(|block| relative::transform(&block.steps)).sum::<f64>();
        let mut kernel = Self { blocks, method: Method::Diagonals, folds, cost, geometry };
        if let Some((sums, mask)) =
            (!live).then(|| kernel.as_sums(&contents, source, target)).flatten()
        {
            let rotations = sums.iter().map(RotationSum::rotations).sum::<usize>() as f64;
            let masking = mask.map_or(0.0, |_| level + parts * relative::PRODUCT);
            let cost = folding + masking + rotations * relative::KEYED_ROTATION;
            if cost < kernel.cost {
                (kernel.method, kernel.cost) = (Method::Sums { sums, mask }, cost);
            }
        }
        // With every diagonal in use, steps that all go one way need one key fewer.
        let is_dense = kernel.blocks.iter().all(|block| block.steps.len() == geometry.short());
        if is_dense && matches!(kernel.method, Method::Diagonals) {
            let steps = kernel.blocks.iter_mut().flat_map(|block| &mut block.steps);
            steps.for_each(|step| *step += geometry.negative as i64);
            kernel.geometry.negative = 0;
        }
        kernel
    }

    /// The blocks as plain sums, if each diagonal has one weight and brings nothing else into an element's slot.
    fn as_sums(
        &self,
        contents: &[Vec<Census>],
        source: Side<'_>,
        target: Side<'_>,
    ) -> Option<(Vec<RotationSum>, Option<f64>)> {
        let weights = || contents.iter().flatten().map(|seen| seen.weight);
        let whole_in = |unit: f64| {
            weights().all(|weight| {
                (weight / unit).fract() == 0.0 && (weight / unit).abs() <= LARGEST_WHOLE_WEIGHT
            })
        };
        let unit = [1.0, weights().map(f64::abs).fold(f64::INFINITY, f64::min)]
            .into_iter()
            .find(|&unit| whole_in(unit))?;
        let (source_table, target_table) = (source.layout.table(), target.layout.table());
        let Geometry { source_period, target_period, .. } = self.geometry;
        let mut spills = false;
        let mut sums = Vec::new();
        for (block, seen) in self.blocks.iter().zip(contents) {
            let from = &source_table[block.source * source_period..][..source_period];
            let to = &target_table[block.target * target_period..][..target_period];
            for (&step, seen) in block.steps.iter().zip(seen) {
                let mut arrivals = 0;
                for slot in 0..self.geometry.long() {
                    let origin = slot.wrapping_add_signed(-step as isize) & (source_period - 1);
                    if !source.clean || from[origin] != PADDING {
                        let is_element = to[slot & (target_period - 1)] != PADDING;
                        arrivals += u32::from(is_element);
                        spills |= !is_element;
                    }
                }
                if arrivals != seen.entries {
                    return None;
                }
            }
            sums.push(RotationSum::new(
                block
                    .steps
                    .iter()
                    .zip(seen)
                    .map(|(&step, seen)| (step, seen.weight / unit))
                    .collect(),
            ));
        }
        Some((sums, (unit != 1.0 || (spills && target.clean)).then_some(unit)))
    }

    /// The length of a diagonal.
    pub(crate) fn width(&self) -> usize {
        self.geometry.long()
    }

    /// The number of diagonals.
    pub(crate) fn diagonal_count(&self) -> usize {
        self.blocks.iter().map(|block| block.steps.len()).sum()
    }

    /// For each block, its diagonals one after another.
    pub(crate) fn diagonals(
        &self,
        map: &Sparse,
        source: &Layout,
        target: &Layout,
    ) -> Vec<Vec<f64>> {
        let geometry = self.geometry;
        let mut tables: Vec<_> =
            self.blocks.iter().map(|block| vec![0.0; block.steps.len() * self.width()]).collect();
        // By block of the geometry: its index here, and the row of each of its diagonals.
        let mut rows = vec![(0, Vec::new()); target.parts() * geometry.source_parts];
        for (index, block) in self.blocks.iter().enumerate() {
            let mut by_diagonal = vec![0; geometry.short()];
            for (row, &step) in block.steps.iter().enumerate() {
                by_diagonal[(step - geometry.step(0)) as usize] = row;
            }
            rows[block.target * geometry.source_parts + block.source] = (index, by_diagonal);
        }
        geometry.for_each(map, source, target, |place, weight| {
            let (index, by_diagonal) = &rows[place.block];
            tables[*index][by_diagonal[place.diagonal] * geometry.long() + place.slot] = weight;
        });
        tables
    }
}
