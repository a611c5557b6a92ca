//! Trees with any of ONNX's tests, as the operands of `tree_ensemble`.
//!
//! That operation only asks whether `x <= t`. `x < t` is `x <=` the float below `t`, and `>` and `>=` swap the children.
//! A test for equality becomes a feature of its own, which is 1 for the members of a set. A branch that two parents
//! share is written twice, which the allowance pays for.

use std::collections::BTreeMap;

use ringfold_dialects::element::Element;
use ringfold_dialects::tensor::Operation::{Concatenate, Matmul, TreeEnsemble};
use ringfold_dialects::tensor::forest::{Child, NODE_WIDTH, Split};
use ringfold_ir::Result;

use super::encoders::matches;
use crate::invalid;
use crate::terms::{Term, Terms};

/// What writing one split costs of the allowance.
const SPLIT_COST: usize = 16;

/// The test of a branch.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    AtMost,
    Below,
    AtLeast,
    Above,
    Among,
    NotAmong,
}

/// A node with two children.
pub(super) struct Branch {
    pub feature: i64,
    pub mode: Mode,
    /// The threshold, or the members of the set.
    pub values: Vec<f64>,
    pub yes: Child,
    pub no: Child,
    pub nan_is_yes: bool,
}

/// An ensemble as its file has it. Every child is among its branches or its leaves.
pub(super) struct Trees {
    pub roots: Vec<Child>,
    pub branches: Vec<Branch>,
    /// For each, the targets that it adds to, and what it adds.
    pub leaves: Vec<Vec<(usize, f64)>>,
    pub targets: usize,
}

/// For each feature, the sets that it is tested for, each as the bits of its members, with the splits that do so.
type Sets = BTreeMap<usize, BTreeMap<Vec<u64>, Vec<usize>>>;

impl Trees {
    /// The members for which `branch` leads to its `yes`, and where the others go. Exporters write a set as a chain of tests.
    fn members<'a>(&'a self, mut branch: &'a Branch) -> (Vec<f64>, Child) {
        let mut members = Vec::new();
        for _ in &self.branches {
            members.extend(branch.values.iter().filter(|member| !member.is_nan()));
            members.extend((branch.nan_is_yes && branch.mode == Mode::Among).then_some(f64::NAN));
            let Child::Split(next) = branch.no else { break };
            let next = &self.branches[next];
            let is_alike = (next.feature, next.yes) == (branch.feature, branch.yes);
            if !is_alike || [branch.mode, next.mode] != [Mode::Among; 2] {
                break;
            }
            branch = next;
        }
        (members, branch.no)
    }

    /// The sums of the leaves that the rows of `x` reach. If the trees are kept `apart`, each has its own targets.
    pub fn apply(&self, terms: &mut Terms, x: Term, apart: bool) -> Result<Term> {
        let features = terms[x].shape[1];
        // The branch of each split with its tree and its depth, and the source of each leaf with its tree.
        let (mut queue, mut leaves) = (Vec::new(), Vec::new());
        let mut place = |queue: &mut Vec<_>, child, tree: usize, depth: usize| match child {
            Child::Split(branch) => {
                queue.push((branch, tree, depth));
                Child::Split(queue.len() - 1)
            }
            Child::Leaf(leaf) => {
                leaves.push((leaf, tree));
                Child::Leaf(leaves.len() - 1)
            }
        };
        let roots = self.roots.iter().enumerate();
        let roots: Vec<_> = roots.map(|(tree, &root)| place(&mut queue, root, tree, 0)).collect();
        let (mut splits, mut sets) = (Vec::new(), Sets::new());
        while let Some(&(branch, tree, depth)) = queue.get(splits.len()) {
            if depth >= self.branches.len() {
                return Err(invalid(format!("the branches of tree {tree} form a cycle")));
            }
            let branch @ &Branch { feature, mode, yes, no, nan_is_yes, .. } =
                &self.branches[branch];
            let feature =
                usize::try_from(feature).ok().filter(|&own| own < features).ok_or_else(|| {
                    invalid(format!(
                        "tree {tree} tests feature {feature}, but there are {features}"
                    ))
                })?;
            terms.afford(&[SPLIT_COST])?;
            let (threshold, children, missing_goes_left) = match (mode, &branch.values[..]) {
                (Mode::Among | Mode::NotAmong, _) => {
                    let (members, no) = self.members(branch);
                    terms.afford(&[members.len()])?;
                    let mut set: Vec<_> = members.iter().map(|it| (it + 0.0).to_bits()).collect();
                    set.sort_unstable();
                    set.dedup();
                    sets.entry(feature).or_default().entry(set).or_default().push(splits.len());
                    (0.5, if mode == Mode::Among { [no, yes] } else { [yes, no] }, true)
                }
                (Mode::AtMost, &[at]) if !at.is_nan() => (at, [yes, no], nan_is_yes),
                (Mode::Below, &[at]) if !at.is_nan() => (at.next_down(), [yes, no], nan_is_yes),
                (Mode::Above, &[at]) if !at.is_nan() => (at, [no, yes], !nan_is_yes),
                (Mode::AtLeast, &[at]) if !at.is_nan() => (at.next_down(), [no, yes], !nan_is_yes),
                _ => return Err(invalid(format!("tree {tree} has a threshold that is NaN"))),
            };
            let children = children.map(|child| place(&mut queue, child, tree, depth + 1));
            splits.push(Split { feature, threshold, children, missing_goes_left });
        }
        let x = with_sets(terms, x, &sets, &mut splits)?;

        let width = self.targets.saturating_mul(if apart { self.roots.len() } else { 1 });
        let mut values = vec![0.0; terms.afford(&[leaves.len(), width])?];
        for (row, &(leaf, tree)) in leaves.iter().enumerate() {
            let first = row * width + if apart { tree * self.targets } else { 0 };
            terms.afford(&[self.leaves[leaf].len()])?;
            self.leaves[leaf].iter().for_each(|&(target, value)| values[first + target] += value);
        }
        let mut operands = vec![x];
        for (name, shape, numbers) in [
            ("roots", vec![roots.len()], roots.iter().map(|root| root.number()).collect()),
            (
                "nodes",
                vec![splits.len(), NODE_WIDTH],
                splits.iter().flat_map(Split::numbers).collect(),
            ),
            ("leaves", vec![leaves.len(), width], values),
        ] {
            let constant = terms.constant(&shape, Element::Double, numbers)?;
            terms.name(constant, name);
            operands.push(constant);
        }
        terms.apply(TreeEnsemble, &operands)
    }
}

/// `x` with a further feature for each of `sets`, which its `splits` then test.
fn with_sets(terms: &mut Terms, x: Term, sets: &Sets, splits: &mut [Split]) -> Result<Term> {
    let (rows, mut next, mut parts) = (terms[x].shape[0], terms[x].shape[1], vec![x]);
    for (&feature, sets) in sets {
        // There is always a key, since a set may be empty.
        let mut keys: Vec<_> = sets.keys().flatten().copied().collect();
        keys.extend(keys.is_empty().then_some(0));
        keys.sort_unstable();
        keys.dedup();
        let column = terms.slice(x, 1, feature, feature + 1)?;
        let column = terms.reshape(column, &[rows])?;
        let numbers =
            terms.tabulate(&[keys.len()], Element::Double, |at| f64::from_bits(keys[at]))?;
        let flags = matches(terms, column, numbers)?;
        let flags = terms.with_element(flags, terms[x].element)?;
        let all: Vec<_> = sets.keys().collect();
        let holds = terms.tabulate(&[keys.len(), all.len()], terms[x].element, |at| {
            all[at % all.len()].binary_search(&keys[at / all.len()]).is_ok().into()
        })?;
        parts.push(terms.apply(Matmul, &[flags, holds])?);
        for users in sets.values() {
            users.iter().for_each(|&split| splits[split].feature = next);
            next += 1;
        }
    }
    if sets.is_empty() { Ok(x) } else { terms.apply(Concatenate { axis: 1 }, &parts) }
}
