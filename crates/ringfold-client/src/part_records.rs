//! How a client file holds a prologue or an epilogue: as IR text, with its tensors in Base64.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use ringfold_dialects::Interval;
use ringfold_dialects::tensor::element_count;
use ringfold_ir::{Binding, Tensor};
use serde::{Deserialize, Serialize};

use crate::ClearFunction;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PartRecord {
    program: String,
    /// For each value that it exchanges with the server's part, the least and the greatest. An open end is null.
    bounds: Vec<[Option<f64>; 2]>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    weights: BTreeMap<String, WeightRecord>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct WeightRecord {
    shape: Vec<usize>,
    /// Those of each float: 32 if that is exact, and otherwise 64.
    bits: u32,
    /// The floats in row-major order, least significant byte first.
    data: String,
}

impl WeightRecord {
    fn of(tensor: &Tensor) -> Self {
        let (bits, bytes): (_, Vec<u8>) = match tensor.iter().all(|&it| f64::from(it as f32) == it)
        {
            true => (32, tensor.iter().flat_map(|&it| (it as f32).to_le_bytes()).collect()),
            false => (64, tensor.iter().flat_map(|it| it.to_le_bytes()).collect()),
        };
        Self { shape: tensor.shape().into(), bits, data: BASE64_STANDARD.encode(bytes) }
    }

    fn tensor(self) -> Option<Tensor> {
        element_count(&self.shape).ok()?;
        let bytes = BASE64_STANDARD.decode(self.data).ok()?;
        let elements = match (self.bits, bytes.as_chunks(), bytes.as_chunks()) {
            (32, (floats, []), _) => {
                floats.iter().map(|&it| f32::from_le_bytes(it).into()).collect()
            }
            (64, _, (floats, [])) => floats.iter().map(|&it| f64::from_le_bytes(it)).collect(),
            _ => return None,
        };
        Tensor::from_shape_vec(self.shape, elements).ok()
    }
}

impl PartRecord {
    pub(crate) fn of(function: &ClearFunction, bounds: &[Interval]) -> Self {
        let ends = |own: &Interval| [own.low, own.high].map(|end| end.is_finite().then_some(end));
        let weights =
            function.constants.iter().map(|(name, it)| (name.clone(), WeightRecord::of(it)));
        Self {
            program: function.program().to_text(),
            bounds: bounds.iter().map(ends).collect(),
            weights: weights.collect(),
        }
    }

    /// The function `role`, and its bounds.
    pub(crate) fn checked(self, role: &str) -> Result<(ClearFunction, Vec<Interval>), String> {
        let weight = |(name, record): (String, WeightRecord)| {
            let tensor =
                record.tensor().ok_or_else(|| format!("the weight {name:?} is damaged"))?;
            Ok((name, Binding::new(tensor)))
        };
        let weights = self.weights.into_iter().map(weight).collect::<Result<_, String>>()?;
        let function = ClearFunction::parse(&self.program, role, &weights);
        let interval = |[low, high]: [Option<f64>; 2]| Interval {
            low: low.unwrap_or(f64::NEG_INFINITY),
            high: high.unwrap_or(f64::INFINITY),
        };
        let bounds = self.bounds.into_iter().map(interval).collect();
        Ok((function.map_err(|fault| format!("in its {role}, {}", fault.message()))?, bounds))
    }
}
