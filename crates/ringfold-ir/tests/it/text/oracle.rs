//! Round trips of text, checked by this crate's own parser and then by xDSL.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use ringfold_ir::{Block, OpRef, PrintOptions, Program, Registry, Value};

fn setting(name: &str) -> PathBuf {
    std::env::var_os(name).expect(name).into()
}

/// The name and the text of each `.mlir` file in `folder`.
pub fn files_in(folder: &Path) -> Vec<(String, String)> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = (paths.filter(|path| path.extension() == Some("mlir".as_ref())))
        .map(|path| {
            let name = path.file_name().unwrap().to_str().unwrap().to_owned();
            (name, std::fs::read_to_string(path).unwrap())
        })
        .collect();
    assert!(!files.is_empty(), "{} has no .mlir file", folder.display());
    files.sort();
    files
}

/// The files of a folder of outside material.
pub fn shared_files(folder: &str) -> Vec<(String, String)> {
    files_in(&setting("RINGFOLD_SHARED").join(folder))
}

/// For each operation, its values and blocks, numbered in the order in which they are first met.
fn wiring(program: &Program) -> Vec<Vec<usize>> {
    let mut numbers = HashMap::new();
    let wires = |op: OpRef<'_>| {
        let held = op.regions().iter().flat_map(|&region| program.blocks(region));
        let arguments = held.clone().flat_map(|&block| program.arguments(block));
        let values = op.operands().iter().chain(op.results()).chain(arguments);
        let blocks = held.chain(op.successors()).copied().chain(op.block());
        let number = |thing: Result<Value, Block>| {
            let next = numbers.len();
            *numbers.entry(thing).or_insert(next)
        };
        values.copied().map(Ok).chain(blocks.map(Err)).map(number).collect()
    };
    program.walk().map(wires).collect()
}

/// Prints `program` in three ways. Each print must read back as the same Program, and print the same again.
pub fn stable_prints(program: &Program) -> Result<Vec<(&'static str, String)>, String> {
    let plain = PrintOptions::default();
    let generic = plain.with_generic(true).with_aliases(false);
    let ways =
        [("default", plain), ("generic", generic), ("locations", plain.with_locations(true))];
    let print = |(way, options): (&'static str, PrintOptions)| {
        let text = program.to_text_with(options);
        let again = Program::parse(program.registry(), &text, way).map_err(|it| it.to_string())?;
        let same_ops = program.walk().zip(again.walk()).all(|(a, b)| {
            (a.name(), a.properties(), a.attributes()) == (b.name(), b.properties(), b.attributes())
                && a.result_types().eq(b.result_types())
                && (!options.locations || a.location() == b.location())
        });
        if !same_ops || wiring(program) != wiring(&again) {
            return Err(format!("the {way} print is another program:\n{text}"));
        }
        match again.to_text_with(options) {
            second if second == text => Ok((way, text)),
            second => Err(format!("the {way} print is not a fixed point:\n{text}\n{second}")),
        }
    };
    ways.into_iter().map(print).collect()
}

/// Checks that each file has stable prints, and that xDSL reads each of those as it reads the file.
pub fn assert_round_trips(registry: &Registry, files: &[(String, String)]) {
    let folder = tempfile::tempdir().unwrap();
    let mut failures = Vec::new();
    for (name, text) in files {
        let program = Program::parse(registry, text, name).map_err(|error| error.to_string());
        let mut prints = program.and_then(|it| stable_prints(&it)).unwrap_or_else(|failure| {
            failures.push(format!("{name}: {failure:.2000}"));
            Vec::new()
        });
        // xDSL is slow, so it is not shown what cannot tell it anything new.
        prints.retain(|&(way, ref print)| {
            print != text && (way != "locations" || text.contains("loc("))
        });
        prints.push(("source", text.clone()));
        std::fs::create_dir(folder.path().join(name)).unwrap();
        for (way, print) in prints {
            std::fs::write(folder.path().join(name).join(way), print).unwrap();
        }
    }
    let mut oracle = Command::new(setting("RINGFOLD_PYTHON"));
    let output =
        oracle.args(["-c", include_str!("oracle.py")]).arg(folder.path()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    if report.trim() != files.len().to_string() {
        failures.push(format!("xDSL says:\n{report}{}", String::from_utf8_lossy(&output.stderr)));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
