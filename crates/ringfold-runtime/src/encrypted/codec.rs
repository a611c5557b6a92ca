//! Encoding, decoding and encryption, and the preparation of public operands.
//!
//! Every plaintext is held by its residues, so a compressed one, or one of integer coefficients, is a plaintext too.

use ringfold_ckks::rns::Basis;
use ringfold_ckks::{Ciphertext, Complex64, Engine, Plaintext, scales_match};
use ringfold_dialects::ckks::{self, ScaleMode, attr};
use ringfold_dialects::{State, rns, tensor_shape};
use ringfold_ir::{Datum, Error, ErrorKind, OpRef, Result};

use super::{Context, Kernel, in_domain, output_domain, single};
use crate::fault::{Fault, Outcome};
use crate::memo::Memo;
use crate::packing::{period, unpack_as};
use crate::values::{Bundle, Held, encrypted, held};
use crate::{CkksDatum, pack};

pub(super) fn kernel(context: &Context, op: OpRef<'_>) -> Result<Option<Kernel>> {
    Ok(Some(match op.name() {
        ckks::ENCODE | ckks::PREPARE_COMPRESSED_PLAINTEXT => encoding(op)?,
        ckks::DECODE => {
            let is_real = attr::IS_REAL.get(op)?.unwrap_or(true);
            let shape = op.result_types().next().and_then(tensor_shape);
            single(move |engine, x| {
                let plaintext = x[0].plaintext()?;
                if is_real {
                    return Ok(unpack_as(&engine.decode(&plaintext)?, shape.as_deref())?.into());
                }
                Ok(Datum::object(Held(engine.decode_complex(&plaintext)?)))
            })
        }
        ckks::INTEGER_COEFFICIENTS_TO_RNS => {
            let (depth, basis) = (attr::DEPTH.require(op)?, basis(op)?);
            single(move |engine, x| {
                let plaintext = x[0].plaintext()?;
                let coefficients = engine.rns().coefficients(plaintext.polynomial(), 1.0)?;
                let polynomial = engine.rns().lift(&coefficients, depth, basis)?;
                Ok(Bundle::public(polynomial, plaintext.scale()).into_datum(None))
            })
        }
        ckks::ENCRYPT => {
            let output = output_domain(op)?;
            single(move |engine, x| {
                let ciphertext =
                    engine.encrypt_public_untracked(&x[0].plaintext()?, x[1].public_key()?)?;
                Ok(encrypted(in_domain(engine, ciphertext, output)?, None))
            })
        }
        ckks::DECRYPT => return Err(op.error(ErrorKind::Unsupported, "a run cannot decrypt")),
        rns::ENCODE_DIAGONALS => {
            let (shifts, basis, memo) = (attr::STEPS.require(op)?, basis(op)?, context.memo(op, 0));
            Box::new(move |engine, x| {
                let (depth, scale) = factor_target(&x[1].ciphertext()?);
                memo.get(&x[..1], Some((depth, scale)), || {
                    let encode = |(mut row, shift): (Vec<f64>, &i64)| {
                        let shift = shift.rem_euclid(row.len() as i64);
                        row.rotate_left(shift as usize);
                        let polynomial = engine.encode_polynomial(&row, depth, basis, scale)?;
                        Ok(Bundle::public(polynomial, scale).into_datum(None))
                    };
                    diagonals(&x[0], shifts.len())?.into_iter().zip(&shifts).map(encode).collect()
                })
            })
        }
        name if ckks::PREPARE_ADD.contains(&name) => {
            preparation(context, op, Some(ScaleMode::Ciphertext))
        }
        name if ckks::PREPARE_MULTIPLY.contains(&name) => {
            preparation(context, op, attr::SCALE_MODE.get(op)?)
        }
        _ => return Ok(None),
    }))
}

fn basis(op: OpRef<'_>) -> Result<Basis> {
    let has_special = attr::MODULUS_BASIS.get(op)? == Some(ringfold_dialects::Basis::Qp);
    Ok(if has_special { Basis::QP } else { Basis::Q })
}

/// Encodes at the depth and scale of the attributes, or else of the result's type, or else as a fresh value.
fn encoding(op: OpRef<'_>) -> Result<Kernel> {
    let state = op.result_types().next().map(State::of).unwrap_or_default();
    let depth = attr::DEPTH.get(op)?.or(state.depth).unwrap_or(0);
    let (scale, count) = (attr::SCALE.get(op)?.or(state.scale), op.results().len());
    Ok(Box::new(move |engine, x| {
        engine.parameters().check_depth(depth)?;
        let scale = scale.unwrap_or(engine.parameters().scale(depth));
        Ok(vec![Datum::from_plaintext(encode(engine, &x[0], depth, scale)?); count])
    }))
}

fn preparation(context: &Context, op: OpRef<'_>, mode: Option<ScaleMode>) -> Kernel {
    let memo = context.memo(op, 0);
    single(move |engine, x| {
        let ciphertext = x[1].ciphertext()?;
        let (depth, usual) = factor_target(&ciphertext);
        let scale = match mode {
            Some(ScaleMode::Ciphertext) => ciphertext.scale(),
            Some(ScaleMode::RuntimePlaintext) => x[0].plaintext().map_or(usual, |own| own.scale()),
            Some(ScaleMode::Default) | None => usual,
        };
        encode_once(engine, &memo, &x[0], (depth, scale)).map(Datum::from_plaintext)
    })
}

/// The depth and the scale at which a factor of `ciphertext` is encoded.
pub(super) fn factor_target(ciphertext: &Ciphertext) -> (usize, f64) {
    let depth = ciphertext.depth();
    (depth, ciphertext.parameters().factor_scale(ciphertext.scale(), depth))
}

/// The plaintext `operand`, at its own scale, for the depth of `target`. Clear numbers are encoded for `target`.
pub(super) fn plaintext(
    engine: &Engine,
    memo: &Memo,
    operand: &Datum,
    target: (usize, f64),
) -> Outcome<Plaintext> {
    match operand {
        Datum::Object(_) => restricted(&operand.plaintext()?, target.0),
        _ => encode_once(engine, memo, operand, target),
    }
}

fn encode_once(
    engine: &Engine,
    memo: &Memo,
    public: &Datum,
    (depth, scale): (usize, f64),
) -> Outcome<Plaintext> {
    let compute = || encode(engine, public, depth, scale).map(Datum::from_plaintext);
    Ok(memo.get_one(std::slice::from_ref(public), Some((depth, scale)), compute)?.plaintext()?)
}

/// The slots of `public` at `depth` and `scale`. A plaintext is encoded again unless it fits.
pub(super) fn encode(
    engine: &Engine,
    public: &Datum,
    depth: usize,
    scale: f64,
) -> Outcome<Plaintext> {
    if let Some(slots) = held::<Vec<Complex64>>(public) {
        return Ok(engine.encode_complex(slots, depth, scale)?);
    }
    if !matches!(public, Datum::Object(_)) {
        return Ok(engine.encode(&pack(&public.tensor()?), depth, scale)?);
    }
    let plaintext = public.plaintext()?;
    if plaintext.depth() <= depth && scales_match(plaintext.scale(), scale) {
        return restricted(&plaintext, depth);
    }
    Ok(engine.encode_complex(&engine.decode_complex(&plaintext)?, depth, scale)?)
}

/// `plaintext` with the primes of `depth`, or with its own if those are fewer.
fn restricted(plaintext: &Plaintext, depth: usize) -> Outcome<Plaintext> {
    let polynomial = plaintext.polynomial().restrict(depth.max(plaintext.depth()))?;
    Ok(Plaintext::from_polynomial(polynomial, plaintext.scale())?)
}

/// One period of each of the `count` rows of `table`.
pub(super) fn diagonals(table: &Datum, count: usize) -> Outcome<Vec<Vec<f64>>> {
    let table = table.tensor()?;
    if table.ndim() != 2 || table.shape()[0] != count {
        let message = format!(
            "{count} steps need diagonals of shape [{count}, period], not {:?}",
            table.shape()
        );
        return Err(Fault::from(Error::new(ErrorKind::Input, message)));
    }
    Ok(table.outer_iter().map(|row| period(row.iter().copied())).collect())
}
