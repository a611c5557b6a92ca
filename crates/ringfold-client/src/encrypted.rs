//! What travels between client and server: the ciphertexts of some calls, tied to one model.

use std::fmt;
use std::ops::Range;

use ringfold_ckks::{Ciphertext, Compaction, Engine, Identity, Parameters, scales_match};
use ringfold_files::{
    Hex, Kind, OnDevice, Reader, StoredParameters, ValueRecord, Writer, engine_for,
};
use ringfold_ir::{Error, ErrorKind, Result, Tensor};
use ringfold_sync::threads::try_map;
use serde::{Deserialize, Serialize};

use crate::client::KeyCustody;
use crate::{ClientPlan, Joining};

/// One argument or result of the packed program.
#[derive(Clone)]
pub enum Part {
    /// A secret one.
    Secret(Ciphertext),
    /// One that travels in the clear.
    Public(Tensor),
}

impl Part {
    /// Its ciphertext, if it has one.
    pub fn secret(&self) -> Option<&Ciphertext> {
        match self {
            Self::Secret(ciphertext) => Some(ciphertext),
            Self::Public(_) => None,
        }
    }
}

/// How the caller gave the arguments, so that the results can be given back alike. The server only copies it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Presentation {
    /// They were the rows of a batch, and not one call.
    pub has_rows: bool,
    /// They were PyTorch tensors.
    pub is_torch: bool,
}

/// The encrypted arguments, or the encrypted results, of one or more calls. It is [`Stored`](ringfold_files::Stored).
#[derive(Clone)]
pub struct Encrypted {
    pub(crate) model_id: Identity,
    /// That of the device which holds the ciphertexts.
    pub(crate) engine: Engine,
    pub(crate) are_results: bool,
    /// The positions of its arguments, unless it has all. Its runs have only the parts that come with those.
    pub(crate) given: Option<Vec<usize>>,
    #[doc(hidden)]
    pub calls: usize,
    pub(crate) presentation: Presentation,
    /// For each run of the program, its arguments or results.
    #[doc(hidden)]
    pub runs: Vec<Vec<Part>>,
    /// What a file holds of each part of a run. It holds all of those that have none.
    pub(crate) compactions: Vec<Option<Compaction>>,
    /// That of the client which made these arguments in this process.
    pub(crate) custody: KeyCustody,
}

impl Encrypted {
    /// The number of calls.
    pub fn calls(&self) -> usize {
        self.calls
    }

    /// Whether these are a server's results, and not a client's arguments.
    pub fn are_results(&self) -> bool {
        self.are_results
    }

    /// The [identity](ClientPlan::model_id) of the model that they belong to.
    pub fn model_id(&self) -> Identity {
        self.model_id
    }

    /// The parameters.
    pub fn parameters(&self) -> &Parameters {
        self.engine.parameters()
    }

    /// Every ciphertext, run after run.
    pub fn ciphertexts(&self) -> impl Iterator<Item = &Ciphertext> {
        self.runs.iter().flatten().filter_map(Part::secret)
    }

    /// How the arguments were given.
    #[doc(hidden)]
    pub fn presentation(&self) -> Presentation {
        self.presentation
    }

    /// Records how the arguments were given.
    #[must_use]
    #[doc(hidden)]
    pub fn presented(self, has_rows: bool, is_torch: bool) -> Self {
        Self { presentation: Presentation { has_rows, is_torch }, ..self }
    }

    /// The results of the calls of `joining`.
    #[doc(hidden)]
    pub fn results(plan: &ClientPlan, joining: &Joining, runs: Vec<Vec<Part>>) -> Self {
        Self {
            model_id: plan.model_id,
            engine: Engine::shared(plan.parameters()),
            are_results: true,
            given: None,
            calls: joining.calls,
            presentation: joining.presentation,
            runs,
            compactions: plan.compactions.clone(),
            custody: KeyCustody::default(),
        }
    }

    /// Refuses another model's data, arguments in the place of `results` or the reverse, and whatever is not in the
    /// form that `plan` gives them.
    #[doc(hidden)]
    pub fn expect(&self, plan: &ClientPlan, results: bool) -> Result<()> {
        check_model(plan, self.model_id, self.are_results)?;
        let (found, needed) = (name(self.are_results), name(results));
        if self.are_results != results {
            let message = format!("these are encrypted {found}, where {needed} are needed");
            let step = if results { "Evaluate" } else { "Decrypt" };
            return Err(Error::new(ErrorKind::Input, message).note(format!("{step} them instead.")));
        }
        let feeds = plan.feeds_of(self.given.as_deref())?;
        let is_run =
            |run| if results { are_results(plan, run) } else { are_arguments(plan, &feeds, run) };
        if self.parameters() == plan.parameters()
            && self.runs.len() == self.calls.div_ceil(plan.packing.lanes)
            && self.runs.iter().all(|run| is_run(run))
        {
            return Ok(());
        }
        let message = format!("these {found} are not in the model's form");
        Err(Error::new(ErrorKind::Input, message)
            .note("The client file fixes their number, and the scale and the depth of each."))
    }
}

fn name(are_results: bool) -> &'static str {
    if are_results { "results" } else { "arguments" }
}

pub(crate) fn check_model(plan: &ClientPlan, found: Identity, are_results: bool) -> Result<()> {
    let (own, what) = (plan.model_id, name(are_results));
    if own == found {
        return Ok(());
    }
    let message = format!("these {what} belong to another model: {found}, where {own} is in use");
    Err(Error::new(ErrorKind::Input, message).note(match are_results {
        true => plan.advice_on_results_of(found),
        false => "The model and the client file must come from one compilation.".into(),
    }))
}

fn are_arguments(plan: &ClientPlan, feeds: &[usize], run: &[Part]) -> bool {
    let fits = |(part, &feed): (&Part, &usize)| match (part, &plan.packing.feeds[feed].tile) {
        (Part::Secret(ciphertext), Some(_)) => {
            let depth = plan.depths[feed];
            (ciphertext.depth(), ciphertext.scale(), ciphertext.components().len())
                == (depth, plan.parameters().scale(depth), 2)
        }
        (Part::Public(tensor), None) => {
            let input = &plan.inputs[plan.packing.feeds[feed].argument];
            tensor.shape() == input.shape && input.check(tensor).is_ok()
        }
        _ => false,
    };
    run.len() == feeds.len() && run.iter().zip(feeds).all(fits)
}

fn are_results(plan: &ClientPlan, run: &[Part]) -> bool {
    let mut rest = run;
    let all_fit = plan.packing.outputs.iter().all(|output| {
        let parts = rest.split_off(..output.parts());
        match (&output.tiles, parts) {
            (None, Some([Part::Public(tensor)])) => tensor.shape() == output.shape,
            (tiles, parts) => tiles.is_some() && parts.is_some(),
        }
    });
    let is_as_pinned =
        |(index, pinned): (usize, &Option<(usize, f64)>)| match (&run[index], *pinned) {
            (Part::Secret(own), Some((depth, scale))) => {
                let is_compact = plan.compaction(index).is_some_and(|it| it.scale == own.scale());
                own.depth() == depth && (is_compact || scales_match(own.scale(), scale))
            }
            (Part::Public(_), None) => true,
            _ => false,
        };
    all_fit
        && plan
            .results
            .iter()
            .all(|all| run.len() == all.len() && all.iter().enumerate().all(is_as_pinned))
        && matches!((plan.packing.checks.guard, rest), (None, []) | (Some(_), [Part::Secret(_)]))
}

/// The header of a file of ciphertexts.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    /// The model that they belong to.
    pub model_id: Hex<16>,
    /// Its parameters.
    pub parameters: StoredParameters,
    /// Whether they are results, and not arguments.
    pub are_results: bool,
    /// For a request that has only some of the model's arguments, their positions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Vec<usize>>,
    /// The number of calls.
    pub calls: usize,
    /// How those were given.
    pub presentation: Presentation,
    /// A public part has no record.
    pub runs: Vec<Vec<Option<ValueRecord>>>,
    /// For a piece of a job's results, the name that it was written under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub piece: Option<String>,
}

/// The name in such a file of one part of one run.
pub fn tensor_name(run: usize, part: usize) -> String {
    format!("{run}.{part}")
}

impl Description {
    /// Refuses tensors that cannot hold what it describes. It needs no engine.
    pub fn check(&self, reader: &Reader<'_>) -> Result<()> {
        for (run, records) in self.runs.iter().enumerate() {
            for (index, record) in records.iter().enumerate() {
                let name = tensor_name(run, index);
                let is_misplaced = |kept: Compaction| {
                    !self.are_results || kept.is_guest && index + 1 < records.len()
                };
                if record.as_ref().and_then(ValueRecord::compaction).is_some_and(is_misplaced) {
                    return Err(reader.malformed(
                        "only a result is compact, and only the last of a run a guest",
                    ));
                }
                record.iter().try_for_each(|own| own.check(reader, &name, &self.parameters.0))?;
            }
        }
        Ok(())
    }

    /// The file's content, with only the `runs` that are asked for.
    pub fn read(
        &self,
        reader: &Reader<'_>,
        runs: Range<usize>,
        engine: Engine,
    ) -> Result<Encrypted> {
        let read = |run: usize| {
            let mut parts = Vec::new();
            for (index, record) in self.runs[run].iter().enumerate() {
                let (name, host) = (tensor_name(run, index), parts.first().and_then(Part::secret));
                parts.push(match record {
                    Some(own) => Part::Secret(own.ciphertext_beside(host, reader, &name, &engine)?),
                    None => Part::Public(reader.tensor(&name)?),
                });
            }
            Ok::<_, Error>(parts)
        };
        let runs = try_map(runs.collect(), read)?;
        let Self { model_id, are_results, calls, presentation, .. } = *self;
        let (model_id, custody) = (model_id.into(), KeyCustody::default());
        let records = self.runs.iter().take(1).flatten();
        let compactions = records.map(|record| record.as_ref()?.compaction()).collect();
        Ok(Encrypted {
            model_id,
            engine,
            are_results,
            given: self.arguments.clone(),
            calls,
            presentation,
            runs,
            compactions,
            custody,
        })
    }
}

impl Encrypted {
    /// Its file, as the `piece` of a job's results if it is one.
    #[doc(hidden)]
    pub fn writer_as(&self, piece: Option<String>) -> Result<Writer<'_>> {
        let mut writer = Writer::new(Kind::Encrypted);
        let mut runs = vec![Vec::new(); self.runs.len()];
        for (run, parts) in self.runs.iter().enumerate() {
            for (index, part) in parts.iter().enumerate() {
                let name = tensor_name(run, index);
                runs[run].push(match part {
                    Part::Secret(value) => Some(match self.compactions.get(index) {
                        Some(&Some(kept)) => ValueRecord::add_compact(
                            &mut writer,
                            &name,
                            (value, kept),
                            &self.engine,
                        ),
                        _ => ValueRecord::add_ciphertext(&mut writer, &name, value, &self.engine),
                    }),
                    Part::Public(tensor) => {
                        writer.add_tensor(name, tensor);
                        None
                    }
                });
            }
        }
        writer.describe(&Description {
            model_id: self.model_id.into(),
            parameters: StoredParameters(self.parameters().clone()),
            are_results: self.are_results,
            arguments: self.given.clone(),
            calls: self.calls,
            presentation: self.presentation,
            runs,
            piece,
        })?;
        Ok(writer)
    }
}

impl OnDevice for Encrypted {
    const KIND: Kind = Kind::Encrypted;

    fn writer_on(&self, _: Option<&Engine>) -> Result<Writer<'_>> {
        self.writer_as(None)
    }

    fn check_saving_on(&self) -> Result<()> {
        self.custody.check()
    }

    fn read_on(reader: &Reader<'_>, engine: Option<&Engine>) -> Result<Self> {
        let description: Description = reader.description()?;
        description.check(reader)?;
        let engine = engine_for(&description.parameters.0, engine);
        let engine = engine.map_err(|fault| fault.at(reader.place()))?;
        description.read(reader, 0..description.runs.len(), engine)
    }
}

impl fmt::Debug for Encrypted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Encrypted({} calls, {})", self.calls, self.parameters())
    }
}
