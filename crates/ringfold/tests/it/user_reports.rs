//! Faults that people met in other CKKS libraries. Each test has the right result, by ordinary arithmetic.

use ndarray::{Array1, Array2, ArrayD};
use ringfold::ckks::KeyKind;
use ringfold::dialects::ckks::{Key, keys};
use ringfold::trace::{Convolution, Input, Traced, trace};
use ringfold::{Error, Model, Options, ParameterSpec, Tensor, compile};
use ringfold_compile::Plan;

use crate::command::distance;
use crate::random::Random;

fn vector(values: impl IntoIterator<Item = f64>) -> Tensor {
    Array1::from_iter(values).into_dyn().into_shared()
}

fn try_model(
    x: &Tensor,
    options: &Options,
    function: impl FnOnce(Traced) -> Traced,
) -> Result<Model, Error> {
    compile(
        trace([("x", Input::encrypted(x.shape()))], |[x]| function(x))?,
        &[vec![x.clone()]],
        options,
    )
}

/// Compiles `function` for `x`, and checks that the encrypted run gives `expected`.
#[track_caller]
fn check(
    x: &Tensor,
    tolerance: f64,
    expected: &[f64],
    function: impl FnOnce(Traced) -> Traced,
) -> Model {
    let model = try_model(x, &Options::default().with_tolerance(tolerance), function).unwrap();
    let found: Vec<f64> = model.run(std::slice::from_ref(x)).unwrap()[0].iter().copied().collect();
    assert!(distance(&found, expected) <= tolerance, "{found:?} is not {expected:?}");
    model
}

fn pinned(log_n: u32, q_bits: &[u32], p_bits: &[u32]) -> Options {
    Options::default()
        .with_parameters(ParameterSpec::from_bits(log_n, q_bits, p_bits, None).build().unwrap())
}

fn mapped(x: &Tensor, function: impl Fn(f64) -> f64) -> Vec<f64> {
    x.iter().map(|&x| function(x)).collect()
}

/// The Chebyshev series with `coefficients`, by the recurrence that a user would write.
fn chebyshev(x: Traced, coefficients: &[f64]) -> Traced {
    let (mut earlier, mut later, mut sum) = (x * 0.0 + 1.0, x, x * 0.0 + coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum += later * coefficient;
        (earlier, later) = (later, 2.0 * (x * later) - earlier);
    }
    sum
}

fn chebyshev_value(x: f64, coefficients: &[f64]) -> f64 {
    coefficients.iter().zip(0..).map(|(c, k)| c * (f64::from(k) * x.acos()).cos()).sum()
}

#[test]
fn a_product_has_room_for_its_result() {
    let source =
        trace([("a", Input::encrypted([])), ("b", Input::encrypted([]))], |[a, b]| a * b).unwrap();
    let call = [7.0, 8.0].map(|number| ArrayD::from_elem(vec![], number).into_shared()).to_vec();
    let model = compile(source, std::slice::from_ref(&call), &Options::default()).unwrap();
    assert!((model.run(&call).unwrap()[0].sum() - 56.0).abs() <= 0.056);
}

#[test]
fn an_odd_series_keeps_its_signs() {
    let (x, odd) = (vector([-0.9, -0.3, 0.2, 1.0]), [0.0, 1.2, 0.0, -0.4, 0.0, 0.2, 0.0, -0.1]);
    check(&x, 1e-4, &mapped(&x, |x| chebyshev_value(x, &odd)), |x| chebyshev(x, &odd));
}

#[test]
fn operands_never_change() {
    let x = vector([1.0, -2.0, 3.0]);
    let model = try_model(&x, &Options::default(), |x| x * x + x.roll(1) - x).unwrap();
    let client = model.client().unwrap();
    let (server, input) =
        (model.server(client.evaluation_keys().unwrap()).unwrap(), client.encrypt(&[x]).unwrap());
    let [first, second] = [(); 2].map(|()| client.decrypt(&server.run(&input).unwrap()).unwrap());
    assert_eq!(first, second);
    assert!(distance(first[0].as_slice().unwrap(), &[3.0, 7.0, 4.0]) <= 0.007);
}

#[test]
fn a_series_of_degree_119_loses_no_bits_and_no_level() {
    let mut random = Random::new(6);
    let coefficients: Vec<_> = (0..120).map(|k| random.number() / f64::from(k + 1)).collect();
    let x = vector((0..16).map(|_| random.number()).chain([1.0]));
    let model = check(&x, 1e-6, &mapped(&x, |x| chebyshev_value(x, &coefficients)), |x| {
        chebyshev(x, &coefficients)
    });
    assert_eq!(model.report().levels, 7);
}

#[test]
fn a_dot_product_is_exact_and_a_small_special_prime_is_refused() {
    check(&vector([-1.0, 0.0, 9.0, 6.0, 90.0]), 1e-2, &[8218.0], |x| x.matmul(x));
    let refusal =
        ParameterSpec::from_bits(13, &[60, 40], &[40], None).build().unwrap_err().to_string();
    assert!(refusal.contains("40 bits") && refusal.contains("60"), "{refusal}");
}

#[test]
fn a_fine_tolerance_is_met_or_a_pinned_chain_says_what_it_can_do() {
    let x = vector([0.0, 1.0, 1.0, 0.0]);
    check(&x, 1e-7, &[0.0, 1.0, 1.0, 0.0], |x| x * x);
    let refusal = try_model(&x, &pinned(12, &[25, 24, 24], &[25]).with_tolerance(1e-7), |x| x * x)
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("The best that can be is"), "{refusal}");
}

#[test]
fn a_short_chain_names_the_levels_and_the_line() {
    let mut random = Random::new(9);
    let (matrix, x) = (
        Array2::from_shape_simple_fn((10, 10), || random.number()),
        vector((0..10).map(|_| random.number())),
    );
    let network = |x: Traced| {
        let y = x.matmul(&matrix);
        (0.5 + 0.197 * y - 0.004 * y * y * y).matmul(&matrix)
    };
    let refusal =
        try_model(&x, &pinned(13, &[50, 40, 40], &[50]), network).unwrap_err().to_string();
    assert!(
        refusal.contains("user_reports.rs:")
            && refusal.contains("needs level 4")
            && refusal.contains("have 2"),
        "{refusal}"
    );
    let hidden = Array1::from_iter(x.iter().copied())
        .dot(&matrix)
        .mapv(|y| 0.5 + 0.197 * y - 0.004 * y * y * y);
    check(&x, 1e-3, &hidden.dot(&matrix).to_vec(), network);
}

#[test]
fn three_products_in_a_row() {
    let factor = Array1::from(vec![4.0, 3.0, 2.0, 1.0, 0.0]);
    check(&vector([4.0; 5]), 1e-2, &[256.0, 108.0, 32.0, 4.0, 0.0], |x| {
        x * &factor * &factor * &factor
    });
}

#[test]
#[allow(clippy::eq_op, reason = "the difference of a value with itself is the subject")]
fn results_that_are_zero_or_tiny() {
    let x = vector([1.0, -2.0, 3.0]);
    check(&x, 1e-3, &[0.0; 3], |x| x - x);
    check(&x, 1e-3, &[0.0; 3], |x| x * &Array1::<f64>::zeros(3));
    check(&x, 1e-7, &mapped(&x, |x| x * 0.00011), |x| x * 0.00011);
    check(&vector([1e-12, -2e-12]), 4e-27, &[1e-24, 4e-24], |x| x * x);
}

#[test]
fn every_degree_up_to_64_is_right_at_the_least_depth() {
    let mut random = Random::new(12);
    let x = vector([-1.0, -0.6, 0.1, 0.7, 1.0]);
    for degree in 0..=64_usize {
        let coefficients: Vec<_> = (0..=degree).map(|_| 0.6 + random.number() / 2.0).collect();
        let expected = mapped(&x, |x| coefficients.iter().fold(0.0, |sum, c| sum * x + c));
        let horner = |x: Traced| {
            coefficients[1..].iter().fold(x * 0.0 + coefficients[0], |sum, &c| sum * x + c)
        };
        assert_eq!(
            check(&x, 1e-3, &expected, horner).report().levels,
            (degree + 1).next_power_of_two().ilog2() as usize,
            "degree {degree}"
        );
    }
}

#[test]
fn two_convolutions_with_many_channels() {
    let mut random = Random::new(13);
    let (first, second, x) = (
        random.array(&[4, 3, 3, 3]) / 4.0,
        random.array(&[2, 4, 3, 3]) / 4.0,
        random.array(&[3, 32, 32]),
    );
    let conv = |x: &ArrayD<f64>, weight: &ArrayD<f64>| {
        let side = x.shape()[1] - 2;
        ArrayD::from_shape_fn(vec![weight.shape()[0], side, side], |at| {
            let taps = weight.indexed_iter().filter(|(tap, _)| tap[0] == at[0]);
            taps.map(|(tap, weight)| weight * x[[tap[1], at[1] + tap[2], at[2] + tap[3]]])
                .sum::<f64>()
        })
    };
    let squares = conv(&x, &first).mapv(|y| y * y);
    let pooled = ArrayD::from_shape_fn(vec![4, 15, 15], |at| {
        (0..4).map(|k| squares[[at[0], 2 * at[1] + k / 2, 2 * at[2] + k % 2]]).sum::<f64>() / 4.0
    });
    check(&x.into_shared(), 1e-3, conv(&pooled, &second).as_slice().unwrap(), |x| {
        x.conv(&first, Convolution::default())
            .pow(2.0)
            .adaptive_average_pool([15, 15])
            .conv(&second, Convolution::default())
    });
}

#[test]
fn a_sum_of_squared_differences() {
    let source = trace([("a", Input::encrypted([16])), ("b", Input::encrypted([16]))], |[a, b]| {
        (a - b).pow(2.0).sum([])
    })
    .unwrap();
    let call = [10, 5].map(|modulus| vector((0..16).map(|i| f64::from(i % modulus)))).to_vec();
    let model = compile(source, std::slice::from_ref(&call), &Options::default()).unwrap();
    assert!((model.run(&call).unwrap()[0].sum() - 150.0).abs() <= 0.15);
}

#[test]
fn eight_thousand_plaintext_products_take_one_level() {
    let mut random = Random::new(18);
    let (x, weights) = (random.array(&[8]), Vec::from_iter((0..8000).map(|_| random.array(&[8]))));
    let expected = weights.iter().fold(x.clone(), |sum, weight| sum + &x * weight);
    let model = check(&x.into_shared(), 1e-2, expected.as_slice().unwrap(), |x| {
        weights.iter().fold(x, |sum, weight| sum + x * weight)
    });
    assert_eq!(model.report().levels, 1);
}

#[test]
fn the_keys_made_are_the_keys_used() {
    for seed in 0..8 {
        let mut random = Random::new(seed);
        let held: Vec<_> = (0..64).map(|step| step == 5 || random.int(0, 4) == 0).collect();
        let matrix = Array2::from_shape_fn((64, 64), |(row, column)| {
            if held[(64 + column - row) % 64] { random.number() } else { 0.0 }
        });
        let x = vector((0..64).map(|_| random.number()));
        let expected = Array1::from_iter(x.iter().map(|x| x * x)).dot(&matrix);
        let model = check(&x, 1e-3, &expected.to_vec(), |x| (x * x).matmul(&matrix));
        let (program, parameters) =
            (model.program(), Plan::of(model.compilation()).unwrap().parameters.clone());
        let kind = |&key: &_| match Key::of(program, key).unwrap() {
            Key::Rotation(step) => KeyKind::Rotation(step).normalized(&parameters),
            _ => KeyKind::Relinearization,
        };
        let used: std::collections::BTreeSet<_> =
            program.walk().flat_map(|op| keys(op).unwrap()).map(kind).collect();
        let client = model.client().unwrap();
        assert_eq!(used, client.evaluation_keys().unwrap().iter().map(|key| key.kind()).collect());
    }
}

#[test]
fn a_bias_does_not_spoil_the_padding() {
    let mut random = Random::new(21);
    let mut matrix =
        |rows, columns| Array2::from_shape_simple_fn((rows, columns), || random.number());
    let (x, a, b) = (matrix(1, 5), matrix(5, 3), matrix(3, 6));
    let hidden = x.dot(&a) + 1.0;
    let x = x.into_dyn().into_shared();
    check(&x, 1e-4, hidden.dot(&b).as_slice().unwrap(), |x| (x.matmul(&a) + 1.0).matmul(&b));
    check(&x, 1e-4, &[hidden.mapv(|y| y * y + 1.0).sum()], |x| {
        ((x.matmul(&a) + 1.0).pow(2.0) + 1.0).sum([])
    });
}

#[test]
fn two_clients_share_a_model_and_foreign_data_is_refused() {
    let x = [vector([1.0, -2.0])];
    let [model, other] =
        [0.0, 1.0].map(|bias| try_model(&x[0], &Options::default(), |x| x * x + bias).unwrap());
    let clients = [&model, &model, &other].map(|model| model.client().unwrap());
    let servers =
        [0, 1].map(|index| model.server(clients[index].evaluation_keys().unwrap()).unwrap());
    let inputs = clients.each_ref().map(|client| client.encrypt(&x).unwrap());
    for index in [0, 1] {
        let y = clients[index].decrypt(&servers[index].run(&inputs[index]).unwrap()).unwrap();
        assert!(distance(y[0].as_slice().unwrap(), &[1.0, 4.0]) <= 0.004);
    }
    let refusal = servers[0].run(&inputs[1]).unwrap_err();
    assert!(
        matches!(refusal.cause(), Some(ringfold::ckks::Error::KeyMismatch { .. })),
        "{refusal}"
    );
    assert!(servers[0].run(&inputs[2]).unwrap_err().message().contains("another model"));
    assert!(
        clients[0].decrypt(&inputs[0]).unwrap_err().message().contains("where results are needed")
    );
}

#[test]
fn pinned_parameters_cannot_lower_the_security_that_is_asked_for() {
    let options = pinned(13, &[50, 40], &[50]).with_security(ringfold::Security::Bits256);
    let refusal = try_model(&vector([1.0]), &options, |x| x * x).unwrap_err().to_string();
    assert!(refusal.contains("256") && refusal.contains("128"), "{refusal}");
}

/// Each product's ciphertexts are freed by the interpreter, whose own tests count them. What could pile up here is kept
/// work, so that is counted.
#[test]
fn the_same_product_in_a_loop_keeps_nothing_new() {
    let (x, weight) = (vector([1.0, -2.0, 3.0, 0.5]), Array1::from(vec![0.5, 0.25, -1.0, 2.0]));
    let model = try_model(&x, &Options::default(), |x| x * &weight).unwrap();
    let engine = ringfold::Engine::new(model.client_plan().parameters());
    let secret = engine.generate_secret_key().unwrap();
    let mut workspace = ringfold::Workspace::new();
    workspace
        .set_engine(engine.clone())
        .set_public_key(engine.generate_public_key(&secret).unwrap());
    workspace.add_materials(model.compilation().material_bindings.clone());
    let executable = ringfold::runtime::link(model.program().clone(), &workspace, "main").unwrap();
    let kept = |_| {
        let ringfold::ir::Datum::Object(result) =
            executable.run(vec![x.clone().into()]).unwrap().remove(0)
        else {
            panic!("a clear result")
        };
        (workspace.public_work(), std::sync::Arc::strong_count(&result))
    };
    assert_eq!(Vec::from_iter((0..100).map(kept)), [(1, 1); 100]);
}
