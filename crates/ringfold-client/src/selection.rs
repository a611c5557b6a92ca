//! The plan for some of a model's arguments, with which one party gives those apart from the others.

use std::sync::Arc;

use ringfold_dialects::table::Table;
use ringfold_ir::{Error, ErrorKind, Result};
use ringfold_plan::{Feed, Packing};
use serde_json::json;

use crate::ClientPlan;
use crate::parts::Prologue;

impl ClientPlan {
    /// The plan whose calls have only the arguments of these `names`, in this order. It serves to check and encrypt them.
    #[doc(hidden)]
    pub fn only(&self, names: &[impl AsRef<str>]) -> Result<Self> {
        let position = |name: &str| {
            self.inputs.iter().position(|input| input.name == name).ok_or_else(|| {
                let known = self.names(0..self.inputs.len());
                refusal(format!("{name:?} is no argument of the model, which takes {known}"))
            })
        };
        let given = names.iter().map(|name| position(name.as_ref())).collect::<Result<Vec<_>>>()?;
        let (results, feeds) = (self.prologue_results(&given)?, self.feeds_of(Some(&given))?);
        // A feed is made from an argument, or from a result of the prologue, which counts on from those.
        let sources = given.iter().copied().chain(results.iter().map(|at| self.inputs.len() + at));
        let sources = Vec::from_iter(sources);
        let renumbered = |&feed: &usize| {
            let Feed { argument, tile } = self.packing.feeds[feed].clone();
            let argument = sources.iter().position(|&source| source == argument);
            Feed { argument: argument.expect("the feed was chosen by its source"), tile }
        };
        let prologue = self.prologue.as_ref().filter(|_| !results.is_empty()).map(|whole| {
            Ok::<_, Error>(Prologue {
                function: whole.function.only(&given, &results)?,
                bounds: results.iter().map(|&result| whole.bounds[result]).collect(),
            })
        });
        let names = self.convention().and_then(|own| own.get("columns")?.as_array());
        Ok(Self {
            inputs: given.iter().map(|&at| self.inputs[at].clone()).collect(),
            packing: Arc::new(Packing {
                feeds: feeds.iter().map(renumbered).collect(),
                ..(*self.packing).clone()
            }),
            depths: feeds.iter().map(|&feed| self.depths[feed]).collect(),
            prologue: prologue.transpose()?,
            table: self.table.as_ref().and_then(|table| {
                Some(Table { columns: self.columns_of(&given, &table.columns)?, ..table.clone() })
            }),
            convention: names
                .and_then(|names| self.columns_of(&given, names))
                .map(|names| json!({ "columns": names })),
            given: (given.len() < self.inputs.len()).then_some(given),
            ..self.clone()
        })
    }

    /// The positions of the feeds that come with the arguments at `given`, or with all.
    pub(crate) fn feeds_of(&self, given: Option<&[usize]>) -> Result<Vec<usize>> {
        let feeds = 0..self.packing.feeds.len();
        let Some(given) = given else { return Ok(feeds.collect()) };
        let (mut is_given, results) = (self.marks(given)?, self.prologue_results(given)?);
        is_given
            .resize(is_given.len() + self.prologue().map_or(0, |it| it.result_shapes.len()), false);
        results.iter().for_each(|result| is_given[self.inputs.len() + result] = true);
        Ok(feeds.filter(|&feed| is_given[self.packing.feeds[feed].argument]).collect())
    }

    /// The arguments at these `positions`, for a message.
    pub(crate) fn names(&self, positions: impl IntoIterator<Item = usize>) -> String {
        let names = positions.into_iter().map(|at| format!("{:?}", self.inputs[at].name));
        Vec::from_iter(names).join(", ")
    }

    /// For each argument, whether it is among `given`, which may come from a file.
    fn marks(&self, given: &[usize]) -> Result<Vec<bool>> {
        let mut marks = vec![false; self.inputs.len()];
        for &at in given {
            let absent = || refusal(format!("the model has no argument at position {at}"));
            if std::mem::replace(marks.get_mut(at).ok_or_else(absent)?, true) {
                return Err(self.given_twice(at));
            }
        }
        if given.is_empty() { Err(refusal("no argument is named".into())) } else { Ok(marks) }
    }

    pub(crate) fn given_twice(&self, position: usize) -> Error {
        refusal(format!("the argument {} is given twice", self.names([position])))
    }

    /// The results of the prologue that follow from `given`. One that needs no argument goes with the first.
    fn prologue_results(&self, given: &[usize]) -> Result<Vec<usize>> {
        let marks = self.marks(given)?;
        let Some(prologue) = self.prologue() else { return Ok(Vec::new()) };
        let (own, other) = (prologue.reads(|at| marks[at]), prologue.reads(|at| !marks[at]));
        if let Some(shared) = (0..own.len()).find(|&result| own[result] && other[result]) {
            let names = self.names(prologue.arguments_of(shared));
            let message = format!("the arguments {names} must be encrypted together");
            return Err(refusal(message).note(
                "The client computes one value from them before it encrypts. Without the pass cut-client-parts, the server does that.",
            ));
        }
        Ok((0..own.len()).filter(|&result| own[result] || !other[result] && marks[0]).collect())
    }

    /// Those of `columns` that hold the arguments at `given`, if there is one for each element of each argument.
    fn columns_of<T: Clone>(&self, given: &[usize], mut columns: &[T]) -> Option<Vec<T>> {
        let each =
            self.inputs.iter().map(|it| columns.split_off(..it.shape.iter().product::<usize>()));
        let each = each.collect::<Option<Vec<_>>>()?;
        Some(given.iter().flat_map(|&at| each[at].iter().cloned()).collect())
    }
}

pub(crate) fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Input, message)
}
