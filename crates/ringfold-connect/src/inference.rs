//! One inference: sent, polled while it is a job, and sent again if the server has lost the keys or the job.

use std::time::{Duration, Instant};

use ringfold_client::Encrypted;
use ringfold_client::service::{JSON_LENGTH, MAX_MESSAGE_BYTES, inference_body};
use ringfold_files::Hex;
use ringfold_ir::{Error, ErrorKind, Result};
use ringfold_plan::Bytes;
use serde::Deserialize;
use ureq::http::Method;

use crate::http::{Answer, Call, Http, code_of};
use crate::progress::Watcher;
use crate::{RemoteProgress, Session};

/// How often an inference is sent again.
const REPEATS: usize = 5;
/// The least time from one poll to the next, for a server that does not wait.
const POLL: Duration = Duration::from_millis(200);
/// Room for the JSON of an answer and the header of its file, for every 64 runs.
const REPLY_SLACK: u64 = 1 << 20;

#[derive(Deserialize)]
struct Status {
    job: Hex<16>,
    progress: f64,
}

impl Session {
    /// The server's reply to `requests`.
    pub(crate) fn infer(
        &self,
        http: &Http,
        requests: &[&Encrypted],
        watcher: Watcher<'_>,
    ) -> Result<Encrypted> {
        let ((body, json_length), terms) = (inference_body(requests)?, &self.terms);
        let (size, most) = (Bytes(body.len() as u64), Bytes(terms.offer.max_request_bytes));
        if size > most {
            let message = format!("the request has {size}, and the server takes at most {most}");
            return Err(Error::new(ErrorKind::Limit, message).note("Its --max-request sets that."));
        }
        let samples = requests.iter().map(|own| own.calls()).max().unwrap_or(0);
        let runs = samples.div_ceil(terms.plan.batch_size()) as u64;
        let expected = match terms.offer.bound.is_empty() && terms.plan.reply_bytes() > 0 {
            true => runs.saturating_mul(terms.plan.reply_bytes()).min(MAX_MESSAGE_BYTES),
            false => MAX_MESSAGE_BYTES,
        };
        let mut call = Call::new(Method::POST, "/infer");
        call.headers = vec![
            (JSON_LENGTH, json_length.to_string()),
            ("prefer", "respond-async, wait=1".into()),
        ];
        (call.body, call.limit) = (&body, 2 * expected + REPLY_SLACK * (1 + runs / 64));
        let (mut confirmation, mut repeats) = (self.provide_keys(http, 0, watcher)?, 0);
        loop {
            watcher(RemoteProgress::Evaluating(0.0))?;
            let answer = http.send(&call, watcher);
            let fault = match answer.and_then(|own| await_job(http, own, call.limit, watcher)) {
                Ok(Answer { body, json_length, .. }) => {
                    return terms.reply(&body, json_length.unwrap_or(body.len()), samples);
                }
                Err(fault) => fault,
            };
            match code_of(&fault) {
                _ if repeats == REPEATS => return Err(fault),
                "no_keys" => confirmation = self.provide_keys(http, confirmation, watcher)?,
                "no_job" => {}
                _ => return Err(fault),
            }
            repeats += 1;
        }
    }
}

/// `answer`, or if that announces a job, the job's last one. A job that is given up is cancelled.
fn await_job(http: &Http, mut answer: Answer, limit: u64, watcher: Watcher<'_>) -> Result<Answer> {
    while answer.status == 202 {
        let Status { job, progress } = serde_json::from_slice(&answer.body)
            .map_err(|_| Error::new(ErrorKind::Input, "the server's job has no status"))?;
        let (path, start) = (format!("/jobs/{job}"), Instant::now());
        let mut poll = Call::new(Method::GET, &path);
        (poll.headers, poll.limit) = (vec![("prefer", "wait=1".into())], limit);
        answer = watcher(RemoteProgress::Evaluating(progress.clamp(0.0, 1.0)))
            .and_then(|()| http.send(&poll, watcher))
            .inspect_err(|_| http.notify(Call::new(Method::DELETE, &path)))?;
        if answer.status == 202 {
            std::thread::sleep(POLL.saturating_sub(start.elapsed()));
        }
    }
    Ok(answer)
}
