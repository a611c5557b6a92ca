//! Chooses a layout for every secret tensor of a program, for the least cost of the whole.
//!
//! Tensors that meet in element-wise operations share a layout, and form a class. The tasks of kernels are the edges between
//! classes. A beam search takes the classes in order; each partial choice is extended by the layouts that follow from
//! its own earlier ones and those that later kernels would take, and the cheapest few go on.

use std::rc::Rc;

use ringfold_dialects::tiles::Layout;
use rustc_hash::FxHashMap;

use super::kernels::{Library, Method, Request, Side, Task};
use super::{layouts, relative};

const BEAM_WIDTH: usize = 8;
/// So many go on from a class that has completed no edge, since nothing tells their costs apart yet.
const BLIND_WIDTH: usize = 48;
/// So many of the layouts that a kernel would take are traced back through the map before it.
const TRACED_BACK: usize = 6;
/// With more classes than this the search is greedy, which keeps its time linear.
const MOST_CLASSES_FOR_A_BEAM: usize = 1024;

/// Tensors that share a layout.
pub(crate) struct Class {
    pub(crate) shape: Vec<usize>,
    /// Whether something that the compiler cannot look into needs the elements in order, in one ciphertext.
    pub(crate) pinned: bool,
    /// Whether it travels between the client and the server, so that it must fill a ciphertext before it takes another.
    pub(crate) is_sent: bool,
    /// The layout that the program names for it.
    pub(crate) given: Option<Layout>,
    /// Whether the padding must hold zeros. Otherwise only linear maps read the class, and they mask it.
    pub(crate) clean: bool,
    /// Whether an operation that the compiler cannot look into may put something else there.
    pub(crate) spoiled: bool,
    /// The cost of its element-wise operations and of sending it, for each ciphertext.
    pub(crate) cost: f64,
}

/// A task from some classes to one.
pub(crate) struct Edge {
    pub(crate) task: usize,
    pub(crate) from: Vec<usize>,
    pub(crate) to: usize,
    /// Whether its one operand is an input that the client may lay out specially.
    pub(crate) from_client: bool,
    /// Whether nothing else reads that input.
    pub(crate) sole_reader: bool,
}

/// A layout for each class and a method for each edge.
pub(crate) struct Choice {
    pub(crate) layouts: Vec<Rc<Layout>>,
    pub(crate) methods: Vec<Rc<Method>>,
}

#[derive(Clone)]
struct Partial {
    /// For each class so far, the index of its layout.
    layouts: Vec<usize>,
    cost: f64,
}

/// A partial choice with a layout for one more class.
#[derive(Clone, Copy)]
struct Extension {
    parent: usize,
    layout: usize,
    cost: f64,
    /// With the least that the edges which it has begun can cost.
    outlook: f64,
}

struct LayoutSearch<'a> {
    classes: &'a [Class],
    edges: &'a [Edge],
    library: &'a Library,
    layouts: Vec<Rc<Layout>>,
    indices: FxHashMap<Rc<Layout>, usize>,
    /// By task and the layouts of its operands, the layouts that kernels propose for its result.
    following: FxHashMap<(usize, Vec<usize>), Vec<usize>>,
}

impl Choice {
    /// The methods between these `layouts` of the classes, or else an edge that has none.
    pub(crate) fn new(
        classes: &[Class],
        edges: &[Edge],
        library: &Library,
        layouts: &[Layout],
    ) -> Result<Self, usize> {
        let mut search = LayoutSearch::new(classes, edges, library);
        let chosen = search.numbers(layouts.into());
        let methods =
            (0..edges.len()).map(|edge| search.route(edge, &chosen).map(|it| it.0).ok_or(edge));
        Ok(Self {
            methods: methods.collect::<Result<_, _>>()?,
            layouts: layouts.iter().cloned().map(Rc::new).collect(),
        })
    }
}

/// A layout for each class, or else an edge that no kernel can do. A pinned class must fit into the library's slots.
pub(crate) fn choose_layouts(
    classes: &[Class],
    edges: &[Edge],
    library: &Library,
) -> Result<Vec<Layout>, usize> {
    let mut search = LayoutSearch::new(classes, edges, library);
    // An edge is costed with the last of its ends. A class matters to the search until its last edge is.
    let (mut completed, mut read) =
        (vec![Vec::new(); classes.len()], vec![Vec::new(); classes.len()]);
    let mut needed_until = vec![0; classes.len()];
    let last_end = |edge: &Edge| edge.from.iter().copied().fold(edge.to, usize::max);
    for (index, edge) in edges.iter().enumerate() {
        completed[last_end(edge)].push(index);
        edge.from.iter().enumerate().for_each(|(at, &class)| read[class].push((index, at)));
        for &end in edge.from.iter().chain([&edge.to]) {
            needed_until[end] = last_end(edge).max(needed_until[end]);
        }
    }
    let width = if classes.len() > MOST_CLASSES_FOR_A_BEAM { 1 } else { BEAM_WIDTH };
    let (mut beam, mut live) = (vec![Partial { layouts: Vec::new(), cost: 0.0 }], Vec::new());
    // The edges of several operands that have some of their layouts.
    let mut begun = Vec::new();
    for (class, completed) in completed.iter().enumerate() {
        begun.extend(read[class].iter().map(|it| it.0).filter(|&edge| edges[edge].from.len() > 1));
        begun.sort_unstable();
        begun.dedup();
        begun.retain(|&edge| last_end(&edges[edge]) > class);
        let (own, mut options) = (search.own_candidates(class, &read), Vec::new());
        for (parent, partial) in beam.iter_mut().enumerate() {
            for layout in search.candidates(class, &own, completed, &partial.layouts) {
                partial.layouts.push(layout);
                let route = |&edge: &usize| {
                    search.route(edge, &partial.layouts).map_or(f64::INFINITY, |it| it.1)
                };
                let tiles = search.layouts[layout].tiles() as f64;
                let cost = partial.cost
                    + completed.iter().map(route).sum::<f64>()
                    + classes[class].cost * tiles;
                let ahead: f64 =
                    begun.iter().map(|&edge| search.least_cost(edge, &partial.layouts)).sum();
                partial.layouts.pop();
                options.push(Extension { parent, layout, cost, outlook: cost + ahead });
            }
        }
        options.sort_by(|a, b| a.outlook.total_cmp(&b.outlook));
        // Of two choices that differ only in classes that no longer matter, the more costly can never win.
        live.retain(|&earlier| width > 1 && needed_until[earlier] > class);
        let mut kept: Vec<Extension> = Vec::new();
        let room = if width > 1 && completed.is_empty() { BLIND_WIDTH } else { width };
        for option in options {
            let is_alike = |other: &Extension| {
                let agree =
                    |&it: &usize| beam[other.parent].layouts[it] == beam[option.parent].layouts[it];
                other.layout == option.layout && live.iter().all(agree)
            };
            if kept.len() < room && !kept.iter().any(is_alike) {
                kept.push(option);
            }
        }
        live.push(class);
        let extend = |Extension { parent, layout, cost, .. }| {
            let earlier: &mut Vec<usize> = &mut beam[parent].layouts;
            let mut layouts = if width == 1 { std::mem::take(earlier) } else { earlier.clone() };
            layouts.push(layout);
            Partial { layouts, cost }
        };
        beam = kept.into_iter().map(extend).collect();
    }
    let best = &beam.first().ok_or(0_usize)?.layouts;
    match (0..edges.len()).find(|&edge| search.route(edge, best).is_none()) {
        Some(edge) => Err(edge),
        None => Ok(best.iter().map(|&layout| (*search.layouts[layout]).clone()).collect()),
    }
}

impl<'a> LayoutSearch<'a> {
    fn new(classes: &'a [Class], edges: &'a [Edge], library: &'a Library) -> Self {
        let (layouts, indices, following) = Default::default();
        Self { classes, edges, library, layouts, indices, following }
    }

    fn numbers(&mut self, layouts: Vec<Layout>) -> Vec<usize> {
        let number = |layout| {
            *self.indices.entry(Rc::new(layout)).or_insert_with_key(|layout| {
                self.layouts.push(layout.clone());
                self.layouts.len() - 1
            })
        };
        layouts.into_iter().map(number).collect()
    }

    /// The layouts for a class that depend on no other's. Each class is `read` by edges, as their operands at these positions.
    fn own_candidates(&mut self, index: usize, read: &[Vec<(usize, usize)>]) -> Vec<usize> {
        let (class, library, edges) = (&self.classes[index], self.library, self.edges);
        let mut layouts = class
            .given
            .clone()
            .map_or_else(|| layouts::fresh(&class.shape, library.slots), |it| vec![it]);
        if class.pinned || class.given.is_some() {
            layouts.truncate(1);
            return self.numbers(layouts);
        }
        let taken = |class: usize| {
            let takes = |&(edge, at): &(usize, usize)| {
                library.proposals(|kernel| kernel.takes(library, edges[edge].task, at))
            };
            Vec::from_iter(read[class].iter().flat_map(takes))
        };
        layouts.extend(taken(index));
        // The client can give an argument whichever layout leads to one that a later kernel takes.
        for edge in read[index].iter().map(|it| &edges[it.0]).filter(|edge| edge.from_client) {
            let (task, wanted) = (library.task(edge.task), taken(edge.to));
            let (Task::Linear { nest, .. }, false) = (&*task, wanted.is_empty()) else { continue };
            let backwards = nest.transposed();
            layouts.extend(
                wanted
                    .iter()
                    .take(TRACED_BACK)
                    .filter_map(|it| layouts::following(&backwards, it, library.slots).pop()),
            );
        }
        self.numbers(layouts)
    }

    fn candidates(
        &mut self,
        index: usize,
        own: &[usize],
        completed: &[usize],
        earlier: &[usize],
    ) -> Vec<usize> {
        let (class, library, edges) = (&self.classes[index], self.library, self.edges);
        let is_open = !class.pinned && class.given.is_none();
        let mut all = own.to_vec();
        for edge in completed
            .iter()
            .map(|&edge| &edges[edge])
            .filter(|edge| is_open && !edge.from.contains(&index))
        {
            let key = (edge.task, Vec::from_iter(edge.from.iter().map(|&class| earlier[class])));
            if !self.following.contains_key(&key) {
                let operands = Vec::from_iter(key.1.iter().map(|&layout| &*self.layouts[layout]));
                let proposed =
                    library.proposals(|kernel| kernel.gives(library, edge.task, &operands));
                let numbers = self.numbers(proposed);
                self.following.insert(key.clone(), numbers);
            }
            all.extend(&self.following[&key]);
        }
        let is_compact = |layout: &Layout| layout.tiles() == 1 || layout.period() == library.slots;
        all.retain(|&layout| !(is_open && class.is_sent) || is_compact(&self.layouts[layout]));
        let mut distinct = Vec::new();
        all.into_iter()
            .for_each(|layout| distinct.extend((!distinct.contains(&layout)).then_some(layout)));
        distinct
    }

    fn side(&self, class: usize, chosen: &[usize], is_read: bool) -> Side {
        let Class { clean, spoiled, .. } = self.classes[class];
        Side::new(self.layouts[chosen[class]].clone(), clean && !(is_read && spoiled))
    }

    /// The least that an edge can cost with the layouts that its operands have so far.
    fn least_cost(&self, index: usize, chosen: &[usize]) -> f64 {
        let edge = &self.edges[index];
        let known = edge.from.iter().enumerate().filter(|it| *it.1 < chosen.len());
        known
            .map(|(at, &class)| {
                self.library.least_cost(edge.task, at, &self.side(class, chosen, true))
            })
            .sum()
    }

    /// The cheapest method for an edge between the chosen layouts of its ends, and what it adds to the cost.
    fn route(&self, index: usize, chosen: &[usize]) -> Option<(Rc<Method>, f64)> {
        let edge = &self.edges[index];
        let operands =
            Vec::from_iter(edge.from.iter().map(|&class| self.side(class, chosen, true)));
        let unsent = if edge.sole_reader {
            operands[0].layout.tiles() as f64 * relative::INPUT
        } else {
            0.0
        };
        let request =
            Request { task: edge.task, operands, result: self.side(edge.to, chosen, false) };
        let direct =
            self.library.method(request.clone()).map(|method| (method.clone(), method.cost));
        let may_copy = edge.from_client && self.classes[edge.from[0]].given.is_none();
        let copied = may_copy
            .then(|| self.library.method(Request { operands: Vec::new(), ..request }))
            .flatten();
        let copied = copied.map(|method| (method.clone(), method.cost - unsent));
        direct.into_iter().chain(copied).min_by(|a, b| a.1.total_cmp(&b.1))
    }
}
