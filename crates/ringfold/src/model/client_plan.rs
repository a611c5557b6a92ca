//! What a client must know of a model. It holds no weight.

use std::sync::Arc;

use ringfold_ckks::{Identity, KeyPlan, Parameters};
use ringfold_compile::analyses::CkksState;
use ringfold_compile::{Calibration, FloodingPlan, Packing, Plan};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Error, ErrorKind, Result, Tensor};

use super::{Input, Refusals};

/// What a client must know of a model. Its file is [`Model::save`](super::Model::save)'s `.client.json`.
#[derive(Clone, Debug)]
pub struct ClientPlan {
    pub(super) model_id: Identity,
    pub(super) keys: KeyPlan,
    pub(super) inputs: Vec<Input>,
    pub(super) packing: Arc<Packing>,
    /// For each argument of the packed program, the depth to encrypt it at.
    pub(super) depths: Vec<usize>,
    pub(super) tolerance: f64,
    pub(super) flooding: Option<FloodingPlan>,
    pub(super) convention: Option<serde_json::Value>,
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
            keys: plan.keys.clone(),
            inputs: (0..names.len()).map(input).collect(),
            packing,
            depths: argument_depths(lowered)?,
            tolerance: calibration.tolerance,
            flooding: FloodingPlan::of(lowered).map(|flooding| *flooding),
            convention: None,
        };
        let model_id = super::model_file::identity(lowered, &anonymous)?;
        Ok(Self { model_id, convention, ..anonymous })
    }

    /// A hash of the model's program, weights and plan. Its encrypted arguments and results carry it.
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

/// The depth of each argument of the entry function; 0 for a public one.
pub(super) fn argument_depths(lowered: &Compilation) -> Result<Vec<usize>> {
    let program = &lowered.program;
    let depth = |&argument| CkksState::of(program.type_of(argument)).depth.unwrap_or(0);
    Ok(program.function_arguments(lowered.entry())?.iter().map(depth).collect())
}
