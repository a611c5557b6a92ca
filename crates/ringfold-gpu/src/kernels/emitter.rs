//! Kernels for a [`Region`], written by a walk down its trees.
//!
//! Each transform is one [`Unit`]. The tree of its operand becomes the function `begin`, which its first stage calls in
//! place of a load. The outputs that wait for no later transform become `finish`, which its last stage calls in place
//! of a store. Outputs that wait for no transform at all are one more unit. Only outputs, and transforms that a later
//! unit reads, reach memory. Names count from the start of each kernel, so alike work gives the same text.

use std::fmt::Write;

use ringfold_ring::Domain;
use ringfold_ring::region::{Node, Region};
use rustc_hash::FxHashMap;

use super::{Source, Target};

/// In doubles, a sum is exact for this many terms of at most `0.57 q` beside a reduced residue.
const LAZY_TERMS: usize = 12;

/// A word of a job, after the two of its prime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Word {
    /// The twiddles that lead to this domain.
    Twiddles(Domain),
    /// What an inverse transform multiplies by at its end.
    Factor,
    /// The limb of the input at this position.
    Input(usize),
    /// The scalar at this position.
    Scalar(usize),
    /// The limb of this node, which an earlier unit stored.
    Stored(usize),
    /// The limb of this node, which this unit stores.
    Result(usize),
}

/// Kernels that run in turn on the same jobs.
pub(crate) struct Unit {
    pub sources: Vec<Source>,
    pub words: Vec<Word>,
}

/// The units of `region`, in order.
pub(crate) fn units(target: &Target, region: &Region) -> Vec<Unit> {
    let nodes = region.nodes();
    // Unit 0 has no transform, and each later one the next.
    let (mut transforms, mut unit_of) = (vec![None], Vec::<usize>::new());
    for (index, node) in nodes.iter().enumerate() {
        unit_of.push(if matches!(node, Node::Transform(_)) {
            transforms.push(Some(index));
            transforms.len() - 1
        } else {
            node.operands().into_iter().map(|operand| unit_of[operand]).max().unwrap_or(0)
        });
    }
    let (mut stored, mut units) = (region.outputs().to_vec(), Vec::new());
    for (unit, &transform) in transforms.iter().enumerate().rev() {
        let results: Vec<_> =
            stored.iter().copied().filter(|&node| unit_of[node] == unit).collect();
        let is_earlier = |node: usize| {
            let is_kept =
                matches!(nodes[node], Node::Transform(_)) || region.outputs().contains(&node);
            is_kept && unit_of[node] < unit
        };
        let mut walk = Walk::new(region, &is_earlier);
        let sources = match transform {
            Some(transform) => walk.transform(target, transform, &results),
            None if results.is_empty() => continue,
            None => vec![target.elementwise(walk.finish(None, &results))],
        };
        for word in &walk.words {
            if let Word::Stored(node) = word
                && !stored.contains(node)
            {
                stored.push(*node);
            }
        }
        units.push(Unit { sources, words: walk.words });
    }
    units.reverse();
    units
}

/// Writes the functions of one unit.
struct Walk<'a> {
    region: &'a Region,
    /// Whether a node is in memory already.
    is_earlier: &'a dyn Fn(usize) -> bool,
    words: Vec<Word>,
    /// The function that is being written, and its variable for each node.
    body: String,
    variables: FxHashMap<usize, usize>,
}

impl<'a> Walk<'a> {
    fn new(region: &'a Region, is_earlier: &'a dyn Fn(usize) -> bool) -> Self {
        let (words, body, variables) = Default::default();
        Self { region, is_earlier, words, body, variables }
    }

    /// The passes of the transform `node`. Between them it lies in the limb of the first result.
    fn transform(&mut self, target: &Target, node: usize, results: &[usize]) -> Vec<Source> {
        let domain = self.region.domain(node);
        self.word(Word::Twiddles(domain));
        let between = self.word(Word::Result(results[0]));
        let (reload, park) = (
            begin_function("", &format!("get_own({between}, i)")),
            finish_function(&format!("    put({between}, i, x);\n")),
        );
        let operand = self.value(self.region.nodes()[node].operands()[0]);
        let first = begin_function(&std::mem::take(&mut self.body), &operand) + &park;
        self.variables.clear();
        let last = reload.clone() + &self.finish(Some(node), results);
        match domain {
            Domain::Ntt => vec![target.pass(true, true, first), target.pass(true, false, last)],
            Domain::Coefficient if target.is_conjugate_invariant => vec![
                target.pass(false, false, first),
                target.pass(false, true, reload + &park),
                target.unfold(last),
            ],
            Domain::Coefficient => {
                vec![target.pass(false, false, first), target.pass(false, true, last)]
            }
        }
    }

    /// The function that stores `results`, given the last stage's value of `transform`.
    fn finish(&mut self, transform: Option<usize>, results: &[usize]) -> String {
        if let Some(node) = transform {
            let value = match self.region.domain(node) {
                Domain::Ntt => "x".into(),
                Domain::Coefficient => {
                    format!("reduce(multiply(x, residue({}), p), p)", self.word(Word::Factor))
                }
            };
            self.define(node, &value);
        }
        let values: Vec<_> = results.iter().map(|&result| self.value(result)).collect();
        for (&result, value) in results.iter().zip(values) {
            let limb = self.word(Word::Result(result));
            self.line(format_args!("put({limb}, i, {value});"));
        }
        finish_function(&self.body)
    }

    /// The variable that holds `root`, reduced. Chains may be long, so the walk keeps its own stack.
    fn value(&mut self, root: usize) -> String {
        let mut waiting = vec![root];
        while let Some(&node) = waiting.last() {
            if self.variables.contains_key(&node) {
                waiting.pop();
            } else if (self.is_earlier)(node) {
                let limb = self.word(Word::Stored(node));
                self.define(node, &format!("get_whole({limb}, i)"));
            } else {
                let operands = self.region.nodes()[node].operands().into_iter().rev();
                let count = waiting.len();
                waiting.extend(operands.filter(|operand| !self.variables.contains_key(operand)));
                if waiting.len() == count {
                    let expression = self.expression(node);
                    self.define(node, &expression);
                }
            }
        }
        self.variable(root)
    }

    /// `node` in terms of its operands' variables.
    fn expression(&mut self, node: usize) -> String {
        let lazy = match self.region.nodes()[node] {
            Node::Input(position, _) => {
                return format!("get({}, i)", self.word(Word::Input(position)));
            }
            Node::Sum(ref terms) => {
                let mut sum = String::new();
                for (count, term) in terms.iter().enumerate() {
                    let mut value = self.variable(term.value);
                    if let Some(scalar) = term.scalar {
                        value = format!("multiply({value}, {}, p)", self.scalar(scalar));
                    }
                    if count > 0 && count % LAZY_TERMS == 0 {
                        sum = format!("reduce({sum}, p)");
                    }
                    sum = match (count, term.is_negated) {
                        (0, false) => value,
                        (0, true) => format!("subtract(0, {value}, p)"),
                        (_, false) => format!("add({sum}, {value}, p)"),
                        (_, true) => format!("subtract({sum}, {value}, p)"),
                    };
                }
                sum
            }
            Node::Product(a, b, addend) => {
                let product = format!("multiply({}, {}, p)", self.variable(a), self.variable(b));
                match addend {
                    Some(c) => format!("add({product}, {}, p)", self.variable(c)),
                    None => product,
                }
            }
            // A constant is the same at every point, but is only the first coefficient.
            Node::AddScalar(a, scalar) => match (self.scalar(scalar), self.region.domain(node)) {
                (c, Domain::Ntt) => format!("add({}, {c}, p)", self.variable(a)),
                (c, Domain::Coefficient) => {
                    format!("add({}, i == 0 ? {c} : 0, p)", self.variable(a))
                }
            },
            ref other => unreachable!("{other:?} is a unit's own transform, or is in memory"),
        };
        format!("reduce({lazy}, p)")
    }

    fn define(&mut self, node: usize, expression: &str) {
        let number = self.variables.len();
        self.variables.insert(node, number);
        self.line(format_args!("Residue v{number} = {expression};"));
    }

    fn variable(&self, node: usize) -> String {
        format!("v{}", self.variables[&node])
    }

    fn scalar(&mut self, position: usize) -> String {
        format!("residue({})", self.word(Word::Scalar(position)))
    }

    /// The expression that reads `word`, which is given a place in the job if it has none.
    fn word(&mut self, word: Word) -> String {
        let position = self.words.iter().position(|&known| known == word).unwrap_or_else(|| {
            self.words.push(word);
            self.words.len() - 1
        });
        format!("WORD(job, {})", position + 2)
    }

    fn line(&mut self, statement: std::fmt::Arguments<'_>) {
        writeln!(self.body, "    {statement}").expect("a string takes any text");
    }
}

fn begin_function(body: &str, value: &str) -> String {
    format!("INLINE Residue begin(Job job, Prime p, u32 i) {{\n{body}    return {value};\n}}\n")
}

fn finish_function(body: &str) -> String {
    format!("INLINE void finish(Job job, Prime p, u32 i, Residue x) {{\n{body}}}\n")
}
