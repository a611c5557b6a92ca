//! The sign of a number that is a gap from 0, and the check that it is.
//!
//! Composite stages bring the number to s, which is near 1 or -1 past the gap and rises smoothly within it. The guard
//! watches the residual 1 - s^2, and refuses where |s| is under [`REFUSED`]. A last stage brings all that is left to 1 or -1.

use ringfold_ckks::Chebyshev;
use ringfold_dialects::Interval;
use ringfold_dialects::tensor::Operation;
use ringfold_ir::{Result, Value};
use ringfold_sync::LazyLock;

use crate::approximate::polynomials::side_by_side::halves;
use crate::approximate::polynomials::sign::{CEILING, cost_of_stages, sign_within, stage};
use crate::approximate::polynomials::{Circuit, Cost};
use crate::approximate::series;
use crate::approximate::watch::{OperandMarks, Watch};
use crate::emit::Emit;

pub(super) const UNIT: Interval = Interval { low: -1.0, high: 1.0 };
/// How far s lies from its level past the gap, as a share of that.
const RIPPLE: f64 = 0.022;
/// The guard is sure to refuse a smaller |s|. The last stage is exact from a little under it.
pub(super) const REFUSED: f64 = 0.52;
const LAST_GAP: f64 = 0.5;
/// The residual of an ordinary number, with its noise.
const QUIET: f64 = 0.048;
/// The most room that errors have, as a share of the gap. A number at the gap is still accepted when moved by that.
pub(super) const MOST_ROOM: f64 = 0.3;
/// The share of the room that is left to noise.
const NOISE_SHARE: f64 = 0.25;
const LAST_DEGREES: [usize; 4] = [7, 15, 31, 63];

/// The stages that tell the numbers of [-1, 1] apart by their sign.
pub(super) struct Comparer {
    pub stages: Vec<Chebyshev>,
    /// How far errors may move a number.
    pub room: f64,
    /// What a number is lowered by first.
    pub shift: f64,
    /// The gap of a sign that the guard need not watch, with the room taken off.
    apart: Option<f64>,
}

impl Comparer {
    /// For numbers that are `gap` from 0: all of them if `is_apart`, and otherwise all that are not refused.
    pub(super) fn new(gap: f64, is_apart: bool) -> Self {
        let gap = gap.min(LAST_GAP);
        if is_apart {
            let (room, gap) = (MOST_ROOM * gap, (1.0 - MOST_ROOM) * gap);
            return Self { apart: Some(gap), ..Self::soft(gap, RIPPLE, room) };
        }
        let mut own = Self::soft(gap, RIPPLE, 0.0);
        if let Some(last) = own.stages.last_mut() {
            *last = &*last * level();
        }
        Self { room: own.last_under(REFUSED, MOST_ROOM * gap), ..own }
    }

    /// One that is within `ripple` of the sign past `gap`, and anywhere between -1 and 1 inside it.
    pub(super) fn soft(gap: f64, ripple: f64, room: f64) -> Self {
        Self { stages: sign_within(gap.min(LAST_GAP), ripple).0, room, shift: 0.0, apart: None }
    }

    /// The largest number up to `most` that the stages leave under `size`.
    pub(super) fn last_under(&self, size: f64, most: f64) -> f64 {
        let points = Vec::from_iter((1..=64).map(|step| most * f64::from(step) / 64.0));
        let values = Circuit::chain(self.stages.clone()).values(&points);
        most * values.iter().take_while(|&&value| value <= size).count().max(1) as f64 / 64.0
    }

    pub(super) fn approximation_room(&self) -> f64 {
        (1.0 - NOISE_SHARE) * self.room
    }

    pub(super) fn cost(&self) -> Cost {
        cost_of_stages(&Vec::from_iter(self.stages.iter().map(Chebyshev::degree)))
    }

    /// Its stages on `x`, which has `marks` and stands for a number in `interval`.
    pub(super) fn emit_stages(
        &self,
        emit: &mut Emit<'_>,
        (mut x, mut marks): (Value, OperandMarks),
        mut interval: Interval,
    ) -> Result<Value> {
        let mut room = NOISE_SHARE * self.room;
        for stage in &self.stages {
            marks.noise_room = Some(room);
            x = series(emit, stage, (x, std::mem::take(&mut marks)), interval)?;
            (room, interval) = (stage.value(room), UNIT);
        }
        Ok(x)
    }

    /// The sign of `x` within `error`, with the guard's check where that is needed.
    pub(super) fn emit(
        &self,
        emit: &mut Emit<'_>,
        x: (Value, OperandMarks),
        interval: Interval,
        error: f64,
    ) -> Result<Value> {
        if let Some(gap) = self.apart {
            return Self::soft(gap, error, self.room).emit_stages(emit, x, interval);
        }
        let soft = self.emit_stages(emit, x, interval)?;
        // The residual is 0 in the middle of the ripple, and in the padding.
        let middle = level() * level() * (1.0 + RIPPLE * RIPPLE);
        let square = emit.op(Operation::Multiply, &[soft, soft])?;
        let residual = emit.affine(square, -1.0, middle)?;
        let watch =
            Watch { centre: 0.0, quiet: QUIET, edge: middle - REFUSED * REFUSED, reach: 1.0 };
        let residual = checked(emit, residual, OperandMarks::watching(Some(watch)), UNIT)?;
        let doubled = emit.affine(residual, -2.0, 2.0 * middle - 1.0)?;
        // It has no interval, since a tie takes it to the very end of one, and is the guard's to refuse.
        let coefficients = halves(last_stage(error))[1].coefficients().to_vec();
        let factor =
            emit.op(Operation::Polynomial { coefficients, interval: Vec::new() }, &[doubled])?;
        emit.op(Operation::Multiply, &[soft, factor])
    }
}

/// The shallowest stage that brings all that the guard lets through within `error` of its sign, or else the deepest.
fn last_stage(error: f64) -> &'static Chebyshev {
    static FITS: LazyLock<[(Chebyshev, f64); 4]> =
        LazyLock::new(|| LAST_DEGREES.map(|degree| stage(degree, LAST_GAP)));
    &FITS.iter().find(|fit| fit.1 <= error).unwrap_or(&FITS[FITS.len() - 1]).0
}

/// The levels of that stage, with the residual before it.
pub(super) fn last_depth(error: f64) -> usize {
    Chebyshev::least_depth(last_stage(error).degree()) + 1
}

/// The level of s past the gap.
fn level() -> f64 {
    CEILING / (1.0 + RIPPLE)
}

/// `x` itself, through an operation that carries `marks` and takes no level.
pub(super) fn checked(
    emit: &mut Emit<'_>,
    x: Value,
    marks: OperandMarks,
    interval: Interval,
) -> Result<Value> {
    match marks.watch {
        Some(_) => series(emit, &Chebyshev::new([0.0, 1.0]), (x, marks), interval),
        None => Ok(x),
    }
}
