//! Ringfold's own files. Import [`Stored`] to give keys, ciphertexts and parameters `save`, `load` and bytes forms.
//!
//! A secret key is not `Stored`. It has functions of its own here, so that no generic code writes one by accident.
//!
//! ```no_run
//! use ringfold::files::{Stored, save_secret_key};
//! use ringfold::{Client, ClientPlan, Encrypted, EvaluationKeys, Model};
//! # let x: ringfold::Tensor = unimplemented!();
//!
//! let client = Client::new(ClientPlan::load("model.client.json")?)?;
//! save_secret_key(client.secret_key(), "secret.key", false)?;
//! client.save_evaluation_keys("eval.keys")?;
//! client.encrypt(&[x])?.save("x.ct")?;
//!
//! let server = Model::load("model.rf")?.server(&EvaluationKeys::load("eval.keys")?)?;
//! server.run(&Encrypted::load("x.ct")?)?.save("y.ct")?;
//!
//! let y = client.decrypt(&Encrypted::load("y.ct")?)?;
//! # Ok::<(), ringfold::Error>(())
//! ```

pub use ringfold_client::{
    load_secret_key, save_secret_key, secret_key_from_bytes, secret_key_to_bytes,
};
pub use ringfold_files::{KeyFile, Kind, Stored};
