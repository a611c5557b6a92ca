//! The meanings of `fhelium_dist` and `ringfold_dist`.

use ringfold_ckks::Engine;
use ringfold_dialects::dist::{self, attr};
use ringfold_ir::interp::{Call, Flow, Method, MethodTable};
use ringfold_ir::{Datum, OpRef, Result};

use super::patterns::Collective;
use super::protocol::Label;
use super::{Group, Values};
use crate::encrypted::{self, add_items};

type Results = Result<Vec<Datum>>;
type Run = Box<dyn Fn(&Collective<'_>, &mut Call<'_, Datum>) -> Results + Send + Sync>;

pub(crate) fn tables(engine: Option<&Engine>) -> Vec<MethodTable<Datum>> {
    let linked = |table: MethodTable<Datum>, name| {
        let engine = engine.cloned();
        table.linked(name, move |op| method(op, engine.clone()).map(Some))
    };
    let number = |of: fn(&Group) -> usize| {
        move |call: &mut Call<'_, Datum>| Ok(Flow::value(Datum::Int(of(&group(call, 0)?) as i64)))
    };
    let own = MethodTable::new(dist::DIALECT)
        .method(dist::RANK, number(Group::rank))
        .method(dist::GROUP_SIZE, number(Group::size))
        .method(dist::YIELD, |call| Ok(Flow::Yield(call.take_operands())));
    let collectives = [dist::BROADCAST, dist::ALL_REDUCE, dist::ALL_REDUCE_ADD_CIPHERTEXT];
    let added = [dist::SCATTER, dist::GATHER, dist::SEND, dist::RECEIVE];
    vec![
        collectives.into_iter().fold(own, linked).key(encrypted::KEY),
        added.into_iter().fold(MethodTable::new(dist::EXTENSION), linked).key(encrypted::KEY),
    ]
}

fn group(call: &Call<'_, Datum>, index: usize) -> Result<Group> {
    let datum = call.operand(index)?;
    datum.downcast().map(Group::nested).ok_or_else(|| datum.mismatch("a group of ranks"))
}

fn method(op: OpRef<'_>, engine: Option<Engine>) -> Result<Method<Datum>> {
    let root = attr::ROOT.get(op)?;
    let label = match (attr::TAG.get(op)?, root) {
        (Some(tag), _) if [dist::SEND, dist::RECEIVE].contains(&op.name()) => Label::Tagged(tag),
        (_, Some(root)) => Label::InOrder(format!("{} with root {root}", op.name())),
        _ => Label::InOrder(op.name().into()),
    };
    let (root, adder) = (root.unwrap_or(0), engine.clone());
    let value = |call: &Call<'_, Datum>| call.operand(0).cloned();
    let run: Run = match op.name() {
        dist::BROADCAST => Box::new(move |all, call| Ok(vec![all.broadcast(value(call)?, root)?])),
        dist::SCATTER => Box::new(move |all, call| Ok(vec![all.scatter(&value(call)?, root)?])),
        dist::GATHER => Box::new(move |all, call| Ok(vec![all.gather(&value(call)?, root)?])),
        dist::ALL_REDUCE => Box::new(move |all, call| {
            let own = value(call)?;
            Ok(vec![
                all.all_reduce(own, |a, b| Ok(call.run_region(0, vec![a, b])?.swap_remove(0)))?,
            ])
        }),
        dist::ALL_REDUCE_ADD_CIPHERTEXT => Box::new(move |all, call| {
            let own = value(call)?;
            let engine = adder.as_ref().ok_or_else(|| own.mismatch("an engine's ciphertext"))?;
            Ok(vec![all.all_reduce_in_tree(own, |a, b| Ok(add_items(engine, &[a, b])?))?])
        }),
        dist::SEND => {
            let to = attr::TO.require(op)?;
            Box::new(move |all, call| all.send(&to, &value(call)?).map(|()| Vec::new()))
        }
        _ => {
            let from = attr::FROM.require(op)?;
            Box::new(move |all, _| Ok(vec![all.receive(from)?]))
        }
    };
    let index = usize::from(op.name() != dist::RECEIVE);
    Ok(Method::new(move |call: &mut Call<'_, Datum>| {
        let (values, label) = (Values::new(engine.as_ref()), label.clone());
        group(call, index)?
            .job(|job| run(&Collective { job, values, label }, call))
            .map(Flow::Values)
    }))
}
