//! Functions of secrets, compiled to polynomials and run in the clear against their definitions.

mod accuracy;
mod compound;
mod polynomials;
mod scalar;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use ringfold_compile::{Accuracy, Calibration, ClearRun, Goal, passes};
use ringfold_dialects::tensor::{self, Operation};
use ringfold_dialects::{Interval, Role, TensorBuilder};
use ringfold_ir::pass::{Compilation, Pipeline};
use ringfold_ir::{Location, Result, Tensor, Value};

/// Seeded tensors.
struct Draws(ChaCha8Rng);

impl Draws {
    fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    fn uniform(&mut self, shape: &[usize], low: f64, high: f64) -> Tensor {
        let share = |bits: u32| f64::from(bits) / f64::from(u32::MAX);
        Tensor::from_shape_simple_fn(shape, || low + share(self.0.next_u32()) * (high - low))
    }

    fn calls(&mut self, count: usize, shape: &[usize], low: f64, high: f64) -> Vec<Vec<Tensor>> {
        (0..count).map(|_| vec![self.uniform(shape, low, high)]).collect()
    }
}

/// The program that `body` makes of one secret `x`, all of it at `model.py:7`.
fn source(
    shape: &[usize],
    body: impl FnOnce(&mut TensorBuilder, Value) -> Result<Value>,
) -> Compilation {
    let mut builder = TensorBuilder::new();
    builder.set_location(Location::file("model.py", 7, 1));
    let x = builder.input("x", Role::Encrypted, shape).unwrap();
    let y = body(&mut builder, x).unwrap();
    let (program, materials) = builder.finish(&[y]).unwrap();
    Compilation::new(program).with_materials(materials)
}

fn goal(examples: Vec<Vec<Tensor>>, tolerance: Option<f64>) -> Goal {
    let mut goal = Goal::default();
    (goal.examples, goal.tolerance) = (examples, tolerance);
    goal
}

fn compile(source: &Compilation, goal: Goal) -> Result<Compilation> {
    let mut compilation = source.clone();
    goal.store(&mut compilation);
    let stages = [
        passes::lower_torch_calls(),
        passes::calibrate(),
        passes::expand_functions(),
        passes::collect_polynomials(),
        passes::approximate_functions(),
    ];
    Pipeline::new(stages).run(&compilation)
}

fn distance(a: &Tensor, b: &Tensor) -> f64 {
    assert_eq!(a.shape(), b.shape());
    Interval::of(&(a - b)).magnitude()
}

/// The largest error of `compiled` on `calls`, which must be within its prediction, as that within its budget.
fn checked_error(
    compiled: &Compilation,
    calls: &[Vec<Tensor>],
    expected: impl Fn(&[Tensor]) -> Tensor,
) -> f64 {
    let left = compiled.program.walk().filter_map(|op| op.spec()).find(|spec| {
        matches!(spec.family(), "function" | "normalization")
            && &**spec.name() != tensor::POLYNOMIAL
    });
    assert!(left.is_none(), "{left:?} is left");
    let run = ClearRun::new(compiled).unwrap();
    let error_of = |call: &Vec<Tensor>| distance(&run.run(call).unwrap()[0], &expected(call));
    let error = calls.iter().map(error_of).fold(0.0, f64::max);
    let (predicted, tolerance) =
        (predicted(compiled), Calibration::of(compiled).unwrap().tolerance);
    let decisions = compiled.reports.last().unwrap();
    println!("{error:.2e} of {predicted:.2e} of {tolerance:.2e}\n{decisions}");
    assert!(error <= predicted + 1e-12, "{error} is past the prediction {predicted}\n{decisions}");
    assert!(predicted <= 0.75 * tolerance);
    error
}

fn predicted(compiled: &Compilation) -> f64 {
    Accuracy::of(compiled).map_or(0.0, |accuracy| accuracy.approximation_error)
}

/// The first result of `source` itself.
fn reference(source: &Compilation) -> impl Fn(&[Tensor]) -> Tensor {
    let run = ClearRun::new(source).unwrap();
    move |call| run.run(call).unwrap().remove(0)
}

/// The degree of each polynomial, in order.
fn degrees(compiled: &Compilation) -> Vec<usize> {
    let degree = |op| match Operation::of(op) {
        Ok(Operation::Polynomial { coefficients, .. }) => Some(coefficients.len() - 1),
        _ => None,
    };
    compiled.program.walk().filter_map(degree).collect()
}
