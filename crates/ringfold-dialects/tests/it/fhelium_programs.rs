//! The programs that FHElium printed: they verify, and give PyTorch's results in the clear.

use std::fs;
use std::path::PathBuf;

use ringfold_dialects::{ProgramMetadata, Signature, registry, torch};
use ringfold_ir::{Binding, Datum, OpRef, Program};
use serde_json::Value as Json;

use crate::programs::{run, validate, vector};

fn programs() -> Vec<(PathBuf, Program)> {
    let shared = std::env::var_os("RINGFOLD_SHARED").expect("RINGFOLD_SHARED");
    let paths = fs::read_dir(PathBuf::from(shared).join("fhelium"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "mlir"));
    paths.map(|path| (path.clone(), Program::load(&registry(), &path).unwrap())).collect()
}

#[test]
#[ignore = "needs RINGFOLD_SHARED"]
fn all_verify_and_pass_their_validators_needs_shared() {
    let programs = programs();
    assert!(programs.len() > 60);
    for (path, program) in programs {
        program.verify_structure().unwrap();
        validate(&program).unwrap();
        program.material_descriptions().unwrap();
        for op in program.walk().filter(|op| op.dialect().starts_with("fhelium_")) {
            assert!(
                op.spec().is_some_and(|spec| spec.fact::<Signature>().is_some()),
                "{path:?}: {op:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs RINGFOLD_SHARED"]
fn those_with_answers_meet_them_in_the_clear_needs_shared() {
    let programs = programs();
    let numbers = |json: &Json| serde_json::from_value::<Vec<f64>>(json.clone()).unwrap();
    let datum = |json: &Json| json.as_f64().map_or_else(|| Datum::from(numbers(json)), Datum::from);
    let mut checked = 0;
    for (path, program) in programs {
        // A logical program has the answers of the semantic one that it was lowered from.
        let name = path.file_name().unwrap().to_str().unwrap().replace("_logical", "_semantic");
        let answers = path.with_file_name(name.replace(".generic", "")).with_extension("json");
        let Ok(text) = fs::read_to_string(answers) else { continue };
        // Version 0.1 needs its upgrade first, and a call on a secret its lowering.
        let needs_handler =
            |op: OpRef<'_>| op.dialect() == torch::DIALECT && !torch::is_audited(op);
        if program.dialect_version() != Some("0.2") || program.walk().any(needs_handler) {
            continue;
        }
        let case: Json = serde_json::from_str(&text).unwrap();
        let materials = case["materials"].as_object().into_iter().flatten();
        let materials = materials.map(|(symbol, json)| (symbol.clone(), Binding::new(datum(json))));
        let names = program.input_names("main").unwrap();
        let arguments = names.iter().map(|name| datum(&case["inputs"][name])).collect();
        let results = run(&program, &materials.collect(), arguments).unwrap();
        let expected = case["expected"].as_array().unwrap();
        assert_eq!(results.len(), expected.len(), "{path:?}");
        for (result, expected) in results.iter().zip(expected) {
            let errors = result - &vector(&numbers(expected));
            assert!(errors.iter().all(|error| error.abs() < 1e-12), "{path:?}: {errors}");
        }
        checked += 1;
    }
    assert!(checked >= 30, "only {checked} programs ran");
}
