//! A debug run's root-mean-square errors: the decrypted ones, and the simulated ones in the same slots.
//!
//! A ciphertext repeats a short vector until it is full, and each repeat has its own noise. The simulation here is as
//! wide as the ring, so both figures are means over as many draws of the same values.

use std::collections::HashMap;

use ringfold_compile::Simulation;
use ringfold_compile::passes::PERIOD;
use ringfold_ir::{OpRef, Result, Tensor, Value};
use ringfold_plan::Packing;

use crate::model::Model;

/// The errors of some ciphertexts, pooled.
#[derive(Default)]
pub(super) struct Squares {
    sum: f64,
    pub(super) values: usize,
}

impl Squares {
    /// Those of the ciphertexts in `found`, for each value that `exact` has the clear slots of.
    pub(super) fn of<'a>(
        exact: impl Iterator<Item = (&'a Value, &'a Tensor)>,
        found: &HashMap<Value, Tensor>,
    ) -> Self {
        let pairs = exact.filter_map(|(value, exact)| Some((exact, found.get(value)?)));
        let errors = pairs.flat_map(|(exact, found)| super::differences(exact, found));
        errors.fold(Self::default(), |Self { sum, values }, error| Self {
            sum: sum + error * error,
            values: values + 1,
        })
    }

    pub(super) fn root_mean(&self) -> Option<f64> {
        (self.values > 0).then(|| (self.sum / self.values as f64).sqrt())
    }
}

impl Model {
    /// Every slot of `values` in a noisy simulation of `call`. There are none if noise carries a value out of range.
    pub(super) fn simulated_slots(
        &self,
        call: &[Tensor],
        values: &[Value],
    ) -> Result<HashMap<Value, Tensor>> {
        let mut wide = self.served.scheduled().clone();
        let slots = self.parameters().slots();
        Packing { slots, ..self.client_plan().packing().clone() }.store(&mut wide);
        // A simulation drops the repeats wherever it is told the period.
        let has_period = |op: &OpRef<'_>| matches!(PERIOD.get(*op), Ok(Some(_)));
        let folds: Vec<_> = wide.program.walk().filter(has_period).map(OpRef::id).collect();
        for fold in folds {
            PERIOD.set(wide.program.attributes_mut(fold), slots);
        }
        Ok(Simulation::new(&wide)?.watch(call, values, true).into_iter().flatten().collect())
    }
}
