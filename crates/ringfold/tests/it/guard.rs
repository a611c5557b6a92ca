//! The guard, really encrypted: it refuses what leaves a range, and shows nothing of what stays in it.

use ringfold::ckks::{Bootstrapping, Complex64, Engine, RingKind};
use ringfold::trace::{Input, Traced, trace};
use ringfold::{Client, Model, Options, ParameterSpec, Refused, Server, Tensor, compile, ndarray};

use crate::random::Random;

const TOLERANCE: f64 = 1e-2;
const GAIN: f64 = 100.0;

/// A call within the bounds whose hidden value is `hidden`.
fn call(hidden: f64, random: &mut Random) -> Vec<Tensor> {
    let base = random.number() / 2.0;
    vec![ndarray::arr1(&[base + hidden / GAIN, base]).into_dyn().into_shared()]
}

/// `function` of a hidden value that the examples keep in [-1, 1], and the bounds only in [-200, 200].
fn model(function: impl Fn(Traced) -> Traced, options: Options) -> Model {
    let weight = ndarray::array![[GAIN], [-GAIN]];
    let source = trace([("x", Input::encrypted([2]))], |[x]| function(x.matmul(&weight))).unwrap();
    let mut random = Random::new(0);
    let examples = Vec::from_iter((0..64).map(|_| call(random.number(), &mut random)));
    compile(source, &examples, &options.with_tolerance(TOLERANCE)).unwrap()
}

fn pinned(spec: ParameterSpec) -> Options {
    Options::default().with_parameters(spec.build_insecure().unwrap())
}

fn roles(model: &Model) -> (Client, Server) {
    let client = model.client().unwrap();
    let server = model.server(client.evaluation_keys().unwrap()).unwrap();
    (client, server)
}

/// Sends one batch, checks each result that comes back, and gives the samples that are refused.
#[track_caller]
fn refused((client, server): &(Client, Server), hidden: &[f64], of: fn(f64) -> f64) -> Vec<usize> {
    let mut random = Random::new(1);
    let calls = Vec::from_iter(hidden.iter().map(|&hidden| call(hidden, &mut random)));
    let reply = server.run(&client.encrypt_all(&calls).unwrap()).unwrap();
    let (samples, results) = match client.decrypt_all(&reply) {
        Ok(results) => (Vec::new(), results),
        Err(error) => {
            let Refused { samples, results, .. } = error.cause().unwrap();
            (samples.clone(), results.clone().unwrap())
        }
    };
    for (sample, found) in results.iter().flatten().flatten().enumerate() {
        let is_right = (found - of(hidden[sample])).abs() <= TOLERANCE;
        assert!(is_right || samples.contains(&sample), "{found} for {}", hidden[sample]);
    }
    samples
}

/// Sizes from that of the examples to the most that the bounds allow, in both signs.
fn sweep() -> impl Iterator<Item = f64> {
    (0..42).map(|step| (-1.1_f64).powi(step))
}

#[test]
fn a_function_is_guarded_in_each_lane_of_both_kinds_of_ring() {
    for ring in [RingKind::Standard, RingKind::ConjugateInvariant] {
        let spec = ParameterSpec::from_levels(10, 7, 40).with_base_bits(60).with_ring(ring);
        let model = model(|hidden| hidden.sin(), pinned(spec).with_batch_size(8));
        let (roles, mut alone) = (roles(&model), 0);
        for (odd, lane) in sweep().zip((0..8).cycle()) {
            let mut hidden = [0.9, -1.0, 0.0, 0.3, -0.5, 1.0, 0.1, -0.2];
            hidden[lane] = odd;
            let samples = refused(&roles, &hidden, f64::sin);
            assert!(odd.abs() > 1.3 || samples.is_empty(), "{odd}: {samples:?}");
            assert!(odd.abs() < 2.1 || samples.contains(&lane), "{odd}: {samples:?}");
            alone += usize::from(samples == [lane]);
        }
        assert!(alone >= 3, "only {alone} odd samples spared their neighbours");
    }
}

#[test]
fn a_bootstrap_that_feeds_no_polynomial_is_guarded() {
    fn clear(hidden: f64) -> f64 {
        (0..8).fold(hidden, |value, _| value * 0.9 + value * value * 1e-3)
    }
    let steps = |hidden| (0..8).fold(hidden, |it: Traced, _| it * 0.9 + it * it * 1e-3);
    for levels in [4, 7] {
        let spec = ParameterSpec::from_levels(9, levels, 42);
        let model = model(steps, pinned(spec.with_bootstrapping(Bootstrapping::new(22))));
        assert!(model.report().bootstraps > 0 && model.client_plan().has_guard());
        let roles = roles(&model);
        for hidden in sweep().step_by(3) {
            let is_refused = refused(&roles, &[hidden], clear) == [0];
            assert!(is_refused == (hidden.abs() > 2.0) || (1.2..5.0).contains(&hidden.abs()));
        }
    }
}

fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let [a, b] = [a, b].map(|values| {
        let values = ndarray::arr1(values);
        &values - values.mean().unwrap()
    });
    a.dot(&b) / (a.dot(&a) * b.dot(&b)).sqrt()
}

#[test]
fn a_raw_guard_predicts_no_activation_and_no_score() {
    const LANES: usize = 2048;
    let model = model(|hidden| hidden.sin(), Options::default().with_batch_size(LANES));
    let ((client, server), mut random) = (roles(&model), Random::new(2));
    let hidden = Vec::from_iter((0..LANES).map(|_| random.number()));
    let calls = Vec::from_iter(hidden.iter().map(|&hidden| call(hidden, &mut random)));
    let reply = server.run(&client.encrypt_all(&calls).unwrap()).unwrap();
    let engine = Engine::new(reply.parameters());
    let raw = |ciphertext| {
        let plaintext = engine.decrypt(ciphertext, client.secret_key()).unwrap();
        engine.decode_complex(&plaintext).unwrap()
    };
    let [result, guard] = &Vec::from_iter(reply.ciphertexts().map(raw))[..] else {
        panic!("a result and its guard")
    };

    // Any function of the hidden value, T_g of it too, is a sum of these.
    let wave = |degree: u32| hidden.iter().map(move |x| (f64::from(degree) * x.acos()).cos());
    let strongest = |slots: &[Complex64], part: fn(&Complex64) -> f64| {
        let by_sample = slots.chunks(LANES).map(|lanes| Vec::from_iter(lanes.iter().map(part)));
        let found = by_sample.filter(|parts| parts.iter().any(|&it| it != 0.0)).flat_map(|parts| {
            (1..=64).map(move |degree| correlation(&parts, &Vec::from_iter(wave(degree))).abs())
        });
        found.fold(0.0, f64::max)
    };
    assert!(strongest(result, |slot| slot.re) > 0.99);
    let parts: [fn(&Complex64) -> f64; 4] =
        [|it| it.re, |it| it.im, |it| it.re.abs(), |it| it.im.abs()];
    for part in parts {
        // Chance passes seven deviations once in 10^11 times.
        assert!(strongest(guard, part) < 7.0 / (LANES as f64).sqrt());
    }
}

#[test]
fn a_raw_label_tells_nothing_of_the_scores_but_their_order() {
    const LANES: usize = 1024;
    let weight = ndarray::array![[1.0, -1.0, 0.0], [0.0, 0.5, 1.0]];
    let source = trace([("x", Input::encrypted([2]))], |[x]| x.matmul(&weight).argmax(0)).unwrap();
    // The first score leads by 0.2 or more.
    let mut random = Random::new(3);
    let mut draw = || {
        vec![
            ndarray::arr1(&[1.0 + 0.5 * random.number(), 0.3 * random.number()])
                .into_dyn()
                .into_shared(),
        ]
    };
    let calls = Vec::from_iter((0..LANES).map(|_| draw()));
    let options = pinned(ParameterSpec::from_levels(15, 26, 36).with_digits(3)).with_gap(0.15);
    let model = compile(source, &calls[..64], &options.with_batch_size(LANES)).unwrap();
    let (client, server) = roles(&model);
    let reply = server.run(&client.encrypt_all(&calls).unwrap()).unwrap();
    assert!(client.decrypt_all(&reply).unwrap().iter().flatten().flatten().all(|&it| it == 0.0));

    let engine = Engine::new(reply.parameters());
    let label = engine.decrypt(reply.ciphertexts().next().unwrap(), client.secret_key()).unwrap();
    let slots = engine.decode_complex(&label).unwrap();
    let mean = |lane: usize| {
        slots.iter().skip(lane).step_by(LANES).sum::<Complex64>() * LANES as f64
            / slots.len() as f64
    };
    let means = Vec::from_iter((0..LANES).map(mean));
    // What a comparison leaves of its argument is under 2^-16, and the mask must be far above that.
    let deviation = (means.iter().map(|it| it.re * it.re).sum::<f64>() / LANES as f64).sqrt();
    assert!(deviation > 1.0 / 128.0, "{deviation}");
    let parts: [fn(&Complex64) -> f64; 3] = [|it| it.re, |it| it.im, |it| it.re.abs()];
    for (part, degree) in
        parts.into_iter().flat_map(|part| (1..=64).map(move |it| (part, f64::from(it))))
    {
        for lead in [[2.0, -0.5], [1.0, -1.0]] {
            let wave = |call: &Vec<Tensor>| {
                (degree * ((lead[0] * call[0][0] + lead[1] * call[0][1]) / 4.0).acos()).cos()
            };
            let found = correlation(
                &Vec::from_iter(means.iter().map(part)),
                &Vec::from_iter(calls.iter().map(wave)),
            );
            assert!(found.abs() < 7.0 / (LANES as f64).sqrt(), "{found} at degree {degree}");
        }
    }
}
