//! `ringfold serve`: the flags of the HTTP service.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use ringfold_ir::{Error, ErrorKind, Result};
use ringfold_plan::Bytes;
use ringfold_serve::{Service, Settings, Source};

use super::device::DeviceFlags;
use super::eval::seconds;
use super::parties::PublicFile;
use super::{print, say};

#[derive(Args)]
pub(super) struct Arguments {
    /// The compiled models. Each is served under its file's stem, and loaded again when it changes
    #[arg(value_name = "MODEL.rf", required = true)]
    models: Vec<PathBuf>,
    /// The address to listen on. Any but loopback needs --token-file or --no-token
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = host)]
    host: IpAddr,
    /// The port; with 0 the system picks one
    #[arg(long, default_value_t = Settings::default().port)]
    port: u16,
    /// Admit only the tokens in this file, one on each line
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Admit anyone, even on an address that is not loopback
    #[arg(long, conflicts_with = "token_file")]
    no_token: bool,
    /// Speak HTTPS, with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Let pages of this origin call the service; may be repeated
    #[arg(long = "allow-origin", value_name = "ORIGIN")]
    origins: Vec<String>,
    /// Keep clients' keys and jobs here; replicas may share it [default: a temporary folder]
    #[arg(long, value_name = "FOLDER")]
    keys_dir: Option<PathBuf>,
    /// Give a public argument from a data file; may be repeated. With several models, write MODEL:NAME=DATA
    #[arg(long = "bind", value_name = "NAME=DATA")]
    bound: Vec<PublicFile>,
    /// Give the encrypted arguments in this file; may be repeated. With several models, write MODEL:FILE
    #[arg(long = "bind-request", value_name = "FILE")]
    requests: Vec<String>,
    /// The most memory for a model, one client's keys and one run, such as 8GB [default: the limit that it was compiled with]
    #[arg(long, value_name = "SIZE")]
    memory_limit: Option<Bytes>,
    #[command(flatten)]
    device: DeviceFlags,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct Limits {
    /// The most keys on disk
    #[arg(long, value_name = "SIZE", default_value_t = Bytes(Settings::default().keys_disk))]
    keys_disk: Bytes,
    /// The most keys in memory [default: 4GB; under a memory limit, the last client's]
    #[arg(long, value_name = "SIZE")]
    keys_memory: Option<Bytes>,
    /// The largest inference request
    #[arg(long, value_name = "SIZE", default_value_t = Bytes(Settings::default().max_request))]
    max_request: Bytes,
    /// The inferences that run at once [default: one for each thread; one on a GPU or under a memory limit]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// The most inferences that wait, run or have yet to be collected [default: 64]
    #[arg(long, value_name = "N")]
    queue: Option<NonZeroUsize>,
    /// The most open connections [default: 512]
    #[arg(long, value_name = "N")]
    max_connections: Option<NonZeroUsize>,
    /// How long a connection may be silent [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    stall_timeout: Option<Duration>,
    /// How long an inference may wait and run [default: 21600]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    run_timeout: Option<Duration>,
    /// How long a job is kept without a poll [default: 120]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    job_timeout: Option<Duration>,
    /// How long to wait for accepted work after SIGTERM [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    drain_timeout: Option<Duration>,
}

/// Longer times would overflow a clock.
const LONGEST: Duration = Duration::from_secs(365 * 86_400);

fn host(text: &str) -> Result<IpAddr, &'static str> {
    let text = if text == "localhost" { "127.0.0.1" } else { text };
    text.parse().map_err(|_| "it must be an IP address, such as 127.0.0.1, 0.0.0.0 or ::")
}

impl Arguments {
    fn settings(&self) -> Settings {
        let (mut own, limits) = (Settings::default(), &self.limits);
        (own.host, own.port, own.no_token) = (self.host, self.port, self.no_token);
        (own.token_file, own.keys_dir) = (self.token_file.clone(), self.keys_dir.clone());
        own.tls = self.tls_cert.clone().zip(self.tls_key.clone());
        own.origins.clone_from(&self.origins);
        (own.keys_disk, own.max_request) = (limits.keys_disk.0, limits.max_request.0);
        own.keys_memory = limits.keys_memory.map(|bytes| bytes.0);
        (own.threads, own.workers) = (rayon::current_num_threads(), limits.workers.map(Into::into));
        own.queue = limits.queue.map_or(own.queue, Into::into);
        own.max_connections = limits.max_connections.map_or(own.max_connections, Into::into);
        for (time, given) in [
            (&mut own.stall_timeout, limits.stall_timeout),
            (&mut own.run_timeout, limits.run_timeout),
            (&mut own.job_timeout, limits.job_timeout),
            (&mut own.drain_timeout, limits.drain_timeout),
        ] {
            *time = given.unwrap_or(*time).min(LONGEST);
        }
        own
    }

    fn sources(&self) -> Result<Vec<Source>> {
        let backend = self.device.open()?;
        let names = Vec::from_iter(self.models.iter().map(|path| Source::new(path).name()));
        let source = |(model, path): (usize, &PathBuf)| {
            let source = Source::new(path).on(backend);
            let mut source =
                self.memory_limit.iter().fold(source, |own, it| own.with_memory_limit(it.0));
            for file in &self.bound {
                if let Some(name) = for_model(&file.name, &names, model)? {
                    let own = PublicFile { name: name.into(), path: file.path.clone() };
                    source = source.bind_with(&file.path, move |_, plan| own.request(plan));
                }
            }
            for text in &self.requests {
                source = for_model(text, &names, model)?.iter().fold(source, Source::bind_request);
            }
            Ok(source)
        };
        self.models.iter().enumerate().map(source).collect()
    }
}

/// `text` without its `MODEL:`, if it is for the `model` among `names`. A lone model needs no such prefix.
fn for_model<'a>(text: &'a str, names: &[String], model: usize) -> Result<Option<&'a str>> {
    match text.split_once(':').filter(|(name, _)| names.iter().any(|own| own == name)) {
        Some((name, rest)) => Ok((name == names[model]).then_some(rest)),
        None if names.len() == 1 => Ok(Some(text)),
        None => {
            let message = format!("{text:?} must start with one of {names:?} and a colon");
            Err(Error::new(ErrorKind::Input, message))
        }
    }
}

pub(super) fn main(arguments: &Arguments) -> Result<()> {
    let settings = arguments.settings();
    let is_exposed = !settings.host.is_loopback() && settings.tls.is_none();
    let service = Service::bind(arguments.sources()?, settings)?.stopped_by_signals()?;
    if is_exposed {
        say(
            "note: without --tls-cert, only a proxy with TLS keeps tokens and replies safe on the way",
        );
    }
    service.urls().iter().try_for_each(|url| print(format_args!("Serving {url}")))?;
    service.run()
}
