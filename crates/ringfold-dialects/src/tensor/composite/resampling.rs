//! Linear maps that change an image's resolution: transposed convolution and interpolation.

use std::rc::Rc;

use ringfold_ir::Result;

use crate::tensor::Operation::*;
use crate::tensor::recipe::{Recipe, Step, checked, misfit};
use crate::tensor::window::entry;
use crate::tensor::{MAX_ELEMENTS, PadMode};

/// A convolution with the flipped kernel, of the value with zeros between and around its elements.
pub(crate) fn conv_transpose(
    r: &Recipe,
    stride: Vec<usize>,
    padding: Vec<i64>,
    output_padding: Vec<usize>,
    dilation: Vec<usize>,
    groups: usize,
) -> Result<Step> {
    let [mut x, mut weight] = r.operands();
    let (filters, rank) = (r.shape(weight), r.shape(x).len());
    let (inputs, outputs, kernel) = match filters[..] {
        [inputs, outputs, ref kernel @ ..]
            if (1..rank).contains(&kernel.len()) && !filters.contains(&0) =>
        {
            (inputs, outputs, kernel)
        }
        _ => return misfit("the weight must be [in, out / groups, kernel..], and fit the value"),
    };
    if groups == 0 || !inputs.is_multiple_of(groups) {
        return misfit(format!("{inputs} input channels do not fall into {groups} groups"));
    }
    let spatial = kernel.len();
    let is_within = padding.iter().all(|cut| cut.unsigned_abs() <= MAX_ELEMENTS as u64);
    if !is_within || ![0, 1, spatial, 2 * spatial].contains(&padding.len()) {
        return misfit(format!("the padding {padding:?} does not fit {spatial} axes"));
    }
    let cut = |place: usize| padding.get(place % padding.len().max(1)).copied().unwrap_or(0);
    let zeros = |before, after| Pad { before, after, mode: PadMode::Constant, value: 0.0 };
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for (at, &taps) in kernel.iter().enumerate() {
        let entry = |name, list, least| checked(entry(name, list, (at, spatial), least));
        let (step, axis, mut shape) =
            (entry("stride", &stride, 1)?, rank - spatial + at, r.shape(x));
        if step > 1 {
            let (outer, inner) = shape.split_at(axis + 1);
            x = r.reshape(x, &[outer.iter().product(), 1, inner.iter().product()])?;
            shape[axis] *= step;
            x = r.reshape(r.op(zeros(vec![0, 0], vec![step as i64 - 1, 0]), &[x])?, &shape)?;
        }
        let reach = ((taps - 1) * entry("dilation", &dilation, 1)?) as i64;
        let extra = entry("output padding", &output_padding, 0)? as i64;
        before.push(reach - cut(at));
        after.push(reach - cut(spatial + at) + extra - (step as i64 - 1));
        let flip = Slice { axis: 2 + at as i64, start: None, stop: None, step: -1 };
        weight = r.op(flip, &[weight])?;
    }
    weight = r.reshape(weight, &[groups, inputs / groups, outputs, kernel.iter().product()])?;
    weight = r.permute(weight, &[0, 2, 1, 3])?;
    weight = r.reshape(weight, &[&[groups * outputs, inputs / groups], kernel].concat())?;
    let operands = [r.op(zeros(before, after), &[x])?, weight].into_iter().chain(r.optional(2));
    r.op(Conv { stride: vec![], padding: vec![], dilation, groups }, &Vec::from_iter(operands))
}

/// The taps around each position are looked up, weighted and summed. The weights of a position add up to 1.
pub(crate) fn interpolate(
    r: &Recipe,
    axis: i64,
    positions: Vec<f64>,
    cubic: Option<f64>,
    stretch: f64,
    exclude_outside: bool,
) -> Result<Step> {
    let [x] = r.operands();
    let (shape, axis) = (r.shape(x), r.axis(x, axis)?);
    if !(1.0..=MAX_ELEMENTS as f64).contains(&stretch) {
        return misfit(format!("the stretch must be from 1 to {MAX_ELEMENTS}, not {stretch}"));
    }
    if shape[axis] == 0 || !positions.iter().all(|position| position.is_finite()) {
        return misfit("it needs finite positions, on an axis that is not empty");
    }
    let radius = (stretch * if cubic.is_some() { 2.0 } else { 1.0 }).ceil() as i32;
    let (last, table) = (shape[axis] as f64 - 1.0, [positions.len(), 2 * radius as usize]);
    let taps =
        move |position: f64| (1 - radius..=radius).map(move |by| position.floor() + f64::from(by));
    let kernel = move |distance: f64| match (distance.abs() / stretch, cubic) {
        (d, None) => (1.0 - d).max(0.0),
        (d @ ..=1.0, Some(a)) => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
        (d @ ..2.0, Some(a)) => a * (((d - 5.0) * d + 8.0) * d - 4.0),
        _ => 0.0,
    };
    let shares = move |&position: &f64| {
        let counts = move |tap| !exclude_outside || (0.0..=last).contains(&tap);
        let weights =
            taps(position).map(move |tap| f64::from(counts(tap)) * kernel(tap - position));
        let sum: f64 = weights.clone().sum();
        weights.map(move |weight| if sum == 0.0 { 0.0 } else { weight / sum })
    };
    let positions = Rc::new(positions);
    let same = positions.clone();
    let indices = r.table(&table, move || {
        same.iter().flat_map(|&position| taps(position)).map(|tap| tap.clamp(0.0, last)).collect()
    })?;
    let spread = [&table[..], &vec![1; shape.len() - axis - 1]].concat();
    let weights = r.table(&spread, move || positions.iter().flat_map(shares).collect())?;
    let terms = r.op(Multiply, &[r.op(Take { axis: axis as i64 }, &[x, indices])?, weights])?;
    r.op(Sum { axes: vec![axis as i64 + 1], keepdims: false }, &[terms])
}
