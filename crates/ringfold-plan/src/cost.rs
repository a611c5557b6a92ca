//! The cost model. Figures come from counts and a fixed table, never from timing, so plans repeat.

use ringfold_ckks::Parameters;
use ringfold_dialects::ckks::{self, attr, bootstrap_plan};
use ringfold_dialects::{Role, State};
use ringfold_ir::{Block, OpRef, Program, Result, Value};

/// The table of measured costs, from `ringfold bench` and the model suite on the machine of docs/reference/performance.md.
mod measured {
    /// Seconds for one transform of one limb, over N log N, as it runs among other work.
    pub(super) const TRANSFORM_SECONDS: f64 = 0.325e-9;
    /// Seconds to read one byte of encoded weights, which come from main memory.
    pub(super) const BYTE_SECONDS: f64 = 0.125e-9;
    /// How much longer a key switch or a rescale takes in the conjugate-invariant ring.
    pub(super) const REAL_SLOTS: f64 = 1.2;
    // The rest are for one limb of a ciphertext, in transforms of one limb.
    /// A baby step: its product with one digit of a key, and its automorphism.
    pub(super) const KEY_PRODUCT: f64 = 0.35;
    pub(super) const AUTOMORPHISM: f64 = 0.5;
    pub(super) const DIAGONAL: f64 = 0.2;
    pub(super) const RESCALE: f64 = 2.4;
    pub(super) const PRODUCT: f64 = 0.8;
    /// A sum, or a product with a number or a plaintext.
    pub(super) const ELEMENTWISE: f64 = 0.2;
    pub(super) const ENCODING: f64 = 1.6;
}

/// Plaintexts of a shorter period take as much room as this one.
const SHORTEST_PERIOD: usize = 128;

/// What one run of a scheduled program takes, on one thread.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Cost {
    /// The server's time for one run.
    pub seconds: f64,
    /// The time to encode the public operands, which happens once.
    pub encoding_seconds: f64,
    /// The memory that they then take.
    pub plaintext_bytes: f64,
    /// The rotations performed.
    pub rotations: usize,
    /// The bootstraps performed.
    pub bootstraps: usize,
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |sum, cost| Self {
            seconds: sum.seconds + cost.seconds,
            encoding_seconds: sum.encoding_seconds + cost.encoding_seconds,
            plaintext_bytes: sum.plaintext_bytes + cost.plaintext_bytes,
            rotations: sum.rotations + cost.rotations,
            bootstraps: sum.bootstraps + cost.bootstraps,
        })
    }
}

/// The seconds that `transforms` transforms of one limb take.
pub fn seconds(parameters: &Parameters, transforms: f64) -> f64 {
    seconds_in(parameters.log_n(), transforms)
}

/// The same in the ring of degree 2^`log_n`.
pub fn seconds_in(log_n: u32, transforms: f64) -> f64 {
    transforms * measured::TRANSFORM_SECONDS * f64::from(log_n << log_n)
}

/// Whether the rescale `op` shares the division that ends the key switch before it.
fn is_merged(op: OpRef<'_>) -> bool {
    let (program, operand) = (op.program(), op.operands()[0]);
    let ends_in_division =
        |op: OpRef<'_>| [ckks::RELINEARIZE, ckks::LINEAR_TRANSFORM].contains(&op.name());
    program.uses(operand).len() == 1 && program.producer(operand).is_some_and(ends_in_division)
}

impl Cost {
    /// The cost of `op`, whose types record their state.
    pub fn of(op: OpRef<'_>, parameters: &Parameters) -> Result<Self> {
        Self::of_steps(op, parameters, None)
    }

    /// The same, or that of a linear transform if it had other `steps` than its own.
    #[doc(hidden)]
    pub fn of_steps(op: OpRef<'_>, parameters: &Parameters, steps: Option<&[i64]>) -> Result<Self> {
        if let Some(plan) = bootstrap_plan(op, parameters)? {
            return Ok(Self {
                seconds: seconds(parameters, plan.transforms()),
                bootstraps: 1,
                ..Self::default()
            });
        }
        let depth_of = |&value: &Value| State::of(op.program().type_of(value)).depth;
        let Some(depth) = op
            .operands()
            .iter()
            .chain(op.results())
            .find_map(depth_of)
            .filter(|&depth| depth <= parameters.levels())
        else {
            return Ok(Self::default());
        };
        let ring = if parameters.has_real_slots() { measured::REAL_SLOTS } else { 1.0 };
        let (limbs, switch) =
            (parameters.limbs(depth) as f64, ring * parameters.key_switch_cost(depth));
        let width = limbs + parameters.special_primes().len() as f64;
        let baby_step = (measured::KEY_PRODUCT * parameters.digits(depth) as f64
            + measured::AUTOMORPHISM)
            * width;
        let (transforms, rotations, encoded_limbs) = match op.name() {
            ckks::ROTATE => (switch, 1, 0.0),
            ckks::RELINEARIZE | ckks::CONJUGATE | ckks::SWITCH_KEY => (switch, 0, 0.0),
            ckks::HOISTED_ROTATE_MANY | ckks::GROUPED_ROTATION_WEIGHTED_SUM => {
                let count = ckks::keys(op)?.len();
                (0.7 * switch + count as f64 * (baby_step + 2.0 * width), count, 0.0)
            }
            ckks::LINEAR_TRANSFORM => {
                let steps = steps.map_or_else(|| attr::STEPS.require(op), |own| Ok(own.into()))?;
                let split = ckks::Split::of(op)?;
                let (babies, giants) = (split.babies(&steps).len(), split.giants(&steps).len());
                let hoisted = if babies > 0 { switch + babies as f64 * baby_step } else { 0.0 };
                let diagonals = steps.len() as f64 * width;
                (
                    hoisted + giants as f64 * 0.9 * switch + measured::DIAGONAL * diagonals,
                    babies + giants,
                    diagonals,
                )
            }
            ckks::RESCALE if is_merged(op) => (0.0, 0, 0.0),
            ckks::RESCALE => (ring * measured::RESCALE * limbs, 0, 0.0),
            ckks::TO_NTT | ckks::FROM_NTT => (2.0 * limbs, 0, 0.0),
            ckks::MULTIPLY => (measured::PRODUCT * limbs, 0, 0.0),
            ckks::MOD_SWITCH => (0.0, 0, 0.0),
            name if name == ckks::ENCODE
                || ckks::PREPARE_ADD.contains(&name)
                || ckks::PREPARE_MULTIPLY.contains(&name) =>
            {
                (0.0, 0, limbs)
            }
            _ if op.dialect() == ckks::DIALECT => (measured::ELEMENTWISE * limbs, 0, 0.0),
            _ => (0.0, 0, 0.0),
        };
        // A plaintext that repeats is encoded and stored short.
        let public = op.operand_types().find(|ty| Role::of(ty) == Some(Role::Message));
        let period = public
            .and_then(|ty| State::of(ty).shape)
            .map(|shape| shape.last().copied().unwrap_or(1));
        let share = period
            .map_or(1.0, |period| period.max(SHORTEST_PERIOD) as f64 / parameters.slots() as f64);
        let encoded_limbs = encoded_limbs * share.min(1.0);
        let plaintext_bytes = encoded_limbs * (parameters.degree() * size_of::<u64>()) as f64;
        Ok(Self {
            seconds: seconds(parameters, transforms) + measured::BYTE_SECONDS * plaintext_bytes,
            encoding_seconds: seconds(parameters, measured::ENCODING * encoded_limbs),
            plaintext_bytes,
            rotations,
            bootstraps: 0,
        })
    }

    /// The cost of all operations in `block`.
    #[doc(hidden)]
    pub fn of_block(program: &Program, block: Block, parameters: &Parameters) -> Result<Self> {
        program.ops(block).map(|op| Self::of(op, parameters)).sum()
    }
}
