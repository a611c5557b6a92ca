//! The HTTP service: KServe's Open Inference Protocol, with routes for client files, keys and jobs.
//!
//! ```no_run
//! use ringfold_serve::{Service, Settings, Source};
//!
//! let service = Service::bind(vec![Source::new("digits.rf")], Settings::default())?;
//! println!("{:?}", service.urls());
//! service.stopped_by_signals()?.run()?;
//! # Ok::<(), ringfold_ir::Error>(())
//! ```
//!
//! A request passes the `gate`, takes its place in the `queue`, and becomes a `run` with the keys from the `key_folder`.
//! `docs/reference/service.md` gives the protocol. Nothing here can hold a secret key.

mod connections;
mod fault;
mod gate;
mod incoming;
mod inference;
mod jobs;
mod key_folder;
mod linked;
mod log;
mod metrics;
mod models;
mod queue;
mod quota;
mod routes;
mod run;
mod service;
mod settings;
mod signals;
mod source;
mod tokens;
mod uploads;
mod watched;
mod workers;

pub use service::{Service, Stopper};
pub use settings::Settings;
pub use source::Source;
pub use tokens::read_tokens;
