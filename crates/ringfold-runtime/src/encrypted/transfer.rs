//! `fhelium_memory.transfer`: the same value, held by another device.
//!
//! It decides where a value waits. Operations run on the workspace's engine, which fetches what it does not hold.

use ringfold_ckks::{Backend, Engine, Plaintext};
use ringfold_dialects::memory;
use ringfold_ir::{Datum, OpRef, Result};
use ringfold_sync::{Mutex, lock};

use super::{Context, Kernel, single};
use crate::CkksDatum;
use crate::fault::Outcome;
use crate::values::{Bundle, held, shape_of};

pub(super) fn kernel(_: &Context, op: OpRef<'_>) -> Result<Option<Kernel>> {
    // An engine lives only while it is held, and its tables are worth keeping.
    let engines = Mutex::new(Vec::<(Backend, Engine)>::new());
    Ok((op.name() == memory::TRANSFER).then(|| {
        single(move |engine, x| {
            let backend = x[1].backend()?;
            let known = lock(&engines).iter().find(|own| own.0 == backend).cloned();
            let target = match known {
                Some((_, target)) => target,
                None => Engine::on(engine.parameters(), backend)
                    .inspect(|target| lock(&engines).push((backend, target.clone())))?,
            };
            moved(&target, &x[0])
        })
    }))
}

/// Clear numbers stay on the host until an operation encodes them.
fn moved(target: &Engine, value: &Datum) -> Outcome<Datum> {
    if let Ok(key) = value.switching_key() {
        return Ok(Datum::from_switching_key(target.transfer_key(&key)?));
    }
    if let Some(plaintext) = held::<Plaintext>(value) {
        let polynomial = target.rns().transfer(plaintext.polynomial())?;
        return Ok(Datum::from_plaintext(Plaintext::from_polynomial(
            polynomial,
            plaintext.scale(),
        )?));
    }
    Ok(match Bundle::of(value) {
        Ok(bundle) => bundle.map(|x| target.rns().transfer(x))?.into_datum(shape_of(value)),
        Err(_) => value.clone(),
    })
}
