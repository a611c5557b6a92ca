//! One simulated run's settings, its random draws, and the checks of its ranges.

use std::ops::Range;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::RngCore;
use ringfold_ckks::Parameters;
use ringfold_dialects::Interval;
use ringfold_ir::{Error, ErrorKind, Figure, Result, Tensor, Value};
use ringfold_sync::LazyLock;
use rustc_hash::FxHashMap;

use crate::analyses::CkksState;
use crate::goal::probes;

/// How far outside `[-1, 1]` noise may carry the operand of a polynomial.
const INTERVAL_SLACK: f64 = 1e-4;
/// What an operation costs to simulate apart from its slots, in slots.
const OPERATION_WORK: usize = 256;
/// The places that a run of draws may start at, and its length.
const DRAW_COUNT: usize = 1 << 16;
const RUN_LENGTH: usize = 64;

/// The largest absolute value; infinite if there is a NaN.
pub(super) fn magnitude(tensor: &Tensor) -> f64 {
    let all = tensor.as_standard_layout();
    let (blocks, rest) = all.as_slice().unwrap_or_default().as_chunks::<8>();
    // Lanes that do not wait for each other. A product with 0 is NaN unless the slot is finite.
    let (mut most, mut strays) = ([0.0; 8], [0.0; 8]);
    let mut take = |lane: usize, slot: f64| {
        most[lane] = if slot.abs() > most[lane] { slot.abs() } else { most[lane] };
        strays[lane] += 0.0 * slot;
    };
    blocks.iter().for_each(|block| (0..8).for_each(|lane| take(lane, block[lane])));
    rest.iter().for_each(|&slot| take(0, slot));
    if strays.iter().any(|it| it.is_nan()) {
        f64::INFINITY
    } else {
        most.into_iter().fold(0.0, f64::max)
    }
}

/// Nearly normal numbers of deviation 1. Noise is runs of them from random places, with random signs.
static DRAWS: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let mut generator = probes::generator(11);
    let draw =
        |_| ((0..4).map(|_| probes::uniform(&mut generator)).sum::<f64>() - 2.0) * 3f64.sqrt();
    (0..DRAW_COUNT + RUN_LENGTH).map(draw).collect()
});

/// One run's settings, and what it finds.
pub(super) struct NoisyRun {
    pub(super) generator: ChaCha8Rng,
    /// The positions of the operations that add noise. The encryption of the inputs is position 0.
    pub(super) noisy: Range<usize>,
    /// The depths at which they do.
    pub(super) depths: Range<usize>,
    /// The factor by which all random noise is enlarged.
    pub(super) stress: f64,
    /// Whether bootstraps do, at whichever depth.
    pub(super) bootstraps: bool,
    /// Whether short plaintexts are rounded as encoding does it.
    pub(super) rounds_exactly: bool,
    /// Whether a value that outgrows its modulus is an error.
    pub(super) refuses_overflow: bool,
    /// If it has an entry for each lane, a value out of its interval marks its lane, and is no error.
    pub(super) strayed: Vec<bool>,
    /// The imaginary parts of the live values, if they are followed.
    pub(super) imaginary: Option<FxHashMap<Value, Tensor>>,
    /// The largest imaginary part that has gone into a composite sign, over the room that it has there.
    pub(super) overload: f64,
    /// The slots that the comparisons of the batch at hand have taken, each over the room that noise has there.
    pub(super) compared: Vec<f64>,
    /// The most bits by which a value has outgrown its modulus; negative while all fit.
    pub(super) excess: f64,
    /// The largest slot of any result, padding included.
    pub(super) largest_result: f64,
    /// The slots that have been computed.
    pub(super) work: usize,
    /// The values whose slots are kept.
    pub(super) watched: FxHashMap<Value, Option<Tensor>>,
}

impl NoisyRun {
    pub(super) fn new(seed: u64, noisy: Range<usize>) -> Self {
        Self {
            generator: probes::generator(seed),
            noisy,
            depths: 0..usize::MAX,
            bootstraps: true,
            stress: 1.0,
            largest_result: 0.0,
            rounds_exactly: false,
            refuses_overflow: false,
            strayed: Vec::new(),
            imaginary: None,
            overload: 0.0,
            compared: Vec::new(),
            excess: f64::NEG_INFINITY,
            work: 0,
            watched: FxHashMap::default(),
        }
    }

    pub(super) fn is_noisy(&self, position: usize, state: CkksState) -> bool {
        self.noisy.contains(&position) && self.depths.contains(&state.depth.unwrap_or(0))
    }

    /// Adds to each slot a nearly normal error with the deviation that `deviation` gives for its index.
    pub(super) fn disturb(&mut self, tensor: &mut Tensor, deviation: impl Fn(usize) -> f64) {
        if !tensor.is_standard_layout() {
            *tensor = tensor.as_standard_layout().to_shared();
        }
        for (run, slots) in
            tensor.as_slice_mut().unwrap_or_default().chunks_mut(RUN_LENGTH).enumerate()
        {
            let bits = self.generator.next_u32() as usize;
            let stress = if bits & DRAW_COUNT == 0 { self.stress } else { -self.stress };
            for (index, (slot, draw)) in
                slots.iter_mut().zip(&DRAWS[bits % DRAW_COUNT..]).enumerate()
            {
                *slot += draw * stress * deviation(run * RUN_LENGTH + index);
            }
        }
    }

    /// Notes how near `tensor` comes to the modulus of `state`.
    pub(super) fn measure(
        &mut self,
        tensor: &Tensor,
        state: CkksState,
        parameters: &Parameters,
    ) -> Result<()> {
        let (Some(depth), Some(scale)) = (state.depth, state.scale) else { return Ok(()) };
        let (size, room) = (magnitude(tensor), parameters.log_q(depth) - scale.log2() - 1.0);
        self.excess = self.excess.max(size.log2() - room);
        self.work += tensor.len() + OPERATION_WORK;
        if self.refuses_overflow && size.log2() >= room {
            let message = format!(
                "a value here reaches {}, and the plan has room for {}",
                Figure(size),
                Figure(room.exp2())
            );
            return Err(out_of_range(message));
        }
        Ok(())
    }

    /// The slot of `slots` that lies furthest past `bound`, unless none does or lanes are marked instead.
    fn stray(&mut self, slots: &Tensor, bound: f64) -> Option<f64> {
        let most = bound * (1.0 + INTERVAL_SLACK);
        if magnitude(slots) <= most {
            return None;
        }
        let strays =
            slots.iter().enumerate().filter(|(_, slot)| slot.is_nan() || slot.abs() > most);
        let lanes = self.strayed.len();
        if lanes == 0 {
            return strays.map(|(_, &slot)| slot).max_by(|a, b| a.abs().total_cmp(&b.abs()));
        }
        strays.for_each(|(index, _)| self.strayed[index % lanes] = true);
        None
    }

    pub(super) fn check_bound(&mut self, slots: &Tensor, bound: f64) -> Result<()> {
        let Some(worst) = self.stray(slots, bound) else { return Ok(()) };
        Err(out_of_range(format!(
            "a value here is {} times the most that its bootstrap takes",
            Figure(worst.abs() / bound)
        )))
    }

    pub(super) fn check_interval(&mut self, slots: &Tensor, interval: Interval) -> Result<()> {
        let Some(worst) = self.stray(slots, 1.0) else { return Ok(()) };
        let value = interval.low + (worst + 1.0) / 2.0 * interval.width();
        Err(out_of_range(format!(
            "a function here is given {}, outside the {interval} that it was fitted on",
            Figure(value)
        )))
    }
}

pub(super) fn out_of_range(message: String) -> Error {
    Error::new(ErrorKind::Range, message)
        .note("Compile with examples like this input, or with a larger margin.")
}
