//! A roll of a packed tensor, as rotations of its slots.
//!
//! Along an axis of length `n` and stride `t`, the elements from index `s` on come from `s t` slots before, and the
//! others from `(n - s) t` slots after. Where the axis spans the whole period those are the same rotation. Otherwise
//! two masks pick them, which costs a level and reads no padding.

use ringfold_dialects::tensor::{axis, element_count};
use ringfold_ir::{Error, ErrorKind, Result};

use crate::packing::period;

pub(crate) enum Roll {
    Rotation(i64),
    Masked { count: usize, length: usize, stride: usize, shift: usize },
}

impl Roll {
    /// The roll of a tensor of `shape`, or else of a vector of all slots.
    pub fn new(shape: Option<&[usize]>, shift: i64, dimension: Option<i64>) -> Result<Self> {
        let rank = shape.map_or(1, |shape| shape.len().max(1));
        let axis = dimension.map(|index| {
            axis(index, rank).ok_or_else(|| {
                let found = shape
                    .map_or("unknown; put shape on its type".into(), |shape| format!("{shape:?}"));
                let message =
                    format!("cannot roll along dimension {index}: the secret's shape is {found}");
                Error::new(ErrorKind::Unsupported, message)
            })
        });
        let (axis, Some(shape)) = (axis.transpose()?, shape) else {
            return Ok(Self::Rotation(shift));
        };
        let count = element_count(shape)?;
        let (length, stride) = match axis {
            _ if count <= 1 => return Ok(Self::Rotation(0)),
            Some(axis) => (shape[axis], element_count(&shape[axis + 1..])?),
            None => (count, 1),
        };
        Ok(match shift.rem_euclid(length as i64) as usize {
            0 => Self::Rotation(0),
            _ if length * stride == count.next_power_of_two() => {
                Self::Rotation(shift.wrapping_mul(stride as i64))
            }
            shift => Self::Masked { count, length, stride, shift },
        })
    }

    /// The rotations that it takes.
    pub fn steps(&self) -> Vec<i64> {
        match *self {
            Self::Rotation(step) => vec![step],
            Self::Masked { length, stride, shift, .. } => {
                vec![(shift * stride) as i64, -(((length - shift) * stride) as i64)]
            }
        }
    }

    /// `fault`, with advice if it is a missing key. Readiness finds those unless only the run knows the shape.
    pub(super) fn explain(&self, fault: Error) -> Error {
        if !matches!(fault.cause(), Some(ringfold_ckks::Error::MissingKey { .. })) {
            return fault;
        }
        fault.note(format!(
            "For this shape the roll takes the rotations {:?}. Put the shape on the argument's \
             type, or give evaluation_keys its shapes=.",
            self.steps()
        ))
    }

    /// One period of the mask of each of the [steps](Self::steps).
    pub(super) fn masks(&self) -> Vec<Vec<f64>> {
        let Self::Masked { count, length, stride, shift } = *self else { return vec![vec![1.0]] };
        let mask = |wraps| {
            period((0..count).map(|slot| f64::from((slot / stride % length < shift) == wraps)))
        };
        vec![mask(false), mask(true)]
    }
}
