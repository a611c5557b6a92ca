//! Shape rules and clear meanings against PyTorch, and on descriptions that make no sense.

use std::collections::BTreeSet;
use std::process::Command;

use ringfold_dialects::tensor::{self, Operation};
use ringfold_dialects::{Role, State, TensorBuilder, core, registry, semantic};
use ringfold_ir::{Binding, Bindings, Datum, ErrorKind, Program, Tensor};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::programs::{assert_refused, run, tensor, validate, vector};

const STORED: &str = include_str!("../torch/cases.jsonl");

#[derive(Deserialize)]
struct Case {
    op: Json,
    shapes: Vec<Vec<usize>>,
    result: Option<Answer>,
}

#[derive(Deserialize)]
struct Answer {
    shape: Vec<usize>,
    sums: [f64; 2],
}

fn cases(lines: &str) -> impl Iterator<Item = Case> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap())
}

fn operation(description: Json) -> Operation {
    serde_json::from_value(description).unwrap()
}

/// The numbers that the script gives this name to.
fn wave(shape: &[usize], phase: usize) -> Tensor {
    let element = |i: usize| ((i * i * 31 + i * 17 + phase * 101) % 257) as f64 / 32.0 - 4.01;
    tensor(shape, &(0..shape.iter().product()).map(element).collect::<Vec<_>>())
}

fn operands(shapes: &[Vec<usize>]) -> Vec<Tensor> {
    shapes.iter().enumerate().map(|(phase, shape)| wave(shape, phase)).collect()
}

fn matches(result: &Tensor, answer: &Answer) -> bool {
    let finite = result.mapv(|x| match x {
        f64::INFINITY => 11.0,
        f64::NEG_INFINITY => -13.0,
        _ if x.is_nan() => 7.0,
        _ => x,
    });
    let is_close = |(phase, sum): (usize, f64)| {
        let terms = &finite * &wave(result.shape(), phase);
        (terms.sum() - sum).abs() <= 1e-11 * (1.0 + terms.abs().sum())
    };
    result.shape() == answer.shape && [10, 20].into_iter().zip(answer.sums).all(is_close)
}

fn compare(lines: &str) {
    let disagrees = |case: &Case| match (
        operation(case.op.clone()).apply(&operands(&case.shapes)),
        &case.result,
    ) {
        (Ok(result), Some(answer)) => !(matches(&result, answer) && result.is_standard_layout()),
        (ours, theirs) => ours.is_ok() != theirs.is_some(),
    };
    let faults: Vec<_> =
        cases(lines).filter(disagrees).map(|c| format!("{} on {:?}", c.op, c.shapes)).collect();
    assert!(faults.is_empty(), "{} cases differ:\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn stored_answers_of_pytorch_are_met_for_every_operation() {
    compare(STORED);
    let answered = cases(STORED).filter(|case| case.result.is_some());
    let mut tested: BTreeSet<_> = answered.map(|case| operation(case.op).name()).collect();
    // PyTorch has nothing like these, which have tests of their own.
    tested.extend([tensor::GATHER, tensor::LINEAR_MAP, tensor::LINEAR_NEST, tensor::MAP]);
    tested.extend([tensor::AMONG_FIRST, tensor::ORDER_DIGITS, tensor::TREE_ENSEMBLE]);
    // The random operands would not do for these.
    tested.extend([
        tensor::TAKE,
        tensor::TAKE_ALONG,
        tensor::ONE_HOT,
        tensor::WHERE,
        tensor::ROUND_LARGE,
        tensor::ROUND_SINGLE,
        tensor::IS_NAN,
    ]);
    let registry = registry();
    let dialects = [semantic::DIALECT, tensor::DIALECT].map(|name| registry.dialect(name).unwrap());
    let all = dialects.iter().flat_map(|dialect| dialect.operations()).map(|spec| &**spec.name());
    assert_eq!(tested, all.collect());
}

#[test]
#[ignore = "needs RINGFOLD_PYTHON"]
fn fresh_answers_of_pytorch_are_met_needs_python() {
    let python = std::env::var_os("RINGFOLD_PYTHON").expect("RINGFOLD_PYTHON");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/torch/cases.py");
    let output = Command::new(python).args([script, "200"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    compare(&String::from_utf8(output.stdout).unwrap());
}

#[test]
fn every_operation_survives_the_builder_the_text_and_the_interpreter() {
    for case in cases(STORED) {
        let Some(answer) = &case.result else { continue };
        let (operation, mut model) = (operation(case.op), TensorBuilder::new());
        let input = |(i, shape): (usize, &Vec<_>)| {
            model.input(&format!("x{i}"), Role::Encrypted, shape).unwrap()
        };
        let inputs: Vec<_> = case.shapes.iter().enumerate().map(input).collect();
        let result = model.apply(&operation, &inputs).unwrap();
        let (built, materials) = model.finish(&[result]).unwrap();
        let program = Program::parse(&registry(), &built.to_text(), "built").unwrap();
        validate(&program).unwrap();
        let op = program.walk().find(|op| op.name() == operation.name()).unwrap();
        assert_eq!(Operation::of(op).unwrap(), operation);
        let arguments = operands(&case.shapes).into_iter().map(Into::into).collect();
        assert!(
            matches(&run(&program, &materials, arguments).unwrap()[0], answer),
            "{operation:?}"
        );
    }
}

#[test]
fn operands_may_be_in_any_memory_order() {
    for case in cases(STORED) {
        let Some(answer) = &case.result else { continue };
        let by_columns = |x: Tensor| x.t().as_standard_layout().to_shared().reversed_axes();
        let operands: Vec<_> = operands(&case.shapes).into_iter().map(by_columns).collect();
        assert!(
            matches(&operation(case.op.clone()).apply(&operands).unwrap(), answer),
            "{}",
            case.op
        );
    }
}

/// Copies of `json` with one number, or one list, replaced by an awkward one.
fn mutations(json: &Json) -> Vec<Json> {
    let with = |key: &dyn Fn(&mut Json) -> &mut Json, inner: &Json| {
        let replace = |new| {
            let mut copy = json.clone();
            *key(&mut copy) = new;
            copy
        };
        mutations(inner).into_iter().map(replace).collect::<Vec<_>>()
    };
    match json {
        Json::Number(_) => {
            [0, 1, -1, -7, 40, 1 << 28, 1 << 32, i64::MAX, i64::MIN].map(Json::from).into()
        }
        Json::Array(items) => {
            let inner =
                items.iter().enumerate().flat_map(|(i, item)| with(&|copy| &mut copy[i], item));
            let doubled = [&items[..], items].concat();
            inner.chain([json!([]), json!(items.get(1..)), json!(doubled)]).collect()
        }
        Json::Object(fields) => {
            fields.iter().flat_map(|(key, field)| with(&|copy| &mut copy[key], field)).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn awkward_attributes_and_shapes_give_a_result_or_an_error() {
    let is_small =
        |shape: &[usize]| shape.iter().map(|&n| n.max(1) as f64).product::<f64>() < 3000.0;
    let (mut ran, mut refused) = (0, 0);
    for json in
        cases(STORED).flat_map(|case| mutations(&json!({"op": case.op, "shapes": case.shapes})))
    {
        let Ok(Case { op, shapes, .. }) = serde_json::from_value(json) else { continue };
        let Ok(operation) = serde_json::from_value::<Operation>(op) else { continue };
        let sizes = Vec::from_iter(shapes.iter().map(Vec::as_slice));
        match operation.result_shape(&sizes) {
            Ok(_) if operation.steps(&sizes).unwrap() > 1 << 22 => {}
            Ok(shape) if shapes.iter().chain([&shape]).all(|shape| is_small(shape)) => {
                assert_eq!(operation.apply(&operands(&shapes)).unwrap().shape(), shape);
                ran += 1;
            }
            Ok(_) => {}
            Err(_) => refused += 1,
        }
    }
    assert!(ran > 1000 && refused > 1000, "{ran} ran and {refused} were refused");
}

#[test]
fn gather_reads_the_flattened_source_and_zero_for_minus_one() {
    let source = tensor(&[2, 2], &[5.0, 6.0, 7.0, 8.0]);
    let gather = |indices| Operation::Gather.apply(&[source.clone(), indices]);
    let picked = gather(tensor(&[3, 1], &[3.0, -1.0, 0.0])).unwrap();
    assert_eq!(picked, tensor(&[3, 1], &[8.0, 0.0, 5.0]));
    for index in [4.0, -2.0, 0.5, f64::NAN, f64::INFINITY] {
        assert_refused(gather(vector(&[index])), "is not -1 or a whole number below 4");
    }
}

#[test]
fn take_looks_up_slices_and_counts_from_the_end() {
    let table = tensor(&[2, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let take = |axis, indices| Operation::Take { axis }.apply(&[table.clone(), indices]);
    assert_eq!(take(0, tensor(&[], &[-1.0])).unwrap(), vector(&[4.0, 5.0, 6.0]));
    let columns = take(-1, tensor(&[2, 1], &[2.0, 0.0])).unwrap();
    assert_eq!(columns, tensor(&[2, 2, 1], &[3.0, 1.0, 6.0, 4.0]));
    for index in [2.0, -3.0, 0.5, f64::NAN, f64::INFINITY] {
        assert_refused(take(0, vector(&[index])), "among 2");
    }
}

#[test]
fn cells_are_tested_ranked_and_led_to_leaves() {
    let apply = |operation: Operation, operands: &[Tensor]| operation.apply(operands).unwrap();
    assert_eq!(apply(Operation::IsNan, &[vector(&[f64::NAN, f64::INFINITY])]), vector(&[1.0, 0.0]));
    assert_eq!(apply(Operation::RoundSingle, &[vector(&[16_777_217.0])]), vector(&[16_777_216.0]));
    let among = Operation::AmongFirst { axis: 0, descending: true, count: 2 };
    assert_eq!(apply(among, &[vector(&[3.0, 5.0, 1.0, 3.0])]), vector(&[1.0, 1.0, 0.0, 0.0]));
    // The bits of 1 are 3F800000, and its sign is turned.
    let flags = apply(Operation::OrderDigits { single: true }, &[tensor(&[], &[1.0])]);
    let digits = flags.rows().into_iter().map(|row| 16.0 - row.sum());
    assert_eq!(Vec::from_iter(digits), [11.0, 15.0, 8.0, 0.0, 0.0, 0.0, 0.0, 0.0]);

    let rows = tensor(&[3, 1], &[0.5, 0.5_f64.next_up(), f64::NAN]);
    let trees = |right: f64| {
        let nodes = tensor(&[1, 5], &[0.0, 0.5, -1.0, right, 1.0]);
        [rows.clone(), vector(&[0.0, -3.0]), nodes, tensor(&[3, 1], &[1.0, 2.0, 10.0])]
    };
    assert_eq!(apply(Operation::TreeEnsemble, &trees(-2.0)), tensor(&[3, 1], &[11.0, 12.0, 11.0]));
    for right in [0.0, 1.0, -4.0, -1.5, f64::NAN] {
        assert_refused(Operation::TreeEnsemble.apply(&trees(right)), "damaged");
    }
}

#[test]
fn masks_choose_round_and_hide() {
    let (hidden, scores) = (f64::NEG_INFINITY, tensor(&[2, 2], &[1.0, 1e6, 3.0, 40.0]));
    let chosen =
        Operation::Where.apply(&[vector(&[2.0, 0.0]), scores.clone(), tensor(&[], &[hidden])]);
    assert_eq!(chosen.unwrap(), tensor(&[2, 2], &[1.0, hidden, 3.0, hidden]));
    let sums = (&scores - 1e9).into_shared();
    let rounded = Operation::RoundLarge { digits: 24 }.apply(std::slice::from_ref(&sums));
    assert_eq!(rounded.unwrap(), sums.mapv(|sum| f64::from(sum as f32)));
    let mask = tensor(&[2, 2], &[0.0, hidden, hidden, hidden]);
    let weights = Operation::Softmax { axis: 1 }.apply(&[scores, mask]).unwrap();
    assert_eq!(weights, tensor(&[2, 2], &[1.0, 0.0, 0.0, 0.0]));
}

#[test]
fn what_is_known_of_a_function_holds_of_its_values() {
    for (names, _) in tensor::function_names() {
        let function = Operation::function(names[0], &[]).unwrap().scalar_function().unwrap();
        for odd in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN, -1e15] {
            function.at(odd);
        }
        let ends = [-9.3, -4.0, -1.9, -1.1, -1.0, -0.6, 0.0, 0.2, 0.9, 1.0, 1.3, 2.0, 4.6, 11.0];
        let ranges = ends.iter().flat_map(|&low| ends.map(|high| (low, high)));
        let admitted = Vec::from_iter(ranges.filter(|&(a, b)| a < b && function.admits(a, b)));
        assert!(!admitted.is_empty(), "{names:?}");
        for (low, high) in admitted {
            let [least, most] = function.image(low, high).unwrap_or([f64::MIN, f64::MAX]);
            for x in (0..=200).map(|i| high.min(low + (high - low) * f64::from(i) / 200.0)) {
                let (y, slack) = (function.at(x), 1e-12 * (1.0 + function.at(x).abs()));
                assert!(
                    least - slack <= y && y <= most + slack,
                    "{names:?} at {x} in {low}..{high}"
                );
            }
        }
    }
}

#[test]
fn map_calls_the_function_that_is_bound() {
    let ty = semantic::value_type(Role::Message, &State::default());
    let program = Program::from_function(&registry(), "main", [ty.clone()], |b, x| {
        let function = b.value(core::material_ref("f"), ty.clone());
        Ok(vec![b.value(tensor::map(x[0], function), ty.clone())])
    });
    let cube = tensor::UserFunction::new("cube", |x| Ok(x.iter().map(|x| x * x * x).collect()));
    let materials = Bindings::from([("f".into(), Binding::new(Datum::object(cube)))]);
    let results = run(&program.unwrap(), &materials, vec![tensor(&[2, 1], &[2.0, -3.0]).into()]);
    assert_eq!(results.unwrap(), [tensor(&[2, 1], &[8.0, -27.0])]);
}

#[test]
fn extremes_keep_nan_and_softmax_does_not_overflow() {
    let holed = [vector(&[1.0, f64::NAN, -1.0])];
    for name in ["max", "min", "relu", "clamp"] {
        assert!(operation(json!({"op": name})).apply(&holed).unwrap().sum().is_nan(), "{name}");
    }
    let large = Operation::Softmax { axis: 0 }.apply(&[vector(&[1e4, 1e4])]).unwrap();
    assert_eq!(large, vector(&[0.5, 0.5]));
}

#[test]
fn errors_name_the_shapes_and_the_limit() {
    assert_refused(
        Operation::Matmul.result_shape(&[&[2, 3], &[4, 5]]),
        "ringfold_tensor.matmul on the shapes [2, 3] and [4, 5]: the inner extents 3 and 4 differ",
    );
    let outer = Operation::Add.apply(&[wave(&[1 << 15, 1], 0), wave(&[1 << 15], 0)]).unwrap_err();
    assert_eq!(outer.kind(), ErrorKind::Limit);
    assert!(outer.message().contains("[32768, 32768] passes the limit of 268435456"), "{outer}");
}

#[test]
fn descriptions_refuse_what_they_do_not_know() {
    for (description, words) in [
        (json!({"op": "fft"}), "no operation \"fft\""),
        (json!({"op": "conv", "strides": [2]}), "conv has no attribute \"strides\""),
        (json!({"op": "conv", "groups": -1}), "groups of conv"),
        (json!({"op": "reshape"}), "reshape needs shape"),
        (json!({"op": "call", "args": []}), "target"),
    ] {
        let error = serde_json::from_value::<Operation>(description).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_linear_map_is_its_sparse_matrix() {
    let vector = |values: &[f64]| ndarray::Array1::from(values.to_vec()).into_dyn().into_shared();
    let apply = |columns: &[f64]| {
        let operands = [&[1.0, 10.0, 100.0], &[0.0, 2.0, 2.0, 3.0][..], columns, &[2.0, 3.0, -1.0]]
            .map(vector);
        tensor::Operation::LinearMap { shape: vec![3] }.apply(&operands)
    };
    assert_eq!(apply(&[0.0, 2.0, 1.0]).unwrap(), vector(&[302.0, 0.0, -10.0]));
    assert!(apply(&[0.0, 3.0, 1.0]).unwrap_err().message().contains("out of range"));
}
