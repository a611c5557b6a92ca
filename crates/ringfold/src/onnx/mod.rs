//! Reading ONNX models, as PyTorch and skl2onnx write them.
//!
//! ```no_run
//! let compilation = ringfold::onnx::load("model.onnx")?;
//! let interface = ringfold::onnx::Interface::of(&compilation).expect("it came from ONNX");
//! println!("{:?} had a dynamic batch axis", interface.batched_inputs);
//! # Ok::<(), ringfold::Error>(())
//! ```

mod integers;

pub use ringfold_onnx::{Interface, Options, load};

pub(crate) use self::integers::Integers;
