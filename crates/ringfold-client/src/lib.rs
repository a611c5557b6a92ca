//! The client's side of a deployment: the client file, keys, encrypting, and decrypting with the guard's verdict.
//!
//! It needs no compiler, GPU, threads or files, and so builds for `wasm32-unknown-unknown`.
//!
//! ```no_run
//! use ringfold_client::{Client, ClientPlan, Encrypted, Stored, Tensor};
//! # let (client_file, x, reply): (String, Tensor, Vec<u8>) = unimplemented!();
//!
//! let client = Client::new(ClientPlan::from_json(client_file)?)?;
//! let keys = client.evaluation_keys()?.to_bytes()?;
//! let request = client.encrypt(&[x])?.to_bytes()?;
//! // A server turns those two into a reply.
//! let y = client.decrypt(&Encrypted::from_bytes(&reply)?)?;
//! # Ok::<(), ringfold_client::Error>(())
//! ```

mod allowance;
mod clear_function;
mod client;
mod client_file;
mod client_plan;
#[doc(hidden)]
pub mod compiled;
mod decryption;
mod encrypted;
mod encrypted_file;
mod encryption;
mod input;
mod joining;
mod part_records;
mod parts;
mod refused;
mod replaced;
mod secret_key_file;
mod selection;
#[doc(hidden)]
pub mod service;
mod tile_records;

pub use allowance::decryptions_in;
pub use clear_function::ClearFunction;
pub use client::{Client, load_client};
pub use client_file::json_at;
pub use client_plan::ClientPlan;
pub use encrypted::{Description, Encrypted, Part, Presentation, tensor_name};
pub use encrypted_file::EncryptedFile;
pub use encryption::{Encryptor, Sender};
pub use input::Input;
#[doc(hidden)]
pub use joining::{Joining, Outline};
pub use refused::{Refusals, Refused};
pub use ringfold_ckks::{EvaluationKeys, PublicKey, SecretKey};
pub use ringfold_files::Stored;
pub use ringfold_ir::{Error, ErrorKind, Result, Tensor};
pub use secret_key_file::{
    load_secret_key, read_secret_key, save_secret_key, secret_key_from_bytes, secret_key_to_bytes,
    secret_key_writer,
};
