//! Serving models over HTTP, with the feature `serve`, and calling them, with `connect`.

#[cfg(feature = "connect")]
pub use ringfold_connect::{ConnectOptions, Remote, RemoteProgress, ServiceFault, Session};
#[cfg(feature = "serve")]
pub use ringfold_serve::{Service, Settings, Source, Stopper};
