//! A model's plan by source layer: as predicted, and as an encrypted run bears it out.

mod advice;
mod findings;
mod html;
mod layers;
mod rms;
mod text;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use ringfold_ckks::KeyKind;
use ringfold_client::ClearFunction;
use ringfold_compile::analyses::CkksState;
use ringfold_compile::passes::tiles_of_values;
use ringfold_compile::{Calibration, Layouts};
use ringfold_dialects::Interval;
use ringfold_ir::interp::tracer;
use ringfold_ir::pass::DecisionRecord;
use ringfold_ir::{Datum, Location, Result, Tensor, Value};
use ringfold_plan::Cost;
use ringfold_runtime::CkksDatum;

pub(super) use self::advice::Replanning;
pub(super) use self::findings::Findings;
use self::layers::{Group, groups, ranges_by_place};
use self::rms::Squares;
use crate::{Model, Report};

/// The examples that ranges and errors are taken over.
const SHOWN_EXAMPLES: usize = 4;

/// What one place in the source has become. Operations that were fused stand at the place of the largest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layer {
    /// The place.
    pub location: Location,
    /// The source's operations there.
    pub operations: Vec<String>,
    /// How its result lies in the slots.
    pub layout: String,
    /// The levels that are left after it.
    pub level: usize,
    /// The range of what the source computes there. Where the source is not at hand, it is that of the ciphertexts.
    pub range: Interval,
    /// The largest error that simulated noise has caused in its ciphertexts, which hold a polynomial's argument in `[-1, 1]`.
    pub error: f64,
    /// The largest error in them that decryption showed, in a [debug run](Model::debug).
    pub measured_error: Option<f64>,
    /// In a debug run, the root mean square of the errors that decryption showed.
    pub measured_rms_error: Option<f64>,
    /// In a debug run, that of the simulated errors in the same slots, unless they carry a value out of its range.
    pub simulated_rms_error: Option<f64>,
    /// The number of values behind each of those two: every slot of its ciphertexts. It is 0 without a debug run.
    pub measured_values: usize,
    /// Its share of the predicted time.
    pub seconds: f64,
    /// Its rotations.
    pub rotations: usize,
    /// The layers that it takes ciphertexts from, by position.
    pub sources: Vec<usize>,
}

/// One evaluation key.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeySize {
    /// What it is for.
    pub kind: KeyKind,
    /// The level that it is cut to.
    pub level: usize,
    /// Its stored size.
    pub bytes: u64,
}

/// A plan and its reasons. It displays as text, and [`Explanation::to_html`] makes a page of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The plan in figures.
    pub report: Report,
    /// The layers, in order.
    pub layers: Vec<Layer>,
    /// The keys.
    pub keys: Vec<KeySize>,
    /// What each pass decided, and why.
    pub decisions: Vec<DecisionRecord>,
    /// The operations that a client runs before it encrypts.
    pub prologue: Vec<String>,
    /// Those that it runs after it decrypts.
    pub epilogue: Vec<String>,
    /// What a client is shown of the model.
    pub client_learns: Vec<String>,
    /// The costliest layer, and then what a tolerance ten times as loose would save, where that is known.
    pub advice: Vec<String>,
}

/// The slots that the layers hand on in a debug run.
struct DebugRun {
    decrypted: HashMap<Value, Tensor>,
    simulated: HashMap<Value, Tensor>,
}

/// The difference in each slot of two batches of tiles, which repeat cyclically.
fn differences(a: &Tensor, b: &Tensor) -> impl Iterator<Item = f64> {
    a.rows().into_iter().zip(b.rows()).flat_map(|(a, b)| {
        (0..a.len().max(b.len())).map(move |slot| a[slot % a.len()] - b[slot % b.len()])
    })
}

/// The largest of the [`differences`].
fn distance(a: &Tensor, b: &Tensor) -> f64 {
    Interval::of(&differences(a, b).collect::<Vec<_>>()).magnitude()
}

impl Model {
    /// The plan by source layer, with ranges and simulated errors on a few of the examples. It needs no keys.
    ///
    /// Its advice on the tolerance takes a second compilation, the first time.
    pub fn explain(&self) -> Result<Explanation> {
        self.explain_with(self.replanning.as_deref())
    }

    pub(super) fn explain_with(&self, replanning: Option<&Replanning>) -> Result<Explanation> {
        let examples = Calibration::of(self.compilation()).map(|calibration| {
            let stride = calibration.examples.len().div_ceil(SHOWN_EXAMPLES);
            let calls = calibration.examples.iter().step_by(stride);
            calls.map(|call| call[..self.inputs().len()].to_vec()).collect::<Vec<_>>()
        });
        let mut explanation =
            self.explanation(&self.groups()?, &examples.unwrap_or_default(), None)?;
        explanation.advice.extend(replanning.map(|own| own.advice(self.report())));
        Ok(explanation)
    }

    /// Runs one call encrypted, decrypts what each layer gives, and compares that with the clear values.
    ///
    /// The result is [`Model::explain`]'s for this call, with the measured and the simulated errors of each layer.
    pub fn debug(&self, arguments: &[Tensor]) -> Result<Explanation> {
        let (groups, session) = (self.groups()?, self.session()?);
        let input = session.0.encrypt(arguments)?;
        let mut schedule = self.served.scheduled().clone();
        let split = tiles_of_values(&mut schedule)?;
        let tiles = |value: &Value| split.get(value).cloned().unwrap_or_else(|| vec![*value]);
        let outputs = || groups.iter().flat_map(|group| &group.outputs);
        let watched = outputs().flat_map(tiles).map(|value| (value, None));
        let seen: Arc<Mutex<HashMap<Value, Option<Tensor>>>> =
            Arc::new(Mutex::new(watched.collect()));
        let (shared, holder) = (seen.clone(), session.clone());
        let mut workspace = self.served.workspace().clone();
        workspace.add_overlay(tracer(move |op, _, results: &[Datum]| {
            let mut seen = shared.lock().unwrap_or_else(PoisonError::into_inner);
            for (value, result) in op.results().iter().zip(results) {
                if let (Some(slots), Ok(ciphertext)) = (seen.get_mut(value), result.ciphertext()) {
                    *slots = Some(holder.0.raw_slots_insecure(&ciphertext)?);
                }
            }
            Ok(())
        }));
        // The watched values are the schedule's, and a program that was lowered further has others.
        workspace.add_materials(self.served.scheduled().material_bindings.clone());
        self.served
            .server_in(schedule.program.into(), workspace, session.0.evaluation_keys()?)?
            .run(&input)?;
        let seen = std::mem::take(&mut *seen.lock().unwrap_or_else(PoisonError::into_inner));
        let batch = |value: &Value| {
            let each = tiles(value)
                .iter()
                .map(|tile| Some(seen[tile].as_ref()?.view()))
                .collect::<Option<Vec<_>>>()?;
            Some((*value, ndarray::stack(ndarray::Axis(0), &each).ok()?.into_shared()))
        };
        let decrypted: HashMap<_, _> = outputs().filter_map(batch).collect();
        let simulated = self.simulated_slots(
            &self.client_plan().prepared(arguments)?,
            &Vec::from_iter(decrypted.keys().copied()),
        )?;
        self.explanation(&groups, &[arguments.to_vec()], Some(&DebugRun { decrypted, simulated }))
    }

    fn groups(&self) -> Result<Vec<Group>> {
        groups(&self.served.scheduled().program, self.compilation().entry())
    }

    fn explanation(
        &self,
        groups: &[Group],
        calls: &[Vec<Tensor>],
        debug: Option<&DebugRun>,
    ) -> Result<Explanation> {
        let plan = self.client_plan();
        let (program, parameters, layouts) =
            (&self.served.scheduled().program, plan.parameters(), Layouts::of(self.compilation()));
        let watched: Vec<_> =
            groups.iter().flat_map(|group| group.outputs.iter().copied()).collect();
        let trace = |call: &Vec<Tensor>| {
            let call = &plan.prepared(call)?;
            Ok([
                self.simulation()?.watch(call, &watched, false)?,
                self.simulation()?.watch(call, &watched, true)?,
            ])
        };
        let traces = calls.iter().map(trace).collect::<Result<Vec<_>>>()?;
        let mut operations: HashMap<&Location, Vec<String>> = HashMap::new();
        for op in self.reference.iter().flat_map(|source| source.program().walk()).filter(|op| {
            !op.operands().is_empty() && op.result_types().any(ringfold_dialects::is_secret)
        }) {
            let (names, name) = (
                operations.entry(op.location()).or_default(),
                op.name().split_once('.').map_or(op.name(), |name| name.1),
            );
            names.extend((!names.iter().any(|held| held == name)).then(|| name.to_owned()));
        }
        let ranges =
            self.reference.as_deref().and_then(|source| ranges_by_place(source, calls).ok());
        let layer = |group: &Group| {
            let cost: Cost = group
                .ops
                .iter()
                .map(|&op| Cost::of(program.op(op), parameters))
                .sum::<Result<_>>()?;
            let depth = group
                .ops
                .iter()
                .flat_map(|&op| program.op(op).result_types())
                .filter_map(|ty| CkksState::of(ty).depth)
                .max();
            let pairs = || {
                traces.iter().flat_map(|[exact, noisy]| {
                    group.outputs.iter().filter_map(move |value| {
                        Some((value, exact.get(value)?, noisy.get(value)?))
                    })
                })
            };
            let measured = |decrypted: &HashMap<Value, Tensor>| {
                pairs()
                    .filter_map(|(value, exact, _)| Some(distance(exact, decrypted.get(value)?)))
                    .reduce(f64::max)
            };
            let squares =
                |found| Squares::of(pairs().map(|(value, exact, _)| (value, exact)), found);
            let [decrypted, simulated] = debug
                .map(|run| [squares(&run.decrypted), squares(&run.simulated)])
                .unwrap_or_default();
            Ok(Layer {
                location: group.location.clone(),
                operations: operations.get(&group.location).cloned().unwrap_or_default(),
                layout: layouts
                    .as_ref()
                    .and_then(|layouts| layouts.0.get(&group.location).cloned())
                    .unwrap_or_else(|| "as written".into()),
                level: parameters.levels().saturating_sub(depth.unwrap_or(0)),
                range: (ranges.as_ref().and_then(|ranges| ranges.get(&group.location).copied()))
                    .unwrap_or_else(|| Interval::of(pairs().flat_map(|(_, exact, _)| exact))),
                error: pairs().map(|(_, exact, noisy)| distance(exact, noisy)).fold(0.0, f64::max),
                measured_error: debug.and_then(|run| measured(&run.decrypted)),
                measured_rms_error: decrypted.root_mean(),
                simulated_rms_error: simulated.root_mean(),
                measured_values: decrypted.values,
                seconds: cost.work.seconds(),
                rotations: cost.rotations,
                sources: group.sources.iter().copied().collect(),
            })
        };
        let key = |(kind, depth)| KeySize {
            kind,
            level: parameters.levels() - depth,
            bytes: parameters.stored_key_bytes(kind, depth),
        };
        let layers = groups.iter().map(layer).collect::<Result<Vec<_>>>()?;
        let mut explanation = Explanation {
            report: self.report().clone(),
            prologue: plan.prologue().map(ClearFunction::operations).unwrap_or_default(),
            epilogue: plan.epilogue().map(ClearFunction::operations).unwrap_or_default(),
            client_learns: plan.disclosures(),
            advice: advice::costliest(&layers).into_iter().collect(),
            layers,
            keys: plan.keys().iter().map(key).collect(),
            decisions: self
                .compilation()
                .reports
                .iter()
                .flat_map(|report| report.result.decisions.iter().cloned())
                .collect(),
        };
        if let Some(findings) = &self.findings {
            findings.restore(&mut explanation, !calls.is_empty());
        }
        Ok(explanation)
    }
}
