//! The source of every kernel, in the language that CUDA C++ and OpenCL C share.
//!
//! A kernel's text is its settings, `language.h`, one of the two arithmetics, `limbs.h`, any [generated](emitter)
//! functions and one body. Equal texts are one kernel.

pub(crate) mod emitter;

use std::fmt::Write;

use ringfold_ring::Ring;
use ringfold_ring::region::Region;

use crate::Arithmetic;

/// The inner products that one job of [`Fixed::Matrix`] computes.
pub(crate) const MATRIX_SUMS: usize = 4;
/// The targets of a job of [`Fixed::Convert`] are a multiple of this.
pub(crate) const TARGET_GROUP: usize = 4;

/// One kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Source {
    /// The name of its entry point.
    pub name: &'static str,
    /// All of its text.
    pub text: String,
    /// What was generated of it; empty for a kernel that is written out.
    pub generated: String,
    pub(crate) threads: u32,
    /// The blocks that share one job.
    pub(crate) blocks: u32,
}

/// The kernels that no region describes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fixed {
    Convert,
    InnerProduct,
    Matrix,
    Rearrange,
}

impl Fixed {
    pub const ALL: [Self; 4] = [Self::Convert, Self::InnerProduct, Self::Matrix, Self::Rearrange];
}

/// All that kernels know of a ring. They are told its primes when they run.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub(crate) log_n: u32,
    pub(crate) is_conjugate_invariant: bool,
    pub(crate) arithmetic: Arithmetic,
}

impl Target {
    /// The least `log N`: each pass of a transform has at least one whole round.
    pub const MIN_LOG_N: u32 = 6;

    /// The kernels for `ring` in `arithmetic`.
    pub fn new(ring: &Ring, arithmetic: Arithmetic) -> ringfold_ring::Result<Self> {
        let (log_n, min, max) = (ring.log_n(), Self::MIN_LOG_N, Ring::MAX_LOG_N);
        if log_n < min {
            return Err(ringfold_ring::Error::Degree { log_n, min, max });
        }
        arithmetic.check(ring)?;
        Ok(Self { log_n, is_conjugate_invariant: ring.is_conjugate_invariant(), arithmetic })
    }

    /// The kernels that run `region`, in order.
    pub fn region(&self, region: &Region) -> Vec<Source> {
        emitter::units(self, region).into_iter().flat_map(|unit| unit.sources).collect()
    }

    /// Every kernel that a device has before it meets a region of its user's.
    pub fn built_in(&self) -> Vec<Source> {
        let regions = crate::device::Formula::ALL.map(|formula| self.region(&formula.region()));
        let mut all = Vec::from(Fixed::ALL.map(|fixed| self.fixed(fixed)));
        for source in regions.into_iter().flatten() {
            if all.iter().all(|known| known.text != source.text) {
                all.push(source);
            }
        }
        all
    }

    /// The stages that a thread runs in its registers.
    pub(crate) fn radix(&self) -> u32 {
        if self.log_n >= 15 { 4 } else { 3 }
    }

    pub(crate) fn fixed(&self, fixed: Fixed) -> Source {
        let (name, items, body) = match fixed {
            Fixed::Convert => ("convert", 2, include_str!("convert.h")),
            Fixed::InnerProduct => ("inner_product", 2, include_str!("inner_product.h")),
            Fixed::Matrix => ("matrix", 1, include_str!("matrix.h")),
            Fixed::Rearrange => ("rearrange", 2, include_str!("rearrange.h")),
        };
        self.flat(name, items, &[("SUMS", MATRIX_SUMS as u32)], String::new(), body)
    }

    fn elementwise(&self, functions: String) -> Source {
        self.flat("elementwise", 2, &[], functions, include_str!("elementwise.h"))
    }

    fn unfold(&self, functions: String) -> Source {
        self.flat("unfold", 2, &[("LOG_N", self.log_n)], functions, include_str!("unfold.h"))
    }

    /// A kernel in which each thread takes `items` places.
    fn flat(
        &self,
        name: &'static str,
        items: u32,
        settings: &[(&str, u32)],
        functions: String,
        body: &str,
    ) -> Source {
        let threads = ((1 << self.log_n) / items).min(128);
        self.assemble(name, [threads, items], settings, functions, body)
    }

    fn pass(&self, is_forward: bool, by_columns: bool, functions: String) -> Source {
        let (log_n, radix) = (self.log_n, self.radix());
        let tile_bits = log_n.min(2 * radix + 3);
        let settings = [
            ("LOG_N", log_n),
            ("RADIX", radix),
            ("ROW_BITS", log_n - (log_n / 2).min(2 * radix)),
            ("TILE_BITS", tile_bits),
            ("IS_FORWARD", is_forward.into()),
            ("BY_COLUMNS", by_columns.into()),
            ("FOLDS", (self.is_conjugate_invariant && is_forward && by_columns).into()),
        ];
        let name = match (is_forward, by_columns) {
            (true, true) => "forward_columns",
            (true, false) => "forward_rows",
            (false, false) => "inverse_rows",
            (false, true) => "inverse_columns",
        };
        let shape = [1 << (tile_bits - radix), 1 << radix];
        self.assemble(name, shape, &settings, functions, include_str!("transform.h"))
    }

    fn assemble(
        &self,
        name: &'static str,
        [threads, items]: [u32; 2],
        settings: &[(&str, u32)],
        generated: String,
        body: &str,
    ) -> Source {
        let mut text = format!("#define NAME {name}\n");
        for (setting, value) in [("THREADS", threads), ("ITEMS", items)].iter().chain(settings) {
            writeln!(text, "#define {setting} {value}").expect("a string takes any text");
        }
        let arithmetic = match self.arithmetic {
            Arithmetic::Doubles => include_str!("doubles.h"),
            Arithmetic::Integers => include_str!("integers.h"),
        };
        let parts =
            [include_str!("language.h"), arithmetic, include_str!("limbs.h"), &generated, body];
        text.extend(parts.into_iter().flat_map(|part| ["\n", part]));
        Source { name, text, generated, threads, blocks: (1 << self.log_n) / (threads * items) }
    }
}
