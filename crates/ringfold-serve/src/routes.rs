//! The routes, and what each reads of its request.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use ringfold_client::service::{BYTES, JSON_LENGTH, REPLY, REQUEST};
use ringfold_files::Hex;
use serde_json::{Value, json};

use crate::fault::{Code, Fault, Outcome, blocking};
use crate::incoming::Incoming;
use crate::jobs::Job;
use crate::key_folder::{Holder, identity, random_identity};
use crate::models::Model;
use crate::run::Admitted;
use crate::service::Shared;
use crate::source::Version;
use crate::tokens::Owner;
use crate::uploads::Piece;
use crate::{gate, inference, quota};

const MAX_WAIT_SECONDS: u64 = 30;

pub fn router(shared: Arc<Shared>) -> Router {
    let mut router = Router::new()
        .route("/v2", get(server_metadata))
        .route("/v2/", get(server_metadata))
        .route("/v2/health/live", get(Json(json!({"live": true}))))
        .route("/v2/health/ready", get(server_ready))
        .route("/metrics", get(metrics))
        .route("/v2/models/{name}/client", get(client_file))
        .route("/v2/models/{name}/jobs/{job}", get(poll_job).delete(cancel_job))
        .route("/v2/models/{name}/keys/{key}", get(find_keys).put(put_keys).delete(delete_keys))
        .route("/v2/models/{name}/keys/{key}/uploads/{upload}", get(offset).patch(append));
    for model in ["/v2/models/{name}", "/v2/models/{name}/versions/{version}"] {
        router = router
            .route(model, get(model_metadata))
            .route(&format!("{model}/ready"), get(model_ready))
            .route(&format!("{model}/infer"), post(infer));
    }
    let refusing = |code: Code, message: &'static str| {
        move |State(shared): State<Arc<Shared>>, request: Request| async move {
            drop(Incoming::new(request.into_body(), shared.settings.stall_timeout));
            code.because(message)
        }
    };
    router
        .fallback(refusing(Code::NO_ROUTE, "there is no such route; a model is at /v2/models/NAME"))
        .method_not_allowed_fallback(refusing(Code::BAD_METHOD, "the route takes another method"))
        .layer(middleware::from_fn_with_state(shared.clone(), gate::pass))
        .layer(shared.origins.cors())
        .with_state(shared)
}

/// A request about a model that is served.
struct Call {
    shared: Arc<Shared>,
    owner: Owner,
    model: Arc<Model>,
    /// The version that the path names, or else the current one.
    version: Arc<Version>,
    /// The identities in the path.
    ids: HashMap<String, Hex<16>>,
    headers: HeaderMap,
    body: Incoming,
}

impl FromRequest<Arc<Shared>> for Call {
    type Rejection = Fault;

    async fn from_request(request: Request, shared: &Arc<Shared>) -> Outcome<Self> {
        let (mut parts, body) = request.into_parts();
        let body = Incoming::new(body, shared.settings.stall_timeout);
        let path = RawPathParams::from_request_parts(&mut parts, shared).await;
        let path = path.map_err(|cause| Code::BAD_REQUEST.because(cause))?;
        let mut path = HashMap::<_, _>::from_iter(&path);
        let name = path.remove("name").unwrap_or_default();
        let model = shared.models.iter().find(|model| model.name == name).ok_or_else(|| {
            let names = Vec::from_iter(shared.models.iter().map(|model| &model.name));
            Code::NO_MODEL.because(format_args!("there is no model {name:?}; there are {names:?}"))
        })?;
        let version = match path.get("version") {
            None => model.current(),
            Some(text) => identity(text).and_then(|id| model.version(id)).ok_or_else(|| {
                Code::NO_MODEL.because(format_args!("the model has no version {text:?}"))
            })?,
        };
        let id = |(what, text): (&str, &str)| {
            let message =
                format!("the {what} in the path must be 32 lower-case hexadecimal digits");
            Ok((what.into(), identity(text).ok_or_else(|| Code::BAD_REQUEST.because(message))?))
        };
        let ids = path.into_iter().map(id).collect::<Outcome<_>>()?;
        let owner = parts.extensions.get().copied();
        let owner = owner.ok_or_else(|| Fault::internal("a request has not passed the gate"))?;
        let (shared, model, headers) = (shared.clone(), model.clone(), parts.headers);
        Ok(Self { shared, owner, model, version, ids, headers, body })
    }
}

impl Call {
    fn holder(&self) -> Holder {
        Holder { owner: self.owner, key: self.ids["key"] }
    }

    fn job(&self) -> Job {
        Job::new(&self.shared.folder, self.owner, self.ids["job"])
    }

    fn number(&self, name: &str) -> Outcome<Option<u64>> {
        let bad = || Code::BAD_REQUEST.because(format_args!("the header {name} must be a number"));
        let read = |value: &header::HeaderValue| value.to_str().ok()?.parse().ok();
        self.headers.get(name).map(|value| read(value).ok_or_else(bad)).transpose()
    }

    fn needed_number(&self, name: &str) -> Outcome<u64> {
        let absent = || Code::BAD_REQUEST.because(format_args!("the header {name} is missing"));
        self.number(name)?.ok_or_else(absent)
    }

    /// Those of RFC 7240. One that cannot be read is ignored, as it says.
    fn preferences(&self) -> impl Iterator<Item = &str> {
        let lines = self.headers.get_all("prefer").into_iter().flat_map(|own| own.to_str());
        lines.flat_map(|line| line.split(',')).map(str::trim)
    }

    fn wait(&self) -> Duration {
        let seconds = self.preferences().find_map(|own| own.strip_prefix("wait=")?.parse().ok());
        Duration::from_secs(seconds.unwrap_or(0).min(MAX_WAIT_SECONDS))
    }

    fn piece(&self, upload: Hex<16>, offset: u64, length: u64) -> Piece {
        Piece { holder: self.holder(), upload, offset, length, versions: self.model.versions() }
    }
}

fn check_ready(shared: &Shared) -> Outcome<()> {
    match shared.draining.is_cancelled() {
        true => Err(Code::DRAINING.because("the server is stopping")),
        false => Ok(()),
    }
}

async fn server_metadata() -> Json<Value> {
    Json(json!({
        "name": "ringfold",
        "version": env!("CARGO_PKG_VERSION"),
        "extensions": ["binary_tensor_data", "ringfold"],
    }))
}

async fn server_ready(State(shared): State<Arc<Shared>>) -> Outcome<Json<Value>> {
    check_ready(&shared).map(|()| Json(json!({"live": true, "ready": true})))
}

async fn metrics(State(shared): State<Arc<Shared>>) -> Outcome<impl IntoResponse> {
    let text = blocking(move || {
        let Shared { metrics, queue, linked, folder, workers, .. } = &*shared;
        metrics.queue.set(queue.load().places as i64);
        metrics.running.set(workers.busy() as i64);
        for (place, bytes) in [("memory", linked.bytes()), ("disk", quota::used_bytes(folder))] {
            metrics.key_bytes.with_label_values(&[place]).set(bytes as i64);
        }
        metrics.text().map_err(Fault::internal)
    });
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text.await?))
}

async fn model_metadata(Call { model, version, .. }: Call) -> Json<Value> {
    Json(json!({
        "name": model.name,
        "versions": Vec::from_iter(model.versions().iter().map(|own| own.offer.model_id)),
        "platform": "ringfold_ckks",
        "inputs": [{"name": REQUEST, "datatype": BYTES, "shape": [-1]}],
        "outputs": [{"name": REPLY, "datatype": BYTES, "shape": [1]}],
        "ringfold": version.offer,
    }))
}

async fn model_ready(call: Call) -> Outcome<Json<Value>> {
    check_ready(&call.shared).map(|()| Json(json!({"name": call.model.name, "ready": true})))
}

async fn client_file(call: Call) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], call.version.client_file.clone())
}

async fn infer(call: Call) -> Outcome<Response> {
    check_ready(&call.shared)?;
    let (json_length, pinned) = (call.number(JSON_LENGTH)?, call.ids.get("version").copied());
    let wait = call.preferences().any(|own| own == "respond-async").then(|| call.wait());
    if call.headers.get(header::CONTENT_ENCODING).is_some_and(|own| own != "identity") {
        return Err(Code::BAD_REQUEST.because("the body must not be compressed"));
    }
    let Call { shared, owner, model, body, .. } = call;
    let other_tokens = shared.tokens.as_ref().is_some_and(|tokens| tokens.count() > 1);
    let mut ticket = shared.queue.ticket(owner, other_tokens);
    let body = body.whole(shared.settings.max_request, &mut ticket).await?;
    ticket.take_place()?;
    // A drain that began while the body came has not waited for this place.
    check_ready(&shared)?;
    let own = shared.clone();
    let (admitted, ticket) = blocking(move || {
        let inference = inference::parse(&body, json_length)?;
        Ok((Admitted::new(&own, owner, (&model, pinned), inference)?, ticket))
    })
    .await?;
    let mut running = admitted.start(shared.clone(), ticket);
    match tokio::time::timeout(wait.unwrap_or(Duration::MAX), running.outcome()).await {
        Ok(reply) => Ok(reply?.with_status(StatusCode::OK)),
        Err(_) => Job::detach(shared, owner, running).await,
    }
}

async fn poll_job(call: Call) -> Outcome<Response> {
    call.job().poll(&call.shared, call.wait()).await
}

async fn cancel_job(call: Call) -> Outcome<StatusCode> {
    call.job().cancel().await.map(|()| StatusCode::NO_CONTENT)
}

async fn find_keys(call: Call) -> Outcome<Json<Value>> {
    let (holder, Call { shared, version, .. }) = (call.holder(), call);
    blocking(move || {
        let plan = version.plan().keys();
        let found = shared.folder.find(holder, plan).map(|own| own.reader.size());
        let bytes = found.or((plan.iter().len() == 0).then_some(0)).ok_or_else(|| {
            Code::NO_KEYS.because("the server has no keys of this secret key for this model")
        })?;
        Ok(Json(json!({"bytes": bytes})))
    })
    .await
}

async fn put_keys(call: Call) -> Outcome<Response> {
    let piece = call.piece(random_identity()?, 0, call.needed_number("content-length")?);
    let (path, length) = (piece.path(&call.shared), piece.length);
    // Nobody can go on with this upload, so it is removed however it ends.
    let _part = tempfile::TempPath::try_from_path(path)?;
    Ok(received(piece.receive(call.shared, call.body).await?, length))
}

async fn append(call: Call) -> Outcome<Response> {
    let length = call.needed_number("upload-length")?;
    let piece = call.piece(call.ids["upload"], call.needed_number("upload-offset")?, length);
    Ok(received(piece.receive(call.shared, call.body).await?, length))
}

fn received(offset: u64, length: u64) -> Response {
    let status = if offset == length { StatusCode::CREATED } else { StatusCode::OK };
    (status, Json(json!({"offset": offset}))).into_response()
}

async fn offset(call: Call) -> Outcome<Json<Value>> {
    let (holder, upload, shared) = (call.holder(), call.ids["upload"], call.shared);
    blocking(move || Ok(Json(json!({"offset": shared.folder.offset(holder, upload)})))).await
}

async fn delete_keys(call: Call) -> Outcome<StatusCode> {
    let (holder, shared) = (call.holder(), call.shared);
    blocking(move || {
        shared.folder.delete(holder)?;
        shared.linked.forget(holder);
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
