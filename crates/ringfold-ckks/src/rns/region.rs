//! The stages that stay within each limb, run at once or recorded to run as a unit.
//!
//! Code that is written over [`Limbwise`] computes when it is given an [`Rns`]. Given a [`Recorder`], it leaves a
//! [`Recording`], which gives the same residues by one call of the device for each depth and basis among its results.

use std::cell::RefCell;
use std::collections::HashMap;

#[cfg(feature = "gpu")]
use ringfold_gpu::{Arithmetic, Target};
use ringfold_ring::region::{Node, Region, Summand};

use super::{Basis, Polynomial, Rns};
use crate::{Domain, Error, Parameters, Result};

/// All of a polynomial that decides what a stage does with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    /// Its depth.
    pub depth: usize,
    /// Its basis.
    pub basis: Basis,
    /// Its domain.
    pub domain: Domain,
}

/// The stages that need no other limb than the one that they write. Each means what it means on [`Rns`].
#[allow(missing_docs, reason = "they are documented on Rns")]
pub trait Limbwise {
    type Polynomial: Clone;

    fn parameters(&self) -> &Parameters;
    fn form(&self, a: &Self::Polynomial) -> Form;
    fn restrict(&self, a: &Self::Polynomial, depth: usize) -> Result<Self::Polynomial>;
    fn to_domain(&self, a: &Self::Polynomial, domain: Domain) -> Result<Self::Polynomial>;
    fn add(&self, a: &Self::Polynomial, b: &Self::Polynomial) -> Result<Self::Polynomial>;
    fn subtract(&self, a: &Self::Polynomial, b: &Self::Polynomial) -> Result<Self::Polynomial>;
    fn negate(&self, a: &Self::Polynomial) -> Result<Self::Polynomial>;
    fn multiply(&self, a: &Self::Polynomial, b: &Self::Polynomial) -> Result<Self::Polynomial>;
    fn multiply_integer(&self, a: &Self::Polynomial, factor: i64) -> Result<Self::Polynomial>;
    fn multiply_rounded(&self, a: &Self::Polynomial, factor: f64) -> Result<Self::Polynomial>;
    fn add_rounded(&self, a: &Self::Polynomial, constant: f64) -> Result<Self::Polynomial>;
}

macro_rules! at_once {
    ($($stage:ident($($argument:ident: $ty:ty)?);)*) => {$(
        fn $stage(&self, a: &Polynomial $(, $argument: $ty)?) -> Result<Polynomial> {
            Rns::$stage(self, a $(, $argument)?)
        }
    )*};
}

impl Limbwise for Rns {
    type Polynomial = Polynomial;

    fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    fn form(&self, a: &Polynomial) -> Form {
        Form { depth: a.depth, basis: a.basis, domain: a.domain() }
    }

    fn restrict(&self, a: &Polynomial, depth: usize) -> Result<Polynomial> {
        a.restrict(depth)
    }

    at_once! {
        to_domain(domain: Domain);
        add(b: &Polynomial);
        subtract(b: &Polynomial);
        negate();
        multiply(b: &Polynomial);
        multiply_integer(factor: i64);
        multiply_rounded(factor: f64);
        add_rounded(constant: f64);
    }
}

/// A polynomial that a [`Recorder`] has noted, and not computed.
#[derive(Clone, Copy, Debug)]
pub struct Recorded {
    node: usize,
    form: Form,
}

#[derive(Clone, Copy)]
enum Scalar {
    Integer(i64),
    Rounded(f64),
}

#[derive(Default)]
struct Notes {
    inputs: Vec<Form>,
    nodes: Vec<Node>,
    scalars: Vec<Scalar>,
    /// Each node that is known in the other domain, with its node there.
    transformed: HashMap<usize, usize>,
}

/// Notes stages instead of running them.
pub struct Recorder<'r> {
    rns: &'r Rns,
    notes: RefCell<Notes>,
}

impl<'r> Recorder<'r> {
    /// A recorder with no input yet.
    pub fn new(rns: &'r Rns) -> Self {
        Self { rns, notes: RefCell::default() }
    }

    /// The next input of the recording.
    pub fn input(&self, form: Form) -> Recorded {
        let position = self.notes.borrow().inputs.len();
        self.notes.borrow_mut().inputs.push(form);
        self.note(Node::Input(position, form.domain), form)
    }

    /// The recording that gives `results`.
    pub fn finish(self, results: &[Recorded]) -> Result<Recording> {
        let Notes { inputs, nodes, scalars, .. } = self.notes.into_inner();
        let mut groups: Vec<((usize, Basis), Vec<usize>)> = Vec::new();
        let source = |&Recorded { node, form }: &Recorded| {
            if let Some(&Node::Input(position, _)) = nodes.get(node) {
                return Source::Input { position, depth: form.depth };
            }
            let primes = (form.depth, form.basis);
            let part = groups.iter().position(|group| group.0 == primes).unwrap_or_else(|| {
                groups.push((primes, Vec::new()));
                groups.len() - 1
            });
            groups[part].1.push(node);
            Source::Output { part, position: groups[part].1.len() - 1 }
        };
        let results = results.iter().map(source).collect();
        let part = |((depth, basis), outputs): ((usize, Basis), Vec<usize>)| {
            let primes = self.rns.prime_ids(depth, basis)?;
            let residues = |&scalar: &Scalar| {
                let residue = |q: ringfold_ring::Modulus| match scalar {
                    Scalar::Integer(value) => Ok(q.reduce_signed(value)),
                    Scalar::Rounded(value) => super::arithmetic::rounded(q, value),
                };
                self.rns.moduli(primes).map(residue).collect()
            };
            let scalars = scalars.iter().map(residues).collect::<Result<_>>()?;
            Ok(Part { depth, basis, region: Region::new(&nodes, &outputs)?, scalars })
        };
        let parts = groups.into_iter().map(part).collect::<Result<_>>()?;
        Ok(Recording { parameters: self.rns.parameters.clone(), inputs, parts, results })
    }

    fn note(&self, node: Node, form: Form) -> Recorded {
        let nodes = &mut self.notes.borrow_mut().nodes;
        nodes.push(node);
        Recorded { node: nodes.len() - 1, form }
    }

    fn scalar(&self, scalar: Scalar) -> usize {
        let scalars = &mut self.notes.borrow_mut().scalars;
        scalars.push(scalar);
        scalars.len() - 1
    }

    fn scaled(&self, a: &Recorded, scalar: Scalar) -> Result<Recorded> {
        let term = Summand { scalar: Some(self.scalar(scalar)), ..Summand::of(a.node) };
        Ok(self.note(Node::Sum(vec![term]), a.form))
    }

    /// Notes `node`, whose operands `a` and `b` must have one form.
    fn binary(&self, a: &Recorded, b: &Recorded, node: Node) -> Result<Recorded> {
        if a.form != b.form {
            let (left, right) = (a.form, b.form);
            return Err(Error::InvalidArgument(format!("operands differ: {left:?} and {right:?}")));
        }
        Ok(self.note(node, a.form))
    }
}

fn negated(a: &Recorded) -> Summand {
    Summand { is_negated: true, ..Summand::of(a.node) }
}

impl Limbwise for Recorder<'_> {
    type Polynomial = Recorded;

    fn parameters(&self) -> &Parameters {
        &self.rns.parameters
    }

    fn form(&self, a: &Recorded) -> Form {
        a.form
    }

    fn restrict(&self, a: &Recorded, depth: usize) -> Result<Recorded> {
        self.parameters().check_depth(depth)?;
        if depth < a.form.depth {
            return Err(Error::DepthPassed { depth: a.form.depth, target: depth });
        }
        Ok(Recorded { form: Form { depth, ..a.form }, ..*a })
    }

    fn to_domain(&self, a: &Recorded, domain: Domain) -> Result<Recorded> {
        if a.form.domain == domain {
            return Ok(*a);
        }
        let form = Form { domain, ..a.form };
        let known = self.notes.borrow().transformed.get(&a.node).copied();
        let node = known.unwrap_or_else(|| self.note(Node::Transform(a.node), form).node);
        self.notes.borrow_mut().transformed.extend([(a.node, node), (node, a.node)]);
        Ok(Recorded { node, form })
    }

    fn add(&self, a: &Recorded, b: &Recorded) -> Result<Recorded> {
        self.binary(a, b, Node::Sum(vec![Summand::of(a.node), Summand::of(b.node)]))
    }

    fn subtract(&self, a: &Recorded, b: &Recorded) -> Result<Recorded> {
        self.binary(a, b, Node::Sum(vec![Summand::of(a.node), negated(b)]))
    }

    fn negate(&self, a: &Recorded) -> Result<Recorded> {
        Ok(self.note(Node::Sum(vec![negated(a)]), a.form))
    }

    fn multiply(&self, a: &Recorded, b: &Recorded) -> Result<Recorded> {
        self.binary(a, b, Node::Product(a.node, b.node, None))
    }

    fn multiply_integer(&self, a: &Recorded, factor: i64) -> Result<Recorded> {
        self.scaled(a, Scalar::Integer(factor))
    }

    fn multiply_rounded(&self, a: &Recorded, factor: f64) -> Result<Recorded> {
        self.scaled(a, Scalar::Rounded(factor))
    }

    fn add_rounded(&self, a: &Recorded, constant: f64) -> Result<Recorded> {
        Ok(self.note(Node::AddScalar(a.node, self.scalar(Scalar::Rounded(constant))), a.form))
    }
}

/// The work for the results of one depth and basis.
struct Part {
    depth: usize,
    basis: Basis,
    region: Region,
    /// The residues of each scalar.
    scalars: Vec<Vec<u64>>,
}

/// Where a result is found.
enum Source {
    Input { position: usize, depth: usize },
    Output { part: usize, position: usize },
}

/// Recorded stages, ready to run any number of times.
pub struct Recording {
    parameters: Parameters,
    inputs: Vec<Form>,
    parts: Vec<Part>,
    results: Vec<Source>,
}

#[cfg(feature = "gpu")]
impl Recording {
    /// The kernels that a GPU generates for it, in the order in which they run.
    pub fn gpu_kernels(&self) -> Result<Vec<ringfold_gpu::Source>> {
        let ring = self.parameters.ring();
        let target = Target::new(&ring, Arithmetic::for_ring(&ring))?;
        Ok(self.parts.iter().flat_map(|part| target.region(&part.region)).collect())
    }
}

impl Rns {
    /// The results of `recording` on `inputs`, which have the forms that it was made for.
    #[doc(hidden)]
    pub fn replay(&self, recording: &Recording, inputs: &[&Polynomial]) -> Result<Vec<Polynomial>> {
        self.parameters.check_same(&recording.parameters)?;
        inputs.iter().try_for_each(|input| self.parameters.check_same(&input.parameters))?;
        if !inputs.iter().map(|input| self.form(input)).eq(recording.inputs.iter().copied()) {
            let expected = &recording.inputs;
            let message = format!("the recording takes {expected:?}, and was given {inputs:?}");
            return Err(Error::InvalidArgument(message));
        }
        let buffers = inputs.iter().map(|input| self.buffer(input)).collect::<Result<Vec<_>>>()?;
        let run = |&Part { depth, basis, ref region, ref scalars }: &Part| {
            let scalars: Vec<_> = scalars.iter().map(Vec::as_slice).collect();
            let over = self.prime_ids(depth, basis)?;
            let outputs = self.device.region(over, region, &buffers, &scalars)?;
            Ok(outputs.into_iter().map(|buffer| self.wrap(buffer, depth, basis)).collect())
        };
        let outputs = recording.parts.iter().map(run).collect::<Result<Vec<Vec<_>>>>()?;
        let result = |source: &Source| match *source {
            Source::Input { position, depth } => inputs[position].restrict(depth),
            Source::Output { part, position } => Ok(outputs[part][position].clone()),
        };
        recording.results.iter().map(result).collect()
    }
}
