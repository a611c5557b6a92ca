//! Each kernel beside the least time that this machine's arithmetic and memory allow.

use std::fmt;
use std::time::Duration;

use ringfold_ckks::measure::{self, KernelTime};
use ringfold_ckks::{Backend, Result};
use serde::Serialize;

/// The ceilings of one thread, and the kernels at the ring degree of one set.
#[derive(Serialize)]
pub(super) struct Kernels {
    log_n: u32,
    /// The instruction set, or the GPU.
    device: String,
    /// Ceilings are measured only on the processor.
    peak_gigaflops: Option<f64>,
    peak_gigabytes_per_second: Option<f64>,
    kernels: Vec<Kernel>,
}

#[derive(Serialize)]
struct Kernel {
    kernel: &'static str,
    ms: f64,
    gigaflops: f64,
    gigabytes_per_second: f64,
    /// None for integer work, which neither ceiling bounds.
    share_of_ceiling: Option<f64>,
}

/// Times the kernels for about `budget` each. The ceilings are measured anew beside them, since a machine drifts.
pub(super) fn measure(set: &str, backend: Backend, budget: Duration) -> Result<Kernels> {
    let (log_n, gpu) = (measure::set(set)?.build()?.log_n(), backend.gpu()?);
    let ceilings = gpu.is_none().then(|| measure::ceilings(budget)).transpose()?;
    let kernel = |time: KernelTime| Kernel {
        kernel: time.name,
        ms: 1e3 * time.seconds,
        gigaflops: time.flops / time.seconds / 1e9,
        gigabytes_per_second: time.bytes / time.seconds / 1e9,
        share_of_ceiling: ceilings.as_ref().and_then(|ceilings| time.share_of(ceilings)),
    };
    Ok(Kernels {
        log_n,
        kernels: measure::kernels(log_n, backend, budget)?.into_iter().map(kernel).collect(),
        peak_gigaflops: ceilings.as_ref().map(|own| own.flops_per_second / 1e9),
        peak_gigabytes_per_second: ceilings.as_ref().map(|own| own.bytes_per_second / 1e9),
        device: ceilings
            .map(|own| own.instruction_set)
            .or(gpu.map(|gpu| gpu.name()))
            .unwrap_or_default(),
    })
}

impl fmt::Display for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = |name: &str, [ms, flops, bytes, share]: [String; 4]| {
            let line = format!("{name:<34}{ms:>10}{flops:>10}{bytes:>8}{share:>12}");
            writeln!(f, "{}", line.trim_end())
        };
        let rate = |rate: f64| if rate > 0.0 { format!("{rate:.1}") } else { String::new() };
        let title = format!("Kernels at N = 2^{}, {}", self.log_n, self.device);
        let ceilings = self.peak_gigaflops.zip(self.peak_gigabytes_per_second);
        row(&title, Default::default())?;
        row(
            "",
            ["ms", "GFLOP/s", "GB/s", if ceilings.is_some() { "of ceiling" } else { "" }]
                .map(Into::into),
        )?;
        if let Some((flops, bytes)) = ceilings {
            row("  FMA and memory ceilings", [0.0, flops, bytes, 0.0].map(rate))?;
        }
        self.kernels.iter().try_for_each(|kernel| {
            let share = kernel.share_of_ceiling.map(|share| format!("{:.0}%", 100.0 * share));
            let [flops, bytes] = [kernel.gigaflops, kernel.gigabytes_per_second].map(rate);
            let cells = [format!("{:.4}", kernel.ms), flops, bytes, share.unwrap_or_default()];
            row(&format!("  {}", kernel.kernel), cells)
        })
    }
}
