//! What a client computes itself: a prologue before it encrypts, and an epilogue after it decrypts.

use std::borrow::Cow;

use ringfold_dialects::Interval;
use ringfold_ir::{Error, ErrorKind, Figure, Result, Tensor};
use ringfold_plan::Checks;

use crate::refused::CHECK_VALUES;
use crate::{ClearFunction, ClientPlan};

/// A function of a call, whose results are encrypted with it.
#[derive(Clone, Debug)]
pub(crate) struct Prologue {
    pub(crate) function: ClearFunction,
    /// The values that each result may take.
    pub(crate) bounds: Vec<Interval>,
}

/// A function of the decrypted results, which gives the model's.
#[derive(Clone, Debug)]
pub(crate) struct Epilogue {
    pub(crate) function: ClearFunction,
    /// The values of each argument for which the tolerance holds.
    pub(crate) bounds: Vec<Interval>,
}

/// Refuses the first element of `tensors` that lies outside its `bounds`.
fn check(tensors: &[Tensor], bounds: &[Interval], what: &str) -> Result<()> {
    for (tensor, bounds) in tensors.iter().zip(bounds) {
        if let Some(&value) = tensor.iter().find(|&&value| !bounds.contains(value)) {
            let message =
                format!("{what} is {}, outside the planned range {bounds}", Figure(value));
            return Err(Error::new(ErrorKind::Range, message).note(CHECK_VALUES));
        }
    }
    Ok(())
}

/// The multiple of `grid` that is nearest to `value`.
pub(crate) fn on_grid(value: f64, grid: f64) -> f64 {
    // Adding 0 turns -0 into 0, whose sign would be that of the noise.
    (value / grid).round_ties_even() * grid + 0.0
}

impl ClientPlan {
    /// What a client computes from the arguments before it encrypts, if anything. Its results are always encrypted.
    pub fn prologue(&self) -> Option<&ClearFunction> {
        self.prologue.as_ref().map(|own| &own.function)
    }

    /// What a client computes from the results that it has decrypted, if anything.
    pub fn epilogue(&self) -> Option<&ClearFunction> {
        self.epilogue.as_ref().map(|own| &own.function)
    }

    /// What a client is shown of the model, a phrase for each thing.
    pub fn disclosures(&self) -> Vec<String> {
        let whose = if self.epilogue.is_some() { "argument" } else { "result" };
        let part = if self.epilogue.is_some() { " of the epilogue" } else { "" };
        let results = self.packing.outputs.iter().enumerate().map(|(index, output)| {
            let how = match output.is_label {
                true => "as whole numbers under a mask".into(),
                false => format!("within {}", Figure(self.server_tolerance)),
            };
            format!("{whose} {index}{part}, of shape {:?}, {how}", output.shape)
        });
        let guard = self.has_guard().then(|| "whether the guard refuses a sample".to_owned());
        let weights =
            self.prologue().into_iter().chain(self.epilogue()).flat_map(ClearFunction::weights);
        let weights =
            weights.map(|(name, shape)| format!("the tensor {name:?}, of shape {shape:?}"));
        results.chain(guard).chain(weights).collect()
    }

    /// The arguments of the server's part for `call`, whose shapes are right: its own, and then the prologue's results.
    #[doc(hidden)]
    pub fn prepared<'a>(&self, call: &'a [Tensor]) -> Result<Cow<'a, [Tensor]>> {
        let Some(Prologue { function, bounds }) = &self.prologue else { return Ok(call.into()) };
        let results = function.run(call)?;
        check(&results, bounds, "a value that the client computes from the arguments")?;
        Ok([call, &results].concat().into())
    }

    /// The model's results for those of the server's part.
    #[doc(hidden)]
    pub fn finished(&self, mut results: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let outputs = &self.packing.outputs;
        for (result, _) in results.iter_mut().zip(outputs).filter(|it| it.1.is_label) {
            result.mapv_inplace(|value| on_grid(value, 1.0));
        }
        let Some(Epilogue { function, bounds }) = &self.epilogue else { return Ok(results) };
        check(&results, bounds, "the argument of the model's last function")?;
        let (mut results, grid) = (function.run(&results)?, Checks::grid(self.tolerance));
        for (result, argument) in results.iter_mut().zip(&function.passed_on) {
            if !argument.is_some_and(|at| outputs[at].is_label || outputs[at].tiles.is_none()) {
                result.mapv_inplace(|value| on_grid(value, grid));
            }
        }
        check(
            &results,
            &vec![Interval { low: f64::MIN, high: f64::MAX }; results.len()],
            "a result",
        )?;
        Ok(results)
    }
}
