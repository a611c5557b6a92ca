//! Errors as JavaScript gets them.

use ringfold_client::{Error, ErrorKind};
use serde_json::json;
use wasm_bindgen::JsValue;

/// An error that is thrown as JSON text, with its `kind` and its `message`.
pub struct Fault(Error);

pub type Result<T> = std::result::Result<T, Fault>;

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Fault> for JsValue {
    fn from(Fault(error): Fault) -> Self {
        let kind = match error.kind() {
            ErrorKind::Range => "range",
            ErrorKind::Limit => "limit",
            ErrorKind::Execution => "execution",
            _ => "input",
        };
        json!({ "kind": kind, "message": error.to_string() }).to_string().into()
    }
}
