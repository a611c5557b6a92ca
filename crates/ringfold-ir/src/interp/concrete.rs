//! Concrete interpretation: an interpreter is linked to a Program once, and then runs it any number of times.

use std::sync::Arc;

use super::dispatch::{Dispatch, Resolution};
use super::liveness::mark_last_uses;
use super::plan::{Plan, Step};
use super::table::Reach;
use super::walker::{Exit, Mode, Poll, Walker};
use super::{Call, Flow, Frame, MethodTable};
use crate::standard::func;
use crate::{Error, ErrorKind, Name, OpRef, Program, Result};

type Hook = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// What stops a runaway program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most steps of one run. Running an operation is a step, and so is entering one of its regions.
    pub steps: u64,
    /// The most functions that may be running at once, the entry included.
    pub call_depth: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { steps: 100_000_000, call_depth: 10_000 }
    }
}

impl Limits {
    /// These limits with another number of steps.
    #[must_use]
    pub fn with_steps(self, steps: u64) -> Self {
        Self { steps, ..self }
    }

    /// These limits with another call depth.
    #[must_use]
    pub fn with_call_depth(self, call_depth: usize) -> Self {
        Self { call_depth, ..self }
    }
}

/// An ordered list of keys, and the method tables under them.
#[derive(Clone)]
#[must_use]
pub struct Interpreter<V> {
    dispatch: Dispatch<V>,
    limits: Limits,
    hook: Option<Hook>,
}

impl<V: Clone + 'static> Interpreter<V> {
    /// An interpreter that looks for each method under `keys`, in order.
    pub fn new(keys: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        Self { dispatch: Dispatch::new(keys), limits: Limits::default(), hook: None }
    }

    /// Adds a table; one under a key that is not in use is left out. A second method for the same key, operation and
    /// types is refused, and [`Interpreter::link`] says so.
    pub fn register(mut self, table: MethodTable<V>) -> Self {
        self.dispatch.register(table);
        self
    }

    /// Adds tables.
    pub fn register_all(self, tables: impl IntoIterator<Item = MethodTable<V>>) -> Self {
        tables.into_iter().fold(self, Self::register)
    }

    /// Adds a table, and puts its key before all others if it is new.
    pub fn overlay(mut self, table: MethodTable<V>) -> Self {
        self.dispatch.insert_key(0, table.key.clone());
        self.register(table)
    }

    /// Sets the limits of each run.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets a hook that is asked before each step of each run. An error from it cancels the run.
    pub fn poll(self, hook: impl Fn() -> Result<()> + Send + Sync + 'static) -> Self {
        Self { hook: Some(Arc::new(hook)), ..self }
    }

    /// The operations that `entry` can reach and that no table covers. No method and no link-time closure is run,
    /// so an entry made by [`MethodTable::linked`] counts as covering.
    pub fn uncovered<'p>(&self, program: &'p Program, entry: &str) -> Result<Vec<OpRef<'p>>> {
        self.dispatch.check()?;
        let (plan, _) = Plan::<V>::of_entry(program, entry, &|op, has_callee| {
            Ok(Resolution {
                methods: Default::default(),
                reach: self.dispatch.survey(op, has_callee),
            })
        })?;
        Ok(plan.uncovered.iter().map(|&op| program.op(op)).collect())
    }

    /// Whether a table covers `op`, in the sense of [`Interpreter::uncovered`].
    #[doc(hidden)]
    pub fn covers(&self, op: OpRef<'_>) -> bool {
        let has_body = |name| op.program().function(name).is_ok_and(|f| f.entry_block(0).is_some());
        let mut attrs = op.properties().iter().chain(op.attributes().iter());
        let has_callee = attrs.any(|(_, attr)| attr.as_symbol().is_some_and(has_body));
        self.dispatch.survey(op, has_callee) != Reach::Watch
    }

    /// Runs one operation on `operands`, apart from its Program: it has no frame, and can run no region or function.
    #[doc(hidden)]
    pub fn evaluate(&self, op: OpRef<'_>, operands: Vec<V>) -> Result<Vec<V>> {
        self.dispatch.check()?;
        let (plan, methods) = (Plan::empty(), self.dispatch.resolve(op, false)?.methods);
        if methods.is_empty() {
            return Err(self.dispatch.absence(op));
        }
        if operands.len() != op.operands().len() {
            let (expected, given) = (op.operands().len(), operands.len());
            return Err(
                op.error(ErrorKind::Input, format!("takes {expected} operands, not {given}"))
            );
        }
        let step = Step::alone(op.id(), methods);
        let mut walker = Walker::new(op.program(), &plan, &Concrete);
        let mut frame = Frame::new(op.program(), &plan.slots, &[]);
        match Call::start(&mut walker, &mut frame, &step, operands) {
            Ok(Flow::Values(results)) => Ok(results),
            Ok(_) => Err(op.error(ErrorKind::Execution, "passes control on, and cannot run alone")),
            Err(error) => Err(error.at(op.location())),
        }
    }

    /// Verifies the Program and resolves every operation that `entry` can reach. All faults and uncovered operations
    /// are reported together.
    pub fn link(&self, program: impl Into<Arc<Program>>, entry: &str) -> Result<Linked<V>> {
        let program = program.into();
        program.verify_strict()?;
        let mut plan = self.dispatch.link(&program, Some(entry))?;
        mark_last_uses(&program, &mut plan);
        Ok(Linked { program, plan: Arc::new(plan), limits: self.limits, hook: self.hook.clone() })
    }
}

impl<V: Clone + 'static> Dispatch<V> {
    /// The plan of `entry`, or of the whole module, if every operation in it has a method.
    pub(super) fn link(&self, program: &Program, entry: Option<&str>) -> Result<Plan<V>> {
        self.check()?;
        let resolve = |op: OpRef<'_>, has_callee| self.resolve(op, has_callee);
        let (plan, faults) = match entry {
            Some(entry) => Plan::of_entry(program, entry, &resolve)?,
            None => Plan::of_module(program, &resolve),
        };
        let uncovered = plan.uncovered.iter().map(|&op| {
            let op = program.op(op);
            let error = self.absence(op);
            match func::callee(op) {
                Ok(name) if !plan.by_name.contains_key(name) => {
                    error.note(format!("@{name} has no body"))
                }
                _ => error,
            }
        });
        Error::all(faults.into_iter().chain(uncovered))?;
        Ok(plan)
    }
}

/// A function whose operations are all resolved. Any number of threads may run it at once. Cloning shares it.
#[derive(Clone)]
pub struct Linked<V> {
    pub(super) program: Arc<Program>,
    pub(super) plan: Arc<Plan<V>>,
    limits: Limits,
    hook: Option<Hook>,
}

impl<V: Clone> Linked<V> {
    /// The Program.
    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    /// The name of the entry function.
    pub fn entry(&self) -> &str {
        &self.plan.functions[0].name
    }

    /// Runs the entry function.
    pub fn run(&self, arguments: Vec<V>) -> Result<Vec<V>> {
        self.run_polled(arguments, || Ok(()))
    }

    /// Runs the entry function, asking `poll` before each step. An error from it cancels this run.
    pub fn run_polled(&self, arguments: Vec<V>, poll: impl Fn() -> Result<()>) -> Result<Vec<V>> {
        self.walk(&Concrete, arguments, &|| self.ask_hook().and_then(|()| poll()))
    }

    pub(super) fn ask_hook(&self) -> Result<()> {
        self.hook.as_ref().map_or(Ok(()), |hook| hook())
    }

    pub(super) fn walk(
        &self,
        mode: &dyn Mode<V>,
        arguments: Vec<V>,
        poll: Poll<'_>,
    ) -> Result<Vec<V>> {
        let mut walker = Walker::new(&self.program, &self.plan, mode);
        (walker.limits, walker.poll) = (self.limits, poll);
        Ok(walker.start(arguments)?.unwrap_or_default())
    }
}

impl<V> std::fmt::Debug for Linked<V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Linked(@{})", self.plan.functions[0].name)
    }
}

/// Follows the one path that control takes.
pub(super) struct Concrete;

impl<V: Clone> Mode<V> for Concrete {
    fn traverse<'w>(
        &self,
        walker: &mut Walker<'w, V>,
        frame: &mut Frame<'w, V>,
        region: usize,
        mut arguments: Vec<V>,
    ) -> Result<Exit<V>> {
        let (region, mut position) = (&walker.plan.regions[region], 0);
        loop {
            match walker.run_block(frame, &region.blocks[position], arguments)? {
                Flow::Successor(block, values) => {
                    (position, arguments) = (walker.position(region, block)?, values);
                }
                Flow::Values(values) | Flow::Yield(values) | Flow::Return(values) => {
                    return Ok(Some(values));
                }
                Flow::Fork(_) => {
                    return Err(Error::new(ErrorKind::Execution, "only an abstract run can fork"));
                }
            }
        }
    }
}
