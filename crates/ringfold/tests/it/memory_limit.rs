//! A memory limit changes what is kept, and never a bit of the result.

use ringfold::files::Stored;
use ringfold::trace::{Input, trace};
use ringfold::{ErrorKind, Model, Options, ParameterSpec, Result, Tensor, compile};
use ringfold_compile::Plan;
use ringfold_plan::Bytes;

use crate::random::Random;
use crate::same_bits::assert_same_results;

const WIDTH: usize = 128;

fn call() -> Vec<Tensor> {
    Random::new(1).calls(&[vec![WIDTH]], 1).remove(0)
}

fn network(options: &Options) -> Result<Model> {
    let mut random = Random::new(0);
    let weights = [0, 1, 2].map(|_| random.array(&[WIDTH, WIDTH]) / 8.0);
    let layers =
        |[x]: [ringfold::trace::Traced; 1]| weights.iter().fold(x, |x, w| (x * x).matmul(w));
    compile(trace([("x", Input::encrypted([WIDTH]))], layers)?, &[call()], options)
}

/// The least limit that `make` accepts, to a megabyte.
fn least_limit(make: impl Fn(u64) -> Result<Model>) -> u64 {
    let megabytes = Vec::from_iter(0..2000);
    1_000_000 * megabytes.partition_point(|&limit| make(1_000_000 * limit).is_err()) as u64
}

/// Runs `model` with all in memory, and again at its least limit with the same keys and input.
fn assert_same_bits(model: &Model, call: &[Tensor]) {
    let (folder, client) = (tempfile::tempdir().unwrap(), model.client().unwrap());
    let (keys, input) = (folder.path().join("eval.keys"), client.encrypt(call).unwrap());
    client.save_evaluation_keys(&keys).unwrap();
    let whole = model.server_from_file(&keys).unwrap().run(&input).unwrap();

    let stored = model.to_bytes().unwrap();
    let limited = |limit| Model::from_bytes(&stored)?.with_memory_limit(limit);
    let limit = least_limit(limited);
    let frugal = limited(limit).unwrap();
    assert!(frugal.report().memory_bytes <= limit && limit < model.report().memory_bytes);
    let server = frugal.server_from_file(&keys).unwrap();
    assert_same_results(model.client_plan(), &server.run(&input).unwrap(), &whole);

    // The keys are read at each use, so damage to their file shows in the next run.
    std::fs::File::options().write(true).open(&keys).unwrap().set_len(1000).unwrap();
    assert!(server.run(&input).unwrap_err().to_string().contains("eval.keys"));
}

#[test]
fn keys_and_weights_on_demand_give_the_same_bits() {
    assert_same_bits(&network(&Options::default()).unwrap(), &call());
}

#[test]
fn bootstraps_on_demand_give_the_same_bits() {
    let spec = ParameterSpec::from_levels(10, 2, 42)
        .with_bootstrapping(ringfold::ckks::Bootstrapping::new(20));
    let options =
        Options::default().with_parameters(spec.build_insecure().unwrap()).with_tolerance(0.05);
    let model = network(&options).unwrap();
    assert!(model.report().bootstraps > 0);
    assert_same_bits(&model, &call());
    // Whoever only loads this model has not asked for insecure keys.
    let loaded = Model::from_bytes(&model.to_bytes().unwrap()).unwrap();
    assert!(loaded.client().unwrap_err().message().contains("INSECURE"));
}

#[test]
fn a_limited_model_keeps_few_keys_and_weights_and_saves_its_limit() {
    let whole = network(&Options::default()).unwrap();
    let limit = least_limit(|limit| network(&Options::default().with_memory_limit(limit)));
    let frugal = network(&Options::default().with_memory_limit(limit)).unwrap();
    let all = Plan::of(frugal.compilation()).unwrap().keys.bytes();
    assert!(frugal.client().unwrap().evaluation_keys().unwrap().bytes() < all / 4);
    for model in [&whole, &frugal] {
        model.run(&call()).unwrap();
    }
    assert!(frugal.as_ref().workspace().public_work() < whole.as_ref().workspace().public_work());
    assert!(frugal.report().predicted_seconds > whole.report().predicted_seconds);
    assert_eq!(Model::from_bytes(&frugal.to_bytes().unwrap()).unwrap().report(), frugal.report());
}

#[test]
fn a_plan_that_cannot_fit_is_refused_with_figures() {
    let fault = network(&Options::default().with_memory_limit(5_000_000)).unwrap_err();
    assert!(
        fault.kind() == ErrorKind::Limit && fault.message().contains("limit is 5.0 MB"),
        "{fault}"
    );
}

#[test]
fn sizes_are_read_as_people_write_them() {
    let sizes = [
        ("8GB", 8_000_000_000),
        (" 1.5 GiB", 3 << 29),
        ("512m", 512_000_000),
        ("4096", 4096),
        ("2e9", 2_000_000_000),
    ];
    for (text, bytes) in sizes {
        assert_eq!(text.parse::<Bytes>().unwrap(), Bytes(bytes));
    }
    for text in ["", "GB", "-1GB", "0", "8 gallons", "nan", "inf", "1,5GB"] {
        assert!(text.parse::<Bytes>().is_err(), "{text}");
    }
}
