//! Operators that change an image's resolution. Each axis is resampled alone.

use ringfold_dialects::tensor::Operation::Interpolate;
use ringfold_ir::Result;

use super::Rule::One;
use super::indexing::take;
use super::{Operator, operator};
use crate::node::{self, Node, required};
use crate::terms::{Term, Terms};
use crate::{invalid, unsupported};

/// The last bears only on cropping, which is refused.
const RESIZE: &[&str] = &[
    "mode",
    "coordinate_transformation_mode",
    "nearest_mode",
    "keep_aspect_ratio_policy",
    "antialias",
    "axes",
    "cubic_coeff_a",
    "exclude_outside",
    "extrapolation_value",
];

pub(super) const OPERATORS: &[Operator] = &[
    operator("Resize", 4, RESIZE, One(resize)),
    operator("Upsample", 2, &["mode", "scales"], One(resize)),
    operator("DepthToSpace", 1, &["blocksize", "mode"], One(|n, t| shuffle(n, t, true))),
    operator("SpaceToDepth", 1, &["blocksize", "mode"], One(|n, t| shuffle(n, t, false))),
];

/// How a place in the result maps to one in the source.
#[derive(Clone, Copy, PartialEq)]
enum Coordinates {
    HalfPixel,
    Symmetric,
    Pytorch,
    Corners,
    Asymmetric,
}

/// One axis that goes from `extent` to `size`, at the scale `stretched / extent`.
#[derive(Clone, Copy)]
struct Stretch {
    extent: f64,
    size: f64,
    stretched: f64,
    /// The scale, where the file gives it. It is a 32-bit float, and so is what is computed from it.
    scale: Option<f32>,
}

impl Stretch {
    /// The place in the source of the result's `index`.
    fn source(&self, index: usize, coordinates: Coordinates) -> f64 {
        let (Self { extent, size, stretched, scale }, index) = (*self, index as f64);
        let unscaled = |x: f64| scale.map_or(x * extent / stretched, |by| (x as f32 / by).into());
        let centred = unscaled(index + 0.5) - 0.5;
        match coordinates {
            Coordinates::Pytorch | Coordinates::Corners if size == 1.0 => 0.0,
            Coordinates::HalfPixel | Coordinates::Pytorch => centred,
            Coordinates::Symmetric => match scale {
                None => centred + extent / 2.0 * (1.0 - size / stretched),
                // Here ONNX Runtime rounds the offset and the sum, but not the quotient.
                Some(by) => {
                    let offset = extent as f32 / 2.0 * (1.0 - size as f32 / stretched as f32);
                    ((f64::from(offset) + (index + 0.5) / f64::from(by) - 0.5) as f32).into()
                }
            },
            Coordinates::Corners => index * (extent - 1.0) / (size - 1.0),
            Coordinates::Asymmetric => unscaled(index),
        }
    }
}

/// How far a place between two pixels may be from their middle and still be a tie, as in ONNX Runtime.
const TIE: f64 = 1e-6;

/// The axes that `node` resizes.
fn stretches(node: &Node<'_>, terms: &Terms) -> Result<Vec<(usize, Stretch)>> {
    let shape = terms.shape(node.input(0)?);
    let given = |index| {
        let input = node.optional(index).filter(|&input| !terms[input].shape.contains(&0));
        input.map(|input| terms.numbers(input).map(<[f64]>::to_vec)).transpose()
    };
    let scales = given(if node.opset >= 11 { 2 } else { 1 })?.or(node.floats("scales")?);
    let (is_size, numbers) = match (given(3)?, scales) {
        (Some(_), Some(_)) => return Err(invalid("it has both scales and sizes")),
        (sizes, scales) => (sizes.is_some(), required(sizes.or(scales), "scales")?),
    };
    let axes = match node.ints("axes")? {
        Some(axes) => node::axes(axes, shape.len())?,
        None => (0..shape.len()).collect(),
    };
    // Before operator set 11, nothing says how to shrink.
    let least = if node.opset >= 11 { f64::MIN_POSITIVE } else { 1.0 };
    if numbers.len() != axes.len() || !numbers.iter().all(|&number| number >= least) {
        return Err(invalid(format!(
            "it needs a scale or size of at least {least:.0} for each axis"
        )));
    }
    type Choose = Option<fn(f64, f64) -> f64>;
    let policies: [(_, Choose); 3] =
        [("stretch", None), ("not_larger", Some(f64::min)), ("not_smaller", Some(f64::max))];
    let ratios = axes.iter().zip(&numbers).map(|(&axis, size)| size / shape[axis] as f64);
    let policy = node.choice("keep_aspect_ratio_policy", "stretch", &policies)?;
    let common = policy.and_then(|choose| ratios.reduce(choose));
    let stretch = |(axis, number): (usize, f64)| {
        let extent = shape[axis] as f64;
        let scale = (!is_size).then_some(number as f32);
        let (stretched, size) = match (scale, common) {
            (Some(scale), _) => {
                let stretched = f64::from(scale * extent as f32);
                (stretched, stretched.floor())
            }
            (None, Some(ratio)) => (ratio * extent, (ratio * extent).round()),
            (None, None) => (number, number),
        };
        (axis, Stretch { extent, size, stretched, scale })
    };
    let mut all: Vec<_> = axes.into_iter().zip(numbers).map(stretch).collect();
    // PyTorch and ONNX Runtime copy an image that keeps its shape, whatever the scales.
    let is_copy = all.iter().all(|(_, stretch)| stretch.size == stretch.extent);
    all.retain(|(_, stretch)| !is_copy && stretch.stretched != stretch.extent);
    Ok(all)
}

fn resize(node: &Node<'_>, terms: &mut Terms) -> Result<Term> {
    use Coordinates::*;
    let coefficient = node.float("cubic_coeff_a")?.unwrap_or(-0.75);
    let modes = [("nearest", None), ("linear", Some(None)), ("cubic", Some(Some(coefficient)))];
    let kernel = node.choice("mode", "nearest", &modes)?;
    let (antialias, exclude_outside) =
        (node.flag("antialias", false)?, node.flag("exclude_outside", false)?);
    let [usual_coordinates, usual_rounding] = if node.opset >= 11 {
        ["half_pixel", "round_prefer_floor"]
    } else {
        ["asymmetric", "floor"]
    };
    let all = [
        ("half_pixel", HalfPixel),
        ("half_pixel_symmetric", Symmetric),
        ("pytorch_half_pixel", Pytorch),
        ("align_corners", Corners),
        ("asymmetric", Asymmetric),
    ];
    let coordinates = node.choice("coordinate_transformation_mode", usual_coordinates, &all)?;
    type Round = fn(f64) -> f64;
    let roundings: [(_, Round); 4] = [
        ("round_prefer_floor", |x| (x - 0.5 - TIE).ceil()),
        ("round_prefer_ceil", |x| (x + 0.5 + TIE).floor()),
        ("floor", f64::floor),
        ("ceil", f64::ceil),
    ];
    let round = node.choice("nearest_mode", usual_rounding, &roundings)?;
    let mut x = node.input(0)?;
    for (axis, stretch) in stretches(node, terms)? {
        if coordinates == Corners && stretch.size != stretch.stretched {
            // ONNX's text and its reference implementation differ here.
            return Err(unsupported("align_corners needs sizes, or scales that give whole ones"));
        }
        let size = terms.afford(&[stretch.size as usize])?;
        let positions = (0..size).map(|index| stretch.source(index, coordinates));
        x = if let Some(cubic) = kernel {
            let (axis, positions) = (axis as i64, positions.collect());
            let stretch =
                if antialias { (stretch.extent / stretch.stretched).max(1.0) } else { 1.0 };
            terms.apply(Interpolate { axis, positions, cubic, stretch, exclude_outside }, &[x])?
        } else {
            let nearest = |place: f64| round(place.min(stretch.extent - 1.0).max(0.0)) as usize;
            take(terms, x, axis, &positions.map(nearest).collect::<Vec<_>>(), &[size])?
        };
    }
    Ok(x)
}

/// Moves channels into square blocks of pixels if `spreads`, and otherwise back.
fn shuffle(node: &Node<'_>, terms: &mut Terms, spreads: bool) -> Result<Term> {
    let (x, block) = (node.input(0)?, required(node.int("blocksize")?, "blocksize")?);
    let shape = terms.shape(x);
    let misfit = || invalid(format!("blocks of {block} do not fit the shape {shape:?}"));
    let (&[batch, channels, rows, columns], Ok(side @ 1..=0xffff)) =
        (&shape[..], usize::try_from(block))
    else {
        return Err(misfit());
    };
    let (depth, rows, columns) = match spreads {
        true => (channels / (side * side), rows, columns),
        false => (channels, rows / side, columns / side),
    };
    // The axes with the blocks in space, and where each of those with the blocks in the channels comes from.
    let spread = [batch, depth, rows, side, columns, side];
    let order =
        node.choice("mode", "DCR", &[("DCR", [0, 3, 5, 1, 2, 4]), ("CRD", [0, 1, 3, 5, 2, 4])])?;
    let wide = [batch, depth, rows * side, columns * side];
    let deep = [batch, depth * side * side, rows, columns];
    if shape != if spreads { deep } else { wide } {
        return Err(misfit());
    }
    let mut back = [0; 6];
    order.iter().enumerate().for_each(|(to, &from)| back[from] = to);
    let (split, moves, joined) = match spreads {
        true => (order.map(|axis| spread[axis]), back, wide),
        false => (spread, order, deep),
    };
    let x = terms.reshape(x, &split)?;
    let x = terms.permute(x, &moves)?;
    terms.reshape(x, &joined)
}
