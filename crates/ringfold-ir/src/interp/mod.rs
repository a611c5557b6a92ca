//! One interpreter, many meanings.
//!
//! An operation's meaning is an entry in a [`MethodTable`], and tables are chosen by an ordered list of keys. Linking
//! resolves each operation once. One walker and one [`Frame`] then serve three kinds of run: on values
//! ([`Interpreter`]), on a lattice ([`AbstractInterpreter`]), and over the tree ([`Emitter`]).
//!
//! ```
//! use ringfold_ir::interp::{Flow, Interpreter, MethodTable, standard_tables};
//! use ringfold_ir::{Datum, Program, Registry};
//!
//! let text = r#"func.func @main(%x: f64) -> f64 {
//!   %y = "my.twice"(%x) : (f64) -> f64
//!   %z = arith.addf %x, %y : f64
//!   return %z : f64
//! }"#;
//! let program = Program::parse(&Registry::standard(), text, "thrice.mlir")?;
//! let mine = MethodTable::<Datum>::new("my")
//!     .method("my.twice", |call| Ok(Flow::value(call.operand(0)?.tensor()? * 2.0)));
//! let interpreter = Interpreter::new(["main"]).register_all(standard_tables()).register(mine);
//! let results = interpreter.link(program, "main")?.run(vec![1.5.into()])?;
//! assert!(results[0].is(&4.5.into()));
//! # Ok::<(), ringfold_ir::Error>(())
//! ```

mod analysis;
mod arguments;
mod call;
mod concrete;
mod concurrent;
mod dispatch;
mod emitter;
mod flatten;
mod frame;
mod graphviz;
mod liveness;
mod overlays;
mod plan;
mod standard;
mod table;
mod walker;

use ringfold_sync::lock;

pub use analysis::{
    AbstractInterpreter, Constant, Facts, Lattice, analyze_constants, secret_branches,
};
pub use arguments::as_argument;
pub use call::Call;
pub use concrete::{Interpreter, Limits, Linked};
pub use concurrent::{Concurrent, Pace};
pub use emitter::Emitter;
pub(crate) use flatten::flatten;
pub use frame::Frame;
pub use graphviz::to_graphviz;
pub use overlays::{Profile, ProfileRow, Profiler, Recorder, TraceEvent, tracer};
pub use standard::standard_tables;
pub(crate) use standard::steering::{Choice, Trips, edges};
pub use table::{Flow, Method, MethodTable, TypePattern};

use crate::standard::func;
use crate::{OpRef, Type};

/// Two operations of MLIR's func that have no spec here. In the generic form they run all the same.
const FUNCTION_CONSTANT: &str = "func.constant";
const CALL_INDIRECT: &str = "func.call_indirect";

fn signature(function: OpRef<'_>) -> Option<&Type> {
    function.attr(func::FUNCTION_TYPE)?.as_type()
}

fn result_count(function: OpRef<'_>) -> usize {
    func::signature(function).map_or(0, |(_, results)| results.len())
}
