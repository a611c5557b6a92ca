//! What the planner chooses: levels of security, scales by depth, small keys, low results and flooding.

use ndarray::{Array1, Array2};
use ringfold::ckks::Security;
use ringfold::compiler::{FloodingPlan, Goal};
use ringfold::dialects::logical::{self, Arithmetic, Sides};
use ringfold::dialects::{Role, State, core};
use ringfold::ir::{Builder, pass};
use ringfold::trace::{Input, trace};
use ringfold::{
    Batch, Compilation, ErrorKind, Model, Options, PassResult, Pipeline, Tensor, compile,
    default_pipeline,
};
use ringfold_compile::analyses::CkksState;
use ringfold_compile::{Plan, Target};
use ringfold_plan::{Flooding, Packing};

use crate::command::distance;
use crate::random::Random;

/// Dense layers with squares between them, and weights as PyTorch starts them.
struct Network(Vec<Array2<f64>>);

impl Network {
    fn new(widths: &[usize], seed: u64) -> Self {
        let mut random = Random::new(seed);
        let layer = |pair: &[usize]| {
            let reach = (pair[0] as f64).sqrt().recip();
            Array2::from_shape_simple_fn((pair[0], pair[1]), || reach * random.number())
        };
        Self(widths.windows(2).map(layer).collect())
    }

    fn calls(&self, count: usize, seed: u64) -> Vec<Vec<Tensor>> {
        let (mut random, width) = (Random::new(seed), self.0[0].nrows());
        let mut row = || Array1::from_shape_simple_fn(width, || random.number());
        (0..count).map(|_| vec![row().into_dyn().into_shared()]).collect()
    }

    fn source(&self) -> Compilation {
        let traced = trace([("x", Input::encrypted([self.0[0].nrows()]))], |[x]| {
            let first = x.matmul(&self.0[0]);
            self.0[1..].iter().fold(first, |x, layer| (x * x).matmul(layer))
        });
        traced.unwrap()
    }

    fn clear(&self, call: &[Tensor]) -> Vec<f64> {
        let first = Array1::from_iter(call[0].iter().copied()).dot(&self.0[0]);
        self.0[1..].iter().fold(first, |x, layer| (&x * &x).dot(layer)).to_vec()
    }

    fn compile(&self, options: &Options) -> Model {
        compile(self.source(), &self.calls(32, 1), options).unwrap()
    }

    /// The error of an encrypted run on a new input, which must be within the prediction.
    fn error(&self, model: &Model) -> f64 {
        let call = self.calls(1, 2).remove(0);
        let found = Vec::from_iter(model.run(&call).unwrap()[0].iter().copied());
        let (error, report) = (distance(&found, &self.clear(&call)), model.report());
        assert!(error <= report.predicted_error && report.predicted_error <= report.tolerance);
        error
    }
}

#[test]
fn every_level_of_security_keeps_to_its_row_of_the_table() {
    let network = Network::new(&[16, 16, 16, 4], 0);
    let rows = [(128, [214, 430, 868]), (192, [147, 297, 597]), (256, [114, 230, 462])];
    for (bits, limits) in rows {
        let model =
            network.compile(&Options::default().with_security(Security::from_bits(bits).unwrap()));
        let report = model.report();
        assert_eq!(report.security, bits);
        assert!(report.log_qp <= limits[report.log_n as usize - 13], "{report}");
        network.error(&model);
    }
}

#[test]
fn depths_whose_noise_is_damped_get_smaller_scales() {
    // Each layer shrinks the values, and with them the noise that has come so far.
    let network = Network::new(&[64, 32, 32, 32, 4], 1);
    let model = network.compile(&Options::default());
    let parameters = &Plan::of(model.compilation()).unwrap().parameters;
    let bits = |depth| parameters.scale(depth).log2();
    assert!(bits(0) + 3.0 < bits(parameters.levels()), "{parameters}: {:?}", parameters.groups());
    network.error(&model);
}

#[test]
fn a_network_of_a_hundred_thousand_weights_has_small_keys() {
    let network = Network::new(&[784, 128, 128, 10], 2);
    let outputs = network.calls(32, 1).into_iter().flat_map(|call| network.clear(&call));
    let tolerance = 0.004 * outputs.fold(0.0, |most: f64, output| most.max(output.abs()));
    let model = network.compile(&Options::default().with_tolerance(tolerance));
    println!("{}", model.explain().unwrap());
    assert!(model.report().key_bytes <= 12_000_000, "{}", model.report());
    network.error(&model);
}

#[test]
fn a_full_batch_takes_real_slots_in_half_the_degree() {
    let network = Network::new(&[16, 16, 4], 6);
    let model = network.compile(&Options::default().with_batch(Batch::Size(1024)));
    let parameters = &Plan::of(model.compilation()).unwrap().parameters;
    assert!(
        parameters.has_real_slots() && parameters.slots() == parameters.degree(),
        "{parameters}"
    );
    let calls = network.calls(1024, 2);
    let run = model.run_all(&calls, |_| Ok(())).unwrap();
    for (call, outputs) in calls.iter().zip(&run.outputs) {
        let found = Vec::from_iter(outputs[0].iter().copied());
        assert!(distance(&found, &network.clear(call)) <= model.report().predicted_error);
    }
}

#[test]
fn shallow_results_come_back_at_the_last_level() {
    let source = trace([("x", Input::encrypted([4]))], |[x]| [x + 1.0, x * x * x * x]).unwrap();
    let call = vec![ndarray::arr1(&[0.5, -1.0, 0.25, 1.0]).into_dyn().into_shared()];
    let model = compile(source, std::slice::from_ref(&call), &Options::default()).unwrap();
    let program = model.program();
    let end = program.last_op(program.single_block("main").unwrap()).unwrap();
    let depths = Vec::from_iter(end.operand_types().map(|ty| CkksState::of(ty).depth));
    assert_eq!(depths, [Some(model.report().levels); 2]);
    let found = Vec::from_iter(model.run(&call).unwrap()[0].iter().copied());
    assert!(distance(&found, &[1.5, 0.0, 1.25, 2.0]) <= model.report().tolerance);
}

#[test]
fn what_the_client_packs_does_not_show_which_weights_are_zero() {
    let pruned = |seed| {
        let mut network = Network::new(&[200, 16], seed);
        network.0[0].mapv_inplace(|weight| weight.max(0.0));
        Packing::of(network.compile(&Options::default()).compilation()).unwrap().feeds.clone()
    };
    assert_eq!(pruned(3), pruned(4));
}

#[test]
fn flooding_dwarfs_the_real_noise_and_counts_in_the_tolerance() {
    let network = Network::new(&[16, 8, 4], 5);
    let flooded = |bits, decryptions| {
        Options::default().with_tolerance(1e-3).with_flooding(Flooding::new(bits, decryptions))
    };
    let model = network.compile(&flooded(30, 4));
    let deviation = FloodingPlan::of(model.compilation()).unwrap().deviation;
    let call = network.calls(1, 2).remove(0);
    // A debug run decrypts without flooding.
    let noise = model.debug(&call).unwrap().layers.last().unwrap().measured_error.unwrap();
    assert!(deviation >= (24.0f64 * 4.0).sqrt() * 2f64.powi(15) * noise, "{deviation} for {noise}");
    let simulated = Vec::from_iter(model.simulate(&call).unwrap()[0].iter().copied());
    assert!(distance(&simulated, &network.clear(&call)) > deviation);
    network.error(&model);

    let refusal = |options| compile(network.source(), &network.calls(32, 1), &options).unwrap_err();
    assert_eq!(refusal(flooded(0, 1)).kind(), ErrorKind::Input);
    let fault = refusal(flooded(128, 1 << 40));
    assert!(
        fault.kind() == ErrorKind::Tolerance && fault.message().contains("flooding"),
        "{fault}"
    );
}

#[test]
fn flooding_refuses_a_range_that_is_only_measured() {
    let source =
        trace([("x", Input::encrypted([8]))], |[x]| (x * x.roll(1) + 10.0).log() * 0.3).unwrap();
    let call = vec![Array1::linspace(-3.0, 3.0, 8).into_dyn().into_shared()];
    let options = Options::default().with_tolerance(1e-2).with_flooding(Flooding::new(20, 1));
    let fault = compile(source, &[call], &options).unwrap_err();
    assert!(fault.message().contains("proved ranges"), "{fault}");
}

#[test]
fn flooding_bounds_the_values_inside_a_polynomial() {
    let source = trace([("x", Input::encrypted([8]))], |[x]| x.sigmoid()).unwrap();
    let call = vec![Array1::linspace(-3.0, 3.0, 8).into_dyn().into_shared()];
    let options = Options::default().with_tolerance(1e-2).with_flooding(Flooding::new(20, 1));
    let model = compile(source, std::slice::from_ref(&call), &options).unwrap();
    let expected = Vec::from_iter(call[0].iter().map(|x: &f64| 1.0 / (1.0 + (-x).exp())));
    assert!(
        distance(&Vec::from_iter(model.run(&call).unwrap()[0].iter().copied()), &expected) <= 1e-2
    );
}

#[test]
fn an_iterated_map_holds_its_tolerance_past_the_ends_of_the_examples() {
    let source =
        trace([("x", Input::encrypted([4]))], |[x]| (0..8).fold(x, |x, _| 3.7 * x * (1.0 - x)));
    let call = |x: [f64; 4]| vec![ndarray::arr1(&x).into_dyn().into_shared()];
    let example = |i: u32| call([0, 1, 2, 3].map(|j| 0.21 + 0.58 * f64::from(4 * i + j) / 159.0));
    let options = Options::default().with_range("x", 0.2, 0.8);
    let model = compile(source.unwrap(), &Vec::from_iter((0..40).map(example)), &options).unwrap();
    let x = [0.2, 0.2007, 0.7993, 0.8];
    let expected = x.map(|x| (0..8).fold(x, |x, _| 3.7 * x * (1.0 - x)));
    let found = Vec::from_iter(model.run(&call(x)).unwrap()[0].iter().copied());
    assert!(distance(&found, &expected) <= model.report().tolerance);
}

#[test]
fn the_ring_is_chosen_for_the_pipeline_that_was_given() {
    let deepen = pass::from_fn("deepen", "Spends eight levels on the result.", |compilation| {
        let program = &mut compilation.program;
        let end = program.last_op(program.single_block("main")?).unwrap();
        let (end, mut value) = (end.id(), end.operands()[0]);
        let (secret, public) =
            (program.type_of(value).clone(), logical::value_type(Role::Message, &State::default()));
        let mut builder = Builder::before(program, end);
        for factor in [0.8, 1.25].repeat(4) {
            let factor = builder.value(core::constant(factor), public.clone());
            let product =
                logical::binary(Arithmetic::Multiply, Sides::EncryptedPublic, value, factor);
            value = builder.value(product, secret.clone());
        }
        program.set_operand(end, 0, value);
        Ok(PassResult::changed(8))
    });
    let (network, options) = (Network::new(&[8, 8, 4], 1), Options::default().with_tolerance(1e-3));
    let pipeline = default_pipeline().insert_after("pack-tensors", deepen).unwrap();
    let [usual, deep] =
        [options.clone(), options.with_pipeline(pipeline)].map(|it| network.compile(&it));
    let packed_for = |compilation: &Compilation| Target::of(compilation).unwrap().log_n;
    assert_eq!(deep.report().levels, usual.report().levels + 8);
    assert_eq!(packed_for(deep.compilation()), deep.report().log_n);
    assert!(packed_for(deep.compilation()) > packed_for(usual.compilation()));
    network.error(&deep);

    // A pipeline that stops after the choice makes the same one.
    let mut source = network.source();
    Goal::of(usual.compilation()).as_deref().cloned().unwrap().store(&mut source);
    let all = default_pipeline();
    let first = all.passes().iter().take_while(|pass| pass.name() != "pack-tensors").cloned();
    let stopped = Pipeline::new(first).run(&source).unwrap();
    assert_eq!(packed_for(&stopped), packed_for(usual.compilation()));
}
