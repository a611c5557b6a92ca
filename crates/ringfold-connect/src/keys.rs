//! Giving the server a client's evaluation keys. They are made into a temporary file, and sent from it in pieces.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::time::Duration;

use ringfold_files::Hex;
use ringfold_ir::{Error, ErrorKind, Result};
use serde::Deserialize;
use ureq::http::Method;

use crate::http::{Call, Http, ServiceFault, code_of};
use crate::progress::Watcher;
use crate::{RemoteProgress, Session};

const PIECE_BYTES: u64 = 4 << 20;
/// The slowest that a server is expected to check a whole file.
const CHECKED_BYTES_A_SECOND: u64 = 10_000_000;
/// How often an upload may fail to move on.
const SETBACKS: usize = 8;

#[derive(Deserialize)]
struct Received {
    offset: u64,
}

fn temporary(cause: std::io::Error) -> Error {
    Error::wrap(ErrorKind::Io, cause).note("Evaluation keys are made in a temporary file.")
}

impl Session {
    pub(crate) fn keys_path(&self) -> String {
        format!("/keys/{}", Hex::from(self.client.secret_id()))
    }

    /// Sees to it that the server has the keys, unless that was done after the confirmation that turned out `stale`.
    /// Gives the number of the confirmation that now holds.
    pub(crate) fn provide_keys(
        &self,
        http: &Http,
        stale: u64,
        watcher: Watcher<'_>,
    ) -> Result<u64> {
        let mut confirmations = self.confirmations.take();
        if *confirmations <= stale {
            if !self.server_has_keys(http, watcher)? {
                watcher(RemoteProgress::MakingKeys(self.terms.plan.keys().stored_bytes()))?;
                let mut file = tempfile::tempfile().map_err(temporary)?;
                let digest = self.client.write_evaluation_keys(&mut file)?;
                self.upload(http, &file, Hex(std::array::from_fn(|at| digest[at])), watcher)?;
            }
            *confirmations += 1;
        }
        Ok(*confirmations)
    }

    fn server_has_keys(&self, http: &Http, watcher: Watcher<'_>) -> Result<bool> {
        match http.send(&Call::new(Method::GET, self.keys_path()), watcher) {
            Err(fault) if code_of(&fault) == "no_keys" => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    fn upload(
        &self,
        http: &Http,
        mut file: &File,
        id: Hex<16>,
        watcher: Watcher<'_>,
    ) -> Result<()> {
        let length = file.metadata().map_err(temporary)?.len();
        let (mut offset, mut setbacks, mut piece) = (0, 0, Vec::new());
        while setbacks <= SETBACKS {
            watcher(RemoteProgress::Uploading(offset as f64 / length as f64))?;
            piece.clear();
            file.seek(SeekFrom::Start(offset)).map_err(temporary)?;
            file.take(PIECE_BYTES).read_to_end(&mut piece).map_err(temporary)?;
            let mut call = Call::new(Method::PATCH, format!("{}/uploads/{id}", self.keys_path()));
            call.headers =
                vec![("upload-offset", offset.to_string()), ("upload-length", length.to_string())];
            call.silence += Duration::from_secs(length / CHECKED_BYTES_A_SECOND);
            call.body = &piece;
            let held = match http.send(&call, watcher) {
                Ok(answer) if answer.status == 201 => {
                    return watcher(RemoteProgress::Uploading(1.0));
                }
                Ok(answer) => {
                    serde_json::from_slice(&answer.body).ok().map(|Received { offset }| offset)
                }
                Err(fault) if code_of(&fault) != "wrong_offset" => return Err(fault),
                // The answer to the last piece may have been lost.
                Err(_) if self.server_has_keys(http, watcher)? => return Ok(()),
                Err(fault) => fault.cause().and_then(|own: &ServiceFault| own.offset),
            };
            let held = held.filter(|&held| held <= length).unwrap_or(0);
            setbacks += usize::from(held <= offset || held < offset + piece.len() as u64);
            offset = held;
        }
        Err(Error::new(ErrorKind::Execution, "the server keeps losing the upload of the keys"))
    }
}
