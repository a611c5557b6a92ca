//! The abstract meanings that every lattice gets: control flow, casts, arith on known integers, and top for the rest.

use super::lattice::{Chain, Lattice};
use super::solver::Solver;
use crate::interp::standard::arith::{Arithmetic, selected, selects_elements};
use crate::interp::standard::control::{cast, reduce, run_trip, whole, yield_operands};
use crate::interp::standard::format::IntFormat;
use crate::interp::standard::steering::{Choice, Trips, edges, is_true};
use crate::interp::walker::Exit;
use crate::interp::{CALL_INDIRECT, Call, FUNCTION_CONSTANT, Flow, Method, MethodTable, signature};
use crate::standard::{arith, builtin, cf, func, scf};
use crate::{Datum, OpRef, Result, Trait, Value};

/// The tables of control flow and casts.
pub(super) fn tables<L: Lattice>() -> Vec<MethodTable<L>> {
    let is_one_to_one = |op: OpRef<'_>| op.operands().len() == op.results().len();
    let casts = MethodTable::new("builtin")
        .linked_if(builtin::CAST, is_one_to_one, |_| Ok(Some(Method::new(cast))));
    let func = MethodTable::new("func")
        .method(func::RETURN, |call| Ok(Flow::Return(call.take_operands())))
        .calling(func::CALL, |call| {
            let (callee, arguments) = (call.callee()?, call.take_operands());
            call.site.call(callee, arguments).map(go_on)
        })
        .method(CALL_INDIRECT, call_indirect);
    let cf = MethodTable::new("cf")
        .method(cf::BR, branch)
        .method(cf::COND_BR, branch)
        .method(cf::SWITCH, branch)
        .method(cf::ASSERT, |call: &mut Call<'_, L>| {
            Ok(go_on(call.operand(0)?.as_integer().is_none_or(is_true).then(Vec::new)))
        });
    let scf = MethodTable::new("scf")
        .method(scf::YIELD, yield_operands)
        .method(scf::CONDITION, yield_operands)
        .method(scf::REDUCE_RETURN, yield_operands)
        .method(scf::EXECUTE_REGION, |call| call.try_region(0, Vec::new()).map(go_on))
        .method(scf::IF, choose_region)
        .method(scf::INDEX_SWITCH, choose_region)
        .method(scf::FOR, counted_loop)
        .method(scf::PARALLEL, counted_loop)
        .method(scf::REDUCE, reduce)
        .method(scf::WHILE, while_loop);
    let arith = MethodTable::new("arith")
        .linked_if(arith::SELECT, |op| !selects_elements(op), |_| Ok(Some(Method::new(select))))
        .linked("*", |op| Ok(integer_arithmetic(op)));
    vec![casts, func, cf, scf, arith]
}

fn select<L: Lattice>(call: &mut Call<'_, L>) -> Result<Flow<L>> {
    Ok(Flow::value(match call.operand(0)?.as_integer() {
        Some(condition) => call.operand(selected(condition))?.clone(),
        None => call.operand(1)?.join(call.operand(2)?),
    }))
}

/// The method of arith from integers to integers. It leaves to later keys what it cannot compute.
fn integer_arithmetic<L: Lattice>(op: OpRef<'_>) -> Option<Method<L>> {
    let is_integer =
        op.operand_types().chain(op.result_types()).all(|ty| IntFormat::of(ty).is_some());
    let arithmetic = Arithmetic::of(op).filter(|_| is_integer)?;
    Some(Method::new(move |call: &mut Call<'_, L>| {
        let known = call.operands().iter().map(|operand| operand.as_integer().map(Datum::Int));
        match known.collect::<Option<Vec<_>>>().map(|known| arithmetic.apply(call.op(), &known)) {
            Some(Ok(results)) => {
                Ok(Flow::Values(results.iter().map(whole).map(L::integer).collect()))
            }
            _ => call.pass_on(),
        }
    }))
}

/// The meaning of an operation of which nothing is known.
pub(super) fn unknown<L: Lattice>(call: &mut Call<'_, L>) -> Result<Flow<L>> {
    assume(call, &|_| L::top(), |_| {})
}

/// Lets an unknown operation go everywhere that it can, with `guess` for each value that it defines.
/// `see` is shown what each of its regions yields, before the results are guessed.
pub(super) fn assume<L: Lattice>(
    call: &mut Call<'_, L>,
    guess: &dyn Fn(Value) -> L,
    mut see: impl FnMut(&[L]),
) -> Result<Flow<L>> {
    let op = call.op();
    let arguments = |block| op.program().arguments(block).iter().copied().map(guess).collect();
    for index in 0..op.regions().len() {
        if let Some(block) = op.entry_block(index) {
            see(&speculatively(call, |call| call.try_region(index, arguments(block)))?
                .unwrap_or_default());
        }
    }
    let may_end_block = op.spec().is_none() && op.next().is_none() && op.results().is_empty();
    Ok(if !op.successors().is_empty() {
        Flow::Fork(op.successors().iter().map(|&block| (block, arguments(block))).collect())
    } else if op.has(Trait::Terminator) || may_end_block {
        Flow::Yield(call.take_operands())
    } else {
        Flow::Values(op.results().iter().copied().map(guess).collect())
    })
}

fn go_on<L>(exit: Exit<L>) -> Flow<L> {
    exit.map_or(Flow::Fork(Vec::new()), Flow::Values)
}

fn solver<'c, L: Lattice>(call: &'c Call<'_, L>) -> &'c Solver<L> {
    call.site.walker().mode.solver().expect("these tables are private to abstract runs")
}

fn budget<L: Lattice>(call: &Call<'_, L>) -> u64 {
    solver(call).budget(call.site.walker())
}

/// Does `work`, which a real run may not do.
fn speculatively<L: Lattice, T>(
    call: &mut Call<'_, L>,
    work: impl FnOnce(&mut Call<'_, L>) -> T,
) -> T {
    let speculation = solver(call).speculation.get();
    solver(call).speculation.set(speculation + 1);
    let outcome = work(call);
    solver(call).speculation.set(speculation);
    outcome
}

/// Joins the outcomes of `way` over `ways`.
fn any_of<L: Lattice>(
    call: &mut Call<'_, L>,
    ways: impl IntoIterator<Item = usize>,
    way: impl Fn(&mut Call<'_, L>, usize) -> Result<Exit<L>>,
) -> Result<Flow<L>> {
    let mut results = Chain::default();
    for index in ways {
        if let Some(values) = speculatively(call, |call| way(call, index))? {
            results.join(values);
        }
    }
    Ok(go_on(results.values))
}

/// The values that a loop may carry after any number of trips from `start`.
fn fixpoint<L: Lattice>(
    call: &mut Call<'_, L>,
    start: Vec<L>,
    mut trip: impl FnMut(&mut Call<'_, L>, Vec<L>) -> Result<Exit<L>>,
) -> Result<Vec<L>> {
    let (op, is_shared) = (call.op().id(), budget(call) == 0);
    let earlier = solver(call).loops.borrow_mut().remove(&op);
    let mut chain = earlier.unwrap_or_default();
    chain.widen(start);
    loop {
        let carried = chain.values.clone().unwrap_or_default();
        let next = speculatively(call, |call| trip(call, carried.clone()))?;
        if !next.is_some_and(|next| chain.widen(next)) {
            solver(call).loops.borrow_mut().extend(is_shared.then_some((op, chain)));
            return Ok(carried);
        }
    }
}

/// The callee is the function constant that it comes straight from, or else any linked function of its type.
fn call_indirect<L: Lattice>(call: &mut Call<'_, L>) -> Result<Flow<L>> {
    call.operand(0)?;
    let (program, callee) = (call.op().program(), call.op().operands()[0]);
    let source = program.producer(callee).filter(|op| op.name() == FUNCTION_CONSTANT);
    let name = source.and_then(|op| op.attr(arith::VALUE)?.as_symbol());
    let arguments = call.take_operands().split_off(1);
    if let Some(&function) = name.and_then(|name| call.plan.by_name.get(name)) {
        return call.site.call(function, arguments).map(go_on);
    }
    let functions = &call.plan.functions;
    let fits = |&index: &usize| {
        signature(program.op(functions[index].op)) == Some(program.type_of(callee))
    };
    let candidates: Vec<_> = call.plan.referenced.iter().copied().filter(fits).collect();
    if candidates.is_empty() || name.is_some() {
        return Ok(Flow::Values(vec![L::top(); call.op().results().len()]));
    }
    any_of(call, candidates, |call, function| call.site.call(function, arguments.clone()))
}

fn branch<L: Lattice>(call: &mut Call<'_, L>) -> Result<Flow<L>> {
    let (op, is_steered) = (call.op(), call.op().name() != cf::BR);
    let mut edges = edges(op, usize::from(is_steered))?;
    if is_steered && let Some(value) = call.operand(0)?.as_integer() {
        edges = vec![edges.swap_remove(Choice::of(op, edges.len())?.pick(value))];
    }
    let fork = edges.into_iter().map(|(block, range)| (block, call.operands()[range].to_vec()));
    Ok(Flow::Fork(fork.collect()))
}

fn choose_region<L: Lattice>(call: &mut Call<'_, L>) -> Result<Flow<L>> {
    let count = call.op().regions().len();
    match call.operand(0)?.as_integer() {
        Some(value) => {
            call.try_region(Choice::of(call.op(), count)?.pick(value), Vec::new()).map(go_on)
        }
        None => any_of(call, 0..count, |call, index| call.try_region(index, Vec::new())),
    }
}

fn counted_loop<L: Lattice>(call: &mut Call<'_, L>) -> Result<Flow<L>> {
    let rank = Trips::rank(call.op())?;
    let mut bounds = call.take_operands();
    let mut carried = bounds.split_off(3 * rank);
    let bounds: Option<Vec<_>> = bounds.iter().map(L::as_integer).collect();
    let trips = bounds.and_then(|bounds| Trips::new(call.op(), &bounds).ok());
    if let Some(trips) = trips.filter(|trips| trips.total() <= u128::from(budget(call))) {
        let mut trips = trips.peekable();
        while let Some(trip) = trips.next_if(|_| budget(call) > 0) {
            let counters = trip.iter().map(|&counter| L::integer(Some(counter))).collect();
            let Some(next) = run_trip(call, counters, carried)? else { return Ok(go_on(None)) };
            carried = next;
        }
        if trips.peek().is_none() {
            return Ok(Flow::Values(carried));
        }
    }
    fixpoint(call, carried, |call, carried| run_trip(call, vec![L::integer(None); rank], carried))
        .map(Flow::Values)
}

fn while_loop<L: Lattice>(call: &mut Call<'_, L>) -> Result<Flow<L>> {
    // The loop's test: whether it holds, if that is known, and the values that it passes on.
    let test = |call: &mut Call<'_, L>, carried| -> Result<Option<(Option<bool>, Vec<L>)>> {
        let Some(passed) = call.try_region(0, carried)? else { return Ok(None) };
        let (condition, passed) =
            passed.split_first().ok_or_else(|| call.miscount("conditions"))?;
        Ok(Some((condition.as_integer().map(is_true), passed.to_vec())))
    };
    let (mut carried, reserve) = (call.take_operands(), budget(call) / 2);
    while budget(call) > reserve {
        let next = match test(call, carried.clone())? {
            Some((None, _)) => break,
            Some((Some(false), passed)) => return Ok(Flow::Values(passed)),
            Some((Some(true), passed)) => call.try_region(1, passed)?,
            None => None,
        };
        let Some(next) = next else { return Ok(go_on(None)) };
        carried = next;
    }
    let mut results = Chain::default();
    fixpoint(call, carried, |call, carried| {
        let Some((holds, passed)) = test(call, carried)? else { return Ok(None) };
        if holds != Some(true) {
            results.join(passed.clone());
        }
        if holds == Some(false) { Ok(None) } else { call.try_region(1, passed) }
    })?;
    Ok(go_on(results.values))
}
