//! What Prometheus is told. No label holds anything that a client chose.

use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    Result, TextEncoder, exponential_buckets,
};

pub struct Metrics {
    registry: Registry,
    pub requests: IntCounterVec,
    samples: IntCounterVec,
    run_seconds: HistogramVec,
    pub queue: IntGauge,
    pub running: IntGauge,
    pub key_bytes: IntGaugeVec,
    pub key_loads: IntCounter,
    pub evictions: IntCounterVec,
    pub uploaded_bytes: IntCounter,
    pub reloads: IntCounterVec,
}

fn added<T: Collector + Clone + 'static>(registry: &Registry, metric: Result<T>) -> Result<T> {
    let metric = metric?;
    registry.register(Box::new(metric.clone())).map(|()| metric)
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::new_custom(Some("ringfold".into()), None)?;
        let counters = |name: &str, help: &str, labels: &[&str]| {
            added(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let counter = |name: &str, help: &str| added(&registry, IntCounter::new(name, help));
        let gauge = |name: &str, help: &str| added(&registry, IntGauge::new(name, help));
        let seconds = HistogramOpts::new("run_seconds", "The time of an inference on its worker")
            .buckets(exponential_buckets(0.001, 4.0, 12)?);
        let key_bytes = Opts::new("key_bytes", "Keys that count against a quota");
        Ok(Self {
            requests: counters("requests_total", "Answered requests", &["route", "status"])?,
            samples: counters("samples_total", "Evaluated samples", &["model"])?,
            run_seconds: added(&registry, HistogramVec::new(seconds, &["model"]))?,
            queue: gauge("queue", "Inferences that wait, run or have yet to be collected")?,
            running: gauge("running", "Inferences that have a worker")?,
            key_bytes: added(&registry, IntGaugeVec::new(key_bytes, &["place"]))?,
            key_loads: counter("key_loads_total", "Times that keys were read into memory")?,
            evictions: counters("key_evictions_total", "Evicted keys", &["place"])?,
            uploaded_bytes: counter("uploaded_bytes_total", "Received bytes of keys")?,
            reloads: counters(
                "reloads_total",
                "Changes of a model's files",
                &["model", "outcome"],
            )?,
            registry,
        })
    }

    pub fn count_run(&self, model: &str, samples: usize, time: Duration) {
        self.samples.with_label_values(&[model]).inc_by(samples as u64);
        self.run_seconds.with_label_values(&[model]).observe(time.as_secs_f64());
    }

    pub fn text(&self) -> Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}
