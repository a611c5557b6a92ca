//! The Program: its text, its editing, its passes and its analyses.
//!
//! A [`Program`] is SSA in MLIR's text format. It holds operations of any dialect, known or not, and its [`Registry`]
//! says what is known of them.

pub use ringfold_compile::analyses::{
    Inventory, KeyRequirements, Requirements, ValueState, analyze_evaluation_key_requirements,
    analyze_requirements, analyze_value_states, inventory_program,
};
pub use ringfold_dialects::{ProgramMetadata, registry, value_role, value_type};
pub use ringfold_ir::{
    Arity, Attr, AttrKind, BigInt, Binding, Bindings, Block, Builder, Datum, Definition,
    DenseElements, Dialect, Dict, Effect, Error, ErrorKind, FloatKind, Location, Name, NewOp,
    Object, Op, OpRef, OperationSpec, OperationSpecRegistry, Position, PrintOptions, Program,
    Region, Registry, Result, Shape, Signedness, Tensor, Trait, Type, TypeKind, Use, Value,
};

/// Passes, the pipelines that run them, and their reports.
pub mod pass {
    pub use ringfold_ir::pass::{
        Compilation, CompileWorkspace, DecisionRecord, Diagnostic, Pass, PassReport, PassResult,
        PassStats, PassTable, Pipeline, Severity, from_fn,
    };
}

/// The passes that take a limit. [`pass_table`](crate::compiler::pass_table) has all others, and these with their defaults.
pub mod passes {
    pub use ringfold_ir::passes::{
        flatten_control_flow_within, inline_calls_within, unroll_loops_within,
    };
}

/// Rules, which rewrite one operation, and the ways to apply them to a Program.
pub mod rewrite {
    pub use ringfold_ir::rewrite::{Chain, Fixpoint, Rule, Walk, fixpoint, walk};
}

/// The names of the operations and attributes of MLIR's own dialects.
pub mod standard {
    pub use ringfold_ir::standard::{arith, builtin, cf, func, scf};
}

/// The Program in `text`, read with all of Ringfold's dialects.
pub fn parse(text: &str) -> Result<Program> {
    Program::parse(&registry(), text, "<text>")
}

/// The Program in the file at `path`, read with all of Ringfold's dialects.
pub fn load(path: impl AsRef<std::path::Path>) -> Result<Program> {
    Program::load(&registry(), path)
}
