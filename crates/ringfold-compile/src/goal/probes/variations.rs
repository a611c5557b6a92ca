//! Calls that show what the examples may have missed: where they are few, or leave a pixel dark.

use ndarray::Zip;
use ringfold_dialects::Interval;
use ringfold_ir::Tensor;

use super::{generator, uniform};
use crate::goal::Calibration;

/// Fewer examples than this are filled up with variations.
const LEAST_CALLS: usize = 48;
/// They have at most so many elements in all, unless that leaves fewer calls than these.
const MOST_ELEMENTS: usize = 1 << 23;
const FEWEST_CALLS: usize = 2;
/// The calls with faint pixels, the share of the dark ones that each lights, and their share of the brightest.
const LIT_CALLS: usize = 16;
const LIT_SHARE: f64 = 0.25;
const FAINT: f64 = 1.0 / 16.0;

/// Calls that are like the examples: each scaled as a whole and element by element, and kept within the bounds.
///
/// One example may sit where a function is flat or a unit is dead, and then hides what its errors do elsewhere.
pub(crate) fn variations(calibration: &Calibration) -> impl Iterator<Item = Vec<Tensor>> {
    let (ends, mut generator) = (calibration.ends(), generator(3));
    let elements: usize = calibration.examples[0].iter().map(Tensor::len).sum();
    let most = (MOST_ELEMENTS / elements.max(1)).max(FEWEST_CALLS);
    let lacking = LEAST_CALLS.saturating_sub(calibration.examples.len()).min(most);
    let vary = move |(number, example): (usize, &Vec<Tensor>)| {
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
        calibration.snapped(example.iter().zip(&ends).zip(&calibration.fixed).map(tensor).collect())
    };
    calibration.examples.iter().cycle().take(lacking).enumerate().map(vary)
}

/// Examples in which some elements that are always at their argument's least value lie a little above it.
///
/// An argument whose columns differ in their units has no such pixels. There are no calls if no argument has any.
pub(crate) fn faintly_lit(calibration: &Calibration) -> Vec<Vec<Tensor>> {
    let (examples, mut generator) = (&calibration.examples, generator(8));
    let glow = |index: usize| {
        let mut brightest = examples[0][index].clone();
        for example in examples {
            brightest.zip_mut_with(&example[index], |most, &x| *most = most.max(x));
        }
        let all = Interval::of(examples.iter().flat_map(|example| &example[index]));
        let has_one_unit = calibration.columns[index].is_none() && !calibration.whole[index];
        brightest.mapv(|most| f64::from(has_one_unit && most == all.low) * FAINT * all.width())
    };
    let glows = Vec::from_iter((0..examples[0].len()).map(glow));
    if examples.len() < LIT_CALLS || glows.iter().flatten().all(|&glow| glow == 0.0) {
        return Vec::new();
    }
    let lit = |example: &Vec<Tensor>| {
        let mut call = example.clone();
        for (tensor, glow) in call.iter_mut().zip(&glows) {
            tensor.zip_mut_with(glow, |x, glow| {
                *x += glow * f64::from(uniform(&mut generator) < LIT_SHARE);
            });
        }
        call
    };
    examples.iter().step_by(examples.len() / LIT_CALLS).take(LIT_CALLS).map(lit).collect()
}
