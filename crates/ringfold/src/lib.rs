//! Run ordinary tensor programs on CKKS-encrypted data.
//!
//! [`compile`] turns a program into a [`Model`], and chooses layouts, approximations and parameters that meet a
//! tolerance. Every level below it is open: the Program in [`ir`], its [`dialects`], the [`compiler`]'s passes, the
//! [`interp`]reter, the [`runtime`], and the scheme itself in [`ckks`].
//!
//! ```
//! use ringfold::{Options, compile, ir, ndarray::array};
//!
//! let program = ir::parse(
//!     r#"!secret = !fhelium_semantic.secret<{}>
//!        func.func @main(%x: !secret) -> !secret {
//!          %square = "fhelium_semantic.multiply"(%x, %x) : (!secret, !secret) -> !secret
//!          func.return %square : !secret
//!        }"#,
//! )?;
//! let x = array![0.5, -2.0, 3.0].into_dyn().into_shared();
//! let model = compile(program, &[vec![x.clone()]], &Options::default().with_tolerance(1e-4))?;
//! let y = model.run(&[x])?;
//! assert!((y[0][2] - 9.0).abs() <= 1e-4);
//! # Ok::<(), ringfold::Error>(())
//! ```

pub mod cli;
pub mod data;
pub mod distributed;
pub mod files;
mod model;
pub mod onnx;
mod store;
pub mod trace;

pub use model::{
    Client, ClientPlan, Encrypted, Encryptor, Explanation, Input, KeySize, Layer, Model, Options,
    Presentation, Reference, Report, Run, Seconds, Server, Source, compile,
};
pub use ndarray;
pub use ringfold_ckks::{
    Backend, Engine, EvaluationKeys, ParameterSpec, Parameters, PublicKey, SecretKey, Security,
};
pub use ringfold_compile::{Batch, Flooding, Interval, Ranges, default_pipeline};
pub use ringfold_ir::pass::{Compilation, PassResult, Pipeline};
pub use ringfold_ir::{Error, ErrorKind, Program, Result, Tensor, interp};
pub use ringfold_runtime::files::{SavedBindings, load_compilation, save_compilation};
pub use ringfold_runtime::{Runnable, Workspace};
pub use store::{Artifact, ArtifactStore, PutOptions};

/// The scheme: parameters, keys and the engine.
pub mod ckks {
    pub use ringfold_ckks::*;
}

/// Analyses, passes and the planner.
pub mod compiler {
    pub use ringfold_compile::*;
}

/// The tensor and FHE dialects.
pub mod dialects {
    pub use ringfold_dialects::*;
}

/// The workspace, readiness and linking.
pub mod runtime {
    pub use ringfold_runtime::*;
}

/// The Program: its text, its editing, its passes and its analyses.
pub mod ir {
    pub use ringfold_compile::analyses::{
        analyze_ckks_states, analyze_evaluation_key_requirements, analyze_requirements,
        analyze_value_states, inventory_program,
    };
    pub use ringfold_dialects::{ProgramMetadata, registry, value_role, value_type};
    pub use ringfold_ir::*;

    /// The Program in `text`, read with all of Ringfold's dialects.
    pub fn parse(text: &str) -> Result<Program> {
        Program::parse(&registry(), text, "<text>")
    }

    /// The Program in the file at `path`, read with all of Ringfold's dialects.
    pub fn load(path: impl AsRef<std::path::Path>) -> Result<Program> {
        Program::load(&registry(), path)
    }
}
