//! What a client must know of a model. It holds no weight.

use std::path::PathBuf;
use std::sync::Arc;

use ringfold_ckks::{Identity, KeyPlan, Parameters};
use ringfold_compile::analyses::CkksState;
use ringfold_compile::{Calibration, Plan};
use ringfold_dialects::is_secret;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Error, ErrorKind, Result, Tensor, Value};
use ringfold_plan::{Checks, FloodingPlan, Packing};
use ringfold_runtime::ckks_error;

use super::{Input, Refusals};

/// What a client must know of a model. Its file is [`Model::save`](super::Model::save)'s `.client.json`.
#[derive(Clone, Debug)]
pub struct ClientPlan {
    pub(super) model_id: Identity,
    /// A hash of the program, the weights and the plan, by which ranks agree. It confirms a guess of the weights, so no
    /// client file has it: there it is `model_id`.
    pub(super) model_hash: Identity,
    pub(super) keys: KeyPlan,
    pub(super) inputs: Vec<Input>,
    pub(super) packing: Arc<Packing>,
    /// For each argument of the packed program, the depth to encrypt it at.
    pub(super) depths: Vec<usize>,
    /// For each result of the packed program, its depth and its scale unless it is public. Old client files have none.
    pub(super) results: Option<Vec<Option<(usize, f64)>>>,
    pub(super) tolerance: f64,
    pub(super) flooding: Option<FloodingPlan>,
    pub(super) convention: Option<serde_json::Value>,
    /// Whether its holder has the model itself, and so need not take a client file's word.
    pub(super) is_from_model: bool,
    /// The arguments that its holder lets travel in the clear.
    pub(super) named_public: Vec<String>,
    /// The file that it was read from.
    pub(super) path: Option<PathBuf>,
}

impl ClientPlan {
    pub(super) fn new(
        lowered: &Compilation,
        calibration: &Calibration,
        packing: Arc<Packing>,
        plan: &Plan,
        convention: Option<serde_json::Value>,
    ) -> Result<Self> {
        let Calibration { names, examples, bounds, columns, .. } = calibration;
        let input = |index: usize| {
            let shape = examples[0][index].shape().to_vec();
            Input::new(names[index].clone(), shape, bounds[index], columns[index].clone())
        };
        let anonymous = Self {
            model_id: Identity::from_bytes([0; 16]),
            model_hash: Identity::from_bytes([0; 16]),
            keys: plan.keys.clone(),
            inputs: (0..names.len()).map(input).collect(),
            packing,
            depths: argument_depths(lowered)?,
            results: result_states(lowered),
            tolerance: calibration.tolerance,
            flooding: FloodingPlan::of(lowered).map(|flooding| *flooding),
            convention: None,
            is_from_model: true,
            named_public: Vec::new(),
            path: None,
        };
        let model_hash = super::model_file::content_hash(lowered, &anonymous)?;
        let salt = ringfold_ckks::Engine::fresh_seed().map_err(ckks_error)?;
        let salted = *blake3::keyed_hash(&salt, &model_hash.to_bytes()).as_bytes();
        let model_id = Identity::from_bytes(std::array::from_fn(|index| salted[index]));
        Ok(Self { model_id, model_hash, convention, ..anonymous })
    }

    /// This plan, with leave to send the arguments of these `names` in the clear where the model takes them so.
    ///
    /// A client file comes from the server, so a plan that was read from one encrypts nothing until each of its
    /// [public inputs](ClientPlan::public_inputs) is named here. A [model's own](super::Model::client_plan) needs no leave.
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
    pub(crate) fn check_public(&self) -> Result<()> {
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

    /// The arguments of the model.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The arguments that are not encrypted, and that the server therefore sees.
    pub fn public_inputs(&self) -> impl Iterator<Item = &Input> {
        let feeds = self.packing.feeds.iter().filter(|feed| feed.table.is_none());
        feeds.map(|feed| &self.inputs[feed.argument])
    }

    /// The shape of each result.
    pub fn output_shapes(&self) -> impl Iterator<Item = &[usize]> {
        self.packing.outputs.iter().map(|output| &output.shape[..])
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
        Checks::grid(self.tolerance)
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
    pub(super) fn refused_results(&self) -> Vec<Tensor> {
        self.output_shapes().map(|shape| Tensor::from_elem(shape, f64::NAN)).collect()
    }

    /// The noise flooding, if the model was compiled with it.
    pub fn flooding(&self) -> Option<&FloodingPlan> {
        self.flooding.as_ref()
    }

    /// What [`Options::with_convention`](super::Options::with_convention) was given.
    #[doc(hidden)]
    pub fn convention(&self) -> Option<&serde_json::Value> {
        self.convention.as_ref()
    }

    /// Refuses arguments of another number or shape than the model's.
    pub(super) fn check_shapes(&self, arguments: &[Tensor]) -> Result<()> {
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
        Error::all(checked.filter_map(Result::err))
    }

    /// The calls that hold a value outside its bounds. A wrong shape is an error of the whole request.
    pub(crate) fn out_of_bounds(&self, calls: &[Vec<Tensor>]) -> Result<Refusals> {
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

/// What the entry function returns, if it is one block.
pub(super) fn returned(lowered: &Compilation) -> Option<&[Value]> {
    let program = &lowered.program;
    Some(program.last_op(program.single_block(lowered.entry()).ok()?)?.operands())
}

/// The depth and the scale of each result of the entry function that is secret, if their types record them.
pub(super) fn result_states(lowered: &Compilation) -> Option<Vec<Option<(usize, f64)>>> {
    let state = |&result: &Value| {
        let ty = lowered.program.type_of(result);
        let CkksState { depth, scale, .. } = CkksState::of(ty);
        if is_secret(ty) { depth.zip(scale).map(Some) } else { Some(None) }
    };
    returned(lowered)?.iter().map(state).collect()
}

/// The depth of each argument of the entry function; 0 for a public one.
pub(super) fn argument_depths(lowered: &Compilation) -> Result<Vec<usize>> {
    let program = &lowered.program;
    let depth = |&argument| CkksState::of(program.type_of(argument)).depth.unwrap_or(0);
    Ok(program.function_arguments(lowered.entry())?.iter().map(depth).collect())
}
