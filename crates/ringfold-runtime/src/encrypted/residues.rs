//! RNS and NTT operations, and the CKKS operations that only change a value's form.
//!
//! How residues are stored is up to the device, so a change to or from Montgomery's form changes nothing, and a
//! Montgomery product is the product. A bundle keeps its scale and its secret key, so it can be a ciphertext again.

use ringfold_ckks::rns::{Polynomial, Rns};
use ringfold_ckks::{Domain, Engine, Error};
use ringfold_dialects::State;
use ringfold_dialects::rns::{self, attr};
use ringfold_ir::{Datum, OpRef, Result};

use super::limbwise::{Stage, alone, check_scales, joint_owner, restricted};
use super::{Context, Kernel, output_domain, rounding, single};
use crate::CkksDatum;
use crate::fault::{Fault, Outcome};
use crate::values::{Bundle, Owner, Shape, shape_of};

/// The kernel that makes a bundle from its first operand, given all of them.
fn on_bundle(
    run: impl Fn(&Engine, Bundle, &[Datum]) -> Outcome<Bundle> + Send + Sync + 'static,
) -> Kernel {
    single(move |engine, x| {
        Ok(run(engine, Bundle::of(&x[0])?, x)?.into_datum(x.iter().find_map(shape_of)))
    })
}

/// The kernel that applies `stage` to every component.
fn each(
    stage: impl Fn(&Rns, &Polynomial) -> ringfold_ckks::Result<Polynomial> + Send + Sync + 'static,
) -> Kernel {
    on_bundle(move |engine, a, _| a.map(|x| stage(engine.rns(), x)))
}

fn limbwise(stage: Stage) -> Kernel {
    single(move |engine, x| {
        if matches!(stage, Stage::Same) {
            return Ok(x[0].clone());
        }
        let bundles = x[..stage.bundles()].iter().map(Bundle::of).collect::<Result<Vec<_>>>()?;
        Ok(stage.apply(engine.rns(), &bundles)?.into_datum(x.iter().find_map(shape_of)))
    })
}

pub(super) fn kernel(_: &Context, op: OpRef<'_>) -> Result<Option<Kernel>> {
    if let Some(stage) = Stage::of(op)? {
        return Ok(Some(limbwise(stage)));
    }
    Ok(Some(match op.name() {
        rns::MONTGOMERY_WEIGHTED_SUM | rns::MONTGOMERY_WEIGHTED_SUMS => {
            let (count, is_batch) =
                (attr::TERM_COUNT.require(op)?, op.name() == rns::MONTGOMERY_WEIGHTED_SUMS);
            single(move |engine, x| {
                let (terms, weights) = x[1..].split_at(count);
                let bundles = terms.iter().map(Bundle::of).collect::<Result<Vec<_>>>()?;
                let mut sums = weighted_sums(engine, &bundles, weights, &shape_of(&terms[0]))?;
                Ok(if is_batch { Datum::from_batch(sums) } else { sums.swap_remove(0) })
            })
        }
        rns::COEFFICIENT_AUTOMORPHISM => {
            let element = attr::GALOIS_ELEMENT.require(op)?;
            each(move |rns, x| rns.automorphism(x, element))
        }
        rns::RAISE => each(Rns::raise),
        rns::MODDOWN_QP_TO_Q => {
            each(|rns, x| rns.mod_down(&rns.to_domain(x, Domain::Coefficient)?))
        }
        rns::MODDOWN_NTT_QP_TO_Q => each(|rns, x| rns.mod_down(&rns.to_domain(x, Domain::Ntt)?)),
        rns::HYBRID_MODUP_DIGIT => mod_up(op)?,
        rns::KEY_SWITCH_DIGIT_PRODUCT => {
            let digit = attr::KEY_DIGIT_INDEX.require(op)?;
            on_bundle(move |engine, a, x| {
                let key = x[1].switching_key()?;
                let (before, now) = (key.header().secret_id, key.header().target_id);
                joint_owner(
                    Some(Owner { now: before, before }),
                    a.owner.map(|o| Owner { before: o.now, ..o }),
                )?;
                let raised = engine.rns().to_domain(alone(&a)?, Domain::Ntt)?;
                let components = engine.rns().digit_product(&raised, &key, digit)?.into();
                Ok(Bundle { components, scale: a.scale, owner: Some(Owner { now, before }) })
            })
        }
        rns::RESCALE_DROP_LEADING_PRIMES => rescale(op)?,
        _ => return Ok(None),
    }))
}

/// A program lists the digits of one depth. An earlier depth may have more, whose absence would spoil the sum unseen.
fn mod_up(op: OpRef<'_>) -> Result<Kernel> {
    let digit = attr::DIGIT_INDEX.require(op)?;
    let planned = op.result_types().next().and_then(|ty| State::of(ty).depth);
    Ok(on_bundle(move |engine, a, _| {
        let depth = a.first().depth();
        if let Some(planned) = planned.filter(|&planned| planned != depth) {
            return Err(Fault::execution(format!(
                "the digits are those of depth {planned}, but the value is at depth {depth}"
            )));
        }
        a.map(|x| engine.rns().mod_up_digit(x, digit))
    }))
}

fn rescale(op: OpRef<'_>) -> Result<Kernel> {
    let (count, rounding, output) =
        (attr::DROP_COUNT.require(op)?, rounding(op)?, output_domain(op)?);
    Ok(on_bundle(move |engine, a, _| {
        let (parameters, rns, depth) = (a.first().parameters(), engine.rns(), a.first().depth());
        parameters.check_depth(depth + 1)?;
        let group = parameters.limbs(depth) - parameters.limbs(depth + 1);
        if count != group {
            return Err(Fault::execution(format!(
                "a rescale at depth {depth} drops {group} primes, not {count}"
            )));
        }
        let quotient =
            a.map(|x| rns.to_domain(&rns.rescale(x, rounding)?, output.unwrap_or(x.domain())))?;
        Ok(Bundle { scale: parameters.rescaled(a.scale, depth), ..quotient })
    }))
}

/// For each run of as many `weights` as there are `terms`, the sum of their products.
pub(super) fn weighted_sums(
    engine: &Engine,
    terms: &[Bundle],
    weights: &[Datum],
    shape: &Shape,
) -> Outcome<Vec<Datum>> {
    let rns = engine.rns();
    let owner = terms.iter().try_fold(None, |owner, term| joint_owner(owner, term.owner))?;
    let pair = |term: &Bundle| -> Outcome<[Polynomial; 2]> {
        let (expected, found) = (2, term.components.len());
        let components = term.map(|x| rns.to_domain(x, Domain::Ntt))?.components;
        Ok(components.try_into().map_err(|_| Error::Components {
            operation: "a weighted sum",
            expected,
            found,
        })?)
    };
    let pairs = terms.iter().map(pair).collect::<Outcome<Vec<_>>>()?;
    let sum = |weights: &[Datum]| {
        let (mut factors, mut scale) = (Vec::new(), None);
        for (term, weight) in terms.iter().zip(weights) {
            let weight = restricted(rns, &Bundle::of(weight)?, term)?;
            check_scales(
                "a weighted sum",
                *scale.get_or_insert(term.scale * weight.scale),
                term.scale * weight.scale,
            )?;
            factors.push(rns.to_domain(alone(&weight)?, Domain::Ntt)?);
        }
        let products: Vec<_> =
            factors.iter().zip(pairs.iter().map(<[Polynomial; 2]>::each_ref)).collect();
        let components = rns.weighted_sum(&products)?.into();
        Ok(Bundle { components, scale: scale.unwrap_or(1.0), owner }.into_datum(shape.clone()))
    };
    weights.chunks(terms.len()).map(sum).collect()
}
