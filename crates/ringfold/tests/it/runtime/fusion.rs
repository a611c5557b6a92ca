//! Fused programs against the same programs unfused, bit for bit.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ringfold_ckks::ParameterSpec;
use ringfold_dialects::{ckks, fusion, registry, rns};
use ringfold_ir::interp::{Flow, MethodTable, tracer};
use ringfold_ir::{Datum, Program};
use ringfold_runtime::{CkksDatum, Runnable, Workspace, link};

use super::ckks_level::{COEFFICIENTS, Case, arguments, cases};
use super::fixture::{Client, X, Y, clear, each, function, random_program, transformed};

const PIPELINES: [&str; 3] = [
    "lower-ckks-to-rns,fuse-rns",
    "fuse-elementwise",
    "fuse-elementwise,lower-ckks-to-rns,fuse-rns,fuse-rns",
];

fn regions(program: &Program) -> usize {
    program.walk().filter(|op| op.name() == fusion::EXECUTE).count()
}

/// `workspace` with a count of the operations in regions that run one by one.
fn watched(workspace: &Workspace) -> (Workspace, Arc<AtomicUsize>) {
    let (mut workspace, count) = (workspace.clone(), Arc::new(AtomicUsize::new(0)));
    let shared = count.clone();
    workspace.add_overlay(tracer(move |op, _, _: &[Datum]| {
        let is_inside = op.parent().is_some_and(|parent| parent.name() == fusion::EXECUTE);
        shared.fetch_add(is_inside.into(), Relaxed);
        Ok(())
    }));
    (workspace, count)
}

/// Checks every pipeline on `program`, and gives the number of regions that they made.
#[track_caller]
fn assert_same_bits(client: &Client, program: &Program, arguments: &[Datum]) -> usize {
    let (workspace, unfused) = watched(&client.workspace(program));
    let expected = client.bits(&program.run(arguments.to_vec(), &workspace, "main").unwrap());
    let check = |passes: &&str| {
        let fused = transformed(program, passes, Some(client.engine.parameters()));
        let executable = link(fused.clone(), &workspace, "main").unwrap();
        // The first run records, and the second replays.
        for _ in 0..2 {
            let found =
                executable.run(arguments.to_vec()).unwrap_or_else(|e| panic!("{e}\n{fused}"));
            assert!(client.bits(&found) == expected, "{passes}:\n{program}\n{fused}");
        }
        assert_eq!(unfused.load(Relaxed), 0, "{passes}:\n{fused}");
        regions(&fused)
    };
    PIPELINES.iter().map(check).sum()
}

#[test]
fn every_ckks_operation_keeps_its_bits() {
    let client = Client::new();
    let all = ["!ct0", COEFFICIENTS].into_iter().flat_map(cases);
    let repeatable = all.filter(|case| case.program.walk().all(|op| op.name() != ckks::ENCRYPT));
    let check = |Case { program, .. }| assert_same_bits(&client, &program, &arguments(&client));
    assert!(repeatable.map(check).sum::<usize>() > 10);
}

#[test]
fn random_programs_keep_their_bits() {
    for (log_n, seeds) in [(7, 0..12), (11, 12..14)] {
        let spec = ParameterSpec::from_levels(log_n, 4, 40).with_digits(2);
        let client = Client::with(&spec.build_insecure().unwrap());
        for seed in seeds {
            assert!(assert_same_bits(&client, &random_program(seed), &arguments(&client)) > 0);
        }
    }
}

fn fused(program: &Program) -> Program {
    transformed(program, "fuse-elementwise", Some(Client::new().engine.parameters()))
}

fn weighted_sum() -> Program {
    let body = "%a = ckks.multiply_integer_scalar %x {scalar = 3} :: !ct
                %b = ckks.negate %y :: !ct
                %r = ckks.add %a %b :: !ct
                return %r";
    fused(&function(&[("%x", "!ct"), ("%y", "!ct")], body))
}

#[test]
fn one_link_serves_every_depth_and_batches() {
    let (client, program) = (Client::new(), weighted_sum());
    assert_eq!(regions(&program), 1);
    let executable = link(program.clone(), &client.workspace(&program), "main").unwrap();
    let at = |values, depth| {
        let fresh = client.encrypt(values).ciphertext().unwrap();
        Datum::from_ciphertext(client.engine.mod_switch(&fresh, depth).unwrap())
    };
    for depth in [0, 2, 1, 0] {
        let results = executable.run(vec![at(&X, depth), at(&Y, depth)]).unwrap();
        client.check(&results[0], each(|i| 3.0 * X[i] - Y[i]));
        assert_eq!(results[0].ciphertext().unwrap().depth(), depth);
    }
    let batch = Datum::from_batch(vec![at(&X, 0), at(&Y, 0), at(&X, 0)]);
    let results = executable.run(vec![batch, at(&Y, 0)]).unwrap();
    client.check(&results[0].batch().unwrap()[1], Y.map(|y| 2.0 * y));
    client.check(&results[0].batch().unwrap()[2], each(|i| 3.0 * X[i] - Y[i]));

    let error = executable.run(vec![at(&X, 0), at(&Y, 1)]).unwrap_err().to_string();
    assert!(error.contains("depth") && error.contains(rns::ADD_STANDARD), "{error}");
    let stranger = Client::on(&client.engine).encrypt(&Y);
    let error = executable.run(vec![at(&X, 0), stranger]).unwrap_err();
    assert!(matches!(error.cause(), Some(ringfold_ckks::Error::KeyMismatch { .. })), "{error}");
}

#[test]
fn raising_undoes_the_fusing_of_elementwise_runs() {
    let client = Client::new();
    let names = |program: &Program| {
        // Lowering writes out the transform that a product with a plaintext implies.
        let ops = program.walk().filter(|op| op.name() != ckks::TO_NTT);
        let mut names: Vec<_> = ops.map(|op| op.name().to_owned()).collect();
        names.sort();
        names
    };
    for program in (0..4).map(random_program) {
        let (fused, arguments) = (fused(&program), arguments(&client));
        let raised = transformed(&fused, "raise-to-ckks,simplify", None);
        assert!(regions(&fused) > 0 && names(&raised) == names(&program), "{raised}");
        let workspace = client.workspace(&program);
        let [expected, found] = [&program, &raised].map(|program| {
            client.bits(&program.run(arguments.clone(), &workspace, "main").unwrap())
        });
        assert!(expected == found, "{raised}");
    }
}

#[test]
fn an_overlay_still_replaces_an_operation_in_a_region() {
    let (client, program) = (Client::new(), weighted_sum());
    let mut workspace = client.workspace(&program);
    let table = MethodTable::<Datum>::new(rns::DIALECT).key("mine");
    workspace.add_overlay(
        table.method(rns::NEGATE_STANDARD, |call| Ok(Flow::value(call.operand(0)?.clone()))),
    );
    let results = program.run(vec![clear(&X), clear(&Y)], &workspace, "main").unwrap();
    client.check(&results[0], each(|i| 3.0 * X[i] + Y[i]));
}

#[test]
fn a_group_ends_at_an_unknown_effect_and_at_many_operands() {
    let fused = |body: &str| fused(&function(&[("%x", "!ct")], body));
    let pair = |between| {
        let (first, last) = ("%a = ckks.negate %x :: !ct", "%r = ckks.negate %b :: !ct\nreturn %r");
        format!("{first}\n%b = ckks.add %a %x :: !ct\n{between}\n{last}")
    };
    assert_eq!(regions(&fused(&pair(""))), 1);
    assert_eq!(regions(&fused(&pair("acme.overwrite %x"))), 0);

    let mut body = "%k = ref rotation-key:1 :: !key\n%s0 = ckks.negate %x :: !ct\n".to_owned();
    for i in 0..100 {
        body += &format!("%t{i} = ckks.rotate %x %k :: !ct\n");
        body += &format!("%s{} = ckks.add %s{i} %t{i} :: !ct\n", i + 1);
    }
    let program = fused(&(body + "return %s100"));
    let widths = program.walk().filter(|op| op.name() == fusion::EXECUTE);
    assert_eq!(widths.map(|op| op.operands().len()).collect::<Vec<_>>(), [24, 24, 24, 24, 9]);
}

#[test]
#[ignore = "needs RINGFOLD_SHARED"]
fn fheliums_regions_run_fused_needs_shared() {
    let shared = std::env::var_os("RINGFOLD_SHARED").expect("RINGFOLD_SHARED");
    let client = Client::new();
    let cases = [("linear3", each(|i| -2.0 * X[i] - Y[i])), ("sq", each(|i| X[i] * X[i]))];
    for ((name, expected), form) in cases.iter().flat_map(|case| [(case, ""), (case, ".generic")]) {
        let path = PathBuf::from(&shared).join(format!("fhelium/v030_{name}_fusion{form}.mlir"));
        let program = Program::load(&registry(), path).unwrap();
        let (workspace, unfused) = watched(&client.workspace(&program));
        let count = program.function_arguments("main").unwrap().len();
        let results = program.run([clear(&X), clear(&Y)][..count].to_vec(), &workspace, "main");
        client.check(&results.unwrap_or_else(|error| panic!("{error}"))[0], expected.clone());
        assert_eq!((regions(&program), unfused.load(Relaxed)), (1, 0));
    }
}
