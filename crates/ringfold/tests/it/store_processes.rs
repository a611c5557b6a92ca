//! The artifact store and Compilation files under processes that race, are killed, or run out of room.
//!
//! Each test starts itself again as the other process, which it knows by a variable that names the folder.
#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use ringfold::ir::Binding;
use ringfold::{ArtifactStore, Compilation, ErrorKind, Result, SavedBindings, Tensor};
use ringfold::{load_compilation, save_compilation};

use crate::artifact_store::{files, new_store};
use crate::compilation_files::{affine, assert_affine, vector};

const FOLDER: &str = "RINGFOLD_TEST_STORE";
const LENGTH: usize = 2000;

fn given_folder() -> Option<PathBuf> {
    std::env::var_os(FOLDER).map(Into::into)
}

/// The running test again, on `folder`, after the shell's `setup`.
fn start(folder: &Path, setup: &str) -> Child {
    Command::new("sh")
        .args(["-c", &format!("{setup}\nexec \"$@\""), "sh"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .env(FOLDER, folder)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// What `child` printed, if its test passed.
#[track_caller]
fn finish(child: Child) -> String {
    let done = child.wait_with_output().unwrap();
    let printed = String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned();
    assert!(done.status.success() && printed.contains("1 passed"), "{printed}");
    printed
}

/// A Compilation that says all through which one it is.
fn edition(number: u32) -> Compilation {
    // No narrower type holds a tenth, so the file has its full size.
    let mark = Binding::new(vector([f64::from(number) + 0.1; LENGTH]));
    affine().with_materials([("mark".into(), mark)].into())
}

#[track_caller]
fn number_of(whole: Compilation) -> u32 {
    let mark = whole.material_bindings["mark"].get().tensor().unwrap();
    assert_eq!(mark, vector([mark[0]; LENGTH]));
    assert_affine(whole);
    mark[0] as u32
}

#[test]
fn a_writer_killed_at_fifty_moments_leaves_old_or_new_content() -> Result<()> {
    if let Some(folder) = given_folder() {
        let store = ArtifactStore::open(folder.join("store"))?;
        let last = number_of(store.get("model")?);
        for number in last + 1..last + 1000 {
            store.put("model", &edition(number))?;
            println!("put {number}");
            save_compilation(&edition(number), folder.join("file"), &SavedBindings::All)?;
            store.put("passing", &edition(number))?;
            store.delete("passing")?;
        }
        return Ok(());
    }
    let (folder, store) = new_store();
    let path = folder.path().join("file");
    store.put("model", &edition(0))?;
    save_compilation(&edition(0), &path, &SavedBindings::All)?;
    let mut random = ChaCha8Rng::seed_from_u64(50);
    for _ in 0..50 {
        let mut child = start(folder.path(), "");
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let confirmed = |line: String| line.strip_prefix("put ")?.parse::<u32>().ok();
        let first = lines.find_map(confirmed).expect("the writer has started");
        std::thread::sleep(Duration::from_micros(u64::from(random.next_u32() % 40_000)));
        child.kill().unwrap();
        child.wait().unwrap();
        let last = lines.filter_map(confirmed).last().unwrap_or(first);

        assert!((last..=last + 1).contains(&number_of(store.get("model")?)));
        assert!(number_of(load_compilation(&path)?) <= last);
        for artifact in store.list()? {
            number_of(store.get(&artifact.name)?);
        }
    }
    ArtifactStore::open(store.folder())?.delete("passing")?;
    assert_eq!((files(&store, "objects").len(), files(&store, "pending").len()), (1, 0));
    Ok(())
}

/// A limit on the size of files fails writes as a full disk does, and needs no privilege.
#[test]
fn a_full_disk_leaves_the_old_content() -> Result<()> {
    if let Some(folder) = given_folder() {
        let store = ArtifactStore::open(folder.join("store"))?;
        let outcomes = [
            store.put("small", &vector([2.0])).map(drop),
            store.put("model", &edition(2)).map(drop),
            save_compilation(&edition(2), folder.join("file"), &SavedBindings::All),
        ];
        assert!(
            outcomes.iter().filter_map(|o| o.as_ref().err()).all(|e| e.kind() == ErrorKind::Io)
        );
        println!("written: {:?} {outcomes:?}", outcomes.each_ref().map(Result::is_ok));
        return Ok(());
    }
    // In blocks of 512 bytes: no room for anything, none for the index's journal, none for a large object, and enough.
    for (blocks, small, large) in
        [(0, false, false), (4, false, false), (24, true, false), (99, true, true)]
    {
        let (folder, store) = new_store();
        let path = folder.path().join("file");
        store.put("small", &vector([1.0]))?;
        store.put("model", &edition(1))?;
        save_compilation(&edition(1), &path, &SavedBindings::All)?;
        let printed = finish(start(folder.path(), &format!("trap '' XFSZ; ulimit -f {blocks}")));
        assert!(printed.contains(&format!("written: {:?}", [small, large, large])), "{printed}");

        assert_eq!(store.get::<Tensor>("small")?, vector([1.0 + f64::from(small)]));
        assert_eq!(number_of(store.get("model")?), 1 + u32::from(large));
        assert_eq!(number_of(load_compilation(&path)?), 1 + u32::from(large));
        assert_eq!((files(&store, "objects").len(), files(&store, "pending").len()), (2, 0));
    }
    Ok(())
}

#[test]
fn puts_gets_and_deletes_of_shared_content_race_safely() -> Result<()> {
    if let Some(folder) = given_folder() {
        // All processes make the store at once, and all names share two objects.
        let (store, own) =
            (ArtifactStore::open(&folder)?, format!("process {}", std::process::id()));
        for round in 0..40 {
            let value = vector([f64::from(round % 2)]);
            store.put(&own, &value)?;
            store.put("shared", &value)?;
            assert_eq!(ArtifactStore::open(&folder)?.get::<Tensor>(&own)?, value);
            match store.get::<Tensor>("shared") {
                Ok(found) => assert!(found == vector([0.0]) || found == vector([1.0])),
                Err(error) => assert!(error.message().contains("no artifact named"), "{error}"),
            }
            assert!(store.delete(&own)?);
            ArtifactStore::open(&folder)?.delete("shared")?;
        }
        return Ok(());
    }
    let folder = tempfile::tempdir().unwrap();
    for child in [(); 4].map(|()| start(folder.path(), "")) {
        finish(child);
    }
    let store = ArtifactStore::open(&folder)?;
    assert_eq!((store.list()?, files(&store, "objects")), (vec![], vec![]));
    Ok(())
}
