//! Layouts that are worth costing for a tensor.
//!
//! A map is cheap when its results lie where their sources lie, since few diagonals then hold all of its products. So an
//! axis that a map carries along keeps the digits that it has in the source. The others, such as channels and features,
//! are free. They take a plane each, or are multiplexed into the gaps that strides have left in it (Lee et al., ICML 2022),
//! and go across tiles where the slots run out. Features across tiles alone are MOAI's column packing.

use ringfold_dialects::tiles::{Axis, Digit, Layout, LayoutSpec, Loop, Nest, Place, Span};

/// A layout may spread over this many times the slots that its elements need, or else over one ciphertext.
const MOST_SPREAD: usize = 16;
/// An axis is cut where that leaves no padding only if its part in the slots is at least this share of it.
const LEAST_EXACT_SHARE: usize = 8;

/// A digit that has its place, or the radix of one that needs a place.
#[derive(Clone, Copy)]
enum Piece {
    Kept(Digit),
    Free(usize),
}

/// The length of each axis, and its pieces from the most significant.
#[derive(Clone)]
struct Draft(Vec<(usize, Vec<Piece>)>);

/// Where free digits may go.
#[derive(Clone, Copy)]
struct Filling {
    /// Whether they use the gaps between kept digits, and whether kept digits then leave the tiles for what room is left.
    multiplexes: bool,
    /// Whether an axis is cut where that leaves no padding.
    is_exact: bool,
}

/// The layout of `spec`, with its tiles numbered in the order of its digits.
pub(super) fn numbered(mut spec: LayoutSpec) -> Option<Layout> {
    let mut tiles = 1_isize;
    for (index, axis) in spec.axes.iter_mut().enumerate().rev() {
        let modulus = spec.skew.filter(|skew| skew.axis == index).map_or(1, |skew| skew.modulus);
        let mut rest = axis.length.next_multiple_of(modulus);
        for digit in axis.digits.iter_mut().rev() {
            digit.extent = digit.extent.min(rest);
            rest = rest.div_ceil(digit.extent);
            if digit.across {
                (digit.stride, tiles) = (tiles, tiles.checked_mul(digit.extent as isize)?);
            }
        }
    }
    spec.build().ok()
}

/// How far `digits` reach below the first element's slot, and the slots from the lowest to the highest.
fn reach(digits: impl Iterator<Item = Digit>) -> (usize, usize) {
    digits.filter(|digit| !digit.across).fold((0, 1), |(below, all), digit| {
        let own = (digit.extent - 1) * digit.stride.unsigned_abs();
        (below + if digit.stride < 0 { own } else { 0 }, all + own)
    })
}

/// Takes places for `need` values from `gaps`. What does not fit goes across tiles.
fn allot(mut need: usize, gaps: &mut [Digit], must_divide: bool, is_exact: bool) -> Vec<Piece> {
    let mut digits = Vec::new();
    let whole = 1 << need.trailing_zeros();
    let mut limit = if is_exact && LEAST_EXACT_SHARE * whole >= need { whole } else { usize::MAX };
    for gap in gaps {
        let room = gap.extent.min(limit);
        let extent = match need <= room {
            true => need,
            false if must_divide => room.min(1 << need.trailing_zeros()),
            false => room,
        };
        let taken = extent.next_power_of_two();
        digits.push(Digit { extent, ..*gap });
        (gap.extent, gap.stride) = (gap.extent / taken, gap.stride * taken as isize);
        (need, limit) =
            (need.div_ceil(extent), if limit == usize::MAX { limit } else { limit / taken });
    }
    digits.push(Digit { extent: need, stride: 1, across: true });
    digits.into_iter().rev().filter(|digit| digit.extent > 1).map(Piece::Kept).collect()
}

impl Draft {
    fn free(shape: &[usize]) -> Self {
        Self(shape.iter().map(|&length| (length, vec![Piece::Free(length)])).collect())
    }

    fn kept(&self) -> impl Iterator<Item = Digit> {
        self.0.iter().flat_map(|axis| &axis.1).filter_map(|piece| match *piece {
            Piece::Kept(digit) => Some(digit),
            Piece::Free(_) => None,
        })
    }

    /// The runs of slots that no kept digit moves along, from the shortest stride up.
    fn gaps(&self, multiplexes: bool, slots: usize) -> Vec<Digit> {
        let mut kept =
            Vec::from_iter(self.kept().filter(|digit| !digit.across && digit.extent > 1));
        kept.sort_by_key(|digit| digit.stride.unsigned_abs());
        let (mut gaps, mut taken) = (Vec::new(), 1);
        for digit in kept.iter().filter(|_| multiplexes) {
            let stride = digit.stride.unsigned_abs();
            let extent = 1 << (stride / taken).max(1).ilog2();
            gaps.push(Digit { extent, stride: (stride / extent) as isize, across: false });
            taken = stride * digit.extent;
        }
        let plane = reach(kept.into_iter().chain(gaps.clone())).1.next_power_of_two();
        gaps.push(Digit { extent: (slots / plane).max(1), stride: plane as isize, across: false });
        gaps
    }

    fn filled(mut self, filling: Filling, slots: usize) -> Option<Layout> {
        let mut gaps = self.gaps(filling.multiplexes, slots);
        let mut fill = |pieces: &mut Vec<Piece>, need: &dyn Fn(Piece) -> Option<usize>| {
            for at in (0..pieces.len()).rev() {
                if let Some(need) = need(pieces[at]) {
                    pieces.splice(at..=at, allot(need, &mut gaps, at > 0, filling.is_exact));
                }
            }
        };
        let is_carried =
            Vec::from_iter(self.0.iter().map(|axis| matches!(axis.1[..], [Piece::Kept(_), ..])));
        for (_, pieces) in self.0.iter_mut().rev() {
            fill(pieces, &|piece| if let Piece::Free(need) = piece { Some(need) } else { None });
        }
        for ((_, pieces), _) in
            self.0.iter_mut().zip(is_carried).filter(|it| it.1 && filling.multiplexes)
        {
            fill(pieces, &|piece| match piece {
                Piece::Kept(digit) if digit.across => Some(digit.extent),
                _ => None,
            });
        }
        let (offset, all) = reach(self.kept());
        self.layout(all.next_power_of_two(), offset, slots)
    }

    /// The layout, if no piece is free and it is not spread too thin.
    fn layout(&self, period: usize, offset: usize, slots: usize) -> Option<Layout> {
        let digit =
            |piece: &Piece| if let Piece::Kept(digit) = *piece { Some(digit) } else { None };
        let axis = |(length, pieces): &(usize, Vec<Piece>)| {
            Some(Axis { length: *length, digits: pieces.iter().map(digit).collect::<Option<_>>()? })
        };
        let axes = self.0.iter().filter(|axis| axis.0 > 1).map(axis).collect::<Option<_>>()?;
        let layout = numbered(LayoutSpec { axes, period, offset, ..LayoutSpec::default() })?;
        let is_dense = layout.tiles() * period <= slots.max(MOST_SPREAD * layout.elements());
        (period <= slots && is_dense).then_some(layout)
    }

    fn all_filled(&self, multiplexing: &[bool], slots: usize) -> Vec<Layout> {
        let fillings = multiplexing.iter().flat_map(|&multiplexes| {
            [false, true].map(|is_exact| Filling { multiplexes, is_exact })
        });
        let mut layouts =
            Vec::from_iter(fillings.map(|filling| self.clone().filled(filling, slots)));
        // Padding costs nothing while one tile holds it all, unless that makes a long vector of a short one.
        for pair in layouts.chunks_mut(2) {
            if pair[0]
                .as_ref()
                .is_some_and(|padded| padded.tiles() == 1 && padded.spec().axes.len() > 1)
            {
                pair[1] = None;
            }
        }
        layouts.into_iter().flatten().collect()
    }
}

/// Layouts that suit a tensor of `shape` whatever produces it: in order, with its last axes padded, and with every row in
/// each tile.
pub(super) fn fresh(shape: &[usize], slots: usize) -> Vec<Layout> {
    let shape = Vec::from_iter(shape.iter().copied().filter(|&length| length > 1));
    let elements = shape.iter().product();
    let mut layouts = Vec::from_iter(Layout::row_major(elements, slots));
    for inner in [2, 1].into_iter().filter(|&axes| axes < shape.len()) {
        let image: usize = shape[shape.len() - inner..].iter().product();
        layouts.extend(Draft::free(&[elements / image, image]).all_filled(&[false], slots));
    }
    layouts.extend(Draft::free(&shape).all_filled(&[false], slots));
    if let [.., rows, columns] = shape[..]
        && elements > slots
    {
        let mut draft = Draft::free(&shape);
        let stride = (slots / rows.next_power_of_two()).clamp(1, columns.next_power_of_two());
        let within = Digit { extent: rows.min(slots), stride: stride as isize, across: false };
        let across = Digit { extent: rows.div_ceil(slots), stride: 1, across: true };
        draft.0[shape.len() - 2].1 = [across, within].map(Piece::Kept).into();
        layouts.extend(draft.all_filled(&[true], slots));
    }
    layouts
}

/// Layouts for the result of `nest` applied to a tensor in `source`.
pub(super) fn following(nest: &Nest, source: &Layout, slots: usize) -> Vec<Layout> {
    let Some(source) = numbered(LayoutSpec { skew: None, ..source.spec().clone() }) else {
        return Vec::new();
    };
    let mut axes = Vec::from_iter(
        nest.loops.iter().flat_map(|own| own.outs.iter().map(move |&out| (out, own))),
    );
    axes.sort_by_key(|(out, _)| std::cmp::Reverse(out.stride));
    let pieces = |(out, own): (Span, &Loop)| {
        (out.extent, carried(own, out, &source).unwrap_or_else(|| vec![Piece::Free(out.extent)]))
    };
    let draft = Draft(axes.into_iter().map(pieces).collect());
    // With each result in the slot of its first source, a slice or a transposition costs nothing.
    let first =
        nest.loops.iter().map(|own| Some(own.terms.first()?.from as usize)).sum::<Option<usize>>();
    let in_place = first
        .and_then(|first| draft.layout(source.period(), source.place(first).slot as usize, slots));
    in_place.into_iter().chain(draft.all_filled(&[false, true], slots)).collect()
}

/// The pieces of the axis `out` of the loop `own`, if its sources move along with it.
fn carried(own: &Loop, out: Span, source: &Layout) -> Option<Vec<Piece>> {
    let (step, finer) = match (&own.outs[..], &own.ins[..]) {
        ([_], &[from])
            if out.extent + 1 >= 2 * from.extent && own.terms.len() < out.extent * from.extent =>
        {
            (from.stride as isize, (out.extent + from.extent / 2) / from.extent)
        }
        _ => (step_in_the_middle(own, out)?, 1),
    };
    let distance = step.unsigned_abs();
    let from = own.ins.iter().find(|span| (span.stride..span.end()).contains(&distance))?;
    let needed = out.extent.div_ceil(finer);
    let count = needed.min((from.end() - from.stride) / distance + 1);
    let at =
        |index: usize| source.place(distance * if step < 0 { count - 1 - index } else { index });
    let (mut digits, mut unit) = (Vec::new(), 1);
    while unit < count {
        let Place { tile, slot } = at(unit).from(at(0));
        let is_even = |&it: &usize| {
            at(it * unit).from(at(0))
                == Place { tile: tile.wrapping_mul(it as u32), slot: slot.wrapping_mul(it as u32) }
        };
        let extent = 2 + (2..count.div_ceil(unit)).take_while(is_even).count();
        (tile == 0 || slot == 0).then_some(())?;
        digits.insert(0, Digit { extent, stride: slot as i32 as isize, across: tile != 0 });
        unit *= extent;
    }
    let top = digits.first_mut()?;
    top.extent = needed.div_ceil(unit / top.extent);
    Some(
        digits
            .into_iter()
            .map(Piece::Kept)
            .chain((finer > 1).then_some(Piece::Free(finer)))
            .collect(),
    )
}

/// How far the sources of `own` move when the index along `out` grows by one, if they all move alike, or those at one end
/// move by a row, as under a triangular mask.
fn step_in_the_middle(own: &Loop, out: Span) -> Option<isize> {
    let middle: usize = own.outs.iter().map(|span| (span.extent - 1) / 2 * span.stride).sum();
    let ends = |row: usize| {
        let terms = own.terms[own.terms.partition_point(|term| (term.out as usize) < row)..].iter();
        let sources =
            terms.take_while(|term| term.out as usize == row).map(|term| term.from as isize);
        sources.clone().min().zip(sources.max())
    };
    let (here, next) = (ends(middle)?, ends(middle + out.stride)?);
    let steps = [next.0 - here.0, next.1 - here.1];
    let is_a_row = |&step: &isize| own.ins.iter().any(|span| span.stride as isize == step);
    steps.into_iter().find(|step| steps[0] == steps[1] || own.ins.len() > 1 && is_a_row(step))
}
