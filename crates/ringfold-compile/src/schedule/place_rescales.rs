//! `place-rescales`: makes the operands of unplaced CKKS operations fit, with exact scales and little work.
//!
//! It follows the policy of [`Rescaling`], and picks the [`Stage`] of each value with the whole program in view. A sum
//! happens at the later stage of its terms, so a sum of products is relinearized and rescaled once. A product with a
//! public value is put off to the stage where it is needed, which saves a product with 1 and some limbs. So is
//! a [whole polynomial](side_branches) that has levels to spare.
//!
//! Operations that are not marked belong to a user's schedule, and stay as they are.

use std::sync::Arc;

use ringfold_ckks::{Rescaling, Stage};
use ringfold_dialects::ckks::{self, Key};
use ringfold_dialects::{Attribute, Domain, State, is_secret, tiles};
use ringfold_ir::pass::{self, Compilation, Pass, PassResult};
use ringfold_ir::{Block, Builder, NewOp, Op, OpRef, Position, Program, Result, Value};
use rustc_hash::FxHashMap;

use super::lower_logical_to_ckks::{KeyReferences, UNPLACED};
use super::side_branches;
use super::split_tiles::tiles_of_values;
use crate::analyses::CkksState;
use crate::analyses::ckks_state::{Scales, transfer};
use crate::emit::{finish, snapshot, straight_line};
use crate::goal::Goal;

/// On an unplaced product with a public value: the depth that its result has, at the least.
pub(super) const LANDING: Attribute<usize> = Attribute::new("ringfold.landing");
/// On an unplaced operation with a kept key: the depth that its operands have, at the least.
pub(super) const FLOOR: Attribute<usize> = Attribute::new("ringfold.floor");

/// The pass.
pub fn place_rescales() -> Arc<dyn Pass> {
    pass::from_fn(
        "place-rescales",
        "Places rescales, relinearizations and modulus switches, as late as pays.",
        run,
    )
}

/// What an unplaced operation asks of its ciphertexts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Demand {
    /// One stage, whichever.
    Sum,
    /// One depth, and the standard scale.
    Product,
    /// The standard scale of any depth so far, since the factor's scale makes up the difference.
    PublicProduct,
    /// Two components and a rescaled value.
    Rotation,
}

pub(super) fn demand(op: OpRef<'_>) -> Option<Demand> {
    op.attr(UNPLACED.name())?;
    match op.name() {
        ckks::MULTIPLY | tiles::COMBINE_PRODUCTS => Some(Demand::Product),
        ckks::MULTIPLY_PLAINTEXT | ckks::MULTIPLY_SCALAR | ckks::LINEAR_TRANSFORM => {
            Some(Demand::PublicProduct)
        }
        ckks::ROTATE => Some(Demand::Rotation),
        _ => op.result_types().any(is_secret).then_some(Demand::Sum),
    }
}

pub(super) fn ciphertexts(op: OpRef<'_>) -> impl Iterator<Item = (usize, Value)> {
    op.operands()
        .iter()
        .copied()
        .enumerate()
        .filter(move |&(_, value)| is_secret(op.program().type_of(value)))
}

fn floor(op: OpRef<'_>) -> Result<Stage> {
    Ok(Stage::new(FLOOR.get(op)?.unwrap_or(0), false))
}

fn stage(state: CkksState) -> Stage {
    Stage::new(state.depth.unwrap_or(0), Scales::Nominal.awaits_rescale(state))
}

/// Whether `value` has several users, apart from encodings that only look at its state. A product that has is
/// rescaled at once, or each user would do that again.
fn is_shared(program: &Program, value: Value) -> bool {
    let mut users =
        program.uses(value).iter().filter(|user| program.op(user.op).result_types().all(is_secret));
    users.next().is_some_and(|first| users.any(|other| other.op != first.op))
}

/// The least depth at which each ciphertext of `block` can be had, rescaled.
pub(super) fn earliest_depths(program: &Program, block: Block) -> Result<FxHashMap<Value, usize>> {
    let stages = earliest_stages(program, block)?.into_iter();
    let stages = stages.filter(|&(value, _)| is_secret(program.type_of(value)));
    Ok(stages.map(|(value, stage)| (value, stage.rescaled().depth())).collect())
}

fn earliest_stages(program: &Program, block: Block) -> Result<FxHashMap<Value, Stage>> {
    let mut states: FxHashMap<Value, CkksState> = program
        .arguments(block)
        .iter()
        .map(|&value| (value, Scales::Nominal.argument(program, value)))
        .collect();
    let mut stages: FxHashMap<Value, Stage> =
        states.iter().map(|(&value, &state)| (value, stage(state))).collect();
    for op in program.ops(block) {
        let latest = ciphertexts(op)
            .filter_map(|(_, value)| stages.get(&value))
            .max()
            .copied()
            .unwrap_or_default();
        let Some(demand) = demand(op) else {
            let settled = |value: &Value| {
                let depth = stages.get(value).map(|&stage| stage.rescaled().depth());
                states.get(value).copied().unwrap_or(CkksState {
                    depth,
                    scale: Scales::Nominal.standard(depth),
                    ..CkksState::default()
                })
            };
            let operands: Vec<_> = op.operands().iter().map(settled).collect();
            for (&result, state) in
                op.results().iter().zip(transfer(op, &operands, Scales::Nominal, &mut Vec::new())?)
            {
                stages.insert(result, stage(state));
                states.insert(result, state);
            }
            continue;
        };
        let latest = latest.max(floor(op)?);
        let earliest = match demand {
            Demand::Sum => latest,
            Demand::Rotation => latest.rescaled(),
            Demand::Product | Demand::PublicProduct => latest.multiplied(),
        };
        let landing = LANDING.get(op)?.and_then(|depth| depth.checked_sub(1));
        let earliest = landing.map_or(earliest, |depth| earliest.max(Stage::new(depth, true)));
        let result = op.results()[0];
        stages.insert(
            result,
            if is_shared(program, result) { earliest.rescaled() } else { earliest },
        );
    }
    Ok(stages)
}

/// The stage at which each result of an unplaced operation is wanted: its earliest, or that of its one user.
fn wanted_stages(program: &Program, block: Block) -> Result<FxHashMap<Value, Stage>> {
    let mut stages = earliest_stages(program, block)?;
    for op in std::iter::successors(program.last_op(block), |op| op.previous()) {
        let Some(demand) = demand(op) else { continue };
        let own = stages[&op.results()[0]];
        let wanted = match demand {
            // A shared sum is rescaled after it is made, not term by term.
            Demand::Sum => own,
            Demand::Rotation => Stage::new(own.depth(), false),
            Demand::Product => ciphertexts(op)
                .map(|(_, value)| stages[&value].rescaled())
                .fold(floor(op)?, Stage::max),
            Demand::PublicProduct => continue,
        };
        for (_, value) in ciphertexts(op).filter(|&(_, value)| !is_shared(program, value)) {
            stages.entry(value).and_modify(|stage| *stage = wanted.max(*stage));
        }
    }
    Ok(stages)
}

struct Placement<'p> {
    program: &'p mut Program,
    keys: KeyReferences,
    states: FxHashMap<Value, CkksState>,
    /// What values have become at later stages.
    brought: FxHashMap<(Value, Stage), Value>,
    /// The values that unplaced operations gave.
    own: rustc_hash::FxHashSet<Value>,
    /// The operation that is being served.
    user: Op,
    added: usize,
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let block = straight_line(compilation)
        .filter(|&block| compilation.program.ops(block).any(|op| demand(op).is_some()));
    let Some(block) = block else { return Ok(PassResult::unchanged()) };
    let (ops, program) = (snapshot(compilation, block), &mut compilation.program);
    side_branches::put_off(program, block)?;
    let wanted = wanted_stages(program, block)?;
    let states = program
        .arguments(block)
        .iter()
        .map(|&value| (value, Scales::Nominal.argument(program, value)))
        .collect();
    let (keys, brought, own) = Default::default();
    let mut placement = Placement { program, keys, states, brought, own, user: ops[0], added: 0 };
    for id in ops {
        placement.user = id;
        let op = placement.program.op(id);
        match demand(op) {
            Some(demand) => placement.place(demand, wanted[&op.results()[0]])?,
            // An unplaced encoding is placed with its user.
            None if op.attr(UNPLACED.name()).is_some() => continue,
            None => placement.serve_user()?,
        }
        placement.learn(id)?;
    }
    let added = placement.added;
    finish(compilation);
    // Without a goal nothing is left to plan, and the caller may run the schedule as it is.
    if Goal::of(compilation).is_none() {
        tiles_of_values(compilation)?;
    }
    Ok(PassResult::changed(added))
}

impl Placement<'_> {
    fn learn(&mut self, id: Op) -> Result<()> {
        self.program.attributes_mut(id).remove(UNPLACED.name());
        self.program.attributes_mut(id).remove(LANDING.name());
        self.program.attributes_mut(id).remove(FLOOR.name());
        let op = self.program.op(id);
        let operands: Vec<_> = op
            .operands()
            .iter()
            .map(|value| self.states.get(value).copied().unwrap_or_default())
            .collect();
        self.states.extend(op.results().iter().copied().zip(transfer(
            op,
            &operands,
            Scales::Nominal,
            &mut Vec::new(),
        )?));
        Ok(())
    }

    /// Adds `op` before the user. It takes the place in the source, and the shape, of `value`, which it works on.
    fn push(&mut self, op: NewOp, value: Value) -> Result<Value> {
        let ty = ckks::ciphertext_type(&State {
            shape: State::of(self.program.type_of(value)).shape,
            ..State::default()
        });
        let op = op.location(self.program.value_location(value).clone());
        let id = Builder::before(self.program, self.user).push(op.result(ty));
        self.learn(id)?;
        self.added += 1;
        Ok(self.program.op(id).results()[0])
    }

    /// `value`, settled, at `depth` or deeper, with the scale that it had.
    fn switch(&mut self, value: Value, depth: usize) -> Result<Value> {
        let value = self.settled(&value)?;
        if self.stage(&value).depth() >= depth {
            Ok(value)
        } else {
            self.push(ckks::mod_switch(value, depth), value)
        }
    }

    fn place(&mut self, demand: Demand, wanted: Stage) -> Result<()> {
        let operands: Vec<_> = ciphertexts(self.program.op(self.user)).collect();
        let usable = |&(_, value): &(usize, Value)| {
            let is_settled = demand != Demand::Sum
                || is_shared(self.program, value)
                || !self.own.contains(&value);
            if is_settled { self.stage(&value).rescaled() } else { self.stage(&value) }
        };
        let latest =
            operands.iter().map(usable).fold(floor(self.program.op(self.user))?, Stage::max);
        for &(index, value) in &operands {
            let fitted = match demand {
                Demand::PublicProduct => self.switch(value, wanted.last_product().depth())?,
                _ if self.states[&value].domain == Some(Domain::Coefficient) => {
                    let settled = self.settled(&value)?;
                    self.bring(&settled, latest)?
                }
                _ => self.bring(&value, latest)?,
            };
            self.program.set_operand(self.user, index, fitted);
        }
        let op = self.program.op(self.user);
        self.own.extend(op.results());
        let encodings = op.operands().iter().filter_map(|&operand| self.program.producer(operand));
        let (ciphertext, encodings) =
            (op.operands()[0], encodings.filter(|op| op.attr(UNPLACED.name()).is_some()));
        for encoding in encodings.map(OpRef::id).collect::<Vec<_>>() {
            self.program.set_operand(encoding, 1, ciphertext);
            self.program.move_op(encoding, Position::Before(self.user));
            self.learn(encoding)?;
        }
        Ok(())
    }

    /// Gives an operation that is not ours, and what is nested in it, our values in their settled form.
    fn serve_user(&mut self) -> Result<()> {
        let uses = self
            .program
            .op(self.user)
            .walk()
            .flat_map(|op| ciphertexts(op).map(move |(index, value)| (op.id(), index, value)));
        for (user, index, value) in
            uses.filter(|(.., value)| self.own.contains(value)).collect::<Vec<_>>()
        {
            let settled = self.settled(&value)?;
            self.program.set_operand(user, index, settled);
        }
        Ok(())
    }
}

impl Rescaling for Placement<'_> {
    type Value = Value;
    type Error = ringfold_ir::Error;

    fn stage(&self, value: &Value) -> Stage {
        stage(self.states[value])
    }

    /// `value` with two components and the standard scale, in the NTT domain.
    fn settled(&mut self, &(mut value): &Value) -> Result<Value> {
        let key = (value, self.stage(&value).rescaled());
        if let Some(&settled) = self.brought.get(&key) {
            return Ok(settled);
        }
        if self.states[&value].components == Some(3) {
            let key =
                self.keys.get(&mut Builder::before(self.program, self.user), Key::Relinearization);
            value = self.push(ckks::relinearize(value, key), value)?;
        }
        while self.stage(&value).awaits_rescale()
            && self.states[&value].scale.is_some_and(f64::is_finite)
        {
            value = self.push(ckks::rescale(value), value)?;
        }
        if self.states[&value].domain == Some(Domain::Coefficient) {
            value = self.push(ckks::to_ntt(value), value)?;
        }
        self.brought.insert(key, value);
        Ok(value)
    }

    fn times_one(&mut self, &value: &Value, depth: usize) -> Result<Value> {
        let key = (value, Stage::new(depth, true));
        if let Some(&product) = self.brought.get(&key) {
            return Ok(product);
        }
        let switched = self.switch(value, depth)?;
        let product = self.push(ckks::multiply_scalar(switched, 1.0), value)?;
        self.brought.insert(key, product);
        Ok(product)
    }
}
