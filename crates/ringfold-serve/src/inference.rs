//! An inference and its answer in the Open Inference Protocol, as JSON alone or with binary tensors after it.

use axum::body::Bytes;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use ringfold_client::service::{
    BYTES, JSON_LENGTH, MAX_ELEMENTS, REPLY, REQUEST, binary_tensor, split_elements, with_elements,
};
use ringfold_files::Hex;
use serde::Deserialize;
use serde_json::json;

use crate::fault::{Code, Fault, Outcome};

/// The most JSON values in a request. Reading one takes many times the bytes of its text.
const MAX_VALUES: usize = 10_000;
/// The longest `id`, which comes back in the answer.
const MAX_ID_BYTES: usize = 1024;

#[derive(Deserialize)]
struct Head {
    id: Option<String>,
    parameters: Option<Parameters>,
    inputs: Vec<Input>,
    outputs: Option<Vec<Output>>,
}

/// Those of a request, an input or an output that mean something here.
#[derive(Clone, Copy, Deserialize)]
struct Parameters {
    binary_data_size: Option<usize>,
    binary_data: Option<bool>,
    binary_data_output: Option<bool>,
}

#[derive(Deserialize)]
struct Input {
    name: String,
    datatype: String,
    shape: Vec<u64>,
    parameters: Option<Parameters>,
    data: Option<serde_json::Value>,
}

#[derive(Deserialize)]
struct Output {
    name: String,
    parameters: Option<Parameters>,
}

/// How the client wants its reply.
pub struct Form {
    id: Option<String>,
    is_binary: bool,
}

/// The body of a successful answer, and the length of its JSON if a binary tensor follows that.
pub struct Reply {
    pub body: Vec<u8>,
    pub json_length: Option<usize>,
}

fn bad(message: impl std::fmt::Display) -> Fault {
    Code::BAD_REQUEST.because(message)
}

/// The files in `body`, whose JSON has `json_length` bytes or else is all of it.
pub fn parse(body: &Bytes, json_length: Option<u64>) -> Outcome<(Vec<Bytes>, Form)> {
    let length = json_length.map_or(body.len(), |own| own.try_into().unwrap_or(usize::MAX));
    let (json, binary) = body.split_at_checked(length).ok_or_else(|| {
        bad(format_args!(
            "the body has {} bytes, but its JSON alone is to have {length}",
            body.len()
        ))
    })?;
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(bad("the body is no inference request: it must start with a JSON object"));
    }
    if json.iter().filter(|&&byte| byte == b',').count() > MAX_VALUES {
        return Err(bad(format_args!(
            "the JSON has over {MAX_VALUES} values; send encrypted files as {BYTES}, and with binary tensors the header {JSON_LENGTH}"
        )));
    }
    let Head { id, parameters, inputs, outputs } = serde_json::from_slice(json)
        .map_err(|cause| bad(format_args!("the JSON is no inference request: {cause}")))?;
    if id.as_ref().is_some_and(|id| id.len() > MAX_ID_BYTES) {
        return Err(bad(format_args!("the id has over {MAX_ID_BYTES} bytes")));
    }
    let mut is_binary = parameters.and_then(|own| own.binary_data_output);
    for Output { name, parameters } in outputs.unwrap_or_default() {
        if name != REPLY {
            return Err(bad(format_args!("the model's only output is {REPLY:?}, not {name:?}")));
        }
        is_binary = parameters.and_then(|own| own.binary_data).or(is_binary);
    }
    let input = match <[Input; 1]>::try_from(inputs) {
        Ok([input]) if input.name == REQUEST && input.datatype == BYTES => input,
        _ => {
            return Err(bad(format_args!(
                "the model has one input, {REQUEST:?}, of the type {BYTES}: files of encrypted arguments"
            )));
        }
    };
    Ok((input.files(body, binary)?, Form { id, is_binary: is_binary.unwrap_or(false) }))
}

impl Input {
    /// Its elements, from its own `data` or from the `binary` end of `body`.
    fn files(self, body: &Bytes, binary: &[u8]) -> Outcome<Vec<Bytes>> {
        let size = self.parameters.and_then(|own| own.binary_data_size);
        if size.unwrap_or(0) != binary.len() {
            let (size, found) = (size.unwrap_or(0), binary.len());
            return Err(bad(format_args!(
                "binary_data_size is {size}, but {found} bytes follow the JSON"
            )));
        }
        let decode = |text: &serde_json::Value| BASE64_STANDARD.decode(text.as_str()?).ok();
        let files: Vec<Bytes> = match (size, self.data) {
            (Some(_), None) => split_elements(binary)
                .map(|all| all.into_iter().map(|file| body.slice_ref(file)).collect())
                .ok_or_else(|| {
                    bad("the lengths of the tensor's elements do not add up to its size")
                })?,
            (None, Some(data)) => data
                .as_array()
                .and_then(|all| all.iter().map(|text| decode(text).map(Bytes::from)).collect())
                .ok_or_else(|| bad("data must be a list of files, each as a Base64 string"))?,
            _ => return Err(bad("the input needs either data or binary_data_size")),
        };
        if self.shape != [files.len() as u64] || !(1..=MAX_ELEMENTS).contains(&files.len()) {
            return Err(bad(format_args!(
                "the input has {} elements and the shape {:?}; it must be a list of 1 to {MAX_ELEMENTS}",
                files.len(),
                self.shape
            )));
        }
        Ok(files)
    }
}

impl Form {
    /// The answer that holds the results in `file`.
    pub fn reply(self, model: &str, version: Hex<16>, file: Vec<u8>) -> Outcome<Reply> {
        let mut head = json!({"model_name": model, "model_version": version});
        if let Some(id) = self.id {
            head["id"] = id.into();
        }
        if !self.is_binary {
            let data = [BASE64_STANDARD.encode(file)];
            head["outputs"] =
                json!([{"name": REPLY, "datatype": BYTES, "shape": [1], "data": data}]);
            return Ok(Reply { body: head.to_string().into_bytes(), json_length: None });
        }
        let files = [file];
        head["outputs"] = json!([binary_tensor(REPLY, &files)]);
        let (body, length) = with_elements(&head, &files).map_err(Fault::internal)?;
        Ok(Reply { body, json_length: Some(length) })
    }
}

impl Reply {
    pub fn with_status(self, status: StatusCode) -> Response {
        match self.json_length {
            Some(length) => {
                (status, [(JSON_LENGTH, length.to_string())], self.body).into_response()
            }
            None => {
                (status, [(header::CONTENT_TYPE, "application/json")], self.body).into_response()
            }
        }
    }
}
