//! Chooses a layout for every secret tensor of a program, for the least cost of the whole.
//!
//! Tensors that meet in element-wise operations share a layout, and form a class. Linear maps are the edges between
//! classes. A beam search takes the classes in order; each partial choice is extended by the layouts that follow from
//! its own earlier ones, and the cheapest few go on.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::client_copies::{self, ClientCopy};
use super::relative;
use super::{Kernel, Layout, Method, Side, Sparse, candidates};

const BEAM_WIDTH: usize = 4;
/// With more classes than this the search is greedy, which keeps its time linear.
const MOST_CLASSES_FOR_A_BEAM: usize = 256;

/// Tensors that share a layout.
pub(crate) struct Class {
    pub(crate) shape: Vec<usize>,
    /// Whether something that the compiler cannot look into needs the elements in order, in one ciphertext.
    pub(crate) pinned: bool,
    /// Whether the padding must hold zeros. Otherwise only linear maps read the class, and they mask it.
    pub(crate) clean: bool,
    /// Whether an operation that the compiler cannot look into may put something else there.
    pub(crate) spoiled: bool,
    /// The cost of its element-wise operations, for each ciphertext.
    pub(crate) cost: f64,
}

/// A linear map from one class to another, or to itself.
pub(crate) struct Edge {
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) map: Sparse,
    /// The shape of the result.
    pub(crate) shape: Vec<usize>,
    /// Whether the weights are known only when the program runs. The map then holds their positions, from 1.
    pub(crate) live: bool,
    /// Whether the source is an input that the client may lay out specially.
    pub(crate) from_client: bool,
    /// Whether nothing else reads that input.
    pub(crate) sole_reader: bool,
}

/// How an edge is computed.
pub(crate) struct Route {
    pub(crate) kernel: Kernel,
    /// The copy of the input that the kernel reads, in place of the source class.
    pub(crate) copy: Option<ClientCopy>,
    pub(crate) cost: f64,
}

/// A layout for each class and a route for each edge.
pub(crate) struct Choice {
    pub(crate) layouts: Vec<Rc<Layout>>,
    pub(crate) routes: Vec<Rc<Route>>,
}

#[derive(Clone)]
struct Partial {
    /// For each class so far, the index of its layout.
    layouts: Vec<usize>,
    cost: f64,
}

struct LayoutSearch<'a> {
    classes: &'a [Class],
    edges: &'a [Edge],
    slots: usize,
    layouts: Vec<Rc<Layout>>,
    indices: FxHashMap<Rc<Layout>, usize>,
    /// By edge, source layout and target layout.
    routes: FxHashMap<(usize, usize, usize), Rc<Route>>,
    /// By edge and target layout.
    client_routes: FxHashMap<(usize, usize), Option<Rc<Route>>>,
}

/// Searches with at most `slots` slots in a part. A pinned class must fit into that many.
pub(crate) fn choose_layouts(classes: &[Class], edges: &[Edge], slots: usize) -> Choice {
    let (indices, routes, client_routes) = Default::default();
    let mut search =
        LayoutSearch { classes, edges, slots, layouts: Vec::new(), indices, routes, client_routes };
    // An edge is costed with the later of its ends. A class matters to the search until its last edge is.
    let mut completed = vec![Vec::new(); classes.len()];
    let mut needed_until = vec![0; classes.len()];
    for (index, edge) in edges.iter().enumerate() {
        let later = edge.from.max(edge.to);
        completed[later].push(index);
        [edge.from, edge.to]
            .into_iter()
            .for_each(|end| needed_until[end] = later.max(needed_until[end]));
    }
    let width = if classes.len() > MOST_CLASSES_FOR_A_BEAM { 1 } else { BEAM_WIDTH };
    let mut beam = vec![Partial { layouts: Vec::new(), cost: 0.0 }];
    for (class, completed) in completed.iter().enumerate() {
        let mut options = Vec::new();
        for (parent, partial) in beam.iter_mut().enumerate() {
            for layout in search.candidates(class, completed, &partial.layouts) {
                partial.layouts.push(layout);
                let maps: f64 =
                    completed.iter().map(|&edge| search.route(edge, &partial.layouts).cost).sum();
                partial.layouts.pop();
                options.push((
                    partial.cost
                        + maps
                        + classes[class].cost * search.layouts[layout].parts() as f64,
                    parent,
                    layout,
                ));
            }
        }
        options.sort_by(|a, b| a.0.total_cmp(&b.0));
        // Of two choices that differ only in classes that no longer matter, the more costly can never win.
        let mut kept: Vec<(f64, usize, usize)> = Vec::new();
        for option in options {
            let is_alike = |other: &(f64, usize, usize)| {
                let agree = |earlier: usize| {
                    needed_until[earlier] <= class
                        || beam[other.1].layouts[earlier] == beam[option.1].layouts[earlier]
                };
                other.2 == option.2 && (0..class).all(agree)
            };
            if kept.len() < width && !kept.iter().any(is_alike) {
                kept.push(option);
            }
        }
        let extend = |(cost, parent, layout): (f64, usize, usize)| {
            let earlier: &mut Vec<usize> = &mut beam[parent].layouts;
            let mut layouts = if width == 1 { std::mem::take(earlier) } else { earlier.clone() };
            layouts.push(layout);
            Partial { layouts, cost }
        };
        beam = kept.into_iter().map(extend).collect();
    }
    let best = &beam[0].layouts;
    let routes = (0..edges.len()).map(|edge| search.route(edge, best)).collect();
    Choice { layouts: best.iter().map(|&layout| search.layouts[layout].clone()).collect(), routes }
}

impl LayoutSearch<'_> {
    fn candidates(&mut self, index: usize, completed: &[usize], earlier: &[usize]) -> Vec<usize> {
        let class = &self.classes[index];
        let mut layouts = candidates::fresh(&class.shape, self.slots);
        if class.pinned {
            layouts.truncate(1);
        } else {
            for edge in
                completed.iter().map(|&edge| &self.edges[edge]).filter(|edge| edge.from < index)
            {
                layouts.extend(candidates::following(
                    &edge.map,
                    &edge.shape,
                    &self.layouts[earlier[edge.from]],
                    self.slots,
                ));
            }
        }
        let mut indices: Vec<usize> = Vec::new();
        for layout in layouts {
            let index = *self.indices.entry(Rc::new(layout)).or_insert_with_key(|layout| {
                self.layouts.push(layout.clone());
                self.layouts.len() - 1
            });
            if !indices.contains(&index) {
                indices.push(index);
            }
        }
        indices
    }

    /// The cheapest way to compute an edge between the chosen layouts of its ends.
    fn route(&mut self, index: usize, chosen: &[usize]) -> Rc<Route> {
        ringfold_sync::checkpoint();
        let edge = &self.edges[index];
        let side = |class: usize, is_read: bool| {
            let (layout, class) = (&*self.layouts[chosen[class]], &self.classes[class]);
            let clean = class.clean && !(is_read && class.spoiled);
            Side { layout, clean: clean || !layout.has_padding() }
        };
        let (source, target) = (side(edge.from, true), side(edge.to, false));
        let direct =
            self.routes.entry((index, chosen[edge.from], chosen[edge.to])).or_insert_with(|| {
                let kernel = Kernel::new(&edge.map, edge.live, source, target);
                let sending =
                    if edge.from_client && edge.sole_reader { source.layout.parts() } else { 0 };
                Rc::new(Route {
                    cost: kernel.cost + sending as f64 * relative::INPUT,
                    kernel,
                    copy: None,
                })
            });
        if !edge.from_client || matches!(direct.kernel.method, Method::Sums { mask: None, .. }) {
            return direct.clone();
        }
        let by_client = self.client_routes.entry((index, chosen[edge.to])).or_insert_with(|| {
            let routes = client_copies::offers(&edge.map, target.layout, self.slots).map(|copy| {
                let kernel = Kernel::new(
                    &copy.map,
                    edge.live,
                    Side { layout: &copy.layout, clean: true },
                    target,
                );
                Route {
                    cost: kernel.cost + copy.layout.parts() as f64 * relative::INPUT,
                    kernel,
                    copy: Some(copy),
                }
            });
            routes.min_by(|a, b| a.cost.total_cmp(&b.cost)).map(Rc::new)
        });
        by_client.as_ref().filter(|route| route.cost < direct.cost).unwrap_or(direct).clone()
    }
}
