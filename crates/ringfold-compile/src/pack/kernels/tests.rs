//! Every kernel on random shapes and layouts, in the clear: its results against plain loops, and its counts against what
//! it emits.

use std::collections::BTreeSet;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::RngCore;
use ringfold_dialects::tensor::Operation;
use ringfold_dialects::tiles::{self, Axis, Digit, LayoutSpec, Loop, PADDING, Span};
use ringfold_dialects::{Role, State, core, logical, registry};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Builder, Program, Tensor};

use super::*;
use crate::analyses::clear_run::ClearRun;
use crate::analyses::linear_forms::{contraction, sum};
use crate::analyses::tile_counts::TileCounts;
use crate::emit::{bind, finish};
use crate::goal::probes::{generator, uniform};
use crate::pack::layouts::{fresh, numbered};

const SLOTS: usize = 64;

struct Trials {
    random: ChaCha8Rng,
    library: Library,
    /// The names of the methods that have been checked.
    seen: BTreeSet<&'static str>,
}

/// The operands of a task, its map if it is linear, and the right result.
struct Case {
    shapes: Vec<Vec<usize>>,
    operands: Vec<Vec<f64>>,
    map: Option<(Nest, Option<Tensor>)>,
    shape: Vec<usize>,
    expected: Vec<f64>,
}

impl Trials {
    fn new(seed: u64) -> Self {
        let library = Library::new(SLOTS, Prices { is_deep: false });
        Self { random: generator(seed), library, seen: BTreeSet::new() }
    }

    /// A number from 1 to `most`.
    fn size(&mut self, most: usize) -> usize {
        1 + self.random.next_u32() as usize % most
    }

    fn numbers(&mut self, shape: &[usize]) -> Vec<f64> {
        (0..shape.iter().product()).map(|_| uniform(&mut self.random) - 0.5).collect()
    }

    /// A layout with its digits in any order, some across tiles, and with gaps and copies between them.
    fn scattered(&mut self, shape: &[usize]) -> Option<Layout> {
        let digits = |length: usize| {
            let low = self.size(length);
            let digit = |extent| Digit { extent, stride: 1, across: true };
            Axis { length, digits: vec![digit(length.div_ceil(low)), digit(low)] }
        };
        let mut axes = Vec::from_iter(shape.iter().copied().map(digits));
        let mut all = Vec::from_iter(axes.iter_mut().flat_map(|axis| &mut axis.digits));
        all.sort_by_cached_key(|_| self.random.next_u32());
        let (mut period, mut copies) = (1, 0);
        for digit in all {
            if period < SLOTS && self.size(4) == 1 {
                (copies, period) = (copies | (period * (self.size(2) - 1)), 2 * period);
            }
            if period * digit.extent <= SLOTS && self.size(4) > 1 {
                (digit.stride, digit.across) = (period as isize, false);
                period *= digit.extent.next_power_of_two();
            }
        }
        numbered(LayoutSpec { axes, period, copies, ..LayoutSpec::default() })
    }

    /// A side in one of the `proposed` layouts, or in any other.
    fn side(&mut self, shape: &[usize], mut proposed: Vec<Layout>) -> Side {
        proposed.extend(fresh(shape, SLOTS));
        let scattered = (self.size(3) == 1).then(|| self.scattered(shape)).flatten();
        let layout =
            scattered.unwrap_or_else(|| proposed.swap_remove(self.size(proposed.len()) - 1));
        assert_eq!(layout.to_string().parse::<Layout>().unwrap(), layout);
        Side::new(layout.into(), self.size(3) > 1)
    }

    /// `nest`, whose right result is that of one loop over all of its multiply-adds.
    fn linear(&mut self, nest: Nest, [from, to]: [Vec<usize>; 2], weights: Option<&[usize]>) {
        let numbers = weights.map_or(vec![1.0], |shape| self.numbers(shape));
        let (operand, mut expected) = (self.numbers(&from), vec![0.0; nest.outputs()]);
        for Term { out, from, weight, factor } in Loop::joined(&nest.loops).unwrap().terms.iter() {
            expected[*out as usize] +=
                nest.factor * factor * numbers[*weight as usize] * operand[*from as usize];
        }
        let map =
            Some((nest, weights.map(|shape| Tensor::from_shape_vec(shape, numbers).unwrap())));
        self.check(&Case { shapes: vec![from], operands: vec![operand], map, shape: to, expected });
    }

    fn check(&mut self, case: &Case) {
        let task = self.library.number(match (&case.map, &case.shapes[..]) {
            (Some((nest, weights)), _) => Task::Linear {
                nest: nest.clone(),
                has_weights: weights.is_some(),
                is_pruned: false,
            },
            (None, shapes) => {
                Task::Product([shapes[0][0], shapes[0][1], shapes[0][2], shapes[1][2]])
            }
        });
        let operand = |(at, shape): (usize, &Vec<usize>)| {
            let taken = self.library.proposals(|kernel| kernel.takes(&self.library, task, at));
            let side = self.side(shape, taken);
            Side { clean: side.clean || case.map.is_none(), ..side }
        };
        let operands = Vec::from_iter(case.shapes.iter().enumerate().map(operand));
        let layouts = Vec::from_iter(operands.iter().map(|side| &*side.layout));
        let given = self.library.proposals(|kernel| kernel.gives(&self.library, task, &layouts));
        let request = Request { task, result: self.side(&case.shape, given), operands };
        for request in [Request { operands: Vec::new(), ..request.clone() }, request] {
            let methods = self
                .library
                .kernels
                .iter()
                .filter_map(|kernel| kernel.plan(&self.library, &request, f64::INFINITY));
            for method in Vec::from_iter(methods) {
                self.run(case, &request, &method);
                self.seen.insert(method.name);
            }
        }
    }

    fn run(&mut self, case: &Case, request: &Request, method: &Method) {
        let sent = match &request.operands[..] {
            [] => vec![(method.copy.clone(), true)],
            sides => sides.iter().map(|side| (Tile::all(&side.layout), side.clean)).collect(),
        };
        let text = "func.func @main() { return }";
        let mut compilation = Compilation::new(Program::parse(&registry(), text, "test").unwrap());
        let block = compilation.program.single_block("main").unwrap();
        let end = compilation.program.last_op(block).unwrap().id();
        let (mut arguments, mut batches) = (Vec::new(), Vec::new());
        for ((tiles, is_clean), elements) in sent.into_iter().zip(&case.operands) {
            let mut feed = |tile: &Tile| {
                let junk = if is_clean { 0.0 } else { 3.0 + uniform(&mut self.random) };
                let slots = tile
                    .table()
                    .iter()
                    .map(|&at| *elements.get(at as usize).unwrap_or(&junk))
                    .collect();
                arguments.push(ndarray::Array1::from_vec(slots).into_dyn().into_shared());
                let ty = logical::value_type(Role::Encrypted, &State::default());
                Batch {
                    value: compilation.program.add_argument(
                        block,
                        ty,
                        ringfold_ir::Location::Unknown,
                    ),
                    tiles: 1,
                }
            };
            let feeds = Vec::from_iter(tiles.iter().map(&mut feed));
            let rows = Vec::from_iter((0..feeds.len()).map(|tile| vec![tile]));
            batches.push(Slots::before(&mut compilation, end, 1).combine(&feeds, &rows));
        }
        let map = case.map.clone().map(|(nest, weights)| {
            let bound = |weights: Tensor| {
                let op = core::material_ref(&bind(&mut compilation, "weights", weights.clone()));
                let ty = logical::value_type(Role::Message, &State::default());
                (Builder::before(&mut compilation.program, end).value(op, ty), Some(weights))
            };
            Linear { weights: weights.map(bound), ..nest.into() }
        });
        let result =
            (method.emit)(&mut Slots::before(&mut compilation, end, 1), &batches, map.as_ref())
                .unwrap();
        compilation.program.set_operands(end, &[result.value]);
        finish(&mut compilation);
        let place = format!(
            "{} to {}:\n{}",
            method.name,
            request.result.layout,
            compilation.program.to_text()
        );
        assert_eq!(emitted(&compilation.program), method.counts, "{place}");

        let (found, layout) = (
            &ClearRun::new(&compilation).unwrap().run(&arguments).unwrap()[0],
            &request.result.layout,
        );
        assert_eq!(result.tiles, layout.tiles(), "{place}");
        let found = Vec::from_iter(found.iter().copied());
        for (tile, slots) in found.chunks(found.len() / layout.tiles()).enumerate() {
            let all = slots.iter().cycle().zip(layout.table(tile).into_iter().cycle()).take(SLOTS);
            for (slot, element) in all.filter(|it| it.1 != PADDING || request.result.clean) {
                let expected = case.expected.get(element as usize).unwrap_or(&0.0);
                assert!((slot - expected).abs() < 1e-12, "{slot} for {expected}: {place}");
            }
        }
    }
}

fn emitted(program: &Program) -> Counts {
    let block = program.single_block("main").unwrap();
    let (tiles, mut counts) = (TileCounts::of(program, block).unwrap(), Counts::default());
    for op in program.ops(block) {
        match op.name() {
            tiles::DIAGONALS => {
                counts.diagonals += State::of(op.result_types().next().unwrap()).shape.unwrap()[0]
            }
            tiles::COMBINE_PRODUCTS => {
                counts.products += tiles::attr::TERMS.require(op).unwrap().len() / 2
            }
            logical::ROLL => counts.rolls += tiles.most(op),
            name => counts.products += usize::from(name.ends_with("multiply.encrypted_encrypted")),
        }
    }
    counts
}

#[test]
fn products_with_public_matrices_are_right_between_any_layouts() {
    let mut trials = Trials::new(1);
    for _ in 0..150 {
        let [batch, rows, inner, columns] = [3, 7, 20, 12].map(|most| trials.size(most));
        let (shapes, side) =
            ([vec![batch, rows, inner], vec![batch, inner, columns]], trials.size(2) - 1);
        let nest = contraction(&Operation::Matmul, [&shapes[0], &shapes[1]], side).unwrap();
        trials.linear(
            nest,
            [shapes[side].clone(), vec![batch, rows, columns]],
            Some(&shapes[1 - side]),
        );
    }
    let names = [
        "Halevi–Shoup diagonals",
        "diagonals of bands that the client replicates",
        "im2col by the client",
    ];
    assert_eq!(trials.seen, names.into());
}

#[test]
fn convolutions_are_right_between_any_layouts() {
    let mut trials = Trials::new(2);
    for _ in 0..100 {
        let [groups, inputs, outputs, kernel, stride, dilation, padding] =
            [2, 3, 3, 3, 2, 2, 2].map(|most| trials.size(most));
        let from = vec![1, groups * inputs, 4 + trials.size(5), 4 + trials.size(5)];
        let filters = [groups * outputs, inputs, kernel, kernel];
        let description = serde_json::json!({
            "op": "conv", "groups": groups, "stride": [stride], "dilation": [dilation], "padding": [padding - 1]
        });
        let operation: Operation = serde_json::from_value(description).unwrap();
        let to = operation.result_shape(&[&from, &filters]).unwrap();
        trials.linear(
            contraction(&operation, [&from, &filters], 0).unwrap(),
            [from, to],
            Some(&filters),
        );
    }
    assert!(trials.seen.contains("Halevi–Shoup diagonals"));
}

#[test]
fn sums_broadcasts_pools_and_changes_of_layout_are_right_between_any_layouts() {
    let mut trials = Trials::new(3);
    for turn in 0..1200 {
        let (wide, axis) = ([4, 6, 8].map(|most| trials.size(most)).to_vec(), trials.size(3) - 1);
        let mut narrow = wide.clone();
        narrow[axis] = 1;
        let (mut nest, shapes) = match turn % 4 {
            0 => (Nest::identity(&wide), [wide.clone(), wide]),
            1 => (sum(&wide, &[axis]), [wide, narrow]),
            2 => (sum(&wide, &[axis]).transposed(), [narrow, wide]),
            _ => {
                // Windows whose taps may repeat, and have factors that differ.
                let (span, reach, factors) =
                    (Span::all(&wide)[axis], trials.size(3), trials.size(2));
                let offsets = Vec::from_iter((0..reach).map(|_| trials.size(3) - 1));
                let taps =
                    (0..span.extent).flat_map(|at| offsets.iter().map(move |by| (at, at + by)));
                let term = |(out, from): (usize, usize)| {
                    Term::new(out * span.stride, from * span.stride, 0, (1 + out % factors) as f64)
                };
                let own = Loop::new([span], [span], taps.filter(|it| it.1 < span.extent).map(term));
                let others = Nest::identity(&wide).loops.into_iter().filter(|it| it.outs != [span]);
                (Nest::new(others.chain([own])), [wide.clone(), wide])
            }
        };
        nest.factor = [1.0, 1.0, -3.0, 0.3][trials.size(4) - 1];
        trials.linear(nest, shapes, None);
    }
    assert!(trials.seen.is_superset(&["rotations alone", "rotations and a mask"].into()));
}

#[test]
fn products_of_secret_matrices_are_right_between_any_layouts() {
    let mut trials = Trials::new(4);
    for _ in 0..120 {
        let [batch, rows, inner, columns] = [3, 17, 17, 17].map(|most| trials.size(most));
        let shapes = vec![vec![batch, rows, inner], vec![batch, inner, columns]];
        let operands = Vec::from_iter(shapes.iter().map(|shape| trials.numbers(shape)));
        let element = |(b, i, j): (usize, usize, usize)| {
            (0..inner)
                .map(|k| {
                    operands[0][(b * rows + i) * inner + k]
                        * operands[1][(b * inner + k) * columns + j]
                })
                .sum()
        };
        let expected = ndarray::indices((batch, rows, columns)).into_iter().map(element).collect();
        trials.check(&Case {
            shapes,
            operands,
            map: None,
            shape: vec![batch, rows, columns],
            expected,
        });
    }
    let names = [
        "products of replicated operands",
        "products that give diagonals",
        "products with one operand's diagonals",
    ];
    assert_eq!(trials.seen, names.into());
}
