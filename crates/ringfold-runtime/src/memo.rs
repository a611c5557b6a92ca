//! Public work that is done once.
//!
//! An entry holds the data that it was computed from, and is used only while they are the very same
//! ([`Datum::is`]). So sharing a memo can waste work, and can never give a stale result.
//!
//! A thread of a `rayon` pool never waits for another's result: the other may be waiting for a job that lies further down
//! this thread's stack. It computes the result again. To make that rare, a program's first run goes alone.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, MutexGuard};

use ringfold_ir::{Datum, Op, Program};
use ringfold_sync::{Mutex, Turn, lock, threads};
use rustc_hash::FxHashMap;

use crate::fault::Outcome;

/// The programs whose work a workspace keeps once their executables are gone.
const KEPT_PROGRAMS: usize = 8;
/// The results kept for an operation that runs on several constants, or at several depths.
const KEPT_RESULTS: usize = 64;

/// The memos of the programs that a workspace and its clones have linked.
#[derive(Default)]
pub(crate) struct Cache {
    programs: Mutex<VecDeque<(u64, Arc<Memos>)>>,
    hashing: RandomState,
    computed: Arc<AtomicUsize>,
    /// Those of the work on bound arguments, if every link binds the same ones.
    bound: Option<Arc<Memos>>,
}

impl Cache {
    /// An empty one for a single program, all of whose links bind the same arguments.
    pub fn sharing_bound_work() -> Self {
        let cache = Self::default();
        Self { bound: Some(cache.of_bound()), ..cache }
    }

    /// The memos for a link's work on its bound arguments. Unless they are shared, they are new, and end with that link.
    pub fn of_bound(&self) -> Arc<Memos> {
        self.bound.clone().unwrap_or_else(|| self.unshared())
    }

    /// The memos of `program`, which are those of every copy of it.
    pub fn of(&self, program: &Program) -> Arc<Memos> {
        let mut hasher = self.hashing.build_hasher();
        for op in program.walk() {
            (op.id(), op.name(), op.operands(), op.properties(), op.attributes()).hash(&mut hasher);
            op.operand_types().chain(op.result_types()).for_each(|ty| ty.hash(&mut hasher));
        }
        let fingerprint = hasher.finish();
        let mut programs = lock(&self.programs);
        let known = programs.iter().position(|(held, _)| *held == fingerprint);
        let known = known.and_then(|position| programs.remove(position));
        let memos = known.map_or_else(|| self.unshared(), |(_, memos)| memos);
        programs.push_front((fingerprint, memos.clone()));
        programs.truncate(KEPT_PROGRAMS);
        memos
    }

    /// New memos, which it counts and does not keep.
    fn unshared(&self) -> Arc<Memos> {
        Arc::new(Memos { computed: self.computed.clone(), ..Memos::default() })
    }

    /// How many results have been computed and kept.
    pub fn computed(&self) -> usize {
        self.computed.load(Ordering::Relaxed)
    }
}

/// A memo for each operation of one program.
#[derive(Default)]
pub(crate) struct Memos {
    slots: Mutex<FxHashMap<Op, Arc<Slot>>>,
    computed: Arc<AtomicUsize>,
    first_run: Turn,
    is_warm: AtomicBool,
}

impl Memos {
    /// Whether a run has ended well, and left its public work.
    pub fn is_warm(&self) -> bool {
        self.is_warm.load(Ordering::Relaxed)
    }

    pub fn mark_warm(&self) {
        self.is_warm.store(true, Ordering::Relaxed);
    }

    /// Waits for the first run, if this thread may wait, or else holds others back until the guard is dropped.
    pub fn first_run(&self) -> Option<MutexGuard<'_, ()>> {
        let guard = (!self.is_warm()).then(|| wait_outside_pools(&self.first_run))?;
        guard.filter(|_| !self.is_warm())
    }

    /// The memo of `op`. If it `has_one_source` in a run, a new source replaces the last.
    pub fn of(&self, op: Op, has_one_source: bool) -> Memo {
        let (entries, turn, computed) = (Mutex::default(), Turn::default(), self.computed.clone());
        let new = || Slot { entries, turn, has_one_source, computed };
        Memo(Some(lock(&self.slots).entry(op).or_insert_with(|| Arc::new(new())).clone()))
    }
}

struct Slot {
    /// Never held while something is computed.
    entries: Mutex<VecDeque<Entry>>,
    turn: Turn,
    has_one_source: bool,
    computed: Arc<AtomicUsize>,
}

struct Entry {
    sources: Vec<Datum>,
    target: Target,
    results: Vec<Datum>,
}

/// What a result depends on beside its sources: the depth and the scale of an encoding.
pub(crate) type Target = Option<(usize, f64)>;

/// The kept results of one operation. The default keeps none.
#[derive(Default)]
pub(crate) struct Memo(Option<Arc<Slot>>);

impl Memo {
    /// The results of `compute`, which depend on `sources` and `target` alone.
    pub fn get(
        &self,
        sources: &[Datum],
        target: Target,
        compute: impl FnOnce() -> Outcome<Vec<Datum>>,
    ) -> Outcome<Vec<Datum>> {
        let Some(slot) = &self.0 else { return compute() };
        let is_same = |entry: &Entry| {
            entry.sources.len() == sources.len()
                && entry.sources.iter().zip(sources).all(|(a, b)| a.is(b))
        };
        let find = |entries: &VecDeque<Entry>| {
            let entry = entries.iter().find(|entry| entry.target == target && is_same(entry));
            entry.map(|entry| entry.results.clone())
        };
        let make_room = |entries: &mut VecDeque<Entry>| {
            entries.retain(|entry| !slot.has_one_source || is_same(entry));
            entries.truncate(KEPT_RESULTS - 1);
        };
        if let Some(results) = find(&lock(&slot.entries)) {
            return Ok(results);
        }
        let _turn = wait_outside_pools(&slot.turn);
        {
            let mut entries = lock(&slot.entries);
            match find(&entries) {
                Some(results) => return Ok(results),
                None => make_room(&mut entries),
            }
        }
        let results = compute()?;
        let mut entries = lock(&slot.entries);
        // The first result stands, since later memos know it by its address.
        if let Some(results) = find(&entries) {
            return Ok(results);
        }
        make_room(&mut entries);
        slot.computed.fetch_add(1, Ordering::Relaxed);
        entries.push_front(Entry { sources: sources.to_vec(), target, results: results.clone() });
        Ok(results)
    }

    /// As [`Memo::get`], for one result.
    pub fn get_one(
        &self,
        sources: &[Datum],
        target: Target,
        compute: impl FnOnce() -> Outcome<Datum>,
    ) -> Outcome<Datum> {
        Ok(self.get(sources, target, || Ok(vec![compute()?]))?.swap_remove(0))
    }
}

fn wait_outside_pools(turn: &Turn) -> Option<MutexGuard<'_, ()>> {
    threads::current_thread_index().is_none().then(|| turn.take())
}
