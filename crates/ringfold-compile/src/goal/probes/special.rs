//! Inputs that users really send and that examples seldom hold.
//!
//! Zeros, constants and ties give many elements the same error, which then adds up in full. A model's own constants, such
//! as a mean or a centre, put many at a kink. The corners of the bounds make values large.

use ndarray::Zip;
use ringfold_dialects::Interval;
use ringfold_ir::Tensor;

use super::{generator, uniform};
use crate::goal::Calibration;

/// The most constants of the model that are tried for one argument, and the most arguments that are zeroed in turn.
const MOST_CONSTANTS: usize = 8;
const FAINTNESS: [f64; 3] = [1e-3, 1.0 / 128.0, 1.0 / 16.0];
const RANDOM_CORNERS: usize = 4;
/// The share of the width by which corners lie inside the bounds.
const INSET: f64 = 1.0 / 512.0;

/// For each argument, its elements' least and greatest values in a corner.
///
/// Bounds are round numbers, and so are the unstable fixed points of iterations, at which no precision is enough.
pub(crate) fn corner_ends(calibration: &Calibration) -> Vec<[Tensor; 2]> {
    let inside = |[low, high]: [Tensor; 2]| {
        let inset = (&high - &low) * INSET;
        [low + &inset, high - &inset]
    };
    calibration.ends().into_iter().map(inside).collect()
}

/// Up to `count` such calls, the likeliest first, each within the bounds. `anchor` is an example, and `constants` are the model's.
pub(crate) fn special_calls(
    calibration: &Calibration,
    anchor: &[Tensor],
    constants: &[Tensor],
    count: usize,
) -> Vec<Vec<Tensor>> {
    let (ends, examples) = (corner_ends(calibration), &calibration.examples);
    let each =
        |tensor: &mut dyn FnMut(usize) -> Tensor| Vec::from_iter((0..anchor.len()).map(tensor));
    let filled = |index: usize, value: f64| Tensor::from_elem(anchor[index].shape(), value);
    let mean = each(&mut |index| {
        let sum = examples.iter().fold(filled(index, 0.0), |sum, example| sum + &example[index]);
        sum / examples.len() as f64
    });
    let seen = |index: usize| Interval::of(examples.iter().flat_map(|example| &example[index]));
    let corner = |index: usize, is_high: &mut dyn FnMut(f64) -> bool| {
        let (away, [low, high]) = (&anchor[index] - &mean[index], &ends[index]);
        let end = |&away: &f64, &low: &f64, &high: &f64| if is_high(away) { high } else { low };
        Zip::from(&away).and(low).and(high).map_collect(end).into_shared()
    };

    let mut calls = vec![
        each(&mut |index| filled(index, 0.0)),
        each(&mut |index| corner(index, &mut |away| away > 0.0)),
        each(&mut |index| filled(index, seen(index).high)),
        mean.clone(),
    ];
    if count <= calls.len() {
        calls.truncate(count);
        return within_bounds(calls, calibration);
    }
    for (index, own) in anchor.iter().enumerate() {
        let others = anchor.iter().enumerate().filter(|other| other.0 != index).map(|it| it.1);
        let alike = others.chain(constants).flat_map(|constant| shaped_like(own, constant));
        for tensor in alike.take(MOST_CONSTANTS) {
            calls.push([&anchor[..index], &[tensor], &anchor[index + 1..]].concat());
        }
    }
    // One argument may multiply the errors of another, whose zeros keep the results small.
    for zeros in (0..anchor.len()).filter(|_| anchor.len() > 1).take(MOST_CONSTANTS) {
        calls.extend([0, 1].map(|end| {
            each(&mut |index| match index == zeros {
                true => filled(index, 0.0),
                false => ends[index][end].clone(),
            })
        }));
    }
    calls.extend([
        each(&mut |index| filled(index, mean[index].mean().unwrap_or(0.0))),
        each(&mut |index| filled(index, seen(index).low)),
        each(&mut |index| filled(index, 1.0)),
        each(&mut |index| corner(index, &mut |away| away < 0.0)),
        each(&mut |index| ends[index][0].clone()),
        each(&mut |index| ends[index][1].clone()),
    ]);
    // A faint input brings a whole layer near its kinks, where a least-squares fit is at its worst.
    calls.extend(FAINTNESS.map(|share| each(&mut |index| (&anchor[index] * share).into_shared())));
    let mut generator = generator(4);
    for _ in 0..RANDOM_CORNERS {
        calls.push(each(&mut |index| corner(index, &mut |_| uniform(&mut generator) < 0.5)));
    }
    calls.truncate(count);
    within_bounds(calls, calibration)
}

fn within_bounds(mut calls: Vec<Vec<Tensor>>, calibration: &Calibration) -> Vec<Vec<Tensor>> {
    let ends = calibration.ends();
    for (tensor, [low, high]) in calls.iter_mut().flat_map(|call| call.iter_mut().zip(&ends)) {
        Zip::from(tensor).and(low).and(high).for_each(|x, &low, &high| *x = x.max(low).min(high));
    }
    calls
}

/// `constant` in the shape of `argument`: broadcast, reshaped, or else its first rows if each is that long.
fn shaped_like(argument: &Tensor, constant: &Tensor) -> Vec<Tensor> {
    if let Some(whole) = constant.broadcast(argument.shape()) {
        return vec![whole.to_shared()];
    }
    if constant.len() != argument.len() && constant.shape().last() != Some(&argument.len()) {
        return Vec::new();
    }
    let elements = Vec::from_iter(constant.iter().copied().take(2 * argument.len()));
    let row = |row: &[f64]| Tensor::from_shape_vec(argument.shape(), row.to_vec()).ok();
    elements.chunks(argument.len()).filter_map(row).collect()
}
