//! One request and its answer, within limits of size and time, and tried again while the server is busy or gone.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ringfold_client::service::JSON_LENGTH;
use ringfold_ir::{Error, ErrorKind, Location, Result};
use ringfold_sync::{Mutex, lock};
use serde::Deserialize;
use ureq::Agent;
use ureq::http::{HeaderValue, Method, Request, header};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use crate::address::Address;
use crate::progress::Watcher;
use crate::{ConnectOptions, RemoteProgress};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the server may be silent, unless a call says otherwise.
const SILENCE: Duration = Duration::from_secs(60);
/// A call may take its silence, and the time for its bytes at this rate.
const LEAST_BYTES_A_SECOND: u64 = 4000;
/// The largest answer that is neither a client file nor a reply.
const SMALL_BYTES: u64 = 1 << 20;
/// The first and the longest pause before another try.
const PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(1)];
/// The characters of the server's own text that a message repeats.
const QUOTED: usize = 1000;

/// The [cause](Error::cause) of an error in which a server refused a request, or could not be reached.
#[derive(Clone, Debug, Default, Deserialize)]
#[non_exhaustive]
pub struct ServiceFault {
    /// The HTTP status, if there was an answer.
    #[serde(skip)]
    pub status: Option<u16>,
    /// The server's name for the cause, such as `bad_token`. It is empty if there is none.
    #[serde(default)]
    pub code: String,
    #[serde(rename = "error")]
    message: String,
    pub(crate) offset: Option<u64>,
}

impl fmt::Display for ServiceFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let printable = |own: char| if own.is_control() { ' ' } else { own };
        let message = String::from_iter(self.message.chars().take(QUOTED).map(printable));
        match self.status {
            Some(status) => write!(f, "the server answered {status}: {message}"),
            None => f.write_str(&message),
        }
    }
}

impl std::error::Error for ServiceFault {}

/// The server's name for the cause of `fault`, or else nothing.
pub fn code_of(fault: &Error) -> &str {
    fault.cause::<ServiceFault>().map_or("", |own| &own.code)
}

pub struct Call<'a> {
    method: Method,
    /// What follows the model's URL.
    path: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: &'a [u8],
    /// The largest answer.
    pub limit: u64,
    pub silence: Duration,
}

impl Call<'_> {
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        let (path, headers) = (path.into(), Vec::new());
        Self { method, path, headers, body: &[], limit: SMALL_BYTES, silence: SILENCE }
    }
}

/// A successful answer.
pub struct Answer {
    pub status: u16,
    pub json_length: Option<usize>,
    pub body: Vec<u8>,
}

/// A try that failed, and whether another may succeed.
struct Failure(Error, bool);

pub struct Http {
    /// With the process that it is for. A forked child must not use its parent's connections.
    agent: Mutex<(u32, Agent)>,
    model: String,
    authorization: Option<HeaderValue>,
    patience: Duration,
    /// Until a server has answered, a failure is more likely a wrong address than a restart.
    has_answered: AtomicBool,
}

impl Http {
    pub fn new(url: &str, options: &ConnectOptions) -> Result<Self> {
        let Address { model, is_loopback } = Address::parse(url)?;
        let roots = options.ca_file.as_deref().map_or(Ok(RootCerts::WebPki), authorities)?;
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but is small and builds anywhere"
        )]
        let provider = rustls::crypto::ring::default_provider().into();
        let tls =
            TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(provider);
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .user_agent(concat!("ringfold/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls.build());
        let config = if is_loopback { config.proxy(None) } else { config };
        let authorization = |token: &String| {
            let mut value = HeaderValue::try_from(format!("Bearer {}", token.trim()))
                .map_err(|_| Error::new(ErrorKind::Input, "a token must be one line of text"))?;
            value.set_sensitive(true);
            Ok::<_, Error>(value)
        };
        Ok(Self {
            agent: Mutex::new((std::process::id(), config.build().into())),
            model,
            authorization: options.token.as_ref().map(authorization).transpose()?,
            patience: options.patience,
            has_answered: AtomicBool::new(false),
        })
    }

    /// The answer to `call`, after as many tries as the patience allows.
    pub fn send(&self, call: &Call<'_>, watcher: Watcher<'_>) -> Result<Answer> {
        let (mut since, mut pause) = (None, PAUSES[0]);
        loop {
            match self.attempt(call) {
                Ok(answer) => return Ok(answer),
                Err(Failure(_, true))
                    if since.get_or_insert_with(Instant::now).elapsed() < self.patience => {}
                Err(Failure(fault, _)) => return Err(fault),
            }
            watcher(RemoteProgress::Waiting)?;
            // Clients that were turned away together should not come back together.
            let jitter = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
            std::thread::sleep(pause.mul_f64(0.5 + jitter));
            pause = PAUSES[1].min(2 * pause);
        }
    }

    /// Sends `call` once, for a caller that does not need the answer.
    pub fn notify(&self, call: Call<'_>) {
        self.attempt(&Call { silence: CONNECT_TIMEOUT, ..call }).ok();
    }

    fn attempt(&self, call: &Call<'_>) -> Result<Answer, Failure> {
        let answer = self.exchange(call).map_err(|cause| {
            let is_passing = match &cause {
                // TLS reports a certificate that it does not trust so.
                ureq::Error::Io(cause) => cause.kind() != std::io::ErrorKind::InvalidData,
                ureq::Error::Timeout(_) | ureq::Error::ConnectionFailed => true,
                ureq::Error::HostNotFound => true,
                _ => false,
            };
            let message = format!("the request to {} failed: {cause}", self.model);
            let fault = Error::wrap(ErrorKind::Io, ServiceFault { message, ..Default::default() });
            Failure(fault, is_passing && self.has_answered.load(Relaxed))
        })?;
        self.has_answered.store(true, Relaxed);
        let Answer { status, ref body, .. } = answer;
        if (200..300).contains(&status) {
            return Ok(answer);
        }
        let own = serde_json::from_slice(body).unwrap_or_else(|_| ServiceFault {
            message: "its answer is not that of a Ringfold service".into(),
            ..Default::default()
        });
        // A proxy in front of the server answers with no code.
        let is_passing = matches!((status, &*own.code), (408 | 429 | 502 | 503, _) | (504, ""));
        let kind = match status {
            413 => ErrorKind::Limit,
            400..500 => ErrorKind::Input,
            _ => ErrorKind::Execution,
        };
        Err(Failure(Error::wrap(kind, ServiceFault { status: Some(status), ..own }), is_passing))
    }

    fn exchange(&self, call: &Call<'_>) -> Result<Answer, ureq::Error> {
        let mut request =
            Request::builder().method(&call.method).uri(self.model.clone() + &call.path);
        for (name, value) in &call.headers {
            request = request.header(*name, value);
        }
        if let Some(value) = &self.authorization {
            request = request.header(header::AUTHORIZATION, value);
        }
        let mut response = match call.body {
            [] => self.run(request.body(())?, call),
            body => self.run(request.body(body)?, call),
        }?;
        let json_length = response.headers().get(JSON_LENGTH);
        Ok(Answer {
            status: response.status().as_u16(),
            json_length: json_length.and_then(|own| own.to_str().ok()?.parse().ok()),
            body: response.body_mut().with_config().limit(call.limit).read_to_vec()?,
        })
    }

    fn run(
        &self,
        request: Request<impl ureq::AsSendBody>,
        call: &Call<'_>,
    ) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
        let agent = {
            let (mut own, process) = (lock(&self.agent), std::process::id());
            if own.0 != process {
                let new = (process, own.1.config().new_agent());
                // The parent's threads may have held its locks.
                std::mem::forget(std::mem::replace(&mut *own, new));
            }
            own.1.clone()
        };
        let transfer = (call.body.len() as u64 + call.limit) / LEAST_BYTES_A_SECOND;
        let request = (agent.configure_request(request))
            .timeout_global(Some(call.silence + Duration::from_secs(transfer)))
            .timeout_per_read(Some(call.silence))
            .timeout_per_write(Some(call.silence));
        agent.run(request.build())
    }
}

fn authorities(path: &Path) -> Result<RootCerts> {
    let at = |kind, message: String| Error::new(kind, message).at(&Location::of_path(path));
    let text = std::fs::read(path)
        .map_err(|cause| at(ErrorKind::Io, format!("cannot read the file: {cause}")))?;
    let certificate =
        |item| if let Ok(PemItem::Certificate(own)) = item { Some(own) } else { None };
    let certificates = Vec::from_iter(parse_pem(&text).filter_map(certificate));
    if certificates.is_empty() {
        return Err(at(ErrorKind::Input, "the file holds no PEM certificate".into()));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}
