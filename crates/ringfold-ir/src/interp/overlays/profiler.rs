//! The profiler: time and count by operation and by source line.
//!
//! An operation's time leaves out that of the operations which it runs, so the rows add up to the whole.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::Duration;

use ringfold_sync::Mutex;
use rustc_hash::FxHashMap;
use web_time::Instant;

use crate::interp::{Call, Method, MethodTable, lock};
use crate::{Location, OpRef};

#[derive(Default)]
struct Ledger {
    /// The position in `cells` of each operation name and source line.
    positions: BTreeMap<(String, String), usize>,
    cells: Vec<(u64, Duration)>,
    /// For each thread inside an operation, the time so far of the operations that this one has run.
    nested: FxHashMap<ThreadId, Duration>,
}

/// Gathers times over any number of links, runs and threads. Clones share what is gathered.
#[derive(Clone, Default)]
pub struct Profiler(Arc<Mutex<Ledger>>);

impl Profiler {
    /// A profiler that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The overlay, under the key `profile`.
    pub fn table<V: Clone>(&self) -> MethodTable<V> {
        let profiler = self.clone();
        MethodTable::new("*").key("profile").observing().linked("*", move |op| {
            let (cell, Self(ledger)) = (profiler.cell(op), profiler.clone());
            Ok(Some(Method::new(move |call: &mut Call<'_, V>| {
                let thread = thread::current().id();
                let siblings = lock(&ledger).nested.insert(thread, Duration::ZERO);
                let start = Instant::now();
                let flow = call.pass_on();
                let elapsed = start.elapsed();
                let mut ledger = lock(&ledger);
                let nested = match siblings {
                    Some(siblings) => ledger.nested.insert(thread, siblings + elapsed),
                    None => ledger.nested.remove(&thread),
                };
                let (count, time) = &mut ledger.cells[cell];
                *count += 1;
                *time += elapsed.saturating_sub(nested.unwrap_or_default());
                flow
            })))
        })
    }

    /// What has been gathered so far.
    pub fn report(&self) -> Profile {
        let ledger = lock(&self.0);
        let rows = |label: fn(&(String, String)) -> &String| {
            let mut rows = BTreeMap::new();
            for (key, &cell) in &ledger.positions {
                let (count, time): &mut (u64, Duration) = rows.entry(label(key)).or_default();
                *count += ledger.cells[cell].0;
                *time += ledger.cells[cell].1;
            }
            let rows = rows.into_iter().filter(|(_, (count, _))| *count > 0);
            let rows =
                rows.map(|(label, (count, time))| ProfileRow { label: label.clone(), count, time });
            let mut rows: Vec<_> = rows.collect();
            rows.sort_by_key(|row| std::cmp::Reverse(row.time));
            rows
        };
        Profile { operations: rows(|key| &key.0), lines: rows(|key| &key.1) }
    }

    /// Forgets all times and counts.
    pub fn reset(&self) {
        lock(&self.0).cells.fill(Default::default());
    }

    fn cell(&self, op: OpRef<'_>) -> usize {
        let line = op.location().position().map(|(file, line, _)| Location::file(file, line, 0));
        let key = (op.name().to_owned(), line.as_ref().unwrap_or(op.location()).to_string());
        let Ledger { positions, cells, .. } = &mut *lock(&self.0);
        *positions.entry(key).or_insert_with(|| {
            cells.push(Default::default());
            cells.len() - 1
        })
    }
}

/// The operations of one name, or of one source line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProfileRow {
    /// The name, or `file:line`.
    pub label: String,
    /// How many times they ran.
    pub count: u64,
    /// Their time, without that of the operations which they ran.
    pub time: Duration,
}

/// A profiler's report. It prints as two tables.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// By operation name, the slowest first.
    pub operations: Vec<ProfileRow>,
    /// By source line, the slowest first.
    pub lines: Vec<ProfileRow>,
}

impl Profile {
    /// The time of all operations.
    pub fn total(&self) -> Duration {
        self.operations.iter().map(|row| row.time).sum()
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.total().as_secs_f64();
        for (heading, rows) in [("operation", &self.operations), ("source line", &self.lines)] {
            writeln!(f, "{:>12} {:>6} {:>10}  {heading}", "ms", "share", "count")?;
            for ProfileRow { label, count, time } in rows {
                let seconds = time.as_secs_f64();
                let share = 100.0 * seconds / total.max(f64::MIN_POSITIVE);
                let label = label.replace(char::is_control, "\u{fffd}");
                writeln!(f, "{:>12.3} {share:>5.1}% {count:>10}  {label}", seconds * 1e3)?;
            }
            writeln!(f)?;
        }
        write!(f, "{:>12.3} ms in all", total * 1e3)
    }
}
