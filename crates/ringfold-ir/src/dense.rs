//! The elements of a `dense<...>` attribute, as little-endian bytes in row-major order.
//!
//! Elements that are all equal are stored once, so a splat of any size costs one element.

use num_bigint::{BigInt, Sign};
use num_traits::ToPrimitive;

use crate::attr::wrap_integer;
use crate::{Attr, Signedness, Tensor, Type, TypeKind};

/// The most elements that [`Attr::as_tensor`] spreads a splat over.
const MAX_SPREAD: u64 = 1 << 27;

/// A constant tensor, vector or memref of integers, floats or complex numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DenseElements {
    ty: Type,
    scalar: Type,
    count: u64,
    bytes: Vec<u8>,
}

/// The bytes that one integer or float of type `scalar` takes.
pub(crate) fn scalar_size(scalar: &Type) -> Option<usize> {
    let bytes = scalar.width()?.div_ceil(8) as usize;
    Some(if bytes <= 8 { bytes.next_power_of_two() } else { bytes })
}

/// The type of an element's parts, and their number: two for a complex element, else one.
pub(crate) fn parts(element: &Type) -> (&Type, usize) {
    match element.kind() {
        TypeKind::Complex(part) => (part, 2),
        _ => (element, 1),
    }
}

/// Appends `value` in two's complement, as `size` bytes.
pub(crate) fn push_integer(bytes: &mut Vec<u8>, value: &BigInt, size: usize) {
    let end = bytes.len() + size;
    bytes.extend(value.to_signed_bytes_le());
    bytes.resize(end, if value.sign() == Sign::Minus { 0xFF } else { 0 });
}

impl DenseElements {
    /// The elements of type `ty` in `bytes`, which holds all of them or one for all.
    pub(crate) fn new(ty: Type, mut bytes: Vec<u8>) -> Option<Self> {
        let (scalar, parts) = parts(ty.element()?);
        let (size, count) = (scalar_size(scalar)? * parts, ty.element_count()?);
        if bytes.len() != size && Some(bytes.len() as u64) != count.checked_mul(size as u64) {
            return None;
        }
        if count == 0 {
            bytes = Vec::new();
        } else if bytes[size..] == bytes[..bytes.len() - size] {
            bytes = bytes[..size].to_vec();
        }
        Some(Self { scalar: scalar.clone(), ty, count, bytes })
    }

    /// The shaped type.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// The number of elements.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Whether there are elements, and all are equal.
    pub fn is_splat(&self) -> bool {
        self.stored().len() == if self.is_complex() { 2 } else { 1 }
    }

    pub(crate) fn is_complex(&self) -> bool {
        self.ty.element() != Some(&self.scalar)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The numbers that are stored: those of one element for a splat, and two for each complex element.
    #[doc(hidden)]
    pub fn stored(&self) -> impl ExactSizeIterator<Item = Attr> {
        self.chunks().map(|bytes| match self.scalar.kind() {
            TypeKind::Float(_) => Attr::float(self.number(bytes), self.scalar.clone()),
            _ => Attr::int(self.integer(bytes), self.scalar.clone()),
        })
    }

    fn chunks(&self) -> std::slice::ChunksExact<'_, u8> {
        self.bytes.chunks_exact(scalar_size(&self.scalar).unwrap_or(1))
    }

    fn integer(&self, bytes: &[u8]) -> BigInt {
        let value = match self.scalar.kind() {
            TypeKind::Int(_, Signedness::Unsigned) => BigInt::from_bytes_le(Sign::Plus, bytes),
            _ => BigInt::from_signed_bytes_le(bytes),
        };
        wrap_integer(value, &self.scalar)
    }

    fn number(&self, bytes: &[u8]) -> f64 {
        match self.scalar.kind() {
            TypeKind::Float(kind) => {
                kind.decode(bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte)))
            }
            _ => self.integer(bytes).to_f64().unwrap_or(f64::NAN),
        }
    }

    pub(crate) fn to_tensor(&self) -> Option<Tensor> {
        if self.is_complex() || (self.is_splat() && self.count > MAX_SPREAD) {
            return None;
        }
        let sizes = self.ty.shape()?.iter().map(|&size| usize::try_from(size?).ok());
        let shape: Vec<usize> = sizes.collect::<Option<_>>()?;
        let numbers = self.chunks().map(|bytes| self.number(bytes));
        let mut numbers: Vec<f64> = numbers.collect();
        if let [only] = numbers[..] {
            numbers.resize(self.count as usize, only);
        }
        Tensor::from_shape_vec(shape, numbers).ok()
    }

    pub(crate) fn from_tensor(tensor: &Tensor) -> Self {
        let ty = Type::tensor(tensor.shape().iter().copied(), Type::f64());
        let bytes = tensor.iter().flat_map(|value| value.to_le_bytes()).collect();
        Self::new(ty, bytes).expect("a tensor has as many elements as its shape says")
    }
}
