//! One interpreter, many meanings.
//!
//! An operation's meaning is an entry in a [`MethodTable`], and an ordered list of keys chooses among tables. An
//! [`Interpreter`] runs them on values, an [`AbstractInterpreter`] on a [`Lattice`], and an [`Emitter`] to text.

pub use ringfold_ir::interp::{
    AbstractInterpreter, Call, Concurrent, Constant, Emitter, Facts, Flow, Frame, Interpreter,
    Lattice, Limits, Linked, Method, MethodTable, Pace, Profile, ProfileRow, Profiler, Recorder,
    TraceEvent, TypePattern, analyze_constants, secret_branches, standard_tables, to_graphviz,
    tracer,
};
