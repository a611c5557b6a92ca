//! The artifact store in one process: names, kinds, lazy materials and damage.

use std::fs;
use std::path::{Path, PathBuf};

use ringfold::runtime::readiness;
use ringfold::{
    ArtifactStore, Compilation, Options, PutOptions, Result, SavedBindings, Tensor, Workspace,
    compile,
};
use ringfold_files::{Kind, Stored, compilation_writer};
use tempfile::TempDir;

use crate::compilation_files::{affine, assert_affine, fixture, vector};

pub fn new_store() -> (TempDir, ArtifactStore) {
    let folder = tempfile::tempdir().unwrap();
    let store = ArtifactStore::open(folder.path().join("store")).unwrap();
    (folder, store)
}

/// The paths in the store's subfolder `name`.
pub fn files(store: &ArtifactStore, name: &str) -> Vec<PathBuf> {
    store.folder().join(name).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, cause: &str) {
    let Err(error) = outcome else { panic!("not refused: {cause}") };
    assert!(error.to_string().contains(cause), "{error}");
}

#[test]
fn any_name_is_only_a_name() -> Result<()> {
    let (folder, store) = new_store();
    let outside = folder.path().join("outside").display().to_string();
    let long = "é".repeat(5000);
    let mut names = vec![
        "",
        ".",
        "../outside",
        &outside,
        &long,
        "a",
        "A",
        "a ",
        "a\0b",
        "a\0c",
        "a/b",
        "%",
        "1",
        "01",
        "\u{e9}",
        "e\u{301}",
        "index.sqlite3",
        "'); DROP TABLE artifacts; --",
    ];
    for (name, number) in names.iter().zip(0..) {
        store.put(name, &vector([f64::from(number)]))?;
    }
    for (name, number) in names.iter().zip(0..) {
        assert_eq!(store.get::<Tensor>(name)?, vector([f64::from(number)]), "{name:?}");
    }
    names.sort_unstable();
    assert_eq!(store.list()?.iter().map(|artifact| &artifact.name).collect::<Vec<_>>(), names);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    for name in names {
        assert!(store.delete(name)? && !store.contains(name)?);
    }
    assert!(files(&store, "objects").is_empty());
    Ok(())
}

#[test]
fn equal_content_is_kept_once_and_for_as_long_as_it_has_a_name() -> Result<()> {
    let (_folder, store) = new_store();
    let first = store.put("first", &affine())?;
    assert_eq!((first.kind, first.bytes), (Kind::Compilation, affine().to_bytes()?.len() as u64));
    assert_eq!(store.put("second", &affine())?.digest, first.digest);
    assert_eq!((store.inspect("first")?, files(&store, "objects").len()), (first, 1));

    let kept = PutOptions::default().overwrite(false);
    assert_refused(store.put_with("first", &vector([1.0]), kept), "was left as it is");
    assert_refused(store.get::<Tensor>("first"), "\"first\" holds a Compilation, not a tensor");
    assert!(store.delete("first")? && !store.delete("first")?);
    assert_refused(store.inspect("first"), "there is no artifact named \"first\"");
    assert_affine(store.get("second")?);

    let open = store.reader("second")?;
    store.put_writer(
        "second",
        compilation_writer(&affine(), &SavedBindings::None)?,
        PutOptions::default(),
    )?;
    assert!(store.get::<Compilation>("second")?.material_bindings.is_empty());
    assert_affine(Compilation::from_reader(&open)?);
    assert_eq!((files(&store, "objects").len(), files(&store, "pending").len()), (1, 0));
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_secret_key_is_stored_and_replaced_only_on_request() -> Result<()> {
    use std::os::unix::fs::PermissionsExt;

    use ringfold::{Engine, ParameterSpec};

    let (_folder, store) = new_store();
    let parameters = ParameterSpec::from_levels(13, 1, 40).build().unwrap();
    let secret = Engine::new(&parameters).generate_secret_key().unwrap();
    let options = PutOptions::default();
    assert_refused(store.put_secret_key("key", &secret, options), "stored only on request");
    store.put_secret_key("key", &secret, options.allow_secret(true))?;
    assert_eq!(files(&store, "objects")[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_refused(store.put("key", &vector([1.0])), "holds a secret key, and was left as it is");
    assert_refused(
        store.put_secret_key("key", &secret, options.allow_secret(true)),
        "was left as it is",
    );
    assert_eq!(store.get_secret_key("key")?.id(), secret.id());
    assert_eq!(store.put_with("key", &vector([1.0]), options.overwrite(true))?.kind, Kind::Tensor);
    Ok(())
}

#[test]
fn a_material_is_read_when_it_is_first_needed() -> Result<()> {
    let (_folder, store) = new_store();
    store.put("weights", &vector([2.0, -3.0]))?;
    let lazy = || {
        let source = affine();
        source.material_bindings["layer/w"].set(store.material("weights").unwrap());
        source
    };
    let (used, compiled, unused) = (lazy(), lazy(), lazy());
    assert_affine(used.clone());
    assert_affine(Compilation::from_bytes(&lazy().to_bytes()?)?);
    let model = compile(compiled, &[vec![vector([1.0, 4.0])]], &Options::default())?;
    let report = |source: &Compilation| {
        let mut workspace = Workspace::new();
        workspace.add_materials(source.material_bindings.clone());
        readiness(&source.program, &workspace, "affine").to_string()
    };
    assert_eq!(report(&unused), report(&affine()));

    store.put("weights", &vector([0.0, 0.0]))?;
    assert_affine(used);
    assert!((model.run(&[vector([1.0, 4.0])])?[0][1] + 11.5).abs() < 0.02);
    assert_refused(unused.to_bytes(), "\"weights\" has been replaced since it was bound");
    store.put("program", &affine())?;
    assert_refused(store.material("program"), "holds a Compilation, which is no material");
    Ok(())
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

#[test]
fn the_first_version_is_read_and_written() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    copy_folder(&fixture("store"), folder.path());
    let store = ArtifactStore::open(&folder)?;
    store.put("new", &vector([1.0]))?;
    assert_affine(store.get("models/affine")?);
    assert_eq!(store.get::<Tensor>("weights")?, vector([2.0, -3.0]));
    assert_eq!(store.list()?.len(), 3);
    Ok(())
}

#[test]
fn a_damaged_or_exchanged_object_is_refused_and_a_put_mends_it() -> Result<()> {
    let (_folder, store) = new_store();
    store.put("x", &vector([1.0]))?;
    let (path, whole) = (files(&store, "objects").remove(0), vector([1.0]).to_bytes()?);
    let mut flipped = whole.clone();
    flipped[whole.len() - 97] ^= 1;
    let damages = [
        (flipped, "does not match its checksum"),
        (whole[..whole.len() - 1].to_vec(), "cut short"),
        (vector([2.0]).to_bytes()?, "not the object that its name stands for"),
    ];
    for (bytes, cause) in damages {
        fs::write(&path, bytes).unwrap();
        assert_refused(store.get::<Tensor>("x"), cause);
    }
    store.put("x", &vector([1.0]))?;
    assert_eq!(store.get::<Tensor>("x")?, vector([1.0]));
    Ok(())
}

#[test]
fn a_damaged_index_never_gives_a_wrong_answer_or_costs_an_object() -> Result<()> {
    let (_folder, store) = new_store();
    let listed = [store.put("b", &vector([1.0]))?, store.put("c", &vector([2.0]))?];
    let path = store.folder().join("index.sqlite3");
    let whole = fs::read(&path).unwrap();
    // The middle of each page is unused zeros, of which a few are enough.
    let is_used = |at: &usize| at % 4096 < 120 || whole[*at] != 0 || at.is_multiple_of(500);
    let flips = (0..whole.len()).filter(is_used).map(|at| {
        let mut bytes = whole.clone();
        bytes[at] ^= 1 << (at % 8);
        bytes
    });
    let cuts = (0..whole.len()).step_by(512).map(|length| whole[..length].to_vec());
    let mut refused = 0;
    for bytes in flips.chain(cuts) {
        fs::write(&path, bytes).unwrap();
        let read = ArtifactStore::open(store.folder()).and_then(|store| {
            // The first write sweeps.
            store.delete("absent").ok();
            Ok((store.get::<Tensor>("b")?, store.get::<Tensor>("c")?, store.list()?))
        });
        match read {
            Ok(found) => assert_eq!(found, (vector([1.0]), vector([2.0]), listed.to_vec())),
            Err(error) => {
                assert!(!error.message().contains("no artifact named"), "{error}");
                refused += 1;
            }
        }
        assert_eq!(files(&store, "objects").len(), 2);
    }
    assert!(refused > 300, "{refused}");

    let mut newer = whole;
    newer[63] = 2;
    fs::write(&path, newer).unwrap();
    assert_refused(ArtifactStore::open(store.folder()), "format version 2, newer than");
    Ok(())
}
