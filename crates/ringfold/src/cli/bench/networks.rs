//! Three small networks on 28 x 28 inputs, with squares for activations and seeded weights.

use std::fmt;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use cpu_time::ProcessTime;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use ringfold_dialects::Interval;
use ringfold_ir::{Error, ErrorKind, Result, Tensor};
use serde::Serialize;

use crate::cli::thread_pool;
use crate::trace::{Convolution, Input, Traced, trace};
use crate::{Backend, Options, Report, compile};

const EXAMPLES: usize = 32;
const LEAST_RUNS: usize = 3;
/// About the error that Orion has on these networks, whose outputs are about 0.1.
const TOLERANCE: f64 = 1.0 / 4096.0;

/// A network.
#[derive(Clone, Copy, Debug, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub(super) enum Network {
    /// Dense layers of 784, 128, 128 and 10
    Mlp,
    /// A 2x2 convolution into 5 channels, then 100 and 10
    Lola,
    /// A 7x7 convolution into 4 channels, then 64 and 10
    MnistCnn,
}

/// A source of weights and inputs.
struct Numbers(ChaCha8Rng);

impl Numbers {
    /// Uniform numbers within `bound` of zero.
    fn tensor(&mut self, shape: &[usize], bound: f64) -> Tensor {
        Tensor::from_shape_simple_fn(shape, || {
            bound * f64::from(self.0.next_u32() as i32) / f64::from(i32::MAX)
        })
    }

    /// A weight of `shape` and its bias, as PyTorch draws them.
    fn layer(&mut self, shape: &[usize]) -> (Tensor, Tensor) {
        let bound = (shape[1..].iter().product::<usize>() as f64).sqrt().recip();
        (self.tensor(shape, bound), self.tensor(&shape[..1], bound))
    }

    /// `network` of the image `x`. LoLa's batch norms are left out, since they fold into the weights.
    fn apply(&mut self, network: Network, mut x: Traced) -> Traced {
        let (convolution, widths): (_, &[usize]) = match network {
            Network::Mlp => (None, &[784, 128, 128, 10]),
            Network::Lola => (Some((5, 2, 2)), &[980, 100, 10]),
            Network::MnistCnn => (Some((4, 7, 3)), &[256, 64, 10]),
        };
        if let Some((channels, side, stride)) = convolution {
            let (weight, bias) = self.layer(&[channels, 1, side, side]);
            let settings = Convolution {
                bias: Some(bias.into()),
                stride: vec![stride],
                ..Convolution::default()
            };
            x = x.conv(weight, settings);
        }
        x = x.flatten();
        for (position, pair) in widths.windows(2).enumerate() {
            let (weight, bias) = self.layer(&[pair[1], pair[0]]);
            let is_hidden = position > 0 || convolution.is_some();
            x = if is_hidden { x * x } else { x }.linear(weight, bias);
        }
        x
    }
}

/// All that was measured of one network.
#[derive(Serialize)]
pub(super) struct Inference {
    network: Network,
    #[serde(skip)]
    is_gpu: bool,
    /// The server's processor time for one sample, on one thread.
    ms: f64,
    /// Its wall time on `threads`.
    wall_ms: f64,
    threads: usize,
    /// -log2 of the largest error.
    bits: f64,
    report: Report,
}

/// Compiles `network`, and times and checks its server on an input that is not among the examples.
pub(super) fn measure(network: Network, backend: Backend, budget: Duration) -> Result<Inference> {
    let (mut numbers, image) = (Numbers(ChaCha8Rng::seed_from_u64(1)), [1, 28, 28]);
    let source = trace([("x", Input::encrypted(image))], |[x]| numbers.apply(network, x))?;
    let mut call = || vec![numbers.tensor(&image, 1.0)];
    let (examples, sample): (Vec<_>, _) = ((0..EXAMPLES).map(|_| call()).collect(), call());
    let model = compile(source, &examples, &Options::default().with_tolerance(TOLERANCE))?;
    let model = model.on(backend)?;

    let client = model.client()?;
    let (server, input) = (model.server(client.evaluation_keys()?)?, client.encrypt(&sample)?);
    let expected = model.reference(&sample)?;
    let run = || {
        let (times, output) = timed(budget, || server.run(&input))?;
        let error = Interval::of(&(&client.decrypt(&output)?[0] - &expected[0])).magnitude();
        if error <= TOLERANCE {
            return Ok((times, -error.log2()));
        }
        let message = format!("the network's result is off by {error:.1e}, past {TOLERANCE:.1e}");
        Err(Error::new(ErrorKind::Execution, message))
    };
    let ([ms, wall_alone], bits) = thread_pool(1)?.install(run)?;
    let is_gpu = backend != Backend::Cpu;
    let threads = if is_gpu { 1 } else { rayon::current_num_threads() };
    let wall_ms = if threads == 1 { wall_alone } else { run()?.0[1] };
    Ok(Inference { is_gpu, network, ms, wall_ms, threads, bits, report: model.report().clone() })
}

/// Repeats `work` for about `budget`. Returns its median processor and wall times in ms, and its last result.
fn timed<T>(budget: Duration, work: impl Fn() -> Result<T>) -> Result<([f64; 2], T)> {
    // The first run also encodes the weights.
    let mut result = work()?;
    let (mut processor, mut wall, begin) = (Vec::new(), Vec::new(), Instant::now());
    while wall.len() < LEAST_RUNS || begin.elapsed() < budget {
        let start = (ProcessTime::now(), Instant::now());
        result = work()?;
        processor.push(start.0.elapsed());
        wall.push(start.1.elapsed());
    }
    let median = |mut times: Vec<Duration>| {
        times.sort_unstable();
        1e3 * times[times.len() / 2].as_secs_f64()
    };
    Ok(([processor, wall].map(median), result))
}

impl fmt::Display for Inference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { network, is_gpu, ms, wall_ms, threads, bits, report } = self;
        let Report { log_n, log_qp, key_bytes, predicted_seconds, .. } = report;
        let name = network.to_possible_value().unwrap_or_else(|| "network".into());
        let (megabytes, predicted) = (*key_bytes as f64 / 1e6, 1e3 * predicted_seconds);
        writeln!(
            f,
            "{}: N = 2^{log_n}, log QP {log_qp}, {megabytes:.1} MB of keys",
            name.get_name()
        )?;
        if *is_gpu {
            writeln!(f, "  one sample   {wall_ms:.2} ms of wall time on {}", report.device)?;
        } else {
            writeln!(
                f,
                "  one sample   {ms:.1} ms on one thread, against {predicted:.1} predicted"
            )?;
        }
        if *threads > 1 {
            writeln!(f, "               {wall_ms:.1} ms of wall time on {threads} threads")?;
        }
        writeln!(f, "  error        2^-{bits:.1}")
    }
}
