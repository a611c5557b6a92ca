//! The one walker: it runs the steps of a plan in a frame, counts them, and keeps the call stack for errors.
//!
//! Concrete runs, abstract runs and tree walks differ only in their [`Mode`]: the order in which a region's blocks
//! are taken, and what a call means.

use super::analysis::solver::Solver;
use super::plan::{BlockPlan, Plan, RegionPlan, Slot, Step};
use super::{Call, Flow, Frame, Limits};
use crate::{Block, Error, ErrorKind, Op, Program, Result, Value};

/// The native stack that every method can count on, and the size of a further piece when less is left.
const STACK_MARGIN: usize = 256 << 10;
const STACK_PIECE: usize = 4 << 20;
/// Open regions are limited to this many for each call that the limits allow.
const REGIONS_PER_CALL: usize = 16;
/// The most slots that the frames of callees may have together.
const MAX_SLOTS: usize = 1 << 22;
/// A long call stack is shown as this many entries from each end.
const STACK_SHOWN: usize = 8;

/// Asked before each operation; an error ends the run.
pub(super) type Poll<'a> = &'a dyn Fn() -> Result<()>;

/// How a region ended: with values, or with none if control never leaves it.
pub(super) type Exit<V> = Option<Vec<V>>;

/// A way to walk.
pub(super) trait Mode<V: Clone> {
    /// Runs the blocks of the region at `region` in the plan.
    fn traverse<'w>(
        &self,
        walker: &mut Walker<'w, V>,
        frame: &mut Frame<'w, V>,
        region: usize,
        arguments: Vec<V>,
    ) -> Result<Exit<V>>;

    /// Calls the function at `function` in the plan.
    fn call(&self, walker: &mut Walker<'_, V>, function: usize, args: Vec<V>) -> Result<Exit<V>> {
        walker.run_function(function, args)
    }

    /// Runs some of the first of `steps`, the rest of a block, in its own way, and says how many.
    fn run_ahead<'w>(
        &self,
        _walker: &mut Walker<'w, V>,
        _frame: &mut Frame<'w, V>,
        _steps: &'w [Step<V>],
    ) -> Result<usize> {
        Ok(0)
    }

    /// Sees each value as it is defined.
    fn observe(&self, _value: Value, _content: &V) {}

    /// What stands for a value that is never computed, if this mode has such a thing.
    fn never(&self) -> Option<V> {
        None
    }

    /// The state of the analysis, if this is one.
    fn solver(&self) -> Option<&Solver<V>> {
        None
    }
}

/// The state of one walk.
pub(super) struct Walker<'w, V> {
    pub program: &'w Program,
    pub plan: &'w Plan<V>,
    pub mode: &'w dyn Mode<V>,
    pub limits: Limits,
    pub poll: Poll<'w>,
    pub steps: u64,
    /// The running functions, each with the operation that it is at.
    pub stack: Vec<(usize, Op)>,
    open_regions: usize,
    open_slots: usize,
    /// The stack where the error that is on its way out arose.
    pub failure: Vec<(usize, Op)>,
}

impl<'w, V: Clone> Walker<'w, V> {
    pub fn new(program: &'w Program, plan: &'w Plan<V>, mode: &'w dyn Mode<V>) -> Self {
        let (limits, steps, stack, open_regions, open_slots, failure) = Default::default();
        let poll = &|| Ok(());
        Self { program, plan, mode, limits, poll, steps, stack, open_regions, open_slots, failure }
    }

    /// Calls the entry. An error gets the call stack as notes.
    pub fn start(&mut self, arguments: Vec<V>) -> Result<Exit<V>> {
        let mode = self.mode;
        mode.call(self, 0, arguments).map_err(|error| self.with_stack(error))
    }

    /// Runs the body of a function in a new frame.
    pub fn run_function(&mut self, index: usize, arguments: Vec<V>) -> Result<Exit<V>> {
        let function = &self.plan.functions[index];
        let (name, depth) = (&function.name, self.stack.len());
        let expected = self.plan.regions[function.body].blocks[0].arguments.len();
        if arguments.len() != expected {
            let message = format!("@{name} takes {expected} arguments, not {}", arguments.len());
            return Err(Error::new(ErrorKind::Input, message));
        }
        if depth >= self.limits.call_depth {
            return Err(limit(format!("calling @{name} passes the limit of {depth} nested calls")));
        }
        let slots = if depth == 0 { 0 } else { function.values.len() };
        if self.open_slots + slots > MAX_SLOTS {
            return Err(limit(format!("{depth} nested calls hold more than {MAX_SLOTS} values")));
        }
        let mut frame = Frame::new(self.program, &self.plan.slots, &function.values);
        self.stack.push((index, function.op));
        self.open_slots += slots;
        let exit = self.run_region(&mut frame, function.body, arguments);
        self.open_slots -= slots;
        self.stack.pop();
        exit
    }

    /// Runs a region in the frame of its function.
    pub fn run_region(
        &mut self,
        frame: &mut Frame<'w, V>,
        region: usize,
        arguments: Vec<V>,
    ) -> Result<Exit<V>> {
        if self.open_regions >= self.limits.call_depth.max(1024).saturating_mul(REGIONS_PER_CALL) {
            let open = self.open_regions;
            return Err(limit(format!("the limit of {open} nested calls and regions is passed")));
        }
        let mode = self.mode;
        self.open_regions += 1;
        frame.nesting += 1;
        let exit = stacker::maybe_grow(STACK_MARGIN, STACK_PIECE, || {
            mode.traverse(self, frame, region, arguments)
        });
        frame.release(&self.plan.regions[region].leftovers);
        frame.nesting -= 1;
        self.open_regions -= 1;
        exit
    }

    /// Runs a block up to the first operation that passes control on. One that has none yields nothing.
    pub fn run_block(
        &mut self,
        frame: &mut Frame<'w, V>,
        block: &'w BlockPlan<V>,
        arguments: Vec<V>,
    ) -> Result<Flow<V>> {
        self.define(frame, &block.arguments, arguments, "arguments of a block")?;
        frame.release(&block.dying);
        let (mode, mut rest) = (self.mode, &block.steps[..]);
        while let [step, ..] = rest {
            let ahead = mode.run_ahead(self, frame, rest)?;
            rest = &rest[ahead.max(1)..];
            if ahead > 0 {
                continue;
            }
            let exit = self.attempt(step, |walker| match walker.execute(frame, step)? {
                Flow::Values(results) => {
                    walker.define(frame, &step.results, results, "results").map(|()| None)
                }
                Flow::Return(_) if frame.nesting > 1 => Err(Error::new(
                    ErrorKind::Execution,
                    "a return cannot leave a nested region; yield from it instead",
                )),
                flow => Ok(Some(flow)),
            })?;
            frame.release(&step.dying);
            if let Some(flow) = exit {
                return Ok(flow);
            }
        }
        Ok(Flow::Yield(Vec::new()))
    }

    /// Does `work` on behalf of `step`, which an error then points to unless it knows better.
    pub fn attempt<T>(
        &mut self,
        step: &Step<V>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let top = self.stack.len() - 1;
        let outer = std::mem::replace(&mut self.stack[top].1, step.op);
        self.failure.clear();
        let outcome = work(self).map_err(|error| {
            if self.failure.is_empty() {
                self.failure.clone_from(&self.stack);
            }
            error.at(self.program.op(step.op).location())
        });
        if outcome.is_ok() {
            self.failure.clear();
        }
        self.stack[top].1 = outer;
        outcome
    }

    /// Runs the first method of one operation.
    pub fn execute(&mut self, frame: &mut Frame<'w, V>, step: &'w Step<V>) -> Result<Flow<V>> {
        self.count_step()?;
        let mut operands = Vec::with_capacity(step.operands.len());
        for &slot in &step.operands {
            operands.push(frame.read(slot)?.clone());
        }
        Call::start(self, frame, step, operands)
    }

    /// Counts one step against the limit, and lets the caller cancel.
    pub fn count_step(&mut self) -> Result<()> {
        if self.steps >= self.limits.steps {
            return Err(limit(format!("the run passes the limit of {} steps", self.steps)));
        }
        self.steps += 1;
        ringfold_sync::checkpoint();
        (self.poll)()
    }

    /// The position of the target of a jump within `region`.
    pub fn position(&self, region: &RegionPlan<V>, target: Block) -> Result<usize> {
        let position = self.plan.positions[target];
        if region.blocks.get(position).is_some_and(|block| block.block == target) {
            return Ok(position);
        }
        Err(Error::new(ErrorKind::Execution, "a method went to a block that is not a successor"))
    }

    /// Writes `contents`, which are `what` for an error message, into `slots`.
    pub fn define(
        &self,
        frame: &mut Frame<'_, V>,
        slots: &[Slot],
        contents: Vec<V>,
        what: &str,
    ) -> Result<()> {
        if slots.len() != contents.len() {
            let message =
                format!("a method gave {} values for {} {what}", contents.len(), slots.len());
            return Err(Error::new(ErrorKind::Execution, message));
        }
        for (&slot, content) in slots.iter().zip(contents) {
            self.mode.observe(frame.value(slot), &content);
            frame.write(slot, content);
        }
        Ok(())
    }

    fn with_stack(&self, mut error: Error) -> Error {
        let hidden = STACK_SHOWN..self.failure.len().saturating_sub(STACK_SHOWN);
        for (index, &(function, op)) in self.failure.iter().rev().enumerate() {
            if !hidden.contains(&index) {
                let name = &self.plan.functions[function].name;
                error = error.note(format!("in @{name}: {:?}", self.program.op(op)));
            } else if index == hidden.start {
                error = error.note(format!("... {} more calls ...", hidden.len()));
            }
        }
        error
    }
}

fn limit(message: String) -> Error {
    Error::new(ErrorKind::Limit, format!("{message}; check that every loop and recursion ends"))
}
