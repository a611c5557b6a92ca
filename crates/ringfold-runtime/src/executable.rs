//! Linking a Program against a workspace, and running it.
//!
//! An operation's method is looked for under these keys, in order: the overlays, the selected back end, the
//! workspace's handlers and bindings, the memo of public work, `encrypted`, and `main`.

use std::fmt;
use std::sync::Arc;

use ringfold_ckks::Engine;
use ringfold_dialects::ckks::ckks_error;
use ringfold_ir::interp::{Concurrent, Interpreter};
use ringfold_ir::{Datum, Program, Result, Type};
use ringfold_sync::threads;
use ringfold_sync::threads::side_by_side;

use crate::arguments::Arguments;
use crate::collectives::{self, Groups};
use crate::encrypted::{self, Context};
use crate::memo::Memos;
use crate::origins::Origins;
use crate::pace::Pacing;
use crate::readiness::{Stage, examine};
use crate::values::DeclaredShape;
use crate::{ReadinessReport, Workspace};

const BACKEND_KEY: &str = "backend";

/// The interpreter of encrypted runs. Without a `context` it can only say what it covers.
pub(crate) fn interpreter(
    workspace: &Workspace,
    context: Option<Arc<Context>>,
) -> Interpreter<Datum> {
    let keys = [BACKEND_KEY, Workspace::TABLE_KEY, encrypted::MEMO_KEY, encrypted::KEY, "main"];
    let interpreter = Interpreter::new(keys)
        .register(workspace.backend_table().key(BACKEND_KEY))
        .register_all(workspace.extension_tables())
        .register(workspace.material_table(context.clone()))
        .register_all(collectives::tables(workspace.engine()))
        .register_all(encrypted::tables(context))
        .register_all(ringfold_dialects::clear::tables());
    workspace.overlaid(interpreter)
}

/// Checks [`readiness`](crate::readiness), and binds the function `entry` to what `workspace` holds now.
///
/// A program that is not ready fails with [`ErrorKind::NotReady`](ringfold_ir::ErrorKind::NotReady), whose cause is the
/// [`ReadinessReport`]. No resolver or handler is called yet.
pub fn link(
    program: impl Into<Arc<Program>>,
    workspace: &Workspace,
    entry: &str,
) -> Result<Executable> {
    link_bound(program.into(), workspace, entry, &[])
}

/// As [`link`], for runs that all have the same public arguments at the positions `bound`. The work on those is kept.
pub(crate) fn link_bound(
    program: Arc<Program>,
    workspace: &Workspace,
    entry: &str,
    bound: &[usize],
) -> Result<Executable> {
    let (report, examined) = examine(&program, workspace, entry, Stage::Run);
    let (upgraded, origins) =
        examined.filter(|_| report.runnable()).ok_or_else(|| report.into_error())?;
    let program = upgraded.map_or(program, Arc::new);
    let origins =
        if bound.is_empty() { origins } else { Origins::with_bound(&program, entry, bound)? };
    let context = Arc::new(Context::new(&program, workspace, entry, origins)?);
    let arguments = Arc::new(Arguments::new(&program, workspace, entry)?);
    let results = arguments.result_types().iter().map(DeclaredShape::of).collect();
    let linked = interpreter(workspace, Some(context.clone())).link(program.clone(), entry)?;
    let pacing = Pacing::new(&program, workspace);
    let function = Concurrent::new(linked, pacing.window(), |op| {
        Pacing::pace(workspace, context.origins(), op)
    });
    let groups = Arc::new(Groups::of(&program, workspace, entry));
    Ok(Executable {
        function,
        pacing,
        engine: workspace.engine().cloned(),
        memos: context.memos().clone(),
        arguments,
        results,
        groups,
    })
}

/// A linked function. Any number of threads may run it at once, and clones share it.
///
/// A run uses the current `rayon` pool. Its results and its errors do not depend on the number of threads. On a GPU
/// it waits for the device once, at its end.
#[derive(Clone)]
pub struct Executable {
    function: Concurrent<Datum>,
    pacing: Pacing,
    engine: Option<Engine>,
    memos: Arc<Memos>,
    arguments: Arc<Arguments>,
    results: Arc<[DeclaredShape]>,
    groups: Arc<Groups>,
}

impl Executable {
    /// Runs the function. A clear tensor for an encrypted argument is encrypted with the workspace's public key.
    pub fn run(&self, arguments: Vec<Datum>) -> Result<Vec<Datum>> {
        self.run_polled(arguments, || Ok(()))
    }

    /// As [`Executable::run`], asking `poll`, from any thread, before each operation. An error from it cancels the run.
    pub fn run_polled(
        &self,
        arguments: Vec<Datum>,
        poll: impl Fn() -> Result<()> + Sync,
    ) -> Result<Vec<Datum>> {
        self.finished(self.start(arguments, poll))
    }

    /// `outcome`, once a GPU has done the work for it.
    fn finished<T>(&self, outcome: Result<T>) -> Result<T> {
        let waited = self.engine.iter().try_for_each(Engine::synchronize);
        outcome.and_then(|results| waited.map(|()| results).map_err(ckks_error))
    }

    /// A run whose work may still be queued.
    fn start(
        &self,
        arguments: Vec<Datum>,
        poll: impl Fn() -> Result<()> + Sync,
    ) -> Result<Vec<Datum>> {
        let run = || {
            self.groups.run(arguments, &poll, &|arguments, poll| {
                self.call(arguments, |admitted| self.function.run_polled(admitted, poll))
            })
        };
        if self.pacing.calls_back || self.pacing.is_queued || threads::current_num_threads() == 1 {
            return run();
        }
        let _first = self.memos.first_run();
        // From outside the pool, every kernel would have to be handed over and waited for.
        threads::scope(|_| run())
    }

    fn call(
        &self,
        arguments: Vec<Datum>,
        run: impl FnOnce(Vec<Datum>) -> Result<Vec<Datum>>,
    ) -> Result<Vec<Datum>> {
        let results = run(self.arguments.admit(arguments)?)?;
        self.memos.mark_warm();
        let shaped = results.into_iter().zip(self.results.iter());
        Ok(shaped.map(|(result, declared)| declared.stamp(result)).collect())
    }

    /// Runs the function on each of `calls`, up to [`Executable::width`] of them at once.
    ///
    /// The results, or the error, are those of running the calls in turn.
    pub fn run_all(
        &self,
        calls: Vec<Vec<Datum>>,
        poll: impl Fn() -> Result<()> + Sync,
    ) -> Result<Vec<Vec<Datum>>> {
        if self.pacing.is_queued {
            return self.finished(calls.into_iter().map(|call| self.start(call, &poll)).collect());
        }
        let (mut calls, mut results) = (calls.into_iter(), Vec::new());
        // The first run does the public work for all. Many at once need no more threads, nor the memory to look ahead.
        while (!self.memos.is_warm() || self.width().min(calls.len()) == 1)
            && let Some(arguments) = calls.next()
        {
            results.push(self.run_polled(arguments, &poll)?);
        }
        let in_order = |admitted| self.function.linked().run_polled(admitted, &poll);
        results
            .extend(side_by_side(calls.collect(), self.width(), |call| self.call(call, in_order))?);
        Ok(results)
    }

    /// How many calls [`Executable::run_all`] would run at once on the current `rayon` pool.
    #[doc(hidden)]
    pub fn width(&self) -> usize {
        self.pacing.width()
    }

    /// How many calls are worth giving to [`Executable::run_all`] together.
    #[doc(hidden)]
    pub fn calls_at_once(&self) -> usize {
        self.pacing.calls_at_once()
    }

    /// The engine that it runs on, if it has one.
    pub fn engine(&self) -> Option<&Engine> {
        self.engine.as_ref()
    }

    /// The Program, in the current version of the dialects.
    pub fn program(&self) -> &Arc<Program> {
        self.function.linked().program()
    }

    /// The types of the results, as [`unpack`](crate::unpack) takes them.
    pub fn result_types(&self) -> &[Type] {
        self.arguments.result_types()
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Executable(@{})", self.function.linked().entry())
    }
}

/// Checking and running a [`Program`] in one call.
pub trait Runnable: crate::sealed::Sealed {
    /// See [`readiness`](crate::readiness).
    fn readiness(&self, workspace: &Workspace, entry: &str) -> ReadinessReport;

    /// [Links](link) the function `entry` and runs it. The workspace keeps the public work for the next call.
    fn run(&self, arguments: Vec<Datum>, workspace: &Workspace, entry: &str) -> Result<Vec<Datum>>;
}

impl Runnable for Program {
    fn readiness(&self, workspace: &Workspace, entry: &str) -> ReadinessReport {
        crate::readiness(self, workspace, entry)
    }

    fn run(&self, arguments: Vec<Datum>, workspace: &Workspace, entry: &str) -> Result<Vec<Datum>> {
        collectives::link_and_run(self.clone(), workspace, entry, arguments, || Ok(()))
    }
}
