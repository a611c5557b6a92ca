//! Writes slot-level operations on batches of tiles. A batch of one tile is a plain slot vector.

use ringfold_dialects::logical::{self, Sides};
use ringfold_dialects::tiles::{self, Layout, Placement};
use ringfold_dialects::{Role, State, core};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Builder, ErrorKind, NewOp, Op, OpRef, Result, Value};

use super::PERIOD;
use crate::analyses::linear_forms::Linear;
use crate::emit::bind;

/// The tiles of one secret.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Batch {
    pub(crate) value: Value,
    pub(crate) tiles: usize,
}

/// A cursor before the operation that is being packed.
pub(crate) struct Slots<'a> {
    compilation: &'a mut Compilation,
    before: Op,
    pub(crate) lanes: usize,
}

impl<'a> Slots<'a> {
    pub(crate) fn before(compilation: &'a mut Compilation, before: Op, lanes: usize) -> Self {
        Self { compilation, before, lanes }
    }

    /// The operation that is being packed.
    pub(crate) fn op(&self) -> OpRef<'_> {
        self.compilation.program.op(self.before)
    }

    fn push(&mut self, op: NewOp, role: Role, state: &State) -> Value {
        Builder::before(&mut self.compilation.program, self.before)
            .value(op, logical::value_type(role, state))
    }

    pub(crate) fn secret(&mut self, op: NewOp, tiles: usize) -> Batch {
        Batch { value: self.push(op, Role::Encrypted, &State::default()), tiles }
    }

    pub(crate) fn number(&mut self, number: f64) -> Value {
        self.push(core::constant(number), Role::Message, &State::default())
    }

    /// The public `value`, broadcast to `shape`, in `layout`, with `fill` in the padding.
    pub(crate) fn laid_out(
        &mut self,
        value: Value,
        shape: &[usize],
        layout: &Layout,
        fill: f64,
    ) -> Value {
        let op = tiles::lay_out(value, shape, layout, self.lanes);
        let slots = [layout.tiles(), layout.period() * self.lanes];
        let op = if fill == 0.0 { op } else { tiles::attr::FILL.on(op, fill) };
        self.push(op, Role::Message, &State::shaped(&slots[usize::from(slots[0] == 1)..]))
    }

    /// `number` in the slot of every element of `layout`, and `fill` in the others.
    pub(crate) fn filled(&mut self, number: f64, layout: &Layout, fill: f64) -> Value {
        let number = self.number(number);
        if layout.has_padding() {
            self.laid_out(number, &[layout.elements()], layout, fill)
        } else {
            number
        }
    }

    pub(crate) fn with_public(
        &mut self,
        arithmetic: logical::Arithmetic,
        batch: Batch,
        public: Value,
    ) -> Batch {
        self.secret(
            logical::binary(arithmetic, Sides::EncryptedPublic, batch.value, public),
            batch.tiles,
        )
    }

    /// `batch` times `factor`, with zeros in the padding of `layout`.
    pub(crate) fn masked(&mut self, batch: Batch, factor: f64, layout: &Layout) -> Batch {
        let mask = self.filled(factor, layout, 0.0);
        self.with_public(logical::Arithmetic::Multiply, batch, mask)
    }

    /// The sums of the slots of `batch` that lie `short` apart within its period, if that is `long`.
    pub(crate) fn folded(&mut self, batch: Batch, long: usize, short: usize) -> Batch {
        (short.ilog2()..long.ilog2()).fold(batch, |sum, bit| {
            let moved = self.roll(sum, 1 << bit);
            let op = logical::binary(
                logical::Arithmetic::Add,
                Sides::EncryptedEncrypted,
                sum.value,
                moved.value,
            );
            self.secret(
                if 2 << bit == long { PERIOD.on(op, short * self.lanes) } else { op },
                sum.tiles,
            )
        })
    }

    /// The linear transform of `batch` by the diagonals of `map` between two layouts.
    pub(crate) fn transform(
        &mut self,
        batch: Batch,
        map: Option<&Linear>,
        layouts: [&Layout; 2],
    ) -> Result<Batch> {
        let placed =
            map.and_then(|map| Some((map, Placement::new(&map.nest, layouts[0], layouts[1])?)));
        let (map, placement) =
            placed.ok_or_else(|| self.op().error(ErrorKind::Structure, "has no diagonals"))?;
        let (loops, tables) = map.nest.to_text();
        let mut operands =
            vec![map.weights.as_ref().map_or_else(|| self.number(1.0), |weights| weights.0)];
        for table in tables {
            let state = State::shaped(table.shape());
            let symbol = bind(self.compilation, "terms", table);
            operands.push(self.push(core::material_ref(&symbol), Role::Message, &state));
        }
        let mut op = tiles::diagonals(&operands, loops, layouts, self.lanes);
        if map.nest.factor != 1.0 {
            op = tiles::attr::FACTOR.on(op, map.nest.factor);
        }
        let diagonals = self.push(
            op,
            Role::Message,
            &State::shaped([placement.count(), placement.width() * self.lanes]),
        );
        let steps =
            Vec::from_iter(placement.all_steps().into_iter().map(|step| step * self.lanes as i64));
        let (op, tiles) =
            (logical::linear_transform(batch.value, diagonals, &steps), layouts[1].tiles());
        Ok(self.secret(if tiles > 1 { logical::attr::TILES.on(op, tiles) } else { op }, tiles))
    }

    /// As [`Slots::combine`], where each row lists pairs of tiles whose products it sums.
    pub(crate) fn combine_products(&mut self, batches: &[Batch], rows: &[Vec<usize>]) -> Batch {
        let ([row], true) = (rows, batches.iter().all(|batch| batch.tiles == 1)) else {
            let values = Vec::from_iter(batches.iter().map(|batch| batch.value));
            return self.secret(tiles::combine_products(&values, rows), rows.len());
        };
        let product = |pair: &[usize]| {
            let (lhs, rhs) = (batches[pair[0]].value, batches[pair[1]].value);
            self.secret(
                logical::binary(logical::Arithmetic::Multiply, Sides::EncryptedEncrypted, lhs, rhs),
                1,
            )
        };
        let products = Vec::from_iter(row.chunks(2).map(product));
        self.combine(&products, &[(0..products.len()).collect()])
    }

    /// Every tile moved by `step` slots towards higher ones.
    pub(crate) fn roll(&mut self, batch: Batch, step: i64) -> Batch {
        match step {
            0 => batch,
            _ => self.secret(logical::roll(batch.value, step * self.lanes as i64), batch.tiles),
        }
    }

    /// The product with a number, which takes a level unless it is whole.
    pub(crate) fn times(&mut self, batch: Batch, factor: f64) -> Batch {
        let factor = self.number(factor);
        self.with_public(logical::Arithmetic::Multiply, batch, factor)
    }

    pub(crate) fn plus(&mut self, a: Batch, b: Batch) -> Batch {
        self.secret(
            logical::binary(logical::Arithmetic::Add, Sides::EncryptedEncrypted, a.value, b.value),
            a.tiles,
        )
    }

    /// A tile for each of `rows`: the sum of the tiles that it lists, which are numbered on through all `batches`.
    pub(crate) fn combine(&mut self, batches: &[Batch], rows: &[Vec<usize>]) -> Batch {
        let is_unchanged = rows.iter().enumerate().all(|(tile, row)| *row == [tile]);
        match (batches, rows) {
            (&[only], _) if is_unchanged && only.tiles == rows.len() => only,
            (_, [row]) if batches.iter().all(|batch| batch.tiles == 1) => {
                row[1..].iter().fold(batches[row[0]], |sum, &term| self.plus(sum, batches[term]))
            }
            _ => {
                let values = Vec::from_iter(batches.iter().map(|batch| batch.value));
                self.secret(tiles::combine(&values, rows), rows.len())
            }
        }
    }
}
