//! Compilations in files: what is kept, and what damage does.

use std::path::{Path, PathBuf};

use ringfold::dialects::tensor::UserFunction;
use ringfold::ir::{Binding, Datum};
use ringfold::ndarray::array;
use ringfold::{
    Compilation, ErrorKind, Options, Reference, Result, SavedBindings, Tensor, compile, ir,
    load_compilation, save_compilation,
};
use ringfold_files::{Kind, Stored, Writer};

const AFFINE: &str = r#"
!secret = !fhelium_semantic.secret<{}>
!public = !fhelium_semantic.public<{}>
func.func @affine(%x: !secret) -> !secret {
  %w = "fhelium.material.ref"() {symbol = "layer/w"} : () -> !public
  %b = "fhelium.material.ref"() {symbol = "b"} : () -> !public
  %scaled = "fhelium_semantic.multiply"(%x, %w) : (!secret, !public) -> !secret loc("model.py":14:0)
  %y = "fhelium_semantic.add"(%scaled, %b) : (!secret, !public) -> !secret
  func.return %y : !secret
}"#;

pub fn vector<const N: usize>(values: [f64; N]) -> Tensor {
    ringfold::ndarray::arr1(&values).into_dyn().into_shared()
}

/// x times (2, -3), plus a half.
pub fn affine() -> Compilation {
    let bindings: [(&str, Datum); 2] = [("layer/w", vector([2.0, -3.0]).into()), ("b", 0.5.into())];
    let bindings = bindings.map(|(symbol, datum)| (symbol.to_owned(), Binding::new(datum)));
    Compilation::new(ir::parse(AFFINE).unwrap())
        .with_entry("affine")
        .with_materials(bindings.into())
}

#[track_caller]
pub fn assert_affine(compilation: Compilation) {
    let reference = Reference::new(compilation, &Options::default()).unwrap();
    assert_eq!(reference.run(&[vector([1.0, 4.0])]).unwrap(), [vector([2.5, -11.5])]);
}

/// A file or a folder as the first version of the format has it. These are never written again.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1").join(name)
}

#[test]
fn no_all_or_selected_bindings_are_saved() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut source) = (folder.path().join("affine"), affine());
    let matrix = array![[1.0, 2.0], [3.0, 4.0]].into_dyn().into_shared().reversed_axes();
    let function = UserFunction::new("f", |x| Ok(x.to_vec()));
    let more: [(&str, Datum); 3] = [
        ("checksums", matrix.clone().into()),
        ("", i64::MAX.into()),
        ("f", Datum::object(function)),
    ];
    source.material_bindings.extend(more.map(|(name, datum)| (name.into(), Binding::new(datum))));
    let saved = |bindings| {
        save_compilation(&source, &path, &bindings).and_then(|()| load_compilation(&path))
    };
    let symbols = |loaded: Compilation| loaded.material_bindings.into_keys().collect::<Vec<_>>();

    assert!(symbols(saved(SavedBindings::None)?).is_empty());
    assert_eq!(symbols(saved(SavedBindings::selected(["b", "b"]))?), ["b"]);
    let all = saved(SavedBindings::All)?;
    assert_eq!(all.program.to_text(), source.program.to_text());
    assert!(all.program.walk().any(|op| op.location().to_string() == "model.py:14"));
    assert_eq!(all.material_bindings["checksums"].get().tensor()?, matrix);
    assert!(all.material_bindings[""].get().is(&i64::MAX.into()));
    assert_eq!(symbols(all), ["", "b", "checksums", "layer/w"]);

    for (symbol, cause) in [("w", "nothing is bound to it"), ("f", "it is the function")] {
        assert!(saved(SavedBindings::selected([symbol])).unwrap_err().message().contains(cause));
    }
    assert_affine(load_compilation(&path)?);
    Ok(())
}

#[test]
fn a_lowered_compilation_keeps_its_parameters() -> Result<()> {
    let model = compile(affine(), &[vec![vector([1.0, 4.0])]], &Options::default())?;
    let loaded = Compilation::from_bytes(&model.compilation().to_bytes()?)?;
    assert_eq!(loaded.program.to_text(), model.program().to_text());
    let parameters = ringfold_dialects::ckks::recorded_parameters(&loaded.program)?;
    assert_eq!(parameters.as_ref(), Some(model.client_plan().parameters()));
    Ok(())
}

#[test]
fn the_first_version_is_read() -> Result<()> {
    assert_affine(load_compilation(fixture("affine.compilation"))?);
    Ok(())
}

#[test]
fn damage_of_every_kind_is_refused() -> Result<()> {
    let refusal = |bytes: &[u8]| {
        let error = Compilation::from_bytes(bytes).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input, "{error}");
        error.to_string()
    };
    let mut bytes = affine().to_bytes()?;
    for at in 0..bytes.len() {
        assert!(refusal(&bytes[..at]).contains("cut short"));
        bytes[at] ^= 1 << (at % 8);
        refusal(&bytes);
        bytes[at] ^= 1 << (at % 8);
    }
    let forged = [&u64::MAX.to_le_bytes(), &bytes[8..]].concat();
    assert!(refusal(&forged).contains("its header claims 18446744073709551615"));
    assert!(refusal(&vector([1.0]).to_bytes()?).contains("holds a tensor, not a Compilation"));
    let version = bytes.windows(11).position(|text| text == br#""version":""#).unwrap();
    bytes[version + 11] = b'9';
    assert!(refusal(&bytes).contains("version 9, newer than"));

    // Whoever forges a file can also make its checksums right.
    let made = |program: &'static str, numbers: &'static [f64]| {
        let mut writer = Writer::new(Kind::Compilation);
        writer.add_bytes("program", program);
        writer.add_bytes("entry", "affine");
        writer.add_elements("floats/b", numbers);
        writer.into_bytes().unwrap()
    };
    assert!(refusal(&made("func.func @", &[1.0])).contains("its program cannot be read"));
    assert!(refusal(&made(AFFINE, &[])).contains("needs the shape [1]"));
    Ok(())
}
