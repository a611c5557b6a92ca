//! The tracer: each operation with its operands and results, as it finishes.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use ringfold_sync::Mutex;

use crate::interp::{Call, Flow, MethodTable, lock};
use crate::{Location, Op, OpRef, Result};

/// An overlay, under the key `trace`, that calls `watch(op, operands, results)` after each operation. An operation
/// with regions finishes after those in them. An error from `watch` ends the run.
pub fn tracer<V: Clone>(
    watch: impl Fn(OpRef<'_>, &[V], &[V]) -> Result<()> + Send + Sync + 'static,
) -> MethodTable<V> {
    MethodTable::new("*").key("trace").observing().fallback(move |call: &mut Call<'_, V>| {
        let flow = call.next()?;
        let results = if let Flow::Values(results) = &flow { &results[..] } else { &[] };
        watch(call.op(), call.operands(), results)?;
        Ok(flow)
    })
}

/// One operation that ran.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TraceEvent<V> {
    /// The operation, in the Program that was linked.
    pub op: Op,
    /// Its name.
    pub name: String,
    /// Its place in the source.
    pub location: Location,
    /// What its operands held.
    pub operands: Vec<V>,
    /// What it gave.
    pub results: Vec<V>,
}

impl<V: fmt::Debug> fmt::Display for TraceEvent<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {:?} -> {:?}", self.location, self.name, self.operands, self.results)
    }
}

/// A tracer that keeps the latest events, and with them their values. Clones share the events.
#[derive(Clone)]
pub struct Recorder<V> {
    events: Arc<Mutex<VecDeque<TraceEvent<V>>>>,
    capacity: usize,
}

impl<V: Clone + Send + 'static> Recorder<V> {
    /// A recorder that keeps the last `capacity` events.
    pub fn new(capacity: usize) -> Self {
        Self { events: Arc::default(), capacity }
    }

    /// The overlay, under the key `trace`.
    pub fn table(&self) -> MethodTable<V> {
        let Self { events, capacity } = self.clone();
        tracer(move |op, operands: &[V], results| {
            let (name, location) = (op.name().to_owned(), op.location().clone());
            let (operands, results) = (operands.to_vec(), results.to_vec());
            let mut events = lock(&events);
            events.push_back(TraceEvent { op: op.id(), name, location, operands, results });
            if events.len() > capacity {
                events.pop_front();
            }
            Ok(())
        })
    }

    /// Takes the events out, the oldest first.
    pub fn take(&self) -> Vec<TraceEvent<V>> {
        std::mem::take(&mut *lock(&self.events)).into()
    }
}
