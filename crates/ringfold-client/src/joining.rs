//! How requests that each hold some of the arguments make whole calls.
//!
//! Every argument comes from exactly one request. The requests have equally many calls, or one, which then serves every
//! call: the spare lanes of its ciphertexts repeat it.

use ringfold_ckks::Engine;
use ringfold_ir::{Counted, Result, Tensor};

use crate::encrypted::{Part, Presentation};
use crate::selection::refusal;
use crate::{ClientPlan, Encrypted};

/// What a request says of itself, without its ciphertexts.
#[derive(Clone, Copy)]
pub struct Outline<'a> {
    /// The positions of its arguments, unless it has all.
    pub given: Option<&'a [usize]>,
    /// The number of its calls.
    pub calls: usize,
    pub(crate) presentation: Presentation,
}

/// The calls that some requests make together.
pub struct Joining {
    /// Their number.
    pub calls: usize,
    /// How their results are given back.
    pub presentation: Presentation,
    /// For each feed, the request that has it and its position there.
    places: Vec<Option<(usize, usize)>>,
    /// The arguments that no request has.
    missing: Vec<usize>,
}

impl Joining {
    /// Refuses `requests` that have an argument twice, or unequally many calls. Some arguments may still be missing.
    pub fn new(plan: &ClientPlan, requests: &[Outline<'_>]) -> Result<Self> {
        let (all, mut calls) = (Vec::from_iter(0..plan.inputs.len()), None::<(usize, &[usize])>);
        let (mut places, mut is_given) = (vec![None; plan.depths.len()], vec![false; all.len()]);
        for (request, outline) in requests.iter().enumerate() {
            for (position, feed) in plan.feeds_of(outline.given)?.into_iter().enumerate() {
                places[feed] = Some((request, position));
            }
            let given = outline.given.unwrap_or(&all);
            if let Some(&at) = given.iter().find(|&&at| std::mem::replace(&mut is_given[at], true))
            {
                return Err(plan.given_twice(at));
            }
            if outline.calls != 1
                && let Some((count, others)) = calls.replace((outline.calls, given))
                && count != outline.calls
            {
                let [first, second] = [others, given].map(|it| plan.names(it.iter().copied()));
                let (count, own) = (Counted(count, "sample"), outline.calls);
                return Err(refusal(format!("{first} came with {count}, but {second} with {own}"))
                    .note("Arguments need equally many samples, or one that serves all."));
            }
        }
        Ok(Self {
            calls: calls.map_or(1, |(count, _)| count),
            presentation: Presentation {
                has_rows: requests.iter().any(|own| own.presentation.has_rows),
                is_torch: requests.iter().any(|own| own.presentation.is_torch),
            },
            places,
            missing: (0..all.len()).filter(|&at| !is_given[at]).collect(),
        })
    }

    /// As [`Joining::new`], and refuses `requests` that lack an argument too.
    pub fn whole(plan: &ClientPlan, requests: &[Outline<'_>]) -> Result<Self> {
        let joining = Self::new(plan, requests)?;
        if joining.missing.is_empty() && !requests.is_empty() {
            return Ok(joining);
        }
        let names = plan.names(joining.missing);
        Err(refusal(format!("nobody has given a value for {names}")).note(
            "A server takes each argument from a request or, if it is public, from its own caller.",
        ))
    }

    /// The request that has `feed`, if any has.
    pub fn request_of(&self, feed: usize) -> Option<usize> {
        self.places[feed].map(|(request, _)| request)
    }

    /// The arguments of one run, given the `parts` that each request has for it.
    pub fn run<'a>(&self, parts: impl Fn(usize) -> &'a [Part]) -> Vec<Part> {
        self.places.iter().flatten().map(|&(request, at)| parts(request)[at].clone()).collect()
    }
}

impl Encrypted {
    /// A request for the public argument `name`, with a value for each call. One value serves every call of the
    /// requests that it is run with.
    ///
    /// If any is out of bounds, the error's cause is a [`Refused`](crate::Refused) that names all such.
    pub fn public(plan: &ClientPlan, name: &str, values: &[Tensor]) -> Result<Self> {
        let plan = plan.only(&[name])?;
        if plan.packing.feeds.iter().any(|feed| feed.tile.is_some()) {
            return Err(refusal(format!("the model takes {name:?} encrypted"))
                .note("Have a client encrypt it, or declare it public when you compile."));
        }
        let calls = Vec::from_iter(values.iter().map(|value| vec![value.clone()]));
        plan.check_calls(&calls)?;
        let run = |batch| plan.packing.pack(batch).into_iter().map(Part::Public).collect();
        Ok(Self {
            model_id: plan.model_id,
            engine: Engine::shared(plan.parameters()),
            are_results: false,
            given: plan.given.clone(),
            calls: calls.len(),
            presentation: Presentation { has_rows: calls.len() != 1, is_torch: false },
            runs: calls.chunks(plan.packing.lanes).map(run).collect(),
            compactions: Vec::new(),
            custody: Default::default(),
        })
    }

    /// What it says of itself.
    #[doc(hidden)]
    pub fn outline(&self) -> Outline<'_> {
        Outline { given: self.given.as_deref(), calls: self.calls, presentation: self.presentation }
    }
}
