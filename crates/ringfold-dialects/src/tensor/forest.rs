//! The operands of `tree_ensemble`, read as trees.

use ringfold_ir::{Error, ErrorKind, Result, Tensor};

/// The numbers in each row of `nodes`.
pub const NODE_WIDTH: usize = 5;

/// Where a root or a branch leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Child {
    /// To the split in this row of `nodes`.
    Split(usize),
    /// To this row of `leaves`.
    Leaf(usize),
}

impl Child {
    /// How `roots` and `nodes` write it: a split as its row, and a leaf as -1 less its row.
    pub fn number(self) -> f64 {
        match self {
            Self::Split(row) => row as f64,
            Self::Leaf(row) => -1.0 - row as f64,
        }
    }
}

/// One row of `nodes`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Split {
    /// The position of the feature that it tests.
    pub feature: usize,
    /// The greatest value that goes left.
    pub threshold: f64,
    /// The left one and the right one.
    pub children: [Child; 2],
    /// Whether NaN goes left.
    pub missing_goes_left: bool,
}

impl Split {
    /// Whether a feature of this `value` goes left.
    pub fn goes_left(&self, value: f64) -> bool {
        if value.is_nan() { self.missing_goes_left } else { value <= self.threshold }
    }

    /// Its row.
    pub fn numbers(&self) -> [f64; NODE_WIDTH] {
        let [left, right] = self.children.map(Child::number);
        [self.feature as f64, self.threshold, left, right, self.missing_goes_left.into()]
    }
}

/// The trees of one ensemble. Each row is checked when it is read.
pub struct Forest<'a> {
    features: usize,
    roots: &'a Tensor,
    nodes: &'a Tensor,
    leaves: &'a Tensor,
}

fn damaged(what: String) -> Error {
    Error::new(ErrorKind::Input, format!("the trees are damaged: {what}"))
}

impl<'a> Forest<'a> {
    /// For rows of so many `features`. The other operands have the shapes that the operation asks for.
    pub fn new(features: usize, [roots, nodes, leaves]: [&'a Tensor; 3]) -> Self {
        Self { features, roots, nodes, leaves }
    }

    /// A split must lie at `first` or later, so that every path ends.
    fn child(&self, number: f64, first: usize) -> Result<Child> {
        let within = |start: usize, end: usize, row: f64| {
            (row.fract() == 0.0 && (start as f64..end as f64).contains(&row))
                .then_some(row as usize)
        };
        let split = within(first, self.nodes.shape()[0], number).map(Child::Split);
        let child = split.or(within(0, self.leaves.shape()[0], -1.0 - number).map(Child::Leaf));
        child.ok_or_else(|| damaged(format!("{number} is no leaf, and no split from {first} on")))
    }

    /// The root of each tree.
    pub fn roots(&self) -> impl Iterator<Item = Result<Child>> {
        self.roots.iter().map(|&number| self.child(number, 0))
    }

    /// The split in `row`.
    pub fn split(&self, row: usize) -> Result<Split> {
        let [feature, threshold, left, right, missing] =
            std::array::from_fn(|at| self.nodes[[row, at]]);
        let is_feature = feature.fract() == 0.0 && (0.0..self.features as f64).contains(&feature);
        if !is_feature || threshold.is_nan() {
            let features = self.features;
            return Err(damaged(format!(
                "{feature} <= {threshold} is no test of {features} features"
            )));
        }
        let children = [self.child(left, row + 1)?, self.child(right, row + 1)?];
        Ok(Split {
            feature: feature as usize,
            threshold,
            children,
            missing_goes_left: missing != 0.0,
        })
    }

    /// The values of the leaf in `row`.
    pub fn leaf(&self, row: usize) -> impl Iterator<Item = f64> {
        (0..self.leaves.shape()[1]).map(move |at| self.leaves[[row, at]])
    }

    /// For each row of the flat `features`, the sum of the leaves that it reaches.
    pub(crate) fn sums(&self, features: &[f64]) -> Result<Vec<f64>> {
        let mut all = Vec::new();
        for row in features.chunks(self.features) {
            let mut sums = vec![0.0; self.leaves.shape()[1]];
            for root in self.roots() {
                let mut at = root?;
                let leaf = loop {
                    let split = match at {
                        Child::Split(own) => self.split(own)?,
                        Child::Leaf(own) => break own,
                    };
                    at = split.children[usize::from(!split.goes_left(row[split.feature]))];
                };
                sums.iter_mut().zip(self.leaf(leaf)).for_each(|(sum, value)| *sum += value);
            }
            all.extend(sums);
        }
        Ok(all)
    }
}
