//! What every request passes: the checks of its origin and its token, and its line in the log.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{MatchedPath, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use ringfold_client::service::JSON_LENGTH;
use ringfold_ir::{Error, ErrorKind, Result};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use crate::fault::{Code, Fault, Outcome};
use crate::incoming::Incoming;
use crate::service::Shared;
use crate::tokens::Owner;

const HEALTH: &str = "/v2/health/";
const PREFLIGHT_AGE: Duration = Duration::from_secs(600);

/// The origins whose pages may call the service.
#[derive(Clone)]
pub struct Origins(Vec<String>);

impl Origins {
    pub fn new(listed: &[String]) -> Result<Self> {
        let origin = |text: &String| {
            let own = text.trim_end_matches('/').to_ascii_lowercase();
            let whole = |uri: Uri| Some(format!("{}://{}", uri.scheme_str()?, uri.authority()?));
            if own == "*" || own.parse().ok().and_then(whole).is_some_and(|whole| whole == own) {
                return Ok(own);
            }
            let message = format!("{text:?} is no origin; write one such as https://example.org");
            Err(Error::new(ErrorKind::Input, message))
        };
        listed.iter().map(origin).collect::<Result<_>>().map(Self)
    }

    fn have(&self, origin: &HeaderValue) -> bool {
        self.0.iter().any(|own| own == "*" || origin == own)
    }

    pub fn cors(&self) -> CorsLayer {
        let origins = self.clone();
        CorsLayer::new()
            .allow_origin(AllowOrigin::predicate(move |origin, _| origins.have(origin)))
            .allow_methods([Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE])
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers([HeaderName::from_static(JSON_LENGTH), header::RETRY_AFTER])
            .max_age(PREFLIGHT_AGE)
    }
}

pub async fn pass(State(shared): State<Arc<Shared>>, mut request: Request, next: Next) -> Response {
    let (start, method) = (Instant::now(), request.method().clone());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let route = route.as_ref().map_or("unknown", MatchedPath::as_str);
    let admitted = admit(&shared, request.headers(), route);
    let mut response = match admitted.clone() {
        Ok(owner) => {
            request.extensions_mut().insert(owner);
            next.run(request).await
        }
        Err(fault) => {
            drop(Incoming::new(request.into_body(), shared.settings.stall_timeout));
            fault.into_response()
        }
    };
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    let status = response.status();
    shared.metrics.requests.with_label_values(&[route, status.as_str()]).inc();
    if status.is_success() && (route.starts_with(HEALTH) || route == "/metrics") {
        return response;
    }
    // The line has the route's pattern and the fault's code, and so nothing that the client wrote.
    let method = if method.as_str().len() <= "OPTIONS".len() { method.as_str() } else { "?" };
    let mut line = format!("{method} {route} {} {:.1?}", status.as_str(), start.elapsed());
    if let Some(owner) = admitted.ok().filter(|&owner| owner != Owner::ANYONE) {
        line += &format!(" owner={:.8}", owner.to_string());
    }
    if let Some(Fault { code, detail, .. }) = response.extensions().get() {
        line += &format!(" {} {}", code.1, detail.as_deref().unwrap_or_default());
    }
    shared.log.say(line.trim_end());
    response
}

fn admit(shared: &Shared, headers: &HeaderMap, route: &str) -> Outcome<Owner> {
    if headers.get(header::ORIGIN).is_some_and(|origin| !shared.origins.have(origin)) {
        let message = "pages of this origin may not call the server; list it with --allow-origin";
        return Err(Code::BAD_ORIGIN.because(message));
    }
    let is_for_this_machine = shared.tokens.is_none() && !shared.settings.no_token;
    if is_for_this_machine && headers.get(header::HOST).is_some_and(is_public_name) {
        let message = "with no tokens, the server answers only to localhost or its address; behind a proxy, give --no-token";
        return Err(Code::BAD_ORIGIN.because(message));
    }
    let Some(tokens) = shared.tokens.as_ref().filter(|_| !route.starts_with(HEALTH)) else {
        return Ok(Owner::ANYONE);
    };
    let given = headers.get(header::AUTHORIZATION).map(HeaderValue::as_bytes);
    let given = given.and_then(|own| str::from_utf8(own).ok()?.split_once(' '));
    match given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        Some((_, token)) => tokens.owner(token.trim()).ok_or("the token is not known"),
        None => Err("the server needs a token, as Authorization: Bearer TOKEN"),
    }
    .map_err(|message| Code::BAD_TOKEN.because(message))
}

/// Whether a stranger could own `host`, and so lead a browser here under a page's own origin.
fn is_public_name(host: &HeaderValue) -> bool {
    let Ok(authority) = Authority::try_from(host.as_bytes()) else { return true };
    let name = authority.host().to_ascii_lowercase();
    let is_address = name.starts_with('[') || name.parse::<Ipv4Addr>().is_ok();
    name.contains('.') && !is_address && !name.ends_with(".localhost")
}
