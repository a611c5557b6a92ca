//! A server whose work is shared by the ranks of a group. Nothing here can hold a secret key, so none can travel.

mod agreement;
mod batch;
mod file_job;
mod file_requests;
mod finished;
mod keys;
mod setup;
mod shares;

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use ringfold_ckks::Engine;
use ringfold_client::{ClientPlan, Encrypted, EncryptedFile, Part};
use ringfold_files::Hex;
use ringfold_ir::{Error, ErrorKind, Program, Result};
use serde::{Deserialize, Serialize};

pub use self::file_job::Progress;
pub use self::keys::Keys;
pub use self::setup::{Holding, Setup};
pub(crate) use self::shares::Shares;
pub use self::shares::{Partitioner, RankProgram};
use crate::collectives::{Group, Job};
use crate::{Executable, Server};

/// For each run, its arguments or its results.
type Runs = Vec<Vec<Part>>;
type Poll<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// How ranks share the work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Partition {
    /// Each rank has the whole model and all keys, and takes some of the samples.
    #[default]
    Batch,
    /// Each sample's work is split, and a rank gets only the keys and the weights that it uses.
    Model,
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Batch { "batch" } else { "model" })
    }
}

impl FromStr for Partition {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        [Self::Batch, Self::Model].into_iter().find(|own| own.to_string() == name).ok_or_else(
            || {
                Error::new(
                    ErrorKind::Input,
                    format!("there is no partition {name:?}; use batch or model"),
                )
            },
        )
    }
}

#[derive(Clone)]
enum Role {
    /// It takes arguments and gives results: every rank of a batch, and rank 0 of a model.
    Whole(Server),
    /// It has only its share of a model.
    Helper(Executable),
}

/// One rank's part of a server. Every rank calls each of its methods that runs something, in the same order.
#[derive(Clone)]
pub struct DistributedServer {
    group: Group,
    partition: Partition,
    /// It stands for the model, the keys and the partition.
    id: Hex<32>,
    role: Role,
    engine: Engine,
    /// The fewest runs that are worth a message.
    least_runs: usize,
    key_bytes: u64,
    weight_bytes: u64,
}

/// What rank 0 tells the others at the start of a call.
#[derive(Serialize, Deserialize)]
struct Order {
    server: Hex<32>,
    runs: usize,
    /// What one rank takes in a short round of a batch, and in a long one.
    runs_at_once: [usize; 2],
}

const ORDER: &str = "the start of a run";

/// Where rank 0 takes the arguments from, and where it puts the results, in order.
struct Stream<'a> {
    runs: usize,
    source: &'a dyn Fn(Range<usize>) -> Result<Runs>,
    sink: &'a mut dyn FnMut(Runs) -> Result<()>,
}

impl DistributedServer {
    /// The group.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// How its ranks share the work.
    pub fn partition(&self) -> Partition {
        self.partition
    }

    /// Where this rank evaluates, such as `cpu (avx2)`.
    pub fn device(&self) -> String {
        self.engine.device_name()
    }

    /// What this rank runs.
    pub fn program(&self) -> &Arc<Program> {
        match &self.role {
            Role::Whole(server) => server.executable.program(),
            Role::Helper(executable) => executable.program(),
        }
    }

    /// The stored size of the evaluation keys that this rank uses.
    pub fn key_bytes(&self) -> u64 {
        self.key_bytes
    }

    /// The size of the weights that this rank uses, before they are encoded.
    pub fn weight_bytes(&self) -> u64 {
        self.weight_bytes
    }

    /// Evaluates the model on every call in rank 0's `arguments`. Rank 0 gets the results, and the others none.
    pub fn run(&self, arguments: Option<&Encrypted>) -> Result<Option<Encrypted>> {
        self.run_polled(arguments, || Ok(()))
    }

    /// As [`run`](Self::run), asking `poll` before each operation. An error from it cancels the run on all ranks.
    pub fn run_polled(
        &self,
        arguments: Option<&Encrypted>,
        poll: impl Fn() -> Result<()> + Sync,
    ) -> Result<Option<Encrypted>> {
        self.run_together(arguments.as_slice(), poll)
    }

    /// As [`Server::run_together`] for rank 0's `requests`.
    pub fn run_together(
        &self,
        requests: &[&Encrypted],
        poll: impl Fn() -> Result<()> + Sync,
    ) -> Result<Option<Encrypted>> {
        self.in_job(&poll, |job, server| {
            if requests.is_empty() && server.bound.is_empty() {
                return Err(Error::new(ErrorKind::Input, "rank 0 needs the encrypted arguments"));
            }
            let ((joining, runs), mut results) = (server.join(requests)?, Vec::new());
            let source = &|range| Ok(Vec::from(&runs[range]));
            let sink = &mut |runs| {
                results.extend(runs);
                Ok(())
            };
            self.lead(job, server, Stream { runs: runs.len(), source, sink }, &poll)?;
            Ok(Encrypted::results(&server.plan, &joining, results))
        })
    }

    /// As [`Server::bind`] for rank 0's `requests`. The other ranks get the bound values with each run.
    pub fn bind(&self, requests: &[&Encrypted]) -> Result<Self> {
        self.group.job(|job| match &self.role {
            Role::Whole(server) if job.rank() == 0 => {
                Ok(Self { role: Role::Whole(server.bind(requests)?), ..self.clone() })
            }
            _ => Ok(self.clone()),
        })
    }

    /// What a client must know of its model. A rank that has only a share of the model lacks it.
    pub fn plan(&self) -> Option<&Arc<ClientPlan>> {
        match &self.role {
            Role::Whole(server) => Some(&server.plan),
            Role::Helper(_) => None,
        }
    }

    /// One job, in which rank 0 does `first` and the others follow it.
    fn in_job<T>(
        &self,
        poll: Poll<'_>,
        first: impl FnOnce(&Job, &Server) -> Result<T>,
    ) -> Result<Option<T>> {
        self.group.job(|job| match &self.role {
            Role::Whole(server) if job.rank() == 0 => first(job, server).map(Some),
            _ => self.follow(job, &|| poll().and_then(|()| job.poll())).map(|()| None),
        })
    }

    fn lead(&self, job: &Job, server: &Server, stream: Stream<'_>, poll: Poll<'_>) -> Result<()> {
        let runs_at_once = [1, self.least_runs].map(|least| server.runs_at_once().max(least));
        let order = Order { server: self.id, runs: stream.runs, runs_at_once };
        job.send_json(&job.others(), ORDER, &order)?;
        let poll = &|| poll().and_then(|()| job.poll());
        if self.partition == Partition::Batch {
            return batch::lead(job, (server, &self.engine), &order, stream, poll);
        }
        (0..stream.runs).try_for_each(|run| {
            (stream.sink)(server.evaluate(&(stream.source)(run..run + 1)?, poll)?)
        })
    }

    fn follow(&self, job: &Job, poll: Poll<'_>) -> Result<()> {
        let order: Order = job.receive_json(0, ORDER)?;
        if order.server != self.id {
            let message = format!("rank {} runs another server than rank 0", job.rank());
            return Err(agreement::disagreement(message, false));
        }
        match &self.role {
            Role::Whole(server) => batch::follow(job, (server, &self.engine), &order, poll),
            Role::Helper(share) => {
                (0..order.runs).try_for_each(|_| share.run_polled(Vec::new(), poll).map(drop))
            }
        }
    }
}

impl fmt::Debug for DistributedServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Server({:?}, partition {})", self.group, self.partition)
    }
}
