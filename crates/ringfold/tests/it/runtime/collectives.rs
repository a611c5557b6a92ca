//! The operations of `fhelium_dist` and `ringfold_dist`, on ranks that are threads.

use ringfold_dialects::registry;
use ringfold_ir::{Datum, ErrorKind, Program, Result};
use ringfold_runtime::collectives::Group;
use ringfold_runtime::{CkksDatum, ReadinessCode, Runnable, Workspace};

use super::fixture::{Client, X, Y, clear, each, function, module, tensor};

const GROUP: &str = "%g = fhelium.resource.ref {symbol = \"group\"} :: !group";

/// What `program` gives on each of `size` ranks, whose group is a resource.
fn run(
    client: &Client,
    program: &Program,
    size: usize,
    arguments: impl Fn(usize) -> Vec<Datum> + Sync,
) -> Vec<Result<Vec<Datum>>> {
    let shared = client.workspace(program);
    Group::on_threads(size, |group| {
        let (mut workspace, arguments) = (shared.clone(), arguments(group.rank()));
        workspace.set_resource("group", group);
        program.run(arguments, &workspace, "main")
    })
}

/// Rank `rank`'s own values.
fn own(rank: usize) -> Vec<f64> {
    each(|i| X[i] + rank as f64 * Y[i])
}

fn integer(datum: &Datum) -> usize {
    let &Datum::Int(number) = datum else { panic!("{datum:?}") };
    number as usize
}

#[test]
fn sums_and_broadcasts_agree_bit_for_bit_on_every_rank() {
    let client = Client::new();
    for size in 1..=7 {
        let root = size / 2;
        let body = format!(
            "{GROUP}
             %s = dist.all_reduce_add_ciphertext %x %g :: !ct
             %b = dist.broadcast %x %g {{root = {root}}} :: !ct
             %r = dist.rank %g :: index
             %n = dist.group_size %g :: index
             return %s %b %r %n"
        );
        let inputs: Vec<_> = (0..size).map(|rank| client.encrypt(&own(rank))).collect();
        let add = |a, b| client.engine.add(&a, &b).unwrap();
        let sum = inputs.iter().map(|x| x.ciphertext().unwrap()).reduce(add).unwrap();
        let expected = client.bits(&[Datum::from_ciphertext(sum), inputs[root].clone()]);
        let program = function(&[("%x", "!ct")], &body);
        let all = run(&client, &program, size, |rank| vec![inputs[rank].clone()]);
        for (rank, results) in all.into_iter().map(Result::unwrap).enumerate() {
            client.check(&results[0], each(|i| (0..size).map(|rank| own(rank)[i]).sum()));
            assert!(client.bits(&results[..2]) == expected && results[1].shape() == Some(&[8]));
            assert_eq!((integer(&results[2]), integer(&results[3])), (rank, size));
        }
    }
}

#[test]
fn a_combine_region_folds_from_the_left_and_may_need_keys() {
    let program = module(
        r#"func.func @main(%x: !secret, %k: i64, %g: !group) -> (!secret, i64) {
          %p = "fhelium_dist.all_reduce"(%x, %g) ({
          ^bb0(%a: !secret, %b: !secret):
            %c = "fhelium_semantic.multiply"(%a, %b) : (!secret, !secret) -> !secret
            "fhelium_dist.yield"(%c) : (!secret) -> ()
          }) : (!secret, !group) -> !secret
          %d = "fhelium_dist.all_reduce"(%k, %g) ({
          ^bb0(%a: i64, %b: i64):
            %c = arith.subi %a, %b : i64
            "fhelium_dist.yield"(%c) : (i64) -> ()
          }) : (i64, !group) -> i64
          func.return %p, %d : !secret, i64
        }"#,
    );
    let client = Client::new();
    let arguments = |rank| vec![clear(&own(rank)), Datum::Int([1000, 100, 10, 1][rank])];
    for results in run(&client, &program, 4, arguments).into_iter().map(Result::unwrap) {
        client.check(&results[0], each(|i| (0..4).map(|rank| own(rank)[i]).product()));
        assert_eq!(integer(&results[1]), 889);
    }
}

#[test]
fn scatter_and_gather_take_batches_and_rows() {
    let body = format!(
        "{GROUP}
         %own = ringfold_dist.scatter %xs %g {{root = 1}} :: !ct
         %negative = ckks.negate %own :: !ct
         %all = ringfold_dist.gather %negative %g {{root = 2}} :: !ct
         %row = ringfold_dist.scatter %w %g {{root = 1}} :: !public
         %rows = ringfold_dist.gather %row %g {{root = 0}} :: !public
         return %own %all %row %rows"
    );
    let (client, program) = (Client::new(), function(&[("%xs", "!ct"), ("%w", "!public")], &body));
    let table = tensor(&[3, 2], &[1.0, 2.0, 3.0, 4.0, 5.0, f64::INFINITY]);
    let arguments = |rank| match rank {
        1 => {
            let items = (0..3).map(|item| client.encrypt(&own(item))).collect();
            vec![Datum::from_batch(items), table.clone().into()]
        }
        _ => vec![Datum::from_batch(Vec::new()), clear(&[])],
    };
    for (rank, results) in run(&client, &program, 3, arguments).into_iter().enumerate() {
        let results = results.unwrap();
        client.check(&results[0], own(rank));
        let gathered = results[1].batch().unwrap();
        assert_eq!(gathered.len(), if rank == 2 { 3 } else { 0 });
        gathered.iter().zip(0..).for_each(|(x, item)| client.check(x, each(|i| -own(item)[i])));
        assert_eq!(results[2].tensor().unwrap(), table.index_axis(ndarray::Axis(0), rank));
        let rows = if rank == 0 { table.clone() } else { tensor(&[0, 2], &[]) };
        assert_eq!(results[3].tensor().unwrap(), rows);
    }
    for outcome in run(&client, &program, 4, arguments) {
        assert!(outcome.unwrap_err().to_string().contains("3 items cannot be scattered over 4"));
    }
}

#[test]
fn tagged_values_may_be_received_in_another_order() {
    let sender = format!(
        "{GROUP}
         %p = ckks.encode %w {{depth = 0, scale = 1099511627776.0}} :: !pt
         ringfold_dist.send %x %g {{to = [1], tag = 7}}
         ringfold_dist.send %p %g {{to = [1], tag = 3}}
         return"
    );
    let receiver = format!(
        "{GROUP}
         %p = ringfold_dist.receive %g {{from = 0, tag = 3}} :: !pt
         %x = ringfold_dist.receive %g {{from = 0, tag = 7}} :: !ct
         %y = ckks.multiply_plaintext %x %p :: !ct
         return %y"
    );
    let client = Client::new();
    let programs =
        [function(&[("%x", "!ct"), ("%w", "!public")], &sender), function(&[], &receiver)];
    let results = Group::on_threads(2, |group| {
        let (rank, mut workspace) = (group.rank(), client.workspace(&programs[0]));
        workspace.set_resource("group", group);
        let arguments = if rank == 0 { vec![client.encrypt(&X), clear(&Y)] } else { Vec::new() };
        programs[rank].run(arguments, &workspace, "main").unwrap()
    });
    client.check(&results[1][0], each(|i| X[i] * Y[i]));
}

#[test]
#[ignore = "needs RINGFOLD_SHARED"]
fn fheliums_programs_run_with_the_group_as_an_argument_or_a_resource_needs_shared() {
    let shared = std::env::var_os("RINGFOLD_SHARED").expect("RINGFOLD_SHARED");
    let client = Client::new();
    for name in ["v030_dist_region.mlir", "v030_dist_specialized.mlir"] {
        let path = std::path::Path::new(&shared).join("fhelium").join(name);
        let program = Program::load(&registry(), path).unwrap();
        let bare = client.workspace(&program);
        assert!(program.readiness(&bare, "main").has(ReadinessCode::MissingResource));
        let pair = |rank| vec![client.encrypt(&own(rank)), client.encrypt(&own(rank + 5))];
        let as_argument = Group::on_threads(3, |group| {
            program.run([pair(group.rank()), vec![group.into()]].concat(), &bare, "main")
        });
        for all in [as_argument, run(&client, &program, 2, pair)] {
            let size = all.len();
            for (rank, results) in all.into_iter().map(Result::unwrap).enumerate() {
                client.check(&results[0], each(|i| (0..size).map(|r| own(r)[i] - own(6)[i]).sum()));
                assert_eq!((integer(&results[1]), integer(&results[2])), (rank, size));
            }
        }
    }
}

fn summing() -> Program {
    let body = format!("{GROUP}\n%s = dist.all_reduce_add_ciphertext %x %g :: !ct\nreturn %s");
    function(&[("%x", "!ct")], &body)
}

#[test]
fn readiness_reports_a_missing_group() {
    let report = summing().readiness(&Client::new().workspace(&summing()), "main");
    let [only] = report.diagnostics() else { panic!("{report}") };
    assert_eq!(
        (only.code, only.subject.as_deref()),
        (ReadinessCode::MissingResource, Some("group"))
    );
    assert!(only.message.contains("no group is bound"), "{report}");
}

#[test]
fn a_fault_on_one_rank_fails_the_run_on_all() {
    let (client, stranger, program) = (Client::new(), Client::new(), summing());
    let mixed = run(&client, &program, 3, |rank| vec![[&client, &stranger][rank / 2].encrypt(&X)]);
    assert!(mixed.into_iter().all(|own| own.unwrap_err().to_string().contains("secret key")));

    let spec = ringfold_ckks::ParameterSpec::from_levels(8, 2, 40);
    let other = Client::with(&spec.build_insecure().unwrap());
    for (second, expected) in [(Some(&other), "disagree on the parameters"), (None, "no engine")] {
        Group::on_threads(2, |group| {
            let own = if group.rank() == 0 { Some(&client) } else { second };
            let mut workspace = own.map_or_else(Workspace::new, |own| own.workspace(&program));
            workspace.set_resource("group", group);
            let fault = program.run(vec![own.unwrap_or(&client).encrypt(&X)], &workspace, "main");
            assert!(fault.unwrap_err().to_string().contains(expected));
        });
    }
}

#[test]
fn no_key_travels_and_no_rank_is_made_up() {
    let client = Client::new();
    let cases = [
        (
            "%k = ref public-key :: !key\n%y = dist.broadcast %k %g {root = 0} :: !key",
            "cannot go to",
        ),
        ("%y = dist.broadcast %x %g {root = 2} :: !ct", "no rank 2 in a group of 2"),
        ("%y = ringfold_dist.gather %x %g {root = 9} :: !ct", "no rank 9 in a group of 2"),
    ];
    for (body, expected) in cases {
        let program = function(&[("%x", "!ct")], &format!("{GROUP}\n{body}\nreturn"));
        for outcome in run(&client, &program, 2, |_| vec![client.encrypt(&X)]) {
            let fault = outcome.unwrap_err();
            assert!(fault.to_string().contains(expected), "{fault}");
            assert_ne!(fault.kind(), ErrorKind::NotReady);
        }
    }
}
