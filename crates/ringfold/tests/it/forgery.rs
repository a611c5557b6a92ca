//! Forging Ringfold's files with valid checksums, and using whatever is then accepted.
//!
//! It follows `docs/reference/formats.md` and shares no code with the product's writer. The fuzz targets include it too.

use ringfold::ckks::{Ciphertext, Plaintext};
use ringfold::files::{Stored, secret_key_from_bytes};
use ringfold::{
    Client, ClientPlan, Compilation, Encrypted, EvaluationKeys, Model, Parameters, PublicKey,
    Result, Tensor,
};
use ringfold_files::{Kind, Reader};
use serde_json::{Map, Value, json};

/// Plans with larger rings or tensors are read and not used, so that a run stays short.
const MOST_USED: usize = 1 << 10;

/// A container, taken apart.
#[derive(Clone)]
pub struct Parts {
    pub metadata: Value,
    /// The name, the header's entry and the bytes of each tensor but the checksums.
    pub tensors: Vec<(String, Value, Vec<u8>)>,
}

impl Parts {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let (length, rest) = bytes.split_first_chunk()?;
        let (header, data) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
        let mut header: Map<String, Value> = serde_json::from_slice(header).ok()?;
        let metadata = header.shift_remove("__metadata__")?;
        header.shift_remove("checksums");
        let tensor = |(name, entry): (String, Value)| {
            let [start, end] = [0, 1].map(|side| entry["data_offsets"][side].as_u64());
            let bytes = data.get(start? as usize..end? as usize)?.to_vec();
            Some((name, entry, bytes))
        };
        Some(Self { metadata, tensors: header.into_iter().map(tensor).collect::<Option<_>>()? })
    }

    /// The file, with new offsets and checksums. A vector of bytes also gets its new length.
    pub fn sealed(&self) -> Vec<u8> {
        let mut header = Map::from_iter([("__metadata__".to_owned(), self.metadata.clone())]);
        let (mut data, mut checksums) = (Vec::new(), Vec::new());
        for (name, entry, bytes) in &self.tensors {
            let mut entry = entry.clone();
            entry["data_offsets"] = json!([data.len(), data.len() + bytes.len()]);
            if entry["dtype"] == "U8" && entry["shape"].as_array().is_some_and(|own| own.len() == 1)
            {
                entry["shape"] = json!([bytes.len()]);
            }
            header.insert(name.clone(), entry);
            data.extend(bytes);
            checksums.extend(blake3::hash(bytes).as_bytes());
        }
        let (rows, start) = (self.tensors.len() + 2, data.len());
        let table =
            json!({"dtype": "U8", "shape": [rows, 32], "data_offsets": [start, start + 32 * rows]});
        header.insert("checksums".into(), table);
        let mut json = Value::Object(header).to_string().into_bytes();
        json.resize(json.len().next_multiple_of(8), b' ');
        let head = [&(json.len() as u64).to_le_bytes()[..], &json].concat();
        checksums.extend(blake3::hash(&head).as_bytes());
        let digest = blake3::hash(&checksums);
        [&head[..], &data, &checksums, digest.as_bytes()].concat()
    }
}

/// A client file with a new checksum.
pub fn sealed_plan(text: &[u8]) -> Option<Vec<u8>> {
    let mut members: Map<String, Value> = serde_json::from_slice(text).ok()?;
    members.shift_remove("checksum");
    let text = Value::Object(members).to_string();
    let body = text.strip_suffix('}')?;
    Some(format!("{body},\"checksum\":\"{}\"}}", blake3::hash(body.as_bytes())).into_bytes())
}

/// The client file `text` after a `change`, with a new checksum.
#[cfg(test)]
pub fn edited_plan(text: &[u8], change: impl FnOnce(&mut Value)) -> Vec<u8> {
    let mut plan = serde_json::from_slice(text).unwrap();
    change(&mut plan);
    sealed_plan(plan.to_string().as_bytes()).unwrap()
}

/// Either kind of file with new checksums, if it can still be taken apart.
pub fn resealed(bytes: &[u8]) -> Option<Vec<u8>> {
    let Some(mut parts) = Parts::of(bytes) else { return sealed_plan(bytes) };
    for (_, _, text) in parts.tensors.iter_mut().filter(|tensor| tensor.0 == "client") {
        *text = sealed_plan(text)?;
    }
    Some(parts.sealed())
}

/// One call that `plan` allows, if it is small.
fn call_for(plan: &ClientPlan) -> Option<Vec<Tensor>> {
    let input = |input: &ringfold::Input| {
        let is_small = input.shape.iter().product::<usize>() <= MOST_USED;
        let middle = |at: ringfold::ndarray::IxDyn| {
            let own = input.columns.as_ref().map_or(input.bounds, |own| own.bounds[at[own.axis]]);
            own.low.midpoint(own.high)
        };
        is_small.then(|| Tensor::from_shape_fn(&input.shape[..], middle))
    };
    (plan.parameters().degree() <= MOST_USED).then(|| plan.inputs().iter().map(input).collect())?
}

/// Reads `bytes` as the kind that they claim to be, and nothing more.
pub fn read(bytes: &[u8]) -> Result<()> {
    if bytes.starts_with(b"{") && bytes.get(7) != Some(&0) {
        return ClientPlan::from_json_insecure(bytes).map(drop);
    }
    match Reader::from_bytes(bytes)?.kind() {
        Kind::Parameters => Parameters::from_bytes(bytes).map(drop),
        Kind::SecretKey => secret_key_from_bytes(bytes).map(drop),
        Kind::PublicKey => PublicKey::from_bytes(bytes).map(drop),
        Kind::EvaluationKeys => EvaluationKeys::from_bytes(bytes).map(drop),
        Kind::Plaintext => Plaintext::from_bytes(bytes).map(drop),
        Kind::Ciphertext => Ciphertext::from_bytes(bytes).map(drop),
        Kind::Encrypted => Encrypted::from_bytes(bytes).map(drop),
        Kind::Compilation => Compilation::from_bytes(bytes).map(drop),
        Kind::Tensor => Tensor::from_bytes(bytes).map(drop),
        _ => Model::from_bytes(bytes).map(drop),
    }
}

/// Reads `bytes`, and then does all that can be done with a model or a client file alone. Any step may be refused.
pub fn read_and_use(bytes: &[u8]) -> Result<()> {
    if let Ok(model) = Model::from_bytes(bytes) {
        model.explain().ok();
        if let Some(call) = call_for(model.client_plan()) {
            model.reference(&call).ok();
            model.simulate(&call).ok();
            let client = ringfold::Client::new(model.client_plan().clone())?;
            let server = model.server(client.evaluation_keys()?)?;
            client.decrypt(&server.run(&client.encrypt(&call)?)?)?;
        }
    } else if let Ok(plan) = ClientPlan::from_json_insecure(bytes) {
        if let Some(call) = call_for(&plan) {
            let client = Client::new(plan)?;
            client.evaluation_keys()?;
            client.encrypt(&call)?;
        }
    } else {
        read(bytes)?;
    }
    Ok(())
}
