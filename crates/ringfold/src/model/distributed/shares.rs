//! The model partition: rank 0 runs `partition-model`, and sends each rank its program and its weights.
//!
//! A model keeps the shares that it has been given, with their encoded weights, for its next server.

use std::sync::Arc;

use ringfold_ckks::{Backend, Engine, KeyPlan};
use ringfold_compile::passes::{RANKS, fuse_elementwise, partition_model, share_of_rank};
use ringfold_dialects::ckks::recorded_parameters;
use ringfold_dialects::{fusion, registry, torch};
use ringfold_ir::pass::{Compilation, Pipeline};
use ringfold_ir::{Error, ErrorKind, OpRef, Program, Result};
use ringfold_plan::Memory;
use ringfold_runtime::collectives::Job;
use ringfold_runtime::files::{
    Hex, Kind, Reader, SavedBindings, Writer, add_compilation, read_compilation,
};
use ringfold_runtime::{Workspace, required_keys};
use ringfold_sync::{Mutex, MutexGuard, lock};

use crate::Model;

const SHARE: &str = "its share of the model";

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
pub(in crate::model) struct Shares(Mutex<Vec<Arc<Share>>>);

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

impl Model {
    fn partitioned(&self, ranks: usize) -> Result<Compilation> {
        let mut scheduled = self.scheduled.clone();
        scheduled.workspace.insert(RANKS.name(), ranks);
        Pipeline::new([partition_model()]).run(&scheduled)
    }

    /// The program and the weights that each of `ranks` would get under [`Partition::Model`](super::Partition::Model).
    pub fn partition(&self, ranks: usize) -> Result<Vec<Compilation>> {
        let partitioned = self.partitioned(ranks)?;
        (0..ranks).map(|rank| share_of_rank(&partitioned, rank)).collect()
    }
}

pub(super) fn weight_bytes(compilation: &Compilation) -> u64 {
    let tensors =
        compilation.material_bindings.values().filter_map(|cell| cell.get().tensor().ok());
    tensors.map(|tensor| (tensor.len() * size_of::<f64>()) as u64).sum()
}

impl Share {
    /// Whether it has an operation that is not Ringfold's own, or a call of Torch.
    pub fn calls_handlers(&self) -> bool {
        let registry = registry();
        let is_foreign = |op: OpRef<'_>| registry.specs().get(op.name()).is_none();
        self.program.walk().any(|op| is_foreign(op) || op.dialect() == torch::DIALECT)
    }

    /// Partitions `model`, sends the other ranks their shares, and returns rank 0's.
    pub fn deal(job: &Job, model: &Model) -> Result<Self> {
        let partitioned = model.partitioned(job.size())?;
        let partition = Hex(blake3::hash(partitioned.program.to_text().as_bytes()).into());
        let terms = (partition, model.program.walk().any(|op| op.name() == fusion::EXECUTE));
        for rank in job.others() {
            let mut writer = Writer::new(Kind::Message);
            writer.describe(&terms)?;
            add_compilation(
                &mut writer,
                "",
                &share_of_rank(&partitioned, rank)?,
                &SavedBindings::All,
            )?;
            let message = writer.into_bytes()?;
            job.flush()?;
            job.send(&[rank], SHARE, &message)?;
        }
        Self::new(
            job,
            share_of_rank(&partitioned, 0)?,
            terms,
            (model.workspace.clone(), model.backend()),
        )
    }

    /// The share that rank 0 sends, to run on `backend`.
    pub fn receive(job: &Job, backend: Backend) -> Result<Self> {
        let message = job.receive(0, SHARE)?;
        let reader = Reader::from_bytes(&message)?;
        let share = read_compilation(&reader, "", &registry())?;
        Self::new(job, share, reader.description()?, (Workspace::new(), backend))
    }

    fn new(
        job: &Job,
        mut share: Compilation,
        (partition, is_fused): (Hex<32>, bool),
        (mut workspace, backend): (Workspace, Backend),
    ) -> Result<Self> {
        let bare = || Error::new(ErrorKind::Input, "the model's program records no parameters");
        let parameters = recorded_parameters(&share.program)?.ok_or_else(bare)?;
        let entry = share.entry().to_owned();
        let keys = required_keys(&share.program, &entry, &parameters)?;
        let memory = Memory::of(&share, &keys)?;
        if is_fused {
            share = Pipeline::new([fuse_elementwise()]).run(&share)?;
        }
        if workspace.engine().is_none() {
            workspace.set_engine(
                Engine::on(&parameters, backend).map_err(ringfold_runtime::ckks_error)?,
            );
        }
        let (place, weight_bytes) = ((job.rank(), job.size()), weight_bytes(&share));
        workspace.add_materials(share.material_bindings);
        let program = Arc::new(share.program);
        Ok(Self { partition, place, program, entry, workspace, keys, memory, weight_bytes })
    }
}
