//! The results of one list of samples, gathered from the replies to its requests.

use ringfold_client::service::Terms;
use ringfold_client::{Error, ErrorKind, Refusals, Tensor};
use serde_json::json;
use wasm_bindgen::prelude::wasm_bindgen;

use crate::client::Client;
use crate::fault::Result;
use crate::plan::Plan;

/// The results of samples, with NaN in those that are refused or still to come.
#[wasm_bindgen]
pub struct Results {
    terms: Terms,
    outputs: Vec<Vec<Tensor>>,
    refusals: Refusals,
    /// The samples that were sent, and have no reply yet.
    awaited: std::vec::IntoIter<usize>,
}

#[wasm_bindgen]
impl Results {
    /// For the `count` samples in `values`, of which the [accepted](Plan::accepted) ones were sent, in order.
    /// There are `total` results, which is more where one sample meets many that the server holds.
    #[wasm_bindgen(constructor)]
    pub fn new(plan: &Plan, values: &[f64], count: usize, total: usize) -> Result<Self> {
        let refusals = plan.0.own.out_of_bounds(&plan.calls(values, count)?)?;
        Ok(Self {
            terms: plan.0.clone(),
            outputs: vec![plan.0.own.refused_results(); total],
            awaited: refusals.others(total).into_iter(),
            refusals,
        })
    }

    /// Decrypts the next answer, which must have `count` results after `json_length` bytes of JSON.
    pub fn add(
        &mut self,
        client: &Client,
        body: &[u8],
        json_length: usize,
        count: usize,
    ) -> Result<()> {
        let reply = self.terms.reply(body, json_length, count)?;
        if reply.calls() != count {
            let message = format!("it has the results of {} samples, not {count}", reply.calls());
            return Err(Error::new(ErrorKind::Input, message).into());
        }
        // Unless the key's decryptions are spent, the reply is at fault, as one for another key is.
        let outcomes = client.0.decrypt_each(&reply).map_err(|fault| match fault.kind() {
            ErrorKind::Limit => fault,
            _ => Error::new(ErrorKind::Input, fault.message()),
        })?;
        for (outcome, sample) in outcomes.into_iter().zip(&mut self.awaited) {
            match outcome {
                Ok(outputs) => self.outputs[sample] = outputs,
                Err(reason) => self.refusals.add(sample, reason),
            }
        }
        Ok(())
    }

    /// Every number of every result.
    pub fn values(&self) -> Vec<f64> {
        self.outputs.iter().flatten().flatten().copied().collect()
    }

    /// JSON text: the `refused` samples, a `message` on those, and a classifier's `labels`. Each is the
    /// position of a sample's class, or null where the tolerance leaves it in doubt.
    pub fn verdict(&mut self) -> String {
        let classes = self.terms.own.table().and_then(|table| table.classes.as_ref());
        let labels = self.outputs.iter().filter_map(|outputs| {
            let (classes, scores) = (classes?, Vec::from_iter(outputs.last()?.iter().copied()));
            Some(classes.label(&scores, self.terms.own.tolerance()))
        });
        let refusals = std::mem::take(&mut self.refusals);
        json!({
            "labels": Vec::from_iter(labels),
            "refused": refusals.samples(),
            "message": refusals.into_result(self.outputs.len(), None).err().map(|it| it.to_string()),
        })
        .to_string()
    }
}
