//! Work that stays within each limb, described so that a device can run it as a unit.
//!
//! A [`Region`] is a list of [`Node`]s, each of which names earlier ones by position. Making one drops what no output
//! needs, joins sums and products, and cuts the rest into [`Sweep`]s. Only what crosses from one sweep to another needs
//! a whole limb; every other value lives in a tile, or on a GPU in a register.

use crate::{Buffer, Device, Domain, Error, Pointwise, Result};

/// Sums are joined up to this many terms.
const JOINED_TERMS: usize = 32;

/// One term of a [`Node::Sum`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Summand {
    /// The node.
    pub value: usize,
    /// The position among a run's scalars of its factor, if it has one.
    pub scalar: Option<usize>,
    /// Whether it is subtracted.
    pub is_negated: bool,
}

impl Summand {
    /// The node `value` as it is.
    pub fn of(value: usize) -> Self {
        Self { value, scalar: None, is_negated: false }
    }
}

/// One polynomial of a region. Operands share a domain, which for products is the NTT's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Node {
    /// A run's input at this position, which must be in this domain.
    Input(usize, Domain),
    /// The sum of one or more terms.
    Sum(Vec<Summand>),
    /// `a b`, plus `c` if there is one.
    Product(usize, usize, Option<usize>),
    /// A node plus the constant polynomial of a run's scalar at this position.
    AddScalar(usize, usize),
    /// A node in the other domain.
    Transform(usize),
}

impl Node {
    /// The nodes that it names.
    pub fn operands(&self) -> Vec<usize> {
        let mut operands = Vec::new();
        self.clone().for_operands(|operand| operands.push(*operand));
        operands
    }

    fn for_operands(&mut self, mut visit: impl FnMut(&mut usize)) {
        match self {
            Self::Input(..) => {}
            Self::Sum(terms) => terms.iter_mut().for_each(|term| visit(&mut term.value)),
            Self::Product(a, b, c) => [a, b].into_iter().chain(c).for_each(visit),
            Self::AddScalar(a, _) | Self::Transform(a) => visit(a),
        }
    }
}

/// Where a node is held while one limb is worked on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// In the input at this position.
    Input(usize),
    /// In a whole limb. The first are those of the outputs, in order, and the others are scratch space.
    Limb(usize),
    /// In a tile, which is needed only until the sweep moves on.
    Tile(usize),
}

/// Transforms, and then element-wise nodes that one pass over the residues computes together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Sweep {
    /// The transforms, which read and write whole limbs.
    pub transforms: Vec<usize>,
    /// The element-wise nodes, in order.
    pub elementwise: Vec<usize>,
}

/// Checked and scheduled work for [`Device::region`]. It holds no data, and fits any ring and any primes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    nodes: Vec<Node>,
    domains: Vec<Domain>,
    outputs: Vec<usize>,
    sweeps: Vec<Sweep>,
    places: Vec<Place>,
    limbs: usize,
    tiles: usize,
}

impl Region {
    /// The region that gives the `nodes` at the positions `outputs`.
    pub fn new(nodes: &[Node], outputs: &[usize]) -> Result<Self> {
        domains(nodes)?;
        if let Some(&node) = outputs.iter().find(|&&output| output >= nodes.len()) {
            return Err(Error::Region { node, cause: "is an output, and does not exist" });
        }
        let (nodes, outputs) = joined(nodes.to_vec(), outputs);
        let (sweeps, places) = (Vec::new(), Vec::new());
        let domains = domains(&nodes)?;
        Ok(Self { nodes, domains, outputs, sweeps, places, limbs: 0, tiles: 0 }.scheduled())
    }

    /// The nodes that are left after joining. Each is needed.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The domain of a node.
    pub fn domain(&self, node: usize) -> Domain {
        self.domains[node]
    }

    /// The nodes that are outputs. None is an input, and none is named twice.
    pub fn outputs(&self) -> &[usize] {
        &self.outputs
    }

    /// The order of the work.
    pub fn sweeps(&self) -> &[Sweep] {
        &self.sweeps
    }

    /// Where a node is held. No node shares its place with an operand.
    pub fn place(&self, node: usize) -> Place {
        self.places[node]
    }

    /// The number of [`Place::Limb`]s.
    pub fn limbs(&self) -> usize {
        self.limbs
    }

    /// The number of [`Place::Tile`]s.
    pub fn tiles(&self) -> usize {
        self.tiles
    }

    /// For devices: refuses too few inputs or scalars, and an input in another domain.
    pub fn check(&self, inputs: &[&Buffer], scalars: &[&[u64]]) -> Result<()> {
        let exists = |what, position: usize, found| match position < found {
            true => Ok(()),
            false => Err(Error::Length { what, expected: position.saturating_add(1), found }),
        };
        self.nodes.iter().try_for_each(|node| match *node {
            Node::Input(position, expected) => {
                exists("inputs", position, inputs.len())?;
                let found = inputs[position].domain();
                if found == expected { Ok(()) } else { Err(Error::Domain { expected, found }) }
            }
            Node::Sum(ref terms) => terms
                .iter()
                .filter_map(|term| term.scalar)
                .try_for_each(|scalar| exists("lists of scalars", scalar, scalars.len())),
            Node::AddScalar(_, scalar) => exists("lists of scalars", scalar, scalars.len()),
            Node::Product(..) | Node::Transform(_) => Ok(()),
        })
    }

    /// Runs the nodes one by one, each as kernels of `device` with a result of full size.
    pub fn run_unfused<D: Device + ?Sized>(
        &self,
        device: &D,
        over: &[usize],
        inputs: &[&Buffer],
        scalars: &[&[u64]],
    ) -> Result<Vec<Buffer>> {
        self.check(inputs, scalars)?;
        let mut values: Vec<Option<Buffer>> = Vec::new();
        let mut uses = uses(&self.nodes, &self.outputs);
        for (node, &domain) in self.nodes.iter().zip(&self.domains) {
            let value = |node: usize| match self.nodes[node] {
                Node::Input(position, _) => inputs[position],
                _ => values[node].as_ref().expect("a value lives until its last use"),
            };
            let pointwise = |operation: Pointwise<'_>| device.pointwise(over, operation);
            let add = |sum: Buffer, term: &Summand| {
                let scaled = |c: usize| Pointwise::MultiplyScalar(value(term.value), scalars[c]);
                let scaled = term.scalar.map(|c| pointwise(scaled(c))).transpose()?;
                let join = if term.is_negated { Pointwise::Subtract } else { Pointwise::Add };
                pointwise(join(&sum, scaled.as_ref().unwrap_or(value(term.value))))
            };
            let result = match *node {
                Node::Input(..) => None,
                Node::Sum(ref terms) => {
                    Some(terms.iter().try_fold(device.zero(over, domain)?, add))
                }
                Node::Product(a, b, None) => {
                    Some(pointwise(Pointwise::Multiply(value(a), value(b))))
                }
                Node::Product(a, b, Some(c)) => {
                    Some(pointwise(Pointwise::MultiplyAdd(value(a), value(b), value(c))))
                }
                Node::AddScalar(a, c) => {
                    Some(pointwise(Pointwise::AddScalar(value(a), scalars[c])))
                }
                Node::Transform(a) => Some(device.transform(over, value(a), domain)),
            };
            values.push(result.transpose()?);
            for operand in node.operands() {
                uses[operand] -= 1;
                values[operand].take_if(|_| uses[operand] == 0);
            }
        }
        Ok(self.outputs.iter().filter_map(|&output| values[output].take()).collect())
    }

    /// Puts each node in the first sweep that can compute it, and gives it a place.
    fn scheduled(mut self) -> Self {
        let count = self.nodes.len();
        let (mut sweep_of, mut is_whole) = (vec![0; count], vec![false; count]);
        for (index, node) in self.nodes.iter().enumerate() {
            let (operands, is_transform) = (node.operands(), matches!(node, Node::Transform(_)));
            let latest = operands.iter().map(|&operand| sweep_of[operand]).max().unwrap_or(0);
            let sweep = latest + usize::from(is_transform);
            (sweep_of[index], is_whole[index]) = (sweep, is_transform);
            operands.iter().for_each(|&operand| is_whole[operand] |= sweep_of[operand] < sweep);
            self.sweeps.resize_with(self.sweeps.len().max(sweep + 1), Sweep::default);
            match node {
                Node::Input(..) => {}
                Node::Transform(_) => self.sweeps[sweep].transforms.push(index),
                _ => self.sweeps[sweep].elementwise.push(index),
            }
        }
        let input = |node: &Node| match *node {
            Node::Input(position, _) => Some(Place::Input(position)),
            _ => None,
        };
        let mut places: Vec<_> = self.nodes.iter().map(input).collect();
        for (limb, &output) in self.outputs.iter().enumerate() {
            places[output] = Some(Place::Limb(limb));
        }
        self.limbs = self.outputs.len();
        let mut uses = uses(&self.nodes, &self.outputs);
        let (mut limbs, mut tiles) = (Vec::new(), Vec::new());
        let take = |free: &mut Vec<usize>, count: &mut usize| {
            free.pop().unwrap_or_else(|| std::mem::replace(count, *count + 1))
        };
        for sweep in &self.sweeps {
            // A limb is read until the sweep has reached its end.
            let mut spent = Vec::new();
            for &node in sweep.transforms.iter().chain(&sweep.elementwise) {
                places[node].get_or_insert_with(|| match is_whole[node] {
                    true => Place::Limb(take(&mut limbs, &mut self.limbs)),
                    false => Place::Tile(take(&mut tiles, &mut self.tiles)),
                });
                for operand in self.nodes[node].operands() {
                    uses[operand] -= 1;
                    match places[operand].filter(|_| uses[operand] == 0) {
                        Some(Place::Limb(limb)) => spent.push(limb),
                        Some(Place::Tile(tile)) => tiles.push(tile),
                        _ => {}
                    }
                }
            }
            limbs.append(&mut spent);
        }
        self.places = places.into_iter().flatten().collect();
        self
    }
}

/// The domain of each node, if all are well made.
fn domains(nodes: &[Node]) -> Result<Vec<Domain>> {
    let mut domains: Vec<Domain> = Vec::with_capacity(nodes.len());
    for (index, node) in nodes.iter().enumerate() {
        let refuse = |cause| Err(Error::Region { node: index, cause });
        let operands = node.operands();
        if operands.iter().any(|&operand| operand >= index) {
            return refuse("names a node that does not come before it");
        }
        let expected = match (node, operands.first()) {
            (Node::Input(_, domain), _) => *domain,
            (Node::Product(..), _) => Domain::Ntt,
            (_, Some(&first)) => domains[first],
            (_, None) => return refuse("is a sum of nothing"),
        };
        if let Some(&other) = operands.iter().find(|&&operand| domains[operand] != expected) {
            return Err(Error::Domain { expected, found: domains[other] });
        }
        domains.push(match (node, expected) {
            (Node::Transform(_), Domain::Ntt) => Domain::Coefficient,
            (Node::Transform(_), Domain::Coefficient) => Domain::Ntt,
            _ => expected,
        });
    }
    Ok(domains)
}

/// How often each node is named by the outputs, and by the nodes that they need.
fn uses(nodes: &[Node], outputs: &[usize]) -> Vec<usize> {
    let mut uses = vec![0; nodes.len()];
    outputs.iter().for_each(|&output| uses[output] += 1);
    for (index, node) in nodes.iter().enumerate().rev() {
        if uses[index] > 0 {
            node.operands().into_iter().for_each(|operand| uses[operand] += 1);
        }
    }
    uses
}

/// The nodes that `outputs` need. A sum takes in the sums and the products that only it uses.
fn joined(mut nodes: Vec<Node>, outputs: &[usize]) -> (Vec<Node>, Vec<usize>) {
    let mut uses = uses(&nodes, outputs);
    for index in 0..nodes.len() {
        let (earlier, later) = nodes.split_at_mut(index);
        let (Node::Sum(terms), 1..) = (&mut later[0], uses[index]) else { continue };
        for term in std::mem::take(terms) {
            match (&earlier[term.value], term.scalar, uses[term.value]) {
                (Node::Sum(inner), None, 1) if terms.len() + inner.len() < JOINED_TERMS => {
                    let signed = |inner: &Summand| Summand {
                        is_negated: inner.is_negated != term.is_negated,
                        ..*inner
                    };
                    terms.extend(inner.iter().map(signed));
                    uses[term.value] = 0;
                }
                _ => terms.push(term),
            }
        }
    }
    // A product that is only added is put off to its sum, where it takes what has been added so far along.
    let mut products = vec![Vec::new(); nodes.len()];
    for index in 0..nodes.len() {
        let (earlier, later) = nodes.split_at_mut(index);
        let (Node::Sum(terms), 1..) = (&mut later[0], uses[index]) else { continue };
        terms.retain(|term| match (&earlier[term.value], uses[term.value]) {
            (&Node::Product(a, b, None), 1) if *term == Summand::of(term.value) => {
                products[index].push((a, b));
                uses[term.value] = 0;
                false
            }
            _ => true,
        });
    }
    let (mut kept, mut positions) = (Vec::new(), vec![0; nodes.len()]);
    let push = |kept: &mut Vec<Node>, node| {
        kept.push(node);
        kept.len() - 1
    };
    for (index, mut node) in nodes.into_iter().enumerate().filter(|&(index, _)| uses[index] > 0) {
        node.for_operands(|operand| *operand = positions[*operand]);
        let mut sum = match &node {
            Node::Sum(terms) if terms.is_empty() => None,
            Node::Sum(terms) if terms[..] == [Summand::of(terms[0].value)] => Some(terms[0].value),
            _ => Some(push(&mut kept, node)),
        };
        for &(a, b) in &products[index] {
            sum = Some(push(&mut kept, Node::Product(positions[a], positions[b], sum)));
        }
        positions[index] = sum.expect("a sum has a term");
    }
    // Each output has memory of its own, so an input or a repetition is copied.
    let mut is_taken: Vec<_> = kept.iter().map(|node| matches!(node, Node::Input(..))).collect();
    let outputs = outputs.iter().map(|&output| {
        let node = positions[output];
        match std::mem::replace(&mut is_taken[node], true) {
            true => push(&mut kept, Node::Sum(vec![Summand::of(node)])),
            false => node,
        }
    });
    let outputs = outputs.collect();
    (kept, outputs)
}
