//! How to connect, and what the server may ask.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use ringfold_client::service::Trust;

/// How to connect to a served model, and what its server may ask.
#[derive(Clone)]
#[must_use]
pub struct ConnectOptions {
    pub(crate) token: Option<String>,
    pub(crate) secret_key: Option<PathBuf>,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) patience: Duration,
    pub(crate) trust: Trust,
}

impl Default for ConnectOptions {
    fn default() -> Self {
        let (token, secret_key, ca_file, trust) = Default::default();
        Self { token, secret_key, ca_file, patience: Duration::from_secs(60), trust }
    }
}

impl ConnectOptions {
    /// Sends `token` with every request.
    pub fn with_token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Keeps the secret key at `path`, and makes it if it is absent. Otherwise the key ends with the client.
    pub fn with_secret_key(self, path: impl Into<PathBuf>) -> Self {
        Self { secret_key: Some(path.into()), ..self }
    }

    /// Lets the arguments of these `names` travel in the clear, where the model takes them so.
    pub fn with_public(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.trust.public.extend(names.into_iter().map(Into::into));
        self
    }

    /// As [`ConnectOptions::with_public`], for a caller that itself checks those `names` that are no argument's.
    #[doc(hidden)]
    pub fn with_public_or_columns(mut self, names: &[String]) -> Self {
        self.trust.names_columns = true;
        self.with_public(names)
    }

    /// Makes up to `bytes` of keys. The default is 4 GiB.
    pub fn with_max_key_bytes(mut self, bytes: u64) -> Self {
        self.trust.max_key_bytes = bytes;
        self
    }

    /// Trusts the certificates in the PEM file at `path`, in place of the public authorities.
    pub fn with_ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { ca_file: Some(path.into()), ..self }
    }

    /// Tries a request again for so long while the server is busy or gone. The default is a minute.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Accepts parameters that protect nothing.
    pub fn insecure(mut self) -> Self {
        self.trust.insecure = true;
        self
    }
}

impl fmt::Debug for ConnectOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut own = f.debug_struct("ConnectOptions");
        own.field("secret_key", &self.secret_key)
            .field("trust", &self.trust)
            .finish_non_exhaustive()
    }
}
