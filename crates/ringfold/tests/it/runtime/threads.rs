//! The number of threads changes no bit, no error and no order of effects.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use ringfold_ckks::ParameterSpec;
use ringfold_ir::{Datum, Error, ErrorKind};
use ringfold_runtime::{CkksDatum, link};
use ringfold_sync::threads::side_by_side;

use super::ckks_level::{arguments, cases};
use super::fixture::{Client, X, function, random_program, transformed};

fn on<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

#[test]
fn one_two_and_three_threads_give_the_same_bits() {
    // A ring whose limbs go to other threads too.
    let spec = ParameterSpec::from_levels(12, 4, 40).with_digits(2);
    let client = Client::with(&spec.build_insecure().unwrap());
    let passes = ["eliminate-dead-values", "fuse-elementwise", "lower-ckks-to-rns,fuse-rns"];
    let random = (0..6).map(|seed| {
        transformed(
            &random_program(seed),
            passes[seed as usize % 3],
            Some(client.engine.parameters()),
        )
    });
    let transforms = cases("!ct0").into_iter().map(|case| case.program);
    let transforms = transforms.filter(|program| program.to_text().contains("linear_transform"));
    let calls: Vec<_> = (0..4).map(|_| arguments(&client)).collect();
    for program in random.chain(transforms) {
        let keys = client.workspace(&program);
        let [one, two, three] = [1, 2, 3].map(|threads| {
            // A new material forgets the public work, so that it is done on these threads too.
            let mut workspace = keys.clone();
            workspace.set_material("unused", 0.0);
            let executable = link(program.clone(), &workspace, "main").unwrap();
            on(threads, || {
                let mut all = executable.run_all(calls.clone(), || Ok(())).unwrap();
                all.push(executable.run(calls[1].clone()).unwrap());
                all.iter().map(|results| client.bits(results)).collect::<Vec<_>>()
            })
        });
        assert!(one == two && one == three, "{program}");
        assert!(one[1] == one[4] && one[1] != one[2]);
    }
}

#[test]
fn cold_runs_that_steal_each_others_work_do_not_deadlock() {
    let spec = ParameterSpec::from_levels(12, 4, 40).with_digits(2);
    let client = Client::with(&spec.build_insecure().unwrap());
    let weights = (0..8).map(|i| format!("%p{i} = semantic.multiply %x %w :: !secret\n"));
    let body = format!("%w = ref w :: !public\n{}return %p7", weights.collect::<String>());
    let program = function(&[("%x", "!secret")], &body);
    let (mut workspace, x) = (client.workspace(&program), client.encrypt(&X));
    for round in 0..10 {
        workspace.set_material("w", vec![f64::from(round); 8]);
        let executable = link(program.clone(), &workspace, "main").unwrap();
        let run = |_| Ok(client.bits(&executable.run(vec![x.clone()])?));
        let all =
            on(3, || side_by_side::<_, _, ringfold::Error>((0..6).collect(), 3, run)).unwrap();
        assert!(all.iter().all(|bits| *bits == all[0]));
        assert_eq!(workspace.public_work(), 8);
    }
}

#[test]
fn handlers_run_in_order_on_the_calling_thread() {
    let program = function(
        &[("%x", "!ct"), ("%n", "i64")],
        "%a = ckks.negate %x :: !ct
         %b = ckks.add %x %x :: !ct
         %c = acme.first %b %n :: !ct
         %d = acme.second %a %n :: !ct
         %r = ckks.add %c %d :: !ct
         return %r",
    );
    let (client, log) = (Client::new(), Arc::new(Mutex::new(Vec::new())));
    let mut workspace = client.workspace(&program);
    for name in ["acme.first", "acme.second"] {
        let log = log.clone();
        workspace.set_handler(name, move |_, operands, _| {
            let Datum::Int(sample) = operands[1] else { panic!("{:?}", operands[1]) };
            log.lock().unwrap().push((sample, name, std::thread::current().id()));
            Ok(vec![operands[0].clone()])
        });
    }
    let executable = link(program, &workspace, "main").unwrap();
    let calls = (0..8).map(|sample| vec![client.encrypt(&X), Datum::Int(sample)]).collect();
    let (results, caller) =
        on(3, || (executable.run_all(calls, || Ok(())).unwrap(), std::thread::current().id()));
    client.check(&results[7][0], X);
    let expected = (0..8).flat_map(|n| [(n, "acme.first", caller), (n, "acme.second", caller)]);
    assert_eq!(*log.lock().unwrap(), expected.collect::<Vec<_>>());
}

#[test]
fn the_first_bad_sample_is_the_error_and_a_poll_stops_the_rest() {
    let client = Client::new();
    let program =
        function(&[("%x", "!ct"), ("%y", "!ct")], "%r = ckks.add %x %y :: !ct\nreturn %r");
    let executable = link(program.clone(), &client.workspace(&program), "main").unwrap();
    let fresh = client.encrypt(&X);
    let call = |depth| {
        let deeper = client.engine.mod_switch(&fresh.ciphertext().unwrap(), depth).unwrap();
        vec![fresh.clone(), Datum::from_ciphertext(deeper)]
    };
    let expected = executable.run(call(3)).unwrap_err().to_string();
    for threads in [1, 2, 3] {
        let calls = [0, 0, 0, 3, 1, 2, 0].map(call).to_vec();
        let error = on(threads, || executable.run_all(calls, || Ok(()))).unwrap_err();
        assert_eq!(error.to_string(), expected);

        let asked = AtomicUsize::new(0);
        let poll = || match asked.fetch_add(1, Relaxed) {
            0..10 => Ok(()),
            _ => Err(Error::new(ErrorKind::Execution, "cancelled")),
        };
        let error = on(threads, || executable.run_all(vec![call(0); 100], poll)).unwrap_err();
        assert!(error.message() == "cancelled" && asked.load(Relaxed) <= 10 + threads);
    }
}
