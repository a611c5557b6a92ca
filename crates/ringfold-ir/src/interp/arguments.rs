//! Tensors as the arguments of a function.

use crate::{Datum, Error, ErrorKind, Result, Tensor, Type, TypeKind};

/// `tensor` as an argument of type `ty`, which may be a plain number.
pub fn as_argument(ty: &Type, tensor: &Tensor) -> Result<Datum> {
    let number = tensor.first().copied().filter(|_| tensor.len() == 1);
    let refuse = |what| {
        Err(Error::new(ErrorKind::Input, format!("an argument of type {ty} must be {what}")))
    };
    match (ty.kind(), number) {
        (TypeKind::Int(..) | TypeKind::Index, Some(number)) if number.fract() == 0.0 => {
            Ok(Datum::Int(number as i64))
        }
        (TypeKind::Int(..) | TypeKind::Index, _) => refuse("one whole number"),
        (TypeKind::Float(_), Some(number)) => Ok(Datum::Float(number)),
        (TypeKind::Float(_), None) => refuse("one number"),
        _ => Ok(tensor.clone().into()),
    }
}
