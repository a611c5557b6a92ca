//! The model partition: rank 0 cuts the model into shares, and sends each rank its program and its weights.
//!
//! A model keeps the shares that it has been given, with their encoded weights, for its next server.

use std::sync::Arc;

use ringfold_ckks::{Backend, Engine, KeyPlan};
use ringfold_dialects::ckks::{ckks_error, recorded_parameters};
use ringfold_dialects::{registry, torch};
use ringfold_files::{Hex, Kind, Reader, SavedBindings, Writer, add_compilation, map_compilation};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Binding, Error, ErrorKind, OpRef, Program, Result};
use ringfold_plan::Memory;
use ringfold_sync::{Mutex, MutexGuard, lock};

use crate::collectives::Job;
use crate::{ServerModel, Workspace, required_keys};

const SHARE: &str = "its share of the model";

/// Cuts a model into a program for each of so many ranks. That is a compiler's work.
pub type Partitioner = fn(&ServerModel, usize) -> Result<Vec<RankProgram>>;

/// The part of a model that one rank runs, with its weights.
pub struct RankProgram {
    /// Its CKKS form, from which its memory is predicted.
    pub scheduled: Compilation,
    /// The form that runs.
    pub lowered: Compilation,
}

/// What one rank has of a partitioned model.
pub(super) struct Share {
    /// A hash of all ranks' programs.
    pub partition: Hex<32>,
    /// The rank, and the number of ranks.
    place: (usize, usize),
    pub program: Arc<Program>,
    pub entry: String,
    /// It has the engine, the weights and their encodings, and no keys.
    pub workspace: Workspace,
    pub keys: KeyPlan,
    pub memory: Memory,
    pub weight_bytes: u64,
}

/// The shares of one partition that a model keeps: more than one where ranks are threads.
#[derive(Default)]
pub(crate) struct Shares(Mutex<Vec<Arc<Share>>>);

impl Shares {
    fn lock(&self) -> MutexGuard<'_, Vec<Arc<Share>>> {
        lock(&self.0)
    }

    pub(super) fn get(&self, job: &Job) -> Option<Arc<Share>> {
        self.lock().iter().find(|share| share.place == (job.rank(), job.size())).cloned()
    }

    pub(super) fn keep(&self, share: &Arc<Share>) {
        let mut shares = self.lock();
        shares.retain(|own| own.partition == share.partition && own.place != share.place);
        shares.push(share.clone());
    }
}

pub(super) fn weight_bytes(compilation: &Compilation) -> u64 {
    let count = |cell: &Binding| Some(cell.get().tensor_shape()?.iter().product::<usize>());
    (compilation.material_bindings.values().filter_map(count).sum::<usize>() * size_of::<f64>())
        as u64
}

impl Share {
    /// Whether it has an operation that is not Ringfold's own, or a call of Torch.
    pub fn calls_handlers(&self) -> bool {
        let registry = registry();
        let is_foreign = |op: OpRef<'_>| registry.specs().get(op.name()).is_none();
        self.program.walk().any(|op| is_foreign(op) || op.dialect() == torch::DIALECT)
    }

    /// Partitions `model`, sends the other ranks their shares, and returns rank 0's.
    pub fn deal(job: &Job, model: &ServerModel, partitioner: Option<Partitioner>) -> Result<Self> {
        let message = "the model partition needs the compiler, which this server does not link";
        let partitioner = partitioner.ok_or_else(|| Error::new(ErrorKind::Unsupported, message))?;
        let mut shares = partitioner(model, job.size())?;
        let texts = String::from_iter(shares.iter().map(|share| share.lowered.program.to_text()));
        let partition = Hex(blake3::hash(texts.as_bytes()).into());
        let terms = |RankProgram { scheduled, .. }: &RankProgram| {
            let parameters = model.client_plan().parameters();
            let keys = required_keys(&scheduled.program, scheduled.entry(), parameters)?;
            Ok::<_, Error>((partition, Memory::of(scheduled, &keys)?))
        };
        for rank in job.others() {
            let mut writer = Writer::new(Kind::Message);
            writer.describe(&terms(&shares[rank])?)?;
            add_compilation(&mut writer, "", &shares[rank].lowered, &SavedBindings::All)?;
            let message = writer.into_bytes()?;
            job.flush()?;
            job.send(&[rank], SHARE, &message)?;
        }
        let (terms, own) = (terms(&shares[0])?, shares.swap_remove(0).lowered);
        Self::new(job, own, terms, (model.workspace().clone(), model.backend()))
    }

    /// The share that rank 0 sends, to run on `backend`.
    pub fn receive(job: &Job, backend: Backend) -> Result<Self> {
        let message = job.receive(0, SHARE)?;
        let reader = Reader::from_bytes(&message)?;
        let share = map_compilation(&reader, "", &registry())?;
        Self::new(job, share, reader.description()?, (Workspace::new(), backend))
    }

    fn new(
        job: &Job,
        share: Compilation,
        (partition, memory): (Hex<32>, Memory),
        (mut workspace, backend): (Workspace, Backend),
    ) -> Result<Self> {
        let bare = || Error::new(ErrorKind::Input, "the model's program records no parameters");
        let parameters = recorded_parameters(&share.program)?.ok_or_else(bare)?;
        let entry = share.entry().to_owned();
        let keys = required_keys(&share.program, &entry, &parameters)?;
        if workspace.engine().is_none() {
            workspace.set_engine(Engine::on(&parameters, backend).map_err(ckks_error)?);
        }
        let (place, weight_bytes) = ((job.rank(), job.size()), weight_bytes(&share));
        workspace.add_materials(share.material_bindings);
        let program = Arc::new(share.program);
        Ok(Self { partition, place, program, entry, workspace, keys, memory, weight_bytes })
    }
}
