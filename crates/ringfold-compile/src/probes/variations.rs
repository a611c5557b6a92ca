//! Calls that fill up few examples.

use ndarray::Zip;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Result, Tensor, TypeKind};

use super::{generator, uniform};
use crate::{Calibration, Interval};

/// Fewer examples than this are filled up with variations.
const LEAST_CALLS: usize = 48;

/// For each argument, whether it is an integer, which steers the program and is never varied.
pub(crate) fn fixed_arguments(compilation: &Compilation) -> Result<Vec<bool>> {
    let program = &compilation.program;
    let is_integer =
        |&value: &_| matches!(program.type_of(value).kind(), TypeKind::Int(..) | TypeKind::Index);
    Ok(program.function_arguments(compilation.entry())?.iter().map(is_integer).collect())
}

/// Calls that are like the examples: each scaled as a whole and element by element, and kept within the bounds.
///
/// One example may sit where a function is flat or a unit is dead, and then hides what its errors do elsewhere.
pub(crate) fn variations(
    compilation: &Compilation,
    calibration: &Calibration,
) -> Result<Vec<Vec<Tensor>>> {
    let fixed = fixed_arguments(compilation)?;
    let (ends, mut generator) = (calibration.ends(), generator(3));
    let lacking = LEAST_CALLS.saturating_sub(calibration.examples.len());
    let vary = |(number, example): (usize, &Vec<Tensor>)| {
        let size = 0.25 + uniform(&mut generator);
        let tensor = |((tensor, [low, high]), &is_fixed): ((&Tensor, &[Tensor; 2]), &bool)| {
            // Where the examples have both signs, every other variation draws new ones.
            let seen = Interval::of(tensor);
            let flips = number % 2 == 1 && (seen.low < 0.0 && seen.high > 0.0 || tensor.len() < 4);
            let element = |x: &f64, &low: &f64, &high: &f64| {
                let sign = if flips { uniform(&mut generator) - 0.5 } else { 1.0 };
                (x * (size * (0.5 + uniform(&mut generator))).copysign(sign)).clamp(low, high)
            };
            match is_fixed {
                true => tensor.clone(),
                false => Zip::from(tensor).and(low).and(high).map_collect(element).into_shared(),
            }
        };
        example.iter().zip(&ends).zip(&fixed).map(tensor).collect()
    };
    Ok(calibration.examples.iter().cycle().take(lacking).enumerate().map(vary).collect())
}
