//! A model over several ranks. The runtime does all of it but the cutting of one sample's work into shares.

use ringfold_compile::passes::{RANKS, fuse_elementwise, partition_model, share_of_rank};
use ringfold_dialects::fusion;
use ringfold_ir::Result;
use ringfold_ir::pass::{Compilation, Pipeline};
use ringfold_runtime::ServerModel;
use ringfold_runtime::distributed::{Holding, RankProgram, Setup};

use crate::Model;
use crate::distributed::{Group, Keys, Partition, Server};

impl Model {
    /// This rank's part of a server whose work `group` shares. Every rank calls it, or [joins](Server::join).
    ///
    /// Rank 0 needs the `keys`, and sends each rank that has none those that it uses. If ranks have different models,
    /// parameters or keys, the error says so on all of them.
    pub fn server_over(
        &self,
        keys: Option<Keys>,
        group: &Group,
        partition: Partition,
    ) -> Result<Server> {
        let (model, backend) = (Holding::Model(&self.served), self.backend());
        let (partition, partitioner) = (Some(partition), Some(shares as _));
        Setup { model, backend, keys, partition, partitioner, memory_limit: None }.connect(group)
    }

    /// The program and the weights that each of `ranks` would get under [`Partition::Model`].
    pub fn partition(&self, ranks: usize) -> Result<Vec<Compilation>> {
        schedules(&self.served, ranks)
    }
}

fn schedules(model: &ServerModel, ranks: usize) -> Result<Vec<Compilation>> {
    let mut scheduled = model.scheduled().clone();
    scheduled.workspace.insert(RANKS.name(), ranks);
    let partitioned = Pipeline::new([partition_model()]).run(&scheduled)?;
    (0..ranks).map(|rank| share_of_rank(&partitioned, rank)).collect()
}

/// The program of each of `ranks`, fused if the model's own is.
pub(crate) fn shares(model: &ServerModel, ranks: usize) -> Result<Vec<RankProgram>> {
    let is_fused = model.lowered().program.walk().any(|op| op.name() == fusion::EXECUTE);
    let lowering = Pipeline::new(is_fused.then(fuse_elementwise));
    let lower = |scheduled| Ok(RankProgram { lowered: lowering.run(&scheduled)?, scheduled });
    schedules(model, ranks)?.into_iter().map(lower).collect()
}
