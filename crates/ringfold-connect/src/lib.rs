//! The HTTP client of a served model. The command line and Python use it too.
//!
//! ```no_run
//! use ringfold_connect::{ConnectOptions, Remote};
//! # let x: ringfold_ir::Tensor = unimplemented!();
//!
//! let options = ConnectOptions::default().with_secret_key("mine.key");
//! let remote = Remote::connect("http://127.0.0.1:8000/digits", options)?;
//! let y = remote.run(&[x])?;
//! # Ok::<(), ringfold_ir::Error>(())
//! ```
//!
//! The server is a stranger. What it may ask is checked in `ringfold_client::service`, every answer is bounded in size and
//! time, and all that is sent is sent before anything is decrypted.

mod address;
mod http;
mod inference;
mod keys;
mod options;
mod progress;
mod remote;
mod session;

pub use http::ServiceFault;
pub use options::ConnectOptions;
pub use progress::RemoteProgress;
pub use remote::{Remote, Replies};
pub use session::Session;
