//! `ringfold_tiles`: tensors that lie in several ciphertexts, and public values that are laid out to meet them.
//!
//! While a program is planned, all the tiles of a tensor are one value: a batch, on which slot-level operations work
//! tile by tile. `combine` and `combine_products` are the only operations that move whole tiles, and a linear transform
//! by [`Diagonals`] is the only other that mixes them. `split-tiles` then gives each tile a value of its own.

mod diagonals;
mod evaluate;
mod layout;
mod nest;
mod placement;
mod stored;

use ringfold_ir::{Dialect, ErrorKind, NewOp, OpRef, Result, Tensor, Value};

pub use self::diagonals::{Diagonals, Picked};
pub use self::evaluate::{Coefficients, Weights};
pub use self::layout::{Axis, Digit, Layout, LayoutSpec, PADDING, Place, Skew};
pub use self::nest::{Loop, MOST_JOINED, Nest, Span, Term};
pub use self::placement::{Block, Placement};
pub use self::stored::{Elements, Storage, StoredTensor};
use crate::Expect::{Encrypted, Public};
use crate::define::{define, ensure, many, names, one};

names! {
    DIALECT = "ringfold_tiles";
    LAY_OUT = "ringfold_tiles.lay_out";
    DIAGONALS = "ringfold_tiles.diagonals";
    PICK = "ringfold_tiles.pick";
    COMBINE = "ringfold_tiles.combine";
    COMBINE_PRODUCTS = "ringfold_tiles.combine_products";
}

/// The attributes.
pub mod attr {
    crate::attribute::attributes! {
        /// The layout of the result.
        TARGET: String = "target";
        /// The layout of the secret that the diagonals multiply.
        SOURCE: String = "source";
        /// The loops of a linear map.
        LOOPS: String = "loops";
        /// What every element is multiplied by; 1 where absent.
        FACTOR: f64 = "factor";
        /// The samples that share a ciphertext, for each of which a slot is repeated; 1 where absent.
        LANES: usize = "lanes";
        /// The shape that the operand is broadcast to.
        SHAPE: Vec<usize> = "shape";
        /// What the padding holds; 0 where absent.
        FILL: f64 = "fill";
        /// The one tile that is wanted; all where absent.
        TILE: usize = "tile";
        /// The rows that are wanted, with -1 for one of zeros.
        ROWS: Vec<i64> = "rows";
        /// The tiles that are added, or multiplied in pairs and added, numbered on through all operands.
        TERMS: Vec<usize> = "terms";
        /// How many of those numbers belong to each tile of the result.
        COUNTS: Vec<usize> = "counts";
    }
}

/// The most samples in one ciphertext.
const MOST_LANES: usize = 1 << 16;

/// The lanes of `op`.
pub(crate) fn lanes(op: OpRef<'_>) -> Result<usize> {
    let lanes = attr::LANES.get(op)?.unwrap_or(1);
    ensure(op, lanes.is_power_of_two() && lanes <= MOST_LANES, || {
        format!("lanes must be a power of two up to {MOST_LANES}, not {lanes}")
    })?;
    Ok(lanes)
}

/// The slots of `tiles` tiles as one value. A single tile is a vector.
pub(crate) fn batch(tiles: usize, slots: Vec<f64>) -> Tensor {
    let shape = [tiles, slots.len() / tiles];
    Tensor::from_shape_vec(&shape[usize::from(tiles == 1)..], slots).expect("the tiles fill it")
}

fn with_lanes(op: NewOp, lanes: usize) -> NewOp {
    if lanes == 1 { op } else { attr::LANES.on(op, lanes) }
}

/// The tiles of `value`, broadcast to `shape`, in `layout`.
pub fn lay_out(value: Value, shape: &[usize], layout: &Layout, lanes: usize) -> NewOp {
    let op = attr::SHAPE.on(NewOp::new(LAY_OUT).operands([value]), shape.to_vec());
    with_lanes(attr::TARGET.on(op, layout.to_string()), lanes)
}

/// The diagonals of the map with these `loops`, whose weights and tables are the `operands`.
pub fn diagonals(
    operands: &[Value],
    loops: String,
    [source, target]: [&Layout; 2],
    lanes: usize,
) -> NewOp {
    let op = attr::LOOPS.on(NewOp::new(DIAGONALS).operands(operands.to_vec()), loops);
    with_lanes(attr::TARGET.on(attr::SOURCE.on(op, source.to_string()), target.to_string()), lanes)
}

/// These `rows` of a table of diagonals.
pub fn pick(table: Value, rows: Vec<i64>) -> NewOp {
    attr::ROWS.on(NewOp::new(PICK).operands([table]), rows)
}

/// The batch with a tile for each of `rows`: the sum of the tiles of `values` that it lists.
pub fn combine(values: &[Value], rows: &[Vec<usize>]) -> NewOp {
    with_rows(NewOp::new(COMBINE).operands(values.to_vec()), rows)
}

/// As [`combine`], where each row lists pairs of tiles whose products it sums.
pub fn combine_products(values: &[Value], rows: &[Vec<usize>]) -> NewOp {
    with_rows(NewOp::new(COMBINE_PRODUCTS).operands(values.to_vec()), rows)
}

fn with_rows(op: NewOp, rows: &[Vec<usize>]) -> NewOp {
    attr::COUNTS.on(attr::TERMS.on(op, rows.concat()), rows.iter().map(Vec::len).collect())
}

/// Whether `op` is a `combine` or a `combine_products`.
pub fn combines(op: OpRef<'_>) -> bool {
    [COMBINE, COMBINE_PRODUCTS].contains(&op.name())
}

/// Whether some value of `program` is a batch of tiles, so that it must be split before it can run.
pub fn has_batches(program: &ringfold_ir::Program) -> bool {
    let is_transform = |op: OpRef<'_>| {
        [crate::logical::LINEAR_TRANSFORM, crate::ckks::LINEAR_TRANSFORM].contains(&op.name())
    };
    program.walk().any(|op| {
        combines(op) || is_transform(op) && op.attr(crate::logical::attr::TILES.name()).is_some()
    })
}

/// The rows of a `combine` or a `combine_products`.
pub fn rows(op: OpRef<'_>) -> Result<Vec<Vec<usize>>> {
    let (terms, counts) = (attr::TERMS.require(op)?, attr::COUNTS.require(op)?);
    let (mut rest, each) = (&terms[..], if op.name() == COMBINE_PRODUCTS { 2 } else { 1 });
    let row = |&count: &usize| {
        rest.split_off(..count)
            .filter(|_| count > 0 && count.is_multiple_of(each))
            .map(<[usize]>::to_vec)
    };
    let rows = counts.iter().map(row).collect::<Option<Vec<_>>>();
    rows.filter(|rows| !rows.is_empty() && rest.is_empty()).ok_or_else(|| {
        op.error(
            ErrorKind::Structure,
            "needs one row or more, whose counts divide its terms among them",
        )
    })
}

pub(crate) fn dialect() -> Dialect {
    let lay_out = define(LAY_OUT, "layout", "A public tensor, broadcast and laid out in tiles.")
        .takes(&[one("value", Public)])
        .needs(attr::SHAPE)
        .needs(attr::TARGET)
        .allows(attr::LANES)
        .allows(attr::FACTOR)
        .allows(attr::FILL)
        .allows(attr::TILE);
    let summary =
        "The diagonals of a `linear_nest` between two layouts, each made when it is read.";
    let diagonals = define(DIAGONALS, "layout", summary)
        .takes(&[one("weights", Public), many("tables", Public)])
        .needs(attr::LOOPS)
        .needs(attr::SOURCE)
        .needs(attr::TARGET)
        .allows(attr::LANES)
        .allows(attr::FACTOR);
    let pick = define(PICK, "layout", "Some rows of a table of diagonals.")
        .takes(&[one("diagonals", Public)])
        .needs(attr::ROWS);
    let combining = [
        (COMBINE, "A batch, each tile of which is a sum of tiles of the operands."),
        (COMBINE_PRODUCTS, "A batch, each tile of which is a sum of products of two tiles."),
    ];
    let combining = combining.map(|(name, summary)| {
        define(name, "arithmetic", summary)
            .takes(&[one("first", Encrypted), many("others", Encrypted)])
            .gives(Encrypted)
            .needs(attr::TERMS)
            .needs(attr::COUNTS)
            .validator(|op| rows(op).map(drop))
    });
    let public = [lay_out, diagonals, pick].map(|spec| spec.gives(Public));
    Dialect::new(DIALECT).with_operations(public.into_iter().chain(combining).map(|it| it.finish()))
}
