//! Programs for tests: from text, and from the shared folder.

use std::path::Path;

use ringfold_dialects::registry;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Program, Result};

/// Reads `text`, in which `!ct`, `!key`, `!enc` and `!public` are types with no facts.
pub fn parse(text: &str) -> Program {
    let aliases = "!ct = !fhelium_ckks.ciphertext<{}> !key = !fhelium_ckks.evaluation_key<{}> \
                   !enc = !fhelium.encrypted<{}> !public = !fhelium.message<{}> ";
    Program::parse(&registry(), &format!("{aliases}{text}"), "test.mlir").unwrap()
}

/// One of FHElium's programs.
pub fn shared(name: &str) -> Program {
    let folder = std::env::var_os("RINGFOLD_SHARED").expect("RINGFOLD_SHARED");
    let path = Path::new(&folder).join("fhelium").join(format!("{name}.mlir"));
    Program::load(&registry(), path).unwrap()
}

/// What the pipeline `passes` makes of `program`.
pub fn transform(passes: &str, program: Program) -> Result<Compilation> {
    ringfold_compile::pass_table().pipeline(passes)?.run(&program.into())
}
