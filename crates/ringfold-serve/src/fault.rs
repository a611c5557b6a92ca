//! Why a request fails: a status, a code for programs, and a message for people.

use std::fmt::Display;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

/// The characters of a message. Some quote what the client sent.
const MAX_MESSAGE: usize = 1000;

/// A status, and the name of its cause.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Code(pub StatusCode, pub &'static str);

impl Code {
    pub const BAD_REQUEST: Self = Self(StatusCode::BAD_REQUEST, "bad_request");
    pub const BAD_CIPHERTEXTS: Self = Self(StatusCode::BAD_REQUEST, "bad_ciphertexts");
    pub const BAD_KEYS: Self = Self(StatusCode::BAD_REQUEST, "bad_keys");
    pub const BAD_TOKEN: Self = Self(StatusCode::UNAUTHORIZED, "bad_token");
    pub const BAD_ORIGIN: Self = Self(StatusCode::FORBIDDEN, "bad_origin");
    pub const NO_MODEL: Self = Self(StatusCode::NOT_FOUND, "no_model");
    pub const NO_ROUTE: Self = Self(StatusCode::NOT_FOUND, "no_route");
    pub const NO_JOB: Self = Self(StatusCode::NOT_FOUND, "no_job");
    pub const NO_KEYS: Self = Self(StatusCode::NOT_FOUND, "no_keys");
    pub const BAD_METHOD: Self = Self(StatusCode::METHOD_NOT_ALLOWED, "bad_method");
    pub const STALLED: Self = Self(StatusCode::REQUEST_TIMEOUT, "stalled");
    pub const NEEDS_KEYS: Self = Self(StatusCode::CONFLICT, "no_keys");
    pub const WRONG_MODEL: Self = Self(StatusCode::CONFLICT, "wrong_model");
    pub const WRONG_OFFSET: Self = Self(StatusCode::CONFLICT, "wrong_offset");
    pub const TOO_LARGE: Self = Self(StatusCode::PAYLOAD_TOO_LARGE, "too_large");
    pub const BUSY: Self = Self(StatusCode::TOO_MANY_REQUESTS, "busy");
    pub const FAILED: Self = Self(StatusCode::INTERNAL_SERVER_ERROR, "failed");
    pub const FULL: Self = Self(StatusCode::SERVICE_UNAVAILABLE, "full");
    pub const DRAINING: Self = Self(StatusCode::SERVICE_UNAVAILABLE, "draining");
    pub const TOO_SLOW: Self = Self(StatusCode::GATEWAY_TIMEOUT, "too_slow");

    pub fn because(self, message: impl Display) -> Fault {
        let message = message.to_string().chars().take(MAX_MESSAGE).collect();
        Fault { code: self, message, offset: None, detail: None }
    }
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub code: Code,
    message: String,
    /// How much of an upload the server has.
    pub offset: Option<u64>,
    /// For the log alone, since it may name the server's files.
    pub detail: Option<String>,
}

pub type Outcome<T> = Result<T, Fault>;

impl Fault {
    /// A failure of the server's own.
    pub fn internal(detail: impl Display) -> Self {
        let fault = Code::FAILED.because("the server has failed; its log says why");
        Self { detail: Some(detail.to_string()), ..fault }
    }

    pub fn json(&self) -> serde_json::Value {
        let mut body = json!({"error": self.message, "code": self.code.1});
        if let Some(offset) = self.offset {
            body["offset"] = offset.into();
        }
        body
    }
}

impl From<std::io::Error> for Fault {
    fn from(cause: std::io::Error) -> Self {
        match cause.kind() {
            std::io::ErrorKind::StorageFull => Code::FULL.because("the server's disk is full"),
            _ => Self::internal(format_args!("the keys folder cannot be used: {cause}")),
        }
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let mut response = (self.code.0, Json(self.json())).into_response();
        let advice = match self.code {
            Code::BAD_TOKEN => Some((header::WWW_AUTHENTICATE, "Bearer")),
            Code::BUSY | Code::FULL | Code::DRAINING => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        let advice = advice.map(|(name, value)| (name, HeaderValue::from_static(value)));
        response.headers_mut().extend(advice);
        // The gate logs it.
        response.extensions_mut().insert(self);
        response
    }
}

/// Does `work`, which may block, off the threads that serve connections. A panic in it fails this request alone.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Outcome<T> + Send + 'static,
) -> Outcome<T> {
    tokio::task::spawn_blocking(work).await.map_err(Fault::internal)?
}
