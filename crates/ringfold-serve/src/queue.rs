//! The bounds on accepted inferences: their number and their bytes, in all and for one token.
//!
//! A request takes bytes as they arrive, and its place only when it is whole. So one that stalls holds no place.

use std::collections::HashMap;
use std::sync::Arc;

use ringfold_sync::{Mutex, lock};

use crate::fault::{Code, Outcome};
use crate::tokens::Owner;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Load {
    pub places: u64,
    pub bytes: u64,
}

impl Load {
    fn plus(self, other: Self) -> Self {
        Self { places: self.places + other.places, bytes: self.bytes + other.bytes }
    }

    fn passes(self, limit: Self) -> bool {
        self.places > limit.places || self.bytes > limit.bytes
    }
}

pub struct Queue {
    limit: Load,
    loads: Mutex<HashMap<Owner, Load>>,
}

/// One request's part of the queue, which it gives back when it is dropped.
pub struct Ticket {
    queue: Arc<Queue>,
    owner: Owner,
    /// The most for its owner.
    share: Load,
    held: Load,
}

fn total(loads: &HashMap<Owner, Load>) -> Load {
    loads.values().copied().fold(Load::default(), Load::plus)
}

impl Queue {
    pub fn new(limit: Load) -> Arc<Self> {
        Arc::new(Self { limit, loads: Mutex::default() })
    }

    pub fn load(&self) -> Load {
        total(&lock(&self.loads))
    }

    /// A ticket that holds nothing yet. If there are `other_tokens`, half the queue is left to them.
    pub fn ticket(self: &Arc<Self>, owner: Owner, other_tokens: bool) -> Ticket {
        let (Load { places, bytes }, parts) = (self.limit, if other_tokens { 2 } else { 1 });
        let share = Load { places: places.div_ceil(parts), bytes: bytes / parts };
        Ticket { queue: self.clone(), owner, share, held: Load::default() }
    }
}

impl Ticket {
    pub fn take_bytes(&mut self, bytes: usize) -> Outcome<()> {
        self.take(Load { places: 0, bytes: bytes as u64 })
    }

    pub fn take_place(&mut self) -> Outcome<()> {
        self.take(Load { places: 1, bytes: 0 })
    }

    fn take(&mut self, more: Load) -> Outcome<()> {
        let mut loads = lock(&self.queue.loads);
        if total(&loads).plus(more).passes(self.queue.limit) {
            return Err(Code::FULL.because("the server's queue is full"));
        }
        let own = loads.get(&self.owner).copied().unwrap_or_default().plus(more);
        if own.passes(self.share) {
            return Err(Code::BUSY.because("this token has filled its share of the queue"));
        }
        loads.insert(self.owner, own);
        self.held = self.held.plus(more);
        Ok(())
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(own) = lock(&self.queue.loads).get_mut(&self.owner) {
            own.places -= self.held.places;
            own.bytes -= self.held.bytes;
        }
    }
}
