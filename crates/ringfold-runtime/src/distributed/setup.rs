//! Making a server over a group: the ranks agree, and each gets the model or its share, and then its keys.

use std::sync::Arc;

use ringfold_ckks::rns::Basis;
use ringfold_ckks::{Backend, Engine, EvaluationKeys, Identity, KeyPlan, Parameters};
use ringfold_dialects::dist;
use ringfold_files::{Hex, Stored};
use ringfold_ir::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::agreement::{self, Claim};
use super::keys::{self, Supply};
use super::shares::{Partitioner, Share, weight_bytes};
use super::{DistributedServer, Keys, Partition, Role};
use crate::collectives::{Group, Job};
use crate::{ModelIdentity, Server, ServerModel, link};

const CLAIM: &str = "what it has of a new server";
const TERMS: &str = "the terms of a new server";
const MODEL: &str = "the model";
/// A message of a batch holds this much predicted work, unless the arguments of a round would then pass this size.
const MESSAGE_SECONDS: f64 = 0.1;
const ROUND_BYTES: usize = 32 << 20;

/// What a rank has of the model.
#[derive(Default)]
pub enum Holding<'a> {
    /// All of it, on the rank's back end.
    Model(&'a ServerModel),
    /// Enough to say which model it expects.
    Identity(ModelIdentity),
    /// It takes what rank 0 sends.
    #[default]
    Nothing,
}

/// What one rank brings. Rank 0 must bring a model, keys and a partition.
#[derive(Default)]
pub struct Setup<'a> {
    /// What it has of the model.
    pub model: Holding<'a>,
    /// Where this rank evaluates. Ranks may differ in it, since all back ends give the same bits.
    pub backend: Backend,
    /// The client's evaluation keys.
    pub keys: Option<Keys>,
    /// The partition that it expects.
    pub partition: Option<Partition>,
    /// Rank 0 needs one for [`Partition::Model`].
    pub partitioner: Option<Partitioner>,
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

impl DistributedServer {
    /// The part of a server for a rank other than 0 that has no model: rank 0 sends what it needs.
    pub fn join(group: &Group, backend: Backend) -> Result<Self> {
        Setup { backend, ..Setup::default() }.connect(group)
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
    model: Option<&'a ServerModel>,
    backend: Backend,
    supply: Option<Supply>,
    terms: Terms,
    memory_limit: Option<u64>,
}

impl Setup<'_> {
    /// This rank's part of the server. Every rank of `group` calls it.
    pub fn connect(self, group: &Group) -> Result<DistributedServer> {
        group.job(|job| {
            let supply = self.keys.map(Supply::open).transpose()?;
            let (model, known) = match &self.model {
                Holding::Model(model) => {
                    (Some(*model), Some((model.content_hash(), model.client_plan().parameters())))
                }
                Holding::Identity(own) => (None, Some((own.hash, &own.parameters))),
                Holding::Nothing => (None, None),
            };
            let origin = supply.as_ref().and_then(|supply| supply.origin.as_ref());
            let share = model.and_then(|model| model.shares.get(job));
            let describe = |own: &Parameters| format!("{} ({own})", own.id());
            let claim = Claim {
                release: env!("CARGO_PKG_VERSION").into(),
                partition: self.partition,
                model: known.map(|(hash, _)| hash.into()),
                parameters: known.map(|(_, parameters)| describe(parameters)),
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
            let own_limit = model.and_then(|model| model.report().memory_limit);
            let memory_limit = self.memory_limit.or(own_limit).or(terms.memory_limit);
            let member =
                Member { job, group, model, backend: self.backend, supply, terms, memory_limit };
            match member.terms.partition {
                Partition::Batch => member.for_batch(self.memory_limit),
                Partition::Model => {
                    member.for_model(share.filter(|_| member.terms.has_shares), self.partitioner)
                }
            }
        })
    }
}

/// Rank 0's side of the agreement.
fn settle(job: &Job, own: Claim, held: Option<(&ServerModel, &Supply)>) -> Result<Terms> {
    let Some(((model, supply), partition)) = held.zip(own.partition) else {
        return Err(Error::new(ErrorKind::Input, "rank 0 needs the model and the evaluation keys"));
    };
    let (id, secret, share) = (model.content_hash().into(), own.secret, own.share);
    let others = job.others().into_iter().map(|rank| job.receive_json(rank, CLAIM));
    let claims: Vec<Claim> = std::iter::once(Ok(own)).chain(others).collect::<Result<_>>()?;
    agreement::check(&claims)?;
    supply.check(model.client_plan().keys())?;
    let has_shares = share.is_some() && claims.iter().all(|claim| claim.share == share);
    let memory_limit = model.report().memory_limit;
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
                let model = ServerModel::from_bytes(&self.job.receive(0, MODEL)?)?;
                let model =
                    memory_limit.into_iter().try_fold(model, ServerModel::with_memory_limit)?;
                received = model.on(self.backend)?;
                &received
            }
        };
        let plan = model.client_plan().keys();
        let (keys, key_bytes) = self.keys(plan, model.workspace().residency().keys)?;
        let ciphertext = 2 * plan.parameters().packed_bytes(0, Basis::Q);
        let round = self.job.size() * model.client_plan().packing().feeds.len().max(1) * ciphertext;
        let least_runs = (ROUND_BYTES / round)
            .min((MESSAGE_SECONDS / model.report().predicted_seconds) as usize);
        let role = Role::Whole(self.owned(model.server(&keys)?));
        let server = self.server(role, model.workspace().engine(), plan.parameters());
        let weight_bytes = weight_bytes(model.lowered());
        Ok(DistributedServer { least_runs, key_bytes, weight_bytes, ..server })
    }

    fn for_model(
        &self,
        kept: Option<Arc<Share>>,
        partitioner: Option<Partitioner>,
    ) -> Result<DistributedServer> {
        let first = self.model.filter(|_| self.job.rank() == 0);
        let share = match (kept, first) {
            (Some(share), _) => share,
            (None, Some(model)) => Arc::new(Share::deal(self.job, model, partitioner)?),
            (None, None) => Arc::new(Share::receive(self.job, self.backend)?),
        };
        self.model.iter().for_each(|model| model.shares.keep(&share));
        // All ranks may be on one host.
        let freely = || {
            Ok(share.memory.freely(crate::free_memory().map(|free| free / self.job.size() as u64)))
        };
        let (mut workspace, residency) = (
            share.workspace.clone(),
            self.memory_limit.map_or_else(freely, |limit| share.memory.within(limit))?,
        );
        // A handler may use any key, and handlers run on rank 0.
        let plan = match first {
            Some(model) if share.calls_handlers() => model.client_plan().keys(),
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
