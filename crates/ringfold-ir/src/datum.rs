//! Live data: what flows through a concrete run, and what a Program's symbols are bound to.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use ringfold_sync::{Mutex, lock};

use crate::{Error, ErrorKind, Result};

/// A clear tensor. Cloning shares the elements.
pub type Tensor = ndarray::ArcArray<f64, ndarray::IxDyn>;

/// Something that this crate cannot look into: a ciphertext, a key, a handle.
pub trait Object: Any + Send + Sync {
    /// A few words for messages and traces. They must give away no secret.
    fn describe(&self) -> String;

    /// Whether the content is hidden from the interpreter, so that no branch can depend on it.
    fn is_secret(&self) -> bool {
        false
    }

    /// Whether it is a key, which is bound for each run and is left out of a saved compilation.
    fn is_key(&self) -> bool {
        false
    }

    /// The shape of the clear tensor that it stands for, if it stands for one.
    fn shape(&self) -> Option<&[usize]> {
        None
    }

    /// That tensor, which may be costly to make.
    fn tensor(&self) -> Option<Result<Tensor>> {
        None
    }
}

/// One value of a concrete run. Cloning shares the data.
#[derive(Clone)]
#[non_exhaustive]
pub enum Datum {
    /// An integer, an index or a boolean.
    Int(i64),
    /// A float.
    Float(f64),
    /// A clear tensor.
    Tensor(Tensor),
    /// Anything else.
    Object(Arc<dyn Object>),
}

impl Datum {
    /// Wraps an object.
    pub fn object(object: impl Object) -> Self {
        Self::Object(Arc::new(object))
    }

    /// The object, if it is a `T`.
    pub fn downcast<T: Object>(&self) -> Option<&T> {
        match self {
            Self::Object(object) => (&**object as &dyn Any).downcast_ref(),
            _ => None,
        }
    }

    /// This as a clear tensor; a number has no axes.
    pub fn tensor(&self) -> Result<Tensor> {
        let scalar = |value| Ok(Tensor::from_elem(ndarray::IxDyn(&[]), value));
        match self {
            Self::Int(value) => scalar(*value as f64),
            Self::Float(value) => scalar(*value),
            Self::Tensor(tensor) => Ok(tensor.clone()),
            Self::Object(object) => {
                object.tensor().unwrap_or_else(|| Err(self.mismatch("a clear tensor")))
            }
        }
    }

    /// The shape of [`Datum::tensor`], which is not made for it.
    pub fn tensor_shape(&self) -> Option<&[usize]> {
        match self {
            Self::Int(_) | Self::Float(_) => Some(&[]),
            Self::Tensor(tensor) => Some(tensor.shape()),
            Self::Object(object) => object.shape(),
        }
    }

    /// The error for finding this where `expected` is needed.
    pub fn mismatch(&self, expected: &str) -> Error {
        Error::new(ErrorKind::Execution, format!("expected {expected}, found {self:?}"))
    }

    /// Whether both are the same number or share the same storage, which proves them equal at no cost.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Tensor(a), Self::Tensor(b)) => {
                a.as_ptr() == b.as_ptr() && a.shape() == b.shape() && a.strides() == b.strides()
            }
            (Self::Object(a), Self::Object(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl fmt::Debug for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => write!(f, "the integer {value}"),
            Self::Float(value) => write!(f, "the float {value}"),
            Self::Tensor(tensor) => write!(f, "a tensor of shape {:?}", tensor.shape()),
            Self::Object(object) => f.write_str(&object.describe()),
        }
    }
}

impl From<i64> for Datum {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl From<f64> for Datum {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl From<Tensor> for Datum {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<ndarray::ArrayD<f64>> for Datum {
    fn from(array: ndarray::ArrayD<f64>) -> Self {
        Self::Tensor(array.into_shared())
    }
}

impl From<Vec<f64>> for Datum {
    fn from(values: Vec<f64>) -> Self {
        ndarray::Array1::from(values).into_dyn().into()
    }
}

/// The cell that a symbol is bound to. Clones share it, so whoever linked to it sees an update in place.
#[derive(Clone, Debug)]
pub struct Binding(Arc<Mutex<Datum>>);

impl Binding {
    /// A new cell.
    pub fn new(datum: impl Into<Datum>) -> Self {
        Self(Arc::new(Mutex::new(datum.into())))
    }

    /// What the cell holds now.
    pub fn get(&self) -> Datum {
        lock(&self.0).clone()
    }

    /// Updates the cell in place.
    pub fn set(&self, datum: impl Into<Datum>) {
        // The old datum may be the user's, so it is dropped once the lock is free.
        let mut datum = datum.into();
        std::mem::swap(&mut *lock(&self.0), &mut datum);
    }
}

/// Live data by symbol. A clone is a new mapping to the same cells.
pub type Bindings = BTreeMap<String, Binding>;
