//! Three small networks on 28 x 28 inputs, with squares for activations and seeded weights.

use std::fmt;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use cpu_time::ProcessTime;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use ringfold_ckks::Backend;
use ringfold_client::Client;
use ringfold_dialects::ckks::ckks_error;
use ringfold_dialects::tensor::Operation;
use ringfold_dialects::{Interval, Role, TensorBuilder};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Error, ErrorKind, Result, Tensor, Value};
use ringfold_runtime::{Report, ServerModel};
use serde::Serialize;

use crate::{LEAST_RUNS, alone};

const IMAGE: [usize; 3] = [1, 28, 28];
const EXAMPLES: usize = 32;
/// About the error that Orion has on these networks, whose outputs are about 0.1.
const TOLERANCE: f64 = 1.0 / 4096.0;

/// A network.
#[derive(Clone, Copy, Debug, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Network {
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

    /// `operation` of `x`, a weight of `shape` and its bias, which are drawn as PyTorch draws them.
    fn layer(
        &mut self,
        builder: &mut TensorBuilder,
        (operation, x): (Operation, Value),
        shape: &[usize],
    ) -> Result<Value> {
        let bound = (shape[1..].iter().product::<usize>() as f64).sqrt().recip();
        let weight = builder.constant("weight", &self.tensor(shape, bound))?;
        let bias = builder.constant("bias", &self.tensor(&shape[..1], bound))?;
        builder.apply(&operation, &[x, weight, bias])
    }

    /// The program of `network`. LoLa's batch norms are left out, since they fold into the weights.
    fn source(&mut self, network: Network) -> Result<Compilation> {
        let (convolution, widths): (_, &[usize]) = match network {
            Network::Mlp => (None, &[784, 128, 128, 10]),
            Network::Lola => (Some((5, 2, 2)), &[980, 100, 10]),
            Network::MnistCnn => (Some((4, 7, 3)), &[256, 64, 10]),
        };
        let mut builder = TensorBuilder::new();
        let mut x = builder.input("x", Role::Encrypted, &IMAGE)?;
        if let Some((channels, side, stride)) = convolution {
            let (stride, padding, dilation) = (vec![stride], Vec::new(), Vec::new());
            let operation = Operation::Conv { stride, padding, dilation, groups: 1 };
            x = self.layer(&mut builder, (operation, x), &[channels, 1, side, side])?;
        }
        x = builder.apply(&Operation::Reshape { shape: vec![-1] }, &[x])?;
        for (position, pair) in widths.windows(2).enumerate() {
            if position > 0 || convolution.is_some() {
                x = builder.apply(&Operation::Multiply, &[x, x])?;
            }
            x = self.layer(&mut builder, (Operation::Linear, x), &[pair[1], pair[0]])?;
        }
        let (program, materials) = builder.finish(&[x])?;
        Ok(Compilation::new(program).with_materials(materials))
    }
}

/// All that was measured of one network.
#[derive(Serialize)]
pub struct Inference {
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

/// Compiles a source for its examples and a tolerance. It gives the model, and the clear results of one more call.
pub type Compiler =
    fn(Compilation, &[Vec<Tensor>], f64, &[Tensor]) -> Result<(ServerModel, Vec<Tensor>)>;

/// Has `network` compiled, and times and checks its server on an input that is not among the examples.
pub fn measure(
    network: Network,
    compile: Compiler,
    backend: Backend,
    budget: Duration,
) -> Result<Inference> {
    let mut numbers = Numbers(ChaCha8Rng::seed_from_u64(1));
    let source = numbers.source(network)?;
    let mut call = || vec![numbers.tensor(&IMAGE, 1.0)];
    let (examples, sample): (Vec<_>, _) = ((0..EXAMPLES).map(|_| call()).collect(), call());
    let (model, expected) = compile(source, &examples, TOLERANCE, &sample)?;
    let model = model.on(backend)?;

    let client = Client::new(model.client_plan().clone())?;
    let (server, input) = (model.server(client.evaluation_keys()?)?, client.encrypt(&sample)?);
    let run = || {
        let (times, output) = timed(budget, || server.run(&input))?;
        let error = Interval::of(&(&client.decrypt(&output)?[0] - &expected[0])).magnitude();
        if error <= TOLERANCE {
            return Ok((times, -error.log2()));
        }
        let message = format!("the network's result is off by {error:.1e}, past {TOLERANCE:.1e}");
        Err(Error::new(ErrorKind::Execution, message))
    };
    let ([ms, wall_alone], bits) = alone(|| Ok(run())).map_err(ckks_error)??;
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
