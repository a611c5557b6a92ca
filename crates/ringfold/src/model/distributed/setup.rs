//! Making a server over a group: the ranks agree, and each gets the model or its share, and then its keys.

use std::path::Path;
use std::sync::Arc;

use ringfold_ckks::rns::Basis;
use ringfold_ckks::{Backend, Engine, EvaluationKeys, Identity, KeyPlan, Parameters};
use ringfold_dialects::dist;
use ringfold_ir::{Error, ErrorKind, Result};
use ringfold_runtime::collectives::{Group, Job};
use ringfold_runtime::files::{Hex, Kind, Reader, Stored};
use ringfold_runtime::link;
use serde::{Deserialize, Serialize};

use super::agreement::{self, Claim};
use super::keys::{self, Supply};
use super::shares::{Share, weight_bytes};
use super::{DistributedServer, Keys, Partition, Role};
use crate::model::model_file::read_plan;
use crate::{ClientPlan, Model, Server};

const CLAIM: &str = "what it has of a new server";
const TERMS: &str = "the terms of a new server";
const MODEL: &str = "the model";
/// A message of a batch holds this much predicted work, unless the arguments of a round would then pass this size.
const MESSAGE_SECONDS: f64 = 0.1;
const ROUND_BYTES: usize = 32 << 20;

/// What a rank has of the model.
pub(crate) enum Holding<'a> {
    Model(&'a Model),
    /// Enough to say which model it expects.
    Plan(&'a ClientPlan),
    Nothing,
}

impl Holding<'_> {
    /// The plan in the model's file at `path`, for which no weight is read.
    pub fn read_plan(path: &Path) -> Result<ClientPlan> {
        let reader = Reader::open(path)?;
        reader.expect(Kind::Model)?;
        read_plan(&reader)
    }
}

/// What one rank brings. Rank 0 must bring a model, keys and a partition.
pub(crate) struct Setup<'a> {
    pub model: Holding<'a>,
    /// Where this rank evaluates. Ranks may differ in it, since all back ends give the same bits.
    pub backend: Backend,
    pub keys: Option<Keys>,
    pub partition: Option<Partition>,
    /// In place of the model's own.
    pub memory_limit: Option<u64>,
}

/// What rank 0 has settled.
#[derive(Serialize, Deserialize)]
struct Terms {
    partition: Partition,
    model: Hex<16>,
    secret: Option<Hex<16>>,
    memory_limit: Option<u64>,
    /// Whether every rank has kept its share of one partition.
    has_shares: bool,
}

impl Model {
    /// This rank's part of a server whose work `group` shares. Every rank calls it, or [joins](DistributedServer::join).
    ///
    /// Rank 0 needs the `keys`, and sends each rank that has none those that it uses. If ranks have different models,
    /// parameters or keys, the error says so on all of them.
    pub fn server_over(
        &self,
        keys: Option<Keys>,
        group: &Group,
        partition: Partition,
    ) -> Result<DistributedServer> {
        let (model, partition) = (Holding::Model(self), Some(partition));
        Setup { model, backend: self.backend(), keys, partition, memory_limit: None }.connect(group)
    }
}

impl DistributedServer {
    /// As [`Model::server_over`], for a rank other than 0 that has no model: rank 0 sends what it needs.
    pub fn join(group: &Group, backend: Backend) -> Result<Self> {
        Setup { model: Holding::Nothing, backend, keys: None, partition: None, memory_limit: None }
            .connect(group)
    }

    /// `server` as the only rank of a group.
    pub(super) fn alone(server: &Server) -> Self {
        Self {
            group: Group::alone(),
            partition: Partition::Batch,
            id: Hex([0; 32]),
            role: Role::Whole(server.clone()),
            engine: Engine::shared(server.plan.parameters()),
            least_runs: 1,
            key_bytes: 0,
            weight_bytes: 0,
        }
    }
}

/// One rank's setup, under way.
struct Member<'a> {
    job: &'a Job,
    group: &'a Group,
    model: Option<&'a Model>,
    backend: Backend,
    supply: Option<Supply>,
    terms: Terms,
    memory_limit: Option<u64>,
}

impl Setup<'_> {
    pub fn connect(self, group: &Group) -> Result<DistributedServer> {
        group.job(|job| {
            let supply = self.keys.map(Supply::open).transpose()?;
            let (model, plan) = match self.model {
                Holding::Model(model) => (Some(model.on(self.backend)?), Some(&*model.client_plan)),
                Holding::Plan(plan) => (None, Some(plan)),
                Holding::Nothing => (None, None),
            };
            let origin = supply.as_ref().and_then(|supply| supply.origin.as_ref());
            let share = model.and_then(|model| model.shares.get(job));
            let describe = |own: &Parameters| format!("{} ({own})", own.id());
            let claim = Claim {
                release: env!("CARGO_PKG_VERSION").into(),
                partition: self.partition,
                model: plan.map(|plan| plan.model_hash.into()),
                parameters: plan.map(|plan| describe(plan.parameters())),
                secret: origin.map(|origin| origin.1.into()),
                has_model: model.is_some(),
                share: share.as_ref().map(|share| share.partition),
            };
            let terms = if job.rank() == 0 {
                settle(job, claim, model.zip(supply.as_ref()))?
            } else {
                job.send_json(&[0], CLAIM, &claim)?;
                job.receive_json::<Terms>(0, TERMS)?
            };
            let own_limit = model.and_then(|model| model.report.memory_limit);
            let memory_limit = self.memory_limit.or(own_limit).or(terms.memory_limit);
            let member =
                Member { job, group, model, backend: self.backend, supply, terms, memory_limit };
            match member.terms.partition {
                Partition::Batch => member.for_batch(self.memory_limit),
                Partition::Model => member.for_model(share.filter(|_| member.terms.has_shares)),
            }
        })
    }
}

/// Rank 0's side of the agreement.
fn settle(job: &Job, own: Claim, held: Option<(&Model, &Supply)>) -> Result<Terms> {
    let Some(((model, supply), partition)) = held.zip(own.partition) else {
        return Err(Error::new(ErrorKind::Input, "rank 0 needs the model and the evaluation keys"));
    };
    let (id, secret, share) = (model.client_plan.model_hash.into(), own.secret, own.share);
    let others = job.others().into_iter().map(|rank| job.receive_json(rank, CLAIM));
    let claims: Vec<Claim> = std::iter::once(Ok(own)).chain(others).collect::<Result<_>>()?;
    agreement::check(&claims)?;
    supply.check(model.client_plan.keys())?;
    let has_shares = share.is_some() && claims.iter().all(|claim| claim.share == share);
    let memory_limit = model.report.memory_limit;
    let terms = Terms { partition, model: id, secret, memory_limit, has_shares };
    job.send_json(&job.others(), TERMS, &terms)?;
    let bare: Vec<_> = job.others().into_iter().filter(|&rank| !claims[rank].has_model).collect();
    if partition == Partition::Batch && !bare.is_empty() {
        job.send(&bare, MODEL, &model.to_bytes()?)?;
    }
    Ok(terms)
}

impl Member<'_> {
    fn for_batch(&self, memory_limit: Option<u64>) -> Result<DistributedServer> {
        let received;
        let model = match self.model {
            Some(model) => model,
            None => {
                let model = Model::from_bytes(&self.job.receive(0, MODEL)?)?;
                received = memory_limit.into_iter().try_fold(model, Model::with_memory_limit)?;
                received.on(self.backend)?
            }
        };
        let plan = model.client_plan.keys();
        let (keys, key_bytes) = self.keys(plan, model.workspace.residency().keys)?;
        let ciphertext = 2 * plan.parameters().packed_bytes(0, Basis::Q);
        let round = self.job.size() * model.client_plan.depths.len().max(1) * ciphertext;
        let least_runs =
            (ROUND_BYTES / round).min((MESSAGE_SECONDS / model.report.predicted_seconds) as usize);
        let role = Role::Whole(self.owned(model.server(&keys)?));
        let server = self.server(role, model.workspace.engine(), plan.parameters());
        let weight_bytes = weight_bytes(&model.compilation);
        Ok(DistributedServer { least_runs, key_bytes, weight_bytes, ..server })
    }

    fn for_model(&self, kept: Option<Arc<Share>>) -> Result<DistributedServer> {
        let first = self.model.filter(|_| self.job.rank() == 0);
        let share = match (kept, first) {
            (Some(share), _) => share,
            (None, Some(model)) => Arc::new(Share::deal(self.job, model)?),
            (None, None) => Arc::new(Share::receive(self.job, self.backend)?),
        };
        self.model.iter().for_each(|model| model.shares.keep(&share));
        let (mut workspace, residency) =
            (share.workspace.clone(), share.memory.within(self.memory_limit)?);
        // A handler may use any key, and handlers run on rank 0.
        let plan = match first {
            Some(model) if share.calls_handlers() => model.client_plan.keys(),
            _ => &share.keys,
        };
        let (keys, key_bytes) = self.keys(plan, residency.keys)?;
        workspace.set_residency(residency).set_resource(dist::GROUP_SYMBOL, self.group.nested());
        let role = match first {
            Some(model) => {
                Role::Whole(self.owned(model.server_in(share.program.clone(), workspace, &keys)?))
            }
            None => {
                workspace.set_evaluation_keys(keys);
                Role::Helper(link(share.program.clone(), &workspace, &share.entry)?)
            }
        };
        let server = self.server(role, share.workspace.engine(), plan.parameters());
        Ok(DistributedServer { key_bytes, weight_bytes: share.weight_bytes, ..server })
    }

    /// This rank's keys of `plan`, its own or else rank 0's, and their stored size. One may be longer than it needs.
    fn keys(&self, plan: &KeyPlan, kept: Option<u64>) -> Result<(EvaluationKeys, u64)> {
        let Some(supply) = &self.supply else {
            let secret = self.terms.secret.map(Identity::from);
            let offered = keys::ask(self.job, plan)?;
            return Ok((keys::receive(self.job, &offered, secret, kept)?, offered.stored_bytes()));
        };
        match self.job.rank() {
            0 => supply.serve(self.job, plan.parameters())?,
            _ => drop(keys::ask(self.job, &KeyPlan::new(plan.parameters()))?),
        }
        Ok((supply.own(plan, kept)?, supply.stored_bytes(plan)))
    }

    /// `server`, which checks arguments against the client of the keys even if it holds none of them.
    fn owned(&self, mut server: Server) -> Server {
        server.owner = self.terms.secret.map(Identity::from);
        server
    }

    fn server(
        &self,
        role: Role,
        engine: Option<&Engine>,
        parameters: &Parameters,
    ) -> DistributedServer {
        let Terms { partition, model, secret, .. } = self.terms;
        DistributedServer {
            group: self.group.clone(),
            partition,
            id: Hex(blake3::hash(format!("{partition} {model} {secret:?}").as_bytes()).into()),
            role,
            engine: engine.cloned().unwrap_or_else(|| Engine::shared(parameters)),
            least_runs: 1,
            key_bytes: 0,
            weight_bytes: 0,
        }
    }
}
