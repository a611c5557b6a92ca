//! Random programs, built through the API, and random edits of valid ones.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use ringfold_ir::standard::{arith, scf};
use ringfold_ir::{
    Attr, AttrKind, Block, Builder, Dict, FloatKind, Location, NewOp, Position, Program, Registry,
    Signedness, Tensor, Type, TypeKind, Value,
};

use super::oracle::{assert_round_trips, stable_prints};
use super::{parse, seeded};

fn types() -> impl Strategy<Value = Type> {
    let signedness = select(&[Signedness::Signless, Signedness::Signed, Signedness::Unsigned][..]);
    let scalar = prop_oneof![
        (1..130u32, signedness).prop_map(|(width, sign)| Type::new(TypeKind::Int(width, sign))),
        floats(),
        Just(Type::index()),
        "[a-z]{1,4}\\.t(<[a-z, ]{0,5}>)?".prop_map(|text| Type::new(TypeKind::Opaque(text.into()))),
    ];
    scalar.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            (vec(0..5usize, 0..3), inner.clone()).prop_map(|(shape, ty)| Type::tensor(shape, ty)),
            (vec(inner.clone(), 0..3), vec(inner, 0..3)).prop_map(|(a, b)| Type::function(a, b)),
        ]
    })
}

fn floats() -> impl Strategy<Value = Type> {
    let kinds = [FloatKind::F16, FloatKind::BF16, FloatKind::F32, FloatKind::F64];
    select(kinds.to_vec()).prop_map(|kind| Type::new(TypeKind::Float(kind)))
}

fn attrs() -> impl Strategy<Value = Attr> {
    let number = || prop_oneof![any::<f64>(), -9.0..9.0, Just(f64::NAN), Just(f64::INFINITY)];
    let leaf = prop_oneof![
        (any::<i64>(), 1..70u32).prop_map(|(value, width)| Attr::int(value, Type::int(width))),
        (number(), floats()).prop_map(|(value, ty)| Attr::float(value, ty)),
        "(?s).{0,6}".prop_map(Attr::from),
        vec(any::<u8>(), 0..4)
            .prop_map(|tail| Attr::new(AttrKind::Bytes([vec![0xFF], tail].concat()))),
        "[ -~]{0,4}".prop_map(Attr::symbol),
        types().prop_map(Attr::from),
        vec(any::<i64>(), 0..3).prop_map(Attr::i64_array),
        vec(number(), 6)
            .prop_map(|all| Attr::dense(&Tensor::from_shape_vec(&[3, 1, 2][..], all).unwrap())),
        Just(Attr::unit()),
    ];
    leaf.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Attr::from),
            dicts(inner).prop_map(Attr::from)
        ]
    })
}

fn dicts(attrs: impl Strategy<Value = Attr>) -> impl Strategy<Value = Dict> {
    vec(("[ -~]{0,4}", attrs), 0..3).prop_map(Dict::from_iter)
}

/// An operation to build, from whatever values are in scope by then.
#[derive(Clone, Debug)]
struct Plan {
    /// 0 and 1 for `arith`, 2 for a loop, and more for an unregistered operation.
    kind: u8,
    operands: Vec<Index>,
    results: Vec<Type>,
    /// Few and awkward, so that they clash.
    name: Option<&'static str>,
    attributes: Dict,
    blocks: Vec<Vec<Plan>>,
}

fn plans() -> impl Strategy<Value = Vec<Plan>> {
    let names = proptest::option::of(select(&["x", "x_1", "y", "", "7", "7up", "a b", "é"][..]));
    let plan = (0..6u8, vec(any::<Index>(), 0..3), vec(types(), 0..3), names, dicts(attrs()))
        .prop_map(|(kind, operands, results, name, attributes)| Plan {
            kind,
            operands,
            results,
            name,
            attributes,
            blocks: Vec::new(),
        })
        .boxed();
    vec(plan.clone(), 0..4).prop_recursive(3, 20, 3, move |inner| {
        vec(
            (plan.clone(), vec(inner, 0..3)).prop_map(|(plan, blocks)| Plan { blocks, ..plan }),
            1..5,
        )
    })
}

/// Adds `plans` to `block`. The first value in `scope` is an `index`.
fn build(program: &mut Program, block: Block, plans: &[Plan], mut scope: Vec<Value>) {
    for plan in plans {
        let index = scope[0];
        let new = match plan.kind {
            0 => NewOp::new(arith::ADDI).operands([index; 2]).result(Type::index()),
            1 => NewOp::new(arith::CONSTANT).property(arith::VALUE, 0.1).result(Type::f64()),
            2 => {
                let (region, body) = program.create_region_with_block([Type::index()]);
                build(
                    program,
                    body,
                    &plan.blocks.concat(),
                    [program.arguments(body), &scope].concat(),
                );
                Builder::new(program, Position::End(body)).push(NewOp::new(scf::YIELD));
                NewOp::new(scf::FOR).operands([index; 3]).region(region)
            }
            _ => unregistered(program, plan, &scope),
        };
        let location = Location::file("a \"file\"", 1, plan.kind.into()).named("layer");
        let new = new.attributes(plan.attributes.clone()).location(location);
        let op = Builder::new(program, Position::End(block)).push(new);
        for result in program.op(op).results().to_vec() {
            plan.name.into_iter().for_each(|name| program.set_value_name(result, name));
            scope.push(result);
        }
    }
}

fn unregistered(program: &mut Program, plan: &Plan, scope: &[Value]) -> NewOp {
    let region = program.create_region();
    let blocks: Vec<_> =
        plan.blocks.iter().map(|_| program.create_block(plan.results.clone())).collect();
    for (&block, plans) in blocks.iter().zip(&plan.blocks) {
        program.append_block(region, block);
        plan.name.into_iter().for_each(|name| program.set_block_name(block, name));
        build(program, block, plans, [scope, program.arguments(block)].concat());
        let jump = NewOp::new("t.jump").successors(plan.operands.iter().map(|at| *at.get(&blocks)));
        Builder::new(program, Position::End(block)).push(jump);
        // The first operation uses what a later one defines.
        let ops: Vec<_> = program.ops(block).collect();
        if let Some(&later) = ops.iter().rev().find_map(|op| op.results().first()) {
            Builder::new(program, Position::Start(block))
                .push(NewOp::new("t.early").operands([later]));
        }
    }
    let new = NewOp::new("t.any")
        .operands(plan.operands.iter().map(|at| *at.get(scope)))
        .results(plan.results.clone())
        .properties(plan.attributes.clone());
    if blocks.is_empty() { new } else { new.region(region) }
}

fn programs() -> impl Strategy<Value = Program> {
    plans().prop_map(|plans| {
        let mut program = Program::empty(&Registry::standard());
        let (function, block) = program.add_function("main", [Type::index()]);
        let arguments = program.arguments(block).to_vec();
        build(&mut program, block, &plans, arguments);
        program.add_return(function, block, []);
        program
    })
}

#[test]
#[ignore = "needs RINGFOLD_PYTHON"]
fn xdsl_reads_all_prints_of_random_programs_alike_needs_python() {
    let (mut runner, programs) = (TestRunner::new(seeded(1)), programs());
    let files = (0..40)
        .map(|n| (n.to_string(), programs.new_tree(&mut runner).unwrap().current().to_text()));
    assert_round_trips(&Registry::standard(), &files.collect::<Vec<_>>());
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn random_programs_round_trip(program in programs()) {
        program.verify_strict().unwrap();
        stable_prints(&program).map_err(TestCaseError::fail)?;
    }

    #[test]
    fn random_edits_never_stop_a_print(
        source in select(&[include_str!("valid/scf.mlir"), include_str!("valid/cf.mlir"), include_str!("valid/func.mlir")][..]),
        edits in vec((0..7, any::<[Index; 2]>(), attrs()), 1..4),
    ) {
        let mut program = parse(source);
        let ops: Vec<_> = program.walk().map(|op| op.id()).collect();
        for (kind, picks, attr) in edits {
            let [op, other] = picks.map(|at| *at.get(&ops));
            let copy = program.clone();
            let (view, donor) = (copy.op(op), copy.op(other));
            match kind {
                0 => program.erase_op(op),
                1 => program.rename_op(op, donor.name()),
                2 => program.set_operands(op, donor.operands()),
                3 => program.set_successors(op, donor.successors()),
                4 => drop(program.move_op(op, Position::Before(other))),
                5 => view.entry_block(0).into_iter().for_each(|block| program.erase_block(block)),
                _ => for (key, _) in view.properties().iter().take(1) {
                    program.properties_mut(op).insert(key.clone(), attr.clone());
                },
            }
        }
        let text = program.to_text();
        prop_assert!(text.matches('\n').count() >= program.walk().filter(|op| op.name() != scf::YIELD).count());
        if program.verify_strict().is_ok() {
            prop_assert_eq!(parse(&text).to_text(), text);
        }
    }
}
