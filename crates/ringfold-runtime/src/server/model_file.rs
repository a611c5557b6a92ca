//! `model.rf`: a compiled model, from which loading runs no pass.
//!
//! It holds the lowered program with its weights, its CKKS schedule where that differs, the source program for the
//! clear reference, the client's plan, and the figures of the report and the explanation. It holds no example.

use std::collections::BTreeSet;
use std::path::Path;

use ringfold_ckks::{Identity, Parameters};
use ringfold_client::ClientPlan;
use ringfold_client::compiled::{CLIENT_PLAN, check_against, read_plan_insecure, with_results_of};
use ringfold_dialects::{core, registry, tiles};
use ringfold_files::{
    Hex, Kind, Reader, SavedBindings, Stored, Writer, add_compilation, map_compilation,
};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Bindings, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::{Report, ServerModel};
use crate::{Workspace, source_readiness};

/// The tensor of JSON text that explains the model.
const FINDINGS: &str = "findings";
/// The prefixes of the programs. The last two store only the materials that the first lacks.
const LOWERED: &str = "lowered/";
const SCHEDULED: &str = "scheduled/";
const SOURCE: &str = "source/";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    report: Report,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cost: Option<ringfold_plan::Cost>,
    has_schedule: bool,
    has_source: bool,
    /// A file without it has this hash as its identity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    model_hash: Option<Hex<16>>,
}

/// The bindings that the program of `compilation` refers to.
fn used_bindings(compilation: &Compilation) -> Bindings {
    let references = compilation.program.walk().filter(|op| op.name() == core::MATERIAL_REF);
    let symbols: BTreeSet<_> = references.filter_map(|op| core::symbol(op).ok()).collect();
    let bound = |symbol| compilation.material_bindings.get_key_value(symbol);
    symbols.into_iter().filter_map(bound).map(|(own, cell)| (own.clone(), cell.clone())).collect()
}

/// A hash of what decides a model's results: its program without source locations, its weights and its `plan`.
pub(super) fn content_hash(lowered: &Compilation, plan: &ClientPlan) -> Result<Identity> {
    let mut writer = Writer::new(Kind::Model);
    writer.add_bytes(CLIENT_PLAN, plan.to_json()?);
    writer.add_bytes(LOWERED, lowered.program.to_text());
    writer.describe(&lowered.entry())?;
    for (symbol, binding) in used_bindings(lowered) {
        if let Ok(tensor) = binding.get().tensor() {
            writer.add_tensor(format!("materials/{symbol}"), &tensor);
        }
    }
    let digest = writer.digest()?;
    Ok(Identity::from_bytes(std::array::from_fn(|index| digest[index])))
}

/// Refuses a program that needs anything but its own numbers: a handler, a function, a resource or a secret key.
fn check_self_contained(compilation: &Compilation) -> Result<()> {
    let used = used_bindings(compilation);
    Error::all(used.iter().filter_map(|(symbol, binding)| match binding.get() {
        live if live.tensor_shape().is_none() => Some(Error::new(
            ErrorKind::Unsupported,
            format!("the material {symbol:?} is {live:?}, and no tensor"),
        )),
        _ => None,
    }))?;
    // A schedule on batches of tiles is there to be simulated. What runs is its split form, which linking checks.
    if tiles::has_batches(&compilation.program) {
        return Ok(());
    }
    let mut workspace = Workspace::new();
    workspace.add_materials(used);
    source_readiness(&compilation.program, &workspace, compilation.entry()).into_result().map(drop)
}

/// Enough of a model to tell it from any other.
pub struct ModelIdentity {
    pub(crate) hash: Identity,
    pub(crate) parameters: Parameters,
}

impl ModelIdentity {
    /// That of the model's file at `path`, for which no weight is read.
    pub fn read(path: &Path) -> Result<Self> {
        let reader = Reader::open(path)?;
        reader.expect(Kind::Model)?;
        let (Description { model_hash, .. }, plan) =
            (reader.description()?, read_plan_insecure(&reader)?);
        let hash = model_hash.map_or(plan.model_id(), Identity::from);
        Ok(Self { hash, parameters: plan.parameters().clone() })
    }
}

impl ServerModel {
    /// Its file, with what `explain` gives as its [findings](Self::findings) unless it has some.
    pub fn writer_with(&self, explain: impl FnOnce() -> serde_json::Value) -> Result<Writer<'_>> {
        let (schedule, has_schedule) = (self.scheduled.as_ref(), self.scheduled.is_some());
        schedule.into_iter().chain([&self.lowered]).try_for_each(check_self_contained).map_err(
            |fault| {
                let message =
                    "this model cannot be saved: it needs live code or data, which no file holds";
                Error::new(ErrorKind::Unsupported, message).note(fault.to_string()).note(
                    "Lower such operations with a pass, or compile the model where it is served.",
                )
            },
        )?;
        // What loading would refuse is refused now, while the source is still at hand.
        let plan = self.plan.to_json()?;
        ClientPlan::from_json_insecure(&plan)?;
        check_against(&self.lowered, &self.plan).map_err(|cause| {
            Error::new(ErrorKind::Unsupported, format!("this model cannot be saved: {cause}"))
        })?;
        let source = self.source.as_ref().filter(|source| check_self_contained(source).is_ok());

        let (mut writer, shared) = (Writer::new(Kind::Model), used_bindings(&self.lowered));
        add_compilation(
            &mut writer,
            LOWERED,
            &self.lowered,
            &SavedBindings::selected(shared.keys()),
        )?;
        for (prefix, compilation) in [(SCHEDULED, schedule), (SOURCE, source)] {
            let Some(compilation) = compilation else { continue };
            let mut own = used_bindings(compilation);
            own.retain(|symbol, own| {
                !shared.get(symbol).is_some_and(|cell| cell.get().is(&own.get()))
            });
            add_compilation(
                &mut writer,
                prefix,
                compilation,
                &SavedBindings::selected(own.keys()),
            )?;
        }
        writer.add_bytes(CLIENT_PLAN, plan);
        writer.add_bytes(FINDINGS, self.findings.clone().unwrap_or_else(explain).to_string());
        let (report, has_source) =
            (Report { device: String::new(), ..self.report.clone() }, source.is_some());
        let model_hash = Some(self.content_hash()).filter(|&own| own != self.plan.model_id());
        let model_hash = model_hash.map(Hex::from);
        writer.describe(&Description {
            report,
            cost: self.cost,
            has_schedule,
            has_source,
            model_hash,
        })?;
        Ok(writer)
    }
}

impl Stored for ServerModel {
    const KIND: Kind = Kind::Model;

    fn writer(&self) -> Result<Writer<'_>> {
        self.writer_with(|| serde_json::json!({}))
    }

    fn read(reader: &Reader<'_>) -> Result<Self> {
        let Description { report, cost, has_schedule, has_source, model_hash } =
            reader.description()?;
        let placed = |fault: Error| fault.at(reader.place());
        let plan = read_plan_insecure(reader)?;
        if !report.describes(&plan) {
            return Err(reader.malformed("its report does not describe its plan"));
        }
        let read = |prefix, shared: &Bindings| {
            let mut compilation = map_compilation(reader, prefix, &registry())?;
            let own = std::mem::replace(&mut compilation.material_bindings, shared.clone());
            compilation.material_bindings.extend(own);
            check_self_contained(&compilation).map_err(|fault| {
                reader.malformed("its program cannot run on a server").note(fault.to_string())
            })?;
            Ok::<_, Error>(compilation)
        };
        let compiled = |prefix, shared: &Bindings| {
            let mut compilation = read(prefix, shared)?;
            check_against(&compilation, &plan).map_err(|cause| reader.malformed(cause))?;
            plan.packing().clone().store(&mut compilation);
            plan.flooding().into_iter().for_each(|flooding| flooding.store(&mut compilation));
            Ok::<_, Error>(compilation)
        };
        let lowered = compiled(LOWERED, &Bindings::new())?;
        if tiles::has_batches(&lowered.program) {
            return Err(reader.malformed("its program has tensors whose tiles were not split"));
        }
        let shared = &lowered.material_bindings;
        let scheduled = has_schedule.then(|| compiled(SCHEDULED, shared)).transpose()?;
        let source = has_source.then(|| read(SOURCE, shared)).transpose()?;
        let hash = model_hash.map_or(plan.model_id(), Identity::from);
        let (plan, limit) = (with_results_of(plan, &lowered), report.memory_limit);
        let report = Report {
            request_bytes: plan.request_bytes(),
            reply_bytes: plan.reply_bytes(),
            ..report
        };
        let mut model =
            Self::assemble((lowered, scheduled, source), (plan, hash), report, Workspace::new());
        (model.findings, model.cost) = (Some(reader.json(FINDINGS)?), cost);
        model.limited(limit).map_err(placed)
    }
}

impl Report {
    /// Whether the figures that can be checked against `plan` are right. The level of security is among them.
    fn describes(&self, plan: &ClientPlan) -> bool {
        let parameters = plan.parameters();
        self.security == parameters.security().map_or(0, |security| security.bits())
            && (self.log_n, self.levels) == (parameters.log_n(), parameters.levels())
            && (self.batch_size, self.tolerance) == (plan.batch_size(), plan.tolerance())
    }
}
