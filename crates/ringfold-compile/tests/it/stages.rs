//! The stages of the compiler import one way.

use std::fs;
use std::path::Path;

fn check(path: &Path, earlier: &[&str]) {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.for_each(|entry| check(&entry.unwrap().path(), earlier));
    }
    let text = fs::read_to_string(path.with_extension("rs")).unwrap();
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    for used in code.flat_map(|line| line.split("crate::").skip(1)) {
        let module = used.split([':', ';']).next().unwrap();
        assert!(earlier.contains(&module), "{} uses crate::{used}", path.display());
    }
}

#[test]
fn each_module_uses_only_those_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let library = fs::read_to_string(root.join("lib.rs")).unwrap();
    let declared = library.lines().filter_map(|line| line.strip_suffix(';')?.split_once("mod "));
    let modules = Vec::from_iter(declared.map(|(_, name)| name));
    assert!(modules.len() > 10, "{modules:?}");
    for (index, module) in modules.iter().enumerate() {
        check(&root.join(module), &modules[..=index]);
    }
}
