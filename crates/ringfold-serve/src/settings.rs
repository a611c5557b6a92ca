//! Where a service listens, whom it admits, and its limits.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

/// Where a service listens, whom it admits, and its limits. Start from the default, which is safe, and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The address to listen on. Any but loopback needs a `token_file`, or `no_token`.
    pub host: IpAddr,
    /// With 0, the system picks one.
    pub port: u16,
    /// A file with a token on each line. It is read again when it changes.
    pub token_file: Option<PathBuf>,
    /// Whether to admit anyone on an address that is not loopback.
    pub no_token: bool,
    /// The PEM files of a certificate chain and of its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// The origins whose pages may call it, such as `https://example.org`, or `*`.
    pub origins: Vec<String>,
    /// The folder of keys and jobs, which replicas may share. Without one, they end with the service.
    pub keys_dir: Option<PathBuf>,
    /// The most bytes of keys in that folder.
    pub keys_disk: u64,
    /// The most bytes of keys in memory, beside those in use. By default it is 4 GB, and under a model's memory limit 0.
    /// The last client's keys always stay.
    pub keys_memory: Option<u64>,
    /// The threads that running inferences divide among themselves; 0 is one for each core.
    pub threads: usize,
    /// The inferences that run at once. By default it is one for each thread, as far as the free memory allows, and one
    /// on a GPU or under a memory limit.
    pub workers: Option<usize>,
    /// The most inferences that wait, run, or have yet to be collected. Of several tokens, one may take half.
    pub queue: usize,
    /// The largest body of an inference. Those in the queue take at most four times as much together.
    pub max_request: u64,
    /// The most open connections. Further ones wait.
    pub max_connections: usize,
    /// How long a connection may be silent.
    pub stall_timeout: Duration,
    /// How long an inference may take, with its time in the queue.
    pub run_timeout: Duration,
    /// How long a job is kept without a poll.
    pub job_timeout: Duration,
    /// How long to wait for accepted work when it is stopped.
    pub drain_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            host: Ipv4Addr::LOCALHOST.into(),
            port: 8000,
            token_file: None,
            no_token: false,
            tls: None,
            origins: Vec::new(),
            keys_dir: None,
            keys_disk: 50_000_000_000,
            keys_memory: None,
            threads: 0,
            workers: None,
            queue: 64,
            max_request: 256_000_000,
            max_connections: 512,
            stall_timeout: Duration::from_secs(30),
            run_timeout: Duration::from_secs(6 * 3600),
            job_timeout: Duration::from_secs(120),
            drain_timeout: Duration::from_secs(60),
        }
    }
}
