//! A client file: what it says of the model, and which samples it accepts.

use ringfold_client::service::{Offer, Terms, Trust};
use ringfold_client::{Error, ErrorKind, Input, Tensor};
use serde_json::{Value as Json, json};
use wasm_bindgen::prelude::wasm_bindgen;

use crate::fault::Result;

/// A served model whose client file has been accepted.
#[wasm_bindgen]
pub struct Plan(pub(crate) Terms);

#[wasm_bindgen]
impl Plan {
    /// Reads a stranger's client file and `metadata`. They may ask for no clear argument but those in `clear`.
    #[wasm_bindgen(constructor)]
    pub fn new(file: &[u8], metadata: &[u8], clear: Vec<String>, key_bytes: f64) -> Result<Self> {
        // The error's own notes would advise on Python and the command line.
        let refused = |fault: Error| {
            Error::new(fault.kind(), format!("the model is refused: {}", fault.message()))
                .note("The options public and maxKeyBytes say what a server may ask for.")
        };
        let trust = Trust { public: clear, max_key_bytes: key_bytes as u64, ..Trust::default() };
        Ok(Self(Terms::accept(file, Offer::from_metadata(metadata)?, &trust).map_err(refused)?))
    }

    /// Refuses this in the place of an `earlier` plan, if samples or results would mean something else.
    pub fn check_follows(&self, earlier: &Self) -> Result<()> {
        Ok(self.0.check_follows(&earlier.0)?)
    }

    /// JSON text, whose type is `Description` in `js/src/model.ts`.
    pub fn describe(&self) -> String {
        let plan = &self.0.own;
        json!({
            "id": plan.model_id().to_string(),
            "parametersId": plan.parameters().id().to_string(),
            "parameters": plan.parameters().to_string(),
            "inputs": Vec::from_iter(plan.inputs().iter().map(|input| self.describe_input(input))),
            "outputShapes": Vec::from_iter(plan.output_shapes()),
            "table": plan.table(),
            "convention": self.0.plan.convention(),
            "columnNames": plan.convention().and_then(|own| own.get("columns")),
            "tolerance": plan.tolerance(),
            "batchSize": plan.batch_size(),
            "samplesAtOnce": self.0.samples_at_once(),
            "boundSamples": self.0.offer.bound_samples,
            "isFlooded": plan.flooding().is_some(),
            "keyBytes": plan.keys().stored_bytes(),
            "requestBytes": plan.request_bytes(),
            "replyBytes": plan.reply_bytes(),
        })
        .to_string()
    }

    /// The positions of the samples that are within their bounds.
    pub fn accepted(&self, values: &[f64], count: usize) -> Result<Vec<usize>> {
        Ok(self.0.own.out_of_bounds(&self.calls(values, count)?)?.others(count))
    }
}

impl Plan {
    /// JSON has null for an infinite bound.
    fn describe_input(&self, input: &Input) -> Json {
        let Input { name, shape, bounds, columns, is_whole, .. } = input.as_accepted();
        json!({
            "isPublic": self.0.own.public_inputs().any(|public| public.name == name),
            "name": name,
            "shape": shape,
            "isWhole": is_whole,
            "axis": columns.as_ref().map(|own| own.axis),
            "bounds": Vec::from_iter(
                columns.map_or(vec![bounds], |own| own.bounds).iter().map(|it| [it.low, it.high])
            ),
        })
    }

    /// The arguments of the `count` samples in `values`.
    pub(crate) fn calls(&self, mut values: &[f64], count: usize) -> Result<Vec<Vec<Tensor>>> {
        let misfit = || Error::new(ErrorKind::Input, "the samples do not fill the arguments");
        let mut tensor = |Input { shape, .. }: &Input| {
            let own = values.split_off(..shape.iter().product::<usize>()).ok_or_else(misfit)?;
            Ok(Tensor::from_shape_vec(&shape[..], own.to_vec()).map_err(|_| misfit())?)
        };
        (0..count).map(|_| self.0.own.inputs().iter().map(&mut tensor).collect()).collect()
    }
}
