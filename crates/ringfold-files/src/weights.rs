//! Weights in files: each tensor in the narrowest float that holds it exactly, and large ones mapped.

use half::{bf16, f16};
use ringfold_ir::{Datum, Result, Tensor};
use safetensors::Dtype;

use crate::{Element, Reader, Writer};

/// A smaller tensor is not worth narrowing.
const LEAST_NARROWED: usize = 1 << 10;
/// The elements that are converted at once.
const PIECE: usize = 1 << 16;

impl Writer<'_> {
    /// Adds `tensor` in row-major order, as the narrowest floats that hold all its elements exactly.
    pub fn add_weights(&mut self, name: impl Into<String>, tensor: &Tensor) {
        let name = name.into();
        let is_narrowed = tensor.len() >= LEAST_NARROWED
            && (self.add_as(&name, tensor, bf16::from_f64)
                || self.add_as(&name, tensor, f16::from_f64)
                || self.add_as(&name, tensor, |wide| wide as f32));
        if !is_narrowed {
            self.add_tensor(name, tensor);
        }
    }

    /// Adds `tensor` as what `narrow` gives, if that loses nothing.
    fn add_as<T: Element + Into<f64>>(
        &mut self,
        name: &str,
        tensor: &Tensor,
        narrow: impl Fn(f64) -> T + Send + 'static,
    ) -> bool {
        if !tensor.iter().all(|&wide| narrow(wide).into().to_bits() == wide.to_bits()) {
            return false;
        }
        let shared = tensor.clone();
        self.add_with::<T>(name, tensor.shape(), move |sink| {
            let all = shared.as_standard_layout();
            all.as_slice().unwrap_or_default().chunks(PIECE).try_for_each(|piece| {
                sink(bytemuck::cast_slice(&Vec::from_iter(piece.iter().map(|&wide| narrow(wide)))))
            })
        });
        true
    }
}

impl Reader<'_> {
    /// The clear tensor `name`, whose elements are floats of any width.
    pub fn tensor(&self, name: &str) -> Result<Tensor> {
        match self.dtype(name) {
            Some(Dtype::F32) => self.widened::<f32>(name),
            Some(Dtype::F16) => self.widened::<f16>(name),
            Some(Dtype::BF16) => self.widened::<bf16>(name),
            _ => self.widened::<f64>(name),
        }
    }

    fn widened<T: Element + Into<f64>>(&self, name: &str) -> Result<Tensor> {
        let shape = self.shape::<T>(name)?;
        let mut wide = crate::reader::reserve(
            shape.iter().fold(1, |count: u64, &it| count.saturating_mul(it as u64)),
        )?;
        self.read_pieces::<T>(name, |piece| {
            wide.extend(
                piece
                    .chunks_exact(size_of::<T>())
                    .map(|it| bytemuck::pod_read_unaligned::<T>(it).into()),
            );
        })?;
        Tensor::from_shape_vec(shape, wide)
            .map_err(|_| self.malformed(format!("the shape of {name:?} is too large")))
    }

    /// The same as a binding, which is mapped if it is large.
    pub fn weights(&self, name: &str) -> Result<Datum> {
        #[cfg(feature = "mmap")]
        if let Some(mapped) = crate::mapped::tensor(self, name)? {
            return Ok(mapped);
        }
        self.tensor(name).map(Datum::from)
    }
}
