//! The programs that FHElium printed, run as they are, with no compilation.

use std::fs;
use std::path::PathBuf;

use ringfold_dialects::{ProgramMetadata, registry};
use ringfold_ir::Program;
use ringfold_runtime::{ReadinessCode, Runnable};
use serde_json::Value as Json;

use super::fixture::{Client, clear};

fn numbers(json: &Json) -> Vec<f64> {
    json.as_array().map_or_else(
        || vec![json.as_f64().unwrap()],
        |items| items.iter().flat_map(numbers).collect(),
    )
}

#[test]
#[ignore = "needs RINGFOLD_SHARED"]
fn each_gives_pytorchs_result_or_lacks_only_a_torch_handler_needs_shared() {
    let shared = std::env::var_os("RINGFOLD_SHARED").expect("RINGFOLD_SHARED");
    let paths = fs::read_dir(PathBuf::from(shared).join("fhelium"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let (client, mut count) = (Client::new(), 0);
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "json")) {
        let case: Json = serde_json::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
        let program = Program::load(&registry(), path.with_extension("mlir")).unwrap();
        let mut workspace = client.workspace(&program);
        for (symbol, values) in case["materials"].as_object().unwrap() {
            workspace.set_material(symbol, numbers(values));
        }
        if path.to_string_lossy().contains("torch_call") {
            let codes: Vec<_> = program
                .readiness(&workspace, "main")
                .diagnostics()
                .iter()
                .map(|d| d.code)
                .collect();
            assert_eq!(codes, [ReadinessCode::MissingTorchHandler]);
            continue;
        }
        let names = program.input_names("main").unwrap();
        let arguments = names.iter().map(|name| clear(&numbers(&case["inputs"][name]))).collect();
        let results =
            program.run(arguments, &workspace, "main").unwrap_or_else(|error| panic!("{error}"));
        for (result, expected) in results.iter().zip(case["expected"].as_array().unwrap()) {
            client.check(result, numbers(expected));
        }
        count += 1;
    }
    assert!(count >= 10, "only {count} programs were found");
}
