//! Independent operations on the threads of the current `rayon` pool.
//!
//! A *stretch* is a run of steps in one block that depend on each other through their operands alone. When the walker
//! comes to one, workers take its steps as their operands arrive, and run each by the method that was linked for it.
//! Nothing outside a stretch starts before the stretch has ended, so every effect keeps its place.
//!
//! - Memory: no step starts that is more than a window of heavy steps past the first unfinished one, and a value is
//!   freed when its last user has finished.
//! - Errors: after a failure the steps before it still run, and the earliest failure is reported, as on one thread.
//! - Deadlock: a worker never waits. It ends when nothing is ready, and whoever makes more ready goes on with it.

use std::collections::BTreeSet;
use std::sync::Arc;

use ringfold_sync::{Mutex, threads};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::concrete::Concrete;
use super::plan::{Plan, Slot, Step};
use super::walker::{Exit, Mode, Walker};
use super::{Call, Flow, Frame, Limits, Linked, lock};
use crate::{Error, ErrorKind, Op, OpRef, Program, Result, Trait};

/// What a [`Concurrent`] run may do with an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pace {
    /// It runs on the calling thread, after all that stands before it and before all that stands after it.
    InOrder,
    /// It has no effect and reads only its operands, and is too little work to hand to another thread.
    Light,
    /// It has no effect and reads only its operands, and is worth a thread of its own.
    Heavy,
}

/// What the scheduler knows of one step of a stretch.
struct Task {
    is_heavy: bool,
    /// The heavy steps before it.
    rank: usize,
    /// How many of its operands the stretch computes.
    waits: usize,
    /// The step of each use of its results.
    followers: Vec<usize>,
    /// The positions in [`Stretch::lives`] of its operands and results.
    mentions: SmallVec<[usize; 4]>,
}

struct Stretch {
    tasks: Vec<Task>,
    /// The values that die in it, each with the number of its mentions there.
    lives: Vec<(Slot, usize)>,
    /// The most that it can add to a run's count of steps.
    steps: u64,
}

/// A linked function whose independent operations run at the same time. Its results and errors are those of the
/// [`Linked`] that it is made from. Cloning shares it.
#[derive(Clone)]
pub struct Concurrent<V> {
    linked: Linked<V>,
    /// By their first operation.
    stretches: Arc<FxHashMap<Op, Stretch>>,
    window: usize,
}

impl<V: Clone + Send + Sync> Concurrent<V> {
    /// Lets `linked` look `window` heavy operations ahead.
    ///
    /// Whatever `pace` says, an operation stays in order if it ends a block or names a function, or if its regions
    /// capture a value or hold an operation that stays in order. No method of the others may read [`Call::frame`].
    pub fn new(linked: Linked<V>, window: usize, pace: impl Fn(OpRef<'_>) -> Pace) -> Self {
        let (program, plan) = (&*linked.program, &*linked.plan);
        let pace = |step: &Step<V>| {
            let op = program.op(step.op);
            let is_tied = op.has(Trait::Terminator)
                || !op.successors().is_empty()
                || step.callee.is_some()
                || plan.regions[step.regions.clone()].iter().any(|body| !body.captures.is_empty());
            // What is nested is asked only one level down, so that planning stays linear.
            let is_free = |inner: OpRef<'_>| {
                inner.regions().is_empty()
                    && inner.successors().is_empty()
                    && pace(inner) != Pace::InOrder
            };
            match pace(op) {
                own if own != Pace::InOrder && !is_tied && op.walk().skip(1).all(is_free) => own,
                _ => Pace::InOrder,
            }
        };
        let mut stretches = FxHashMap::default();
        for block in plan.regions.iter().flat_map(|region| &region.blocks) {
            let paced: Vec<_> = block.steps.iter().map(|step| (step, pace(step))).collect();
            for run in paced.split(|&(_, pace)| pace == Pace::InOrder) {
                if run.iter().filter(|&&(_, pace)| pace == Pace::Heavy).count() > 1 {
                    stretches.insert(run[0].0.op, Stretch::new(program, run));
                }
            }
        }
        Self { stretches: Arc::new(stretches), window: window.max(1), linked }
    }

    /// The function, to run in order.
    pub fn linked(&self) -> &Linked<V> {
        &self.linked
    }

    /// As [`Linked::run_polled`]. Any thread of the pool may ask `poll`.
    pub fn run_polled(
        &self,
        arguments: Vec<V>,
        poll: impl Fn() -> Result<()> + Sync,
    ) -> Result<Vec<V>> {
        if threads::current_num_threads() == 1 {
            return self.linked.run_polled(arguments, poll);
        }
        let poll = || self.linked.ask_hook().and_then(|()| poll());
        let mode = LookingAhead { stretches: &self.stretches, window: self.window, poll: &poll };
        self.linked.walk(&mode, arguments, &poll)
    }
}

impl Stretch {
    fn new<V>(program: &Program, run: &[(&Step<V>, Pace)]) -> Self {
        let dying = run.iter().flat_map(|(step, _)| &step.dying);
        let mut lives: Vec<_> = dying.map(|&slot| (slot, 0)).collect();
        let positions: FxHashMap<_, _> = lives.iter().map(|life| life.0).zip(0..).collect();
        let (mut tasks, mut producers) = (Vec::<Task>::new(), FxHashMap::<Slot, usize>::default());
        let (mut rank, mut steps) = (0, 0);
        for (index, &(step, pace)) in run.iter().enumerate() {
            let mut waits = 0;
            for &producer in step.operands.iter().filter_map(|slot| producers.get(slot)) {
                tasks[producer].followers.push(index);
                waits += 1;
            }
            producers.extend(step.results.iter().map(|&slot| (slot, index)));
            let slots = step.operands.iter().chain(&step.results);
            let mentions: SmallVec<[usize; 4]> =
                slots.filter_map(|slot| positions.get(slot).copied()).collect();
            mentions.iter().for_each(|&life| lives[life].1 += 1);
            let is_heavy = pace == Pace::Heavy;
            tasks.push(Task { is_heavy, rank, waits, followers: Vec::new(), mentions });
            rank += usize::from(is_heavy);
            steps += (program.op(step.op).walk().count() + step.regions.len()) as u64;
        }
        Self { tasks, lives, steps }
    }
}

type SharedPoll<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// The concrete mode, with stretches handed to workers.
struct LookingAhead<'a> {
    stretches: &'a FxHashMap<Op, Stretch>,
    window: usize,
    poll: SharedPoll<'a>,
}

impl<V: Clone + Send + Sync> Mode<V> for LookingAhead<'_> {
    fn traverse<'w>(
        &self,
        walker: &mut Walker<'w, V>,
        frame: &mut Frame<'w, V>,
        region: usize,
        arguments: Vec<V>,
    ) -> Result<Exit<V>> {
        Concrete.traverse(walker, frame, region, arguments)
    }

    fn run_ahead<'w>(
        &self,
        walker: &mut Walker<'w, V>,
        frame: &mut Frame<'w, V>,
        steps: &'w [Step<V>],
    ) -> Result<usize> {
        // Near the limit of steps it is the order that decides which one passes it.
        let room = walker.limits.steps.saturating_sub(walker.steps);
        let Some(stretch) = self.stretches.get(&steps[0].op).filter(|found| found.steps < room)
        else {
            return Ok(0);
        };
        let mut board = Board {
            frame,
            waits: stretch.tasks.iter().map(|task| task.waits).collect(),
            mentions: stretch.lives.iter().map(|life| life.1).collect(),
            is_done: vec![false; stretch.tasks.len()],
            ready: BTreeSet::new(),
            oldest: 0,
            admitted: 0,
            workers: 1,
            steps: 0,
            failure: None,
        };
        board.admit(stretch, self.window);
        let crew = Crew {
            program: walker.program,
            plan: walker.plan,
            limits: walker.limits,
            stack: &walker.stack,
            mode: self,
            stretch,
            steps,
            board: Mutex::new(board),
        };
        threads::scope(|scope| crew.work(scope));
        let (steps, failure) = {
            let mut board = lock(&crew.board);
            (board.steps, board.failure.take())
        };
        walker.steps += steps;
        let Some(Failure { error, stack, .. }) = failure else { return Ok(stretch.tasks.len()) };
        walker.failure = stack;
        Err(error)
    }
}

struct Failure {
    index: usize,
    error: Error,
    stack: Vec<(usize, Op)>,
}

/// The progress of one run through one stretch.
struct Board<'a, 'w, V> {
    frame: &'a mut Frame<'w, V>,
    waits: Vec<usize>,
    mentions: Vec<usize>,
    is_done: Vec<bool>,
    /// Light steps come first, since they may make heavy ones ready.
    ready: BTreeSet<(bool, usize)>,
    /// The first step that has not finished.
    oldest: usize,
    /// The steps before this one are within the window.
    admitted: usize,
    workers: usize,
    steps: u64,
    failure: Option<Failure>,
}

impl<V: Clone> Board<'_, '_, V> {
    /// Moves the window on.
    fn admit(&mut self, stretch: &Stretch, window: usize) {
        self.oldest += self.is_done[self.oldest..].iter().take_while(|&&done| done).count();
        let Some(oldest) = stretch.tasks.get(self.oldest) else { return };
        let is_near = |task: &&Task| task.rank - oldest.rank < window;
        while let Some(task) = stretch.tasks.get(self.admitted).filter(is_near) {
            if self.waits[self.admitted] == 0 {
                self.ready.insert((task.is_heavy, self.admitted));
            }
            self.admitted += 1;
        }
    }

    fn is_wanted(&self, index: usize) -> bool {
        self.failure.as_ref().is_none_or(|failure| index < failure.index)
    }

    fn take(&mut self) -> Option<usize> {
        loop {
            let (_, index) = self.ready.pop_first()?;
            if self.is_wanted(index) {
                return Some(index);
            }
        }
    }

    fn finish(&mut self, stretch: &Stretch, index: usize) {
        let task = &stretch.tasks[index];
        for &life in &task.mentions {
            self.mentions[life] -= 1;
            if self.mentions[life] == 0 {
                self.frame.release(&[stretch.lives[life].0]);
            }
        }
        for &follower in &task.followers {
            self.waits[follower] -= 1;
            if self.waits[follower] == 0 && follower < self.admitted {
                self.ready.insert((stretch.tasks[follower].is_heavy, follower));
            }
        }
        self.is_done[index] = true;
    }
}

/// What the workers on one stretch share.
struct Crew<'a, 'w, V> {
    program: &'w Program,
    plan: &'w Plan<V>,
    limits: Limits,
    stack: &'a [(usize, Op)],
    mode: &'a LookingAhead<'a>,
    stretch: &'a Stretch,
    steps: &'w [Step<V>],
    board: Mutex<Board<'a, 'w, V>>,
}

impl<'a, 'w: 'a, V: Clone + Send + Sync> Crew<'a, 'w, V> {
    /// Runs steps until none is ready, and calls in another worker when it leaves a heavy one behind.
    fn work<'s>(&'s self, scope: &threads::Scope<'s>) {
        let mut walker = Walker::new(self.program, self.plan, &Concrete);
        (walker.limits, walker.poll) = (self.limits, self.mode.poll);
        walker.stack = self.stack.to_vec();
        // Regions are isolated, so they can run in a frame that holds nothing else.
        let (mut bare, mut whole) = (Frame::new(self.program, &self.plan.slots, &[]), None);
        let mut board = lock(&self.board);
        while let Some(index) = board.take() {
            let step = &self.steps[index];
            let operands = step.operands.iter().map(|&slot| board.frame.read(slot).cloned());
            let operands: Result<Vec<_>> = operands.collect();
            let needs_help = self.stretch.tasks[index].is_heavy
                && !board.ready.is_empty()
                && board.workers < threads::current_num_threads();
            board.workers += usize::from(needs_help);
            let frame = match step.regions.is_empty() {
                true => &mut bare,
                false => whole.get_or_insert_with(|| board.frame.blank()),
            };
            drop(board);
            if needs_help {
                scope.spawn(|scope| self.work(scope));
            }
            let outcome = walker.attempt(step, |walker| {
                walker.count_step()?;
                match Call::start(walker, frame, step, operands?)? {
                    Flow::Values(results) => Ok(results),
                    _ => Err(Error::new(
                        ErrorKind::Execution,
                        "an operation that runs out of order cannot pass control on",
                    )),
                }
            });
            board = lock(&self.board);
            let outcome = outcome.and_then(|results| {
                walker.attempt(step, |walker| {
                    walker.define(board.frame, &step.results, results, "results")
                })
            });
            match outcome {
                Ok(()) => {
                    board.finish(self.stretch, index);
                    board.admit(self.stretch, self.mode.window);
                }
                Err(error) if board.is_wanted(index) => {
                    board.failure = Some(Failure { index, error, stack: walker.failure.clone() });
                }
                Err(_) => {}
            }
        }
        board.workers -= 1;
        board.steps += walker.steps;
    }
}
