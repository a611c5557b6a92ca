//! Servers over a group of threads, in both partitions. The Python tests do the same with real processes.

use ringfold::dialects::{ckks, dist};
use ringfold::distributed::{Group, GroupFault, Keys, Partition, Server};
use ringfold::files::Stored;
use ringfold::ir::pass;
use ringfold::trace::{Input, Traced, trace};
use ringfold::{
    Batch, Client, Compilation, Encrypted, ErrorKind, Model, Options, ParameterSpec, PassResult,
    Result, Security, Tensor, compile, default_pipeline,
};
use ringfold_compile::passes::{BYTE_SECONDS, MESSAGE_SECONDS};

use crate::command::distance;
use crate::random::Random;
use crate::same_bits::assert_same_results;

const WIDTH: usize = 256;
const BOTH: [Partition; 2] = [Partition::Batch, Partition::Model];

/// Options under which messages count as free, so that the partition splits all that it can.
fn eager() -> Options {
    let free = pass::from_fn("free-messages", "", |compilation| {
        let module = compilation.program.module().id();
        for cost in [MESSAGE_SECONDS, BYTE_SECONDS] {
            cost.set(compilation.program.attributes_mut(module), 0.0);
        }
        Ok(PassResult::changed(1))
    });
    Options::default()
        .with_pipeline(default_pipeline().insert_before("select-parameters", free).unwrap())
}

fn calls(count: usize) -> Vec<Vec<Tensor>> {
    Random::new(1).calls(&[vec![WIDTH]], count)
}

/// Two dense layers, with a square between them.
fn network(seed: u64, options: &Options) -> Model {
    let mut random = Random::new(seed);
    let [first, second] = [0, 1].map(|_| random.array(&[WIDTH, WIDTH]) / 12.0);
    let source = trace([("x", Input::encrypted([WIDTH]))], |[x]| {
        let hidden = x.matmul(&first);
        (hidden * hidden).matmul(&second)
    });
    compile(source.unwrap(), &calls(16), options).unwrap()
}

fn serve(model: &Model, client: &Client, group: &Group, partition: Partition) -> Result<Server> {
    let keys = (group.rank() == 0).then(|| client.evaluation_keys().unwrap().into());
    model.server_over(keys, group, partition)
}

/// Rank 0's results, after a check that no other rank has any.
fn run(
    model: &Model,
    client: &Client,
    x: &Encrypted,
    size: usize,
    partition: Partition,
) -> Encrypted {
    let mut results = Group::on_threads(size, |group| {
        let server = serve(model, client, &group, partition).unwrap();
        server.run((group.rank() == 0).then_some(x)).unwrap()
    });
    assert!(results[1..].iter().all(Option::is_none));
    results.swap_remove(0).unwrap()
}

#[track_caller]
fn assert_right(model: &Model, client: &Client, calls: &[Vec<Tensor>], results: &Encrypted) {
    let flat = |results: &[Tensor]| results.iter().flatten().copied().collect::<Vec<_>>();
    let results = client.decrypt_all(results).unwrap();
    assert_eq!(results.len(), calls.len());
    for (call, found) in calls.iter().zip(results) {
        let error = distance(&flat(&found), &flat(&model.reference(call).unwrap()));
        assert!(error <= model.report().predicted_error, "{error}\n{}", model.report());
    }
}

#[test]
fn a_batch_has_the_bits_of_one_server_for_any_number_of_samples_and_ranks() {
    let square =
        trace([("x", Input::encrypted([WIDTH])), ("w", Input::message([WIDTH]))], |[x, w]| {
            vec![x * x + w, w * 2.0]
        });
    let calls = Random::new(2).calls(&[vec![WIDTH], vec![WIDTH]], 450);
    let model = compile(square.unwrap(), &calls, &Options::default()).unwrap();
    let client = model.client().unwrap();
    let alone = model.server(client.evaluation_keys().unwrap()).unwrap();
    for (count, size) in [(1, 1), (1, 3), (2, 5), (7, 3), (450, 2)] {
        let x = client.encrypt_all(&calls[..count]).unwrap();
        let y = run(&model, &client, &x, size, Partition::Batch);
        assert_same_results(model.client_plan(), &y, &alone.run(&x).unwrap());
        assert_right(&model, &client, &calls[..count], &y);
    }
}

#[test]
fn each_rank_of_a_model_has_only_its_keys_and_weights() {
    let (model, calls) = (network(0, &Options::default()), calls(2));
    let client = model.client().unwrap();
    let x = client.encrypt_all(&calls).unwrap();
    let (keys, weights) = (model.report().key_bytes, (2 * WIDTH * WIDTH * 8) as u64);
    let sizes = Group::on_threads(3, |group| {
        let server = match group.rank() {
            2 => Server::join(&group, ringfold::Backend::Cpu).unwrap(),
            _ => serve(&model, &client, &group, Partition::Model).unwrap(),
        };
        let (own, received) =
            (server.key_bytes() + server.weight_bytes(), group.traffic().bytes_received);
        assert!(group.rank() == 0 || (own..own + 100_000).contains(&received), "{own} {received}");
        assert!(server.key_bytes() < 3 * keys / 4 && server.weight_bytes() < weights / 2);
        assert!(server.program().walk().any(|op| op.name() == dist::RECEIVE));
        server.run(Some(&x)).unwrap().inspect(|y| assert_right(&model, &client, &calls, y));
        server.weight_bytes()
    });
    assert!(sizes.iter().sum::<u64>() >= weights);
}

#[test]
fn a_second_client_gets_no_weights_again() {
    let (model, calls) = (network(0, &Options::default()), calls(1));
    let clients = [0, 1].map(|_| model.client().unwrap());
    Group::on_threads(2, |group| {
        let received = clients.each_ref().map(|client| {
            let before = group.traffic().bytes_received;
            let server = serve(&model, client, &group, Partition::Model).unwrap();
            let received = group.traffic().bytes_received - before;
            let y = server.run(Some(&client.encrypt_all(&calls).unwrap())).unwrap();
            y.inspect(|y| assert_right(&model, client, &calls, y));
            (received, server.weight_bytes())
        });
        assert!(group.rank() == 0 || received[1].0 + received[1].1 <= received[0].0);
    });
}

fn transforms(share: &Compilation) -> usize {
    share.program.walk().filter(|op| op.name() == ckks::LINEAR_TRANSFORM).count()
}

#[test]
fn random_programs_keep_their_predicted_error_when_all_is_split() {
    let (mut shared, mut cut) = (0, 0);
    for seed in 0..40 {
        let mut random = Random::new(1000 + seed);
        let (source, shapes) = random.program(true);
        let (examples, unseen) = (random.calls(&shapes, 40), random.calls(&shapes, 2));
        let options = eager().with_batch(Batch::Size(if seed % 3 == 0 { 2 } else { 1 }));
        let (model, size) = (compile(source, &examples, &options).unwrap(), 2 + seed as usize % 4);
        let (client, shares) = (model.client().unwrap(), model.partition(size).unwrap());
        shared += usize::from(shares[1].program.walk().any(|op| op.name() == dist::SEND));
        cut += usize::from(
            shares.iter().map(transforms).sum::<usize>() > transforms(model.compilation()),
        );
        let y = run(&model, &client, &client.encrypt_all(&unseen).unwrap(), size, Partition::Model);
        assert_right(&model, &client, &unseen, &y);
    }
    assert!(shared >= 10 && cut >= 4, "{shared} were shared, and {cut} had a transform cut");
}

#[test]
fn weights_that_are_an_argument_are_cut_too() {
    let inputs = [("x", Input::encrypted([WIDTH])), ("w", Input::message([WIDTH, WIDTH]))];
    let source = trace(inputs, |[x, w]| (x * x).matmul(w)).unwrap();
    let calls = Random::new(5).calls(&[vec![WIDTH], vec![WIDTH, WIDTH]], 2);
    let model = compile(source, &calls, &eager()).unwrap();
    let client = model.client().unwrap();
    let x = client.encrypt_all(&calls[..1]).unwrap();
    for size in [2, 5] {
        let pieces = model.partition(size).unwrap().iter().map(transforms).sum::<usize>();
        assert!(pieces >= 2 * transforms(model.compilation()), "{pieces}");
        assert_right(
            &model,
            &client,
            &calls[..1],
            &run(&model, &client, &x, size, Partition::Model),
        );
    }
}

#[test]
fn independent_ciphertexts_bootstrap_on_different_ranks() {
    let spec = ParameterSpec::from_levels(10, 4, 42)
        .with_bootstrapping(ringfold::ckks::Bootstrapping::new(20));
    let options =
        Options::default().with_parameters(spec.build_insecure().unwrap()).with_tolerance(0.05);
    let mixing = Random::new(4).array(&[8, 8]) / 4.0;
    let deep = |x: Traced| (0..3).fold(x, |x, _| (x * x * 0.5 + 0.25).matmul(&mixing));
    let inputs = ["x", "y"].map(|name| (name, Input::encrypted([8])));
    let calls = Random::new(3).calls(&[vec![8], vec![8]], 8);
    let model =
        compile(trace(inputs, |[x, y]| deep(x) + deep(y)).unwrap(), &calls, &options).unwrap();
    for share in model.partition(2).unwrap() {
        assert!(share.program.walk().any(|op| op.name() == ckks::BOOTSTRAP));
    }
    let client = model.client().unwrap();
    let y = run(&model, &client, &client.encrypt_all(&calls[..1]).unwrap(), 2, Partition::Model);
    assert_right(&model, &client, &calls[..1], &y);
}

#[test]
fn work_that_is_not_worth_a_message_stays_on_rank_0() {
    let source = trace([("x", Input::encrypted([WIDTH]))], |[x]| x * x).unwrap();
    let model = compile(source, &calls(4), &Options::default()).unwrap();
    let (client, stranger) = (model.client().unwrap(), model.client().unwrap());
    Group::on_threads(2, |group| {
        let server = serve(&model, &client, &group, Partition::Model).unwrap();
        assert_eq!(server.key_bytes() == 0, group.rank() == 1);
        let y = server.run(Some(&client.encrypt_all(&calls(2)).unwrap())).unwrap();
        y.inspect(|y| assert_right(&model, &client, &calls(2), y));
        let fault = server.run(Some(&stranger.encrypt_all(&calls(1)).unwrap())).unwrap_err();
        assert!(fault.to_string().contains("one client"), "{fault}");
    });
}

#[test]
fn ranks_under_a_memory_limit_keep_their_keys_in_a_file() {
    let (folder, model) = (tempfile::tempdir().unwrap(), network(0, &Options::default()));
    let (client, path) = (model.client().unwrap(), folder.path().join("eval.keys"));
    client.evaluation_keys().unwrap().save(&path).unwrap();
    let (stored, x) = (model.to_bytes().unwrap(), client.encrypt_all(&calls(2)).unwrap());
    let limited = |megabytes: u64| Model::from_bytes(&stored)?.with_memory_limit(megabytes << 20);
    let least = Vec::from_iter(0..512).partition_point(|&limit| limited(limit).is_err());
    let frugal = limited(least as u64).unwrap();
    for partition in BOTH {
        let results = Group::on_threads(2, |group| {
            let server = match group.rank() {
                0 => frugal.server_over(Some(Keys::from(&*path)), &group, partition),
                _ => Server::join(&group, ringfold::Backend::Cpu),
            };
            server.unwrap().run(Some(&x)).unwrap()
        });
        let whole = run(&model, &client, &x, 2, partition);
        assert_same_results(model.client_plan(), results[0].as_ref().unwrap(), &whole);
    }
}

#[test]
fn every_disagreement_is_named_on_every_rank_and_the_group_goes_on() {
    let (model, other) = (network(0, &Options::default()), network(1, &Options::default()));
    let wider = network(0, &Options::default().with_security(Security::from_bits(256).unwrap()));
    let (client, stranger) = (model.client().unwrap(), model.client().unwrap());
    let keys = |client: &Client| Some(Keys::from(client.evaluation_keys().unwrap()));
    let (own, found) = (model.as_ref().content_hash(), other.as_ref().content_hash());
    let models = format!("disagree on the model: ranks 0, 2 have {own}; rank 1 has {found}");
    let cases = [
        (&other, None, Partition::Batch, &*models),
        (&wider, None, Partition::Batch, "disagree on the parameters"),
        (&model, keys(&stranger), Partition::Batch, "disagree on the keys: rank 0 has"),
        (&model, None, Partition::Model, "partition: ranks 0, 2 have batch; rank 1 has model"),
    ];
    Group::on_threads(3, |group| {
        for (second, keys, partition, expected) in &cases {
            let fault = match group.rank() {
                1 => second.server_over(keys.clone(), &group, *partition),
                _ => serve(&model, &client, &group, Partition::Batch),
            };
            let fault = fault.unwrap_err();
            assert!(fault.to_string().contains(expected), "{fault}");
            assert!(matches!(fault.cause(), Some(GroupFault::Disagreement { .. })));
        }
        let keyless = model.server_over(None, &group, Partition::Batch).unwrap_err();
        assert!(keyless.to_string().contains("rank 0 needs the model and the evaluation keys"));

        let servers =
            [&client, &stranger].map(|own| serve(&model, own, &group, Partition::Batch).unwrap());
        let x = client.encrypt_all(&calls(2)).unwrap();
        let crossed = servers[group.rank() / 2].run(Some(&x)).unwrap_err();
        assert!(crossed.to_string().contains("rank 2 runs another server"), "{crossed}");
        assert_eq!(servers[0].run(None).unwrap_err().kind(), ErrorKind::Input);
        servers[0].run(Some(&x)).unwrap().inspect(|y| assert_right(&model, &client, &calls(2), y));
    });
}
