//! What a rank can do within a job: send and receive labelled messages.

use std::sync::Arc;

use ringfold_ir::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Group;
use super::protocol::{Label, Protocol};

/// One rank's part in a job of its [`Group`]. One thread at a time may send and receive, and any may poll.
pub struct Job {
    group: Group,
    protocol: Arc<Protocol>,
}

impl Job {
    pub(super) fn new(group: Group, protocol: Arc<Protocol>) -> Self {
        Self { group, protocol }
    }

    /// The group, [nested](Group::nested) in this job.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// This process's position, from 0.
    pub fn rank(&self) -> usize {
        self.protocol.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.protocol.size
    }

    /// Every rank but this one.
    pub fn others(&self) -> Vec<usize> {
        (0..self.size()).filter(|&rank| rank != self.rank()).collect()
    }

    /// Fails once another rank has failed or is lost. Long work asks it between its steps.
    pub fn poll(&self) -> Result<()> {
        self.protocol.poll()
    }

    /// Starts to send `message` to the other ranks `to`. `what` names it, as the receiver must.
    pub fn send(&self, to: &[usize], what: &str, message: &[u8]) -> Result<()> {
        self.send_as(to, &Label::InOrder(what.into()), message)
    }

    /// The next message of the rank `from`. It is an error if that is not `what`.
    pub fn receive(&self, from: usize, what: &str) -> Result<Vec<u8>> {
        self.receive_as(from, &Label::InOrder(what.into()))
    }

    /// Whether a message of the rank `from` has come, and has not been received yet.
    pub fn has_message(&self, from: usize) -> bool {
        self.protocol.has_message(from)
    }

    /// [`Job::send`] for a small record.
    pub fn send_json(&self, to: &[usize], what: &str, record: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(record);
        self.send(to, what, &json.map_err(|cause| Error::wrap(ErrorKind::Execution, cause))?)
    }

    /// [`Job::receive`] for a small record.
    pub fn receive_json<T: DeserializeOwned>(&self, from: usize, what: &str) -> Result<T> {
        serde_json::from_slice(&self.receive(from, what)?).map_err(|cause| {
            let message = format!("rank {from} sent {what} in an unknown form: {cause}");
            Error::new(ErrorKind::Input, message).note("Give all ranks one release of Ringfold.")
        })
    }

    /// Waits until all that was sent has left this process, which bounds the memory of a long stream.
    pub fn flush(&self) -> Result<()> {
        self.protocol.flush()
    }

    pub(super) fn send_as(&self, to: &[usize], label: &Label, message: &[u8]) -> Result<()> {
        to.iter().try_for_each(|&rank| self.check_other(rank))?;
        self.protocol.send(to, label, message)
    }

    pub(super) fn receive_as(&self, from: usize, label: &Label) -> Result<Vec<u8>> {
        self.check_other(from)?;
        self.protocol.receive(from, label)
    }

    pub(super) fn check_rank(&self, rank: usize) -> Result<()> {
        if rank < self.size() {
            return Ok(());
        }
        let message = format!("there is no rank {rank} in a group of {}", self.size());
        Err(Error::new(ErrorKind::Input, message))
    }

    fn check_other(&self, rank: usize) -> Result<()> {
        if rank == self.rank() {
            let message = format!("rank {rank} cannot exchange a message with itself");
            return Err(Error::new(ErrorKind::Input, message));
        }
        self.check_rank(rank)
    }
}
