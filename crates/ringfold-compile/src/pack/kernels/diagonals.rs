//! Any linear map as Halevi–Shoup diagonals, by baby and giant steps. It takes a level, and leaves the padding at zero.
//!
//! Every tile of the result reads the same baby steps of a tile of the operand, and the giant steps follow the sum over
//! all of those tiles. Only diagonals that hold a product are made, and the program holds only their recipe.

use ringfold_dialects::tiles::{Layout, Placement};

use super::{Counts, Kernel, Library, Method, Request, Task};
use crate::analyses::linear_forms::Linear;
use crate::pack::layouts::following;
use crate::pack::relative;
use crate::pack::slots::{Batch, Slots};

pub(super) struct Diagonals;

impl Kernel for Diagonals {
    fn plan(&self, library: &Library, request: &Request, ceiling: f64) -> Option<Method> {
        method(library, &*library.placement(request)?, ceiling)
    }

    fn gives(&self, library: &Library, task: usize, operands: &[&Layout]) -> Vec<Layout> {
        match &*library.task(task) {
            Task::Linear { nest, .. } => following(nest, operands[0], library.slots),
            Task::Product(_) => Vec::new(),
        }
    }
}

/// The method that multiplies by the diagonals of `placement`.
pub(super) fn method(library: &Library, placement: &Placement, ceiling: f64) -> Option<Method> {
    let layouts = [placement.source().clone(), placement.target().clone()];
    let (tiles, folds) = (layouts.each_ref().map(|layout| layout.tiles()), placement.folds().len());
    let fixed = library.prices.level(tiles[1])
        + relative::rolls(folds, tiles[1])
        + library.prices.diagonals(placement.count(), placement.width(), library.slots);
    (fixed < ceiling && placement.count() > 0).then_some(())?;
    let emit = move |slots: &mut Slots<'_>, operands: &[Batch], map: Option<&Linear>| {
        let sums = slots.transform(operands[0], map, [&layouts[0], &layouts[1]])?;
        Ok(slots.folded(sums, layouts[0].period(), layouts[1].period()))
    };
    Some(Method {
        name: "Halevi–Shoup diagonals",
        cost: fixed + relative::rotations(&placement.all_steps(), tiles),
        counts: Counts { diagonals: placement.count(), rolls: folds * tiles[1], products: 0 },
        period: placement.source().period().max(placement.target().period()),
        copy: Vec::new(),
        emit: Box::new(emit),
    })
}
