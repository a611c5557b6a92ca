//! `wasm-bindgen --target web`, as a member of the workspace.
//!
//! The generator must have the very version of the `wasm-bindgen` crate. Here one lock file sees to that.

use std::env::args_os;
use std::error::Error;

use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, module, folder] = &Vec::from_iter(args_os())[..] else {
        return Err("usage: ringfold-bindgen MODULE.wasm FOLDER".into());
    };
    let mut bindgen = Bindgen::new();
    bindgen.input_path(module).out_name("ringfold").web(true)?.typescript(true);
    Ok(bindgen.omit_default_module_path(true).remove_name_section(true).generate(folder)?)
}
