//! A tensor that stays where it is stored, in its own type.

use half::{bf16, f16};
use ringfold_ir::{Error, ErrorKind, Object, Result, Tensor};

/// The row-major elements of a stored tensor.
#[derive(Clone, Copy)]
pub enum Elements<'a> {
    /// Of 64 bits.
    F64(&'a [f64]),
    /// Of 32 bits.
    F32(&'a [f32]),
    /// IEEE's half precision.
    F16(&'a [f16]),
    /// The upper halves of 32 bits.
    Bf16(&'a [bf16]),
}

/// What holds the elements of a [`StoredTensor`], such as a mapped file.
pub trait Storage: Send + Sync + 'static {
    /// The elements.
    fn elements(&self) -> Elements<'_>;
}

/// A binding that stands for a tensor, and is copied only by operations that need it in `f64`.
pub struct StoredTensor {
    shape: Vec<usize>,
    storage: Box<dyn Storage>,
}

impl StoredTensor {
    /// The tensor of `shape`, which the elements of `storage` must fill.
    pub fn new(shape: Vec<usize>, storage: impl Storage) -> Self {
        Self { shape, storage: Box::new(storage) }
    }

    pub(super) fn elements(&self) -> Elements<'_> {
        self.storage.elements()
    }

    /// The bytes that its elements take.
    pub fn bytes(&self) -> usize {
        match self.storage.elements() {
            Elements::F64(all) => size_of_val(all),
            Elements::F32(all) => size_of_val(all),
            Elements::F16(all) => size_of_val(all),
            Elements::Bf16(all) => size_of_val(all),
        }
    }
}

fn widened<T: Copy + Into<f64>>(elements: &[T]) -> Result<Vec<f64>> {
    let mut wide = Vec::new();
    wide.try_reserve_exact(elements.len()).map_err(|_| {
        Error::new(ErrorKind::Limit, format!("there is no memory for {} weights", elements.len()))
    })?;
    wide.extend(elements.iter().map(|&element| element.into()));
    Ok(wide)
}

impl Object for StoredTensor {
    fn describe(&self) -> String {
        format!("a stored tensor of shape {:?}", self.shape)
    }

    fn shape(&self) -> Option<&[usize]> {
        Some(&self.shape)
    }

    fn tensor(&self) -> Option<Result<Tensor>> {
        let elements = match self.elements() {
            Elements::F64(all) => widened(all),
            Elements::F32(all) => widened(all),
            Elements::F16(all) => widened(all),
            Elements::Bf16(all) => widened(all),
        };
        Some(elements.and_then(|elements| {
            Tensor::from_shape_vec(self.shape.clone(), elements)
                .map_err(|cause| Error::wrap(ErrorKind::Structure, cause))
        }))
    }
}
