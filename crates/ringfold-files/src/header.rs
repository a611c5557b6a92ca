//! The JSON header of a container, read one tensor at a time.
//!
//! A file of ciphertexts lists a tensor for each. The safetensors crate first builds a tree of the whole header, which
//! takes ten times its size.

use std::collections::HashMap;
use std::fmt;

use safetensors::tensor::TensorInfo;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// The one member that is no tensor.
pub(crate) const METADATA: &str = "__metadata__";

#[derive(Default)]
pub(crate) struct Header {
    pub metadata: HashMap<String, String>,
    /// In the file's order, with no gaps, and each of the size that its type and shape give.
    pub tensors: Vec<(String, TensorInfo)>,
}

impl<'de> Deserialize<'de> for Header {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Header {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(name) = members.next_key::<String>()? {
            if name == METADATA {
                self.metadata = members.next_value::<Option<_>>()?.unwrap_or_default();
            } else {
                self.tensors.push((name, members.next_value()?));
            }
        }
        self.tensors.sort_by_key(|(_, info)| info.data_offsets);
        let mut reached = 0;
        for (name, TensorInfo { dtype, shape, data_offsets: (start, end) }) in &self.tensors {
            let mut factors = shape.iter().copied().chain([dtype.bitsize()]);
            let bits = factors.try_fold(1, |bits: u64, factor| bits.checked_mul(factor as u64));
            let spanned = end.checked_sub(*start).and_then(|bytes| (bytes as u64).checked_mul(8));
            if *start != reached || bits.is_none() || bits != spanned {
                return Err(Error::custom(format!("the offsets of {name:?} are wrong")));
            }
            reached = *end;
        }
        Ok(self)
    }
}
