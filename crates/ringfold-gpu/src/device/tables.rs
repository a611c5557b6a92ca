//! What a ring keeps on a GPU: its primes' constants, its twiddles and its kernels.

use std::hash::Hash;
use std::sync::Arc;

use ringfold_ring::{Domain, Result, Ring};
use ringfold_sync::{Mutex, OnceLock, lock};
use rustc_hash::FxHashMap;

use crate::arithmetic::Field;
use crate::kernels::Fixed;
use crate::queue::{Block, Routine, Task};
use crate::{Gpu, Target};

pub(super) struct Tables {
    pub gpu: Arc<Gpu>,
    pub ring: Ring,
    pub target: Target,
    pub fields: Vec<Field>,
    /// For each prime, what its inverse transform divides by, inverted.
    pub normalizers: Vec<u64>,
    /// Going forward and going back, a limb for each prime.
    twiddles: [Arc<Block>; 2],
    /// A short limb of zeros.
    pub zero: Arc<Block>,
    fixed: [OnceLock<Routine>; Fixed::ALL.len()],
    /// Dropped after the blocks above, when their slabs may be empty.
    _shrinks: Shrinks,
}

struct Shrinks(Arc<Gpu>);

impl Drop for Shrinks {
    fn drop(&mut self) {
        // Whatever fails here fails again at the next use.
        self.0.queue().and_then(|mut queue| queue.shrink()).ok();
    }
}

impl Tables {
    pub fn new(gpu: Arc<Gpu>, ring: Ring, target: Target) -> Result<Self> {
        let fields: Vec<_> =
            ring.moduli().iter().map(|&q| Field::new(q, target.arithmetic)).collect();
        let mut twiddles = [Vec::new(), Vec::new()];
        for (prime, field) in fields.iter().enumerate() {
            for (all, own) in twiddles.iter_mut().zip(ring.twiddles(prime)) {
                all.extend(
                    (0..ring.degree()).map(|place| field.word(own[entry_at(&target, place)])),
                );
            }
        }
        let [forward, inverse] = twiddles.map(|words| send(&gpu, &words));
        Ok(Self {
            normalizers: fields
                .iter()
                .map(|field| field.q.inverse(ring.order() as u64 / 2))
                .collect(),
            twiddles: [forward?, inverse?],
            zero: send(&gpu, &[0; 4])?,
            fixed: Default::default(),
            _shrinks: Shrinks(gpu.clone()),
            gpu,
            ring,
            target,
            fields,
        })
    }

    /// The twiddles that lead to `domain`.
    pub fn twiddles(&self, domain: Domain) -> &[Arc<Block>] {
        std::slice::from_ref(&self.twiddles[usize::from(domain == Domain::Coefficient)])
    }

    pub fn routine(&self, fixed: Fixed) -> Result<Routine> {
        let cell = &self.fixed[fixed as usize];
        if let Some(&routine) = cell.get() {
            return Ok(routine);
        }
        let routine = self.gpu.queue()?.routine(&[self.target.fixed(fixed)])?;
        Ok(*cell.get_or_init(|| routine))
    }

    /// A block for `count` whole limbs.
    pub fn block(&self, count: usize) -> Arc<Block> {
        Block::new(count * self.ring.degree(), &self.gpu.released)
    }

    /// The bytes before the whole limb at `position` of a block.
    pub fn offset(&self, position: usize) -> u64 {
        (8 * position as u64) << self.ring.log_n()
    }

    pub fn send(&self, words: &[u64]) -> Result<Arc<Block>> {
        send(&self.gpu, words)
    }

    pub fn queue(&self, task: Task) -> Result<()> {
        self.gpu.queue()?.push(task)
    }
}

fn send(gpu: &Gpu, words: &[u64]) -> Result<Arc<Block>> {
    let block = Block::new(words.len(), &gpu.released);
    gpu.queue()?.write(&block, words).map(|()| block)
}

/// The entry of [`Ring::twiddles`] that is stored at `place`: see `twiddle` in `transform.h`.
fn entry_at(target: &Target, place: usize) -> usize {
    let threads = 1 << (target.log_n - target.radix());
    if place < threads {
        return place;
    }
    let stage = 1 << place.ilog2();
    let (own, thread) = ((place - stage) / threads, place % threads);
    stage + thread * (stage / threads) + own
}

/// Values that are made once for each key. None is made under the lock, so two threads may make the same.
pub(super) struct Known<K, V>(Mutex<FxHashMap<K, Arc<V>>>);

impl<K, V> Default for Known<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq + Clone, V> Known<K, V> {
    pub fn get(&self, key: &K, make: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        if let Some(known) = lock(&self.0).get(key) {
            return Ok(known.clone());
        }
        let made = Arc::new(make()?);
        Ok(lock(&self.0).entry(key.clone()).or_insert(made).clone())
    }
}
