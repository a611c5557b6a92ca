//! The kernels: each is one way to do a task on secret tensors, between any layouts that it accepts.
//!
//! A linear task is a nest of loops, so the same kernels serve matrix products, convolutions, pools, reductions,
//! broadcasts and changes of layout. What they emit is slot-level operations, whose levels and noise later stages know.

mod client_copies;
mod diagonals;
mod products;
mod rotation_sums;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use ringfold_dialects::tiles::{Layout, MOST_JOINED, Nest, Placement, Term};
use ringfold_ir::{Counted, Result};
use ringfold_plan::Tile;
use rustc_hash::{FxHashMap, FxHashSet};

use super::relative::Prices;
use super::slots::{Batch, Slots};
use crate::analyses::linear_forms::Linear;

/// Layouts that cut across more terms than this take long to cost, and are seldom the cheapest.
const USUALLY_JOINED: usize = 1 << 16;

/// What is to be computed, without what does not matter to the plan. Blocks that repeat have the same tasks.
#[derive(PartialEq)]
pub(crate) enum Task {
    /// A linear map of one secret. One with weights has lost its factors too.
    Linear { nest: Nest, has_weights: bool, is_pruned: bool },
    /// The products of two batches of secret matrices: their number, the rows, the inner length and the columns.
    Product([usize; 4]),
}

impl Eq for Task {}

impl Hash for Task {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Linear { nest, .. } => {
                nest.loops
                    .iter()
                    .for_each(|own| (&own.outs, &own.ins, own.terms.len()).hash(state));
            }
            Self::Product(sizes) => sizes.hash(state),
        }
    }
}

impl Task {
    pub(crate) fn of(map: &Linear) -> Self {
        let (mut nest, has_weights) = (map.nest.clone(), map.weights.is_some());
        if has_weights {
            nest.factor = 1.0;
            for own in
                nest.loops.iter_mut().filter(|own| own.terms.iter().any(|it| it.factor != 1.0))
            {
                own.terms = own.terms.iter().map(|&term| Term { factor: 1.0, ..term }).collect();
            }
        }
        Self::Linear { nest, has_weights, is_pruned: map.is_pruned }
    }
}

/// An operand or a result.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Side {
    pub(crate) layout: Rc<Layout>,
    /// Whether the padding holds zeros: a fact of an operand, a demand on a result.
    pub(crate) clean: bool,
}

impl Side {
    pub(crate) fn new(layout: Rc<Layout>, clean: bool) -> Self {
        Self { clean: clean || !layout.has_padding(), layout }
    }
}

/// A task between layouts.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    /// The task's number in the library.
    pub(crate) task: usize,
    /// None where the client is to lay out the one operand for this task alone.
    pub(crate) operands: Vec<Side>,
    pub(crate) result: Side,
}

/// What a method emits, in operations on single ciphertexts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Counts {
    /// The diagonals of its linear transforms.
    pub(crate) diagonals: usize,
    /// Its rotations apart from theirs.
    pub(crate) rolls: usize,
    /// Its products of two ciphertexts.
    pub(crate) products: usize,
}

impl std::ops::Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            diagonals: self.diagonals + other.diagonals,
            rolls: self.rolls + other.rolls,
            products: self.products + other.products,
        }
    }
}

impl std::fmt::Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let all = [(self.products, "product"), (self.diagonals, "diagonal"), (self.rolls, "roll")];
        let some = all.iter().filter(|it| it.0 > 0).map(|it| Counted(it.0, it.1).to_string());
        match Vec::from_iter(some).join(", ") {
            words if words.is_empty() => f.write_str("no rotation"),
            words => f.write_str(&words),
        }
    }
}

/// Writes the operations of a method on its operands. A linear task's is given the whole map.
type Emit = dyn Fn(&mut Slots<'_>, &[Batch], Option<&Linear>) -> Result<Batch>;

/// One kernel's plan for one request.
pub(crate) struct Method {
    pub(crate) name: &'static str,
    /// In rotations.
    pub(crate) cost: f64,
    pub(crate) counts: Counts,
    /// The longest period of any value on its way.
    pub(crate) period: usize,
    /// The ciphertexts that the client is to send as its operand, if it was asked to choose them.
    pub(crate) copy: Vec<Tile>,
    pub(crate) emit: Box<Emit>,
}

/// One way to do some tasks.
pub(crate) trait Kernel {
    /// Its method for `request`, if it has one that costs less than `ceiling`.
    fn plan(&self, library: &Library, request: &Request, ceiling: f64) -> Option<Method>;

    /// Layouts in which it gives the result of `task` cheaply, from `operands`.
    fn gives(&self, _library: &Library, _task: usize, _operands: &[&Layout]) -> Vec<Layout> {
        Vec::new()
    }

    /// Layouts in which it would take the operand at `index`.
    fn takes(&self, _library: &Library, _task: usize, _index: usize) -> Vec<Layout> {
        Vec::new()
    }

    /// The least that `task` can cost with that operand in `side`, if it can tell without the other layouts.
    fn least_cost(
        &self,
        _library: &Library,
        _task: usize,
        _index: usize,
        _side: &Side,
    ) -> Option<f64> {
        None
    }
}

/// The kernels, and the methods that they have found for one number of slots.
pub(crate) struct Library {
    /// The most slots in a tile.
    pub(crate) slots: usize,
    pub(crate) prices: Prices,
    kernels: Vec<Box<dyn Kernel>>,
    tasks: RefCell<Vec<Rc<Task>>>,
    numbers: RefCell<FxHashMap<Rc<Task>, usize>>,
    methods: RefCell<FxHashMap<Request, Option<Rc<Method>>>>,
    most_joined: Cell<usize>,
    /// The last placement, which the next kernel is likely to ask for.
    placed: RefCell<Option<(Request, Option<Rc<Placement>>)>>,
}

impl Library {
    pub(crate) fn new(slots: usize, prices: Prices) -> Self {
        let kernels: Vec<Box<dyn Kernel>> = vec![
            Box::new(diagonals::Diagonals),
            Box::new(rotation_sums::RotationSums::default()),
            Box::new(client_copies::ClientCopies),
            Box::new(products::Products::default()),
        ];
        let (tasks, numbers, methods, placed) = Default::default();
        Self {
            slots,
            prices,
            kernels,
            tasks,
            numbers,
            methods,
            most_joined: USUALLY_JOINED.into(),
            placed,
        }
    }

    /// What `work` gives once even the layouts that take long to cost are allowed.
    pub(crate) fn try_harder<T>(&self, work: impl FnOnce() -> T) -> T {
        self.most_joined.set(MOST_JOINED);
        self.placed.take();
        self.methods.borrow_mut().retain(|_, method| method.is_some());
        work()
    }

    /// The diagonals of a linear task between the layouts of `request`.
    fn placement(&self, request: &Request) -> Option<Rc<Placement>> {
        let (Task::Linear { nest, .. }, [source]) =
            (&*self.task(request.task), &request.operands[..])
        else {
            return None;
        };
        let mut placed = self.placed.borrow_mut();
        if placed.as_ref().is_none_or(|last| last.0 != *request) {
            let own = Placement::within(
                nest,
                &source.layout,
                &request.result.layout,
                self.most_joined.get(),
            );
            *placed = Some((request.clone(), own.map(Rc::new)));
        }
        placed.as_ref()?.1.clone()
    }

    /// The number of `task`, which equal tasks share.
    pub(crate) fn number(&self, task: Task) -> usize {
        let mut tasks = self.tasks.borrow_mut();
        *self.numbers.borrow_mut().entry(Rc::new(task)).or_insert_with_key(|task| {
            tasks.push(task.clone());
            tasks.len() - 1
        })
    }

    pub(crate) fn task(&self, number: usize) -> Rc<Task> {
        self.tasks.borrow()[number].clone()
    }

    /// The cheapest method of any kernel.
    pub(crate) fn method(&self, request: Request) -> Option<Rc<Method>> {
        if let Some(known) = self.methods.borrow().get(&request) {
            return known.clone();
        }
        ringfold_sync::checkpoint();
        let best = self.kernels.iter().fold(None::<Method>, |best, kernel| {
            let ceiling = best.as_ref().map_or(f64::INFINITY, |best| best.cost);
            kernel.plan(self, &request, ceiling).filter(|method| method.cost < ceiling).or(best)
        });
        self.methods.borrow_mut().entry(request).or_insert(best.map(Rc::new)).clone()
    }

    /// The layouts that the kernels propose, each once.
    pub(crate) fn proposals(&self, propose: impl Fn(&dyn Kernel) -> Vec<Layout>) -> Vec<Layout> {
        let mut seen = FxHashSet::default();
        let all = self.kernels.iter().flat_map(|kernel| propose(&**kernel));
        all.filter(|layout| seen.insert(layout.clone())).collect()
    }

    /// The least that `task` can cost with its operand at `index` in `side`; 0 if no kernel can tell.
    pub(crate) fn least_cost(&self, task: usize, index: usize, side: &Side) -> f64 {
        let costs =
            self.kernels.iter().filter_map(|kernel| kernel.least_cost(self, task, index, side));
        costs.reduce(f64::min).unwrap_or(0.0)
    }
}
