//! What a client must know of a model. It holds no weight that was not shared.

use std::path::PathBuf;
use std::sync::Arc;

use ringfold_ckks::rns::Basis;
use ringfold_ckks::{Compaction, Identity, KeyPlan, Parameters};
use ringfold_dialects::table::Table;
use ringfold_ir::{Error, ErrorKind, Result, Tensor};
use ringfold_plan::{Checks, FloodingPlan, Packing};

use crate::parts::{Epilogue, Prologue};
use crate::{Input, Refusals};

/// What a client must know of a model. Its file is the `.client.json` that is saved beside the model.
#[derive(Clone, Debug)]
pub struct ClientPlan {
    pub(crate) model_id: Identity,
    pub(crate) keys: KeyPlan,
    pub(crate) inputs: Vec<Input>,
    pub(crate) packing: Arc<Packing>,
    /// For each argument of the packed program, the depth to encrypt it at.
    pub(crate) depths: Vec<usize>,
    /// For each result of the packed program, its depth and its scale unless it is public. Old client files have none.
    pub(crate) results: Option<Vec<Option<(usize, f64)>>>,
    /// For each of those results, what a reply holds of it. They are sent whole if there are none.
    pub(crate) compactions: Vec<Option<Compaction>>,
    pub(crate) prologue: Option<Prologue>,
    pub(crate) epilogue: Option<Epilogue>,
    pub(crate) tolerance: f64,
    /// That of the results of the server's part.
    pub(crate) server_tolerance: f64,
    pub(crate) flooding: Option<FloodingPlan>,
    pub(crate) table: Option<Table>,
    pub(crate) convention: Option<serde_json::Value>,
    /// Whether its holder has the model itself, and so need not take a client file's word.
    pub(crate) is_from_model: bool,
    /// The arguments that its holder lets travel in the clear.
    pub(crate) named_public: Vec<String>,
    /// The file that it was read from.
    pub(crate) path: Option<PathBuf>,
    /// If it is for [only](ClientPlan::only) some of the model's arguments, their positions among all.
    pub(crate) given: Option<Vec<usize>>,
}

impl ClientPlan {
    /// This plan, with permission to send the arguments of these `names` in the clear where the model takes them so.
    ///
    /// A client file comes from the server, so a plan that was read from one encrypts nothing until each of its
    /// [public inputs](ClientPlan::public_inputs) is named here. A model's own needs no permission.
    pub fn with_public(
        mut self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self> {
        self.named_public.extend(names.into_iter().map(Into::into));
        let known = Vec::from_iter(self.inputs.iter().map(|input| &input.name));
        let Some(stray) = self.named_public.iter().find(|name| !known.contains(name)) else {
            return Ok(self);
        };
        let message =
            format!("{stray:?} is named as public, but the model's arguments are {known:?}");
        Err(Error::new(ErrorKind::Input, message))
    }

    /// Refuses a client file that would have an argument sent in the clear which the caller has not named.
    #[doc(hidden)]
    pub fn check_public(&self) -> Result<()> {
        let public = self.public_inputs().map(|input| &input.name);
        let unnamed = Vec::from_iter(public.filter(|name| !self.named_public.contains(name)));
        let Some(first) = unnamed.first().filter(|_| !self.is_from_model) else { return Ok(()) };
        let message = format!(
            "the client file would have the arguments {unnamed:?} sent to the server in the clear, and you have not named them as public"
        );
        Err(Error::new(ErrorKind::Input, message).note(format!(
            "If the server may see them, name each: public={unnamed:?} in Python, --public {first:?} on the command line, or ClientPlan::with_public in Rust."
        )))
    }

    /// The name of one compilation, which its encrypted arguments and results carry. It is a hash with a salt that is
    /// not kept, so it says nothing of the weights, and compiling the same source again gives another.
    pub fn model_id(&self) -> Identity {
        self.model_id
    }

    /// The parameters.
    pub fn parameters(&self) -> &Parameters {
        self.keys.parameters()
    }

    /// The evaluation keys that a server needs.
    pub fn keys(&self) -> &KeyPlan {
        &self.keys
    }

    /// How tensors lie in the slots.
    #[doc(hidden)]
    pub fn packing(&self) -> &Packing {
        &self.packing
    }

    /// The arguments of the model.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The arguments that are not encrypted, and that the server therefore sees.
    pub fn public_inputs(&self) -> impl Iterator<Item = &Input> {
        let feeds = self.packing.feeds.iter().filter(|feed| feed.tile.is_none());
        feeds.map(|feed| &self.inputs[feed.argument])
    }

    /// The columns and the classes, if the source is a model of a table.
    pub fn table(&self) -> Option<&Table> {
        self.table.as_ref()
    }

    /// This plan with `table`, which must fit its arguments and its last result.
    pub(crate) fn with_table(mut self, table: Option<Table>) -> Result<Self, &'static str> {
        let Some(table) = table else { return Ok(self) };
        let size = |shape: &[usize]| shape.iter().product::<usize>();
        let (mut rest, misfit) = (&table.columns[..], "its columns do not fit its arguments");
        for input in &mut self.inputs {
            input.cells = rest.split_off(..size(&input.shape)).ok_or(misfit)?.to_vec();
        }
        if !rest.is_empty() {
            return Err(misfit);
        }
        let last = self.output_shapes().last().map_or(0, size);
        let is_name =
            |name: &serde_json::Value| name.is_string() || name.is_number() || name.is_boolean();
        match &table.classes {
            Some(own)
                if last == 0
                    || !last.is_multiple_of(own.width())
                    || !own.names.iter().all(is_name) =>
            {
                Err("its classes do not fit its last result")
            }
            _ => Ok(Self { table: Some(table), ..self }),
        }
    }

    /// The shape of each result.
    pub fn output_shapes(&self) -> impl Iterator<Item = &[usize]> {
        let own = self.packing.outputs.iter().filter(|_| self.epilogue.is_none());
        let later = self.epilogue().into_iter().flat_map(|epilogue| &epilogue.result_shapes);
        own.map(|output| &output.shape).chain(later).map(Vec::as_slice)
    }

    /// The samples that share the ciphertexts of one run.
    pub fn batch_size(&self) -> usize {
        self.packing.lanes
    }

    /// The largest absolute error of any output.
    pub fn tolerance(&self) -> f64 {
        self.tolerance
    }

    /// The step to which a client rounds its results: the largest power of two within an eighth of the tolerance.
    pub fn grid(&self) -> f64 {
        Checks::grid(if self.epilogue.is_some() { self.tolerance } else { self.server_tolerance })
    }

    /// The bytes of a client's encrypted arguments for one run, without the file's header.
    pub fn request_bytes(&self) -> u64 {
        let bytes = |(feed, &depth): (&ringfold_plan::Feed, _)| match feed.tile {
            Some(_) => self.parameters().packed_bytes(depth, Basis::Q),
            None => size_of::<f64>() * self.inputs[feed.argument].shape.iter().product::<usize>(),
        };
        self.packing.feeds.iter().zip(&self.depths).map(bytes).sum::<usize>() as u64
    }

    /// The same of its results. It is 0 for a client file that does not state their levels.
    pub fn reply_bytes(&self) -> u64 {
        let mut owners = self.packing.owners();
        let bytes = |(part, state): (usize, &Option<(usize, f64)>)| match (
            owners.next(),
            state,
            self.compaction(part),
        ) {
            (_, _, Some(compaction)) => compaction.bytes(self.parameters()),
            (_, Some((depth, _)), _) => 2 * self.parameters().packed_bytes(*depth, Basis::Q),
            (owner, ..) => {
                owner.map_or(0, |own| size_of::<f64>() * own.shape.iter().product::<usize>())
            }
        };
        self.results.iter().flatten().enumerate().map(bytes).sum::<usize>() as u64
    }

    /// What a reply holds of this `part` of a run's results, unless it holds all.
    #[doc(hidden)]
    pub fn compaction(&self, part: usize) -> Option<Compaction> {
        self.compactions.get(part).copied().flatten()
    }

    /// The largest size of a result that a client accepts, if the plan states one.
    pub fn result_limit(&self) -> Option<f64> {
        Some(self.packing.checks.limit).filter(|limit| limit.is_finite())
    }

    /// Whether the results of each run end with a guard: a ciphertext that shows the client which samples to refuse.
    pub fn has_guard(&self) -> bool {
        self.packing.checks.guard.is_some()
    }

    /// What stands in the place of a refused sample's results.
    #[doc(hidden)]
    pub fn refused_results(&self) -> Vec<Tensor> {
        self.output_shapes().map(|shape| Tensor::from_elem(shape, f64::NAN)).collect()
    }

    /// The noise flooding, if the model was compiled with it.
    pub fn flooding(&self) -> Option<&FloodingPlan> {
        self.flooding.as_ref()
    }

    /// What `Options::with_convention` was given.
    #[doc(hidden)]
    pub fn convention(&self) -> Option<&serde_json::Value> {
        self.convention.as_ref()
    }

    /// Refuses arguments of another number or shape than the model's.
    #[doc(hidden)]
    pub fn check_shapes(&self, arguments: &[Tensor]) -> Result<()> {
        if arguments.len() != self.inputs.len() {
            let names: Vec<_> = self.inputs.iter().map(|input| &*input.name).collect();
            let message = format!(
                "the model takes {} arguments ({}), and was given {}",
                names.len(),
                names.join(", "),
                arguments.len()
            );
            return Err(Error::new(ErrorKind::Input, message));
        }
        let misfits = self
            .inputs
            .iter()
            .zip(arguments)
            .filter(|(input, tensor)| input.shape != tensor.shape());
        Error::all(misfits.map(|(Input { name, shape, .. }, tensor)| {
            Error::new(
                ErrorKind::Input,
                format!(
                    "{name} has the shape {:?}, but the model was compiled for {shape:?}",
                    tensor.shape()
                ),
            )
        }))
    }

    /// Refuses a call with a wrong shape, a NaN, an infinity or a value outside its bounds.
    pub fn check(&self, arguments: &[Tensor]) -> Result<()> {
        self.check_shapes(arguments)?;
        let checked = self.inputs.iter().zip(arguments).map(|(input, tensor)| input.check(tensor));
        Error::all(checked.filter_map(Result::err))?;
        self.prepared(arguments).map(drop)
    }

    /// Refuses `calls` that cannot go into one request.
    pub(crate) fn check_calls(&self, calls: &[Vec<Tensor>]) -> Result<()> {
        self.out_of_bounds(calls)?.into_result(calls.len(), None)
    }

    /// The calls that hold a value outside its bounds. A wrong shape is an error of the whole request.
    #[doc(hidden)]
    pub fn out_of_bounds(&self, calls: &[Vec<Tensor>]) -> Result<Refusals> {
        let mut refusals = Refusals::default();
        for (sample, call) in calls.iter().enumerate() {
            match self.check(call) {
                Ok(()) => {}
                Err(reason) if reason.kind() == ErrorKind::Range => refusals.add(sample, reason),
                Err(fault) if calls.len() == 1 => return Err(fault),
                Err(fault) => {
                    return Err(fault.note(format!("This is sample {sample}, counted from 0.")));
                }
            }
        }
        Ok(refusals)
    }
}
