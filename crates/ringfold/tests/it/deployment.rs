//! Client and server apart: as processes with folders of their own, and as objects that share only bytes.

use std::path::{Path, PathBuf};
use std::sync::Barrier;

use ndarray::{Array1, Array2};
use ringfold::ckks::KeyKind;
use ringfold::files::{Stored, load_secret_key};
use ringfold::trace::{Input, Traced, trace};
use ringfold::{
    Client, ClientPlan, Encrypted, Encryptor, ErrorKind, EvaluationKeys, Flooding, Model, Options,
    ParameterSpec, Result, Tensor, compile,
};

use crate::command::{Outcome, digits, distance, numbers, ringfold_in};
use crate::forgery::{Parts, edited_plan};
use crate::old_files::{FILES, fixture};
use crate::random::Random;

/// A folder in which commands run.
struct Party(tempfile::TempDir);

impl Party {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn try_to(&self, line: &str) -> Outcome {
        ringfold_in(self.0.path(), &Vec::from_iter(line.split(' ')))
    }

    #[track_caller]
    fn does(&self, line: &str) -> Outcome {
        let outcome = self.try_to(line);
        assert_eq!(outcome.status, Some(0), "{line}: {}", outcome.errors);
        outcome
    }

    fn takes(&self, path: impl AsRef<Path>) -> &Self {
        std::fs::copy(&path, self.0.path().join(path.as_ref().file_name().unwrap())).unwrap();
        self
    }

    /// Whether any file here has the bytes `needle`.
    fn holds(&self, needle: &[u8]) -> bool {
        let mut files = std::fs::read_dir(&self.0).unwrap();
        files.any(|file| contains(&std::fs::read(file.unwrap().path()).unwrap(), needle))
    }
}

fn contains(bytes: &[u8], needle: &[u8]) -> bool {
    bytes.windows(needle.len()).any(|window| window[0] == needle[0] && window == needle)
}

const KEYGEN: &str = "keygen model.client.json --secret-key secret.key --evaluation-keys eval.keys";
const ENCRYPT: &str = "encrypt model.client.json --secret-key secret.key --input x.csv -o x.ct";
const EVAL: &str = "eval model.rf --evaluation-keys eval.keys --input x.ct -o y.ct";
const DECRYPT: &str = "decrypt model.client.json --secret-key secret.key --input y.ct --json";

#[test]
fn the_digits_are_classified_by_a_server_that_never_holds_the_secret() -> Result<()> {
    let [server, client, stranger] = [(); 3].map(|()| Party::new());
    server.takes(digits("model.mlir")).takes(digits("model.safetensors")).takes(digits("test.csv"));
    let compiled = server
        .does("compile model.mlir --examples test.csv --batch-size 2 -o model.rf --json")
        .json();
    let tolerance = compiled["report"]["tolerance"].as_f64().unwrap();
    let rows: String = std::fs::read_to_string(digits("test.csv"))
        .unwrap()
        .split_inclusive('\n')
        .take(5)
        .collect();
    for party in [&server, &client, &stranger] {
        std::fs::write(party.path("x.csv"), &rows).unwrap();
    }
    let clear = server.does("run model.mlir --input x.csv --backend clear --json").json();
    let check = |found: serde_json::Value| {
        assert_eq!(found["outputs"][0].as_array().unwrap().len(), 5);
        assert!(distance(&numbers(&found["outputs"]), &numbers(&clear["outputs"])) <= tolerance);
    };
    for name in ["model.mlir", "model.safetensors", "test.csv"] {
        std::fs::remove_file(server.path(name)).unwrap();
    }

    client
        .takes(server.path("model.client.json"))
        .does(&format!("{KEYGEN} --public-key public.key"));
    client.does(ENCRYPT);
    stranger.takes(server.path("model.client.json")).takes(client.path("public.key"));
    stranger.does("encrypt model.client.json --public-key public.key --input x.csv -o x.ct");
    for sender in [&client, &stranger] {
        server.takes(client.path("eval.keys")).takes(sender.path("x.ct")).does(EVAL);
        check(client.takes(server.path("y.ct")).does(DECRYPT).json());
    }
    client.does("decrypt model.client.json --secret-key secret.key --input y.ct --output y.json");
    check(serde_json::from_slice(&std::fs::read(client.path("y.json")).unwrap()).unwrap());

    let secret = load_secret_key(client.path("secret.key"))?;
    let needle: Vec<_> = secret.expose_coefficients()[..64].iter().map(|&own| own as u8).collect();
    assert_eq!(
        [&client, &server, &stranger].map(|party| party.holds(&needle)),
        [true, false, false]
    );
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&client.path("secret.key").metadata().unwrap())
            & 0o777,
        0o600
    );

    let size = |party: &Party, name| party.path(name).metadata().unwrap().len() as f64;
    assert!((1.0..1.01).contains(
        &(size(&client, "eval.keys") / compiled["report"]["key_bytes"].as_f64().unwrap())
    ));
    assert!(size(&client, "x.ct") < 0.51 * size(&stranger, "x.ct"));
    assert_eq!(client.does("inspect y.ct --json").json()["levels"], 0);

    for backend in ["cpu", "clear", "simulate"] {
        check(
            server.does(&format!("run model.rf --input x.csv --backend {backend} --json")).json(),
        );
    }
    assert_eq!(server.does("check model.rf --json").json()["runnable"], true);
    assert!(server.does("explain model.rf").output.contains("model.mlir:18"));
    server
        .try_to("run model.rf --input x.csv --tolerance 1")
        .refuses(&["--tolerance", "compiled already"]);
    Ok(())
}

/// A party with a model of four numbers times `factor`, its keys, and its encrypted input and results.
fn small_deployment(factor: f64, flags: &str) -> Party {
    let (party, source) = (Party::new(), source_of(4, |x| x * x * factor));
    source.program.save(party.path("model.mlir")).unwrap();
    std::fs::write(party.path("x.csv"), "0.5,-1,0.25,1\n").unwrap();
    party.does(&format!("compile model.mlir --range x=-1:1 --tolerance 0.01 -o model.rf{flags}"));
    for line in [KEYGEN, ENCRYPT, EVAL] {
        party.does(line);
    }
    party
}

#[test]
fn another_keys_or_models_file_is_refused_by_name() {
    let pinned = " --parameters log_n=13,levels=2,scale_bits=35";
    let [own, other] = [2.0, 3.0].map(|factor| small_deployment(factor, pinned));
    let twin = Party::new();
    twin.takes(own.path("model.rf")).takes(own.path("model.client.json")).takes(own.path("x.csv"));
    for line in [KEYGEN, ENCRYPT, EVAL] {
        twin.does(line);
    }
    let wider = small_deployment(2.0, " --parameters log_n=13,levels=2,scale_bits=36");
    let with = |line: &str, name: &str, party: &Party| {
        std::fs::copy(party.path(name), own.path(&format!("their.{name}"))).unwrap();
        own.try_to(&line.replace(&format!(" {name}"), &format!(" their.{name}")))
    };
    with(EVAL, "x.ct", &other).refuses(&["their.x.ct", "another model"]);
    with(EVAL, "model.rf", &other).refuses(&["x.ct", "another model"]);
    with(DECRYPT, "y.ct", &other).refuses(&["their.y.ct", "another model"]);
    with(DECRYPT, "model.client.json", &other).refuses(&["another model"]);
    // The twin has the same model, so only its secret key differs.
    let id =
        twin.does("inspect secret.key --json").json()["secret_key_id"].as_str().unwrap().to_owned();
    for (line, name) in
        [(EVAL, "x.ct"), (EVAL, "eval.keys"), (DECRYPT, "y.ct"), (DECRYPT, "secret.key")]
    {
        with(line, name, &twin).refuses(&[&format!("secret key {id}")]);
    }
    for (line, name) in [(EVAL, "eval.keys"), (ENCRYPT, "secret.key"), (DECRYPT, "secret.key")] {
        with(line, name, &wider).refuses(&[&format!("their.{name}"), "belongs to parameters"]);
    }
    own.try_to(&DECRYPT.replace("y.ct", "x.ct")).refuses(&["where results are needed"]);
    own.try_to(&EVAL.replace("eval.keys", "secret.key"))
        .refuses(&["holds a secret key, not evaluation keys"]);
    assert_eq!(own.try_to(&format!("{EVAL} --secret-key secret.key")).status, Some(2));
    assert!(
        distance(&numbers(&own.does(DECRYPT).json()["outputs"]), &[0.5, 2.0, 0.125, 2.0]) <= 0.01
    );
}

#[test]
fn a_secret_key_is_never_overwritten_unasked() {
    let party = small_deployment(2.0, "");
    let keys = || ["secret.key", "eval.keys"].map(|name| std::fs::read(party.path(name)).unwrap());
    let before = keys();
    party.try_to(KEYGEN).refuses(&["secret.key", "--force"]);
    party.try_to(&ENCRYPT.replace("x.ct", "./secret.key")).refuses(&["another name"]);
    party.try_to(&EVAL.replace("y.ct", "secret.key")).refuses(&["holds a secret key"]);
    party.try_to("explain model.rf --html secret.key").refuses(&["holds a secret key"]);
    let keygen = "keygen model.client.json --secret-key new.key --evaluation-keys";
    party.try_to(&format!("{keygen} secret.key")).refuses(&["holds a secret key"]);
    party.try_to(&format!("{keygen} new.key --force")).refuses(&["another name"]);
    assert!(keys() == before && !party.path("new.key").exists());
    party.does(&format!("{KEYGEN} --force"));
    assert!(keys()[0] != before[0]);
}

#[test]
fn every_kind_of_file_can_be_inspected() {
    let party = Party::new();
    for name in FILES {
        let facts = party.takes(fixture(name)).does(&format!("inspect {name} --json")).json();
        assert_eq!(
            (&facts["version"], &facts["bytes"]),
            (&1.into(), &fixture(name).metadata().unwrap().len().into())
        );
        let text = party.does(&format!("inspect {name}")).output;
        let is_secure = name.starts_with("secure") || name.ends_with("compilation");
        assert!(
            text.contains(facts["kind"].as_str().unwrap())
                && text.contains("INSECURE") != is_secure,
            "{text}"
        );
    }
    assert!(party.does("inspect secret.key").output.len() < 400);
    party.try_to("inspect lost.key").refuses(&["lost.key", "cannot read"]);
    party
        .try_to(&KEYGEN.replace("secret.key", "new.key"))
        .refuses(&["protect nothing", "--insecure"]);
}

#[test]
fn only_the_identity_of_a_compiled_model_differs_from_run_to_run_and_between_thread_counts() {
    let party = Party::new();
    party.takes(digits("model.mlir")).takes(digits("model.safetensors"));
    let [one, three] = [1, 3].map(|threads| {
        party.does(&format!(
            "compile model.mlir --range pixels=0:1 --tolerance 0.1 -o m.rf --threads {threads}"
        ));
        let [model, plan] =
            ["m.rf", "m.client.json"].map(|name| std::fs::read(party.path(name)).unwrap());
        let mut parts = Parts::of(&model).unwrap();
        let inner = &mut parts.tensors.iter_mut().find(|own| own.0 == "client").unwrap().2;
        assert!(*inner == plan);
        *inner = edited_plan(inner, |plan| plan["model_id"] = "".into());
        parts.sealed()
    });
    assert!(one == three);
}

#[test]
fn flooded_decryptions_are_counted_across_processes() {
    let party = small_deployment(2.0, " --flooding 20:2");
    let plan = party.path("model.client.json");
    std::fs::write(&plan, showing_the_flood(&ClientPlan::load(&plan).unwrap()).0).unwrap();
    let [first, second] = [(); 2].map(|()| numbers(&party.does(DECRYPT).json()["outputs"]));
    assert!(first != second && distance(&first, &[0.5, 2.0, 0.125, 2.0]) <= 0.01);
    party.try_to(DECRYPT).refuses(&["sized for 2 decryptions"]);
    for line in [&format!("{KEYGEN} --force"), ENCRYPT, EVAL, DECRYPT] {
        party.does(line);
    }
}

/// The client file of `plan` with a grid far under its flood, and the deviation that this gives a result.
fn showing_the_flood(plan: &ClientPlan) -> (Vec<u8>, f64) {
    // A slot sums N coefficients, with weights whose mean square is a half, or 2 in the ring of real slots.
    let parameters = plan.parameters();
    let gain = parameters.degree() as f64 * if parameters.has_real_slots() { 2.0 } else { 0.5 };
    let planned = plan.flooding().unwrap().deviation * gain.sqrt();
    let finer = |plan: &mut serde_json::Value| plan["tolerance"] = (planned / 4.0).into();
    (edited_plan(plan.to_json().unwrap().as_bytes(), finer), planned)
}

fn source_of(length: usize, function: impl FnOnce(Traced) -> Traced) -> ringfold::Compilation {
    trace([("x", Input::encrypted([length]))], |[x]| function(x)).unwrap()
}

fn unit_options(tolerance: f64) -> Options {
    Options::default().with_range("x", -1.0, 1.0).with_tolerance(tolerance)
}

fn matrix(seed: u64, rows: usize, columns: usize) -> Array2<f64> {
    let mut random = Random::new(seed);
    Array2::from_shape_simple_fn((rows, columns), || random.number())
}

fn call(x: &Array1<f64>) -> Vec<Tensor> {
    vec![x.clone().into_dyn().into_shared()]
}

#[test]
fn flooding_adds_its_planned_noise_and_runs_out() -> Result<()> {
    let x = matrix(1, 1, 1024).row(0).to_owned();
    let options = unit_options(1e-3).with_flooding(Flooding::new(30, 3));
    let model =
        Model::from_bytes(&compile(source_of(1024, |x| x * x), &[], &options)?.to_bytes()?)?;
    let (plan, planned) = showing_the_flood(model.client_plan());
    let client = Client::new(ClientPlan::from_json(plan)?)?;
    let y = model.server(client.evaluation_keys()?)?.run(&client.encrypt(&call(&x))?)?;
    for left in [2, 1, 0] {
        let errors = &client.decrypt(&y)?[0] - &x * &x;
        assert!((errors.std(0.0) / planned - 1.0).abs() < 0.2, "{} for {planned}", errors.std(0.0));
        assert!(errors.iter().all(|error| error.abs() <= 1e-3));
        assert_eq!(client.decryptions_left(), Some(left));
    }
    assert_eq!(client.decrypt(&y).unwrap_err().kind(), ErrorKind::Limit);
    // A model's own runs get new keys instead.
    assert_eq!(model.run_all(&vec![call(&x); 7], |_| Ok(()))?.outputs.len(), 7);
    Ok(())
}

#[test]
fn a_loaded_model_is_the_same_model_without_its_examples() -> Result<()> {
    let (weight, rows) = (matrix(2, 8, 4), matrix(3, 40, 8));
    let examples: Vec<_> = rows.outer_iter().map(|row| call(&row.to_owned())).collect();
    let model = compile(
        source_of(8, |x| x.matmul(&weight).tanh()),
        &examples,
        &Options::default().with_tolerance(0.01),
    )?;
    let bytes = model.to_bytes()?;
    let loaded = Model::from_bytes(&bytes)?;
    assert!(loaded.compilation().reports.is_empty() && loaded.to_bytes()? == bytes);
    assert_eq!(
        (loaded.report(), loaded.program().to_text()),
        (model.report(), model.program().to_text())
    );
    assert_eq!(loaded.explain()?.to_string(), model.explain()?.to_string());
    let x = &examples[5];
    assert_eq!(
        (loaded.reference(x)?, loaded.simulate(x)?),
        (model.reference(x)?, model.simulate(x)?)
    );
    assert!(
        loaded
            .debug(x)?
            .layers
            .iter()
            .all(|layer| layer.measured_error < Some(0.01) && layer.measured_error.is_some())
    );

    let found = |number: &f64| {
        contains(&bytes, &number.to_le_bytes())
            || contains(&bytes, &number.to_string().as_bytes()[..12])
    };
    assert!(weight.iter().all(found) && !rows.slice(ndarray::s![..8, ..]).iter().any(found));
    Ok(())
}

#[test]
fn the_client_file_says_nothing_of_the_weights() -> Result<()> {
    let parameters = ParameterSpec::from_levels(13, 2, 35).build().unwrap();
    let plan_of = |weight: Array2<f64>| -> Result<serde_json::Value> {
        let options = unit_options(0.01).with_parameters(parameters.clone());
        let model = compile(source_of(32, |x| x.matmul(&weight)), &[], &options)?;
        let mut plan: serde_json::Value =
            serde_json::from_str(&model.client_plan().to_json()?).unwrap();
        assert!(plan["model_id"].take().is_string() && plan["checksum"].take().is_string());
        Ok(plan)
    };
    assert_eq!(plan_of(matrix(4, 32, 8))?, plan_of(matrix(5, 32, 8))?);
    // Weights of 0 and 1 would be given away whole by a table that skips zeros.
    let pattern = |seed| matrix(seed, 32, 8).mapv(|weight| f64::from(weight > 0.0));
    assert_eq!(plan_of(pattern(6))?, plan_of(pattern(7))?);
    Ok(())
}

#[test]
fn one_loaded_model_serves_clients_on_threads_and_encodes_its_weights_once() -> Result<()> {
    let (weight, rows) = (matrix(8, 16, 16), matrix(9, 4, 16));
    let source = source_of(16, |x| x.matmul(&weight).pow(2.0).matmul(&weight));
    let bytes = compile(source, &[], &unit_options(0.01))?.to_bytes()?;
    let serve = |model: &Model, x: Array1<f64>, together: &Barrier| -> Result<()> {
        let client = Client::new(ClientPlan::from_json(model.client_plan().to_json()?)?)?;
        let server =
            model.server(&EvaluationKeys::from_bytes(&client.evaluation_keys()?.to_bytes()?)?)?;
        let stranger = Encryptor::new(client.plan().clone(), client.public_key()?.clone())?;
        let input = Encrypted::from_bytes(&stranger.encrypt(&call(&x))?.to_bytes()?)?;
        together.wait();
        let y = client.decrypt(&Encrypted::from_bytes(&server.run(&input)?.to_bytes()?)?)?;
        assert!(
            distance(
                y[0].as_slice().unwrap(),
                x.dot(&weight).pow2().dot(&weight).as_slice().unwrap()
            ) <= 0.01
        );
        Ok(())
    };
    let (alone, shared, together) =
        (Model::from_bytes(&bytes)?, Model::from_bytes(&bytes)?, Barrier::new(4));
    serve(&alone, rows.row(0).to_owned(), &Barrier::new(1))?;
    assert_eq!(shared.as_ref().workspace().public_work(), 0);
    std::thread::scope(|scope| {
        let (serve, shared, together) = (&serve, &shared, &together);
        for row in rows.outer_iter() {
            scope.spawn(move || serve(shared, row.to_owned(), together).unwrap());
        }
    });
    assert!(alone.as_ref().workspace().public_work() >= 2);
    assert_eq!(shared.as_ref().workspace().public_work(), alone.as_ref().workspace().public_work());
    Ok(())
}

#[test]
fn a_users_function_is_served_as_its_polynomial() -> Result<()> {
    let model = compile(source_of(4, |x| x.map("wave", f64::sin)), &[], &unit_options(1e-3))?;
    let (loaded, x) = (Model::from_bytes(&model.to_bytes()?)?, matrix(10, 1, 4).row(0).to_owned());
    assert!(
        distance(loaded.run(&call(&x))?[0].as_slice().unwrap(), x.sin().as_slice().unwrap())
            <= 1e-3
    );
    assert!(loaded.reference(&call(&x)).unwrap_err().message().contains("without its source"));
    Ok(())
}

#[test]
fn five_thousand_values_are_saved_in_under_a_megabyte() -> Result<()> {
    let x = matrix(15, 1, 5609).row(0).to_owned();
    let model = compile(source_of(5609, |x| x * x + 1.0), &[call(&x)], &Options::default())?;
    let client = model.client()?;
    let bytes = client.encrypt(&call(&x))?.to_bytes()?;
    let y = model.server(client.evaluation_keys()?)?.run(&Encrypted::from_bytes(&bytes)?)?;
    assert!(bytes.len() < 1_000_000 && y.to_bytes()?.len() < 1_000_000);
    let (found, expected) = (client.decrypt(&y)?, &x * &x + 1.0);
    assert!(
        distance(found[0].as_slice().unwrap(), expected.as_slice().unwrap())
            <= model.report().tolerance
    );
    Ok(())
}

#[test]
fn a_large_ring_gets_only_the_keys_in_use_at_a_size_known_beforehand() -> Result<()> {
    let q_bits = [&[50][..], &[40; 15]].concat();
    let parameters = ParameterSpec::from_bits(15, &q_bits, &[50], None).build().unwrap();
    let (x, party) = (matrix(16, 1, 4).row(0).to_owned(), Party::new());
    let options = unit_options(1e-3).with_parameters(parameters);
    let model = compile(source_of(4, |x| (x * x).sum([])), &[], &options)?;
    let client = model.client()?;
    client.save_evaluation_keys(party.path("eval.keys"))?;
    let (size, announced) =
        (party.path("eval.keys").metadata().unwrap().len(), model.report().key_bytes);
    assert!((announced..announced + 2000).contains(&size) && size < 200_000_000, "{size}");

    let keys = EvaluationKeys::load(party.path("eval.keys"))?;
    let rotations = keys.iter().filter(|key| matches!(key.kind(), KeyKind::Rotation(_))).count();
    assert!(rotations <= 2 && keys.iter().len() == rotations + 1);
    let y = client.decrypt(&model.server(&keys)?.run(&client.encrypt(&call(&x))?)?)?;
    assert!((y[0].sum() - x.dot(&x)).abs() <= 1e-3);
    Ok(())
}

#[test]
fn files_are_loaded_by_the_names_that_python_has() -> Result<()> {
    let folder = Party::new();
    let text = r#"!secret = !fhelium_semantic.secret<{}>
        !public = !fhelium.message<{}>
        func.func @main(%x: !secret) -> !secret {
          %w = "fhelium.material.ref"() {symbol = "w"} : () -> !public
          %y = "fhelium_semantic.multiply"(%x, %w) : (!secret, !public) -> !secret
          func.return %y : !secret
        }"#;
    std::fs::write(folder.path("net.mlir"), text).unwrap();
    let bytes = [2f64, -3.0].map(f64::to_le_bytes).concat();
    let w = safetensors::tensor::TensorView::new(safetensors::Dtype::F64, vec![2], &bytes).unwrap();
    safetensors::serialize_to_file([("w", w)], None, &folder.path("net.safetensors")).unwrap();

    let call = vec![ndarray::array![0.5, 1.0].into_dyn().into_shared()];
    let options = Options::default().with_tolerance(1e-3).with_batch_size(4);
    let source = ringfold::Source::load(folder.path("net.mlir"))?;
    compile(source, std::slice::from_ref(&call), &options)?.save(folder.path("net.rf"))?;

    let model = ringfold::load(folder.path("net.rf"))?;
    assert_eq!((model.report().batch_size, model.inputs().len()), (4, 1));
    let client = ringfold::load_client(folder.path("net.client.json"), None)?;
    assert_eq!(client.plan().parameters(), model.parameters());
    let results = model.server(client.evaluation_keys()?)?.run(&client.encrypt(&call)?)?;
    ringfold::files::save_secret_key(client.secret_key(), folder.path("secret.key"), false)?;
    let secret = load_secret_key(folder.path("secret.key"))?;
    let y =
        ringfold::load_client(folder.path("net.client.json"), Some(secret))?.decrypt(&results)?;
    assert!(distance(y[0].as_slice().unwrap(), &[1.0, -3.0]) <= 1e-3);
    Ok(())
}
