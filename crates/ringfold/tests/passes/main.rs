//! File tests of the passes. `PASS/NAME.mlir` holds a Program and, below the line `// expected:`, what `PASS` makes of it.
//!
//! `RINGFOLD_BLESS=1` rewrites the expected part, so that a worse plan shows in a diff. A file's first comments may set:
//!
//! | Setting | Meaning |
//! | --- | --- |
//! | `// range: LOW HIGH` | Compile by the default pipeline, with these bounds for every argument |
//! | `// examples: LOW HIGH` | The same, with random examples in place of bounds |
//! | `// tolerance: T`, `// batch: B` | As the options of `compile` |
//! | `// levels: L` | Pin small, insecure parameters that bootstrap to so many levels |
//! | `// passes: A,B` | Run these in place of `PASS`: on the compiled model if there is one, or else on the Program |
//!
//! A compiled file also records its plan, and `compile` holds its simulated results to the source. Each material gets
//! seeded random numbers in the shape of its type, which are positive if its symbol starts with `positive`.

mod listing;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{env, fs};

use libtest_mimic::{Arguments, Failed, Trial};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use ringfold::ckks::Bootstrapping;
use ringfold::compiler::pass_table;
use ringfold::dialects::{ckks, core};
use ringfold::ir::{self, Binding, ProgramMetadata, Type, pass};
use ringfold::{Compilation, Model, Options, ParameterSpec, PassResult, Result, Tensor};
use ringfold_dialects::tensor_shape;

const EXPECTED: &str = "// expected:\n";
const EXAMPLES: usize = 40;
/// It is left out of the other passes' tests, whose last functions it would take away.
const CUT: &str = "cut-client-parts";
/// It writes operations that only a client can run, so it needs the cut.
const ENCODE: &str = "encode-columns";
/// It needs back ends, which no file can name.
const UNTESTABLE: &str = "select-implementations";

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes");
    let table = pass_table();
    let tests = table.iter().filter(|pass| pass.name() != UNTESTABLE).flat_map(|pass| {
        let name = pass.name().to_owned();
        let Ok(files) = fs::read_dir(root.join(&name)) else {
            return vec![Trial::test(name, || Err("this pass has no file test".into()))];
        };
        let test = |path: PathBuf| {
            let (pass, stem) = (name.clone(), path.file_stem().unwrap().display().to_string());
            Trial::test(format!("passes::{pass}::{stem}"), move || check(&pass, &path))
        };
        files.map(|file| test(file.unwrap().path())).collect()
    });
    libtest_mimic::run(&Arguments::from_args(), tests.collect()).exit();
}

fn check(pass: &str, path: &Path) -> Result<(), Failed> {
    let text = fs::read_to_string(path)?;
    let source = text.split(EXPECTED).next().unwrap_or_default();
    let outcome = run(pass, source).unwrap_or_else(|fault| format!("error: {}", fault.message()));
    let lines = outcome.lines().map(|line| format!("// {line}\n"));
    let found = format!("{source}{EXPECTED}{}", String::from_iter(lines));
    if found != text && env::var_os("RINGFOLD_BLESS").is_some() {
        fs::write(path, found)?;
    } else if found != text {
        let difference = similar::TextDiff::from_lines(&text, &found).unified_diff().to_string();
        return Err(format!("{difference}RINGFOLD_BLESS=1 accepts this.").into());
    }
    Ok(())
}

fn setting<'a>(source: &'a str, name: &str) -> Option<&'a str> {
    source.lines().find_map(|line| line.strip_prefix(&format!("// {name}: ")))
}

fn numbers<const N: usize>(source: &str, name: &str) -> Option<[f64; N]> {
    let words = setting(source, name)?.split(' ');
    Some(Vec::from_iter(words.map(|word| word.parse().unwrap())).try_into().unwrap())
}

fn random(ty: &Type, [low, high]: [f64; 2], generator: &mut ChaCha8Rng) -> Tensor {
    let number = || low + (high - low) * f64::from(generator.next_u32()) / f64::from(u32::MAX);
    Tensor::from_shape_simple_fn(tensor_shape(ty).unwrap_or_default(), number)
}

fn run(pass: &str, source: &str) -> Result<String> {
    let mut generator = ChaCha8Rng::seed_from_u64(0);
    let mut current = Compilation::new(ir::parse(source)?);
    for op in current.program.walk().filter(|op| op.name() == core::MATERIAL_REF) {
        let (symbol, ty) = (core::attr::SYMBOL.require(op)?, op.result_types().next().unwrap());
        let fan_in: usize = tensor_shape(ty).unwrap_or_default().iter().skip(1).product();
        let size = (fan_in as f64).sqrt().recip();
        let range = if symbol.starts_with("positive") { [0.5, 2.0] } else { [-size, size] };
        current.material_bindings.insert(symbol, Binding::new(random(ty, range, &mut generator)));
    }
    let mut plan = String::new();
    if setting(source, "range").or(setting(source, "examples")).is_some() {
        let (model, after, summary) = compile(pass, source, current, &mut generator)?;
        if let Some(after) = after.filter(|_| setting(source, "passes").is_none()) {
            return Ok(listing::of(&after.program) + &summary);
        }
        (current, plan) = (model.compilation().clone(), summary);
    }
    let passes = pass_table().pipeline(setting(source, "passes").unwrap_or(pass))?;
    Ok(listing::of(&passes.run(&current)?.program) + &plan)
}

/// The model, what `pass` left if the default pipeline has it, and the counts of the plan.
fn compile(
    pass: &str,
    source: &str,
    current: Compilation,
    generator: &mut ChaCha8Rng,
) -> Result<(Model, Option<Compilation>, String)> {
    let (mut options, mut examples) = (Options::default(), Vec::new());
    if let Some([low, high]) = numbers(source, "range") {
        for name in current.program.input_names("main")? {
            options = options.with_range(name, low, high);
        }
    }
    if let Some(range) = numbers(source, "examples") {
        let (program, arguments) = (&current.program, current.program.function_arguments("main")?);
        let mut draw = |&value| random(program.type_of(value), range, generator);
        examples.resize_with(EXAMPLES, || arguments.iter().map(&mut draw).collect());
    }
    if let Some([levels]) = numbers(source, "levels") {
        let spec = ParameterSpec::from_levels(9, levels as usize, 42);
        let spec = spec.with_bootstrapping(Bootstrapping::new(22));
        options = options.with_parameters(spec.build_insecure().unwrap());
    }
    let [batch] = numbers(source, "batch").unwrap_or([1.0]);
    let [tolerance] = numbers(source, "tolerance").unwrap_or([0.01]);

    // `choose-ring` runs an observer on its copies too, and the real run comes last.
    let mut pipeline = ringfold::default_pipeline();
    if pass != CUT && pass != ENCODE {
        pipeline = pipeline.without(CUT)?;
    }
    let [after, scheduled] = [pass, "assign-ckks-state"].map(|name| {
        let seen = Arc::new(Mutex::new(None::<Compilation>));
        let kept = seen.clone();
        let observer = pass::from_fn("observe", "Keeps a copy.", move |compilation| {
            *kept.lock().unwrap() = Some(compilation.clone());
            Ok(PassResult::unchanged())
        });
        pipeline = pipeline.clone().insert_after(name, observer).unwrap_or(pipeline.clone());
        move || seen.lock().unwrap().take()
    });
    let options = options.with_tolerance(tolerance).with_batch_size(batch as usize);
    let model = ringfold::compile(current, &examples, &options.with_pipeline(pipeline))?;

    let (report, scheduled) = (model.report(), scheduled().unwrap().program);
    let count = |name| scheduled.walk().filter(|op| op.name() == name).count();
    let transforms = scheduled.walk().filter(|op| op.name() == ckks::LINEAR_TRANSFORM);
    let diagonals: usize = transforms.map(|op| ckks::attr::STEPS.require(op).unwrap().len()).sum();
    let summary = format!(
        "plan: rotations {}, products {}, plaintext products {}, rescales {}, levels {}, bootstraps {}, rotation keys {}, N 2^{}, {}",
        report.rotations,
        count(ckks::MULTIPLY),
        count(ckks::MULTIPLY_PLAINTEXT) + diagonals,
        count(ckks::RESCALE),
        report.levels,
        report.bootstraps,
        report.rotation_keys,
        report.log_n,
        report.ranges,
    );
    Ok((model, after(), summary))
}
