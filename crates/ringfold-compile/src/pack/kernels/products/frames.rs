//! The ways to lay out two batches of secret matrices so that their products are slot by slot.
//!
//! A frame gives fields of a slot's index to the axes of the product, and the rest of each axis goes across tiles. An
//! operand that lacks an axis is replicated along its field.
//!
//! In a diagonal frame the highest field, along which a rotation is cyclic, serves two axes, as in THOR (Moon et al., CCS
//! 2025) and in Jiang, Kim, Lauter and Song (CCS 2018). Each rotation of one operand then meets one diagonal:
//!
//! - of the result, `C[i, i + d] = sum_k A[i, k] B[k, i + d]`, which suits the scores of attention;
//! - of the other operand, `C[i, j] = sum_d A[i, i + d] B[i + d, j]`, which takes those scores as they are.

use std::rc::Rc;

use ringfold_dialects::tiles::{Axis, Digit, Layout, LayoutSpec, Skew};

use crate::pack::kernels::Counts;
use crate::pack::layouts::numbered;
use crate::pack::relative;

/// The positions of the axes in an index of the product.
pub(super) const BATCH: usize = 0;
pub(super) const ROW: usize = 1;
pub(super) const INNER: usize = 2;
pub(super) const COLUMN: usize = 3;
/// The axes of the two operands, and of the products before their sum along the inner field.
pub(super) const AXES: [&[usize]; 3] =
    [&[BATCH, ROW, INNER], &[BATCH, INNER, COLUMN], &[BATCH, ROW, COLUMN, INNER]];

/// So many frames of each form are kept.
const KEPT: usize = 3;
/// No change of layout is likely to cost this many times what the best frame does.
const HOPELESS: f64 = 4.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// Nothing rotates.
    Aligned,
    /// The result is skewed.
    ByResult,
    /// The operand at this position is skewed.
    ByOperand(usize),
}

pub(super) struct Frame {
    pub(super) form: Form,
    /// The batch, the rows, the inner length and the columns.
    pub(super) sizes: [usize; 4],
    /// For each axis, how many of its indices one tile or one round of diagonals covers.
    pub(super) covered: [usize; 4],
    /// The layouts of [`AXES`].
    pub(super) layouts: [Rc<Layout>; 3],
    /// The number of diagonals, and how many of them are baby steps.
    pub(super) diagonals: usize,
    pub(super) babies: usize,
    /// Of the products alone, in rotations.
    pub(super) cost: f64,
    pub(super) counts: Counts,
    /// A layout for the result that keeps its diagonals, if it gives diagonals.
    pub(super) compact: Option<Layout>,
}

/// Axes from the highest field down, each with the size of its field.
type Fields = Vec<(usize, usize)>;

/// The layout of a tensor with `axes`, in which the first of `skew` is stored by diagonals along the second.
fn layout(
    sizes: [usize; 4],
    axes: &[usize],
    fields: &[(usize, usize)],
    skew: Option<[usize; 3]>,
) -> Option<Layout> {
    let is_held = |field: &(usize, usize)| field.1 > 1 && axes.contains(&field.0);
    let fields = &fields[fields.iter().position(is_held).unwrap_or(fields.len())..];
    let stride = |at: usize| fields[at + 1..].iter().map(|field| field.1).product::<usize>();
    let axis = |&axis: &usize| {
        let mut digits = vec![Digit { extent: usize::MAX, stride: 1, across: true }];
        let own = fields.iter().position(|field| field.0 == axis);
        digits.extend(own.map(|at| Digit {
            extent: fields[at].1,
            stride: stride(at) as isize,
            across: false,
        }));
        Axis { length: sizes[axis], digits }
    };
    let copies = (0..fields.len())
        .filter(|&at| !axes.contains(&fields[at].0))
        .map(|at| (fields[at].1 - 1) * stride(at));
    let position = |axis| axes.iter().position(|&own| own == axis).unwrap_or(0);
    numbered(LayoutSpec {
        axes: axes.iter().map(axis).collect(),
        period: fields.iter().map(|field| field.1).product(),
        offset: 0,
        copies: copies.sum(),
        skew: skew.map(|[axis, by, modulus]| Skew {
            axis: position(axis),
            by: position(by),
            modulus,
        }),
    })
}

impl Form {
    /// The axis along which diagonals run, the axis that is skewed, and the one that takes the lowest field.
    pub(super) fn axes(self) -> [usize; 3] {
        match self {
            Self::Aligned | Self::ByResult => [ROW, COLUMN, INNER],
            Self::ByOperand(0) => [ROW, INNER, COLUMN],
            Self::ByOperand(_) => [COLUMN, INNER, ROW],
        }
    }

    /// The position of the operand that takes the baby steps.
    pub(super) fn stepping(self) -> usize {
        usize::from(self != Self::ByOperand(1))
    }
}

impl Frame {
    fn new(form: Form, sizes: [usize; 4], fields: Fields) -> Option<Self> {
        let mut covered = [1; 4];
        fields.iter().for_each(|&(axis, size)| covered[axis] = size);
        let ([along, skewed, _], stepping) = (form.axes(), form.stepping());
        let diagonals = if form == Form::Aligned { 1 } else { covered[along] };
        let (mut skews, mut own) = ([None; 3], [(); 3].map(|()| fields.clone()));
        if form != Form::Aligned {
            covered[skewed] = diagonals;
            own[stepping][0].0 = skewed;
            skews[if let Form::ByOperand(at) = form { at } else { 2 }] =
                Some([skewed, along, diagonals]);
        }
        let mut summed = sizes;
        summed[INNER] = if matches!(form, Form::ByOperand(_)) { 1 } else { covered[INNER] };
        let layout_of = |at: usize| {
            layout([sizes, sizes, summed][at], AXES[at], &own[at], skews[at]).map(Rc::new)
        };
        let layouts = [layout_of(0)?, layout_of(1)?, layout_of(2)?];
        // Diagonals take the place of the inner field once that is summed.
        let compact = (form == Form::ByResult).then(|| {
            let fields = Vec::from_iter(
                fields
                    .iter()
                    .map(|&(axis, size)| (if axis == INNER { COLUMN } else { axis }, size)),
            );
            layout(sizes, &AXES[2][..3], &fields, skews[2])
        });

        let products =
            diagonals * (0..4).map(|axis| sizes[axis].div_ceil(covered[axis])).product::<usize>();
        let (small, large, sums) =
            (layouts[stepping].tiles(), layouts[1 - stepping].tiles(), layouts[2].tiles());
        let with_babies = |babies: usize| {
            let giants = diagonals / babies;
            let (rolls, relinearized) = match form {
                Form::ByOperand(_) => (large - large / giants + (giants - 1) * sums, giants * sums),
                _ => ((giants - 1) * large + sums - sums / giants, sums),
            };
            let (rolls, keys) =
                (rolls + (babies - 1) * small, usize::from(babies > 1) + 2 * (giants - 1));
            let cost = rolls as f64
                + keys as f64 * (relative::KEYED_ROTATION - 1.0)
                + relinearized as f64 * (1.0 + relative::RESCALE)
                + products as f64 * relative::SECRET_PRODUCT;
            (cost, babies, Counts { diagonals: 0, rolls, products })
        };
        let splits = (0..=diagonals.ilog2()).map(|bits| with_babies(1 << bits));
        let (cost, babies, counts) = splits.min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(Self {
            form,
            sizes,
            covered,
            layouts,
            diagonals,
            babies,
            cost,
            counts,
            compact: compact.flatten(),
        })
    }

    /// Its cost with about what replicating inner values and summing the inner field will add.
    pub(super) fn likely_cost(&self) -> f64 {
        let spread = |tiles: usize, size: usize| {
            tiles as f64 * f64::from(size.ilog2()).min(2.0 * relative::PRODUCT * size as f64)
        };
        let copies =
            |layout: &Rc<Layout>| spread(layout.tiles(), 1 << layout.spec().copies.count_ones());
        let summed = spread(self.layouts[2].tiles(), self.layouts[2].spec().axes[3].length);
        self.cost + summed + self.layouts[..2].iter().map(copies).sum::<f64>()
    }
}

/// The most promising frames of each form for a product of `sizes`, in tiles of at most `slots`.
pub(super) fn frames(sizes: [usize; 4], slots: usize) -> Vec<Frame> {
    // Fields for `axes` in turn, each as large as its axis and the `room` allow.
    let shared = |axes: &[usize], mut room: usize| {
        let mut fields = [1; 4];
        for &axis in axes {
            fields[axis] = sizes[axis].next_power_of_two().min(room);
            room /= fields[axis];
        }
        fields
    };
    let mut aligned = Vec::new();
    for turns in [
        [BATCH, ROW, COLUMN, INNER],
        [BATCH, COLUMN, ROW, INNER],
        [BATCH, ROW, INNER, COLUMN],
        [BATCH, COLUMN, INNER, ROW],
        [INNER, BATCH, ROW, COLUMN],
    ] {
        let fields = shared(&turns, slots);
        for order in
            [[INNER, BATCH, ROW, COLUMN], [BATCH, ROW, COLUMN, INNER], [BATCH, COLUMN, ROW, INNER]]
        {
            aligned.extend(Frame::new(
                Form::Aligned,
                sizes,
                order.map(|axis| (axis, fields[axis])).into(),
            ));
        }
    }
    let diagonal = [Form::ByResult, Form::ByOperand(0), Form::ByOperand(1)].map(|form| {
        let [along, skewed, low] = form.axes();
        let (least, most) = (
            sizes[along].min(sizes[skewed]).next_power_of_two(),
            sizes[along].max(sizes[skewed]).next_power_of_two(),
        );
        let mut frames = Vec::new();
        for top in [least / 2, least, most]
            .map(|top| top.min(slots))
            .into_iter()
            .filter(|&top| top > 1 && least > 1)
        {
            for batch in (0..=shared(&[BATCH], slots / top)[BATCH].ilog2()).map(|bits| 1 << bits) {
                let fields = vec![
                    (along, top),
                    (BATCH, batch),
                    (low, shared(&[low], slots / top / batch)[low]),
                ];
                frames.extend(Frame::new(form, sizes, fields));
            }
        }
        frames
    });
    let mut kept = Vec::<Frame>::new();
    for mut frames in [aligned].into_iter().chain(diagonal) {
        frames.sort_by(|a, b| a.likely_cost().total_cmp(&b.likely_cost()));
        // Operands that the client lays out cost nothing to replicate.
        let barest = frames.iter().map(|frame| frame.cost).fold(f64::INFINITY, f64::min);
        let start = kept.len();
        for frame in frames {
            let lacks_barest =
                frame.cost == barest && kept[start..].iter().all(|it| it.cost > barest);
            if (kept.len() - start < KEPT || lacks_barest)
                && kept.iter().all(|it| it.layouts != frame.layouts)
            {
                kept.push(frame);
            }
        }
    }
    kept.sort_by(|a, b| a.likely_cost().total_cmp(&b.likely_cost()));
    let least = kept.first().map_or(0.0, Frame::likely_cost);
    kept.retain(|frame| frame.cost <= HOPELESS * least);
    kept
}
