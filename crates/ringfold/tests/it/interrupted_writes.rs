//! Writers that are killed or that run out of room, and a file past 4 GB.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use ringfold::ckks::{KeyKind, KeySource, SecretKey, SwitchingKey};
use ringfold::files::{KeyFile, Stored, load_secret_key, save_secret_key};
use ringfold::{Engine, ParameterSpec, Result, Tensor};
use ringfold_files::{Reader, WriteMode, keys_writer};

use crate::command::{distance, limited, ringfold};
use crate::old_files::fixture;
use crate::random::Random;

/// Set in the process that is to be killed.
const FOLDER: &str = "RINGFOLD_TEST_WRITER";

/// Replaces a large file and a secret key without end. Each tensor is one number throughout, and that is its length.
fn write_for_ever(folder: &Path) -> Result<()> {
    let secret = load_secret_key(fixture("secret.key"))?;
    println!("\nwriting");
    (100_000..).try_for_each(|length| {
        Tensor::from_elem(&[length][..], length as f64).save(folder.join("large"))?;
        save_secret_key(&secret, folder.join("secret.key"), true)
    })
}

#[test]
fn a_writer_killed_at_50_moments_leaves_whole_files() -> Result<()> {
    if let Some(folder) = std::env::var_os(FOLDER) {
        return write_for_ever(folder.as_ref());
    }
    let (folder, mut random) = (tempfile::tempdir().unwrap(), Random::new(4));
    let (large, key) = (folder.path().join("large"), folder.path().join("secret.key"));
    let (old, secret) = (Tensor::ones(&[1][..]), load_secret_key(fixture("secret.key"))?);
    save_secret_key(&secret, &key, false)?;
    let mut replaced = 0;
    for _ in 0..50 {
        old.save(&large)?;
        let mut writer = Command::new(std::env::current_exe().unwrap())
            .args(["a_writer_killed_at_50_moments_leaves_whole_files", "--nocapture"])
            .env(FOLDER, folder.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(writer.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "writing"));
        // Half of the writers are killed in their first write, and half once they have replaced the file.
        let waits = random.size(0, 1) == 1;
        while waits
            && large.metadata().unwrap().len() < 1000
            && writer.try_wait().unwrap().is_none()
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(Duration::from_micros(random.size(0, 10_000) as u64));
        writer.kill().unwrap();
        writer.wait().unwrap();

        let found = Tensor::load(&large)?;
        assert!(found.iter().all(|&element| element == found.len() as f64));
        replaced += usize::from(found != old);
        assert_eq!(load_secret_key(&key)?.expose_coefficients(), secret.expose_coefficients());
    }
    assert!(replaced > 10, "{replaced}");
    Ok(())
}

/// A limit on the size of files fails a write part way, as a full disk does.
#[cfg(unix)]
#[test]
fn a_full_disk_leaves_the_old_files() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let [plan, model] =
        ["model.client.json", "model.rf"].map(|name| fixture(name).display().to_string());
    let (secret, keys, x, y) = (path("secret.key"), path("eval.keys"), path("x.ct"), path("y.ct"));
    let (copy, rows) =
        (path("copy.rf"), crate::command::file(folder.path(), "x.csv", &"0,1,0,1\n".repeat(9)));
    let keygen = [
        "keygen",
        &plan,
        "--insecure",
        "--secret-key",
        &secret,
        "--evaluation-keys",
        &keys,
        "--force",
    ];
    let commands: [&[&str]; 4] = [
        &keygen,
        &["encrypt", &plan, "--insecure", "--secret-key", &secret, "--input", &rows, "-o", &x],
        &["eval", &model, "--evaluation-keys", &keys, "--input", &x, "-o", &y],
        &["compile", &model, "-o", &copy],
    ];
    let contents = || {
        let files = std::fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
        std::collections::BTreeMap::from_iter(
            files.map(|path| (path.clone(), std::fs::read(path).unwrap())),
        )
    };
    let full = "trap '' XFSZ; ulimit -f 2";
    let before = contents();
    limited(full, &keygen[..7]).refuses(&["eval.keys", "cannot write"]);
    assert!(contents() == before, "a secret key without its evaluation keys is left");

    commands
        .iter()
        .for_each(|command| assert_eq!(ringfold(command).status, Some(0), "{command:?}"));
    let before = contents();
    for command in commands {
        limited(full, command).refuses(&["cannot write the file"]);
        assert!(contents() == before, "{command:?}");
    }
}

struct Maker(Engine, SecretKey);

impl KeySource for Maker {
    fn key(
        &self,
        kind: KeyKind,
        depth: usize,
    ) -> ringfold::ckks::Result<std::sync::Arc<SwitchingKey>> {
        self.0.generate_key(&self.1, kind, depth)
    }
}

#[test]
#[ignore = "writes 4.5 GB"]
fn keys_past_4_gb_are_streamed_out_and_read_one_at_a_time() -> Result<()> {
    let parameters = ParameterSpec::from_levels(15, 16, 45).with_digits(17).build().unwrap();
    let engine = Engine::new(&parameters);
    let maker = Maker(engine.clone(), engine.generate_secret_key().unwrap());
    let count =
        4_500_000_000u64.div_ceil(parameters.stored_key_bytes(KeyKind::Rotation(1), 0)) as i64;
    let keys: Vec<_> = (1..=count).map(|step| (KeyKind::Rotation(step), 0)).collect();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("eval.keys");
    let mut writer = keys_writer(&engine, maker.1.id(), &keys, &maker)?;
    let size = writer.size()?;
    writer.save(&path, WriteMode::default())?;
    assert!(size > 1 << 32 && path.metadata().unwrap().len() == size);

    Reader::open(&path)?.verify()?;
    let values: Vec<_> = (0..1024).map(|index| f64::from(index) / 1024.0).collect();
    let x = engine.encrypt_values(&values, &maker.1).unwrap();
    let y = engine.rotate(&x, count, &KeyFile::open(&path)?).unwrap();
    let y = engine.decrypt_values(&y, &maker.1).unwrap();
    assert!(distance(&y[count as usize..][..1024], &values) < 1e-5);
    Ok(())
}
