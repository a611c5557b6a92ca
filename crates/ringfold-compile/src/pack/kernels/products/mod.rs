//! Products of two batches of secret matrices.
//!
//! The operands are brought to the layouts of a [frame](frames), which costs nothing where they have them already. Their
//! tiles are multiplied and summed with one relinearization a sum, and a linear map adds up what is left of the inner axis.
//! A transposed operand is only another layout.

mod frames;

use std::cell::RefCell;
use std::rc::Rc;

use ringfold_dialects::tiles::{Layout, Nest};
use ringfold_ir::Result;
use rustc_hash::FxHashMap;

use self::frames::{AXES, BATCH, COLUMN, Form, Frame, INNER, ROW, frames};
use super::{Kernel, Library, Method, Request, Side, Task};
use crate::analyses::linear_forms::{self, Linear};
use crate::pack::layouts::following;
use crate::pack::slots::{Batch, Slots};

/// A frame, with the maps of its two operands into it and of its products out of it, and their tasks.
struct Way {
    frame: Frame,
    maps: [(Linear, usize); 3],
}

#[derive(Default)]
pub(super) struct Products {
    ways: RefCell<FxHashMap<usize, Vec<Rc<Way>>>>,
}

impl Products {
    fn ways(&self, library: &Library, task: usize) -> Vec<Rc<Way>> {
        let Task::Product(sizes) = *library.task(task) else { return Vec::new() };
        let way = |frame: Frame| {
            let shapes = frame
                .layouts
                .each_ref()
                .map(|it| Vec::from_iter(it.spec().axes.iter().map(|axis| axis.length)));
            let nests = [
                Nest::identity(&shapes[0]),
                Nest::identity(&shapes[1]),
                linear_forms::sum(&shapes[2], &[3]),
            ];
            let maps =
                nests.map(Linear::from).map(|map| (map.clone(), library.number(Task::of(&map))));
            Rc::new(Way { frame, maps })
        };
        self.ways
            .borrow_mut()
            .entry(task)
            .or_insert_with(|| frames(sizes, library.slots).into_iter().map(way).collect())
            .clone()
    }
}

impl Way {
    /// The method of the map at `index`, whose end outside the frame is `side`.
    fn method(&self, library: &Library, index: usize, side: &Side) -> Option<Rc<Method>> {
        let (own, side) = (Side::new(self.frame.layouts[index].clone(), true), side.clone());
        let (operand, result) = if index < 2 { (side, own) } else { (own, side) };
        library.method(Request { task: self.maps[index].1, operands: vec![operand], result })
    }
}

impl Kernel for Products {
    fn plan(&self, library: &Library, request: &Request, mut ceiling: f64) -> Option<Method> {
        let [lhs, rhs] = &request.operands[..] else { return None };
        let mut best = None;
        for way in self.ways(library, request.task) {
            let mut cost = way.frame.cost + library.prices.level(request.result.layout.tiles());
            let mut method = |(index, side): (usize, &Side)| {
                let method = (cost < ceiling).then(|| way.method(library, index, side))??;
                cost += method.cost;
                Some(method)
            };
            let methods = [lhs, rhs, &request.result].into_iter().enumerate().map(&mut method);
            if let Some(methods) = methods.collect::<Option<Vec<_>>>().filter(|_| cost < ceiling) {
                (best, ceiling) = (Some((way, methods)), cost);
            }
        }
        let (way, methods) = best?;
        let name = match way.frame.form {
            Form::Aligned => "products of replicated operands",
            Form::ByResult => "products that give diagonals",
            Form::ByOperand(_) => "products with one operand's diagonals",
        };
        let counts = methods.iter().fold(way.frame.counts, |counts, method| counts + method.counts);
        let period = methods.iter().map(|method| method.period).max()?;
        let emit =
            move |slots: &mut Slots<'_>, operands: &[Batch], _: Option<&Linear>| -> Result<Batch> {
                let mut map = |index: usize, batch| {
                    (methods[index].emit)(slots, &[batch], Some(&way.maps[index].0))
                };
                let operands = [map(0, operands[0])?, map(1, operands[1])?];
                let products = way.frame.emit(slots, operands);
                (methods[2].emit)(slots, &[products], Some(&way.maps[2].0))
            };
        Some(Method { name, cost: ceiling, counts, period, copy: Vec::new(), emit: Box::new(emit) })
    }

    fn gives(&self, library: &Library, task: usize, operands: &[&Layout]) -> Vec<Layout> {
        let ways = self.ways(library, task);
        let fits = |way: &Rc<Way>| {
            way.frame.layouts.iter().zip(operands).any(|(own, given)| **own == **given)
        };
        let any_fits = ways.iter().any(fits);
        let likely =
            ways.iter().enumerate().filter(|(rank, way)| fits(way) || !any_fits && *rank < 4);
        let gives = |(_, way): (usize, &Rc<Way>)| match &way.frame.compact {
            Some(compact) => vec![compact.clone()],
            None => following(&way.maps[2].0.nest, &way.frame.layouts[2], library.slots),
        };
        likely.flat_map(gives).collect()
    }

    fn takes(&self, library: &Library, task: usize, index: usize) -> Vec<Layout> {
        self.ways(library, task).iter().map(|way| (*way.frame.layouts[index]).clone()).collect()
    }

    fn least_cost(&self, library: &Library, task: usize, index: usize, side: &Side) -> Option<f64> {
        let ways = self.ways(library, task);
        let least = ways.iter().fold(f64::INFINITY, |least, way| {
            let own = way.frame.likely_cost();
            let method = (own < least).then(|| way.method(library, index, side)).flatten();
            method.map_or(least, |method| least.min(own + method.cost))
        });
        (!ways.is_empty()).then_some(least)
    }
}

impl Frame {
    /// The tile of the operand or of the products, by the position in [`AXES`], that holds `index`.
    fn tile(&self, of: usize, index: [usize; 4]) -> usize {
        self.layouts[of].place_at(&Vec::from_iter(AXES[of].iter().map(|&axis| index[axis]))).tile
            as usize
    }

    /// The first index of each tile of the products, or of each round of its diagonals.
    fn origins(&self) -> impl Iterator<Item = [usize; 4]> {
        let starts = |axis: usize| (0..self.sizes[axis]).step_by(self.covered[axis]);
        starts(BATCH).flat_map(move |b| {
            starts(ROW).flat_map(move |i| starts(COLUMN).map(move |j| [b, i, 0, j]))
        })
    }

    /// The products of `operands`, which are in its layouts, by baby and giant steps.
    fn emit(&self, slots: &mut Slots<'_>, operands: [Batch; 2]) -> Batch {
        let (stepping, [_, skewed, _]) = (self.form.stepping(), self.form.axes());
        let unit = (self.layouts[2].period() / self.diagonals) as i64;
        let giant = unit * self.babies as i64;
        let mut babies = vec![operands[stepping]];
        for at in 1..self.babies {
            babies.push(slots.roll(babies[at - 1], -unit));
        }
        let (mut other, each) = (operands[1 - stepping], babies[0].tiles);
        let (mut sums, mut places) = (Vec::new(), Vec::new());
        for first in (0..self.diagonals).step_by(self.babies) {
            // The tiles of the baby steps come first, and then those of the other operand.
            let mut used = Vec::new();
            let mut rows = Vec::<Vec<usize>>::new();
            for origin in self.origins() {
                for baby in 0..self.babies {
                    let mut on_diagonal = origin;
                    on_diagonal[skewed] += first + baby;
                    if baby == 0 || self.form == Form::ByResult {
                        places.push(self.tile(
                            2,
                            if self.form == Form::ByResult { on_diagonal } else { origin },
                        ));
                        rows.push(Vec::new());
                    }
                    for inner in (0..self.sizes[INNER]).step_by(self.covered[INNER]) {
                        let [origin, on_diagonal] = [origin, on_diagonal].map(|mut index| {
                            index[INNER] += inner;
                            index
                        });
                        used.push(self.tile(1 - stepping, on_diagonal));
                        let pair =
                            [baby * each + self.tile(stepping, origin), used[used.len() - 1]];
                        rows.last_mut().into_iter().for_each(|row| row.extend(pair));
                    }
                }
            }
            used.sort_unstable();
            used.dedup();
            for tile in rows.iter_mut().flat_map(|row| row.iter_mut().skip(1).step_by(2)) {
                *tile = self.babies * each + used.partition_point(|own| own < tile);
            }
            let turns = (first / self.babies) as i64;
            let turned = if self.form == Form::ByResult {
                other = slots.roll(other, giant * turns.min(1));
                other
            } else {
                let own =
                    slots.combine(&[other], &Vec::from_iter(used.iter().map(|&tile| vec![tile])));
                slots.roll(own, giant * turns)
            };
            let products = slots.combine_products(&[&babies[..], &[turned]].concat(), &rows);
            sums.push(slots.roll(products, -giant * turns));
        }
        let mut rows = vec![Vec::new(); self.layouts[2].tiles()];
        places.into_iter().enumerate().for_each(|(sum, tile)| rows[tile].push(sum));
        slots.combine(&sums, &rows)
    }
}
