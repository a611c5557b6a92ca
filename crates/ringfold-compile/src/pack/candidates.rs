//! Layouts that are worth costing for the result of a linear map.
//!
//! A map is cheap when its results lie where their sources lie, since few diagonals then hold all of its entries.
//! These layouts are read off the matrix itself, so they serve convolutions, pools, slices and transpositions alike.

use super::{Layout, Sparse};

/// A layout may spread over this many times the slots that its elements need, or else over one ciphertext.
const MOST_SPREAD: usize = 16;

/// Layouts that suit a tensor of `shape` whatever produces it: in order, and with each image starting a power of two
/// after the last.
pub(super) fn fresh(shape: &[usize], slots: usize) -> Vec<Layout> {
    let elements = shape.iter().product();
    let mut layouts = vec![Layout::row_major(elements, slots)];
    for inner_axes in [2, 1].into_iter().filter(|&axes| axes < shape.len()) {
        let image: usize = shape[shape.len() - inner_axes..].iter().product();
        let positions = (0..elements)
            .map(|element| element / image * image.next_power_of_two() + element % image);
        layouts.extend(fitted(positions, slots));
    }
    layouts
}

/// Layouts for the result, of `shape`, of `map` applied to a tensor in `source`.
pub(super) fn following(
    map: &Sparse,
    shape: &[usize],
    source: &Layout,
    slots: usize,
) -> Vec<Layout> {
    let mut layouts = Vec::from_iter(in_place(map, source));
    let mut steps = axis_steps(map, shape, source);
    layouts.extend(anchored(shape, &steps, slots));
    // Channels that share a plane have no even step, so try the image axes alone as well.
    let channel_axes = shape.len().saturating_sub(2);
    if steps[..channel_axes].iter().any(|&step| step != 0) {
        steps[..channel_axes].fill(0);
        layouts.extend(anchored(shape, &steps, slots));
    }
    layouts
}

/// Each result in the slot of its first source. A slice or a transposition then costs nothing.
fn in_place(map: &Sparse, source: &Layout) -> Option<Layout> {
    let position = |row| Some(source.positions()[*map.row_columns(row).first()? as usize]);
    Layout::new((0..map.height()).map(position).collect::<Option<_>>()?, source.period())
}

/// How far the sources move when the result's index grows by one along each axis, seen from the middle of the tensor.
/// It is 0 where they stay, or do not move together.
fn axis_steps(map: &Sparse, shape: &[usize], source: &Layout) -> Vec<i64> {
    let strides: Vec<usize> =
        (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect();
    let middle: usize =
        shape.iter().zip(&strides).map(|(size, stride)| (size - 1) / 2 * stride).sum();
    let ends = |row| {
        let position = |column: &u32| i64::from(source.positions()[*column as usize]);
        map.row_columns(row).first().map(position).zip(map.row_columns(row).last().map(position))
    };
    let step = |(&size, &stride): (&usize, &usize)| {
        let (here, next) = (ends(middle)?, (size > 1).then(|| ends(middle + stride))??);
        (next.0 - here.0 == next.1 - here.1).then_some(next.0 - here.0)
    };
    shape.iter().zip(&strides).map(|axis| step(axis).unwrap_or(0)).collect()
}

/// Axes with a step keep it, and span a plane; the others are channels. The channels take a plane each, or are
/// multiplexed into the gaps that a stride has left in it.
fn anchored(shape: &[usize], steps: &[i64], slots: usize) -> Vec<Layout> {
    if steps.iter().all(|&step| step == 0) {
        return Vec::new();
    }
    // For each element, its channel and its place in the plane.
    let mut places = vec![(0, 0)];
    for (&size, &step) in shape.iter().zip(steps) {
        let along = move |(channel, place): (usize, usize), index: usize| match step {
            0 => (channel * size + index, place),
            1.. => (channel, place + index * step as usize),
            _ => (channel, place + (size - 1 - index) * step.unsigned_abs() as usize),
        };
        places = places
            .into_iter()
            .flat_map(|outer| (0..size).map(move |index| along(outer, index)))
            .collect();
    }
    let image: Vec<usize> =
        places.iter().filter(|place| place.0 == 0).map(|place| place.1).collect();
    let extent = image.iter().max().map_or(1, |last| last + 1);
    let plane = extent.next_power_of_two();
    if plane > slots.max(MOST_SPREAD * places.len()) {
        return Vec::new();
    }
    let channels = (places.len() / image.len()).next_power_of_two();
    let mut taken = vec![false; plane];
    let mut offsets = Vec::new();
    for offset in 0..=plane - extent {
        if offsets.len() < channels && image.iter().all(|place| !taken[place + offset]) {
            image.iter().for_each(|place| taken[place + offset] = true);
            offsets.push(offset);
        }
    }
    let mut sharings = vec![1, 1 << offsets.len().ilog2()];
    sharings.dedup();
    let layout = |sharing: usize| {
        let position = |&(channel, place): &(usize, usize)| {
            channel / sharing * plane + offsets[channel % sharing] + place
        };
        fitted(places.iter().map(position), slots)
    };
    sharings.into_iter().filter_map(layout).collect()
}

/// The layout with these positions and the least period, unless it is spread too thin.
fn fitted(positions: impl ExactSizeIterator<Item = usize> + Clone, slots: usize) -> Option<Layout> {
    let extent = positions.clone().max()? + 1;
    if extent > slots.max(MOST_SPREAD * positions.len()) {
        return None;
    }
    Layout::new(
        positions.map(|position| position as u32).collect(),
        extent.next_power_of_two().min(slots),
    )
}
