//! `ringfold eval`: the server's step, in one process or on every rank of a group.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use clap::{Args, ValueEnum};
use ringfold_client::EncryptedFile;
use ringfold_files::Stored;
use ringfold_ir::{Counted, Error, ErrorKind, Result};
use ringfold_plan::Bytes;
use ringfold_runtime::distributed::{Holding, Setup};
use ringfold_runtime::{ModelIdentity, ServerModel};

use super::device::DeviceFlags;
use super::parties::PublicFile;
use super::roles::{samples, wrote};
use super::{progress_bar, say};
use crate::Encrypted;
use crate::distributed::{Group, Keys, Partition, Progress};

/// Joins the group of the processes that a launcher has started, given `torch` or `mpi` and the time limit.
pub type Connect<'a> = &'a dyn Fn(&str, Option<Duration>) -> Result<Group>;

#[derive(Clone, Copy, ValueEnum)]
enum Launch {
    /// torch.distributed, started by torchrun
    Torch,
    /// MPI, started by mpiexec
    Mpi,
}

#[derive(Args)]
pub(super) struct Arguments {
    /// The compiled model
    #[arg(value_name = "MODEL.rf")]
    model: PathBuf,
    /// The client's evaluation keys
    #[arg(long, value_name = "FILE")]
    evaluation_keys: PathBuf,
    /// What `encrypt` wrote. Repeat it for files that each hold some of the arguments
    #[arg(long, value_name = "FILE", required = true)]
    input: Vec<PathBuf>,
    /// A public argument that the server gives, from a .csv, .npy or .json file. Repeat it for several
    #[arg(long, value_name = "NAME=DATA")]
    public: Vec<PublicFile>,
    /// The most memory to take, such as 8GB [default: the limit that the model was compiled with]
    #[arg(long, value_name = "SIZE")]
    memory_limit: Option<Bytes>,
    #[command(flatten)]
    device: DeviceFlags,
    /// The encrypted results to write. Finished samples wait in FILE.progress, and a new start skips them
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Share the work among the processes of a launcher. Only rank 0 needs the files
    #[arg(long, value_name = "ENGINE")]
    distributed: Option<Launch>,
    /// What the ranks share: the samples (batch), or each sample's work (model) [default: batch]
    #[arg(long, value_name = "batch|model", requires = "distributed")]
    partition: Option<Partition>,
    /// How long a rank may be silent before the job ends [default: RINGFOLD_TIMEOUT, or 300]
    #[arg(long, value_name = "SECONDS", requires = "distributed", value_parser = seconds)]
    timeout: Option<Duration>,
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let number = text.parse::<f64>().ok().filter(|&number| number > 0.0);
    let number = number.ok_or("it must be a number of seconds above 0")?;
    Ok(Duration::try_from_secs_f64(number).unwrap_or(Duration::MAX))
}

/// The [`Connect`] of a program that links no engine.
pub(super) fn no_engines(name: &str, _: Option<Duration>) -> Result<Group> {
    let message = format!("--distributed {name} needs the command of the Python package");
    Err(Error::new(ErrorKind::Unsupported, message).note(format!(
        "Install it with the extra \"{name}\", and launch `python -m ringfold eval`."
    )))
}

impl Arguments {
    /// The group that the flags ask for. An engine must be started on the main thread.
    pub(super) fn group(&self, connect: Connect<'_>) -> Result<Option<Group>> {
        let name = |launch| if let Launch::Torch = launch { "torch" } else { "mpi" };
        self.distributed.map(|launch| connect(name(launch), self.timeout)).transpose()
    }

    fn load(&self, is_limited: bool) -> Result<ServerModel> {
        let limit = self.memory_limit.filter(|_| is_limited);
        limit
            .iter()
            .try_fold(ServerModel::load(&self.model)?, |own, limit| own.with_memory_limit(limit.0))
    }

    /// The model and the server's own arguments, after the checks that need no keys.
    fn prepare(&self, is_limited: bool) -> Result<(ServerModel, Vec<Encrypted>)> {
        let model = self.load(is_limited)?;
        let plan = model.client_plan();
        self.input.iter().try_for_each(|input| EncryptedFile::open(input, plan).map(drop))?;
        let public = self.public.iter().map(|file| file.request(plan)).collect::<Result<_>>()?;
        Ok((model, public))
    }
}

pub(super) fn main(arguments: &Arguments, group: Option<&Group>) -> Result<()> {
    let Arguments { evaluation_keys, input, output, .. } = arguments;
    let bar = OnceLock::new();
    let show = |Progress { samples: all, done, skipped, .. }, under: &str| {
        let start = || {
            if skipped > 0 {
                say(format_args!("Skipping {} that an earlier job finished", samples(skipped)));
            }
            say(format_args!("Evaluating {} {under}", samples(all - skipped)));
            progress_bar(all)
        };
        bar.get_or_init(start).set_position(done as u64);
        Ok(())
    };
    let done = if let Some(group) = group {
        let server = join(arguments, group)?;
        let (ranks, partition) = (Counted(group.size(), "rank"), server.partition());
        let under =
            format!("on {ranks}, partitioned by {partition}; rank 0 is on {}", server.device());
        server.run_files(input, output, |progress| show(progress, &under))?
    } else {
        let (backend, (model, public)) = (arguments.device.open()?, arguments.prepare(true)?);
        let model = model.on(backend)?;
        let under =
            format!("on {} under {}", model.report().device, model.client_plan().parameters());
        let server = model.server_from_file(evaluation_keys)?.bind(&Vec::from_iter(&public))?;
        Some(server.run_files(input, output, |progress| show(progress, &under))?)
    };
    drop(bar);
    if let Some(done) = done {
        wrote(output, format_args!("the results of {}", samples(done.samples)));
    }
    Ok(())
}

/// This rank's server. A rank other than 0 uses the model and the keys that it finds, and gets the rest from rank 0.
fn join(arguments: &Arguments, group: &Group) -> Result<crate::distributed::Server> {
    let Arguments { model: path, evaluation_keys, memory_limit, partition, .. } = arguments;
    let (is_first, is_batch) =
        (group.rank() == 0, partition.unwrap_or_default() == Partition::Batch);
    let backend = group.job(|_| arguments.device.open())?;
    // Loading is a job, so that a slow rank is not taken for a silent one, and a fault reaches all.
    let (model, identity, public) = group.job(|_| match (is_first, path.exists()) {
        (true, _) => {
            let (model, public) = arguments.prepare(is_batch)?;
            Ok((Some(model.on(backend)?), None, public))
        }
        (false, true) if is_batch => {
            Ok((Some(arguments.load(true)?.on(backend)?), None, Vec::new()))
        }
        (false, true) => Ok((None, Some(ModelIdentity::read(path)?), Vec::new())),
        (false, false) => Ok((None, None, Vec::new())),
    })?;
    let model = model.as_ref().map(Holding::Model).or(identity.map(Holding::Identity));
    let setup = Setup {
        backend,
        model: model.unwrap_or_default(),
        keys: (is_first || evaluation_keys.exists()).then(|| Keys::File(evaluation_keys.clone())),
        partition: Some(partition.unwrap_or_default()),
        partitioner: Some(crate::model::shares),
        memory_limit: memory_limit.map(|limit| limit.0),
    };
    setup.connect(group)?.bind(&Vec::from_iter(&public))
}
