//! `model.rf`: a compiled model, from which loading runs no pass.
//!
//! It holds the lowered program with its weights, its CKKS schedule where that differs, the source program for the
//! clear reference, the client's plan, and the figures of the report and the explanation. It holds no example.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ringfold_ckks::Identity;
use ringfold_compile::analyses::CkksState;
use ringfold_dialects::ckks::recorded_parameters;
use ringfold_dialects::{Interval, core, is_secret, registry};
use ringfold_ir::pass::{Compilation, DecisionRecord};
use ringfold_ir::{Bindings, Datum, Error, ErrorKind, Location, Result, Value};
use ringfold_plan::{Layout, Output};
use ringfold_runtime::files::{
    Hex, Kind, Reader, SavedBindings, Stored, WriteMode, Writer, add_compilation, read_compilation,
};
use ringfold_runtime::{Workspace, source_readiness};
use serde::{Deserialize, Serialize};

use super::client_plan::{argument_depths, result_states, returned};
use super::replaced::write_text;
use super::{ClientPlan, Explanation, Model, Reference, Report};

/// The tensors of JSON text.
pub(super) const CLIENT_PLAN: &str = "client";
const FINDINGS: &str = "findings";
/// The prefixes of the programs. The last two store only the materials that the first lacks.
const LOWERED: &str = "lowered/";
const SCHEDULED: &str = "scheduled/";
const SOURCE: &str = "source/";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    report: Report,
    has_schedule: bool,
    has_source: bool,
    /// A file without it has this hash as its identity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    model_hash: Option<Hex<16>>,
}

/// What an explanation takes from the examples and from the passes, neither of which a loaded model has.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Findings {
    /// For each layer, its layout, its range and its error. What is not finite is stored as none.
    layers: Vec<(String, [Option<f64>; 3])>,
    /// The subject, the choice, the reason and the place of each.
    decisions: Vec<(String, String, String, Place)>,
}

/// As much of a location as messages show: its file, line and column, and its outermost label.
#[derive(Clone, Serialize, Deserialize)]
struct Place(Option<(String, u32, u32)>, Option<String>);

impl Place {
    fn of(location: &Location) -> Self {
        let label =
            if let Location::Named(named) = location { Some(named.0.to_string()) } else { None };
        Self(location.position().map(|(file, line, column)| (file.into(), line, column)), label)
    }

    fn location(&self) -> Location {
        let bare =
            self.0.as_ref().map(|(file, line, column)| Location::file(&**file, *line, *column));
        self.1.as_deref().into_iter().fold(bare.unwrap_or_default(), Location::named)
    }
}

impl Findings {
    fn of(explanation: Explanation) -> Self {
        let layers = explanation.layers.into_iter().map(|layer| {
            (layer.layout, [layer.range.low, layer.range.high, layer.error].map(Some))
        });
        let decisions = explanation
            .decisions
            .into_iter()
            .map(|own| (own.subject, own.choice, own.reason, Place::of(&own.location)));
        Self { layers: layers.collect(), decisions: decisions.collect() }
    }

    /// Completes `explanation`. Its own ranges and errors stand if it `has_calls` behind them.
    pub(super) fn restore(&self, explanation: &mut Explanation, has_calls: bool) {
        for (layer, (layout, figures)) in explanation.layers.iter_mut().zip(&self.layers) {
            layer.layout.clone_from(layout);
            if !has_calls {
                let [low, high, error] = figures.map(|figure| figure.unwrap_or(f64::INFINITY));
                let low = if low.is_finite() { low } else { f64::NEG_INFINITY };
                (layer.range, layer.error) = (Interval { low, high }, error);
            }
        }
        let decision = |(subject, choice, reason, place): &(_, _, _, Place)| {
            DecisionRecord::new(subject, choice, reason).at(&place.location())
        };
        explanation.decisions = self.decisions.iter().map(decision).collect();
    }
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
        live @ Datum::Object(_) => Some(Error::new(
            ErrorKind::Unsupported,
            format!("the material {symbol:?} is {live:?}, and no tensor"),
        )),
        _ => None,
    }))?;
    let mut workspace = Workspace::new();
    workspace.add_materials(used);
    source_readiness(&compilation.program, &workspace, compilation.entry()).into_result().map(drop)
}

/// Refuses a compiled program that is not the one which `plan` describes.
fn check_against(compilation: &Compilation, plan: &ClientPlan) -> Result<(), &'static str> {
    let (program, parameters) = (&compilation.program, plan.parameters());
    if recorded_parameters(program).ok().flatten().as_ref() != Some(parameters) {
        return Err("its program and its plan have different parameters");
    }
    let arguments = program.function_arguments(compilation.entry()).unwrap_or_default();
    let secrets = arguments.iter().map(|&argument| is_secret(program.type_of(argument)));
    if argument_depths(compilation).ok().as_ref() != Some(&plan.depths)
        || !secrets.eq(plan.packing.feeds.iter().map(|feed| feed.table.is_some()))
    {
        return Err("its program and its plan have different arguments");
    }
    let parts = |output: &Output| output.layout.as_ref().map_or(1, Layout::parts);
    let listed: usize = plan.packing.outputs.iter().map(parts).sum();
    let has_results = |results: &[Value]| match (plan.packing.checks.guard, results.get(listed..)) {
        (None, Some([])) => true,
        (Some(_), Some(&[guard])) => is_secret(program.type_of(guard)),
        _ => false,
    };
    if returned(compilation).is_some_and(|results| !has_results(results)) {
        return Err("its program and its plan have different results");
    }
    let types = program.walk().flat_map(|op| op.operand_types().chain(op.result_types()));
    if types.filter_map(|ty| CkksState::of(ty).depth).any(|depth| depth > parameters.levels()) {
        return Err("its program goes deeper than its parameters");
    }
    Ok(())
}

/// The plan in a model's file, for which no weight is read.
pub(super) fn read_plan(reader: &Reader<'_>) -> Result<ClientPlan> {
    let Description { model_hash, .. } = reader.description()?;
    let plan = ClientPlan::from_json_insecure(reader.bytes(CLIENT_PLAN)?);
    let plan = plan.map_err(|fault| fault.at(reader.place()))?;
    let model_hash = model_hash.map_or(plan.model_id, Identity::from);
    Ok(ClientPlan { model_hash, is_from_model: true, ..plan })
}

impl Model {
    /// A hash of its program, weights and plan, on which the ranks of a server must agree. No client learns it.
    #[doc(hidden)]
    pub fn content_hash(&self) -> Identity {
        self.client_plan.model_hash
    }

    /// Writes the model to `path`, and its [client file](ClientPlan::path_beside) beside it. Each write is atomic.
    /// Another model's client file there is [kept](ClientPlan::save).
    ///
    /// A file holds no code, so a model that needs a handler when it runs is refused. A user's scalar function has
    /// become polynomials by then; only [`Model::reference`] is lost with it.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_keeping(path.as_ref()).map(drop)
    }

    /// As [`Model::save`]. It says where a client file that was replaced is kept.
    pub(crate) fn save_keeping(&self, path: &Path) -> Result<Option<PathBuf>> {
        let (writer, client_file) = (self.writer()?, ClientPlan::path_beside(path));
        // It comes first, so that a failure to keep it leaves the old model in service.
        let kept = self.client_plan.keep_replaced(&client_file)?;
        writer.save(path, WriteMode::default())?;
        if path.is_file() {
            write_text(&client_file, self.client_plan.to_json()?.as_bytes())?;
        }
        Ok(kept)
    }

    /// Reads a model that [`Model::save`] wrote. Nothing is compiled, and nothing in the file is run.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Stored::load(path)
    }
}

/// Reads a compiled model, as [`Model::load`] does.
pub fn load(path: impl AsRef<Path>) -> Result<Model> {
    Model::load(path)
}

impl Stored for Model {
    const KIND: Kind = Kind::Model;

    fn writer(&self) -> Result<Writer<'_>> {
        let has_schedule = self.scheduled.program.to_text() != self.program.to_text();
        let schedule = has_schedule.then_some(&self.scheduled);
        schedule
            .into_iter()
            .chain([&self.compilation])
            .try_for_each(check_self_contained)
            .map_err(|fault| {
                let message =
                    "this model cannot be saved: it needs live code or data, which no file holds";
                Error::new(ErrorKind::Unsupported, message).note(fault.to_string()).note(
                    "Lower such operations with a pass, or compile the model where it is served.",
                )
            })?;
        // What loading would refuse is refused now, while the source is still at hand.
        let plan = self.client_plan.to_json()?;
        ClientPlan::from_json_insecure(&plan)?;
        check_against(&self.compilation, &self.client_plan).map_err(|cause| {
            Error::new(ErrorKind::Unsupported, format!("this model cannot be saved: {cause}"))
        })?;
        let source = self.reference.as_deref().map(Reference::compilation);
        let source = source.filter(|source| check_self_contained(source).is_ok());

        let (mut writer, shared) = (Writer::new(Kind::Model), used_bindings(&self.compilation));
        add_compilation(
            &mut writer,
            LOWERED,
            &self.compilation,
            &SavedBindings::selected(shared.keys()),
        )?;
        for (prefix, compilation) in [(SCHEDULED, schedule), (SOURCE, source.as_ref())] {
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
        let findings = self.findings.clone().map_or_else(|| self.explain().map(Findings::of), Ok);
        // A schedule that cannot be explained can still be served.
        writer.add_bytes(FINDINGS, serde_json::json!(findings.unwrap_or_default()).to_string());
        let (report, has_source) =
            (Report { device: String::new(), ..self.report.clone() }, source.is_some());
        let model_hash = Some(self.content_hash()).filter(|&own| own != self.client_plan.model_id);
        let model_hash = model_hash.map(Hex::from);
        writer.describe(&Description { report, has_schedule, has_source, model_hash })?;
        Ok(writer)
    }

    fn read(reader: &Reader<'_>) -> Result<Self> {
        let Description { report, has_schedule, has_source, .. } = reader.description()?;
        let placed = |fault: Error| fault.at(reader.place());
        let plan = read_plan(reader)?;
        if !report.describes(&plan) {
            return Err(reader.malformed("its report does not describe its plan"));
        }
        let read = |prefix, shared: &Bindings| {
            let mut compilation = read_compilation(reader, prefix, &registry())?;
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
            (*plan.packing).clone().store(&mut compilation);
            plan.flooding.into_iter().for_each(|flooding| flooding.store(&mut compilation));
            Ok::<_, Error>(compilation)
        };
        let lowered = compiled(LOWERED, &Bindings::new())?;
        let shared = &lowered.material_bindings;
        let scheduled = has_schedule.then(|| compiled(SCHEDULED, shared)).transpose()?;
        let source = has_source.then(|| read(SOURCE, shared)).transpose()?;
        let reference = source.as_ref().map(Reference::of_read).transpose().map_err(placed)?;
        // So saving an old model again gives a client file that pins its results.
        let plan = ClientPlan { results: result_states(&lowered), ..plan };
        let model = Self::assemble(lowered, scheduled, reference, report, plan, Workspace::new());
        let limit = model.report.memory_limit;
        Self { findings: Some(reader.json(FINDINGS)?), ..model }.limited(limit).map_err(placed)
    }
}

impl Report {
    /// Whether the figures that can be checked against `plan` are right. The level of security is among them.
    fn describes(&self, plan: &ClientPlan) -> bool {
        let parameters = plan.parameters();
        self.security == parameters.security().map_or(0, |security| security.bits())
            && (self.log_n, self.levels) == (parameters.log_n(), parameters.levels())
            && (self.batch_size, self.tolerance) == (plan.batch_size(), plan.tolerance)
    }
}
