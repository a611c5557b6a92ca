//! Inferences that outlast their request. Each has a folder beside the keys, so that any replica can answer a poll.
//!
//! | File | Meaning |
//! | --- | --- |
//! | `lock` | The process that runs the job holds it locked, so a job whose process was killed is known to be lost. Polls set its time |
//! | `status` | The JSON of a poll's answer |
//! | `outcome` | The status in 2 bytes, the length of the JSON in 8, or 0 if there is only JSON, and the body |
//!
//! Whoever collects or cancels the job removes the folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use axum::http::StatusCode;
use axum::response::Response;
use ringfold_files::Hex;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::fault::{Code, Fault, Outcome, blocking};
use crate::inference::Reply;
use crate::key_folder::{
    JOB, KeyFolder, has_ending, is_locked, make_private, random_identity, unless_gone,
};
use crate::run::Running;
use crate::service::Shared;
use crate::tokens::Owner;

const LOCK: &str = "lock";
const STATUS: &str = "status";
const OUTCOME: &str = "outcome";
/// How often a job's own process, and a poll that waits, look at the folder.
const TICK: Duration = Duration::from_millis(500);
/// How often a finished job is looked at, which holds its place in the queue until it is collected.
const LAST_TICK: Duration = Duration::from_millis(50);
/// How long a server that is stopping waits for a finished job to be collected.
const LAST_CALL: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Job {
    id: Hex<16>,
    folder: PathBuf,
}

impl Job {
    pub fn new(keys: &KeyFolder, owner: Owner, id: Hex<16>) -> Self {
        Self { id, folder: keys.of_owner(owner).join(format!("{id}.{JOB}")) }
    }

    /// Makes a job of `running`, and gives the answer that says so.
    pub async fn detach(shared: Arc<Shared>, owner: Owner, running: Running) -> Outcome<Response> {
        let job = Self::new(&shared.folder, owner, random_identity()?);
        let status = job.status(running.progress());
        let (own, first) = (job.clone(), status.clone());
        let lock = blocking(move || {
            make_private(&own.folder)?;
            let lock = File::create_new(own.folder.join(LOCK))?;
            lock.lock()?;
            own.write(STATUS, &[&first])?;
            Ok(lock)
        });
        let lock = lock.await?;
        shared.tasks.clone().spawn(async move {
            if let Err(Fault { detail: Some(detail), .. }) = job.attend(&shared, running).await {
                shared.log.say(format_args!("error: job {}: {detail}", job.id));
            }
            drop(lock);
        });
        Ok(pending(status))
    }

    fn status(&self, progress: Option<f64>) -> Vec<u8> {
        let state = if progress.is_some() { "running" } else { "queued" };
        let status = json!({"job": self.id, "state": state, "progress": progress.unwrap_or(0.0)});
        status.to_string().into_bytes()
    }

    /// Keeps the folder up to date until the job is collected, cancelled or forgotten.
    async fn attend(&self, shared: &Shared, mut running: Running) -> Outcome<()> {
        let (mut shown, mut ended) = (None, None::<Instant>);
        // Another replica's clock may differ, so only a change of the time counts.
        let mut polled = (None, Instant::now());
        loop {
            if ended.is_some() {
                sleep(LAST_TICK).await;
            } else if let Ok(outcome) = timeout(TICK, running.outcome()).await {
                self.store(shared, outcome).await?;
                shared.finished_jobs.send(self.id).ok();
                ended = Some(Instant::now());
            } else if shown != running.progress() {
                shown = running.progress();
                let (job, status) = (self.clone(), self.status(shown));
                blocking(move || Ok(unless_gone(job.write(STATUS, &[&status]))?)).await?;
            }
            let Ok(lock) = tokio::fs::metadata(self.folder.join(LOCK)).await else { return Ok(()) };
            if polled.0 != lock.modified().ok() {
                polled = (lock.modified().ok(), Instant::now());
            }
            if polled.1.elapsed() > shared.settings.job_timeout {
                return self.clone().cancel().await;
            }
            // The outcome stays in the folder, for another replica or the next process to hand out.
            if shared.draining.is_cancelled() && ended.is_some_and(|at| at.elapsed() > LAST_CALL) {
                return Ok(());
            }
        }
    }

    async fn store(&self, shared: &Shared, outcome: Outcome<Reply>) -> Outcome<()> {
        let (status, Reply { body, json_length }) = match outcome {
            Ok(reply) => (StatusCode::OK, reply),
            Err(fault) => {
                if let Some(detail) = &fault.detail {
                    shared.log.say(format_args!("error: job {}: {detail}", self.id));
                }
                let body = fault.json().to_string().into_bytes();
                (fault.code.0, Reply { body, json_length: None })
            }
        };
        let (job, length) = (self.clone(), json_length.unwrap_or(0) as u64);
        blocking(move || {
            let parts = [&status.as_u16().to_le_bytes()[..], &length.to_le_bytes(), &body];
            Ok(unless_gone(job.write(OUTCOME, &parts))?)
        })
        .await
    }

    /// Gives the file `name` its content at once.
    fn write(&self, name: &str, parts: &[&[u8]]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        Ok(file.persist(self.folder.join(name)).map(drop)?)
    }

    /// The outcome, if there is one within `wait`, and otherwise the status.
    pub async fn poll(self, shared: &Shared, wait: Duration) -> Outcome<Response> {
        let (start, mut finished) = (Instant::now(), shared.finished_jobs.subscribe());
        loop {
            let job = self.clone();
            let answer = blocking(move || job.look()).await?;
            if answer.status() != StatusCode::ACCEPTED || start.elapsed() >= wait {
                return Ok(answer);
            }
            // A job of this process says when it ends. That of another replica is seen at the next look.
            let is_finished =
                async { while finished.recv().await.is_ok_and(|id| id != self.id) {} };
            timeout(TICK.min(wait.saturating_sub(start.elapsed())), is_finished).await.ok();
        }
    }

    fn look(&self) -> Outcome<Response> {
        let lock = self.folder.join(LOCK);
        // The lock is given up only after the outcome is written, so it is looked at first.
        let is_alive = is_locked(&lock);
        if let Some(answer) = fs::read(self.folder.join(OUTCOME)).ok().and_then(stored_answer) {
            return self.remove().map(|()| answer);
        }
        if is_alive && let Ok(status) = fs::read(self.folder.join(STATUS)) {
            File::open(lock).and_then(|lock| lock.set_modified(SystemTime::now())).ok();
            return Ok(pending(status));
        }
        self.remove()?;
        Err(Code::NO_JOB.because("the job is unknown: it was collected, cancelled or lost"))
    }

    pub async fn cancel(self) -> Outcome<()> {
        blocking(move || self.remove()).await
    }

    fn remove(&self) -> Outcome<()> {
        unless_gone(fs::remove_file(self.folder.join(LOCK)))?;
        // If its process is just writing to it, the rest is left to the sweep.
        fs::remove_dir_all(&self.folder).ok();
        Ok(())
    }
}

fn pending(status: Vec<u8>) -> Response {
    Reply { body: status, json_length: None }.with_status(StatusCode::ACCEPTED)
}

fn stored_answer(mut file: Vec<u8>) -> Option<Response> {
    let (status, rest) = file.split_first_chunk()?;
    let (length, body) = rest.split_first_chunk()?;
    let status = StatusCode::from_u16(u16::from_le_bytes(*status)).ok()?;
    let json_length = Some(u64::from_le_bytes(*length) as usize).filter(|&length| length > 0);
    file.drain(..file.len() - body.len());
    Some(Reply { body: file, json_length }.with_status(status))
}

/// Removes the jobs that no process attends, and that have not changed for `age`.
pub fn sweep(keys: &KeyFolder, age: Duration) {
    for (_, folder) in keys.everything().filter(|(_, path)| has_ending(path, JOB)) {
        let changed = folder.metadata().and_then(|own| own.modified());
        let is_old = changed.is_ok_and(|at| at.elapsed().is_ok_and(|since| since > age));
        if is_old && !is_locked(&folder.join(LOCK)) {
            fs::remove_dir_all(folder).ok();
        }
    }
}
