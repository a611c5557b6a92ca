//! `ringfold_ckks.diagonal_sums`, whose diagonals are encoded from their recipe unless they have been kept.

use ringfold_ckks::rns::{Basis, Polynomial};
use ringfold_ckks::{Engine, Error};
use ringfold_dialects::ckks::{self, DiagonalSums};
use ringfold_dialects::tiles::Diagonals;
use ringfold_ir::{Datum, Object, OpRef, Result};
use ringfold_sync::threads::side_by_side;

use super::codec::factor_target;
use super::limbwise::{check_scales, joint_owner};
use super::{Context, Kernel};
use crate::CkksDatum;
use crate::fault::{Fault, Outcome};
use crate::values::Bundle;

/// For each giant step, the position of each ciphertext that it takes, with its diagonal.
struct Encoded(Vec<Vec<(usize, Polynomial)>>);

impl Object for Encoded {
    fn describe(&self) -> String {
        format!("the encoded diagonals of {} sums", self.0.len())
    }
}

pub(super) fn kernel(context: &Context, op: OpRef<'_>) -> Result<Option<Kernel>> {
    if op.name() != ckks::DIAGONAL_SUMS {
        return Ok(None);
    }
    let (sums, memo) = (DiagonalSums::of(op)?, context.memo(op, 1));
    Ok(Some(Box::new(move |engine, operands| {
        let (table, values) = DiagonalSums::operands(operands);
        let values = values.map(|value| Ok(engine.to_ntt(&value.ciphertext()?)?));
        let values = values.collect::<Outcome<Vec<_>>>()?;
        let (target, terms) =
            (factor_target(&values[0]), Vec::from_iter(values.iter().map(Bundle::from)));
        let owner = terms.iter().try_fold(None, |owner, term| joint_owner(owner, term.owner))?;
        let pair = |term: &Bundle| -> Outcome<[Polynomial; 2]> {
            const OPERATION: &str = "a sum of diagonals";
            check_scales(OPERATION, terms[0].scale, term.scale)?;
            let fault = Error::Components {
                operation: OPERATION,
                expected: 2,
                found: term.components.len(),
            };
            Ok(term.components.clone().try_into().map_err(|_| fault)?)
        };
        let pairs = terms.iter().map(pair).collect::<Outcome<Vec<_>>>()?;
        let encoded = memo.get_one(std::slice::from_ref(table), Some(target), || {
            encode(engine, &sums, table, target).map(Datum::object)
        })?;
        let Encoded(encoded) =
            encoded.downcast().ok_or_else(|| encoded.mismatch("encoded diagonals"))?;
        let products = encoded.iter().map(|sum| {
            Vec::from_iter(sum.iter().map(|(value, diagonal)| (diagonal, pairs[*value].each_ref())))
        });
        let (sums, scale) =
            (engine.rns().weighted_sums(&Vec::from_iter(products))?, terms[0].scale * target.1);
        Ok(sums
            .into_iter()
            .map(|sum| Bundle { components: sum.into(), scale, owner }.into_datum(None))
            .collect())
    })))
}

fn encode(
    engine: &Engine,
    sums: &DiagonalSums,
    table: &Datum,
    (depth, scale): (usize, f64),
) -> Outcome<Encoded> {
    let diagonals =
        table.downcast::<Diagonals>().ok_or_else(|| table.mismatch("a recipe for diagonals"))?;
    let sum = |&giant: &i64| {
        let encode = |(value, row): (usize, usize)| -> Result<_> {
            let encoded =
                engine.encode_polynomial(&diagonals.row(row, giant)?, depth, Basis::Q, scale);
            Ok((value, encoded.map_err(Fault::from)?))
        };
        Ok(side_by_side(sums.terms(diagonals, giant)?, usize::MAX, encode)?)
    };
    sums.giants.iter().map(sum).collect::<Outcome<_>>().map(Encoded)
}
