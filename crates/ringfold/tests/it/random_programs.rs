//! Seeded random programs: against the clear run after every pass, in every packing, and encrypted.

use ringfold::compiler::Goal;
use ringfold::{Batch, Compilation, Options, Reference, Tensor, compile, default_pipeline};
use ringfold_compile::{Calibration, ClearRun, Target};
use ringfold_dialects::Interval;
use ringfold_plan::Packing;

use crate::command::distance;
use crate::random::Random;

fn flat(results: &[Tensor]) -> Vec<f64> {
    results.iter().flatten().copied().collect()
}

/// The results of `calls`, through the packing if there is one yet.
fn clear_results(compilation: &Compilation, calls: &[Vec<Tensor>]) -> Vec<Vec<Tensor>> {
    let run = ClearRun::new(compilation).unwrap();
    let Some(packing) = Packing::of(compilation) else {
        return calls.iter().map(|call| run.run(call).unwrap()).collect();
    };
    let batch = |batch: &[Vec<Tensor>]| {
        let slots = run.run(&packing.pack(batch)).unwrap();
        let lanes = (0..batch.len()).map(|lane| packing.unpack(&slots, lane).unwrap());
        let results = Vec::from_iter(lanes);
        if Calibration::of(compilation).is_some() {
            assert_only_results(&flat(&slots), &flat(&results.concat()));
        }
        results
    };
    calls.chunks(packing.lanes).flat_map(batch).collect()
}

/// A client sees every slot, so each must hold a result or 0, and no partial sum.
fn assert_only_results(slots: &[f64], results: &[f64]) {
    let size = Interval::of(results).magnitude().max(1.0);
    for slot in slots {
        let is_near = |result: &f64| (slot - result).abs() <= 1e-9 * size;
        assert!([0.0].iter().chain(results).any(is_near), "{slot} is none of {results:?}");
    }
}

/// Rings of 32 to 512 slots with up to 8 lanes split most tensors, and so reach every path of the packer.
#[test]
fn every_pass_keeps_the_clear_results_in_every_packing() {
    let pipeline = default_pipeline().without("select-parameters").unwrap();
    for seed in 0..300 {
        let mut random = Random::new(seed);
        let (mut source, shapes) = random.program(false);
        let (reference, unseen) = (
            Reference::new(source.clone(), &Options::default()).unwrap(),
            random.calls(&shapes, 3),
        );
        let expected: Vec<_> = unseen.iter().map(|call| reference.run(call).unwrap()).collect();
        // Without a goal, weights stay live and layouts plain.
        if seed % 4 != 0 {
            let mut goal = Goal::default();
            goal.examples = random.calls(&shapes, 2);
            goal.store(&mut source);
            Target::new(random.int(6, 10) as u32, random.size(1, 8)).store(&mut source);
        }
        let lowered = pipeline.run_observed(&source, |compilation, report| {
            for (found, expected) in clear_results(compilation, &unseen).iter().zip(&expected) {
                let shapes = |results: &[Tensor]| {
                    results.iter().map(|result| result.shape().to_vec()).collect::<Vec<_>>()
                };
                let (error, size) = (
                    distance(&flat(found), &flat(expected)),
                    Interval::of(&flat(expected)).magnitude(),
                );
                assert!(
                    shapes(found) == shapes(expected) && error <= 1e-9 * size.max(1.0),
                    "seed {seed}, {}: {error}\n{}",
                    report.name,
                    compilation.program
                );
            }
            Ok(())
        });
        let lowered =
            lowered.unwrap_or_else(|fault| panic!("seed {seed}: {fault}\n{}", source.program));
        assert_eq!(Calibration::of(&lowered).is_some(), seed % 4 != 0);
        assert!(lowered.program.walk().all(|op| !op.name().contains("logical")), "seed {seed}");
    }
}

/// Runs the programs of `seeds` encrypted, on inputs that the compiler has not seen.
fn encrypted(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let mut random = Random::new(1000 + seed);
        let (source, shapes) = random.program(true);
        let (examples, unseen) = (random.calls(&shapes, 40), random.calls(&shapes, 2));
        let options = Options::default().with_batch(Batch::Size(if seed % 3 == 0 { 2 } else { 1 }));
        let model = compile(source.clone(), &examples, &options)
            .unwrap_or_else(|fault| panic!("seed {seed}: {fault}\n{}", source.program));
        let client = model.client().unwrap();
        let server = model.server(client.evaluation_keys().unwrap()).unwrap();
        let results = client
            .decrypt_all(&server.run(&client.encrypt_all(&unseen).unwrap()).unwrap())
            .unwrap();
        for (call, results) in unseen.iter().zip(results) {
            let (error, report) =
                (distance(&flat(&results), &flat(&model.reference(call).unwrap())), model.report());
            assert!(
                error <= report.predicted_error && report.predicted_error <= report.tolerance,
                "seed {seed}: {error}\n{report}"
            );
        }
    }
}

#[test]
fn encrypted_results_are_within_the_predicted_error() {
    encrypted(0..40);
}

#[test]
#[ignore = "slow"]
fn two_hundred_programs_are_within_the_predicted_error() {
    encrypted(40..200);
}

#[test]
fn a_debug_run_bears_the_noise_model_out_layer_by_layer() {
    let mut random = Random::new(7);
    let (first, second) = (random.array(&[64, 64]), random.array(&[32, 64]));
    let source = ringfold::trace::trace([("x", ringfold::trace::Input::encrypted([64]))], |[x]| {
        let hidden = x.linear(&first, 0.5);
        let square = hidden * hidden;
        square.linear(&second, 0.5)
    });
    let calls = random.calls(&[vec![64]], 4);
    let model = compile(source.unwrap(), &calls, &Options::default()).unwrap();
    let layers = model.debug(&calls[0]).unwrap().layers;
    assert_eq!(layers.iter().map(|layer| layer.level).collect::<Vec<_>>(), [2, 1, 0]);
    for layer in layers {
        let ratio = layer.measured_error.unwrap() / layer.error;
        assert!((0.25..8.0).contains(&ratio), "{layer:?}");
        let measured = layer.measured_rms_error.unwrap();
        assert!(
            (0.25..1.5).contains(&(measured / layer.simulated_rms_error.unwrap())),
            "{layer:?}"
        );
        assert!(measured < layer.measured_error.unwrap() / 2.0, "{layer:?}");
        assert_eq!(layer.measured_values, model.parameters().slots());
    }
    let planned = &model.explain().unwrap().layers[0];
    assert_eq!((planned.measured_rms_error, planned.measured_values), (None, 0));
}
