//! The size of every scale and prime of the circuit, for a precision.
//!
//! The sine's distortion takes a third of the allowed error. Each source of noise gets an equal share of
//! the rest, and its scale follows. The search then takes the design with the fewest scales past 2^50,
//! each of which costs a second prime, that the [noise model](super::noise) accepts.

use std::f64::consts::TAU;

use ringfold_ring::primes::VECTOR_BITS;

use super::Bootstrapping;
use super::dft::{Direction, Stage};
use super::noise::{self, Scales};
use super::reduction::{LEVELS, Reduction};
use super::tape::Tape;
use crate::{Error, Result};

/// The share of the allowed noise that one source gets, in the order in which they are tried.
const SHARES: [f64; 6] = [0.35, 0.25, 0.18, 0.125, 0.09, 0.06];
/// Primes have this many bits more than N, so that there are enough of each size.
const LEAST_EXCESS_BITS: u32 = 9;
/// The room for a bound above 1, where that takes no further prime. The first prime widens for the least of it.
const HEADROOM_BITS: std::ops::RangeInclusive<u32> = 4..=10;
/// In tiny rings the rounding of constants outweighs that of rescales, unless scales allow for this much.
const LEAST_SLOT_DEVIATION: f64 = 256.0;

/// All sizes are in bits, and all lists are in the order of evaluation.
#[derive(Clone, Debug)]
pub(crate) struct Design {
    pub(crate) request: Bootstrapping,
    pub(super) log_slots: u32,
    /// The share of the first prime that a value of 1 takes.
    pub(super) ratio: f64,
    /// The first prime.
    pub(crate) first_bits: u32,
    /// The rest of the base, which the way to the coefficients uses up.
    pub(crate) rest_bits: u32,
    /// By how much the bound times the input's scale may exceed the last standard scale.
    pub(super) headroom_bits: u32,
    to_coefficients: Vec<u32>,
    to_slots: Vec<u32>,
    /// The level of each stage on the way to the slots.
    stage_bits: u32,
    pub(super) reduction: Reduction,
    /// The scale of each depth of the reduction.
    reduction_scales: Vec<u32>,
}

fn power(bits: u32) -> f64 {
    libm::exp2(bits.into())
}

fn bits_for(value: f64) -> u32 {
    libm::log2(value).ceil() as u32
}

impl Design {
    /// The circuit for `request`, where the last standard scale is 2^`scale_bits`.
    pub(crate) fn new(request: Bootstrapping, log_n: u32, scale_bits: u32) -> Result<Self> {
        let (bits, range) = (request.precision_bits(), Bootstrapping::PRECISION_BITS);
        let log_slots = request.log_slots(log_n)?;
        let search = |bits| CircuitSearch::new(bits, log_n, log_slots, scale_bits).run();
        if !range.contains(&bits) {
            return Err(Error::InvalidParameters(format!(
                "a bootstrap keeps {} to {} bits, not {bits}",
                range.start(),
                range.end()
            )));
        }
        search(bits).ok_or_else(|| {
            let best = (*range.start()..bits).rev().find(|&bits| search(bits).is_some());
            Error::BootstrapPrecision { bits, scale_bits, log_n, best }
        })
    }

    /// The size of each level of the circuit, in the order in which they are spent.
    pub(crate) fn level_bits(&self) -> Vec<u32> {
        let reduction = self.reduction_scales.windows(2).map(|pair| 2 * pair[0] - pair[1]);
        self.to_slots.iter().map(|_| self.stage_bits).chain(reduction).collect()
    }

    /// The standard scale at the end of the reduction.
    pub(crate) fn last_scale(&self) -> f64 {
        power(self.reduction_scales[LEVELS])
    }

    /// The depth at which the reduction starts.
    pub(crate) fn reduction_depth(&self) -> usize {
        self.to_slots.len()
    }

    /// The scale of each stage on the way to the coefficients, for this base modulus and last scale.
    /// They are whole numbers, which a stage with no layers multiplies by exactly.
    pub(super) fn coefficient_scales(&self, base: f64, scale: f64) -> Vec<f64> {
        let product = self.ratio * base / (scale * power(self.headroom_bits));
        let mut scales = scales_with_product(&self.to_coefficients, product);
        scales.iter_mut().for_each(|scale| *scale = scale.round());
        scales
    }

    /// The scale of each stage on the way to the slots, with its divisor. They take the real part of x,
    /// doubled, from the scale `first` to the reduction's argument at the scale `argument`.
    pub(super) fn slot_scales(
        &self,
        log_n: u32,
        first: f64,
        divisors: Vec<f64>,
        argument: f64,
    ) -> Vec<(f64, f64)> {
        let growth = first * power(log_n) * self.reduction.width();
        let product = divisors.iter().product::<f64>() * argument / growth;
        scales_with_product(&self.to_slots, product).into_iter().zip(divisors).collect()
    }
}

/// Powers of two of these sizes, but for the last, which makes up the `product`.
fn scales_with_product(sizes: &[u32], product: f64) -> Vec<f64> {
    let mut scales: Vec<f64> = sizes[..sizes.len() - 1].iter().copied().map(power).collect();
    scales.push(product / scales.iter().product::<f64>());
    scales
}

struct CircuitSearch {
    precision_bits: u32,
    log_n: u32,
    log_slots: u32,
    scale_bits: u32,
    /// The sine's argument for a value of 1.
    angle: f64,
    /// The deviation that all noise together may have.
    allowed: f64,
    reduction: Reduction,
    /// How much the sine's noise can exceed that of the rescales to each depth.
    amplification: [f64; LEVELS + 1],
}

impl CircuitSearch {
    fn new(precision_bits: u32, log_n: u32, log_slots: u32, scale_bits: u32) -> Self {
        let error = power(precision_bits).recip();
        // The distortion is angle² / 24.
        let angle = (8.0 * error).sqrt();
        let allowed = 2.0 / 3.0 * error / noise::tail_factor(log_n);
        let reduction = Reduction::new(log_n, angle * allowed / 8.0);
        let (tape, mut variances) = (Tape::record(&reduction.steps(1.0)), [0.0_f64; LEVELS + 1]);
        for &(multiple, _) in &reduction.multiples {
            let (_, found) = tape.sensitivities(reduction.argument(multiple));
            variances.iter_mut().zip(found).for_each(|(most, found)| *most = most.max(2.0 * found));
        }
        // The argument is the sum of a rescaled value and its conjugate.
        variances[0] = 6.0 * (TAU * reduction.width()).powi(2);
        let amplification = variances.map(f64::sqrt);
        Self {
            precision_bits,
            log_n,
            log_slots,
            scale_bits,
            angle,
            allowed,
            reduction,
            amplification,
        }
    }

    fn run(&self) -> Option<Design> {
        let options = (0..=LEVELS).flat_map(|wide| SHARES.map(|share| (wide, share)));
        let mut designs = options.map(|(wide, share)| self.design(wide, share * self.allowed));
        designs.find(|design| self.largest_error(design) * power(self.precision_bits) <= 1.0)
    }

    /// The design in which each source has at most this `deviation`, except that only the first `wide`
    /// depths of the reduction may have scales past one prime.
    fn design(&self, wide: usize, deviation: f64) -> Design {
        let (ratio, least) = (self.angle / TAU, self.log_n + LEAST_EXCESS_BITS);
        let sizes = |direction: Direction, allowed: f64| -> Vec<u32> {
            let size = |stage: Stage| bits_for(stage.rounding_variance().sqrt() / allowed);
            direction.stages(self.log_slots, self.log_slots).into_iter().map(size).collect()
        };
        let to_coefficients = sizes(Direction::ToCoefficients, deviation);
        // The integer part of x has a deviation of 5/3.
        let to_slots = sizes(Direction::ToSlots, 0.6 * ratio * deviation);

        let base = self.scale_bits + to_coefficients.iter().sum::<u32>() + bits_for(ratio.recip());
        let others = (base.div_ceil(VECTOR_BITS) - 1).max(1);
        let raising = (2.4 * noise::coefficient_variance(self.log_n)).sqrt();
        let first_bits = bits_for(raising / (ratio * deviation))
            .max((base + *HEADROOM_BITS.start()).saturating_sub(others * VECTOR_BITS))
            .clamp(least, VECTOR_BITS);
        let rest_bits = (base + *HEADROOM_BITS.end())
            .saturating_sub(first_bits)
            .clamp(others * least, others * VECTOR_BITS);

        let reduction_scales = self.reduction_scales(wide, deviation, least);
        let growth = first_bits + self.log_n + bits_for(self.reduction.width());
        let spent = (growth + to_slots.iter().sum::<u32>()).saturating_sub(reduction_scales[0]);
        Design {
            request: Bootstrapping::new(self.precision_bits).with_slots(1 << self.log_slots),
            log_slots: self.log_slots,
            ratio,
            first_bits,
            rest_bits,
            headroom_bits: first_bits + rest_bits - base,
            to_coefficients,
            stage_bits: spent.div_ceil(to_slots.len() as u32).max(least),
            to_slots,
            reduction: self.reduction.clone(),
            reduction_scales,
        }
    }

    /// A square at a scale of a bits comes to b bits by a level of 2a - b bits.
    fn reduction_scales(&self, wide: usize, deviation: f64, least: u32) -> Vec<u32> {
        let rescale = noise::slot_variance(self.log_n).sqrt().max(LEAST_SLOT_DEVIATION);
        let wanted = |depth: usize| {
            let bits = match depth {
                LEVELS => self.scale_bits + bits_for(self.angle.recip()),
                _ => bits_for(rescale * self.amplification[depth] / (self.angle * deviation)),
            };
            if depth < wide { bits.max(least) } else { bits.clamp(least, VECTOR_BITS) }
        };
        let mut scales = vec![wanted(0)];
        for depth in 0..LEVELS {
            let (scale, widest) = (scales[depth], scales[depth].next_multiple_of(VECTOR_BITS));
            scales.push(
                2 * scale - (2 * scale).saturating_sub(wanted(depth + 1)).clamp(least, widest),
            );
        }
        scales
    }

    fn largest_error(&self, design: &Design) -> f64 {
        let (first, scale) = (power(design.first_bits), power(self.scale_bits));
        let divisors = vec![power(design.stage_bits); design.to_slots.len()];
        let reduction_scales: Vec<f64> =
            design.reduction_scales.iter().copied().map(power).collect();
        let scales = Scales {
            log_n: self.log_n,
            log_slots: self.log_slots,
            log_period: self.log_slots,
            is_real: false,
            bound: 1.0,
            ratio: design.ratio,
            rotation_noise: 0.0,
            to_coefficients: &design.coefficient_scales(first * power(design.rest_bits), scale),
            sparse_primes: [first, power(VECTOR_BITS)],
            to_slots: design.slot_scales(self.log_n, first, divisors, reduction_scales[0]),
            reduction: &design.reduction,
            reduction_scales,
            landing: scale,
        };
        // Real primes fall a little short of their sizes.
        1.02 * scales.error().largest
    }
}
