//! Refusal by sample: the sound results come back, and the others are named.

use std::path::Path;

use ringfold::ckks::Engine;
use ringfold::distributed::{Group, Partition};
use ringfold::files::Stored;
use ringfold::trace::{Input, trace};
use ringfold::{
    Client, Encrypted, Error, ErrorKind, Model, Options, Refused, Tensor, compile, ndarray,
};
use serde_json::{Value, json};

use crate::command::{distance, file, numbers, ringfold_in};
use crate::forgery::{Parts, sealed_plan};
use crate::random::Random;

const TOLERANCE: f64 = 1e-2;

fn call(row: [f64; 2]) -> Vec<Tensor> {
    vec![ndarray::arr1(&row).into_dyn().into_shared()]
}

fn function([a, b]: [f64; 2]) -> f64 {
    ((a - b) * 100.0).tanh()
}

/// Rows whose two numbers are near one another. `[0.9, -0.9]` is within their bounds, and far outside the fit.
fn rows(count: usize) -> Vec<[f64; 2]> {
    let mut random = Random::new(0);
    (0..count)
        .map(|_| [random.number(), random.number()])
        .map(|[a, d]| [a, a + d / 100.0])
        .collect()
}

fn model(batch_size: usize) -> Model {
    let weight = ndarray::array![[100.0], [-100.0]];
    let source = trace([("x", Input::encrypted([2]))], |[x]| x.matmul(&weight).tanh()).unwrap();
    let options = Options::default().with_tolerance(TOLERANCE).with_batch_size(batch_size);
    let options =
        options.with_pipeline(ringfold::default_pipeline().without("cut-client-parts").unwrap());
    compile(source, &Vec::from_iter(rows(64).into_iter().map(call)), &options).unwrap()
}

#[track_caller]
fn assert_right_but_for(refused: &[usize], rows: &[[f64; 2]], found: &[f64]) {
    assert_eq!(found.len(), rows.len());
    for (sample, (&row, found)) in rows.iter().zip(found).enumerate() {
        let is_right = (found - function(row)).abs() <= TOLERANCE;
        assert!(
            if refused.contains(&sample) { found.is_nan() } else { is_right },
            "{sample}: {found}"
        );
    }
}

#[track_caller]
fn assert_refuses(error: &Error, samples: &[usize], rows: &[[f64; 2]]) {
    let refused = error.cause::<Refused>().unwrap_or_else(|| panic!("{error}"));
    assert_eq!((error.kind(), &refused.samples[..]), (ErrorKind::Range, samples), "{error}");
    let found = Vec::from_iter(refused.results.iter().flatten().flatten().flatten().copied());
    assert_right_but_for(samples, rows, &found);
}

#[test]
fn a_run_serves_the_neighbours_of_odd_samples() {
    let (model, mut rows) = (model(4), rows(10));
    (rows[1], rows[6], rows[8]) = ([0.9, -0.9], [50.0, 0.0], [f64::NAN, 0.0]);
    let calls = Vec::from_iter(rows.iter().copied().map(call));
    for error in
        [model.run_all(&calls, |_| Ok(())), model.simulate_all(&calls)].map(Result::unwrap_err)
    {
        assert_refuses(&error, &[1, 6, 8], &rows);
        let (text, alone) = (error.to_string(), model.simulate(&calls[1]).unwrap_err());
        for part in ["samples 1, 6 and 8 of 10", "sample 6: column 0 of x is 50", alone.message()] {
            assert!(text.contains(part), "no {part:?} in: {text}");
        }
    }
}

#[test]
fn encrypting_names_every_sample_out_of_bounds_and_stays_short() {
    let size = |sample: u32| if sample % 2 == 1 { f64::from(100 + sample) } else { 0.0 };
    let calls = Vec::from_iter((0..100).map(|sample| call([0.0, size(sample)])));
    let error = model(1).client().unwrap().encrypt_all(&calls).unwrap_err();
    let (refused, text) = (error.cause::<Refused>().unwrap(), error.to_string());
    assert!(refused.samples == Vec::from_iter((1..100).step_by(2)) && refused.results.is_none());
    assert!(text.contains("21, 23 and 38 more of 100 are refused"), "{text}");
    assert!(text.contains("sample 5: column 1 of x is 105") && text.lines().count() == 5, "{text}");
}

#[test]
fn an_overflow_refuses_all_that_share_its_ciphertext() {
    let (model, mut rows) = (model(4), rows(10));
    rows[5] = [0.9, -0.9];
    let client = model.client().unwrap();
    let request = client.encrypt_all(&Vec::from_iter(rows.iter().copied().map(call))).unwrap();
    let reply = model.server(client.evaluation_keys().unwrap()).unwrap().run(&request).unwrap();
    let error = client.decrypt_all(&reply).unwrap_err();
    assert_refuses(&error, &[4, 5, 6, 7], &rows);
    assert!(error.to_string().contains("send those singly"), "{error}");
}

/// `model`, after a `change` to the plan and the report in its file.
fn edited(model: &Model, change: impl FnOnce(&mut Value, &mut Value)) -> Model {
    let mut parts = Parts::of(&model.to_bytes().unwrap()).unwrap();
    let text = &mut parts.tensors.iter_mut().find(|own| own.0 == "client").unwrap().2;
    let mut plan: Value = serde_json::from_slice(text).unwrap();
    let mut description: Value = parts.metadata["description"].as_str().unwrap().parse().unwrap();
    change(&mut plan, &mut description["report"]);
    *text = sealed_plan(plan.to_string().as_bytes()).unwrap();
    parts.metadata["description"] = description.to_string().into();
    Model::from_bytes(&parts.sealed()).unwrap()
}

#[test]
fn a_miss_refuses_its_own_sample_and_blames_the_plan() {
    let (model, rows) = (model(1), rows(8));
    let calls = Vec::from_iter(rows.iter().copied().map(call));
    let run = model.simulate_all(&calls).unwrap();
    let strict = run.max_error * 0.999;
    let found = Vec::from_iter(run.outputs.iter().flatten().flatten());
    let missed =
        Vec::from_iter((0..8).filter(|&at| (found[at] - function(rows[at])).abs() > strict));
    let model = edited(&model, |plan, report| {
        (plan["tolerance"], report["tolerance"]) = (strict.into(), strict.into());
    });
    let error = model.simulate_all(&calls).unwrap_err();
    assert_refuses(&error, &missed, &rows);
    assert!(missed.len() < 8 && error.to_string().contains("the plan missed"), "{error}");
}

/// A model whose guard is half of its argument, in two lanes: its second result is made the guard in its file.
fn with_plain_guard() -> Model {
    let source = trace([("x", Input::encrypted([2]))], |[x]| vec![x * 0.25, x * 0.5]).unwrap();
    let options = Options::default().with_tolerance(1e-4).with_range("x", -2.0, 2.0);
    let model = compile(source, &[], &options.with_batch_size(2)).unwrap();
    assert!(!model.client_plan().has_guard());
    edited(&model, |plan, _| {
        plan["outputs"].as_array_mut().unwrap().pop();
        plan.as_object_mut().unwrap().remove("compact");
        plan["checks"] = json!({"limit": 1.0, "guard": 4});
    })
}

fn guards(client: &Client, reply: &Encrypted) -> Vec<Vec<f64>> {
    let engine = Engine::new(reply.parameters());
    let slots = |guard| engine.decrypt_values(guard, client.secret_key()).unwrap();
    reply.ciphertexts().skip(1).step_by(2).map(slots).collect()
}

#[test]
fn every_server_masks_every_guard_afresh() {
    let (model, folder) = (with_plain_guard(), tempfile::tempdir().unwrap());
    let client = model.client().unwrap();
    let (keys, request) =
        (client.evaluation_keys().unwrap(), client.encrypt_all(&vec![call([0.0; 2]); 16]).unwrap());
    let [input, output] = ["x.ct", "y.ct"].map(|name| folder.path().join(name));
    request.save(&input).unwrap();
    let server = model.server(keys).unwrap();
    server.run_file(&input, &output, |_| Ok(())).unwrap();
    let mut replies = vec![server.run(&request).unwrap(), Encrypted::load(&output).unwrap()];
    for partition in [Partition::Batch, Partition::Model] {
        let by_rank = Group::on_threads(2, |group| {
            let server = model.server_over(Some(keys.into()), &group, partition).unwrap();
            server.run(Some(&request)).unwrap()
        });
        replies.extend(by_rank.into_iter().flatten());
    }
    let mut masks: Vec<Vec<f64>> = Vec::new();
    for reply in &replies {
        assert_eq!(client.decrypt_all(reply).unwrap().len(), 16);
        for slots in guards(&client, reply) {
            // The repeats differ, and yet their mean does not remove the mask.
            assert!((0.02..0.063).contains(&distance(&slots[4..], &slots[..slots.len() - 4])));
            let sum = |first| slots.iter().skip(first).step_by(4).sum::<f64>();
            let means = Vec::from_iter((0..4).map(|first| sum(first) * 4.0 / slots.len() as f64));
            assert!(masks.iter().all(|mask| distance(mask, &means) > 2e-4));
            masks.push(means);
        }
    }
    let range = ringfold::Interval::of(masks.iter().flatten());
    assert!(masks.len() == 32 && range.magnitude() < 0.2501 && range.width() > 0.15, "{range}");
}

#[test]
fn a_raised_guard_refuses_its_sample() {
    let model = with_plain_guard();
    let client = model.client().unwrap();
    let calls = [[0.2, -0.4], [0.0, 0.4], [0.0, 2.0]].map(call);
    let server = model.server(client.evaluation_keys().unwrap()).unwrap();
    let reply = server.run(&client.encrypt_all(&calls).unwrap()).unwrap();
    let error = client.decrypt_all(&reply).unwrap_err();
    let Refused { samples, results, .. } = error.cause().unwrap();
    let found = Vec::from_iter(results.iter().flatten().flatten().flatten().copied());
    assert!(samples == &[2] && distance(&found[..4], &[0.05, -0.1, 0.0, 0.1]) < 1e-4);
    assert!(error.message().starts_with("sample 2 of 3 is refused"), "{error}");
    assert!(error.message().contains("a value inside the model"), "{error}");
}

/// The numbers in a file of results, with NaN for JSON's null.
fn written(path: &Path) -> Vec<f64> {
    let bytes = std::fs::read(path).unwrap();
    match path.extension().unwrap().to_str().unwrap() {
        "npy" => npyz::NpyFile::new(&bytes[..]).unwrap().into_vec().unwrap(),
        "csv" => String::from_utf8(bytes).unwrap().lines().map(|x| x.parse().unwrap()).collect(),
        _ => {
            let json: Value = serde_json::from_slice(&bytes).unwrap();
            assert_eq!(numbers(&json["refused"]), [2.0]);
            let rows = json["outputs"][0].as_array().unwrap();
            rows.iter().map(|row| row[0].as_f64().unwrap_or(f64::NAN)).collect()
        }
    }
}

#[test]
fn the_command_writes_the_sound_results_in_every_format() {
    let (folder, mut rows) = (tempfile::tempdir().unwrap(), rows(4));
    rows[2] = [0.9, -0.9];
    model(1).save(folder.path().join("m.rf")).unwrap();
    let lines = Vec::from_iter(rows.iter().map(|[a, b]| format!("{a},{b}\n")));
    file(folder.path(), "x.csv", &lines.concat());
    let run = |line: &str| ringfold_in(folder.path(), &Vec::from_iter(line.split(' ')));
    for line in [
        "keygen m.client.json --secret-key s --evaluation-keys e",
        "encrypt m.client.json --secret-key s --input x.csv -o x.ct",
        "eval m.rf --evaluation-keys e --input x.ct -o y.ct",
    ] {
        assert_eq!(run(line).status, Some(0), "{line}");
    }
    for command in [
        "decrypt m.client.json --secret-key s --input y.ct",
        "run m.rf --input x.csv --backend simulate",
    ] {
        let printed = run(command);
        assert!(
            printed.status == Some(1) && printed.output.contains("sample 2: refused\nsample 3: [")
        );
        let printed: Value =
            serde_json::from_str(&run(&format!("{command} --json")).output).unwrap();
        assert_eq!((&printed["refused"], &printed["outputs"][0][2]), (&json!([2]), &json!([null])));
        for name in ["y.csv", "y.npy", "y.json"] {
            let outcome = run(&format!("{command} -o {name}"));
            assert!(
                outcome.status == Some(1) && outcome.errors.contains("sample 2 of 4 is refused")
            );
            assert_right_but_for(&[2], &rows, &written(&folder.path().join(name)));
            assert_eq!(run(&format!("inspect {name} --json")).json()["refused"], 1);
            std::fs::remove_file(folder.path().join(name)).unwrap();
        }
    }
}
