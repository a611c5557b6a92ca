//! The body of a request, which must keep coming.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use http_body_util::BodyExt;
use ringfold_plan::Bytes as Size;
use tokio::time::{Instant, timeout};

use crate::fault::{Code, Outcome};
use crate::queue::Ticket;

/// The slowest body. It may fall behind that by the time that it may stall, and gains nothing by being ahead.
const LEAST_BYTES_A_SECOND: u32 = 4000;
/// For how long the rest of a refused body is read. Otherwise its sender would see a reset, and not the reason.
const LINGER: Duration = Duration::from_secs(5);

pub struct Incoming {
    body: Body,
    stall: Duration,
    /// By how much it has fallen behind.
    lag: Duration,
    received: u64,
}

impl Incoming {
    pub fn new(body: Body, stall: Duration) -> Self {
        Self { body, stall, lag: Duration::ZERO, received: 0 }
    }

    /// The length that its headers state.
    pub fn length(&self) -> Option<u64> {
        self.body.size_hint().exact()
    }

    pub async fn next(&mut self) -> Outcome<Option<Bytes>> {
        let start = Instant::now();
        let (code, what) =
            match timeout(self.stall.saturating_sub(self.lag), self.body.frame()).await {
                Ok(Some(Ok(frame))) => {
                    let bytes = frame.into_data().unwrap_or_default();
                    self.received += bytes.len() as u64;
                    let earned = Duration::from_secs(bytes.len() as u64) / LEAST_BYTES_A_SECOND;
                    self.lag = (self.lag + start.elapsed()).saturating_sub(earned);
                    return Ok(Some(bytes));
                }
                Ok(None) => {
                    self.body = Body::empty();
                    return Ok(None);
                }
                Ok(Some(Err(_))) => (Code::BAD_REQUEST, "was cut short"),
                Err(_) => (Code::STALLED, "stalled"),
            };
        self.body = Body::empty();
        Err(code.because(format_args!("the body {what} after {} bytes", self.received)))
    }

    /// All of it, if it has at most `limit` bytes and the queue has room for them.
    pub async fn whole(mut self, limit: u64, ticket: &mut Ticket) -> Outcome<Bytes> {
        let check = |length: u64| match length <= limit {
            true => Ok(()),
            false => Err(Code::TOO_LARGE.because(format_args!(
                "the request is larger than this server's limit of {}",
                Size(limit)
            ))),
        };
        check(self.length().unwrap_or(0))?;
        let mut whole = Vec::new();
        while let Some(bytes) = self.next().await? {
            check(self.received)?;
            ticket.take_bytes(bytes.len())?;
            whole.extend_from_slice(&bytes);
        }
        Ok(whole.into())
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        let mut body = std::mem::take(&mut self.body);
        if !body.is_end_stream()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
            runtime.spawn(async { timeout(LINGER, discard).await });
        }
    }
}
