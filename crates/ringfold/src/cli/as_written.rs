//! Running text that works on the residues of given primes.
//!
//! Such a program has no clear meaning, so it cannot be compiled, and no error or range can be checked. It runs as it is
//! written, under the parameters that it records, with new keys.

use std::time::Instant;

use ringfold_ckks::{Backend, Engine, Parameters};
use ringfold_compile::passes;
use ringfold_dialects::ckks::{ckks_error, recorded_parameters};
use ringfold_dialects::rns::is_on_residues;
use ringfold_ir::interp::as_argument;
use ringfold_ir::pass::{Compilation, Pipeline};
use ringfold_ir::{Datum, Error, ErrorKind, OpRef, Result, Tensor};
use ringfold_runtime::{CkksDatum, Workspace, link, required_keys};
use zeroize::Zeroizing;

use super::calls::Calls;
use super::say;
use super::source::CompileFlags;
use crate::Run;

/// The inputs are real, so imaginary parts past this share of the real ones, and past 1, show a spoiled result.
const SPOILED: f64 = 1.0 / 64.0;

/// A program on residues, with its parameters.
pub(super) struct AsWritten<'a> {
    source: &'a Compilation,
    parameters: Parameters,
}

impl<'a> AsWritten<'a> {
    /// `source`, if its entry has work on residues that the compiler cannot take back.
    pub(super) fn of(source: &'a Compilation, flags: &CompileFlags) -> Result<Option<Self>> {
        if !source.program.walk().any(is_on_residues) {
            return Ok(None);
        }
        let raised = Pipeline::new([passes::raise_to_ckks()]).run(source)?.program;
        let reached = raised.reachable_functions(source.entry())?;
        let Some(first) = reached.into_iter().flat_map(OpRef::walk).find(|&op| is_on_residues(op))
        else {
            return Ok(None);
        };
        let Some(parameters) = flags.pinned()?.or(recorded_parameters(&source.program)?) else {
            let message = "works on the residues of given primes, and the module records none";
            return Err(first.error(ErrorKind::Unsupported, message).note("Give --parameters."));
        };
        if parameters.security().is_none() {
            let message = format!("the module records the parameters {parameters}");
            return Err(Error::new(ErrorKind::Unsupported, message).at(raised.module().location()));
        }
        Ok(Some(Self { source, parameters }))
    }

    /// Makes keys, and encrypts, evaluates and decrypts each call.
    pub(super) fn run(&self, input: &Calls, backend: Backend) -> Result<Run> {
        say(format_args!(
            "note: the program works on residues, so it runs as it is written, on {backend} under {}; \
             no tolerance or range is checked",
            self.parameters
        ));
        let (program, entry) = (&self.source.program, self.source.entry());
        let (engine, start) =
            (Engine::on(&self.parameters, backend).map_err(ckks_error)?, Instant::now());
        let secret = engine.generate_secret_key().map_err(ckks_error)?;
        let plan = required_keys(program, entry, &self.parameters)?;
        let mut workspace = Workspace::new();
        workspace.add_materials(self.source.material_bindings.clone());
        workspace.set_evaluation_keys(engine.generate_keys(&secret, &plan).map_err(ckks_error)?);
        workspace.set_public_key(engine.generate_public_key(&secret).map_err(ckks_error)?);
        workspace.set_engine(engine.clone());
        let mut run = Run { max_error: f64::NAN, ..Run::default() };
        run.seconds.keygen = start.elapsed().as_secs_f64();

        let open = |result: &Datum| -> Result<Tensor> {
            if !CkksDatum::is_secret(result) {
                return result.tensor();
            }
            let ciphertext = result.ciphertext()?;
            let plaintext = engine.decrypt(&ciphertext, &secret).map_err(ckks_error)?;
            let mut slots = engine.decode_complex(&plaintext).map_err(ckks_error)?;
            let real = Zeroizing::new(slots.iter().map(|slot| slot.re).collect::<Vec<_>>());
            let allowed = real.iter().fold(1.0, |most: f64, x| most.max(SPOILED * x.abs()));
            let bits = self.parameters.log_q(ciphertext.depth()) - ciphertext.scale().log2();
            let room = (bits - 1.0).exp2();
            let is_spoiled =
                slots.iter().any(|slot| slot.re.abs() >= room || slot.im.abs() > allowed);
            ringfold_ckks::wipe(&mut slots);
            if is_spoiled {
                let message = "the result shows overflow, or is drowned in noise";
                return Err(Error::new(ErrorKind::Range, message));
            }
            result.unpack(&real)
        };
        let (executable, start) = (link(program.clone(), &workspace, entry)?, Instant::now());
        let types = program.function_arguments(entry)?.iter().map(|&value| program.type_of(value));
        for (call, place) in input.calls.iter().zip(&input.places) {
            let arguments = types.clone().zip(call).map(|(ty, tensor)| as_argument(ty, tensor));
            let results = executable.run(arguments.collect::<Result<_>>()?)?;
            let results = results.iter().map(open).collect::<Result<_>>();
            run.outputs.push(results.map_err(|fault| fault.at(place))?);
        }
        run.seconds.evaluate = start.elapsed().as_secs_f64();
        Ok(run)
    }
}
