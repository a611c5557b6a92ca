//! `lower-logical-to-ckks`: gives each operation on slot vectors its CKKS form, its encodings and its keys.
//!
//! The new operations are marked [`UNPLACED`]: their operands need not fit yet. `place-rescales` sees to that.

use std::sync::Arc;

use ringfold_ckks::KeyKind;
pub(crate) use ringfold_dialects::ckks::UNPLACED;
use ringfold_dialects::ckks::{self, Key};
use ringfold_dialects::logical::{self, Arithmetic, Sides, attr::INTERVAL};
use ringfold_dialects::{Role, State, core, tiles};
use ringfold_ir::pass::{self, Compilation, Pass, PassResult};
use ringfold_ir::{Builder, NewOp, Program, Result, Value};
use rustc_hash::FxHashMap;

use super::expand_polynomials::COPIES_PERIOD;
use super::key_sharing::{KeySharing, rotation_steps};
use super::place_rescales::FLOOR;
use crate::analyses::tile_counts::TileCounts;
use crate::approximate::watch::OperandMarks;
use crate::emit::{finish, snapshot, straight_line, sweep};
use crate::pack::PERIOD;

/// Whole numbers up to this size multiply a ciphertext at no level.
const LARGEST_WHOLE_FACTOR: f64 = (1u64 << 40) as f64;

/// The pass.
pub fn lower_logical_to_ckks() -> Arc<dyn Pass> {
    pass::from_fn(
        "lower-logical-to-ckks",
        "Lowers slot-level arithmetic to CKKS operations and names their keys.",
        run,
    )
}

/// One reference to each key, made where it is first needed.
#[derive(Default)]
pub(super) struct KeyReferences(FxHashMap<Key, Value>);

impl KeyReferences {
    pub(super) fn get(&mut self, builder: &mut Builder<'_>, key: Key) -> Value {
        *self.0.entry(key).or_insert_with(|| builder.value(key.reference(), key.ty()))
    }
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let Some(block) = straight_line(compilation) else { return Ok(PassResult::unchanged()) };
    let mut keys = KeyReferences::default();
    let mut sharing = KeySharing::new(compilation, block)?;
    let counts = TileCounts::of(&compilation.program, block)?;
    let ends = Vec::from_iter(compilation.program.ops(block).map(|op| counts.ends(op)));
    let mut changed = 0;
    for (id, ends) in snapshot(compilation, block).into_iter().zip(ends) {
        let op = compilation.program.op(id);
        if tiles::combines(op)
            && op.result_types().all(|ty| ty.as_open().is_some_and(|it| it.0 == logical::ENCRYPTED))
        {
            let result = op.results()[0];
            compilation.program.set_type(result, ckks::ciphertext_type(&State::default()));
            UNPLACED.set(compilation.program.attributes_mut(id), true);
            let floor = sharing.floor([KeyKind::Relinearization]);
            if floor > 0 && compilation.program.op(id).name() == tiles::COMBINE_PRODUCTS {
                FLOOR.set(compilation.program.attributes_mut(id), floor);
            }
            changed += 1;
            continue;
        }
        if ![logical::DIALECT, logical::EXTENSION].contains(&op.dialect()) || op.spec().is_none() {
            continue;
        }
        let (name, operands) = (op.name().to_owned(), op.operands().to_vec());
        let steps = rotation_steps(op)?;
        let shape = op.result_types().next().and_then(|ty| State::of(ty).shape);
        let (interval, marks) = (INTERVAL.get(op)?, OperandMarks::of(op)?);
        let periods = [(&PERIOD, PERIOD.get(op)?), (&COPIES_PERIOD, COPIES_PERIOD.get(op)?)];
        let builder = Builder::before(&mut compilation.program, id);
        let product_floor = sharing.floor([KeyKind::Relinearization]);
        let mut lowering = Lowering { builder, interval, marks, product_floor };
        let value = match (logical::as_binary(&name), name.as_str()) {
            (Some((arithmetic, sides)), _) => {
                lowering.binary(arithmetic, sides, operands[0], operands[1])
            }
            (_, logical::ROLL) => {
                sharing.roll(steps[0], ends[0]).into_iter().fold(operands[0], |value, step| {
                    let key = keys.get(&mut lowering.builder, Key::Rotation(step));
                    lowering.push(floored(
                        ckks::rotate(value, key),
                        sharing.floor([KeyKind::Rotation(step)]),
                    ))
                })
            }
            (_, logical::LINEAR_TRANSFORM) => {
                let split = sharing.transform(&steps, ends);
                let floor =
                    sharing.floor(split.rotations(&steps).into_iter().map(KeyKind::Rotation));
                let keys: Vec<_> = (split.rotations(&steps).into_iter())
                    .map(|step| keys.get(&mut lowering.builder, Key::Rotation(step)))
                    .collect();
                let transform =
                    ckks::linear_transform(operands[0], operands[1], &keys, &steps, split);
                let transform = floored(transform, floor);
                lowering.push(if ends[1] > 1 {
                    ckks::attr::TILES.on(transform, ends[1])
                } else {
                    transform
                })
            }
            _ => lowering.push(ckks::negate(operands[0])),
        };
        let ty =
            State { shape, ..State::default() }.merged_into(compilation.program.type_of(value));
        compilation.program.set_type(value, ty);
        for (attribute, period) in periods {
            if let Some((period, last)) =
                period.zip(compilation.program.producer(value).map(|op| op.id()))
            {
                attribute.set(compilation.program.attributes_mut(last), period);
            }
        }
        compilation.program.replace_op(id, &[value]);
        changed += 1;
    }
    if changed > 0 {
        sweep(compilation, block);
        finish(compilation);
    }
    Ok(PassResult::changed(changed))
}

fn floored(op: NewOp, floor: usize) -> NewOp {
    if floor > 0 { FLOOR.on(op, floor) } else { op }
}

/// The number that `value` is, if it is a literal one.
fn literal_number(program: &Program, value: Value) -> Option<f64> {
    let constant = program.producer(value).filter(|op| op.name() == core::CONSTANT)?;
    core::literal(constant).ok().filter(|literal| literal.ndim() == 0)?.first().copied()
}

/// The whole number that `value` is, if a product with it takes no level.
pub(super) fn whole_factor(program: &Program, value: Value) -> Option<i64> {
    let is_whole = |number: &f64| number.fract() == 0.0 && number.abs() <= LARGEST_WHOLE_FACTOR;
    literal_number(program, value).filter(is_whole).map(|whole| whole as i64)
}

struct Lowering<'p> {
    builder: Builder<'p>,
    /// The [`INTERVAL`] that the first new operation takes over.
    interval: Option<Vec<f64>>,
    /// It takes these over too.
    marks: OperandMarks,
    /// The [`FLOOR`] of a product of ciphertexts.
    product_floor: usize,
}

impl Lowering<'_> {
    fn push(&mut self, op: NewOp) -> Value {
        let op = self
            .interval
            .take()
            .into_iter()
            .fold(UNPLACED.on(op, true), |op, interval| INTERVAL.on(op, interval));
        let op = std::mem::take(&mut self.marks).on(op);
        self.builder.value(op, ckks::ciphertext_type(&State::default()))
    }

    fn binary(&mut self, arithmetic: Arithmetic, sides: Sides, lhs: Value, rhs: Value) -> Value {
        match (arithmetic, sides) {
            (Arithmetic::Add, Sides::EncryptedEncrypted) => self.push(ckks::add(lhs, rhs)),
            (Arithmetic::Subtract, Sides::EncryptedEncrypted) => {
                self.push(ckks::subtract(lhs, rhs))
            }
            (Arithmetic::Multiply, Sides::EncryptedEncrypted) => {
                self.push(floored(ckks::multiply(lhs, rhs), self.product_floor))
            }
            (Arithmetic::Add, Sides::EncryptedPublic) => self.add(lhs, rhs),
            (Arithmetic::Add, Sides::PublicEncrypted) => self.add(rhs, lhs),
            (Arithmetic::Multiply, Sides::EncryptedPublic) => self.multiply(lhs, rhs),
            (Arithmetic::Multiply, Sides::PublicEncrypted) => self.multiply(rhs, lhs),
            (Arithmetic::Subtract, Sides::EncryptedPublic) => match self.number(rhs) {
                Some(number) => self.push(ckks::add_scalar(lhs, -number)),
                None => {
                    // There is no subtraction of a plaintext: x - p = -(-x + p).
                    let difference = self.binary(arithmetic, Sides::PublicEncrypted, rhs, lhs);
                    self.push(ckks::negate(difference))
                }
            },
            (Arithmetic::Subtract, Sides::PublicEncrypted) => {
                let negative = self.push(ckks::negate(rhs));
                self.add(negative, lhs)
            }
        }
    }

    fn number(&self, value: Value) -> Option<f64> {
        literal_number(self.builder.program(), value)
    }

    fn encoded(
        &mut self,
        prepare: fn(Role, Value, Value) -> NewOp,
        public: Value,
        ciphertext: Value,
    ) -> Value {
        let role = Role::of(self.builder.program().type_of(public)).unwrap_or(Role::Message);
        self.builder.value(
            UNPLACED.on(prepare(role, public, ciphertext), true),
            ckks::plaintext_type(&State::default()),
        )
    }

    fn add(&mut self, ciphertext: Value, public: Value) -> Value {
        if let Some(number) = self.number(public) {
            return self.push(ckks::add_scalar(ciphertext, number));
        }
        let plaintext = self.encoded(ckks::prepare_add, public, ciphertext);
        self.push(ckks::add_plaintext(ciphertext, plaintext))
    }

    fn multiply(&mut self, ciphertext: Value, public: Value) -> Value {
        if let Some(whole) = whole_factor(self.builder.program(), public) {
            return self.push(ckks::multiply_integer_scalar(ciphertext, whole));
        }
        match self.number(public) {
            Some(number) => self.push(ckks::multiply_scalar(ciphertext, number)),
            None => {
                let plaintext = self.encoded(ckks::prepare_multiply, public, ciphertext);
                self.push(ckks::multiply_plaintext(ciphertext, plaintext))
            }
        }
    }
}
