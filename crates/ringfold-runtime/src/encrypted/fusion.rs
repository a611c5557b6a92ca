//! A fusion region of limb-wise operations, run by the device as a unit.
//!
//! Linking reads the region once. What its operations do also depends on the depths, domains and scales of the operands,
//! which types may leave out, so the first run records them for the operands that it meets, and later runs replay that.
//! A region that cannot be recorded runs operation by operation, which also names the one that is at fault.

use std::sync::Arc;

use ringfold_ckks::Engine;
use ringfold_ckks::rns::{Form, Limbwise, Recorded, Recorder, Recording, Rns};
use ringfold_dialects::{core, fusion, rns};
use ringfold_ir::interp::{Call, Flow, Method};
use ringfold_ir::standard::builtin;
use ringfold_ir::{Datum, OpRef, Result, Value};
use ringfold_sync::Turn;
use rustc_hash::FxHashMap;

use super::limbwise::Stage;
use super::{Context, batch};
use crate::fault::{Fault, Outcome};
use crate::values::{Bundle, Shape, shape_of};

/// The recordings that are kept of a region which meets several kinds of operand, as in a loop.
const KEPT_RECORDINGS: usize = 32;

/// Where a bundle comes from.
#[derive(Clone, Copy)]
enum Origin {
    /// The operand at this position of [`Body::operands`].
    Operand(usize),
    Step(usize),
}

/// A region, without its casts and its tables.
#[derive(Default)]
struct Body {
    /// The positions of the operands that are read.
    operands: Vec<usize>,
    steps: Vec<(Stage, Vec<Origin>)>,
    results: Vec<Origin>,
}

/// A bundle without its residues.
type Outline<P> = (Bundle<P>, Shape);

/// A region for operands of one kind.
struct Specialized {
    operands: Vec<Outline<Form>>,
    recording: Recording,
    results: Vec<Outline<Recorded>>,
}

/// The method of the region `op`, if all of it is limb-wise.
pub(super) fn method(
    context: &Context,
    engine: Engine,
    op: OpRef<'_>,
) -> Result<Option<Method<Datum>>> {
    let is_replaced = |inner: OpRef<'_>| {
        inner.attr(fusion::attr::IMPLEMENTATION.name()).is_some() || context.overlays.covers(inner)
    };
    if op.walk().skip(1).any(is_replaced) {
        return Ok(None);
    }
    let Some(body) = Body::read(op) else { return Ok(None) };
    let (kept, count) = (Turn::default(), op.results().len());
    Ok(Some(Method::new(move |call: &mut Call<'_, Datum>| {
        let run = |operands: &[Datum]| body.run(engine.rns(), &kept, operands);
        // A result that no batch went into must not become one.
        let is_batch = |operand| crate::CkksDatum::batch(operand).is_some();
        let batches = body.operands.iter().filter(|&&at| is_batch(&call.operands()[at])).count();
        if count > 1 && (1..body.operands.len()).contains(&batches) {
            return call.pass_on();
        }
        let operands: Vec<_> =
            body.operands.iter().map(|&at| call.operands()[at].clone()).collect();
        match batch::each(&operands, count, &run) {
            Ok(results) => Ok(Flow::Values(results)),
            Err(_) => call.pass_on(),
        }
    })))
}

/// The kernels that a GPU generates for the fusion region `op`, when its operands are as their types say.
#[cfg(feature = "gpu")]
pub fn gpu_kernels(op: OpRef<'_>, engine: &Engine) -> Result<Vec<ringfold_ckks::gpu::Source>> {
    use ringfold_ckks::{Domain, rns::Basis};
    use ringfold_dialects::{State, is_secret};
    use ringfold_ir::ErrorKind;

    let body = Some(op).filter(|op| op.name() == fusion::EXECUTE).and_then(Body::read);
    let body = body.ok_or_else(|| {
        op.error(
            ErrorKind::Unsupported,
            "not all of it is limb-wise, so it runs operation by operation",
        )
    })?;
    let outline = |&position: &usize| -> Outcome<Outline<Form>> {
        let ty = op.program().type_of(op.operands()[position]);
        let (state, parameters) = (State::of(ty), engine.parameters());
        let depth = state.depth.unwrap_or(0);
        parameters.check_depth(depth)?;
        let has_special = state.basis == Some(ringfold_dialects::Basis::Qp);
        let basis = if has_special { Basis::QP } else { Basis::Q };
        let form = Form { depth, basis, domain: state.domain.map_or(Domain::Ntt, super::domain) };
        let is_pair = is_secret(ty) || state.value_kind.as_deref() == Some("ciphertext");
        let count = state.components.or(state.component_count).unwrap_or(1 + usize::from(is_pair));
        let scale = state.scale.unwrap_or(parameters.scale(depth));
        Ok((Bundle { components: vec![form; count.clamp(1, 3)], scale, owner: None }, None))
    };
    let kernels = || -> Outcome<_> {
        let operands = body.operands.iter().map(outline).collect::<Outcome<_>>()?;
        Ok(body.record(engine.rns(), operands)?.recording.gpu_kernels()?)
    };
    kernels().map_err(|fault| ringfold_ir::Error::from(fault).at(op.location()))
}

impl Body {
    fn read(op: OpRef<'_>) -> Option<Self> {
        let (program, block) = (op.program(), op.entry_block(0)?);
        let arguments: FxHashMap<_, _> = program.arguments(block).iter().zip(0..).collect();
        let (mut body, mut origins) = (Self::default(), FxHashMap::<Value, Origin>::default());
        let mut sources = FxHashMap::<Value, Value>::default();
        for inner in program.ops(block) {
            let source = |value: &Value| *sources.get(value).unwrap_or(value);
            let mut origin = |value: &Value| {
                let value = source(value);
                origins.get(&value).copied().or_else(|| {
                    body.operands.push(*arguments.get(&value)?);
                    let origin = Origin::Operand(body.operands.len() - 1);
                    origins.insert(value, origin);
                    Some(origin)
                })
            };
            match (inner.name(), inner.operands(), inner.results()) {
                (fusion::YIELD, results, _) => {
                    body.results = results.iter().map(origin).collect::<Option<_>>()?;
                }
                (builtin::CAST, [operand], &[result]) => {
                    let source = source(operand);
                    sources.insert(result, source);
                }
                (core::MATERIAL_REF, ..) if core::symbol(inner).ok()? == rns::PARAMETERS_SYMBOL => {
                }
                (_, operands, &[result]) => {
                    let stage = Stage::of(inner).ok()??;
                    let operands = operands.get(..stage.bundles())?.iter().map(&mut origin);
                    let step = (stage, operands.collect::<Option<_>>()?);
                    origins.insert(result, Origin::Step(body.steps.len()));
                    body.steps.push(step);
                }
                _ => return None,
            }
        }
        Some(body)
    }

    fn run(
        &self,
        rns: &Rns,
        kept: &Turn<Vec<Arc<Specialized>>>,
        operands: &[Datum],
    ) -> Outcome<Vec<Datum>> {
        let bundles = operands.iter().map(Bundle::of).collect::<Result<Vec<_>>>()?;
        let outline = |(bundle, operand): (&Bundle, &Datum)| {
            Ok((bundle.map(|x| Ok(rns.form(x)))?, shape_of(operand)))
        };
        let outlines = bundles.iter().zip(operands).map(outline).collect::<Outcome<Vec<_>>>()?;
        let specialized = {
            // Recording runs no kernel, so whoever holds this lock waits for nobody.
            let mut kept = kept.take();
            match kept.iter().find(|known| known.operands == outlines) {
                Some(known) => known.clone(),
                None => {
                    let new = Arc::new(self.record(rns, outlines)?);
                    kept.truncate(KEPT_RECORDINGS - 1);
                    kept.insert(0, new.clone());
                    new
                }
            }
        };
        let inputs: Vec<_> = bundles.iter().flat_map(|bundle| &bundle.components).collect();
        let mut outputs = rns.replay(&specialized.recording, &inputs)?.into_iter();
        let result = |(bundle, shape): &Outline<Recorded>| {
            let components: Vec<_> = outputs.by_ref().take(bundle.components.len()).collect();
            Bundle { components, scale: bundle.scale, owner: bundle.owner }
                .into_datum(shape.clone())
        };
        Ok(specialized.results.iter().map(result).collect())
    }

    fn record(&self, rns: &Rns, operands: Vec<Outline<Form>>) -> Outcome<Specialized> {
        let recorder = Recorder::new(rns);
        let input = |(bundle, shape): &Outline<Form>| {
            Ok((bundle.map(|&form| Ok(recorder.input(form)))?, shape.clone()))
        };
        let inputs = operands.iter().map(input).collect::<Outcome<Vec<_>>>()?;
        let find = |origin: &Origin, steps: &[Outline<Recorded>]| match *origin {
            Origin::Operand(position) => inputs[position].clone(),
            Origin::Step(position) => steps[position].clone(),
        };
        let mut steps = Vec::new();
        for (stage, origins) in &self.steps {
            let (bundles, shapes): (Vec<_>, Vec<_>) =
                origins.iter().map(|origin| find(origin, &steps)).unzip();
            steps.push((stage.apply(&recorder, &bundles)?, shapes.into_iter().flatten().next()));
        }
        let results: Vec<_> = self.results.iter().map(|origin| find(origin, &steps)).collect();
        let outputs: Vec<_> =
            results.iter().flat_map(|result| result.0.components.clone()).collect();
        let recording = recorder.finish(&outputs).map_err(Fault::from)?;
        Ok(Specialized { operands, recording, results })
    }
}
