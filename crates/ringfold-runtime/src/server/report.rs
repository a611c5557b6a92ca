//! What a plan predicts.

use std::fmt;

use ringfold_ckks::{KeyKind, Security};
use ringfold_ir::{Counted, Figure};
use ringfold_plan::{Bytes, Ranges, Work};
use serde::{Deserialize, Serialize};

use super::Compiled;

/// A model's plan in figures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// log2 of the ring degree.
    pub log_n: u32,
    /// The bits of the whole modulus, which the security table bounds.
    pub log_qp: u32,
    /// The level of security in bits; 0 for insecure parameters.
    pub security: u32,
    /// The number of rescales that the parameters allow.
    pub levels: usize,
    /// The bits of the scale.
    pub scale_bits: u32,
    /// The bootstraps in one run.
    pub bootstraps: usize,
    /// The rotations in one run.
    pub rotations: usize,
    /// The number of rotation keys.
    pub rotation_keys: usize,
    /// The bytes of all evaluation keys as they are stored and sent.
    pub key_bytes: u64,
    /// The bytes of a client's encrypted arguments for one run, without the file's header.
    #[serde(default)]
    pub request_bytes: u64,
    /// The same of its results.
    #[serde(default)]
    pub reply_bytes: u64,
    /// The samples in one run.
    pub batch_size: usize,
    /// How the ranges of intermediate values are known.
    pub ranges: Ranges,
    /// The largest absolute error of any output that is allowed.
    pub tolerance: f64,
    /// The largest that is expected, with high probability, on data like the examples.
    pub predicted_error: f64,
    /// The server's time for one run, on one thread of this processor.
    pub predicted_seconds: f64,
    /// What that time is for. It is 0 where a file of format version 1 holds only the time.
    #[serde(default)]
    pub work: Work,
    /// The server's peak memory for one run.
    #[serde(default)]
    pub memory_bytes: u64,
    /// The most that it may take, if there is a limit.
    #[serde(default)]
    pub memory_limit: Option<u64>,
    /// Where the server evaluates, such as `cpu (avx2)`. No file holds it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub device: String,
}

impl Report {
    pub(super) fn new(compiled: &Compiled) -> Self {
        let Compiled { plan, cost, work, .. } = compiled;
        let parameters = plan.parameters();
        Self {
            log_n: parameters.log_n(),
            log_qp: parameters.log_qp().ceil() as u32,
            security: parameters.security().map_or(0, Security::bits),
            levels: parameters.levels(),
            scale_bits: parameters.base_scale().log2().round() as u32,
            bootstraps: cost.bootstraps,
            rotations: cost.rotations,
            rotation_keys: plan
                .keys()
                .iter()
                .filter(|(kind, _)| matches!(kind, KeyKind::Rotation(_)))
                .count(),
            key_bytes: plan.keys().stored_bytes(),
            request_bytes: plan.request_bytes(),
            reply_bytes: plan.reply_bytes(),
            batch_size: plan.batch_size(),
            ranges: compiled.ranges,
            tolerance: plan.tolerance(),
            predicted_error: compiled.predicted_error,
            predicted_seconds: work.seconds(),
            work: *work,
            memory_bytes: compiled.workspace.residency().bytes,
            memory_limit: compiled.memory_limit,
            device: String::new(),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            log_n,
            log_qp,
            levels,
            scale_bits,
            rotations,
            rotation_keys,
            batch_size,
            ranges,
            ..
        } = self;
        let (levels, rotations) = (Counted(*levels, "level"), Counted(*rotations, "rotation"));
        let rotation_keys = Counted(*rotation_keys, "rotation key");
        let security = if self.security == 0 {
            "INSECURE".into()
        } else {
            format!("{}-bit security", self.security)
        };
        writeln!(
            f,
            "parameters  N = 2^{log_n}, {levels}, scale 2^{scale_bits}, log QP = {log_qp}, {security}"
        )?;
        writeln!(f, "device      {}", self.device)?;
        writeln!(f, "keys        {:.1} MB, with {rotation_keys}", self.key_bytes as f64 / 1e6)?;
        writeln!(
            f,
            "messages    a request of {}, and a reply of {}",
            Bytes(self.request_bytes),
            Bytes(self.reply_bytes)
        )?;
        writeln!(
            f,
            "one run     {batch_size} in a batch, {rotations}, {}, about {} s on one processor thread and {} of memory",
            Counted(self.bootstraps, "bootstrap"),
            Figure(self.predicted_seconds),
            Bytes(self.memory_bytes)
        )?;
        write!(
            f,
            "tolerance   {}, with a predicted error of {} and {ranges} ranges",
            Figure(self.tolerance),
            Figure(self.predicted_error)
        )
    }
}
