//! Every kind of file, damaged by accident or forged on purpose: an error, and never a panic or a wrong result.

use std::panic::catch_unwind;

use ringfold::files::{Stored, secret_key_from_bytes};
use ringfold::{
    Client, ClientPlan, Encrypted, ErrorKind, EvaluationKeys, Model, Options, Parameters,
    PublicKey, Reference, Result, Tensor,
};
use serde_json::{Value, json};

use crate::command::ringfold;
use crate::forgery::{Parts, read, read_and_use, resealed, sealed_plan};
use crate::old_files::{FILES, call, fixture};
use crate::random::Random;

fn bytes_of(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

fn containers() -> impl Iterator<Item = (&'static str, Vec<u8>)> {
    FILES.into_iter().filter(|name| !name.ends_with(".json")).map(|name| (name, bytes_of(name)))
}

#[track_caller]
fn assert_refused(outcome: Result<()>, part: &str) {
    let fault = outcome.expect_err(part);
    assert_eq!(fault.kind(), ErrorKind::Input, "{fault}");
    assert!(fault.to_string().contains(part), "no {part:?} in: {fault}");
}

/// `name` with a change to its description, and valid checksums.
fn described(name: &str, change: impl FnOnce(&mut Value)) -> Vec<u8> {
    let mut parts = Parts::of(&bytes_of(name)).unwrap();
    let mut description =
        serde_json::from_str(parts.metadata["description"].as_str().unwrap()).unwrap();
    change(&mut description);
    parts.metadata["description"] = description.to_string().into();
    parts.sealed()
}

fn planned(change: impl FnOnce(&mut Value)) -> Vec<u8> {
    let mut plan = serde_json::from_slice(&bytes_of("model.client.json")).unwrap();
    change(&mut plan);
    sealed_plan(plan.to_string().as_bytes()).unwrap()
}

#[test]
fn the_manuals_layout_gives_the_same_bytes() {
    for (name, bytes) in containers() {
        assert!(Parts::of(&bytes).unwrap().sealed() == bytes, "{name}");
    }
    read(&planned(|_| {})).unwrap();
}

#[test]
fn a_cut_or_a_flipped_bit_anywhere_is_refused() {
    let mut random = Random::new(7);
    for name in FILES {
        let mut bytes = bytes_of(name);
        read(&bytes).unwrap();
        // Every byte of a small file; of a larger one both ends, and an even spread between.
        let (size, stride) = (bytes.len(), bytes.len().div_ceil(1500));
        for at in (0..size).filter(|at| at % stride == 0 || *at < 16 || size - at <= 80) {
            assert_refused(read(&bytes[..at]), "cut short");
            let bit = 1 << random.size(0, 7);
            bytes[at] ^= bit;
            assert!(read(&bytes).is_err(), "{name}: byte {at}, bit {bit:#x}");
            bytes[at] ^= bit;
        }
    }
}

#[cfg(unix)]
#[test]
fn a_forged_length_is_refused_within_a_small_address_space() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    let refuses = |bytes: &[u8], part| {
        std::fs::write(path, bytes).unwrap();
        let arguments = ["inspect", path, "--threads", "1"];
        crate::command::limited("ulimit -v 600000", &arguments).refuses(&[path, part]);
    };
    for (_, bytes) in containers() {
        for length in [u64::MAX, 1 << 33, 90_000_000] {
            refuses(&[&length.to_le_bytes(), &bytes[8..]].concat(), "header claims");
        }
        // The last tensor claims 32 GB, in a header that is otherwise in order.
        let length = u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
        let mut header: Value = serde_json::from_slice(&bytes[8..8 + length]).unwrap();
        let start = header["checksums"]["data_offsets"][0].as_u64().unwrap();
        header["checksums"]["shape"][0] = json!(1u64 << 30);
        header["checksums"]["data_offsets"][1] = json!(start + (32 << 30));
        let header = header.to_string();
        let start = (header.len() as u64).to_le_bytes();
        refuses(&[&start, header.as_bytes(), &bytes[8 + length..]].concat(), "cut short");
    }
    refuses(&planned(|plan| plan["inputs"][0]["shape"] = json!([1u64 << 40])), "limit");
    refuses(&planned(|plan| plan["lanes"] = json!(1u64 << 40)), "batch");
    refuses(&planned(|plan| plan["outputs"][0]["layout"] = json!([1u64 << 40, [0, 1]])), "layout");
}

#[test]
fn the_wrong_kind_is_named() {
    type Load = fn(&[u8]) -> Result<()>;
    let loaders: [(&str, Load); 7] = [
        ("parameters", |bytes| Parameters::from_bytes(bytes).map(drop)),
        ("secret", |bytes| secret_key_from_bytes(bytes).map(drop)),
        ("public", |bytes| PublicKey::from_bytes(bytes).map(drop)),
        ("eval", |bytes| EvaluationKeys::from_bytes(bytes).map(drop)),
        ("ciphertext", |bytes| ringfold::ckks::Ciphertext::from_bytes(bytes).map(drop)),
        (".ct", |bytes| Encrypted::from_bytes(bytes).map(drop)),
        (".rf", |bytes| Model::from_bytes(bytes).map(drop)),
    ];
    for (own, load) in loaders {
        for (_, bytes) in containers().filter(|(name, _)| !name.contains(own)) {
            assert_refused(load(&bytes), "the file holds ");
        }
        assert_refused(load(&bytes_of("model.client.json")), "JSON file");
        assert_refused(load(b"1,2,3\n4,5,6\n"), "not a file that Ringfold wrote");
        assert_refused(
            load(&std::fs::read(crate::command::digits("model.safetensors")).unwrap()),
            "not one that Ringfold wrote",
        );
    }
    assert_refused(ClientPlan::load(fixture("secret.key")).map(drop), "holds a secret key");
    assert_refused(ClientPlan::from_json(r#"{"x": [1]}"#).map(drop), "no client file");
}

#[test]
fn a_newer_version_or_an_unknown_field_asks_for_a_newer_release() {
    for (name, bytes) in containers() {
        let mut parts = Parts::of(&bytes).unwrap();
        parts.metadata["version"] = "2".into();
        assert_refused(read(&parts.sealed()), "format version 2");
        if !name.ends_with(".compilation") {
            assert_refused(read(&described(name, |own| own["later"] = 1.into())), "newer release");
        }
    }
    assert_refused(read(&planned(|plan| plan["version"] = 2.into())), "format version 2");
    assert_refused(read(&planned(|plan| plan["keys"][0][0] = "later:1".into())), "newer release");
}

#[test]
fn a_client_file_cannot_weaken_its_client_unnoticed() -> Result<()> {
    let text = String::from_utf8(bytes_of("model.client.json")).unwrap();
    assert!(text.contains("INSECURE"));
    assert_refused(ClientPlan::from_json(&text).map(drop), "protect nothing");
    assert_refused(ClientPlan::load(fixture("model.rf")).map(drop), "protect nothing");
    assert_refused(read(&planned(|plan| plan["parameters"]["security"] = "128".into())), "log N");
    assert_refused(
        read(&described("model.rf", |own| own["report"]["security"] = 128.into())),
        "report",
    );
    let wider = described("secure.parameters", |own| own["parameters"]["security"] = "256".into());
    assert_refused(read(&wider), "allows 230");
    assert_refused(
        read(&planned(|plan| plan["feeds"][0]["table"][0] = 4.into())),
        "past its argument",
    );
    for (checks, cause) in [
        (r#"{"limit": 0}"#, "limit on results"),
        (r#"{"guard": 0}"#, "period of its guard"),
        (r#"{"guard": 3}"#, "period of its guard"),
        (r#"{"guard": 128}"#, "period of its guard"),
        (r#"{"mask": 1}"#, "unknown field"),
    ] {
        let checks: Value = serde_json::from_str(checks).unwrap();
        assert_refused(read(&planned(|plan| plan["checks"] = checks)), cause);
    }
    for (columns, cause) in [
        (r#"{"axis": 1, "bounds": []}"#, "do not fit its shape"),
        (r#"{"axis": 0, "bounds": [[0, 1]]}"#, "do not fit its shape"),
        (r#"{"axis": 0, "bounds": [[0, 1], [0, 1], [0, 1], [1, 0]]}"#, "not within"),
        (r#"{"axis": 0, "bounds": [[0, 1], [0, 1], [0, 1], [null, 2]]}"#, "not within"),
    ] {
        let columns: Value = serde_json::from_str(columns).unwrap();
        assert_refused(read(&planned(|plan| plan["inputs"][0]["columns"] = columns)), cause);
    }

    let exposed = planned(|plan| plan["feeds"][0]["table"] = Value::Null);
    let folder = tempfile::tempdir().unwrap();
    let plan = crate::command::file(
        folder.path(),
        "m.client.json",
        std::str::from_utf8(&exposed).unwrap(),
    );
    let input = crate::command::file(folder.path(), "x.csv", "0,1,0,1\n");
    let [key, output] =
        [fixture("secret.key"), folder.path().join("x.ct")].map(|path| path.display().to_string());
    let line =
        ["encrypt", &plan, "--insecure", "--secret-key", &key, "--input", &input, "-o", &output];
    ringfold(&line).refuses(&["[\"x\"] sent to the server in the clear"]);
    let outcome = ringfold(&[&line[..], &["--public", "x"]].concat());
    assert!(outcome.errors.contains("\"x\" is not encrypted"), "{}", outcome.errors);

    // Line ends, indentation and a byte-order mark are no damage.
    let saved = format!("\u{feff}{}\r\n", text.replace("\n  ", "\r\n\t"));
    assert_eq!(ClientPlan::from_json_insecure(saved)?.to_json()?, text);
    Ok(())
}

#[test]
fn a_model_that_decrypts_or_calls_out_is_refused() {
    let forged = |from: &str, to: &str| {
        let mut parts = Parts::of(&bytes_of("model.rf")).unwrap();
        let program = parts.tensors.iter_mut().find(|own| own.0 == "lowered/program").unwrap();
        let text = String::from_utf8(program.2.clone()).unwrap();
        assert!(text.contains(from), "{text}");
        program.2 = text.replacen(from, to, 1).into_bytes();
        read(&parts.sealed())
    };
    assert_refused(forged("fhelium_ckks.rescale", "os.system"), "os.system");
    let decrypting = r#"%key = "fhelium.material.ref"() {symbol = "secret"} : () -> !fhelium_ckks.secret_key<{}>
        %any = "fhelium.material.ref"() {symbol = "any"} : () -> !fhelium_ckks.ciphertext<{}>
        %clear = "fhelium_ckks.decrypt"(%any, %key) : (!fhelium_ckks.ciphertext<{}>, !fhelium_ckks.secret_key<{}>) -> !fhelium_ckks.plaintext<{}>
        func.return"#;
    assert_refused(forged("func.return", decrypting), "cannot decrypt");
}

/// One change of a kind that parsers get wrong: a number, a line, or a stretch of bytes.
fn mutate(bytes: &mut Vec<u8>, random: &mut Random) {
    const NUMBERS: [&str; 12] = [
        "0",
        "1",
        "2",
        "3",
        "5",
        "-1",
        "32",
        "64",
        "1000",
        "4294967295",
        "9223372036854775807",
        "1e300",
    ];
    let Some(last) = bytes.len().checked_sub(1) else { return };
    let (at, other) = (random.size(0, last), random.size(0, last));
    let line = |at: usize| {
        let start = bytes[..at].iter().rposition(|&byte| byte == b'\n').unwrap_or(0);
        start..(at..=last).find(|&end| bytes[end] == b'\n').unwrap_or(last)
    };
    let (range, new): (_, Vec<u8>) = match random.size(0, 9) {
        0 => (at..at + 1, vec![bytes[at] ^ 1 << random.size(0, 7)]),
        1 => (at..at + 1, vec![[0, 0x7f, 0x80, 0xff][random.size(0, 3)]]),
        2 => (at..last.min(at + random.size(1, 8)), bytes[other..last.min(other + 4)].to_vec()),
        3 => (
            line(at),
            if random.size(0, 1) == 0 { Vec::new() } else { bytes[line(other)].to_vec() },
        ),
        _ => {
            let is_first = |i: usize| {
                bytes[i].is_ascii_digit() && (i == 0 || !bytes[i - 1].is_ascii_alphanumeric())
            };
            let starts: Vec<_> = (0..=last).filter(|&i| is_first(i)).collect();
            let Some(&start) = starts.get(at % starts.len().max(1)) else { return };
            let end = (start..=last).find(|&i| !bytes[i].is_ascii_digit()).unwrap_or(last + 1);
            (start..end, NUMBERS[random.size(0, NUMBERS.len() - 1)].into())
        }
    };
    bytes.splice(range, new);
}

/// `original` with one part changed, and valid checksums if it still has a form that takes them.
fn mutant(original: &[u8], random: &mut Random) -> Vec<u8> {
    let mut bytes = original.to_vec();
    match Parts::of(original) {
        Some(mut parts) => {
            // Half of all changes go to the largest tensor, which for a model is its program.
            let largest =
                (0..parts.tensors.len()).max_by_key(|&index| parts.tensors[index].2.len());
            let any = random.size(0, parts.tensors.len());
            match parts.tensors.get_mut(largest.filter(|_| random.size(0, 1) == 0).unwrap_or(any)) {
                Some((_, entry, _)) if entry["dtype"] == "F64" && random.size(0, 1) == 0 => {
                    let count: u64 = entry["shape"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .filter_map(Value::as_u64)
                        .product();
                    entry["shape"] = [json!([count]), json!([1, count]), json!([count, 1])]
                        [random.size(0, 2)]
                    .clone();
                }
                Some((_, _, bytes)) => mutate(bytes, random),
                None => {
                    let mut text =
                        parts.metadata["description"].as_str().unwrap().as_bytes().to_vec();
                    mutate(&mut text, random);
                    parts.metadata["description"] = String::from_utf8_lossy(&text).into();
                }
            }
            bytes = parts.sealed();
        }
        None => mutate(&mut bytes, random),
    }
    resealed(&bytes).unwrap_or(bytes)
}

/// The number of mutants to try, which `RINGFOLD_FUZZ` multiplies.
fn rounds(usual: u64) -> u64 {
    usual * std::env::var("RINGFOLD_FUZZ").map_or(1, |factor| factor.parse().unwrap())
}

#[test]
fn forged_files_with_valid_checksums_never_panic() -> Result<()> {
    let model = Model::load(fixture("model.rf"))?;
    let client = Client::with_secret_key_file(model.client_plan().clone(), fixture("secret.key"))?;
    let (keys, x) = (EvaluationKeys::load(fixture("eval.keys"))?, client.encrypt(&call())?);
    let (server, y) = (model.server(&keys)?, Encrypted::load(fixture("y.ct"))?);
    let exercise = |name: &str, bytes: &[u8]| {
        read_and_use(bytes)?;
        match name {
            "x.ct" => server.run(&Encrypted::from_bytes(bytes)?).map(drop),
            "y.ct" => client.decrypt_all(&Encrypted::from_bytes(bytes)?).map(drop),
            "eval.keys" => model.server(&EvaluationKeys::from_bytes(bytes)?)?.run(&x).map(drop),
            "model.client.json" => {
                let plan = ClientPlan::from_json_insecure(bytes)?;
                Client::with_secret_key(plan, client.secret_key().clone())?
                    .decrypt_all(&y)
                    .map(drop)
            }
            _ => Ok(()),
        }
    };
    let mut panics = Vec::new();
    for name in FILES {
        let (original, mut accepted) = (bytes_of(name), 0);
        let count = rounds(if name.starts_with("model") { 500 } else { 150 });
        for seed in 0..count {
            let bytes = mutant(&original, &mut Random::new(seed));
            match catch_unwind(std::panic::AssertUnwindSafe(|| exercise(name, &bytes))) {
                Ok(Err(fault)) => assert!(!fault.message().is_empty()),
                Ok(Ok(())) => accepted += 1,
                Err(_) => panics.push((name, seed)),
            }
        }
        // Some pass every check, which shows that the checksums are no obstacle.
        assert!((1..count).contains(&accepted), "{name}: {accepted} of {count}");
    }
    assert_eq!(panics, []);
    Ok(())
}

#[test]
fn mutated_onnx_models_never_panic() {
    let original = std::fs::read(fixture("../mixed.onnx")).unwrap();
    let run = |bytes: &[u8]| {
        let source = ringfold::onnx::Options::default().read(bytes, "mixed.onnx")?;
        source.program.verify_strict().unwrap();
        Reference::new(source, &Options::default())?.run(&[Tensor::ones(&[1, 1, 4, 4][..])])
    };
    assert_eq!(run(&original).unwrap()[0].shape(), [1, 2]);
    let mut outcomes = [0; 2];
    for seed in 0..rounds(3000) {
        let (mut bytes, mut random) = (original.clone(), Random::new(seed));
        for _ in 0..random.size(1, 3) {
            // Changes in place keep protobuf's lengths valid, and so reach the operators.
            let at = random.size(0, bytes.len() - 1);
            match random.size(0, 5) {
                0 => mutate(&mut bytes, &mut random),
                1 => bytes[at] = random.size(0, 255) as u8,
                _ => bytes[at] = random.size(0, 9) as u8,
            }
        }
        let outcome =
            catch_unwind(|| run(&bytes).is_ok()).unwrap_or_else(|_| panic!("seed {seed}"));
        outcomes[usize::from(outcome)] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 50), "{outcomes:?}");
}
