//! Run ordinary tensor programs on CKKS-encrypted data.
//!
//! [`compile()`] turns a program into a [`Model`], and chooses layouts, approximations and parameters that meet a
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

// This crate exports what the manual shows, and what those signatures need. The bindings and the tests take all else from
// the inner crates, but for the command and `Reference`, which are built on this one.

pub mod ckks;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod compiler;
pub mod data;
pub mod dialects;
pub mod distributed;
pub mod files;
pub mod interp;
pub mod ir;
mod model;
pub mod onnx;
pub mod runtime;
#[cfg(any(feature = "connect", feature = "serve"))]
pub mod service;
pub mod trace;

pub use model::{
    Explanation, KeySize, Layer, Model, Options, Progress, Reference, Run, Seconds, Source,
    compile, load,
};
pub use ringfold_ckks::{
    Backend, Ciphertext, Engine, EvaluationKeys, ParameterSpec, Parameters, Plaintext, PublicKey,
    SecretKey, Security,
};
pub use ringfold_client::{
    ClearFunction, Client, ClientPlan, Encrypted, Encryptor, Input, Refused, load_client,
};
pub use ringfold_compile::{Batch, default_pipeline};
pub use ringfold_dialects::Interval;
pub use ringfold_files::{SavedBindings, load_compilation, save_compilation};
pub use ringfold_ir::pass::{
    Compilation, CompileWorkspace, DecisionRecord, Diagnostic, PassReport, PassResult, PassStats,
    Pipeline,
};
pub use ringfold_ir::{Error, ErrorKind, Program, Result, Tensor};
pub use ringfold_plan::{Columns, Flooding, Ranges};
pub use ringfold_runtime::{ReadinessReport, Report, Runnable, Server, Workspace};
#[cfg(feature = "store")]
pub use ringfold_store::{Artifact, ArtifactStore, PutOptions};
pub use {ndarray, serde_json};
