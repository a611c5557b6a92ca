//! Accepting connections, with TLS if it is asked for, and closing those that go silent.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use ringfold_ir::{Error, ErrorKind, Location, Result};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::fault::Code;
use crate::service::Shared;

/// The pause after `accept` has failed, as it does when no file descriptor is left.
const PAUSE: Duration = Duration::from_millis(100);

/// What answers handshakes with the PEM files `certificate` and `key`.
pub fn acceptor(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let unusable = |path: &Path, what: &str, cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Input, format!("this cannot be the server's {what}: {cause}"))
            .at(&Location::of_path(path))
    };
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|cause| unusable(certificate, "certificate", &cause))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|own| unusable(key, "key", &own))?;
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is small and builds anywhere"
    )]
    let provider = crypto::ring::default_provider().into();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|cause| unusable(certificate, "certificate", &cause))?;
    Ok(Arc::new(config).into())
}

/// Serves connections until it is dropped. Those that are open then go on until the service closes them.
pub async fn accept(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    shared: Arc<Shared>,
) {
    let most = shared.settings.max_connections.min(Semaphore::MAX_PERMITS);
    let (room, stall) = (Arc::new(Semaphore::new(most)), shared.settings.stall_timeout);
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(PAUSE).await;
            continue;
        };
        stream.set_nodelay(true).ok();
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(stall));
        let (stream, tls, router, own) =
            (Box::pin(stream), tls.clone(), router.clone(), shared.clone());
        shared.tasks.spawn(async move {
            let _place = place;
            let Some(tls) = tls else { return serve(stream, router, &own).await };
            let handshake = own.closing.run_until_cancelled(timeout(stall, tls.accept(stream)));
            if let Some(Ok(Ok(stream))) = handshake.await {
                serve(stream, router, &own).await;
            }
        });
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router, shared: &Shared) {
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(shared.settings.stall_timeout)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let ended = match shared.closing.run_until_cancelled(&mut connection).await {
        Some(ended) => ended,
        None => {
            std::pin::Pin::new(&mut connection).graceful_shutdown();
            (&mut connection).await
        }
    };
    // Hyper drops a request whose head stalls without a word. A connection that is only idle needs none.
    let parts = connection.into_parts();
    if ended.is_err_and(|cause| cause.is_timeout()) && !parts.read_buf.is_empty() {
        let body = Code::STALLED.because("the request's head stalled").json().to_string();
        let answer = format!(
            "HTTP/1.1 408 Request Timeout\r\ncontent-type: application/json\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
            body.len()
        );
        let mut stream = parts.io.into_inner();
        stream.write_all(answer.as_bytes()).await.ok();
        stream.shutdown().await.ok();
    }
}
