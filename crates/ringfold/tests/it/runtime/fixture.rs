//! A client with a small ring, and a short notation for straight-line functions.

use std::collections::HashMap;

use ringfold_ckks::{Domain, Engine, Identity, ParameterSpec, Parameters, SecretKey};
use ringfold_dialects::registry;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Datum, Program, Result, Tensor};
use ringfold_runtime::{CkksDatum, Runnable, Workspace, pack, required_keys};

pub const X: [f64; 8] = [0.5, -0.25, 0.125, 0.75, -0.5, 0.375, 0.0, -0.875];
pub const Y: [f64; 8] = [-0.3, 0.1, 0.9, -0.2, 0.5, 0.2, 0.7, 0.4];

pub type Bits = (usize, f64, Domain, Identity, Vec<Vec<u64>>);

pub struct Client {
    pub engine: Engine,
    pub secret: SecretKey,
}

impl Client {
    pub fn new() -> Self {
        Self::with(&ParameterSpec::from_levels(7, 4, 40).with_digits(3).build_insecure().unwrap())
    }

    pub fn with(parameters: &Parameters) -> Self {
        Self::on(&Engine::new(parameters))
    }

    pub fn on(engine: &Engine) -> Self {
        Self { engine: engine.clone(), secret: engine.generate_secret_key().unwrap() }
    }

    /// Gives `workspace` the engine, and this client's keys for `program`.
    pub fn equip(&self, workspace: &mut Workspace, program: &Program) {
        let plan = required_keys(program, "main", self.engine.parameters()).unwrap();
        workspace
            .set_engine(self.engine.clone())
            .set_evaluation_keys(self.engine.generate_keys(&self.secret, &plan).unwrap())
            .set_public_key(self.engine.generate_public_key(&self.secret).unwrap());
    }

    pub fn workspace(&self, program: &Program) -> Workspace {
        let mut workspace = Workspace::new();
        self.equip(&mut workspace, program);
        workspace
    }

    pub fn encrypt(&self, values: &[f64]) -> Datum {
        let tensor = tensor(&[values.len()], values);
        let ciphertext = self.engine.encrypt_values(&pack(&tensor), &self.secret).unwrap();
        Datum::from_ciphertext(ciphertext).with_shape(tensor.shape())
    }

    pub fn decrypt(&self, datum: &Datum) -> Tensor {
        let slots = self.engine.decrypt_values(&datum.ciphertext().unwrap(), &self.secret);
        datum.unpack(&slots.unwrap()).unwrap()
    }

    pub fn run(&self, program: &Program, arguments: Vec<Datum>) -> Result<Vec<Datum>> {
        program.run(arguments, &self.workspace(program), "main")
    }

    /// All that there is to each of the ciphertexts `results`.
    pub fn bits(&self, results: &[Datum]) -> Vec<Bits> {
        let bits = |result: &Datum| {
            let (a, rns) = (result.ciphertext().unwrap(), self.engine.rns());
            let residues = a.components().iter().map(|x| rns.download(x).unwrap()).collect();
            (a.depth(), a.scale(), a.domain(), a.secret_id(), residues)
        };
        results.iter().map(bits).collect()
    }

    /// Asserts that the first slots of `datum` are `expected`.
    #[track_caller]
    pub fn check(&self, datum: &Datum, expected: impl IntoIterator<Item = f64>) {
        let expected: Vec<_> = expected.into_iter().collect();
        let found: Vec<_> = self.decrypt(datum).iter().copied().take(expected.len()).collect();
        let agree = found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-6);
        assert!(agree && found.len() == expected.len(), "found {found:?}, expected {expected:?}");
    }
}

pub fn tensor(shape: &[usize], values: &[f64]) -> Tensor {
    Tensor::from_shape_vec(shape, values.to_vec()).unwrap()
}

pub fn clear(values: &[f64]) -> Datum {
    values.to_vec().into()
}

/// The 8 values of `at`.
pub fn each(at: impl Fn(usize) -> f64) -> Vec<f64> {
    (0..8).map(at).collect()
}

/// Element `index` of `values` rolled by `step`.
pub fn rolled(values: &[f64], step: i64, index: usize) -> f64 {
    values[(index as i64 - step).rem_euclid(values.len() as i64) as usize]
}

/// The module of these functions. Short aliases stand for the open types; `!ct1` is a ciphertext at depth 1.
pub fn module(functions: &str) -> Program {
    let mut text = String::new();
    let aliases = [
        ("secret", "fhelium_semantic.secret"),
        ("public", "fhelium_semantic.public"),
        ("slots", "fhelium_logical.encrypted"),
        ("ct", "fhelium_ckks.ciphertext"),
        ("pt", "fhelium_ckks.plaintext"),
        ("key", "fhelium_ckks.evaluation_key"),
        ("rns", "fhelium_rns.bundle"),
        ("moduli", "fhelium_rns.parameters"),
        ("handle", "fhelium.resource"),
        ("group", "fhelium_dist.group"),
    ];
    text.extend(aliases.map(|(alias, name)| format!("!{alias} = !{name}<{{}}> ")));
    text.extend((0..8).map(|d| format!("!ct{d} = !fhelium_ckks.ciphertext<{{depth = {d}}}> ")));
    text +=
        r#"module attributes {fhelium.schema_version = "1", fhelium.dialect_version = "0.2"} {"#;
    Program::parse(&registry(), &format!("{text} {functions} }}"), "test.mlir").unwrap()
}

/// The function `main`, with a line `%a %b = name %x %y {attributes} :: type` for each operation and then
/// `return %a`. `fhelium_` is implied, `ref SYMBOL` is a material, and `cast` is one. Body line `n` is line `n + 1`.
pub fn function(arguments: &[(&str, &str)], body: &str) -> Program {
    let mut types: HashMap<_, _> = arguments.iter().copied().collect();
    let (mut lines, mut results) = (String::new(), String::new());
    for line in body.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (head, ty) = line.split_once(" :: ").unwrap_or((line, ""));
        let named = head.split_once(" = ").filter(|_| head.starts_with('%'));
        let (names, call) = named.unwrap_or(("", head));
        let (call, attributes) = call.split_at(call.find(['<', '{']).unwrap_or(call.len()));
        let mut words = call.split_whitespace();
        let name = words.next().unwrap();
        let (operands, symbols): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with('%'));
        let (name, attributes) = match name {
            "return" => ("func.return".into(), String::new()),
            "cast" => ("builtin.unrealized_conversion_cast".into(), String::new()),
            "ref" => ("fhelium.material.ref".into(), format!("{{symbol = {:?}}}", symbols[0])),
            _ if registry().specs().get(&format!("fhelium_{name}")).is_some() => {
                (format!("fhelium_{name}"), attributes.into())
            }
            _ => (name.to_owned(), attributes.into()),
        };
        results = operands.iter().map(|name| types[name]).collect::<Vec<_>>().join(", ");
        let names: Vec<_> = names.split_whitespace().collect();
        types.extend(names.iter().map(|&name| (name, ty)));
        let binding = if names.is_empty() { String::new() } else { names.join(", ") + " = " };
        let (operands, gives) = (operands.join(", "), vec![ty; names.len()].join(", "));
        lines +=
            &format!("{binding}\"{name}\"({operands}) {attributes} : ({results}) -> ({gives})\n");
    }
    let arguments: Vec<_> = arguments.iter().map(|(name, ty)| format!("{name}: {ty}")).collect();
    module(&format!("func.func @main({}) -> ({results}) {{\n{lines}}}", arguments.join(", ")))
}

/// `program` after `passes`, and read back from its text.
pub fn transformed(program: &Program, passes: &str, parameters: Option<&Parameters>) -> Program {
    let mut compilation = Compilation::new(program.clone());
    if let Some(parameters) = parameters {
        compilation.workspace.insert(ringfold_compile::PARAMETERS, parameters.clone());
    }
    let done = ringfold_compile::pass_table().pipeline(passes).unwrap().run(&compilation).unwrap();
    Program::parse(&registry(), &done.program.to_text(), "transformed.mlir").unwrap()
}

/// A function of the secrets `%x` and `%y` and the public `%w`. At each of three depths it has element-wise work on fresh
/// values, then on their products, with rotations between. Its results are not meant to be decrypted.
pub fn random_program(seed: u64) -> Program {
    let mut state = seed;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    let mut lines = vec!["%k = ref rotation-key:1 :: !key".to_owned()];
    lines.push("%l = ref relinearization-key :: !key".into());
    let mut emit = |operation: String, ty: &str| {
        lines.push(format!("%v{} = ckks.{operation} :: {ty}", lines.len()));
        format!("%v{}", lines.len() - 1)
    };
    let mut values = vec!["%x".to_owned(), "%y".to_owned()];
    for (depth, are_products) in (0..3).flat_map(|depth| [(depth, false), (depth, true)]) {
        let ty = format!("!ct{depth}");
        for _ in 0..2 + below(10) {
            let (a, b) = (&values[values.len() - 1 - below(2)], &values[below(values.len())]);
            let operation = match below(9) {
                0 => format!("negate {a}"),
                1 => format!("subtract {a} {b}"),
                2 => format!("add_scalar {a} {{scalar = 0.{}}}", below(100)),
                3 => format!("multiply_integer_scalar {a} {{scalar = {}}}", below(9) as i64 - 4),
                4 => format!("{} {a}", ["from_ntt", "to_ntt"][below(2)]),
                5 if !are_products => format!("rotate {a} %k"),
                _ => format!("add {a} {b}"),
            };
            values.push(emit(operation, &ty));
        }
        let mut next = Vec::new();
        for a in values.iter().rev().take(3) {
            let b = &values[below(values.len())];
            next.push(match below(3) {
                _ if are_products => {
                    // A product makes sure of the third component.
                    let whole = emit(format!("add {a} {}", values[0]), &ty);
                    let switched = emit(format!("relinearize {whole} %l"), &ty);
                    emit(format!("rescale {switched}"), &format!("!ct{}", depth + 1))
                }
                0 if !next.is_empty() => emit(format!("multiply_scalar {a} {{scalar = 0.7}}"), &ty),
                1 if !next.is_empty() => {
                    let factor = emit(format!("prepare.multiply.message %w {b}"), "!pt");
                    emit(format!("multiply_plaintext {a} {factor}"), &ty)
                }
                _ => emit(format!("multiply {a} {b}"), &ty),
            });
        }
        values = next;
    }
    lines.push(format!("return {}", values.join(" ")));
    function(&[("%x", "!ct0"), ("%y", "!ct0"), ("%w", "!public")], &lines.join("\n"))
}
